"""The twin's one way into its history.

    history = Historian(state_dir / "twin", table, settings.history)
    await history.start()
    history.saved_state, history.crashed, history.loss  # what the last run left
    history.record_values(time_us, values, qualities)   # as published, with `history.tags()` among the values
    history.record_event(Event(...))                    # for an alarm: alarm_event(time_us, change)
    history.save_state({...})                           # each second, and at once after a trip or a write
    series, resume = await history.read_raw("TC1.PV", start_us, end_us)
    await history.stop()

Only the coroutines wait for the disk. The types, and `to_us` and `from_us`, are in `records`.
"""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from twin.config.sections.history import HistorySettings
from twin.errors import Refusal, Refused, StatusError, UserError
from twin.history.journal import DAMAGE, Journal
from twin.history.queries import Range, Track
from twin.history.recorder import Recorder
from twin.history.records import EARLIEST, LATEST, Aggregates, Event, Series, from_us
from twin.tags.declarations import Kind, User, Value
from twin.tags.table import TagTable

if TYPE_CHECKING:
    from twin.history.forwarder import Forwarder

FILE_NAME = "journal.sqlite"
WRITE_EVERY_S = 0.25
MAX_VALUES = 50_000
MAX_EVENTS = 1000
MAX_INTERVALS = 50_000
# A failure is shown this long after it ends, so that a disk on the edge of full cannot make its alarm chatter.
FAILURE_HOLD_S = 30.0
# The start waits this long for the check of the file. That of a larger journal goes on beside the running plant.
CHECK_WAIT_S = 3.0

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class Historian:
    def __init__(self, folder: Path, table: TagTable, settings: HistorySettings) -> None:
        self.saved_state: dict[str, Any] | None = None  # the last `save_state` of the run before
        self.crashed = False  # the run before never reached `stop`
        self._table, self._settings = table, settings
        self._recorder = Recorder(folder / FILE_NAME, table.tags.values(), int(settings.max_mb * 1e6))
        self._writer = ThreadPoolExecutor(1, "journal-writer")
        self._readers = ThreadPoolExecutor(2, "journal-reader")
        self._writing: asyncio.Task[None] | None = None
        self._forwarder: Forwarder | None = None
        self._aggregating: dict[tuple[str, int, int, int], asyncio.Task[Aggregates]] = {}
        self._failing_until = 0.0
        self._damage: str | None = None

    @property
    def loss(self) -> str:
        """What the run before could not write, in a sentence. If there is any, `saved_state` is out of date."""
        if not (loss := self._recorder.earlier_loss):
            return ""
        if not loss.reason:
            return "The last run could not write the journal, and all that happened after its last write is lost."
        since = f" after {from_us(loss.since_us):%Y-%m-%d %H:%M:%S} UTC" if loss.since_us else ""
        plant = f", and so is the plant's state {loss.plant}" if loss.plant else ""
        lost = f"{loss.records:,} values and events are lost{plant}"
        return f"The last run could not write the journal{since} ({loss.reason}): {lost}."

    async def start(self) -> None:
        """Raises `UserError` if the file is damaged or too new. On a full disk it starts, and says so in its tags."""
        self.saved_state, self.crashed = await asyncio.wrap_future(self._writer.submit(self._open))
        self._recorder.keep("running", True)
        await self.flush()
        self._writing = asyncio.create_task(self._keep_writing())
        if self._settings.influx.url:
            from twin.history.forwarder import Forwarder  # the InfluxDB client is slow to import

            self._forwarder = Forwarder(self._recorder, self._settings.influx)
            self._forwarder.start()

    def _open(self) -> tuple[dict[str, Any] | None, bool]:
        checking = threading.Thread(target=self._check, name="journal-check", daemon=True)
        checking.start()
        checking.join(CHECK_WAIT_S)
        if self._damage:
            raise UserError(self._damage)
        self._recorder.open()
        try:
            return self._recorder.left_behind()
        except UserError:
            self._recorder.close()
            raise

    def _check(self) -> None:
        try:
            if self._recorder.path.is_file():
                with closing(Journal(self._recorder.path)) as journal:
                    journal.check()
        except (sqlite3.OperationalError, OSError):
            pass  # opening it meets the same trouble, and reports it
        except DAMAGE as error:
            self._found_damage(error)

    def _found_damage(self, finding: object) -> None:
        if not self._damage:
            self._damage = self._recorder.damaged(finding)
            if self._writing:
                logger.error("%s", self._damage)

    async def stop(self) -> None:
        """Write what is left and close. Call `save_state` first."""
        if self._writing is None:
            return
        self._writing.cancel()
        with suppress(asyncio.CancelledError):
            await self._writing
        self._writing = None
        self._recorder.keep("running", False)
        await self.flush()
        if self._forwarder:
            await asyncio.to_thread(self._forwarder.stop)
            await self.flush()
        await asyncio.wrap_future(self._writer.submit(self._recorder.close))
        self._writer.shutdown(wait=False)
        self._readers.shutdown(wait=False, cancel_futures=True)

    async def flush(self) -> None:
        """Return once all that was recorded is in the file, or has failed to get there."""
        await asyncio.wrap_future(self._writer.submit(self._recorder.write))
        if self._recorder.failure:
            self._failing_until = time.monotonic() + FAILURE_HOLD_S

    @property
    def newest_us(self) -> int:
        """The newest time on record, earlier runs included. Stamp new values later than this."""
        return self._recorder.newest_us

    def record_values(
        self, time_us: int, values: Mapping[str, Value], qualities: Mapping[str, int] | None = None
    ) -> None:
        """Pass all tags or only some: changes are kept, and unchanged values repeated every 10 s.

        `qualities` has the OPC UA status code of each of `values` that is not Good. Names outside the tag table are
        ignored. Keep calling while the plant is paused, if only with `{}`.
        """
        self._recorder.add_values(time_us, values, qualities or {})

    def repeat_values(self, time_us: int) -> None:
        """Record every value again, which tells how long they held. Call it when the twin stops."""
        self._recorder.repeat(time_us)

    def record_standing_alarm(self, event: Event) -> None:
        """The state of an alarm that an earlier run has recorded the event of."""
        self._recorder.add_alarm_state(event)

    def record_event(self, event: Event) -> None:
        self._recorder.add_event(event)

    def save_state(self, state: Mapping[str, Any], summary: str = "") -> None:
        """Anything that JSON can hold. Another thread encodes it, so never change it afterwards.

        If it never reaches the file, the next run's `loss` has the `summary`, such as "at 60 s".
        """
        self._recorder.keep_state(state, summary)

    def tags(self) -> dict[str, Value]:
        """The History.* tags now. Cheap. Publish them, and pass them to `record_values` and `Alarms.observe`."""
        recorder, forwarder = self._recorder, self._forwarder
        recording = f"Recording. {self.loss}" if self.loss else "Recording"
        status = f"Cannot write the journal: {recorder.failure}" if recorder.failure else recording
        return {
            "History.Failing": bool(self._damage) or time.monotonic() < self._failing_until,
            "History.Status": self._damage or status,
            "History.Size": round(recorder.size_bytes / 1e6, 1),
            "History.Lost": min(recorder.lost, 2**32 - 1),
            "History.Backlog": min(forwarder.backlog, 2**32 - 1) if forwarder else 0,
            "History.InfluxFailing": forwarder.failing if forwarder else False,
            "History.InfluxStatus": forwarder.status if forwarder else "Off: history.influx.url is not set",
        }

    async def read_raw(
        self,
        tag: str,
        start_us: int | None,
        end_us: int | None,
        limit: int = 0,
        bounds: bool = False,
        resume: int | None = None,
    ) -> tuple[Series, int | None]:
        """A raw HistoryRead; the caller checks `Tag.readers`. None is an unspecified time.

        The start is included and the end is not. It runs backward if the start is the later one, or is None.
        `bounds` adds the samples at or just outside both ends; a missing one has quality BAD_BOUND_NOT_FOUND.
        At most `limit` samples come back (0 or too many: MAX_VALUES). If there are more, the second result is not
        None: that is the continuation point, to pass as `resume` with the same other arguments.
        """
        within, most = Range.of(start_us, end_us), min(limit or MAX_VALUES, MAX_VALUES)
        series, resume = await self._read_tag(tag, lambda track: track.raw(within, most, bounds, resume))
        return series.typed(self._table.tags[tag].kind), resume

    async def read_aggregates(self, tag: str, start_us: int, end_us: int, interval_us: int) -> Aggregates:
        """Average, minimum and maximum at once, as floats. Interval 0 is the whole range. Raises `Refused`.

        Fastest when the start and the interval are whole minutes, as roll-ups then answer alone.
        """
        if self._table.tags[tag].kind == Kind.TEXT:
            raise Refused(Refusal.WRONG_TYPE, f"{tag} is text, which has no average, minimum or maximum.")
        length = abs(end_us - start_us)
        interval_us = min(interval_us, length) or length
        if interval_us <= 0:
            raise Refused(Refusal.NOT_FINITE, "The start must differ from the end, and the interval be 0 or more.")
        if length > MAX_INTERVALS * interval_us:
            raise Refused(Refusal.OUT_OF_RANGE, f"One read may span {MAX_INTERVALS} intervals. Use longer ones.")
        # A trend asks for the minimum and the maximum together, and one reading serves both.
        if (key := (tag, start_us, end_us, interval_us)) not in self._aggregating:
            reading = asyncio.create_task(self._read_tag(tag, lambda track: track.aggregates(*key[1:])))
            reading.add_done_callback(lambda _: self._aggregating.pop(key))
            self._aggregating[key] = reading
        return await asyncio.shield(self._aggregating[key])

    async def read_events(
        self,
        user: User,
        start_us: int | None,
        end_us: int | None,
        limit: int = 0,
        resume: tuple[int, int] | None = None,
    ) -> tuple[list[Event], tuple[int, int] | None]:
        """The events that `user` may read. Times, `limit` (MAX_EVENTS) and `resume` work as in `read_raw`."""
        within, most = Range.of(start_us, end_us), min(limit or MAX_EVENTS, MAX_EVENTS)
        after = resume or (within.first, LATEST if within.backward else EARLIEST)
        await self.flush()
        rows = await self._read(lambda journal: journal.events(after, within.last, within.backward, user, most + 1))
        more = (rows[most - 1][1].time_us, rows[most - 1][0]) if len(rows) > most else None
        return [event for _, event in rows[:most]], more

    async def _read_tag(self, tag: str, query: Callable[[Track], Result]) -> Result:
        return await self._read(lambda journal: query(self._recorder.track(journal, tag)))

    async def _read(self, query: Callable[[Journal], Result]) -> Result:
        def read() -> Result:
            try:
                with closing(Journal(self._recorder.path)) as journal, journal.transaction():
                    result = query(journal)
            except sqlite3.OperationalError as error:
                raise StatusError("BadResourceUnavailable", f"The journal cannot be read: {error}.") from None
            except DAMAGE as error:
                self._found_damage(error)
                raise StatusError("BadDataLost", self._recorder.damaged(error)) from None
            if journal.damage:
                self._found_damage(journal.damage)
            return result

        if not self._recorder.is_open:
            raise UserError(f"The journal cannot be opened: {self._recorder.failure}")
        return await asyncio.wrap_future(self._readers.submit(read))

    async def _keep_writing(self) -> None:
        while True:
            await asyncio.sleep(WRITE_EVERY_S)
            await self.flush()
