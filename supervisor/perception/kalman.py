"""One second of one extended Kalman filter."""

import math

import numpy as np

from supervisor.perception.model import DYNAMIC_STATES, ESTIMATE, FAULTS, PROBE, Inputs, predict
from twin.compiled import Array, inlined
from twin.description.plant import Plant

STATES = len(ESTIMATE.names)
LEVELS = ESTIMATE.index["level.heat_transfer"]
SLOPES = ESTIMATE.index["per_min.heat_transfer"]
# The valves' capacities come last and only ever step, so their slopes stay out of the covariance.
RAMPING = FAULTS.index["feed_valve"]
TRACKED = SLOPES + RAMPING
READINGS = len(PROBE.names) - STATES
# Slopes do not act within the second, so only the states before them are nudged; the last lane is left alone.
PROBES = 24
assert SLOPES < PROBES

_NUDGE = 1e-4
_TAIL = 20.0
_probe_of = PROBE.compiled_view(PROBES)


@inlined
def _linearise(probes: Array, mean: Array, inputs: Inputs, plant: Plant) -> None:
    """Leaves the prediction in the last column and its derivatives by each state in the others."""
    for state in range(SLOPES):
        for lane in range(PROBES):
            probes[state, lane] = mean[state]
        probes[state, state] += _NUDGE
    for lane in range(PROBES):
        predict(_probe_of(probes, lane), inputs, plant)
    for output in range(DYNAMIC_STATES + READINGS):
        row = output if output < DYNAMIC_STATES else output - DYNAMIC_STATES + STATES
        predicted = probes[row, PROBES - 1]
        for lane in range(SLOPES):
            probes[row, lane] = (probes[row, lane] - predicted) * (1 / _NUDGE)


@inlined
def _times_covariance(product: Array, row: int, probes: Array, output: int, covariance: Array) -> None:
    for column in range(TRACKED):
        product[row, column] = 0.0
    for state in range(SLOPES):
        derivative = probes[output, state]
        if derivative != 0:
            for column in range(TRACKED):
                product[row, column] += derivative * covariance[state, column]


@inlined
def workspace() -> tuple[Array, Array, Array]:
    return np.zeros((STATES + READINGS, PROBES)), np.zeros((DYNAMIC_STATES, TRACKED)), np.zeros(TRACKED)


@inlined
def step(
    mean: Array,
    covariance: Array,
    inputs: Inputs,
    plant: Plant,
    readings: Array,
    variances: Array,
    wander: Array,
    work: tuple[Array, Array, Array],
) -> tuple[float, float]:
    """Correct the start of the second by its readings (NaN where there is none), then move to its end.

    Returns the log-likelihood, with heavy tails, and the squared normalised innovations.
    """
    probes, product, shift = work
    _linearise(probes, mean, inputs, plant)
    shift[:] = 0.0
    log_likelihood = misfit = 0.0
    for sensor in range(READINGS):
        if math.isnan(readings[sensor]):
            continue
        output = STATES + sensor
        _times_covariance(product, 0, probes, output, covariance)
        variance, innovation = variances[sensor], readings[sensor] - probes[output, PROBES - 1]
        for state in range(SLOPES):
            variance += probes[output, state] * product[0, state]
            innovation -= probes[output, state] * shift[state]
        inverse = 1 / variance
        for state in range(TRACKED):
            gain = product[0, state] * inverse
            if gain != 0:
                shift[state] += gain * innovation
                for column in range(TRACKED):
                    covariance[state, column] -= gain * product[0, column]
        surprise = innovation * innovation * inverse
        misfit += surprise
        log_likelihood -= 0.5 * math.log(variance) + (_TAIL + 1) / 2 * math.log1p(surprise / _TAIL)

    for state in range(DYNAMIC_STATES):
        mean[state] = probes[state, PROBES - 1]
        for cause in range(SLOPES):
            mean[state] += probes[state, cause] * shift[cause]
        _times_covariance(product, state, probes, state, covariance)
    for state in range(DYNAMIC_STATES, TRACKED):
        mean[state] += shift[state]
    for state in range(DYNAMIC_STATES):
        for other in range(state + 1):
            total = 0.0
            for cause in range(SLOPES):
                total += product[state, cause] * probes[other, cause]
            covariance[state, other] = covariance[other, state] = total
        for other in range(DYNAMIC_STATES, TRACKED):
            covariance[state, other] = covariance[other, state] = product[state, other]
    _follow_slopes(mean, covariance)
    for state in range(TRACKED):
        covariance[state, state] += wander[state]
    return log_likelihood, misfit


@inlined
def _follow_slopes(mean: Array, covariance: Array) -> None:
    for fault in range(RAMPING):
        level, slope = LEVELS + fault, SLOPES + fault
        if covariance[slope, slope] > 0:
            mean[level] += mean[slope] / 60
            for other in range(TRACKED):
                covariance[level, other] += covariance[slope, other] / 60
            for other in range(TRACKED):
                covariance[other, level] += covariance[other, slope] / 60
