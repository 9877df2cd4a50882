"""What a fit estimates, and how far each first guess may be off."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from supervisor.perception.followed import is_temperature
from twin.compiled import Array
from twin.config import documents
from twin.config.documents import Document
from twin.config.plants import true_plant
from twin.description.entries import Entry, Origin
from twin.description.expressions import Expr, Substitution, fields_in, nodes
from twin.description.flowsheet import PARAMETER, Disturbance
from twin.description.parameters import Parameters
from twin.description.plant import Plant
from twin.description.quantities import measure
from twin.description.schema.plant_file import PlantFile
from twin.errors import UserError

# The standard deviation of a value that is drawn evenly from within its uncertainty.
EVEN_SHARE = 3**-0.5
# Standard deviations of a logarithm. That of a valve's curve reaches from linear to equal percentage.
_PRIOR_DEVIATION = {"lag": 0.7, "rangeability": 2.0, "noise": 1.0}
_LIMITS = {"lag": (0.0, 3600.0), "rangeability": (0.001, 1000.0), "noise": (0.0, math.inf)}
_FURTHEST = 10.0
# At a rangeability of exactly 1, the equation of a curved valve divides by zero.
_LINEAR = 1 + 1e-6

Kind = Literal["parameter", "lag", "rangeability", "noise", "start", "condition"]


@dataclass(frozen=True)
class Unknown:
    """It is estimated as its departure from `guess`, in units of `deviation`; on a log scale if it is `relative`.

    `field` holds it in the equations, in SI units like all numbers here. Its name is a parameter's, or else its place
    in the plant file, such as valves.FV1.lag.
    """

    name: str
    field: str
    guess: float
    deviation: float
    relative: bool = False
    kind: Kind = "parameter"
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    is_marked: bool = True  # it has an `uncertainty`; lags, curves and noise are fitted even without one
    initial: float = 0.0  # the departure at which a search begins

    def at(self, departure: Array) -> Array:
        change = departure * self.deviation
        value = self.guess * np.exp(change) if self.relative else self.guess + change
        return np.where(abs(value - 1) < _LINEAR - 1, _LINEAR, value) if self.kind == "rangeability" else value

    def shown(self, departure: float) -> float:
        """In its own unit, and within its limits."""
        value = float(np.clip(self.at(np.array(departure)), self.low, self.high))
        return measure(self.unit).from_si(value, difference=self.kind == "noise")

    @property
    def bounds(self) -> tuple[float, float]:
        """Of its departure."""
        ends = np.array([self.low, self.high])
        with np.errstate(divide="ignore"):
            change = np.log(np.maximum(ends / self.guess, 0)) if self.relative else ends - self.guess
        low, high = np.clip(np.sort(change / self.deviation), -_FURTHEST, _FURTHEST)
        return float(low), float(high)


def read_file(plant: Plant) -> tuple[Entry, Parameters]:
    layers = plant.source.documents
    file = Entry(documents.validate(PlantFile, layers).model_dump(by_alias=True, exclude_none=True), Origin(layers))
    return file, Parameters(file["parameters"], plant.source.overrides)


def settings_of(plant: Plant) -> Iterator[tuple[str, Kind, Expr, str]]:
    """Each lag, curve and noise level: its place in a plant file, its kind, its value in SI units, and its unit."""
    for valve in plant.flowsheet.valves.values():
        yield f"valves.{valve.name}.lag", "lag", valve.lag_s, "s"
        yield f"valves.{valve.name}.rangeability", "rangeability", valve.rangeability, ""
    for each in plant.flowsheet.instruments.values():
        if any(not name.startswith("change.") for name in fields_in(each.measures)):
            yield f"instruments.{each.name}.lag", "lag", each.lag_s, "s"
        yield f"instruments.{each.name}.noise", "noise", each.noise * each.measure.scale, each.unit


def unknowns_of(plant: Plant) -> list[Unknown]:
    """The uncertain parameters, and then every lag, valve curve and noise level."""
    parameters, settings = read_file(plant)[1], dict[str, tuple[Kind, float, str]]()
    for place, kind, value, unit in settings_of(plant):
        if not (named := _parameters_in(value)):
            settings[place] = kind, value.constant, unit
        elif len(named) == 1:
            settings |= {name: (kind, value, plant.parameters[name].unit) for name, value in named.items()}
    stated = {name: x.uncertainty * measure(x.unit).scale for name, x in plant.parameters.items() if x.uncertainty}
    spreads, found = stated | {name: x for name, x in _doubted(plant) if name not in stated}, []
    for name in dict.fromkeys([*spreads, *settings]):
        kind, guess, unit = settings.get(name) or ("parameter", parameters.scope[name].expr.constant, "")
        low, high = _LIMITS.get(kind, (-math.inf, math.inf))
        if name in plant.parameters:
            shown = measure(unit := plant.parameters[name].unit)
            if (entry := parameters.entries[name])["range"]:
                low, high = (end * shown.scale + shown.offset for end in parameters.scope.bounds(entry["range"], unit))
        if name not in spreads:
            deviation, relative = _PRIOR_DEVIATION[kind] * bool(guess), True
        elif relative := bool(guess) and not (kind == "parameter" and is_temperature(unit)):
            share = spreads[name] / abs(guess)  # such a value keeps its sign
            deviation = EVEN_SHARE * max(math.atanh(min(share, 0.9)), math.log1p(share))
        else:
            deviation = EVEN_SHARE * spreads[name]
        if deviation:
            field = PARAMETER + name if name in plant.parameters else f"fitted.{name}"
            found.append(Unknown(name, field, guess, deviation, relative, kind, unit, low, high, name in spreads))
    return found


def switched_on(plant: Plant, unknowns: list[Unknown]) -> tuple[Plant, list[Unknown]]:
    """A parameter of 0 can leave its equation out, as a wall's does. This puts in those of the uncertain ones.

    Their unknowns then have an `initial` departure. One that adds a state stays above 0, where that would be too fast.
    """

    def used(plant: Plant) -> dict[str, float]:
        return _parameters_in(*(state.rate for state in plant.flowsheet.states))

    fuller, found = plant, []
    for each in unknowns:
        if not each.guess and each.name in plant.parameters and each.name not in used(plant):
            setting = Document(plant.name, {"plant": {each.name: each.shown(0.5)}})
            with suppress(UserError):
                tried = true_plant(replace(plant, source=fuller.source), (setting, ("plant",)))
                if each.name in used(tried):
                    adds_state = len(tried.flowsheet.states) > len(fuller.flowsheet.states)
                    start = 0.5 if adds_state else 0.05
                    fuller, each = tried, replace(each, low=0.08 * each.deviation * adds_state, initial=start)
        found.append(each)
    return fuller, found


def _parameters_in(*equations: Expr) -> dict[str, float]:
    return {x.name.removeprefix(PARAMETER): x.constant for x in nodes(equations) if x.op == "parameter"}


def conditions_of(plant: Plant) -> list[Disturbance]:
    """What the plant file says differs from run to run, beyond the uncertainty of its parameters."""
    own = {name.replace(".", "_") for name in plant.parameters}
    return [each for each in plant.flowsheet.disturbances.values() if any(each.variation) and each.name not in own]


def _doubted(plant: Plant) -> Iterator[tuple[str, float]]:
    """A hidden error that is there from a run's start casts doubt on the parameter that it multiplies.

    That is the one which changes the rates as it does. It may be off by as much as a typical fault.
    """
    states = plant.flowsheet.states
    moved = {x.field: plant.design[x.field] + 0.001 * (place + 1) * x.typical for place, x in enumerate(states)}
    for each in (each for each in conditions_of(plant) if each.unit == "%" and not each.arrives_min):
        rates = [state.rate for state in states if f"{each.field}.value" in fields_in(state.rate)]
        point = {name: moved.get(name, plant.design[name]) for name in fields_in(*rates)}
        wanted = _values(rates, point | {f"{each.field}.value": 10.0})
        for name, value in _parameters_in(*rates).items():
            if np.allclose(_values(rates, point | {PARAMETER + name: 1.1 * value}), wanted, rtol=1e-9, atol=0):
                yield name, abs(value) * each.typical / 100
                break


def _values(equations: list[Expr], point: dict[str, float]) -> list[float]:
    return [each.constant for each in map(Substitution(point, fold=True), equations)]
