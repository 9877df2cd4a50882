"""Names what is wrong, in the words of a scenario file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from supervisor.perception.detector import Detection
from supervisor.perception.estimation.estimator import Estimator
from supervisor.perception.estimation.keys import FAULTS, NOISY, RAMPING, UNKNOWN, WANDER_SHIFT
from supervisor.perception.residuals import residual_words
from supervisor.perception.signals.screening import rated_noise
from twin.description.flowsheet import Disturbance, Instrument, Valve, in_a_sentence

NO_FAULT = "no fault"
UNKNOWN_FAULT = "unknown"
_WORTH_LISTING = 0.05
# A fault that will stay below this share of its typical size for some minutes is no finding.
_NEGLIGIBLE, _STIRRING = 0.04, 0.025
_OUTLOOK_MIN, _OUTGROWN = 3.0, 2.0  # it is taken to grow for so long, but to no more than so many times its size
# Nor is a change by this share of the range in which the feed normally varies.
_NORMAL_SHARE = 0.1
# Nor an instrument's error of so many times its noise, nor stiction below this many % of travel.
_NOISES, _LEAST_STICTION = 3.0, 0.8
_LEAST_CAPACITY = 0.5
_ALL_GONE = -95.0  # %, from where a quantity cannot go on falling
_GRAVE = 0.25  # of its typical size
_BESIDE_A_GRAVE_ONE, _BESIDE_STICTION = 3.0, 10.0


@dataclass(frozen=True)
class Finding:
    """`sentence` says it plainly, for an operator."""

    target: str
    kind: str
    probability: float
    evidence: str
    size: float | None = None
    unit: str = ""
    per_min: float = 0.0
    sentence: str = ""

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
    def likely(self) -> list[Finding]:
        likely = [finding for finding in self.findings if finding.probability > 0.5] or list(self.findings[:1])
        return likely if self.label != NO_FAULT else []

    @property
    def headline(self) -> str:
        return "; ".join(finding.headline for finding in self.likely) or NO_FAULT

    def __str__(self) -> str:
        """Plain sentences, and then a line of evidence for each finding."""
        if self.label == NO_FAULT:
            return NO_FAULT
        plainly = " ".join("Perhaps: " * (finding.probability < 0.8) + finding.sentence for finding in self.likely)
        return "\n".join([plainly, *(f"{finding.headline}: {finding.evidence}" for finding in self.findings[:4])])


def _unknown(probability: float, evidence: str) -> Finding:
    return Finding(
        "", UNKNOWN_FAULT, probability, evidence, sentence="Something is wrong that no known fault explains."
    )


def _valve_words(valve: Valve) -> str:
    return f"The {in_a_sentence(valve.description)}" if " " in valve.description else valve.name


class Diagnoser:
    """`stirring` is the probability that some fault is under way, even if it is still too slight to be named."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.stirring, self._steps = estimator, 0.0, 0
        self._modelled: tuple[list[Finding], float] | None = None
        targets = [fault.target for fault in estimator.model.faults]
        normal = [np.ptp(x.variation) if x in estimator.model.arriving else 0.0 for x in targets]
        self._negligible = np.maximum(_NEGLIGIBLE * estimator.events.steps, _NORMAL_SHARE * np.array(normal))
        for place, fault in enumerate(estimator.model.faults):
            if isinstance(fault.target, Instrument):
                self._negligible[place] = max(self._negligible[place], _NOISES * rated_noise(fault.target))
        self._of_sensors = [place for place, target in enumerate(targets) if isinstance(target, Instrument)]
        self._sizes = np.array([fault.size for fault in estimator.model.faults])
        self._in_the_process = np.array([isinstance(target, Disturbance) for target in targets])
        part = estimator.model.part
        self._flow_faults = [
            [targets.index(valve), *(targets.index(part.instruments[n]) for n in [meter] if n is not None)]
            for valve, meter in zip(part.valves, estimator.intake.meters, strict=True)
        ]
        self._outlook_min = _OUTLOOK_MIN * estimator.model.part.pace

    def __call__(self, detection: Detection | None) -> Diagnosis:
        if self._modelled is None or self._steps != self._estimator.steps:
            self._modelled, self._steps = self._from_hypotheses(detection), self._estimator.steps
        modelled, probability = self._modelled
        findings = [*self._from_signals(), *modelled]
        probability = max([probability, *(finding.probability for finding in findings)])
        findings.sort(key=lambda finding: -round(finding.probability, 2))
        if self._estimator.lost_s or self._estimator.tangled:
            evidence = "no known fault, nor a few together, fits the measurements" + self._residual_words(detection)
            others = (finding for finding in findings if finding.label != UNKNOWN_FAULT)
            return Diagnosis((_unknown(1.0, evidence), *others), 1.0)
        return Diagnosis(tuple(findings), probability)

    def _from_signals(self) -> Iterator[Finding]:
        estimator, screening = self._estimator, self._estimator.screening
        for sensor, each in enumerate(estimator.model.part.instruments):
            name = each.name
            if screening.failed[sensor] and estimator.intake.has[sensor]:
                yield Finding(name, "fail", 1.0, "its quality is Bad", sentence=f"{name} has failed.")
            elif short := screening.shortfalls[sensor]:
                evidence = f"it reads {short:.3g} {each.unit} less than the balances give, so it is not used"
                yield Finding(name, "bias", 1.0, evidence, -short, each.unit, sentence=f"{name} is implausibly low.")
            elif screening.frozen[sensor]:
                yield Finding(name, "freeze", 1.0, "its reading has stopped moving", sentence=f"{name} is frozen.")
            elif screening.noisy(sensor):
                noise = float(screening.noise[sensor])
                evidence = f"it scatters {noise / screening.usual[sensor]:.0f} times as much as it should"
                yield Finding(name, "noise", 1.0, evidence, noise, each.unit, sentence=f"{name} has become noisy.")
        for valve, observer, commanded in zip(
            estimator.model.part.valves, estimator.valves, estimator.intake.mirror.commanded, strict=True
        ):
            # Met while it was shut, a valve's lost capacity can have been learned as its way of being.
            column = estimator.model.index[f"{valve.field}.capacity"]
            found, now = estimator.bank.means[estimator.bank.weights.argmax(), column], float(estimator.point[column])
            if commanded and found < _LEAST_CAPACITY and abs(now - found) < 0.1 * found:
                yield _describe(valve, 0.9, now - 1, 0.0, "")
            if not observer.sticks or observer.best.least_stiction < _LEAST_STICTION + observer.margin:
                continue
            held, slipped, words = observer.best.least_stiction, observer.best.most_stiction, _valve_words(valve)
            evidence, probability = (
                f"its flow held while the command moved {held:.1f} % away",
                observer.sticking_probability(),
            )
            if slipped > 100 and held > 30:
                yield Finding(valve.name, "stuck", probability, evidence, sentence=f"{words} is stuck.")
            else:
                evidence += f", and slipped at {slipped:.1f} %" if slipped <= 100 else ""
                sentence = f"{words} sticks." if slipped <= 100 else f"{words} sticks or is stuck: it has yet to slip."
                yield Finding(valve.name, "stiction", probability, evidence, held, "%", sentence=sentence)

    def _from_hypotheses(self, detection: Detection | None) -> tuple[list[Finding], float]:
        bank, screening = self._estimator.bank, self._estimator.screening
        rows = np.flatnonzero((bank.weights > 1e-4) & (bank.keys & (FAULTS | UNKNOWN) != 0))
        weights = bank.weights[rows]
        self.stirring = 0.0
        if weights.sum() < _WORTH_LISTING:
            return [], float(weights.sum())
        manners, levels, slopes = self._estimator.levels(rows)
        noisy, unknown = manners == NOISY, bank.keys[rows] & UNKNOWN > 0
        # It takes more to stand out in a plant whose feed wanders.
        negligible = self._negligible * (1 + self._in_the_process * bool(self._estimator.leader >> WANDER_SHIFT))
        for sensor, fault in enumerate(self._of_sensors):
            # An error within a reading's last digit is none, and an implausible reading has been named already.
            negligible[fault] = (
                np.inf if screening.shortfalls[sensor] else max(negligible[fault], screening.step(sensor))
            )
        # A fault takes the plant to where the model is less right, so a slight one beside it is mostly that error.
        if (grave := np.abs(weights @ levels) > _GRAVE * self._sizes).any():
            negligible[~grave] *= _BESIDE_A_GRAVE_ONE
        # A valve that sticks stands a little off where it is thought to, which passes for a slight fault of its flow.
        for observer, faults in zip(self._estimator.valves, self._flow_faults, strict=True):
            negligible[faults] *= _BESIDE_STICTION if observer.sticks else 1
        outlook = np.abs(levels) + self._outlook_min * np.abs(slopes)
        self.stirring = float(weights @ (outlook > _STIRRING * self._estimator.events.steps).any(axis=1))
        # A wander that begins only now is a change too.
        self.stirring += float(bank.weights @ ((bank.keys >> WANDER_SHIFT > 0) & (bank.keys & (FAULTS | UNKNOWN) == 0)))
        present = (manners >= 0) & ~noisy & (np.minimum(outlook, _OUTGROWN * np.abs(levels)) > negligible)
        findings, targets = [], [fault.target for fault in self._estimator.model.faults]
        if weights @ unknown > _WORTH_LISTING:
            findings.append(_unknown(float(weights @ unknown), "several quantities jumped at once"))
        # A suspicion that is only seconds old is mostly one odd reading, so it takes more to be listed.
        for fault in np.flatnonzero(np.where(bank.ages[rows], 1, 0.2) * weights @ present > _WORTH_LISTING).tolist():
            share = weights * present[:, fault]
            probability, growing = float(share.sum()), float(share @ (manners[:, fault] == RAMPING))
            level = float(share @ levels[:, fault]) / probability
            slope = float(share @ slopes[:, fault]) / probability if growing > probability / 2 else 0.0
            if isinstance(targets[fault], Instrument):  # a drift and a bias are two findings
                probability = max(growing, probability - growing)
            findings.append(_describe(targets[fault], probability, level, slope, self._residual_words(detection)))
        for fault in np.flatnonzero(weights @ noisy > _WORTH_LISTING).tolist():
            name, evidence = targets[fault].name, "its samples scatter about the balances"
            findings.append(
                Finding(name, "noise", float(weights @ noisy[:, fault]), evidence, sentence=f"{name} has become noisy.")
            )
        return findings, float(weights @ ((present | noisy).any(axis=1) | unknown))

    def _residual_words(self, detection: Detection | None) -> str:
        largest = sorted(detection.residuals.items(), key=lambda item: -abs(item[1]))[:2] if detection else []
        words = [
            f"{residual_words(self._estimator.plant)[name]} {value:+.1f} σ" for name, value in largest if abs(value) > 2
        ]
        return f" ({', '.join(words)})" if words else ""


