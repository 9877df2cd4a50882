"""Finds the signals in a table, whether it has a column for each tag or a row for each value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exotherm.logs import cells
from exotherm.logs.log import Array
from exotherm.logs.mapping import LogMap
from exotherm.logs.sheets import Sheet
from exotherm.logs.time_columns import TIME_HEADERS, TimeColumns
from twin.tags.declarations import Mode

# Plain headers, best first.
_TAG = ("tagname", "tag", "name", "item", "itemid", "point", "pointname", "variable", "varname", "signal", "nodeid")
_SOURCE = ("tagpath", "path", "field", "measurement", "channel", "sensor")
_VALUE = ("value", "val", "varvalue", "wert", "reading", "vvalue")
_QUALITY = ("qualitystring", "qualitytext", "statuscode", "qualitydetail", "quality", "status", "qualität", "q")
_UNIT = ("unit", "units", "engunits", "engineeringunits", "eu", "uom", "einheit")
HEADERS = (*TIME_HEADERS, *_TAG, *_SOURCE, *_VALUE, *_QUALITY, *_UNIT)

_VALUE_SUFFIX = re.compile(r"(?i)[ ._/]value ?y?$")
_WORDS = {"true": 1, "false": 0, "on": 1, "off": 0, "manual": 0} | {mode.name.lower(): int(mode) for mode in Mode}


@dataclass(frozen=True)
class Signal:
    """`samples` gives its times and values, and may be called once."""

    name: str
    header: str
    unit: str
    kind: str
    samples: Callable[[], tuple[Array, Array]]


class Table:
    def __init__(self, sheet: Sheet, answers: LogMap) -> None:
        self.sheet, self._answers = sheet, answers
        self._tag, self._value = sheet.find((*_TAG, *_SOURCE)), sheet.find(_VALUE)
        self.is_long = self._tag is not None and self._value is not None
        self.times = TimeColumns(sheet, answers, may_repeat=not self.is_long)
        # `exotherm export` writes the plant's own tags in their own units, and repeats a value that still holds.
        self.is_ours = "Sim.Time" in sheet.headers or (
            sheet.headers[0] == "time"
            and bool(re.fullmatch(r".*\d\.\d{6}(Z|\+00:00)", next(iter(sheet.sample(0)), "")))
        )

    def signals(self, wanted: Callable[[str, str], bool]) -> Iterator[Signal]:
        """Every signal is listed, but only those whose name or header is `wanted` are read."""
        yield from self._by_rows() if self.is_long else self._by_columns(wanted)

    def _read(self, numeric: list[int], text: list[int | None]) -> tuple[dict[int, Any], bool]:
        """Those columns and the times', and whether their numbers have a decimal comma."""
        sample = (cell for column in (*numeric, *self.times.numeric) for cell in self.sheet.sample(column))
        comma = cells.has_decimal_comma(sample, self._answers)
        return self.sheet.read(numeric, [*self.times.all, *(c for c in text if c is not None)], comma), comma

    def _qualities(self, others: list[int]) -> dict[int, int]:
        """For each column of values that has one, its column of qualities."""
        names, qualities = self.sheet.plain_names, dict[int, int]()
        for column in others:
            for suffix in (word for word in _QUALITY if names[column].endswith(word)):
                stem = names[column].removesuffix(suffix)
                owners = [c for c in others if names[c] in (stem, f"{stem}value")] if stem else [column - 1]
                qualities |= dict.fromkeys(owners[:1], column)
        shared = [column for column in others if names[column] in _QUALITY]
        return dict.fromkeys(others, shared[0]) | qualities if len(shared) == 1 else qualities

    def _by_columns(self, wanted: Callable[[str, str], bool]) -> Iterator[Signal]:
        sheet, headers, timing = self.sheet, self.sheet.headers, self.times.all
        # A tag's name may stand over its times, with nothing over its values.
        heads = {c: c - (not headers[c] and c - 1 in timing) for c in range(len(headers)) if c not in timing}
        others = [column for column, head in heads.items() if headers[head]]
        qualities = self._qualities(others)
        names = {c: _VALUE_SUFFIX.sub("", sheet.name(heads[c])) for c in others if c not in qualities.values()}
        taken = [column for column, name in names.items() if wanted(name, headers[heads[column]])]
        columns, comma = self._read(taken, [qualities.get(column) for column in taken])
        times, kind = self.times.read(columns, comma)

        def samples(column: int) -> tuple[Array, Array]:
            seconds = times[self.times.group_of(column)]
            values, filled = cells.numbers(columns.pop(column), comma, _WORDS)
            if column in qualities:
                good = cells.is_good(columns[qualities[column]], self._answers, headers[qualities[column]])
                values, filled = np.where(good, values, np.nan), None if filled is None else filled | ~good
            # Elsewhere an empty cell means that nothing was logged then, but in our own files it means Bad.
            return (seconds, values) if filled is None or self.is_ours else (seconds[filled], values[filled])

        for column, name in names.items():
            unit = sheet.unit(column) or sheet.unit(heads[column])
            yield Signal(name, headers[heads[column]], unit, kind, partial(samples, column))

    def _by_rows(self) -> Iterator[Signal]:
        sheet, tag, value = self.sheet, self._tag, self._value
        assert tag is not None
        assert value is not None
        quality, unit = sheet.find(_QUALITY), sheet.find(_UNIT)
        # InfluxDB names a series by its measurement and its field, either of which may be the tag.
        prefix = sheet.find(("measurement",)) if sheet.plain_names[tag] == "field" else None
        columns, comma = self._read([value], [tag, prefix, quality, unit])
        (seconds,), kind = self.times.read(columns, comma)
        values = cells.numbers(columns.pop(value), comma, _WORDS)[0]
        if quality is not None:
            values = np.where(
                cells.is_good(columns.pop(quality), self._answers, sheet.headers[quality]), values, np.nan
            )
        if prefix is not None:
            columns[tag] = cells.joined(columns.pop(prefix), columns[tag], "/")
        names, which = cells.distinct(columns.pop(tag))
        units, unit_rows = ([""], np.zeros_like(which)) if unit is None else cells.distinct(columns.pop(unit))

        def samples(rows: NDArray[np.intp]) -> tuple[Array, Array]:
            return seconds[rows], values[rows]

        order = np.argsort(which, kind="stable")
        for name, rows in zip(names, np.split(order, np.cumsum(np.bincount(which))[:-1]), strict=False):
            if name and not np.isnan(seconds[rows]).all():
                # A tag whose unit changes on the way is two signals.
                stated = {units[code]: code for code in np.unique(unit_rows[rows]) if units[code]}
                for text in stated or [sheet.unit(value)]:
                    part = rows[unit_rows[rows] == stated[text]] if len(stated) > 1 else rows
                    yield Signal(_VALUE_SUFFIX.sub("", name), name, text, kind, partial(samples, part))
