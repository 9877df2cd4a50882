"""A stiff solver for any plant's equations: Hairer and Wanner's RODAS, a Rosenbrock method of order 4(3).

A scan takes one Runge-Kutta step where that is accurate, and comes here when it is not, as in a runaway.
"""

import math

import numpy as np
from numpy.typing import NDArray

from twin.compiled import Array, call, inlined, kernel

Places = NDArray[np.int64]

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


@kernel
def integrate(
    rates: int, values: Array, places: Places, typical: Array, seconds: float, tolerance: float, peaks: Array
) -> float:
    """Advance the states at `places` of `values`, with all else held. `rates` is the address of their derivatives.

    Each step's error stays within `tolerance` times a state's `typical` size, and `peaks` is raised to each state's
    highest value. Returns the seconds done, which are fewer only if the equations stopped giving finite numbers.
    """
    size = len(places)
    x, slope, nudged = np.empty(size), np.empty(size), np.empty(size)
    jacobian, matrix, stages = np.empty((size, size)), np.empty((size, size)), np.empty((6, size))
    pivots = np.empty(size, np.int64)
    done, step, shortest, steps, moved = 0.0, seconds, _SHORTEST_S, 0, True
    while done < seconds:
        if moved:
            call(rates, values, slope)
            for column in range(size):
                x[column] = values[places[column]]
                nudge = 1e-8 * max(abs(x[column]), 1e-3 * min(typical[column], 1e6))
                values[places[column]] = x[column] + nudge
                call(rates, values, nudged)
                values[places[column]] = x[column]
                for row in range(size):
                    jacobian[row, column] = (nudged[row] - slope[row]) * (1 / nudge)
        is_last = step >= seconds - done
        h = seconds - done if is_last else step
        for row in range(size):
            for column in range(size):
                matrix[row, column] = -jacobian[row, column]
            matrix[row, row] += 1 / (_GAMMA * h)
        _factorise(matrix, pivots)
        for stage in range(6):
            for row in range(size):
                point, carried = x[row], 0.0
                for earlier in range(stage):
                    point += _A[stage, earlier] * stages[earlier, row]
                    carried += _C[stage, earlier] * stages[earlier, row]
                values[places[row]], stages[stage, row] = point, carried * (1 / h)
            if stage:
                call(rates, values, nudged)
            for row in range(size):
                stages[stage, row] += nudged[row] if stage else slope[row]
            _substitute(matrix, pivots, stages, stage)
        error = 0.0
        for row in range(size):
            error += (stages[5, row] / (typical[row] * tolerance)) ** 2
        moved = error <= 1 or (h <= shortest and math.isfinite(error))
        for row in range(size):
            values[places[row]] = values[places[row]] + stages[5, row] if moved else x[row]
            peaks[row] = max(peaks[row], values[places[row]])
        if moved:
            done = seconds if is_last else done + h
        elif h <= shortest:
            return done
        steps += 1
        shortest *= 10 if steps % _PATIENCE == 0 else 1
        growth = 0.9 / math.sqrt(math.sqrt(math.sqrt(error + 1e-30))) if math.isfinite(error) else 0.0
        step = max(h * min(max(growth, 0.1), 6.0), shortest)
    return done
