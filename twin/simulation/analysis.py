"""What `exotherm check` reports. All of it is worked out from the equations that run the plant."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from twin.compiler.native import Function
from twin.description.expressions import Expr, evaluate, most
from twin.description.plant import Plant
from twin.simulation.linear import NEUTRAL_PER_S, Array, Linear, poles, reached
from twin.simulation.model import model_of
from twin.simulation.solver import integrate
from twin.simulation.state import STATE

Poles = NDArray[np.complex128]

# A run with no trip lasts for the first, and up to the second while each stride raises the peak by the third.
_HORIZON_S, LONGEST_S, _RISING_K = 12 * 3600, 72 * 3600, 0.02
_SWEEP_K = np.append(np.geomspace(0.01, 1, 8), np.arange(2.0, 600))
_LOSS_MINUTES = (0, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480)
_GAIN_SPAN = 1000


def is_stable(poles_per_min: Poles) -> bool:
    """An integrator, such as a level that no loop holds, does not count against it."""
    return bool((poles_per_min.real <= 60 * NEUTRAL_PER_S).all())


@dataclass(frozen=True)
class SteadyState:
    """`values` has each state that the temperature depends on, by its name and in SI units."""

    temperature_k: float
    values: dict[str, float]
    poles_per_min: Poles

    @property
    def stable(self) -> bool:
        return is_stable(self.poles_per_min)


class Stability:
    """The plant near its design point."""

    def __init__(self, plant: Plant) -> None:
        self._plant, self._sheet, self._linear = plant, plant.flowsheet, Linear(plant.flowsheet)
        self._point, self._states = self._linear.at(plant.design), self._linear.states
        self._process = self._point.matrix[: len(self._states), : len(self._states)]
        self.loops = {name: loop for name, loop in self._sheet.loops.items() if not loop.is_hand_station}

    def time_constants_s(self) -> Array:
        """Of the process with its valves held, slowest first. An unstable mode's is negative."""
        rates = poles(self._process).real
        found = -1 / rates[abs(rates) > NEUTRAL_PER_S]
        return found[np.argsort(-abs(found))]

    def closed_loop_poles(self) -> Poles:
        """Per minute, the least stable first."""
        return 60 * poles(self._point.closed(self.loops.values()))

    def stable_gains(self, name: str) -> tuple[float, float] | None:
        """The range of one loop's gain that holds the design point, if any does. An open end is 0 or infinite."""
        loop, output = self.loops[name], self._point.index[f"loop.{name}.op"]
        closed = self._point.closed(self.loops.values())
        in_loop = reached(closed, [output]) & reached(closed.T, [output])

        def growth(gain: float) -> float:
            matrix = self._point.closed((self.loops | {name: replace(loop, gain=gain)}).values())
            return float(poles(matrix[np.ix_(in_loop, in_loop)])[0].real - NEUTRAL_PER_S)

        def edge(inside: float, factor: float) -> float:
            while 1 / _GAIN_SPAN < inside / loop.gain < _GAIN_SPAN:
                if growth(inside * factor) > 0:
                    return float(brentq(growth, inside, inside * factor, rtol=1e-3))
                inside *= factor
            return np.inf if factor > 1 else 0.0

        tried = (loop.gain * 10 ** (power / 8) for power in sorted(range(-23, 24), key=abs))
        stable = next((gain for gain in tried if growth(gain) <= 0), None)
        return None if stable is None else (edge(stable, 1 / 3), edge(stable, 3))

    def steady_states(self, changes: Mapping[str, float] | None = None) -> list[SteadyState]:
        """Every steady state with the valves and levels held, coldest first. `changes` replaces design fields.

        The temperature is swept with all else at rest, and the states are where its own rate changes sign.
        """
        plant, fields = self._plant, [state.field for state in self._states]
        if self._sheet.temperature.name not in fields:
            return []
        row = fields.index(self._sheet.temperature.name)
        levels = np.array([state.unit == "L" for state in self._states])
        rows = np.flatnonzero(reached((self._process * ~levels).T, [row]))
        curve = _RestCurve(plant, rows[rows != row], row)
        start = np.array([(plant.design | dict(changes or {}))[name] for name in plant.fields])
        centre = start[plant.index[fields[row]]]
        swept = [*curve.follow(start, centre - _SWEEP_K[centre - _SWEEP_K > 100])][::-1]
        swept += curve.follow(start, centre + _SWEEP_K)
        found = []
        for (low, before, near), (high, after, _) in pairwise(swept):
            if (before > 0) != (after > 0):
                kelvin = brentq(lambda at, near=near: curve.at(near, at)[0], low, high, xtol=1e-10)
                vector = curve.at(near, kelvin)[1]
                values = dict(zip(plant.fields, vector.tolist(), strict=True))
                named = {self._states[each].name: evaluate(self._states[each].variable, values) for each in rows}
                found.append(SteadyState(kelvin, named, 60 * poles(curve.jacobian(vector, rows))))
        return found


