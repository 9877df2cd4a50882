"""What a plant declares to the outside: its tags, fault targets, alarms, and what the supervisor may move."""

import math
from collections.abc import Iterator

from twin.compiler.defaults import Defaults, rounded
from twin.compiler.logic.tags import LogicTags
from twin.compiler.sections.alarms import Alarms
from twin.compiler.sections.diagram import diagrams
from twin.compiler.sections.loops import gain_unit
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.flowsheet import Flowsheet, Loop
from twin.library.blocks.pid import closed_mode
from twin.library.blocks.scan import SYSTEM_FIELDS
from twin.tags.declarations import (
    EVERYONE,
    OPERATORS,
    PROCESS_FAULTS,
    SENSOR_FAULTS,
    TRANSMITTER_FAULTS,
    TRUTH_READERS,
    VALVE_FAULTS,
    Constraint,
    FaultTarget,
    Kind,
    Mode,
    Movable,
    Tag,
    Unit,
    User,
)
from twin.tags.system import system_unit
from twin.tags.table import Declarations, TagTable

_FORCING = (".forced", ".unforced", ".failed", ".failure_masked")
_STARTUP = Tag("Startup.Active", "The start-up sequence is raising the setpoints", "starting", Kind.FLAG)


def tag_table(
    kind: str,
    file: Entry,
    sheet: Flowsheet,
    constants: Scope,
    trips: Trips,
    design: dict[str, float],
    defaults: Defaults,
) -> TagTable:
    movables = list(_movables(file, sheet, constants, trips, defaults))
    areas = {unit["area"].text or unit.key: unit for unit in reversed(list(file["units"]))}
    areas = {name: areas[name] for name in dict.fromkeys(unit["area"].text or unit.key for unit in file["units"])}
    logic = LogicTags(file, sheet, constants, next(iter(areas)))
    placed = [*_tags(sheet, {movable.tag for movable in movables}), (next(iter(areas)), _STARTUP), *logic.tags]
    tags: dict[str, Tag] = {tag.name: tag for tag in system_unit().tags}
    for _, tag in placed:
        if tag.name.lower() in map(str.lower, tags):
            raise file["calculations"][tag.name].error("there is a tag of that name already.")
        tags[tag.name] = tag
    alarms = [*Alarms(file, sheet, tags, constants, trips, defaults), *logic.alarms]
    constraints = [_constraint(entry, tags, constants, design) for entry in file["supervisor"]["constraints"]]
    texts = {unit.key: unit["description"].text for unit in file["units"]} | {"Startup": "Start-up sequence"}
    texts |= {name: valve.description for name, valve in sheet.valves.items()}
    texts |= {name: instrument.description for name, instrument in sheet.sensors.items()}
    texts |= logic.modules | file["modules"].value
    # A module's tags stay together, in the area of its first.
    homes = {tag.module: area for area, tag in reversed(placed)}
    units = []
    for name, entry in areas.items():
        own = {tag.name: tag for area, tag in placed if (area if tag.module == "Truth" else homes[tag.module]) == name}
        units.append(
            Unit(
                name,
                entry["description"].text or entry["type"].text.replace("_", " ").capitalize(),
                {tag.module: texts.get(tag.module) or tag.module for tag in own.values() if tag.module != "Truth"},
                tuple(own.values()),
                tuple(target for area, target in (*_fault_targets(sheet), *logic.targets) if area == name),
                tuple(movable for movable in movables if movable.tag in own),
                tuple(alarm for alarm in alarms if alarm.tag in own),
                tuple(constraint for constraint in constraints if constraint.tag in own),
            )
        )
    shown = {field for tag in tags.values() for field in (tag.field, tag.bad_field)}
    places = {
        name: place
        for place, name in enumerate(design)
        if name in shown or name in SYSTEM_FIELDS or name.endswith(_FORCING)
    }
    valves = {sheet.loops[loop].valve or "": f"{loop}.OP" for loop in sheet.controller_loops}
    causes = {trip.cause: trip.name for trip in sheet.trips}
    starts = tuple(entry.key for entry in file["starts"]) or ("design",)
    drawn = diagrams(file, sheet, trips, design)
    return TagTable(Declarations(kind, tuple(units), causes, valves, starts, places, drawn, sheet.scan_s, logic.rows))


