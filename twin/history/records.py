"""What goes into the journal and comes out of it. Times are whole microseconds of UTC since 1970."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twin.tags.declarations import EVERYONE, Kind, User, Value

if TYPE_CHECKING:
    from twin.plc.alarms import Change

# A quality is an OPC UA status code.
GOOD = 0
UNCERTAIN = 0x40000000
UNCERTAIN_DATA_SUBNORMAL = 0x40A40000
BAD = 0x80000000
BAD_NO_DATA = 0x809B0000
BAD_DATA_LOST = 0x809D0000
BAD_BOUND_NOT_FOUND = 0x80D70000

SECOND = 1_000_000
MINUTE = 60 * SECOND
# An unchanged value is recorded again this often, so a silence well beyond that means that the twin was not running.
REPEAT_US = 10 * SECOND
SILENCE_US = 15 * SECOND
EARLIEST, LATEST = -(2**62), 2**62

# How the event of a start begins. Reports look for these in the journals of every release.
RESUMED, STARTED_ANEW = "The twin resumed", "The twin started a new run."

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DTYPES = {Kind.ANALOG: np.float64, Kind.STATE: np.int64, Kind.COUNT: np.int64, Kind.FLAG: bool, Kind.TEXT: object}

Sample = tuple[int, Value, int]  # time, value, quality


def to_us(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_us(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


@dataclass(frozen=True)
class Series:
    """One tag's samples, as columns. Ignore a value whose quality has the BAD bit."""

    times_us: NDArray[np.int64]
    values: NDArray[Any]
    qualities: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.times_us)

    def __getitem__(self, rows: slice) -> "Series":
        return Series(self.times_us[rows], self.values[rows], self.qualities[rows])

    def samples(self) -> list[Sample]:
        """Plain Python values: float, int, bool or str, by the tag's kind."""
        return list(zip(self.times_us.tolist(), self.values.tolist(), self.qualities.tolist(), strict=True))

    @property
    def good(self) -> NDArray[np.bool_]:
        """By severity, so a forced value counts."""
        return self.qualities < UNCERTAIN

    def between(self, first_us: int, last_us: int) -> "Series":
        """Both ends included."""
        return self[self.times_us.searchsorted(first_us) : self.times_us.searchsorted(last_us, "right")]

    def typed(self, kind: Kind) -> "Series":
        return Series(self.times_us, self.values.astype(_DTYPES[kind], copy=False), self.qualities)

    @classmethod
    def of(cls, samples: Sequence[Sample], text: bool) -> "Series":
        times, values, qualities = zip(*samples, strict=True) if samples else ((), (), ())
        return cls(
            np.array(times, np.int64), np.array(values, object if text else float), np.array(qualities, np.uint32)
        )

    @classmethod
    def joined(cls, parts: Sequence["Series"]) -> "Series":
        if not parts:
            return cls.of((), text=False)
        return cls(
            np.concatenate([part.times_us for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.qualities for part in parts]),
        )


class Aggregates(NamedTuple):
    """Of the Good samples in each interval, stamped with its start. An interval with none is BAD_NO_DATA, and one
    that also holds others, or begins while one stands, is UNCERTAIN_DATA_SUBNORMAL."""

    average: Series
    minimum: Series
    maximum: Series


class EventKind(StrEnum):
    ALARM = "alarm"
    TRIP = "trip"  # and its reset
    FAULT = "fault"  # one starts or ends; give it TRUTH_READERS
    WRITE = "write"  # audit: `source` is the tag
    CALL = "call"  # audit: `source` is the method
    SYSTEM = "system"  # start, stop, load


@dataclass(frozen=True)
class Event:
    """`readers` is the permission of its source. `details` holds whatever else JSON can, and comes back as given.

    For a write or a call that was refused, set `refusal` to the reason.
    """

    time_us: int
    kind: EventKind
    source: str
    message: str
    severity: int = 100
    plant_time_s: float = 0.0
    user: str = ""
    old: Value | None = None
    new: Value | None = None
    refusal: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    readers: frozenset[User] = EVERYONE


def alarm_event(time_us: int, change: "Change", **details: Any) -> Event:
    """The record of an alarm's change, in the form that the dashboards expect. Add any `details` of your own."""
    alarm, status = change.alarm, change.status
    return Event(
        time_us,
        EventKind.ALARM,
        alarm.name,
        alarm.message,
        int(alarm.priority),
        change.time_s,
        status.user if (status.user, status.comment) != (change.before.user, change.before.comment) else "",
        change.before.state.value,
        status.state.value,
        details={"status": vars(status).copy(), "annunciated": change.annunciated} | details,
    )
