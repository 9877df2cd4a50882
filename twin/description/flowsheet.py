"""A plant's equipment, controls and equations, with everything that its file left out filled in.

Process equations are in SI units and seconds. The PLC's side (readings, loops and calculations) is in each tag's own
unit. A plant's state is one vector of named fields, and each class here says which of them are its own.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from twin.description.expressions import Expr, fields_in
from twin.description.logic import Logic
from twin.description.quantities import Measure

PARAMETER = "parameter."  # before a parameter's name, in an expression's leaf


def in_a_sentence(description: str) -> str:
    """With a small first letter, unless it begins with a name, as "B in the bottoms" and "pH" do."""
    first = description.partition(" ")[0].replace("-", "")
    is_a_word = first.isalpha() and first[1:].islower() and first[0].isupper()
    return description[0].lower() + description[1:] if is_a_word else description


def trip_field(element: str) -> str:
    """In a plant with a matrix, the flag that is set while the safety system holds this valve or motor."""
    return f"element.{element}.tripped"


@dataclass(frozen=True)
class ProcessState:
    """One differential equation: `rate` is the derivative of `field`.

    `variable` is the quantity that users know as `name`, which is proportional to the field, and `initial` is its value
    before any starting state. `typical` is the field's size, against which errors are judged; it is infinite for a
    total, which nothing depends on.
    """

    name: str
    field: str
    rate: Expr
    variable: Expr
    initial: float
    typical: float
    unit: str
    non_negative: bool = True

    @property
    def is_total(self) -> bool:
        return math.isinf(self.typical)


@dataclass(frozen=True)
class DesignValue:
    """A constant that follows from the steady design point, where `condition` is zero."""

    field: str
    guess: float
    condition: Expr


@dataclass(frozen=True)
class Disturbance:
    """A departure from the description, in `unit` (% or K). A `change` fault or the seed's variation sets it."""

    name: str
    description: str
    area: str
    unit: str
    low: float
    high: float
    typical: float
    variation: tuple[float, float] = (0.0, 0.0)
    arrives_min: float = 0.0
    wander: float = 0.0
    wander_s: float = 600.0
    can_fail: bool = True
    when_down: str = ""  # what a fall means, in an operator's words
    when_up: str = ""

    @property
    def field(self) -> str:
        """Its fields are this with .value and .per_min."""
        return f"change.{self.name}"


@dataclass(frozen=True)
class Valve:
    """It passes its full flow times its field `.opening`, which is a fraction. `command` is in %.

    `loop` is the loop or hand station whose output is the command. On a trip, "close" shuts a shut-off of its own in
    the line, and "open" drives the valve open past its positioner. The flag `trip_field` says when.
    """

    name: str
    description: str
    area: str
    command: Expr
    loop: str | None
    rangeability: Expr
    lag_s: Expr
    stroke_s: Expr
    deadband: Expr
    on_trip: Literal["close", "open"] | None
    trip_field: str = "tripped"

    @property
    def field(self) -> str:
        return f"valve.{self.name}"


@dataclass(frozen=True)
class Instrument:
    """`measures` is in SI units. Its range, noise and resolution are in `unit`, like its reading.

    One with a `failure_ma` sends 4 to 20 mA, and that current when it has failed.
    """

    name: str
    description: str
    area: str
    measures: Expr
    unit: str
    measure: Measure
    low: float
    high: float
    noise: Expr
    noise_correlation_s: Expr
    lag_s: Expr
    dead_time_s: float
    resolution: float
    period_s: float
    aliases: tuple[str, ...]
    failure_ma: float = 0.0

    @property
    def field(self) -> str:
        return f"sensor.{self.name}"

    @property
    def tag(self) -> str:
        return f"{self.name}.PV"

    @property
    def true_value(self) -> Expr:
        """In the tag's unit."""
        return (self.measures - self.measure.offset) / self.measure.scale


@dataclass(frozen=True)
class Loop:
    """A PID loop on the instrument of its name, or a hand station: an output that only an operator moves.

    The flag `trip_field` puts a `protected` loop in MAN, and the start-up closes it again. With `opens_on_bad`, its
    valve opens fully while its measurement or a master's is Bad. Ramps are per minute, and 0 is no limit.
    """

    name: str
    area: str
    output_description: str
    output_unit: str
    op_low: float
    op_high: float
    initial_op: float
    valve: str | None
    protected: bool
    hold: Expr
    gain_factor: Expr
    is_hand_station: bool = False
    master: str | None = None
    slave: str | None = None
    setpoint: float = 0.0
    sp_low: float = 0.0
    sp_high: float = 0.0
    direct: bool = False
    gain: float = 1.0
    reset_min: float = 1.0
    derivative_min: float = 0.0
    filter_s: float = 0.0
    ramp: float = 0.0
    startup_ramp: float = 0.0
    startup_lead: float = 0.0
    opens_on_bad: bool = False
    trip_field: str = "tripped"

    @property
    def field(self) -> str:
        return f"loop.{self.name}"


