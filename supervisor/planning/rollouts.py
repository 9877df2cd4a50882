"""Many plants run forward side by side, on the twin's own scan and the interlock's own rule."""

import numpy as np

from interlock.rule import trip_demand
from twin.compiled import Array, Layout, inlined, kernel
from twin.plc.scan import scan
from twin.plc.state import PLANT, STATE, State

LANES = 16
STEPS_PER_SECOND = 2


class Lane:
    state: State
    second_ago_k: float
    # Both stop at a trip: the coarse step cannot follow the runaway that may come after.
    peak_k: float
    produced_mol: float


LANE = Layout(Lane)
_lane_of = LANE.compiled_view(LANES)
_copy_of = PLANT.compiled_copy()
_trip_demand = inlined(trip_demand)


@kernel
def _run(banks: Array, parameters: Array, seconds: int, steps_per_second: int, give_up_at_trip: bool) -> bool:
    plant = _copy_of(parameters)
    limits, step_s = plant.trip, 1 / steps_per_second
    for bank in banks:
        for _ in range(seconds):
            for index in range(LANES):
                lane = _lane_of(bank, index)
                vessel = lane.state.reactor.vessel
                if lane.state.tripped == 0:
                    lane.peak_k, lane.produced_mol = max(lane.peak_k, vessel.temperature), vessel.produced
                lane.state.first_out = _trip_demand(
                    vessel.temperature, lane.second_ago_k, limits.temperature_k, limits.rate_k_min, limits.rate_above_k
                )
                lane.second_ago_k = vessel.temperature
            for _ in range(steps_per_second):
                for index in range(LANES):
                    state = _lane_of(bank, index).state
                    scan(state, plant, step_s, state.first_out, False)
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
        rollout["second_ago_k"] = rollout["peak_k"] = rollout["state.reactor.vessel.temperature"]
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

    def run(
        self, parameters: Array, seconds: int, give_up_at_trip: bool = False, steps_per_second: int = STEPS_PER_SECOND
    ) -> bool:
        """False if it gave up."""
        return _run(self._banks, parameters, seconds, steps_per_second, give_up_at_trip)
