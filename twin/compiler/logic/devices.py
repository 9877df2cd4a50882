"""Reads a plant file's on/off valves, motors, switches and safety transmitters."""

import re
from dataclasses import replace
from functools import partial

from twin.compiler.defaults import Defaults
from twin.compiler.logic.inputs import actuated, command, commanded, members
from twin.compiler.sections.equipment import RESERVED, area_of, read_instrument
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, any_of, field, fields_in, number
from twin.description.flowsheet import Instrument, trip_field
from twin.description.grammar import Quantity
from twin.description.logic import Device, Logic, Switch
from twin.library.process import Process

_STROKE_S, _RUN_UP_S = 3.0, 2.0


def name_flags(file: Entry, trips: Trips, plc: Scope) -> None:
    """Let the PLC's calculations, permissives and sequences use the discrete tags."""
    flags = {tag: each.readings[tag] for tag, each in trips.inputs.items() if each.is_flag}
    for name, entry in commanded(file).items():
        flags[f"{name}.CMD"] = field(f"device.{name}.cmd")
        if entry.location[0] != "switches":
            flags[f"{name}.Fault"] = field(f"device.{name}.fault")
    if trips.has_matrix:
        flags |= {f"{name}.Tripped": field(trip_field(name)) for name in trips.effects}
        flags |= {f"{row.module}.Tripped": field(f"{row.field}.tripped") for row in trips.rows}
    for tag, value in flags.items():
        plc.define(tag, partial(Quantity, value))


def rests_on_bad(condition: Expr, qualified: set[str]) -> Expr:
    """Whether a reading behind it is Bad. `qualified` has the fields of the calculations that have a quality."""
    used = fields_in(condition)
    flags = [f"{name.removesuffix('reading')}failed" for name in used if re.fullmatch(r"sensor\..*\.reading", name)]
    return any_of(map(field, [*flags, *(f"{name}.bad" for name in used if name in qualified)]))


def permissive(entry: Entry, plc: Scope, qualified: set[str]) -> Expr:
    """A Bad reading permits nothing."""
    if not entry.text:
        return number(1)
    condition = plc.read(entry, "")
    return condition & ~rests_on_bad(condition, qualified)


def read_transmitters(
    file: Entry, process: Process, areas: dict[str, str], trips: Trips, defaults: Defaults
) -> dict[str, Instrument]:
    found = {}
    for entry in file["transmitters"]:
        group, names = read_instrument(entry, process, areas, trips, defaults), members(entry)
        for place, name in enumerate(names, 1):
            text = group.description + f", {place} of {len(names)}" * (len(names) > 1)
            found[name] = replace(group, name=name, description=text)
    return found


def read_logic(
    file: Entry, process: Process, areas: dict[str, str], plc: Scope, qualified: set[str], trips: Trips
) -> Logic:
    """All but the sequences, which need the rest of the flowsheet."""
    groups = {entry.key: members(entry) for entry in file["transmitters"]}
    sections = ("on_off_valves", "motors", "switches", "sequences")
    taken = {name.lower() for name in (*RESERVED, *areas, *groups, *(x.key for key in sections for x in file[key]))}
    for row in trips.rows if trips.has_matrix else ():
        if row.module.lower() in taken:
            problem = f"its tags cannot begin with {row.module}, which is taken. Rename it, or give it another `tag`."
            raise file["trips"][row.name]["tag"].error(problem)
        taken.add(row.module.lower())
    return Logic(
        trips.has_matrix,
        tuple(trips.rows),
        trips.hazards,
        _devices(file, process, areas, plc, qualified, trips),
        _switches(file, process, areas),
        groups,
        {valve.key: 100.0 * (valve["fails"].text == "open") for valve in file["valves"] if valve["fails"]},
        {},
    )


def _devices(
    file: Entry, process: Process, areas: dict[str, str], plc: Scope, qualified: set[str], trips: Trips
) -> dict[str, Device]:
    found = {}
    for entry in (*file["on_off_valves"], *file["motors"]):
        name, kind = entry.key, entry["type"].text or "valve"
        up, down = ("stroke_time", "closing_time") if kind == "valve" else ("run_up", "run_down")
        up_s = process.constants.read(entry[up], "s", _STROKE_S if kind == "valve" else _RUN_UP_S, low=0, high=3600)
        users = [unit.key for unit in file["units"] if re.search(rf"(?<![\w.]){re.escape(name)}\b", str(unit.value))]
        found[name] = Device(
            name,
            kind,
            entry["description"].text or f"{kind.capitalize()} {name}",
            area_of(entry, " ".join(users), areas),
            up_s.constant,
            process.constants.read(entry[down], "s", up_s, low=0, high=3600).constant,
            (entry["fails"].text or ("open" if trips.effects.get(name) == "open" else "shut")) * (kind == "valve"),
            bool(entry["initial"].text) and command(entry["initial"], entry),
            permissive(entry["permissive"], plc, qualified),
            entry["permissive"].text,
        )
    return found


def _switches(file: Entry, process: Process, areas: dict[str, str]) -> dict[str, Switch]:
    return {
        entry.key: Switch(
            entry.key,
            entry["description"].text or entry["when"].text[:100] or f"Hand switch {entry.key}",
            area_of(entry, entry["when"].text, areas),
            actuated(entry, process),
            not entry["when"],
            entry["contact"].text != "normally_open",
        )
        for entry in file["switches"]
    }
