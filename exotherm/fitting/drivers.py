"""Decides which of a log's tags drive the simulation, and which it is compared with.

Where a loop's setpoint was logged, the loop is simulated. Noise that went round the real loop then never enters the
model, so it cannot bias the fit, and an unstable reactor is as stable as it was on the day. Otherwise a valve follows
its logged output, and the process gets the flow that was metered.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from exotherm.logs.log import Log, Series
from twin.description.expressions import Expr, Substitution, evaluate, fields_in
from twin.description.flowsheet import Instrument, Loop, Valve
from twin.description.plant import Plant
from twin.tags.declarations import Mode

_TUNING = ("KC", "TI", "TD", "TF")


@dataclass
class Drivers:
    """`commands` and `readings` set fields; a command holds until its next sample. `compared` has each tag's field."""

    commands: dict[str, Series] = field(default_factory=dict)
    readings: dict[str, Series] = field(default_factory=dict)
    compared: dict[str, str] = field(default_factory=dict)
    meters: dict[str, Instrument] = field(default_factory=dict)  # by valve
    imposed: dict[str, Instrument] = field(default_factory=dict)  # states that follow their reading, by field
    borders: dict[str, Instrument] = field(default_factory=dict)  # states whose reading other units get in their place
    sampled: set[str] = field(default_factory=set)  # commands that a loop moved between their samples too
    closed: list[Loop] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@cache
def gauges(plant: Plant) -> dict[str, tuple[str, float]]:
    """The instruments whose reading is linear in one state, with that state's field and its change per unit read."""
    found = {}
    for each in plant.flowsheet.instruments.values():
        names = [name for name in fields_in(each.measures) if not name.startswith("change.")]
        if len(names) == 1 and names[0].startswith("state."):
            none, half, whole = (evaluate(each.measures, {names[0]: value}) for value in (0.0, 0.5, 1.0))
            if whole != none and np.isclose(whole - none, 2 * (half - none), atol=0):
                found[each.name] = names[0], each.measure.scale / (whole - none)
    return found


def implied(instrument: Instrument, name: str, reading: Expr) -> Expr:
    """The value of the field `name`, in which the instrument's reading is linear."""
    in_si = reading * instrument.measure.scale + instrument.measure.offset
    none, whole = (Substitution({name: value})(instrument.measures) for value in (0, 1))
    return (in_si - none) / (whole - none)


def unit_of(state_field: str) -> str:
    return state_field.split(".")[1]


def drivers_of(plant: Plant, log: Log, open_loop: bool = False) -> Drivers:
    """With `open_loop`, no loop is simulated."""
    sheet, found = plant.flowsheet, Drivers()
    logged = {tag: _good(series) for tag, series in log.series.items() if np.isfinite(series.values).any()}
    for tag, series in logged.items():
        if tag == "Startup.Active" or tag.rpartition(".")[2] in (*_TUNING, "CMD"):
            found.commands[plant.table.tags[tag].field or tag] = series
    for loop in sheet.loops.values():
        _command(loop, logged, found, open_loop)
    closed = [loop.name for loop in found.closed]
    driven = [name for name, loop in sheet.loops.items() if f"{loop.field}.mode" in found.commands]
    instruments = [each for each in sheet.instruments.values() if each.tag in logged]
    states = {each.name: gauges(plant)[each.name][0] for each in instruments if each.name in gauges(plant)}
    inputs = set[str]()
    for valve in (valve for valve in sheet.valves.values() if valve.loop and valve.loop not in closed):
        if meter := next((each for each in instruments if _is_meter(plant, each, valve)), None):
            found.meters[valve.name] = meter
            inputs |= set() if valve.loop in driven else {meter.name}
        elif valve.loop in states and valve.loop not in driven:
            inputs.add(valve.loop)
            found.imposed[states[valve.loop]] = sheet.instruments[valve.loop]
            beside = (name for name in states if unit_of(states[name]) == unit_of(states[valve.loop]))
            found.borders |= {states[name]: sheet.instruments[name] for name in beside}
        elif valve.loop not in driven:
            found.notes.append(f"Nothing tells what {valve.name} did, so it runs as the plant file starts it.")
    read = {each.name: each.tag for kind in (found.meters, found.imposed, found.borders) for each in kind.values()}
    found.readings = {f"logged.{name}": logged[tag] for name, tag in read.items()}
    found.compared = {each.tag: f"{each.field}.reading" for each in instruments if each.name not in inputs}
    outputs = (loop for loop in found.closed if not loop.slave and f"{loop.name}.OP" in logged)
    found.compared |= {f"{loop.name}.OP": f"{loop.field}.op" for loop in outputs}
    lists = {
        "Loops simulated from their logged setpoints": closed,
        "Outputs used as inputs": [f"{name}.OP" for name in driven if name not in closed],
        "Readings used as inputs": list(read.values()),
    }
    found.notes[:0] = [f"{title}: {', '.join(names)}." for title, names in lists.items() if names]
    return found


def _good(series: Series) -> Series:
    good = np.isfinite(series.values)
    return series if good.all() else Series(series.times_s[good], series.values[good])


def _command(loop: Loop, logged: dict[str, Series], found: Drivers, open_loop: bool) -> None:
    """Masters come first. An output is imposed while the loop was in MAN, or while an outside controller had it."""
    setpoint, output, modes = (logged.get(f"{loop.name}.{item}") for item in ("SP", "OP", "MODE"))
    has_master = f"loop.{loop.master}.mode" in found.commands
    can_close = not loop.is_hand_station and (setpoint is not None or has_master)
    can_close &= not open_loop
    if not can_close and output is None:
        return
    if not (can_close or loop.is_hand_station or (modes and (modes.values == Mode.MAN).all())):
        found.sampled.add(f"{loop.field}.op")
    outside = logged.get("Controller.Active") if output else None
    times = np.unique(np.concatenate([[0.0], *(each.times_s for each in (output, modes, outside) if each)]))
    mode = np.full(len(times), float(Mode.MAN if not can_close else Mode.CAS if has_master else Mode.AUTO))
    if modes and can_close:
        shown = np.nan_to_num(modes.at(times), nan=modes.values[0])
        mode = np.where(shown == Mode.CAS, mode, shown)
    if outside:
        mode[outside.at(times) > 0] = Mode.MAN
    found.commands[f"{loop.field}.mode"] = Series(times, mode)
    if output and (mode == Mode.MAN).any():
        found.commands[f"{loop.field}.op"] = Series(times, np.where(mode == Mode.MAN, output.at(times), np.nan))
    if setpoint and can_close:
        found.commands[f"{loop.field}.sp"] = setpoint
    if (mode != Mode.MAN).any():
        found.closed.append(loop)


def _is_meter(plant: Plant, instrument: Instrument, valve: Valve) -> bool:
    opening = f"{valve.field}.opening"
    moving = [name for name in fields_in(instrument.measures) if name.startswith(("valve.", "state."))]
    if opening not in moving:
        return False
    shut, half, wide = (evaluate(instrument.measures, plant.design | {opening: share}) for share in (0.0, 0.5, 1.0))
    return not shut and bool(wide) and bool(np.isclose(wide, 2 * half, atol=0))
