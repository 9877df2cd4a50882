"""What the gate and the planner need to know about each setpoint that they may move, all read from the description."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from twin.description.expressions import fields_in
from twin.description.flowsheet import Flowsheet, Loop
from twin.description.plant import Plant
from twin.tags.declarations import Movable

Setpoints = Mapping[str, float]

_FINEST_SHARE = 1 / 300  # of a setpoint's range


@dataclass(frozen=True)
class Setpoint:
    """`direction` is 1 if a higher value is further from the safe state, and -1 if a lower one is.

    "Raising" a setpoint always means moving it away from the safe state. `valve` is the one at the end of its cascade.
    """

    tag: str
    loop: str
    low: float
    high: float
    design: float
    safe: float | None
    direction: int
    valve: str | None
    is_flow: bool

    @property
    def field(self) -> str:
        return f"loop.{self.loop}.sp"

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def safest(self) -> float:
        """The limit on the safe side."""
        return self.low if self.direction > 0 else self.high

    def rounded(self, value: float, extra_digits: int = 0) -> float:
        return round(value, extra_digits - math.floor(math.log10(self.span * _FINEST_SHARE or 1)))

    def raises(self, value: float, standing: float) -> bool:
        return self.direction * (value - standing) > 0


def movable_setpoints(plant: Plant) -> dict[str, Setpoint]:
    return {tag: _setpoint(plant.flowsheet, movable) for tag, movable in plant.table.movables.items()}


def _setpoint(sheet: Flowsheet, movable: Movable) -> Setpoint:
    loop = last = sheet.loops[movable.tag.removesuffix(".SP")]
    while last.slave:
        last = sheet.loops[last.slave]
    direction = -1 if movable.safe is not None and movable.safe > loop.setpoint else 1
    limits = movable.low, movable.high, loop.setpoint, movable.safe
    return Setpoint(movable.tag, loop.name, *limits, direction, last.valve, is_flow_loop(sheet, loop))


def is_flow_loop(sheet: Flowsheet, loop: Loop) -> bool:
    """Whether it measures what passes its own valve, with no process dynamics in between."""
    return not loop.is_hand_station and f"valve.{loop.valve}.opening" in fields_in(
        sheet.instruments[loop.name].measures
    )
