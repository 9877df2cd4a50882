"""Tool calls as JSON in plain text, for a model that has none of its own."""

import json
import re
from dataclasses import asdict, replace
from typing import Any

from supervisor.llm.messages import Prompt, Reply, Responder, Said, ToolCall
from supervisor.llm.tools import as_data

_HOW = """

To use a tool, reply with one JSON object and nothing else: {"tool": NAME, "arguments": {...}}
Its result comes back inside <tool_result>. When you need no more tools, answer in plain text. The tools:
"""
_THINKING = re.compile(r"<think>.*?</think>", re.DOTALL)


def embedded_object(text: str) -> dict[str, Any] | None:
    """The JSON object that starts at the first brace, as models wrap theirs in prose or a code fence."""
    try:
        found: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None
    return found


class TextCalls:
    def __init__(self, inner: Responder) -> None:
        self._inner = inner

    async def reply(self, prompt: Prompt) -> Reply:
        if not prompt.tools:
            return await self._inner.reply(prompt)
        system = prompt.system + _HOW + "\n".join(as_data(asdict(tool)) for tool in prompt.tools)
        reply = await self._inner.reply(Prompt(system, [_flattened(turn) for turn in prompt.turns]))
        text = _THINKING.sub("", reply.text).strip()
        if reply.failure or not re.search(r"""["']tool["']\s*:""", text):
            return replace(reply, text=text, calls=())
        # Broken JSON becomes a call with no name, which the loop hands back as malformed.
        call = embedded_object(text) or {}
        name, arguments = str(call.get("tool", "(unreadable JSON)")), call.get("arguments", {})
        return replace(reply, text=text, calls=(ToolCall(f"call-{len(prompt.turns)}", name, arguments),))


def _flattened(turn: Said | Reply) -> Said | Reply:
    if isinstance(turn, Reply):
        return Reply(turn.text)
    results = (f"<tool_result>{'Error: ' * result.failed}{result.text}</tool_result>" for result in turn.results)
    return Said("\n".join(filter(None, (*results, turn.text))))
