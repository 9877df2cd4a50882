"""Decides when to move the setpoints: away from the targets when holding is unsafe, and back when it safely can."""

import math
from copy import copy
from dataclasses import dataclass, replace

from supervisor.planning.gate import PLANTS, Gate, Verdict
from supervisor.planning.production import ProductionMap
from supervisor.planning.schedule import ReviewSchedule
from supervisor.planning.search import Search, stalling
from supervisor.planning.setpoints import Setpoints
from supervisor.planning.symptoms import Symptom, Symptoms
from supervisor.planning.trial import ATTENDED, AWAITING_PERSON, Criteria, Outcome
from supervisor.plausible import Belief, Plausible, Trust
from supervisor.policy import Decision
from twin.description.plant import Plant
from twin.measurements import Measurements
from twin.tags.declarations import Mode, SupervisorMode

# Two of the sources that a proposal or a goal can have.
PLANNER, COORDINATOR = "planner", "coordinator"

# Holding is judged more mildly than a move. This hysteresis keeps the planner from hunting.
HOLDING = Criteria(4, 8 / 3, 0.005, growth_shares=(1.0,), park_after=2)
HOLDING_FOR_PERSON = Criteria(5, 1, 0.005, growth_shares=(1.0,), park_after=2, person_s=45)
_WATCHED_PLANTS = 32
_CERTAIN_RISK = 0.6
# A smaller risk is waited out while the evidence sharpens, unless it lingers or waiting would close the way out.
_WAIT = 0.8  # response times
_PRESSING_RISK = 0.15
# Just after joining, most of any risk is ignorance. It is waited out unless waiting would lose this many plants.
_JOINING_RISK = 0.3
# A move must gain this share of the design production, unless it reaches the targets.
_WORTHWHILE = 0.012
# If a sensor's error takes the true plant this far above its targets, it is brought back whatever that costs.
_MOST_EXCESS = 0.06
# Whether a sticking valve stalls is partly chance, so a move on that account must gain clearly.
_STALL_DOUBT = 0.04
_STALLED = 0.25
_NEAR = 6  # response times
# A valve that has yet to slip will soon show whether it can, so only this share of the usual wait must be safe.
_UNTIL_IT_SLIPS = 0.25
_UNDENIABLE_RISK = 0.9
_PROVEN, _GROWING_REST = 12, 3  # response times
# With no model to go by, a mild symptom takes this share of its design value off each flow, once in a response time.
_BLIND_STEP = 0.15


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
    def __init__(self, plant: Plant, joins: bool = True) -> None:
        """`joins` is false for one that knows the plant's past."""
        self.gate = Gate(plant)
        self.goal: Goal | None = None
        self.holding: Outcome | None = None
        self._production = ProductionMap(plant, list(self.gate.critical.values()))
        self._wait_s = _WAIT * self.gate.times.response_s
        self._symptoms = Symptoms(plant, self.gate.times.response_s)
        self._news: tuple[object, object] = None, None
        self._found_faulty, self._in_auto = joins, list[bool]()
        self._schedule = ReviewSchedule(self.gate.times.response_s)

    def targets(self, measurements: Measurements) -> dict[str, float]:
        goal = self.goal
        if goal and (measurements.time_s >= goal.expires_s or measurements["Supervisor.Overrides"] != goal.overrides):
            goal = self.goal = None
        operators = {tag: measurements[tag.replace(".SP", ".TARGET")] for tag in self.gate.table.movables}
        return operators | dict(goal.setpoints if goal else {})

    def search(self, plants: Plausible, targets: Setpoints, ceilings: Setpoints | None = None) -> Search:
        """`ceilings` replace the planner's own, in a search for somebody else."""
        gate = self.gate
        if ceilings is not None:
            (gate := copy(gate)).ceilings = ceilings
        return Search(gate, self._production, plants, targets)

    def plan(self, measurements: Measurements, belief: Belief, healthy: bool = False) -> Plan | None:
        """Call it each plant second. `healthy` says that no fault is suspected.

        Budgets count rollouts, never wall time, so a run repeats exactly.
        """
        now_s, targets = measurements.time_s, self.targets(measurements)
        self._symptoms.watch(measurements)
        if measurements["SIS.Tripped"]:
            self.holding, self._schedule = None, ReviewSchedule(self.gate.times.response_s)
            return None
        schedule, overrides = self._schedule, measurements["Supervisor.Overrides"]
        in_auto = [measurements[f"{each.loop}.MODE"] == Mode.AUTO for each in self.gate.critical.values()]
        if in_auto != self._in_auto:  # a loop that comes back may open a way out that was closed
            self._in_auto = in_auto
            schedule.retry_s = schedule.review_s = now_s
        news, orders = (belief.news, belief.trust, healthy, self._symptoms.worst is None), (overrides, targets)
        if (news, orders) != self._news:
            schedule.hear_news(now_s, from_a_person=orders != self._news[1])
            self._news = news, orders
        if belief.trust == Trust.MEETING:
            return None
        if healthy and measurements["Controller.Active"] == 1:  # rollouts cannot know how it will move the valves
            self.holding = None
            return None
        if belief.trust != Trust.LOST and now_s < schedule.review_s:
            return None
        if belief.trust == Trust.LOST or (plants := belief.plausible(_WATCHED_PLANTS)) is None:
            self.holding = None
            return self._retreat_without_model(measurements, worst) if (worst := self._symptoms.worst) else None
        unaided = measurements["Supervisor.Mode"] == SupervisorMode.AUTO
        criteria = ATTENDED if unaided else AWAITING_PERSON
        danger = self._danger(plants, HOLDING if unaided else HOLDING_FOR_PERSON, belief.trust, healthy)
        if not (danger or self.gate.trusts_model) and (symptom := self._symptoms.worst):
            return self._retreat_without_model(measurements, symptom)
        if belief.trust == Trust.JOINING and not danger:
            return None
        if danger:
            return self._retreat(belief, targets, criteria, danger, unaided) if now_s >= schedule.retry_s else None
        search = self.search(plants, targets)
        # A lying sensor that carries the plant past its targets is trimmed out with no rest in between.
        trim = search.compensating and search.excess() > _WORTHWHILE
        rested = now_s >= max(schedule.search_s, schedule.rested_s if unaided else 0) and belief.trust == Trust.SETTLED
        plan = self._advance(belief, search, targets, criteria) if trim or rested else None
        return plan or self._restore_downstream(plants, measurements, targets, criteria)

    def _restore_downstream(
        self, plants: Plausible, measurements: Measurements, targets: Setpoints, criteria: Criteria
    ) -> Plan | None:
        """Setpoints that cannot cause a trip go straight back to their targets when a goal ends."""
        astray = {
            tag: targets[tag] for tag in self.gate.movable_downstream(plants) if measurements[tag] != targets[tag]
        }
        if not astray or not (verdict := self.gate.judge(plants, astray, plants.time_s, criteria)).passed:
            return None
        return Plan(astray, "This brings the other units to their targets.", verdict=verdict, urgent=False)

    def _danger(self, plants: Plausible, criteria: Criteria, trust: Trust, healthy: bool) -> str | None:
        """Why the setpoints cannot stay, if they cannot."""
        trial, now_s = self.gate.trial(plants, criteria), plants.time_s
        holding = trial.outcome({})
        risk = holding.trip_risk
        self.holding = None if risk else holding  # a risk that the planner discounts is shown to nobody
        # A plant that has run calmly at these setpoints, with no fault, has shown that it can. A forecast that says
        # otherwise is the model's error. Not so in a batch, where feed can build up with nothing to show for it.
        calm = self._symptoms.calm_s >= _PROVEN * self.gate.times.response_s
        self._found_faulty &= not healthy or trust == Trust.JOINING
        if calm and self.gate.plant.starts_steady and (healthy or self._was_found_so(plants, risk)):
            # While joining, a fault that has only just begun can pass for one that was there, so look again at once.
            if healthy or trust != Trust.JOINING:
                self._schedule.review(now_s, 0.0)
            return None
        if trust == Trust.JOINING:
            pressing = risk and trial.outcome({}, hold_s=self._wait_s).trip_risk >= _JOINING_RISK
            if not (pressing or (risk >= _CERTAIN_RISK and trial.closes_way_out({}))):
                self._schedule.look_again(now_s)
                return None
        self.holding, lingers = holding, self._schedule.review(now_s, risk, holding.first_trip_s)
        certain = risk >= _CERTAIN_RISK and not plants.growth_is_a_guess
        clear = (certain or lingers) and now_s - self._schedule.retreated_s >= self._wait_s
        wait_s = self._wait_s
        if risk and (sticking := stalling(self.gate, plants)):
            stuck = plants.states[:, [self.gate.plant.index[f"valve.{each.valve}.stuck"] for each in sticking]].any()
            # Behind a sticking valve a retreat can put the reactor out for good, so it waits until a trip is near.
            clear &= (holding.first_trip_s or 0) < _NEAR * self.gate.times.response_s and not stuck
            wait_s *= _UNTIL_IT_SLIPS if stuck else 1
        if risk and (clear or trial.outcome({}, hold_s=wait_s).trip_risk >= _PRESSING_RISK):
            return f"If the setpoints hold, {self.holding}"
        if trial.closes_way_out({}):
            return "If the fault goes on growing, it will soon be too late to park"
        return None

    def _was_found_so(self, plants: Plausible, risk: float) -> bool:
        """Whether it has been calm, with a fault that was there already, ever since the planner met it.

        Whoever left it there knew it better. But a sensor that lies can hide the symptoms, and a fault may grow.
        """
        if not (self._found_faulty and self._symptoms.calm_s == math.inf and risk < _UNDENIABLE_RISK):
            return False
        return not (_grows(plants) or self.search(plants, self.gate.standing(plants)).compensating)

    def _retreat(self, belief: Belief, targets: Setpoints, criteria: Criteria, why: str, unaided: bool) -> Plan | None:
        plants = belief.plausible(PLANTS)
        assert plants is not None
        now_s, search = plants.time_s, self.search(plants, targets)
        again = unaided and now_s - self._schedule.retreated_s < 2 * self._wait_s
        # If the last retreat did not hold, this one goes further instead of creeping.
        chosen = search.nearest_safe(
            self.gate.trial(plants, replace(criteria, handicap=criteria.handicap * (2 if again else 1)))
        )
        if unaided:
            self._schedule.retreat(now_s)
        else:
            self._schedule.look_again(now_s, _WAIT / 3)
        cornered = False
        if chosen is None:
            escape, outcome = self.gate.best_escape(plants, criteria)
            cornered = search.current == search.current | escape and outcome.trip_risk <= _PRESSING_RISK
            if outcome.trip_risk > _PRESSING_RISK:
                plain = self.gate.plain_trial(plants, criteria)
                last_resort = search.nearest_safe(plain) or search.longest_lived(plain)
                escape = max((escape, last_resort), key=plain.survival_s)
            plan = self._gated(plants, search, escape, criteria, f"{why}. None of {search.tried} candidates is safe")
        elif again and search.is_slight(chosen, _WORTHWHILE):
            plan = None
        else:
            why = f"{why}. Of {search.tried} candidates tried, this is the nearest safe one"
            plan = self._gated(plants, search, chosen, criteria, why)
        if plan is None:
            self._schedule.find_no_retreat(now_s, cornered)
        return plan

    def _retreat_without_model(self, now: Measurements, symptom: Symptom) -> Plan | None:
        """Not knowing is not danger, so only a symptom moves anything, and only toward the safe state."""
        if not symptom.acute and now.time_s - self._schedule.retreated_s < self.gate.times.response_s:
            return None
        movable = [self.gate.critical[tag] for tag in self.gate.parked]
        movable = [each for each in movable if now[f"{each.loop}.MODE"] == Mode.AUTO]
        safe = {
            each.tag: self.gate.parked[each.tag]
            for each in movable
            if each.raises(now[each.tag], self.gate.parked[each.tag])
        }
        steps = {}
        for each in (each for each in movable if each.is_flow and each.tag in safe and not symptom.acute):
            step = each.rounded(now[each.tag] - each.direction * _BLIND_STEP * (abs(each.design) or each.span))
            steps[each.tag] = step if each.raises(step, safe[each.tag]) else safe[each.tag]
        if not safe:
            return None
        self._schedule.retreat(now.time_s)
        why = f"The model does not fit the plant, and {symptom.words}. This is a move toward the safe state."
        return Plan(steps or safe, why, verdict=Verdict(True, "a move toward the safe state"), urgent=True)

    def _advance(self, belief: Belief, rough: Search, targets: Setpoints, criteria: Criteria) -> Plan | None:
        nearest = rough.nearest_possible()
        arrives = nearest != rough.current and not rough.compensating
        worthwhile = arrives or rough.distance(rough.current) - rough.distance(nearest) >= _WORTHWHILE
        if not worthwhile and not rough.may_stall:
            return None
        plants = belief.plausible(PLANTS)
        assert plants is not None
        search, trial = self.search(plants, targets), self.gate.trial(plants, criteria)
        within = max(search.distance(search.current) - _WORTHWHILE, search.distance(search.nearest_possible()))
        stall = 0.0
        if search.may_stall and not (search.compensating and search.excess() > _WORTHWHILE):
            stall = search.stall(search.current, trial.held())
            within = search.distance(search.current) + stall - _STALL_DOUBT
        chosen = search.nearest_safe(trial, within + 1e-12)
        if chosen is None and stall > _STALLED and arrives and trial.is_safe(nearest):
            chosen = nearest  # staying away from the targets gains nothing any more
        if chosen is None and search.compensating and search.excess() > _MOST_EXCESS:
            chosen = search.without_excess().nearest_safe(trial)
        if chosen is None or chosen == search.current:
            self._schedule.find_nothing(plants.time_s)
            return None
        self._schedule.advance(plants.time_s, search.raises(chosen))
        # While a fault's slope is being learned, the next step waits longer. A drift's trim has to keep up.
        if _grows(plants) and not search.compensating:
            self._schedule.rest(plants.time_s, _GROWING_REST)
        why = "This brings the true plant to its targets" if chosen == search.wanted else "This is nearer the targets"
        return self._gated(plants, search, chosen, criteria, why, urgent=False)

    def _gated(
        self, plants: Plausible, search: Search, chosen: Setpoints, criteria: Criteria, why: str, urgent: bool = True
    ) -> Plan | None:
        changes = {tag: value for tag, value in chosen.items() if value != search.current[tag]}
        for tag, ceiling in self.gate.ceilings.items():
            # An operator may have gone past the supervisor's own limit, and even its safest value is then a raise.
            raises = self.gate.setpoints[tag].raises
            if tag in changes and raises(changes[tag], ceiling) and raises(changes[tag], search.current[tag]):
                del changes[tag]
        if not changes or not (verdict := self.gate.judge(plants, changes, plants.time_s, criteria)).passed:
            return None
        return Plan(changes, f"{why}. The gate finds it {verdict.reason}.", verdict=verdict, urgent=urgent)


def _grows(plants: Plausible) -> bool:
    return any(abs(part.per_min.mean()) > 3 * part.per_min.std() for part in plants.growth)
