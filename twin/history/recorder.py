"""Takes samples and events without waiting, and writes them to the journal from another thread."""

import logging
import math
import sqlite3
import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from twin.errors import UserError
from twin.history.journal import DAMAGE, MOVE_IT, Journal
from twin.history.queries import Track
from twin.history.records import BAD, BAD_DATA_LOST, EARLIEST, GOOD, MINUTE, REPEAT_US, Event, EventKind, Sample, Series
from twin.history.unsaved import Loss, LossNote
from twin.tags.alarms import ALARM_PREFIX
from twin.tags.declarations import Kind, Tag, Value
from twin.tags.history import ALARM_LEVELS, SAMPLED

# What waits in memory while the journal cannot be written: about a quarter of an hour at real time, in some 40 MB.
MAX_WAITING_SAMPLES = 300_000
MAX_WAITING_EVENTS = 10_000
# Far above real time, a minute's samples are too many to hold and to copy at each write.
MAX_UNSEALED_SAMPLES = 50_000

logger = logging.getLogger(__name__)


class Recorder:
    """`add_*` never touch the disk. `open`, `write` and `close` do, and belong to one thread."""

    def __init__(self, path: Path, tags: Iterable[Tag], max_bytes: int) -> None:
        self.path, self.tags = path, {tag.name: tag for tag in tags}
        self.failure: str | None = None
        self.size_bytes = 0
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
        self._overflowed = self._has_saved = False
        self._note = LossNote(path.parent)
        self.earlier_loss = self._note.read()
        self.lost = self.earlier_loss.records if self.earlier_loss else 0
        self._loss, self._summary = self.earlier_loss, ""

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
        has_room_again = self._overflowed and self._waiting < MAX_WAITING_SAMPLES
        if has_room_again or time_us // REPEAT_US != self._repeated_us // REPEAT_US:
            self.repeat(time_us)
        else:
            self._append(time_us, changed)

    def repeat(self, time_us: int) -> None:
        self._repeated_us, self._overflowed = time_us, self._overflowed and self._waiting >= MAX_WAITING_SAMPLES
        self._append(time_us, list(self._current))

    def _append(self, time_us: int, changed: list[str]) -> None:
        with self._lock:
            readings = self._current
            if self._waiting >= MAX_WAITING_SAMPLES:
                self.lost += len(changed)
                if self._overflowed:
                    return
                # Mark the gap, or each tag's last value would seem to hold through it.
                readings = {name: (value, BAD_DATA_LOST) for name, (value, _) in readings.items()}
                self._overflowed, changed = True, list(readings)
            for name in changed:
                # A tag's times never repeat or fall, even if the clock is set back.
                stamp = max(time_us, self._last[name][0] + 1) if name in self._last else time_us
                self._last[name] = sample = (stamp, *readings[name])
                self._tails.setdefault(name, []).append(sample)
            self._waiting += len(changed)
            self.newest_us = max(self.newest_us, time_us)

    def add_alarm_state(self, event: Event) -> None:
        level = ALARM_LEVELS.index(str(event.new)) if event.new in ALARM_LEVELS else 0
        self._current[ALARM_PREFIX + event.source] = (level, GOOD)
        self._append(event.time_us, [ALARM_PREFIX + event.source])

    def add_event(self, event: Event) -> None:
        if event.kind == EventKind.ALARM:
            self.add_alarm_state(event)
        with self._lock:
            if len(self._events) < MAX_WAITING_EVENTS:
                self._events.append(event)
            else:
                self.lost += 1

    def keep(self, name: str, value: Any) -> None:
        """Store the newest `value` under `name` with the next write."""
        with self._lock:
            self._kept[name] = value

    def keep_state(self, state: Mapping[str, Any], summary: str) -> None:
        with self._lock:
            self._kept["state"], self._summary = state, summary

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
            if not self._loss:
                self._note.withdraw()
        except (sqlite3.OperationalError, OSError) as error:
            self._fail(error)
        except DAMAGE as error:
            raise UserError(self.damaged(error)) from None
        finally:
            if journal:
                journal.close()

    def damaged(self, finding: object) -> str:
        return f"{self.path} is damaged or is no journal ({finding}). {MOVE_IT}"

    def left_behind(self) -> tuple[dict[str, Any] | None, bool]:
        """The last run's saved state, and whether it crashed. One that cannot be read counts as having crashed."""
        if self._journal:
            try:
                return self._journal.kept("state"), bool(self._journal.kept("running"))
            except DAMAGE as error:
                raise UserError(self.damaged(error)) from None
        if not self.path.is_file() or not self.path.stat().st_size:
            return None, False
        try:
            with closing(Journal(self.path)) as journal:
                journal.lock()
                return journal.kept("state"), bool(journal.kept("running"))
        except DAMAGE:
            return None, True

    def write(self) -> None:
        """One transaction with all that has arrived. If it fails, all of it waits for the next."""
        written = False
        try:
            if self._journal is None:
                self.open()
            if self._journal is None:
                return
            self._write(self._journal)
            written = True
            self._limit_size(self._journal)
        except Exception as error:  # noqa: BLE001  whatever the cause, it must raise the alarm and not end the writing
            self._fail(error)
        else:
            if self.failure:
                logger.warning("The journal is being written again.")
            self.failure = None
        finally:
            if not written:
                self._note_loss()

    def _note_loss(self) -> None:
        """What would be gone if the twin ended now."""
        with self._lock:
            records, summary = self.lost + self._waiting + len(self._events), self._summary
        before = self._loss or Loss(since_us=max(self.written_us.values(), default=None))
        self._loss = Loss(records, before.since_us, (self.failure or "")[:200], summary or before.plant)
        self._note.leave(self._loss)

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
            many = sum(map(len, tails.values())) > MAX_UNSEALED_SAMPLES
            seal_us = self.newest_us if many else self.newest_us // MINUTE * MINUTE
        sealing = seal_us > self._sealed_us
        # How many of each tail's samples go into chunks now, or else are in `recent` already.
        done = {
            tag: bisect_left(tail, (seal_us if sealing else self.written_us.get(tag, EARLIEST) + 1,))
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
                self._sealed_us = seal_us
                for tag, count in done.items():
                    del self._tails[tag][:count]
            del self._events[: len(events)]
            self._kept = {name: value for name, value in self._kept.items() if kept.get(name) is not value}
            self._waiting -= waiting
            self.written_us = self.written_us | {tag: tail[-1][0] for tag, tail in tails.items()}
        self._has_saved = self._has_saved or "state" in kept
        # An earlier run's loss trips the plant, so its note is kept until that tripped state has been saved.
        if self._loss and (self._has_saved or not self.earlier_loss):
            self._loss = None
            self._note.withdraw()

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
