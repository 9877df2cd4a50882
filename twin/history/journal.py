"""The journal's SQLite file. One `Journal` is one connection, for one thread.

Samples arrive in `recent`, one row for each write. Once a minute, or sooner if they are many, they move, in one
transaction, into a compressed chunk for each tag, whose row in `spans` holds the roll-up that answers aggregates
without opening it.
"""

import json
import math
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twin.errors import UserError
from twin.history.records import BAD_DATA_LOST, MINUTE, Event, EventKind, Sample, Series
from twin.tags.declarations import User

FORMAT_VERSION = 1
MOVE_IT = "Move it away to start a new history, or use another --state-dir."
# What reading a damaged file can raise. An OperationalError, which is one of these, tells of the disk instead.
DAMAGE = (sqlite3.DatabaseError, zlib.error, json.JSONDecodeError)
_APPLICATION_ID = 0x45584F54  # "EXOT"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE recent (samples BLOB NOT NULL);
CREATE TABLE chunks (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE spans (
    tag TEXT, last INTEGER, first INTEGER, chunk INTEGER, count INTEGER, good INTEGER, total REAL, low REAL, high REAL,
    PRIMARY KEY (tag, last)
) WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, readers TEXT, event TEXT);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE kept (name TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SPAN = "last, first, chunk, count, good, total, low, high"
_NUMBERS, _TEXTS = b"N", b"T"


class Span(NamedTuple):
    """A chunk's roll-up: its times, how many samples it has, and the count, sum and extremes of the Good ones."""

    last: int
    first: int
    chunk: int
    samples: int
    good: int
    total: float
    low: float
    high: float


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None  # why a chunk could not be read
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)

    def prepare(self) -> None:
        """Make the tables of a new journal, or refuse a file that this version cannot keep."""
        owner, version = self._one("PRAGMA application_id"), self._one("PRAGMA user_version")
        empty = not self._one("SELECT count(*) FROM sqlite_schema")
        if not empty and owner != _APPLICATION_ID:
            raise UserError(f"{self.path} is another program's database. {MOVE_IT}")
        if version > FORMAT_VERSION:
            raise UserError(f"{self.path} has format {version}, which needs a newer Exotherm. {MOVE_IT}")
        if empty:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # With a write-ahead log, NORMAL loses nothing to a killed process, and a power cut cannot corrupt the file.
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;PRAGMA journal_size_limit = 4194304;"
        )
        if empty:
            self._db.executescript(_SCHEMA)

    def check(self) -> None:
        """Raises one of `DAMAGE` unless every page is in its place. It reads the whole file."""
        if (finding := self._one("PRAGMA quick_check(1)")) != "ok":
            raise sqlite3.DatabaseError(finding.splitlines()[-1])

    def lock(self) -> None:
        """Shut others out, before any read. SQLite then needs no index file, so it can read on a full disk."""
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All the writes inside, or none; and one view for all the reads."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    def size_bytes(self) -> int:
        pages: int = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return pages * int(self._one("PRAGMA page_size"))

    def keep(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO kept VALUES (?, ?)", (name, _pack(value)))

    def kept(self, name: str) -> Any:
        packed = self._one("SELECT value FROM kept WHERE name = ?", name)
        return None if packed is None else _unpack(packed)

    def add_recent(self, samples: Mapping[str, Sequence[Sample]]) -> None:
        self._db.execute("INSERT INTO recent VALUES (?)", (_pack(samples),))

    def recent(self) -> dict[str, list[Sample]]:
        merged: dict[str, list[Sample]] = {}
        for (packed,) in self._db.execute("SELECT samples FROM recent ORDER BY rowid"):
            for tag, samples in _unpack(packed).items():
                merged.setdefault(tag, []).extend(map(tuple, samples))
        return merged

    def clear_recent(self) -> None:
        self._db.execute("DELETE FROM recent")

    def add_chunks(self, tag: str, series: Series) -> None:
        """One chunk for each minute of the clock that `series` touches."""
        edges = [0, *(np.flatnonzero(np.diff(series.times_us // MINUTE)) + 1), len(series)]
        for part in map(series.__getitem__, map(slice, edges, edges[1:])):
            chunk = self._db.execute("INSERT INTO chunks (data) VALUES (?)", (_encode(part),)).lastrowid
            good = part.values[part.good] if part.values.dtype != object else np.empty(0)
            last, first = int(part.times_us[-1]), int(part.times_us[0])
            extremes = good.min(initial=math.inf), good.max(initial=-math.inf)
            row = (tag, last, first, chunk, len(part), len(good), good.sum(), *extremes)
            self._db.execute("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def tags(self) -> list[str]:
        found = [""]
        while (tag := self._one("SELECT min(tag) FROM spans WHERE tag > ?", found[-1])) is not None:
            found.append(tag)
        return found[1:]

    def last_sealed(self, tag: str) -> int | None:
        last: int | None = self._one("SELECT max(last) FROM spans WHERE tag = ?", tag)
        return last

    def spans(self, tag: str, first_us: int, last_us: int, backward: bool = False) -> Iterator[Span]:
        """The chunks that reach into a range, both ends included."""
        rows = self._db.execute(
            f"SELECT {_SPAN} FROM spans "
            f"WHERE tag = ? AND last BETWEEN ? AND ? AND first <= ? ORDER BY last {'DESC' if backward else 'ASC'}",
            (tag, first_us, last_us + MINUTE, last_us),
        )
        return map(Span._make, rows)

    def summed(
        self, tag: str, first_us: int, last_us: int, origin_us: int, interval_us: int
    ) -> tuple[list[tuple[float, ...]], list[Span]]:
        """The chunks of a range that are all Good and lie in one interval, summed for each interval; and the others.

        A sum has the start of its first and its last chunk, and the count, total, lowest and highest of its samples.
        """
        given = {"tag": tag, "low": first_us, "high": last_us, "origin": origin_us, "step": interval_us}
        reaching = f"FROM spans WHERE tag = :tag AND last BETWEEN :low AND :high + {MINUTE} AND first <= :high"
        interval = "abs(first - :origin) / :step"
        plain = f"good = count AND first >= :low AND last <= :high AND {interval} = abs(last - :origin) / :step"
        sums = "min(first), max(first), sum(count), sum(total), min(low), max(high)"
        rows = self._db.execute(f"SELECT {sums} {reaching} AND {plain} GROUP BY {interval}", given).fetchall()
        others = self._db.execute(f"SELECT {_SPAN} {reaching} AND NOT ({plain})", given)
        return rows, [*map(Span._make, others)]

    def count_from(self, tag: str, first_us: int) -> int:
        """The samples in the chunks that begin at or after a time."""
        query = "SELECT total(count) FROM spans WHERE tag = ? AND last >= ? AND first >= ?"
        return int(self._one(query, tag, first_us, first_us))

    def chunk(self, span: Span) -> Series:
        """One that is damaged reads as lost data, so that the rest of the history can still be had."""
        try:
            return _decode(self._one("SELECT data FROM chunks WHERE id = ?", span.chunk) or b"")
        except sqlite3.OperationalError:
            raise
        except DAMAGE as error:
            self.damage = str(error)
            return Series.of([(time_us, 0.0, BAD_DATA_LOST) for time_us in sorted({span.first, span.last})], False)

    def add_events(self, events: Sequence[Event]) -> None:
        rows = [
            (event.time_us, json.dumps(sorted(event.readers)), json.dumps(vars(event) | {"readers": None}, default=str))
            for event in events
        ]
        self._db.executemany("INSERT INTO events (time, readers, event) VALUES (?, ?, ?)", rows)

    def events(
        self, after: tuple[int, int], until_us: int, backward: bool, user: User, limit: int
    ) -> list[tuple[int, Event]]:
        """Those that `user` may read, each with its id, from just past the (time, id) `after` to `until_us`."""
        past, within, order = ("<", ">=", "DESC") if backward else (">", "<=", "ASC")
        return self._events(
            f"(time, id) {past} (?, ?) AND time {within} ? AND instr(readers, ?) ORDER BY time {order}, id {order}",
            (*after, until_us, json.dumps(user)),
            limit,
        )

    def events_after(self, event_id: int, limit: int) -> list[tuple[int, Event]]:
        return self._events("id > ? ORDER BY id", (event_id,), limit)

    def count_events_after(self, event_id: int) -> int:
        return int(self._one("SELECT count(*) FROM events WHERE id > ?", event_id))

    def drop_oldest(self, minutes: int) -> bool:
        """Drop the oldest minutes of values and events. False if there is nothing left to drop."""
        tags = self.tags()
        starts = [self._one("SELECT min(last) FROM spans WHERE tag = ?", tag) for tag in tags]
        starts.append(self._one("SELECT min(time) FROM events"))
        oldest = min((start for start in starts if start is not None), default=None)
        if oldest is None:
            return False
        cut = (oldest // MINUTE + minutes) * MINUTE
        for tag in tags:
            self._db.execute(
                "DELETE FROM chunks WHERE id IN (SELECT chunk FROM spans WHERE tag = ? AND last < ?)", (tag, cut)
            )
            self._db.execute("DELETE FROM spans WHERE tag = ? AND last < ?", (tag, cut))
        self._db.execute("DELETE FROM events WHERE time < ?", (cut,))
        return True

    def shrink(self) -> None:
        """Hand free pages back to the file system."""
        self._db.executescript("PRAGMA incremental_vacuum")

    def _events(self, where: str, arguments: Sequence[Any], limit: int) -> list[tuple[int, Event]]:
        found = []
        query = f"SELECT id, readers, event FROM events WHERE {where} LIMIT ?"
        for event_id, readers, text in self._db.execute(query, (*arguments, limit)):
            fields = json.loads(text)
            fields |= {"kind": EventKind(fields["kind"]), "readers": frozenset(map(User, json.loads(readers)))}
            found.append((event_id, Event(**fields)))
        return found

    def _one(self, query: str, *arguments: Any) -> Any:
        rows = self._db.execute(query, arguments).fetchall()
        return rows[0][0] if rows else None


def _pack(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


def _unpack(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


def _encode(series: Series) -> bytes:
    """Lossless. Time steps, values and qualities are stored byte plane by byte plane, as like bytes compress best."""
    if series.values.dtype == object:
        return _TEXTS + _pack(series.samples())
    columns = [np.diff(series.times_us, prepend=0), series.values.view(np.int64), series.qualities]
    planes = np.column_stack(columns).astype("<i8").view(np.uint8).T
    return _NUMBERS + zlib.compress(planes.tobytes())


def _decode(data: bytes) -> Series:
    if data[:1] == _TEXTS:
        return Series.of(_unpack(data[1:]), text=True)
    rows = np.frombuffer(zlib.decompress(data[1:]), np.uint8).reshape(24, -1).T.copy().view("<i8")
    return Series(rows[:, 0].cumsum(), rows[:, 1].view("<f8"), rows[:, 2].astype(np.uint32))
