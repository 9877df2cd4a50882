"""The plant with its interlock compiled in: the same scans and demands as the two live processes give."""

from interlock.rule import trip_demand
from twin.compiled import Array, inlined, kernel
from twin.plc.scan import plant_of, scan_and_record, state_of
from twin.simulation import Simulation

_trip_demand = inlined(trip_demand)


@kernel
def _protected_scans(values: Array, parameters: Array, recent: Array, count: int) -> None:
    state, plant = state_of(values, 0), plant_of(parameters, 0)
    limits = plant.trip
    for _ in range(count):
        oldest = (round(state.time_s / plant.control.scan_s) + 1) % len(recent)
        now, before = state.reactor.vessel.temperature, state_of(recent[oldest], 0).reactor.vessel.temperature
        demand = _trip_demand(now, before, limits.temperature_k, limits.rate_k_min, limits.rate_above_k)
        scan_and_record(values, parameters, recent, float(demand))


def advance(simulation: Simulation, seconds: float) -> None:
    simulation.advance(round(seconds * simulation.plant.scans_per_second), _protected_scans)
