"""Names what is wrong, in the words of a scenario file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from supervisor.perception.detector import Detection
from supervisor.perception.estimator import Estimator, typical_sizes
from supervisor.perception.hypotheses import KINDS, NOISY_ANALYSER, RAMP_BITS, UNKNOWN
from supervisor.perception.kalman import LEVELS, RAMPING, SLOPES
from supervisor.perception.model import FAULTS
from supervisor.perception.screening import SENSORS
from twin.tags.table import TagTable

NO_FAULT = "no fault"
UNKNOWN_FAULT = "unknown"
_WORTH_LISTING = 0.05
# A fault that will stay below this share of its typical size for some minutes is no finding.
_NEGLIGIBLE = 0.025
_OUTLOOK_MIN = 3.0

_RESIDUAL_WORDS = {
    "mass": "mass balance",
    "energy": "reactor heat balance",
    "jacket": "jacket heat balance",
    "coolant_valve": "coolant flow against its command",
    "coolant_scatter": "scatter of coolant flow about its command",
    "feed_valve": "feed flow against its command",
    "supply": "coolant supply temperature",
}


@dataclass(frozen=True)
class Finding:
    target: str
    kind: str
    probability: float
    evidence: str
    size: float | None = None
    unit: str = ""
    per_min: float = 0.0

    @property
    def label(self) -> str:
        return f"{self.target} {self.kind}".strip()

    @property
    def headline(self) -> str:
        size = "" if self.size is None else f" {self.size:.3g} {self.unit}".rstrip()
        growth = f", moving {self.per_min:+.2g} {self.unit}/min" if self.per_min else ""
        return f"{self.label}{size}{growth} (p {self.probability:.2f})"


@dataclass(frozen=True)
class Diagnosis:
    """Findings, likeliest first. Faults may stand together, so their probabilities need not add up to 1."""

    findings: tuple[Finding, ...]
    fault_probability: float

    @property
    def label(self) -> str:
        return self.findings[0].label if self.findings and self.fault_probability > 0.5 else NO_FAULT

    @property
    def headline(self) -> str:
        likely = [finding for finding in self.findings if finding.probability > 0.5] or self.findings[:1]
        return "; ".join(finding.headline for finding in likely) if self.label != NO_FAULT else NO_FAULT

    def __str__(self) -> str:
        if self.label == NO_FAULT:
            return NO_FAULT
        return "; ".join(f"{finding.headline}: {finding.evidence}" for finding in self.findings[:4])


class Diagnoser:
    def __init__(self, estimator: Estimator, table: TagTable) -> None:
        self._estimator = estimator
        targets = {name.lower(): target for name, target in table.fault_targets.items()}
        self._targets = [targets[name] for name in FAULTS.names]
        self._units = {name: target.unit for name, target in table.fault_targets.items()}
        self._negligible = _NEGLIGIBLE * np.array([typical_sizes(estimator.plant)[name] for name in FAULTS.names])

    def __call__(self, detection: Detection | None) -> Diagnosis:
        modelled, probability = self._from_hypotheses(detection)
        findings = [*self._from_signals(), *modelled]
        probability = max([probability, *(finding.probability for finding in findings)])
        findings.sort(key=lambda finding: -round(finding.probability, 2))
        if self._estimator.lost_s or self._estimator.tangled:
            evidence = "no known fault, nor a few together, fits the measurements" + _residual_words(detection)
            others = (finding for finding in findings if finding.label != UNKNOWN_FAULT)
            return Diagnosis((Finding("", UNKNOWN_FAULT, 1.0, evidence), *others), 1.0)
        return Diagnosis(tuple(findings), probability)

    def _from_signals(self) -> Iterator[Finding]:
        estimator, screening = self._estimator, self._estimator.screening
        for sensor, name in enumerate(SENSORS):
            if screening.failed[sensor]:
                yield Finding(name, "fail", 1.0, "its quality is Bad")
            elif screening.frozen[sensor]:
                yield Finding(name, "freeze", 1.0, "its reading has stopped moving")
            elif screening.noisy(sensor):
                evidence = f"it scatters {screening.noise[sensor] / screening.rated[sensor]:.0f} times as much as rated"
                yield Finding(name, "noise", 1.0, evidence, screening.noise[sensor], self._units[name])
        for name, valve in (("feed_valve", estimator.feed_valve), ("coolant_valve", estimator.coolant_valve)):
            if not valve.sticks:
                continue
            held, slipped = valve.best.least_stiction, valve.best.most_stiction
            evidence = f"its flow held while the command moved {held:.1f} % away"
            if slipped > 100 and held > 30:
                yield Finding(name, "stuck", valve.sticking_probability(), evidence)
            else:
                evidence += f", and slipped at {slipped:.1f} %" if slipped <= 100 else ""
                yield Finding(name, "stiction", valve.sticking_probability(), evidence, held, "%")

    def _from_hypotheses(self, detection: Detection | None) -> tuple[list[Finding], float]:
        bank = self._estimator.bank
        rows = np.flatnonzero((bank.weights > 1e-4) & (bank.keys != 0))
        weights, keys, means = bank.weights[rows], bank.keys[rows, None], bank.means[rows]
        if weights.sum() < _WORTH_LISTING:
            return [], float(weights.sum())
        kinds = np.arange(KINDS)
        ramping = (keys >> (RAMP_BITS + kinds) & 1) > 0
        sizes = np.abs(means[:, LEVELS:SLOPES])
        sizes[:, :RAMPING] += _OUTLOOK_MIN * np.abs(means[:, SLOPES:])
        present = ((keys >> kinds & 1) > 0) & (sizes > self._negligible)
        findings = []
        for fault in np.flatnonzero(weights @ present > _WORTH_LISTING).tolist():
            share = weights * present[:, fault]
            probability = float(share.sum())
            level = float(share @ means[:, LEVELS + fault]) / probability
            growing = fault < RAMPING and share @ ramping[:, fault] > probability / 2
            slope = float(share @ means[:, SLOPES + fault]) / probability if growing else 0.0
            findings.append(self._describe(fault, probability, level, slope, _residual_words(detection)))
        others = (keys >> np.array([UNKNOWN, NOISY_ANALYSER]) & 1) > 0
        unknown, noisy = (weights @ others).tolist()
        if unknown > _WORTH_LISTING:
            findings.insert(0, Finding("", UNKNOWN_FAULT, unknown, "several quantities jumped at once"))
        if noisy > _WORTH_LISTING:
            findings.append(Finding("AI101", "noise", noisy, "its samples scatter about the mass balance"))
        return findings, float(weights @ (present.any(axis=1) | others.any(axis=1)))

    def _describe(self, fault: int, probability: float, level: float, slope: float, residuals: str) -> Finding:
        name, unit, kinds = self._targets[fault].name, self._targets[fault].unit, self._targets[fault].kinds
        if "capacity" in kinds:
            evidence = f"the valve delivers {1 + level:.0%} of the flow for its position{residuals}"
            return Finding(name, "capacity", probability, evidence, 1 + level)
        if "change" in kinds:
            evidence = f"the balances close with {name.replace('_', ' ')} at {level:+.3g} {unit}{residuals}"
            return Finding(name, "change", probability, evidence, level, unit, slope)
        evidence = (
            f"the balances close if it reads {abs(level):.3g} {unit} too {'high' if level > 0 else 'low'}{residuals}"
        )
        if slope:
            return Finding(name, "drift", probability, evidence, slope, f"{unit} per min")
        return Finding(name, "bias", probability, evidence, level, unit)


def _residual_words(detection: Detection | None) -> str:
    largest = sorted(detection.residuals.items(), key=lambda item: -abs(item[1]))[:2] if detection else []
    words = [f"{_RESIDUAL_WORDS[name]} {value:+.1f} σ" for name, value in largest if abs(value) > 2]
    return f" ({', '.join(words)})" if words else ""
