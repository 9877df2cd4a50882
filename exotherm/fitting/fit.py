"""From logs to a `Fit`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exotherm.fitting.drivers import drivers_of
from exotherm.fitting.estimation import Estimation
from exotherm.fitting.experiments import advise
from exotherm.fitting.noise import noise_estimates, noise_shifts
from exotherm.fitting.result import Z95, Comparison, Estimate, Fit, Trace
from exotherm.fitting.search import Say, estimate, lost_tags, set_up
from exotherm.fitting.stretch import Stretch
from exotherm.fitting.unknowns import switched_on, unknowns_of
from exotherm.logs.log import Log
from twin.compiled import Array
from twin.description.expressions import nodes
from twin.description.plant import Plant

# A term that the plant file leaves out is added if it is this many standard deviations from nothing.
_SIGNIFICANT = 3.0
# Where a loop's output is known only at its samples, its valve's lag is unsure by this share of their period.
_TIMING = 0.5
# For the error of the simulation itself, no interval is narrower than this share of the first one.
_FINEST = 0.002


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
        start = np.array([found[x.name].departure for x in kept])
        predicted = [x.log for x in estimation.stretches if x.predicts]
        estimation = estimate(*switched_on(plant, kept), logs, say, start, predicted)
        # What those terms might have explained stays in the intervals.
        fewer = _estimates(estimation, covariance := estimation.covariance())
        found |= {
            name: replace(x, spread=max(x.spread, found[name].spread * (x.unknown.kind != "noise")))
            for name, x in fewer.items()
        }
    estimates = [each for each in found.values() if each.unknown.is_marked or each.is_informative]
    say("Trying experiments")
    advise(estimation, covariance, estimates)
    if lost := lost_tags(estimation):
        advice = "The model does not follow these logs, so it stays as described."
        estimates = [Estimate(x, advice=advice) for x in described if x.is_marked]
    first, shared = estimation.stretches[0], estimation.departures[: estimation.shared]
    parts = [(x, estimation.departures[at]) for x, at in zip(estimation.stretches, estimation.columns, strict=True)]
    compared = [_compare(log, True, [part for part in parts if part[0].log is log]) for log in logs]
    for log in checks:
        say(f"Simulating {log.name}")
        compared.append(_compare(log, False, [(x, shared) for x in set_up(first.plant, first.shared, log, shared)]))
    seen = Counter[str]()
    for entry in compared:  # every run's file is trajectory.parquet
        seen[entry.name] += 1
        entry.name += f" ({seen[entry.name]})" * (seen[entry.name] > 1)
    warnings = [
        f"The best fit does not follow {tag} in {stretch.log.name}, so every value stays as described. "
        "If a loop oscillates, log its output and its flow too, or tune it first. If not, the equations lack a term."
        for stretch, tag in lost
    ]
    warnings += _warnings(estimation, estimates) + _extrapolations(plant, logs, checks)
    return Fit(plant, estimates, compared, list(dict.fromkeys(warnings)))


def _is_present(term: Estimate) -> bool:
    return term.departure - term.unknown.bounds[0] > _SIGNIFICANT * term.spread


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
            means = "so each reading corrects the model, and the errors are those of predicting the next sample."
            words.append(
                f"A free simulation of its loops cannot follow this log, as when they oscillate, {means}"
                if drivers_of(stretch.plant, log).closed
                else f"Driven like this the plant is unstable, {means} Log the setpoints for a free simulation."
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
    return found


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
