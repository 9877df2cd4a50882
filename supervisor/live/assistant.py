"""The language model in a live supervisor. It outlives connections and runs, and the planner never waits for it."""

import json
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from supervisor.assistant import tasks
from supervisor.assistant.briefing import Situation, briefing, with_data
from supervisor.assistant.catalogue import CATALOGUE, READING
from supervisor.assistant.claims import Claims, only_asks
from supervisor.assistant.host import Proposal
from supervisor.assistant.instructions import system_prompt
from supervisor.assistant.panel import Panel
from supervisor.assistant.tools import PlantTools
from supervisor.live.dispatcher import Dispatcher
from supervisor.llm.access import find_access, why_no_model
from supervisor.llm.loop import Cycle, Witness
from supervisor.llm.messages import ModelFailed
from supervisor.llm.model import Model
from supervisor.llm.tools import Toolbox, plain
from supervisor.planning.gate import Verdict
from twin.config.settings import Settings
from twin.errors import UserError
from twin.tags.declarations import OPERATORS, User, Value

PROPOSERS = OPERATORS | {User.AGENT}
_BUDGET_ALARM_PERCENT = 80

log = logging.getLogger(__name__)


class Assistant:
    """Without a `model`, `absent` says why. Outside agents still get the tools."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings.model, settings.state_dir / "supervisor"
        self.model: Model | None = None
        self.panels: list[Panel] = []
        self.on_change: Callable[[], None] = lambda: None
        self.absent = self._system = self._trouble = self._review = ""
        self._conversations = tasks.Conversations()
        self._reviewed: Situation | None = None
        self._recorded_instructions: set[str] = set()
        self._reused = self._fallbacks = 0
        try:
            if access := find_access(self.settings):
                self._system = system_prompt(settings.plant, self.settings.prompt_file)
                self.model = Model(self.settings, access, self.folder / "budget.json")
                limit = self.settings.monthly_budget_usd
                log.info("%s at %s assists the planner, within $%g a month.", self.settings.name, access.url, limit)
            else:
                self.absent = why_no_model(self.settings)
                log.info("The planner runs alone: %s.", self.absent)
        except UserError as error:
            # No fault in the model's set-up may leave the plant without its planner.
            self.absent = str(error).rstrip(".")
            self._trouble = f"The planner runs alone: {self.absent}"
            log.error("%s.", self._trouble)

    def notes(self) -> list[str]:
        return [self._trouble, *(panel.doing + " (paused)" * panel.paused for panel in self.panels)]

    def tags(self) -> dict[str, Value]:
        values: dict[str, Value] = dict.fromkeys(("Calls", "PromptCache", "Latency", "Spend", "BudgetUsed"), 0.0)
        if self.model:
            tally, budget = self.model.tally, self.model.budget
            values = {
                "Calls": tally.calls,
                "PromptCache": round(100 * tally.cached_tokens / max(tally.input_tokens, 1), 1),
                "Latency": round(tally.latency_s, 3),
                "Spend": round(budget.spent_usd, 6),
                "BudgetUsed": round(budget.used_percent, 2),
            }
        low = float(values["BudgetUsed"]) >= _BUDGET_ALARM_PERCENT
        values |= {"CacheHits": self._reused, "Fallbacks": self._fallbacks, "BudgetLow": low}
        return {f"Supervisor.Model{name}": value for name, value in values.items()} | {
            "Supervisor.Review": self._review
        }

    def forget_review(self) -> None:
        self._review, self._reviewed = "", None

    def tools(self, dispatcher: Dispatcher, source: str, **limits: Any) -> PlantTools:
        cycle = secrets.token_hex(4)

        async def panel(proposal: Proposal, verdict: Verdict) -> str | None:
            return await self._hear(dispatcher, proposal, verdict)

        return PlantTools(
            dispatcher,
            source,
            cycle,
            panel=panel if self.model else None,
            panel_always=self.settings.panel.always,
            **limits,
        )

    async def review(self, dispatcher: Dispatcher, occasion: str) -> None:
        tools = self.tools(dispatcher, "model", most_proposals=1 + self.settings.proposal_retries)
        brief = await briefing(dispatcher)
        situation = Situation(dispatcher, brief)
        if situation.same_as(self._reviewed):
            self._reused += 1
            return
        try:
            with self.cycle(dispatcher, tools.cycle, f"review ({occasion})", tools.toolbox()) as cycle:
                review = await cycle.structured(with_data(brief, tasks.REVIEW.format(occasion=occasion)), tasks.Review)
        except ModelFailed:
            self.forget_review()  # an old "normal" must not stand for the present
            return
        said: dict[str, Any] = {
            "status": review.status,
            "analysis": Claims(tools, "").annotated(plain(review.analysis)),
            "recommendations": [*map(plain, review.recommendations)],
        }
        dispatcher.logbook.record("review", cycle=tools.cycle, **said)
        if not dispatcher.closed:
            self._review = json.dumps(said | {"time_s": brief["plant_time_s"]}, ensure_ascii=False)
            self._reviewed = situation
            log.info("At %.0f s: Review: %s. %s", brief["plant_time_s"], review.status, said["analysis"])

    async def ask(self, dispatcher: Dispatcher, user: User, question: str, conversation: str | None) -> dict[str, Any]:
        most = 1 + self.settings.proposal_retries
        tools = self.tools(dispatcher, f"model for {user}", most_proposals=most, only_answers=only_asks(question))
        toolbox, rights = (CATALOGUE, tasks.MAY_PROPOSE) if user in PROPOSERS else (READING, tasks.MAY_ONLY_READ)
        brief, task = await briefing(dispatcher), tasks.QUESTION.format(user=user, rights=rights, question=question)
        message = with_data(brief, tasks.tool_guide(dispatcher.supervisor.planner.gate.table, toolbox) + task)
        claims = Claims(tools, question)
        try:
            asked = {"user": user, "question": question, "conversation": conversation}
            with self.cycle(dispatcher, tools.cycle, "question", tools.toolbox(toolbox), **asked) as cycle:
                history = self._conversations.history(user, conversation)
                answer = await cycle.text(message, history, claims.challenge, with_data(brief, task))
        except ModelFailed as failure:
            if not claims.challenged:
                raise UserError(f"{_no_answer(failure)}\n\n{claims.account()}") from None
            answer = plain(claims.challenged)
        answer = claims.corrected(answer[:20_000])
        self._conversations.remember(user, conversation, question, answer)
        return {"answer": answer, "cost_usd": round(cycle.cost_usd, 6), "cycle": tools.cycle}

    async def summarise(self, dispatcher: Dispatcher, user: User, facts: str) -> str:
        try:
            with self.cycle(dispatcher, secrets.token_hex(4), "report", Toolbox(), user=user) as cycle:
                return (await cycle.text(with_data({"report": facts}, tasks.SUMMARY)))[:20_000]
        except ModelFailed as failure:
            raise UserError(_no_answer(failure)) from None

    async def _hear(self, dispatcher: Dispatcher, proposal: Proposal, verdict: Verdict) -> str | None:
        assert self.model is not None
        try:
            with self.cycle(dispatcher, secrets.token_hex(4), "panel", Toolbox(), id=proposal.id) as cycle:
                self.panels.append(panel := Panel(self.model, self._system, dispatcher, cycle.witness, self.on_change))
                try:
                    return await panel.hear(proposal, verdict)
                finally:
                    self.panels.remove(panel)
                    cycle.cost_usd = panel.cost_usd
        except ModelFailed as failure:
            return f"it could not finish ({failure})"

    def needs_model(self) -> Model:
        if self.model is None:
            raise UserError(f"No language model is configured: {self.absent}.")
        return self.model

    @contextmanager
    def cycle(self, dispatcher: Dispatcher, name: str, purpose: str, toolbox: Toolbox, **about: Any) -> Iterator[Cycle]:
        settings, witness = self.settings, self._witness(dispatcher, name)
        cycle = Cycle(self.needs_model(), self._system, toolbox, settings.deadline_s, settings.max_turns, witness)
        witness("cycle", purpose=purpose, model=settings.name, **about)
        try:
            yield cycle
        except ModelFailed as failure:
            self._fallbacks += 1
            witness("cycle end", purpose=purpose, cost_usd=cycle.cost_usd, failure=failure.failure, why=failure.detail)
            if not self._trouble.startswith(opening := f"Model: {failure.failure}"):
                log.warning("Model: %s. The planner is in charge.", failure)
            self._trouble = f"{opening} ({plain(failure.detail)}); the planner is in charge"
            raise
        else:
            witness("cycle end", purpose=purpose, cost_usd=cycle.cost_usd, failure=None)
            self._trouble = ""
        finally:
            self.on_change()

    def _witness(self, dispatcher: Dispatcher, cycle: str) -> Witness:
        def witness(kind: str, **fields: Any) -> None:
            if "system" in fields:
                # Every prompt has the same instructions, so they are recorded once and then referred to by digest.
                instructions = {name: fields.pop(name) for name in ("system", "tools")}
                digest = fields["instructions"] = sha256(json.dumps(instructions).encode()).hexdigest()[:12]
                if digest not in self._recorded_instructions and dispatcher.logbook.record(
                    "instructions", digest=digest, **instructions
                ):
                    self._recorded_instructions.add(digest)
            dispatcher.logbook.record(kind, cycle=cycle, **fields)
            self.on_change()

        return witness


def _no_answer(failure: ModelFailed) -> str:
    return f"The model gave no answer ({failure.failure}: {plain(failure.detail)}). The planner stays in charge."
