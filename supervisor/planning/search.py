"""Finds the safe setpoints that are nearest to the targets."""

import copy
import itertools
import math
from collections.abc import Callable

import numpy as np
from twin.plc.state import STATE

from supervisor.planning.gate import Gate, Setpoints, Trial
from supervisor.planning.rollouts import Rollout
from supervisor.plausible import Plausible
from twin.description.plant import Plant

TEMPERATURE, FEED = "TIC101.SP", "FIC101.SP"

# Shares of the way from a target down to the supervisor's low limit.
_RUNGS = {
    TEMPERATURE: (0.06, 0.15, 0.28, 0.45, 0.65, 0.85),
    FEED: (0.05, 0.1, 0.18, 0.26, 0.34, 0.42, 0.5, 0.58, 0.68, 0.8, 0.9),
}
# Small steps from where a setpoint stands, in the same measure: where a leap would trip, these lead along the edge.
_STEPS = {TEMPERATURE: (0.04, 0.08), FEED: (-0.05, -0.025)}
# Between setpoints that produce alike, the temperature stays at its target: this much production per kelvin.
_TEMPERATURE_PREFERENCE = 0.01
# A setpoint under a drifting sensor is aimed this far ahead, which centres its error between two trims.
_DRIFT_LEAD_S = 10.0
_BISECTIONS = 3
_STALLED_K = 4.0
_STALLING_STICTION = 4.0  # % of travel
# More feed needs more coolant, which keeps a sticking valve away from the stretch in which it cannot close.
_EXTRA_FEED = (1.06, 1.12, 1.2)
_MOST_COMPARED = 16


def steady_production(plant: Plant, temperature: float, feed: float) -> float:
    reactor, feed = plant.reactor, max(feed, 0.0)
    k = reactor.pre_exponential_per_min * math.exp(-reactor.activation_temperature_k / max(temperature, 100.0))
    return reactor.feed_concentration_mol_l * feed * k / (feed / reactor.volume_l + k)


