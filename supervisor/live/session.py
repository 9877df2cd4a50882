"""The supervisor while it is attached to a twin."""

import asyncio
import logging
import time

from supervisor.core import Supervisor
from supervisor.live import status
from supervisor.live.audit import AuditLog
from supervisor.live.desk import Desk
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import NO_FAULT
from twin.client.supervision import Frame, Landing, Ruling, SupervisorLink
from twin.config.plant import Plant
from twin.measurements import Measurements, measured_columns
from twin.tags.declarations import Value

_PUBLISH_S = 0.2
_FORECAST_S = 5.0
_ANNOUNCED_PROBABILITY = 0.95

log = logging.getLogger(__name__)


class Session:
    def __init__(self, plant: Plant, detector: Detector | None, link: SupervisorLink, audit: AuditLog) -> None:
        self.desk: Desk | None = None
        self.notes: list[str] = []
        self._plant, self._detector, self._link, self._audit = plant, detector, link, audit
        self._columns = measured_columns(link.client.table)
        self._changed = asyncio.Event()
        self._published: dict[str, Value] = {}
        self._announced: set[str] = set()
        self._headline: object = None

    async def run(self) -> None:
        """Until the connection is lost."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish_in_background())
            async for message in self._link:
                if isinstance(message, Frame):
                    await self._on_frame(message)
                elif isinstance(message, Ruling | Landing):
                    await self._on_outcome(message)
                else:
                    await self._link.refuse(message, f"unknown request {message.kind!r}.")
                self._changed.set()

    async def _on_frame(self, frame: Frame) -> None:
        if self.desk is None or self.desk.run != frame.run:
            self.desk = Desk(Supervisor(self._plant, self._detector), self._link, self._audit, frame.run)
            self._announced = set()
        await self.desk.on_frame(frame, Measurements.from_bytes(frame.packed, self._columns))
        self._announce(self.desk)
        await self._publish_news(self.desk)
        await self._link.answer(frame)

    async def _on_outcome(self, message: Ruling | Landing) -> None:
        if self.desk is None or self.desk.run != message.run:
            return
        if isinstance(message, Ruling):
            await self.desk.on_ruling(message)
        else:
            self.desk.on_landing(message)

    def _announce(self, desk: Desk) -> None:
        assert desk.supervisor.perception is not None
        diagnosis, now_s = desk.supervisor.perception.diagnosis, desk.measurements.time_s
        for finding in diagnosis.findings:
            if finding.probability > _ANNOUNCED_PROBABILITY and finding.label not in self._announced:
                self._announced.add(finding.label)
                log.info("At %.0f s: Noticed %s: %s.", now_s, finding.headline, finding.evidence)
                desk.record("diagnosis", finding=finding.headline, evidence=finding.evidence)
        if self._announced and diagnosis.fault_probability < 1 - _ANNOUNCED_PROBABILITY:
            self._announced = set()
            log.info("At %.0f s: The fault has cleared.", now_s)
            desk.record("diagnosis", finding=NO_FAULT, evidence="")

    async def _publish_news(self, desk: Desk) -> None:
        """What changed in kind goes out before the plant moves on, so that whoever stepped it reads it at once."""
        assert desk.supervisor.perception is not None
        headline = (desk.supervisor.perception.diagnosis.label, desk.mode, desk.last_action, desk.last_verdict)
        if headline != self._headline:
            self._headline = headline
            await self._publish(status.words(desk, self.notes))

    async def _publish_in_background(self) -> None:
        forecast_at, forecast_for = 0.0, None
        while True:
            await self._changed.wait()
            self._changed.clear()
            if desk := self.desk:
                values = status.words(desk, self.notes) | status.numbers(desk)
                subject = (desk.run, desk.pending, desk.last_action, desk.measurements["SIS.Tripped"])
                if subject != forecast_for or time.monotonic() - forecast_at > _FORECAST_S:
                    forecast_at, forecast_for = time.monotonic(), subject
                    values["Supervisor.Forecast"] = status.forecast(desk)
                await self._publish(values)
            await asyncio.sleep(_PUBLISH_S)

    async def _publish(self, values: dict[str, Value]) -> None:
        changed = {tag: value for tag, value in values.items() if self._published.get(tag) != value}
        self._published |= changed
        await self._link.client.write_many(changed)
