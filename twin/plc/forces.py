"""Forces, as on a PLC: a reading or a valve's command is held at a value, whatever the field or the logic says.

They live in the I/O image. A force on an input reaches the trips that read it, and none reaches a true value.
"""

from dataclasses import replace

from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.library.blocks.discrete.transmitters import saturation
from twin.plc.commands import is_held, unchanged
from twin.simulation.state import STATE
from twin.tags.declarations import Tag, User
from twin.tags.hil import beside, can_be_forced, is_input
from twin.tags.table import TagTable


def _at(table: TagTable, tag: Tag, item: str) -> int:
    return table.places[beside(tag, item)]


def points(table: TagTable) -> list[Tag]:
    return [tag for tag in table.tags.values() if can_be_forced(tag)]


def is_forced(values: Array, table: TagTable, tag: Tag) -> bool:
    return can_be_forced(tag) and bool(values[_at(table, tag, "forced")])


def find_point(table: TagTable, name: str) -> Tag:
    tag = table.find(name)
    if not can_be_forced(tag):
        allowed = ", ".join(point.name for point in points(table))
        raise Refused(Refusal.READ_ONLY, f"{tag.name} cannot be forced. Allowed: {allowed}.")
    return tag


def force(values: Array, plant: Plant, tag: Tag, value: float) -> None:
    table, sensor = plant.table, plant.flowsheet.sensors.get(tag.module)
    low, high = saturation(tag.low, tag.high) if is_input(tag) and sensor and sensor.failure_ma else (tag.low, tag.high)
    writable = replace(tag, writers=frozenset({User.INSTRUCTOR}), low=low, high=high)
    number = table.check_write(writable, value, User.INSTRUCTOR)
    if not is_input(tag) and is_held(values, plant, plant.flowsheet.loops[tag.module]):
        raise Refused(Refusal.WRONG_MODE, f"{tag.name} cannot be forced: the plant is tripped; reset it first.")
    hold(values, table, tag, number)


def hold(values: Array, table: TagTable, tag: Tag, number: float) -> None:
    """A force that has been checked."""
    state, place = STATE.view(values), table.place(tag.name)
    if is_forced(values, table, tag) and unchanged(values[place], number):
        return
    if is_input(tag) and not is_forced(values, table, tag):
        values[_at(table, tag, "unforced")] = values[place]
    values[place], values[_at(table, tag, "forced")] = number, True
    mask_failures(values, table)
    state.overrides += 1


def release(values: Array, table: TagTable, tag: Tag) -> None:
    """An input shows its instrument again at once. An output's loop goes on from the forced value."""
    if not is_forced(values, table, tag):
        return
    values[_at(table, tag, "forced")] = False
    if is_input(tag):
        values[_at(table, tag, "reading")] = values[_at(table, tag, "unforced")]
        values[_at(table, tag, "failed")], values[_at(table, tag, "failure_masked")] = (
            values[_at(table, tag, "failure_masked")],
            False,
        )
    STATE.view(values).overrides += 1


def mask_failures(values: Array, table: TagTable) -> None:
    """A forced input stays Good when its instrument fails: bypassing one is what a force is for."""
    for tag in filter(is_input, table.tags.values()):
        if values[_at(table, tag, "forced")] and values[_at(table, tag, "failed")]:
            values[_at(table, tag, "failed")], values[_at(table, tag, "failure_masked")] = False, True
