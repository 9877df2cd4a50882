"""The backend of a shadow's own server: what was read of the plant, with alarms, history and a supervisor."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from exotherm.replay.completion import Completion
from exotherm.shadow.mapping import ShadowMap
from exotherm.shadow.quality import Observation
from twin.config.settings import Settings
from twin.description.plant import Plant
from twin.errors import choose
from twin.history.historian import Historian
from twin.history.records import Event, EventKind, alarm_event
from twin.live.image import NO_LONGER_ESTIMATED, NOT_YET_ESTIMATED
from twin.live.links.feed import SupervisorFeed
from twin.live.links.lockstep import WatchdogClock
from twin.live.saved import next_run
from twin.live.stamps import Stamps
from twin.opcua.backend import Caller
from twin.opcua.model.plant import BLANK
from twin.opcua.server import PlantServer
from twin.opcua.wire import code
from twin.plc.alarms import Alarms, Change
from twin.tags.alarms import SUPERVISOR_LOST
from twin.tags.declarations import Kind, Tag, User, Value
from twin.tags.methods import NOTE_KINDS, Method
from twin.tags.shadow import DOUBTS, SOURCE

_LACKING, _ASSUMED, _BAD = code("BadNoDataAvailable"), code("UncertainSubstituteValue"), code("Bad")

log = logging.getLogger(__name__)


class ShadowPlant:
    """Plant time is the time since the shadow started. Each start is a new run."""

    def __init__(self, settings: Settings, passwords: Mapping[User, str], history: Historian, plan: ShadowMap) -> None:
        self.table, self.history, self.time_s, self._plan = plan.table, history, 0.0, plan
        self._plant: Plant = settings.plant
        self._completion = Completion(settings.plant, [point.tag.name for point in plan.points])
        self._last_seen = self._completion.values.copy()
        self.stamp, self._clock, self._run = Stamps(history.newest_us), WatchdogClock(), next_run(0)
        self.alarms, self.supervisor = Alarms(self.table, self.stamp), SupervisorFeed(self._clock)
        self._values: dict[str, Value] = {name: BLANK[tag.kind] for name, tag in self.table.tags.items()}
        tags = self.table.tags.values()
        self._estimates = [tag.name for tag in tags if tag.writers == {User.SUPERVISOR} and tag.kind == Kind.ANALOG]
        self._qualities = dict.fromkeys(self._completion.lacking, _LACKING)
        self._qualities |= dict.fromkeys(self._estimates, NOT_YET_ESTIMATED)
        self._changed, self._doubts = dict(self._values), {"": ""}
        self._methods: dict[str, Callable[..., Any]] = {
            "Sim.Describe": lambda caller: self.table.to_json(),
            "Supervisor.Request": self.supervisor.request,
            "Supervisor.Attach": lambda caller, digest: self.supervisor.attach(caller, digest, self._plant),
            "Supervisor.Receive": self.supervisor.receive,
            "Supervisor.Answer": self.supervisor.answer,
            "Supervisor.Reply": self.supervisor.reply,
            "Supervisor.Note": self._note,
        }
        self.server = PlantServer(settings, passwords, self)
        # Another digest than the plant file's makes each client fetch this table.
        self._keep({"Sim.Plant": f"shadow-{self._plant.digest}", "Sim.Kind": self.table.kind, "Sim.Run": self._run})
        self._keep({SOURCE: plan.url, "Sim.Speed": 1.0, "Sim.Started": True})
        self.note("Shadow", f"Began to shadow {plan.url}.")

    def _keep(self, values: Mapping[str, Value], quality: int = 0) -> None:
        for name, value in values.items():
            if value != self._values[name] or quality != self._qualities.get(name, 0):
                self._values[name] = self._changed[name] = value
                self._qualities[name] = quality

    def see(self, time_s: float, observation: Observation) -> None:
        """Call it once a period, whether the plant answered or not."""
        completion, self.time_s = self._completion, time_s
        row = completion.row(time_s, np.array(observation.usable))
        given = dict(
            zip(completion.given, zip(observation.values, map(code, observation.statuses), strict=True), strict=True)
        )
        for name, value in zip(completion.columns, row.tolist(), strict=True):
            source = completion.copies.get(name, name)
            value, quality = given.get(source, (value, _BAD if math.isnan(value) else 0))
            quality = _ASSUMED if name in completion.assumed and name.partition(".")[0] != "Force" else quality
            shown = self._values[name] if math.isnan(value) else self.table.tags[name].typed(value)
            self._keep({name: shown}, quality)
        doubt = self._show_doubts(observation)
        self._keep(self.history.tags())
        self.publish()
        # One alarm says that nothing is seen, and not one more for each instrument.
        if not observation.blind:
            self._last_seen[:] = completion.values
        self._last_seen[self.table.place("Sim.Time")] = time_s
        self.announce(self.alarms.scan(self._last_seen))
        fields = {"run": self._run, "time_s": time_s, "lacking": completion.lacking, "doubt": doubt, "is_shadow": True}
        self.supervisor.offer(fields, lambda: b"" if observation.blind else completion.measurements([row]).to_bytes())

    def _show_doubts(self, observation: Observation) -> str:
        doubt = "; ".join(observation.doubts.values())
        status = f"No advice: {doubt}." if doubt else f"Following {self._plan.url}."
        # Numbers in the message may change every second, so only a change in its words is logged.
        gist = {flag: "".join(filter(str.isalpha, words)) for flag, words in observation.doubts.items()}
        if gist != self._doubts:
            self._doubts = gist
            log.log(logging.WARNING if doubt else logging.INFO, "%s", status)
            self.note("Shadow", status, 700 if doubt else 100)
        self._keep({f"Shadow.{flag}": flag in observation.doubts for flag in DOUBTS})
        self._keep({"Shadow.Status": status, "Shadow.Doubtful": bool(doubt)})
        is_known = not math.isnan(observation.clock_error_s)
        self._keep(
            {"Shadow.ClockError": round(observation.clock_error_s, 1) if is_known else 0.0}, _BAD * (not is_known)
        )
        return doubt

    def tick(self) -> None:
        """Call it ten times a second."""
        self._clock.tick(True)
        if self.supervisor.watch():
            log.warning("The supervisor has not answered for 5 s, and is left behind.")
        self.publish()
        self.server.tick()

    def stop(self) -> None:
        self.note("Shadow", "The shadow stopped.")
        self.history.repeat_values(self.stamp())

    def publish(self) -> None:
        self._keep({"Supervisor.Attached": self.supervisor.partner.attached})
        if self.supervisor.lost:
            self._keep({"Supervisor.Proposal": ""} if self.supervisor.partner.holder is None else {})
        if self.supervisor.lost or self._values["Shadow.LinkLost"]:
            known = (name for name in self._estimates if not self._qualities[name])
            self._keep({name: self._values[name] for name in known}, NO_LONGER_ESTIMATED)
        changed, self._changed, time_us = self._changed, {}, self.stamp()
        qualities = {name: quality for name in changed if (quality := self._qualities.get(name))}
        if changed:
            self.server.publish(time_us, changed, qualities)
        self.history.record_values(time_us, changed, qualities)
        self.announce(self.alarms.observe(changed | {SUPERVISOR_LOST: self.supervisor.lost}))

    def note(self, source: str, message: str, severity: int = 100) -> None:
        self.record(Event(self.stamp(), EventKind.SYSTEM, source, message, severity, self.time_s))

    def record(self, event: Event) -> None:
        self.history.record_event(event)
        self.server.emit(event)

    def announce(self, changes: Sequence[Change]) -> None:
        for change in changes:
            event = alarm_event(self.stamp(), change)
            if change.is_event:
                self.history.record_event(event)
            self.server.emit(event, change.is_event)

    def caller_left(self, caller: Caller) -> None:
        self.supervisor.left(caller)

    def read(self, tag: Tag) -> Value:
        return self._values[tag.name]

    def write(self, caller: Caller, tag: Tag, value: object) -> None:
        """Only the supervisor's own words and estimates, which stay on this server."""
        self._keep({tag.name: self.table.checked_value(tag, value, caller.user)})

    def call(self, caller: Caller, method: Method, arguments: list[Any]) -> Any:
        return self._methods[method.name](caller, *arguments)

    def _note(self, caller: Caller, kind: str, text: str) -> None:
        self.supervisor.partner.check(caller)
        self.note(f"Supervisor.{choose(kind, NOTE_KINDS, 'kind')}", text)
