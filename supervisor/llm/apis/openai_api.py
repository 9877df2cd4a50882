"""OpenAI's protocol: Chat Completions, which most servers speak, or the Responses API for a model that needs it."""

import re
from typing import Any

import openai

from supervisor.llm.access import Access
from supervisor.llm.apis import openai_chat, openai_responses
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply
from twin.config.sections.model import ModelSettings

# From this version on, Chat Completions refuses tools unless reasoning is switched off.
_FIRST_GPT_ON_RESPONSES = (5, 6)
_NO_SUCH_PATH = (404, 405, 501)


class OpenAiApi:
    def __init__(self, settings: ModelSettings, access: Access) -> None:
        self._settings, self._access = settings, access
        client = openai.AsyncOpenAI(api_key=access.key, base_url=access.url, max_retries=0)
        self._completions, self._responses = client.chat.completions, client.responses
        version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", settings.name)
        self._use_responses = bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_GPT_ON_RESPONSES)
        self._has_responses, self._reasons = True, False

    async def reply(self, prompt: Prompt) -> Reply:
        try:
            return await self._by_either_api(prompt)
        except openai.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after", "")
            raise self._access.refused(error.status_code, error.body, retry_after) from None
        except openai.APIConnectionError as error:
            raise self._access.unreachable(error.__cause__) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError, LookupError):
            raise ModelFailed(Failure.OUTAGE, f"what {self._access.url} sent is no reply of OpenAI's API") from None

    async def _by_either_api(self, prompt: Prompt) -> Reply:
        """A gateway may hide the model behind another name, or offer only Chat Completions. Its refusal tells."""
        if not self._use_responses:
            try:
                return await self._chat(prompt)
            except openai.APIStatusError as error:
                if "v1/responses" not in str(error.body):
                    raise
                self._use_responses = True
        if self._has_responses:
            try:
                return await self._respond(prompt)
            except openai.APIStatusError as error:
                if error.status_code not in _NO_SUCH_PATH or error.code == "model_not_found":
                    raise
                self._has_responses = False
        return await self._chat(prompt, reasoning_effort="none")

    async def _chat(self, prompt: Prompt, **more: Any) -> Reply:
        # OpenAI's own models insist on the newer name, which some servers ignore.
        limit = "max_tokens" if self._access.self_hosted and not self._use_responses else "max_completion_tokens"
        request: dict[str, Any] = openai_chat.request(prompt, self._reasons) | {limit: self._settings.max_tokens} | more
        completion = await self._completions.create(model=self._settings.name, **request)
        reply = openai_chat.reply(completion.to_dict(warnings=False))
        self._reasons |= "reasoning_content" in reply.blocks[0]
        return reply

    async def _respond(self, prompt: Prompt) -> Reply:
        request = openai_responses.request(prompt)
        response = await self._responses.create(
            model=self._settings.name, max_output_tokens=self._settings.max_tokens, **request
        )
        return openai_responses.reply(response.to_dict(warnings=False))
