"""The Messages API: Claude, and the self-hosted servers that speak it."""

from typing import Any

import anthropic
from anthropic.types import Message

from supervisor.llm.access import Access
from supervisor.llm.apis.stop_reasons import failure_of
from supervisor.llm.call_forms import parsed
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply, Said, ToolCall, Usage
from twin.config.sections.model import ModelSettings

_CACHED = {"cache_control": {"type": "ephemeral"}}


class AnthropicApi:
    def __init__(self, settings: ModelSettings, access: Access) -> None:
        self._settings, self._access = settings, access
        url = access.url.removesuffix("/v1")  # the SDK adds it, and most servers' instructions include it
        # Retries and deadlines are ours, as each attempt must pass the budget.
        self._messages = anthropic.AsyncAnthropic(api_key=access.key, base_url=url, max_retries=0).messages

    async def reply(self, prompt: Prompt) -> Reply:
        messages = [_message(turn) for turn in prompt.turns]
        # One breakpoint keeps the tools and system prompt between cycles, the other the turns within one.
        messages[-1]["content"][-1] |= _CACHED
        request: dict[str, Any] = {"system": [{"type": "text", "text": prompt.system, **_CACHED}], "messages": messages}
        if prompt.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in prompt.tools
            ]
        try:
            settings = self._settings
            return _reply(await self._messages.create(model=settings.name, max_tokens=settings.max_tokens, **request))
        except anthropic.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after", "")
            raise self._access.refused(error.status_code, error.body, retry_after) from None
        except anthropic.APIConnectionError as error:
            raise self._access.unreachable(error.__cause__) from None
        except (anthropic.AnthropicError, AttributeError, TypeError, ValueError):
            raise ModelFailed(Failure.OUTAGE, f"what {self._access.url} sent is no Messages API reply") from None


def _message(turn: Said | Reply) -> dict[str, Any]:
    text = [{"type": "text", "text": turn.text}] if turn.text else []
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": list(turn.blocks) or text}
    results = [
        {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.failed}
        for result in turn.results
    ]
    return {"role": "user", "content": [*results, *text]}


def _reply(message: Message) -> Reply:
    blocks = [block for block in message.content if block.type != "text" or block.text.strip()]
    calls = tuple(
        ToolCall(str(each.id), str(each.name), parsed(each.input)) for each in blocks if each.type == "tool_use"
    )
    used = message.usage
    read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
    return Reply(
        "\n".join(block.text for block in blocks if block.type == "text"),
        calls,
        Usage(int(used.input_tokens) + read + written, int(used.output_tokens), read, written),
        failure_of(message.stop_reason),
        tuple(_to_send_back(block.to_dict(warnings=False)) for block in blocks),
    )


def _to_send_back(block: dict[str, Any]) -> dict[str, Any]:
    """A self-hosted server may send a call's input as text, but takes only an object back."""
    if block["type"] != "tool_use":
        return block
    return block | {"input": given if isinstance(given := parsed(block.get("input")), dict) else {}}
