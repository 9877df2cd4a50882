"""One step of one extended Kalman filter, on any plant's compiled equations."""

import math
from typing import NamedTuple

import numpy as np

from twin.compiled import Array, call, inlined
from twin.compiler.native import LANES
from twin.simulation.solver import Places

_TAIL = 20.0
_BEGIN, _ADVANCE, _TURN, _END, _RATES = range(5)
# The Runge-Kutta method is accurate enough up to this step, in shares of the shortest time constant.
_STRIDE = 1.2


class Equations(NamedTuple):
    """The functions' addresses, and where the parts of a filter's state begin: see `model`.

    A function's fields are the quantities, the readings, the length of a stride, the inputs, and some of its own.
    """

    functions: Places
    fields: int
    process: int
    moving: int
    valves: int
    colours: int
    variations: int
    common: int
    varied: Places  # the quantity that each slope of the normal variation moves
    nudges: Array
    low: Array
    high: Array


class Step(NamedTuple):
    """What one step brings. A reading is NaN where there is none, and `noise` is each common state's added variance."""

    seconds: float
    inputs: Array
    opening_variances: Array
    readings: Array
    variances: Array
    noise: Array
    colour_kept: float


class Work(NamedTuple):
    probes: Array
    point: Array  # the quantities and the readings' offsets, with the faults added
    derivatives: Array  # of the moving states and the readings by the point, and last their values
    rows: Array  # the same by the filter's states
    product: Array
    shift: Array
    innovations: Array  # in standard deviations


@inlined
def workspace(equations: Equations, step: Step, states: int) -> Work:
    sensors, probes = len(step.readings), np.zeros((equations.fields, LANES))
    for place in range(len(step.inputs)):
        probes[equations.variations + 1 + place] = step.inputs[place]
    outputs = equations.moving + sensors
    return Work(
        probes,
        np.zeros(equations.variations),
        np.zeros((outputs, equations.variations + LANES + 1)),
        np.zeros((outputs, states)),
        np.zeros((equations.moving, states)),
        np.zeros(states),
        np.zeros(sensors),
    )


@inlined
def locate(equations: Equations, mean: Array, columns: Places, faults: int, point: Array) -> None:
    """`columns` has the place in the point to which each fault's level adds."""
    for place in range(equations.variations):
        point[place] = mean[place]
    for slot in range(faults):
        point[columns[slot]] += mean[equations.common + 2 * slot]


@inlined
def _fill(equations: Equations, work: Work, first: int) -> None:
    """Each lane has one quantity nudged, from `first` on."""
    probes, point = work.probes, work.point
    for place in range(equations.colours):
        for lane in range(LANES):
            probes[place, lane] = point[place]
        if first <= place < first + LANES:
            probes[place, place - first] += equations.nudges[place]


@inlined
def strides(equations: Equations, work: Work, seconds: float) -> float:
    """How many Runge-Kutta steps half a step needs at the point, by the fastest state's own time constant."""
    rates, fastest = np.empty((equations.process, LANES)), 0.0
    for first in range(0, equations.process, LANES - 1):
        _fill(equations, work, first)
        for place in range(equations.process):
            work.probes[place, LANES - 1] = work.point[place]
        call(equations.functions[_BEGIN], work.probes, work.probes)
        call(equations.functions[_RATES], work.probes, rates)
        for place in range(first, min(first + LANES - 1, equations.process)):
            fastest = max(fastest, abs(rates[place, place - first] - rates[place, LANES - 1]) / equations.nudges[place])
    return math.floor(fastest * seconds / 2 / _STRIDE) + 1.0


@inlined
def _linearise(equations: Equations, work: Work, count: int) -> None:
    probes, derivatives, functions = work.probes, work.derivatives, equations.functions
    moving, colours, variations = equations.moving, equations.colours, equations.variations
    for first in range(0, colours + 1, LANES):
        _fill(equations, work, first)
        for half in range(2):
            call(functions[_TURN if half else _BEGIN], probes, probes)
            for _ in range(count):
                call(functions[_ADVANCE], probes, probes)
        call(functions[_END], probes, probes)
        for output in range(len(derivatives)):
            row = output if output < moving else output - moving + colours
            for lane in range(LANES):
                derivatives[output, first + lane] = probes[row, lane]
    for output in range(len(derivatives)):
        value = derivatives[output, colours]
        for place in range(colours):
            derivatives[output, place] = (derivatives[output, place] - value) / equations.nudges[place]
        for place in range(colours, variations):
            derivatives[output, place] = 0.0
        if output >= moving:
            derivatives[output, output - moving + colours] = 1.0
            value += work.point[output - moving + colours]
        derivatives[output, -1] = value


