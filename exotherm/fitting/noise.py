"""Estimates each instrument's noise from the second differences of its residuals, here called their roughness.

In a closed loop one instrument's noise shakes the others' true values too. So the fitted plant is simulated with one
source of noise at a time, and the levels are those whose effects add up to the roughness that was measured.
"""

import numpy as np
from scipy.optimize import nnls

from exotherm.fitting.estimation import Estimation
from exotherm.fitting.result import Estimate
from exotherm.fitting.simulator import simulator_of
from twin.compiled import Array
from twin.compiler.native import LANES

_MOST_SAMPLES, _FEWEST_SAMPLES = 20_000, 20
# The relative variance of a mean of n squared second differences of white noise is 35/9 over n. It counts twice, for
# the log and for the simulation.
_SCATTER = 2 * 35 / 9


def _roughness(values: Array) -> Array:
    """For white noise this is its variance. A smooth error adds little to it, and a few spikes are left out."""
    squares = np.diff(values, 2, axis=0) ** 2 / 6
    return np.asarray(np.minimum(squares, 4 * np.quantile(squares, 0.95, axis=0)).mean(axis=0))


def noise_estimates(estimation: Estimation) -> list[Estimate]:
    places = [place for place, each in enumerate(estimation.unknowns) if each.kind == "noise"]
    levels = [estimation.unknowns[place] for place in places]
    effects, targets = [], []
    for stretch, columns, used in zip(estimation.stretches, estimation.columns, estimation.used, strict=True):
        noisy = simulator_of(stretch.plant, stretch.shared, stretch.drivers, noisy=True)
        starts = stretch.starts(np.tile(estimation.departures[columns], (len(levels) + 1, 1)), noisy)
        for copy, each in enumerate(levels, 1):
            if each.field in noisy.index:
                starts[np.arange(len(starts)) != copy, noisy.index[each.field]] = 0
        simulated = stretch.simulated(starts, noisy, _MOST_SAMPLES)
        instruments = {each.tag: each for each in stretch.plant.flowsheet.instruments.values()}
        for column, tag in enumerate(stretch.tags):
            if tag in instruments and used[:, column].any():
                measured = stretch.schedule.measured[:_MOST_SAMPLES, column]
                own, measured = simulated[np.isfinite(measured), column], measured[np.isfinite(measured)]
                if len(measured) >= _FEWEST_SAMPLES and np.isfinite(own).all():
                    rounding, found = instruments[tag].resolution ** 2 / 12, float(_roughness(measured - own[:, 0]))
                    # Rounding adds its variance only if there is noise enough to cross its steps.
                    error = np.sqrt(found**2 * _SCATTER / len(measured) + (rounding * (found < 2 * rounding)) ** 2)
                    if error:
                        effects.append(_roughness(own[:, 1:] - own[:, :1]) / error)
                        targets.append((found - rounding) / error)
    if not (effects and levels):
        return [Estimate(each) for each in levels]
    matrix = np.array(effects)
    factors, misfit = nnls(matrix, np.array(targets))
    disagreement = max(misfit**2 / max(len(targets) - len(levels), 1), 1)
    errors = np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix + 1e-6 * np.eye(len(levels)))) * disagreement)
    return [
        Estimate(each, np.log(factor) / 2 / each.deviation, error / factor / 2 / each.deviation)
        if factor > 2 * error
        else Estimate(each)
        for each, factor, error in zip(levels, factors, errors, strict=True)
    ]


def noise_shifts(estimation: Estimation, levels: list[Estimate]) -> Array:
    """How the estimates move when the fitted plant is run with noise and fitted again, for each of several seeds.

    Their mean is a bias: noise shifts a loop's mean where it meets a curved valve or drives one against its stop.
    """
    departures, residuals = estimation.departures.copy(), {}
    for each in levels:
        departures[estimation.unknowns.index(each.unknown)] = each.departure
    for number, (stretch, columns) in enumerate(zip(estimation.stretches, estimation.columns, strict=True)):
        noisy = simulator_of(stretch.plant, stretch.shared, stretch.drivers, noisy=True)
        if stretch.drivers.closed and "seed" in noisy.index:
            starts = stretch.starts(np.tile(departures[columns], (LANES, 1)), noisy)
            starts[:, noisy.index["seed"]] = number * LANES + np.arange(LANES)
            added = stretch.residuals(departures[None, columns]) - stretch.residuals_from(starts, noisy)
            residuals[number] = np.nan_to_num(added, posinf=0, neginf=0)
    return estimation.shifts(residuals) if residuals else np.zeros((1, len(departures)))
