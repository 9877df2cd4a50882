"""ISA-18.2 alarm states, counted in plant time. No I/O and no clock.

    alarms = Alarms(simulation.table)
    changes = alarms.scan(simulation.values)           # after every scan
    changes = alarms.observe({SUPERVISOR_LOST: True})  # whenever tags with no field are set; pass any, or all
    changes = alarms.acknowledge("TC1.HI", "operator", "seen")

Every call returns the changes that it made, each with the alarm's whole status as OPC UA Part 9 needs it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from twin.compiled import Array
from twin.errors import StatusError, UserError, suggest
from twin.simulation.state import STATE
from twin.tags.alarms import SUPERVISOR_LOST, Alarm, AlarmKind
from twin.tags.declarations import EVERYONE, Value
from twin.tags.table import TagTable

SNAPSHOT_VERSION = 1
MAX_SHELVE_S = 8 * 3600.0
MAX_COMMENT = 1000
_TIME = STATE.index["time_s"]
_ROUNDING_S = 1e-6


class AlarmState(StrEnum):
    NORMAL = "normal"
    UNACKNOWLEDGED = "unacknowledged"
    ACKNOWLEDGED = "acknowledged"
    RETURNED = "returned unacknowledged"
    SHELVED = "shelved"
    SUPPRESSED = "suppressed"
    OUT_OF_SERVICE = "out of service"


@dataclass(frozen=True)
class Status:
    """`shelved_until_s` is plant time, and `user` is who gave the last command or comment.

    The latest occurrence began at the plant time `onset_s`. `onset_us` and `cleared_us` are times of day, or 0.
    """

    enabled: bool = True
    active: bool = False
    acknowledged: bool = True
    suppressed: bool = False
    shelved_until_s: float | None = None
    one_shot: bool = False
    below: bool = False  # it was the low limit that was crossed
    comment: str = ""
    user: str = ""
    onset_s: float = 0.0
    onset_us: int = 0
    cleared_us: int = 0

    @property
    def shelved(self) -> bool:
        return self.shelved_until_s is not None

    @property
    def retain(self) -> bool:
        """Whether it belongs in an alarm list, and so in a ConditionRefresh."""
        return self.enabled and (self.active or not self.acknowledged or self.shelved)

    @property
    def state(self) -> AlarmState:
        if not self.enabled:
            return AlarmState.OUT_OF_SERVICE
        if self.shelved:
            return AlarmState.SHELVED
        if self.suppressed:
            return AlarmState.SUPPRESSED
        if self.active:
            return AlarmState.ACKNOWLEDGED if self.acknowledged else AlarmState.UNACKNOWLEDGED
        return AlarmState.NORMAL if self.acknowledged else AlarmState.RETURNED


@dataclass(frozen=True)
class Change:
    alarm: Alarm
    before: Status
    status: Status
    time_s: float

    @property
    def is_event(self) -> bool:
        """Whether to tell clients and the journal. If not, only the condition's variables change."""
        return self.before.retain or self.status.retain or self.before.enabled != self.status.enabled

    @property
    def annunciated(self) -> bool:
        """Whether the operator is alerted anew, which counts toward the alarm rate."""
        return self.status.state == AlarmState.UNACKNOWLEDGED != self.before.state


class AlarmStateMachine:
    """One alarm's states. `update` need only be called when its inputs cross `band`, and at `due_s`."""

    def __init__(self, alarm: Alarm, stamp: Callable[[], int] = int) -> None:
        self.alarm, self._stamp = alarm, stamp
        self.status = Status()
        self.flip_s: float | None = None  # when the running on- or off-delay ends
        self.release_s: float | None = None  # when a suppression whose cause has gone ends

    @property
    def due_s(self) -> float:
        timers = (self.flip_s, self.release_s, self.status.shelved_until_s)
        return min((timer for timer in timers if timer is not None), default=math.inf) - _ROUNDING_S

    @property
    def band(self) -> tuple[float, float]:
        """The values that count as normal now."""
        if self.alarm.kind == AlarmKind.BAD_INPUT:
            return -math.inf, math.inf
        deadband = self.alarm.deadband if self.status.active else 0.0
        return self.alarm.low + deadband, self.alarm.high - deadband

    def update(self, time_s: float, value: float, suppress: bool) -> None:
        """`value` is NaN when Bad. A limit alarm then stays as it is."""
        now = time_s + _ROUNDING_S
        if self.status.shelved_until_s is not None and now >= self.status.shelved_until_s:
            self.unshelve()
        if suppress:
            self.release_s = None
            if not self.status.suppressed:
                self.set(suppressed=True, active=False, acknowledged=True)
        elif self.status.suppressed:
            self.release_s = time_s + self.alarm.off_delay_s if self.release_s is None else self.release_s
            if now >= self.release_s:
                self.release_s = None
                self.set(suppressed=False)

        (low, high), active = self.band, self.status.active
        abnormal = not low <= value <= high
        unknown = math.isnan(value) and self.alarm.kind != AlarmKind.BAD_INPUT
        if self.status.suppressed or not self.status.enabled or unknown or abnormal == active:
            self.flip_s = None
            return
        if self.flip_s is None:
            self.flip_s = time_s + (self.alarm.off_delay_s if active else self.alarm.on_delay_s)
        if now >= self.flip_s:
            self.flip_s = None
            if abnormal:
                self.set(active=True, below=value < low, onset_s=time_s, onset_us=self._stamp())
                if not self.status.shelved:  # a shelf keeps the comment that explains it
                    self.set(acknowledged=False, comment="", user="")
            else:
                self.set(active=False)
                if self.status.one_shot:
                    self.unshelve()

    def unshelve(self) -> None:
        """An alarm that is still active is annunciated again."""
        self.set(shelved_until_s=None, one_shot=False, acknowledged=not self.status.active)

    def set(self, **changes: Any) -> None:
        if self.status.active and changes.get("active") is False:
            changes["cleared_us"] = self._stamp()
        self.status = replace(self.status, **changes)


