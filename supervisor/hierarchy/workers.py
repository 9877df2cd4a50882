"""The workers of a running plant. Each reports on its unit, and while it has targets proposes setpoints for them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from supervisor.hierarchy.network import Network, weights_path
from supervisor.hierarchy.observation import Encoder, Observations
from supervisor.planning.gate import Setpoints, Verdict
from supervisor.planning.planner import COORDINATOR, Goal
from twin.description.plant import Plant
from twin.description.tasks import Task
from twin.errors import UserError
from twin.measurements import Measurements, measured_columns
from twin.tags.declarations import Mode, SupervisorMode
from twin.tags.table import TagTable

_TRIM = "A trim toward the coordinator's targets"
_SMOOTHING_S = 180.0
_ON_TARGET_TOLERANCES = 3
_MOST_REFUSALS = 5
_REST_S = 600.0


@dataclass(frozen=True)
class Report:
    """A worker's status. `means` are its unit's tags over the last few minutes."""

    unit: str
    in_charge: str
    targets: dict[str, float]
    means: dict[str, float]
    manual: list[str]
    settled: bool


@dataclass(frozen=True)
class Move:
    """Setpoints that have passed the gate. They are a goal for `goal_s`, as the targets behind them are."""

    setpoints: Setpoints
    reason: str
    source: str
    goal_s: float
    verdict: Verdict

    @property
    def routine(self) -> bool:
        return self.reason == _TRIM


class Worker:
    """Without a `network`, or whenever it cannot be used, the setpoints are the targets and the PID loops do it all."""

    def __init__(self, task: Task, design: dict[str, float], table: TagTable) -> None:
        self.task, self.source, self._table = task, f"{task.unit} worker", table
        self.setpoints = [f"{controlled.loop}.SP" for controlled in task.controlled]
        self.network: Network | None = None
        self.standing_by = ""
        self.on_target_s = 0
        self._columns = measured_columns(table)
        self._encode = Encoder(task, design, self._columns.__getitem__)
        self._refusals, self._resting_until_s = 0, -math.inf

    def load(self, folder: Path) -> Network:
        return Network.load(weights_path(folder, self.task.unit), self._encode.names, self.task.trims)

    def move(
        self, measurements: Measurements, targets: Setpoints, judge: Callable[[Setpoints], Verdict]
    ) -> tuple[Setpoints, str, Verdict] | None:
        tags = [tag for tag in self.setpoints if tag in targets]
        if self.network and not (why := self._obstacle(measurements, tags)):
            wanted = self._wanted(self.network, measurements, targets)
            self.standing_by = ""
            if all(wanted[tag] == measurements[tag] for tag in tags):
                return None
            if (verdict := judge(wanted)).passed:
                self._refusals = 0
                return wanted, _TRIM, verdict
            self._refusals, why = self._refusals + 1, f"the gate refused its move ({verdict.reason})"
            if self._refusals >= _MOST_REFUSALS:
                self._refusals, self._resting_until_s = 0, measurements.time_s + _REST_S
        self.standing_by = why if self.network else ""
        plain = {tag: targets[tag] for tag in tags if measurements[tag] != targets[tag]}
        if plain and (verdict := judge(plain)).passed:
            return plain, f"The PID loops take over, as {self.standing_by or 'no policy is in use'}", verdict
        return None

    def _obstacle(self, measurements: Measurements, tags: list[str]) -> str:
        if measurements.time_s < self._resting_until_s:
            return f"the gate refused {_MOST_REFUSALS} of its moves in a row"
        if tags != self.setpoints:
            return "a loop is not in AUTO"
        return next((f"{tag} is Bad" for tag in self._encode.tags if math.isnan(measurements[tag])), "")

    def observe(self, measurements: Measurements, targets: Setpoints) -> Observations:
        """As in its environment, with `targets` in the place of the operator's."""
        row = measurements.newest(self._columns)
        for tag, target in targets.items():
            row[self._columns[tag.replace(".SP", ".TARGET")]] = target
        return self._encode(row.reshape(1, -1, 1), 1).ravel()

    def _wanted(self, network: Network, measurements: Measurements, targets: Setpoints) -> dict[str, float]:
        trims, wanted = network(self.observe(measurements, targets)).tolist(), {}
        for tag, controlled, trim in zip(self.setpoints, self.task.controlled, trims, strict=True):
            target, low, high = targets[tag], self._table.movables[tag].low, self._table.movables[tag].high
            # The gate judges a setpoint as if it stood for good, so a trim goes at most halfway to a constraint.
            for constraint in (each for each in self._table.constraints if each.tag == f"{controlled.loop}.PV"):
                low, high = max(low, (target + constraint.low) / 2), min(high, (target + constraint.high) / 2)
            wanted[tag] = min(max(round(target + trim * controlled.trim, 3), low), high)
        return wanted


