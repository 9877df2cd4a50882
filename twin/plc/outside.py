"""The transfer of the valves between the built-in loops and an outside controller. The loops wait in MAN."""

from collections.abc import Mapping

from twin.compiled import Array
from twin.description.expressions import evaluate, fields_in, number
from twin.description.flowsheet import Loop
from twin.description.plant import Plant
from twin.library.blocks.pid import closed_mode
from twin.library.blocks.valve import characteristic
from twin.simulation.state import STATE, LoopState, loop_state
from twin.tags.declarations import Mode

# A valve this near to a stop, in % of travel, is at it.
_AT_STOP = 2.0
# A feed valve that passes less than this share of the setpoint was throttled on purpose.
_THROTTLED = 0.9


def _loops(values: Array, plant: Plant) -> list[tuple[Loop, LoopState]]:
    sheet = plant.flowsheet
    return [(loop, loop_state(values, plant.index, loop.name)) for loop in sheet.with_masters(sheet.controller_loops)]


def objection(values: Array, plant: Plant) -> str | None:
    """Why an outside controller cannot take over now. After a trip, only the operator's start-up lets it back."""
    state = STATE.view(values)
    if not state.outside.enabled:
        return "Controller.Enabled is off"
    if state.tripped:
        return "the plant is tripped"
    if any(block.mode != closed_mode(loop) for loop, block in _loops(values, plant)):
        return "the built-in loops are not all closed; call Startup.Begin"
    return None


def take_over(values: Array, plant: Plant) -> None:
    for _, block in _loops(values, plant):
        block.mode, block.tracking = Mode.MAN, True
    state = STATE.view(values)
    state.outside.active, state.starting = True, False
    state.overrides += 1


def shed(values: Array, plant: Plant) -> None:
    """The plant may have been left far from its setpoints, so the way back is the start-up ramp."""
    for loop, block in _loops(values, plant):
        block.mode = closed_mode(loop)
    state = STATE.view(values)
    state.outside.active, state.starting = False, True


def hand_back(values: Array, plant: Plant, last_commands: Mapping[str, float]) -> str:
    """Shed, without undoing a cut in anything that a trip would shut. Returns what is left for a person to undo.

    `last_commands` are by output tag, and count even if no scan applied them.
    """
    shed(values, plant)
    sheet, left = plant.flowsheet, list[str]()
    valves = [(sheet.valves[loop.valve], loop, block) for loop, block in _loops(values, plant) if loop.valve]
    shut = []
    for valve, loop, block in (each for each in valves if each[0].on_trip == "close"):
        opening, what = min(block.op, last_commands.get(f"{loop.name}.OP", 100.0)), _fluid(valve.name)
        flow = None if loop.is_hand_station else _flow_at(plant, loop, opening)
        if opening > _AT_STOP and (flow is None or flow >= _THROTTLED * block.sp):
            continue
        block.op = block.op if block.forced else opening
        if opening > _AT_STOP and flow is not None:
            block.mode, block.sp, block.target = Mode.AUTO, flow, flow
            setpoint = f"{loop.name}.SP is {flow:g} {sheet.instruments[loop.name].unit}"
            left.append(f"It had cut the {what}, so {setpoint} until an operator raises it.")
        else:
            block.mode = Mode.MAN
            shut.append(what)
    opened = [each for each in valves if shut and each[0].on_trip == "open" and each[2].op >= 100 - _AT_STOP]
    for _, _, block in opened:
        block.mode = Mode.MAN
    if shut:
        also = "".join(f" and opened the {_fluid(valve.name)}" for valve, _, _ in opened)
        stays = "stay so" if opened or shut[1:] else "stays shut"
        left.append(
            f"It had shut the {' and the '.join(shut)}{also}, which {stays} until an operator calls Startup.Begin."
        )
    return " ".join(left)


def _fluid(valve: str) -> str:
    return valve.removesuffix("_valve").replace("_", " ") if valve.endswith("_valve") else f"valve {valve}"


def _flow_at(plant: Plant, loop: Loop, opening: float) -> float | None:
    """What the loop would read at this opening, if it measures its own valve's flow."""
    instrument, valve = plant.flowsheet.instruments[loop.name], plant.flowsheet.valves[loop.valve or ""]
    if fields_in(instrument.measures) != [f"{valve.field}.opening"]:
        return None
    passed = {f"{valve.field}.opening": characteristic(valve, number(opening)).constant}
    return max(float(f"{evaluate(instrument.true_value, passed):.3g}"), loop.sp_low)
