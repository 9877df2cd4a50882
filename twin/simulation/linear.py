"""A plant near one operating point, as dx/dt = A·x in continuous time, with any of its loops closed."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from twin.compiler.native import Function
from twin.description.expressions import Expr, Substitution, field, fields_in
from twin.description.flowsheet import Flowsheet, Loop
from twin.library.blocks import valve

Array = NDArray[np.float64]

NEUTRAL_PER_S = 1e-8  # a pole nearer to zero than this is an integrator
_DIFFERENCE_STEP = 1e-6
_INSTANT = 0.01  # of a scan


def signal_lags(sheet: Flowsheet, delay_s: float) -> dict[str, tuple[Expr, float]]:
    """Each signal between the process and the loops: what it follows, and its time constant.

    A dead time is a second-order Padé approximation, and sampling a dead time of half the period.
    """
    lags: dict[str, tuple[Expr, float]] = {}
    for each in sheet.valves.values():
        lags[f"{each.field}.position"] = each.command, each.lag_s.constant
    for sensor in sheet.instruments.values():
        sensed, shape, slope = (field(f"{sensor.field}.{item}") for item in ("sensed", "pade", "pade_slope"))
        dead_s = sensor.dead_time_s + max(sensor.period_s, sheet.scan_s) / 2 + delay_s
        lags[sensed.name] = sensor.true_value, sensor.lag_s.constant
        lags[shape.name] = shape + slope, dead_s / 2
        lags[slope.name] = sensed - shape, dead_s / 6
        lags[f"{sensor.field}.reading"] = sensed - 2 * slope, 0.0
    for calculation in sheet.calculations.values():
        if not calculation.is_total and not calculation.name.startswith("Truth."):
            lags[calculation.field] = calculation.value, calculation.filter_s
    return lags


class Linear:
    """`names` are the states: the process's, each signal's, and those of the loops, which stand still until closed.

    `delay_s` is added to every reading. A signal with no lag gets one that is too short to matter.
    """

    def __init__(self, sheet: Flowsheet, delay_s: float = 0.0) -> None:
        self.sheet = sheet
        self.states = [state for state in sheet.states if not state.is_total]
        rates = {state.field: state.rate for state in self.states}
        for name, (target, lag_s) in signal_lags(sheet, delay_s).items():
            rates[name] = (target - field(name)) / max(lag_s, _INSTANT * sheet.scan_s)
        openings = {
            f"{each.field}.opening": valve.characteristic(each, field(f"{each.field}.position"))
            * field(f"{each.field}.capacity")
            for each in sheet.valves.values()
        }
        loops = [loop for loop in sheet.loops.values() if not loop.is_hand_station]
        blocks = [f"{loop.field}.{item}" for loop in loops for item in ("op", "filtered_pv", "derivative", "reset")]
        self.names = [*rates, *blocks]
        self.index = {name: place for place, name in enumerate(self.names)}
        outputs = [*map(Substitution(openings), rates.values()), *(loop.gain_factor for loop in loops)]
        self._inputs = list(dict.fromkeys([*self.names, *fields_in(*outputs)]))
        self._rates, self._rows, self._loops = Function(self._inputs, outputs), len(rates), loops

    def at(self, values: Mapping[str, float]) -> "Point":
        """By central differences, around these values of the plant's fields."""
        size, centre = len(self.names), np.array([values.get(name, 0.0) for name in self._inputs])
        nudges = _DIFFERENCE_STEP * np.maximum(np.abs(centre[:size]), 1.0)
        nudges[: len(self.states)] = [_DIFFERENCE_STEP * state.typical for state in self.states]
        offsets = np.eye(size, len(centre)) * nudges[:, None]
        moved = self._rates(np.vstack([centre + offsets, centre - offsets, centre]))
        matrix = np.zeros((size, size))
        matrix[: self._rows] = (moved[:size] - moved[size:-1]).T[: self._rows] / (2 * nudges)
        factors = dict(zip((loop.name for loop in self._loops), moved[-1, self._rows :].tolist(), strict=True))
        return Point(self.index, np.nan_to_num(matrix, posinf=0, neginf=0), factors, self.sheet.scan_s)


class Point:
    """`matrix` is A, per second, with every loop open."""

    def __init__(self, index: dict[str, int], matrix: Array, gain_factors: dict[str, float], scan_s: float) -> None:
        self.index, self.matrix, self.gain_factors, self._scan_s = index, matrix, gain_factors, scan_s

    def closed(self, loops: Iterable[Loop]) -> Array:
        """A, with these loops closed as `twin.library.blocks.pid` closes them."""
        matrix = self.matrix.copy()

        def follow(name: str, lag_s: float, *terms: tuple[str, float]) -> None:
            for source, weight in (*terms, (name, -1.0)):
                matrix[self.index[name], self.index[source]] += weight / max(lag_s, _INSTANT * self._scan_s)

        for loop in loops:
            op, pv, slow, reset = (f"{loop.field}.{item}" for item in ("op", "filtered_pv", "derivative", "reset"))
            gain = loop.gain * self.gain_factors[loop.name] * (1 if loop.direct else -1)
            terms = [(pv, gain), (reset, 1.0), *[(f"loop.{loop.master}.op", -gain)] * bool(loop.master)]
            if loop.derivative_min:
                follow(slow, 6 * loop.derivative_min, (pv, 1.0))
                terms += [(pv, 10 * gain), (slow, -10 * gain)]
            # A filter takes in the current reading, which puts it half a scan ahead of a continuous one.
            follow(pv, loop.filter_s - self._scan_s / 2, (f"sensor.{loop.name}.reading", 1.0))
            follow(reset, 60 * loop.reset_min, (f"sensor.{loop.slave}.reading" if loop.slave else op, 1.0))
            follow(op, 0.0, *terms)
        return matrix


def reached(matrix: Array, first: Iterable[int]) -> NDArray[np.bool_]:
    """The states that these can move, themselves included. With the transpose, those that can move them."""
    links, found = matrix != 0, np.zeros(len(matrix), dtype=bool)
    found[list(first)] = True
    while (more := links[:, found].any(axis=1) & ~found).any():
        found |= more
    return found


def poles(matrix: Array) -> NDArray[np.complex128]:
    """Per second, the least stable first. States that stand still are left out."""
    moving = matrix.any(axis=1)
    found = np.linalg.eigvals(matrix[np.ix_(moving, moving)]).astype(complex)
    return found[np.argsort(-found.real)]


def unstable_poles(matrix: Array) -> int:
    return int((poles(matrix).real > NEUTRAL_PER_S).sum())
