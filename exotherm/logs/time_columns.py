"""Finds the columns of a table that hold its times, and reads them."""

import re
from bisect import bisect
from typing import Any

import numpy as np

from exotherm.logs.log import Array
from exotherm.logs.mapping import LogMap, Question, plain
from exotherm.logs.sheets import Sheet
from exotherm.logs.times import read_times, without_strays
from twin.errors import UserError

# Plain headers, best first. The short ones count only if nothing else looks like a time.
_NAMES = ("simtime", "timestamp", "datetime", "time", "sourcetimestamp", "zeitstempel", "zeit", "date", "datum")
_SHORT_NAMES = ("t", "ts")
TIME_HEADERS = (*_NAMES, *_SHORT_NAMES)

_WITH_UNIT = re.compile(r"(?i)(?:elapsed|time|t|zeit)[ _]?(?:time[ _])?(s|sec|ms|min|h)|(seconds|minutes|hours)")
_STAMP = r".*\d:\d\d.*"


class TimeColumns:
    """`starts` has each time column. A table has one, or one before each group of values, as raw exports do.

    `all` also has those with the time of day, where the others have only dates.
    """

    def __init__(self, sheet: Sheet, answers: LogMap, may_repeat: bool) -> None:
        self._sheet, self._answers, self.timeless_rows, self.earlier_runs = sheet, answers, 0, 0
        first, self._to_clock = self._first()
        self.starts = [first, *self._repeats(first)] if may_repeat else [first]
        self.all = sorted({start + step for start in self.starts for step in (0, self._to_clock)})
        # Times that are plain numbers also show what the decimal mark is.
        self.numeric = [first] * (not self._to_clock and not any(":" in cell for cell in sheet.sample(first)))

    def _like(self, pattern: str) -> list[int]:
        samples = (self._sheet.sample(column)[:5] for column in range(len(self._sheet.headers)))
        return [column for column, sample in enumerate(samples) if any(re.fullmatch(pattern, x) for x in sample)]

    def _first(self) -> tuple[int, int]:
        """The column, and how far from it the time of day stands."""
        sheet = self._sheet
        clocks, dates = (
            self._like(r"(?i)\d+:\d\d[\d:.,]*\s*([ap]m)?"),
            self._like(r"\d+[-./ ]+\w+[-./ ]+\d+(T00:00:00)?"),
        )
        if wanted := self._answers.time_column:
            found = sheet.find((plain(wanted),))
        elif clocks and dates and len(sheet.sample(dates[0])[0]) <= 19:
            return dates[0], clocks[0] - dates[0]
        else:
            named = [column for column in range(len(sheet.headers)) if _WITH_UNIT.fullmatch(sheet.name(column))]
            candidates = (sheet.find(_NAMES), *self._like(_STAMP), *named, sheet.find(_SHORT_NAMES))
            found = next((column for column in candidates if column is not None), None)
        if found is None:
            raise Question("which column has the time?", "time_column", ", ".join(sheet.headers[:12]))
        return found, 0

    def _repeats(self, first: int) -> list[int]:
        """Later ones have the first one's header, apart from their tag's name, or else are times at even spacing."""
        sheet, width, stamped = self._sheet, len(self._sheet.headers), self._like(_STAMP)
        words = [{*re.findall(r"[^\W\d_][^\W_]*", header)} for header in (*sheet.headers, "")]

        def look(column: int) -> object:
            return words[column] - words[column + 1] or words[column], sheet.units[column], column in stamped

        later = [c for c in range(first + abs(self._to_clock) + 2, width - max(self._to_clock, 1)) if sheet.sample(c)]
        if alike := [column for column in later if look(column) == look(first)]:
            return alike
        moving = [c for c in later if c in stamped and 2 * len({*sheet.sample(c)}) > len(sheet.sample(c))]
        return moving if moving and [first, *moving] == [*range(first, width, moving[0] - first)] else []

    def group_of(self, column: int) -> int:
        return max(bisect(self.starts, column) - 1, 0)

    def read(self, columns: dict[int, Any], comma: bool) -> tuple[list[Array], str]:
        """Each group's times, and their kind."""
        sheet, times, kinds = self._sheet, list[Array](), set[str]()
        for start in self.starts:
            named = _WITH_UNIT.fullmatch(name := sheet.name(start))
            unit = sheet.unit(start) or (named and (named[1] or named[2])) or "s" * (plain(name) == "simtime")
            clock = columns[start + self._to_clock] if self._to_clock else None
            seconds, kind = read_times(columns[start], clock, unit, comma, self._answers)
            times.append(without_strays(seconds))
            kinds.add(kind)
        if len(kinds) > 1:
            raise UserError("its time columns are of different kinds, as with and without a zone. Save them alike.")
        self.timeless_rows = int(np.logical_and.reduce([np.isnan(each) for each in times]).sum())
        return [*map(self._scans, times)] if sheet.headers[self.starts[0]] == "Sim.Time" else times, kind

    def _scans(self, seconds: Array) -> Array:
        """In an export of a fast plant, only a time's first row is that scan. The others are peaks between scans."""
        rows = np.flatnonzero(~np.isnan(seconds))
        steps = np.diff(seconds[rows], prepend=-np.inf)
        self.earlier_runs = len(restarts := np.flatnonzero(steps < 0))
        kept = np.full(len(seconds), np.nan)
        rows = rows[(steps != 0) & (np.arange(len(rows)) >= restarts.max(initial=0))]
        kept[rows] = seconds[rows]
        return kept
