"""How far the supervisor trusts its model, and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from supervisor.perception.estimation.estimator import MISFIT_LIMIT, Estimator
from supervisor.perception.estimation.keys import FAULTS, UNKNOWN, WANDER_SHIFT
from supervisor.perception.learnable import unknowns
from twin.description.expressions import evaluate

_GRADES = ((0.8, "high"), (0.5, "fair"), (0.2, "low"), (0.0, "very low"))
# Innovations have a mean square of 1 by chance, give or take.
_USUAL_MISFIT = 1.6


@dataclass(frozen=True)
class Confidence:
    """Each doubt leaves a share of the trust, and `level` is their product. It is a grade, and no probability.

    `learned` has the ways in which the plant is known to differ from its description. Those cost no trust.
    """

    doubts: tuple[tuple[float, str], ...]
    learned: tuple[str, ...]

    @property
    def level(self) -> float:
        return math.prod(share for share, _ in self.doubts)

    def __str__(self) -> str:
        """The main reason, and then a line for the others and one for what was learned."""
        grade = next(word for least, word in _GRADES if self.level >= least)
        first, *others = [words for _, words in sorted(self.doubts)] or ["the model fits the measurements"]
        lines = (("Also", others), ("Unlike its description", self.learned))
        more = (f"{title}: {'; '.join(parts)}." for title, parts in lines if parts)
        return "\n".join([f"Trust is {grade}: {first}.", *more])


def confidence(estimator: Estimator, acquaintance: float) -> Confidence:
    """`acquaintance` is the share that has passed of the time that it takes to get to know the plant."""
    if not estimator.following:
        return Confidence(((0.0, "the plant is moving faster than the model can follow"),), ())
    return Confidence(tuple(_doubts(estimator, acquaintance)), tuple(_learned(estimator)))


def _doubts(estimator: Estimator, acquaintance: float) -> Iterator[tuple[float, str]]:
    screening, bank, scan_s = estimator.screening, estimator.bank, estimator.plant.scan_s
    if acquaintance < 1:
        yield 0.25 + 0.5 * round(acquaintance, 1), "it is still getting to know the plant"
    if estimator.sparseness > 1:
        yield 0.15, f"data every {estimator.sampled_every_s:.3g} s is too sparse for this plant"
    if estimator.tangled:
        yield 0.15, "no known fault, nor a few together, explains the measurements"
    elif (excess := (estimator.misfit - _USUAL_MISFIT) / (MISFIT_LIMIT - _USUAL_MISFIT)) > 0:
        yield max(1 - 0.85 * round(excess, 1), 0.05), "the model predicts the measurements poorly"
    faults = bank.keys & (FAULTS | UNKNOWN)
    if (agreed := float(bank.weights @ (faults == faults[bank.weights.argmax()]))) < 0.8:
        yield 0.5 + 0.5 * round(agreed, 1), "several explanations of the measurements are still open"
    for place, each in enumerate(estimator.model.part.instruments):
        in_loop, period_s = each.name in estimator.plant.flowsheet.loops, screening.cadence["period"][place] * scan_s
        if not screening.live(place):
            yield 0.75 if in_loop else 0.9, f"the model stands in for {each.name}"
        elif screening.noisy(place):
            yield 0.85 if in_loop else 0.95, f"{each.name} is noisy"
        elif (wandering := math.sqrt(estimator.noise.colours[place])) > 2 * screening.rated[place]:
            yield 0.85, f"{each.name} strays from the model by about {wandering:.1g} {each.unit}"
        elif in_loop and screening.noise_is_on and screening.cadence["held_share"][place] > 0.7:
            yield 0.93, f"{each.name} moves only in steps of {screening.cadence['quantum'][place]:.1g} {each.unit}"
        elif in_loop and screening.noise_is_on and period_s > max(each.period_s, 0.7 * estimator.model.part.pace):
            yield 0.96, f"{each.name} arrives only every {period_s:.3g} s"


def _learned(estimator: Estimator) -> Iterator[str]:
    model, means = estimator.model, estimator.bank.means[estimator.bank.weights.argmax()]
    for unknown in (unknown for unknown in unknowns(estimator.plant) if estimator.departs(unknown.departure)):
        departure = float(means[model.index[unknown.departure]])
        if unknown.measure is None:
            yield f"{unknown.words} is about {math.exp(departure):.2g} times as large"
        else:
            found = unknown.measure.from_si(evaluate(unknown.value, {unknown.departure: departure}))
            yield f"{unknown.words} is about {found:.2g}"
    for each in model.part.disturbances:
        value, margin = means[model.index[f"{each.field}.value"]], 0.1 * each.typical
        if (
            estimator.departs(f"{each.field}.value")
            and not each.variation[0] - margin < value < each.variation[1] + margin
        ):
            yield f"{each.name.replace('_', ' ')} has been at {value:+.3g} {each.unit} from the start"
    for valve, observer in zip(model.part.valves, estimator.valves, strict=True):
        best = observer.best
        if abs(np.log((best.lag_s + 0.1) / (valve.lag_s.constant + 0.1))) > 3 * best.lag_deviation + 0.2:
            yield f"{valve.name} lags by {best.lag_s:.2g} s"
        if abs(best.curve - math.log(valve.rangeability.constant)) > 0.5:
            yield f"{valve.name} has a rangeability of about {math.exp(best.curve):.2g}"
    if wander := estimator.leader >> WANDER_SHIFT:
        name = model.quantities[int(estimator.events.wanders[wander - 1, 0])].name.split(".")[1]
        yield f"{name.replace('_', ' ')}, or something like it, wanders"
