"""The Chat Completions API's requests and replies, as OpenAI and the servers that copy it send them."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from supervisor.llm.apis.stop_reasons import failure_of
from supervisor.llm.call_forms import parsed
from supervisor.llm.messages import Failure, Prompt, Reply, Said, ToolCall, Usage

_NOT_FOR_REQUESTS = ("annotations", "refusal", "function_call", "tool_calls", "index")


def request(prompt: Prompt, reasons: bool) -> dict[str, Any]:
    """A server that `reasons` may want `reasoning_content` in each of the model's turns, as DeepSeek does."""
    turns = [message for turn in prompt.turns for message in _messages(turn, reasons)]
    functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools)
    tools = [{"type": "function", "function": function} for function in functions]
    return {"messages": [{"role": "system", "content": prompt.system}, *turns]} | ({"tools": tools} if tools else {})


def _messages(turn: Said | Reply, reasons: bool) -> Iterator[dict[str, Any]]:
    if isinstance(turn, Reply):
        bare = {"role": "assistant", "content": turn.text} | ({"reasoning_content": ""} if reasons else {})
        yield bare | dict(*turn.blocks)
        return
    yield from ({"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in turn.results)
    if turn.text:
        yield {"role": "user", "content": turn.text}


def reply(completion: dict[str, Any]) -> Reply:
    """Its one block is the message to send back, with every field of the server's own, such as a thought signature."""
    choice, used = completion["choices"][0], completion.get("usage") or {}
    message = choice.get("message") or {}
    failure = Failure.REFUSAL if message.get("refusal") else failure_of(choice.get("finish_reason"))
    older_form = [{"function": message["function_call"]}] if message.get("function_call") else []
    calls: dict[str, ToolCall] = {}
    back = _to_send_back(message)
    for call in message.get("tool_calls") or older_form:
        function = call.get("function") or {}
        # Some servers leave ids out or repeat them. Nine letters and digits is the only form that Mistral takes.
        call_id = str(call["id"]) if call.get("id") and call["id"] not in calls else secrets.token_hex(5)[:9]
        calls[call_id] = made = ToolCall(call_id, str(function.get("name")), parsed(function.get("arguments")))
        # Servers parse the history's arguments again, and fail the request if they are no object.
        function = function | {"arguments": json.dumps(made.arguments if isinstance(made.arguments, dict) else {})}
        ours = {"id": call_id, "type": "function", "function": function}
        back.setdefault("tool_calls", []).append(_to_send_back(call) | ours)
    cached = (used.get("prompt_tokens_details") or {}).get("cached_tokens")
    usage = Usage(*(int(count or 0) for count in (used.get("prompt_tokens"), used.get("completion_tokens"), cached)))
    return Reply(_text(message.get("content") or ""), tuple(calls.values()), usage, failure, (back,))


def _to_send_back(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and key not in _NOT_FOR_REQUESTS}


def _text(content: str | list[dict[str, Any]]) -> str:
    """Mistral's reasoning models send a list of parts, of which some are thinking."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text" and not part.get("thought"))
