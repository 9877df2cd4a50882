"""Records, for each cause, when its limit was truly crossed and when the safety system, ours or the user's, acted."""

from functools import reduce

from twin.description.expressions import Expr, any_of, number, where
from twin.description.flowsheet import Flowsheet, Limit, trip_field
from twin.library.blocks.registers import Registers
from twin.tags.logic import NOT_YET

TIMES = ("crossed_at", "acted_at", "safe_at", "hazard_at", "allowed_s")
_AT_END = 0.02


def fields(sheet: Flowsheet) -> list[str]:
    return [f"{row.field}.{item}" for row in sheet.logic.rows for item in ("crossed", *TIMES)]


def record(registers: Registers, sheet: Flowsheet) -> None:
    """A crossing stays on record until the next that finds the cause's elements free."""
    time_s = registers["time_s"]
    for row in sheet.logic.rows:
        cause = registers.block(row.field)
        ways = [(*trip.limits, *trip.permissives) for trip in sheet.trips if trip.cause == row.number]
        crossed = any_of(_all([_crossed(registers, sheet, limit) for limit in way]) for way in ways)
        anew = crossed & ~cause.crossed & ((cause.crossed_at < 0) | (cause.acted_at < 0))
        cause.crossed, cause.crossed_at = crossed, where(anew, time_s, cause.crossed_at)
        if row.effects:
            acted = _all([registers[trip_field(name)] for name in row.effects])
            safe = _all([_arrived(registers, sheet, *effect) for effect in row.effects.items()])
            cause.acted_at = where(acted, where(cause.acted_at < 0, time_s, cause.acted_at), NOT_YET)
            cause.safe_at = where(acted, where(safe & (cause.safe_at < 0), time_s, cause.safe_at), NOT_YET)
        if row.hazard:
            reached = registers.now()(sheet.logic.hazards[row.module]) & (cause.hazard_at < 0)
            cause.hazard_at = where(reached, time_s, where(anew, NOT_YET, cause.hazard_at))


def _all(conditions: list[Expr]) -> Expr:
    return reduce(Expr.__and__, conditions, number(1))


def _crossed(registers: Registers, sheet: Flowsheet, limit: Limit) -> Expr:
    true = registers.block(sheet.watched[limit.signal].field)
    value: Expr = true.now - true.ago if limit.on_rate else true.now
    return value >= limit.value if limit.upper else value <= limit.value


def _arrived(registers: Registers, sheet: Flowsheet, element: str, action: str) -> Expr:
    """By what it really passes, so a valve that leaks never arrives."""
    share = registers[f"valve.{element}.opening" if element in sheet.valves else f"device.{element}.share"]
    return share >= 1 - _AT_END if action in ("open", "start") else share <= _AT_END
