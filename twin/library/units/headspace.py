"""The gas above a tank's liquid: ideal, at the liquid's temperature, and saturated with its vapour.

    P      = P_gas + P_vapour(T)
    dP_gas/dt = (made − vented·P_gas/P)·R·T/V + P_gas·(dT/dt / T − dV/dt / V)

Only gas and vapour are vented. A real runaway often foams and vents liquid too, which needs a far larger relief device,
so nothing here can size one.
"""

import math
from collections.abc import Callable, Iterator

from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, clamp, exp, least, most, number, sqrt, where
from twin.description.flowsheet import ProcessState
from twin.description.quantities import GAS_CONSTANT
from twin.library.process import ATMOSPHERE, Process, state, state_field

_WATER_MOLAR_VOLUME = 18e-6
_AIR_MOLAR_MASS = 0.029
# Choked flow of a diatomic gas, times a discharge coefficient of 0.62, and the pressure ratio at which it chokes.
_NOZZLE, _CHOKING_RATIO = 0.685 * 0.62, 0.528
_ACCUMULATION = 0.1  # a relief valve is fully open this far above its set gauge pressure
_BURST_S = 0.001


class Headspace:
    def __init__(self, tank: Entry, process: Process) -> None:
        self._spec, self._process, self._name = tank["headspace"], process, tank.key
        self._full = process.constants.read(tank["volume"], "L", positive=True)
        self._gas, self._burst = (state_field(f"{tank.key}.{item}") for item in ("gas_pressure", "disk"))
        relief = self._spec["relief"]
        self._opens_at = process.constants.read(relief["opens_at"], "bar", 4 * ATMOSPHERE, low=1.01 * ATMOSPHERE)

        def declare(item: str, unit: str, value: Callable[[Scope], Expr], high: float = 0.0) -> None:
            span = (lambda: (0.0, high)) if high else None
            process.variable(f"{tank.key}.{item}", unit, lambda: value(process.local_scope(tank.key)), span)

        declare("gas_pressure", "bar", lambda scope: self._gas)
        declare("vapour_pressure", "bar", self._vapour_pressure)
        declare("P", "bar", lambda scope: self._gas + scope["vapour_pressure"].expr, 2 * self._opens_at.constant)
        declare("relieved", "mol/min", self._relieved)
        declare(
            "vented", "mol/min", lambda scope: scope.read(self._spec["vent"], "mol/min", 0) + scope["relieved"].expr
        )
        if relief["type"].text == "disk":
            declare("disk", "%", lambda scope: least(self._burst, 1), 1.0)

    def _vapour_pressure(self, scope: Scope) -> Expr:
        vapour = self._spec["vapour"]
        if not vapour or vapour["pressure"]:
            return scope.read(vapour["pressure"], "bar", 0)
        latent, boiling = scope.read(vapour["latent_heat"], "kJ/mol", positive=True), vapour["boiling_point"]
        return ATMOSPHERE * exp(latent / GAS_CONSTANT * (1 / scope.temperature(boiling) - 1 / scope["T"].expr))

    def _relieved(self, scope: Scope) -> Expr:
        if not (relief := self._spec["relief"]):
            return number(0)
        P, T = scope["P"].expr, scope["T"].expr
        lift = (P - self._opens_at) / (_ACCUMULATION * (self._opens_at - ATMOSPHERE))
        opening = clamp(self._burst if relief["type"].text == "disk" else lift, 0, 1)
        if relief["conductance"]:
            return opening * scope.read(relief["conductance"], "mol/(h*bar)", low=0) * most(P - ATMOSPHERE, 0)
        area = math.pi / 4 * scope.read(relief["diameter"], "mm", positive=True) ** 2
        molar_mass = scope.read(relief["molar_mass"], "g/mol", _AIR_MOLAR_MASS, positive=True)
        # Short of choking, the flow falls off along an ellipse, made straight at its very end.
        drop = clamp((1 - ATMOSPHERE / P) / (1 - _CHOKING_RATIO), 0, 1)
        share = drop * (2 - drop) / sqrt(most(drop * (2 - drop), 1e-3))
        return opening * share * _NOZZLE * area * P / sqrt(molar_mass * GAS_CONSTANT * T)

    def boiling(self, scope: Scope) -> tuple[Expr, Expr]:
        """The heat and the liquid volume that the vented vapour takes with it, each second."""
        if not (vapour := self._spec["vapour"]):
            return number(0), number(0)
        wet = clamp(100 * scope["level"].expr, 0, 1)
        lost = wet * most(scope["vented"].expr, 0) * scope["vapour_pressure"].expr / scope["P"].expr
        latent = scope.read(vapour["latent_heat"], "kJ/mol", positive=True)
        return lost * latent, lost * scope.read(vapour["molar_volume"], "L/mol", _WATER_MOLAR_VOLUME, positive=True)

    def states(
        self, scope: Scope, warming: Expr, filling: Expr, at_start: Callable[[Expr], float]
    ) -> Iterator[ProcessState]:
        spec, read, P, T = self._spec, self._process.constants.read, scope["P"].expr, scope["T"].expr
        above = read(spec["volume"], "L", positive=True)
        volume = most(above + self._full * (1 - scope["level"].expr), 0.01 * above)
        vented = scope["vented"].expr
        if spec["vapour"]:  # what a vent breathes in is dry
            vented = least(vented, 0) + most(vented, 0) * self._gas / P
        rate = (scope["gas_made"].expr - vented) * GAS_CONSTANT * T / volume
        rate += self._gas * ((warming / T if spec["thermal_expansion"] else 0) + filling * self._full / volume)
        start = read(spec["pressure"], "bar", ATMOSPHERE, positive=True).constant
        if (vapour := at_start(scope["vapour_pressure"].expr)) > start:
            raise spec["pressure"].error(f"is below the liquid's vapour pressure at the start, {vapour / 1e5:.3g} bar.")
        yield state(f"{self._name}.gas_pressure", rate, start - vapour, self._opens_at.constant, "bar")
        if spec["relief"]["type"].text == "disk":
            # A disk that has begun to tear opens fully, and stays so.
            tearing = ((self._opens_at < P) | (self._burst > 1e-3)) & (self._burst < 1)
            yield state(f"{self._name}.disk", where(tearing, 1 / _BURST_S, 0), 0.0, 1000.0, "%")
