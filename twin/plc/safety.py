"""What an operator, or the user's safety PLC, does to the safety system: trip, reset, bypass and drive its outputs."""

from collections.abc import Mapping

from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.library.blocks.discrete import matrix
from twin.plc.blocks import between_scans
from twin.simulation.state import STATE
from twin.tags.declarations import Cause

RESET_PULSE_S = 1.0


def is_outside(values: Array, plant: Plant) -> bool:
    """Whether the user's PLC is the safety system."""
    return plant.flowsheet.logic.has_matrix and bool(values[plant.index[matrix.OUTSIDE]])


def set_outside(values: Array, plant: Plant, outside: bool) -> None:
    """Our own interlock takes over what the user's PLC had tripped, so that no change of hands resets it."""
    if not plant.flowsheet.logic.has_matrix:
        return
    if is_outside(values, plant) and not outside and STATE.view(values).tripped:
        values[plant.index[matrix.GENERAL]] = True
    values[plant.index[matrix.OUTSIDE]] = outside


def drive(values: Array, plant: Plant, outputs: Mapping[str, float]) -> None:
    """The outputs of the user's PLC, by element. True is energised. They act with the next scan."""
    for element, energised in outputs.items():
        values[plant.index[matrix.energised_field(element)]] = bool(energised)


def trip(values: Array, plant: Plant, cause: Cause) -> None:
    """Latch at once, so that it holds in a paused plant too. Every element goes safe with the next scan."""
    state = STATE.view(values)
    if cause == Cause.HEARTBEAT_LOST and is_outside(values, plant):
        return  # our interlock is only recording, so losing it is no reason to trip
    if not state.tripped:
        state.tripped, state.first_out, state.trip_time_s = True, float(cause), state.time_s
    if plant.flowsheet.logic.has_matrix and not values[plant.index[matrix.GENERAL]]:
        with between_scans(values, plant) as registers:
            registers[matrix.GENERAL] = 1
            matrix.drive(registers, plant.flowsheet)


def reset(values: Array, plant: Plant, demand: int) -> None:
    """Clear each latch whose cause is not in `demand`. The loops stay in MAN and the equipment stays safe.

    With the user's PLC as the safety system, this presses its reset button, and what follows is for it to decide.
    """
    state, sheet, outside = STATE.view(values), plant.flowsheet, is_outside(values, plant)
    if not (state.tripped or outside):
        return
    standing = [row for bit, row in enumerate(sheet.logic.rows) if demand >> bit & 1 and not outside]
    latches = [matrix.GENERAL, *(f"{row.field}.tripped" for row in sheet.logic.rows if row not in standing)]
    clears = sheet.logic.has_matrix and any(values[plant.index[name]] for name in latches)
    if standing and not clears:
        names = ", ".join(row.name for row in standing)
        raise Refused(Refusal.WRONG_MODE, f"The trip cannot be reset while a cause stands: {names}.")
    state.overrides += 1
    if not sheet.logic.has_matrix:
        state.tripped, state.first_out = False, 0.0
        return
    with between_scans(values, plant) as registers:
        for name in latches:
            registers[name] = 0
        if outside:
            registers[matrix.RESET_S], registers[matrix.RESET] = RESET_PULSE_S, 1
        matrix.drive(registers, sheet)


def bypass(values: Array, plant: Plant, cause: str, minutes: float, reason: str) -> None:
    """Keep one cause from tripping, for a time. 0 minutes ends its bypass. A latch still needs its reset."""
    row = plant.table.own.logic.bypassed(cause, minutes, reason)
    values[[plant.index[f"{row.field}.{item}"] for item in ("bypass_s", "bypassed")]] = minutes * 60, minutes > 0
    STATE.view(values).overrides += 1
