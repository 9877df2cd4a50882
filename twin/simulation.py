"""One plant running one scenario. No clock and no I/O: the live twin and offline runs both drive this."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from twin.compiled import Array
from twin.config.plant import Plant
from twin.config.scenario import MAX_ENTRIES, Fault, Scenario
from twin.errors import Refusal, Refused, UserError
from twin.measurements import Measurements, measured_columns
from twin.plants import field_index, numerics
from twin.plc import commands, forces
from twin.plc.state import State
from twin.process.faults import Scheduled, effect, schedule, variation
from twin.tags.declarations import Cause, Kind, SupervisorMode, Tag, User, Value
from twin.tags.table import tag_table

SNAPSHOT_VERSION = 1
SETPOINT_DELAY_S = 1.0

_TEMPERATURE = field_index("reactor.vessel.temperature")


class Deferred(NamedTuple):
    """A write that waits for its scan. A supervisor's is dropped if `overrides` has moved on by then."""

    scan: int
    order: int
    tag: str
    value: float
    user: User
    overrides: float | None


class Landed(NamedTuple):
    """What became of a deferred write. `refusal` is None if it took effect."""

    time_s: float
    tag: str
    old: Value
    new: float
    user: User
    refusal: str | None


class Columns:
    """Picks the numeric values of some tags out of states, with NaN where the quality is Bad."""

    def __init__(self, tags: Iterable[Tag]) -> None:
        self.tags = [tag for tag in tags if tag.field]
        self._values = np.array([field_index(tag.field or "") for tag in self.tags])
        self._with_quality = np.array([column for column, tag in enumerate(self.tags) if tag.bad_field], dtype=int)
        self._bad = np.array([field_index(tag.bad_field) for tag in self.tags if tag.bad_field], dtype=int)

    def __call__(self, states: Array) -> Array:
        picked = states.take(self._values, axis=-1)
        bad = states.take(self._bad, axis=-1)
        if bad.any():
            picked[..., self._with_quality] = np.where(bad, np.nan, picked[..., self._with_quality])
        return picked


