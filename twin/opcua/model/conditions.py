"""Each alarm as a Condition object, whose variables mirror its latest event."""

from collections import deque
from functools import partial

from asyncua import ua

from twin.errors import StatusError
from twin.history.records import Event, alarm_event
from twin.opcua.model.events import ALARM_TYPES, CONDITION_ID, OWN_FIELDS, Notice, Notices, condition_id, unshelve_ms
from twin.opcua.model.signals import Signal
from twin.opcua.model.space import Space, own, variable
from twin.opcua.wire import standard
from twin.plc.alarms import Alarms, Change
from twin.tags.alarms import Alarm
from twin.tags.declarations import OPERATORS

# By the standard's node: the command and the types of its arguments.
METHODS = {
    "AcknowledgeableConditionType_Acknowledge": ("Acknowledge", ("ByteString", "LocalizedText")),
    "ConditionType_AddComment": ("AddComment", ("ByteString", "LocalizedText")),
    "ConditionType_Enable": ("Enable", ()),
    "ConditionType_Disable": ("Disable", ()),
    "ShelvedStateMachineType_TimedShelve": ("TimedShelve", ("Double",)),
    "ShelvedStateMachineType_OneShotShelve": ("OneShotShelve", ()),
    "ShelvedStateMachineType_Unshelve": ("Unshelve", ()),
}
_MACHINES = {"ShelvingState": "ShelvedStateMachineType", "LimitState": "ExclusiveLimitStateMachineType"}
_COMPONENTS = {
    **dict.fromkeys(("EnabledState", "ActiveState", "AckedState", "SuppressedState"), "TwoStateVariableType"),
    **dict.fromkeys(("Quality", "LastSeverity", "Comment"), "ConditionVariableType"),
    "CurrentState": "FiniteStateVariableType",
}
_DATA_TYPES = {
    **dict.fromkeys(("Time", "ReceiveTime", "SourceTimestamp", "TransitionTime"), "UtcTime"),
    **dict.fromkeys(("MaxTimeShelved", "OnDelay", "OffDelay", "UnshelveTime"), "Duration"),
}


class Conditions:
    """`owners` names the alarm behind each object and method. A call may name the object's method or its type's."""

    def __init__(self, space: Space, alarms: Alarms, notices: Notices, time_us: int) -> None:
        self._space, self._alarms, self._notices = space, alarms, notices
        self.owners: dict[ua.NodeId, str] = {}
        self.commands = {standard(node): command for node, command in METHODS.items()}
        self._latest: dict[str, Notice] = {}
        self._current_ids: dict[str, deque[bytes]] = {name: deque(maxlen=100) for name in alarms.declared}
        self._signals: dict[str, dict[str, Signal]] = {}
        space.callers |= dict.fromkeys(self.commands, OPERATORS)
        for position, (name, alarm) in enumerate(alarms.declared.items()):
            status = alarms.status(name)
            event = alarm_event(time_us - position, Change(alarm, status, status, alarms.time_s))
            self._add(alarm, notices.of(event))
            self.update(event)

    def update(self, event: Event) -> Notice:
        notice = self._latest[event.source] = self._notices.of(event)
        if event.details["annunciated"]:
            self._current_ids[event.source].clear()
        self._current_ids[event.source].append(notice.value("EventId"))
        for path, signal in self._signals[event.source].items():
            signal.set(notice.fields[path], 0, event.time_us)
        return notice

    def retained(self) -> list[Notice]:
        return [notice for notice in self._latest.values() if notice.value("Retain")]

    def check_event(self, alarm: str, event_id: bytes) -> None:
        """An operator must not acknowledge an occurrence that they have not seen."""
        if event_id not in self._current_ids[alarm]:
            raise StatusError("BadEventIdUnknown", f"That event is not of the present occurrence of {alarm}.")

    def _add(self, alarm: Alarm, notice: Notice) -> None:
        space, root = self._space, str(condition_id(alarm.name).Identifier)
        kind = ALARM_TYPES[alarm.kind]
        node = space.add(own(alarm.module), "HasComponent", root, ua.ObjectAttributes(), kind, alarm.message)
        space.link(own(alarm.module), "HasCondition", node)
        self._signals[alarm.name] = {}
        for name, definition in _MACHINES.items():
            if f"{name}/CurrentState" in notice.fields:
                space.add(node, "HasComponent", f"{root}.{name}", ua.ObjectAttributes(), definition, label=name)
        for path, value in notice.fields.items():
            if path in (CONDITION_ID, *OWN_FIELDS):
                continue
            name = f"{root}.{path.replace('/', '.')}"
            parent, _, label = name.rpartition(".")
            reference = "HasComponent" if label in _COMPONENTS else "HasProperty"
            attributes = variable(value, _DATA_TYPES.get(label, ""))
            child = space.add(
                own(parent), reference, name, attributes, _COMPONENTS.get(label, "PropertyType"), "", label
            )
            if label == "UnshelveTime":
                space.compute(child, partial(self._time_left, alarm.name))
            else:
                space.signals[child] = self._signals[alarm.name][path] = Signal(value)
        shelving = own(f"{root}.ShelvingState")
        self.owners |= {node: alarm.name, shelving: alarm.name}
        for declared, command in METHODS.items():
            self._add_method(shelving if declared.startswith("Shelved") else node, declared, command)

    def _add_method(self, owner: ua.NodeId, declared: str, command: tuple[str, tuple[str, ...]]) -> None:
        space, label = self._space, command[0]
        description = space.attribute(standard(declared), ua.AttributeIds.Description)
        name, text = f"{owner.Identifier}.{label}", (description and description.Text) or ""
        node = space.add(owner, "HasComponent", name, ua.MethodAttributes(), None, text, label)
        self.commands[node], self.owners[node], space.callers[node] = command, self.owners[owner], OPERATORS
        if command[1]:
            arguments = space.attribute(standard(f"{declared}_InputArguments"), ua.AttributeIds.Value)
            space.add_property(node, "InputArguments", ua.Variant(arguments), "Argument")

    def _time_left(self, alarm: str) -> ua.Variant:
        return ua.Variant(unshelve_ms(self._alarms.status(alarm), self._alarms.time_s))
