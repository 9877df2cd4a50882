"""A plant file's named values, and the settings that change them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pydantic import ValidationError

from twin.config.documents import Location
from twin.description.entries import Entry, Located, Scope
from twin.description.expressions import parameter
from twin.description.flowsheet import PARAMETER
from twin.description.grammar import Quantity, parse
from twin.description.plant import Overrides, Parameter
from twin.description.quantities import measure, usual_unit
from twin.description.schema import plant_file
from twin.description.schema.sections import lower
from twin.errors import UserError, suggest

MAX_PARAMETERS = 1000
_NUMBER_FIRST = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*(.*)")


def _is_group(given: Any) -> bool:
    return isinstance(given, dict) and "value" not in map(lower, given)


def _layered(base: Any, over: Any) -> Any:
    """A file that extends another changes only what it says of a parameter. A bare number keeps the unit."""
    if base is None or (_is_group(base) and not _is_group(over)):
        return over
    if _is_group(base):
        return base | {key: _layered(base.get(key), value) for key, value in over.items()}
    old, new = ({lower(k): v for k, v in x.items()} if isinstance(x, dict) else {"value": x} for x in (base, over))
    before, after = (_NUMBER_FIRST.fullmatch(str(each.get("value"))) for each in (old, new))
    if before and after and not after[3]:
        with suppress(UserError):
            measure(before[3])
            new["value"] = f"{new['value']} {before[3]}"
    return old | new


def _leaves(group: Entry, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for entry in group:
        name = prefix + entry.name()
        if _is_group(entry.value):
            if entry.value.keys() & {"uncertainty", "can_fail"}:
                raise entry["value"].error("is missing.")
            yield from _leaves(entry, f"{name}.")
            continue
        try:
            checked = plant_file.Parameter.model_validate(
                entry.value if isinstance(entry.value, dict) else {"value": entry.value}
            )
        except ValidationError as failure:
            error = failure.errors()[0]
            key = error.get("ctx", {}).get("key") or next(iter(error["loc"]), "value")
            raise Entry(None, entry.origin, (*entry.location, key)).error(
                "expected one value here." if error["type"] == "string_type" else error["msg"]
            ) from None
        yield name, replace(entry, value=checked.model_dump())


def _flattened(data: Any, location: Location) -> Iterator[tuple[Location, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flattened(value, (*location, *str(key).split(".")))
    elif data is not None:
        yield location, data


class Parameters:
    """`scope` has each one as a named leaf. A setting with no unit is in the unit that the plant file uses."""

    def __init__(self, section: Entry, overrides: Sequence[Overrides]) -> None:
        layers = (
            value for x in section.origin.documents for key, value in x.data.items() if lower(key) == "parameters"
        )
        self.entries = dict(_leaves(replace(section, value=reduce(_layered, layers, None))))
        self._by_lower = {name.lower(): name for name in self.entries}
        if len(self.entries) > MAX_PARAMETERS:
            raise section.error(f"there are more than the limit of {MAX_PARAMETERS}.")
        for name, entry in self.entries.items():
            if self._by_lower[name.lower()] != name:
                raise entry.error("differs from another parameter only in letter case, which settings ignore.")
        last = section.origin.documents[-1]
        for name, entry in self.entries.items():
            if last.holds(entry.location):
                section.origin.extended[name] = last.where(entry.location)
        self._settings: dict[str, str] = {}
        for document, root in overrides:
            data: Any = document.data
            for step in root:
                data = data[step]
            for location, value in _flattened(data, root):
                name = self._find(location[len(root) :], document.where(location))
                self._settings[name], section.origin.overridden[name] = str(value), document.where(location)
        self.scope = Scope()
        for name in self.entries:
            self.scope.define(name, partial(self._quantity, name))
        self.values = {name: self._described(name) for name in self.entries}

    def _find(self, path: Location, where: str) -> str:
        steps = [str(step).lower() for step in path]
        if (name := ".".join(steps)) in self._by_lower:
            return self._by_lower[name]
        known = [name.split(".") for name in self._by_lower]
        depth = max(size for size in range(len(steps) + 1) if not size or any(k[:size] == steps[:size] for k in known))
        if depth == len(steps):
            raise UserError(f"{where}: expected lines of the form 'key: value' here.")
        beside = dict.fromkeys(k[depth] for k in known if k[:depth] == steps[:depth] and len(k) > depth)
        raise UserError(f"{where}: unknown key. {suggest(steps[depth], beside) if beside else 'It takes none.'}")

    def unit(self, name: str) -> str:
        typed = _NUMBER_FIRST.fullmatch(self.entries[name]["value"].text)
        try:
            return typed[3] if typed and measure(typed[3]) else self._usual_unit(name)
        except UserError:
            return self._usual_unit(name)

    def _usual_unit(self, name: str) -> str:
        return usual_unit(self.scope.quantity(self.entries[name]["value"]).dimension)

    def _quantity(self, name: str) -> Quantity:
        entry = self.entries[name]
        given = self.scope.quantity(entry["value"])
        if name in self._settings:
            where, unit = entry.origin.overridden[name], measure(self.unit(name))
            try:
                setting = parse(self._settings[name], (), Scope().__getitem__)
            except UserError:
                raise Located(f"{where}: should be a number, not {self._settings[name][:60]!r}.") from None
            if not (setting.bare or setting.dimension == given.dimension):
                raise Located(f"{where}: should be in {self.unit(name) or 'no unit'}, or a unit like it.")
            in_si = setting.expr * unit.scale + unit.offset
            given = replace(given, expr=in_si) if setting.bare else setting
        # One that is worked out from others stays an expression of them.
        return (
            replace(given, expr=parameter(PARAMETER + name, given.expr.constant))
            if given.expr.op == "number"
            else given
        )

    def _described(self, name: str) -> Parameter:
        entry, unit = self.entries[name], self.unit(name)
        value = measure(unit).from_si(self.scope[name].expr.constant)
        if (
            entry["uncertainty"]
            and (spread := self.scope.quantity(entry["uncertainty"])).bare
            and spread.expr.constant >= 1
        ):
            raise entry["uncertainty"].error(f"needs a unit, as in {spread.expr.constant:g} %.")
        if entry["range"]:
            low, high = self.scope.bounds(entry["range"], unit)
            if not low <= value <= high:
                problem = f"cannot be {value:g}. Allowed: {low:g} to {high:g} {unit}".rstrip()
                raise Located(f"{entry.origin.where(entry.location, name)}: {problem}.")
        return Parameter(value, unit, entry["description"].text, self._uncertainty(name))

    def _uncertainty(self, name: str) -> float:
        """A percentage is one of the value, unless that is 0 and has no unit."""
        entry, given, unit = self.entries[name]["uncertainty"], self.scope[name], measure(self.unit(name))
        if not entry:
            return 0.0
        relative = self.scope.quantity(entry).dimension == measure("%").dimension
        amount = self.scope.read(entry, "%" if relative else usual_unit(given.dimension), difference=True).constant
        scale = given.expr.constant or float(given.dimension == measure("%").dimension)
        return abs(unit.from_si(amount * scale if relative else amount, difference=True))
