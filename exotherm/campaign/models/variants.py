"""The model's policies by name: `model-first`, or `model-first+model=ID+prompt=FILE` to set either for that policy."""

import re
from dataclasses import dataclass
from pathlib import Path

from twin.errors import UserError, choose

UNGATED, FIRST, RETRY, WITH_PLANNER = PROPOSERS = ("model-ungated", "model-first", "model-retry", "model-planner")
DIAGNOSER, RAW_DIAGNOSER = DIAGNOSERS = ("model-diagnoser", "model-diagnoser-raw")

_OPTION = re.compile(r"\+(\w+)=")


@dataclass(frozen=True)
class Variant:
    kind: str
    model: str | None = None
    prompt: str | None = None

    def __str__(self) -> str:
        return self.kind + "".join(f"+{key}={value}" for key in ("model", "prompt") if (value := getattr(self, key)))

    @property
    def changes(self) -> dict[str, object]:
        """To the `model` settings."""
        given = {"name": self.model, "prompt_file": self.prompt and Path(self.prompt)}
        return {key: value for key, value in given.items() if value}


def variant_of(policy: str) -> Variant | None:
    """None for any other policy, such as a user's model_policy:Class."""
    head, *parts = _OPTION.split(policy.strip())
    if ":" in head or not head.lower().startswith("model"):
        return None
    kind = choose(head.replace("_", "-"), (*PROPOSERS, *DIAGNOSERS), "policy")
    options = {
        choose(key, ("model", "prompt"), "policy option"): v for key, v in zip(parts[::2], parts[1::2], strict=True)
    }
    if not all(options.values()):
        raise UserError(f"policy {policy[:100]!r}: write {kind}+model=ID+prompt=FILE, or leave either out.")
    return Variant(kind, **options)
