"""Simple policies to measure the planner against. Each acts on the same detector and diagnosis as the planner has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from supervisor.core import Observer
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import Finding
from supervisor.planning.setpoints import movable_setpoints
from supervisor.policy import Decision
from twin.config.documents import BUNDLED
from twin.description.plant import Plant
from twin.measurements import Measurements

_SURE = 0.9

# For each setpoint, the share of the way from its design value to its safe value. So it fits a plant of any size.
Move = Mapping[str, float]


@dataclass(frozen=True)
class Rule:
    severe_from: float = math.inf  # see `severity`
    mild: Move = field(default_factory=dict)
    severe: Move = field(default_factory=dict)


class Playbook:
    """The moves for a plant, from configs/baselines. One that has no file there is parked in its safe state."""

    def __init__(self, plant: Plant) -> None:
        self._setpoints = {tag: each for tag, each in movable_setpoints(plant).items() if each.safe is not None}
        files = (BUNDLED / "baselines" / Path(document.source).name for document in reversed(plant.source.documents))
        given: dict[str, Any] = next((yaml.safe_load(file.read_bytes()) for file in files if file.is_file()), {})
        self.park: Move = dict.fromkeys(self._setpoints, 1.0) | given.get("park", {})
        self.max_cool: Move = {tag: 1.0 for tag, each in self._setpoints.items() if not each.is_flow}
        self.rules = {label: Rule(**rule) for label, rule in given.get("rules", {}).items()}

    def setpoints(self, move: Move) -> dict[str, float]:
        return {
            tag: each.rounded(each.design + move.get(tag, 0.0) * ((each.safe or 0.0) - each.design), 1)
            for tag, each in self._setpoints.items()
        }


def severity(finding: Finding) -> float:
    """The share of flow lost for a capacity, and otherwise the size, or what a ramp adds in ten minutes if more."""
    size = finding.size or 0
    return 1 - size if finding.kind == "capacity" else max(abs(size), 10 * abs(finding.per_min))


class AtFirstAlarm(Observer):
    def __init__(self, plant: Plant, detector: Detector | None, move: Move) -> None:
        super().__init__(plant, detector)
        self._setpoints: dict[str, float] | None = Playbook(plant).setpoints(move)

    def decide(self, measurements: Measurements) -> Decision | None:
        if self._setpoints is None or not self.observe(measurements).alarm:
            return None
        setpoints, self._setpoints = self._setpoints, None
        return Decision(setpoints, "The detector's first alarm.")


class RuleTable(Observer):
    """From the first alarm on, it does what the table says for the diagnosis, and follows that if it changes."""

    def __init__(self, plant: Plant, detector: Detector | None) -> None:
        super().__init__(plant, detector)
        self._playbook, self._alarmed = Playbook(plant), False
        self._move: Move = {}

    def row(self, measurements: Measurements) -> tuple[str, bool] | None:
        """The diagnosis, and whether it is severe, once there has been an alarm and it is sure."""
        perception = self.observe(measurements)
        self._alarmed |= perception.alarm
        findings = perception.diagnosis.findings
        if not self._alarmed or not findings or findings[0].probability < _SURE or measurements["SIS.Tripped"]:
            return None
        rule = self._playbook.rules.get(findings[0].label)
        return findings[0].label, rule is None or severity(findings[0]) >= rule.severe_from

    def decide(self, measurements: Measurements) -> Decision | None:
        if (row := self.row(measurements)) is None:
            return None
        label, severe = row
        rule = self._playbook.rules.get(label, Rule(0, severe=self._playbook.park))
        move = rule.severe if severe else rule.mild
        if move == self._move:
            return None
        self._move = move
        return Decision(self._playbook.setpoints(move), f"The rule for {'severe' if severe else 'mild'} {label}.")
