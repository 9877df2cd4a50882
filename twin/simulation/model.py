"""One plant's scan, compiled. It works on any state vector of that plant, and keeps nothing itself."""

from functools import cached_property, lru_cache

import numpy as np

from twin.compiled import Array, call, kernel
from twin.compiler.native import Function
from twin.description.expressions import total
from twin.description.plant import Plant
from twin.errors import UserError
from twin.library.blocks import scan
from twin.library.blocks.registers import Registers
from twin.simulation.solver import Places, integrate
from twin.simulation.state import STATE
from twin.simulation.steady import Steady

TOLERANCE = 1e-7  # of a state's typical size, in one step
_CLOCK = STATE.index["clock_ms"]


@kernel
def _scans(setup: Places, typical: Array, values: Array, recent: Array, count: int, judge: int) -> bool:
    """`setup` is as `Model` packs it: one array is quicker to pass than a dozen arguments."""
    begin, trial, rates, finish, scan_ms, peak, hottest, first_watched, watched = setup[:9]
    places, size = setup[9:], len(typical)
    stepped = np.empty(size + 1)
    for left in range(count - 1, -1, -1):
        if judge:
            call(judge, values, values)
        call(begin, values, values)
        call(trial, values, stepped)
        if stepped[size] <= TOLERANCE:
            for state in range(size):
                values[places[state]] = stepped[state]
        else:
            stepped[:] = -np.inf
            if integrate(rates, values, places, typical, scan_ms / 1000, TOLERANCE, stepped) < scan_ms / 1000:
                return False
            if hottest >= 0:
                values[peak] = max(values[peak], stepped[hottest])
        call(finish, values, values)
        row = round(values[_CLOCK] / scan_ms) % len(recent)
        for now in range(first_watched, first_watched + 2 * watched, 2):
            values[now + 1] = recent[(row + 1) % len(recent), now]
            recent[row, now] = values[now]
        for field in range(len(values) if left < len(recent) else 0):  # an earlier row would only be overwritten
            recent[row, field] = values[field]
    return True


class Model:
    def __init__(self, plant: Plant) -> None:
        self.plant, sheet, index = plant, plant.flowsheet, plant.index
        self.places = np.array([index[state.field] for state in sheet.states])
        self.typical = np.array([state.typical for state in sheet.states])
        self.rates = Function(plant.fields, [state.rate for state in sheet.states])

    @cached_property
    def _setup(self) -> Places:
        plant, sheet = self.plant, self.plant.flowsheet
        before, process, after = Registers(), Registers(), Registers()
        scan.begin(before, sheet, plant.scan_s)
        scan.finish(after, sheet, plant.scan_s)
        last_stage, at_end = scan.runge_kutta(process, sheet.states, plant.scan_s), process.now()
        # The rate at the step's end makes a third-order method, and the two differ by about this one's error.
        judged = [state for state in sheet.states if not state.is_total]
        error = total(abs(at_end(x.rate) - last_stage[x.field]) * (plant.scan_s / 6 / x.typical) for x in judged)
        functions = (
            Function(plant.fields, before.updates),
            Function(plant.fields, [*process.updates.values(), error]),
            self.rates,
            Function(plant.fields, after.updates),
        )
        hottest = next((row for row, state in enumerate(sheet.states) if state.field == sheet.temperature.name), -1)
        watched = plant.index[f"{sheet.watched[0].field}.now"], len(sheet.watched)
        numbers = (round(plant.scan_s * 1000), plant.index[scan.PEAK], hottest, *watched, *self.places)
        return np.array([*(function.address for function in functions), *numbers], dtype=np.int64)

    @cached_property
    def steady(self) -> Steady:
        return Steady(self.plant.flowsheet, self.plant.fields)

    def prepare(self) -> None:
        """Compile now, rather than in the first scan, for a caller whose scans must be on time."""
        self.scans(values := self.start(), self.ring(values), 0)

    def start(self, name: str | None = None) -> Array:
        """A named starting state, or the design point."""
        return np.array(self.plant.starts[name or next(iter(self.plant.starts))])

    def ring(self, values: Array) -> Array:
        """The states of the last second, for a plant that has stood still at `values`."""
        return np.tile(values, (self.plant.scans_per_second + 1, 1))

    def scans(self, values: Array, recent: Array, count: int, judge: Function | None = None) -> None:
        """`judge` sets the field `trip_demand` before each scan, as the interlock would. `recent` is from `ring`."""
        if not _scans(self._setup, self.typical, values, recent, count, judge.address if judge else 0):
            raise self._breakdown(values)

    def integrate(self, values: Array, seconds: float, tolerance: float = TOLERANCE) -> Array:
        """Advance the process alone, with the valves held, in steps as long as accuracy allows. Returns the peaks."""
        peaks: Array = values[self.places]
        if integrate(self.rates.address, values, self.places, self.typical, seconds, tolerance, peaks) < seconds:
            raise self._breakdown(values)
        return peaks

    def _breakdown(self, values: Array) -> UserError:
        speeds = np.nan_to_num(np.abs(self.rates(values)) / np.minimum(self.typical, 1e300), nan=np.inf)
        return UserError(
            f"the equations of {self.plant.name} stopped giving finite numbers at {STATE.view(values).time_s:g} s, in "
            f"{self.plant.flowsheet.states[speeds.argmax()].name}. Look for a division by zero in its rate."
        )


@lru_cache(maxsize=32)
def model_of(plant: Plant) -> Model:
    return Model(plant)
