"""The keys of a plant file. This checks its shape, and is the source of its JSON Schema."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from twin.description.schema.logic import MOST_TRIPS, FailPosition, Motor, OnOffValve, Sequence, Switch, Trip
from twin.description.schema.sections import Keys, KeysAndNames, Names, Range, Text, Value, lower, short_form
from twin.description.schema.tasks import Constraint, Coordination, Task
from twin.description.schema.units import AnyUnit

VERSION = 1

Priority = Annotated[Literal["low", "medium", "high", "urgent"], BeforeValidator(lower)]


class Parameter(Keys):
    value: Value
    description: Text | None = None
    range: Range | None = None
    """What a setting may change it to."""
    uncertainty: Value | None = None
    """How far the true value may lie from this one, either way. The supervisor learns it from the measurements."""
    varies: bool = True
    """Whether a scenario's `variation` draws the true value from that uncertainty."""
    can_fail: bool = False
    """Whether a fault of the kind `change` can move it."""


class Disturbance(Keys):
    description: Text | None = None
    when_down: Text | None = None
    """What a fall means to an operator, such as "The jacket is fouling". The diagnosis begins with it."""
    when_up: Text | None = None
    """What a rise means to an operator."""
    range: Range | None = None
    """The sizes that a fault may have."""
    typical: Value | None = None
    """The size of a typical fault, which the supervisor expects."""
    variation: Range | None = None
    """What a seed draws from, in a scenario with `variation: true`."""
    arrives_over: Value | None = None
    """The time over which that variation ramps in."""
    wander: Value | None = None
    """The standard deviation of its slow random drift."""
    wander_time: Value | None = None


class Valve(Keys):
    flow: Value
    """What it passes when fully open. This can be any quantity, such as a heater's power."""
    description: Text | None = None
    command: Value | None = None
    """A calculation that sets it, for a valve that no loop moves directly."""
    opening: Value | None = None
    """At the start, unless a steady state decides it."""
    curve: Annotated[Literal["linear", "equal_percentage", "quick_opening"], BeforeValidator(lower)] | None = None
    rangeability: Value | None = None
    """R, where the flow goes as (R^x - 1)/(R - 1) of the opening x. 1 is linear, and 50 equal percentage."""
    lag: Value | None = None
    stroke_time: Value | None = None
    """From shut to fully open, at the fastest."""
    deadband: Value | None = None
    fails: FailPosition | None = None
    """Where it goes when the instrument air is lost. It needs no air, if left out."""


class Instrument(Keys):
    measures: Value
    description: Text | None = None
    area: str | None = None
    unit: str | None = None
    range: Range | None = None
    noise: Value | None = None
    """One standard deviation."""
    noise_correlation: Value | None = None
    """Half of the noise's variance has this correlation time."""
    lag: Value | None = None
    dead_time: Value | None = None
    resolution: Value | None = None
    period: Value | None = None
    """The time between samples, as of an analyser."""
    priority: Priority | None = None
    """Of the alarm for a Bad reading."""
    aliases: Names = []
    """Its names in other systems' logs."""
    burnout: Annotated[Literal["low", "high"], BeforeValidator(lower)] | None = None
    """Makes it send 4 to 20 mA, and says which way the current goes when it fails. High for a safety transmitter."""


class Transmitter(Instrument):
    """An instrument of the safety system, or a redundant group of them. No loop uses it."""

    redundancy: int | list[str] | None = None
    """How many there are, named by adding A, B and so on, or else their names."""
    deviation: Value | None = None
    """How far they may disagree without an alarm. 3 % of the range, if left out."""


class Loop(Keys):
    """A PID loop, on the instrument of the same name."""

    moves: str | None = None
    """A valve, or another loop's setpoint. Leave it out if a valve's `command` uses the output."""
    setpoint: Value | None = None
    gain: Value | None = None
    reset: Value | None = None
    derivative: Value | None = None
    filter: Value | None = None
    action: Annotated[Literal["direct", "reverse"], BeforeValidator(lower)] | None = None
    """Direct if the output rises with the measurement."""
    setpoint_range: Range | None = None
    output_range: Range | None = None
    output_unit: str | None = None
    output_description: Text | None = None
    ramp: Value | None = None
    """How fast the working setpoint may move; 0 for no limit."""
    startup_ramp: Value | None = None
    startup_lead: Value | None = None
    """During a start-up, the working setpoint waits when it is this far above the measurement."""
    on_bad: Annotated[Literal["hold", "open"], BeforeValidator(lower)] | None = None
    """What its valve does while the measurement, or its master's, is Bad."""
    hold: Value | None = None
    """A condition under which the output stays as it is."""
    gain_factor: Value | None = None
    """A calculation that multiplies the gain."""


