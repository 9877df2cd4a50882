"""Where the units of one plant meet: their named variables, the streams between them, and their disturbances."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, Operand, clamp, field, fields_in, least, most, number, total
from twin.description.flowsheet import DesignValue, Disturbance, ProcessState
from twin.description.grammar import Quantity
from twin.description.quantities import measure

ATMOSPHERE = 101_325.0  # Pa
WATER_HEAT_CAPACITY = 4.18e6  # J/(m³·K)
ROOM_TEMPERATURE = 293.15  # K

_INLET_KEYS = ("from", "valve", "flow", "temperature", "heat_capacity")


@dataclass(frozen=True)
class Stream:
    flow: Expr  # m³/s
    temperature: Expr
    concentrations: dict[str, Expr]  # mol/m³
    heat_capacity: Expr | None = None  # J/(m³·K), if it is known


class ProcessUnit(Protocol):
    """Its constructor declares its variables. They may use other units', so nothing is worked out until later."""

    def __init__(self, spec: Entry, process: "Process") -> None: ...

    def states(self) -> Iterable[ProcessState]: ...


class Process:
    """`constants` has the parameters as described, and `scope` the true values, disturbances included.

    An outlet is a name with the variables `.outflow` and `.T`, and one for each species that it carries.
    """

    def __init__(self, units: Entry, constants: Scope, species: list[str], disturbances: Entry) -> None:
        self.constants, self.scope, self.species = constants, Scope(constants), species
        self.areas = {unit.key: unit["area"].text or unit.key for unit in units}
        self.units: dict[str, str] = {}  # each variable's usual unit
        self.spans: dict[str, Callable[[], tuple[float, float]]] = {}
        self.disturbances: dict[str, Disturbance] = {}
        self.design_values: list[DesignValue] = []
        # What must hold at the design point, and what to blame and say if it does not.
        self.requirements: list[tuple[Expr, Entry, str]] = []
        self.streams: list[tuple[str, str]] = []
        # Outlets with a store of liquid behind them, each with the share of a draw that its level allows.
        self.wetted: dict[str, Expr] = {}
        self._configured, self._leaving = disturbances, dict[str, Expr]()
        self._inlets = [(inlet, onward) for unit in units for inlet, onward in _inlets(unit) if inlet["from"]]

    def variable(
        self,
        name: str,
        unit: str,
        value: Callable[[], Operand],
        span: Callable[[], tuple[float, float]] | None = None,
    ) -> None:
        """`span` is the range that an instrument on it would have, in SI units."""
        self.scope.define(name, lambda: Quantity(number(value()), measure(unit).dimension))
        self.units[name] = unit
        if span:
            self.spans[name] = span

    def __getitem__(self, name: str) -> Expr:
        return self.scope[name].expr

    def local_scope(self, unit: str) -> Scope:
        """In a unit's own expressions, T stands for UNIT.T."""
        scope = Scope(self.scope)
        for name, work_out in self.scope.names.items():
            if name.startswith(f"{unit}."):
                scope.names[name.removeprefix(f"{unit}.")] = work_out
        return scope

    def flow(self, entry: Entry, scope: Scope, default: float | None = None) -> Expr:
        """The volume flow of a section that has a `valve` or a `flow`."""
        if entry["valve"] and entry["flow"]:
            raise entry["flow"].error("give either this or valve.")
        if not (entry["valve"] or entry["flow"].text) and default is None:
            raise entry.error("needs a valve or a flow.")
        return scope.read(entry["valve"] or entry["flow"], "L/min", default, low=0)

    def outflow(self, outlet: str, leaving: Expr) -> Expr:
        """What goes on from an outlet, after the streams that draw a flow of their own from it."""
        for inlet, _ in self._takers(outlet, drawing=False)[1:]:
            raise inlet["from"].error(f"all of {outlet} already goes elsewhere. Give this stream a valve or a flow.")
        self._leaving[outlet] = leaving
        return most(leaving - self.drawn(outlet), 0) if self._takers(outlet, drawing=True) else leaving

    def drawn(self, outlet: str) -> Expr:
        """What the streams with a flow of their own ask of an outlet."""
        asked = total(self._asked(inlet) for inlet, _ in self._takers(outlet, drawing=True))
        return asked * self.wetted.get(outlet, 1)

    def _asked(self, inlet: Entry) -> Expr:
        return self.flow(inlet, self.local_scope(str(inlet.location[1])))

    def _takers(self, outlet: str, drawing: bool) -> list[tuple[Entry, str]]:
        return [
            (inlet, onward)
            for inlet, onward in self._inlets
            if inlet["from"].text == outlet and bool(inlet["valve"] or inlet["flow"].text) == drawing
        ]

    def _passes_to(self, outlet: str, target: str) -> bool:
        """Whether what leaves `outlet` comes out at `target` in the same instant."""
        for _ in self._inlets:
            if outlet != target:
                outlet = next((onward for _, onward in self._takers(outlet, drawing=False)), "")
        return outlet == target

    def _draw(self, inlet: Entry) -> Expr:
        """Draws are scaled down together if the source cannot supply them all. A direct recycle is always met."""
        source = inlet["from"].text
        if source in self.wetted:
            return self._asked(inlet) * self.wetted[source]
        draws = [(each, self._passes_to(onward, source)) for each, onward in self._takers(source, drawing=True)]
        if (inlet, True) in draws:
            return self._asked(inlet)
        self[f"{source}.outflow"]
        left = self._leaving[source] - total(self._asked(each) for each, returns in draws if returns)
        wanted = total(self._asked(each) for each, returns in draws if not returns)
        return self._asked(inlet) * least(most(left, 0) / most(wanted, 1e-30), 1)

    def species_in(self, inlet: Entry) -> list[str]:
        """Those that a stream can carry. It works nothing out, so a unit in a recycle can ask."""
        if inlet["from"]:
            return [name for name in self.species if f"{inlet['from'].text}.{name}" in self.scope.names]
        return [name for name in self.species if name.lower() in (key.key.lower() for key in inlet)]

    def inlet(self, entry: Entry, unit: str, scope: Scope, more_keys: tuple[str, ...] = ()) -> Stream:
        given = {key.key: key for key in entry if key.key not in (*_INLET_KEYS, *more_keys, "mixes_at_once")}
        stated = scope.read(entry["heat_capacity"], "J/(L*K)", positive=True) if entry["heat_capacity"].text else None
        if not entry["from"]:
            concentrations = {
                key.choice([*self.species, *_INLET_KEYS], "key or species", name): scope.read(key, "mol/L", low=0)
                for name, key in given.items()
            }
            return Stream(self.flow(entry, scope), scope.temperature(entry["temperature"]), concentrations, stated)
        outlets = [name.removesuffix(".outflow") for name in self.scope.names if name.endswith(".outflow")]
        source = entry["from"].text
        if entry["from"].choice(outlets, "outlet") != source:
            raise entry["from"].error(f"write the outlet's name in its own letter case, one of {', '.join(outlets)}.")
        for key in given.values():
            raise key.error(f"the stream has the composition of {source}. Leave this out.")
        self.streams.append((source.partition(".")[0], unit))

        def variable(item: str, unit: str) -> Expr:
            return self.scope.read(Entry(f"{source}.{item}", entry.origin, entry["from"].location), unit)

        carried = {
            species: [item for item in (species, f"unmixed.{species}") if f"{source}.{item}" in self.scope.names]
            for species in self.species_in(entry)
        }
        if stated is None and f"{source}.heat_capacity" in self.scope.names:
            stated = variable("heat_capacity", "J/(L*K)")
        return Stream(
            self._draw(entry) if entry["valve"] or entry["flow"].text else variable("outflow", "L/min"),
            scope.temperature(entry["temperature"]) if entry["temperature"] else variable("T", "K"),
            {species: total(variable(item, "mol/L") for item in items) for species, items in carried.items()},
            stated,
        )

    def disturbed(self, value: Expr, plain: Disturbance, origin: float = 0.0, kin: Iterable[Expr] = ()) -> Expr:
        """`value` moved by a disturbance: by so many kelvin, or by so many percent of its distance from `origin`.

        A parameter that can fail, in `value` or in the `kin` that the disturbance would move too, takes its place,
        since the two could not be told apart. One that is only uncertain does not, unless it has the same name.
        """
        if f"{plain.field}.value" in fields_in(value):
            own = self.disturbances[plain.name]
            self.disturbances[plain.name] = replace(own, can_fail=True, when_down=own.when_down or plain.when_down)
            return value
        failing = {f"{each.field}.value" for each in self.disturbances.values() if each.can_fail}
        if failing.intersection(fields_in(value, *kin)) and not self._configured[plain.name]:
            return value
        disturbance = self.disturbances.setdefault(plain.name, self._configure(plain))
        size = field(f"{disturbance.field}.value") + (field(f"{disturbance.field}.wander") if disturbance.wander else 0)
        # Changes add up, and the bounds keep any pile of them physical.
        if disturbance.unit == "K":
            return value + clamp(size, -150, 150)
        return (value - origin) * clamp(1 + size * 0.01, 0, 10) + origin

    def _configure(self, plain: Disturbance) -> Disturbance:
        entry, unit, read = self._configured[plain.name], plain.unit, self.constants
        low, high = read.bounds(entry["range"], unit, True) if entry["range"] else (plain.low, plain.high)
        return Disturbance(
            plain.name,
            entry["description"].text or plain.description,
            plain.area,
            unit,
            low,
            high,
            read.shown(entry["typical"], unit, plain.typical, True),
            read.bounds(entry["variation"], unit, True) if entry["variation"] else plain.variation,
            read.read(entry["arrives_over"], "min", 0, low=0, high=3600).constant / 60,
            read.read(entry["wander"], unit, 0, difference=True, bare=True, low=0).constant / measure(unit).scale,
            read.read(entry["wander_time"], "s", plain.wander_s, low=1).constant,
            plain.can_fail,
            entry["when_down"].text or plain.when_down,
            entry["when_up"].text or plain.when_up,
        )


def _inlets(unit: Entry) -> Iterator[tuple[Entry, str]]:
    """Each with the outlet that its flow goes straight on to, if there is one."""
    overflows = unit["outlet"].text.lower() in ("", "overflow")
    yield from ((feed, unit.key if overflows else "") for feed in unit["feeds"])
    yield from ((unit[side], f"{unit.key}.{side}") for side in ("cold", "hot"))
    yield unit["feed"], ""


def state(
    name: str, rate: Operand, initial: float, typical: float, unit: str, variable: Expr | None = None
) -> ProcessState:
    own = state_field(name)
    return ProcessState(name, own.name, number(rate), own if variable is None else variable, initial, typical, unit)


def state_field(name: str) -> Expr:
    return field(f"state.{name}")
