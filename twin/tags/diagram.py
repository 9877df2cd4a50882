"""What is connected to what in one area of a plant. It has no positions: whoever draws it lays it out."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class TrueValue:
    """`tag` times `scale`, plus `offset`, is what a perfect instrument would read."""

    tag: str
    scale: float
    offset: float


@dataclass(frozen=True)
class Symbol:
    """`kind` is a unit's type, a kind of equipment or instrument, or "boundary" where a stream enters or leaves.

    `parts` are a tank's fittings, a group's transmitters, or what a trip does to a valve. `tag` is a valve's command or
    a tank's level. An instrument has the true value of what it measures, the readings at which that trips the plant,
    its noise, and the mode and setpoint that a start-up gives its loop. The one on the temperature that the
    supervisor forecasts has the scale and offset `from_kelvin`.
    """

    name: str
    kind: str
    label: str = ""
    parts: tuple[str, ...] = ()
    tag: str | None = None
    truth: TrueValue | None = None
    trips: tuple[float, ...] = ()
    noise: float = 0.0
    from_kelvin: tuple[float, float] | None = None
    start_up: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class End:
    symbol: str
    port: str


@dataclass(frozen=True)
class Line:
    """A tap leads to an instrument, a signal from a loop to what it moves, and a shaft from a motor to its tank."""

    kind: Literal["process", "utility", "tap", "signal", "shaft"]
    source: End
    target: End


@dataclass(frozen=True)
class Diagram:
    symbols: tuple[Symbol, ...]
    lines: tuple[Line, ...]
