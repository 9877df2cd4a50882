"""All that a supervisor is told about the plant, live or offline."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twin.tags.table import TagTable


@dataclass(frozen=True)
class Measurements:
    """The scans of one plant second, oldest first: a row per scan, a column per measured tag, NaN where Bad."""

    columns: Mapping[str, int]
    scans: NDArray[np.float64]

    def __getitem__(self, tag: str) -> float:
        """The newest value."""
        return float(self.scans[-1, self.columns[tag]])

    @property
    def time_s(self) -> float:
        return self["Sim.Time"]

    def series(self, tag: str) -> NDArray[np.float64]:
        return self.scans[:, self.columns[tag]]

    def to_bytes(self) -> bytes:
        return self.scans.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, packed: bytes, columns: Mapping[str, int]) -> "Measurements":
        return cls(columns, np.frombuffer(packed, "<f8").reshape(-1, len(columns)).copy())


def measured_columns(table: TagTable) -> dict[str, int]:
    return {tag.name: column for column, tag in enumerate(table.measured)}
