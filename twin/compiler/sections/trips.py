"""Reads a plant file's trips into a matrix of causes and effects, which the interlock can judge with no numerics."""

import math
import re
from dataclasses import replace
from functools import partial
from itertools import product

from twin.compiler.logic.inputs import SECTIONS, Input, read_inputs
from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, field, fields_in, nodes
from twin.description.flowsheet import Limit, Trip, Watched, trip_field
from twin.description.grammar import Quantity
from twin.description.quantities import measure
from twin.library.process import Process
from twin.tags.declarations import trip_cause
from twin.tags.logic import CauseRow

_MOST_ALTERNATIVES = 16
_LONGEST_S = 7 * 86_400
_SHAPE = (
    "write comparisons such as `TT1.PV > 80 degC` or `rate(R1.T) > 5 K/min`, and flags such as `not P1.Running`, "
    "joined by `and` and `or`."
)
_INPUT = "input."  # before an input's name, in the leaf that stands for it
_VALVES, _MOTORS = ("valves", "on_off_valves"), ("motors",)
_MOVED = {"open": _VALVES, "close": _VALVES, "stop": _MOTORS, "start": _MOTORS}


class Trips:
    """`effects` has each element that a trip moves, with its one safe state."""

    def __init__(self, file: Entry, process: Process) -> None:
        if not (section := file["trips"]):
            raise section.error("is missing. Trip limits cannot be derived: state one, such as `when: R1.T > 80 degC`.")
        self._file, self._process, self.inputs = file, process, read_inputs(file, process)
        self._scope = Scope(process.scope, _no_input)
        for name, each in self.inputs.items():
            self._scope.define(name, partial(Quantity, field(_INPUT + name), each.true.dimension))
        self.watched: list[Watched] = []
        self.trips: list[Trip] = []
        self.rows: list[CauseRow] = []
        self.hazards: dict[str, Expr] = {}
        self.effects: dict[str, str] = {}
        for position, entry in enumerate(section):
            self._cause(entry, position)
        if any(file[key] for key in ("valves", "on_off_valves", "motors")) and not self.effects:
            raise section.error("no trip moves a valve. List them under `close` and `open`.")
        plain = (
            row.effects == self.effects and row.latching and not (row.delay_s or row.bypass_s or row.hazard)
            for row in self.rows
        )
        reads_inputs = any(limit.voters for trip in self.trips for limit in (*trip.limits, *trip.permissives))
        needs_air = any(valve["fails"] for valve in file["valves"])
        self.has_matrix = not all(plain) or reads_inputs or needs_air or any(file[key] for key in SECTIONS)

    def field_of(self, element: str | None) -> str:
        """The flag that is set while the safety system holds this element."""
        return trip_field(element or "") if self.has_matrix and element in self.effects else "tripped"

    def _cause(self, entry: Entry, position: int) -> None:
        if len(entry.key) > 60 or not entry.key.isprintable():
            raise entry.error("a trip's name can have up to 60 characters.")
        read = partial(self._process.constants.read, unit="s", default=0, low=0, high=_LONGEST_S)
        row = CauseRow(
            entry.key,
            trip_cause(position),
            _module(entry, position),
            entry["when"].text,
            entry["permissive"].text,
            re.sub(r"\s", "", entry["vote"].text.lower()),
            entry["on_bad"].text or "vote",
            read(entry["delay"]).constant,
            entry["latch"].value is not False,
            read(entry["bypass"]).constant,
            entry["hazard"].text,
            self._effects(entry),
        )
        self.rows.append(row)
        if row.hazard:
            self.hazards[row.module] = self._process.scope.read(entry["hazard"], "")
        ways, armed = (self._condition(entry, key) for key in ("when", "permissive"))
        if len(ways) * len(armed) > _MOST_ALTERNATIVES:
            raise entry["permissive"].error(f"makes more than the limit of {_MOST_ALTERNATIVES} alternatives.")
        voters = max(len(limit.voters) for way in (*ways, *armed) for limit in way)
        if row.vote and voters < 2 and row.vote != "1oo1":
            raise entry["vote"].error("needs a group of transmitters under `when`. Give one a `redundancy`.")
        # A Bad input must not disarm a cause.
        armed = [tuple(replace(limit, ignores_bad=False) for limit in way) for way in armed]
        bypass = self._watch(f"{row.module}.Bypassed", field(f"{row.field}.bypassed"), "") if row.bypass_s else None
        self.trips += [Trip(row.name, row.number, a, 1 << position, b, bypass) for a, b in product(ways, armed)]

    def _effects(self, entry: Entry) -> dict[str, str]:
        effects = {}
        for action, sections in _MOVED.items():
            known = [element.key for section in sections for element in self._file[section]]
            for given in entry[action]:
                effects[name := given.choice(known, "motor" if "motors" in sections else "valve")] = action
                if (other := self.effects.setdefault(name, action)) != action:
                    raise given.error(f"{name} is under both `{other}` and `{action}`, and can have one safe state.")
        return effects

    def _condition(self, cause: Entry, key: str) -> list[tuple[Limit, ...]]:
        if key == "permissive" and not cause[key].text:
            return [()]
        return self._ways(self._scope.quantity(cause[key], rates=True).expr, cause, cause[key])

    def _ways(self, node: Expr, cause: Entry, entry: Entry) -> list[tuple[Limit, ...]]:
        """The sets of limits, any of which meets the condition."""
        if node.op not in ("and", "or"):
            return [(self._limit(node, cause, entry),)]
        first, second = (self._ways(arg, cause, entry) for arg in node.args)
        ways = first + second if node.op == "or" else [a + b for a, b in product(first, second)]
        if len(ways) > _MOST_ALTERNATIVES:
            raise entry.error(f"has more than the limit of {_MOST_ALTERNATIVES} alternatives.")
        return ways

    def _input(self, node: Expr) -> Input | None:
        return self.inputs[node.name.removeprefix(_INPUT)] if node.name.startswith(_INPUT) else None

    def _limit(self, node: Expr, cause: Entry, entry: Entry) -> Limit:
        flag = node.args[0] if node.op == "not" else node
        if (given := self._input(flag)) and given.is_flag:
            return self._voted(given, flag is node, 0.5, False, cause)
        if node.op not in ("<", "<=") or (node.args[0].value is None) == (node.args[1].value is None):
            raise entry.error(f"each comparison needs a value on one side and a fixed limit on the other: {_SHAPE}")
        upper = node.args[0].value is not None
        limit, value = node.args if upper else node.args[::-1]
        signal = value.args[0] if value.op == "rate" else value
        # A limit counts as crossed when it is reached, so a strict one is the next number beyond.
        reached = (
            limit.constant if node.op == "<=" else math.nextafter(limit.constant, math.inf if upper else -math.inf)
        )
        if given := self._input(signal):
            return self._voted(given, upper, reached, value.op == "rate", cause)
        if any(part.op == "rate" for part in nodes([signal])):
            raise entry.error(_SHAPE)
        if any(name.startswith(_INPUT) for name in fields_in(signal)):
            raise entry.error(f"the interlock does no arithmetic on its inputs, so compare each as it is: {_SHAPE}")
        return Limit(self._watch_truth(signal, cause.key, ""), upper, reached, value.op == "rate")

    def _voted(self, given: Input, upper: bool, value: float, on_rate: bool, cause: Entry) -> Limit:
        tags, needed = list(given.readings), 1
        if count := len(tags) * (len(tags) > 1):
            vote = re.fullmatch(r"([1-9])oo([1-9])", re.sub(r"\s", "", cause["vote"].text.lower()))
            if not vote or int(vote[2]) != count or int(vote[1]) > count:
                allowed = ", ".join(f"{each}oo{count}" for each in range(1, count + 1))
                raise cause["vote"].error(f"say how many of {', '.join(tags)} must agree. Allowed: {allowed}.")
            needed = int(vote[1])
        signal = self._watch_truth(given.true.expr, f"the truth behind {tags[0]}", given.unit)
        voters = tuple(self._watch(tag, reading, given.unit) for tag, reading in given.readings.items())
        return Limit(signal, upper, value, on_rate, voters, needed, cause["on_bad"].text == "ignore")

    def _watch_truth(self, signal: Expr, words: str, unit: str) -> int:
        name = next((name for name in self._process.units if self._process[name] is signal), None)
        return self._watch(name or words, signal, self._process.units[name] if name else unit)

    def _watch(self, name: str, value: Expr, unit: str) -> int:
        if all(watched.value is not value for watched in self.watched):
            self.watched.append(Watched(name, value, unit, measure(unit), f"watched{len(self.watched) + 1}"))
        return next(place for place, watched in enumerate(self.watched) if watched.value is value)

    def limit_on(self, value: Expr, upper: bool = True) -> float | None:
        """The nearest limit at which this value alone trips the plant, in SI units."""
        alone = [limit for trip in self.trips if (limit := trip.lone_limit)]
        limits = [each.value for each in alone if self.watched[each.signal].value is value and each.upper == upper]
        return (min if upper else max)(limits, default=None)

    def limits_on(self, value: Expr) -> list[float]:
        return [limit for upper in (True, False) if (limit := self.limit_on(value, upper)) is not None]


def _no_input(name: str) -> str:
    """A tag of a loop or a calculation is no input of the interlock."""
    is_dcs_tag = name.endswith((".SP", ".OP", ".MODE", ".CMD", ".Fault", ".Tripped"))
    return f"the interlock reads transmitters, switches, feedback and true values, and {name} is none." * is_dcs_tag


def _module(entry: Entry, position: int) -> str:
    if entry["tag"]:
        return Entry(None, entry.origin, (*entry["tag"].location, entry["tag"].text)).name(tag=True)
    words = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", entry.key))[:40]
    return words if re.search(r"[A-Za-z]", words) else f"Cause{position + 1}"
