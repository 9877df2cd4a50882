"""The keys of a plant file's discrete equipment, trips and sequences."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from twin.description.schema.sections import Keys, Names, Text, Value, lower

MOST_TRIPS = 30  # a demand has a bit for each


def _position(given: object) -> object:
    return {"closed": "shut", "close": "shut", "fc": "shut", "fo": "open"}.get(str(lower(given)), lower(given))


FailPosition = Annotated[Literal["shut", "open"], BeforeValidator(_position)]


class _Device(Keys):
    description: Text | None = None
    area: str | None = None
    flow: Value | None = None
    """What it passes when open or at full speed. Without this, its name stands for a share from 0 to 1."""
    permissive: Value | None = None
    """A condition on measurements, without which it does not open or start."""


class OnOffValve(_Device):
    stroke_time: Value | None = None
    """From shut to open. 3 s, if left out."""
    closing_time: Value | None = None
    """From open to shut, if that differs."""
    fails: Annotated[Literal["shut", "open", "in_place"], BeforeValidator(_position)] | None = None
    """Where it goes without air or signal. Where a trip moves it, or else shut, if left out."""
    initial: Value | None = None
    """Open or shut, at the design point. Shut, if left out."""


class Motor(_Device):
    type: Annotated[Literal["pump", "agitator"], BeforeValidator(lower)]
    run_up: Value | None = None
    """From rest to full speed. 2 s, if left out."""
    run_down: Value | None = None
    """From full speed to rest, if that differs."""
    initial: Value | None = None
    """Running or stopped, at the design point. Stopped, if left out."""


class Switch(Keys):
    when: Value | None = None
    """The true condition that actuates it. Without one it is a hand switch, such as an emergency stop."""
    description: Text | None = None
    area: str | None = None
    contact: Annotated[Literal["normally_closed", "normally_open"], BeforeValidator(lower)] | None = None
    """A normally closed contact, which is the default, reads as actuated when its wire breaks."""


class Trip(Keys):
    """One cause, with its effects."""

    when: Value
    """Comparisons of inputs or true values, or of their rate(), with limits, and flags, joined by `and` and `or`."""
    vote: str | None = None
    """How many of a group of transmitters must agree, such as 2oo3."""
    on_bad: Annotated[Literal["vote", "ignore"], BeforeValidator(lower)] | None = None
    """Whether a Bad input votes to trip, which is the default, or is left out of the vote."""
    permissive: Value | None = None
    """The cause is armed only while this holds."""
    delay: Value | None = None
    """How long the condition must stand without a break."""
    latch: bool | None = None
    """Whether it stays tripped until a reset. True, if left out."""
    bypass: Value | None = None
    """The longest time for which an operator may bypass it. It cannot be bypassed, if left out."""
    hazard: Value | None = None
    """The true condition that it is there to prevent. The time that the process allows is measured up to this."""
    tag: str | None = None
    """The name that its tags begin with. Its own name in CamelCase, if left out."""
    close: Names = []
    open: Names = []
    stop: Names | None = None
    start: Names | None = None


class Step(Keys):
    set: dict[str, Value] | None = Field(None, max_length=40)
    """Commands to valves and motors, and loops' SP, OP and MODE. They are written once, as the step begins."""
    ramp: bool | None = None
    """Whether setpoints rise at their start-up ramps. Startup.Active is true until they have arrived."""
    wait: Value | None = None
    """The least time that the step lasts."""
    until: Value | None = None
    """A condition on measurements, which leads to the next step."""
    branches: dict[str, Value] | None = Field(None, max_length=10)
    """Other steps to go to, or `end`, each with its condition. They are tried before `until`."""
    timeout: Value | None = None
    """A step that lasts this long puts the sequence on hold."""


class Sequence(Keys):
    description: Text | None = None
    permissive: Value | None = None
    """A condition without which it does not start."""
    steps: dict[str, Step] = Field(min_length=1, max_length=50)
    hold_when: Value | None = None
    """A condition that puts it on hold."""
    on_hold: dict[str, Value] | None = Field(None, max_length=40)
    """What a hold writes. Resuming puts it back."""
    on_abort: dict[str, Value] | None = Field(None, max_length=40)
    """What an abort writes, after what a hold does."""
    on_trip: Annotated[Literal["hold", "abort", "continue"], BeforeValidator(lower)] | None = None
    """What any trip does to it. Hold, if left out."""
