"""Reads the values of a plant file, so that every error names its file, line and key."""

import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from twin.config.documents import BUNDLED, Document, Location
from twin.description.expressions import Expr, evaluate, fields_in, number
from twin.description.grammar import Quantity, parse
from twin.description.quantities import NONE, combined, describe, measure, usual_unit
from twin.errors import UserError, suggest

MAX_DEPTH = 100
_MAX_CHAIN = 15
_IDENTIFIER = re.compile(r"[^\W\d]\w{0,39}")
_TAG_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


class Located(UserError):
    """An error that already says where it is."""


@dataclass
class Origin:
    """The documents of a plant file, with those that it extends first, and where settings changed its parameters."""

    documents: Sequence[Document]
    overridden: dict[str, str] = field(default_factory=dict)
    extended: dict[str, str] = field(default_factory=dict)  # the parameters that the last file sets

    def where(self, location: Location, related: str) -> str:
        """An error in a bundled file is blamed on the user's setting that caused it, which `related` helps to find."""
        holders = (d for size in range(len(location), 0, -1) for d in self.documents[::-1] if d.holds(location[:size]))
        document = next(holders, self.documents[-1])
        changed = (self.extended if document is not self.documents[-1] else {}) | self.overridden
        if mentioned := [changed[word] for word in re.findall(r"[\w.]+", related) if word in changed]:
            return mentioned[0]
        if changed and document.source.startswith(str(BUNDLED)):
            first, key = next(iter(changed.values())), ".".join(map(str, location))
            blamed = f"{first}: with this" if len(changed) == 1 else f"{first.partition(': ')[0]}: with these values"
            return f"{blamed}, {key}"
        # In a user's own file the mistake may be the file's or the setting's, so both are named.
        also = [f" (with the values from {where.partition(': ')[0]})" for where in self.overridden.values()]
        return document.where(location) + "".join(also[:1])


