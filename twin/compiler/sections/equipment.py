"""Reads a plant file's units and instruments into equations."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from twin.compiler.defaults import Defaults, rounded
from twin.compiler.logic.inputs import SECTIONS, declare_devices, members, tag_unit
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, field, number
from twin.description.flowsheet import Disturbance, Instrument, ProcessState
from twin.description.grammar import Quantity
from twin.description.parameters import Parameters
from twin.description.quantities import measure, usual_unit
from twin.library.blocks.discrete.transmitters import FAILURE_MA
from twin.library.process import Process, ProcessUnit
from twin.library.units import column, stirred_tank
from twin.library.units.equations import Equations
from twin.library.units.exchanger import Exchanger
from twin.tags.logic import STARTUP

MAX_SPECIES = 40
MAX_STATES = 400
RESERVED = ("SIS", "Sim", "Supervisor", "Supervision", "System", "Testing", "Controller", "Force", "History", "Startup")
RESERVED += ("Alarms", "Truth", "Plant", "Historian", "Sequence", "SafetyPLC")  # type: ignore[assignment]

_TYPES: dict[str, Callable[[Entry, Process], ProcessUnit]] = {
    "stirred_tank": stirred_tank.StirredTank,
    "exchanger": Exchanger,
    "column": column.Column,
    "equations": Equations,
}
_SPECIES = {"stirred_tank": stirred_tank.species_of, "column": column.species_of}
_VARIABLES_IN_WORDS = {
    "T": "Temperature of",
    "Tj": "Jacket temperature of",
    "Tw": "Wall temperature of",
    "P": "Pressure in",
    "level": "Level in",
    "outflow": "Flow out of",
    "supply": "Coolant supply to",
}
_THERMOMETER_NOISE_K, _THERMOMETER_LAG_S, _NOISE_SHARE = 0.05, 1.0, 0.002


def read_process(file: Entry, parameters: Parameters) -> tuple[Process, tuple[ProcessState, ...]]:
    _check_names(file, parameters)
    units = file["units"]
    named = (name for unit in units for name in _SPECIES.get(unit["type"].text, lambda _: [])(unit))
    if len(species := list(dict.fromkeys(named))) > MAX_SPECIES:
        raise units.error(f"there are more than the limit of {MAX_SPECIES} species.")
    process = Process(units, parameters.scope, species, file["disturbances"])
    process.constants.hint = partial(_not_constant, process)
    process.scope.hint = lambda name: f"{name} is a tag, and the process runs on true values." * name.endswith(".PV")
    for name, entry in parameters.entries.items():
        drawn = parameters.values[name].uncertainty * bool(entry["varies"]) * measure(parameters.unit(name)).scale
        if entry["can_fail"] or drawn or file["disturbances"][name.replace(".", "_")]:
            process.scope.define(name, partial(_uncertain, process, name, entry, drawn))
    for valve in file["valves"]:
        _declare_valve(process, valve)
    declare_devices(file, process)
    built = [_TYPES[unit["type"].text](unit, process) for unit in units]
    states: list[ProcessState] = []
    for unit, model in zip(units, built, strict=True):
        with unit.blamed():
            states += model.states()
            for name in [name for name in process.units if name.startswith(f"{unit.key}.")]:
                process[name]
    if not 0 < len(states) <= MAX_STATES:
        raise units.error(f"there are {len(states)} states. Allowed: 1 to {MAX_STATES}.")
    return process, tuple(states)


def _check_names(file: Entry, parameters: Parameters) -> None:
    taken = dict.fromkeys(map(str.lower, RESERVED), "Exotherm itself")
    for section in ("units", "valves", "instruments", *SECTIONS):
        for entry in (entry for entry in file[section] if (section, entry.key) != ("sequences", STARTUP)):
            own = entry.name(tag=True)
            for name in (own, *(members(entry) if entry["redundancy"].value not in (None, 1) else ())):
                if name.lower() in taken or name in parameters.entries:
                    what = "that name" if name == own else f"the name {name}"
                    raise entry.error(f"{what} is taken, by {taken.get(name.lower(), 'a parameter')}.")
                taken[name.lower()] = f"{section}.{name}"
    for unit in file["units"]:
        area = Entry(None, unit.origin, (*unit.location, "area", unit["area"].text or unit.key)).name(tag=True)
        if taken.get(area.lower(), "units").split(".")[0] != "units":
            raise unit["area"].error(f"that name is taken, by {taken[area.lower()]}.")


def _not_constant(process: Process, name: str) -> str:
    return f"this must be a constant, and {name} changes as the plant runs." * (name in process.units)


def _uncertain(process: Process, name: str, entry: Entry, drawn: float) -> Quantity:
    """A temperature departs by so many kelvin, and anything else by a percentage."""
    given = process.constants[name]
    unit = "K" if given.dimension == measure("K").dimension else "%"
    spread = drawn if unit == "K" else 100 * drawn / abs(given.expr.constant or 1)
    low, high, typical = (-100, 100, max(10, 3 * spread)) if unit == "K" else (-100, 500, max(25, 3 * spread))
    text, area = entry["description"].text or name, next(iter(process.areas.values()))
    can_fail = bool(entry["can_fail"]) or not entry["uncertainty"]
    plain = Disturbance(
        name.replace(".", "_"), text, area, unit, low, high, typical, (-spread, spread), can_fail=can_fail
    )
    return Quantity(process.disturbed(given.expr, plain), given.dimension, given.bare, given.offset)


def _declare_valve(process: Process, entry: Entry) -> None:
    name, full = entry.key, process.constants.quantity(entry["flow"])
    if not full.expr.constant:
        raise entry["flow"].error("cannot be 0.")
    unit, flow = usual_unit(full.dimension), field(f"valve.{name}.opening") * full.expr
    span = min(0.0, full.expr.constant), max(0.0, full.expr.constant)
    for alias in (name, f"{name}.flow"):
        process.variable(alias, unit, lambda: flow, lambda: span)
    process.variable(f"{name}.position", "%", lambda: field(f"valve.{name}.position") * 0.01, lambda: (0, 1))


def area_of(entry: Entry, text: str, areas: dict[str, str]) -> str:
    """The one that the entry states, or else that of the first unit, valve or instrument that `text` names."""
    if entry["area"]:
        return entry["area"].choice(list(dict.fromkeys(areas.values())), "area")
    words = (word for spelling in (r"[\w-]+", r"\w+") for word in re.findall(spelling, text))
    return next((areas[word] for word in words if word in areas), next(iter(areas.values())))


def valve_areas(file: Entry, process: Process) -> dict[str, str]:
    def users(valve: str) -> Iterable[str]:
        pattern = rf"(?<![\w.]){re.escape(valve)}(?!\w)"
        return (process.areas[unit.key] for unit in file["units"] if re.search(pattern, str(unit.value)))

    return {valve.key: next(iter(users(valve.key)), next(iter(process.areas.values()))) for valve in file["valves"]}


def tag_range(
    entry: Entry, value: Expr, unit: str, constants: Scope, trips: Trips, defaults: Defaults
) -> tuple[float, float]:
    if not entry["range"]:
        return defaults.range(f"{entry.location[0]}.{entry.key}.range", value, unit, trips.limits_on(value))
    low, high = constants.bounds(entry["range"], unit)
    if low == high:
        raise entry["range"].error("the high limit must be above the low one.")
    return low, high


def _in_words(text: str, measured: Quantity, process: Process) -> str:
    """What an operator reads for an instrument that has no description."""
    unit, _, item = text.partition(".")
    words = _VARIABLES_IN_WORDS | {species: f"Concentration of {species} in" for species in process.species}
    if unit in process.areas and item in words:
        return f"{words[item]} {unit}"
    # On-off valves and pumps in the same line are further factors.
    first = text.partition("*")[0].strip()
    is_valve = process.units.get(f"{first}.flow") in ("L/min", "mol/min", "kg/h")
    return f"Flow through {first}" if is_valve and process.scope[first].fits(measured.dimension) else text[:100]


def read_instrument(
    entry: Entry, process: Process, areas: dict[str, str], trips: Trips, defaults: Defaults
) -> Instrument:
    constants, measured, key = (
        process.constants,
        process.scope.quantity(entry["measures"]),
        f"{entry.location[0]}.{entry.key}",
    )
    unit = tag_unit(entry, measured)
    shown, is_temperature = measure(unit), measured.dimension == measure("K").dimension
    low, high = tag_range(entry, measured.expr, unit, constants, trips, defaults)

    def seconds(item: str, default: float = 0.0, high: float = 86_400) -> Expr:
        return constants.read(entry[item], "s", default, low=0, high=high)

    if entry["noise"].text:
        noise = constants.read(entry["noise"], unit, difference=True, bare=True, low=0) / shown.scale
    else:
        usual = _THERMOMETER_NOISE_K / shown.scale if is_temperature else _NOISE_SHARE * (high - low)
        noise = number(defaults(f"{key}.noise", unit, lambda: rounded(usual)))
    lag = defaults(f"{key}.lag", "s", lambda: _THERMOMETER_LAG_S) if is_temperature and not entry["lag"].text else 0.0
    resolution = constants.read(entry["resolution"], unit, 0, difference=True, bare=True, low=0).constant
    return Instrument(
        entry.key,
        entry["description"].text or _in_words(entry["measures"].text, measured, process),
        area_of(entry, entry["measures"].text, areas),
        measured.expr,
        unit,
        shown,
        low,
        high,
        noise,
        seconds("noise_correlation"),
        seconds("lag", lag),
        seconds("dead_time").constant,
        shown.from_si(resolution, difference=True),
        seconds("period").constant,
        tuple(alias.text for alias in entry["aliases"]),
        FAILURE_MA.get(entry["burnout"].text or "high" * (entry.location[0] == "transmitters"), 0.0),
    )
