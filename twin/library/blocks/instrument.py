"""A sensor and its transmitter, with the ways in which they can fail.

The true value passes a lag, a dead time, an offset and noise, rounding, saturation, and a hold, in that order.
"""

import math

from twin.description.expressions import Expr, apply, exp, sqrt, where
from twin.description.flowsheet import Instrument
from twin.library.blocks.discrete.transmitters import saturated
from twin.library.blocks.registers import Registers, lag_gain, normal, ramp

FIELDS = (
    "sensed",  # the true value after the lag
    "reading",
    "offset.value",
    "offset.per_min",
    "extra_noise",  # a standard deviation, on top of the instrument's own
    "frozen",
    "failed",
    "repaired",  # the failure is over, and the quality turns Good with the next reading
    "forced",  # `reading` is held, and the instrument goes on in the next two fields
    "unforced",
    "failure_masked",
)
_MOST_CELLS = 32
_COLOUR_SOURCES = 1000


def delay_line(instrument: Instrument, scan_s: float) -> list[str]:
    """The fields that hold the sensed value's past, newest first, evenly spaced over the dead time."""
    cells = min(round(instrument.dead_time_s / scan_s), _MOST_CELLS)
    return [f"{instrument.field}.past{cell + 1}" for cell in range(cells)]


def begin(registers: Registers, instrument: Instrument, true_value: Expr) -> None:
    """Before the process moves: the lag works on the mean of the step's two ends."""
    if instrument.lag_s.value != 0:
        registers[f"{instrument.field}.before"] = true_value


def read(
    registers: Registers, instrument: Instrument, true_value: Expr, source: int, step_s: float, scan_s: float
) -> None:
    """Take a reading if one is due. A frozen, failed or forced sensor keeps its last."""
    sensor = registers.block(instrument.field)
    previous = sensor.sensed
    if instrument.lag_s.value != 0:
        sensor.sensed += lag_gain(step_s, instrument.lag_s) * ((sensor.before + true_value) / 2 - sensor.sensed)
    else:
        sensor.sensed = true_value
    due: Expr | float = 1
    if instrument.period_s:
        due = sensor.age_s + step_s > instrument.period_s - step_s / 2
        sensor.age_s = where(due, 0, sensor.age_s + step_s)
    fresh = _delayed(registers, instrument, previous, step_s, scan_s)
    fresh += ramp(registers, f"{instrument.field}.offset", step_s)
    fresh += _noise(registers, instrument, source, step_s, scan_s)
    if instrument.resolution:
        steps = apply("floor", fresh / instrument.resolution + 0.5)
        fresh = apply("quotient", steps, 1 / instrument.resolution)  # 3501 / 10 is 350.1 exactly, unlike 3501 × 0.1
    fresh = saturated(instrument, fresh)
    failed = (sensor.failed | sensor.failure_masked) & (~sensor.repaired | apply("not", due))
    live = ~sensor.frozen & ~failed & due
    sensor.failed, sensor.failure_masked = failed & ~sensor.forced, failed & sensor.forced
    sensor.reading = where(live & ~sensor.forced, fresh, sensor.reading)
    sensor.unforced = where(live, fresh, sensor.unforced)


def _delayed(registers: Registers, instrument: Instrument, previous: Expr, step_s: float, scan_s: float) -> Expr:
    sensor, cells = registers.block(instrument.field), delay_line(instrument, scan_s)
    if not cells:
        return registers[f"{instrument.field}.sensed"]
    spacing, past = instrument.dead_time_s / len(cells), [registers[cell] for cell in cells]
    if step_s < 0.999 * spacing:
        # Cells further apart than a step: the line moves when its timer is due, and is read between its last two.
        waited = sensor.waited_s + step_s
        moves = waited >= spacing
        sensor.waited_s = where(moves, waited - spacing, waited)
        when_due = sensor.sensed + (previous - sensor.sensed) * (sensor.waited_s / step_s)
        for cell, newer, older in zip(cells, [when_due, *past], past, strict=False):
            registers[cell] = where(moves, newer, older)
        sensor.oldest = where(moves, past[-1], sensor.oldest)
        return sensor.oldest + (registers[cells[-1]] - sensor.oldest) * (sensor.waited_s / spacing)  # type: ignore[no-any-return]
    # Each cell takes the value that was a step younger, which may lie between two cells or within this step.
    shift, line = round(step_s / spacing, 6), [previous, *past]
    for age, cell in enumerate(cells, 1):
        if age < shift:
            registers[cell] = sensor.sensed + (previous - sensor.sensed) * (age / shift)
        else:
            whole, part = math.floor(age - shift), (age - shift) % 1
            registers[cell] = line[whole] + (line[whole + 1] - line[whole]) * part
    return registers[cells[-1]]


def _noise(registers: Registers, instrument: Instrument, source: int, step_s: float, scan_s: float) -> Expr:
    sensor, own = registers.block(instrument.field), registers["noise_scale"] * instrument.noise
    # Rollouts take longer steps than the scan, so white noise is scaled to keep the same spectral density.
    density = 1.0 if instrument.period_s >= step_s else math.sqrt(scan_s / step_s)
    if not instrument.noise_correlation_s.constant:
        return sqrt(own * own + sensor.extra_noise * sensor.extra_noise) * normal(registers, source) * density
    kept = exp(-step_s / instrument.noise_correlation_s)
    sensor.colour = kept * sensor.colour + sqrt(1 - kept * kept) * normal(registers, source + _COLOUR_SOURCES)
    white = sqrt(own * own / 2 + sensor.extra_noise * sensor.extra_noise) * normal(registers, source)
    return white * density + own * math.sqrt(0.5) * registers[f"{instrument.field}.colour"]
