"""From logs to a `Fit`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from exotherm.fitting.estimation import Estimation, rms
from exotherm.fitting.experiments import advise
from exotherm.fitting.noise import noise_estimates, noise_shifts
from exotherm.fitting.result import Z95, Comparison, Estimate, Fit, Trace
from exotherm.fitting.stretch import Stretch, stretches_of
from exotherm.fitting.unknowns import Unknown, switched_on, unknowns_of
from exotherm.logs.log import Log
from twin.compiled import Array
from twin.description.expressions import nodes
from twin.description.plant import Plant
from twin.errors import UserError

# Residuals of this share of a tag's range are no matter of parameters, if they also dwarf the tag's own movement.
_IMPLAUSIBLE = 0.2
# A first guess whose simulation is off by this share of a range is improved as a predictor first.
_ASTRAY = 0.1
# A term that the plant file leaves out is added if it is this many standard deviations from nothing.
_SIGNIFICANT = 3.0
# Where a loop's output is known only at its samples, its valve's lag is unsure by this share of their period.
_TIMING = 0.5
# For the error of the simulation itself, no interval is narrower than this share of the first one.
_FINEST = 0.002

Say = Callable[[str], None]


def fit(plant: Plant, logs: Sequence[Log], checks: Sequence[Log] = (), say: Say = lambda _: None) -> Fit:
    """`say` is told what is going on. The `checks` have no part in the estimates."""
    say("Compiling the model")
    described = unknowns_of(plant)
    estimation = estimate(*switched_on(plant, described), logs, say)
    found = _estimates(estimation, covariance := estimation.covariance())
    while absent := {name: x for name, x in found.items() if x.unknown.initial and not _is_present(x)}:
        say(f"Fitting again without {', '.join(absent)}")
        for name, each in absent.items():
            found[name] = Estimate(
                replace(each.unknown, low=0, initial=0), 0, each.spread + each.departure / Z95, is_absent=True
            )
        kept = [each for each in described if not found[each.name].is_absent]
        estimation = estimate(*switched_on(plant, kept), logs, say, np.array([found[x.name].departure for x in kept]))
        # What those terms might have explained stays in the intervals.
        fewer = _estimates(estimation, covariance := estimation.covariance())
        found |= {
            name: replace(x, spread=max(x.spread, found[name].spread * (x.unknown.kind != "noise")))
            for name, x in fewer.items()
        }
    estimates = [each for each in found.values() if each.unknown.is_marked or each.is_news]
    say("Trying experiments")
    advise(estimation, covariance, estimates)
    first, shared = estimation.stretches[0], estimation.departures[: estimation.shared]
    parts = [(x, estimation.departures[at]) for x, at in zip(estimation.stretches, estimation.columns, strict=True)]
    compared = [_compare(log, True, [part for part in parts if part[0].log is log]) for log in logs]
    for log in checks:
        say(f"Simulating {log.name}")
        compared.append(_compare(log, False, [(x, shared) for x in _set_up(first.plant, first.shared, log, shared)]))
    seen = Counter[str]()
    for entry in compared:  # every run's file is trajectory.parquet
        seen[entry.name] += 1
        entry.name += f" ({seen[entry.name]})" * (seen[entry.name] > 1)
    return Fit(plant, estimates, compared, _warnings(estimation, estimates) + _extrapolations(plant, logs, checks))


def _is_present(term: Estimate) -> bool:
    return term.departure - term.unknown.bounds[0] > _SIGNIFICANT * term.spread


def estimate(
    plant: Plant, unknowns: Sequence[Unknown], logs: Sequence[Log], say: Say, start: Array | None = None
) -> Estimation:
    """Two rough rounds find the neighbourhood. The second can simulate logs that the first guesses could not follow."""
    shared, steps = np.array([each.initial for each in unknowns]) if start is None else start, count(1)

    def on_step() -> None:
        say(f"Fitting, step {next(steps)}")

    for astray in (_ASTRAY, np.inf):
        estimation = Estimation([x for log in logs for x in _set_up(plant, unknowns, log, shared, astray)], shared)
        for stretch, used, errors in zip(estimation.stretches, estimation.used, estimation.errors(), strict=True):
            if not np.isfinite(errors).all():
                raise UserError(
                    f"the simulation of {stretch.log.name} stops giving finite numbers. "
                    "Check the log's units, leave out any runaway, or give the plant a shorter `scan`."
                )
            moves = np.nanstd(stretch.schedule.measured, axis=0)
            implausible = errors > np.maximum(_IMPLAUSIBLE * _spans(stretch), 5 * moves)
            used &= ~implausible | implausible.all()
        estimation.solve(on_step, rough=True)
        shared = estimation.departures[: len(unknowns)]
        if all(x.any(axis=0).all() for x in estimation.used) and not any(x.predicts for x in estimation.stretches):
            break
    estimation.solve(on_step)
    return estimation


def _set_up(
    plant: Plant, unknowns: Sequence[Unknown], log: Log, shared: Array, astray: float = np.inf
) -> list[Stretch]:
    """As a free simulation if that is stable and not `astray`, or else as a predictor with every loop open."""
    stretches = stretches_of(plant, unknowns, log)
    for stretch in stretches:
        stretch.begin(shared)
    if any(x.is_unstable(shared) or not np.median(_errors(x, shared)) < astray for x in stretches):
        stretches = stretches_of(plant, unknowns, log, open_loop=True)
        for stretch in stretches:
            stretch.predicts = True
            stretch.begin(shared)
    return stretches


def _estimates(estimation: Estimation, covariance: Array) -> dict[str, Estimate]:
    """Their intervals are widened by the bias that noise gives them."""
    levels = noise_estimates(estimation)
    bias = noise_shifts(estimation, levels).mean(axis=0)
    spreads = np.sqrt(np.diag(covariance) + bias**2 + _FINEST**2)
    rows = zip(estimation.stretches[0].shared, estimation.departures, spreads, strict=False)
    found = {unknown.name: Estimate(unknown, float(departure), float(spread)) for unknown, departure, spread in rows}
    found |= {each.unknown.name: each for each in levels}
    for stretch in estimation.stretches:
        for valve in stretch.plant.flowsheet.valves.values():
            if f"loop.{valve.loop}.op" in stretch.drivers.sampled:
                names = {node.name for node in nodes([valve.lag_s])} | {f"fitted.valves.{valve.name}.lag"}
                for each in (each for each in found.values() if each.unknown.field in names and each.unknown.relative):
                    lag_s = float(each.unknown.at(np.array(each.departure)))
                    each.spread = max(
                        each.spread, min(np.log1p(_TIMING * stretch.bin_s / lag_s) / each.unknown.deviation, 1)
                    )
    return found


def _spans(stretch: Stretch) -> Array:
    return np.array([stretch.plant.table.tags[tag].high - stretch.plant.table.tags[tag].low for tag in stretch.tags])


def _errors(stretch: Stretch, departures: Array) -> Array:
    """Each tag's root-mean-square residual, as a share of its range."""
    with np.errstate(all="ignore"):
        return np.asarray(rms(stretch, stretch.residuals(departures[None])[:, :, 0]) / _spans(stretch))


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
        f"{log.name} has a trip. The time in which the plant was tripped was left out."
        for log in (stretch.log for stretch in estimation.stretches)
        if "SIS.Tripped" in log.series and (log.series["SIS.Tripped"].values > 0).any()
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


def _extrapolations(plant: Plant, logs: Sequence[Log], checks: Sequence[Log]) -> list[str]:
    """A checked log's error is the one to expect only within the conditions that were fitted."""

    def good(tag: str, logs: Sequence[Log]) -> Array:
        values = np.concatenate([[], *(log.series[tag].values for log in logs if tag in log.series)])
        return np.asarray(values[np.isfinite(values)])

    found = []
    for log in checks:
        outside = []
        for each in plant.flowsheet.instruments.values():
            if (own := good(each.tag, [log])).size and (fitted := good(each.tag, logs)).size:
                usual, low, high = np.median(own), fitted.min(), fitted.max()
                if max(low - usual, usual - high) > 0.1 * (high - low) + 0.01 * (each.high - each.low):
                    outside.append(f"{each.tag} is about {usual:.4g} {each.unit}, against {low:.4g} to {high:.4g}")
        if outside:
            found.append(f"{log.name} lies outside the fitted logs, so the model extrapolates: {'; '.join(outside)}.")
    return found
