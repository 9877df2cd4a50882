"""Simple policies to measure the planner against. Each acts on the same detector and diagnosis as the planner has."""

import math
from typing import NamedTuple

from supervisor.core import Observer
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import Finding
from supervisor.policy import Decision
from twin.description.plant import Plant
from twin.measurements import Measurements

_SURE = 0.9


class Move(NamedTuple):
    """Against the design point and the supervisor's low limit, so that it means the same on any plant."""

    feed_share: float
    cooling_share: float  # 0 leaves the temperature, 1 takes it to the low limit

    def setpoints(self, plant: Plant) -> dict[str, float]:
        design, limits = plant.design_point, plant.supervisor_limits
        cooler = design.temperature_k - self.cooling_share * (design.temperature_k - limits.temperature_low_k)
        feed = self.feed_share * design.feed_l_min
        return {
            "TIC101.SP": min(round(cooler, 2), limits.temperature_high_k),
            "FIC101.SP": min(max(round(feed, 2), limits.feed_low_l_min), limits.feed_high_l_min),
        }


HOLD = Move(1.0, 0.0)
MAX_COOL = Move(1.0, 1.0)
PARK = Move(0.2, 20 / 35)  # 20 L/min and 330 K on the bundled reactor


class Rule(NamedTuple):
    label: str
    severe_from: float  # see `severity`
    mild: Move
    severe: Move


# Tuned for the least cost on development seeds by benchmarks/slow/rule_table.py. Anything else parks.
RULES = (
    Rule("TIC101 drift", 0.4, HOLD, Move(0.95, 0.8)),
    Rule("heat_transfer change", 15.0, Move(0.95, 0.0), Move(0.55, 0.0)),
    Rule("coolant_valve stiction", 8.0, HOLD, HOLD),
    Rule("coolant_valve capacity", 0.6, Move(0.95, 0.0), Move(0.45, 0.3)),
    Rule("AI101 freeze", math.inf, HOLD, HOLD),
)


def severity(finding: Finding) -> float:
    """The share of flow lost for a capacity, and otherwise the size, or what a ramp adds in ten minutes if more."""
    size = finding.size or 0
    return 1 - size if finding.kind == "capacity" else max(abs(size), 10 * abs(finding.per_min))


class AtFirstAlarm(Observer):
    def __init__(self, plant: Plant, detector: Detector, move: Move) -> None:
        super().__init__(plant, detector)
        self._move: Move | None = move

    def decide(self, measurements: Measurements) -> Decision | None:
        if self._move is None or not self.observe(measurements).alarm:
            return None
        move, self._move = self._move, None
        return Decision(move.setpoints(self.plant), "The detector's first alarm.")


class RuleTable(Observer):
    """From the first alarm on, it does what the table says for the diagnosis, and follows that if it changes."""

    def __init__(self, plant: Plant, detector: Detector, rules: tuple[Rule, ...] = RULES) -> None:
        super().__init__(plant, detector)
        self._rules = {rule.label: rule for rule in rules}
        self._alarmed, self._move = False, HOLD

    def row(self, measurements: Measurements) -> tuple[str, bool] | None:
        """The diagnosis, and whether it is severe, once there has been an alarm and it is sure."""
        perception = self.observe(measurements)
        self._alarmed |= perception.alarm
        findings = perception.diagnosis.findings
        if not self._alarmed or not findings or findings[0].probability < _SURE or measurements["SIS.Tripped"]:
            return None
        rule = self._rules.get(findings[0].label)
        return findings[0].label, rule is None or severity(findings[0]) >= rule.severe_from

    def decide(self, measurements: Measurements) -> Decision | None:
        if (row := self.row(measurements)) is None:
            return None
        label, severe = row
        rule = self._rules.get(label, Rule(label, 0, PARK, PARK))
        move = rule.severe if severe else rule.mild
        if move == self._move:
            return None
        self._move = move
        return Decision(move.setpoints(self.plant), f"The rule for {'severe' if severe else 'mild'} {label}.")
