"""What a unit declares. The address space, permissions, history and the gate all follow from it."""

import math
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum

from twin.tags.alarms import Alarm

NAMESPACE = "urn:exotherm:plant"
NAMESPACE_INDEX = 2


class User(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    INSTRUCTOR = "instructor"
    SUPERVISOR = "supervisor"
    AGENT = "agent"
    CONTROLLER = "controller"
    INTERLOCK = "interlock"


EVERYONE = frozenset(User)
OPERATORS = frozenset({User.OPERATOR, User.INSTRUCTOR})
TRUTH_READERS = frozenset({User.INSTRUCTOR, User.INTERLOCK})


class Mode(IntEnum):
    MAN = 0
    AUTO = 1
    CAS = 2


class SupervisorMode(IntEnum):
    ADVISORY = 0
    SUPERVISED = 1
    AUTO = 2


class Cause(IntEnum):
    """Why any plant can trip. Its own trips have the numbers that `trip_cause` gives."""

    NONE = 0
    HEARTBEAT_LOST = 3
    MANUAL = 4
    UNCLEAN_RESTART = 5
    STATE_NOT_SAVED = 6
    SAFETY_PLC = 7
    CONTROLLER_LOST = 8


CAUSES: dict[int, str] = {
    Cause.NONE: "",
    Cause.HEARTBEAT_LOST: "interlock heartbeat lost",
    Cause.MANUAL: "manual trip",
    Cause.UNCLEAN_RESTART: "restart after a crash, with no state to resume",
    Cause.STATE_NOT_SAVED: "restart after the state could not be saved",
    Cause.SAFETY_PLC: "the outside safety PLC",
    Cause.CONTROLLER_LOST: "the outside controller was lost",
}


def trip_cause(position: int) -> int:
    """The number of a plant file's trip: 1, 2, then 11, 12 and so on. Modbus shows it, so it must not move."""
    return position + 1 if position < 2 else position + 9


class Kind(Enum):
    ANALOG = "Double"
    STATE = "MultiState"
    COUNT = "UInt32"
    FLAG = "Boolean"
    TEXT = "String"


Value = float | int | bool | str


@dataclass(frozen=True)
class Tag:
    """One variable.

    `field` is its place in the plant's state, and `bad_field` that of the flag which makes its quality Bad.
    A tag with no field is kept by the live twin. `low` and `high` are its range, and bound every write.
    """

    name: str
    description: str
    field: str | None = None
    kind: Kind = Kind.ANALOG
    unit: str = ""
    low: float = 0.0
    high: float = 1.0
    states: tuple[str, ...] = ()
    bad_field: str | None = None
    readers: frozenset[User] = EVERYONE
    writers: frozenset[User] = frozenset()

    @property
    def module(self) -> str:
        """The object that the tag hangs on: TC1 for TC1.PV."""
        return self.name.partition(".")[0]

    def typed(self, number: float) -> Value:
        """A number as this tag's kind has it: a float, a flag or a whole number."""
        return number if self.kind == Kind.ANALOG else bool(number) if self.kind == Kind.FLAG else int(number)


@dataclass(frozen=True)
class FaultTarget:
    """Something that can fail. `size_range` bounds a change, or the magnitude of a sensor's error."""

    name: str
    kinds: tuple[str, ...]
    field: str
    unit: str = ""
    size_range: tuple[float, float] = (0.0, 0.0)
    description: str = ""


SENSOR_FAULTS = ("drift", "bias", "noise", "freeze", "fail")
VALVE_FAULTS = ("stiction", "stuck", "capacity")
PROCESS_FAULTS = ("change",)
TRANSMITTER_FAULTS = (*SENSOR_FAULTS, "broken_wire")
SWITCH_FAULTS = ("stuck", "wrong_feedback", "broken_wire")
MOTOR_FAULTS = ("motor_trip", "freeze", *SWITCH_FAULTS)
ON_OFF_VALVE_FAULTS = ("fail_open", "fail_shut", "leak", "slow_stroke", "freeze", *SWITCH_FAULTS)
UTILITY_FAULTS = ("loss",)
SIZED_FAULTS = ("drift", "bias", "noise", "stiction", "capacity", "change", "leak", "slow_stroke")


@dataclass(frozen=True)
class Movable:
    """A setpoint that the supervisor may write, and within what. Parking takes it to `safe`, if it has one."""

    tag: str
    low: float
    high: float
    safe: float | None = None


@dataclass(frozen=True)
class Constraint:
    """A measured tag that the gate lets no proposal take out of range. `breach` says what that would mean."""

    tag: str
    breach: str
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Unit:
    name: str
    description: str
    modules: dict[str, str]
    tags: tuple[Tag, ...]
    fault_targets: tuple[FaultTarget, ...] = ()
    movables: tuple[Movable, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    constraints: tuple[Constraint, ...] = ()
