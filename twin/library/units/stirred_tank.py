"""A stirred tank of liquid with constant density and heat capacity: continuous, batch or semi-batch.

    dV/dt     = Σ q_in − q_out
    d(V·C)/dt = Σ q_in·C_in − q_out·C + V·Σ ν·r
    V·ρCp·dT/dt = Σ q_in·ρCp_in·(T_in − T) − V·Σ ΔH·r + Q

Each species' state is its amount over the full tank's volume, so that the balances hold in an empty tank too. With an
agitator, feed first joins an unmixed layer, which does not react until it has been stirred in.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from twin.description.entries import Entry, Scope, nominal
from twin.description.expressions import Expr, clamp, evaluate, fields_in, least, most, number, total
from twin.description.flowsheet import Disturbance, ProcessState
from twin.description.grammar import Quantity
from twin.description.quantities import measure
from twin.library.process import ROOM_TEMPERATURE, Process, Stream, state, state_field
from twin.library.units.headspace import Headspace
from twin.library.units.heat_transfer import HeatTransfer

GAS = "gas"
# No reaction can use a reactant up faster than mixing brings it together. This also bounds the hottest runaway.
MIXING_LIMIT_PER_S = 1e5 / 60
# The last hundredth of the volume is where an outlet runs dry and an overflow begins.
_EDGE = 0.01
_TERM = re.compile(r"(\d+\.?\d*|\.\d+)?\s*\*?\s*([^\W\d]\w{0,39})")
_RESERVED = ("T", "Tj", "Tw", "volume", "level", "inflow", "outflow", "heat_capacity", "temperature", "flow")


def stoichiometry(equation: Entry) -> dict[str, float]:
    """Each species' coefficient, negative for a reactant."""
    sides = re.split(r"<?[-=]+>|→|⇌", equation.text)
    if len(sides) != 2 or not sides[0].strip():
        raise equation.error("write a reaction as `2 A + B -> C`.")
    coefficients: dict[str, float] = {}
    for sign, side in zip((-1, 1), sides, strict=True):
        for term in filter(None, map(str.strip, side.split("+"))):
            if not (found := _TERM.fullmatch(term)) or found[2] in _RESERVED:
                raise equation.error(
                    f"{term[:40]!r} cannot be a species. Use one word, and none of {', '.join(_RESERVED)}."
                )
            coefficients[found[2]] = coefficients.get(found[2], 0.0) + sign * float(found[1] or 1)
    return coefficients


def species_of(spec: Entry) -> list[str]:
    gases = [GAS, *(gas.text for gas in spec["headspace"]["gases"])]
    named = [name for reaction in spec["reactions"] for name in stoichiometry(reaction["equation"])]
    inert = [Entry(None, entry.origin, (*entry.location, entry.text)).name() for entry in spec["species"]]
    return [name for name in dict.fromkeys([*named, *inert]) if name not in gases]


