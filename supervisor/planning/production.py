"""What the described plant produces at any setpoints, as a share of its design production."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from supervisor.planning.predictor import PRODUCED, predictor
from supervisor.planning.setpoints import Setpoint, Setpoints
from supervisor.planning.timescales import remembered, timescales
from twin.compiled import Array
from twin.compiler.native import LANES, Function
from twin.description.plant import Plant
from twin.simulation.model import model_of
from twin.simulation.steady import Steady

_MOST_POINTS = 300
_BATCH_RESPONSES = 10
_MOST_STATES_SOLVED = 25  # beyond this, running the plant until it has settled is quicker


class ProductionMap:
    """A table over the setpoints' ranges, read by multilinear interpolation.

    It holds steady states. A batch has none, so there it holds the mean over the first part of a batch.
    """

    def __init__(self, plant: Plant, setpoints: Sequence[Setpoint]) -> None:
        self._setpoints = [each for each in setpoints if each.span]
        count = min(max(int(_MOST_POINTS ** (1 / max(len(self._setpoints), 1))), 2), 17)
        self._axes = [np.linspace(each.low, each.high, count).tolist() for each in self._setpoints]
        self._table = remembered(plant, ("production", setpoints), lambda: self._tabulate(plant))
        self._scale = 1.0
        design, best = self({}), max(map(abs, self._table.values()))
        # A plant may be designed to start idle, or may name no product.
        self._scale = (design if design > 0.05 * best else best) or 1.0

    def __call__(self, setpoints: Setpoints) -> float:
        """A setpoint that is left out stands at its design value."""
        corners: list[tuple[tuple[int, ...], float]] = [((), 1 / self._scale)]
        for each, axis in zip(self._setpoints, self._axes, strict=True):
            value = setpoints.get(each.tag, each.design)
            cell = min(max(bisect.bisect(axis, value) - 1, 0), len(axis) - 2)
            share = (value - axis[cell]) / (axis[cell + 1] - axis[cell])
            sides = (cell, 1 - share), (cell + 1, share)
            corners = [((*corner, side), weight * part) for corner, weight in corners for side, part in sides]
        return sum(self._table[corner] * weight for corner, weight in corners)

    def _tabulate(self, plant: Plant) -> dict[tuple[int, ...], float]:
        corners = list(itertools.product(*(range(len(axis)) for axis in self._axes)))
        states = np.tile(model_of(plant).start(), (len(corners), 1))
        states[:, plant.index["noise_scale"]] = 0
        states[:, [plant.index[each.field] for each in self._setpoints]] = list(itertools.product(*self._axes))
        made = _steady(plant, states) if plant.starts_steady else np.full(len(states), np.nan)
        # Where the valves could not hold a steady state either, what the plant does about it stands in.
        if (unsolved := np.isnan(made)).any():
            made[unsolved] = _simulated(plant, states[unsolved])
        return dict(zip(corners, made.tolist(), strict=True))


def _steady(plant: Plant, states: Array) -> Array:
    """Of the part of the plant that the product and the trips depend on. NaN where Newton's method finds none."""
    sheet, kept = plant.flowsheet, predictor(plant, timescales(plant).step_s).lanes.index
    part = replace(
        sheet,
        states=tuple(state for state in sheet.states if state.field in kept),
        loops={name: loop for name, loop in sheet.loops.items() if f"{loop.field}.op" in kept},
    )
    if len(part.states) > _MOST_STATES_SOLVED:
        return np.full(len(states), np.nan)
    steady, product = Steady(part, plant.fields), Function(plant.fields, [sheet.product])
    solutions = (steady.solve(state, near=True) for state in states)
    return np.array([np.nan if solved is None else product(solved)[0] for solved in solutions])


def _simulated(plant: Plant, states: Array) -> Array:
    times = timescales(plant)
    ahead = predictor(plant, times.step_s)
    banks = ahead.start(np.resize(states, (-(-len(states) // LANES) * LANES, states.shape[1])), 0)
    if plant.starts_steady:
        banks.run(ahead.steps(times.horizon_s))
        banks[PRODUCED] = 0.0
    steps = ahead.steps(_BATCH_RESPONSES * times.response_s)
    banks.run(steps)
    return banks[PRODUCED].ravel()[: len(states)] / (steps * times.step_s)
