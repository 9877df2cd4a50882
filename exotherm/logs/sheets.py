"""Opens a log file as a table: finds its header under any titles, and hands out whole columns."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from exotherm.logs.mapping import is_unit, plain
from twin.config.tables import WORKBOOKS, Rows, read_sheets, split_text
from twin.errors import UserError

MAX_WORKBOOK_BYTES = 100 * 2**20
MAX_COLUMNS = 5000
# A CSV file up to this size is read row by row, which forgives short rows. A larger one goes to Arrow.
HEAD_BYTES = 2**20
_HEAD_ROWS = 300
_DATA = re.compile(r"\s*'?([-+−]?[\d.,]*\d|(\w{3,9}\.?,? ){1,2}\d{1,2}[ ,].*\d)")
_WORD = re.compile(r"[^\W\d_]{4}|^\d+[-_]?[^\W\d_]+[-_]?\d+(\.\w+)?$")
_MONTH = re.compile(r"(?i)\d{4}.*\d:\d\d|\d:\d\d")
_UNIT_IN_NAME = re.compile(r"(.*?\S)\s*(?:\((.*)\)|\[(.*)\]|(?:,| /| in) +(\S{1,12}))\s*", re.DOTALL)


@dataclass
class Sheet:
    """`read(numeric, text, comma)` gives those columns. A numeric one may come as text, and a text one as times."""

    source: str
    headers: list[str]
    units: list[str]
    head: list[list[str]]
    read: Callable[[Collection[int], Collection[int], bool], dict[int, Any]]
    skipped: list[int] = field(default_factory=list)  # one entry for each row that has other columns than the header

    def name(self, column: int) -> str:
        """Its header without the unit."""
        found = _UNIT_IN_NAME.fullmatch(self.headers[column])
        return found[1] if found else self.headers[column]

    @cached_property
    def plain_names(self) -> list[str]:
        return [plain(self.name(column)) for column in range(len(self.headers))]

    def find(self, names: Iterable[str]) -> int | None:
        """The column that has the first of these plain names."""
        return next((self.plain_names.index(name) for name in names if name in self.plain_names), None)

    def unit(self, column: int) -> str:
        found = _UNIT_IN_NAME.fullmatch(self.headers[column])
        return self.units[column] or (next(filter(None, found.groups()[1:]), "").strip() if found else "")

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self.head if column < len(row) and row[column]]


def open_sheets(path: Path, known: Collection[str]) -> Iterator[Sheet]:
    """`known` has the plain names that mark the row of headers."""
    try:
        with path.open("rb") as file:
            start = file.read(HEAD_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from None
    if not start.strip():
        raise UserError(f"{path} is empty.")
    if start.startswith(b"PAR1"):
        yield _parquet(path)
    elif len(start) > HEAD_BYTES and path.suffix.lower() not in WORKBOOKS:
        yield _large(path, start, known)
    else:
        for name, rows in read_sheets(path, MAX_WORKBOOK_BYTES).items():
            if sheet := _from_rows(f"{path}, sheet {name}" if name else str(path), rows, known):
                yield sheet


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15e}"  # in this form it cannot be mistaken for a number with thousands
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()


def _is_data(row: Sequence[str]) -> bool:
    """Two cells that begin like a number or a date, or one beside a text such as Bad."""
    cells = [cell for cell in row if cell]
    numbers = [cell for cell in cells if _DATA.match(cell) and (_MONTH.search(cell) or not _WORD.search(cell))]
    return len([cell for cell in numbers if not re.fullmatch(r"1/\w+", cell)]) >= 1 and len(cells) >= 2


def _layout(rows: list[list[str]], known: Collection[str]) -> tuple[list[str], list[str], int] | None:
    """The headers, the units, and the first row of data."""
    last = {
        number: max((place for place, cell in enumerate(row, 1) if cell), default=0) for number, row in enumerate(rows)
    }
    widths = Counter(last[number] for number, row in enumerate(rows) if _is_data(row))
    if not widths:
        return None

    def names_in(number: int) -> tuple[int, int, int]:
        cells = [found[1] if (found := _UNIT_IN_NAME.fullmatch(cell)) else cell for cell in rows[number] if cell]
        return sum(plain(cell) in known for cell in cells), len(cells), -number

    # A title block can hold dates and numbers too, but the table's header is at least as wide as most of its rows.
    usual = widths.most_common(1)[0][0]
    # One with a name over each pair of columns ends a cell sooner.
    wide = (n for n, row in enumerate(rows[:100]) if last[n] + (last[n] > 1 and not any(row[1::2])) >= usual)
    candidates = [number for number in wide if not _is_data(rows[number])]
    end = next((n for n in range(candidates[0], len(rows)) if _is_data(rows[n])), None) if candidates else None
    if end is None:
        return None
    header = max((number for number in candidates if number < end), key=names_in)
    width = max(last[header], *widths)
    if width > MAX_COLUMNS:
        raise UserError(f"the log has more than the limit of {MAX_COLUMNS} columns.")
    others = [
        [*rows[n], *[""] * width][:width] for n in range(max(header - 2, 0), end) if n != header and any(rows[n][1:])
    ]
    units = next((row for row in others[::-1] if _are_units(row[1:])), [""] * width)
    return [*rows[header], *[""] * width][:width], [_bare(unit) for unit in units], end


def _bare(unit: str) -> str:
    return "" if unit.lower() in ("-", "unit", "units") else re.sub(r"^[\[(](.*)[\])]$", r"\1", unit).strip()


def _are_units(cells: Sequence[str]) -> bool:
    given = [_bare(cell).replace(" ", "") for cell in cells if _bare(cell)]
    units = [cell for cell in given if is_unit(cell) or is_unit(cell.lower())]
    return bool(given) and 2 * len(units) >= len(given)


def _from_rows(source: str, cells: Rows, known: Collection[str]) -> Sheet | None:
    head = [[*map(_text, row)] for row in cells[:_HEAD_ROWS]]
    if (layout := _layout(head, known)) is None:
        return None
    headers, units, first = layout

    def read(numeric: Collection[int], text: Collection[int], comma: bool) -> dict[int, Any]:
        def cell(row: Sequence[Any], column: int) -> str:
            value = row[column] if column < len(row) else ""
            return _text(value).replace(".", ",") if comma and isinstance(value, float) else _text(value)

        return {
            column: pa.array([cell(row, column) for row in cells[first:]], pa.string()) for column in {*numeric, *text}
        }

    return Sheet(source, headers, units, head[first:], read)


def _large(path: Path, start: bytes, known: Collection[str]) -> Sheet:
    # Cut at a line's end, which in UTF-16 has a zero byte after it.
    cut = start.rfind(b"\n") + 1
    encoding, separator, cells = split_text(path, start[: cut + (start[:2] == b"\xff\xfe")])
    head = [[*map(_text, row)] for row in cells[:_HEAD_ROWS]]
    if (layout := _layout(head, known)) is None:
        raise UserError(f"{path} has no table with a header in its first {_HEAD_ROWS} rows.")
    headers, units, first = layout
    width = Counter(map(len, head[first:])).most_common(1)[0][0]

    def skip(row: object) -> str:
        sheet.skipped.append(1)
        return "skip"

    def read(numeric: Collection[int], text: Collection[int], comma: bool) -> dict[int, Any]:
        def table(number: Any) -> Any:
            # With smaller blocks, the memory of a column that has been converted could not be given back.
            types = {str(column): pa.string() for column in text} | {str(c): number for c in numeric if c not in text}
            sheet.skipped.clear()
            return pa.csv.read_csv(
                path,
                pa.csv.ReadOptions(
                    skip_rows=first, column_names=[*map(str, range(width))], encoding=encoding, block_size=2**24
                ),
                pa.csv.ParseOptions(delimiter=separator, invalid_row_handler=skip),
                pa.csv.ConvertOptions(
                    column_types=types,
                    include_columns=[*types],
                    decimal_point=",."[not comma],
                    null_values=[""],
                    check_utf8=False,
                ),
            )

        try:
            found = table(pa.float64())
        except pa.ArrowInvalid:  # there are texts among the numbers
            found = table(pa.string())
        return {int(name): found[name] for name in found.column_names}

    sheet = Sheet(str(path), headers[:width], units[:width], head[first:], read)
    return sheet


def _parquet(path: Path) -> Sheet:
    try:
        file = pq.ParquetFile(path)
        # Arrow ends the whole process over such a count.
        if any(file.metadata.row_group(group).num_rows < 0 for group in range(file.num_row_groups)):
            raise UserError(f"cannot read {path} as Parquet: it is damaged.")
        first = next(file.iter_batches(_HEAD_ROWS), None)
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(f"cannot read {path} as Parquet: {error}") from None
    schema = file.schema_arrow
    if twice := [name for name, times in Counter(schema.names).items() if times > 1]:
        raise UserError(f"{path} has two columns named {twice[0]!r}.")
    columns = (
        []
        if first is None
        else [[_text(x) if x is not None else "" for x in each.to_pylist()] for each in first.columns]
    )

    def read(numeric: Collection[int], text: Collection[int], comma: bool) -> dict[int, Any]:
        table = file.read([schema.names[column] for column in {*numeric, *text}])
        return {column: table[schema.names[column]] for column in {*numeric, *text}}

    units = [(each.metadata or {}).get(b"unit", b"").decode(errors="replace") for each in schema]
    return Sheet(str(path), schema.names, units, [*map(list, zip(*columns, strict=True))], read)