def fits(plant: Plant) -> bool:
    """Whether the plant has anything to coordinate."""
    return plant.tradeoff is not None


class WorkerTeam:
    def __init__(self, plant: Plant, table: TagTable) -> None:
        self.workers = [Worker(task, plant.design, table) for task in plant.tasks.values() if task.worker_step_s]
        self.targets: Setpoints = {}
        self._offered: tuple[Setpoints, Mapping[str, Network]] | None = None
        self._units = {module: unit for unit in table.units for module in unit.modules}
        self._columns = measured_columns(table)
        self._means = np.full(len(self._columns), np.nan)

    def networks(self, folders: list[Path]) -> tuple[dict[str, Network], list[str]]:
        """Each worker's from the first folder that has one, and what went wrong with any that is left to PID."""
        networks, troubles = {}, []
        for worker in self.workers if folders else ():
            unit = worker.task.unit
            try:
                networks[unit] = worker.load(next((f for f in folders if weights_path(f, unit).exists()), folders[-1]))
            except UserError as error:
                troubles.append(f"The {unit} is left to its PID loops: {error}")
        return networks, troubles

    def offer(self, targets: Setpoints, networks: Mapping[str, Network]) -> None:
        """The workers take these up once they are the planner's goal, which is once they have been written."""
        self._offered = targets, networks

    def watch(self, measurements: Measurements, goal: Goal | None) -> None:
        """Call it each plant second, with the planner's goal."""
        if goal and goal.source == COORDINATOR and self._offered and self._offered[0].items() <= goal.setpoints.items():
            (self.targets, networks), self._offered = self._offered, None
            for worker in self.workers:
                worker.network, worker.standing_by = networks.get(worker.task.unit), ""
        if goal is None or goal.source != COORDINATOR:
            self.targets = {}
        newest = measurements.newest(self._columns)
        smoothed = self._means + (newest - self._means) / _SMOOTHING_S
        self._means = np.where(np.isnan(smoothed), newest, smoothed)
        for worker in self.workers:
            worker.on_target_s += 1
            for controlled in worker.task.controlled:
                error = self._means[self._columns[f"{controlled.loop}.PV"]] - self._target(
                    measurements, controlled.loop
                )
                if not abs(error) <= _ON_TARGET_TOLERANCES * controlled.tolerance:
                    worker.on_target_s = 0

    def _target(self, measurements: Measurements, loop: str) -> float:
        return self.targets.get(f"{loop}.SP", measurements[f"{loop}.TARGET"])

    def move(self, measurements: Measurements, goal: Goal | None, judge: Callable[[Setpoints], Verdict]) -> Move | None:
        """The workers take turns, so that each is judged with the others' moves in place."""
        if not self.targets or goal is None or measurements["Supervisor.Mode"] != SupervisorMode.AUTO:
            return None
        now_s = measurements.time_s
        for turn, worker in enumerate(reversed(self.workers)):
            if now_s % worker.task.worker_step_s != 2 * turn:
                continue
            if any(measurements[tag] != goal.setpoints.get(tag, measurements[tag]) for tag in worker.setpoints):
                worker.standing_by = "the planner has moved its setpoints"
            elif moved := worker.move(measurements, self.targets, judge):
                return Move(moved[0], moved[1], worker.source, goal.expires_s - now_s, moved[2])
        return None

    def reports(self, measurements: Measurements) -> dict[str, Report]:
        return {worker.task.unit: self._report(worker, measurements) for worker in self.workers}

    def _report(self, worker: Worker, measurements: Measurements) -> Report:
        task, loops = worker.task, [controlled.loop for controlled in worker.task.controlled]
        in_charge = "learned policy" if self.targets and worker.network else "PID loops"
        shown = (tag.name for tag in self._units[loops[0]].tags if tag.name.endswith((".PV", ".OP")))
        return Report(
            task.unit,
            f"PID loops, as {worker.standing_by}" if self.targets and worker.standing_by else in_charge,
            {f"{loop}.SP": self._target(measurements, loop) for loop in loops},
            {tag: float(self._means[self._columns[tag]]) for tag in shown},
            [loop for loop in loops if measurements[f"{loop}.MODE"] != Mode.AUTO],
            worker.on_target_s >= 60 * task.episode_min / 4,
        )
