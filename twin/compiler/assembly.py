"""Builds a `Plant` from its source: reads the file, solves for its starting states, and fills in what was left out."""

import hashlib
import json
from dataclasses import replace

from twin.compiler import starts
from twin.compiler.checks import check_design, check_structure, check_trip_actions
from twin.compiler.defaults import Defaults, Derived
from twin.compiler.logic.devices import read_logic, read_transmitters
from twin.compiler.logic.sequences import Sequences
from twin.compiler.sections.calculations import Calculations
from twin.compiler.sections.equipment import read_instrument, read_process, valve_areas
from twin.compiler.sections.loops import Wiring
from twin.compiler.sections.tasks import Tasks
from twin.compiler.sections.trips import Trips
from twin.compiler.tags import tag_table
from twin.compiler.tuning import tune
from twin.config import documents
from twin.description.entries import Entry, Origin
from twin.description.expressions import evaluate, field
from twin.description.flowsheet import Flowsheet, ProcessState
from twin.description.parameters import Parameters
from twin.description.plant import Plant, Source
from twin.description.schema.plant_file import PlantFile
from twin.library.process import Process

SCAN_PERIODS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)


def build(source: Source, described: Plant | None = None) -> Plant:
    """With `described`, this is the true plant behind that one: it keeps its tags, and all that was derived for it."""
    checked = documents.validate(PlantFile, source.documents)
    file = Entry(checked.model_dump(by_alias=True, exclude_none=True), Origin(source.documents))
    # Only what the file states goes into the digest, so that a key added in a later release orphans no saved plant.
    stated = checked.model_dump(by_alias=True, exclude_defaults=True, exclude={"parameters"})
    parameters = Parameters(file["parameters"], source.overrides)
    constants, (process, states) = parameters.scope, read_process(file, parameters)
    trips = Trips(file, process)
    first, *others = starts.start_entries(file)

    def flowsheet(design: dict[str, float], fixed: Derived) -> tuple[Flowsheet, Defaults]:
        defaults = Defaults(process, trips, design, fixed)
        return _flowsheet(file, process, states, trips, defaults), defaults

    # Ranges follow from the design point, the tuning from both, and ramps from the tuning.
    fixed = described.derived if described else {}
    sheet, _ = flowsheet(starts.initial_values(states, {}), fixed)
    check_structure(file, sheet)
    design = starts.start(first, file, sheet, constants, None)
    sheet, defaults = flowsheet(design, fixed)
    for holds, entry, problem in process.requirements:
        if not evaluate(holds, design):
            raise entry.error(problem)
    check_design(design, file, sheet)
    if not described and (tuning := tune(file, sheet, design, bool(first["steady"]))):
        sheet, defaults = flowsheet(design, tuning)
    check_trip_actions(file, sheet)
    for entry in file["disturbances"]:
        entry.choice(sheet.disturbances, "disturbance", entry.key)
    design = starts.start(first, file, sheet, constants, None)
    named = {first.name(tag=True): design}
    named |= {entry.name(tag=True): starts.start(entry, file, sheet, constants, design) for entry in others}
    table = described.table if described else tag_table(source.name, file, sheet, constants, trips, design, defaults)
    tasks = Tasks(file, sheet, table, constants)
    values: dict[str, object] = {name: parameter.value for name, parameter in parameters.values.items()}
    for name, entry in parameters.entries.items():
        if entry["uncertainty"] or entry["can_fail"]:
            values[name] = (
                values[name],
                parameters.values[name].uncertainty,
                bool(entry["varies"]),
                bool(entry["can_fail"]),
            )
    return Plant(
        source,
        hashlib.sha256(json.dumps([_without_words(stated), values]).encode()).hexdigest()[:16],
        file["description"].text,
        file["notes"].text,
        parameters.values,
        sheet,
        table,
        tuple(design),
        {name: tuple(start.values()) for name, start in named.items()},
        bool(first["steady"]),
        defaults.used,
        tasks.found,
        tasks.tradeoff,
    )


def _without_words(data: object) -> object:
    """A better description or message makes no other plant."""
    if isinstance(data, dict):
        return {
            key: _without_words(value)
            for key, value in data.items()
            if key not in ("description", "message", "notes", "when_down", "when_up")
        }
    return data


def _flowsheet(
    file: Entry, process: Process, states: tuple[ProcessState, ...], trips: Trips, defaults: Defaults
) -> Flowsheet:
    scan_s = round(process.constants.read(file["scan"], "s", 0.1).constant, 9)
    if scan_s not in SCAN_PERIODS_S:
        raise file["scan"].error(f"must divide a second. Allowed: {', '.join(map(str, SCAN_PERIODS_S))}.")
    areas = process.areas | valve_areas(file, process)
    instruments = {entry.key: read_instrument(entry, process, areas, trips, defaults) for entry in file["instruments"]}
    transmitters = read_transmitters(file, process, areas, trips, defaults)
    areas |= {name: instrument.area for name, instrument in (instruments | transmitters).items()}
    calculations = Calculations(file, process, instruments | transmitters, areas, trips, defaults)
    wiring = Wiring(file, instruments, areas, process.constants, calculations.scope, trips, defaults)
    calculations.read()
    valves, loops = wiring.valves(), wiring.loops()
    totals = (
        ProcessState(total.name, total.field, total.value, field(total.field), 0.0, float("inf"), total.unit, False)
        for total in calculations.found.values()
        if total.is_total
    )
    moved = {name: valve.loop for name, valve in valves.items() if valve.loop}
    taken = [entry.choice(moved, "valve that a loop or an operator moves") for entry in file["controller"]]
    qualified = {each.field for each in calculations.found.values() if each.bad is not None}
    sheet = Flowsheet(
        scan_s,
        (*states, *totals),
        tuple(process.design_values),
        dict(process.disturbances),
        valves,
        instruments,
        loops,
        calculations.found,
        tuple(trips.watched),
        tuple(trips.trips),
        calculations.temperature,
        calculations.product,
        calculations.product_name,
        tuple(moved[name] for name in dict.fromkeys(taken or trips.effects) if name in moved),
        {name: (process[name], unit) for name, unit in process.units.items()},
        tuple(dict.fromkeys(process.streams)),
        {unit.key: unit["type"].text for unit in file["units"]},
        transmitters,
        read_logic(file, process, areas, calculations.scope, qualified, trips),
    )
    sequences = Sequences(file, sheet, process.constants, calculations.scope, qualified).found
    return replace(sheet, logic=replace(sheet.logic, sequences=sequences))
