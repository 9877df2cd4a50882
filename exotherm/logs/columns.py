"""Finds the signals in a table, whether it has a column for each tag or a row for each value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exotherm.logs import cells
from exotherm.logs.log import Array
from exotherm.logs.mapping import LogMap, Question, plain
from exotherm.logs.sheets import Sheet
from exotherm.logs.times import read_times, without_strays
from twin.tags.declarations import Mode

# Plain headers, best first.
TIME = (
    "simtime",
    "timestamp",
    "datetime",
    "time",
    "sourcetimestamp",
    "zeitstempel",
    "zeit",
    "date",
    "datum",
    "t",
    "ts",
)
_TAG = ("tagname", "tag", "name", "item", "itemid", "point", "pointname", "variable", "varname", "signal", "nodeid")
_VALUE = ("value", "val", "varvalue", "wert", "reading", "vvalue")
_QUALITY = ("qualitystring", "qualitytext", "statuscode", "qualitydetail", "quality", "status", "qualität", "q")
_UNIT = ("unit", "units", "engunits", "engineeringunits", "eu", "uom", "einheit")
HEADERS = (*TIME, *_TAG, *_VALUE, *_QUALITY, *_UNIT)

_TIME_WITH_UNIT = re.compile(r"(?i)(?:elapsed|time|t|zeit)[ _]?(?:time[ _])?(s|sec|ms|min|h)|(seconds|minutes|hours)")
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
        self.sheet, self._answers, self.timeless_rows, self.earlier_runs = sheet, answers, 0, 0
        self._plain = [plain(sheet.name(column)) for column in range(len(sheet.headers))]
        self._time, self._clock = self._time_columns()
        self._tag, self._value = self._find(_TAG), self._find(_VALUE)
        self.is_long = self._tag is not None and self._value is not None
        # `exotherm export` writes the plant's own tags in their own units, and repeats a value that still holds.
        self.is_ours = "Sim.Time" in sheet.headers or (
            sheet.headers[0] == "time"
            and bool(re.fullmatch(r".*\d\.\d{6}(Z|\+00:00)", next(iter(sheet.sample(0)), "")))
        )

    def _find(self, names: tuple[str, ...]) -> int | None:
        return next((self._plain.index(name) for name in names if name in self._plain), None)

    def _time_columns(self) -> tuple[int, int | None]:
        """The one with the time, and a second with the time of day if the first has only dates."""
        sheet, columns = self.sheet, range(len(self._plain))

        def like(pattern: str) -> list[int]:
            return [
                c for c in columns if (sample := sheet.sample(c)[:5]) and any(re.fullmatch(pattern, x) for x in sample)
            ]

        clocks, dates = like(r"(?i)\d+:\d\d[\d:.,]*\s*([ap]m)?"), like(r"\d+[-./ ]+\w+[-./ ]+\d+(T00:00:00)?")
        if wanted := self._answers.time_column:
            found = self._find((plain(wanted),))
        elif clocks and dates and len(sheet.sample(dates[0])[0]) <= 19:
            return dates[0], clocks[0]
        else:
            named = [c for c in columns if _TIME_WITH_UNIT.fullmatch(sheet.name(c))]
            stamped = like(r".*\d:\d\d.*")
            found = next(
                (c for c in (self._find(TIME[:-2]), *stamped, *named, self._find(TIME[-2:])) if c is not None), None
            )
        if found is None:
            raise Question("which column has the time?", "time_column", ", ".join(sheet.headers[:12]))
        return found, None

    def signals(self, wanted: Callable[[str, str], bool]) -> Iterator[Signal]:
        """Every signal is listed, but only those whose name or header is `wanted` are read."""
        yield from self._by_rows() if self.is_long else self._by_columns(wanted)

    def _read(self, numeric: list[int], text: list[int | None]) -> tuple[dict[int, Any], Array, str, bool]:
        sheet, time = self.sheet, self._time
        counted = [time] * (self._clock is None and not any(":" in cell for cell in sheet.sample(time)))
        comma = cells.has_decimal_comma((cell for c in (*numeric, *counted) for cell in sheet.sample(c)), self._answers)
        columns = sheet.read(numeric, [column for column in (time, self._clock, *text) if column is not None], comma)
        named = _TIME_WITH_UNIT.fullmatch(sheet.name(time))
        unit = sheet.unit(time) or (named and (named[1] or named[2])) or "s" * (self._plain[time] == "simtime")
        seconds, kind = read_times(
            columns[time], None if self._clock is None else columns[self._clock], unit, comma, self._answers
        )
        seconds = without_strays(seconds)
        self.timeless_rows = int(np.isnan(seconds).sum())
        return columns, self._scans(seconds) if sheet.headers[time] == "Sim.Time" else seconds, kind, comma

    def _scans(self, seconds: Array) -> Array:
        """In an export of a fast plant, only a time's first row is that scan. The others are peaks between scans."""
        rows = np.flatnonzero(~np.isnan(seconds))
        steps = np.diff(seconds[rows], prepend=-np.inf)
        self.earlier_runs = len(restarts := np.flatnonzero(steps < 0))
        kept = np.full(len(seconds), np.nan)
        rows = rows[(steps != 0) & (np.arange(len(rows)) >= restarts.max(initial=0))]
        kept[rows] = seconds[rows]
        return kept

    def _by_columns(self, wanted: Callable[[str, str], bool]) -> Iterator[Signal]:
        sheet, qualities = self.sheet, dict[int, int]()
        others = [c for c in range(len(self._plain)) if c not in (self._time, self._clock) and sheet.headers[c]]
        for column in others:
            for suffix in (word for word in _QUALITY if self._plain[column].endswith(word)):
                stem = self._plain[column].removesuffix(suffix)
                owners = [c for c in others if self._plain[c] in (stem, f"{stem}value")] if stem else [column - 1]
                qualities |= dict.fromkeys(owners[:1], column)
        if len(shared := [c for c in others if self._plain[c] in _QUALITY]) == 1:
            qualities = dict.fromkeys(others, shared[0]) | qualities
        listed = [column for column in others if column not in qualities.values()]
        names = {column: re.sub(r"(?i)[ ._]value$", "", sheet.name(column)) for column in listed}
        taken = [column for column in listed if wanted(names[column], sheet.headers[column])]
        columns, seconds, kind, comma = self._read(taken, [qualities.get(column) for column in taken])

        def samples(column: int) -> tuple[Array, Array]:
            values, filled = cells.numbers(columns.pop(column), comma, _WORDS)
            if column in qualities:
                good = cells.is_good(columns[qualities[column]], self._answers, sheet.headers[qualities[column]])
                values, filled = np.where(good, values, np.nan), None if filled is None else filled | ~good
            # Elsewhere an empty cell means that nothing was logged then, but in our own files it means Bad.
            return (seconds, values) if filled is None or self.is_ours else (seconds[filled], values[filled])

        for column in listed:
            yield Signal(names[column], sheet.headers[column], sheet.unit(column), kind, lambda c=column: samples(c))  # type: ignore[misc]

    def _by_rows(self) -> Iterator[Signal]:
        assert self._tag is not None
        assert self._value is not None
        quality, unit = self._find(_QUALITY), self._find(_UNIT)
        columns, seconds, kind, comma = self._read([self._value], [self._tag, quality, unit])
        values = cells.numbers(columns.pop(self._value), comma, _WORDS)[0]
        if quality is not None:
            values = np.where(
                cells.is_good(columns.pop(quality), self._answers, self.sheet.headers[quality]), values, np.nan
            )
        names, which = cells.distinct(columns.pop(self._tag))
        units, unit_rows = (
            ([""], np.zeros(len(which), dtype=np.intp)) if unit is None else cells.distinct(columns.pop(unit))
        )
        order = np.argsort(which, kind="stable")
        for name, rows in zip(names, np.split(order, np.cumsum(np.bincount(which))[:-1]), strict=False):
            if name and not np.isnan(seconds[rows]).all():
                # A tag whose unit changes on the way is two signals.
                stated = [code for code in np.unique(unit_rows[rows]) if units[code]]
                for code in stated if stated[1:] else [None]:
                    part = rows if code is None else rows[unit_rows[rows] == code]
                    text = (
                        units[code]
                        if code is not None
                        else units[stated[0]]
                        if stated
                        else self.sheet.unit(self._value)
                    )
                    yield Signal(name, name, text, kind, lambda part=part: (seconds[part], values[part]))  # type: ignore[misc]
