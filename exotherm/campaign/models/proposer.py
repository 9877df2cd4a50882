"""The model as a policy. It uses the live supervisor's tools and loop, and the plant runs on while it thinks."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from exotherm.campaign.models.responses import Responses, Setup
from exotherm.campaign.models.variants import RETRY, UNGATED, WITH_PLANNER
from supervisor.assistant import tasks
from supervisor.assistant.briefing import Situation, briefing, with_data
from supervisor.assistant.host import Fate, Proposal, Result, Veto
from supervisor.assistant.tools import PlantTools
from supervisor.assistant.trends import Trends
from supervisor.core import Supervisor
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply
from supervisor.perception.detector import Detector
from supervisor.planning.gate import PLANTS, Verdict
from supervisor.plausible import Plausible
from supervisor.policy import Decision
from twin.description.plant import Plant
from twin.errors import Refused, UserError
from twin.measurements import Measurements
from twin.tags.declarations import SupervisorMode, User, Value

REVIEW_GAP_S = 120
MOST_REVIEWS = 10

# Alone, the model gets nothing that runs the gate's simulation.
_ALONE_TOOLS = ("read_tags", "summarise_trend", "diagnose", "propose_setpoints")
_BESIDE_TOOLS = (*_ALONE_TOOLS, "recent_decisions", "check_constraints", "what_if")
_ALONE = (
    "The fault detector is in alarm. The planner is switched off, so you alone keep the plant safe and producing, and "
    "it runs on while you think. If it needs other setpoints, propose them; they hold until you change them. "
    "End by calling submit."
)


class ModelProposer:
    """A policy that also hosts the tools. It asks the model while the detector alarms, if anything has changed."""

    mode = SupervisorMode.AUTO

    def __init__(self, plant: Plant, detector: Detector, setup: Setup) -> None:
        self.supervisor, self.trends = Supervisor(plant, detector), Trends()
        self.caveat = ""
        self.decisions: deque[tuple[float, str]] = deque(maxlen=100)
        self._setup, self._responses, self._counts = setup, Responses(setup), Counter[str]()
        self._runner = asyncio.Runner()
        self._review: asyncio.Task[None] | None = None
        self._asleep, self._alarm_clock = asyncio.Event(), asyncio.Event()
        self._reviewed: Situation | None = None
        self._began_s = self._clock_s = self._next_review_s = 0.0
        self._decision: Decision | None = None

    def close(self) -> None:
        self._runner.close()

    def tally(self) -> dict[str, float]:
        counts = {name: self._counts[name] for name in ("reviews", "failures", "proposals", "refused")}
        return self._responses.tally() | counts

    def decide(self, measurements: Measurements) -> Decision | None:
        if self._setup.kind == WITH_PLANNER:
            self._decision = self.supervisor.decide(measurements)
        else:
            self.supervisor.observe(measurements)
            self._decision = None
        self.trends.add(measurements)
        if self._decision:
            self.decisions.append((measurements.time_s, f"Wrote {self._decision.setpoints}. {self._decision.reason}"))
        if measurements.time_s >= self._clock_s if self._review else self._review_is_due():
            self._runner.run(self._let_it_think())
        return self._decision

    def _review_is_due(self) -> bool:
        perception, now = self.supervisor.perception, self.measurements
        allowed = now.time_s >= self._next_review_s and self._counts["reviews"] < MOST_REVIEWS
        return bool(allowed and perception and perception.alarm and not now["SIS.Tripped"])

    async def _let_it_think(self) -> None:
        """Until it is done, or waits for a reply whose latency has not yet passed in plant time."""
        self._review = review = self._review or asyncio.create_task(self._one_review())
        self._asleep.clear()
        self._alarm_clock.set()
        await self._asleep.wait()
        if review.done():
            self._review = None
            review.result()

    async def _one_review(self) -> None:
        kind, settings = self._setup.kind, self._setup.settings
        try:
            self._began_s = self._clock_s = self.measurements.time_s
            brief = await briefing(self)
            if (situation := Situation(self, brief)).same_as(self._reviewed):
                return
            self._counts["reviews"] += 1
            self._next_review_s, self._reviewed = self._began_s + REVIEW_GAP_S, None
            beside = kind == WITH_PLANNER
            retries = settings.proposal_retries if beside else int(kind == RETRY)
            tools = PlantTools(self, "model", most_proposals=1 + retries, hints=beside)
            toolbox = tools.toolbox(_BESIDE_TOOLS if beside else _ALONE_TOOLS)
            task = tasks.REVIEW.format(occasion="the fault detector is in alarm") if beside else _ALONE
            cycle = Cycle(self, self._setup.system, toolbox, math.inf, settings.max_turns)
            await cycle.structured(with_data(brief, task), tasks.Review)
            self._reviewed = situation
        except ModelFailed:
            self._counts["failures"] += 1
        finally:
            self._asleep.set()

    async def reply(self, prompt: Prompt) -> Reply:
        if self.measurements["SIS.Tripped"]:
            raise ModelFailed(Failure.TIMEOUT, "the plant tripped first")
        reply, deadline_s = await self._responses.reply(prompt), self._began_s + self._setup.settings.deadline_s
        late = self._clock_s + reply.latency_s > deadline_s
        self._clock_s = min(self._clock_s + reply.latency_s, deadline_s)
        if self._clock_s > self.measurements.time_s:
            self._alarm_clock.clear()
            self._asleep.set()
            await self._alarm_clock.wait()
        if late:
            raise ModelFailed(Failure.TIMEOUT, "past the deadline")
        return reply

    @property
    def measurements(self) -> Measurements:
        assert self.supervisor.perception is not None
        return self.supervisor.perception.measurements

    @property
    def overrides(self) -> float:
        return self.measurements["Supervisor.Overrides"]

    async def read(self, tags: Sequence[str]) -> dict[str, Value | None]:
        return {tag: self.measurements[tag] if tag in self.measurements.columns else None for tag in tags}

    async def alarms(self) -> list[dict[str, Any]]:
        return [{"name": "Detector", "message": "The fault detector is in alarm.", "active": True}]

    async def simulate(self, work: Callable[[Plausible | None], Result]) -> Result:
        assert self.supervisor.perception is not None
        return work(self.supervisor.perception.plausible(PLANTS))

    async def propose(self, proposal: Proposal, veto: Veto | None = None) -> tuple[Fate, Verdict]:
        now_s, planner = self.measurements.time_s, self.supervisor.planner
        setpoints = dict(self._decision.setpoints if self._decision else {}) | dict(proposal.setpoints)
        if proposal.overrides != self.overrides:
            verdict = Verdict(False, "an operator has acted since this was thought out")
        else:
            verdict = (
                self._unjudged(proposal) if self._setup.kind == UNGATED else self.supervisor.judge(setpoints, now_s)
            )
        self._counts.update(proposals=1, refused=int(not verdict.passed))
        if not verdict.passed:
            return Fate.REFUSED, verdict
        self._decision = Decision(setpoints, f"From the model: {proposal.reason}")
        if self._setup.kind == WITH_PLANNER:
            planner.goal = proposal.as_goal(planner.goal, now_s, self.overrides)
        return Fate.WRITTEN, verdict

    def _unjudged(self, proposal: Proposal) -> Verdict:
        """With no gate, the server's own limits still hold."""
        table = self.supervisor.planner.gate.table
        if self.measurements["SIS.Tripped"]:
            return Verdict(False, "the plant is tripped")
        try:
            for tag, value in proposal.setpoints.items():
                table.check_write(table.find(tag), value, User.SUPERVISOR)
                if tag not in table.movables:
                    return Verdict(False, f"{tag} is no setpoint")
        except Refused as refusal:
            return Verdict(False, str(refusal))
        return Verdict(True, "within the limits")

    def recommend_shutdown(self, source: str, reason: str) -> None:
        raise UserError("No operator is there to hear it.")
