"""Decides when to move the setpoints: away from the targets when holding is unsafe, and back when it safely can."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

from supervisor.planning.gate import ATTENDED, AWAITING_PERSON, PLANTS, Gate, Outcome, Setpoints, Standard, Verdict
from supervisor.planning.search import Search
from supervisor.plausible import Belief, Plausible
from supervisor.policy import Decision
from twin.config.plant import Plant
from twin.measurements import Measurements
from twin.tags.declarations import SupervisorMode

# Holding is judged more mildly than a move. That gap is what keeps the planner from hunting.
HOLDING = Standard(60, 40, 0.005, growth_shares=(1.0,))
HOLDING_FOR_PERSON = replace(HOLDING, process_growth_s=ATTENDED.process_growth_s, sensor_growth_s=60)
_WATCHED_PLANTS = 32
_CALM_REVIEW_S = 8
_CERTAIN_RISK = 0.6
# A smaller risk is waited out while the evidence sharpens, unless it lingers or waiting would close the way out.
_LINGERING_RISK = 0.03
_LINGERING_S = 40.0
_WAIT_S = 12
_PRESSING_RISK = 0.15
# A move back toward the targets must be worth this share of design production, unless it arrives.
_WORTHWHILE = 0.012
_DWELL_S = 15.0
_LONGEST_DWELL_S = 640.0
_IDLE_SEARCH_S = 60.0
_REGRET_S = 180.0


@dataclass(frozen=True, kw_only=True)
class Plan(Decision):
    verdict: Verdict
    urgent: bool


@dataclass(frozen=True)
class Goal:
    """Targets that someone other than the operator has set, for a while."""

    setpoints: Setpoints
    source: str
    expires_s: float
    overrides: float  # Supervisor.Overrides when it was set; the operator's next action ends it


class Planner:
    def __init__(self, plant: Plant) -> None:
        self.gate = Gate(plant)
        self.goal: Goal | None = None
        self.holding: Outcome | None = None
        self._plant = plant
        self._news: Hashable = None
        self._reviewed_s = self._moved_s = self._advanced_s = self._review_s = self._search_s = (
            self._rested_s
        ) = -math.inf
        self._retreated_s = -math.inf
        self._dwell_s = _DWELL_S
        self._lingering = self._risk_since_s = 0.0

    def targets(self, measurements: Measurements) -> dict[str, float]:
        goal = self.goal
        if goal and (measurements.time_s >= goal.expires_s or measurements["Supervisor.Overrides"] != goal.overrides):
            goal = self.goal = None
        operators = {tag: measurements[tag.replace(".SP", ".TARGET")] for tag in self.gate.table.movables}
        return operators | dict(goal.setpoints if goal else {})

    def search(self, plants: Plausible, targets: Setpoints) -> Search:
        return Search(self._plant, self.gate, plants, targets)

    def plan(self, measurements: Measurements, belief: Belief) -> Plan | None:
        """Call it each plant second. Budgets count rollouts, never wall time, so a run repeats exactly."""
        now_s, targets = measurements.time_s, self.targets(measurements)
        if measurements["SIS.Tripped"]:
            self.holding, self._lingering = None, 0.0
            return None
        news = (belief.news, measurements["Supervisor.Overrides"], *targets.values())
        if news != self._news:
            self._news, self._review_s, self._search_s = news, now_s, now_s
        if now_s < self._review_s or (plants := belief.plausible(_WATCHED_PLANTS)) is None:
            return None
        unaided = measurements["Supervisor.Mode"] == SupervisorMode.AUTO
        standard = ATTENDED if unaided else AWAITING_PERSON
        if self._must_act(plants, HOLDING if unaided else HOLDING_FOR_PERSON):
            return self._retreat(belief, targets, standard, unaided)
        if now_s >= max(self._search_s, self._rested_s if unaided else 0) or self._needs_trim(plants, targets):
            return self._advance(belief, plants, targets, standard)
        return None

    def _must_act(self, plants: Plausible, standard: Standard) -> bool:
        trial, now_s = self.gate.trial(plants, standard), plants.time_s
        self.holding = trial.outcome({})
        risk = self.holding.trip_risk
        self._lingering += (risk - self._lingering) * -math.expm1(
            -min(now_s - self._reviewed_s, _CALM_REVIEW_S) / _LINGERING_S
        )
        self._reviewed_s, self._review_s = now_s, now_s + (1 if risk else _CALM_REVIEW_S)
        if self._lingering < _LINGERING_RISK:
            self._risk_since_s = now_s
        if not risk:
            return False
        clear = risk >= _CERTAIN_RISK or now_s - self._risk_since_s >= _LINGERING_S
        if clear and now_s - self._retreated_s >= _WAIT_S:
            return True
        return trial.outcome({}, hold_s=_WAIT_S).trip_risk >= _PRESSING_RISK

    def _retreat(self, belief: Belief, targets: Setpoints, standard: Standard, unaided: bool) -> Plan | None:
        plants = belief.plausible(PLANTS)
        assert plants is not None
        now_s, search = plants.time_s, self.search(plants, targets)
        if unaided and now_s - self._advanced_s < _REGRET_S:
            self._dwell_s, self._advanced_s = min(2 * self._dwell_s, _LONGEST_DWELL_S), -math.inf
        if unaided and now_s - self._retreated_s < 2 * _WAIT_S:
            # The last retreat did not hold, so this one goes further instead of creeping.
            standard = replace(standard, handicap=2 * standard.handicap)
        self._retreated_s, self._rested_s, self._lingering = now_s, now_s + self._dwell_s, 0.0
        self._review_s = now_s + (1 if unaided else 4)
        chosen = search.nearest_safe(self.gate.trial(plants, standard))
        if chosen is None:
            chosen, _ = self.gate.best_escape(plants, standard)
        why = f"If the setpoints hold, {self.holding}. Of {search.tried} candidates tried, this is the nearest safe one"
        return self._gated(plants, search, chosen, standard, why, urgent=True)

    def _needs_trim(self, plants: Plausible, targets: Setpoints) -> bool:
        """A drifting sensor is carrying the plant past its targets, which no dwell should allow."""
        drifting = any(".sensors." in growth.field for growth in plants.growth)
        return drifting and self.search(plants, targets).excess() > _WORTHWHILE

    def _advance(self, belief: Belief, few: Plausible, targets: Setpoints, standard: Standard) -> Plan | None:
        now_s, search = few.time_s, self.search(few, targets)
        nearest = search.nearest_possible()
        gain = search.distance(search.current) - search.distance(nearest)
        arrives = nearest != search.current and not search.compensating
        if gain < _WORTHWHILE and not arrives:
            return None
        plants = belief.plausible(PLANTS)
        assert plants is not None
        search = self.search(plants, targets)
        within = max(search.distance(search.current) - _WORTHWHILE, search.distance(search.nearest_possible()))
        chosen = search.nearest_safe(self.gate.trial(plants, standard), within + 1e-12)
        if chosen is None or chosen == search.current:
            # A plant that is still swinging may allow a step at another moment; a settled one will not.
            self._search_s = now_s + min((now_s - self._moved_s) / 20, _IDLE_SEARCH_S)
            return None
        if any(chosen[tag] > value for tag, value in search.current.items()):
            if _REGRET_S < now_s - self._advanced_s < math.inf:
                self._dwell_s = _DWELL_S
            self._advanced_s = now_s
        self._rested_s = now_s + _DWELL_S
        why = "This brings the true plant to its targets" if chosen == search.wanted else "This is nearer the targets"
        return self._gated(plants, search, chosen, standard, why, urgent=False)

    def _gated(
        self, plants: Plausible, search: Search, chosen: Setpoints, standard: Standard, why: str, urgent: bool
    ) -> Plan | None:
        changes = {tag: value for tag, value in chosen.items() if value != search.current[tag]}
        if not changes:
            return None
        self._moved_s = plants.time_s
        verdict = self.gate.judge(plants, changes, plants.time_s, standard)
        return (
            Plan(changes, f"{why}. The gate finds it {verdict.reason}.", verdict=verdict, urgent=urgent)
            if verdict.passed
            else None
        )
