"""Every proposal passes through here. It is judged by the gate, recorded, and then handled as the mode says."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from supervisor.assistant.host import Fate, Proposal, Result, Veto, is_unaided
from supervisor.assistant.trends import Trends
from supervisor.core import Supervisor
from supervisor.live.overruling import Overruling
from supervisor.live.pending import Pending
from supervisor.live.reporting.audit import AuditLog
from supervisor.live.reporting.logbook import Logbook
from supervisor.live.reporting.wording import amounts, explained
from supervisor.live.throttle import Throttle
from supervisor.planning.gate import PLANTS, Verdict
from supervisor.planning.planner import PLANNER, Goal, Plan
from supervisor.plausible import Plausible
from twin.client.supervision import Landing, Ruling, SupervisorLink
from twin.errors import Refusal, Refused
from twin.measurements import Measurements
from twin.tags.declarations import SupervisorMode, Value

APPROVAL_S = 120.0
QUIET_AFTER_REJECTION_S = 30.0
SHUTDOWN_ADVICE_S = 600.0


@dataclass
class Sent:
    """A setpoint that was submitted, and that no measurement shows yet."""

    tag: str
    value: float
    proposal: Proposal
    landed: bool = False


class Dispatcher:
    """Serves one run of the plant. It handles measurements, approvals and proposals one at a time."""

    def __init__(
        self, supervisor: Supervisor, link: SupervisorLink, audit: AuditLog, run: int, is_shadow: bool
    ) -> None:
        self.supervisor, self.run, self.trends = supervisor, run, Trends()
        self.pending: Pending | None = None
        self.logbook, self.shutdown_advice = Logbook(audit, run, lambda: self.measurements.time_s), ""
        self.mode, self.overrides = SupervisorMode.ADVISORY, -1.0
        self.closed, self._is_shadow = False, is_shadow
        self.doubt = ""  # why a shadow's measurements cannot be relied on, while that is so
        self.overruling = Overruling(supervisor.planner.gate.parked)
        self._stale_s = supervisor.planner.gate.stale_s
        self._link, self._turn, self._throttle = link, asyncio.Lock(), Throttle()
        self._sent: list[Sent] = []
        self._goal: Goal | None = None
        self._quiet_until_s = self._advice_until_s = 0.0
        self._published = "not yet"

    @property
    def measurements(self) -> Measurements:
        assert self.supervisor.perception is not None
        return self.supervisor.perception.measurements

    @property
    def decisions(self) -> Sequence[tuple[float, str]]:
        return self.logbook.notes

    @property
    def on_the_way(self) -> dict[str, float]:
        return {sent.tag: sent.value for sent in self._sent}

    async def on_frame(self, measurements: Measurements, doubt: str = "") -> None:
        async with self._turn:
            plan = self.supervisor.decide(measurements)
            self._follow_doubt(doubt)
            self.trends.add(measurements)
            self._sent = [sent for sent in self._sent if not sent.landed]
            self._follow(measurements["Supervisor.Mode"], measurements["Supervisor.Overrides"])
            if self.pending:
                self._withdraw_if_lapsed(self.pending, plan)
            if measurements["SIS.Tripped"] or measurements.time_s >= self._advice_until_s:
                self.shutdown_advice = ""
            self._watch_overruling(plan)
            free = self._planner_may_propose()
            if free and plan:
                # The plan was made without the writes that are still on their way, so it puts those back.
                planned_on = {
                    sent.tag: measurements[sent.tag] for sent in self._sent if sent.proposal.source != PLANNER
                }
                reason = explained(plan, self.supervisor, measurements)
                proposal = Proposal(planned_on | dict(plan.setpoints), reason, PLANNER, urgent=plan.urgent)
                await self._handle_own(proposal, plan.verdict)
            elif free and not self._sent and (move := self.supervisor.workers_move(measurements.time_s)):
                await self._handle_own(Proposal.of_worker(move), move.verdict)
            await self._publish()

    async def on_silence(self, doubt: str) -> None:
        """A shadow sees nothing of its plant."""
        async with self._turn:
            self._follow_doubt(doubt)
            await self._publish()

    def _follow_doubt(self, doubt: str) -> None:
        if doubt and self.pending:
            self._withdraw(doubt)
        if bool(doubt) != bool(self.doubt):
            self.logbook.action(f"Advice has stopped, as {doubt}" if doubt else "The plant's values are sound again")
        self.doubt = doubt

    def _watch_overruling(self, plan: Plan | None) -> None:
        holding, overruling, before = self.supervisor.planner.holding, self.overruling, self.overruling.why
        risk = max(holding.trip_risk if holding else 0.0, float(bool(plan and plan.urgent)))
        overruling.watch(self.measurements, risk, can_act=bool(plan or self.pending or self._sent or self.doubt))
        if overruling.why and not before:
            self.logbook.note(f"Overruled in danger: {overruling.why}.")
        if plan and self.mode == SupervisorMode.AUTO:
            overruling.wants(plan.setpoints if plan.urgent else {}, self.measurements)

    async def _handle_own(self, proposal: Proposal, verdict: Verdict) -> None:
        """A planner's or worker's move is handled within its frame, so that lockstep repeats an offline run."""
        now_s = await self._link.client.value("Sim.Time")
        self._enter(proposal)
        stands = now_s - self.measurements.time_s <= self._stale_s and not self._sent
        await self._handle(proposal, verdict if stands else self._judge(proposal, now_s))

    async def on_operator(self) -> None:
        """A paused plant sends no frames, so the operator's actions are also watched for."""
        async with self._turn:
            await self._catch_up()
            await self._publish()

    async def on_ruling(self, ruling: Ruling) -> None:
        async with self._turn:
            self.logbook.record("ruling", id=ruling.id, approved=ruling.approved, user=ruling.user)
            if self.pending is None or self.pending.proposal.id != ruling.id:
                return
            proposal, self.pending = self.pending.proposal, None
            if not ruling.approved:
                if proposal.source == PLANNER:
                    self._quiet_until_s = ruling.time_s + QUIET_AFTER_REJECTION_S
                if proposal.urgent:
                    self.overruling.rejected(ruling.user)
                self.logbook.action(f"{ruling.user} rejected {proposal}")
            elif (verdict := self.logbook.verdict(proposal, self._judge(proposal, ruling.time_s))).passed:
                if proposal.urgent:
                    self.overruling.rejected("")
                    self.overruling.wants(proposal.setpoints, self.measurements)
                await self._write(proposal, proposal.reason, f", as {ruling.user} approved")
            else:
                self.logbook.action(f"Did not write {proposal}, as the gate now refuses it: {verdict.reason}")
            await self._publish()

    def on_landing(self, landing: Landing) -> None:
        sent = next((sent for sent in self._sent if sent.tag == landing.tag and not sent.landed), None)
        name: dict[str, Any] = {"id": sent.proposal.id} if sent else {}
        self.logbook.record("landing", **name, **{key: value for key, value in asdict(landing).items() if key != "run"})
        if sent:
            sent.landed = True
        if landing.refusal:
            self._sent = [other for other in self._sent if other is not sent]
            self.logbook.action(f"{landing.tag} = {landing.new:g} did not land. {landing.refusal}")

    async def propose(self, proposal: Proposal, veto: Veto | None = None, user: str = "") -> tuple[Fate, Verdict]:
        """For anyone but the planner. The rollouts run beside the planner, and again here if the plant has moved on.

        `user` is who asked for it, where that is not its source.
        """
        self._enter(proposal)
        gate = self.supervisor.planner.gate
        async with self._throttle.turn():
            plants, judged = self._plants(), (self.measurements, list(self._sent))
            verdict = await asyncio.to_thread(gate.judge, plants, proposal.setpoints, self.measurements.time_s)
        if verdict.passed and veto:
            self.logbook.verdict(proposal, verdict)
            if (objection := await veto(proposal, verdict)) is not None:
                self.logbook.record("veto", id=proposal.id, reason=objection)
                self.logbook.action(f"The panel vetoed {proposal}: {objection}")
                return Fate.VETOED, Verdict(False, objection, verdict.outcome)
        if not verdict.passed:
            return Fate.REFUSED, self.logbook.verdict(proposal, verdict)
        async with self._throttle.turn(), self._turn:
            now_s = await self._catch_up()
            unaided = is_unaided(self.mode, user or proposal.source)
            reversal = self.supervisor.reversal(proposal.setpoints) if unaided else None
            if objection := self._overtaken(proposal) or reversal:
                verdict = Verdict(False, objection)
            elif (
                judged[0] is not self.measurements
                or judged[1] != self._sent
                or now_s - judged[0].time_s > self._stale_s
            ):
                verdict = self._judge(proposal, now_s)
            handled = await self._handle(proposal, verdict)
            await self._publish()
            return handled

    async def simulate(self, work: Callable[[Plausible | None], Result]) -> Result:
        async with self._throttle.turn():
            return await asyncio.to_thread(work, self._plants())

    @property
    def caveat(self) -> str:
        if not self._is_shadow:
            return ""
        doubt = f" Its values cannot be relied on now, as {self.doubt}." if self.doubt else ""
        return f"This is a real plant, which is only being read: nothing can be changed from here.{doubt}"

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
        self.logbook.record("shutdown advice", source=source, reason=reason)
        self.shutdown_advice = f"{source} recommends a shutdown: {reason}"
        self._advice_until_s = self.measurements.time_s + SHUTDOWN_ADVICE_S
        self.logbook.action("If you agree, trip the plant", self.shutdown_advice.replace("\n", " "), "Advised")

    def _plants(self) -> Plausible | None:
        """They include setpoints that were sent but not yet applied, since two safe moves can be unsafe together."""
        assert self.supervisor.perception is not None
        if self.doubt:
            raise Refused(Refusal.WRONG_MODE, f"Nothing can be predicted, as {self.doubt}.")
        if (plants := self.supervisor.perception.plausible(PLANTS)) is None:
            return None
        states = plants.states.copy()
        for sent in self._sent:
            states[:, self.supervisor.plant.table.place(sent.tag)] = sent.value
        return replace(plants, states=states)

    def _judge(self, proposal: Proposal, now_s: float) -> Verdict:
        return self.supervisor.judge(self.on_the_way | dict(proposal.setpoints), now_s, proposal.criteria)

    async def _catch_up(self) -> float:
        """Returns the plant's time now."""
        now: dict[str, Any] = await self.read(("Sim.Time", "Sim.Run", "Supervisor.Mode", "Supervisor.Overrides"))
        if now["Sim.Run"] == self.run:
            self._follow(now["Supervisor.Mode"], now["Supervisor.Overrides"])
        else:
            self.closed, self.pending = True, None
        return float(now["Sim.Time"])

    def _follow(self, mode: float, overrides: float) -> None:
        """A frame may be older than what `_catch_up` has seen, and the count of actions only grows.

        The one change of mode that does not add to that count is from advisory to supervised.
        """
        planner = self.supervisor.planner
        if (overrides, mode) >= (self.overrides, self.mode):
            self.mode, self.overrides = SupervisorMode(int(mode)), overrides
        if self.pending and self.pending.overrides != self.overrides:
            self._withdraw("the operator acted")
        if (goal := self._goal) and (goal.overrides != self.overrides or planner.goal is None):
            self.end_goal("it expired" if goal.overrides == self.overrides else "the operator acted")

    def end_goal(self, why: str) -> None:
        if goal := self._goal:
            self.supervisor.planner.goal = self._goal = None
            self.logbook.record("goal ended", source=goal.source, setpoints=dict(goal.setpoints), reason=why)
            self.logbook.note(f"The goal from {goal.source} has ended: {why}.")

    def _overtaken(self, proposal: Proposal) -> str | None:
        if self.doubt:
            return self.doubt
        if self.closed:
            return "the plant has started another run since this was thought out"
        if proposal.overrides not in (None, self.overrides):
            return "an operator has acted since this was thought out, and that stands"
        if self.overrides != self.measurements["Supervisor.Overrides"]:
            return "an operator has acted since the newest measurements; try again once the plant has run a second"
        if self.pending and self.pending.proposal.urgent:
            return f"the planner's proposal {self.pending.proposal.id} is more urgent"
        return None

    def _withdraw_if_lapsed(self, pending: Pending, plan: Plan | None) -> None:
        now, holding = self.measurements, self.supervisor.planner.holding
        if why := pending.lapsed(now, holding, plan, lambda: self._judge(pending.proposal, now.time_s).passed):
            self._withdraw(why)

    def _planner_may_propose(self) -> bool:
        if self.doubt:
            return False
        if self.overrides != self.measurements["Supervisor.Overrides"]:
            return False  # the operator has acted since this frame, so the planner replans on the next one
        return self.mode == SupervisorMode.AUTO or (
            not self.pending and self.measurements.time_s >= self._quiet_until_s
        )

    def _enter(self, proposal: Proposal) -> None:
        fields = {name: getattr(proposal, name) for name in ("id", "source", "reason", "goal_s", "cycle")}
        self.logbook.record("proposal", **fields, setpoints=dict(proposal.setpoints), mode=self.mode.name.lower())

    async def _handle(self, proposal: Proposal, verdict: Verdict) -> tuple[Fate, Verdict]:
        if not self.logbook.verdict(proposal, verdict).passed:
            return Fate.REFUSED, verdict
        why = proposal.reason if proposal.source == PLANNER else f"From {proposal.source}: {proposal.reason}"
        if self.mode == SupervisorMode.AUTO:
            objection = await self._write(proposal, why)
            return (Fate.REFUSED, Verdict(False, objection, verdict.outcome)) if objection else (Fate.WRITTEN, verdict)
        if self.pending:
            self._withdraw(f"proposal {proposal.id} replaced it")
        time_s, moves = self.measurements.time_s, amounts(proposal.setpoints, self.supervisor.plant)
        self.pending = Pending(proposal, verdict, time_s + APPROVAL_S, self.overrides, time_s)
        if self.mode == SupervisorMode.ADVISORY:
            self.logbook.action(f"Advises {moves}", why, "Advised")
            return Fate.ADVISED, verdict
        self.logbook.action(f"Proposes {moves} (proposal {proposal.id})", why, "Proposed")
        return Fate.PENDING, verdict

    async def _write(self, proposal: Proposal, why: str, consent: str = "") -> str | None:
        """Returns the objection, if there is one."""
        time_s = self.measurements.time_s
        if not self.logbook.record("write", id=proposal.id, source=proposal.source, setpoints=dict(proposal.setpoints)):
            return self.logbook.trouble
        # Recorded before sending, since the plant's confirmation may arrive before its reply.
        self._sent += [Sent(tag, value, proposal) for tag, value in proposal.setpoints.items()]
        try:
            await self._link.submit(self.run, time_s, proposal.setpoints)
        except Refused as refusal:
            self._sent = [sent for sent in self._sent if sent.proposal is not proposal]
            self.logbook.record("write refused", id=proposal.id, reason=str(refusal))
            self.logbook.action(f"The plant refused {proposal}: {refusal}")
            return str(refusal)
        if proposal.goal_s:
            self.supervisor.planner.goal = self._goal = proposal.as_goal(self._goal, time_s, self.overrides)
        if not proposal.routine:
            self.logbook.action(f"Wrote {amounts(proposal.setpoints, self.supervisor.plant)}{consent}", why, "Wrote")
        return None

    def _withdraw(self, why: str) -> None:
        assert self.pending is not None
        self.logbook.record("withdrawn", id=self.pending.proposal.id, reason=why)
        self.logbook.note(f"Withdrew {self.pending.proposal}: {why}.", "Withdrew")
        self.pending = None

    async def _publish(self) -> None:
        text = self.pending.as_json() if self.pending else ""
        if text != self._published and not self.closed:
            self._published = text
            await self._link.client.write("Supervisor.Proposal", text)
