"""Every response is kept, so that no prompt is paid for twice and a campaign can be scored again with no model."""

import asyncio
import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from exotherm.campaign.models.variants import Variant
from supervisor.assistant.instructions import system_prompt
from supervisor.llm.access import find_access, why_no_model
from supervisor.llm.messages import Failure, ModelFailed, Prompt, Reply
from supervisor.llm.model import Model
from twin.config.secrets import write_private
from twin.config.sections.model import ModelSettings
from twin.description.plant import Plant
from twin.errors import UserError

FORMAT_VERSION = 1

_SHAPE_A_REPLY = {"name", "protocol", "base_url", "tool_calls", "max_tokens", "deadline_s"}


class Uncached(Exception):
    """The run needs a call, and may not spend."""


@dataclass(frozen=True)
class Allowance:
    """What the user agreed to spend, counted in a file that the workers share."""

    usd: float
    ledger: Path


@dataclass(frozen=True)
class Setup:
    """One policy's model. Without an `allowance`, only the responses in `folder` can be had."""

    kind: str
    settings: ModelSettings
    system: str
    folder: Path
    allowance: Allowance | None = None

    @classmethod
    def of(cls, variant: Variant, settings: ModelSettings, plant: Plant, folder: Path) -> "Setup":
        own = settings.model_copy(update=variant.changes)
        return cls(variant.kind, own, system_prompt(plant, own.prompt_file), folder)

    @property
    def identity(self) -> str:
        """All that could change a result."""
        shaping = _SHAPE_A_REPLY | {"max_turns", "proposal_retries"}
        return self.settings.model_dump_json(include=shaping) + self.system


class Responses:
    """For one run, and one event loop."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._model = cache(self._connect)
        self.calls, self.cost_usd, self.latency_s = 0, 0.0, 0.0

    def tally(self) -> dict[str, float]:
        """What the responses cost when they were made, whether or not that was now."""
        return {"calls": self.calls, "cost_usd": round(self.cost_usd, 6), "latency_s": round(self.latency_s, 3)}

    async def reply(self, prompt: Prompt) -> Reply:
        asked = json.dumps([self._setup.settings.model_dump(include=_SHAPE_A_REPLY), prompt.content()], sort_keys=True)
        path = self._setup.folder / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.json"
        if (reply := _read(path)) is None:
            if self._setup.allowance is None:
                raise Uncached
            # Variants share their first prompts, and must all get the one answer that is kept.
            with FileLock(self._setup.allowance.ledger.with_name(f"{path.stem}.lock")):
                if (reply := _read(path)) is None:
                    content = {"version": FORMAT_VERSION, "reply": asdict(await self._call(prompt))}
                    write_private(path, json.dumps(content | {"model": self._setup.settings.name}).encode())
            return await self.reply(prompt)
        self.calls += 1
        self.cost_usd += reply.cost_usd
        self.latency_s += reply.latency_s
        return reply

    async def _call(self, prompt: Prompt) -> Reply:
        """A timeout counts against the model. An outage does not, and stops the campaign instead."""
        model, deadline_s = self._model(), self._setup.settings.deadline_s
        try:
            async with asyncio.timeout(deadline_s):
                return await model.reply(prompt)
        except TimeoutError:
            self._model.cache_clear()  # resets the circuit breaker, since a timeout is not an outage
            return Reply(failure=Failure.TIMEOUT, latency_s=deadline_s, cost_usd=model.prices.at_most(prompt))
        except ModelFailed as failure:
            why = "the agreed sum is spent (see --max-usd)" if failure.failure == Failure.BUDGET else str(failure)
            raise UserError(f"{model.settings.name}: {why}. The same command goes on from here.") from None

    def _connect(self) -> Model:
        settings, allowance = self._setup.settings, self._setup.allowance
        assert allowance is not None
        if (access := find_access(settings)) is None:
            raise UserError(f"{why_no_model(settings)}.")
        return Model(settings.model_copy(update={"monthly_budget_usd": allowance.usd}), access, allowance.ledger)


def _read(path: Path) -> Reply | None:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > FORMAT_VERSION:
            raise UserError(f"{path} has format {content['version']}, which needs a newer Exotherm.")
        return Reply.from_json(content["reply"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
