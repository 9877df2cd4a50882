"""Runs copies of a plant ahead on its own scan and the interlock's own rule, at a step that suits the plant."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from interlock.rule import trip_demand
from supervisor.planning.setpoints import is_flow_loop
from twin.compiled import Array
from twin.compiler.native import LANES
from twin.description.expressions import evaluate, field, fields_in, most, where
from twin.description.flowsheet import Flowsheet, Limit
from twin.description.plant import Plant
from twin.library.blocks.registers import Registers
from twin.simulation.lanes import Banks, Lanes

# Both stop at a trip, since a long step cannot follow the runaway that may come after it.
PEAK, PRODUCED = "rollout.peak", "rollout.produced"
# A flow loop that is faster than the step is taken as settled. With this gain it settles in a few steps.
_SETTLED_LOOP_GAIN = 0.6


def trip_limits(sheet: Flowsheet) -> list[Limit]:
    return list(dict.fromkeys(limit for trip in sheet.trips for limit in trip.limits))


class Predictor:
    """It keeps only what the trips, the product and the fields `shown` depend on.

    `causes` are the fields that can affect a trip or a field that is shown. Whatever is shown may lie at the end of a
    large plant, so with any, the copies run one at a time. `model` is the plant with what has been learned of it.
    """

    def __init__(self, plant: Plant, step_s: float, shown: tuple[str, ...], model: Plant) -> None:
        self._recipe = plant, step_s, shown, model
        self.plant, self.step_s, sheet = plant, step_s, model.flowsheet
        self._margins = {limit: f"rollout.margin{number}" for number, limit in enumerate(trip_limits(sheet))}
        trips = [replace(trip, limits=tuple(map(self._tightened, trip.limits))) for trip in sheet.trips]

        def record(registers: Registers) -> None:
            registers["tripped"] |= field("tripped")  # a copy that has tripped stays lost, even with no latch
            now, tripped = registers.now(), registers["tripped"]
            registers[PEAK] = where(tripped, registers[PEAK], most(registers[PEAK], now(sheet.temperature)))
            registers[PRODUCED] += where(tripped, 0, now(sheet.product) * step_s)

        wanted = ("trip_time_s", "calculated.Truth.T", PEAK, PRODUCED, *shown)
        width = 1 if shown else LANES
        self.lanes = Lanes(model, step_s, wanted, lambda now, ago: trip_demand(trips, now, ago), record, width)
        self.causes = self._behind(["tripped", *shown])
        states = [state for state in sheet.states if state.field in self.causes and not state.is_total]
        self.state_rows = [self.lanes.index[state.field] for state in states]
        self._state_sizes = np.array([[state.typical] for state in states])
        limits = _gain_limits(plant.flowsheet, step_s)
        self._gain_limits = {loop: gain for loop, gain in limits if f"{loop}.kc" in self.causes}

    def __reduce__(self) -> tuple[object, ...]:
        """Machine code cannot be pickled, so a copy looks it up again."""
        return predictor, self._recipe

    def _tightened(self, limit: Limit) -> Limit:
        margin = field(self._margins[limit])
        return replace(limit, value=limit.value - margin if limit.upper else limit.value + margin)  # type: ignore[arg-type]

    def _behind(self, names: Iterable[str]) -> set[str]:
        found, pending = set[str](), set(names)
        while pending:
            found |= pending
            pending = set(fields_in(*(self.lanes.updates[name] for name in pending))) - found
        return found

    def steps(self, seconds: float) -> int:
        return round(seconds / self.step_s)

    def moved(self, before: Banks, after: Banks) -> Array:
        """Each copy's largest change in any state, as a share of that state's typical size, or 0 if it has tripped."""
        changes = np.abs(after.values[:, self.state_rows] - before.values[:, self.state_rows]) / self._state_sizes
        return np.where(after["tripped"], 0, changes.max(axis=1, initial=0))

    def start(self, states: Array, time_s: float, margins: Sequence[float] = ()) -> Banks:
        """The copies trip early by `margins`, one for each of `trip_limits`."""
        banks = self.lanes.of(states)
        banks["clock_ms"], banks["time_s"] = 1000 * time_s, time_s
        if "seed" in banks:
            # No scenario has a seed this large, so a rollout never shares the real plant's noise.
            banks["seed"] = np.arange(len(states), dtype=np.float64).reshape(banks["seed"].shape) + 2.0**32
        for name, margin in zip(self._margins.values(), margins, strict=False):
            banks[name] = margin
        for loop, highest in self._gain_limits.items():
            share = highest / np.maximum(banks[f"{loop}.kc"], highest)
            banks[f"{loop}.kc"] *= share
            banks[f"{loop}.ti"] *= share
        return banks


def per_plant(values: Array) -> Array:
    """One value for each plant, in the shape of a field."""
    return values.reshape(-1, LANES)


def _gain_limits(sheet: Flowsheet, step_s: float) -> Iterable[tuple[str, float]]:
    """At their own gains, flow loops that are much faster than the step could oscillate in a rollout."""
    for loop in (loop for loop in sheet.loops.values() if is_flow_loop(sheet, loop)):
        valve, sensor = sheet.valves[loop.valve or ""], sheet.instruments[loop.name]
        if step_s > valve.lag_s.constant + sensor.lag_s.constant:
            full = {state.field: state.typical for state in sheet.states} | {f"{valve.field}.opening": 1.0}
            R = valve.rangeability.constant
            steepest = abs(evaluate(sensor.true_value, full)) / 100 * (R * math.log(R) / (R - 1) if R != 1 else 1)
            if steepest > 0:
                yield loop.field, _SETTLED_LOOP_GAIN / steepest


_built = lru_cache(maxsize=64)(Predictor)


def predictor(plant: Plant, step_s: float, shown: tuple[str, ...] = (), model: Plant | None = None) -> Predictor:
    return _built(plant, step_s, shown, model or plant)
