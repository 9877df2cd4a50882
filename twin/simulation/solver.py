"""An adaptive solver for any plant's equations, stiff or not.

A scan takes one Runge-Kutta step where that is accurate, and comes here when it is not, as in a runaway. While accuracy
limits the step, it is Dormand and Prince's explicit one, of order 5(4). While stability would, it is Hairer and
Wanner's RODAS, a Rosenbrock method of order 4(3), which costs several times as much.
"""

import math

import numpy as np
from numpy.typing import NDArray

from twin.compiled import Array, call, inlined, kernel

Places = NDArray[np.int64]

_DOPRI = np.array(
    [
        (0, 0, 0, 0, 0, 0),
        (1 / 5, 0, 0, 0, 0, 0),
        (3 / 40, 9 / 40, 0, 0, 0, 0),
        (44 / 45, -56 / 15, 32 / 9, 0, 0, 0),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ]
)
_DOPRI_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
# Equations count as stiff after so many explicit steps in a row, each over this many of their shortest time constant.
_STIFF_STEPS, _STABLE = 4, 2.0
# That test can miss, so the Jacobian gets a look after each so many steps anyway.
_LONGEST_EXPLICIT = 50

_GAMMA = 0.25
# Row i has the weights of the earlier stages in stage i's point (_A) and in its right-hand side (_C).
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_A = np.array(
    [
        (0, 0, 0, 0, 0),
        (1.544, 0, 0, 0, 0),
        (0.9466785280815826, 0.2557011698983284, 0, 0, 0),
        (3.314825187068521, 2.896124015972201, 0.9986419139977817, 0, 0),
        (*_LAST, 0),
        (*_LAST, 1),
    ]
)
_C = np.array(
    [
        (0, 0, 0, 0, 0),
        (-5.6688, 0, 0, 0, 0),
        (-2.430093356833875, -0.2063599157091915, 0, 0, 0),
        (-0.1073529058151375, -9.594562251023355, -20.47028614809616, 0, 0),
        (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160, 0),
        (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
    ]
)
_SHORTEST_S = 1e-8
# Equations that switch back and forth would never finish, so the shortest step grows after each so many.
_PATIENCE = 2000


@inlined
def _factorise(matrix: Array, pivots: Places) -> None:
    """LU with partial pivoting, in place. The diagonal holds reciprocals."""
    size = len(matrix)
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            best = row if abs(matrix[row, column]) > abs(matrix[best, column]) else best
        pivots[column] = best
        for other in range(size if best != column else 0):
            matrix[column, other], matrix[best, other] = matrix[best, other], matrix[column, other]
        matrix[column, column] = 1 / matrix[column, column]
        for row in range(column + 1, size):
            if matrix[row, column] != 0:
                factor = matrix[row, column] = matrix[row, column] * matrix[column, column]
                for other in range(column + 1, size):
                    matrix[row, other] -= factor * matrix[column, other]


@inlined
def _substitute(matrix: Array, pivots: Places, stages: Array, stage: int) -> None:
    size = len(matrix)
    for row in range(size):
        total, stages[stage, pivots[row]] = stages[stage, pivots[row]], stages[stage, row]
        for column in range(row):
            total -= matrix[row, column] * stages[stage, column]
        stages[stage, row] = total
    for row in range(size - 1, -1, -1):
        total = stages[stage, row]
        for column in range(row + 1, size):
            total -= matrix[row, column] * stages[stage, column]
        stages[stage, row] = total * matrix[row, row]


@inlined
def _explicit_step(
    rates: int, values: Array, places: Places, x: Array, h: float, stages: Array, scratch: Array
) -> None:
    """Leaves the step's end in `values`, its slope in stage 6 and its error in stage 7. Stage 0 is the slope at `x`."""
    size = len(places)
    for stage in range(1, 7):
        for row in range(size):
            slope = 0.0
            for earlier in range(stage):
                slope += _DOPRI[stage, earlier] * stages[earlier, row]
            stages[8, row], values[places[row]] = values[places[row]], x[row] + h * slope
        call(rates, values, scratch)
        for row in range(size):
            stages[stage, row] = scratch[row]
    for row in range(size):
        error = 0.0
        for stage in range(7):
            error += _DOPRI_ERROR[stage] * stages[stage, row]
        stages[7, row] = h * error


@inlined
def _fastest_rate(values: Array, places: Places, typical: Array, stages: Array) -> float:
    """After an explicit step, per second. Its last two stages are at the same time, so they show how slopes differ."""
    slopes, states = 0.0, 1e-300
    for row in range(len(places)):
        slopes += ((stages[6, row] - stages[5, row]) / typical[row]) ** 2
        states += ((values[places[row]] - stages[8, row]) / typical[row]) ** 2
    return math.sqrt(slopes / states)


@inlined
def _differentiate(
    rates: int, values: Array, places: Places, typical: Array, slope: Array, jacobian: Array, scratch: Array
) -> None:
    for column in range(len(places)):
        x = values[places[column]]
        nudge = 1e-8 * max(abs(x), 1e-3 * min(typical[column], 1e6))
        values[places[column]] = x + nudge
        call(rates, values, scratch)
        values[places[column]] = x
        for row in range(len(places)):
            jacobian[row, column] = (scratch[row] - slope[row]) * (1 / nudge)


@inlined
def _implicit_step(
    rates: int,
    values: Array,
    places: Places,
    x: Array,
    h: float,
    matrix: Array,
    pivots: Places,
    stages: Array,
    scratch: Array,
) -> None:
    """Leaves the step's end in `values` and its error in stage 7. Stage 0 is the slope at `x`."""
    _substitute(matrix, pivots, stages, 0)
    for stage in range(1, 6):
        for row in range(len(places)):
            point, carried = x[row], 0.0
            for earlier in range(stage):
                point += _A[stage, earlier] * stages[earlier, row]
                carried += _C[stage, earlier] * stages[earlier, row]
            values[places[row]], stages[stage, row] = point, carried * (1 / h)
        call(rates, values, scratch)
        for row in range(len(places)):
            stages[stage, row] += scratch[row]
        _substitute(matrix, pivots, stages, stage)
    for row in range(len(places)):
        values[places[row]] += stages[5, row]
        stages[7, row] = stages[5, row]


@inlined
def _quickest_decay(jacobian: Array) -> float:
    quickest = 0.0
    for row in range(len(jacobian)):
        quickest = max(quickest, -jacobian[row, row])
    return quickest


@kernel
def integrate(
    rates: int, values: Array, places: Places, typical: Array, seconds: float, tolerance: float, peaks: Array
) -> float:
    """Advance the states at `places` of `values`, with all else held. `rates` is the address of their derivatives.

    Each step's error stays within `tolerance` times a state's `typical` size, and `peaks` is raised to each state's
    highest value. Returns the seconds done, which are fewer only if the equations stopped giving finite numbers.
    """
    size = len(places)
    x, slope, scratch, stages = np.empty(size), np.empty(size), np.empty(size), np.zeros((9, size))
    jacobian, matrix, pivots = np.empty((size, size)), np.empty((size, size)), np.empty(size, np.int64)
    done, step, shortest, steps, moved, stiff_steps = 0.0, seconds, _SHORTEST_S, 0, True, 0
    call(rates, values, slope)
    while done < seconds:
        is_last, is_stiff = step >= seconds - done, stiff_steps >= _STIFF_STEPS
        h = seconds - done if is_last else step
        for row in range(size):
            x[row], stages[0, row] = values[places[row]], slope[row]
        if not is_stiff:
            _explicit_step(rates, values, places, x, h, stages, scratch)
        else:
            if moved:
                _differentiate(rates, values, places, typical, slope, jacobian, scratch)
            for row in range(size):
                for column in range(size):
                    matrix[row, column] = -jacobian[row, column]
                matrix[row, row] += 1 / (_GAMMA * h)
            _factorise(matrix, pivots)
            _implicit_step(rates, values, places, x, h, matrix, pivots, stages, scratch)
        error = 0.0
        for row in range(size):
            error += (stages[7, row] / (typical[row] * tolerance)) ** 2
        moved = error <= 1 or (is_stiff and h <= shortest and math.isfinite(error))
        if moved and is_stiff:
            call(rates, values, scratch)
            stiff_steps = _STIFF_STEPS if h * _quickest_decay(jacobian) > 1 else 0
        elif moved:
            stiff_steps = stiff_steps + 1 if h * _fastest_rate(values, places, typical, stages) > _STABLE else 0
        for row in range(size):
            if moved:
                slope[row], peaks[row] = scratch[row], max(peaks[row], values[places[row]])
            else:
                values[places[row]] = x[row]
        steps += 1
        if moved:
            done = seconds if is_last else done + h
        elif is_stiff and h <= shortest:
            return done
        if not is_stiff and (h <= shortest or steps % _LONGEST_EXPLICIT == 0):
            stiff_steps, moved = _STIFF_STEPS, True
        shortest *= 10 if steps % _PATIENCE == 0 else 1
        growth = 0.9 * (error + 1e-30) ** (-1 / 8 if is_stiff else -1 / 10) if math.isfinite(error) else 0.0
        step = max(h * min(max(growth, 0.1), 6.0), shortest)
    return done
