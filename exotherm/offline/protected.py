"""The plant with its interlock compiled in: the same scans and demands as the two live processes give."""

from collections.abc import Callable
from functools import cache

from interlock.rule import trip_demand
from twin.compiled import Array, inlined, kernel
from twin.plc.scan import plant_of, scan_and_record, state_of
from twin.simulation import Simulation

_trip_demand = inlined(trip_demand)


@inlined
def interlock_demand(values: Array, parameters: Array, recent: Array) -> float:
    state, plant = state_of(values, 0), plant_of(parameters, 0)
    limits, oldest = plant.trip, (round(state.time_s / plant.control.scan_s) + 1) % len(recent)
    now, before = state.reactor.vessel.temperature, state_of(recent[oldest], 0).reactor.vessel.temperature
    return float(_trip_demand(now, before, limits.temperature_k, limits.rate_k_min, limits.rate_above_k))


@kernel
def _protected_scans(values: Array, parameters: Array, recent: Array, count: int) -> None:
    for _ in range(count):
        scan_and_record(values, parameters, recent, interlock_demand(values, parameters, recent))


@cache
def protected_scans(kind: str) -> Callable[[Array, Array, Array, int], None]:
    if kind == "reactor":
        return _protected_scans
    from exotherm.offline.protected_train import protected_train_scans

    return protected_train_scans


def advance(simulation: Simulation, seconds: float) -> None:
    simulation.advance(round(seconds * simulation.plant.scans_per_second), protected_scans(simulation.table.kind))