class _RestCurve:
    """The process with its temperature pinned, and the states at `rows` at rest."""

    def __init__(self, plant: Plant, rows: NDArray[np.intp], pinned: int) -> None:
        self._model, self._rows, self._pinned = model_of(plant), rows, pinned

    def jacobian(self, centre: Array, rows: NDArray[np.intp]) -> Array:
        model, nudges = self._model, 1e-6 * self._model.typical[rows]
        offsets = np.zeros((len(rows) + 1, len(centre)))
        offsets[np.arange(len(rows)), model.places[rows]] = nudges
        return np.asarray((model.rates(centre + offsets) - model.rates(centre - offsets))[:-1, rows].T / (2 * nudges))

    def at(self, near: Array, kelvin: float) -> tuple[float, Array]:
        """The temperature's rate, which is NaN if nothing is at rest near there, and the state."""
        model, rows, values = self._model, self._rows, near.copy()
        values[model.places[self._pinned]] = kelvin
        for _ in range(12):
            jacobian, rates = self.jacobian(values, rows), model.rates(values)[rows]
            if not (np.isfinite(jacobian).all() and np.isfinite(rates).all()):
                break
            sizes = abs(jacobian).max(axis=1, initial=1e-300)
            step = np.linalg.lstsq(jacobian / sizes[:, None], -rates / sizes, rcond=1e-13)[0]
            values[model.places[rows]] += step
            if (abs(step) < 1e-7 * model.typical[rows]).all():
                return float(model.rates(values)[self._pinned]), values
        return np.nan, values

    def follow(self, values: Array, temperatures_k: Array) -> Iterator[tuple[float, float, Array]]:
        for kelvin in temperatures_k.tolist():
            rate, values = self.at(values, kelvin)
            if np.isnan(rate):
                return
            yield kelvin, rate, values


@dataclass(frozen=True)
class AdiabaticRise:
    """How far a tank warms if it reacts to the end with no cooling, boiling or flow.

    `feed_k` is for a tank of unreacted feed or, where it has room, for its contents filled up with that.
    """

    contents_k: float
    feed_k: float | None
    fills_up: bool


@dataclass(frozen=True)
class Outcome:
    """`trip` is None if there was none within `after_s`. Times count from the event, which came at `from_s`."""

    trip: str | None
    after_s: float
    peak_k: float
    from_s: float = 0.0


