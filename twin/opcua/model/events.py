"""The journal's events as OPC UA events: conditions (Part 9), audit events (Part 5) and plain messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from twin.history.records import Event, EventKind, from_us
from twin.opcua.model.space import Space, own
from twin.opcua.wire import standard
from twin.plc.alarms import MAX_SHELVE_S, Status
from twin.tags.alarms import ALARM_PREFIX, Alarm, AlarmKind
from twin.tags.declarations import EVERYONE, User

CONDITION_ID = ""  # the one field with no browse path
OWN_FIELDS = ("PlantTime", "OnsetTime", "OnsetPlantTime")
ALARM_TYPES = {
    AlarmKind.HIGH: "ExclusiveLevelAlarmType",
    AlarmKind.HIGH_HIGH: "ExclusiveLevelAlarmType",
    AlarmKind.LOW: "ExclusiveLevelAlarmType",
    AlarmKind.DEVIATION: "ExclusiveDeviationAlarmType",
    AlarmKind.SATURATION: "ExclusiveLimitAlarmType",
    AlarmKind.BAD_INPUT: "OffNormalAlarmType",
    AlarmKind.TRIP: "TripAlarmType",
    AlarmKind.SYSTEM: "SystemOffNormalAlarmType",
}
_AUDIT_TYPES = {EventKind.WRITE: "AuditWriteUpdateEventType", EventKind.CALL: "AuditUpdateMethodEventType"}
_ALARM_AUDIT_TYPES = {
    "Acknowledge": "AuditConditionAcknowledgeEventType",
    "AddComment": "AuditConditionCommentEventType",
    **dict.fromkeys(("Enable", "Disable"), "AuditConditionEnableEventType"),
    **dict.fromkeys(("TimedShelve", "OneShotShelve", "Unshelve"), "AuditConditionShelvingEventType"),
}
_NULL = ua.Variant()
_text = ua.LocalizedText


def condition_id(alarm: str) -> ua.NodeId:
    return own(ALARM_PREFIX + alarm)


def event_id(time_us: int) -> bytes:
    """No two events share a stamp, so an event has the same id live and in history."""
    return time_us.to_bytes(8)


@dataclass
class Notice:
    """`fields` are by browse path, such as AckedState/Id. Each is encoded once for all subscribers."""

    fields: dict[str, ua.Variant]
    types: frozenset[ua.NodeId]
    notifiers: tuple[ua.NodeId, ...]
    readers: frozenset[User] = EVERYONE
    _encoded: dict[str, bytes] = field(default_factory=dict)

    def value(self, path: str) -> Any:
        return self.fields.get(path, _NULL).Value

    def encoded(self, path: str) -> bytes:
        if path not in self.fields:
            return b"\x00"
        if path not in self._encoded:
            self._encoded[path] = variant_to_binary(self.fields[path])
        return self._encoded[path]


class Notices:
    def __init__(self, space: Space, alarms: Mapping[str, Alarm], server_uri: str) -> None:
        self._space, self._alarms, self._server_uri = space, alarms, server_uri
        self._types: dict[str, frozenset[ua.NodeId]] = {}

    def of(self, event: Event, kind: str = "") -> Notice:
        notifiers = self._space.notifiers.get(event.source.partition(".")[0], (standard("Server"),))
        alarm = self._alarms.get(event.source) if event.kind == EventKind.ALARM else None
        owner, _, command = event.source.rpartition(".")
        if event.kind == EventKind.CALL and owner in self._alarms:
            kind = _ALARM_AUDIT_TYPES.get(command, "")
        kind = kind or (ALARM_TYPES[alarm.kind] if alarm else _AUDIT_TYPES.get(event.kind, "SystemEventType"))
        moment = from_us(event.time_us)
        fields: dict[str, Any] = {
            "EventId": event_id(event.time_us),
            "EventType": standard(kind),
            "SourceNode": own(event.source) if own(event.source) in self._space.tags else notifiers[0],
            "SourceName": event.source,
            "Time": moment,
            "ReceiveTime": moment,
            "Message": _text(event.message),
            "Severity": ua.Variant(event.severity, ua.VariantType.UInt16),
            "PlantTime": float(event.plant_time_s),
        }
        if alarm:
            fields |= self._condition(alarm, Status(**event.details["status"]), event)
        elif event.kind in _AUDIT_TYPES:
            fields |= self._audit(event)
        if kind not in self._types:
            self._types[kind] = self._space.supertypes(standard(kind))
        variants = {
            path: value if isinstance(value, ua.Variant) else ua.Variant(value) for path, value in fields.items()
        }
        return Notice(variants, self._types[kind], notifiers, event.readers)

    def _audit(self, event: Event) -> dict[str, Any]:
        fields = {
            "ActionTimeStamp": from_us(event.time_us),
            "Status": event.refusal is None,
            "ServerId": self._server_uri,
            "ClientAuditEntryId": event.details.get("entry", ""),
            "ClientUserId": event.user,
        }
        if event.kind == EventKind.WRITE:
            attribute = ua.Variant(ua.AttributeIds.Value, ua.VariantType.UInt32)
            return fields | {"AttributeId": attribute, "IndexRange": "", "OldValue": event.old, "NewValue": event.new}
        given = event.details.get("arguments", ())
        arguments = [ua.Variant(argument) for argument in given]
        if event.refusal is None and event.source.endswith((".Acknowledge", ".AddComment")):
            fields |= {"ConditionEventId": bytes.fromhex(given[0]), "Comment": _text(str(given[1] or ""))}
        elif event.refusal is None and event.source.endswith(".TimedShelve"):
            fields["ShelvingTime"] = float(given[0])
        return fields | {
            "MethodId": ua.NodeId.from_string(event.details.get("method", "i=0")),
            "InputArguments": ua.Variant(arguments, ua.VariantType.Variant),
        }

    def _condition(self, alarm: Alarm, status: Status, event: Event) -> dict[str, Any]:
        moment, system = from_us(event.time_us), alarm.kind == AlarmKind.SYSTEM
        condition_class = "SystemConditionClassType" if system else "ProcessConditionClassType"
        shelving = "OneShotShelved" if status.one_shot else "TimedShelved" if status.shelved else "Unshelved"
        fields = {
            CONDITION_ID: condition_id(alarm.name),
            "SourceName": alarm.module,
            "ConditionName": alarm.name,
            "ConditionClassId": standard(condition_class),
            "ConditionClassName": _text(condition_class),
            "BranchId": ua.NodeId(),
            "Retain": status.retain,
            "Quality": ua.StatusCode(),
            "Quality/SourceTimestamp": moment,
            "LastSeverity": ua.Variant(0, ua.VariantType.UInt16),  # 0 until the severity changes, which it never does
            "LastSeverity/SourceTimestamp": moment,
            "Comment": _text(status.comment),
            "Comment/SourceTimestamp": moment,
            "ClientUserId": status.user,
            "InputNode": own(alarm.tag) if own(alarm.tag) in self._space.tags else ua.NodeId(),
            "SuppressedOrShelved": status.suppressed or status.shelved,
            "MaxTimeShelved": MAX_SHELVE_S * 1000,
            "OnDelay": alarm.on_delay_s * 1000.0,
            "OffDelay": alarm.off_delay_s * 1000.0,
            "ShelvingState/CurrentState": _text(shelving),
            "ShelvingState/CurrentState/Id": standard(f"ShelvedStateMachineType_{shelving}"),
            "ShelvingState/UnshelveTime": unshelve_ms(status, event.plant_time_s),
        }
        for name, holds, yes, no in (
            ("EnabledState", status.enabled, "Enabled", "Disabled"),
            ("ActiveState", status.active, "Active", "Inactive"),
            ("AckedState", status.acknowledged, "Acknowledged", "Unacknowledged"),
            ("SuppressedState", status.suppressed, "Suppressed", "Unsuppressed"),
        ):
            fields |= {name: _text(yes if holds else no), f"{name}/Id": holds}
        fields["ActiveState/EffectiveDisplayName"] = fields["ActiveState"]
        # An alarm that release 0.1.0 saved has no onset.
        onset = from_us(status.onset_us) if status.onset_us else moment
        cleared = from_us(status.cleared_us) if status.cleared_us else moment
        fields["ActiveState/TransitionTime"] = onset if status.active else cleared
        fields |= {
            "OnsetTime": onset,
            "OnsetPlantTime": float(status.onset_s if status.onset_us else event.plant_time_s),
        }
        if not ALARM_TYPES[alarm.kind].startswith("Exclusive"):
            return fields | {"NormalState": ua.NodeId()}
        upper = "HighHigh" if alarm.kind == AlarmKind.HIGH_HIGH else "High"
        crossed = ("Low" if status.below else upper) if status.active else None
        limits = {f"{upper}Limit": alarm.high, "LowLimit": alarm.low}
        return (
            fields
            | {name: float(limit) for name, limit in limits.items() if math.isfinite(limit)}
            | ({"SetpointNode": own(alarm.reference)} if alarm.reference else {})
            | {
                "LimitState/CurrentState": _text(crossed),
                "LimitState/CurrentState/Id": standard(
                    f"ExclusiveLimitStateMachineType_{crossed}" if crossed else "Null"
                ),
            }
        )


def unshelve_ms(status: Status, time_s: float) -> float:
    return max((status.shelved_until_s or 0.0) - time_s, 0.0) * 1000
