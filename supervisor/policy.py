"""What it takes to be a supervisor: measurements in, setpoints out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from twin.measurements import Measurements


@dataclass(frozen=True)
class Decision:
    setpoints: Mapping[str, float]
    reason: str = ""


class Policy(Protocol):
    """Built as `Policy(plant)`, with the plant's parameters, once for each run."""

    def decide(self, measurements: Measurements) -> Decision | None:
        """Called once each plant second. None leaves the setpoints as they are."""
