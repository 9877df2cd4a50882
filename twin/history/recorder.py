"""Takes samples and events without waiting, and writes them to the journal from another thread."""

import logging
import math
import sqlite3
import threading
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from twin.errors import UserError
from twin.history.journal import MOVE_IT, Journal
from twin.history.queries import Track
from twin.history.records import BAD, EARLIEST, GOOD, MINUTE, SECOND, Event, EventKind, Sample, Series
from twin.tags.alarms import ALARM_PREFIX
from twin.tags.declarations import Kind, Tag, Value
from twin.tags.history import ALARM_LEVELS, SAMPLED

REPEAT_US = 10 * SECOND
# What waits in memory while the journal cannot be written: about a quarter of an hour, in some 40 MB.
MAX_WAITING_SAMPLES = 300_000
MAX_WAITING_EVENTS = 10_000

logger = logging.getLogger(__name__)


class Recorder:
    """`add_*` never touch the disk. `open`, `write` and `close` do, and belong to one thread."""

    def __init__(self, path: Path, tags: Iterable[Tag], max_bytes: int) -> None:
        self.path, self.tags = path, {tag.name: tag for tag in tags}
        self.failure: str | None = None
        self.size_bytes = self.lost = 0
        self.newest_us = EARLIEST
        self.written_us: dict[str, int] = {}
        self._max_bytes = max_bytes
        self._journal: Journal | None = None
        self._lock = threading.Lock()
        self._current: dict[str, tuple[Value, int]] = {}
        self._last: dict[str, Sample] = {}
        self._repeated_us = self._sealed_us = EARLIEST
        self._tails: dict[str, list[Sample]] = {}
        self._events: list[Event] = []
        self._kept: dict[str, Any] = {}
        self._waiting = 0

    @property
    def is_open(self) -> bool:
        return self._journal is not None

    def add_values(self, time_us: int, values: Mapping[str, Value], qualities: Mapping[str, int]) -> None:
        """Keeps what has changed, and repeats the rest every ten seconds so that no trend is ever empty."""
        current, changed = self._current, []
        for name, value in values.items():
            reading = (value, qualities.get(name, GOOD))
            if current.get(name) != reading and name in self.tags:
                finite = not isinstance(value, float) or math.isfinite(value)
                current[name] = reading if finite else (0.0, reading[1] | BAD)
                if name not in SAMPLED:
                    changed.append(name)
        if time_us // REPEAT_US != self._repeated_us // REPEAT_US:
            self._repeated_us, changed = time_us, list(current)
        self._append(time_us, changed)

    def _append(self, time_us: int, changed: list[str]) -> None:
        with self._lock:
            if self._waiting >= MAX_WAITING_SAMPLES:
                self.lost += len(changed)
                return
            for name in changed:
                # A tag's times never repeat or fall, even if the clock is set back.
                stamp = max(time_us, self._last[name][0] + 1) if name in self._last else time_us
                self._last[name] = sample = (stamp, *self._current[name])
                self._tails.setdefault(name, []).append(sample)
            self._waiting += len(changed)
            self.newest_us = max(self.newest_us, time_us)

    def add_event(self, event: Event) -> None:
        if event.kind == EventKind.ALARM:
            level = ALARM_LEVELS.index(str(event.new)) if event.new in ALARM_LEVELS else 0
            self._current[ALARM_PREFIX + event.source] = (level, GOOD)
            self._append(event.time_us, [ALARM_PREFIX + event.source])
        with self._lock:
            if len(self._events) < MAX_WAITING_EVENTS:
                self._events.append(event)
            else:
                self.lost += 1

    def keep(self, name: str, value: Any) -> None:
        """Store the newest `value` under `name` with the next write."""
        with self._lock:
            self._kept[name] = value

    def track(self, journal: Journal, tag: str) -> Track:
        """Make it before `journal` begins to read, so that nothing is sealed unseen between the two."""
        with self._lock:
            tail = list(self._tails.get(tag, ()))
        return Track(journal, tag, self._series(tag, tail))

    def open(self) -> None:
        """Raises `UserError` for a file that is not ours to write. A full disk only sets `failure`."""
        journal = None
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            journal = Journal(self.path)
            journal.prepare()
            self._recover(journal)
            self._journal, journal = journal, None
        except (sqlite3.OperationalError, OSError) as error:
            self._fail(error)
        except (sqlite3.DatabaseError, zlib.error) as error:
            raise UserError(f"{self.path} is damaged or is no journal ({error}). {MOVE_IT}") from None
        finally:
            if journal:
                journal.close()

    def left_behind(self) -> tuple[dict[str, Any] | None, bool]:
        """The last run's saved state, and whether it crashed. One that cannot be read counts as having crashed."""
        if self._journal:
            return self._journal.kept("state"), bool(self._journal.kept("running"))
        if not self.path.is_file() or not self.path.stat().st_size:
            return None, False
        try:
            with closing(Journal(self.path)) as journal:
                journal.lock()
                return journal.kept("state"), bool(journal.kept("running"))
        except sqlite3.Error:
            return None, True

    def write(self) -> None:
        """One transaction with all that has arrived. If it fails, all of it waits for the next."""
        try:
            if self._journal is None:
                self.open()
            if self._journal is None:
                return
            self._write(self._journal)
            self._limit_size(self._journal)
        except Exception as error:  # noqa: BLE001  whatever the cause, it must raise the alarm and not end the writing
            self._fail(error)
        else:
            if self.failure:
                logger.warning("The journal is being written again.")
            self.failure = None

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal = None

    def _recover(self, journal: Journal) -> None:
        recent = journal.recent()
        written = {tag: journal.last_sealed(tag) or EARLIEST for tag in journal.tags()}
        written |= {tag: samples[-1][0] for tag, samples in recent.items()}
        with self._lock:
            for tag, time_us in written.items():
                self._tails[tag] = recent.get(tag, []) + [new for new in self._tails.get(tag, ()) if new[0] > time_us]
                self._last[tag] = self._tails[tag][-1] if self._tails[tag] else (time_us, 0.0, BAD)
            self.written_us, self.newest_us = written, max([self.newest_us, *written.values()])

    def _write(self, journal: Journal) -> None:
        with self._lock:
            tails = {tag: list(tail) for tag, tail in self._tails.items() if tail}
            events, kept, waiting = list(self._events), dict(self._kept), self._waiting
            minute_us = self.newest_us // MINUTE * MINUTE
        sealing = minute_us > self._sealed_us
        # How many of each tail's samples go into chunks now, or else are in `recent` already.
        done = {
            tag: bisect_left(tail, (minute_us if sealing else self.written_us.get(tag, EARLIEST) + 1,))
            for tag, tail in tails.items()
        }
        with journal.transaction():
            if sealing:
                journal.clear_recent()
                for tag, count in done.items():
                    if count:
                        journal.add_chunks(tag, self._series(tag, tails[tag][:count]))
            if rest := {tag: tails[tag][count:] for tag, count in done.items() if count < len(tails[tag])}:
                journal.add_recent(rest)
            journal.add_events(events)
            for name, value in kept.items():
                journal.keep(name, value)
        with self._lock:
            if sealing:
                self._sealed_us = minute_us
                for tag, count in done.items():
                    del self._tails[tag][:count]
            del self._events[: len(events)]
            self._kept = {name: value for name, value in self._kept.items() if kept.get(name) is not value}
            self._waiting -= waiting
            self.written_us = self.written_us | {tag: tail[-1][0] for tag, tail in tails.items()}

    def _limit_size(self, journal: Journal) -> None:
        """A little at each write, so that a lowered limit never holds up new data."""
        self.size_bytes = journal.size_bytes()
        if (excess := self.size_bytes - self._max_bytes) > 0:
            with journal.transaction():
                journal.drop_oldest(minutes=min(1 + excess // 500_000, 120))
            journal.shrink()

    def _series(self, tag: str, samples: list[Sample]) -> Series:
        text = isinstance(samples[0][1], str) if samples else tag in self.tags and self.tags[tag].kind == Kind.TEXT
        return Series.of(samples, text)

    def _fail(self, error: Exception) -> None:
        if not self.failure:
            logger.error("The journal %s cannot be written: %s. The plant runs on.", self.path, error)
        self.failure = str(error)
