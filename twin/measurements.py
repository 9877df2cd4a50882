"""All that a supervisor is told about the plant, live or offline."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twin.tags.table import TagTable


@dataclass(frozen=True)
class Measurements:
    """The scans of one plant second, oldest first: a row per scan, a column per measured tag, NaN where Bad.

    A log or a real plant may have fewer rows, and be `lacking` some tags. Those have no column, and read as Bad.
    """

    columns: Mapping[str, int]
    scans: NDArray[np.float64]
    lacking: Collection[str] = ()

    def __getitem__(self, tag: str) -> float:
        """The newest value."""
        return math.nan if tag in self.lacking else float(self.scans[-1, self.columns[tag]])

    @property
    def time_s(self) -> float:
        return self["Sim.Time"]

    def newest(self, tags: Collection[str]) -> NDArray[np.float64]:
        """A copy of the last row, with a place for each of the plant's measured `tags`, lacking or not."""
        return np.array([self[tag] for tag in tags]) if self.lacking else self.scans[-1].copy()

    def series(self, tag: str) -> NDArray[np.float64]:
        return np.full(len(self.scans), math.nan) if tag in self.lacking else self.scans[:, self.columns[tag]]

    def to_bytes(self) -> bytes:
        return self.scans.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, packed: bytes, columns: Mapping[str, int], lacking: Collection[str] = ()) -> "Measurements":
        return cls(columns, np.frombuffer(packed, "<f8").reshape(-1, len(columns)).copy(), lacking)


def measured_columns(table: TagTable, lacking: Collection[str] = ()) -> dict[str, int]:
    names = (tag.name for tag in table.measured if tag.name not in lacking)
    return {name: column for column, name in enumerate(names)}