class StirredTank:
    def __init__(self, spec: Entry, process: Process) -> None:
        self._spec, self._process, self.name = spec, process, spec.key
        name, initial = spec.key, spec["initial"]
        self._capacity = process.constants.read(spec["volume"], "L", positive=True)
        self._outlet = spec["outlet"].text.lower() or "overflow"
        self._has_level = self._outlet != "overflow" or bool(initial["volume"].text or spec["headspace"]["vapour"])
        self._fill = state_field(f"{name}.volume") if self._has_level else number(1)
        self._reactions = [(reaction, stoichiometry(reaction["equation"])) for reaction in spec["reactions"]]
        fed = {key.key.lower() for inlets in (*spec["feeds"], initial) for key in inlets if key}
        self._species = [
            species
            for species in process.species
            if species in species_of(spec) or species.lower() in fed or "from" in fed
        ]
        self._temperature = state_field(f"{name}.T")
        self._heat = HeatTransfer(spec, process, self._disturbance)
        if spec["headspace"] and "P" in process.species:
            raise spec["headspace"].error("its pressure is named P, so the species P needs another name.")
        self._headspace = Headspace(spec, process) if spec["headspace"] else None
        if self._has_level:
            process.wetted[name] = clamp(self._fill / _EDGE, 0, 1)
        self._declare()

    def _declare(self) -> None:
        def declare(item: str, unit: str, value: object, span: object = None) -> None:
            self._process.variable(f"{self.name}.{item}", unit, value, span)  # type: ignore[arg-type]

        declare("T", "K", lambda: self._temperature)
        declare("volume", "L", lambda: self._volume, lambda: (0, self._capacity.constant))
        declare("level", "%", lambda: self._fill, lambda: (0, 1))
        declare("inflow", "L/min", lambda: self._inflow)
        declare("fresh_inflow", "L/min", lambda: total(feed.flow for feed in self._feeds if not self._returns(feed)))
        declare("outflow", "L/min", lambda: self._process.outflow(self.name, self._outflow))
        declare("spilled", "L/min", lambda: self._spilled)
        declare("heat_capacity", "kJ/(L*K)", lambda: self._heat_capacity)
        declare("reaction_heat", "kW", lambda: self._reaction_heat)
        declare("cooling", "kW", lambda: -self._heat_input)
        declare("gas_made", "mol/min", lambda: self._gas_made)
        declare("agitator", "%", lambda: self._speed, lambda: (0, 1.2))
        for species in self._species:
            declare(species, "mol/L", partial(self._concentration, species), partial(self._span, species))
            declare(f"made.{species}", "mol/min", partial(self._made, species))
            declare(f"amount.{species}", "mol", partial(self._amount, species))
        for species in self._species if self._spec["agitator"] else ():
            declare(f"unmixed.{species}", "mol/L", partial(self._unmixed, species))

    def _disturbance(self, name: str, text: str, unit: str, low: float, high: float, typical: float) -> Disturbance:
        """The first tank's have plain names, such as heat_transfer."""
        first = self.name == next(iter(self._process.areas))
        name, text = (name, text) if first else (f"{self.name}_{name}", f"{text} of {self.name}")
        return Disturbance(name, text, self._process.areas[self.name], unit, low, high, typical)

    @cached_property
    def _scope(self) -> Scope:
        return self._process.local_scope(self.name)

    @property
    def _volume(self) -> Expr:
        return self._fill * self._capacity

    def _concentration(self, item: str) -> Expr:
        return state_field(f"{self.name}.{item}") * (1 / most(self._fill, 1e-6))  # one division serves them all

    @cached_property
    def _layered(self) -> set[str]:
        feeds = self._spec["feeds"] if self._spec["agitator"] else ()
        return {species for feed in feeds if not feed["mixes_at_once"] for species in self._process.species_in(feed)}

    def _unmixed(self, species: str) -> Expr:
        return self._concentration(f"unmixed.{species}") if species in self._layered else number(0)

    def _amount(self, species: str) -> Expr:
        items = [species, *[f"unmixed.{species}"] * (species in self._layered)]
        return total(state_field(f"{self.name}.{item}") for item in items) * self._capacity

    @cached_property
    def _heat_capacity(self) -> Expr:
        entry, read = self._spec["heat_capacity"], self._scope.read
        dimension = self._scope.quantity(entry).dimension
        if dimension == measure("J/K").dimension:
            return read(entry, "J/K", positive=True) / self._capacity
        if dimension == measure("J/(kg*K)").dimension:
            return read(entry, "J/(kg*K)", positive=True) * read(self._spec["density"], "kg/L", positive=True)
        return read(entry, "J/(L*K)", low=1e4, high=1e8)

    def _heat_capacity_of(self, feed: Stream) -> Expr:
        return self._heat_capacity if feed.heat_capacity is None else feed.heat_capacity

    @cached_property
    def _feeds(self) -> list[Stream]:
        richer = self._disturbance("feed_concentration", "The feed's concentration", "%", -100, 200, 15)
        warmer = self._disturbance("feed_temperature", "The feed's temperature", "K", -100, 100, 10)
        feeds, disturbed = [], self._process.disturbed
        for entry in self._spec["feeds"]:
            feed = self._process.inlet(entry, self.name, self._scope)
            if not entry["from"]:
                concentrations = {species: disturbed(value, richer) for species, value in feed.concentrations.items()}
                feed = replace(feed, temperature=disturbed(feed.temperature, warmer), concentrations=concentrations)
            feeds.append(feed)
        return feeds

    def _returns(self, feed: Stream) -> bool:
        """Whether it brings the tank's own contents straight back, as a pump-around through a cooler does."""
        own = state_field(f"{self.name}.").name
        return any(name.startswith(own) for name in fields_in(*feed.concentrations.values()))

    @cached_property
    def _inflow(self) -> Expr:
        return total(feed.flow for feed in self._feeds)

    @cached_property
    def _outflow(self) -> Expr:
        """Streams that draw more than the outlet passes take the rest from the contents."""
        if not self._has_level:
            return self._inflow
        if self._outlet == "overflow":
            passed = self._inflow * clamp((self._fill - 1) / _EDGE + 1, 0, 2)
        elif self._outlet == "none":
            passed = number(0)
        else:
            passed = self._scope.read(self._spec["outlet"], "L/min", low=0) * self._process.wetted[self.name]
        drawn = self._process.drawn(self.name)
        return passed if drawn.value == 0 else most(passed, drawn)

    @cached_property
    def _spilled(self) -> Expr:
        """A tank with no overflow spills when it is overfilled, and that goes to no other unit."""
        return number(0) if self._outlet == "overflow" else self._inflow * clamp((self._fill - 1) / _EDGE, 0, 2)

    @cached_property
    def _rates(self) -> list[Expr]:
        activity = self._disturbance("catalyst_activity", "The reaction's rate", "%", -100, 500, 25)
        # A solver can leave a spent reactant just below zero, where its rate law would run backwards without bound.
        present = {species: most(self._concentration(species), 0) for species in self._species}
        scope, rates = Scope(self._scope), []
        for species, concentration in present.items():
            scope.define(species, partial(Quantity, concentration, measure("mol/L").dimension))
        laws = [scope.read(reaction["rate"], "mol/(L*min)") for reaction, _ in self._reactions]
        for law, (_, coefficients) in zip(laws, self._reactions, strict=True):
            rate = self._process.disturbed(law, activity, kin=laws)
            for species, coefficient in coefficients.items():
                if coefficient < 0 and species in self._species:
                    rate = least(rate, present[species] * (MIXING_LIMIT_PER_S / -coefficient))
            rates.append(rate)
        return rates

    def _formation(self, species: str) -> Expr:
        """In mol/(m³·s)."""
        terms = zip(self._rates, self._reactions, strict=True)
        return total(rate * coefficients.get(species, 0.0) for rate, (_, coefficients) in terms)

    def _made(self, species: str) -> Expr:
        return self._formation(species) * self._volume

    @cached_property
    def _gas_made(self) -> Expr:
        gases = dict.fromkeys(name for _, named in self._reactions for name in named if name not in self._species)
        return total(map(self._made, gases))

    @cached_property
    def _reaction_heat(self) -> Expr:
        heats = (self._scope.read(entry["heat"], "kJ/mol", low=-1e8, high=1e8) for entry, _ in self._reactions)
        return total(rate * -heat for rate, heat in zip(self._rates, heats, strict=True)) * self._volume

    @cached_property
    def _speed(self) -> Expr:
        if not self._spec["agitator"]:
            return number(1)
        slower = self._disturbance("agitator", "The agitator's speed", "%", -100, 20, 50)
        return most(
            self._process.disturbed(self._scope.read(self._spec["agitator"]["speed"], "%", 1, low=0), slower), 0
        )

    @cached_property
    def _heat_input(self) -> Expr:
        """The jacket works on the wetted wall, and less well on liquid that is not stirred."""
        unstirred = self._scope.read(self._spec["agitator"]["unstirred_heat_transfer"], "%", 0.3, low=0, high=1)
        stirring = unstirred + (1 - unstirred) * self._speed if self._spec["agitator"] else 1
        return self._heat.into_liquid(self._scope, most(self._fill, _EDGE) * stirring)

    @cached_property
    def _initial(self) -> dict[str, float]:
        """A continuous tank that says nothing starts full of its feed."""
        given, read = self._spec["initial"], self._process.constants.read
        keys = ("volume", "temperature", "jacket_temperature")
        values = {
            key.choice([*self._species, *keys], "key or species", key.key): read(key, "mol/L", low=0).constant
            for key in given
            if key.key not in keys
        }
        for feed in self._feeds if not given and not self._has_level else ():
            for species, value in feed.concentrations.items():
                values[species] = values.get(species, 0.0) + (nominal(value) or 0.0) / len(self._feeds)
        fed = next((nominal(feed.temperature) for feed in self._feeds), None)
        values["T"] = self._process.constants.temperature(given["temperature"], fed or ROOM_TEMPERATURE).constant
        full = self._capacity.constant
        return values | {"volume": read(given["volume"], "L", full, low=0, high=full * (1 + 1e-9)).constant}

    @cached_property
    def _richest(self) -> float:
        fed = (nominal(value) or 0.0 for feed in self._feeds for value in feed.concentrations.values())
        return max([*fed, *(self._initial.get(species, 0.0) for species in self._species), 0.0]) or 1000.0

    def _span(self, species: str) -> tuple[float, float]:
        """Half as much again as can be there: what is fed or charged, or what the scarcest reactant can make."""
        most_of = {name: self._initial.get(name, 0.0) for name in self._species}
        for feed in self._feeds:
            for name, value in feed.concentrations.items():
                most_of[name] = max(
                    most_of.get(name, 0.0), self._richest if nominal(value) is None else nominal(value) or 0
                )
        supplied = dict(most_of)
        for _, coefficients in self._reactions * 2:
            extent = min(
                (most_of.get(name, 0.0) / -count for name, count in coefficients.items() if count < 0), default=0
            )
            for name in most_of.keys() & coefficients.keys():
                most_of[name] = max(most_of[name], supplied[name] + extent * coefficients[name])
        return 0.0, 1.5 * (most_of[species] or self._richest)

    def states(self) -> Iterator[ProcessState]:
        name, T, capacity, initial = self.name, self._temperature, self._capacity, self._initial
        boiling = self._headspace.boiling(self._scope) if self._headspace else (number(0), number(0))
        leaving = self._outflow + self._spilled
        filling = (self._inflow - leaving - boiling[1]) / capacity
        if self._has_level:
            yield state(f"{name}.volume", filling, initial["volume"], 1.0, "L", self._volume)
        washing = leaving / capacity
        for species in self._species:
            fed = total(feed.flow / capacity * feed.concentrations.get(species, 0.0) for feed in self._feeds)
            if species in self._layered:
                layer = self._unmixed(species)
                stirred_in = state_field(f"{name}.unmixed.{species}") * self._mixing
                yield state(
                    f"{name}.unmixed.{species}", fed - stirred_in - washing * layer, 0, self._richest, "mol/L", layer
                )
                fed = stirred_in
            concentration = self._concentration(species)
            rate = fed - washing * concentration + self._formation(species) * self._fill
            yield state(f"{name}.{species}", rate, initial.get(species, 0.0), self._richest, "mol/L", concentration)

        carried_in = total(feed.flow * self._heat_capacity_of(feed) * (feed.temperature - T) for feed in self._feeds)
        heat = carried_in + self._reaction_heat + self._heat_input - boiling[0]
        warming = heat * (1 / (self._heat_capacity * capacity * most(self._fill, _EDGE)))
        yield state(f"{name}.T", warming, initial["T"], 100.0, "K")
        yield from self._heat.states(initial["T"])
        if self._headspace:
            start = {T.name: initial["T"], self._fill.name: initial["volume"] / capacity.constant}
            yield from self._headspace.states(self._scope, warming, filling, partial(evaluate, values=start))

    @cached_property
    def _mixing(self) -> Expr:
        """Per second. A turbulent blend time goes as one over the speed."""
        agitator, read = self._spec["agitator"], self._scope.read
        unstirred = read(agitator["unstirred_mixing_time"], "s", 10 * 3600, positive=True)
        return self._speed / read(agitator["mixing_time"], "s", positive=True) + 1 / unstirred
