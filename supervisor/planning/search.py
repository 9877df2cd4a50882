"""Finds the safe setpoints that are nearest to the targets."""

import copy
import itertools
import math

import numpy as np

from supervisor.planning.gate import PLANTS, Gate
from supervisor.planning.production import ProductionMap
from supervisor.planning.setpoints import Setpoint, Setpoints
from supervisor.planning.trial import Trial
from supervisor.plausible import Plausible
from twin.compiler.native import LANES
from twin.simulation.lanes import Banks

# The values that are tried, as shares of the way from a target to the limit on the safe side: for a flow, and for a
# condition such as a temperature.
_FLOW_RUNGS = (0.05, 0.1, 0.18, 0.26, 0.34, 0.42, 0.5, 0.58, 0.68, 0.8, 0.9)
_CONDITION_RUNGS = (0.06, 0.15, 0.28, 0.45, 0.65, 0.85)
# Small steps from where a setpoint stands, in the same measure. Where a leap would trip, these lead along the edge.
_FLOW_STEPS, _CONDITION_STEPS = (-0.05, -0.025), (0.04, 0.08)
_MOST_CANDIDATES = 400
# Between setpoints that produce alike, the conditions stay at their targets: this much production for a whole range.
_CONDITION_PREFERENCE, _FLOW_PREFERENCE = 0.37, 0.02
# A setpoint under a drifting sensor is aimed this many response times ahead, which centres its error between two trims.
_DRIFT_LEAD = 2 / 3
_BISECTIONS = 3
_STALLED = 0.11  # of a setpoint's range
_STALLING_STICTION = 4.0  # % of travel
# More feed needs more coolant, which keeps a sticking valve away from the stretch in which it cannot close.
_EXTRA_FLOW = (-0.06, -0.12, -0.2)
_MOST_COMPARED = 16
# With something to fall back on, a search ends after as much work as this many passing verdicts take.
_MOST_VERDICTS = 20
_LAST_RESORTS = 40