@inlined
def _times_covariance(product: Array, row: int, rows: Array, output: int, covariance: Array, size: int) -> None:
    for other in range(size):
        product[row, other] = 0.0
    for state in range(size):
        derivative = rows[output, state]
        if derivative != 0:
            for other in range(size):
                product[row, other] += derivative * covariance[state, other]


@inlined
def forget(mean: Array, covariance: Array, state: int, size: int) -> None:
    mean[state] = 0.0
    for other in range(size):
        covariance[state, other] = covariance[other, state] = 0.0


@inlined
def _follow_slope(mean: Array, covariance: Array, level: int, slope: int, minutes: float, size: int) -> None:
    if covariance[slope, slope] > 0:
        mean[level] += mean[slope] * minutes
        for other in range(size):
            covariance[level, other] += covariance[slope, other] * minutes
        for other in range(size):
            covariance[other, level] += covariance[other, slope] * minutes


@inlined
def _correct(equations: Equations, covariance: Array, size: int, step: Step, variances: Array, work: Work) -> float:
    rows, product, shift = work.rows, work.product, work.shift
    shift[:] = 0.0
    log_likelihood = 0.0
    for sensor in range(len(variances)):
        work.innovations[sensor] = math.nan
        if math.isnan(step.readings[sensor]):
            continue
        output = equations.moving + sensor
        _times_covariance(product, 0, rows, output, covariance, size)
        variance, innovation = variances[sensor], step.readings[sensor] - work.derivatives[output, -1]
        for state in range(size):
            variance += rows[output, state] * product[0, state]
            innovation -= rows[output, state] * shift[state]
        inverse = 1 / variance
        surprise = innovation * innovation * inverse
        work.innovations[sensor] = innovation * math.sqrt(inverse)
        log_likelihood -= 0.5 * math.log(variance) + (_TAIL + 1) / 2 * math.log1p(surprise / _TAIL)
        for state in range(size):
            gain = product[0, state] * inverse
            if gain != 0:
                shift[state] += gain * innovation
                for other in range(size):
                    covariance[state, other] -= gain * product[0, other]
    return log_likelihood


@inlined
def advance(
    equations: Equations,
    mean: Array,
    covariance: Array,
    columns: Places,
    faults: int,
    step: Step,
    variances: Array,
    count: int,
    work: Work,
) -> float:
    """Correct the start of the step by its readings, then move to its end in `count` strides a half.

    Returns the log-likelihood, with heavy tails. Constants and faults stand for the middle of the step.
    """
    moving, common, size = equations.moving, equations.common, equations.common + 2 * faults
    rows, product, shift, derivatives = work.rows, work.product, work.shift, work.derivatives
    for valve in range(equations.valves):
        forget(mean, covariance, moving + valve, size)
        covariance[moving + valve, moving + valve] = step.opening_variances[valve]
    for slot in range(faults):
        # Past its bound a quantity has no effect, so the filter could never find the way back.
        if columns[slot] < equations.colours:
            least = equations.low[columns[slot]] - mean[columns[slot]]
            mean[common + 2 * slot] = max(mean[common + 2 * slot], least)
    locate(equations, mean, columns, faults, work.point)
    _linearise(equations, work, count)
    for output in range(len(rows)):
        for state in range(equations.variations):
            rows[output, state] = derivatives[output, state]
        for slot in range(faults):
            rows[output, common + 2 * slot] = derivatives[output, columns[slot]]
    log_likelihood = _correct(equations, covariance, size, step, variances, work)

    for state in range(moving):
        moved = derivatives[state, -1]
        for cause in range(size):
            moved += rows[state, cause] * shift[cause]
        mean[state] = moved
        _times_covariance(product, state, rows, state, covariance, size)
    for state in range(moving, size):
        mean[state] += shift[state]
    for state in range(moving):
        for other in range(state + 1):
            total = 0.0
            for cause in range(size):
                total += product[state, cause] * rows[other, cause]
            covariance[state, other] = covariance[other, state] = total
        for other in range(moving, size):
            covariance[state, other] = covariance[other, state] = product[state, other]
    for state in range(equations.colours):
        mean[state] = min(max(mean[state], equations.low[state]), equations.high[state])
    for state in range(equations.colours, equations.variations):
        mean[state] *= step.colour_kept
        for other in range(size):
            covariance[state, other] *= step.colour_kept
            covariance[other, state] *= step.colour_kept
    for place in range(len(equations.varied)):
        _follow_slope(mean, covariance, equations.varied[place], equations.variations + place, step.seconds / 60, size)
    for level in range(common, size, 2):
        _follow_slope(mean, covariance, level, level + 1, step.seconds / 60, size)
    for state in range(common):
        covariance[state, state] += step.noise[state]
    return log_likelihood
