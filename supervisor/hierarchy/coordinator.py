"""Finds the workers' targets for a goal: the least move that meets it, or else the best that can be had."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize

from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.steady_train import SETPOINTS, Point, SteadyTrain
from supervisor.hierarchy.workers import Report
from supervisor.planning.gate import Gate, Verdict
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import UserError

# Room for noise, for swings on the way, and for error in the model: in points of purity, production and saving.
PURITY_MARGIN = 0.15
_PRODUCTION_MARGIN = 0.1
_SAVING_MARGIN = 0.5
_BOILUP_RESERVE = 0.12
# Moves that count alike when the least one is sought.
_SCALE = np.array(Point(2.0, 10.0, 2.0, 1.0, 1.0))
_DIGITS = (2, 1, 2, 2, 2)
_SAFETY_HALVINGS = 4
_MET = -1e-3

Wish = Callable[[Point], float]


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
            f"{'less' if expected.saving_percent >= 0 else 'more'} heat per mol of on-spec B, "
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
    """The reactor is the risky unit, so it moves only if the others cannot meet the goal, and as far as is safe."""
    if plants is None or (plants.measurements and plants.measurements["SIS.Tripped"]):
        raise UserError("The plant is tripped, or running away. Reset it and start up, then give the goal.")
    search = _Search(SteadyTrain(plant, plants, reports), gate, reports, goal)

    def attempt(reactor_freedom: float) -> Coordination:
        point = search.best(reactor_freedom)
        targets = {tag: value for tag, value in zip(SETPOINTS, point, strict=True) if tag in search.movable}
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

    def __init__(self, model: SteadyTrain, gate: Gate, reports: Mapping[str, Report], goal: TrainGoal) -> None:
        self._model, self._goal, column = cache(model), goal, model.train.column
        manual = {f"{loop}.SP": report.means[f"{loop}.PV"] for report in reports.values() for loop in report.manual}
        standing = {tag: value for report in reports.values() for tag, value in report.targets.items()} | manual
        self.movable = [tag for tag in SETPOINTS if tag not in manual]
        limits = [gate.table.movables[tag] for tag in SETPOINTS]
        self._purity = max(goal.purity_percent or 0.0, column.specification_percent)
        self._bounds = np.array(
            [(manual[each.tag],) * 2 if each.tag in manual else (each.low, each.high) for each in limits]
        )
        # The margin is a share of the impurity, as the swings are.
        margin = PURITY_MARGIN * (100 - self._purity) / (100 - column.specification_percent)
        self._wanted_purity = self._purity + margin
        self._floor = column.specification_percent + PURITY_MARGIN
        self._start = np.clip([standing[tag] for tag in SETPOINTS], *self._bounds.T)
        self._most_boilup = (1 - _BOILUP_RESERVE) * column.boilup_max_mol_min
        if (design := model(model.design)) is None or not self.movable or np.isnan(self._start).any():
            raise UserError("The train is too far from normal to coordinate. Check the alarms, and the loops' modes.")
        self._design = design

    def predict(self, point: Point) -> Prediction:
        if (steady := self._model(point)) is None:
            return Prediction(-1000.0, 0.0, point.purity_percent, 0.0, 0.0)
        return Prediction(
            100 * (1 - steady.heat_kj_mol / self._design.heat_kj_mol),
            100 * steady.production_mol_min / self._design.production_mol_min,
            point.purity_percent,
            steady.heat_kj_mol,
            steady.production_mol_min,
        )

    def shortfalls(self, point: Point) -> list[str]:
        goal, expected = self._goal, self.predict(point)
        met = {
            "purity": point.purity_percent >= self._purity,
            "production": expected.production_percent >= goal.production_percent,
            "energy": goal.save_energy_percent is None or expected.saving_percent >= goal.save_energy_percent,
        }
        return [name for name, holds in met.items() if not holds]

    def best(self, reactor_freedom: float) -> Point:
        """`reactor_freedom` is the share of the way to their limits that the reactor's targets may go."""
        bounds, goal = self._bounds.copy(), self._goal
        bounds[:2] = self._start[:2, None] + reactor_freedom * (bounds[:2] - self._start[:2, None])
        bounds[3, 0] = np.clip(self._floor, *bounds[3])
        wishes: list[Wish] = [
            lambda point: point.purity_percent - self._wanted_purity,
            lambda point: self.predict(point).production_percent - goal.production_percent - _PRODUCTION_MARGIN,
        ]
        if (saving := goal.save_energy_percent) is not None:
            wishes.append(lambda point: self.predict(point).saving_percent - saving - _SAVING_MARGIN)
        granted: list[Wish] = [self._spare_boilup]
        point = Point(*np.clip(self._start, *bounds.T).tolist())
        for wish in wishes:
            if wish(point) < _MET:
                point = self._solve(wish, granted, point, bounds)
            granted.append(_no_worse_than(wish, min(wish(point), 0.0)))
        point = self._solve(lambda point: -float(np.sum(((point - self._start) / _SCALE) ** 2)), granted, point, bounds)
        if steady := self._model(point):
            point = point._replace(preheat_k=float(np.clip(steady.preheat_k, *bounds[2])))
        return Point(*(round(value, digits) for value, digits in zip(point, _DIGITS, strict=True)))

    def _spare_boilup(self, point: Point) -> float:
        steady = self._model(point)
        return 100 * (1 - steady.boilup_mol_min / self._most_boilup) if steady else -1000.0

    def _solve(self, wanted: Wish, constraints: Sequence[Wish], start: Point, bounds: Array) -> Point:
        """The most of `wanted`. The solver's last point is not always its best, so the best allowed one is kept."""
        best = [(wanted(start) if min(each(start) for each in constraints) >= _MET else -math.inf, start)]

        def at(scaled: Array) -> Point:
            return Point(*np.clip(scaled * _SCALE, *bounds.T).tolist())

        def cost(scaled: Array) -> float:
            point = at(scaled)
            if min(each(point) for each in constraints) >= _MET:
                best.append((wanted(point), point))
            return -wanted(point)

        minimize(
            cost,
            np.array(start) / _SCALE,
            method="SLSQP",
            bounds=bounds / _SCALE[:, None],
            constraints={"type": "ineq", "fun": lambda scaled: [each(at(scaled)) for each in constraints]},
            options={"maxiter": 40, "ftol": 1e-4, "eps": 1e-5},
        )
        return max(best)[1]


def _no_worse_than(wish: Wish, level: float) -> Wish:
    return lambda point: wish(point) - level
