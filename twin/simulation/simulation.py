"""One plant running one scenario. No clock and no I/O: the live twin and offline runs both drive this."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twin.compiled import Array
from twin.compiler.native import Function
from twin.config.plants import true_plant
from twin.config.scenario import MAX_ENTRIES, Fault, Scenario, find_kind, find_target
from twin.description.plant import Plant
from twin.errors import Refusal, Refused, UserError
from twin.measurements import Measurements, measured_columns
from twin.plc import commands, forces, safety, sequences
from twin.simulation.faults import Scheduled, effect, hidden_targets, schedule, variation
from twin.simulation.link import Link
from twin.simulation.migration import released_digest, released_state
from twin.simulation.model import model_of
from twin.simulation.state import STATE
from twin.tags.declarations import Cause, SupervisorMode, Tag, User, Value
from twin.tags.logic import HORIZON_S, NOT_YET, STARTUP
from twin.tags.table import TagTable

SNAPSHOT_VERSION = 2
SETPOINT_DELAY_S = 1.0


class Deferred(NamedTuple):
    """A write that waits for its scan. A supervisor's is dropped if `overrides` has moved on by then.

    With `arguments`, it is a scenario's call, and `tag` names the method.
    """

    scan: int
    order: int
    tag: str
    value: float
    user: User
    overrides: float | None
    arguments: Sequence[str | float] | None = None


class Landed(NamedTuple):
    """What became of a deferred write. `refusal` is None if it took effect. For a call, `new` is its arguments."""

    time_s: float
    tag: str
    old: Value
    new: float | str
    user: User
    refusal: str | None


class Columns:
    """Picks the numeric values of some tags out of states, with NaN where the quality is Bad."""

    def __init__(self, table: TagTable, tags: Iterable[Tag]) -> None:
        self.tags = [tag for tag in tags if tag.field]
        self._values = np.array([table.place(tag.name) for tag in self.tags], dtype=int)
        self._with_quality = np.array([column for column, tag in enumerate(self.tags) if tag.bad_field], dtype=int)
        self._bad = np.array([table.places[tag.bad_field] for tag in self.tags if tag.bad_field], dtype=int)

    def __call__(self, states: Array) -> Array:
        picked = states.take(self._values, axis=-1)
        bad = states.take(self._bad, axis=-1)
        if bad.any():
            picked[..., self._with_quality] = np.where(bad, np.nan, picked[..., self._with_quality])
        return picked


def belongs_to(snapshot: Mapping[str, Any], plant: Plant) -> bool:
    return bool(snapshot["plant"] == (released_digest(plant) if snapshot["version"] == 1 else plant.digest))


class Simulation:
    """`plant` is the plant as described, and `truth` as it really is: the scenario's `truth:` makes them differ.

    `values` is the state, in the layout of `truth`. Its tags' fields are in the same places for both.
    """

    def __init__(self, plant: Plant, scenario: Scenario, mode: SupervisorMode = SupervisorMode.ADVISORY) -> None:
        self.plant, self.scenario, self.table = plant, scenario, plant.table
        self.truth = true_plant(plant, scenario.truth_overrides) if scenario.truth else plant
        self.model = model_of(self.truth)
        self.values = self.model.start(scenario.start)
        self.state = STATE.view(self.values)
        self.state.seed, self.state.noise_scale, self.state.supervisor_mode = scenario.seed, scenario.noise, mode
        self.state.trips_bypassed = scenario.bypass_trips
        self.recent = self.model.ring(self.values)
        self.scans = 0
        self.on_landed: Callable[[Landed], None] = lambda landed: None
        safety.set_outside(self.values, self.truth, scenario.safety_system == "outside")
        self._hazards = [row.field for row in self.truth.flowsheet.logic.rows if row.hazard]
        self._measured, self._columns = Columns(self.table, self.table.measured), measured_columns(self.table)
        self._link = scenario.link and Link(scenario.link, self.table.measured, plant.scan_s)
        self._targets = hidden_targets(self.truth.flowsheet) | self.table.fault_targets
        watched = self.truth.flowsheet.watched
        self._watched = [self.truth.index[f"{each.field}.{item}"] for each in watched for item in ("now", "ago")]
        self._faults: list[Scheduled] = []
        self._fault_changes: list[tuple[float, str]] = []
        self._deferred: list[Deferred] = []
        self._order = 0
        for hidden in variation(self.truth.flowsheet, scenario.seed) if scenario.variation else ():
            self._schedule(hidden, hidden=True)
        for position, fault in enumerate(scenario.faults):
            self._schedule(fault.timed(scenario.seed, position))
        for action in scenario.actions:
            name, arguments = action.write or action.call or "", action.arguments if action.call else None
            self._defer(action.at_min * 60, name, action.value or 0.0, User.OPERATOR, None, arguments)

    @property
    def time_s(self) -> float:
        return self.state.time_s

    def scan(self, trip_demand: int = Cause.NONE) -> None:
        """One scan, with the interlock's answer to the one before."""
        self.state.trip_demand = trip_demand
        began_s = self.state.time_s if self._hazards else 0.0
        self.advance(1)
        for cause in self._hazards:
            if self.values[self.truth.index[f"{cause}.crossed_at"]] == began_s:
                self.values[self.truth.index[f"{cause}.allowed_s"]] = self._time_allowed(cause)

    def _time_allowed(self, cause: str) -> float:
        """Run a copy on from the crossing, which was a scan ago, with no further trip and no operator."""
        copy, hazard = self.restore(self.plant, self.snapshot()), self.truth.index[f"{cause}.hazard_at"]
        copy.values[:], copy.scans = self.recent[(self.scans - 1) % len(self.recent)], self.scans - 1
        copy._deferred, copy.state.trips_bypassed, copy.values[hazard], crossed_s = [], True, NOT_YET, copy.time_s
        with suppress(UserError):  # equations that break down have long passed any hazard
            while copy.values[hazard] == NOT_YET and copy.time_s - crossed_s < HORIZON_S:
                copy.advance(30 * self.plant.scans_per_second)
        return round(float(copy.time_s if copy.values[hazard] == NOT_YET else copy.values[hazard]) - crossed_s, 3)

    def advance(self, scans: int, interlock: Function | None = None) -> None:
        """Many scans. A compiled `interlock` sets each one's trip demand."""
        end = self.scans + scans
        self._apply_due()
        while self.scans < end:
            count = int(min(end, self._next_due())) - self.scans
            self.model.scans(self.values, self.recent, count, interlock)
            self.scans += count
            self._apply_due()

    def watched(self) -> list[float]:
        """What the interlock judges: each watched true value now, then a second ago."""
        return [*map(self.values.item, self._watched)]

    def measurements(self) -> Measurements:
        """The last second's scans, as the scenario's `link` delivers them. Call it on each whole plant second."""
        self.recent[self.scans % len(self.recent)] = self.values
        rows = range(self.scans + 2 - len(self.recent), self.scans + 1)
        scans = self._measured(self.recent.take(rows, axis=0, mode="wrap"))
        return Measurements(self._columns, self._link(scans, self.scans) if self._link else scans)

    def read(self, name: str) -> Value:
        """The value of Truth.Faults or of any tag with a field. A Bad sensor keeps its last."""
        if name == "Truth.Faults":
            return "; ".join(map(str, self.active_faults()))
        if name == "SIS.FirstOut":
            return self.table.causes[int(self.state.first_out)]
        tag = self.table.tags[name]
        return tag.typed(float(self.values[self.table.places[tag.field or name]]))

    def check_write(self, name: str, value: object, user: User) -> float:
        tag = self.table.find(name)
        number = self.table.check_write(tag, value, user)
        commands.check_mode(self.values, self.truth, tag, number, user)
        return number

    def write(self, name: str, value: object, user: User = User.OPERATOR) -> None:
        """Write between two scans, or raise `Refused` and change nothing."""
        commands.store(self.values, self.truth, self.table.find(name), self.check_write(name, value, user), user)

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
        safety.trip(self.values, self.truth, cause)

    def reset(self, demand: int = 0) -> None:
        """`demand` is the interlock's newest answer."""
        safety.reset(self.values, self.truth, demand)

    def start_up(self) -> None:
        sequences.start(self.values, self.truth, STARTUP)

    def drive(self, outputs: Mapping[str, float]) -> None:
        """Set outputs of the user's safety PLC, by element. True is energised."""
        safety.drive(self.values, self.truth, outputs)

    def call(self, method: str, *arguments: Any) -> None:
        """Call one of the `SCRIPTED` methods between two scans, or raise `UserError` and change nothing."""
        plant, table = (self.values, self.truth), self.table

        def release(*points: Tag) -> None:
            for point in points:
                forces.release(self.values, table, point)

        methods: dict[str, Callable[..., None]] = {
            "SIS.Trip": partial(self.trip, Cause.MANUAL),
            "SIS.Reset": partial(self.reset, int(self.state.trip_demand)),
            "SIS.Bypass": partial(safety.bypass, *plant),
            "Startup.Begin": self.start_up,
            "Sequence.Start": partial(sequences.start, *plant),
            "Sequence.Hold": partial(sequences.hold, *plant),
            "Sequence.Resume": partial(sequences.resume, *plant),
            "Sequence.Abort": partial(sequences.abort, *plant),
            "Force.Set": lambda name, value: forces.force(*plant, forces.find_point(table, name), value),
            "Force.Release": lambda name: release(forces.find_point(table, name)),
            "Force.ReleaseAll": lambda: release(*forces.points(table)),
            "Sim.ClearFault": self.clear_fault,
            "Sim.ClearFaults": self.clear_faults,
        }
        methods[method](*arguments)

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
        self._drop(self.faults())

    def clear_fault(self, target: str, kind: str = "") -> None:
        """The same for one target's faults, or for those of one kind."""
        found = find_target(target, self.table)
        kinds = (find_kind(kind, found),) if kind.strip() else found.kinds
        own = [
            x for x in self.faults() if x.fault.target == found.name and x.fault.kind in kinds and x.end > self.scans
        ]
        if not own:
            what = f"{kinds[0]} fault" if kind.strip() else "fault"
            raise Refused(Refusal.WRONG_MODE, f"{found.name} has no {what}, now or to come.")
        self._drop(own)

    def _drop(self, entries: list[Scheduled]) -> None:
        self._reschedule([entry for entry in self._faults if entry not in entries])
        for target in {entry.fault.target for entry in entries if entry.active(self.scans)}:
            self._update(target)

    def snapshot(self) -> dict[str, Any]:
        """Everything needed to go on from here, by name and fit for JSON."""
        self._apply_due()
        return {
            "version": SNAPSHOT_VERSION,
            "plant": self.plant.digest,
            "scenario": self.scenario.model_dump(),
            "state": dict(zip(self.truth.fields, self.values.tolist(), strict=True)),
            "recent": dict(zip(self.truth.fields, self.recent.T.tolist(), strict=True)),
            "faults": [{"fault": entry.fault.model_dump(), "hidden": entry.hidden} for entry in self._faults],
            "deferred": [write._asdict() for write in sorted(self._deferred)],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles through a snapshot, since `state` is a view of `values` and a plain copy would separate them."""
        return self.restore, (self.plant, self.snapshot())

    @classmethod
    def restore(cls, plant: Plant, snapshot: Mapping[str, Any]) -> "Simulation":
        if snapshot["version"] > SNAPSHOT_VERSION:
            raise UserError(f"The saved state has format {snapshot['version']}, which needs a newer Exotherm.")
        if not belongs_to(snapshot, plant):
            raise UserError("The saved state belongs to a plant with other parameters.")
        restored = cls(plant, Scenario.model_validate(snapshot["scenario"]))
        state, recent, fields = snapshot["state"], snapshot["recent"], restored.truth.fields
        if snapshot["version"] == 1:
            rows = [dict(zip(recent, row, strict=True)) for row in zip(*recent.values(), strict=True)]
            restored.values[:], *restored.recent[:] = (released_state(plant, old) for old in (state, *rows))
            oldest = restored.recent[(round(restored.time_s / plant.scan_s) + 1) % len(rows)]
            restored.values[restored._watched[1::2]] = oldest[restored._watched[::2]]
        else:
            restored.values[:] = [state[field] for field in fields]
            restored.recent[:] = np.array([recent[field] for field in fields]).T
        scan_s = plant.scan_s
        restored.scans = round(restored.time_s / scan_s)
        restored._reschedule(
            [schedule(Fault.model_validate(entry["fault"]), scan_s, entry["hidden"]) for entry in snapshot["faults"]]
        )
        restored._deferred = [Deferred(**write | {"user": User(write["user"])}) for write in snapshot["deferred"]]
        restored._order = max((write.order for write in restored._deferred), default=0)
        return restored

    def _schedule(self, fault: Fault, hidden: bool = False) -> None:
        self._add(schedule(fault, self.plant.scan_s, hidden), self.scans)

    def _reschedule(self, entries: list[Scheduled]) -> None:
        self._faults, self._fault_changes = [], []
        for entry in entries:
            self._add(entry, self.scans + 1)

    def _add(self, entry: Scheduled, earliest: int) -> None:
        self._faults.append(entry)
        for scan in {entry.start, entry.ramp_end, entry.end} - {math.inf}:
            if earliest <= scan <= entry.end:
                heapq.heappush(self._fault_changes, (scan, entry.fault.target))

    def _defer(self, time_s: float, tag: str, value: float, user: User, *more: Any) -> None:
        self._order += 1
        scan = round(time_s / self.plant.scan_s)
        heapq.heappush(self._deferred, Deferred(scan, self._order, tag, value, user, *more))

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
        fields = effect(self._targets[target], self._faults, self.scans, self.plant.scan_s)
        for name, value in fields.items():
            self.values[self.truth.index[name]] = value
        forces.mask_failures(self.values, self.table)

    def _land(self, write: Deferred) -> None:
        old, refusal = self.read(write.tag) if write.arguments is None else "", None
        try:
            if write.overrides not in (None, self.state.overrides):
                refusal = "An operator acted in the meantime."
            elif write.arguments is None:
                self.write(write.tag, write.value, write.user)
            else:
                self.call(write.tag, *write.arguments)
        except Refused as error:
            refusal = str(error)
        new = write.value if write.arguments is None else ", ".join(map(repr, write.arguments))
        self.on_landed(Landed(self.time_s, write.tag, old, new, write.user, refusal))
