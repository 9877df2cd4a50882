"""Steady states of a whole plant under its loops, found from the equations that run it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from twin.compiler.native import LANES, Function
from twin.description.expressions import Substitution, field, fields_in
from twin.description.flowsheet import Flowsheet
from twin.library.blocks.rest import at_rest
from twin.tags.declarations import Mode

Array = NDArray[np.float64]
Rows = NDArray[np.intp]

_DIFFERENCE_STEP = 1e-7
_LARGEST_MOVE = 0.25  # of an unknown's typical size, in one iteration
_SETTLED = 1e-11


class Steady:
    """The unknowns are the process states and the outputs of the closed loops. Outputs are not held to their limits.

    Modes, setpoints, faults and disturbances are taken from the state that it is given, which is also the first guess.
    After a search that failed, `furthest` is as far as it came.
    """

    def __init__(self, sheet: Flowsheet, fields: Sequence[str]) -> None:
        index, rest = {name: place for place, name in enumerate(fields)}, at_rest(sheet)
        states = [state for state in sheet.states if not state.is_total]
        self._sheet, self._index, self._states = sheet, index, len(states)
        self._loops = [loop for loop in sheet.loops.values() if not loop.is_hand_station]
        spans = [sheet.instruments[loop.name].high - sheet.instruments[loop.name].low for loop in self._loops]
        errors = [field(f"loop.{loop.name}.wsp") - field(f"sensor.{loop.name}.reading") for loop in self._loops]
        residuals = [
            *(state.rate / state.typical for state in states),
            *(value.condition / -value.guess for value in sheet.design_values),
            *(error / span for error, span in zip(errors, spans, strict=True)),
        ]
        unknowns = [x.field for x in states] + [x.field for x in sheet.design_values]
        unknowns += [f"{x.field}.op" for x in self._loops]
        self._places = np.array([index[name] for name in unknowns])
        self._typical = np.array(
            [state.typical for state in states]
            + [abs(value.guess) for value in sheet.design_values]
            + [loop.op_high - loop.op_low or 1.0 for loop in self._loops]
        )
        self._floor = np.array([0.0 if x.non_negative else -np.inf for x in states] + [-np.inf] * len(unknowns))[
            : len(unknowns)
        ]
        # A loop that measures one state alone says where that state is, before anything else is known.
        alone = [fields_in(sheet.instruments[loop.name].measures) for loop in self._loops]
        self._pins = {
            unknowns.index(names[0]): len(unknowns) - len(alone) + position
            for position, names in enumerate(alone)
            if len(names) == 1 and names[0] in unknowns[: len(states)] and not self._loops[position].master
        }
        self._residuals = Function(fields, [*map(Substitution(rest), residuals)], LANES)
        self._rest = Function(fields, {name: value for name, value in rest.items() if name in index})

    def at_rest(self, values: Array) -> Array:
        """With the process states and outputs as they are, and every valve, instrument and loop settled on them."""
        rested = self._rest(values)
        for loop in self._loops:
            if loop.master:
                rested[self._index[f"{loop.field}.sp"]] = rested[self._index[f"{loop.field}.wsp"]]
                rested[self._index[f"{loop.field}.target"]] = rested[self._index[f"{loop.field}.wsp"]]
        return rested

    def solve(self, values: Array, with_design_values: bool = False, near: bool = False) -> Array | None:
        """None if none was found. With `near`, Newton's method starts from the guess, and it gives up sooner."""
        values, first_loop = values.copy(), len(self._places) - len(self._loops)
        closed = [
            first_loop + position for position, loop in enumerate(self._loops) if self._is_closed(values, loop.name)
        ]
        free = np.arange(first_loop if with_design_values else self._states)
        unknowns = np.array([*free, *closed], dtype=int)
        with np.errstate(all="ignore"):
            if near and (solved := self._newton(values, unknowns, np.zeros(len(unknowns)))) is not None:
                return self.at_rest(solved)
            for loop in (self._loops[row - first_loop] for row in closed):
                # With a valve shut, the plant would relax to a state that says little about the one wanted.
                if (
                    values[output := self._index[f"{loop.field}.op"]] <= loop.op_low
                    and values[self._index[f"{loop.field}.sp"]]
                ):
                    values[output] = (loop.op_low + loop.op_high) / 2
            self._relax(
                values,
                free,
                np.array([self._pins[row] if self._pins.get(row) in closed else row for row in free.tolist()]),
            )
            solved, self.furthest = self._follow(values, unknowns, 3 if near else 60), values
        return None if solved is None else self.at_rest(solved)

    def _is_closed(self, values: Array, name: str) -> bool:
        loop, mode = self._sheet.loops[name], values[self._index[f"loop.{name}.mode"]]
        slave_follows = not loop.slave or values[self._index[f"loop.{loop.slave}.mode"]] == Mode.CAS
        return mode != Mode.MAN and slave_follows and (not loop.slave or self._is_closed(values, loop.slave))

    def _linearised(self, values: Array, unknowns: Rows, rows: Rows) -> tuple[Array, Array]:
        """The residuals, and their derivatives by the unknowns over their typical sizes."""
        nudged = np.tile(values, (len(unknowns) + 1, 1))
        nudged[np.arange(len(unknowns)), self._places[unknowns]] += _DIFFERENCE_STEP * self._typical[unknowns]
        residuals = self._residuals(nudged)[:, rows]
        return residuals[-1], (residuals[:-1] - residuals[-1]).T / _DIFFERENCE_STEP

    def _move(self, values: Array, unknowns: Rows, step: Array) -> None:
        step = step / max(1.0, np.abs(step).max() / _LARGEST_MOVE)
        moved = values[self._places[unknowns]] + step * self._typical[unknowns]
        values[self._places[unknowns]] = np.maximum(moved, self._floor[unknowns])

    def _relax(self, values: Array, unknowns: Rows, rows: Rows) -> None:
        """Pseudo-transient continuation with the outputs held: implicit Euler steps that grow ever longer."""
        inertia = np.diag((rows < self._states).astype(float))
        for step_s in np.geomspace(0.1, 1e7, 45):
            residuals, jacobian = self._linearised(values, unknowns, rows)
            if (step := _solution(inertia / step_s - jacobian, residuals)) is not None:
                self._move(values, unknowns, step)

    def _follow(self, values: Array, unknowns: Rows, attempts: int) -> Array | None:
        """Newton homotopy: the residuals are reduced in steps, so that each solution is the next one's guess.

        `values` is left at the last of them.
        """
        start, left, stride = self._residuals(values)[unknowns], 1.0, 1.0
        for _ in range(attempts):
            aim = max(left - stride, 0.0)
            if (solved := self._newton(values, unknowns, aim * start)) is None:
                stride /= 2
            elif not aim:
                return solved
            else:
                values[:], left, stride = solved, aim, min(2 * stride, aim)
        return None

    def _newton(self, values: Array, unknowns: Rows, aim: Array) -> Array | None:
        values = values.copy()
        for _ in range(25):
            residuals, jacobian = self._linearised(values, unknowns, unknowns)
            if (step := _solution(jacobian, aim - residuals)) is None:
                return None
            self._move(values, unknowns, step)
            if np.abs(step).max() < _SETTLED:
                unexplained = np.abs(aim - residuals) > 1e-8 * np.abs(jacobian).max(axis=1)
                return None if unexplained.any() else values
        return None


def _solution(matrix: Array, right: Array) -> Array | None:
    """An unknown whose equation nothing moves, such as a whole bursting disk, stays as it is.

    A matrix that is singular for another reason is solved by least squares.
    """
    if not (np.isfinite(matrix).all() and np.isfinite(right).all()):
        return None
    sizes = np.abs(matrix).max(axis=1)
    solve: Callable[..., Array] = np.linalg.solve
    divisors = np.where(sizes > 0, sizes, np.inf)
    scaled = matrix / divisors[:, None] + np.diag(sizes == 0), right / divisors
    try:
        if np.abs(step := solve(*scaled)).max() < 1e7:
            return step
    except np.linalg.LinAlgError:
        pass
    return np.asarray(np.linalg.lstsq(*scaled, rcond=1e-10)[0], dtype=np.float64)
