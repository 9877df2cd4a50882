"""A plant as the list of its units, indexed by name."""

import hashlib
import math
from dataclasses import dataclass
from functools import cache
from numbers import Real

from pydantic import ConfigDict, TypeAdapter

from twin.errors import Refusal, Refused, suggest
from twin.tags.alarms import SYSTEM_ALARMS
from twin.tags.declarations import CAUSES, Kind, Tag, Unit, User, Value
from twin.tags.diagram import Diagram
from twin.tags.hil import command_tags, hil_unit
from twin.tags.history import history_unit
from twin.tags.logic import LogicRows
from twin.tags.methods import MAX_TEXT_BYTES, plant_methods
from twin.tags.shadow import READ_ONLY, SHADOW_METHODS, SOURCE, read_only
from twin.tags.supervisor import supervisor_unit
from twin.tags.system import system_unit


@dataclass(frozen=True)
class Declarations:
    """What is one plant's own in its tag table. It holds no equation, so any client may have it.

    `valves` has each valve that an outside controller takes over, with the output that it then sets. `places` says
    where in the plant's state the fields of its tags and forces are.
    """

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="constants")

    kind: str
    units: tuple[Unit, ...]
    trips: dict[int, str]
    valves: dict[str, str]
    starts: tuple[str, ...]
    places: dict[str, int]
    diagrams: dict[str, Diagram]
    scan_s: float
    logic: LogicRows


@cache
def _as_json() -> TypeAdapter[Declarations]:
    return TypeAdapter(Declarations)


class TagTable:
    def __init__(self, own: Declarations) -> None:
        self.own, self.kind, self.places = own, own.kind, own.places
        self.causes = CAUSES | own.trips
        # Each of an outside controller's commands, and the output that it takes over.
        self.valves = dict(zip(command_tags(own.valves), own.valves.values(), strict=True))
        self.safety_outputs = own.logic.outputs
        self.methods = plant_methods(own.valves)
        self.units = (*own.units, system_unit(), supervisor_unit(), history_unit(), hil_unit(own.units, own.valves))
        self.is_shadow = any(tag.name == SOURCE for tag in own.units[-1].tags)
        if self.is_shadow:
            self.units = tuple(map(read_only, self.units))
            self.methods = {name: self.methods[name] for name in SHADOW_METHODS}
        self.tags = {tag.name: tag for unit in self.units for tag in unit.tags}
        self.fault_targets = {target.name: target for unit in self.units for target in unit.fault_targets}
        self.movables = {movable.tag: movable for unit in self.units for movable in unit.movables}
        declared = (*(alarm for unit in self.units for alarm in unit.alarms), *SYSTEM_ALARMS)
        self.alarms = {alarm.name: alarm for alarm in declared}
        self.constraints = tuple(constraint for unit in self.units for constraint in unit.constraints)
        # All that a supervisor learns of the plant, live or offline.
        self.measured = tuple(
            tag
            for _, tag in sorted(self.tags.items())
            if tag.field and tag.kind != Kind.TEXT and User.SUPERVISOR in tag.readers
        )
        self._by_lower = {name.lower(): tag for name, tag in self.tags.items()}

    @property
    def interface(self) -> str:
        """The same for any two plants that a supervisor cannot tell apart by their tags' names and units."""
        shared = [(tag.name, tag.unit) for tag in self.measured], sorted(self.movables)
        return hashlib.sha256(repr(shared).encode()).hexdigest()[:16]

    def to_json(self) -> str:
        return _as_json().dump_json(self.own).decode()

    @classmethod
    def from_json(cls, text: str) -> "TagTable":
        return cls(_as_json().validate_json(text))

    def place(self, name: str) -> int:
        """Where a tag's value is in the plant's state."""
        return self.places[self.tags[name].field or ""]

    def find(self, name: str) -> Tag:
        """The tag that a person means by `name`, in any letter case."""
        if tag := self._by_lower.get(name.strip().lower()):
            return tag
        raise Refused(Refusal.UNKNOWN_TAG, f"unknown tag {name[:100]!r}. {suggest(name, self.tags)}".rstrip())

    def check_write(self, tag: Tag, value: object, user: User) -> float:
        """The number to store, if `user` may ever write `value` there. The plant's modes are checked later."""
        if not tag.writers and self.is_shadow:
            raise Refused(Refusal.READ_ONLY, READ_ONLY)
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

    def checked_value(self, tag: Tag, value: object, user: User) -> Value:
        """As `check_write`, but it accepts text too, and returns the value in the tag's own type."""
        if tag.kind != Kind.TEXT or user not in tag.writers:
            return tag.typed(self.check_write(tag, value, user))
        if not isinstance(value, str):
            raise Refused(Refusal.WRONG_TYPE, f"{tag.name} takes text.")
        if len(encoded := value.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise Refused(Refusal.OUT_OF_RANGE, f"{tag.name} takes {MAX_TEXT_BYTES} bytes at most.")
        return encoded.decode()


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
