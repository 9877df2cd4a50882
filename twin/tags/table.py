"""A plant as the list of its units, indexed by name."""

import math
from collections.abc import Iterable
from numbers import Real

from twin.config.plant import Plant
from twin.errors import Refusal, Refused, suggest
from twin.tags.alarms import SYSTEM_ALARMS
from twin.tags.declarations import Kind, Tag, Unit, User
from twin.tags.hil import hil_unit
from twin.tags.history import history_unit
from twin.tags.reactor import reactor_unit
from twin.tags.supervisor import supervisor_unit
from twin.tags.system import system_unit


class TagTable:
    def __init__(self, units: Iterable[Unit], kind: str = "reactor") -> None:
        self.units, self.kind = tuple(units), kind
        self.tags = {tag.name: tag for unit in self.units for tag in unit.tags}
        self.fault_targets = {target.name: target for unit in self.units for target in unit.fault_targets}
        self.movables = {movable.tag: movable for unit in self.units for movable in unit.movables}
        declared = (*(alarm for unit in self.units for alarm in unit.alarms), *SYSTEM_ALARMS)
        self.alarms = {alarm.name: alarm for alarm in declared}
        self.constraints = tuple(constraint for unit in self.units for constraint in unit.constraints)
        # All that a supervisor learns of the plant, live or offline.
        self.measured = tuple(
            tag for tag in self.tags.values() if tag.field and tag.kind != Kind.TEXT and User.SUPERVISOR in tag.readers
        )
        self._by_lower = {name.lower(): tag for name, tag in self.tags.items()}

    def find(self, name: str) -> Tag:
        """The tag that a person means by `name`, in any letter case."""
        if tag := self._by_lower.get(name.strip().lower()):
            return tag
        raise Refused(Refusal.UNKNOWN_TAG, f"unknown tag {name[:100]!r}. {suggest(name, self.tags)}".rstrip())

    def check_write(self, tag: Tag, value: object, user: User) -> float:
        """The number to store, if `user` may ever write `value` there. The plant's modes are checked later."""
        if not tag.writers:
            raise Refused(Refusal.READ_ONLY, f"{tag.name} is read-only.")
        if user not in tag.writers:
            allowed = ", ".join(sorted(tag.writers))
            raise Refused(Refusal.WRONG_USER, f"{user} may not write {tag.name}. Allowed: {allowed}.")
        if isinstance(value, Real) and not isinstance(value, int):
            value = float(value)  # NumPy's scalars, as policies give them
        if not isinstance(value, int | float) or (isinstance(value, bool) and tag.kind != Kind.FLAG):
            raise Refused(Refusal.WRONG_TYPE, f"{tag.name} takes a number.")
        if isinstance(value, float) and not math.isfinite(value):
            raise Refused(Refusal.NOT_FINITE, f"{tag.name} takes a finite number, not {value}.")
        bounds = self.movables.get(tag.name, tag) if user == User.SUPERVISOR else tag
        if not bounds.low <= value <= bounds.high or (tag.kind != Kind.ANALOG and value != int(value)):
            states = ", ".join(f"{number} ({state})" for number, state in enumerate(tag.states))
            allowed = states or f"{bounds.low:g} to {bounds.high:g} {tag.unit}".rstrip()
            raise Refused(Refusal.OUT_OF_RANGE, f"{tag.name} cannot be {str(value)[:30]}. Allowed: {allowed}.")
        return float(value)


def number_for(tag: Tag, text: str) -> float:
    """What a person typed for `tag`: a number, or the name of one of its states."""
    states = [state.lower() for state in (("false", "true") if tag.kind == Kind.FLAG else tag.states)]
    if text.strip().lower() in states:
        return float(states.index(text.strip().lower()))
    try:
        return float(text)
    except ValueError:
        advice = suggest(text, tag.states) if tag.states else "Write a number with a decimal point and no unit."
        raise Refused(Refusal.WRONG_TYPE, f"{tag.name} cannot be {text[:60]!r}. {advice}") from None


def tag_table(plant: Plant) -> TagTable:
    process = [reactor_unit(plant)]
    if plant.train:
        from twin.tags.train import train_units

        process += train_units(plant, plant.train)
    return TagTable([*process, system_unit(), supervisor_unit(), history_unit(), hil_unit(process)], plant.kind)
