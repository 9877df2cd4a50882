"""The tool loop: the model calls tools until it answers, in words or in a given structure."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply, Responder, Said, ToolCall, ToolResult
from supervisor.llm.text_calls import embedded_object
from supervisor.llm.tools import Arguments, Given, Malformed, Toolbox, checked, plain, spec_of
from twin.errors import UserError

SUBMIT = "submit"
_MOST_MALFORMED = 3
_MOST_CALLS_AT_ONCE = 8
_WHY = {
    Failure.TIMEOUT: "no answer in time",
    Failure.REFUSAL: "the model declined to answer",
    Failure.TRUNCATION: "the reply was cut off; raise model.max_tokens, or the model's context",
    Failure.MALFORMED: "the reply did not fit its schema",
}

Witness = Callable[..., object]


@dataclass
class Cycle:
    """One piece of work for a model. `text` and `structured` raise `ModelFailed` and nothing else of the model's.

    `deadline_s` bounds the whole wait for the model. Tools bound themselves, and are never cut off halfway.
    `witness(kind, **fields)` is told all that the model sees and says, before anything comes of it.
    """

    model: Responder
    system: str
    toolbox: Toolbox = field(default_factory=Toolbox)
    deadline_s: float = 60.0
    max_turns: int = 10
    witness: Witness = lambda kind, **fields: None
    cost_usd: float = 0.0

    async def text(self, message: str, history: Sequence[Said | Reply] = ()) -> str:
        return plain(await self._run(message, history, None))

    async def structured(self, message: str, shape: type[Given], history: Sequence[Said | Reply] = ()) -> Given:
        """The answer is a call of `submit`, which is asked for and not forced: thinking models refuse forcing."""
        answer: Given = await self._run(message, history, shape)
        return answer

    async def _run(self, message: str, history: Sequence[Said | Reply], shape: type[Arguments] | None) -> Any:
        specs = [*self.toolbox.specs, *([spec_of(SUBMIT, shape)] if shape else [])]
        turns, problems, left_s = [*history, Said(message)], list[str](), self.deadline_s
        self.witness("prompt", system=self.system, tools=[*map(asdict, specs)], earlier=len(history), text=message)
        for _ in range(self.max_turns):
            started = time.monotonic()
            reply = await self._reply(Prompt(self.system, tuple(turns), specs), left_s)
            left_s -= time.monotonic() - started
            results = []
            for position, call in enumerate(reply.calls):
                try:
                    if shape and call.name == SUBMIT:
                        if len(reply.calls) > 1:
                            raise Malformed(f"Call {SUBMIT} by itself, once you have read the other results.")
                        return checked(shape, call.arguments)
                    result = ToolResult(call.id, await self._call(call, position))
                except UserError as error:
                    result = ToolResult(call.id, plain(str(error)), failed=True)
                    problems += [str(error)] * (isinstance(error, Malformed) and position < _MOST_CALLS_AT_ONCE)
                self.witness("tool", name=call.name, arguments=call.arguments, result=result.text, failed=result.failed)
                results.append(result)
            nudge = ""
            if not reply.calls:
                try:
                    return _final(reply.text, shape)
                except Malformed as error:
                    problems.append(nudge := str(error))
                    self.witness("prompt", text=nudge)
            if len(problems) >= _MOST_MALFORMED:
                raise ModelFailed(Failure.MALFORMED, plain(problems[-1])[:200].rstrip("."))
            turns += [reply if reply.calls or reply.text else Reply("(nothing)"), Said(nudge, tuple(results))]
        raise ModelFailed(Failure.ENDLESS, f"it was still calling tools after {self.max_turns} turns")

    async def _call(self, call: ToolCall, position: int) -> str:
        if position >= _MOST_CALLS_AT_ONCE:
            raise Malformed(f"Not run: at most {_MOST_CALLS_AT_ONCE} calls go in one turn.")
        return await self.toolbox.call(call.name, call.arguments)

    async def _reply(self, prompt: Prompt, within_s: float) -> Reply:
        try:
            async with asyncio.timeout(within_s):
                reply = await self.model.reply(prompt)
        except TimeoutError:
            raise ModelFailed(Failure.TIMEOUT, f"no answer within {self.deadline_s:g} s") from None
        self.cost_usd += reply.cost_usd
        self.witness("reply", **{name: value for name, value in asdict(reply).items() if name != "blocks"})
        if reply.failure:
            raise ModelFailed(reply.failure, _WHY[reply.failure])
        return reply


def _final(text: str, shape: type[Arguments] | None) -> Any:
    if shape is None:
        if not text.strip():
            raise Malformed("Your reply was empty. Answer in words.")
        return text.strip()
    if (found := embedded_object(text)) is None:
        raise Malformed(f"Give your answer by calling {SUBMIT}.")
    return checked(shape, found)