class Search:
    """Over the setpoints that can be moved now. The targets are for the true plant, whatever a sensor says."""

    def __init__(self, plant: Plant, gate: Gate, plants: Plausible, targets: Setpoints) -> None:
        self._plant, self._targets = plant, targets
        self._design = steady_production(plant, plant.design_point.temperature_k, plant.design_point.feed_l_min)
        self.tried = 0
        self.compensating = False
        self.current: dict[str, float] = {}
        self.wanted: dict[str, float] = {}
        self._ladders: dict[str, list[float]] = {}
        self.may_stall = TEMPERATURE in gate.movable(plants) and _sticks_but_moves(plants)
        for name in gate.movable(plants):
            tag, limits = gate.table.tags[name], gate.table.movables[name]
            sensor = (gate.table.tags[f"{tag.module}.PV"].field or "").removesuffix(".reading")
            current = self.current[name] = float(plants.states[0, STATE.index[tag.field or ""]])
            error = _sensor_error(plants, sensor)
            self.wanted[name] = round(targets[name] + error, 2) if error else targets[name]
            self.compensating |= bool(error)
            if plants.states[0, STATE.index[f"{sensor}.frozen"]]:
                # On a frozen reading, any other setpoint winds the output to a stop; this one leaves it be.
                self.wanted[name] = float(plants.states[0, STATE.index[f"{sensor}.reading"]])
            highest = gate.highest(name)
            top = min(max(self.wanted[name], limits.low), highest)
            rungs = [top, *(round(top - share * (top - limits.low), 1) for share in _RUNGS[name]), limits.low]
            rungs += [min(round(current + share * (top - limits.low), 1), top) for share in _STEPS[name]]
            if self.may_stall and name == FEED:
                rungs += [round(share * top, 1) for share in _EXTRA_FEED]
            self._ladders[name] = sorted({current, *(rung for rung in rungs if limits.low <= rung <= highest)})

    def distance(self, setpoints: Setpoints) -> float:
        """In shares of design production: what is lost below the targets, and twice what is gained above them."""
        errors = {tag: value - self.wanted[tag] for tag, value in setpoints.items()}
        spread = 2 * self._production(errors, max) - self._production({}, max) - self._production(errors, min)
        return spread + _TEMPERATURE_PREFERENCE * abs(errors.get(TEMPERATURE, 0.0))

    def excess(self) -> float:
        """The part of the distance by which the setpoints stand above the targets, and need not."""
        nearest = self.nearest_possible()
        errors = {tag: value - nearest[tag] for tag, value in self.current.items()}
        return self._production(errors, max) - self._production({}, max)

    def without_excess(self) -> "Search":
        """The same search, over the setpoints that do not stand above the targets."""
        narrowed, nearest = copy.copy(self), self.nearest_possible()
        narrowed._ladders = {
            tag: [rung for rung in rungs if rung <= nearest[tag]] for tag, rungs in self._ladders.items()
        }
        return narrowed

    def is_slight(self, setpoints: Setpoints, worth: float) -> bool:
        """Whether each setpoint's change is worth less than this."""
        now = self.distance(self.current)
        return all(abs(self.distance(self.current | {tag: value}) - now) < worth for tag, value in setpoints.items())

    def _production(self, errors: Setpoints, side: Callable[[float, float], float]) -> float:
        temperature, feed = (self._targets[tag] + side(errors.get(tag, 0.0), 0.0) for tag in (TEMPERATURE, FEED))
        return steady_production(self._plant, temperature, feed) / self._design

    def nearest_possible(self) -> dict[str, float]:
        return {
            tag: min(ladder, key=lambda rung: abs(rung - self.wanted[tag])) for tag, ladder in self._ladders.items()
        }

    def stall(self, setpoints: Setpoints, plants: Rollout) -> float:
        """What the plants lose beyond `distance` by ending cold behind a coolant valve that sticks short of closing."""
        if not self.may_stall:
            return 0.0
        temperatures = plants["state.reactor.vessel.temperature"]
        aimed = self._targets[TEMPERATURE] + setpoints[TEMPERATURE] - self.wanted[TEMPERATURE]
        stalled = (temperatures < aimed - _STALLED_K) & (plants["state.tripped"] == 0)
        if not stalled.any():
            return 0.0
        shortfall = aimed - float(temperatures[stalled].mean())
        as_if = dict(setpoints) | {TEMPERATURE: setpoints[TEMPERATURE] - shortfall}
        return float(stalled.mean()) * max(self.distance(as_if) - self.distance(setpoints), 0.0)

    def nearest_safe(self, trial: Trial, within: float = math.inf) -> dict[str, float] | None:
        """Safety is not monotonic in either setpoint, so this walks a grid outward and only then bisects."""
        grid = (dict(zip(self._ladders, values, strict=True)) for values in itertools.product(*self._ladders.values()))
        best, least, survived = None, within, 0
        for candidate in sorted(grid, key=self.distance):
            if self.distance(candidate) > least or survived == _MOST_COMPARED:
                break
            cost = self._cost(trial, candidate)
            survived += not math.isnan(cost)
            if cost <= least:
                best, least = candidate, cost - 1e-9
        if self.may_stall or (best is None and within == math.inf):
            return best
        return self._refine(trial, best or self.current, within)

    def _cost(self, trial: Trial, candidate: Setpoints) -> float:
        self.tried += 1
        survivors = trial.survivors(candidate)
        return math.nan if survivors is None else self.distance(candidate) + self.stall(candidate, survivors)

    def _refine(self, trial: Trial, best: dict[str, float], within: float) -> dict[str, float] | None:
        """Close in on the next rung toward the target, along the last setpoint that is short of it."""
        for tag, ladder in reversed(self._ladders.items()):
            if nearer := [rung for rung in ladder if best[tag] < rung <= self.wanted[tag]]:
                unsafe = nearer[0]
                for _ in range(_BISECTIONS):
                    middle = best | {tag: round((best[tag] + unsafe) / 2, 1)}
                    best, unsafe = (best, middle[tag]) if math.isnan(self._cost(trial, middle)) else (middle, unsafe)
                break
        return best if self.distance(best) <= within else None


def _sensor_error(plants: Plausible, sensor: str) -> float:
    """The median, so it is exactly zero unless most of the plants have the error."""
    if plants.states[0, STATE.index[f"{sensor}.frozen"]] or plants.states[0, STATE.index[f"{sensor}.failed"]]:
        return 0.0
    errors = plants.states[:, STATE.index[f"{sensor}.offset.value"]].copy()
    for growth in plants.growth:
        if growth.field == f"{sensor}.offset.per_min":
            errors += growth.per_min * _DRIFT_LEAD_S / 60
    return float(np.median(errors))


def _sticks_but_moves(plants: Plausible) -> bool:
    """Whether the coolant valve sticks, without being stuck outright, under a master that can see."""
    stiction = plants.states[:, STATE.index["reactor.coolant_valve.stiction"]]
    blind = any(plants.states[0, STATE.index[f"reactor.sensors.tic101.{flag}"]] for flag in ("frozen", "failed"))
    return bool(_STALLING_STICTION < np.median(stiction) < 100 and not blind)
