"""A simulation run against the clock, with its interlock, supervisor, alarms, history and server around it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from twin.config.scenario import scenario_title
from twin.config.settings import Settings
from twin.history.historian import Historian
from twin.history.records import Event, EventKind, alarm_event
from twin.live.calibrator import Calibrator
from twin.live.discrete import DiscreteEvents
from twin.live.image import Image
from twin.live.links.controller import ControllerLink
from twin.live.links.lockstep import WatchdogClock
from twin.live.links.safety import InterlockLink
from twin.live.links.supervision import SupervisorLink
from twin.live.pacer import Pacer
from twin.live.peaks import Peaks
from twin.live.saved import Start, capture, next_run
from twin.live.stamps import Stamps
from twin.opcua.backend import Caller
from twin.opcua.server import PlantServer
from twin.plc.alarms import Alarms, Change
from twin.simulation.faults import timetable
from twin.simulation.simulation import Columns, Landed, Simulation
from twin.tags.alarms import SUPERVISOR_LOST
from twin.tags.declarations import TRUTH_READERS, Cause, Tag, User, Value
from twin.tags.methods import Method

TICK_S = 0.1
SAVE_EVERY_S = 0.5
PUBLISH_EVERY_S = 0.1

log = logging.getLogger(__name__)


class LivePlant:
    """The server's backend. `started` is set once the interlock, and the supervisor if it is waited for, are there."""

    def __init__(
        self,
        settings: Settings,
        passwords: Mapping[User, str],
        history: Historian,
        start: Start,
        wait_for_supervisor: bool,
        methods: Callable[["LivePlant"], Mapping[str, Callable[..., Any]]],
    ) -> None:
        self.simulation, self.run, self.history = start.simulation, start.run, history
        self.table, self._digest = self.simulation.table, settings.plant.digest
        self.alarms, self._image, self._clock = Alarms(self.table, self.stamp), Image(self.table), WatchdogClock()
        self.calibrator = Calibrator(self.simulation)
        self.interlock = InterlockLink(self._clock, settings.plant, lambda: self.calibrator.watched())
        self.supervisor = SupervisorLink(self._clock, self.simulation, self.run, start.origin or self.run)
        self.controller = ControllerLink(settings.controller, self._clock, self.simulation, self._note_transfer)
        self.pacer = Pacer(settings.plant.scan_s, start.speed, self._scan, self.publish)
        self.pacer.partners += [self.interlock.partner, self.supervisor.partner, self.controller]
        self.started = asyncio.Event()
        self._wait_for_supervisor, self._scans_per_second = wait_for_supervisor, settings.plant.scans_per_second
        self._methods = methods(self)
        self._stamps, self._peaks = Stamps(history.newest_us), Peaks(self.table)
        self._discrete = DiscreteEvents(self.table)
        self._published = self._saved = self._lateness_shown = 0.0
        self._unsaved, self._tripped = True, bool(self.simulation.state.tripped) and not start.tripped_anew
        self._faults: Counter[str] = Counter()
        self._forced: Value | None = ""
        self._flushing: asyncio.Task[None] | None = None
        self.server = PlantServer(settings, passwords, self)
        self._image.keep(history.tags())
        if history.loss:
            log.warning("%s", history.loss)
            self.note(EventKind.SYSTEM, "History", history.loss, severity=700)
        self._begin(start.alarms, start.story, start.resumed)

    @property
    def time_s(self) -> float:
        return self.simulation.time_s

    def stamp(self) -> int:
        return self._stamps()

    async def keep_running(self) -> None:
        """Watchdogs, saving and the server's housekeeping, until cancelled or a scan fails."""
        try:
            while not self.pacer.failed.done():
                now = asyncio.get_running_loop().time()
                await asyncio.sleep((round(now / TICK_S) + 1) * TICK_S - now)
                self._tick()
            await self.pacer.failed
        finally:
            self.pacer.stop()
            self.server.close()

    def stop(self) -> None:
        self.note(EventKind.SYSTEM, "Sim", "The twin stopped.")
        self.publish()
        self.history.repeat_values(self.stamp())
        self._save()

    def load(self, simulation: Simulation, alarms: Mapping[str, Any] | None, story: str) -> None:
        """Begin a new run. Whoever is attached stays so."""
        self.pacer.abort_steps("A new run began during the step.")
        self.publish()  # the old run's last scans
        self.simulation, self.run = simulation, next_run(self.run)
        self._tripped = bool(simulation.state.tripped)  # a trip that is restored from a snapshot is not recorded again
        self.calibrator = Calibrator(simulation)
        self.interlock.restart()
        self.supervisor.restart(simulation, self.run)
        self.controller.restart(simulation)
        self._image.forget_supervisor(self.supervisor.partner.holder is not None)
        if self.interlock.partner.silent:
            simulation.trip(Cause.HEARTBEAT_LOST)
        self._begin(alarms, story)
        self.pacer.poke_soon()

    def _begin(self, alarms: Mapping[str, Any] | None, story: str, resumed: bool = False) -> None:
        """The faults, forces and alarms of a plant that has `resumed` are on record already."""
        simulation = self.simulation
        simulation.on_landed = self._landed
        self.note(EventKind.SYSTEM, "Sim", story)
        self._discrete.restart(simulation)
        simulation.advance(0)
        self._image.keep({"Truth.Scenario": scenario_title(simulation.scenario, self.table)})
        # The alarms must not begin the run on the last run's flags.
        self._image.follow_forces(simulation)
        flags = self._image.values | self.controller.tags() | {SUPERVISOR_LOST: self.supervisor.lost}
        self.alarms.preset(flags)
        changes = self.alarms.restart(simulation.values) if alarms is None else self.alarms.restore(alarms)
        self.announce(changes, on_record=resumed)
        if resumed:
            active = [str(fault) for fault in simulation.active_faults()]
            self._faults, self._forced = Counter(active), None
            self._image.keep({"Truth.Faults": "; ".join(active)})
        self.publish()
        self._save()

    def _scan(self) -> None:
        simulation = self.simulation
        self.controller.apply()
        if self.interlock.partner.silent:
            simulation.trip(Cause.HEARTBEAT_LOST)
        simulation.scan(self.interlock.take_demand())
        self.interlock.send()
        self.controller.send()
        self._unsaved = True
        if whole_second := simulation.scans % self._scans_per_second == 0:
            self.supervisor.send()
        changes = self.alarms.scan(simulation.values)
        due_s = PUBLISH_EVERY_S if self.pacer.lockstep else PUBLISH_EVERY_S - simulation.plant.scan_s
        if whole_second or (self.controller.holder and self.controller.reads_tags):
            due_s = 0.0
        news = changes or bool(simulation.state.tripped) != self._tripped or self._image.quality_changed(simulation)
        if news or self._discrete.changed(simulation) or time.monotonic() - self._published >= due_s:
            self.publish()
            self.announce(changes)
        else:
            self._peaks.add(self.stamp(), simulation.values)

    def _tick(self) -> None:
        now = time.monotonic()
        self._clock.tick(self.pacer.running)
        if self.interlock.watch():
            log.warning("The interlock has not answered for 1.5 s.")
            self.simulation.trip(Cause.HEARTBEAT_LOST)
            self.publish()
            self.pacer.poke()
        if self.supervisor.watch():
            log.warning("The supervisor has not answered for 5 s, and is left behind.")
            self.publish()
            self.pacer.poke()
        if self.controller.watch(self.pacer.lockstep):
            self.publish()
            self.pacer.poke()
        if now - self._lateness_shown >= 1:
            self._image.keep(self.history.tags() | {"Sim.Lateness": round(self.pacer.worst_lateness_s * 1000, 2)})
            self._lateness_shown, self.pacer.worst_lateness_s = now, 0.0
        if now - self._published >= 1.5 * PUBLISH_EVERY_S:
            self.publish()
        if self._unsaved and now - self._saved >= SAVE_EVERY_S:
            self._save()
        self.server.tick()

    def publish(self) -> None:
        """Show the state as it is now, under one new stamp."""
        image, simulation, interlock = self._image, self.simulation, self.interlock
        self._note_faults()
        image.keep(
            {
                "SIS.Attached": interlock.attached,
                "SIS.Permissive": interlock.permissive,
                "Supervisor.Attached": self.supervisor.partner.attached,
                "Sim.Speed": float(self.pacer.speed),
                "Sim.Run": self.run,
                "Sim.Plant": self._digest,
                "Sim.Kind": self.table.kind,
                "Sim.Started": self.started.is_set(),
            }
        )
        image.keep(self.controller.tags())
        if self.supervisor.lost:
            image.doubt_estimates()
        self._published = time.monotonic()
        peaked: set[str] = set()
        for time_us, peaks in self._peaks.until(simulation.values):
            self.history.record_values(time_us, peaks, image.qualities)
            peaked.update(peaks)
        changed, time_us = image.changes(simulation), self.stamp()
        if changed:
            self.server.publish(time_us, changed, image.qualities)
        returned = {name: simulation.read(name) for name in peaked.difference(changed)}
        self.history.record_values(time_us, changed | returned, image.qualities)
        if bool(simulation.state.tripped) != self._tripped:
            self._note_trip()
        for source, message, severity, readers in (notes := self._discrete.notes(simulation)):
            self.note(EventKind.SYSTEM, source, message, severity=severity, readers=readers)
        if notes:
            self._saved = 0.0  # save with the next tick, so that no crash undoes a latch or repeats a step
        before, self._forced = self._forced, (forced := image.values["Force.List"])
        if before not in (forced, None):
            self.note(EventKind.SYSTEM, "Force", f"Forced: {forced}." if forced else "Nothing is forced any more.")
        # In this order, so that restored alarms are first judged with all their inputs.
        self.announce(self.alarms.observe(changed | {SUPERVISOR_LOST: self.supervisor.lost}))
        self.announce(self.alarms.scan(simulation.values))

    def _note_trip(self) -> None:
        self._tripped = not self._tripped
        cause = str(self.simulation.read("SIS.FirstOut"))
        message = f"Tripped: {cause}." if self._tripped else "The trip was reset."
        log.log(logging.WARNING if self._tripped else logging.INFO, "%s", message)
        self.note(EventKind.TRIP, "SIS", message, severity=900 if self._tripped else 100, new=cause)
        self._save()
        self._flushing = asyncio.create_task(self.history.flush())  # so that a crash cannot clear the trip latch

    def _note_transfer(self, message: str, failure: bool) -> None:
        log.log(logging.WARNING if failure else logging.INFO, "%s", message)
        self.note(EventKind.SYSTEM, "Controller", message, severity=700 if failure else 100)
        self._unsaved = True

    def _note_faults(self) -> None:
        self._image.keep({"Truth.Schedule": timetable(self.simulation.faults(), self.simulation.scans)})
        active = [str(fault) for fault in self.simulation.active_faults()]
        if (text := "; ".join(active)) == self._image.values["Truth.Faults"]:
            return
        before, self._faults = self._faults, Counter(active)
        self._image.keep({"Truth.Faults": text})
        self._unsaved, self._saved = True, 0.0  # save soon, or a crash would replay what is on record
        for verb, faults in (("ended", before - self._faults), ("began", self._faults - before)):
            for fault in faults:
                self.note(EventKind.FAULT, "Truth.Faults", f"Fault {verb}: {fault}", readers=TRUTH_READERS)

    def _landed(self, write: Landed) -> None:
        who = write.user.value if write.user == User.SUPERVISOR else "scenario"
        if isinstance(write.new, str):
            message = f"{who} called {write.tag}({write.new})" + f". Refused: {write.refusal}" * bool(write.refusal)
            readers = self.table.methods[write.tag].readers
            self.note(EventKind.CALL, write.tag, message, user=who, refusal=write.refusal, readers=readers)
            return
        outcome = f". Refused: {write.refusal}" if write.refusal else f", which was {write.old!r}"
        message = f"{who} wrote {write.new!r} to {write.tag}{outcome}"
        self.note(EventKind.WRITE, write.tag, message, user=who, old=write.old, new=write.new, refusal=write.refusal)
        if write.user == User.SUPERVISOR:
            self.supervisor.landed(write)

    def _save(self) -> None:
        self._note_faults()
        self._saved, self._unsaved = time.monotonic(), False
        state = capture(self.simulation, self.alarms)
        state |= {"run": self.run, "origin": self.supervisor.origin, "speed": self.pacer.speed}
        trip = f", when it was tripped ({self.simulation.read('SIS.FirstOut')})" if self._tripped else ""
        self.history.save_state(state, f"at {self.time_s:g} s{trip}")

    def note(self, kind: EventKind, source: str, message: str, **more: Any) -> None:
        self.record(Event(self.stamp(), kind, source, message, plant_time_s=self.time_s, **more))

    def record(self, event: Event) -> None:
        self.history.record_event(event)
        self.server.emit(event)

    def announce(self, changes: Sequence[Change], on_record: bool = False) -> None:
        for change in changes:
            event, self._unsaved = alarm_event(self.stamp(), change), True
            if on_record:
                self.history.record_standing_alarm(event)
            elif change.is_event:
                self.history.record_event(event)
            self.server.emit(event, change.is_event)

    def start_if_ready(self) -> None:
        supervised = self.supervisor.partner.attached or not self._wait_for_supervisor
        if not self.started.is_set() and self.interlock.attached and supervised:
            self.started.set()
            self.pacer.start()

    def caller_left(self, caller: Caller) -> None:
        self.interlock.left(caller)
        if self.controller.left(caller):
            self.publish()
            self.pacer.poke_soon()
        if caller is self.supervisor.partner.holder:
            self.supervisor.left(caller)
            self._image.keep({"Supervisor.Proposal": ""})
            self.pacer.poke_soon()

    def read(self, tag: Tag) -> Value:
        return self.simulation.read(tag.name) if tag.field else self._image.values[tag.name]

    def write(self, caller: Caller, tag: Tag, value: object) -> None:
        if User.CONTROLLER in tag.writers:
            self.command(caller, {tag.name: value}, reads_tags=True)
            return
        if tag.field is None:
            self._image.keep({tag.name: self._keep(caller, tag, value)})
        elif caller.user == User.SUPERVISOR:
            self.supervisor.write(tag, value)
        else:
            self.simulation.write(tag.name, value, caller.user)
            self.controller.transfer()
        self._unsaved = self._unsaved or tag.writers != {User.SUPERVISOR}

    def command(self, caller: Caller, values: Mapping[str, object], reads_tags: bool) -> None:
        """An outside controller's writes. If it reads its measurements from tags, each scan is published."""
        self.controller.write(caller, values)
        self.controller.reads_tags = reads_tags
        self.pacer.poke_soon()

    def numbers(self, tags: Sequence[Tag]) -> list[float]:
        """As of the newest scan, published or not, with NaN where the quality is Bad."""
        scanned = iter(
            Columns(self.table, tags)(self.simulation.values).tolist() if any(tag.field for tag in tags) else ()
        )
        kept = self._image.values | self.controller.tags()
        return [next(scanned) if tag.field else float(kept[tag.name]) for tag in tags]

    def show_modbus_port(self, port: int) -> None:
        self._image.keep({"Controller.ModbusPort": port})
        self.publish()

    def _keep(self, caller: Caller, tag: Tag, value: object) -> Value:
        """Check a write to a tag with no field, act on it, and return what the tag then holds."""
        checked = self.table.checked_value(tag, value, caller.user)
        if tag.name == "Sim.Speed":
            self.pacer.set_speed(float(checked))
        elif tag.name == "Supervisor.Proposal":
            self.supervisor.propose(str(checked))
        return checked

    def call(self, caller: Caller, method: Method, arguments: list[Any]) -> Any:
        result = self._methods[method.name](caller, *arguments)
        if method.audited:
            self.controller.transfer()
            self._unsaved = True
            self.publish()
        return result
