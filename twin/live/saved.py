"""The plant's saved state, and what a starting twin makes of it."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from twin.config.scenario import Scenario
from twin.config.settings import Settings
from twin.description.plant import Plant
from twin.errors import UserError
from twin.history.historian import Historian
from twin.history.records import RESUMED, STARTED_ANEW
from twin.plc.alarms import Alarms
from twin.simulation.simulation import Simulation, belongs_to
from twin.tags.declarations import Cause, SupervisorMode, User

VERSION = 2

log = logging.getLogger(__name__)


class Start(NamedTuple):
    simulation: Simulation
    alarms: Mapping[str, Any] | None
    run: int
    speed: float
    story: str
    resumed: bool = False
    tripped_anew: bool = False  # by this start, and so not on record yet
    origin: int = 0  # the run that it goes on with


def next_run(last: int) -> int:
    """From the clock, so that no two runs share a number even if the saved state was lost between them."""
    return max(last + 1, int(time.time())) % 2**32


def capture(simulation: Simulation, alarms: Alarms) -> dict[str, Any]:
    return {"version": VERSION, "simulation": simulation.snapshot(), "alarms": alarms.snapshot()}


def _revive(saved: Mapping[str, Any], plant: Plant) -> Simulation:
    """Setpoints that a supervisor had on their way are dropped: they belong to the run that has ended."""
    if saved["version"] > VERSION:
        raise UserError(f"The saved state has format {saved['version']}, which needs a newer Exotherm.")
    deferred = [write for write in saved["simulation"]["deferred"] if write["user"] != User.SUPERVISOR]
    return Simulation.restore(plant, saved["simulation"] | {"deferred": deferred})


def _checksum(captured: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(captured, sort_keys=True).encode()).hexdigest()[:16]


def to_text(captured: dict[str, Any]) -> str:
    return json.dumps(captured | {"checksum": _checksum(captured)})


def from_text(text: str, plant: Plant) -> tuple[Simulation, Mapping[str, Any]]:
    try:
        captured = json.loads(text.removeprefix("\ufeff"))
        intact = captured.pop("checksum") == _checksum(captured)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        intact = False
    if not intact:
        raise UserError("That is not a snapshot as Sim.Snapshot returned it. To set up a plant, load a scenario.")
    return _revive(captured, plant), captured["alarms"]


def choose_start(settings: Settings, scenario: Scenario, history: Historian, fresh: bool, restarted: bool) -> Start:
    saved, plant = history.saved_state, settings.plant
    run = next_run(saved.get("run", 0) if saved else 0)
    anew = not restarted and (fresh or settings.scenario is not None or settings.seed is not None)
    if saved and not anew:
        if saved["version"] > VERSION or belongs_to(saved["simulation"], plant):
            simulation = _revive(saved, plant)
            if settings.mode not in (None, simulation.state.supervisor_mode) and not restarted:
                simulation.write("Supervisor.Mode", settings.mode)
            crashed = history.crashed and not history.loss
            story = f"{RESUMED} at {simulation.time_s:g} s" + (", after a crash." if crashed else ".")
            if tripped_anew := bool(history.loss) and not simulation.state.tripped:
                simulation.trip(Cause.STATE_NOT_SAVED)
            speed = saved["speed"] if restarted else settings.speed
            return Start(simulation, saved["alarms"], run, speed, story, True, tripped_anew, saved.get("origin", 0))
        log.warning("The plant's parameters have changed, so the saved state cannot be resumed. Starting anew.")
    simulation = Simulation(plant, scenario, settings.mode or SupervisorMode.ADVISORY)
    if tripped_anew := not anew and bool(history.loss or restarted or history.crashed):
        simulation.trip(Cause.STATE_NOT_SAVED if history.loss else Cause.UNCLEAN_RESTART)
    return Start(simulation, None, run, settings.speed, STARTED_ANEW, False, tripped_anew)