def _tags(sheet: Flowsheet, movable: set[str]) -> Iterator[tuple[str, Tag]]:
    for each in sheet.sensors.values():
        reading, failed = f"{each.field}.reading", f"{each.field}.failed"
        yield (
            each.area,
            Tag(each.tag, each.description, reading, unit=each.unit, low=each.low, high=each.high, bad_field=failed),
        )
    for loop in sheet.loops.values():
        yield from ((loop.area, tag) for tag in _loop_tags(loop, sheet, f"{loop.name}.SP" in movable))
    for value in sorted(sheet.calculations.values(), key=lambda value: value.name.startswith("Truth.")):
        if "." in value.name:
            bad = None if value.bad is None else f"{value.field}.bad"
            readers = TRUTH_READERS if value.name.startswith("Truth.") else EVERYONE
            yield (
                value.area,
                Tag(
                    value.name,
                    value.description,
                    value.field,
                    Kind.ANALOG,
                    value.unit,
                    value.low,
                    value.high,
                    (),
                    bad,
                    readers,
                ),
            )


def _loop_tags(loop: Loop, sheet: Flowsheet, movable: bool) -> list[Tag]:
    subject = (sheet.valves if loop.is_hand_station else sheet.instruments)[loop.name].description

    def tag(item: str, text: str, unit: str, low: float, high: float, writers: frozenset[User] = OPERATORS) -> Tag:
        field = f"{loop.field}.{item.lower()}"
        return Tag(f"{loop.name}.{item}", f"{subject}: {text}", field, unit=unit, low=low, high=high, writers=writers)

    output = tag("OP", loop.output_description, loop.output_unit, loop.op_low, loop.op_high)
    if loop.is_hand_station:
        return [output]
    unit, modes = sheet.instruments[loop.name].unit, tuple(mode.name for mode in Mode if mode <= closed_mode(loop))
    setpoint = (unit, loop.sp_low, loop.sp_high)
    return [
        tag("SP", "setpoint", *setpoint, OPERATORS | {User.SUPERVISOR} if movable else OPERATORS),
        tag("TARGET", "the operator's last setpoint", *setpoint, frozenset()),
        tag("WSP", "working setpoint, after the ramp", *setpoint, frozenset()),
        output,
        Tag(
            f"{loop.name}.MODE",
            f"{subject}: mode",
            f"{loop.field}.mode",
            Kind.STATE,
            high=len(modes) - 1,
            states=modes,
            writers=OPERATORS,
        ),
        tag(
            "KC",
            "proportional gain",
            gain_unit(loop.output_unit, unit),
            min(0.001, loop.gain / 5),
            max(1000, 5 * loop.gain),
        ),
        tag("TI", "reset time", "min", min(0.01, loop.reset_min / 2), max(1000, 5 * loop.reset_min)),
        tag("TD", "derivative time", "min", 0, max(10, 5 * loop.derivative_min)),
        tag("TF", "PV filter time", "s", 0, max(60, 2 * loop.filter_s)),
    ]


def _fault_targets(sheet: Flowsheet) -> Iterator[tuple[str, FaultTarget]]:
    for sensor in sheet.sensors.values():
        span, kinds = sensor.high - sensor.low, TRANSMITTER_FAULTS if sensor.failure_ma else SENSOR_FAULTS
        target = FaultTarget(sensor.name, kinds, sensor.field, sensor.unit, (-span, span), sensor.description)
        yield sensor.area, target
    for valve in sheet.valves.values():
        yield valve.area, FaultTarget(valve.name, VALVE_FAULTS, valve.field, description=valve.description)
    for each in sheet.disturbances.values():
        if each.can_fail:
            sizes = (each.low, each.high)
            yield each.area, FaultTarget(each.name, PROCESS_FAULTS, each.field, each.unit, sizes, each.description)


