"""The tags, alarms and fault targets of a plant's discrete equipment, transmitters, matrix and sequences."""

from typing import Any

from twin.description.entries import Entry, Scope
from twin.description.flowsheet import Flowsheet, trip_field
from twin.description.logic import Device, Sequence, Switch
from twin.library.blocks.discrete import matrix
from twin.library.blocks.discrete.devices import AIR_LOST, POWER_LOST, signal_field
from twin.tags.alarms import Alarm, AlarmKind, Priority, bad_input, on_flag
from twin.tags.declarations import (
    MOTOR_FAULTS,
    ON_OFF_VALVE_FAULTS,
    OPERATORS,
    SWITCH_FAULTS,
    TRUTH_READERS,
    UTILITY_FAULTS,
    FaultTarget,
    Kind,
    Tag,
    User,
)
from twin.tags.logic import (
    HORIZON_S,
    NOT_YET,
    SAFETY_PLC,
    CauseRow,
    DeviceRow,
    HeldBy,
    LogicRows,
    SequenceRow,
    SequenceState,
)

_DEVIATION_SHARE = 0.03  # of their range, by which redundant transmitters may differ
_DEVIATION_DELAY_S = 10.0


class LogicTags:
    """`tags` and `targets` each come with their area. What belongs to no unit is in `home`, the first area."""

    def __init__(self, file: Entry, sheet: Flowsheet, constants: Scope, home: str) -> None:
        self._sheet, self._area, logic = sheet, home, sheet.logic
        self.tags: list[tuple[str, Tag]] = []
        self.targets: list[tuple[str, FaultTarget]] = []
        self.alarms: list[Alarm] = []
        self.modules: dict[str, str] = {}
        for each in sheet.sensors.values():
            if each.failure_ma:
                self._area = each.area
                self._add(f"{each.name}.mA", "The loop's current", f"{each.field}.current", Kind.ANALOG, "mA", high=22)
        for entry in file["transmitters"]:
            self._group(entry, constants)
        for device in logic.devices.values():
            self._device(device)
        for switch in logic.switches.values():
            self._switch(switch)
        self._area = home
        if logic.has_matrix:
            self._matrix()
        stated = [sequence for sequence in logic.sequences.values() if sequence.stated]
        for sequence in stated:
            self._sequence(sequence)
        devices = [
            DeviceRow(x.name, x.kind, x.description, x.area, x.fails, x.permissive_text) for x in logic.devices.values()
        ]
        devices += [
            DeviceRow(x.name, "hand switch" if x.by_hand else "switch", x.description, x.area)
            for x in logic.switches.values()
        ]
        sequences = (SequenceRow(x.name, x.description, tuple(step.row for step in x.steps)) for x in stated)
        self.rows = LogicRows(logic.has_matrix, logic.rows, tuple(devices), logic.groups, tuple(sequences))

    def _add(
        self, name: str, text: str, field: str | None, kind: Kind = Kind.FLAG, unit: str = "", **more: Any
    ) -> None:
        more |= {"readers": TRUTH_READERS} if name.startswith("Truth.") else {}
        self.tags.append((self._area, Tag(name, text, field, kind, unit, **more)))

    def _add_state(self, name: str, text: str, field: str, states: tuple[str, ...], **more: Any) -> None:
        self._add(name, text, field, Kind.STATE, high=len(states) - 1, states=states, **more)

    def _add_input(self, name: str, text: str) -> None:
        self._add(name, text, f"{signal_field(name)}.reading")

    def _group(self, entry: Entry, constants: Scope) -> None:
        group, members = entry.key, [self._sheet.transmitters[name] for name in self._sheet.logic.groups[entry.key]]
        priority, first = Priority[(entry["priority"].text or "high").upper()], members[0]
        self.alarms += [bad_input(each.tag, each.description, priority) for each in members]
        if not members[1:]:
            return
        self._area, span, tag = first.area, first.high - first.low, f"{group}.Spread"
        self.modules[group] = subject = first.description.removesuffix(f", 1 of {len(members)}")
        text = f"{subject}: the highest Good reading less the lowest"
        self._add(tag, text, f"group.{group}.spread", Kind.ANALOG, first.unit, high=span)
        limit = constants.shown(entry["deviation"], first.unit, _DEVIATION_SHARE * span, difference=True)
        message = f"{subject}: the transmitters disagree, so the trip may be blind. Compare them with another reading."
        self.alarms.append(
            Alarm(
                f"{group}.DEV",
                AlarmKind.HIGH,
                tag,
                message,
                priority,
                high=limit,
                deadband=limit / 10,
                on_delay_s=_DEVIATION_DELAY_S,
            )
        )

    def _device(self, device: Device) -> None:
        name, own, text = device.name, device.field, device.description
        self._area, self.modules[name] = device.area, text
        states = ("shut", "open") if device.is_valve else ("stop", "run")
        self._add_state(f"{name}.CMD", f"{text}: command", f"{own}.cmd", states, writers=OPERATORS)
        if device.is_valve:
            self._add_input(f"{name}.ZSO", f"{text}: the limit switch at open")
            self._add_input(f"{name}.ZSC", f"{text}: the limit switch at shut")
        else:
            self._add_input(f"{name}.Running", f"{text}: run feedback")
        self._add(f"{name}.Fault", f"{text}: it does not follow its command", f"{own}.fault")
        if device.permissive_text:
            self._add(f"{name}.Permissive", f"{text}: it may {states[1]}", f"{own}.permitted")
        what = "travel" if device.is_valve else "speed"
        self._add(f"Truth.{name}", f"True {what} of {name}, from 0 to 1", f"{own}.position", Kind.ANALOG)
        message = f"{text} has failed, or does not follow its command. Check it in the field."
        self.alarms.append(Alarm(f"{name}.FAIL", AlarmKind.SYSTEM, f"{name}.Fault", message, Priority.HIGH, high=0.5))
        kinds = ON_OFF_VALVE_FAULTS if device.is_valve else MOTOR_FAULTS
        self.targets.append((device.area, FaultTarget(name, kinds, own, description=text)))

    def _switch(self, switch: Switch) -> None:
        name, own, text = switch.name, switch.field, switch.description
        self._area, self.modules[name] = switch.area, text
        if switch.by_hand:
            self._add_state(f"{name}.CMD", f"{text}: button", f"{own}.cmd", ("released", "pressed"), writers=OPERATORS)
        self._add_input(f"{name}.PV", f"{text}: it reads as actuated")
        self._add(f"{name}.Contact", f"{text}: its circuit is closed", f"{own}.contact")
        self.targets.append((switch.area, FaultTarget(name, SWITCH_FAULTS, own, description=text)))

    def _matrix(self) -> None:
        logic = self._sheet.logic
        for row in logic.rows:
            self._cause(row)
        self.modules[SAFETY_PLC] = "Your own PLC as the safety system"
        self._add(f"{SAFETY_PLC}.Active", "An outside PLC is the safety system", matrix.OUTSIDE)
        self._add(f"{SAFETY_PLC}.Reset", "The reset button, which SIS.Reset presses for a second", matrix.RESET)
        for name, action in logic.effects.items():
            text = f"Its output to {name}: true is energised, and false makes it {action}"
            self._add(f"{SAFETY_PLC}.{name}", text, None, writers=frozenset({User.CONTROLLER}))
        valves = [each for each in logic.devices.values() if each.is_valve]
        for field, users, text in (
            (AIR_LOST, [*valves, *logic.fail_positions], "The air that moves the valves"),
            (POWER_LOST, logic.devices.keys() - {each.name for each in valves}, "The motors' power"),
        ):
            block = field.rpartition(".")[0]
            if users:
                target = FaultTarget(block.partition(".")[2], UTILITY_FAULTS, block, description=text)
                self.targets.append((self._area, target))
        home = self._area
        for name in logic.effects:
            element = logic.devices.get(name) or self._sheet.valves[name]
            self._area = element.area
            self._add(f"{name}.Tripped", f"{element.description}: the safety system holds it", trip_field(name))
        self._area = home

    def _cause(self, row: CauseRow) -> None:
        name, own, text = row.module, row.field, f"The cause '{row.name}'"
        self.modules[name] = text
        self._add(f"{name}.Active", f"{text} stands", f"{own}.active")
        self._add(f"{name}.Tripped", f"{text} has tripped", f"{own}.tripped")
        if row.bypass_s:
            self._add(f"{name}.Bypassed", f"{text} is bypassed", f"{own}.bypassed")
            left = f"{text}: the time until its bypass ends"
            self._add(f"{name}.BypassLeft", left, f"{own}.bypass_s", Kind.ANALOG, "s", high=row.bypass_s)
            message = f"The trip on {row.name} is bypassed. Watch for it yourself, and end the bypass when done."
            self.alarms.append(on_flag(f"{name}.BYPASS", f"{name}.Bypassed", message, Priority.MEDIUM))
        times = {
            "CrossedAt": ("crossed_at", "when its limit was truly crossed"),
            "ActedAt": ("acted_at", "when all of its outputs had tripped"),
            "SafeAt": ("safe_at", "when all of its elements had arrived"),
        }
        if row.hazard:
            times["HazardAt"] = "hazard_at", "when its hazard came about"
            times["Allowed"] = "allowed_s", f"from the crossing to the hazard had nothing acted, up to {HORIZON_S} s"
        for item, (field, words) in times.items():
            words = f"{text}: {words}; {NOT_YET:g} until then"
            self._add(f"Truth.{name}_{item}", words, f"{own}.{field}", Kind.ANALOG, "s", low=NOT_YET, high=1e9)

    def _sequence(self, sequence: Sequence) -> None:
        name, own = sequence.name, sequence.field
        self.modules[name] = sequence.description
        self._add_state(f"{name}.State", f"{name}: state", f"{own}.state", tuple(x.name.lower() for x in SequenceState))
        steps = ("none", *(step.row.name for step in sequence.steps))
        self._add_state(f"{name}.Step", f"{name}: the step that it is in", f"{own}.step", steps)
        self._add(f"{name}.StepTime", f"{name}: time run in this step", f"{own}.time_s", Kind.ANALOG, "s", high=1e7)
        reasons = tuple(reason.name.lower().replace("_", " ") for reason in HeldBy)
        self._add_state(f"{name}.HeldBy", f"{name}: what put it on hold", f"{own}.held_by", reasons)
        message = f"The sequence {name} has put itself on hold. See {name}.HeldBy, then resume or abort it."
        # An operator's hold is no news, and a trip has an alarm of its own.
        self.alarms.append(
            Alarm(
                f"{name}.HELD",
                AlarmKind.SYSTEM,
                f"{name}.HeldBy",
                message,
                Priority.MEDIUM,
                high=HeldBy.TRIP + 0.5,
                off_delay_s=0,
            )
        )
