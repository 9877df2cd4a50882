"""Sorts a reply's text into thinking, tool calls and the answer, whichever server it came from."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from supervisor.llm.call_forms import Unclear, calls_in
from supervisor.llm.messages import Failure, Prompt, Reply, Responder, Said, ToolCall, ToolSpec
from supervisor.llm.thinking import without_thinking
from supervisor.llm.tools import as_data

_HOW = """

To use a tool, reply with one JSON object and nothing else: {"tool": NAME, "arguments": {...}}
Its result comes back inside <tool_result>. When you need no more tools, answer in plain text. The tools:
"""
_FROM_TEXT = "text-call-"
_WRAPPING = re.compile(
    r"<\|start\|>assistant|<\|\w+\|>|</?(?:answer|response|final(?:_answer)?|output)>|\[END FINAL RESPONSE\]"
)


def embedded_object(text: str) -> dict[str, Any] | None:
    """The JSON object that starts at the first brace, as models wrap theirs in prose or a code fence."""
    try:
        found: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None
    return found


class TextCalls:
    """Without `native`, the tools are described in the system prompt, for a model that has no tool calls."""

    def __init__(self, inner: Responder, native: bool) -> None:
        self._inner, self._native = inner, native

    async def reply(self, prompt: Prompt) -> Reply:
        sent = replace(prompt, turns=[_as_written(turn) for turn in prompt.turns])
        if prompt.tools and not self._native:
            tools = "\n".join(as_data(asdict(tool)) for tool in prompt.tools)
            sent = Prompt(prompt.system + _HOW + tools, sent.turns)
        return _sorted(await self._inner.reply(sent), prompt.tools)


def _sorted(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    text, mid_thought = without_thinking(reply.text)
    # A server's parser may lift a call out of thinking, and cut the text off there.
    if reply.failure or (reply.calls and mid_thought):
        return replace(reply, text=text, calls=(), failure=reply.failure or Failure.MALFORMED)
    try:
        found = [] if reply.calls else calls_in(text, tools)
    except Unclear:
        return replace(reply, text=text, failure=Failure.MALFORMED)
    calls = reply.calls or [ToolCall(f"{_FROM_TEXT}{at}", *call) for at, call in enumerate(found)]
    # Some models put a namespace before the name, as in functions.read_tags.
    named = tuple(replace(call, name=call.name.replace(":", ".").rpartition(".")[2]) for call in calls)
    return replace(reply, text=text if found else _WRAPPING.sub("", text).strip(), calls=named)


def _as_written(turn: Said | Reply) -> Said | Reply:
    """A call that came as text goes back as text, with its result: a server may refuse a call that it did not sign."""
    if isinstance(turn, Reply):
        return replace(turn, calls=tuple(call for call in turn.calls if not call.id.startswith(_FROM_TEXT)))
    if not any(result.call_id.startswith(_FROM_TEXT) for result in turn.results):
        return turn
    results = (f"<tool_result>{'Error: ' * result.failed}{result.text}</tool_result>" for result in turn.results)
    return Said("\n".join(filter(None, (*results, turn.text))))
