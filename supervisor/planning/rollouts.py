"""Many plants run forward side by side, on the twin's own scan and the interlock's own rule."""

import numpy as np
from twin.plc.scan import control_phase, process_phase, reading_phase
from twin.plc.state import PLANT, STATE, State

from interlock.rule import trip_demand
from twin.compiled import Array, Layout, inlined, interleaved, kernel
from twin.description.plant import Plant

LANES = 16
STEPS_PER_SECOND = 2
_STEP_S = 1 / STEPS_PER_SECOND


class Lane:
    state: State
    step_ago_k: float
    second_ago_k: float
    # Both stop at a trip: the coarse step cannot follow the runaway that may come after.
    peak_k: float
    produced_mol: float


LANE = Layout(Lane)
_lane_of = LANE.compiled_view(LANES)
_copy_of = PLANT.compiled_copy()
_trip_demand = inlined(trip_demand)


@inlined
def _judge_and_control(lane: Lane, plant: Plant) -> None:
    state, limits, vessel = lane.state, plant.trip, lane.state.reactor.vessel
    now = vessel.temperature
    if state.tripped == 0:
        lane.peak_k, lane.produced_mol = max(lane.peak_k, now), vessel.produced
    demand = _trip_demand(now, lane.second_ago_k, limits.temperature_k, limits.rate_k_min, limits.rate_above_k)
    lane.second_ago_k, lane.step_ago_k = lane.step_ago_k, now
    control_phase(state, plant, _STEP_S, float(demand))


@interleaved
@kernel
def _run(banks: Array, parameters: Array, seconds: int, give_up_at_trip: bool) -> bool:
    plant = _copy_of(parameters)
    for bank in banks:
        for _ in range(seconds * STEPS_PER_SECOND):
            for index in range(LANES):
                _judge_and_control(_lane_of(bank, index), plant)
            for index in range(LANES):
                process_phase(_lane_of(bank, index).state, plant, _STEP_S, False)
            for index in range(LANES):
                reading_phase(_lane_of(bank, index).state, plant, _STEP_S)
            trips = 0.0
            for index in range(LANES):
                trips += _lane_of(bank, index).state.tripped
            if trips and give_up_at_trip:
                return False
            if trips == LANES:
                break
    return True


class Rollout:
    """A fork of some plants, whose number is a multiple of LANES. Fields are read and set by name."""

    def __init__(self, banks: Array, rows: slice = slice(None)) -> None:
        self._banks = banks[rows]
        self.rows = rows

    @classmethod
    def of(cls, states: Array) -> "Rollout":
        banks = np.zeros((len(states) // LANES, len(LANE.names), LANES))
        banks[:, : len(STATE.names)] = states.reshape(-1, LANES, len(STATE.names)).transpose(0, 2, 1)
        rollout = cls(banks)
        rollout["state.reactor.vessel.produced"] = 0.0
        for field in ("step_ago_k", "second_ago_k", "peak_k"):
            rollout[field] = rollout["state.reactor.vessel.temperature"]
        return rollout

    def fork(self) -> "Rollout":
        return Rollout(self._banks.copy())

    def banks(self) -> list["Rollout"]:
        """The same plants, LANES at a time."""
        return [Rollout(self._banks, slice(row, row + 1)) for row in range(len(self._banks))]

    @staticmethod
    def per_plant(values: Array) -> Array:
        """One value for each plant, in the shape of a field."""
        return values.reshape(-1, LANES)

    def __getitem__(self, field: str) -> Array:
        return self._banks[:, LANE.index[field]]

    def __setitem__(self, field: str, value: Array | float) -> None:
        self._banks[:, LANE.index[field]] = value

    def run(self, parameters: Array, seconds: int, give_up_at_trip: bool = False) -> bool:
        """False if it gave up."""
        return _run(self._banks, parameters, seconds, give_up_at_trip)
