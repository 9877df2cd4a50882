"""From files to logs: matches signals to the plant's tags, converts them, and joins the files that belong together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exotherm.logs.columns import HEADERS, Signal, Table
from exotherm.logs.log import Array, Log, Series
from exotherm.logs.mapping import (
    IGNORE,
    LogMap,
    Question,
    conversion,
    draft,
    guess,
    load_map,
    loggable,
    names_of,
    plain,
)
from exotherm.logs.resampling import real_rows
from exotherm.logs.sheets import open_sheets
from exotherm.logs.times import in_order
from twin.config.tables import TABLES
from twin.description.plant import Plant
from twin.errors import UserError
from twin.tags.declarations import Kind, Tag

_MOST_LISTED = 12
_LONGEST_PATH = 10

Rows = NDArray[np.intp]
_Cleaned = tuple[Array, Array, Rows | None]  # times as read, the same in order, and the rows that those are


@dataclass
class _Part:
    """What one file, or one sheet, holds. Times are as its `kind` counts them."""

    name: str
    kind: str = ""
    samples: dict[str, list[tuple[Array, Array]]] = field(default_factory=dict)
    account: list[str] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float, float]:
        """Its first and last time, and its longest usual step."""
        times = [times for pieces in self.samples.values() for times, _ in pieces]
        step = max((each[-1] - each[0]) / max(len(each) - 1, 1) for each in times)
        return min(each[0] for each in times), max(each[-1] for each in times), step


def read_logs(paths: Sequence[Path], plant: Plant, map_file: Path | None = None, drafts: Path = Path()) -> list[Log]:
    """One log for each run. Files that cover the same time with other tags, or that follow on each other, are one run.

    A folder stands for the tables in it. Where a map is needed, a draft of one is written into `drafts`.
    """
    reader = _Reader(plant, load_map(map_file, plant), is_mapped=map_file is not None)
    files = [file for path in paths for file in (_tables_in(path) if path.is_dir() else [path])]
    parts, source = list[_Part](), files[0]
    try:
        for source in dict.fromkeys(files):
            parts += reader.parts(source)
    except Question as question:
        raise reader.ask(source, drafts, question) from None
    except (UnicodeError, OSError, pa.ArrowException) as error:
        raise UserError(f"{source} is damaged or cut short: {error}") from None
    if reader.problems or not any(part.samples for part in parts):
        raise reader.ask(source, drafts, None)
    if empty := {file.name for file in files} - {part.name for part in parts if part.samples}:
        raise UserError(
            f"{', '.join(sorted(empty))} has none of the tags of {plant.name}. Leave it out, or map its columns."
        )
    return [_joined(run, reader.answers) for run in _runs([part for part in parts if part.samples])]


def _tables_in(folder: Path) -> list[Path]:
    found = sorted(
        path for path in folder.iterdir() if path.suffix.lower() in (*TABLES, ".parquet") and path.name[0] not in "~."
    )
    if not found:
        raise UserError(f"{folder} holds no CSV, Parquet or Excel file.")
    return found


class _Reader:
    def __init__(self, plant: Plant, answers: LogMap, is_mapped: bool) -> None:
        self._plant, self.answers, self._is_mapped = plant, answers, is_mapped
        self._tags, self._names = loggable(plant), names_of(plant)
        self._columns: dict[str, tuple[str | None, str, str]] = {}  # for a draft
        self._unmatched: dict[str, str] = {}
        self._unitless: list[str] = []
        self._filled_in: dict[int, list[str]] = {}  # in the table being read, by the rows to each real sample

    def _mapped(self, name: str, header: str) -> tuple[str | None, str | None]:
        """The tag, and the unit if the map gives one."""
        if column := self.answers.columns.get(header.lower()) or self.answers.columns.get(name.lower()):
            return self._names.get(plain(column.tag)), column.unit
        # A path such as [default]Site/Area/TI1/PV, or a node id, ends in the tag's name.
        steps = re.split(r"[/\\=\]]", name)[-_LONGEST_PATH:]
        tails = (plain("".join(steps[first:])) for first in range(len(steps)))
        return next((self._names[tail] for tail in tails if tail in self._names), None), None

    def parts(self, path: Path) -> Iterator[_Part]:
        known, found = {*HEADERS, *self._names, *map(plain, self.answers.columns)}, False
        for sheet in open_sheets(path, known):
            found = True
            try:
                yield self._part(Table(sheet, self.answers), path.name)
            except (UserError, pa.ArrowException) as error:
                raise error if isinstance(error, Question) else UserError(f"{sheet.source}: {error}") from None
        if not found:
            raise UserError(f"{path} has no table: a row of headers, with times and values under it.")

    def _part(self, table: Table, name: str) -> _Part:
        part, left_out, read = _Part(name), list[str](), dict[str, list[str]]()
        cleaned: dict[int, _Cleaned] = {}
        for signal in table.signals(lambda name, header: self._mapped(name, header)[0] is not None):
            tag, unit = self._mapped(signal.name, signal.header)
            if tag is None or signal.name.lower().startswith("truth."):
                self._unmatched[signal.header] = signal.unit
                left_out.append(signal.name)
            elif (
                taken := self._take(signal, tag, signal.unit if unit is None else unit, table, part, cleaned)
            ) is not None:
                read.setdefault(taken[1], []).append(taken[0])
            pa.default_memory_pool().release_unused()
        layout = "one row per value" if table.is_long else "one column per tag"
        if table.times.starts[1:]:
            layout += f", and {len(table.times.starts)} time columns, each for the values after it"
        listed = "; ".join(f"{values} of {', '.join(names)}" for values, names in read.items())
        part.account.append(f"{table.sheet.source} has {layout}. Read: {listed or 'nothing'}.")
        if left_out:
            more = f" and {len(left_out) - _MOST_LISTED} more" * (len(left_out) > _MOST_LISTED)
            part.account.append(f"Left out, since no measured tag matches: {', '.join(left_out[:_MOST_LISTED])}{more}.")
        while self._filled_in:
            stride, names = self._filled_in.popitem()
            part.account.append(
                f"Left out: all but one in {stride} rows of {', '.join(names)}, as the others are filled in."
            )
        if table.times.earlier_runs:
            part.account.append("Left out: all before the last time that Sim.Time began again.")
        if odd := table.times.timeless_rows + len(table.sheet.skipped):
            part.account.append(
                f"Left out: {odd:,} row{'s' * (odd > 1)} with no time, or with other columns than the header."
            )
        return part

    def _take(
        self, signal: Signal, name: str, unit: str, table: Table, part: _Part, cleaned: dict[int, _Cleaned]
    ) -> tuple[str, str] | None:
        """Adds the signal to `part`, and says as what and with how many values.

        `cleaned` lets columns that share their times go on sharing them.
        """
        tag = self._tags[name]
        unit = unit or tag.unit * table.is_ours
        self._columns[signal.header] = (name, unit or tag.unit, "" if unit or not tag.unit else "the unit is a guess")
        if not unit and tag.unit and tag.kind == Kind.ANALOG:
            self._unitless.append(signal.header)
            return None
        try:
            factor, offset = conversion(unit, tag)
        except UserError as error:
            raise UserError(f"{signal.header}: {error} A map can give its unit, or `{IGNORE}` it.") from None
        raw, values = signal.samples()
        if id(raw) not in cleaned:
            cleaned[id(raw)] = (raw, *self._rising(raw, signal.kind))
        _, times, rows = cleaned[id(raw)]
        values = values if rows is None else values[rows]
        if not len(times):
            return None
        # The plant file knows already that an instrument with a period repeats its reading.
        instrument = self._plant.flowsheet.instruments.get(tag.module)
        may_be_filled = name.endswith((".PV", ".OP")) and not (instrument and instrument.period_s)
        if may_be_filled and (found := real_rows(values)):
            stride, real = found
            times, values = times[real], values[real]
            self._filled_in.setdefault(stride, []).append(signal.name)
        part.kind = signal.kind
        part.samples.setdefault(name, []).append(
            (times, values if (factor, offset) == (1, 0) else values * factor + offset)
        )
        bad = int(np.isnan(values).sum())
        renamed, converted = f" as {name}" * (signal.name != name), f" from {unit}" * ((factor, offset) != (1, 0))
        return f"{signal.name}{renamed}{converted}", f"{len(times):,} values" + f" ({bad:,} Bad)" * bool(bad)

    def _rising(self, raw: Array, kind: str) -> tuple[Array, Rows | None]:
        """The times in order, and which rows they are, unless that is all of them. Of equal times the last counts."""
        rows = np.flatnonzero(~np.isnan(raw))
        times = in_order(raw[rows], kind, self.answers)
        if len(rows) == len(raw) and (np.diff(times) > 0).all():
            return times, None
        order = _last_of_each(times)
        return times[order], rows[order]

    @property
    def problems(self) -> list[str]:
        found = [f"{', '.join(self._unitless[:_MOST_LISTED])}: the log gives no unit."] * bool(self._unitless)
        guessed = [f"{header} may be {tag}" for header, tag in self._guesses().items() if tag and not self._is_mapped]
        return found + [f"Some columns match no tag: {', '.join(guessed[:_MOST_LISTED])}."] * bool(guessed)

    def _unread(self, items: tuple[str, ...]) -> dict[str, Tag]:
        read = {tag for tag, _, _ in self._columns.values()}
        return {name: tag for name, tag in self._tags.items() if name.endswith(items) and name not in read}

    def _guesses(self) -> dict[str, str | None]:
        missing, guesses = self._unread((".PV", ".SP", ".OP", ".MODE")), {}
        for header, unit in self._unmatched.items():
            guesses[header] = tag = None if header.lower().startswith("truth.") else guess(header, unit, missing)
            missing.pop(tag or "", None)
        return guesses

    def ask(self, source: Path, folder: Path, question: Question | None) -> UserError:
        columns = dict(self._columns)
        for header, tag in self._guesses().items():
            unit = self._unmatched[header]
            remark = "matches no tag" if not tag else "a guess" if unit else "a guess, and so is the unit"
            columns[header] = (tag, unit or (self._tags[tag].unit if tag else ""), remark)
        columns |= {
            name: (None if x.tag == IGNORE else x.tag, x.unit or "", "")
            for name, x in self.answers.columns.items()
            if name not in map(str.lower, self._columns)
        }
        unique = {header.lower(): (header, entry) for header, entry in columns.items()}
        names = (folder / f"{source.stem}-map{f'-{number}' * (number > 1)}.yaml" for number in count(1))
        mapped = {tag for tag, _, _ in columns.values()}
        unmapped = [name for name in self._unread((".PV",)) if name not in mapped]
        text = draft(self.answers, dict(unique.values()), unmapped, question)
        path = next(name for name in names if not name.exists() or name.read_bytes() == text.encode())
        reasons = [str(question)] if question else self.problems or [f"no column matches a tag of {self._plant.name}."]
        key = f" Answer it as `{question.key}`." if question else ""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        except OSError as error:
            return UserError(
                f"{source}: {' '.join(reasons)}{key} A draft map could not be written to {path}: {error.strerror}."
            )
        return UserError(
            f"{source}: {' '.join(reasons)}{key}\nWrote a draft map to {path}. Check it, then add: --map {path}"
        )


def _last_of_each(times: Array) -> Rows:
    order = np.argsort(times, kind="stable")
    return order[np.diff(times[order], append=np.inf) > 0]


def _runs(parts: list[_Part]) -> list[list[_Part]]:
    """In the order in which their first files were given."""
    runs: list[list[_Part]] = []
    for part in sorted(parts, key=lambda part: part.span[0]):
        run = next((run for run in runs if any(_belong_together(earlier, part) for earlier in run)), None)
        if run is None:
            runs.append(run := [])
        run.append(part)
    return sorted(runs, key=lambda run: min(place for place, part in enumerate(parts) if any(part is x for x in run)))


def _belong_together(earlier: _Part, later: _Part) -> bool:
    (first, last, step), start = earlier.span, later.span[0]
    if earlier.kind != later.kind or start > last + 3 * step:
        return False
    # Two runs that both count from 0, or two copies of one, overlap in their tags as well as in time.
    return not earlier.samples.keys() & later.samples.keys() or start > first + 0.9 * (last - first)


def _joined(parts: list[_Part], answers: LogMap) -> Log:
    start, series = min(part.span[0] for part in parts), {}
    shifted: dict[int, Array] = {}
    for name in dict.fromkeys(name for part in parts for name in part.samples):
        pieces = [piece for part in parts for piece in part.samples.get(name, ())]
        times, values = pieces[0]
        if pieces[1:]:
            times, values = (np.concatenate(each) for each in zip(*pieces, strict=True))
            order = _last_of_each(times)
            series[name] = Series((times[order] - start).round(6), values[order])
        else:
            if id(times) not in shifted:
                shifted[id(times)] = (times - start).round(6)
            series[name] = Series(shifted[id(times)], values)
    try:
        moment = None if parts[0].kind == "elapsed" else datetime.fromtimestamp(start, UTC)
    except (ValueError, OverflowError, OSError):
        raise UserError(f"{parts[0].name}: its first time is no date.") from None
    is_local = parts[0].kind == "local" and not answers.zone
    account = [line for part in parts for line in part.account]
    return Log(parts[0].name, moment.replace(tzinfo=None) if moment and is_local else moment, series, account)
