"""A plant's discrete equipment, cause-and-effect matrix and sequences, as plain data that any client may have."""

from dataclasses import dataclass, field
from enum import IntEnum

from twin.errors import Refusal, Refused, choose

STARTUP = "Startup"
SAFETY_PLC = "SafetyPLC"  # the module of the tags that the user's safety PLC reads and writes
NOT_YET = -1.0  # what a witness tag shows until its event has come
HORIZON_S = 7200  # the longest that the process is followed, to find the time that it allows


class SequenceState(IntEnum):
    IDLE = 0
    RUNNING = 1
    HELD = 2
    COMPLETE = 3
    ABORTED = 4


class HeldBy(IntEnum):
    NONE = 0
    OPERATOR = 1
    TRIP = 2
    TIMEOUT = 3
    CONDITION = 4
    BAD_INPUT = 5


@dataclass(frozen=True)
class CauseRow:
    """One row of the matrix. `number` is behind SIS.FirstOut, and `module` is what its tags hang on.

    The conditions are in the plant file's words. `effects` has close, open, stop or start for each element that it
    moves. `bypass_s` is the longest bypass, and 0 if it allows none.
    """

    name: str
    number: int
    module: str
    condition: str
    permissive: str
    vote: str
    on_bad: str
    delay_s: float
    latching: bool
    bypass_s: float
    hazard: str
    effects: dict[str, str]

    @property
    def field(self) -> str:
        return f"cause.{self.module}"


@dataclass(frozen=True)
class DeviceRow:
    """`kind` is valve, pump, agitator, switch or hand switch."""

    name: str
    kind: str
    description: str
    area: str
    fails: str = ""
    permissive: str = ""


@dataclass(frozen=True)
class StepRow:
    name: str
    actions: str
    transition: str


@dataclass(frozen=True)
class SequenceRow:
    name: str
    description: str
    steps: tuple[StepRow, ...]


@dataclass(frozen=True)
class LogicRows:
    """Without `has_matrix`, one latch serves all causes, and neither they nor their elements have tags.

    `transmitters` has the members of each group. `sequences` are those that the plant file states.
    """

    has_matrix: bool = False
    causes: tuple[CauseRow, ...] = ()
    devices: tuple[DeviceRow, ...] = ()
    transmitters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sequences: tuple[SequenceRow, ...] = ()

    @property
    def outputs(self) -> dict[str, str]:
        """Each element that a trip moves, with the tag by which the user's safety PLC energises it."""
        return {name: f"{SAFETY_PLC}.{name}" for row in self.causes for name in row.effects if self.has_matrix}

    def bypassed(self, cause: str, minutes: float, reason: str) -> CauseRow:
        """The cause of this name or tag, if it allows such a bypass."""
        by_tag, by_name = {row.module.lower(): row for row in self.causes}, {row.name: row for row in self.causes}
        row = by_tag.get(cause.strip().lower()) or by_name[choose(cause, by_name, "cause")]
        if not row.bypass_s:
            raise Refused(Refusal.READ_ONLY, f"The plant file allows no bypass of the trip on {row.name}.")
        if not 0 <= minutes * 60 <= row.bypass_s * (1 + 1e-9):
            problem = f"The trip on {row.name} cannot be bypassed for {minutes:g} min."
            raise Refused(Refusal.OUT_OF_RANGE, f"{problem} Allowed: 0 to {row.bypass_s / 60:g} min.")
        if minutes and not reason.strip():
            raise Refused(Refusal.OUT_OF_RANGE, "A bypass needs a reason, which goes on record.")
        return row