class Hazards:
    """What the plant does when it goes wrong. `interlock` is its compiled trip logic."""

    def __init__(self, plant: Plant, interlock: Function) -> None:
        self._plant, self._sheet, self._model, self._interlock = plant, plant.flowsheet, model_of(plant), interlock

    def _start(self) -> Array:
        values = self._model.start()
        STATE.view(values).noise_scale = 0.0
        return values

    def _run(self, values: Array, seconds: float, longest_s: float = 0.0) -> Outcome:
        """Advances `values` under the loops and the interlock, and stops soon after a trip.

        While the temperature rises, it goes on past `seconds`, up to `longest_s`.
        """
        state, recent, plant = STATE.view(values), self._model.ring(values), self._plant
        begin_s, peak = state.time_s, plant.index["calculated.Truth.Peak"]
        while (done_s := state.time_s - begin_s) < seconds - plant.scan_s / 2 and not state.tripped:
            stride_s, peak_k = min(seconds - done_s, max(done_s / 10, 10)), values[peak]
            self._model.scans(values, recent, round(stride_s / plant.scan_s), self._interlock)
            if values[peak] > peak_k + _RISING_K:
                seconds = max(seconds, min(1.2 * (done_s + stride_s), longest_s))
        trip = next((trip.name for trip in self._sheet.trips if state.tripped and trip.cause == state.first_out), None)
        end_s = state.trip_time_s if trip else state.time_s
        return Outcome(trip, end_s - begin_s, values[peak], begin_s)

    def undisturbed(self) -> Outcome:
        return self._run(self._start(), _HORIZON_S, LONGEST_S)

    @cached_property
    def _cooling_lost(self) -> dict[str, float]:
        """The coolant valves pass nothing. A plant with none loses its heat transfer instead."""
        lost = {f"{valve.field}.capacity": 0.0 for valve in self._sheet.coolant_valves}
        return lost or dict.fromkeys(self._sheet.heat_transfer_fields, -100.0)

    def loss_of_cooling(self) -> Outcome | None:
        """None if there is no cooling to lose. For a batch, this is the moment that leaves the least time."""
        if not self._cooling_lost:
            return None
        values, outcomes = self._start(), list[Outcome]()
        for minute in _LOSS_MINUTES[: 1 if self._plant.starts_steady else None]:
            if self._run(values, 60 * minute - STATE.view(values).time_s).trip:
                break
            failed = values.copy()
            failed[[self._plant.index[name] for name in self._cooling_lost]] = [*self._cooling_lost.values()]
            soonest_s = min((each.after_s for each in outcomes if each.trip), default=LONGEST_S)
            outcomes.append(self._run(failed, min(_HORIZON_S, soonest_s), soonest_s))
        return min(outcomes, key=lambda each: (0, each.after_s) if each.trip else (1, -each.peak_k))

    def adiabatic_rises(self) -> dict[str, AdiabaticRise]:
        """For each tank that has a reaction."""
        named = (
            name.removesuffix(".reaction_heat") for name in self._sheet.variables if name.endswith(".reaction_heat")
        )
        return {tank: self._rise(tank) for tank in named if self._variable(tank, "reaction_heat").value != 0}

    def _variable(self, tank: str, item: str) -> Expr:
        return self._sheet.variables[f"{tank}.{item}"][0]

    def _rise(self, tank: str) -> AdiabaticRise:
        plant, states = self._plant, {state.name: state for state in self._sheet.states}
        species = [name.rpartition(".")[2] for name in self._sheet.variables if name.startswith(f"{tank}.made.")]
        volume, level = self._variable(tank, "volume"), self._variable(tank, "level")
        rates = [self._variable(tank, f"made.{name}") / volume * most(level, 1e-6) for name in species]
        rates.append(self._variable(tank, "reaction_heat") / (self._variable(tank, "heat_capacity") * volume))
        moving = [states[f"{tank}.{name}"] for name in (*species, "T")]
        places, typical = np.array([plant.index[x.field] for x in moving]), np.array([x.typical for x in moving])
        reacting = Function(plant.fields, rates)

        def rise(values: Array) -> float:
            values, peaks = values.copy(), values[places]
            before = peaks[-1]
            for seconds in np.geomspace(1, 1e10, 11):
                integrate(reacting.address, values, places, typical, seconds, 1e-7, peaks)
            return float(peaks[-1] - before)

        start, running = self._start(), self._start()
        self._run(running, 0 if plant.starts_steady else 120)  # by now a batch's feeds are open

        def at(value: Expr) -> float:
            return evaluate(value, dict(zip(plant.fields, running.tolist(), strict=True)))

        if not (inflow := at(self._variable(tank, "fresh_inflow"))) > 0:
            return AdiabaticRise(rise(start), None, False)
        # In a tank that holds no species, each one's rate is what the feeds bring.
        layers = [[states[x] for x in (f"{tank}.{name}", f"{tank}.unmixed.{name}") if x in states] for name in species]
        running[[plant.index[state.field] for layer in layers for state in layer]] = 0
        feed = np.array([sum(at(state.rate) for state in layer) for layer in layers]) * at(volume / level) / inflow
        filled, fill = start.copy(), evaluate(level, plant.design)
        if fills_up := not plant.starts_steady and fill < 0.99:
            filled[places[:-1]] += (1 - fill) * feed
            filled[plant.index[level.name]] = 1.0
        else:
            filled[places[:-1]] = fill * feed
        return AdiabaticRise(rise(start), rise(filled), fills_up)