def _movables(file: Entry, sheet: Flowsheet, constants: Scope, trips: Trips, defaults: Defaults) -> Iterator[Movable]:
    """By default, the supervisor moves the loops that a trip opens, and parks them at their lowest."""
    section = file["supervisor"]
    loops = {f"{loop.name}.SP": loop for loop in sheet.loops.values() if not (loop.master or loop.is_hand_station)}
    given = {entry.choice(loops, "setpoint", entry.key): entry for entry in section["moves"]}
    if section["moves"].value is None:
        given = {tag: section["moves"][tag] for tag, loop in loops.items() if loop.protected}
    safe = {entry.choice(given, "setpoint under `moves`", entry.key): entry for entry in section["safe"]}
    for tag, entry in given.items():
        loop, instrument = loops[tag], sheet.instruments[loops[tag].name]
        unit, trip = instrument.unit, trips.limit_on(instrument.measures)
        feeds = trips.effects.get(loop.valve or "") == "close"
        parked = constants.shown(safe[tag], unit) if tag in safe else None
        if entry:
            low, high = constants.bounds(entry, unit)
        else:
            margin = (
                (loop.sp_high - loop.sp_low) / 10 if trip is None else instrument.measure.from_si(trip) - loop.setpoint
            )
            lowest = loop.sp_low if feeds else loop.setpoint - (margin if trip is None else 3.5 * margin)
            highest = loop.setpoint + (0.2 * loop.setpoint if feeds else margin if trip is None else 0.2 * margin)
            ends = [min(max(rounded(end, 5), loop.sp_low), loop.sp_high) for end in (lowest, highest)] + [parked] * (
                tag in safe
            )
            low = defaults(f"supervisor.moves.{tag}.low", unit, lambda ends=ends: min(ends))  # type: ignore[misc]
            high = defaults(f"supervisor.moves.{tag}.high", unit, lambda ends=ends: max(ends))  # type: ignore[misc]
        for value, culprit in (
            (low, entry[0] if entry else safe.get(tag, entry)),
            (high, entry[1] if entry else safe.get(tag, entry)),
        ):
            if not loop.sp_low <= value <= loop.sp_high:
                raise culprit.error(
                    f"is {value:g}. Allowed: {loop.name}'s setpoint range, {loop.sp_low:g} to {loop.sp_high:g} {unit}."
                )
        if not low <= loop.setpoint <= high:
            limit = entry[int(loop.setpoint > high)]
            raise limit.error(
                f"{tag} is {loop.setpoint:g} {unit} at the design point, outside the supervisor's limits of "
                f"{low:g} to {high:g} {unit}. Change {limit.text}.",
                file["loops"][loop.name]["setpoint"],
            )
        if parked is not None and not low <= parked <= high:
            raise safe[tag].error(f"is outside the supervisor's limits. Allowed: {low:g} to {high:g} {unit}.")
        if section["safe"].value is None and (feeds or trip is not None):
            parked = defaults(f"supervisor.safe.{tag}", unit, lambda low=low: low)  # type: ignore[misc]
        yield Movable(tag, low, high, parked)


def _constraint(entry: Entry, tags: dict[str, Tag], constants: Scope, design: dict[str, float]) -> Constraint:
    measured = [name for name, tag in tags.items() if tag.field and tag.readers == EVERYONE and tag.kind == Kind.ANALOG]
    tag = tags[entry.choice(measured, "measured tag", entry.key)]
    low, high = (
        constants.shown(entry["above"], tag.unit, -math.inf),
        constants.shown(entry["below"], tag.unit, math.inf),
    )
    if not low <= (value := design[tag.field or ""]) <= high:
        raise entry["above" if value < low else "below"].error(
            f"the design point breaks it: {tag.name} is {value:.5g} {tag.unit} there."
        )
    return Constraint(tag.name, entry["breach"].text or f"{tag.name} would leave its limits", low, high)
