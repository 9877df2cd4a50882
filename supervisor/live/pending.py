"""The proposal that waits for a person, as advice or for approval."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from supervisor.assistant.host import Proposal
from supervisor.planning.gate import Outcome, Verdict
from supervisor.planning.planner import PLANNER, Plan
from twin.measurements import Measurements

_WORTH_REPLACING = 1.25  # times the waiting proposal's production


@dataclass(frozen=True)
class Pending:
    proposal: Proposal
    verdict: Verdict
    expires_s: float
    overrides: float
    time_s: float

    def lapsed(self, now: Measurements, holding: Outcome | None, plan: Plan | None, passes: Callable[[], bool]) -> str:
        """Why it must be withdrawn, if so. It keeps its id while it `passes`, so a person has time to read it."""
        if now["SIS.Tripped"]:
            return "the plant tripped"
        if now.time_s >= self.expires_s:
            return "it expired"
        if self.proposal.urgent and holding and not holding.trip_risk:
            return "holding is safe again"
        if plan is None:
            return ""
        if plan.urgent and not self.proposal.urgent:
            return "the planner has a more urgent one"
        if not passes():
            return "it is no longer safe"
        if self.proposal.source == PLANNER and _production(plan.verdict) > _WORTH_REPLACING * _production(self.verdict):
            return "the fault is better known now, and a milder move will do"
        return ""

    def as_json(self) -> str:
        """The text of `Supervisor.Proposal`."""
        return json.dumps(
            {
                "id": self.proposal.id,
                "setpoints": dict(self.proposal.setpoints),
                "reason": self.proposal.reason[:2000],
                "source": self.proposal.source,
                "urgent": self.proposal.urgent,
                "verdict": self.verdict.reason,
                "time_s": self.time_s,
                "expires_s": self.expires_s,
            }
        )


def _production(verdict: Verdict) -> float:
    return verdict.outcome.production if verdict.outcome else 0.0
