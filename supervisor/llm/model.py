"""A model that is safe to depend on: each call passes the circuit breaker and the budget, and is retried a little."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from supervisor.llm.access import Access
from supervisor.llm.budget import Budget, Prices
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply, Responder
from supervisor.llm.text_calls import TextCalls
from twin.config.sections.model import ModelSettings
from twin.errors import UserError

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 15.0
_LONGEST_BREAK_S = 3600.0


class Breaker:
    """Opens after failures in a row. After its pause it lets one call through, and doubles the pause if that fails."""

    def __init__(self, most_failures: int, pause_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._most, self._pause_s, self._clock = most_failures, pause_s, clock
        self._failures, self._open_until, self._cause = 0, 0.0, ""

    def admit(self) -> None:
        if self._failures < self._most:
            return
        if (left_s := self._open_until - self._clock()) > 0:
            detail = f"no calls for {left_s:.0f} s, after {self._failures} failures ({self._cause})"
            raise ModelFailed(Failure.CIRCUIT_OPEN, detail, free=True)
        self._open()

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, cause: str) -> None:
        self._failures, self._cause = self._failures + 1, cause
        if self._failures >= self._most:
            self._open()

    def _open(self) -> None:
        doublings = min(self._failures - self._most, 20)
        self._open_until = self._clock() + min(self._pause_s * 2**doublings, _LONGEST_BREAK_S)


@dataclass
class Tally:
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    latency_s: float = 0.0


class Model:
    def __init__(self, settings: ModelSettings, access: Access, budget_path: Path) -> None:
        self.settings, self.access, self.tally = settings, access, Tally()
        self.prices = Prices(settings, access.self_hosted)
        self.budget = Budget(budget_path, settings.monthly_budget_usd)
        self._breaker = Breaker(settings.breaker_failures, settings.breaker_s)
        self._api = TextCalls(_open_api(settings, access), native=settings.tool_calls == "native")

    async def reply(self, prompt: Prompt) -> Reply:
        """The caller sets the deadline, by cancelling."""
        self._breaker.admit()
        started = time.monotonic()
        try:
            reply = await self._with_retries(prompt)
        except asyncio.CancelledError:
            self._breaker.failed(Failure.TIMEOUT)
            raise
        except ModelFailed as error:
            if error.failure != Failure.BUDGET:
                self._breaker.failed(str(error))
            raise
        finally:
            self.tally.latency_s = time.monotonic() - started
        self._breaker.succeeded()
        return replace(reply, latency_s=round(self.tally.latency_s, 3))

    async def _with_retries(self, prompt: Prompt) -> Reply:
        for attempt in range(self.settings.retries):
            try:
                return await self._paid(prompt)
            except ModelFailed as error:
                if error.retry_after_s is None or error.retry_after_s > _LONGEST_RETRY_S:
                    raise
                backoff_s = min(_FIRST_RETRY_S * 2**attempt, _LONGEST_RETRY_S) * random.uniform(0.75, 1)
                await asyncio.sleep(max(error.retry_after_s, backoff_s))
        return await self._paid(prompt)

    async def _paid(self, prompt: Prompt) -> Reply:
        """A call that is abandoned, or reports no usage, may be billed all the same. It counts at its worst case."""
        cost_usd = self.prices.at_most(prompt)
        settle = self.budget.reserve(cost_usd)
        self.tally.calls += 1
        try:
            reply = await self._api.reply(prompt)
            usage = reply.usage
            if usage.input >= usage.cache_read + usage.cache_write and usage.input > 0 <= usage.output:
                cost_usd = self.prices.of(usage)
                self.tally.input_tokens += usage.input
                self.tally.cached_tokens += usage.cache_read
            return replace(reply, cost_usd=cost_usd)
        except ModelFailed as error:
            cost_usd = 0.0 if error.free else cost_usd
            raise
        finally:
            settle(cost_usd)


def _open_api(settings: ModelSettings, access: Access) -> Responder:
    """Importing an SDK takes seconds, so do this before anything waits on the event loop."""
    if settings.protocol == "anthropic":
        from supervisor.llm.apis.anthropic_api import AnthropicApi

        return AnthropicApi(settings, access)
    try:
        from supervisor.llm.apis.openai_api import OpenAiApi
    except ModuleNotFoundError:
        raise UserError("model.protocol is openai, which needs: pip install 'exotherm[openai]'") from None
    return OpenAiApi(settings, access)
