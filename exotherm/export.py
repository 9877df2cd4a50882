"""A running plant's history as a CSV or Parquet file."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from exotherm.recorded import runs, was_running
from twin.client import PlantClient, Reading
from twin.errors import UserError
from twin.history.records import MINUTE, SILENCE_US, from_us, to_us
from twin.tags.declarations import Kind, Tag

_WINDOW_US = 10 * MINUTE
_TIME = pa.timestamp("us", "UTC")
_TYPES = {Kind.ANALOG: pa.float64(), Kind.FLAG: pa.bool_(), Kind.TEXT: pa.string()}
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_EVENTS = pa.schema(
    {"time": _TIME, "plant_time_s": pa.float64(), "severity": pa.int64()}
    | dict.fromkeys(("kind", "source", "message", "user", "alarm", "comment", "arguments"), pa.string())
    | dict.fromkeys(("old", "new"), pa.float64())
    | dict.fromkeys(("accepted", "active", "acknowledged", "shelved"), pa.bool_())
)


async def value_tables(
    plant: PlantClient, tags: Sequence[Tag], start: datetime, end: datetime, every_us: int | None
) -> AsyncIterator[pa.Table]:
    """A row for each time at which any of the tags was recorded, or each `every_us`, with the values then in force."""
    first_us, start_us, end_us = to_us(start), to_us(start), to_us(end)
    twin_runs = await runs(plant, start, end) if every_us else []
    while first_us < end_us:
        last_us = min(first_us + _WINDOW_US, end_us)
        columns = [
            _columns(tag, await plant.history(tag.name, from_us(first_us), from_us(last_us), bounds=True))
            for tag in tags
        ]
        recorded = np.unique(np.concatenate([times for times, _ in columns]))
        rows = np.arange(first_us + (start_us - first_us) % every_us, last_us, every_us) if every_us else recorded
        rows = rows[(first_us <= rows) & (rows < last_us) & was_running(rows, recorded, twin_runs)]
        table, running = {"time": pa.array(rows, _TIME)}, np.zeros(len(rows), bool)
        for tag, (times, values) in zip(tags, columns, strict=True):
            held = times.searchsorted(rows, "right") - 1
            known = rows - np.append(times, -SILENCE_US - 1)[held] <= SILENCE_US
            table[tag.name] = values.take(pa.array(held, mask=~known))
            running |= known
        yield pa.table(table).filter(running)
        # The end bounds tell where the record goes on, so the time that the plant was off costs nothing.
        if len(recorded) and ((last_us - SILENCE_US <= recorded) & (recorded <= last_us)).any():
            first_us = last_us
        else:
            first_us = int(recorded[recorded > last_us].min(initial=end_us))


def _columns(tag: Tag, readings: list[Reading]) -> tuple[np.ndarray, pa.Array]:
    times = pa.array([reading.timestamp for reading in readings], _TIME).cast(pa.int64()).to_numpy()
    return times, pa.array([reading.value for reading in readings], _TYPES.get(tag.kind, pa.int64()))


async def event_tables(plant: PlantClient, start: datetime, end: datetime) -> AsyncIterator[pa.Table]:
    def number(value: Any) -> float | None:
        return float(value) if isinstance(value, int | float) else None

    rows = [
        {name: getattr(event, name, None) for name in _EVENTS.names}
        | {"old": number(event.old), "new": number(event.new)}
        | {"arguments": None if isinstance(event.new, int | float | None) else json.dumps(event.new, default=str)}
        for event in await plant.event_history(start, end)
    ]
    yield pa.Table.from_pylist(rows, _EVENTS)


def check_format(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"{out}: the name must end in .csv or .parquet, which chooses the format.")


async def write(out: Path, tables: AsyncIterator[pa.Table]) -> int:
    """The number of rows. An earlier file of that name stays unless the new one is whole and has rows."""
    partial, csv = out.with_name(f"{out.name}.partial"), out.suffix.lower() == ".csv"
    rows, writer = 0, None
    try:
        with ExitStack() as stack:
            stack.callback(partial.unlink, missing_ok=True)
            with partial.open("wb") as file, ExitStack() as writers:
                file.write("\ufeff".encode() if csv else b"")  # without it, Excel takes UTF-8 for a legacy encoding
                async for table in tables:
                    kind = pa.csv.CSVWriter if csv else pa.parquet.ParquetWriter
                    writer = writer or writers.enter_context(kind(file, table.schema))
                    writer.write_table(inert(table) if csv else table)
                    rows += len(table)
            if rows:
                partial.replace(out)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}.") from None
    return rows


def inert(table: pa.Table) -> pa.Table:
    """An apostrophe before each text that a spreadsheet would run as a formula."""
    columns = [
        pa.compute.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, table.schema)
