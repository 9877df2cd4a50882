"""The tool loop: the model calls tools until it answers, in words or in a given structure."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply, Responder, Said, ToolCall, ToolResult
from supervisor.llm.text_calls import embedded_object
from supervisor.llm.tools import Arguments, Given, Malformed, Toolbox, as_data, checked, plain, spec_of
from twin.errors import UserError

SUBMIT = "submit"
_MOST_MALFORMED = 3
_MOST_CALLS_AT_ONCE = 8
_WHY = {
    Failure.TIMEOUT: "no answer in time",
    Failure.REFUSAL: "the model declined to answer",
    Failure.TRUNCATION: "the reply was cut off; raise model.max_tokens, or the model's context",
}
_MOST_REPEATS = 2
_LAST_TURN_SHARE = 0.4  # of the deadline
_UNCLEAR = (
    "Nothing was run, as your reply held a tool call that was unreadable, unfinished or only talked about. "
    "Send the call by itself, with its arguments as one JSON object, or answer with no call in your text."
)
_REPEATED = "You have made this call already, and its result is above. Use it, and give your answer."
_RESULTS = "Your tools returned this:\n<data>{}</data>\n\n"

Witness = Callable[..., object]
Challenge = Callable[[str], str | None]


@dataclass
class _Progress:
    """`repeats` counts the turns that held no call but those already `made`."""

    left_s: float
    made: set[tuple[str, str]] = field(default_factory=set)
    results: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    repeats: int = 0

    @property
    def too_many_problems(self) -> ModelFailed | None:
        if len(self.problems) < _MOST_MALFORMED:
            return None
        return ModelFailed(Failure.MALFORMED, plain(self.problems[-1])[:200].rstrip("."))


@dataclass
class Cycle:
    """One piece of work for a model. `text` and `structured` raise `ModelFailed` and nothing else of the model's.

    `deadline_s` bounds the whole wait for the model. Tools bound themselves, and are never cut off halfway.
    `witness(kind, **fields)` is told all that the model sees and says, before anything comes of it.
    Unless the work is `open_ended`, a model that repeats itself or runs out of turns gets a last turn without tools. In
    a `text`, so does one that runs short of time, is cut off, or cannot get its calls right.
    """

    model: Responder
    system: str
    toolbox: Toolbox = field(default_factory=Toolbox)
    deadline_s: float = 60.0
    max_turns: int = 10
    witness: Witness = lambda kind, **fields: None
    cost_usd: float = 0.0
    open_ended: bool = False

    async def text(
        self, message: str, history: Sequence[Said | Reply] = (), challenge: Challenge | None = None, briefly: str = ""
    ) -> str:
        """`challenge` may hand an answer back, by returning words for the model.

        `briefly` is the message without its advice on tools, for the turn that has none.
        """
        progress = _Progress(self.deadline_s)
        answer = await self._with_tools(message, history, None, challenge, progress)
        return plain(answer or await self._last_turn(briefly or message, history, None, progress))

    async def structured(self, message: str, shape: type[Given], history: Sequence[Said | Reply] = ()) -> Given:
        """The answer is a call of `submit`, which is asked for and not forced: thinking models refuse forcing."""
        progress = _Progress(self.deadline_s)
        answer: Given | None = await self._with_tools(message, history, shape, None, progress)
        return answer or await self._last_turn(message, history, shape, progress)

    async def _with_tools(
        self,
        message: str,
        history: Sequence[Said | Reply],
        shape: type[Arguments] | None,
        challenge: Challenge | None,
        progress: _Progress,
    ) -> Any:
        """The answer, or None if it is time for the last turn."""
        submit = [spec_of(SUBMIT, shape)] if shape else []
        specs, turns = [*self.toolbox.specs, *submit], [*history, Said(message)]
        self.witness("prompt", system=self.system, tools=[*map(asdict, specs)], earlier=len(history), text=message)
        may_give_up_tools = bool(specs) and not (shape or self.open_ended)
        for turns_left in range(self.max_turns, 0, -1):
            out_of_time = may_give_up_tools and progress.left_s < _LAST_TURN_SHARE * self.deadline_s
            is_last = turns_left == 1 or progress.repeats >= _MOST_REPEATS or out_of_time
            if progress.results and is_last and not self.open_ended:
                return None
            try:
                reply = await self._reply(Prompt(self.system, tuple(turns), specs), progress)
            except ModelFailed as error:
                # A small model may copy the plant's data into a call until it is cut off.
                if error.failure != Failure.TRUNCATION or not may_give_up_tools:
                    raise
                return None
            results: tuple[ToolResult, ...] = ()
            nudge = ""
            try:
                if (answer := _answer_in(reply, shape)) is None:
                    results = await self._use_tools(reply.calls, shape, progress)
                elif not (challenge and turns_left > 1 and (nudge := challenge(answer) or "")):
                    return answer
            except Malformed as error:
                progress.problems.append(str(error))
                if reply.calls:
                    results = (self._result(reply.calls[0], str(error), failed=True),)
                else:
                    nudge = str(error)
            if nudge:
                self.witness("prompt", text=nudge)
            if failure := progress.too_many_problems:
                if may_give_up_tools:
                    return None
                raise failure
            usable = (reply.calls or reply.text) and not reply.failure
            turns += [reply if usable else Reply(reply.text or "(nothing)"), Said(nudge, results)]
        raise ModelFailed(Failure.ENDLESS, f"it was still calling tools after {self.max_turns} turns")

    async def _last_turn(
        self, message: str, history: Sequence[Said | Reply], shape: type[Arguments] | None, progress: _Progress
    ) -> Any:
        """A new conversation that holds the results as data.

        Ollama ignores `tool_choice`, a small model copies any call that it sees, and signed thinking would not survive
        taking the tools out of the old conversation.
        """
        specs, how = (
            ([spec_of(SUBMIT, shape)], f"Call {SUBMIT}.") if shape else ([], "Answer now, in a few plain sentences.")
        )
        results = _RESULTS.format("\n".join(progress.results)) if progress.results else ""
        text = f"{message}\n\n{results}{how}"
        self.witness("prompt", system=self.system, tools=[*map(asdict, specs)], earlier=len(history), text=text)
        reply = await self._reply(Prompt(self.system, (*history, Said(text)), specs), progress)
        with suppress(Malformed):
            if (answer := _answer_in(reply, shape)) is not None:
                return answer
        endless = ModelFailed(Failure.ENDLESS, "it kept calling tools, even when it was told to answer")
        raise progress.too_many_problems or endless

    async def _use_tools(
        self, calls: Sequence[ToolCall], shape: type[Arguments] | None, progress: _Progress
    ) -> tuple[ToolResult, ...]:
        results, repeats = [], 0
        for position, call in enumerate(calls):
            key, acts = (call.name, json.dumps(call.arguments, sort_keys=True)), call.name in self.toolbox.acting
            repeated = key in progress.made and not self.open_ended
            repeats += repeated
            try:
                if position >= _MOST_CALLS_AT_ONCE:
                    raise UserError(f"Not run: at most {_MOST_CALLS_AT_ONCE} calls go in one turn.")
                if shape and call.name == SUBMIT:
                    raise Malformed(f"Call {SUBMIT} by itself, once you have read the other results.")
                if repeated and not acts:
                    raise UserError(_REPEATED)
                text, failed = await self.toolbox.call(call.name, call.arguments), False
            except Malformed as error:
                progress.problems.append(str(error))
                results.append(self._result(call, str(error), failed=True))
                continue
            except UserError as error:
                text, failed = str(error), True
            results.append(self._result(call, text, failed))
            if position < _MOST_CALLS_AT_ONCE and (acts or not repeated):
                if acts and not repeated:  # what was read before may read differently now
                    progress.made = {made for made in progress.made if made[0] in self.toolbox.acting}
                progress.made.add(key)
                progress.results.append(f"{call.name}: {as_data({'error': text}) if failed else text}")
        progress.repeats += repeats == len(calls)
        return tuple(results)

    def _result(self, call: ToolCall, text: str, failed: bool) -> ToolResult:
        result = ToolResult(call.id, plain(text) if failed else text, failed)
        self.witness("tool", name=call.name, arguments=call.arguments, result=result.text, failed=failed)
        return result

    async def _reply(self, prompt: Prompt, progress: _Progress) -> Reply:
        started = time.monotonic()
        try:
            async with asyncio.timeout(progress.left_s):
                reply = await self.model.reply(prompt)
        except TimeoutError:
            raise ModelFailed(Failure.TIMEOUT, f"no answer within {self.deadline_s:g} s") from None
        progress.left_s -= time.monotonic() - started
        self.cost_usd += reply.cost_usd
        self.witness("reply", **{name: value for name, value in asdict(reply).items() if name != "blocks"})
        if reply.failure and reply.failure != Failure.MALFORMED:
            raise ModelFailed(reply.failure, _WHY[reply.failure])
        return reply


def _answer_in(reply: Reply, shape: type[Arguments] | None) -> Any:
    """None if the reply calls tools instead. Raises `Malformed` if it does neither."""
    if reply.failure:
        raise Malformed(_UNCLEAR)
    if reply.calls:
        submits = shape and [call.name for call in reply.calls] == [SUBMIT]
        return checked(shape, reply.calls[0].arguments) if shape and submits else None
    if shape is None:
        if not reply.text.strip():
            raise Malformed("Your reply was empty. Answer in words.")
        return reply.text.strip()
    if (found := embedded_object(reply.text)) is None:
        raise Malformed(f"Give your answer by calling {SUBMIT}.")
    return checked(shape, found)
