"""The highs and lows between two publications. Above real time most scans are not published, and they would be lost."""

from collections.abc import Iterator

import numpy as np

from twin.compiled import Array
from twin.tags.declarations import Kind, Value
from twin.tags.table import TagTable


class Peaks:
    def __init__(self, table: TagTable) -> None:
        tags = [tag for tag in table.tags.values() if tag.field and tag.kind != Kind.TEXT]
        self._names = [tag.name for tag in tags]
        self._fields = np.array([table.place(tag.name) for tag in tags])
        self._rows: list[Array] = []
        self._times_us: list[int] = []

    def add(self, time_us: int, state: Array) -> None:
        """A scan that is not published."""
        self._rows.append(state.take(self._fields))
        self._times_us.append(time_us)

    def until(self, state: Array) -> Iterator[tuple[int, dict[str, Value]]]:
        """Each tag's highest and lowest value before `state` is published, oldest first.

        Only a value beyond both publications counts, so a tag that moves steadily has none.
        """
        last = state.take(self._fields)
        rows, times_us, self._rows, self._times_us = self._rows, self._times_us, [last], []
        if not times_us:
            return
        values = np.array([rows[0], last, *rows[1:]])  # of equal values, argmax picks the first
        found: list[dict[str, Value]] = [{} for _ in times_us]
        for extremes in (values.argmax(axis=0), values.argmin(axis=0)):
            columns = np.flatnonzero(extremes > 1)
            places = extremes[columns]
            for place, column, value in zip(
                *(of.tolist() for of in (places, columns, values[places, columns])), strict=True
            ):
                found[place - 2][self._names[column]] = value
        yield from ((time_us, peaks) for time_us, peaks in zip(times_us, found, strict=True) if peaks)
