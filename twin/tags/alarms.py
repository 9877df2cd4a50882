"""How a unit declares an alarm, and the alarms that belong to no process unit."""

import math
from dataclasses import dataclass
from enum import IntEnum, StrEnum

ALARM_PREFIX = "Alarms."  # before an alarm's name, in its node id and in the name of its series in the journal
# Not a tag: the live twin reports it with `Alarms.observe`.
SUPERVISOR_LOST = "Supervisor.Lost"


class AlarmKind(StrEnum):
    HIGH = "high"
    HIGH_HIGH = "high-high"
    LOW = "low"
    DEVIATION = "deviation"
    SATURATION = "saturation"
    BAD_INPUT = "bad input"
    TRIP = "trip"
    SYSTEM = "system"


class Priority(IntEnum):
    """How soon the operator must act. Each value is an OPC UA severity."""

    LOW = 300
    MEDIUM = 500
    HIGH = 700
    URGENT = 900


@dataclass(frozen=True)
class Alarm:
    """One alarm on any tag that everyone may read. `name` is MODULE.ITEM, and is no tag's name.

    It comes when `tag`, less `reference` if there is one, has been above `high` or below `low` for `on_delay_s`,
    and goes when that has been `deadband` inside the limits for `off_delay_s`. A flag counts as 0 or 1. A bad-input
    alarm has no limits and watches the tag's quality. The default off-delay rules out chatter, which is three
    annunciations in a minute.

    It is suppressed by design while any (tag, value) of `suppressed_by` holds, and for `off_delay_s` after.
    """

    name: str
    kind: AlarmKind
    tag: str
    message: str
    priority: Priority
    low: float = -math.inf
    high: float = math.inf
    reference: str | None = None
    deadband: float = 0.0
    on_delay_s: float = 0.0
    off_delay_s: float = 30.0
    suppressed_by: tuple[tuple[str, float], ...] = ()

    @property
    def module(self) -> str:
        """The object that the alarm hangs on: TC1 for TC1.HI."""
        return self.name.partition(".")[0]


def bad_input(tag: str, description: str, priority: Priority) -> Alarm:
    message = f"{description}: the measurement is Bad. Check the instrument."
    return Alarm(f"{tag.partition('.')[0]}.BAD", AlarmKind.BAD_INPUT, tag, message, priority)


def on_flag(name: str, tag: str, message: str, priority: Priority, kind: AlarmKind = AlarmKind.SYSTEM) -> Alarm:
    """An alarm that follows a flag at once, even in a paused plant. Whoever sets the flag keeps it from flickering."""
    return Alarm(name, kind, tag, message, priority, high=0.5, off_delay_s=0)


SYSTEM_ALARMS = (
    on_flag(
        "SIS.TRIP",
        "SIS.Tripped",
        "The plant has tripped. Find the cause in SIS.FirstOut, then reset and start up.",
        Priority.URGENT,
        AlarmKind.TRIP,
    ),
    on_flag(
        "SIS.BYPASS",
        "SIS.Bypassed",
        "The scenario has switched the trips off, so nothing stops a runaway. Load another to arm them.",
        Priority.HIGH,
    ),
    on_flag(
        "Supervisor.SILENT",
        SUPERVISOR_LOST,
        "The supervisor is lost and its setpoints hold. Watch the plant until it is back.",
        Priority.HIGH,
    ),
)