class Alarms:
    """All of a plant's alarms. `declared` has them by name, and `stamp` dates them. Commands raise `StatusError`."""

    def __init__(self, table: TagTable, stamp: Callable[[], int] = int) -> None:
        self.declared, self._stamp = table.alarms, stamp
        self.time_s = 0.0
        self._machines = {name: AlarmStateMachine(alarm, self._stamp) for name, alarm in self.declared.items()}
        watched = {name for alarm in self.declared.values() for name in _inputs(alarm)}
        for name in watched - {SUPERVISOR_LOST}:
            if name not in table.tags or table.tags[name].readers != EVERYONE:
                raise ValueError(f"An alarm cannot watch {name}: it must be a tag that everyone may read.")
        scanned = [tag for tag in table.tags.values() if tag.name in watched and tag.field]
        with_quality = [tag for tag in scanned if tag.bad_field]
        observed = sorted(watched - {tag.name for tag in scanned})
        # One flat list holds every input: scanned tags, their Bad flags, observed tags, and a zero.
        fields = [tag.field for tag in scanned] + [tag.bad_field for tag in with_quality]
        self._fields = np.array([table.places[field or ""] for field in fields])
        self._slots = {tag.name: slot for slot, tag in enumerate(scanned)}
        self._bad_flags = [(len(scanned) + place, self._slots[tag.name]) for place, tag in enumerate(with_quality)]
        self._observed = {name: len(fields) + place for place, name in enumerate(observed)}
        self._slots |= self._observed
        self._inputs = [0.0] * (len(fields) + len(observed) + 1)
        self._scanned = False
        self._limits: list[tuple[int, int, float, float, bool]] = []
        self._suppressors: list[tuple[int, float, bool]] = []
        self._due_s = -math.inf

    def status(self, name: str) -> Status:
        return self._machine(name).status

    def scan(self, state: Array) -> Sequence[Change]:
        """Judge a plant state. Only the fields behind the watched tags, and the time, are read from it."""
        inputs, self.time_s, self._scanned = self._inputs, state.item(_TIME), True
        inputs[: len(self._fields)] = state.take(self._fields).tolist()
        for flag, slot in self._bad_flags:
            if inputs[flag]:
                inputs[slot] = math.nan
        if self.time_s >= self._due_s:
            return self._evaluate()
        for slot, reference, low, high, was_inside in self._limits:
            if (low <= inputs[slot] - inputs[reference] <= high) is not was_inside:
                return self._evaluate()
        for slot, value, held in self._suppressors:
            if (inputs[slot] == value) is not held:
                return self._evaluate()
        return ()

    def observe(self, values: Mapping[str, Value]) -> Sequence[Change]:
        """New values of tags that have no field, or of SUPERVISOR_LOST. Those that no alarm watches are ignored."""
        return self._evaluate() if self.preset(values) else ()

    def preset(self, values: Mapping[str, Value]) -> bool:
        """Take such values without judging them, as before `restart` or `restore`. True if any changed."""
        changed = False
        for name, slot in self._observed.items():
            if name in values and self._inputs[slot] != float(values[name]):
                self._inputs[slot], changed = float(values[name]), True
        return changed

    def acknowledge(self, name: str, user: str, comment: str = "") -> Sequence[Change]:
        if self._in_service(name).acknowledged:
            raise StatusError("BadConditionBranchAlreadyAcked", f"{name} needs no acknowledgement.")
        return self._command(name, user, comment, acknowledged=True)

    def comment(self, name: str, user: str, comment: str) -> Sequence[Change]:
        self._in_service(name)
        if not comment:
            raise StatusError("BadInvalidArgument", "The comment is empty.")
        return self._command(name, user, comment)

    def shelve(self, name: str, user: str, seconds: float | None) -> Sequence[Change]:
        """For `seconds` of plant time; or, given None, one shot: until it next clears, MAX_SHELVE_S at most."""
        status, one_shot = self._in_service(name), seconds is None
        if status.shelved and status.one_shot == one_shot:
            raise StatusError("BadConditionAlreadyShelved", f"{name} is already shelved.")
        if seconds is not None and not 0 < seconds <= MAX_SHELVE_S:
            raise StatusError("BadShelvingTimeOutOfRange", f"Shelve for above 0 and up to {MAX_SHELVE_S:g} s.")
        return self._command(name, user, shelved_until_s=self.time_s + (seconds or MAX_SHELVE_S), one_shot=one_shot)

    def unshelve(self, name: str, user: str) -> Sequence[Change]:
        if not self._in_service(name).shelved:
            raise StatusError("BadConditionNotShelved", f"{name} is not shelved.")
        return self._command(name, user, shelved_until_s=self.time_s)

    def enable(self, name: str, user: str) -> Sequence[Change]:
        if self.status(name).enabled:
            raise StatusError("BadConditionAlreadyEnabled", f"{name} is in service.")
        return self._command(name, user, enabled=True)

    def disable(self, name: str, user: str) -> Sequence[Change]:
        """Take it out of service."""
        if not self.status(name).enabled:
            raise StatusError("BadConditionAlreadyDisabled", f"{name} is already out of service.")
        return self._command(
            name, user, enabled=False, active=False, acknowledged=True, shelved_until_s=None, one_shot=False
        )

    def restart(self, state: Array) -> Sequence[Change]:
        """Begin a new run at `state`, as after Sim.Load: every alarm starts from normal."""
        before = self._statuses()
        self._machines = {name: AlarmStateMachine(alarm, self._stamp) for name, alarm in self.declared.items()}
        self._due_s = -math.inf
        self.scan(state)
        return self._changes(before)

    def snapshot(self) -> dict[str, Any]:
        """Fit for JSON."""
        alarms = {
            name: {"status": vars(machine.status).copy(), "flip_s": machine.flip_s, "release_s": machine.release_s}
            for name, machine in self._machines.items()
        }
        return {"version": SNAPSHOT_VERSION, "time_s": self.time_s, "alarms": alarms}

    def restore(self, snapshot: Mapping[str, Any]) -> Sequence[Change]:
        """Go on from a snapshot. Call `scan` next, with the state that was saved beside it."""
        if snapshot["version"] > SNAPSHOT_VERSION:
            raise UserError(f"The saved alarms have format {snapshot['version']}, which needs a newer Exotherm.")
        before = self._statuses()
        self.time_s, self._due_s, self._scanned = snapshot["time_s"], -math.inf, False
        for name, machine in self._machines.items():
            if saved := snapshot["alarms"].get(name):
                machine.status = Status(**saved["status"])
                machine.flip_s, machine.release_s = saved["flip_s"], saved["release_s"]
        return self._changes(before)

    def _machine(self, name: str) -> AlarmStateMachine:
        if name not in self._machines:
            raise StatusError("BadNodeIdUnknown", f"unknown alarm {name[:100]!r}. {suggest(name, self._machines)}")
        return self._machines[name]

    def _in_service(self, name: str) -> Status:
        if not self.status(name).enabled:
            raise StatusError("BadConditionDisabled", f"{name} is out of service.")
        return self.status(name)

    def _command(self, name: str, user: str, comment: str = "", **changes: Any) -> Sequence[Change]:
        if len(comment) > MAX_COMMENT:
            raise StatusError("BadInvalidArgument", f"A comment may have {MAX_COMMENT} characters at most.")
        before, machine = self._statuses(), self._machine(name)
        machine.set(user=user, comment=comment or machine.status.comment, **changes)
        self._evaluate()
        return self._changes(before)

    def _evaluate(self) -> Sequence[Change]:
        """Update every machine, and note what would have to change for that to be needed again."""
        if not self._scanned:
            return ()
        before, inputs = self._statuses(), self._inputs
        self._limits, suppressors = [], set()
        for machine in self._machines.values():
            alarm = machine.alarm
            slot, reference = self._slots[alarm.tag], self._slots[alarm.reference] if alarm.reference else -1
            value = inputs[slot] - inputs[reference]
            causes = [(self._slots[tag], when, inputs[self._slots[tag]] == when) for tag, when in alarm.suppressed_by]
            machine.update(self.time_s, value, any(held for _, _, held in causes))
            suppressors.update(causes)
            low, high = machine.band
            self._limits.append((slot, reference, low, high, low <= value <= high))
        suppressors.update((flag, 0.0, inputs[flag] == 0) for flag, _ in self._bad_flags)
        self._suppressors = list(suppressors)
        self._due_s = min(machine.due_s for machine in self._machines.values())
        return self._changes(before)

    def _statuses(self) -> list[Status]:
        return [machine.status for machine in self._machines.values()]

    def _changes(self, before: list[Status]) -> Sequence[Change]:
        return [
            Change(machine.alarm, old, machine.status, self.time_s)
            for machine, old in zip(self._machines.values(), before, strict=True)
            if machine.status is not old and machine.status != old
        ]


def _inputs(alarm: Alarm) -> list[str]:
    return [alarm.tag, *([alarm.reference] if alarm.reference else []), *(tag for tag, _ in alarm.suppressed_by)]