class Calculation(Keys):
    """A value that the PLC works out from measurements. Under Truth, it can use the true state instead."""

    value: Value
    description: Text | None = None
    area: str | None = None
    unit: str | None = None
    range: Range | None = None
    total: bool = False
    """Whether to sum the value over time. Only under Truth."""
    reported_as: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")] | None = None
    """For a total: the key under which a run's summary gives it."""
    filter: Value | None = None
    rate_limit: Value | None = None
    hold: Value | None = None
    """A condition under which it keeps its last value. A tag is Bad meanwhile."""


class Alarm(Keys):
    above: Value | None = None
    below: Value | None = None
    message: Text | None = None
    priority: Priority | None = None
    deadband: Value | None = None
    delay: Value | None = None
    unless: Names | None = None
    """It is suppressed while any of these holds, such as `SIS.Tripped` or `FC1.MODE = MAN`."""


class Start(KeysAndNames):
    """Any other key is a state such as R1.T, a loop's SP, OP or MODE, or an on/off valve or a motor."""

    steady: bool = False
    """Whether to solve for the steady state at the loops' setpoints."""


def _unbounded(given: Any) -> Any:
    return {name: [] for name in given} if isinstance(given, list) and all(isinstance(n, str) for n in given) else given


class Supervisor(Keys):
    moves: (
        Annotated[
            dict[str, Annotated[list[Value], Field(max_length=2)]],
            BeforeValidator(_unbounded, json_schema_input_type=dict[str, Range] | list[str]),
        ]
        | None
    ) = None
    """The setpoints that it may write, each with its limits or without."""
    safe: dict[str, Value] | None = None
    """The setpoints at which the plant is parked."""
    product: Value | None = None
    """The true flow of product."""
    product_unit: str | None = None
    product_name: Text | None = None
    constraints: dict[str, Constraint] = {}
    """Measured tags that a proposal must keep `above` and `below` these values."""


class PlantFile(Keys):
    version: int = Field(VERSION, ge=1, le=VERSION)
    """Of the file's format."""
    extends: str | None = None
    """A bundled plant, or a file beside this one, that this file adds to."""
    description: Text | None = None
    notes: Annotated[str, Field(max_length=3000)] | None = None
    """What an operator should know about this plant. The language model is told it."""
    scan: Value | None = None
    """The PLC's period."""
    parameters: dict[str, Any] = {}
    """Named values, which a setting or a scenario can change. They may be nested in groups."""
    units: dict[str, AnyUnit] = Field(min_length=1, max_length=20)
    temperature: Value | None = None
    """What Truth.T shows. The first unit's T, if left out."""
    disturbances: dict[str, Disturbance] = {}
    valves: dict[str, Annotated[Valve, short_form(Valve, "flow")]] = Field({}, max_length=40)
    instruments: dict[str, Annotated[Instrument, short_form(Instrument, "measures")]] = Field({}, max_length=100)
    on_off_valves: dict[str, OnOffValve] | None = Field(None, max_length=60)
    motors: dict[str, Motor] | None = Field(None, max_length=40)
    """Pumps and agitators."""
    switches: dict[str, Annotated[Switch, short_form(Switch, "when")]] | None = Field(None, max_length=60)
    transmitters: dict[str, Annotated[Transmitter, short_form(Transmitter, "measures")]] | None = Field(
        None, max_length=30
    )
    loops: dict[str, Loop] = Field({}, max_length=30)
    calculations: dict[str, Annotated[Calculation, short_form(Calculation, "value")]] = Field({}, max_length=100)
    modules: dict[str, Text] = {}
    """Descriptions of the objects that calculated tags hang on."""
    trips: dict[str, Trip] = Field({}, max_length=MOST_TRIPS)
    """The cause-and-effect matrix."""
    sequences: dict[str, Sequence] | None = Field(None, max_length=10)
    """One that is named Startup takes the place of the built-in start-up."""
    alarms: dict[str, Alarm] = Field({}, max_length=200)
    starts: dict[str, Start] = Field({}, max_length=20)
    """Named starting states. The first is the design point, and the default."""
    supervisor: Supervisor | None = None
    controller: Names | None = None
    """The valves that an outside controller takes over. Those that the trips move, if left out."""
    tasks: dict[str, Task] = Field({}, max_length=20)
    """Gymnasium environments, beside the one that every plant has."""
    coordination: Coordination | None = None
