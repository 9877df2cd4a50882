"""A conversation, in terms that belong to no vendor."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Protocol


class Failure(StrEnum):
    TIMEOUT = "timeout"
    REFUSAL = "refusal"
    TRUNCATION = "truncation"
    MALFORMED = "malformed call"
    OUTAGE = "outage"
    REJECTED = "request rejected"
    BUDGET = "budget spent"
    CIRCUIT_OPEN = "circuit open"
    ENDLESS = "no answer"


class ModelFailed(Exception):
    """`retry_after_s` is None unless the same call might work later. `free` means that it surely cost nothing."""

    def __init__(self, failure: Failure, detail: str, retry_after_s: float | None = None, free: bool = False) -> None:
        super().__init__(f"{failure}: {detail}")
        self.failure, self.detail, self.retry_after_s, self.free = failure, detail, retry_after_s, free


@dataclass(frozen=True)
class Usage:
    """`input` counts the cached tokens too."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is whatever the model sent, which need not even be an object."""

    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Said:
    """The user's turn: the results of the calls before it, then any text."""

    text: str = ""
    results: tuple[ToolResult, ...] = ()


@dataclass(frozen=True)
class Reply:
    """The model's turn. `blocks` is the vendor's own form, which must go back untouched for thinking to stay valid."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    failure: Failure | None = None
    blocks: tuple[Mapping[str, Any], ...] = ()
    latency_s: float = 0.0
    cost_usd: float = 0.0

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Reply":
        parts = {
            "calls": tuple(ToolCall(**call) for call in fields["calls"]),
            "usage": Usage(**fields["usage"]),
            "failure": fields["failure"] and Failure(fields["failure"]),
            "blocks": tuple(fields["blocks"]),
        }
        return cls(**{**fields, **parts})


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class Prompt:
    system: str
    turns: Sequence[Said | Reply]
    tools: Sequence[ToolSpec] = ()

    def content(self) -> dict[str, Any]:
        """What the model is shown, fit for JSON."""
        turns = [
            asdict(turn) if isinstance(turn, Said) else [turn.text, [*map(asdict, turn.calls)], turn.blocks]
            for turn in self.turns
        ]
        return {"system": self.system, "tools": [*map(asdict, self.tools)], "turns": turns}


class Responder(Protocol):
    async def reply(self, prompt: Prompt) -> Reply:
        """One call. Raises `ModelFailed`."""
