"""Copies the journal to InfluxDB from a thread of its own.

The cursor moves only after InfluxDB has taken a batch, and a batch that is sent twice overwrites itself. So whichever
side dies, and when, nothing is lost or doubled.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing

from twin.config.sections.history import InfluxSettings
from twin.history.influx import Influx, event_line, value_lines
from twin.history.journal import Journal
from twin.history.recorder import Recorder
from twin.history.records import EARLIEST

PERIOD_S = 1.0
FAILING_AFTER_S = 30.0
LAST_TRY_S = 2.0
_BATCH_BYTES = 500_000
_NUMBERS_A_PIECE, _TEXTS_A_PIECE = 600, 40
_EVENTS = "events"  # its cursor is an id; a tag's is a time

logger = logging.getLogger(__name__)


class Forwarder:
    def __init__(self, recorder: Recorder, settings: InfluxSettings) -> None:
        self.backlog = 0
        self.status = "Starting"
        self._recorder, self._influx = recorder, Influx(settings)
        self._cursor_name = f"influx {settings.url} {settings.bucket}"
        self._cursor: dict[str, int] | None = None
        self._failed_since: float | None = None
        self._rejection = ""
        self._counted_at = 0.0
        self._stopping, self._abandoned = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="influx-forwarder", daemon=True)

    @property
    def failing(self) -> bool:
        since = self._failed_since
        return since is not None and time.monotonic() - since >= FAILING_AFTER_S

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits briefly for the last values to go. The next start sends what does not."""
        self._stopping.set()
        self._thread.join(LAST_TRY_S)
        self._abandoned = True

    def _run(self) -> None:
        with closing(self._influx):
            self._try()
            while not self._abandoned:
                last = self._stopping.wait(PERIOD_S)
                self._try()
                if last:
                    return

    def _try(self) -> None:
        if not self._recorder.is_open:
            return
        try:
            with closing(Journal(self._recorder.path)) as journal:
                self._catch_up(journal)
        except Exception as error:  # noqa: BLE001  whatever the cause, it must show in the tags and not end the thread
            if self.status != str(error):
                logger.warning("%s History waits in the journal.", error)
            self.status, self._failed_since = str(error), self._failed_since or time.monotonic()

    def _catch_up(self, journal: Journal) -> None:
        if self._cursor is None:
            self._cursor = journal.kept(self._cursor_name) or {}
        moved, lines, size = dict(self._cursor), [], 0
        try:
            for piece in self._pieces(journal, moved):
                lines += piece
                size += sum(map(len, piece))
                if size >= _BATCH_BYTES:
                    self._send(lines, moved)
                    lines, size = [], 0
                    if time.monotonic() > self._counted_at + PERIOD_S:
                        self._count(journal)
                if len(piece) >= _TEXTS_A_PIECE:
                    time.sleep(0.0002)  # hands the interpreter to the scan loop, which otherwise waits 5 ms for it
            if lines:
                self._send(lines, moved)
        finally:
            self._count(journal)

    def _pieces(self, journal: Journal, cursor: dict[str, int]) -> Iterator[list[str]]:
        """What is on disk past `cursor`, which it moves. Tags take turns, so that all trends fill in together."""
        written = self._recorder.written_us
        more_events = True
        behind = [tag for tag, time_us in written.items() if cursor.get(tag, EARLIEST) < time_us]
        while (behind or more_events) and not self._abandoned:
            events = journal.events_after(cursor.get(_EVENTS, 0), _TEXTS_A_PIECE)
            more_events = len(events) == _TEXTS_A_PIECE
            if events:
                cursor[_EVENTS] = events[-1][0]
                yield [event_line(*row) for row in events]
            for tag in behind:
                with journal.transaction():
                    track, after = self._recorder.track(journal, tag), cursor.get(tag, EARLIEST)
                    most = _TEXTS_A_PIECE if track.tail.values.dtype == object else _NUMBERS_A_PIECE
                    series = track.read(after, written[tag], most)
                fresh = series.between(after + 1, written[tag])
                cursor[tag] = int(fresh.times_us[-1]) if len(fresh) else written[tag]
                yield list(value_lines(tag, fresh, series.values[0] if len(fresh) < len(series) else None))
            behind = [tag for tag in behind if cursor[tag] < written[tag]]

    def _send(self, lines: list[str], cursor: dict[str, int]) -> None:
        if rejection := self._influx.write(lines):
            if not self._rejection:
                logger.warning("InfluxDB rejected some points, which stay in the journal only: %s", rejection)
            self._rejection = f", but it has rejected some points: {rejection}"
        if self._failed_since:
            logger.warning("InfluxDB is being written again.")
        self._cursor, self._failed_since = dict(cursor), None
        self._recorder.keep(self._cursor_name, self._cursor)
        self.status = f"Writing to '{self._influx.bucket}' at {self._influx.url}{self._rejection}"

    def _count(self, journal: Journal) -> None:
        cursor = self._cursor or {}
        backlog = journal.count_events_after(cursor.get(_EVENTS, 0))
        for tag, time_us in self._recorder.written_us.items():
            if (after := cursor.get(tag, EARLIEST)) < time_us:
                with journal.transaction():
                    backlog += self._recorder.track(journal, tag).count_from(after + 1, time_us)
        self.backlog, self._counted_at = backlog, time.monotonic()
