"""What a write does to the PLC, and the modes in which it is refused."""

import numpy as np

from twin.compiled import Array
from twin.description.flowsheet import Loop, trip_field
from twin.description.logic import Device
from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.simulation.state import STATE, LoopState, loop_state
from twin.tags.declarations import Mode, SupervisorMode, Tag, User

_INVITATION = (SupervisorMode.ADVISORY, SupervisorMode.SUPERVISED)


def check_mode(values: Array, plant: Plant, tag: Tag, value: float, user: User) -> None:
    if reason := _wrong_mode(values, plant, tag, value, user):
        raise Refused(Refusal.WRONG_MODE, f"{tag.name} cannot be written: {reason}.")


def _wrong_mode(values: Array, plant: Plant, tag: Tag, value: float, user: User) -> str | None:
    state, sheet, item = STATE.view(values), plant.flowsheet, tag.name.partition(".")[2]
    if user == User.SUPERVISOR and state.supervisor_mode == SupervisorMode.ADVISORY:
        return "Supervisor.Mode is advisory"
    loop, takes_valve = sheet.loops.get(tag.module), item in ("MODE", "OP")
    if (state.tripped and user == User.SUPERVISOR) or (takes_valve and loop and is_held(values, plant, loop)):
        return "the plant is tripped; reset it first"
    if item == "CMD" and (device := sheet.logic.devices.get(tag.module)):
        return _device_refuses(values, plant, device, value)
    if user == User.SUPERVISOR and state.outside.active:
        return "an outside controller has the valves"
    if loop is None:
        return None
    block = loop_state(values, plant.index, loop.name)
    if item == "OP" and block.forced:
        return "it is forced"
    if takes_valve and state.outside.active and loop in sheet.with_masters(sheet.controller_loops):
        return "an outside controller has the valves; switch Controller.Enabled off first"
    mode = Mode(int(block.mode)).name
    if item == "OP" and block.mode != Mode.MAN:
        return f"{tag.module} is in {mode}; put it in MAN first"
    if item == "OP" and loop.slave and loop_state(values, plant.index, loop.slave).mode != Mode.CAS:
        return f"it tracks {loop.slave} until that is in CAS"
    if item == "SP" and block.mode != Mode.AUTO and (loop.master or user == User.SUPERVISOR):
        return f"{tag.module} is in {mode}; put it in AUTO first"
    return None


def is_held(values: Array, plant: Plant, loop: Loop) -> bool:
    """Whether a trip keeps this loop open."""
    return loop.protected and bool(values[plant.index[loop.trip_field]])


def _device_refuses(values: Array, plant: Plant, device: Device, command: float) -> str | None:
    """A command that could not act now is refused, so that it cannot act later, when nobody expects it."""

    def flag(item: str) -> bool:
        return bool(values[plant.index[f"{device.field}.{item}"]])

    action = plant.flowsheet.logic.effects.get(device.name)
    if action and values[plant.index[trip_field(device.name)]]:
        return None if command == (action in ("open", "start")) else "a trip holds it; reset that first"
    if not command or flag("cmd"):
        return None
    if not device.is_valve and flag("fault"):
        return "it has a fault"
    return None if flag("permitted") else f"its permissive does not hold: {device.permissive_text}"


def unchanged(standing: float, written: float) -> bool:
    """Many clients hold a value in 32 bits, and write it back as they hold it."""
    return bool(np.float32(standing) == np.float32(written))


def store(values: Array, plant: Plant, tag: Tag, value: float, user: User) -> None:
    """Apply a write that has passed every check. Many SCADAs rewrite their values each cycle, which changes nothing."""
    place, loop = plant.table.place(tag.name), plant.flowsheet.loops.get(tag.module)
    block, item = loop and loop_state(values, plant.index, loop.name), tag.name.partition(".")[2]
    # An operator who writes zero over the supervisor's zero means it to stay there, so that still sets the target.
    holds_shut = block and item == "SP" and value == 0 != block.target
    if user != User.SUPERVISOR and unchanged(values[place], value) and not holds_shut:
        return
    if loop and block and item in ("KC", "TD"):
        _retune(block, loop, value if item == "KC" else block.kc, value if item == "TD" else block.td)
    if block and item == "MODE" and value == Mode.MAN:
        block.tracking = True
    # Going from advisory to supervised is how an operator takes advice up, so it must not cancel that advice.
    invites = tag.name == "Supervisor.Mode" and (values[place], value) == _INVITATION
    values[place] = value
    if user != User.SUPERVISOR and not invites:
        STATE.view(values).overrides += 1
        if block and item == "SP":
            block.target = value


def _retune(block: LoopState, loop: Loop, kc: float, td: float) -> None:
    """Change gain and derivative time without a bump: the reset term takes up the difference."""
    error = block.filtered_pv - block.wsp
    # The rate was filtered for the old TD. Under a longer one its noise would stay in the reset term.
    rate = block.pv_rate if td == block.td else 0.0
    difference = block.kc * (error + block.td * block.pv_rate) - kc * (error + td * rate)
    block.reset += difference if loop.direct else -difference
    block.kc, block.td, block.pv_rate = kc, td, rate
