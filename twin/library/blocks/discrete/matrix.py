"""The twin's half of the matrix: the timers and latches that must outlast the interlock, and the wires to the elements.

The field `trip_demand` is the interlock's answer to the scan before, with a bit for each cause that stands.
"""

from twin.description.expressions import Expr, any_of, apply, most, number, where
from twin.description.flowsheet import Flowsheet, trip_field
from twin.library.blocks.registers import Registers
from twin.tags.declarations import Cause

GENERAL = "sis.general"  # the latch of a trip that moves every element, such as a manual one
OUTSIDE = "sis.outside"  # the user's PLC is the safety system
RESET_S = "sis.reset_s"  # how much longer the reset button stays pressed
RESET = "sis.reset"
_CAUSE_FIELDS = ("active", "standing_s", "tripped", "bypass_s", "bypassed")


def energised_field(element: str) -> str:
    """The output of the user's PLC."""
    return f"element.{element}.energised"


def fields(sheet: Flowsheet) -> list[str]:
    causes = [f"{row.field}.{item}" for row in sheet.logic.rows for item in _CAUSE_FIELDS]
    elements = [named(element) for element in sheet.logic.effects for named in (trip_field, energised_field)]
    return [GENERAL, OUTSIDE, RESET_S, RESET, *causes, *elements]


def _standing(demand: Expr, causes: int) -> list[Expr]:
    halved = [demand, *(apply("floor", demand * 0.5**bit) for bit in range(1, causes)), number(0)]
    return [halved[bit] - 2 * halved[bit + 1] for bit in range(causes)]


def _first(sheet: Flowsheet, flags: list[Expr], otherwise: float) -> Expr:
    """Of causes that come in one scan, the first in the plant file is the first out."""
    first = number(otherwise)
    for row, flag in reversed(list(zip(sheet.logic.rows, flags, strict=True))):
        first = where(flag, row.number, first)
    return first


def latch(registers: Registers, sheet: Flowsheet, step_s: float) -> None:
    demand, armed = registers["trip_demand"], ~registers["trips_bypassed"]
    standing = _standing(demand, len(sheet.logic.rows))
    if not sheet.logic.has_matrix:
        trips = demand & ~registers["tripped"] & armed
        _record(registers, trips, _first(sheet, standing, Cause.NONE))
        registers["tripped"] |= trips
        return
    for row, stands in zip(sheet.logic.rows, standing, strict=True):
        cause, due = registers.block(row.field), stands & armed & ~registers[OUTSIDE]
        if row.delay_s:
            due &= cause.standing_s >= row.delay_s - step_s / 2
            cause.standing_s = where(stands, cause.standing_s + step_s, 0)
        cause.active, cause.tripped = stands, due | cause.tripped if row.latching else due
        if row.bypass_s:
            cause.bypass_s = _counted_down(cause.bypass_s, step_s)
            cause.bypassed = cause.bypass_s > 0
    registers[RESET] = registers[RESET_S] > 0
    registers[RESET_S] = _counted_down(registers[RESET_S], step_s)
    drive(registers, sheet)


def _counted_down(left_s: Expr, step_s: float) -> Expr:
    """In whole milliseconds, like the clock."""
    return most(apply("quotient", apply("floor", (left_s - step_s) * 1000 + 0.5), 1000), 0)


def drive(registers: Registers, sheet: Flowsheet) -> None:
    """Take the latches, and the outputs of the user's PLC, to the elements."""
    rows = sheet.logic.rows
    latches = [registers[f"{row.field}.tripped"] for row in rows]
    theirs = {name: registers[OUTSIDE] & ~registers[energised_field(name)] for name in sheet.logic.effects}
    for name, dropped in theirs.items():
        ours = (latched for row, latched in zip(rows, latches, strict=True) if name in row.effects)
        registers[trip_field(name)] = any_of([registers[GENERAL], dropped, *ours])
    tripped = any_of([registers[GENERAL], *theirs.values(), *latches])
    _record(registers, tripped & ~registers["tripped"], _first(sheet, latches, Cause.SAFETY_PLC))
    registers["tripped"], registers["first_out"] = tripped, where(tripped, registers["first_out"], Cause.NONE)


def _record(registers: Registers, trips: Expr, cause: Expr) -> None:
    registers["first_out"] = where(trips, cause, registers["first_out"])
    registers["trip_time_s"] = where(trips, registers["time_s"], registers["trip_time_s"])


def as_designed(registers: Registers, sheet: Flowsheet) -> None:
    """Rollouts assume that every trip is armed, so they ignore bypasses, forces and an outside safety PLC."""
    if sheet.logic.has_matrix:
        registers[OUTSIDE] = 0
        for transmitter in sheet.transmitters.values():
            registers[f"{transmitter.field}.forced"] = 0
        for row in sheet.logic.rows:
            registers[f"{row.field}.bypass_s"] = registers[f"{row.field}.bypassed"] = 0
