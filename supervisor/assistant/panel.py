"""The review panel: three roles discuss a proposal that has passed the gate. They can stop it, and nothing more."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from supervisor.assistant.briefing import briefing, with_data
from supervisor.assistant.host import Proposal, ToolHost
from supervisor.llm.loop import Cycle, Witness
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply
from supervisor.llm.model import Model
from supervisor.llm.tools import Arguments, Given, plain
from supervisor.planning.gate import Verdict

ROLES = {
    "process": "the process engineer. Will it do what its reason says, given the kinetics and the diagnosis?",
    "safety": "the safety engineer. What could the gate's simulation have missed, and is the margin enough?",
    "operations": "the shift supervisor. Is the move needed, worth its production, and something the crew can follow?",
}
_SPEAK = "A review panel is discussing the proposal above. You are {role} Answer the others, then call submit."
_MODERATE = "You moderate the review panel above, which has finished round {round} of at most {most}. Call submit."


class Opinion(Arguments):
    """Say where you stand."""

    position: Literal["support", "object"]
    argument: str = Field(min_length=1, max_length=1000)


class Direction(Arguments):
    """End the talk with approve or veto, continue it, or pause it to see how the plant moves."""

    action: Literal["approve", "veto", "continue", "pause"]
    reason: str = Field(min_length=1, max_length=1000)
    pause_s: float = Field(10, ge=0, le=60)


class Panel:
    """One discussion. If it cannot reach a decision, that counts as a veto, and the planner stays in charge."""

    def __init__(self, model: Model, system: str, host: ToolHost, witness: Witness, on_change: Callable[[], None]):
        self.doing, self.cost_usd = "", 0.0
        self._model, self._settings, self._system, self._host = model, model.settings.panel, system, host
        self._witness, self._on_change = witness, on_change
        self._opinions: dict[str, Opinion] = {}
        self._said: list[dict[str, Any]] = []
        self._floor_open, self._ended = asyncio.Event(), False
        self._floor_open.set()

    @property
    def paused(self) -> bool:
        return not self._floor_open.is_set()

    def moderate(self, action: str) -> None:
        """An operator's pause, resume or end, which acts once the present speaker has finished."""
        self._ended |= action == "end"
        (self._floor_open.clear if action == "pause" and not self._ended else self._floor_open.set)()

    async def hear(self, proposal: Proposal, verdict: Verdict) -> str | None:
        """Returns the objection, or None. Raises `ModelFailed`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.deadline_s):
                return await self._discuss(proposal, verdict)
        return f"it reached no decision in {self._settings.deadline_s:g} s"

    async def _discuss(self, proposal: Proposal, verdict: Verdict) -> str | None:
        case = {"setpoints": proposal.setpoints, "reason": proposal.reason, "gate": verdict.reason}
        most = self._settings.max_rounds
        for number in range(1, most + 1):
            self.doing = f"the panel is discussing {proposal}, round {number}"
            self._on_change()
            data = {"plant": await briefing(self._host), "proposal": case, "discussion": self._said}
            for role, brief in ROLES.items():
                if not await self._has_the_floor():
                    return self._standing_objection()
                self._opinions[role] = await self._turn(role, data, _SPEAK.format(role=brief), Opinion)
            if not await self._has_the_floor():
                break
            direction = await self._turn("moderator", data, _MODERATE.format(round=number, most=most), Direction)
            if direction.action in ("approve", "veto"):
                return plain(direction.reason) if direction.action == "veto" else None
            if direction.action == "pause" and number < most:
                await asyncio.sleep(direction.pause_s)
        return self._standing_objection()

    async def _has_the_floor(self) -> bool:
        await self._floor_open.wait()
        return not self._ended

    async def _turn(self, role: str, data: dict[str, Any], task: str, shape: type[Given]) -> Given:
        cycle = Cycle(
            self, self._system, deadline_s=self._model.settings.deadline_s, max_turns=2, witness=self._witness
        )
        answer = await cycle.structured(with_data(data, task), shape)
        self._said.append({"role": role} | answer.model_dump(exclude_unset=True))
        self._witness("panel", **self._said[-1])
        return answer

    async def reply(self, prompt: Prompt) -> Reply:
        if self.cost_usd + self._model.prices.at_most(prompt) > self._settings.max_usd:
            raise ModelFailed(
                Failure.BUDGET, f"the panel may spend ${self._settings.max_usd:g}; see model.panel.max_usd"
            )
        reply = await self._model.reply(prompt)
        self.cost_usd += reply.cost_usd
        return reply

    def _standing_objection(self) -> str | None:
        """If the moderator has not decided, every role must support the proposal."""
        for role, opinion in self._opinions.items():
            if opinion.position == "object":
                return f"{role} objects: {plain(opinion.argument)}"
        return None if len(self._opinions) == len(ROLES) else "the talk was ended before everyone had spoken"