class Simulation:
    def __init__(self, plant: Plant, scenario: Scenario, mode: SupervisorMode = SupervisorMode.ADVISORY) -> None:
        self.plant, self.scenario = plant, scenario
        self.table = tag_table(plant)
        self.numerics = numerics(plant.kind)
        self.layout, self.parameters = self.numerics.layout, self.numerics.parameters(plant)
        self.values = self.numerics.design_state(plant)
        self.state: State = self.layout.view(self.values)
        self.state.seed, self.state.noise_scale, self.state.supervisor_mode = scenario.seed, scenario.noise, mode
        self.recent = np.tile(self.values, (plant.scans_per_second + 1, 1))
        self.scans = 0
        self.on_landed: Callable[[Landed], None] = lambda landed: None
        self._measured, self._columns = Columns(self.table.measured), measured_columns(self.table)
        self._faults: list[Scheduled] = []
        self._fault_changes: list[tuple[float, str]] = []
        self._deferred: list[Deferred] = []
        self._order = 0
        for hidden in variation(plant.variation, scenario.seed) if scenario.variation else ():
            self._schedule(hidden, hidden=True)
        for position, fault in enumerate(scenario.faults):
            self._schedule(fault.timed(scenario.seed, position))
        for action in scenario.actions:
            self._defer(action.at_min * 60, action.write, action.value, User.OPERATOR, None)

    @property
    def time_s(self) -> float:
        return self.state.time_s

    def scan(self, trip_demand: Cause = Cause.NONE) -> None:
        """One scan, with the interlock's answer to the one before."""
        self._apply_due()
        self.numerics.scan(self.values, self.parameters, self.recent, float(trip_demand))
        self.scans += 1
        self._apply_due()

    def advance(self, scans: int, scanner: Callable[[Array, Array, Array, int], None]) -> None:
        """Many scans by a compiled `scanner`, which calls `scan_and_record` with trip demands of its own."""
        end = self.scans + scans
        self._apply_due()
        while self.scans < end:
            count = int(min(end, self._next_due())) - self.scans
            scanner(self.values, self.parameters, self.recent, count)
            self.scans += count
            self._apply_due()

    def true_temperatures(self) -> tuple[float, float]:
        """What the interlock judges: the true temperature now and one second ago."""
        return float(self.values[_TEMPERATURE]), float(self.recent[(self.scans + 1) % len(self.recent), _TEMPERATURE])

    def measurements(self) -> Measurements:
        """The last second's scans. Call it on each whole plant second."""
        self.recent[self.scans % len(self.recent)] = self.values
        rows = range(self.scans + 2 - len(self.recent), self.scans + 1)
        return Measurements(self._columns, self._measured(self.recent.take(rows, axis=0, mode="wrap")))

    def read(self, name: str) -> Value:
        """The value of Truth.Faults or of any tag with a field. A Bad sensor keeps its last."""
        if name == "Truth.Faults":
            return "; ".join(map(str, self.active_faults()))
        if name == "SIS.FirstOut":
            return Cause(int(self.state.first_out)).text
        tag = self.table.tags[name]
        value = float(self.values[self.layout.index[tag.field or name]])
        return value if tag.kind == Kind.ANALOG else bool(value) if tag.kind == Kind.FLAG else int(value)

    def check_write(self, name: str, value: object, user: User) -> float:
        tag = self.table.find(name)
        number = self.table.check_write(tag, value, user)
        commands.check_mode(self.state, tag, user)
        return number

    def write(self, name: str, value: object, user: User = User.OPERATOR) -> None:
        """Write between two scans, or raise `Refused` and change nothing."""
        commands.store(self.values, self.numerics, self.table.find(name), self.check_write(name, value, user), user)

    def submit(self, setpoints: Mapping[str, float], data_time_s: float) -> None:
        """A supervisor's setpoints, all or none. They land one second after the data that they rest on.

        That delay holds at every speed, which is what makes a live run repeat an offline one.
        """
        checked = {
            self.table.find(name).name: self.check_write(name, value, User.SUPERVISOR)
            for name, value in setpoints.items()
        }
        for name, value in checked.items():
            self._defer(data_time_s + SETPOINT_DELAY_S, name, value, User.SUPERVISOR, self.state.overrides)
        self._apply_due()

    def trip(self, cause: Cause) -> None:
        """Latch between two scans, so that it holds in a paused plant too. The outputs go safe with the next scan."""
        if not self.state.tripped:
            self.state.tripped, self.state.first_out, self.state.trip_time_s = True, float(cause), self.time_s

    def reset(self) -> None:
        """Clear the trip latch. The caller has the interlock's permissive."""
        commands.reset(self.state)

    def start_up(self) -> None:
        commands.start_up(self.state, self.plant)

    def faults(self) -> list[Scheduled]:
        return [entry for entry in self._faults if not entry.hidden]

    def active_faults(self) -> list[Fault]:
        return [entry.fault for entry in self._faults if not entry.hidden and entry.active(self.scans)]

    def inject(self, fault: Fault) -> None:
        fault = fault.not_before(self.time_s / 60)
        self._faults = [entry for entry in self._faults if entry.end > self.scans]
        if len(self.faults()) >= MAX_ENTRIES:
            raise Refused(Refusal.OUT_OF_RANGE, f"The plant holds the limit of {MAX_ENTRIES} faults. Clear them first.")
        self._schedule(fault.timed(self.scenario.seed, len(self.faults())))
        self._apply_due()

    def clear_faults(self) -> None:
        """End the active faults and drop those to come. The seed's variation stays."""
        targets = {fault.target for fault in self.active_faults()}
        self._reschedule([entry for entry in self._faults if entry.hidden])
        for target in targets:
            self._update(target)

    def snapshot(self) -> dict[str, Any]:
        """Everything needed to go on from here, by name and fit for JSON."""
        self._apply_due()
        return {
            "version": SNAPSHOT_VERSION,
            "plant": self.plant.digest,
            "scenario": self.scenario.model_dump(),
            "state": self.layout.to_names(self.values),
            "recent": dict(zip(self.layout.names, self.recent.T.tolist(), strict=True)),
            "faults": [{"fault": entry.fault.model_dump(), "hidden": entry.hidden} for entry in self._faults],
            "deferred": [write._asdict() for write in sorted(self._deferred)],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy made field by field would part `state` from the `values` that it views."""
        return self.restore, (self.plant, self.snapshot())

    @classmethod
    def restore(cls, plant: Plant, snapshot: Mapping[str, Any]) -> "Simulation":
        if snapshot["version"] > SNAPSHOT_VERSION:
            raise UserError(f"The saved state has format {snapshot['version']}, which needs a newer Exotherm.")
        if snapshot["plant"] != plant.digest:
            raise UserError("The saved state belongs to a plant with other parameters.")
        restored = cls(plant, Scenario.model_validate(snapshot["scenario"]))
        restored.values[:] = restored.layout.from_names(snapshot["state"])
        restored.recent[:] = restored.layout.from_names(snapshot["recent"]).T
        restored.scans = round(restored.time_s / plant.control.scan_s)
        scan_s = plant.control.scan_s
        restored._reschedule(
            [schedule(Fault.model_validate(entry["fault"]), scan_s, entry["hidden"]) for entry in snapshot["faults"]]
        )
        restored._deferred = [Deferred(**write | {"user": User(write["user"])}) for write in snapshot["deferred"]]
        restored._order = max((write.order for write in restored._deferred), default=0)
        return restored

    def _schedule(self, fault: Fault, hidden: bool = False) -> None:
        self._add(schedule(fault, self.plant.control.scan_s, hidden), self.scans)

    def _reschedule(self, entries: list[Scheduled]) -> None:
        self._faults, self._fault_changes = [], []
        for entry in entries:
            self._add(entry, self.scans + 1)

    def _add(self, entry: Scheduled, earliest: int) -> None:
        self._faults.append(entry)
        for scan in {entry.start, entry.ramp_end, entry.end} - {math.inf}:
            if earliest <= scan <= entry.end:
                heapq.heappush(self._fault_changes, (scan, entry.fault.target))

    def _defer(self, time_s: float, tag: str, value: float, user: User, overrides: float | None) -> None:
        self._order += 1
        scan = round(time_s / self.plant.control.scan_s)
        heapq.heappush(self._deferred, Deferred(scan, self._order, tag, value, user, overrides))

    def _next_due(self) -> float:
        return min(
            self._fault_changes[0][0] if self._fault_changes else math.inf,
            self._deferred[0].scan if self._deferred else math.inf,
        )

    def _apply_due(self) -> None:
        while self._fault_changes and self._fault_changes[0][0] <= self.scans:
            self._update(heapq.heappop(self._fault_changes)[1])
        while self._deferred and self._deferred[0].scan <= self.scans:
            self._land(heapq.heappop(self._deferred))

    def _update(self, target: str) -> None:
        fields = effect(self.table.fault_targets[target], self._faults, self.scans, self.plant.control.scan_s)
        for name, value in fields.items():
            self.values[self.layout.index[name]] = value
        forces.mask_failures(self.values, self.table)

    def _land(self, write: Deferred) -> None:
        old, refusal = self.read(write.tag), None
        if write.overrides not in (None, self.state.overrides):
            refusal = "An operator acted in the meantime."
        else:
            try:
                self.write(write.tag, write.value, write.user)
            except Refused as error:
                refusal = str(error)
        self.on_landed(Landed(self.time_s, write.tag, old, write.value, write.user, refusal))
