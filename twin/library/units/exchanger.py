"""A counter-current heat exchanger.

    Q = ε(NTU, Cr)·Cmin·(Th,in − Tc,in)
    Mc·dTc/dt = Cc·(Tc,in − Tc) + Q            Mh·dTh/dt = Ch·(Th,in − Th) − Q

The steady state is exactly that of the effectiveness-NTU relation, and each side's holdup gives it a lag.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from twin.description.entries import Entry, nominal
from twin.description.expressions import Expr, Operand, clamp, exp, least, most, number, where
from twin.description.flowsheet import Disturbance, ProcessState
from twin.description.quantities import measure
from twin.library.process import ROOM_TEMPERATURE, WATER_HEAT_CAPACITY, Process, Stream, state, state_field


def effectiveness(ntu: Operand, capacity_ratio: Operand) -> Expr:
    """Written around (1 − e^−x)/x, so that equal streams are no special case."""
    x = number(ntu) * (1 - capacity_ratio)
    transfer = ntu * where(x > 1e-4, (1 - exp(-x)) / x, 1 - x / 2 + x * x / 6)
    return transfer / (1 + capacity_ratio * transfer)


class _Side:
    """Its outlet is UNIT.cold or UNIT.hot, after the bypass has rejoined."""

    def __init__(self, spec: Entry, unit: str, process: Process) -> None:
        self._spec, self._unit, self._process = spec, unit, process
        self.name = name = f"{unit}.{spec.key}"
        self.exit = state_field(f"{name}.exit")
        process.variable(f"{name}.exit", "K", lambda: self.exit)
        process.variable(f"{name}.T", "K", lambda: self.bypass * self.inlet.temperature + (1 - self.bypass) * self.exit)
        process.variable(f"{name}.outflow", "L/min", lambda: process.outflow(name, self.inlet.flow))
        process.variable(f"{name}.heat_capacity", "kJ/(L*K)", lambda: self.heat_capacity)
        for species in process.species:
            process.variable(f"{name}.{species}", "mol/L", partial(self._carried, species))

    def _carried(self, species: str) -> Operand:
        return self.inlet.concentrations.get(species, 0.0)

    @cached_property
    def inlet(self) -> Stream:
        return self._process.inlet(self._spec, self._unit, self._process.scope, ("holdup", "bypass"))

    @cached_property
    def bypass(self) -> Expr:
        return clamp(self._process.scope.read(self._spec["bypass"], "%", 0, low=0, high=1), -1, 1)

    @cached_property
    def heat_capacity(self) -> Expr:
        return number(WATER_HEAT_CAPACITY) if self.inlet.heat_capacity is None else self.inlet.heat_capacity

    @cached_property
    def capacity_rate(self) -> Expr:
        return most(self.inlet.flow * (1 - self.bypass) * self.heat_capacity, 1e-9)

    def state(self, gained: Expr) -> ProcessState:
        holdup, read = self._spec["holdup"], self._process.constants.read
        if self._process.constants.quantity(holdup).dimension == measure("J/K").dimension:
            inertia = read(holdup, "J/K", positive=True)
        else:
            inertia = read(holdup, "L", positive=True) * self.heat_capacity
        rate = (self.capacity_rate * (self.inlet.temperature - self.exit) + gained) / inertia
        return state(f"{self.name}.exit", rate, nominal(self.inlet.temperature) or ROOM_TEMPERATURE, 100.0, "K")


class Exchanger:
    def __init__(self, spec: Entry, process: Process) -> None:
        self._spec, self._process = spec, process
        self._cold, self._hot = (_Side(spec[side], spec.key, process) for side in ("cold", "hot"))
        process.variable(f"{spec.key}.duty", "kW", self._duty)

    def _duty(self) -> Expr:
        area, cold, hot = self._process.areas[self._spec.key], self._cold, self._hot
        fouling = Disturbance(f"{area.lower()}_heat_transfer", f"The heat transfer of {area}", area, "%", -100, 200, 25)
        fouling = replace(fouling, when_down=f"{self._spec.key} is fouling")
        UA = self._process.disturbed(self._process.scope.read(self._spec["heat_transfer"], "W/K", low=0), fouling)
        smaller, larger = least(cold.capacity_rate, hot.capacity_rate), most(cold.capacity_rate, hot.capacity_rate)
        return (
            effectiveness(UA / smaller, smaller / larger) * smaller * (hot.inlet.temperature - cold.inlet.temperature)
        )

    def states(self) -> Iterator[ProcessState]:
        duty = self._process[f"{self._spec.key}.duty"]
        yield self._cold.state(duty)
        yield self._hot.state(-duty)
