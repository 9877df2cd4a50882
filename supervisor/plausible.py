"""What perception hands to planning: a sample of the plants that could be out there."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from twin.compiled import Array
from twin.description.plant import Plant
from twin.measurements import Measurements


@dataclass(frozen=True)
class Growth:
    """One part of the slope in a state's `field`, for each plant, and for how long it is known to go on."""

    field: str
    per_min: Array
    lasts_s: float


@dataclass(frozen=True)
class Plausible:
    """`states` has a row per plant, and all are equally likely.

    They are in the layout of `plant`, whose equations can hold what has been learned. None is the plant as described.
    """

    time_s: float
    states: Array
    growth: tuple[Growth, ...]
    measurements: Measurements | None = None
    plant: Plant | None = None

    @property
    def growth_is_a_guess(self) -> bool:
        """Most of the plants have a growing fault, and they still disagree on which, or on how fast."""
        slopes = [part.per_min for part in self.growth if part.lasts_s == math.inf]
        growing = sum((slope != 0 for slope in slopes), 0 * self.states[:, 0]) > 0
        return bool(growing.mean() > 0.5) and not any(slope.std() < 0.15 * abs(slope.mean()) for slope in slopes)


class Trust(Enum):
    SETTLED = auto()
    MEETING = auto()  # its first seconds on a running plant, in which it has little but its prior
    JOINING = auto()  # it has only just met the plant, so a doubt is mostly its own ignorance
    LEARNING = auto()  # it has just started, or started again: good enough to retreat on, not to advance
    LOST = auto()  # nothing fits the measurements, or they come too seldom


class Belief(Protocol):
    @property
    def trust(self) -> Trust: ...

    def plausible(self, count: int) -> Plausible | None:
        """None while the plant is beyond what can be followed."""

    @property
    def news(self) -> Hashable:
        """Changes whenever the picture changes in kind, so that a plan is reviewed at once."""
