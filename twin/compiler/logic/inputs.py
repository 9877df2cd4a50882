"""What the rest of a plant file can name of its discrete equipment and transmitters, before any of them is built."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from twin.description.entries import Entry
from twin.description.expressions import Expr, field, where
from twin.description.grammar import Quantity
from twin.description.quantities import describe, measure, usual_unit
from twin.library.blocks.discrete.devices import feedback, signal_field
from twin.library.process import Process

SECTIONS = ("on_off_valves", "motors", "switches", "transmitters", "sequences")
_MOST_MEMBERS = 5
_WORDS = {
    "on_off_valves": (("shut", "close", "closed"), ("open",)),
    "motors": (("stop", "stopped", "off"), ("run", "running", "start", "on")),
    "switches": (("released",), ("pressed",)),
}


@dataclass(frozen=True)
class Input:
    """Something that a cause can read: its true value, and each tag that shows it. A Bad reading is not a number."""

    true: Quantity
    unit: str
    readings: dict[str, Expr]
    is_flag: bool = False


def commanded(file: Entry) -> dict[str, Entry]:
    """The valves, motors and hand switches, which have a command."""
    return {entry.key: entry for section in _WORDS for entry in file[section] if not entry["when"]}


def command(entry: Entry, device: Entry) -> bool:
    """The command that `entry` gives this valve, motor or hand switch."""
    off, on = _WORDS[str(device.location[0])]
    return entry.choice([*off, *on], f"command for {device.key}") in on


def members(group: Entry) -> tuple[str, ...]:
    """The names of a group's transmitters. One that stands alone has the group's name."""
    given = group["redundancy"]
    if isinstance(given.value, list):
        names = [Entry(None, each.origin, (*each.location, each.text)).name(tag=True) for each in given]
    else:
        count = 1 if given.value is None else min(given.value, _MOST_MEMBERS + 1)
        names = [group.key] if count == 1 else [f"{group.key}{chr(ord('A') + place)}" for place in range(count)]
    if not 1 <= len(names) <= _MOST_MEMBERS:
        raise given.error(f"a group has 1 to {_MOST_MEMBERS} transmitters.")
    return tuple(names)


def declare_devices(file: Entry, process: Process) -> None:
    for entry in (*file["on_off_valves"], *file["motors"]):
        _declare(entry, process, "position" if entry.location[0] == "on_off_valves" else "speed")


def _declare(entry: Entry, process: Process, travel: str) -> None:
    name, share = entry.key, field(f"device.{entry.key}.share")
    process.variable(f"{name}.{travel}", "%", lambda: field(f"device.{name}.position"), lambda: (0, 1))
    if not entry["flow"].text:
        process.variable(name, "%", lambda: share, lambda: (0, 1))
        return
    full = process.constants.quantity(entry["flow"])
    if not full.expr.constant > 0:
        raise entry["flow"].error("must be above 0.")
    process.variable(name, usual_unit(full.dimension), lambda: share * full.expr, lambda: (0, full.expr.constant))


def tag_unit(entry: Entry, value: Quantity) -> str:
    unit = entry["unit"].text or ("%" if value.dimension == measure("%").dimension else usual_unit(value.dimension))
    with entry["unit"].blamed():
        if measure(unit).dimension != value.dimension:
            raise entry["unit"].error(f"{unit} is no unit for {describe(value.dimension)}.")
    return unit


def actuated(switch: Entry, process: Process) -> Expr:
    return process.scope.read(switch["when"], "") if switch["when"] else field(f"device.{switch.key}.cmd")


def read_inputs(file: Entry, process: Process) -> dict[str, Input]:
    """By the name that a cause uses. A group's name stands for all of its transmitters."""
    flags = {f"{entry.key}.PV": actuated(entry, process) for entry in file["switches"]}
    for section in ("on_off_valves", "motors"):
        for entry in file[section]:
            flags |= feedback(entry.key, section == "on_off_valves")
    found = {
        tag: Input(Quantity(true), "", {tag: field(f"{signal_field(tag)}.reading")}, is_flag=True)
        for tag, true in flags.items()
    }
    for entry in (*file["instruments"], *file["transmitters"]):
        found |= dict(_analog(entry, process))
    return found


def _analog(entry: Entry, process: Process) -> Iterator[tuple[str, Input]]:
    true = process.scope.quantity(entry["measures"])
    shown, readings = measure(unit := tag_unit(entry, true)), {}
    for name in members(entry):
        in_si = field(f"sensor.{name}.reading") * shown.scale + shown.offset
        readings[f"{name}.PV"] = reading = where(field(f"sensor.{name}.failed"), math.nan, in_si)
        yield f"{name}.PV", Input(true, unit, {f"{name}.PV": reading})
    yield f"{entry.key}.PV", Input(true, unit, readings)
