"""The whole plant at steady state, fitted to what the estimator believes and the workers report."""

import math
from collections.abc import Mapping

import numpy as np

from supervisor.hierarchy.workers import Report
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.description.plant import Plant
from twin.simulation.model import model_of

_SECANT_STEPS = 12


class SteadyModel:
    """`fitted` has each disturbance that was estimated here, in its own unit."""

    def __init__(self, plant: Plant, plants: Plausible, reports: Mapping[str, Report]) -> None:
        assert plant.tradeoff is not None
        self._plant = plant = getattr(plants, "plant", None) or plant
        self._steady, self._guess = model_of(plant).steady, np.median(plants.states, axis=0)
        self.fitted: dict[str, float] = {}
        means = {tag: mean for report in reports.values() for tag, mean in report.means.items()}
        if any(map(math.isnan, means.values())):
            return
        measured = {tag: means[pv] for tag in plant.table.movables if (pv := tag.removesuffix("SP") + "PV") in means}
        for name, (tag, waits_for) in plant.tradeoff.fitted.items() if plant.tradeoff else ():
            if tag in means and all(reports[unit].settled for unit in waits_for):
                self._fit(name, measured, tag, means[tag])

    def __call__(self, setpoints: Mapping[str, float]) -> Array | None:
        """The state at these setpoints, or None if the plant has none. Outputs may be past their limits."""
        values = self._guess.copy()
        for tag, value in setpoints.items():
            values[self._plant.table.place(tag)] = value
        if (solved := self._steady.solve(values, near=True)) is not None:
            self._guess = solved
        return solved

    def _fit(self, name: str, setpoints: Mapping[str, float], tag: str, mean: float) -> None:
        """The size of a disturbance at which the model shows what the plant does, by the secant method."""
        disturbance, shown = self._plant.flowsheet.disturbances[name], self._plant.table.place(tag)
        place, before = self._plant.index[f"{disturbance.field}.value"], self._guess.copy()
        size, tried = float(before[place]), list[tuple[float, float]]()
        for _ in range(_SECANT_STEPS):
            self._guess[place] = size
            if (solved := self(setpoints)) is None:
                break
            tried.append((size, float(solved[shown]) - mean))
            if len(tried) == 1:
                size -= disturbance.typical / 10
                continue
            (earlier, earlier_error), (_, error) = tried[-2:]
            if abs(size - earlier) < 1e-4 or error == earlier_error:
                self.fitted[name] = size
                return
            step = np.clip(
                -error * (size - earlier) / (error - earlier_error), -disturbance.typical, disturbance.typical
            )
            size = float(np.clip(size + step, 0.99 * disturbance.low, disturbance.high))
        self._guess = before
