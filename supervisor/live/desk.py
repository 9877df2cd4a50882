"""The one door for setpoints: every proposal, whoever makes it, is gated, recorded, and handled as the mode says."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from supervisor.assistant.station import PLANNER, Fate, Proposal, Result, Veto
from supervisor.assistant.trends import Trends
from supervisor.core import Supervisor
from supervisor.live.audit import AuditLog
from supervisor.live.throttle import Throttle
from supervisor.planning.gate import PLANTS, STALE_S, Verdict
from supervisor.planning.planner import Goal, Plan
from supervisor.plausible import Plausible
from twin.client.supervision import Frame, Landing, Ruling, SupervisorLink
from twin.errors import Refused
from twin.measurements import Measurements
from twin.plc.state import STATE
from twin.tags.declarations import SupervisorMode, Value

APPROVAL_S = 120.0
QUIET_AFTER_REJECTION_S = 30.0
SHUTDOWN_ADVICE_S = 600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pending:
    proposal: Proposal
    verdict: Verdict
    expires_s: float
    overrides: float


@dataclass
class Sent:
    """A setpoint that was submitted, and that no measurement shows yet."""

    tag: str
    value: float
    proposal: Proposal
    landed: bool = False


class Desk:
    """Serves one run of the plant. Frames, rulings and others' proposals take turns at it."""

    def __init__(self, supervisor: Supervisor, link: SupervisorLink, audit: AuditLog, run: int) -> None:
        self.supervisor, self.run, self.trends = supervisor, run, Trends()
        self.pending: Pending | None = None
        self.decisions: deque[tuple[float, str]] = deque(maxlen=100)
        self.last_verdict = self.last_action = self.trouble = self.shutdown_advice = ""
        self.mode, self.overrides = SupervisorMode.ADVISORY, -1.0
        self.closed = False
        self._link, self._audit, self._turn, self._throttle = link, audit, asyncio.Lock(), Throttle()
        self._sent: list[Sent] = []
        self._goal: Goal | None = None
        self._quiet_until_s = self._advice_until_s = 0.0
        self._published = "not yet"

    @property
    def measurements(self) -> Measurements:
        assert self.supervisor.perception is not None
        return self.supervisor.perception.measurements

    def record(self, kind: str, time_s: float | None = None, **fields: Any) -> bool:
        """False if the record could not be kept, in which case nothing may be written."""
        try:
            self._audit.append(kind, self.run, self.measurements.time_s if time_s is None else time_s, **fields)
        except OSError as error:
            if not self.trouble:
                log.error("The audit log cannot be written (%s), so no setpoint will be.", error.strerror)
            self.trouble = f"the audit log cannot be written ({error.strerror}), so no setpoint will be"
            return False
        self.trouble = ""
        return True

    def note(self, text: str) -> None:
        self.decisions.append((self.measurements.time_s, text))
        log.info("At %.0f s: %s", self.measurements.time_s, text)

    async def on_frame(self, frame: Frame, measurements: Measurements) -> None:
        async with self._turn:
            plan = self.supervisor.decide(measurements)
            self.trends.add(measurements)
            self._sent = [sent for sent in self._sent if not sent.landed]
            self._follow(measurements["Supervisor.Mode"], measurements["Supervisor.Overrides"])
            if self.pending and (why := self._lapsed(self.pending, plan)):
                self._withdraw(why)
            if measurements["SIS.Tripped"] or measurements.time_s >= self._advice_until_s:
                self.shutdown_advice = ""
            if plan and self._planner_has_the_floor():
                # The plan was made without the writes that are still on their way, so it puts those back.
                planned_on = {
                    sent.tag: measurements[sent.tag] for sent in self._sent if sent.proposal.source != PLANNER
                }
                proposal = Proposal(planned_on | dict(plan.setpoints), plan.reason, PLANNER, urgent=plan.urgent)
                now_s = await self._link.client.value("Sim.Time")
                self._enter(proposal)
                stands = now_s - frame.time_s <= STALE_S and not self._sent
                await self._handle(proposal, plan.verdict if stands else self._judge(proposal, now_s))
            elif not plan and not self._sent and self._planner_has_the_floor():
                await self._hear_workers()
            await self._publish()

    async def _hear_workers(self) -> None:
        """Within the frame, as the planner is, so that a live run in lockstep repeats an offline one."""
        if move := self.supervisor.workers_move(self.measurements.time_s):
            proposal = Proposal.of_worker(move)
            now_s = await self._link.client.value("Sim.Time")
            self._enter(proposal)
            fresh = now_s - self.measurements.time_s <= STALE_S
            await self._handle(proposal, move.verdict if fresh else self._judge(proposal, now_s))

    async def on_operator(self) -> None:
        """A paused plant sends no frames, so the operator's actions are also watched for."""
        async with self._turn:
            await self._catch_up()
            await self._publish()

    async def on_ruling(self, ruling: Ruling) -> None:
        async with self._turn:
            self.record("ruling", id=ruling.id, approved=ruling.approved, user=ruling.user)
            if self.pending is None or self.pending.proposal.id != ruling.id:
                return
            proposal, self.pending = self.pending.proposal, None
            if not ruling.approved:
                if proposal.source == PLANNER:
                    self._quiet_until_s = ruling.time_s + QUIET_AFTER_REJECTION_S
                self._say(f"{ruling.user} rejected {proposal}")
            elif (verdict := self._note(proposal, self._judge(proposal, ruling.time_s))).passed:
                await self._write(proposal, f"Approved by {ruling.user}. {proposal.reason}")
            else:
                self._say(f"Did not write {proposal}, as the gate now refuses it: {verdict.reason}")
            await self._publish()

    def on_landing(self, landing: Landing) -> None:
        sent = next((sent for sent in self._sent if sent.tag == landing.tag and not sent.landed), None)
        name: dict[str, Any] = {"id": sent.proposal.id} if sent else {}
        self.record("landing", **name, **{key: value for key, value in asdict(landing).items() if key != "run"})
        if sent:
            sent.landed = True
        if landing.refusal:
            self._sent = [other for other in self._sent if other is not sent]
            self._say(f"{landing.tag} = {landing.new:g} did not land. {landing.refusal}")

    async def propose(self, proposal: Proposal, veto: Veto | None = None) -> tuple[Fate, Verdict]:
        """For anyone but the planner. The rollouts run beside the planner, and again here if the plant has moved on."""
        self._enter(proposal)
        gate = self.supervisor.planner.gate
        async with self._throttle.turn():
            plants, judged = self._plants(), (self.measurements, list(self._sent))
            verdict = await asyncio.to_thread(gate.judge, plants, proposal.setpoints, self.measurements.time_s)
        if verdict.passed and veto:
            self._note(proposal, verdict)
            if (objection := await veto(proposal, verdict)) is not None:
                self.record("veto", id=proposal.id, reason=objection)
                self._say(f"The panel vetoed {proposal}", objection)
                return Fate.VETOED, Verdict(False, objection, verdict.outcome)
        if not verdict.passed:
            return Fate.REFUSED, self._note(proposal, verdict)
        async with self._throttle.turn(), self._turn:
            now_s = await self._catch_up()
            if objection := self._overtaken(proposal):
                verdict = Verdict(False, objection)
            elif judged[0] is not self.measurements or judged[1] != self._sent or now_s - judged[0].time_s > STALE_S:
                verdict = self._judge(proposal, now_s)
            handled = await self._handle(proposal, verdict)
            await self._publish()
            return handled

    async def simulate(self, work: Callable[[Plausible | None], Result]) -> Result:
        async with self._throttle.turn():
            return await asyncio.to_thread(work, self._plants())

    async def read(self, tags: Sequence[str]) -> dict[str, Value | None]:
        return {name: reading.value for name, reading in (await self._link.client.read(tags)).items()}

    async def alarms(self) -> list[dict[str, Any]]:
        return [
            {
                "name": alarm.alarm,
                "message": alarm.message,
                "severity": alarm.severity,
                "active": alarm.active,
                "acknowledged": alarm.acknowledged,
                "shelved": alarm.shelved,
                "plant_time_s": alarm.plant_time_s,
            }
            | ({"untrusted_comment": alarm.comment[:500]} if alarm.comment else {})
            for alarm in await self._link.client.alarms()
        ]

    def recommend_shutdown(self, source: str, reason: str) -> None:
        self.record("shutdown advice", source=source, reason=reason)
        self.shutdown_advice = f"{source} recommends a shutdown: {reason}"
        self._advice_until_s = self.measurements.time_s + SHUTDOWN_ADVICE_S
        self._say(self.shutdown_advice.rstrip("."), "If you agree: exotherm trip")

    def _plants(self) -> Plausible | None:
        """With the setpoints that are on their way: two moves may each be safe, and not be safe together."""
        assert self.supervisor.perception is not None
        if (plants := self.supervisor.perception.plausible(PLANTS)) is None:
            return None
        states, tags = plants.states.copy(), self.supervisor.planner.gate.table.tags
        for sent in self._sent:
            if (field := tags[sent.tag].field) in STATE.index:
                states[:, STATE.index[field]] = sent.value
        return replace(plants, states=states)

    def _judge(self, proposal: Proposal, now_s: float) -> Verdict:
        on_the_way = {sent.tag: sent.value for sent in self._sent}
        return self.supervisor.judge(on_the_way | dict(proposal.setpoints), now_s, proposal.standard)

    async def _catch_up(self) -> float:
        """Returns the plant's time now."""
        now: dict[str, Any] = await self.read(("Sim.Time", "Sim.Run", "Supervisor.Mode", "Supervisor.Overrides"))
        if now["Sim.Run"] == self.run:
            self._follow(now["Supervisor.Mode"], now["Supervisor.Overrides"])
        else:
            self.closed, self.pending = True, None
        return float(now["Sim.Time"])

    def _follow(self, mode: float, overrides: float) -> None:
        """A frame may be older than what `_catch_up` has seen, and the count of actions only grows."""
        planner = self.supervisor.planner
        if overrides >= self.overrides:
            self.mode, self.overrides = SupervisorMode(int(mode)), overrides
        if self.pending and self.pending.overrides != self.overrides:
            self._withdraw("the operator acted")
        if (goal := self._goal) and (goal.overrides != self.overrides or planner.goal is None):
            self.end_goal("it expired" if goal.overrides == self.overrides else "the operator acted")

    def end_goal(self, why: str) -> None:
        if goal := self._goal:
            self.supervisor.planner.goal = self._goal = None
            self.record("goal ended", source=goal.source, setpoints=dict(goal.setpoints), reason=why)
            self.note(f"The goal from {goal.source} has ended: {why}.")

    def _overtaken(self, proposal: Proposal) -> str | None:
        if self.closed:
            return "the plant has started another run since this was thought out"
        if proposal.overrides not in (None, self.overrides):
            return "an operator has acted since this was thought out, and that stands"
        if self.overrides != self.measurements["Supervisor.Overrides"]:
            return "an operator has acted since the newest measurements; try again once the plant has run a second"
        if self.pending and self.pending.proposal.urgent:
            return f"the planner's proposal {self.pending.proposal.id} is more urgent"
        return None

    def _lapsed(self, pending: Pending, plan: Plan | None) -> str | None:
        """A proposal keeps its id for as long as it would pass, so that a person has the time to approve it."""
        now_s, holding = self.measurements.time_s, self.supervisor.planner.holding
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
        if (
            plan
            and pending.proposal.source == PLANNER
            and _production(plan.verdict) > 1.25 * _production(pending.verdict)
        ):
            return "the fault is better known now, and a milder move will do"
        return None

    def _planner_has_the_floor(self) -> bool:
        if self.overrides != self.measurements["Supervisor.Overrides"]:
            return False  # the operator has acted since this frame; the next one makes the planner think again
        return self.mode == SupervisorMode.AUTO or (
            not self.pending and self.measurements.time_s >= self._quiet_until_s
        )

    def _enter(self, proposal: Proposal) -> None:
        fields = {name: getattr(proposal, name) for name in ("id", "source", "reason", "goal_s", "cycle")}
        self.record("proposal", **fields, setpoints=dict(proposal.setpoints), mode=self.mode.name.lower())

    async def _handle(self, proposal: Proposal, verdict: Verdict) -> tuple[Fate, Verdict]:
        if not self._note(proposal, verdict).passed:
            return Fate.REFUSED, verdict
        why = proposal.reason if proposal.source == PLANNER else f"From {proposal.source}: {proposal.reason}"
        if self.mode == SupervisorMode.AUTO:
            objection = await self._write(proposal, why)
            return (Fate.REFUSED, Verdict(False, objection, verdict.outcome)) if objection else (Fate.WRITTEN, verdict)
        if self.pending:
            self._withdraw(f"proposal {proposal.id} replaced it")
        self.pending = Pending(proposal, verdict, self.measurements.time_s + APPROVAL_S, self.overrides)
        if self.mode == SupervisorMode.ADVISORY:
            self._say(f"Advises {proposal}", why)
            return Fate.ADVISED, verdict
        self._say(f"Proposes {proposal} (exotherm approve {proposal.id})", why)
        return Fate.PENDING, verdict

    def _note(self, proposal: Proposal, verdict: Verdict) -> Verdict:
        self.last_verdict = (
            f"{proposal} from {proposal.source}: {'passed' if verdict.passed else 'refused'}, {verdict.reason}"
        )
        self.record("verdict", id=proposal.id, **asdict(verdict))
        return verdict

    async def _write(self, proposal: Proposal, why: str) -> str | None:
        """Returns the objection, if there is one."""
        time_s = self.measurements.time_s
        if not self.record("write", id=proposal.id, source=proposal.source, setpoints=dict(proposal.setpoints)):
            return self.trouble
        # Listed first, as a landing may overtake the reply.
        self._sent += [Sent(tag, value, proposal) for tag, value in proposal.setpoints.items()]
        try:
            await self._link.submit(self.run, time_s, proposal.setpoints)
        except Refused as refusal:
            self._sent = [sent for sent in self._sent if sent.proposal is not proposal]
            self.record("write refused", id=proposal.id, reason=str(refusal))
            self._say(f"The plant refused {proposal}: {refusal}")
            return str(refusal)
        if proposal.goal_s:
            self.supervisor.planner.goal = self._goal = proposal.as_goal(self._goal, time_s, self.overrides)
        if not proposal.routine:
            self._say(f"Wrote {proposal}", why)
        return None

    def _withdraw(self, why: str) -> None:
        assert self.pending is not None
        self.record("withdrawn", id=self.pending.proposal.id, reason=why)
        self.pending = None

    def _say(self, what: str, why: str = "") -> None:
        self.last_action = f"{what}. {why}".strip()
        self.note(self.last_action)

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
        if text != self._published and not self.closed:
            self._published = text
            await self._link.client.write("Supervisor.Proposal", text)


def _production(verdict: Verdict) -> float:
    return verdict.outcome.production_mol_min if verdict.outcome else 0.0
