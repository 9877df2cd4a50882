"""Finds the workers' targets for a goal: the least move that meets it, or else the best that can be had."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.steady_model import SteadyModel
from supervisor.hierarchy.workers import Report
from supervisor.planning.gate import Gate, Verdict
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import UserError
from twin.tags.declarations import Constraint

# Room for noise, for swings on the way, and for error in the model: in points of purity, production and saving.
PURITY_MARGIN = 0.15
_PRODUCTION_MARGIN = 0.1
_SAVING_MARGIN = 0.5
_SAFETY_HALVINGS = 4
_MET = -1e-3

# A value for each setpoint that the search moves.
Point = tuple[float, ...]
Objective = Callable[[Point], float]


@dataclass(frozen=True)
class Prediction:
    """At steady state. Shares are of the same plant at its design setpoints."""

    saving_percent: float
    production_percent: float
    purity_percent: float
    heat_kj_mol: float
    production_mol_min: float


@dataclass(frozen=True)
class Coordination:
    goal: TrainGoal
    targets: dict[str, float]
    prediction: Prediction
    shortfalls: list[str]
    verdict: Verdict

    @property
    def account(self) -> str:
        expected = self.prediction
        opening = "The goal can be met."
        if self.shortfalls:
            opening = f"The goal cannot be met on {' or '.join(self.shortfalls)}. This is the best that can be had."
        return (
            f"{opening} At steady state: {abs(expected.saving_percent):.1f} % "
            f"{'less' if expected.saving_percent >= 0 else 'more'} heat per mol of on-spec product, "
            f"{expected.production_percent:.1f} % of design production, {expected.purity_percent:.2f} % pure."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "goal": self.goal.model_dump(),
            "met": not self.shortfalls,
            "targets": self.targets,
            "prediction": {name: round(value, 3) for name, value in asdict(self.prediction).items()},
            "account": self.account,
            "passed": self.verdict.passed,
            "verdict": self.verdict.reason,
        }


def coordinate(
    plant: Plant, gate: Gate, plants: Plausible | None, reports: Mapping[str, Report], goal: TrainGoal
) -> Coordination:
    """The setpoints that have a safe state are the risky ones. They move only if the others cannot meet the goal."""
    if plants is None or (plants.measurements and plants.measurements["SIS.Tripped"]):
        raise UserError("The plant is tripped, or running away. Reset it and start up, then give the goal.")
    search = _Search(plant, SteadyModel(plant, plants, reports), reports, goal)

    def attempt(freedom: float) -> Coordination:
        point = search.best(freedom)
        targets = dict(zip(search.movable, point, strict=True))
        verdict = gate.judge(plants, targets, plants.time_s)
        return Coordination(goal, targets, search.predict(point), search.shortfalls(point), verdict)

    best = attempt(0.0)
    if best.verdict.passed and not best.shortfalls:
        return best
    if (boldest := attempt(1.0)).verdict.passed:
        return boldest
    safe, unsafe = 0.0, 1.0
    for _ in range(_SAFETY_HALVINGS):
        middle = (safe + unsafe) / 2
        if (tried := attempt(middle)).verdict.passed:
            best, safe = tried, middle
        else:
            unsafe = middle
    return best


class _Search:
    """Purity comes first, then production, then energy."""

    def __init__(self, plant: Plant, model: SteadyModel, reports: Mapping[str, Report], goal: TrainGoal) -> None:
        assert plant.tradeoff is not None
        self._table, self._tradeoff, self._goal = plant.table, plant.tradeoff, goal
        manual = {f"{loop}.SP" for report in reports.values() for loop in report.manual}
        standing = {tag: value for report in reports.values() for tag, value in report.targets.items()}
        self.movable = [tag for tag in standing if tag not in manual]
        self._model = cache(lambda point: model(dict(zip(self.movable, point, strict=True))))
        limits = [plant.table.movables[tag] for tag in self.movable]
        self._bounds = np.reshape([(each.low, each.high) for each in limits], (-1, 2))
        self._risky = np.array([each.safe is not None for each in limits], dtype=bool)
        # Each move is scaled by its worker's trim range, so that moves can be compared.
        trims = {f"{each.loop}.SP": each.trim for unit in reports for each in plant.tasks[unit].controlled}
        self._scale = np.array([trims[tag] for tag in self.movable])
        specification = plant.tradeoff.specification
        self._purity = max(goal.purity_percent or 0.0, specification)
        # The margin is a share of the impurity, as the swings are.
        self._wanted_purity = self._purity + PURITY_MARGIN * (100 - self._purity) / (100 - specification)
        self._start = np.clip([standing[tag] for tag in self.movable], *self._bounds.T)
        if (purity := f"{plant.tradeoff.purity}.SP") in self.movable:
            row = self._bounds[self.movable.index(purity)]
            row[0] = np.clip(specification + PURITY_MARGIN, *row)
        outputs = [Constraint(f"{x.name}.OP", "", x.op_low, x.op_high) for x in plant.flowsheet.loops.values()]
        self._limits = (*plant.tradeoff.reserves, *outputs)
        design = self._model(tuple(plant.design[tag] for tag in self.movable))
        if design is None or not self.movable or not self._shown(design, plant.tradeoff.product) > 0:
            raise UserError("The plant is too far from normal to coordinate. Check the alarms, and the loops' modes.")
        self._design = design

    def _shown(self, state: Array, tag: str) -> float:
        return float(state[self._table.place(tag)])

    def predict(self, point: Point) -> Prediction:
        tags = (self._tradeoff.specific_heat, self._tradeoff.product)
        if (state := self._model(point)) is None or not self._shown(state, tags[1]) > 0:
            return Prediction(-1000.0, 0.0, 0.0, 0.0, 0.0)
        heat, made = (self._shown(state, tag) for tag in tags)
        design_heat, design_made = (self._shown(self._design, tag) for tag in tags)
        purity = self._shown(state, f"{self._tradeoff.purity}.PV")
        return Prediction(100 * (1 - heat / design_heat), 100 * made / design_made, purity, heat, made)

    def shortfalls(self, point: Point) -> list[str]:
        goal, expected = self._goal, self.predict(point)
        met = {
            "purity": expected.purity_percent >= self._purity,
            "production": expected.production_percent >= goal.production_percent,
            "energy": goal.save_energy_percent is None or expected.saving_percent >= goal.save_energy_percent,
        }
        return [name for name, holds in met.items() if not holds]

    def best(self, freedom: float) -> Point:
        """A lexicographic optimum. The risky targets may go the share `freedom` of the way to their limits."""
        start, goal = self._start[:, None], self._goal
        bounds = np.where(self._risky[:, None], start + freedom * (self._bounds - start), self._bounds)
        objectives: list[Objective] = [
            *(partial(self._room, limit) for limit in self._limits),
            lambda point: self.predict(point).purity_percent - self._wanted_purity,
            lambda point: self.predict(point).production_percent - goal.production_percent - _PRODUCTION_MARGIN,
        ]
        if (saving := goal.save_energy_percent) is not None:
            objectives.append(lambda point: self.predict(point).saving_percent - saving - _SAVING_MARGIN)
        constraints: list[Objective] = []
        point = tuple(np.clip(self._start, *bounds.T).tolist())
        for objective in objectives:
            if objective(point) < _MET:
                point = self._solve(objective, constraints, point, bounds)
            constraints.append(_no_worse_than(objective, min(objective(point), 0.0)))
        point = self._solve(
            lambda x: -float(np.sum(((x - self._start) / self._scale) ** 2)), constraints, point, bounds
        )
        digits = (2 - math.floor(math.log10(max(scale, 1.0))) for scale in self._scale)
        return tuple(round(value, places) for value, places in zip(point, digits, strict=True))

    def _room(self, limit: Constraint, point: Point) -> float:
        """How far inside a limit the plant would be, in % of the tag's range."""
        if (state := self._model(point)) is None:
            return -1000.0
        value, tag = self._shown(state, limit.tag), self._table.tags[limit.tag]
        return 100 * min(value - limit.low, limit.high - value) / (tag.high - tag.low)

    def _solve(self, wanted: Objective, constraints: Sequence[Objective], start: Point, bounds: Array) -> Point:
        """Maximises `wanted`. The solver's last point is not always its best, so the best allowed one is kept."""
        best = [(wanted(start) if all(each(start) >= _MET for each in constraints) else -math.inf, start)]

        def at(scaled: Array) -> Point:
            return tuple(np.clip(scaled * self._scale, *bounds.T).tolist())

        def cost(scaled: Array) -> float:
            point = at(scaled)
            if all(each(point) >= _MET for each in constraints):
                best.append((wanted(point), point))
            return -wanted(point)

        from scipy.optimize import minimize  # it takes 40 MB, and most supervisors never coordinate

        minimize(
            cost,
            np.array(start) / self._scale,
            method="SLSQP",
            bounds=bounds / self._scale[:, None],
            constraints={"type": "ineq", "fun": lambda scaled: [1.0, *(each(at(scaled)) for each in constraints)]},
            options={"maxiter": 40, "ftol": 1e-4, "eps": 1e-5},
        )
        return max(best)[1]


def _no_worse_than(objective: Objective, level: float) -> Objective:
    return lambda point: objective(point) - level
