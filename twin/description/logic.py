"""The discrete side of a flowsheet: on/off equipment, switches, the rows of the matrix, and sequences."""

from dataclasses import dataclass
from functools import cached_property

from twin.description.expressions import Expr
from twin.tags.logic import CauseRow, StepRow

# What a step writes: a field of the state, and its new value.
Settings = dict[str, Expr]


@dataclass(frozen=True)
class Device:
    """An on/off valve, a pump or an agitator. It takes `up_s` to open or run up, and `down_s` to shut or run down.

    `fails` is where a valve goes without air. `permissive` must hold for it to open or start.
    """

    name: str
    kind: str
    description: str
    area: str
    up_s: float
    down_s: float
    fails: str
    initial: bool
    permissive: Expr
    permissive_text: str

    @property
    def field(self) -> str:
        return f"device.{self.name}"

    @property
    def is_valve(self) -> bool:
        return self.kind == "valve"


@dataclass(frozen=True)
class Switch:
    """`actuated` is a condition on true values or, for a hand switch, the operator's command."""

    name: str
    description: str
    area: str
    actuated: Expr
    by_hand: bool
    normally_closed: bool

    @property
    def field(self) -> str:
        return f"device.{self.name}"


@dataclass(frozen=True)
class Step:
    """After `wait_s`, the first transition whose condition holds leads to the step of its number, counted from 1.

    The number after the last step's completes the sequence. `blind` is true while a condition rests on a Bad input.
    """

    row: StepRow
    settings: Settings
    transitions: tuple[tuple[Expr, int], ...]
    blind: Expr
    wait_s: float = 0.0
    timeout_s: float = 0.0


@dataclass(frozen=True)
class Sequence:
    """`on_trip` is hold, abort or continue. One that is not `stated` in the plant file has no tags of its own."""

    name: str
    description: str
    steps: tuple[Step, ...]
    permissive: Expr
    permissive_text: str
    hold_when: Expr
    hold_when_text: str
    on_hold: Settings
    on_abort: Settings
    on_trip: str
    stated: bool = True

    @property
    def field(self) -> str:
        return f"sequence.{self.name}"

    @property
    def moved(self) -> list[str]:
        """The fields that its steps write."""
        return list(dict.fromkeys(name for step in self.steps for name in step.settings))


@dataclass(frozen=True)
class Logic:
    """`groups` has the members of each group of transmitters, and `fail_positions` control valves' in % of travel."""

    has_matrix: bool
    rows: tuple[CauseRow, ...]
    hazards: dict[str, Expr]
    devices: dict[str, Device]
    switches: dict[str, Switch]
    groups: dict[str, tuple[str, ...]]
    fail_positions: dict[str, float]
    sequences: dict[str, Sequence]

    @cached_property
    def effects(self) -> dict[str, str]:
        """Each element that a trip moves, and how."""
        return {name: action for row in self.rows for name, action in row.effects.items()}