@dataclass(frozen=True)
class Entry:
    """One place in the file. It is false if nothing is given there."""

    value: Any
    origin: Origin
    location: Location = ()

    def __bool__(self) -> bool:
        return self.value not in (None, [], {}, False)

    def __getitem__(self, key: str | int) -> "Entry":
        inner = self.value[key] if isinstance(key, int) and self.value else (self.value or {}).get(key)
        return Entry(inner, self.origin, (*self.location, key))

    def __iter__(self) -> Iterator["Entry"]:
        keys = self.value if isinstance(self.value, dict) else range(len(self.value or ()))
        return (self[key] for key in keys)

    @property
    def key(self) -> str:
        return str(self.location[-1])

    @property
    def text(self) -> str:
        return str(self.value or "").strip()

    @property
    def worked_out(self) -> str:
        """For the end of a message: the expression behind a limit, whose parameters are what a user would change."""
        return f" That limit is `{self.text[:200]}`." if re.match(r"-?[^\W\d]", self.text) else ""

    def name(self, tag: bool = False) -> str:
        """Its key, as a name that other places can use."""
        if not (_TAG_NAME if tag else _IDENTIFIER).fullmatch(self.key) or not re.search(r"[^\W\d]", self.key):
            signs = "letters A to Z, digits, _ and -" if tag else "letters, digits and _, with a letter first"
            raise self.error(f"a name can have up to 40 {signs}.")
        return self.key

    def choice(self, allowed: Mapping[str, Any] | Sequence[str], what: str, word: str | None = None) -> str:
        """The allowed name that its value, or `word`, spells in any letter case."""
        word = self.text if word is None else word
        for name in [word] * (word in allowed) + [name for name in allowed if name.lower() == word.lower()]:
            return name
        raise self.error(f"unknown {what} {word[:60]!r}. {suggest(word, allowed)}".rstrip())

    def error(self, message: str, *related: "Entry") -> Located:
        texts = " ".join(str(entry.value) for entry in (self, *related))
        return Located(f"{self.origin.where(self.location, texts)}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise error if isinstance(error, Located) else self.error(str(error)) from None


class Scope:
    """The names that an expression can use. Each is worked out when first asked for, so order does not matter.

    `hint` explains a name that exists, but not here.
    """

    def __init__(self, parent: "Scope | None" = None, hint: Callable[[str], str] | None = None) -> None:
        self.names: ChainMap[str, Callable[[], Quantity]] = parent.names.new_child() if parent else ChainMap()
        self.hint: Callable[[str], str] = hint or (parent.hint if parent else lambda name: "")
        self._pending: list[str] = parent._pending if parent else []

    def define(self, name: str, work_out: Callable[[], Quantity]) -> None:
        known: list[Quantity] = []

        def once() -> Quantity:
            if not known:
                if name in self._pending:
                    loop = " -> ".join([*self._pending[self._pending.index(name) :], name])
                    raise UserError(f"this depends on itself with no state in between: {loop}.")
                if len(self._pending) >= _MAX_CHAIN * 2:
                    raise UserError(f"more than the limit of {_MAX_CHAIN * 2} names depend on each other in a row.")
                self._pending.append(name)
                try:
                    known.append(work_out())
                finally:
                    self._pending.pop()
            return known[0]

        self.names[name] = once

    def __getitem__(self, name: str) -> Quantity:
        if name not in self.names:
            raise UserError(self.hint(name) or f"unknown name {name[:60]!r}. {self._near(name)}".rstrip())
        return self.names[name]()

    def _near(self, name: str) -> str:
        """Symbols such as k0 are too short for the usual measure of likeness."""
        if name == "e":
            return "Write exp(x) for e to the power x."
        alike = [x for x in self.names if len(x) == len(name) > 1 and sum(map(str.__ne__, x, name)) == 1]
        return suggest(name, self.names, 12) or (f"Did you mean {alike[0]!r}?" if alike else "")

    def quantity(self, entry: Entry, rates: bool = False) -> Quantity:
        if not entry.text:
            raise entry.error("is missing.")
        in_line = map(str.strip, entry.text.split("*")) if entry.key == "valve" else ()
        for unknown in (name for name in in_line if name not in self.names):
            name, valves = unknown[:40], [x.removesuffix(".position") for x in self.names if x.endswith(".position")]
            advice = suggest(name, valves) if valves else f"List it with its full flow: `valves: {{{name}: 10 m3/h}}`."
            raise entry.error(f"unknown valve {name!r}. {advice}")
        with entry.blamed():
            try:
                result = parse(entry.text, self.names, self.__getitem__, rates)
            except RecursionError:
                raise UserError("the expression, with those that it uses, is nested too deeply.") from None
        if result.expr.depth > MAX_DEPTH:
            raise entry.error(f"with those that it uses, it is nested deeper than the limit of {MAX_DEPTH} operations.")
        return result

    def read(
        self,
        entry: Entry,
        unit: str,
        default: float | Expr | None = None,
        *,
        difference: bool = False,
        bare: bool = False,
        low: float = -math.inf,
        high: float = math.inf,
        positive: bool = False,
    ) -> Expr:
        """In SI units, and of the dimension of `unit`. With `bare`, a number with no unit is taken to be in `unit`."""
        if not entry.text and default is not None:
            return number(default)
        given, wanted = self.quantity(entry), measure(unit)
        if given.bare and bare:
            value = given.expr * wanted.scale + (0 if difference else wanted.offset)
        elif given.fits(wanted.dimension):
            value = given.expr - (given.offset if difference else 0)
        else:
            raise _misfit(entry, given, unit)
        if (amount := nominal(value)) is not None and not (low <= amount <= high and (amount > 0 or not positive)):
            shown = [f"{wanted.from_si(x, difference):.6g} {unit}".rstrip() for x in (amount, max(low, 0), low, high)]
            bounds = [f"above {shown[1]}"] if positive else [f"at least {shown[2]}"] * math.isfinite(low)
            bounds += [f"at most {shown[3]}"] * math.isfinite(high)
            raise entry.error(f"cannot be {shown[0]}. Allowed: {' and '.join(bounds) or 'a finite number'}.")
        return value

    def temperature(self, entry: Entry, default: float | Expr | None = None) -> Expr:
        return self.read(entry, "K", default, low=20, high=3000)

    def shown(self, entry: Entry, unit: str, default: float | None = None, difference: bool = False) -> float:
        """A constant as a tag in `unit` would show it. `default` is in that unit too."""
        if not entry.text and default is not None:
            return default
        value = self.read(entry, unit, difference=difference, bare=True)
        return measure(unit).from_si(value.constant, difference)

    def bounds(self, entry: Entry, unit: str, difference: bool = False) -> tuple[float, float]:
        if len(entry.value) != 2:
            raise entry.error("expected a low and a high limit, as [low, high].")
        low, high = (self.shown(limit, unit, difference=difference) for limit in entry)
        if low > high:
            raise entry.error(f"the low limit, {low:g} {unit}, must not exceed the high one, {high:g} {unit}.")
        return low, high


def _misfit(entry: Entry, given: Quantity, unit: str) -> Located:
    wanted, advice, subject = measure(unit).dimension, "", ""
    if entry.key == "valve" and "*" not in entry.text:
        subject = f"for {'.'.join(map(str, entry.location[:-1]))}, its flow "
        entry = Entry(None, entry.origin, ("valves", entry.text))
    if given.bare and entry.text[0] in "+-.0123456789":
        example = f"{entry.text[:20]} {unit}" + f" or {entry.text[:20]} degC" * (unit == "K")
        advice = f" Give it a unit, as in {example}."
    elif given.bare:
        advice = " Give that parameter a unit."
    elif (unit, usual_unit(given.dimension)) == ("L/min", "kg/h"):
        advice = " Divide it by a density, as in 9 t/h / (900 kg/m3)."
    elif usual_unit(given.dimension).count("^") or unit == "mol/(L*min)":
        for power, fix in ((-1, "a factor missing"), (1, "one factor too many")):
            if (factor := describe(combined(NONE, combined(given.dimension, wanted, -1), power))).endswith(")"):
                advice = advice or f" It has {fix}: {factor}."
    return entry.error(f"{subject}should be {describe(wanted)}, but is {describe(given.dimension)}.{advice}")


def nominal(expr: Expr) -> float | None:
    """Its value with no disturbance, if it depends on nothing else."""
    return evaluate(expr, {}) if all(name.startswith("change.") for name in fields_in(expr)) else None
