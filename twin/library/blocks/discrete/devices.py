"""On/off valves, motors and switches, with their feedback and the ways in which they can fail."""

from twin.description.expressions import Expr, Operand, clamp, field, most, number, where
from twin.description.flowsheet import Flowsheet, trip_field
from twin.description.logic import Device, Switch
from twin.library.blocks.registers import Registers

AIR_LOST, POWER_LOST = "utility.instrument_air.loss", "utility.power.loss"
VALVE_FIELDS = ("fail_open", "fail_shut", "leak", "slow_stroke")
FIELDS = (
    "cmd",  # from an operator or a sequence
    "permitted",
    "waited_s",  # for the permissive
    "driven",  # the output to the field, after the permissive and the safety system
    "position",  # from 0 to 1: a valve's travel, or a motor's speed
    "share",  # of the full flow or speed, which the process gets
    "disagreed_s",  # how long the feedback has differed from the output
    "fault",
    *("stuck", "wrong_feedback", "freeze", "broken_wire"),
)
MOTOR_FIELDS = ("running", "motor_trip")
SWITCH_FIELDS = ("cmd", "contact", "stuck", "wrong_feedback", "broken_wire")
# A discrete input has an instrument's fields for forces.
SIGNAL_FIELDS = ("reading", "forced", "unforced", "failed", "failure_masked")

_AT_END = 0.02  # a limit switch makes this near to the end of travel
_FEEDBACK_GRACE_S = 2.0
_LONGEST_WAIT_S = 60.0  # after this a command lapses, so that it cannot act when nobody expects it


def signal_field(tag: str) -> str:
    return f"signal.{tag}"


def feedback(name: str, is_valve: bool) -> dict[str, Expr]:
    """A device's discrete inputs, each with what it would read if it were healthy."""
    if not is_valve:
        return {f"{name}.Running": field(f"device.{name}.running")}
    position = field(f"device.{name}.position")
    return {f"{name}.ZSO": position >= 1 - _AT_END, f"{name}.ZSC": position <= _AT_END}


def fields(sheet: Flowsheet) -> list[str]:
    names, signals = [AIR_LOST, POWER_LOST], [f"{name}.PV" for name in sheet.logic.switches]
    for each in sheet.logic.devices.values():
        names += [f"{each.field}.{item}" for item in (*FIELDS, *(VALVE_FIELDS if each.is_valve else MOTOR_FIELDS))]
        signals += feedback(each.name, each.is_valve)
    names += [f"{each.field}.{item}" for each in sheet.logic.switches.values() for item in SWITCH_FIELDS]
    return names + [f"{signal_field(tag)}.{item}" for tag in signals for item in SIGNAL_FIELDS]


def move(registers: Registers, device: Device, action: str | None, step_s: float) -> None:
    """`action` is what a trip does to it. A trip overwrites the command, so that a reset restarts nothing."""
    own = registers.block(device.field)
    tripped = registers[trip_field(device.name)] if action else number(0)
    if not device.is_valve:
        own.cmd = where(own.fault, 0, own.cmd)  # nor does a motor restart by itself when its power is back
    own.cmd = where(own.waited_s > _LONGEST_WAIT_S, 0, own.cmd) if device.permissive_text else own.cmd
    own.cmd = where(tripped, action in ("open", "start"), own.cmd)
    own.driven = own.cmd & (own.driven | own.permitted | tripped)
    before, pace = own.position, number(step_s)
    if device.is_valve:
        unpowered = {"shut": 0, "open": 1, "in_place": before}[device.fails]
        aim = where(registers[AIR_LOST] | own.broken_wire, unpowered, own.driven)
        aim = where(own.stuck, before, where(own.fail_open, 1, where(own.fail_shut, 0, aim)))
        pace = step_s / most(own.slow_stroke, 1)
    else:
        # A stuck motor's contactor has welded, so only its overload or a loss of power stops it.
        contactor = where(own.stuck, own.running, own.driven & ~own.broken_wire)
        aim = own.running = contactor & ~own.motor_trip & ~registers[POWER_LOST]
    own.position = clamp(aim, before - pace / max(device.down_s, 1e-9), before + pace / max(device.up_s, 1e-9))
    own.share = _share(registers, device, (before + own.position) / 2)


def _share(registers: Registers, device: Device, position: Expr) -> Expr:
    return most(position, registers[f"{device.field}.leak"] * 0.01) if device.is_valve else position


def read(registers: Registers, device: Device, step_s: float) -> None:
    """Take its feedback, and raise its fault if that has not followed the output in good time."""
    own, now = registers.block(device.field), registers.now()
    own.share = _share(registers, device, own.position)
    shown = [
        _take(registers, tag, where(own.wrong_feedback, ~now(true), now(true)), own.freeze)
        for tag, true in feedback(device.name, device.is_valve).items()
    ]
    on, off = shown if device.is_valve else (shown[0], ~shown[0])
    agrees = where(own.driven, on & ~off, off & ~on)
    own.disagreed_s = where(agrees, 0, own.disagreed_s + step_s)
    # A valve that is turned back at the end of its stroke needs both times.
    own.fault = own.disagreed_s > _FEEDBACK_GRACE_S + (device.up_s + device.down_s) * device.is_valve
    if device.permissive_text:
        own.waited_s = where(own.cmd & ~own.driven, own.waited_s + step_s, 0)
        own.fault |= own.waited_s > _LONGEST_WAIT_S
    if not device.is_valve:
        own.fault |= own.motor_trip | registers[POWER_LOST]


def read_switch(registers: Registers, switch: Switch) -> None:
    own, actuated = registers.block(switch.field), registers.now()(switch.actuated)
    sensed = where(own.broken_wire, switch.normally_closed, where(own.wrong_feedback, ~actuated, ~~actuated))
    own.contact = _contact(switch, _take(registers, f"{switch.name}.PV", sensed, own.stuck & ~own.broken_wire))


def _contact(switch: Switch, reading: Expr) -> Expr:
    return ~reading if switch.normally_closed else reading


def _take(registers: Registers, tag: str, value: Operand, frozen: Expr) -> Expr:
    signal = registers.block(signal_field(tag))
    signal.unforced = where(frozen, signal.unforced, value)
    signal.reading = where(signal.forced, signal.reading, signal.unforced)
    return registers[f"{signal_field(tag)}.reading"]


def at_rest(sheet: Flowsheet) -> dict[str, Expr]:
    """Each device is where its command puts it."""
    rest, signals = dict[str, Expr](), dict[str, Expr]()
    for each in sheet.logic.devices.values():
        items = ("driven", "position", "share", *["running"] * (not each.is_valve))
        rest |= {f"{each.field}.{item}": field(f"{each.field}.cmd") for item in items}
        rest[f"{each.field}.permitted"] = each.permissive
        signals |= feedback(each.name, each.is_valve)
    for switch in sheet.logic.switches.values():
        signals[f"{switch.name}.PV"] = ~~switch.actuated
        rest[f"{switch.field}.contact"] = _contact(switch, ~~switch.actuated)
    return rest | {f"{signal_field(tag)}.{item}": signals[tag] for tag in signals for item in ("reading", "unforced")}
