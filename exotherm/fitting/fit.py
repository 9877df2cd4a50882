"""From logs to a `Fit`."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from exotherm.fitting.estimation import Estimation
from exotherm.fitting.experiments import advise
from exotherm.fitting.noise import noise_estimates
from exotherm.fitting.result import Comparison, Estimate, Fit, Trace
from exotherm.fitting.stretch import Stretch, stretches_of
from exotherm.fitting.unknowns import unknowns_of
from exotherm.logs.log import Log
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import UserError

# Residuals of this share of a tag's range are no matter of parameters, if they also dwarf the tag's own movement.
_IMPLAUSIBLE = 0.2
# A first guess whose simulation is off by this share of a range is improved as a predictor first.
_ASTRAY = 0.1


def fit(
    plant: Plant, logs: Sequence[Log], checks: Sequence[Log] = (), say: Callable[[str], None] = lambda _: None
) -> Fit:
    """`say` is told what is going on. The `checks` have no part in the estimates."""
    say("Compiling the model")
    unknowns = unknowns_of(plant)
    stretches = [stretch for log in logs for stretch in stretches_of(plant, unknowns, log)]
    estimation = estimate(stretches, say)
    say("Working out intervals and noise")
    shared, covariance = estimation.departures[: len(unknowns)], estimation.covariance()
    spreads = np.sqrt(np.diag(covariance))
    found = {x.name: Estimate(x, float(shared[place]), float(spreads[place])) for place, x in enumerate(unknowns)}
    found |= {each.unknown.name: each for each in noise_estimates(estimation)}
    estimates = [each for each in found.values() if each.unknown.is_marked or each.is_news]
    say("Trying experiments")
    advise(estimation, covariance, estimates)
    parts = list(zip(stretches, estimation.columns, strict=True))
    compared = [
        _compare(log, True, [(x, estimation.departures[at]) for x, at in parts if x.log is log]) for log in logs
    ]
    for log in checks:
        say(f"Simulating {log.name}")
        unseen = stretches_of(plant, unknowns, log)
        for stretch in unseen:
            stretch.begin(shared)
            stretch.predicts = stretch.is_unstable(shared)
        compared.append(_compare(log, False, [(stretch, shared) for stretch in unseen]))
    seen = Counter[str]()
    for each in compared:  # every run's file is trajectory.parquet
        seen[each.name] += 1
        each.name += f" ({seen[each.name]})" * (seen[each.name] > 1)
    return Fit(plant, estimates, compared, _warnings(estimation, estimates))


def estimate(stretches: Sequence[Stretch], say: Callable[[str], None]) -> Estimation:
    estimation, steps = Estimation(stretches, np.zeros(len(stretches[0].shared))), [0]

    def on_step() -> None:
        steps[0] += 1
        say(f"Fitting, step {steps[0]}")

    def errors() -> list[Array]:
        return [_errors(x, estimation.departures[at]) for x, at in zip(stretches, estimation.columns, strict=True)]

    for stretch, columns, error in zip(stretches, estimation.columns, errors(), strict=True):
        stretch.predicts = stretch.is_unstable(estimation.departures[columns]) or not np.median(error) < _ASTRAY
    for _ in range(2):
        for stretch, error, used in zip(stretches, errors(), estimation.used, strict=True):
            if not np.isfinite(error).all():
                raise UserError(
                    f"the simulation of {stretch.log.name} stops giving finite numbers. "
                    "Check the log's units, leave out any runaway, or give the plant a shorter `scan`."
                )
            moves = np.nanstd(stretch.schedule.measured, axis=0) / _spans(stretch)
            implausible = error > np.maximum(_IMPLAUSIBLE, 5 * moves)
            used[:] = (stretch.counts > 0) & (~implausible | implausible.all())
        estimation.solve(on_step, rough=True)
        for stretch, columns in zip(stretches, estimation.columns, strict=True):
            if stretch.predicts and not stretch.is_unstable(estimation.departures[columns]):
                stretch.predicts = False
                stretch.predicts = not np.isfinite(_errors(stretch, estimation.departures[columns])).all()
    estimation.solve(on_step)
    return estimation


def _spans(stretch: Stretch) -> Array:
    return np.array([stretch.plant.table.tags[tag].high - stretch.plant.table.tags[tag].low for tag in stretch.tags])


def _errors(stretch: Stretch, departures: Array) -> Array:
    """Each tag's root-mean-square residual, as a share of its range."""
    with np.errstate(all="ignore"):
        squares = (stretch.residuals(departures[None])[:, :, 0] ** 2).sum(axis=0)
    return np.asarray(np.sqrt(squares / (stretch.counts > 0).sum(axis=0)) / _spans(stretch))


def _compare(log: Log, was_fitted: bool, parts: Sequence[tuple[Stretch, Array]]) -> Comparison:
    comparison, pieces = Comparison(log.name, was_fitted, list(parts[0][0].drivers.notes)), dict[str, list[Array]]()
    for stretch, departures in parts:
        simulated = stretch.simulated(stretch.starts(departures[None]))[:, :, 0]
        for tag, measured, own in zip(stretch.tags, stretch.schedule.measured.T, simulated.T, strict=True):
            pieces.setdefault(tag, []).append(np.array([stretch.times_s, measured, own])[:, np.isfinite(measured)])
        words = [f"From {stretch.times_s[0]:g} s:"] * (len(parts) > 1) + [stretch.start_note]
        own_values = zip(stretch.own, departures[len(stretch.shared) :], strict=False)
        if days := [f"{x.name} {z * x.deviation:+.2g} {x.unit}" for x, z in own_values if x.field.endswith(".later")]:
            words.append(f"Its own conditions: {', '.join(days)}.")
        if stretch.predicts:
            words.append(
                "Driven like this the plant is unstable, so each reading corrects the model, and the errors are those "
                "of predicting the next sample. Log the setpoints for a free simulation."
            )
        comparison.notes.append(" ".join(words))
    comparison.traces = {tag: Trace(*np.concatenate(own, axis=1)) for tag, own in pieces.items()}
    return comparison


def _warnings(estimation: Estimation, estimates: Sequence[Estimate]) -> list[str]:
    found = [
        f"{tag} in {stretch.log.name} is far from anything that the model can give, and was left out of the fit."
        for stretch, used in zip(estimation.stretches, estimation.used, strict=True)
        for tag, column in zip(stretch.tags, used.T, strict=True)
        if not column.any()
    ]
    found += [
        f"{each.unknown.name} ended far from its first guess. Either that was wrong, or it stands in for something "
        "that the equations lack, and the model should not be trusted outside the range of these logs."
        for each in estimates
        if each.is_suspect
    ]
    if not estimation.converged:
        found.append("The search had not settled when it ended. Fit again from the fitted file.")
    return list(dict.fromkeys(found))