@dataclass(frozen=True)
class Calculation:
    """A field that follows `value` after each scan's readings. It is a tag if its name has a dot.

    While `hold` is true it keeps its last value. `bad` is None for one that has no quality. `rate_limit` is per second.
    """

    name: str
    description: str
    area: str
    value: Expr
    unit: str
    measure: Measure
    low: float
    high: float
    hold: Expr
    bad: Expr | None = None
    filter_s: float = 0.0
    rate_limit: float = 0.0
    is_total: bool = False  # the solver integrates it, and `value` is its rate
    reported_as: str = ""
    shows: Expr | None = None  # a Truth tag's value in SI units, by which it is matched with an instrument

    @property
    def field(self) -> str:
        return f"calculated.{self.name}"


@dataclass(frozen=True)
class Watched:
    """An input or a true value that the interlock is sent, in SI units. Its fields are `.now` and `.ago`."""

    name: str
    value: Expr
    unit: str
    measure: Measure
    field: str


@dataclass(frozen=True)
class Limit:
    """Crossed at or past `value`, by a watched value or, with `on_rate`, by its change in a second.

    `signal` is the true value. If inputs stand in for it, `needed` of the `voters` must be past the limit. A Bad one
    counts as past it, or with `ignores_bad` is left out.
    """

    signal: int
    upper: bool
    value: float
    on_rate: bool = False
    voters: tuple[int, ...] = ()
    needed: int = 1
    ignores_bad: bool = False


@dataclass(frozen=True)
class Trip:
    """One of a cause's `or` branches. It is active when all its limits and permissives are crossed, unless bypassed.

    `cause` is the number behind SIS.FirstOut, `bit` its part of a demand, and `bypass` the watched flag of its bypass.
    """

    name: str
    cause: int
    limits: tuple[Limit, ...]
    bit: int
    permissives: tuple[Limit, ...] = ()
    bypass: int | None = None

    @property
    def lone_limit(self) -> Limit | None:
        """Its limit, if a value needs only to reach that."""
        first, *others = (*self.limits, *self.permissives)
        return None if others or first.on_rate else first


@dataclass(frozen=True)
class Flowsheet:
    """Masters come before their slaves in `loops`. `product` is a true flow, in the unit of Truth.Production.

    `transmitters` are the safety system's own instruments.
    """

    scan_s: float
    states: tuple[ProcessState, ...]
    design_values: tuple[DesignValue, ...]
    disturbances: dict[str, Disturbance]
    valves: dict[str, Valve]
    instruments: dict[str, Instrument]
    loops: dict[str, Loop]
    calculations: dict[str, Calculation]
    watched: tuple[Watched, ...]
    trips: tuple[Trip, ...]
    temperature: Expr
    product: Expr
    product_name: str
    controller_loops: tuple[str, ...]  # those whose valves an outside controller takes over
    variables: dict[str, tuple[Expr, str]]  # every true value that has a name, with its usual unit
    streams: tuple[tuple[str, str], ...]  # from which unit to which
    unit_types: dict[str, str]
    transmitters: dict[str, Instrument]
    logic: Logic

    @property
    def sensors(self) -> dict[str, Instrument]:
        return self.instruments | self.transmitters

    @property
    def trip_temperature_k(self) -> float | None:
        """The value of Truth.T that trips the plant by itself, if one does."""
        alone = filter(None, (trip.lone_limit for trip in self.trips))
        limits = [x.value for x in alone if x.upper and self.watched[x.signal].value is self.temperature]
        return round(min(limits), 9) if limits else None

    @property
    def thermometer(self) -> Instrument | None:
        """The first instrument on what Truth.T shows."""
        return next((each for each in self.instruments.values() if each.measures is self.temperature), None)

    def _behind(self, variable: str) -> set[str]:
        return set(fields_in(*(value for name, (value, _) in self.variables.items() if name.endswith(variable))))

    @cached_property
    def coolant_valves(self) -> list[Valve]:
        """Those that a trip opens and that act on a temperature. A vent or a drain is none."""
        thermal = set(fields_in(*(state.rate for state in self.states if state.unit == "K"))) - self._behind(".vented")
        return [each for each in self.valves.values() if each.on_trip == "open" and f"{each.field}.opening" in thermal]

    @cached_property
    def heat_transfer_fields(self) -> list[str]:
        """Of the disturbances that scale a tank's cooling and nothing else: those that can fail, if any can."""
        fields = self._behind(".cooling") - self._behind(".agitator")
        found = [each for each in self.disturbances.values() if each.unit == "%" and f"{each.field}.value" in fields]
        return [f"{each.field}.value" for each in [each for each in found if each.can_fail] or found]

    def with_masters(self, names: tuple[str, ...]) -> list[Loop]:
        """These loops and all above them in their cascades, masters first."""
        found = set(names)
        for loop in reversed(self.loops.values()):
            found |= {loop.master} if loop.name in found and loop.master else set()
        return [loop for loop in self.loops.values() if loop.name in found]
