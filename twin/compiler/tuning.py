"""Finds the action, gain, reset time and filter of each loop whose file leaves them out.

Loops are closed one at a time, inner ones first. Each gets the most integral action that keeps its sensitivity peaks
and its valve's noise within bounds (Åström and Hägglund's rule). Where the plant allows no such tuning, as an unstable
reactor may not, the bounds give way gradually, and stability never does.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from twin.compiler.defaults import Derived, rounded
from twin.compiler.sections.loops import gain_unit, moved_by
from twin.description.entries import Entry
from twin.description.expressions import evaluate, fields_in
from twin.description.flowsheet import Flowsheet, Loop
from twin.simulation.linear import NEUTRAL_PER_S, Array, Linear, Point, poles, reached, signal_lags, unstable_poles

_PEAKS = 1.4, 1.15  # of the sensitivity and the complementary sensitivity
_URGENT_PEAKS = 2.0, 1.3  # an unstable reactor needs speed from its inner loop
VALVE_NOISE = 0.01  # one standard deviation, as a share of the travel
_MASTER_NOISE = 8  # a master's noise may reach its slave's setpoint at this many times the slave's own
_SPARE_SCANS = 5  # of dead time, for what the description does not know
# Nyquist's contour, a little to the right of the integrators.
_S = 10 * NEUTRAL_PER_S + 1j * np.append(0, np.geomspace(NEUTRAL_PER_S, 1e3, 200))

Response = NDArray[np.complex128]


def tune(file: Entry, sheet: Flowsheet, design: dict[str, float], steady: bool) -> Derived:
    """The keys are loops.NAME.gain, .reset (in minutes), .filter (in seconds) and .direct (1 or 0)."""
    entries, loops = file["loops"], _in_order(sheet)
    unstated = [x for x in loops if not all(entries[x.name][item].text for item in ("gain", "reset", "action"))]
    if not loops:
        return {}
    if not unstated and steady:
        point = Linear(sheet).at(design)
        if not unstable_poles(point.closed(loops)):
            return {}
    stroke_s = max(valve.stroke_s.constant for valve in sheet.valves.values())
    linear = Linear(sheet, _SPARE_SCANS * sheet.scan_s + stroke_s / 20)
    points = [linear.at(values) for values in ([design] if steady else _batch_points(sheet, design))]
    tuned: dict[str, Loop] = {}
    for loop in loops:
        tuned[loop.name] = _Search(entries[loop.name], loop, linear, points, tuned, steady).best()
    if steady and unstable_poles(points[0].closed(tuned.values())):
        # Loops that interact: each outer one again, now with all the others closed.
        for loop in (loop for loop in unstated if not loop.master):
            others = {name: other for name, other in tuned.items() if name != loop.name}
            tuned[loop.name] = _Search(entries[loop.name], loop, linear, points, others, steady).best()
    derived: Derived = {}
    for loop in (tuned[loop.name] for loop in unstated):
        key, unit = f"loops.{loop.name}", gain_unit(loop.output_unit, sheet.instruments[loop.name].unit)
        derived |= {f"{key}.gain": (loop.gain, unit), f"{key}.reset": (loop.reset_min, "min")}
        derived |= {f"{key}.filter": (loop.filter_s, "s"), f"{key}.direct": (float(loop.direct), "")}
    return derived


def _automatic(sheet: Flowsheet) -> list[Loop]:
    return [loop for loop in sheet.loops.values() if not loop.is_hand_station]


def _measured(sheet: Flowsheet, name: str) -> dict[str, str]:
    """The process states that an instrument reads, each with its unit."""
    read = fields_in(sheet.instruments[name].measures)
    return {state.field: state.unit for state in sheet.states if state.field in read}


def _in_order(sheet: Flowsheet) -> list[Loop]:
    """Flows, then the temperatures that keep a reactor stable, then inventories, then compositions. Slaves first."""

    def rank(loop: Loop) -> int:
        units = set(_measured(sheet, loop.name).values())
        slow = "mol/L" in units or bool(sheet.instruments[loop.name].period_s)
        own = 0 if not units else 1 if units == {"K"} else 3 if slow else 2
        return max(own, rank(sheet.loops[loop.slave])) if loop.slave else own

    return sorted(_automatic(sheet), key=lambda loop: (rank(loop), -len(sheet.with_masters((loop.name,)))))


def _batch_points(sheet: Flowsheet, start: dict[str, float]) -> list[dict[str, float]]:
    """A batch has no design point. It is taken at its temperature setpoints, as charged and full, at two outputs."""
    warm = dict(start)
    for loop in (loop for loop in _automatic(sheet) if not loop.master):
        sensor, read = sheet.instruments[loop.name], _measured(sheet, loop.name)
        if read == {sensor.measures.name: "K"}:
            vessel, kelvin = sensor.measures.name.rpartition(".")[0], loop.setpoint * sensor.measure.scale
            alike = (
                state.field for state in sheet.states if state.unit == "K" and state.field.startswith(f"{vessel}.")
            )
            warm |= dict.fromkeys(alike, kelvin + sensor.measure.offset)
    points = []
    for least_fill, share in product((0.2, 0.9), (0.25, 0.75)):
        values = warm | {x.field: max(warm[x.field], least_fill * x.typical) for x in sheet.states if x.unit == "L"}
        values |= {f"{x.field}.op": x.op_low + share * (x.op_high - x.op_low) for x in _automatic(sheet)}
        for name, (target, _) in signal_lags(sheet, 0).items():
            if name.startswith("calculated."):
                values[name] = evaluate(target, values)
        values |= {f"{valve.field}.position": evaluate(valve.command, values) for valve in sheet.valves.values()}
        points.append(values)
    return points


class _Search:
    """One loop's tuning, with the loops in `closed` at work. It must suit all of `points`."""

    def __init__(
        self, entry: Entry, loop: Loop, linear: Linear, points: list[Point], closed: dict[str, Loop], steady: bool
    ) -> None:
        self._entry, self._loop, self._sheet, self._closed = entry, loop, linear.sheet, closed
        # A master holds its measurement still for its slave, and a batch's contents change slowly against its loops.
        masters = self._sheet.with_masters((loop.name,))[:-1]
        held, own = (
            {name for x in masters for name in _measured(self._sheet, x.name)},
            _measured(self._sheet, loop.name),
        )
        if not steady and "mol/L" not in own.values():
            held |= {state.field for state in linear.states if state.unit in ("mol/L", "L")}
        kept = np.array([name in own or name not in held for name in linear.names])
        self._steady = steady
        self._urgent = bool(masters and steady and unstable_poles(points[0].matrix))
        self._responses = [found for point in points if (found := self._response(point, kept))]
        if not self._responses:
            raise entry["moves"].error(
                f"{moved_by(loop)} has no effect on {loop.name} at the design point. "
                "Check that it has a flow, and a difference in temperature or composition, to work with."
            )

    def _response(self, point: Point, kept: NDArray[np.bool_]) -> tuple[Response, Response, Array] | None:
        """From the output to the measurement and to the reset's feedback, with the growth rates of unstable modes."""
        loop, matrix = self._loop, point.closed(self._closed.values()) * kept[:, None]
        output, pv = point.index[f"{loop.field}.op"], point.index[f"sensor.{loop.name}.reading"]
        feedback = point.index[f"sensor.{loop.slave}.reading"] if loop.slave else output
        moved = reached(matrix, [output])
        if not moved[pv]:
            return None
        moved[output] = False
        between = np.flatnonzero(moved & reached(matrix.T, [pv, feedback]))
        inner, states = matrix[np.ix_(between, between)], np.ones((len(matrix), len(_S)), dtype=complex)
        for column, s in enumerate(_S):
            states[between, column] = np.linalg.solve(s * np.eye(len(between)) - inner, matrix[between, output])
        growth = poles(inner).real
        return states[pv] * point.gain_factors[loop.name], states[feedback], growth[growth > _S[0].real]

    def _noise(self, name: str) -> float:
        sensor = self._sheet.instruments[name]
        return max(sensor.noise.constant, sensor.resolution / 3, 2e-4 * (sensor.high - sensor.low))

    def _filters_s(self, gains: Array) -> Array:
        """Just enough to keep the noise that reaches the valve within bounds."""
        loop, sensor, noise = self._loop, self._sheet.instruments[self._loop.name], self._noise(self._loop.name)
        if self._entry["filter"].text:
            return np.full_like(gains, loop.filter_s)
        while loop.slave:
            loop = self._closed[loop.slave]
            noise *= loop.gain
        excess = gains * noise / (1.5 * VALVE_NOISE * (loop.op_high - loop.op_low or 1))
        return max(sensor.period_s, self._sheet.scan_s) / 2 * np.maximum(excess**2 - 1, 0)

    def best(self) -> Loop:
        loop, entry = self._loop, self._entry
        tolerable = (
            _MASTER_NOISE * self._noise(loop.slave) if loop.slave else VALVE_NOISE * (loop.op_high - loop.op_low)
        )
        quiet_gain = (tolerable or 1) / self._noise(loop.name)
        gains = quiet_gain * 10 ** (np.arange(-36, 11) / 8)
        # It is the gain that holds an unstable reactor, and integral action makes it overshoot.
        # A batch is unstable only until its reactant is spent.
        fastest = self._responses[0][2].max(initial=0) * self._steady
        resets_s = np.geomspace(max(10 * self._sheet.scan_s, min(8 / fastest, 14_400) if fastest else 0), 1e6, 43)
        if entry["gain"].text:
            gains = np.array([loop.gain])
        if entry["reset"].text:
            resets_s = np.array([60 * loop.reset_min])
        filters_s = self._filters_s(gains)
        integral = 0.3 if self._urgent or fastest else 1.0
        worth = np.log(gains[:, None] / resets_s**integral) - 4 * np.log(np.maximum(gains / quiet_gain, 1))[:, None]
        scores = {direct: worth - self._cost(direct, gains, resets_s, filters_s) for direct in (False, True)}
        direct = bool(scores[True].max() > scores[False].max())
        if entry["action"] and direct != loop.direct:
            self._check_action(quiet_gain)
            direct = loop.direct
        if entry["gain"].text and entry["reset"].text:
            return replace(loop, direct=direct)
        row, column = divmod(int(scores[direct].argmax()), len(resets_s))
        return replace(
            loop,
            direct=direct,
            gain=loop.gain if entry["gain"].text else rounded(gains[row]),
            reset_min=loop.reset_min if entry["reset"].text else rounded(resets_s[column] / 60),
            filter_s=loop.filter_s if entry["filter"].text else rounded(filters_s[row]),
        )

    def _check_action(self, quiet_gain: float) -> None:
        """The action is wrong if no tuning does well with it, which a merely unstable tuning does not show."""
        gains, resets_s = quiet_gain * np.geomspace(1e-4, 20, 22), np.geomspace(10 * self._sheet.scan_s, 1e6, 15)
        worth, loop = np.log(gains[:, None] / resets_s), self._loop
        stated, other = (
            (worth - self._cost(direct, gains, resets_s, 0 * gains)).max() for direct in (loop.direct, not loop.direct)
        )
        if other > stated + 3:
            right, effect = ("reverse", "raises") if loop.direct else ("direct", "lowers")
            raise self._entry["action"].error(
                f"the loop would fight itself: raising {moved_by(loop)} {effect} {loop.name}, so its action "
                f"is {right}. Leave this out to have it derived."
            )

    def _cost(self, direct: bool, gains: Array, resets_s: Array, filters_s: Array) -> Array:
        """For each gain and reset time: much for each unstable pole, and a little for peaks beyond their bounds."""
        derivative = 60 * self._loop.derivative_min * _S
        proportional = gains[:, None] * (1 + derivative / (1 + derivative / 10)) / (1 + filters_s[:, None] * _S)
        sensitivity, complementary = _URGENT_PEAKS if self._urgent else _PEAKS
        worst = np.full((len(gains), len(resets_s)), -np.inf)
        for measurement, feedback, growth in self._responses:
            reset = 1 - feedback / (1 + resets_s[:, None] * _S)
            around = (proportional * measurement * (-1 if direct else 1))[:, None] / reset
            whole = (1 + around) * reset
            unstable = len(growth) - np.round(np.angle(whole[..., 1:] * whole[..., :-1].conj()).sum(axis=-1) / np.pi)
            distance = np.maximum(np.abs(1 + around), 1e-12)
            peaks = np.maximum(1 / sensitivity, np.abs(around) / complementary) / distance
            # The wrong action always leaves an odd number, even where the right one cannot hold the plant either.
            worst = np.maximum(
                worst, 1000 * unstable + 1500 * (unstable % 2) + 6 * np.log(np.maximum(peaks.max(axis=-1), 1))
            )
        return worst
