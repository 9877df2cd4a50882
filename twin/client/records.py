"""Values and events as the client hands them out."""

import re
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import from_binary

from twin.tags.alarms import ALARM_PREFIX
from twin.tags.declarations import NAMESPACE_INDEX, Value

# DataValues with no status: the mask, the type Double, then the value and its source timestamp.
GOOD_DOUBLES = re.compile(rb"(?:\x05\x0b.{16})++", re.DOTALL)
_YEAR_1601 = datetime(1601, 1, 1, tzinfo=UTC)


def node_id(name: str) -> ua.NodeId:
    return ua.NodeId(ua.String(name), ua.Int16(NAMESPACE_INDEX))


class Reading(NamedTuple):
    """`value` is None where the quality is Bad. `status` is the OPC UA status code's name."""

    value: Value | None
    status: str
    timestamp: datetime

    @property
    def good(self) -> bool:
        return self.status.startswith("Good")

    @classmethod
    def of(cls, data: ua.DataValue) -> "Reading":
        status = data.StatusCode.value if data.StatusCode else 0
        name = ua.StatusCode(ua.UInt32(status & 0xFFFF0000)).name if status else "Good"
        value = None if status >> 31 or data.Value is None else data.Value.Value
        return cls(value, name, data.SourceTimestamp or data.ServerTimestamp or datetime.now(UTC))


@dataclass(frozen=True, slots=True)
class Event:
    """An alarm's new state, an audited write or call, or a message.

    `alarm` is the name that `acknowledge` and `shelve` take. An alarm list shows it for as long as `retain` holds.
    `source` is the tag, the method or the alarm's module. A call's arguments are in `new`.
    `accepted` is False for a refusal. `time` is that of this change, and `onset` that of an alarm's occurrence.
    """

    kind: Literal["alarm", "write", "call", "message"]
    id: bytes
    time: datetime
    source: str
    message: str
    severity: int
    plant_time_s: float | None = None
    user: str = ""
    alarm: str = ""
    active: bool = False
    acknowledged: bool = True
    shelved: bool = False
    retain: bool = False
    comment: str = ""
    old: Any = None
    new: Any = None
    accepted: bool = True
    onset: datetime | None = None
    onset_plant_time_s: float | None = None
    shelved_until_s: float | None = None


_FIELDS = (
    *("EventType", "EventId", "Time", "SourceName", "Message", "Severity", "2:PlantTime", "ClientUserId", "Retain"),
    *("ActiveState/Id", "AckedState/Id", "SuppressedOrShelved", "Comment", "OldValue", "NewValue", "InputArguments"),
    *("Status", "MethodId", "", "2:OnsetTime", "2:OnsetPlantTime", "ShelvingState/UnshelveTime"),
)
REFRESH_START, REFRESH_END = ua.ObjectIds.RefreshStartEventType, ua.ObjectIds.RefreshEndEventType


def event_filter() -> ua.EventFilter:
    def operand(path: str) -> ua.SimpleAttributeOperand:
        if not path:
            return ua.SimpleAttributeOperand(ua.NodeId(ua.ObjectIds.ConditionType), [], ua.AttributeIds.NodeId)
        names = [ua.QualifiedName.from_string(part) for part in path.split("/")]
        return ua.SimpleAttributeOperand(ua.NodeId(ua.ObjectIds.BaseEventType), names, ua.AttributeIds.Value)

    return ua.EventFilter(SelectClauses=[operand(path) for path in _FIELDS])


def event_of(variants: list[ua.Variant]) -> Event:
    field: dict[str, Any] = {name: variant.Value for name, variant in zip(_FIELDS, variants, strict=True)}
    audit: Literal["write", "call"] = "call" if field["MethodId"] is not None else "write"
    alarm = str(field[""].Identifier).removeprefix(ALARM_PREFIX) if field[""] else ""
    arguments, shelf_ms = field["InputArguments"], field["ShelvingState/UnshelveTime"]
    return Event(
        "alarm" if alarm else "message" if field["Status"] is None else audit,
        field["EventId"],
        field["Time"],
        field["SourceName"] or "",
        field["Message"].Text or "",
        field["Severity"],
        field["2:PlantTime"],
        field["ClientUserId"] or "",
        alarm,
        bool(field["ActiveState/Id"]),
        field["AckedState/Id"] is not False,
        bool(field["SuppressedOrShelved"]),
        bool(field["Retain"]),
        (field["Comment"] and field["Comment"].Text) or "",
        field["OldValue"],
        field["NewValue"] if arguments is None else [argument.Value for argument in arguments],
        field["Status"] is not False,
        field["2:OnsetTime"],
        field["2:OnsetPlantTime"],
        field["2:PlantTime"] + shelf_ms / 1000 if shelf_ms else None,
    )


def history_result(response: Buffer) -> tuple[ua.StatusCode, bytes | None, bytes, list[ua.DiagnosticInfo]]:
    """A HistoryRead response for one node: its status, continuation point, still encoded page and diagnostics."""
    head = (ua.NodeId, ua.ResponseHeader, ua.Int32, ua.StatusCode, ua.ByteString, ua.NodeId, ua.Byte)
    *_, status, point, _, has_page = [from_binary(kind, response) for kind in head]
    page = from_binary(ua.ByteString, response) if has_page else b""
    return status, point, page, from_binary(list[ua.DiagnosticInfo], response)


def readings_of(page: bytes) -> list[Reading]:
    """Runs of Good doubles, which nearly all of history is, skip asyncua's decoder: it takes five times as long."""
    readings, at = list[Reading](), 4
    while at < len(page):
        if run := GOOD_DOUBLES.match(page, at):
            readings += [
                Reading(value, "Good", _YEAR_1601 + timedelta(0, 0, ticks // 10))
                for value, ticks in struct.iter_unpack("<2xdq", run[0])
            ]
            at = run.end()
        else:
            rest = Buffer(page, at)
            readings.append(Reading.of(from_binary(ua.DataValue, rest)))
            at = len(page) - len(rest)
    return readings


def events_of(page: bytes) -> list[Event]:
    return [event_of(event.EventFields) for event in from_binary(ua.HistoryEvent, Buffer(page)).Events]
