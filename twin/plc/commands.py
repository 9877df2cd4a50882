"""What a write or an operator's command does to the PLC, and the modes in which it is refused."""

import numpy as np

from twin.compiled import Array
from twin.description.flowsheet import Loop
from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.library.blocks.pid import closed_mode
from twin.simulation.state import STATE, LoopState, loop_state
from twin.tags.declarations import Mode, SupervisorMode, Tag, User

_INVITATION = (SupervisorMode.ADVISORY, SupervisorMode.SUPERVISED)


def check_mode(values: Array, plant: Plant, tag: Tag, user: User) -> None:
    if reason := _wrong_mode(values, plant, tag, user):
        raise Refused(Refusal.WRONG_MODE, f"{tag.name} cannot be written: {reason}.")


def _wrong_mode(values: Array, plant: Plant, tag: Tag, user: User) -> str | None:
    state, sheet, item = STATE.view(values), plant.flowsheet, tag.name.partition(".")[2]
    if user == User.SUPERVISOR and state.supervisor_mode == SupervisorMode.ADVISORY:
        return "Supervisor.Mode is advisory"
    loop, takes_valve = sheet.loops.get(tag.module), item in ("MODE", "OP")
    if state.tripped and (user == User.SUPERVISOR or (takes_valve and loop and loop.protected)):
        return "the plant is tripped; reset it first"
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


def reset(values: Array) -> None:
    """Clear the latch. The loops stay in MAN with safe outputs until the operator starts up."""
    state = STATE.view(values)
    state.tripped, state.first_out = False, 0.0
    state.overrides += 1


def start_up(values: Array, plant: Plant) -> None:
    """Close the loops that a trip or an outside controller opens, and ramp them gently to the design point."""
    state, sheet = STATE.view(values), plant.flowsheet
    if state.tripped:
        raise Refused(Refusal.WRONG_MODE, "The plant is tripped. Reset it first.")
    if state.outside.active:
        raise Refused(Refusal.WRONG_MODE, "An outside controller has the valves. Switch Controller.Enabled off first.")
    names = (*sheet.controller_loops, *(name for name, loop in sheet.loops.items() if loop.protected))
    wanted: dict[str, float] = {}
    for loop in sheet.with_masters(names):
        if not loop.is_hand_station:
            if values[plant.index[f"sensor.{loop.name}.failed"]]:
                raise Refused(Refusal.WRONG_MODE, f"{loop.name}.PV is Bad, so its loop cannot be closed.")
            wanted[f"{loop.field}.mode"] = closed_mode(loop)
            wanted |= {f"{loop.field}.{item}": loop.setpoint for item in ("sp", "target") if not loop.master}
    places = [plant.index[field] for field in wanted]
    if values[places].tolist() != [*wanted.values()]:
        values[places] = [*wanted.values()]
        state.starting = True
        state.overrides += 1
