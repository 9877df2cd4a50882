"""Chooses how each log is simulated, freely or by a predictor, and searches for the best fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

import numpy as np

from exotherm.fitting.drivers import gauges
from exotherm.fitting.estimation import Estimation, rms
from exotherm.fitting.stretch import Stretch, stretches_of
from exotherm.fitting.unknowns import Unknown
from exotherm.logs.log import Log
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import UserError

# No parameter can explain residuals of this share of a tag's range, if they also far exceed the tag's own movement.
_IMPLAUSIBLE = 0.2
# A first guess whose simulation is off by this share of a range is improved as a predictor first.
_ASTRAY = 0.1
# A tag is lost if its residuals scatter by more than all of these multiples of its noise, movement and range.
_LOST_NOISES, _LOST_MOVEMENT, _LOST_RANGE = 5, 0.5, 0.002
# Fewer residuals show no pattern.
_FEWEST = 30

Say = Callable[[str], None]


def estimate(
    plant: Plant,
    unknowns: Sequence[Unknown],
    logs: Sequence[Log],
    say: Say,
    start: Array | None = None,
    predicted: Sequence[Log] = (),
) -> Estimation:
    """A free simulation of loops that oscillate loses their phase, and its cost then has false minima.

    So logs that it does not follow are fitted again by a predictor, as those in `predicted` are at once.
    """
    shared, steps = np.array([each.initial for each in unknowns]) if start is None else start, count(1)

    def on_step() -> None:
        say(f"Fitting, step {next(steps)}")

    estimation = _search(plant, unknowns, logs, shared, on_step, predicted)
    if lost := [stretch.log for stretch, _ in lost_tags(estimation) if not stretch.predicts]:
        with suppress(UserError):  # with the loops open, nothing may be left to compare
            return _search(plant, unknowns, logs, shared, on_step, [*predicted, *lost])
    return estimation


def lost_tags(estimation: Estimation) -> list[tuple[Stretch, str]]:
    """The measured states that the fit fails to follow. A constant offset or white noise does not count."""
    found = []
    for stretch, columns, used in zip(estimation.stretches, estimation.columns, estimation.used, strict=True):
        if not (stretch.drivers.closed or stretch.predicts):
            continue
        states = {stretch.plant.flowsheet.instruments[name].tag for name in gauges(stretch.plant)}
        residuals = stretch.residuals(estimation.departures[None, columns])[:, :, 0]
        moves = np.nanstd(stretch.schedule.measured, axis=0)
        limits = np.max([_LOST_NOISES * stretch.noise, _LOST_MOVEMENT * moves, _LOST_RANGE * _spans(stretch)], axis=0)
        for tag, own, kept, limit in zip(stretch.tags, residuals.T, used.T, limits, strict=True):
            if tag in states and kept.sum() > _FEWEST and own[kept].std() > limit and _has_pattern(own[kept]):
                found.append((stretch, tag))
    return found


def _has_pattern(residuals: Array) -> bool:
    """At whatever rate a wave is sampled, it is correlated with one of its next few samples."""
    centred = residuals - residuals.mean()
    return bool(max(abs(centred[lag:] @ centred[:-lag]) for lag in range(1, 5)) > 0.5 * centred @ centred)


def _search(
    plant: Plant,
    unknowns: Sequence[Unknown],
    logs: Sequence[Log],
    shared: Array,
    on_step: Callable[[], None],
    predicted: Sequence[Log],
) -> Estimation:
    """Two rough rounds find the neighbourhood. The second can simulate logs that the first guesses could not follow."""
    for astray in (_ASTRAY, np.inf):
        limits = [0 if any(log is x for x in predicted) else astray for log in logs]
        set_ups = (set_up(plant, unknowns, log, shared, limit) for log, limit in zip(logs, limits, strict=True))
        estimation = Estimation([stretch for each in set_ups for stretch in each], shared)
        for stretch, used, errors in zip(estimation.stretches, estimation.used, estimation.errors(), strict=True):
            if not np.isfinite(errors).all():
                raise UserError(
                    f"the simulation of {stretch.log.name} stops giving finite numbers. "
                    "Check the log's units, leave out any runaway, or give the plant a shorter `scan`."
                )
            moves = np.nanstd(stretch.schedule.measured, axis=0)
            implausible = errors > np.maximum(_IMPLAUSIBLE * _spans(stretch), 5 * moves)
            if stretch.predicts:  # a meter drives the process anyway, and only it can tell its valve's curve
                implausible &= ~np.isin(stretch.tags, [each.tag for each in stretch.drivers.meters.values()])
            used &= ~implausible | implausible.all()
        estimation.solve(on_step, rough=True)
        shared = estimation.departures[: len(unknowns)]
        if all(x.any(axis=0).all() for x in estimation.used) and not any(x.predicts for x in estimation.stretches):
            break
    estimation.solve(on_step)
    return estimation


def set_up(plant: Plant, unknowns: Sequence[Unknown], log: Log, shared: Array, astray: float = np.inf) -> list[Stretch]:
    """A free simulation if that is stable and its error is below `astray`, or else a one-step-ahead predictor."""
    stretches = stretches_of(plant, unknowns, log)
    for stretch in stretches:
        stretch.begin(shared)
    if any(x.is_unstable(shared) or not np.median(_errors(x, shared)) < astray for x in stretches):
        stretches = stretches_of(plant, unknowns, log, open_loop=True)
        for stretch in stretches:
            stretch.predicts = True
            stretch.begin(shared)
    return stretches


def _spans(stretch: Stretch) -> Array:
    return np.array([stretch.plant.table.tags[tag].high - stretch.plant.table.tags[tag].low for tag in stretch.tags])


def _errors(stretch: Stretch, departures: Array) -> Array:
    """Each tag's root-mean-square residual, as a share of its range."""
    with np.errstate(all="ignore"):
        return np.asarray(rms(stretch, stretch.residuals(departures[None])[:, :, 0]) / _spans(stretch))
