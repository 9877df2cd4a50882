"""An unbroken stretch of a log, set up for simulation: its schedule, its starting state and its own unknowns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from exotherm.fitting.drivers import drivers_of, gauges, implied
from exotherm.fitting.simulator import Rows, Schedule, Simulator, simulator_of
from exotherm.fitting.unknowns import EVEN_SHARE, Unknown, conditions_of
from exotherm.logs.log import Log, Series
from supervisor.perception.followed import is_temperature
from twin.compiled import Array
from twin.description.expressions import Substitution, evaluate, number
from twin.description.plant import Plant
from twin.errors import UserError

# A longer log's residuals are averaged over this many bins, which bounds the memory.
_MOST_BINS = 8000
# A gap in every tag is a break if it is this long, and this many usual steps.
_BREAK_S, _BREAK_STEPS, _MOST_BREAKS = 300.0, 30, 20
_FEWEST_SAMPLES = 10
# In a plant with more states, only the measured ones have their start estimated.
_FEW_STATES = 16
_OPENING_SHARE = 0.1
_SLOW_S = 10.0
_E_FOLDINGS = 5
_OUTPUT_NOISE = 0.5  # %


def stretches_of(plant: Plant, unknowns: Sequence[Unknown], log: Log, open_loop: bool = False) -> list["Stretch"]:
    """The simulation starts afresh after a gap, and after a trip, whose exact scan no log gives."""
    times = np.unique(np.concatenate([each.times_s[np.isfinite(each.values)] for each in log.series.values()]))
    trips = log.series.get("SIS.Tripped")
    running = np.flatnonzero(~(trips.at(times) > 0)) if trips else np.arange(len(times))
    if len(times := times[running]) < _FEWEST_SAMPLES:
        untripped = " with the plant not tripped" * bool(trips)
        raise UserError(
            f"{log.name} has Good values at only {len(times)} times{untripped}. A fit needs {_FEWEST_SAMPLES}."
        )
    steps = np.diff(times)
    gaps = np.where(np.diff(running) > 1, np.inf, steps)
    longest = np.argsort(-gaps)[:_MOST_BREAKS]
    breaks = np.sort(longest[gaps[longest] > max(_BREAK_S, _BREAK_STEPS * np.median(steps))]) + 1
    spans = [(a, b) for a, b in pairwise([0, *breaks, len(times)]) if b - a >= _FEWEST_SAMPLES] or [(0, len(times))]
    return [Stretch(plant, unknowns, log, times[first], times[end - 1], open_loop) for first, end in spans]


class Stretch:
    """Its methods take the departures of the `shared` unknowns and then of its `own`, in a row for each copy.

    `begin` must be called first.
    """

    def __init__(
        self, plant: Plant, shared: Sequence[Unknown], log: Log, from_s: float, to_s: float, open_loop: bool = False
    ) -> None:
        self.plant, self.shared, self.log, self.drivers = plant, list(shared), log, drivers_of(plant, log, open_loop)
        self._instruments = {each.tag: each for each in plant.flowsheet.instruments.values()}
        samples = {tag: self._samples(tag, from_s, to_s) for tag in self.drivers.compared}
        self.drivers.compared = {tag: name for tag, name in self.drivers.compared.items() if len(samples[tag].values)}
        self.tags = list(self.drivers.compared)
        if not self.tags:
            raise UserError(
                f"{log.name} has no Good reading that the model could be compared with. "
                f"Log at least one of {', '.join(tag for tag in self._instruments if tag not in log.series)}."
            )
        self.simulator = simulator_of(plant, shared, self.drivers)
        self._from_s = from_s
        given = {name: x for name, x in (self.drivers.commands | self.drivers.readings).items() if name in self.index}
        self._varying = {name: x for name, x in given.items() if np.ptp(x.values) != 0}
        self._given = given
        every = [*(samples[tag].times_s for tag in self.tags), *(x.times_s for x in self._varying.values())]
        ticks = np.unique(np.concatenate([[0], *(self._ticks(x[(x >= from_s) & (x <= to_s)]) for x in every)]))
        self.times_s = from_s + ticks * plant.scan_s
        measured = np.full((len(ticks), len(self.tags)), np.nan)
        for column, tag in enumerate(self.tags):
            measured[np.searchsorted(ticks, self._ticks(samples[tag].times_s)), column] = samples[tag].values
        periods = np.array([_period(samples[tag], to_s - from_s) for tag in self.tags])
        self.bin_s = max(periods.min(), (to_s - from_s) / _MOST_BINS, plant.scan_s)
        self._bins = np.rint((self.times_s - from_s) / self.bin_s).astype(np.int64)
        self.counts = np.column_stack([np.bincount(self._bins, np.isfinite(column)) for column in measured.T])
        corrected, self._gains = self._corrections(periods)
        inputs = np.array([self._input(name, series) for name, series in self._varying.items()]).reshape(-1, len(ticks))
        self.schedule = Schedule(
            np.diff(ticks, prepend=0),
            self._rows(self._varying),
            np.ascontiguousarray(inputs.T),
            self._rows(self.drivers.compared.values()),
            measured,
            self._rows(corrected),
        )
        self.predicts = False
        self.own: list[Unknown] = []

    @property
    def index(self) -> dict[str, int]:
        return self.simulator.index

    def _rows(self, names: Iterable[str]) -> Rows:
        return np.array([self.index[name] for name in names], dtype=np.int64)

    def _ticks(self, times_s: Array) -> Rows:
        return np.rint((times_s - self._from_s) / self.plant.scan_s).astype(np.int64)

    def _samples(self, tag: str, from_s: float, to_s: float) -> Series:
        """An analyser's result is logged again and again, and counts once."""
        series = self.log.series[tag]
        kept = np.isfinite(series.values) & (series.times_s >= from_s) & (series.times_s <= to_s)
        if tag in self._instruments and self._instruments[tag].period_s:
            kept &= np.diff(series.values, prepend=np.nan) != 0
        return Series(series.times_s[kept], series.values[kept])

    def _input(self, name: str, series: Series) -> Array:
        """A reading is interpolated linearly over the last sampling period before its next sample."""
        before = np.concatenate([self.times_s[:1], self.times_s[:-1]])
        if name in self.drivers.commands and name not in self.drivers.sampled:
            return series.at(before + self.plant.scan_s / 2)
        middle = (before + self.times_s) / 2
        earlier = np.searchsorted(series.times_s, middle, "right") - 1
        later = np.minimum(earlier + 1, len(series.values) - 1)
        span = np.clip(series.times_s[later] - series.times_s[earlier], 1e-9, 1.5 * _period(series, 1.0))
        share = np.clip(1 - (series.times_s[later] - middle) / span, 0, 1)
        return np.where(earlier < 0, np.nan, series.values[earlier] * (1 - share) + series.values[later] * share)

    def _corrections(self, periods: Array) -> tuple[list[str], Array]:
        """For each compared tag, the state that a predictor pulls towards it, as fast as its lag allows."""
        states, gains = list(self.drivers.compared.values()), np.zeros(len(self.tags))
        for column, tag in enumerate(self.tags):
            if (each := self._instruments.get(tag)) and each.name in gauges(self.plant):
                state, slope = gauges(self.plant)[each.name]
                if state in self.index:
                    delay_s = each.lag_s.constant + each.dead_time_s
                    states[column], gains[column] = state, slope * periods[column] / (periods[column] + 3 * delay_s)
        return states, gains

    def first(self, tag: str) -> float | None:
        """The value at the start, or else the first Good one if that comes soon after."""
        if (series := self.log.series.get(tag)) is None:
            return None
        soon = series.times_s <= self._from_s + max(2 * self.bin_s, 1.0)
        later = series.values[soon & (series.times_s > self._from_s)]
        good = (value for value in (*series.at(self.times_s[:1]), *later) if math.isfinite(value))
        return next(map(float, good), None)

    def begin(self, shared: Array) -> None:
        """Of the possible starting states, take the one that best predicts the opening of the stretch."""
        late = [name for name, x in self.drivers.readings.items() if name in self.index and self._is_late(x)]
        metered = [
            name for name in late if name.removeprefix("logged.") in (x.name for x in self.drivers.meters.values())
        ]
        names, starts, read = [], [], self._read_states(shared)
        for name, shut in product([*([None] * self.plant.starts_steady), *self.plant.starts], {(), tuple(metered)}):
            names.append((name, shut))
            starts.append(self._start(name, shut, shared, read))
        known_s = max((self._given[name].times_s[0] for name in late), default=0.0)
        end_s = max(known_s, self._from_s + _OPENING_SHARE * (self.times_s[-1] - self._from_s))
        opening = self._schedule_for(self.simulator, rows := int(np.searchsorted(self.times_s, end_s, "right")) + 1)
        sums = self.simulator.residual_sums(np.array(starts), opening, self._gains, self._bins[:rows])
        with np.errstate(all="ignore"):
            errors = np.log(np.mean(sums**2, axis=0) + self.noise[:, None] ** 2).sum(axis=0)
        # A later candidate has to be clearly better.
        best = int(np.argmin(np.nan_to_num(errors, nan=np.inf) + 0.05 * np.arange(len(starts))))
        (name, shut), self._base = names[best], starts[best]
        self.start_note = f"Starts {'at rest' if name is None else f'from the start {name!r}'}, at its first readings."
        for each in shut:
            self.start_note += f" {each.removeprefix('logged.')} is Bad at first, and taken as 0 until it reads."
        self.own = [each for each in self._own(read) if each.field in self.index and each.deviation]

    def _is_late(self, series: Series) -> bool:
        return bool(series.times_s[0] > self._from_s + 2 * self.bin_s)

    @property
    def noise(self) -> Array:
        """Of each compared tag as described, with its rounding. It is never quite 0."""
        spans = (self.plant.table.tags[tag].high - self.plant.table.tags[tag].low for tag in self.tags)
        found = [self._instruments.get(tag) for tag in self.tags]
        sizes = [math.hypot(x.noise.constant, x.resolution / 12**0.5) if x else _OUTPUT_NOISE for x in found]
        return np.maximum(sizes, [1e-6 * span for span in spans])

    def _start(self, name: str | None, shut: Sequence[str], shared: Array, read: dict[str, float]) -> Array:
        """A named start, or with None a steady state, in which all that was logged has its first value."""
        plant = self.plant
        values = dict(zip(plant.fields, plant.starts[name or next(iter(plant.starts))], strict=True))
        values |= self._values(shared)
        for loop in plant.flowsheet.loops.values():
            signs = (self.first(tag) for tag in (f"{loop.name}.OP", f"{loop.slave}.SP", f"{loop.slave}.PV"))
            values[f"{loop.field}.op"] = next((x for x in signs if x is not None), values[f"{loop.field}.op"])
        for field, series in self._given.items():
            now = series.values[max(int(np.searchsorted(series.times_s, self._from_s + 1e-9, "right")) - 1, 0)]
            values[field] = 0.0 if field in shut else values.get(field, 0.0) if np.isnan(now) else now
        start = self.simulator.at_rest(np.array([(values | read).get(field, 0.0) for field in self.simulator.fields]))
        free = [place for place, state in enumerate(self.simulator.states) if state.field not in read]
        if name is not None:  # unmeasured temperatures get the median offset of the measured ones
            warmer = [
                read[x.field] - values[x.field]
                for x in self.simulator.states
                if x.field in read and is_temperature(x.unit)
            ]
            for state in (self.simulator.states[place] for place in free):
                start[self.index[state.field]] += np.median(warmer) if warmer and is_temperature(state.unit) else 0
        start = self.simulator.at_rest(start if name or not free else self._settled(start, free))
        start[self._rows(self._lagging)] = [*self._lagging.values()]
        return start

    @cached_property
    def _lagging(self) -> dict[str, float]:
        """A slow instrument need not be at rest, so its own state starts at its first reading."""
        slow = (x for x in self._instruments.values() if x.lag_s.constant > _SLOW_S and x.tag in self.tags)
        return {f"{x.field}.sensed": first for x in slow if (first := self.first(x.tag)) is not None}

    def _read_states(self, shared: Array) -> dict[str, float]:
        found, calibrated = {}, Substitution(self._values(shared))
        for name, (state, _) in gauges(self.plant).items():
            each = self.plant.flowsheet.instruments[name]
            if (reading := self.first(each.tag)) is not None:
                found[state] = evaluate(calibrated(implied(each, state, number(reading))), {})
        return found

    def _values(self, shared: Array) -> dict[str, float]:
        return {each.field: float(each.at(np.array(z))) for each, z in zip(self.shared, shared, strict=True)}

    def _settled(self, start: Array, free: list[int]) -> Array:
        """The states at `free` come to rest by ever longer implicit Euler steps, with the others held."""
        states = [self.simulator.states[place] for place in free]
        rows, nudges = self._rows(x.field for x in states), np.array([1e-7 * x.typical for x in states])
        for step_s in np.geomspace(1, 1e5, 11):
            probes = np.tile(start, (len(rows) + 1, 1))
            probes[np.arange(len(rows)) + 1, rows] += nudges
            if not np.isfinite(rates := self.simulator.rates(probes)[:, free]).all():
                break
            jacobian = (rates[1:] - rates[0]).T / nudges
            moved = start[rows] + np.linalg.solve(np.eye(len(rows)) / step_s - jacobian, rates[0])
            start[rows] = np.where([x.non_negative for x in states], np.maximum(moved, 0), moved)
        return start

    def _own(self, read: dict[str, float]) -> Iterator[Unknown]:
        """This stretch's own unknowns: its initial state, its disturbances, and any tuning that is not logged."""
        states = self.simulator.states

        def near(field: str, deviation: float, low: float = -math.inf) -> Unknown:
            return Unknown(field, field, self._base[self.index[field]], deviation, kind="start", low=low)

        for state in (state for state in states if state.field in read or len(states) <= _FEW_STATES):
            size = abs(self._base[self.index[state.field]])
            spread = (0.3 if state.field in read else 1.0) if is_temperature(state.unit) else 0.1 * size
            yield near(
                state.field, spread if size > 1e-9 * state.typical else 0.0, 0 if state.non_negative else -math.inf
            )
        for tag, noise in zip(self.tags, self.noise, strict=True):
            if tag in self._instruments and (name := f"{self._instruments[tag].field}.sensed") in self._lagging:
                yield near(name, noise)
        for loop in (loop for loop in self.drivers.closed if f"{loop.field}.op" in self.index):
            yield near(f"{loop.field}.op", 0.1 * (loop.op_high - loop.op_low))
            for item in ("kc", "ti"):
                if f"{loop.field}.{item}" not in self._given:
                    yield replace(near(f"{loop.field}.{item}", 0.3), relative=True)
        for each in conditions_of(self.plant):
            deviation = EVEN_SHARE * max(map(abs, each.variation))
            for when in ("later", "first")[: 1 + bool(each.arrives_min)]:
                name = each.name if when == "later" else f"{each.name} at the start"
                yield Unknown(name, f"{each.field}.{when}", 0.0, deviation, kind="condition", unit=each.unit)

    def starts(self, departures: Array, simulator: Simulator | None = None) -> Array:
        """With departures of the shared unknowns alone, its own have none."""
        simulator = simulator or self.simulator
        values = dict(self.plant.design) | dict(zip(self.simulator.fields, self._base, strict=True))
        starts = np.tile([values.get(field, 0.0) for field in simulator.fields], (len(departures), 1))
        for each, column in zip([*self.shared, *self.own], departures.T, strict=False):
            if each.field in simulator.index:
                starts[:, simulator.index[each.field]] = each.at(column)
        rested = simulator.at_rest(starts)
        for name in self._lagging:
            for item in (name, name.replace(".sensed", ".reading")):
                rested[:, simulator.index[item]] = starts[:, simulator.index[name]]
        return rested

    def residuals(self, departures: Array) -> Array:
        """Measured less simulated, as (bins, tags, copies). An empty bin has 0."""
        return self.residuals_from(self.starts(departures), self.simulator)

    def residuals_from(self, starts: Array, simulator: Simulator) -> Array:
        sums = simulator.residual_sums(starts, self._schedule_for(simulator), self._gains * self.predicts, self._bins)
        if self.counts.max() > 1:
            sums /= np.maximum(self.counts, 1)[:, :, None]
        return sums

    def simulated(self, starts: Array, simulator: Simulator | None = None, samples: int | None = None) -> Array:
        """Each tag at each of its first `samples`, as (times, tags, copies), with NaN between them."""
        own = self._schedule_for(simulator := simulator or self.simulator, samples)
        sums = simulator.residual_sums(starts, own, self._gains * self.predicts, np.arange(len(own.scans)))
        return own.measured[:, :, None] - sums

    def _schedule_for(self, simulator: Simulator, samples: int | None = None) -> Schedule:
        moved, rows = np.array([simulator.index.get(name, 0) for name in self.simulator.fields]), slice(samples)
        scans, input_rows, inputs, output_rows, measured, corrected = self.schedule
        return Schedule(
            scans[rows], moved[input_rows], inputs[rows], moved[output_rows], measured[rows], moved[corrected]
        )

    def is_unstable(self, departures: Array) -> bool:
        """Whether, driven as it is, a steady plant would leave its start by itself long before the stretch ends."""
        if not self.plant.starts_steady:
            return False
        start, rows = self.starts(departures[None])[0], self.simulator.moving
        for _ in range(2):  # a loop that was tracking has then taken control
            start = self.simulator.step(start)

        def slopes(share: float) -> Array:
            nudges, probes = share * np.maximum(abs(start[rows]), 1), np.tile(start, (len(rows) + 1, 1))
            probes[np.arange(len(rows)) + 1, rows] += nudges
            after = self.simulator.step(probes)[:, rows]
            return np.asarray(np.nan_to_num((after[1:] - after[0]).T / nudges, posinf=0, neginf=0))

        jacobian = slopes(1e-7)
        smooth = np.isclose(jacobian, slopes(2e-7), rtol=0.2, atol=0.01).all(axis=0)  # a mode or a flag jumps
        growth = abs(np.linalg.eigvals(jacobian[smooth][:, smooth])).max(initial=0) - 1
        return bool(growth > 1e-6 and growth * self.schedule.scans.sum() > _E_FOLDINGS)


def _period(series: Series, otherwise: float) -> float:
    return float(np.median(np.diff(series.times_s))) if len(series.times_s) > 1 else otherwise
