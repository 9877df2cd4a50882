"""Steady states and stability. Both differentiate the code that runs the plant, so no equation stands here."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import approx_fprime, brentq

from twin.compiled import Array, kernel
from twin.config.plant import Plant
from twin.config.scenario import Scenario
from twin.plc.scan import plant_of
from twin.plc.state import PLANT, STATE
from twin.process.reactor import Conditions, derivatives, design_conditions
from twin.process.steady import OperatingPoint, at_temperature
from twin.simulation import Simulation

Poles = NDArray[np.complex128]

# What carries over from scan to scan between the valve commands and the readings that the loops use.
PROCESS_FIELDS = (
    *(f"reactor.vessel.{name}" for name in ("reactant", "temperature", "jacket_temperature")),
    *(f"reactor.{valve}.position" for valve in ("feed_valve", "coolant_valve")),
    *(f"reactor.sensors.{name}.sensed" for name in ("tic101", "tic102")),
    *(f"reactor.sensors.{name}.reading" for name in ("tic101", "tic102", "fic101")),
)
CONTROLLER_FIELDS = tuple(
    f"reactor.{loop}.{name}"
    for loop in ("tic101", "tic102", "fic101")
    for name in ("filtered_pv", "pv_rate", "reset", "op")
)
_NUDGE = 1e-6


@dataclass(frozen=True)
class SteadyState:
    point: OperatingPoint
    poles_per_min: Poles

    @property
    def stable(self) -> bool:
        return is_stable(self.poles_per_min)


def is_stable(poles: Poles) -> bool:
    return bool(poles.real.max() < 0)


@kernel
def _rates(vessel: Array, given: Conditions, parameters: Array) -> tuple[float, float, float]:
    return derivatives(vessel[0], vessel[1], vessel[2], given, plant_of(parameters, 0))


def steady_states(plant: Plant, feed_flow: float, coolant_flow: float) -> list[SteadyState]:
    """Every steady state of the vessel with both flows held, coldest first."""
    given, reactor = design_conditions(plant, feed_flow, coolant_flow), plant.reactor

    def jacket_imbalance(temperature: float) -> float:
        jacket = at_temperature(plant, temperature, given).jacket_temperature
        carried_off = coolant_flow * plant.jacket.heat_capacity_j_l_k * (jacket - given.coolant_temperature)
        return given.heat_transfer * (temperature - jacket) - carried_off

    supplies = (given.feed_temperature, given.coolant_temperature)
    adiabatic_rise = reactor.reaction_heat_j_mol * given.feed_concentration / reactor.heat_capacity_j_l_k
    grid = np.geomspace(min(supplies) - 1, max(supplies) + adiabatic_rise + 1, 20_000).tolist()
    signs = [(temperature, jacket_imbalance(temperature) > 0) for temperature in grid]
    roots = [brentq(jacket_imbalance, low, high) for (low, before), (high, after) in pairwise(signs) if before != after]
    points = [at_temperature(plant, root, given) for root in roots]
    return [SteadyState(point, _vessel_poles(plant, point, given)) for point in points]


def _vessel_poles(plant: Plant, point: OperatingPoint, given: Conditions) -> Poles:
    parameters = PLANT.pack(plant)
    vessel = np.array([point.reactant, point.temperature, point.jacket_temperature])
    jacobian = approx_fprime(vessel, lambda nudged: np.array(_rates(nudged, given, parameters)), _NUDGE)
    return np.sort_complex(np.linalg.eigvals(jacobian))[::-1]


def linearise(simulation: Simulation, fields: Sequence[str]) -> Array:
    """The Jacobian of one scan: row i, column j is how `fields[i]` after it depends on `fields[j]` before it.

    The column of a field that the scan leaves alone, such as an output in MAN, is that input's gain.
    """
    indices = [STATE.index[name] for name in fields]
    trial = Simulation(simulation.plant, Scenario())

    def one_scan(nudged: Array) -> Array:
        trial.values[:] = simulation.values
        trial.values[indices], trial.state.noise_scale = nudged, 0.0
        trial.scan()
        return trial.values[indices]

    return np.asarray(approx_fprime(simulation.values[indices], one_scan, _NUDGE))


def closed_loop_poles(plant: Plant, master_gain: float | None = None) -> Poles:
    """The poles, per minute and slowest first, of the plant under its PLC at the design point."""
    simulation = Simulation(plant, Scenario())
    if master_gain is not None:
        simulation.state.reactor.tic101.kc = master_gain
    multipliers = np.linalg.eigvals(linearise(simulation, PROCESS_FIELDS + CONTROLLER_FIELDS)).astype(complex)
    # A field that each scan computes afresh has no memory: a multiplier of zero, and no pole.
    poles: Poles = np.log(multipliers[abs(multipliers) > 1e-3]) * (60 / plant.control.scan_s)
    return np.sort_complex(poles)[::-1]


def stable_master_gains(plant: Plant) -> tuple[float, float] | None:
    """The lowest and highest gain of TIC101 that hold the design point, if any does."""

    def growth(gain: float) -> float:
        return float(closed_loop_poles(plant, gain)[0].real)

    gains = sorted([*np.geomspace(0.001, 1000, 61).tolist(), plant.control.tic101.gain])
    stable = [position for position, gain in enumerate(gains) if growth(gain) < 0]
    if not stable:
        return None
    first, last = stable[0], stable[-1]
    low = gains[0] if first == 0 else brentq(growth, gains[first - 1], gains[first], rtol=1e-4)
    high = gains[-1] if last == len(gains) - 1 else brentq(growth, gains[last], gains[last + 1], rtol=1e-4)
    return low, high
