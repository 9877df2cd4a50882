"""The supervisor in advisory mode over a log: what it notices and advises, and when the plant's own alarms come."""

import math
from dataclasses import dataclass

import numpy as np

from exotherm.logs.log import Log
from exotherm.replay.completion import OURS, Completion
from supervisor.core import Supervisor
from supervisor.live.reporting.wording import SURE, explained
from supervisor.perception.diagnosis import Diagnosis, Finding
from supervisor.planning.planner import Plan
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import UserError
from twin.measurements import Measurements
from twin.plc.alarms import Alarms
from twin.tags.alarms import Alarm, AlarmKind

_REPEAT_S = 120.0
_NO_MOVE = 1e-5  # of a range: the rounding of a logged number


@dataclass
class Noticed:
    """`first` is the finding as it was announced, and `last` as it was known when it ended or the log did."""

    time_s: float
    first: Finding
    last: Finding
    until_s: float | None = None


@dataclass(frozen=True)
class Advice:
    time_s: float
    setpoints: dict[str, float]
    urgent: bool
    reason: str


@dataclass(frozen=True)
class Raised:
    time_s: float
    alarm: Alarm


class Replay:
    """Give `take` each of `seconds` in turn. `risks` has the time and the risk of a trip after each."""

    def __init__(self, plant: Plant, log: Log) -> None:
        self.plant, self.log = plant, log
        given = [name for name in log.series if not name.startswith(OURS)]
        if not any(each.tag in given for each in plant.flowsheet.instruments.values()):
            raise UserError(f"{log.name} has none of the instruments of {plant.name}, so there is nothing to follow.")
        self._completion, self._series = Completion(plant, given), [log.series[name] for name in given]
        self.account = self._completion.account()
        self.findings: list[Noticed] = []
        self.advice: list[Advice] = []
        self.alarms: list[Raised] = []
        self.risks: list[tuple[float, float]] = []
        # The fitted detector only adds words to the evidence, and would first have to be calibrated.
        self._supervisor, self._alarms = Supervisor(plant, None), Alarms(plant.table)
        self._standing: dict[str, Noticed] = {}
        self._advised_s = -math.inf
        # A row for each scan in which anything was logged. The supervisor bridges the time between them itself.
        distinct = {id(each.times_s): each.times_s for each in self._series}.values()
        scans = np.unique(np.ceil(np.concatenate([*distinct]) / plant.scan_s - 1e-6))
        times_s = (scans * plant.scan_s).round(3) + 0.0
        self._times_s = times_s = times_s[times_s >= min(self._all_begun_s(), times_s[-1])]
        starts = np.flatnonzero(np.diff(np.ceil(times_s), prepend=-1))
        self.seconds = list(map(slice, starts.tolist(), [*starts[1:].tolist(), len(times_s)]))
        self._block, self._block_at = np.empty((0, len(given))), 0

    def _all_begun_s(self) -> float:
        """A tag that has yet to be logged for the first time is not Bad. One that begins far later is."""
        firsts = [float(each.times_s[0]) for each in self._series]
        steps_s = [float(np.median(np.diff(x.times_s))) for x in self._series if len(x.times_s) > 1]
        usual_s = float(np.median(steps_s or [0.0]))
        return max(first for first in firsts if first <= min(firsts) + max(60.0, 2 * usual_s))

    def _readings(self, rows: slice) -> Array:
        if rows.stop > self._block_at + len(self._block):
            times_s = self._times_s[rows.start : rows.stop + 10_000]
            self._block, self._block_at = np.column_stack([each.at(times_s) for each in self._series]), rows.start
        return self._block[rows.start - self._block_at : rows.stop - self._block_at]

    def take(self, second: slice) -> None:
        rows, completion = [], self._completion
        for time_s, readings in zip(self._times_s[second].tolist(), self._readings(second), strict=True):
            rows.append(completion.row(time_s, readings))
            for change in self._alarms.scan(completion.values):
                is_limit = change.alarm.kind not in (AlarmKind.BAD_INPUT, AlarmKind.SYSTEM)
                if (
                    change.status.active
                    and not change.before.active
                    and is_limit
                    and completion.can_raise(change.alarm)
                ):
                    self.alarms.append(Raised(time_s, change.alarm))
        now = completion.measurements(rows)
        plan, perception = self._supervisor.decide(now), self._supervisor.perception
        assert perception is not None
        self._notice(now.time_s, perception.diagnosis)
        if plan:
            self._advise(now, plan)
        holding = self._supervisor.planner.holding
        self.risks.append((now.time_s, holding.trip_risk if holding else math.nan))

    def _notice(self, time_s: float, diagnosis: Diagnosis) -> None:
        """A finding is announced above the probability SURE, and ends when that falls below 1 - SURE."""
        found = {finding.label: finding for finding in reversed(diagnosis.findings)}
        for label, finding in found.items():
            if finding.probability > SURE and label in self._standing:
                self._standing[label].last = finding
            elif finding.probability > SURE:
                self._standing[label] = Noticed(time_s, finding, finding)
                self.findings.append(self._standing[label])
        for label in [label for label in self._standing if label not in found or found[label].probability < 1 - SURE]:
            self._standing.pop(label).until_s = time_s

    def _advise(self, now: Measurements, plan: Plan) -> None:
        """A log cannot follow advice, so the planner keeps repeating it. It is reported at most every two minutes."""
        tags = self.plant.table.tags
        moves = [abs(value - now[tag]) / (tags[tag].high - tags[tag].low) for tag, value in plan.setpoints.items()]
        # Do not advise a return to a setpoint that was only assumed.
        if max(moves) < _NO_MOVE or (not plan.urgent and plan.setpoints.keys() & self._completion.assumed):
            return
        if now.time_s - self._advised_s >= _REPEAT_S or plan.urgent > self.advice[-1].urgent:
            self._advised_s, reason = now.time_s, explained(plan, self._supervisor, now)
            self.advice.append(Advice(now.time_s, dict(plan.setpoints), plan.urgent, reason))

    def next_alarm(self, time_s: float, until_s: float | None = None) -> Raised | None:
        """The first of the plant's alarms that came from then on."""
        return next((x for x in self.alarms if time_s <= x.time_s <= (math.inf if until_s is None else until_s)), None)
