"""Settings of the language model."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator

from twin.config.documents import Section
from twin.config.sections.history import plain_url


def is_model_variable(name: str) -> bool:
    """Whether an environment variable is a model vendor's, which no process but the supervisor should inherit."""
    return name.upper().startswith(("ANTHROPIC_", "OPENAI_"))


class PanelSettings(Section):
    always: bool = Field(False, description="Put every proposal of a model or an agent before the panel")
    max_rounds: int = Field(2, ge=1, le=10, description="Turns of each role")
    max_usd: float = Field(0.25, ge=0, description="What one discussion may cost")
    deadline_s: float = Field(120.0, gt=0, le=3600, description="How long one discussion may last, pauses included")


class ModelSettings(Section):
    name: str = Field("claude-sonnet-5-6", min_length=1, max_length=200, description="The model's id")
    protocol: Literal["anthropic", "openai"] = Field("anthropic", description="The API that the model is served by")
    base_url: str | None = Field(None, description="A self-hosted model's address")
    api_key: SecretStr | None = Field(None, description="The key for `base_url`, which never gets a vendor's key")
    tool_calls: Literal["native", "text"] = Field("native", description="`text` for a model without tool calls")
    prompt_file: Path | None = Field(None, description="Replaces the bundled system prompt")
    max_tokens: int = Field(4096, ge=16, le=20_000, description="The longest reply, thinking included")
    deadline_s: float = Field(60.0, gt=0, le=600, description="How long one review or answer may wait for the model")
    max_turns: int = Field(10, ge=1, le=50, description="Calls in one review or answer")
    retries: int = Field(2, ge=0, le=10, description="Repeats of a call after an outage or a rate limit")
    proposal_retries: int = Field(2, ge=0, le=10, description="Further proposals after a refused one")
    breaker_failures: int = Field(3, ge=1, le=100, description="Failures in a row after which calls stop for a while")
    breaker_s: float = Field(60.0, gt=0, le=3600, description="How long they stop; it doubles while failures last")
    review_interval_s: float = Field(900.0, ge=0, le=604_800, description="Wall time between reviews; 0 for none")
    review_on_alarm: bool = Field(True, description="Review on each new alarm too")
    monthly_budget_usd: float = Field(5.0, ge=0, description="No call is made that could exceed it")
    input_usd_per_mtok: float | None = Field(None, ge=0, description="Replaces the listed price of input")
    output_usd_per_mtok: float | None = Field(None, ge=0, description="Replaces the listed price of output")
    panel: PanelSettings = Field(default_factory=PanelSettings)

    @field_validator("protocol", "tool_calls", mode="before")
    @classmethod
    def _any_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("base_url")
    @classmethod
    def _plain_http(cls, url: str | None) -> str | None:
        return None if url is None else plain_url(url, "http://localhost:11434", "model.api_key")