class Search:
    """Over the setpoints that can be moved now. The targets are for the true plant, whatever a sensor says."""

    def __init__(self, gate: Gate, production: ProductionMap, plants: Plausible, targets: Setpoints) -> None:
        self._gate, self._production, self._targets = gate, production, targets
        self._at_targets = production(targets)
        self.tried = 0
        self.compensating = False
        self.current = gate.standing(plants)
        self.wanted: dict[str, float] = {}
        self._movable = {tag: gate.critical[tag] for tag in self.current}
        self._stalling = stalling(gate, plants)
        self.may_stall = bool(self._stalling)
        for tag, each in self._movable.items():
            error = _sensor_error(gate, plants, each)
            self.wanted[tag] = each.rounded(targets[tag] + error, 1) if error else targets[tag]
            self.compensating |= bool(error)
            if gate.known(plants, f"sensor.{each.loop}.frozen"):
                # On a frozen reading, any other setpoint winds the output to a stop. This one leaves it be.
                self.wanted[tag] = gate.known(plants, f"sensor.{each.loop}.reading")
        self._ladders = {tag: self._ladder(each) for tag, each in self._movable.items()}

    def _ladder(self, each: Setpoint) -> list[float]:
        """The values to try, from the safest up."""
        current, top = self.current[each.tag], self._gate.allowed(each.tag, self.wanted[each.tag])
        way, shares = top - each.safest, _FLOW_RUNGS if each.is_flow else _CONDITION_RUNGS
        # With many setpoints, each gets fewer values.
        stride = math.ceil((len(shares) + 5) / max(_MOST_CANDIDATES ** (1 / len(self._movable)), 2))
        rungs = [top - share * way for share in shares[stride - 1 :: stride]]
        steps = (current + share * way for share in (_FLOW_STEPS if each.is_flow else _CONDITION_STEPS)[::stride])
        rungs += [step for step in steps if not each.raises(step, top)]
        if self.may_stall and each.is_flow:
            rungs += [top - share * way for share in _EXTRA_FLOW]
        if each.safe is None:
            rungs += [top + share * (each.high - top) for share in (0.3, 1.0)]
        allowed = (rung for rung in map(each.rounded, rungs) if self._gate.allowed(each.tag, rung) == rung)
        safe = self._gate.allowed(each.tag, each.safest if each.safe is None else each.safe)
        return sorted({current, top, safe, each.safest, *allowed}, reverse=each.direction < 0)

    def distance(self, setpoints: Setpoints) -> float:
        """In shares of design production: what is lost below the targets, and twice what is gained above them."""
        errors = {tag: value - self.wanted[tag] for tag, value in setpoints.items()}
        preference = sum(
            (_FLOW_PREFERENCE if self._movable[tag].is_flow else _CONDITION_PREFERENCE)
            * abs(error / self._movable[tag].span)
            for tag, error in errors.items()
            if error
        )
        return 2 * self._change(errors, 1) + self._change(errors, -1) + preference

    def _change(self, errors: Setpoints, side: int) -> float:
        """By how much production differs from the targets', through the errors that lie on one side of them."""
        moved = {
            tag: self._targets[tag] + error
            for tag, error in errors.items()
            if side * self._movable[tag].direction * error > 0
        }
        return abs(self._production({**self._targets, **moved}) - self._at_targets) if moved else 0.0

    def excess(self) -> float:
        """The part of the distance by which the setpoints stand above the targets, and need not."""
        nearest = self.nearest_possible()
        return self._change({tag: value - nearest[tag] for tag, value in self.current.items()}, 1)

    def without_excess(self) -> "Search":
        """The same search, over the setpoints that do not stand above the targets."""
        narrowed, nearest = copy.copy(self), self.nearest_possible()
        narrowed._ladders = {
            tag: [rung for rung in rungs if not self._movable[tag].raises(rung, nearest[tag])]
            for tag, rungs in self._ladders.items()
        }
        return narrowed

    def raises(self, setpoints: Setpoints) -> bool:
        return any(self._movable[tag].raises(value, self.current[tag]) for tag, value in setpoints.items())

    def is_slight(self, setpoints: Setpoints, worth: float) -> bool:
        """Whether each setpoint's change is worth less than this."""
        now = self.distance(self.current)
        return all(abs(self.distance(self.current | {tag: value}) - now) < worth for tag, value in setpoints.items())

    def nearest_possible(self) -> dict[str, float]:
        return {
            tag: min(ladder, key=lambda rung: abs(rung - self.wanted[tag])) for tag, ladder in self._ladders.items()
        }

    def stall(self, setpoints: Setpoints, plants: Banks) -> float:
        """What the plants lose beyond `distance` by ending far short of a setpoint, behind a valve that sticks."""
        loss = 0.0
        for each in self._stalling:
            aimed = self._targets[each.tag] + setpoints[each.tag] - self.wanted[each.tag]
            shortfalls = each.direction * (aimed - plants[f"sensor.{each.loop}.sensed"])
            if (stalled := (shortfalls > _STALLED * each.span) & (plants["tripped"] == 0)).any():
                as_if = {**setpoints, each.tag: setpoints[each.tag] - each.direction * shortfalls[stalled].mean()}
                loss += float(stalled.mean() * max(self.distance(as_if) - self.distance(setpoints), 0.0))
        return loss

    def nearest_safe(self, trial: Trial, within: float = math.inf) -> dict[str, float] | None:
        """Safety is not monotonic in any setpoint, so this walks a grid outward and only then bisects."""
        grid, times = self._grid(), self._gate.times
        best, least, survived = None, within, 0
        most_work = _MOST_VERDICTS * PLANTS / LANES * times.horizon_s / times.step_s
        for distance, number in sorted((self.distance(candidate), number) for number, candidate in enumerate(grid)):
            if (
                distance > least
                or survived == _MOST_COMPARED
                or self.tried >= 2 * _MOST_CANDIDATES
                or (trial.work > most_work and least < math.inf)
            ):
                break
            cost = self._cost(trial, grid[number])
            survived += not math.isnan(cost)
            if cost <= least:
                best, least = grid[number], cost - 1e-9
        if self.may_stall or (best is None and within == math.inf):
            return best
        return self._refine(trial, best or self.current, within)

    def longest_lived(self, trial: Trial) -> dict[str, float]:
        """Where nothing is safe: of a thinned grid, the setpoints under which the plants last longest."""
        grid = self._grid()
        return max([self.current, *grid[:: -(-len(grid) // _LAST_RESORTS) | 1]], key=trial.survival_s)

    def _grid(self) -> list[dict[str, float]]:
        return [dict(zip(self._ladders, values, strict=True)) for values in itertools.product(*self._ladders.values())]

    def _cost(self, trial: Trial, candidate: Setpoints) -> float:
        self.tried += 1
        survivors = trial.survivors(candidate)
        return math.nan if survivors is None else self.distance(candidate) + self.stall(candidate, survivors)

    def _refine(self, trial: Trial, best: dict[str, float], within: float) -> dict[str, float] | None:
        """Close in on the next rung toward the target, along one setpoint that is short of it: a flow, if any is."""
        for each in sorted(self._movable.values(), key=lambda each: not each.is_flow):
            tag = each.tag
            higher = (rung for rung in self._ladders[tag] if each.raises(rung, best[tag]))
            if nearer := [rung for rung in higher if not each.raises(rung, self.wanted[tag])]:
                unsafe = nearer[0]
                for _ in range(_BISECTIONS):
                    middle = best | {tag: each.rounded((best[tag] + unsafe) / 2)}
                    best, unsafe = (best, middle[tag]) if math.isnan(self._cost(trial, middle)) else (middle, unsafe)
                break
        return best if self.distance(best) <= within else None


def stalling(gate: Gate, plants: Plausible) -> list[Setpoint]:
    """The setpoints that a sticking valve may fail to reach."""
    movable = (gate.critical[tag] for tag in gate.movable(plants))
    return [each for each in movable if _sticks_but_moves(gate, plants, each)]


def _sensor_error(gate: Gate, plants: Plausible, each: Setpoint) -> float:
    """The median, so it is exactly zero unless most of the plants have the error."""
    if _is_blind(gate, plants, each):
        return 0.0
    errors = plants.states[:, gate.plant.index[f"sensor.{each.loop}.offset.value"]].copy()
    for growth in plants.growth:
        if growth.field == f"sensor.{each.loop}.offset.per_min":
            errors += growth.per_min * _DRIFT_LEAD * gate.times.response_s / 60
    return float(np.median(errors))


def _is_blind(gate: Gate, plants: Plausible, each: Setpoint) -> bool:
    return any(gate.known(plants, f"sensor.{each.loop}.{flag}") for flag in ("frozen", "failed"))


def _sticks_but_moves(gate: Gate, plants: Plausible, each: Setpoint) -> bool:
    """Whether the valve that holds a condition sticks, without being stuck outright, under a loop that can see."""
    if each.is_flow or not each.valve or _is_blind(gate, plants, each):
        return False
    return bool(
        _STALLING_STICTION < np.median(plants.states[:, gate.plant.index[f"valve.{each.valve}.stiction"]]) < 100
    )
