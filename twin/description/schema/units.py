"""The keys of each type of process unit. `twin.library.units` has their equations."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from twin.config.documents import invalid
from twin.description.schema.sections import Keys, KeysAndNames, Names, Text, Value, lower, short_form
from twin.errors import suggest


class Inlet(KeysAndNames):
    """A stream into a unit. Any other key is a species, with its concentration."""

    source: str | None = Field(None, alias="from")
    """The unit or outlet that it comes from, such as R1 or C3.bottom."""
    valve: str | None = None
    """The valve that sets its flow."""
    flow: Value | None = None
    """Its volume flow. With `from`, this much is drawn off, and the rest goes on."""
    temperature: Value | None = None
    heat_capacity: Value | None = None
    """Of the fluid, per volume. If left out, that of its source, or else of the tank, or water's in an exchanger."""
    mixes_at_once: bool | None = None
    """For a charge or a solvent, which needs no agitator to mix it in."""


class Contents(KeysAndNames):
    """What a tank holds at the start. Any other key is a species, with its concentration."""

    volume: Value | None = None
    temperature: Value | None = None
    jacket_temperature: Value | None = None


class Reaction(Keys):
    equation: str
    """Such as `2 A + B -> C`. The species `gas` goes to the headspace."""
    rate: Value
    """In moles of the reaction as written, per volume and time. It can use T and the species' concentrations."""
    heat: Value
    """The enthalpy of reaction, per mole of the reaction as written: negative if it gives off heat."""


class Utility(Keys):
    valve: str | None = None
    flow: Value | None = None
    supply: Value | None = None
    """The temperature at which it arrives."""


class Coil(Utility):
    heat_transfer: Value
    """UA."""
    heat_capacity: Value | None = None
    """Of the fluid, per volume. Water's, if left out."""


class Jacket(Coil):
    volume: Value | None = None
    temperature: Value | None = None
    """For a jacket that is held at a known temperature, in place of its volume and flow."""
    heating: Utility | None = None
    """A second supply to the same jacket."""
    duty: Value | None = None
    """Heat that is put into the jacket directly: negative to cool."""
    film_share: Value | None = None
    """The share of the design resistance that goes as the flow to the power -0.8."""
    design_flow: Value | None = None
    """The flow at which `heat_transfer` holds. The steady design point's, if left out."""


class Wall(Keys):
    heat_capacity: Value
    heat_transfer: Value | None = None
    """UA to the contents, for a tank with no jacket. With one, half of the jacket's resistance is on each side."""


class HeatLoss(Keys):
    heat_transfer: Value
    ambient: Value


class Agitator(Keys):
    speed: Value | None = None
    """As a share of the design speed."""
    mixing_time: Value
    """How long feed takes to mix in, at the design speed."""
    unstirred_mixing_time: Value | None = None
    unstirred_heat_transfer: Value | None = None
    """The share of the heat transfer that is left with the agitator stopped."""


class Vapour(Keys):
    latent_heat: Value
    boiling_point: Value | None = None
    """At 1 atm. The Clausius-Clapeyron relation then gives the vapour pressure."""
    pressure: Value | None = None
    """The vapour pressure, as an expression in T."""
    molar_volume: Value | None = None
    """Of the liquid that boils off. Water's, if left out."""


class Relief(Keys):
    type: Annotated[Literal["valve", "disk"], BeforeValidator(lower)]
    opens_at: Value
    diameter: Value | None = None
    molar_mass: Value | None = None
    """Of what is vented, for use with `diameter`. Air's, if left out."""
    conductance: Value | None = None
    """Molar flow per pressure difference, in place of `diameter`."""


class Headspace(Keys):
    volume: Value
    """Above a full tank."""
    pressure: Value | None = None
    """At the start."""
    gases: Names = []
    """Reaction products that leave the liquid, beside `gas`."""
    vapour: Vapour | None = None
    vent: Value | None = None
    """The molar flow through the normal vent. It can use P and gas_made."""
    relief: Relief | None = None
    thermal_expansion: bool = True
    """Whether the gas that is already there expands as the tank warms."""


class Unit(Keys):
    area: str | None = None
    """The folder of its tags. Its own name, if left out."""
    description: Text | None = None


class StirredTank(Unit):
    type: Literal["stirred_tank"]
    volume: Value
    """Of liquid, when full."""
    heat_capacity: Value
    """Of the liquid: per volume, per mass with `density`, or of the full tank."""
    density: Value | None = None
    outlet: Value | None = None
    """`overflow` (the default), `none` for a batch, or a valve or flow that draws from the tank."""
    species: Names = []
    """Any that take part in no reaction."""
    initial: Contents | None = None
    feeds: dict[str, Inlet] = Field({}, max_length=12)
    reactions: list[Reaction] = Field([], max_length=40)
    jacket: Jacket | None = None
    coil: Coil | None = None
    wall: Wall | None = None
    heat_loss: HeatLoss | None = None
    heat_input: Value | None = None
    """Heat that is put into the liquid directly, as by a heater."""
    agitator: Agitator | None = None
    headspace: Headspace | None = None


class Side(Inlet):
    holdup: Value
    """The fluid's volume on this side, or its heat capacity."""
    bypass: Value | None = None
    """The share of the stream that is led round the exchanger."""


class Exchanger(Unit):
    type: Literal["exchanger"]
    heat_transfer: Value
    cold: Side
    hot: Side


class Column(Unit):
    type: Literal["column"]
    feed: Inlet
    light: str
    heavy: str
    stages: Value
    """With the reboiler and the total condenser."""
    feed_stage: Value
    """Counted from the reboiler, which is 1."""
    relative_volatility: Value
    holdup: Value
    """On each stage at the design point. The drum and the sump are then half full."""
    liquid_lag: Value
    reflux: Value
    boilup: Value
    distillate: Value
    bottoms: Value
    light_boiling_point: Value
    heavy_boiling_point: Value
    heat_capacity: Value
    """Per mole."""
    latent_heat: Value
    molar_volume: Value


class State(Keys):
    initial: Value
    rate: Value
    """Its derivative by time."""


class Variable(Keys):
    value: Value


class Equations(Unit):
    type: Literal["equations"]
    states: dict[str, State] = {}
    variables: dict[str, Annotated[Variable, short_form(Variable, "value")]] = {}


TYPES = ("stirred_tank", "exchanger", "column", "equations")


def _with_type(given: Any) -> Any:
    if not isinstance(given, dict):
        raise ValueError("expected lines of the form 'key: value' here.")
    key = next((key for key in given if lower(key) == "type"), "type")
    if (kind := lower(given.get(key))) not in TYPES:
        problem = "is missing" if kind is None else f"unknown type {str(kind)[:60]!r}"
        raise invalid("type", f"{problem}. {suggest(str(kind or ''), TYPES)}")
    return {name: value for name, value in given.items() if name != key} | {"type": kind}


AnyUnit = Annotated[
    Annotated[StirredTank, Tag("<stirred_tank>")]
    | Annotated[Exchanger, Tag("<exchanger>")]
    | Annotated[Column, Tag("<column>")]
    | Annotated[Equations, Tag("<equations>")],
    Discriminator(lambda given: f"<{given['type'] if isinstance(given, dict) else given.type}>"),
    BeforeValidator(_with_type),
]
