"""The Responses API's requests and replies. OpenAI's current models take tools and reason only here."""

from collections.abc import Iterator, Mapping
from typing import Any

from supervisor.llm.apis.stop_reasons import failure_of
from supervisor.llm.call_forms import parsed
from supervisor.llm.messages import Failure, Prompt, Reply, Said, ToolCall, Usage


def request(prompt: Prompt) -> dict[str, Any]:
    """OpenAI is asked to store nothing, so the reasoning travels with the conversation, encrypted."""
    tools = [
        # Its strict mode would make every argument required.
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
        for t in prompt.tools
    ]
    items = [item for turn in prompt.turns for item in _items(turn)]
    stateless = {"store": False, "include": ["reasoning.encrypted_content"]}
    return {"instructions": prompt.system, "input": items} | stateless | ({"tools": tools} if tools else {})


def _items(turn: Said | Reply) -> Iterator[Mapping[str, Any]]:
    if isinstance(turn, Reply):
        yield from turn.blocks or [{"role": "assistant", "content": turn.text}]
        return
    yield from ({"type": "function_call_output", "call_id": each.call_id, "output": each.text} for each in turn.results)
    if turn.text:
        yield {"role": "user", "content": turn.text}


def reply(response: dict[str, Any]) -> Reply:
    items, used = response["output"], response.get("usage") or {}
    messages = [item for item in items if item["type"] == "message"]
    final = [message for message in messages if message.get("phase") != "commentary"] or messages
    parts = [part for message in final for part in message["content"]]
    failure = failure_of(f"{(response.get('incomplete_details') or {}).get('reason')} {response.get('status')}")
    cached = (used.get("input_tokens_details") or {}).get("cached_tokens")
    return Reply(
        "\n".join(part["text"] for part in parts if part["type"] == "output_text"),
        tuple(
            ToolCall(str(item["call_id"]), str(item["name"]), parsed(item["arguments"]))
            for item in items
            if item["type"] == "function_call"
        ),
        Usage(*(int(count or 0) for count in (used.get("input_tokens"), used.get("output_tokens"), cached))),
        Failure.REFUSAL if any(part["type"] == "refusal" for part in parts) else failure,
        tuple({key: value for key, value in item.items() if value is not None} for item in items),
    )
