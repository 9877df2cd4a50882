"""The gate: setpoints pass only if every plausible plant survives them, and can still be parked afterwards."""

import math
from dataclasses import dataclass, replace

from supervisor.planning.constraints import Constraints
from supervisor.planning.prospects import Prospects
from supervisor.planning.setpoints import Setpoints
from supervisor.planning.trial import ATTENDED, UNATTENDED, Criteria, Outcome, Trial
from supervisor.plausible import Plausible
from twin.description.plant import Plant
from twin.errors import Refused
from twin.tags.declarations import User

__all__ = ["ATTENDED", "PLANTS", "UNATTENDED", "Criteria", "Gate", "Outcome", "Setpoints", "Verdict"]

PLANTS = 64
_WILD_GUESSES = 0.45  # at most, as a share of the plants
_STALE_RESPONSES, _LEAST_STALE_S = 0.2, 3.0


@dataclass(frozen=True)
class Verdict:
    """`outcome` is None if the setpoints were judged without a rollout."""

    passed: bool
    reason: str
    outcome: Outcome | None = None


class Gate(Prospects):
    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self.horizon_s = self.times.horizon_s
        self.stale_s = max(_STALE_RESPONSES * self.times.response_s, _LEAST_STALE_S)
        self.trusts_model, self.just_joined = True, False
        self._constraints = Constraints(self)

    def trial(self, plants: Plausible, criteria: Criteria) -> Trial:
        return Trial(self, plants, criteria)

    def judge(
        self, plants: Plausible | None, setpoints: Setpoints, now_s: float, criteria: Criteria = UNATTENDED
    ) -> Verdict:
        """`now_s` is the plant's time now, which may be later than that of the measurements behind `plants`."""
        if plants is None:
            return Verdict(False, "the plant is beyond what the estimator can follow")
        if objection := self._objection(plants, setpoints, now_s):
            return Verdict(False, objection)
        critical = {tag: value for tag, value in setpoints.items() if tag in self.critical}
        if not self.trusts_model and (without_model := self._without_model(plants, critical)):
            return without_model
        harmless = bool(setpoints) and not critical
        verdict = (
            Verdict(True, "safe: it cannot cause a trip") if harmless else self._safety(plants, critical, criteria)
        )
        # Safety outranks the constraints: they bind neither the planner nor a way out of danger.
        if not (verdict.passed and criteria.unattended):
            return verdict
        breach = self._constraints.objection(plants, setpoints)
        if breach and (harmless or self.trial(plants, criteria).is_safe({})):
            return Verdict(False, breach, verdict.outcome)
        return verdict

    def _without_model(self, plants: Plausible, setpoints: Setpoints) -> Verdict | None:
        """No forecast can clear a raise, or rule out the safe state. Anything in between must pass the rollouts too."""
        standing = self.standing(plants)
        for tag, value in setpoints.items():
            if self.critical[tag].raises(value, standing[tag]):
                return Verdict(False, f"the model does not fit the plant, so {tag} may move only toward its safe state")
        if setpoints and standing | dict(setpoints) == standing | self.escapes(plants)[0]:
            return Verdict(True, "the safe state")
        return None

    def _safety(self, plants: Plausible, setpoints: Setpoints, criteria: Criteria) -> Verdict:
        trial = self.trial(plants, criteria)
        outcome = trial.outcome(setpoints)
        if not outcome.trip_risk:
            if trial.closes_way_out(setpoints):
                return Verdict(False, "unsafe: if the fault goes on growing, it will be too late to park", outcome)
            return Verdict(True, f"safe: {outcome}", outcome)
        if self.just_joined and criteria.unattended:
            # At first some wild guesses trip whatever is done, and they say nothing about these setpoints.
            holding = trial.outcome({}).trip_risk
            by_chance = math.sqrt(2 * holding * (1 - holding) / len(plants.states))
            if outcome.trip_risk <= holding + by_chance and holding < _WILD_GUESSES:
                return Verdict(True, f"about as safe as holding, while the plant is little known: {outcome}", outcome)
        if any(trial.is_safe(escape) for escape in self.escapes(plants)) or trial.is_safe({}):
            return Verdict(False, f"unsafe: {outcome}", outcome)
        escape, best = self.best_escape(plants, criteria)
        plain = self.plain_trial(plants, criteria)
        own, standing = plain.outcome(setpoints), self.standing(plants)
        # Where only the margin for a loss of cooling is gone, feeding on would use up more of it.
        feeds = self.needs_no_cooling and any(
            each.is_flow
            and each.raises((standing | dict(setpoints)).get(tag, each.safest), escape.get(tag, each.safest))
            for tag, each in self.critical.items()
        )
        as_good = own.trip_risk < best.trip_risk or not (own.trip_risk or feeds)
        if best.trip_risk and own.trip_risk == best.trip_risk and not criteria.unattended:
            # Whoever attends the plant can use the time to look again.
            as_good = plain.survival_s(setpoints) > plain.survival_s(escape)
        if standing | dict(setpoints) == standing | escape or as_good:
            return Verdict(True, f"the best way out, as no setpoints are surely safe: {own}", own)
        return Verdict(False, f"unsafe, and not the best way out: {outcome}", outcome)

    def best_escape(self, plants: Plausible, criteria: Criteria) -> tuple[dict[str, float], Outcome]:
        """Parking, unless another escape loses fewer plants."""
        trial = self.plain_trial(plants, criteria)
        outcomes = ((escape, trial.outcome(escape)) for escape in self.escapes(plants))
        return min(outcomes, key=lambda pair: pair[1].trip_risk)

    def plain_trial(self, plants: Plausible, criteria: Criteria) -> Trial:
        """With no way out that meets the criteria, what counts is whether the plants, as they are believed to be, last.

        A batch has to be parked some time. A continuous plant does not, and parking can be what trips it.
        """
        return self.trial(plants, replace(criteria, handicap=0.0, parks=not self.plant.starts_steady))

    def _objection(self, plants: Plausible, setpoints: Setpoints, now_s: float) -> str | None:
        if not -self.stale_s <= now_s - plants.time_s <= self.stale_s:
            return f"the data is stale: {now_s - plants.time_s:.0f} s old, against a limit of {self.stale_s:g} s"
        if self.known(plants, "tripped"):
            return "the plant is tripped"
        for tag, value in setpoints.items():
            if tag not in self.table.movables:
                return f"{tag[:60]!r} is not the supervisor's to write. Allowed: {', '.join(self.table.movables)}"
            try:
                self.table.check_write(self.table.tags[tag], value, User.SUPERVISOR)
            except Refused as refusal:
                return str(refusal).rstrip(".")
            if not self._in_auto(plants, tag):
                return f"{tag} has no effect, as its loop is not in AUTO"
        return None