def _describe(
    target: Disturbance | Instrument | Valve, probability: float, level: float, slope: float, residuals: str
) -> Finding:
    name = target.name
    if isinstance(target, Valve):
        evidence = f"the valve delivers {1 + level:.0%} of the flow for its position{residuals}"
        sentence = f"{_valve_words(target)} passes {max(1 + level, 0):.0%} of its usual flow."
        return Finding(name, "capacity", probability, evidence, 1 + level, sentence=sentence)
    if isinstance(target, Disturbance) and target.unit == "%" and level < _ALL_GONE:
        slope = max(slope, 0.0)
    unit, pace = target.unit, f", by {abs(slope):.2g} {target.unit} a minute" * bool(slope)
    if isinstance(target, Disturbance):
        evidence = f"the balances close with {name.replace('_', ' ')} at {level:+.3g} {unit}{residuals}"
        trend = f" and {'rising' if slope > 0 else 'falling'}{pace}" * bool(slope)
        sentence = f"{target.description} is {abs(level):.2g} {unit} {'up' if level > 0 else 'down'}{trend}."
        if meaning := target.when_up if level > 0 else target.when_down:
            sentence = f"{meaning.rstrip('.')}. {sentence}"
        return Finding(name, "change", probability, evidence, level, unit, slope, sentence)
    reads = f"reads {abs(level):.3g} {unit} too {'high' if level > 0 else 'low'}"
    evidence, sentence = (
        f"the balances close if it {reads}{residuals}",
        f"{name} {reads}{' and is drifting' * bool(slope)}{pace}.",
    )
    if slope:
        return Finding(name, "drift", probability, evidence, slope, f"{unit} per min", sentence=sentence)
    return Finding(name, "bias", probability, evidence, level, unit, sentence=sentence)
