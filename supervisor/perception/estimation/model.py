"""The estimator's picture of a plant, and how it moves in one step. The balances are the plant file's own.

A filter's state begins with the quantities that the equations read: the process states and the instruments' lags,
which move; each valve's error in this step; and the constants, which are how this plant has behaved so far. Then come
each instrument's coloured noise, the slopes of the normal variation, and a level and a slope for each fault present.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from supervisor.perception.estimation.kalman import Equations
from supervisor.perception.followed import followed, is_temperature
from supervisor.perception.learnable import UNCERTAINTY_SHARE, learnable, unknowns
from twin.compiled import Array
from twin.compiler.native import LANES, Function
from twin.description.expressions import Expr, Substitution, exp, field, fields_in, most, where
from twin.description.flowsheet import Disturbance, Instrument, ProcessState, Valve
from twin.description.plant import Plant
from twin.library.blocks.registers import Registers
from twin.library.blocks.scan import runge_kutta

_LONGEST_STEP_S = 10
# What is described as constant is still unsure by this share of a typical fault.
_CONSTANT_DOUBT = 0.03
_CAPACITY_DOUBT, _UNMETERED_DOUBT = 0.02, 0.08
_THERMOMETER_FAULT_K = 4.0
_SENSOR_FAULT = 0.09  # of its range
_CAPACITY_FAULT = 0.45
# Process noise in a second: of a temperature, in shares of another state's size, and in shares of a typical fault.
_NOISE_K, _NOISE_SHARE, _CONSTANT_NOISE = 5e-4, 2e-5, 4e-5


class Quantity(NamedTuple):
    """`deviation` is that of its prior, and `noise` that of its change in a second."""

    name: str
    mean: float
    size: float
    deviation: float
    noise: float
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Fault:
    """It adds to the quantity or reading at `column`. A step is typically of `size`, a ramp half that a minute."""

    target: Disturbance | Instrument | Valve
    column: int
    size: float


def step_length(plant: Plant) -> int:
    """In scans. It is a second on a plant of the usual pace."""
    pace = followed(plant).pace
    seconds = min(max(pace // 2, 1), _LONGEST_STEP_S) if pace > 0.5 else pace
    return max(round(seconds / plant.scan_s), 2)


def _is_latch(state: ProcessState) -> bool:
    """Such as a bursting disk. It has happened or not, so it has no noise."""
    return state.rate.op == "where" and all(arg.value is not None for arg in state.rate.args[1:])


class Model:
    def __init__(self, plant: Plant) -> None:
        self.plant, self.part = plant, followed(plant)
        part, self.scans = self.part, step_length(plant)
        self.step_s = self.scans * plant.scan_s
        self.lags = {place: stages for place in range(len(part.instruments)) if (stages := self._lag_stages(place))}
        moving = [*map(self._state, part.states), *self._sensed()]
        errors = [Quantity(f"{valve.field}.error", 0, 1, 0, 0) for valve in part.valves]
        self.quantities = (*moving, *errors, *self._constants())
        self.index = {each.name: place for place, each in enumerate(self.quantities)}
        self.moving, self.colours = len(moving), len(self.quantities)
        self.variations = self.colours + len(part.instruments)
        self.arriving = [each for each in part.disturbances if each.arrives_min and any(each.variation)]
        self.common = self.variations + len(self.arriving)
        self.faults = (
            *(Fault(x, self.index[f"{x.field}.value"], x.typical) for x in part.disturbances if x.can_fail),
            *(Fault(x, self.colours + place, _typical_error(x)) for place, x in enumerate(part.instruments)),
            *(Fault(x, self.index[f"{x.field}.capacity"], _CAPACITY_FAULT) for x in part.valves),
        )
        self._compile()

    def __reduce__(self) -> tuple[object, ...]:
        """Its functions' addresses hold only in this process."""
        return model_for, (self.plant,)

    def column(self, item: str) -> Array:
        """One field of `Quantity`, for each."""
        return np.array([getattr(each, item) for each in self.quantities], dtype=float)

    def _state(self, state: ProcessState) -> Quantity:
        noise = _NOISE_K if is_temperature(state.unit) else _NOISE_SHARE * state.typical
        size = 0.0 if _is_latch(state) else state.typical
        mean, low = self.plant.design[state.field], 0.0 if state.non_negative else -math.inf
        return Quantity(state.field, mean, state.typical, 0.1 * size, noise * bool(size) / self.part.pace**0.5, low)

    def _lag_stages(self, place: int) -> dict[str, Expr]:
        """A dead time is taken as one more lag. A flow meter's are left to its valve's observer."""
        instrument = learnable(self.plant).flowsheet.instruments[self.part.instruments[place].name]
        stages = {"sensed": instrument.lag_s, "delayed": instrument.lag_s * 0 + instrument.dead_time_s}
        lags = {f"{instrument.field}.{name}": lag for name, lag in stages.items() if lag.value != 0}
        return {} if place in self.part.meters.values() else lags

    def _sensed(self) -> list[Quantity]:
        sensed = []
        for place, stages in self.lags.items():
            each = self.part.instruments[place]
            span = each.high - each.low
            noise = _NOISE_K / each.measure.scale if is_temperature(each.unit) else _NOISE_SHARE * span
            sensed += [Quantity(name, self.plant.design[each.tag], span, 0, noise) for name in stages]
        return sensed

    def _constants(self) -> list[Quantity]:
        constants, pace = [], self.part.pace
        for each in self.part.disturbances:
            low, high = each.variation
            deviation = max(
                UNCERTAINTY_SHARE * (high - low) / 2, _CONSTANT_DOUBT * each.typical * (low == high), each.wander
            )
            noise = math.hypot(_CONSTANT_NOISE * each.typical / pace**0.5, each.wander * (2 / each.wander_s) ** 0.5)
            gone = -100 if each.unit == "%" else -math.inf
            constants.append(Quantity(f"{each.field}.value", (low + high) / 2, 100, deviation, noise, gone))
        for valve in self.part.valves:
            metered = valve.name in self.part.meters
            doubt = _CAPACITY_DOUBT if metered else _UNMETERED_DOUBT
            constants.append(Quantity(f"{valve.field}.capacity", 1, 1, doubt, 1e-5 / pace**0.5, 0))
            if not metered:
                constants.append(Quantity(f"{valve.field}.bend", 0, 100, 1.0, 0, -4, 5))
        for x in unknowns(self.plant):
            constants.append(Quantity(x.departure, 0, 1, 0.0 if x.is_omitted else x.deviation, 0, x.low, x.high))
        return constants

    def _opening(self, valve: Valve, moment: str) -> Expr:
        """The observer's, with the error and capacity that the balances show. They also bend an unmetered curve."""
        opening = field(f"{valve.field}.{moment}")
        if valve.name not in self.part.meters:
            bend = field(f"{valve.field}.bend")
            bend = where(abs(bend) < 1e-5, 1e-5, bend)
            opening = (exp(bend * opening) - 1) / (exp(bend) - 1)
        return (opening + field(f"{valve.field}.error")) * field(f"{valve.field}.capacity")

    def _compile(self) -> None:
        """Four functions take a step: one begins it, one is repeated through each half, one turns, and one ends it."""
        plant, part, sheet = self.plant, self.part, learnable(self.plant).flowsheet
        learned = {each.field for each in unknowns(plant)}
        moved = {f"{valve.field}.{item}" for valve in part.valves for item in ("opening", "position")}
        shares = [f"{device.field}.share" for device in part.devices]
        fixed = learnable(plant).design.keys() - self.index.keys() - learned - moved - set(shares)
        constant = Substitution({name: learnable(plant).design[name] for name in fixed})
        rates = {x.field: constant(x.rate) for x in sheet.states if x.field in self.index}
        true = [constant(sheet.instruments[each.name].true_value) for each in part.instruments]
        seen = Substitution({f"{valve.field}.opening": self._opening(valve, "seen") for valve in part.valves})
        shown = [field([*self.lags[n]][-1]) if n in self.lags else seen(value) for n, value in enumerate(true)]

        begin, advance, turn, end = Registers(), Registers(), Registers(), Registers()
        for each in unknowns(plant):
            begin[each.field] = each.value
        for registers, half in ((begin, "first"), (turn, "second")):
            for valve in part.valves:
                registers[f"{valve.field}.opening"] = self._opening(valve, half)
        for knot, registers in enumerate((begin, turn, end)):
            now = registers.now()
            for place, value in enumerate(shown):
                before = field(f"reading{place}") if knot else 0
                registers[f"reading{place}"] = before + field(f"weight{place}.{knot}") * now(value)
        runge_kutta(advance, [replace(x, rate=rates[x.field]) for x in part.states], field("step_s"))  # type: ignore[arg-type]
        for place, stages in self.lags.items():
            start, finish = true[place], advance.now()(true[place])
            for name, lag_s in stages.items():
                # Exact for an input that moves in a straight line.
                ratio = field("step_s") / most(begin.now()(lag_s), 1e-6)
                begin[f"{name}.kept"] = exp(-ratio)
                begin[f"{name}.shown"] = 1 - (1 - begin[f"{name}.kept"]) / ratio
                advance[name] = start + field(f"{name}.kept") * (field(name) - start)
                advance[name] += field(f"{name}.shown") * (finish - start)
                start, finish = field(name), advance[name]

        readings = [f"reading{place}" for place in range(len(shown))]
        inputs = [f"{valve.field}.{item}" for item in ("first", "second", "seen", "position") for valve in part.valves]
        inputs += shares
        inputs += [f"weight{place}.{knot}" for place in range(len(shown)) for knot in range(3)]
        fields = tuple(dict.fromkeys([*self.index, *readings, "step_s", *inputs, *begin.updates]))
        in_turn = [Function(fields, registers.updates, LANES) for registers in (begin, advance, turn, end)]
        in_turn.append(Function(fields, [*rates.values()], LANES))
        self.equations = Equations(
            np.array([function.address for function in in_turn]),
            len(fields),
            len(rates),
            self.moving,
            len(part.valves),
            self.colours,
            self.variations,
            self.common,
            np.array([self.index[f"{each.field}.value"] for each in self.arriving], dtype=np.int64),
            1e-6 * self.column("size"),
            self.column("low"),
            self.column("high"),
        )
        # What each instrument would read, with no lag, from the quantities and then `Sight.valves`.
        given = [*self.index, *(f"{valve.field}.{item}" for item in ("seen", "position") for valve in part.valves)]
        self.of_departures = Substitution({each.field: each.value for each in unknowns(plant)})
        self.true_readings = Function(given + shares, [self.of_departures(seen(value)) for value in true])
        self.reads = [set(fields_in(value)) for value in true]


def _typical_error(instrument: Instrument) -> float:
    if is_temperature(instrument.unit):
        return _THERMOMETER_FAULT_K / instrument.measure.scale
    return _SENSOR_FAULT * (instrument.high - instrument.low)


@lru_cache(maxsize=32)
def model_for(plant: Plant) -> Model:
    return Model(plant)
