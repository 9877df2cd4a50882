"""The one door for setpoints: every proposal, whoever makes it, is gated, recorded, and handled as the mode says."""

import json
import logging
import secrets
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from supervisor.core import Supervisor
from supervisor.live.audit import AuditLog
from supervisor.planning.gate import ATTENDED, UNATTENDED, Setpoints, Standard, Verdict
from supervisor.planning.planner import Goal, Plan
from twin.client.supervision import Frame, Landing, Ruling, SupervisorLink
from twin.errors import Refused
from twin.measurements import Measurements
from twin.tags.declarations import SupervisorMode

PLANNER = "planner"
APPROVAL_S = 120.0
QUIET_AFTER_REJECTION_S = 30.0

log = logging.getLogger(__name__)


class Fate(StrEnum):
    REFUSED = "refused"
    ADVISED = "shown as advice"
    PENDING = "waiting for approval"
    WRITTEN = "written"


@dataclass(frozen=True)
class Proposal:
    """With `goal_s`, the planner follows these setpoints for that long once they are written."""

    setpoints: Setpoints
    reason: str
    source: str
    goal_s: float = 0.0
    urgent: bool = False
    id: str = field(default_factory=lambda: str(secrets.randbelow(900_000) + 100_000))

    @property
    def standard(self) -> Standard:
        return ATTENDED if self.source == PLANNER else UNATTENDED

    def __str__(self) -> str:
        return ", ".join(f"{tag} = {value:g}" for tag, value in self.setpoints.items())


@dataclass(frozen=True)
class Pending:
    proposal: Proposal
    verdict: Verdict
    expires_s: float
    context: tuple[float, float]  # the mode and the operator's count of actions; a change in either ends it


