"""Many reactors under their interlocks, side by side as vector code."""

from twin.plc.scan import control_phase, process_phase, reading_phase
from twin.plc.state import PLANT, STATE

from interlock.rule import trip_demand
from twin.compiled import Array, inlined, interleaved, kernel

LANES = 16
_state_of = STATE.compiled_view(LANES)
_copy_of = PLANT.compiled_copy()
_trip_demand = inlined(trip_demand)


@interleaved
@kernel
def reactor_seconds(banks: Array, parameters: Array, second_ago: Array, seconds: int) -> None:
    """`second_ago` has each bank's true temperatures over the last second, with a row per scan.

    An episode ends at its trip, short of the stiff region, so the solver takes no sub-steps.
    """
    plant, scans = _copy_of(parameters), second_ago.shape[1]
    limits, step_s, number = plant.trip, plant.scan_s, 0
    # The shape of these loops decides whether they vectorise. After a change, run benchmarks/environments.py.
    for bank in banks:
        for done in range(seconds * scans):
            row = done % scans
            for lane in range(LANES):
                state = _state_of(bank, lane)
                now, before = state.reactor.vessel.temperature, second_ago[number, row, lane]
                demand = _trip_demand(now, before, limits.temperature_k, limits.rate_k_min, limits.rate_above_k)
                state.first_out = state.first_out if state.tripped else float(demand)
                second_ago[number, row, lane] = now
            for lane in range(LANES):
                state = _state_of(bank, lane)
                control_phase(state, plant, step_s, state.first_out)
            for lane in range(LANES):
                process_phase(_state_of(bank, lane), plant, step_s, False)
            for lane in range(LANES):
                reading_phase(_state_of(bank, lane), plant, step_s)
        number += 1  # noqa: SIM113
