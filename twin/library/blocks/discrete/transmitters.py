"""The 4 to 20 mA signal of a transmitter, as NAMUR NE 43 has it, and how far redundant transmitters disagree.

A measurement saturates at 3.8 and 20.5 mA. A current of at most 3.6 or at least 21 mA means that it has failed.
"""

from twin.description.expressions import Expr, clamp, least, most, where
from twin.description.flowsheet import Flowsheet, Instrument
from twin.library.blocks.registers import Registers

FIELDS = ("current", "broken_wire")
FAILURE_MA = {"low": 3.5, "high": 21.5}
_LOWEST_MA, _HIGHEST_MA = 3.8, 20.5


def saturation(low: float, high: float) -> tuple[float, float]:
    """The least and the most that a transmitter of this range can read."""
    return low + (high - low) * (_LOWEST_MA - 4) / 16, low + (high - low) * (_HIGHEST_MA - 4) / 16


def saturated(instrument: Instrument, reading: Expr) -> Expr:
    return clamp(reading, *saturation(instrument.low, instrument.high)) if instrument.failure_ma else reading


def signals(registers: Registers, sheet: Flowsheet) -> None:
    """Call it once the instruments have been read."""
    for each in sheet.sensors.values():
        if each.failure_ma:
            sensor = registers.block(each.field)
            live = 4 + 16 * (sensor.reading - each.low) / (each.high - each.low)
            sensor.current = where(sensor.failed, where(sensor.broken_wire, 0, each.failure_ma), live)
    for group, names in sheet.logic.groups.items():
        if names[1:]:
            members = [registers.block(f"sensor.{name}") for name in names]
            highest = most(*(where(member.failed, -1e300, member.reading) for member in members))
            lowest = least(*(where(member.failed, 1e300, member.reading) for member in members))
            registers[f"group.{group}.spread"] = most(highest - lowest, 0)


def fields(sheet: Flowsheet) -> list[str]:
    own = [f"{each.field}.{item}" for each in sheet.sensors.values() if each.failure_ma for item in FIELDS]
    return own + [f"group.{group}.spread" for group, names in sheet.logic.groups.items() if names[1:]]