class Desk:
    """Serves one run of the plant."""

    def __init__(self, supervisor: Supervisor, link: SupervisorLink, audit: AuditLog, run: int) -> None:
        self.supervisor, self.run = supervisor, run
        self.pending: Pending | None = None
        self.last_verdict = self.last_action = self.trouble = ""
        self._link, self._audit = link, audit
        self._quiet_until_s = 0.0
        self._published = "not yet"

    @property
    def measurements(self) -> Measurements:
        assert self.supervisor.perception is not None
        return self.supervisor.perception.measurements

    @property
    def mode(self) -> SupervisorMode:
        return SupervisorMode(int(self.measurements["Supervisor.Mode"]))

    def _context(self) -> tuple[float, float]:
        return self.mode, self.measurements["Supervisor.Overrides"]

    def record(self, kind: str, **fields: Any) -> bool:
        """False if the record could not be kept, in which case nothing may be written."""
        try:
            self._audit.append(kind, self.run, self.measurements.time_s, **fields)
        except OSError as error:
            if not self.trouble:
                log.error("The audit log cannot be written (%s), so no setpoint will be.", error.strerror)
            self.trouble = f"the audit log cannot be written ({error.strerror}), so no setpoint will be"
            return False
        self.trouble = ""
        return True

    async def on_frame(self, frame: Frame, measurements: Measurements) -> None:
        plan = self.supervisor.decide(measurements)
        if self.pending and (why := self._lapsed(self.pending, plan)):
            self._withdraw(why)
        if plan and self._planner_has_the_floor():
            proposal = Proposal(plan.setpoints, plan.reason, PLANNER, urgent=plan.urgent)
            now_s = await self._link.client.value("Sim.Time")
            await self._handle(proposal, plan.verdict if now_s == frame.time_s else self._judge(proposal, now_s))
        await self._publish()

    async def propose(self, proposal: Proposal) -> tuple[Fate, Verdict]:
        """For anyone but the planner."""
        verdict = self._judge(proposal, await self._link.client.value("Sim.Time"))
        if verdict.passed and self.pending and self.pending.proposal.urgent:
            verdict = Verdict(
                False, f"the planner's proposal {self.pending.proposal.id} is more urgent", verdict.outcome
            )
        handled = await self._handle(proposal, verdict)
        await self._publish()
        return handled

    async def on_ruling(self, ruling: Ruling) -> None:
        self.record("ruling", id=ruling.id, approved=ruling.approved, user=ruling.user)
        if self.pending is None or self.pending.proposal.id != ruling.id:
            return
        proposal, self.pending = self.pending.proposal, None
        if not ruling.approved:
            self._quiet_until_s = ruling.time_s + QUIET_AFTER_REJECTION_S
            self._say(f"{ruling.user} rejected {proposal}")
        elif (verdict := self._note(proposal, self._judge(proposal, ruling.time_s))).passed:
            await self._write(proposal, f"approved by {ruling.user}")
        else:
            self._say(f"Did not write {proposal}: since it was proposed it has become {verdict.reason}")
        await self._publish()

    def on_landing(self, landing: Landing) -> None:
        self.record("landing", tag=landing.tag, old=landing.old, new=landing.new, refusal=landing.refusal)
        if landing.refusal:
            self._say(f"{landing.tag} = {landing.new:g} did not land. {landing.refusal}")

    def _judge(self, proposal: Proposal, now_s: float) -> Verdict:
        return self.supervisor.judge(proposal.setpoints, now_s, proposal.standard)

    def _lapsed(self, pending: Pending, plan: Plan | None) -> str | None:
        """A proposal keeps its id for as long as it would pass, so that a person has the time to approve it."""
        now_s, holding = self.measurements.time_s, self.supervisor.planner.holding
        if pending.context != self._context():
            return "the operator acted"
        if self.measurements["SIS.Tripped"]:
            return "the plant tripped"
        if now_s >= pending.expires_s:
            return "it expired"
        if pending.proposal.urgent and holding and not holding.trip_risk:
            return "holding is safe again"
        if plan and plan.urgent and not pending.proposal.urgent:
            return "the planner has a more urgent one"
        if plan and not self._judge(pending.proposal, now_s).passed:
            return "it is no longer safe"
        return None

    def _planner_has_the_floor(self) -> bool:
        return self.mode == SupervisorMode.AUTO or (
            not self.pending and self.measurements.time_s >= self._quiet_until_s
        )

    async def _handle(self, proposal: Proposal, verdict: Verdict) -> tuple[Fate, Verdict]:
        mode = self.mode
        self.record(
            "proposal",
            id=proposal.id,
            source=proposal.source,
            setpoints=dict(proposal.setpoints),
            reason=proposal.reason,
            mode=mode.name.lower(),
        )
        if not self._note(proposal, verdict).passed:
            return Fate.REFUSED, verdict
        if mode == SupervisorMode.AUTO:
            objection = await self._write(proposal, proposal.reason)
            return (Fate.REFUSED, Verdict(False, objection, verdict.outcome)) if objection else (Fate.WRITTEN, verdict)
        if self.pending:
            self._withdraw(f"proposal {proposal.id} replaced it")
        self.pending = Pending(proposal, verdict, self.measurements.time_s + APPROVAL_S, self._context())
        if mode == SupervisorMode.ADVISORY:
            self._say(f"Advises {proposal}", proposal.reason)
            return Fate.ADVISED, verdict
        self._say(f"Proposes {proposal} (exotherm approve {proposal.id})", proposal.reason)
        return Fate.PENDING, verdict

    def _note(self, proposal: Proposal, verdict: Verdict) -> Verdict:
        self.last_verdict = (
            f"{proposal} from {proposal.source}: {'passed' if verdict.passed else 'refused'}, {verdict.reason}"
        )
        self.record("verdict", id=proposal.id, **asdict(verdict))
        return verdict

    async def _write(self, proposal: Proposal, why: str) -> str | None:
        """Returns the objection, if there is one."""
        measurements = self.measurements
        if not self.record("write", id=proposal.id, setpoints=dict(proposal.setpoints)):
            return self.trouble
        try:
            await self._link.submit(self.run, measurements.time_s, proposal.setpoints)
        except Refused as refusal:
            self.record("write refused", id=proposal.id, reason=str(refusal))
            self._say(f"The plant refused {proposal}: {refusal}")
            return str(refusal)
        if proposal.goal_s:
            planner, expires_s = self.supervisor.planner, measurements.time_s + proposal.goal_s
            standing = dict(planner.goal.setpoints) if planner.goal else {}
            planner.goal = Goal(standing | dict(proposal.setpoints), proposal.source, expires_s, self._context()[1])
        self._say(f"Wrote {proposal}", why)
        return None

    def _withdraw(self, why: str) -> None:
        assert self.pending is not None
        self.record("withdrawn", id=self.pending.proposal.id, reason=why)
        self.pending = None

    def _say(self, what: str, why: str = "") -> None:
        self.last_action = f"{what}. {why}".strip()
        log.info("At %.0f s: %s", self.measurements.time_s, self.last_action)

    async def _publish(self) -> None:
        text = ""
        if pending := self.pending:
            proposal = pending.proposal
            text = json.dumps(
                {
                    "id": proposal.id,
                    "setpoints": dict(proposal.setpoints),
                    "reason": proposal.reason[:1000],
                    "source": proposal.source,
                    "urgent": proposal.urgent,
                    "verdict": pending.verdict.reason,
                    "expires_s": pending.expires_s,
                }
            )
        if text != self._published:
            self._published = text
            await self._link.client.write("Supervisor.Proposal", text)
