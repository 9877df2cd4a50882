"""The supervisor while it is attached to a twin."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable

from supervisor.core import Supervisor
from supervisor.live import requests
from supervisor.live.assistant import Assistant
from supervisor.live.dispatcher import Dispatcher
from supervisor.live.memory import Memory
from supervisor.live.reporting import status
from supervisor.live.reporting.audit import AuditLog
from supervisor.live.reporting.wording import SURE
from supervisor.live.reviews import Reviews
from supervisor.llm.tools import Malformed, plain
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import NO_FAULT
from twin.client import ConnectionLost
from twin.client.supervision import Frame, Landing, Request, Ruling, SupervisorLink
from twin.description.plant import Plant
from twin.errors import Refusal, Refused, UserError
from twin.measurements import Measurements, measured_columns
from twin.tags.declarations import Value

_PUBLISH_S = 0.2
_FORECAST_AGE_S, _FORECAST_REST_S = 4.0, 2.0  # in plant time, and in wall time

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        plant: Plant,
        detector: Detector | None,
        link: SupervisorLink,
        audit: AuditLog,
        assistant: Assistant,
        memory: Memory,
    ) -> None:
        self.dispatcher: Dispatcher | None = None
        self.notes: list[str] = []
        self._plant, self._detector, self._link, self._audit = plant, detector, link, audit
        self._assistant, self._reviews = assistant, Reviews(assistant.settings, link.client)
        self._memory, self._origin, self._changed = memory, 0, asyncio.Event()
        self._published: dict[str, Value] = {}
        self._announced: set[str] = set()
        self._headline: object = None
        assistant.on_change = self._changed.set

    async def run(self) -> None:
        """Until the connection is lost."""
        await self._start_afresh()
        try:
            await self._serve()
        finally:
            self._remember()

    def _remember(self) -> None:
        if self.dispatcher and (perception := self.dispatcher.supervisor.perception):
            self._memory.keep(self._origin, perception)

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish_in_background())
            tasks.create_task(self._watch_operator())
            if self._assistant.model:
                tasks.create_task(self._reviews.run(self._review))
                tasks.create_task(self._beside_the_planner(self._reviews.watch_alarms()))
            async for message in self._link:
                if isinstance(message, Frame):
                    await self._on_frame(message)
                elif isinstance(message, Ruling | Landing):
                    await self._on_outcome(message)
                else:
                    tasks.create_task(self._beside_the_planner(self._on_request(message)))
                self._changed.set()

    async def _start_afresh(self) -> None:
        """Clears what an earlier supervisor or run left in the tags."""
        self._assistant.forget_review()
        self._published, self._announced, self._headline = {}, set(), None
        await self._link.client.write("Supervisor.Proposal", "")
        await self._publish(status.waiting(self._notes()) | self._assistant.tags())

    def _notes(self) -> list[str]:
        return [*self._assistant.notes(), *self.notes]

    async def _on_frame(self, frame: Frame) -> None:
        if not frame.packed:
            if self.dispatcher:
                await self.dispatcher.on_silence(frame.doubt)
            await self._link.answer(frame)
            return
        if (dispatcher := self.dispatcher) is None or dispatcher.run != frame.run:
            await self._close_dispatcher()
            supervisor = Supervisor(self._plant, self._detector)
            supervisor.perception = self._memory.recall(frame.origin, frame.time_s)
            dispatcher = Dispatcher(supervisor, self._link, self._audit, frame.run, frame.is_shadow)
        if frame.skipped or (dispatcher.doubt and not frame.doubt):
            self._published = {}  # the twin has marked these as doubtful, until they are written again
        columns = measured_columns(self._link.client.table, frame.lacking)
        self._origin = 0  # an estimate whose update fails half way must not be saved
        await dispatcher.on_frame(Measurements.from_bytes(frame.packed, columns, frame.lacking), frame.doubt)
        self._origin = frame.origin
        if dispatcher is not self.dispatcher:
            self.dispatcher = dispatcher  # only now has it measurements for the other tasks to read
            self._reviews.new_run()
            gc.collect()  # the last one holds megabytes in cycles, which Python may not look at for hours
        self._announce(dispatcher)
        await self._publish_news(dispatcher)
        await self._link.answer(frame)
        if self._memory.due:
            self._remember()

    async def _close_dispatcher(self) -> None:
        if self.dispatcher:
            self.dispatcher.closed, self.dispatcher = True, None
            await self._start_afresh()

    async def _on_outcome(self, message: Ruling | Landing) -> None:
        if self.dispatcher is None or self.dispatcher.run != message.run:
            return
        if isinstance(message, Ruling):
            await self.dispatcher.on_ruling(message)
        else:
            self.dispatcher.on_landing(message)

    async def _watch_operator(self) -> None:
        async with self._link.client.subscribe(("Supervisor.Overrides", "Supervisor.Mode", "Sim.Run")) as changes:
            async for _ in changes:
                if dispatcher := self.dispatcher:
                    await dispatcher.on_operator()
                    if dispatcher.closed and dispatcher is self.dispatcher:
                        await self._close_dispatcher()
                    self._changed.set()

    async def _on_request(self, request: Request) -> None:
        try:
            if self.dispatcher:
                await self.dispatcher.on_operator()
            reply = await requests.answer(request, self._assistant, self.dispatcher)
            await self._publish_words()
            await self._link.reply(request, reply)
        except UserError as error:
            refusal = Refusal.WRONG_TYPE if isinstance(error, Malformed) else Refusal.WRONG_MODE
            await self._publish_words()
            await self._link.refuse(
                request, plain(str(error)), error.refusal if isinstance(error, Refused) else refusal
            )
        except Exception:
            await self._link.refuse(request, "The supervisor failed on this request. Its log says why.")
            raise

    async def _review(self, occasion: str) -> None:
        if self.dispatcher:
            await self._beside_the_planner(self._assistant.review(self.dispatcher, occasion))

    async def _beside_the_planner(self, work: Awaitable[None]) -> None:
        """No fault in work for a model or an agent may stop the planner."""
        try:
            await work
        except ConnectionLost:
            raise
        except Exception:
            log.exception("Work for a model or an agent failed. The planner is in charge.")
        self._changed.set()

    def _announce(self, dispatcher: Dispatcher) -> None:
        assert dispatcher.supervisor.perception is not None
        diagnosis = dispatcher.supervisor.perception.diagnosis
        for finding in diagnosis.findings:
            if finding.probability > SURE and finding.label not in self._announced:
                self._announced.add(finding.label)
                dispatcher.logbook.note(
                    f"{finding.sentence}\nNoticed {finding.headline}: {finding.evidence}.", "Noticed"
                )
                dispatcher.logbook.record("diagnosis", finding=finding.headline, evidence=finding.evidence)
        if self._announced and diagnosis.fault_probability < 1 - SURE:
            self._announced = set()
            dispatcher.logbook.note("The fault has cleared.", "Noticed")
            dispatcher.logbook.record("diagnosis", finding=NO_FAULT, evidence="")

    async def _publish_news(self, dispatcher: Dispatcher) -> None:
        """A new diagnosis or proposal is published before the plant moves on, so a test that steps it sees it."""
        perception, goal, logbook = (
            dispatcher.supervisor.perception,
            dispatcher.supervisor.planner.goal,
            dispatcher.logbook,
        )
        assert perception is not None
        state = (
            dispatcher.mode,
            dispatcher.pending,
            dispatcher.shutdown_advice,
            logbook.trouble,
            dispatcher.measurements["SIS.Tripped"],
        )
        outside = (dispatcher.measurements["Controller.Active"], dispatcher.overruling.why)
        headline = (perception.diagnosis.label, goal, logbook.last_action, logbook.last_verdict, outside, *state)
        if headline != self._headline:
            self._headline = headline
            self._remember()
            await self._publish(status.words(dispatcher, self._notes()))
        await self._send_notes(dispatcher)

    async def _send_notes(self, dispatcher: Dispatcher) -> None:
        while dispatcher.logbook.unsent and not dispatcher.closed:
            await self._link.client.call("Supervisor.Note", *dispatcher.logbook.unsent.popleft())

    async def _publish_words(self) -> None:
        if self.dispatcher:
            await self._send_notes(self.dispatcher)
        words = status.words(self.dispatcher, self._notes()) if self.dispatcher else status.waiting(self._notes())
        await self._publish(words | self._assistant.tags())

    async def _publish_in_background(self) -> None:
        forecast_at, forecast_for, forecast_s = 0.0, None, 0.0
        risk: Value = 0.0
        while True:
            await self._changed.wait()
            self._changed.clear()
            await self._publish_words()
            if dispatcher := self.dispatcher:
                values = status.numbers(dispatcher)
                subject = (
                    dispatcher.run,
                    dispatcher.pending,
                    dispatcher.logbook.last_action,
                    dispatcher.measurements["SIS.Tripped"],
                )
                waited_s, age_s = time.monotonic() - forecast_at, dispatcher.measurements.time_s - forecast_s
                outdated = age_s >= _FORECAST_AGE_S or values["Supervisor.TripRisk"] != risk
                if subject != forecast_for or (outdated and waited_s >= _FORECAST_REST_S):
                    forecast_at, forecast_for, forecast_s = time.monotonic(), subject, dispatcher.measurements.time_s
                    risk = values["Supervisor.TripRisk"]
                    values["Supervisor.Forecast"] = await asyncio.to_thread(status.forecaster(dispatcher))
                elif outdated:
                    self._changed.set()  # the plant may have stopped, and send no frame to wake this
                await self._publish(values if dispatcher is self.dispatcher else {})
            await asyncio.sleep(_PUBLISH_S)

    async def _publish(self, values: dict[str, Value]) -> None:
        changed = {tag: value for tag, value in values.items() if self._published.get(tag) != value}
        self._published |= changed
        await self._link.client.write_many(changed)
