"""OpenAI's Chat Completions API, which most self-hosted servers speak."""

import json
from collections.abc import Iterator
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from supervisor.llm.access import Access
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply, Said, ToolCall, Usage
from twin.config.model import ModelSettings

_FAILURES = {"length": Failure.TRUNCATION, "content_filter": Failure.REFUSAL}


class OpenAiApi:
    def __init__(self, settings: ModelSettings, access: Access) -> None:
        self._access = access
        self._completions = openai.AsyncOpenAI(api_key=access.key, base_url=access.url, max_retries=0).chat.completions
        # OpenAI's own models insist on the newer name, which some servers ignore.
        limit = "max_tokens" if access.self_hosted else "max_completion_tokens"
        self._fixed: dict[str, Any] = {"model": settings.name, limit: settings.max_tokens}

    async def reply(self, prompt: Prompt) -> Reply:
        turns = [message for turn in prompt.turns for message in _messages(turn)]
        request: dict[str, Any] = self._fixed | {"messages": [{"role": "system", "content": prompt.system}, *turns]}
        if prompt.tools:
            functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools)
            request["tools"] = [{"type": "function", "function": function} for function in functions]
        try:
            return _reply(await self._completions.create(**request))
        except openai.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after", "")
            raise self._access.refused(error.status_code, error.body, retry_after) from None
        except openai.APIConnectionError as error:
            raise self._access.unreachable(error.__cause__) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError, IndexError):
            raise ModelFailed(Failure.OUTAGE, f"what {self._access.url} sent is no chat completion") from None


def _messages(turn: Said | Reply) -> Iterator[dict[str, Any]]:
    if isinstance(turn, Reply):
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _text(call.arguments)}}
            for call in turn.calls
        ]
        yield {"role": "assistant", "content": turn.text} | ({"tool_calls": calls} if calls else {})
        return
    yield from ({"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in turn.results)
    if turn.text:
        yield {"role": "user", "content": turn.text}


def _text(arguments: Any) -> str:
    """Servers parse the history's arguments again, and fail the request if they are no object."""
    return json.dumps(arguments if isinstance(arguments, dict) else {})


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def _reply(completion: ChatCompletion) -> Reply:
    choice, used = completion.choices[0], completion.usage
    failure = Failure.REFUSAL if choice.message.refusal else _FAILURES.get(choice.finish_reason)
    calls = tuple(
        ToolCall(str(call.id), str(call.function.name), _parsed(call.function.arguments))
        for call in choice.message.tool_calls or ()
        if call.type == "function" and not failure
    )
    usage = Usage()
    if used:
        cached = used.prompt_tokens_details.cached_tokens if used.prompt_tokens_details else 0
        usage = Usage(int(used.prompt_tokens), int(used.completion_tokens), cached or 0)
    return Reply((choice.message.content or "").strip(), calls, usage, failure)
