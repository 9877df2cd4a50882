"""Reads a plant file's trips into limits on true values, which the interlock can judge with no numerics."""

import math
from itertools import product

from twin.description.entries import Entry
from twin.description.expressions import Expr, nodes
from twin.description.flowsheet import Limit, Trip, Watched
from twin.description.quantities import measure
from twin.library.process import Process
from twin.tags.declarations import trip_cause

_MOST_ALTERNATIVES = 16
_SHAPE = "write comparisons such as `R1.T > 80 degC` or `rate(R1.T) > 5 K/min`, joined by `and` and `or`."


class Trips:
    """One latch serves all trips, so any of them moves every valve in `effects`."""

    def __init__(self, section: Entry, process: Process, valves: list[str]) -> None:
        if not section:
            raise section.error(
                "is missing. Trip limits cannot be derived: state one, such as `when: R1.T > 80 degC`."
            )
        self._process = process
        self.watched: list[Watched] = []
        self.trips: list[Trip] = []
        self.effects: dict[str, str] = {}
        for position, entry in enumerate(section):
            if len(entry.key) > 60 or not entry.key.isprintable():
                raise entry.error("a trip's name can have up to 60 characters.")
            condition = process.scope.quantity(entry["when"], rates=True).expr
            self.trips += [Trip(entry.key, trip_cause(position), each) for each in self._ways(condition, entry["when"])]
            for action in ("open", "close"):
                for valve in entry[action]:
                    if self.effects.setdefault(valve.choice(valves, "valve"), action) != action:
                        raise valve.error(f"{valve.text} is both opened and closed, and all trips share one latch.")
        if valves and not self.effects:
            raise section.error("no trip moves a valve. List them under `close` and `open`.")

    def _ways(self, node: Expr, entry: Entry) -> list[tuple[Limit, ...]]:
        """The sets of limits, any of which meets the condition."""
        if node.op not in ("and", "or"):
            return [(self._limit(node, entry),)]
        first, second = (self._ways(arg, entry) for arg in node.args)
        ways = first + second if node.op == "or" else [a + b for a, b in product(first, second)]
        if len(ways) > _MOST_ALTERNATIVES:
            raise entry.error(f"has more than the limit of {_MOST_ALTERNATIVES} alternatives.")
        return ways

    def _limit(self, node: Expr, entry: Entry) -> Limit:
        if node.op not in ("<", "<=") or (node.args[0].value is None) == (node.args[1].value is None):
            raise entry.error(
                f"each comparison needs a true value on one side and a fixed limit on the other: {_SHAPE}"
            )
        upper = node.args[0].value is not None
        limit, value = node.args if upper else node.args[::-1]
        signal = value.args[0] if value.op == "rate" else value
        if any(part.op == "rate" for part in nodes([signal])):
            raise entry.error(_SHAPE)
        if all(watched.value is not signal for watched in self.watched):
            name = next((name for name in self._process.units if self._process[name] is signal), None)
            unit = self._process.units[name] if name else ""
            field = f"watched{len(self.watched) + 1}"
            self.watched.append(Watched(name or entry.location[-2], signal, unit, measure(unit), field))  # type: ignore[arg-type]
        position = next(place for place, watched in enumerate(self.watched) if watched.value is signal)
        # A limit counts as crossed when it is reached, so a strict one is the next number beyond.
        reached = (
            limit.constant if node.op == "<=" else math.nextafter(limit.constant, math.inf if upper else -math.inf)
        )
        return Limit(position, upper, reached, value.op == "rate")

    def limit_on(self, value: Expr, upper: bool = True) -> float | None:
        """The nearest limit at which this value alone trips the plant, in SI units."""
        alone = [trip.limits[0] for trip in self.trips if len(trip.limits) == 1 and not trip.limits[0].on_rate]
        limits = [each.value for each in alone if self.watched[each.signal].value is value and each.upper == upper]
        return (min if upper else max)(limits, default=None)

    def limits_on(self, value: Expr) -> list[float]:
        return [limit for upper in (True, False) if (limit := self.limit_on(value, upper)) is not None]
