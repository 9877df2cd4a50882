"""The scan: state in, state out, with no I/O and no clock. The live twin, offline runs and rollouts all compile it.

It controls on the last readings and moves the valves (`begin`), advances the process (`runge_kutta`, or a stiff solver
on the same rates), and reads the instruments again (`finish`).
"""

import math
from collections.abc import Iterable

from twin.description.expressions import Expr, Substitution, apply, clamp, fields_in, most, where
from twin.description.flowsheet import Calculation, Flowsheet, ProcessState
from twin.library.blocks import instrument, pid, valve
from twin.library.blocks.discrete import devices, matrix, sequences, transmitters, witness
from twin.library.blocks.registers import Registers, lag_gain, normal, ramp

# Every plant's state begins with these, in the order of `twin.simulation.state.State`.
SYSTEM_FIELDS = (
    *("clock_ms", "time_s", "seed", "noise_scale", "tripped", "first_out", "trip_time_s", "trip_demand"),
    *("trips_bypassed", "supervisor_mode", "overrides", "starting", "outside.enabled", "outside.active"),
)
PEAK = "calculated.Truth.Peak"
_PROCESS_NOISE_SOURCES = 2000


def begin(registers: Registers, sheet: Flowsheet, step_s: float) -> None:
    matrix.latch(registers, sheet, step_s)
    if sheet.logic.has_matrix:
        witness.record(registers, sheet)
    # Whole milliseconds, so that plant time never gathers rounding error.
    registers["clock_ms"] += round(step_s * 1000)
    registers["time_s"] = apply("quotient", registers["clock_ms"], 1000)
    for sequence in sheet.logic.sequences.values():
        sequences.run(registers, sequence, step_s)
    pid.control(registers, sheet, step_s)
    now = registers.now()
    for each in sheet.valves.values():
        command = now(each.command)
        if each.name in sheet.logic.fail_positions:
            command = where(registers[devices.AIR_LOST], sheet.logic.fail_positions[each.name], command)
        valve.stroke(registers, each, command, step_s)
    for device in sheet.logic.devices.values():
        devices.move(registers, device, sheet.logic.effects.get(device.name), step_s)
    for source, disturbance in enumerate(sheet.disturbances.values(), _PROCESS_NOISE_SOURCES):
        ramp(registers, disturbance.field, step_s)
        if disturbance.wander:
            kept, name = math.exp(-step_s / disturbance.wander_s), f"{disturbance.field}.wander"
            step = disturbance.wander * math.sqrt(1 - kept * kept) * normal(registers, source)
            registers[name] = kept * registers[name] + step
    now = registers.now()
    for sensor in sheet.sensors.values():
        instrument.begin(registers, sensor, now(sensor.true_value))


def runge_kutta(registers: Registers, states: Iterable[ProcessState], step_s: float) -> dict[str, Expr]:
    """One classical fourth-order step, with all else held. Returns the last stage's rates, for an error estimate."""
    rates = {state.field: state.rate for state in states}
    start = {name: registers[name] for name in rates}
    slopes: list[dict[str, Expr]] = []
    for share in (0.0, 0.5, 0.5, 1.0):
        moved = {name: value + slopes[-1][name] * (share * step_s) for name, value in start.items() if slopes}
        at = Substitution(registers.updates | moved)
        slopes.append({name: at(rate) for name, rate in rates.items()})
    for name, value in start.items():
        a, b, c, d = (slope[name] for slope in slopes)
        registers[name] = value + (a + 2 * (b + c) + d) * (step_s / 6)
    return slopes[-1]


def finish(registers: Registers, sheet: Flowsheet, step_s: float) -> None:
    for each in sheet.valves.values():
        registers[f"{each.field}.opening"] = valve.opening(registers, each, registers[f"{each.field}.position"])
    for device in sheet.logic.devices.values():
        devices.read(registers, device, step_s)
    now = registers.now()
    for source, sensor in enumerate(sheet.sensors.values(), 1):
        instrument.read(registers, sensor, now(sensor.true_value), source, step_s, sheet.scan_s)
    transmitters.signals(registers, sheet)
    for switch in sheet.logic.switches.values():
        devices.read_switch(registers, switch)
    now = registers.now()
    for watched in sheet.watched:
        registers[f"{watched.field}.now"] = now(watched.value)
    registers[PEAK] = most(registers[PEAK], now(sheet.temperature))
    for calculation in sheet.calculations.values():
        if not calculation.is_total and calculation.field != PEAK:
            calculate(registers, calculation, step_s)
    now = registers.now()
    for device in sheet.logic.devices.values():
        registers[f"{device.field}.permitted"] = now(device.permissive)


def calculate(registers: Registers, calculation: Calculation, step_s: float) -> None:
    now, last = registers.now(), registers[calculation.field]
    value = now(calculation.value)
    if calculation.filter_s:
        value = last + lag_gain(step_s, calculation.filter_s) * (value - last)
    if calculation.rate_limit:
        value = clamp(value, last - calculation.rate_limit * step_s, last + calculation.rate_limit * step_s)
    registers[calculation.field] = where(now(calculation.hold), last, value)
    if calculation.bad is not None:
        registers[f"{calculation.field}.bad"] = now(calculation.bad)


def fields(sheet: Flowsheet) -> tuple[str, ...]:
    """The state's layout. All that a tag can show comes first, so a plant with other parameters has it in place."""
    names = [*SYSTEM_FIELDS]
    names += [f"{loop.field}.{item}" for loop in sheet.loops.values() for item in pid.FIELDS]
    names += [f"{sensor.field}.{item}" for sensor in sheet.sensors.values() for item in instrument.FIELDS]
    names += [f"{each.field}.{item}" for each in sheet.valves.values() for item in valve.FIELDS]
    for calculation in sheet.calculations.values():
        names += [calculation.field, *[f"{calculation.field}.bad"] * (calculation.bad is not None)]
    names += [f"{each.field}.{item}" for each in sheet.disturbances.values() for item in ("value", "per_min")]
    names += transmitters.fields(sheet)
    if sheet.logic.has_matrix:
        names += [*devices.fields(sheet), *matrix.fields(sheet), *witness.fields(sheet)]
    names += [name for sequence in sheet.logic.sequences.values() for name in sequences.fields(sequence)]
    names += [f"{watched.field}.{item}" for watched in sheet.watched for item in ("now", "ago")]
    names += [state.field for state in sheet.states] + [value.field for value in sheet.design_values]
    registers = Registers()
    begin(registers, sheet, sheet.scan_s)
    finish(registers, sheet, sheet.scan_s)
    return tuple(dict.fromkeys([*names, *registers.updates, *fields_in(*registers.updates.values())]))
