"""What every valve, instrument and loop holds when it has come to rest on a given process state."""

from twin.description.expressions import Expr, Substitution, field, fields_in, number, where
from twin.description.flowsheet import Flowsheet
from twin.errors import UserError
from twin.library.blocks import instrument, valve
from twin.library.blocks.discrete import devices, transmitters
from twin.library.blocks.registers import Registers
from twin.library.blocks.scan import PEAK
from twin.tags.declarations import Mode


def at_rest(sheet: Flowsheet) -> dict[str, Expr]:
    """Those fields, as expressions of the process states, the loops' modes, setpoints and outputs, and the faults."""
    rest: dict[str, Expr] = {PEAK: sheet.temperature}
    for each in sheet.valves.values():
        position = field(f"{each.field}.position")
        rest[f"{each.field}.demand"] = rest[position.name] = each.command
        rest[f"{each.field}.opening"] = valve.opening(Registers(), each, position)
    for sensor in sheet.sensors.values():
        line = instrument.delay_line(sensor, sheet.scan_s)
        held = [f"{sensor.field}.{item}" for item in ("sensed", "before", "oldest")]
        rest |= dict.fromkeys([*held, *line], sensor.true_value)
        shown = transmitters.saturated(sensor, sensor.true_value + field(f"{sensor.field}.offset.value"))
        rest |= dict.fromkeys([f"{sensor.field}.reading", f"{sensor.field}.unforced"], shown)
    transmitters.signals(signals := Registers(), sheet)
    rest |= signals.updates | devices.at_rest(sheet)
    for loop in sheet.loops.values():
        if not loop.is_hand_station:
            setpoint = field(f"{loop.field}.sp")
            if loop.master:
                setpoint = where(
                    field(f"{loop.field}.mode").equals(Mode.CAS), field(f"loop.{loop.master}.op"), setpoint
                )
            rest[f"{loop.field}.wsp"], rest[f"{loop.field}.reset"] = setpoint, field(f"{loop.field}.op")
            rest[f"{loop.field}.filtered_pv"], rest[f"{loop.field}.pv_rate"] = (
                field(f"sensor.{loop.name}.reading"),
                number(0),
            )
    for calculation in sheet.calculations.values():
        if not calculation.is_total and calculation.field != PEAK:
            rest[calculation.field] = where(abs(calculation.value) < 1e300, calculation.value, 0)
        if calculation.bad is not None:
            rest[f"{calculation.field}.bad"] = calculation.bad
    for watched in sheet.watched:
        rest[f"{watched.field}.now"] = rest[f"{watched.field}.ago"] = watched.value
    return _expanded(rest)


def _expanded(definitions: dict[str, Expr]) -> dict[str, Expr]:
    done: dict[str, Expr] = {}
    substitute, uses = Substitution(done), {name: fields_in(value) for name, value in definitions.items()}
    while waiting := [name for name in definitions if name not in done]:
        ready = [name for name in waiting if all(used in done or used not in definitions for used in uses[name])]
        if not ready:
            valves = ", ".join(name.split(".")[1] for name in waiting if name.endswith(".position"))
            raise UserError(f"the command of {valves} depends on a measurement of its own flow. Use a loop for that.")
        for name in ready:
            done[name] = substitute(definitions[name])
    return done
