"""A log once it has been read: each tag's samples, in the plant's own units."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    """`times_s` rises, and counts from the log's start. A value is NaN where it was Bad."""

    times_s: Array
    values: Array

    def at(self, times_s: Array) -> Array:
        """The values in force, as a log of changes means them. NaN before the first."""
        rows = np.searchsorted(self.times_s, times_s + 1e-9, "right") - 1
        return np.where(rows >= 0, self.values[rows], np.nan)


@dataclass(frozen=True)
class Log:
    """`start` is None if the log counts only elapsed time. `account` says what was read, and what was left out."""

    name: str
    start: datetime | None
    series: dict[str, Series]
    account: list[str]

    @property
    def duration_s(self) -> float:
        return max(float(each.times_s[-1]) for each in self.series.values())
