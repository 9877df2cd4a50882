"""The supervisor's process: compile, attach, and serve until cancelled, reconnecting for ever."""

import asyncio
import gc
import logging
from importlib import import_module

import numpy as np

from supervisor.core import Supervisor
from supervisor.live.assistant import Assistant
from supervisor.live.memory import Memory
from supervisor.live.reporting.audit import AuditLog, audit_path
from supervisor.live.session import Session
from supervisor.perception.detector import Detector, NotCalibrated
from supervisor.perception.estimation.model import step_length
from twin.client import ConnectionLost, LoginRefused, PlantClient
from twin.client.supervision import SupervisorLink
from twin.config.secrets import known_password
from twin.config.settings import Settings
from twin.description.plant import Plant
from twin.errors import Refusal, Refused, sole
from twin.measurements import Measurements, measured_columns
from twin.tags.declarations import User

RETRY_S = 0.3

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    audit, notes = AuditLog(audit_path(settings.state_dir)), []
    try:
        detector = Detector.load(settings.believed_plant)
    except NotCalibrated as error:
        # The estimator and the planner need nothing fitted, so the plant is no less protected.
        detector = None
        notes.append("T², SPE and the residual limits are off until `exotherm calibrate` has run")
        log.warning("%s Until then the supervisor works without T², SPE and residual limits.", error)
    assistant = Assistant(settings)
    audit.hide([assistant.model.access.key if assistant.model else None])
    _compile(settings.believed_plant)
    gc.freeze()  # so that the collection at each new run is quick
    memory, reported = Memory(settings.state_dir, settings.believed_plant, detector), ""
    while True:
        try:
            async with PlantClient(settings, User.SUPERVISOR) as client:
                audit.hide([known_password(settings, User.SUPERVISOR)])
                link = await SupervisorLink.attach(client)
                session = Session(settings.believed_plant, detector, link, audit, assistant, memory)
                session.notes += notes
                log.info("Supervisor attached to %s", client.endpoint.url)
                reported = ""
                await session.run()
        except (ConnectionLost, LoginRefused, Refused, ExceptionGroup) as error:
            first = sole(error, ConnectionLost, LoginRefused, Refused)
            is_final = isinstance(first, Refused) and first.refusal != Refusal.WRONG_MODE
            if is_final or isinstance(first, ExceptionGroup):
                raise first from None
            if str(first) != reported:
                reported = str(first)
                log.log(logging.INFO if isinstance(first, ConnectionLost) else logging.WARNING, "Waiting: %s", first)
            await asyncio.sleep(RETRY_S if isinstance(first, ConnectionLost) else 10 * RETRY_S)


def _compile(plant: Plant) -> None:
    """Once attached, the twin waits on each answer, so the kernels are first run on a plant at rest."""
    table, values = plant.table, np.array(next(iter(plant.starts.values())))
    scan = values[[table.place(tag.name) for tag in table.measured]]
    # A whole step of the estimator, or its kernel would not be run.
    count = max(plant.scans_per_second, step_length(plant))
    measurements = Measurements(measured_columns(table), np.tile(scan, (count, 1)))
    measurements.series("Sim.Time")[:] = plant.scan_s * np.arange(1, count + 1)
    supervisor = Supervisor(plant, None)
    supervisor.decide(measurements)
    supervisor.judge({}, measurements.time_s)
    if supervisor.team:
        import_module("supervisor.live.coordination")
        for worker in supervisor.team.workers:
            worker.observe(measurements, {})
