"""The recent measurements, one row a plant second, and their summary."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from supervisor.assistant.catalogue import TREND_MINUTES
from twin.compiled import Array
from twin.errors import UserError, suggest
from twin.measurements import Measurements

_POINTS = 12


def rounded(value: Any) -> Any:
    """Five digits, as more would cost tokens and say nothing. A Bad value is None."""
    if isinstance(value, dict):
        return {name: rounded(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(each) for each in value]
    if isinstance(value, float):
        return (float(f"{value:.5g}") if abs(value) < 1e4 else round(value)) if np.isfinite(value) else None
    return value


class Trends:
    def __init__(self) -> None:
        self._rows: deque[Array] = deque(maxlen=TREND_MINUTES * 60)
        self._columns: Mapping[str, int] = {}

    def add(self, measurements: Measurements) -> None:
        self._columns = measurements.columns
        self._rows.append(measurements.scans[-1].copy())

    def summary(self, tag: str, minutes: float) -> dict[str, Any]:
        if tag not in self._columns:
            raise UserError(f"{tag} has no trend. {suggest(tag, self._columns, most=100)}")
        rows = np.array(self._rows)
        times = rows[:, self._columns["Sim.Time"]]
        recent = times > times[-1] - minutes * 60
        return summarise(times[recent], rows[recent, self._columns[tag]])


def summarise(times_s: Array, values: Array) -> dict[str, Any]:
    good = ~np.isnan(values)
    summary: dict[str, Any] = {"from_s": times_s[0], "to_s": times_s[-1], "bad_quality_share": 1 - good.mean()}
    if good.any():
        times_s, values = times_s[good], values[good]
        centred = (times_s - times_s.mean()) / 60
        slope = round(float(centred @ (values - values.mean()) / (centred @ centred or 1)), 9)
        parts = np.array_split(np.arange(len(values)), min(_POINTS, len(values)))
        summary |= {
            "first": values[0],
            "last": values[-1],
            "minimum": values.min(),
            "maximum": values.max(),
            "mean": values.mean(),
            "slope_per_min": slope,
            "scatter_about_slope": round(float((values - slope * centred).std()), 9),
            "unchanged_for_s": times_s[-1] - times_s[np.flatnonzero(np.diff(values, prepend=np.nan))[-1]],
            "means_by_time_s": [(round(times_s[part].mean()), values[part].mean()) for part in parts],
        }
    return dict(rounded(summary))
