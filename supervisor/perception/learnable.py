"""The believed plant with a field for each thing that may differ from its description and can be learned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from supervisor.perception.followed import followed, is_temperature
from twin.config.documents import Document
from twin.config.plants import true_plant
from twin.description.expressions import Expr, Substitution, exp, field, fields_in, nodes, number
from twin.description.flowsheet import PARAMETER, Flowsheet, in_a_sentence
from twin.description.plant import Plant
from twin.description.quantities import Measure, measure
from twin.errors import UserError

# A standard deviation over an uncertainty: a little more than a uniform range's, so that its ends are no surprise.
UNCERTAINTY_SHARE = 0.7
# Where a description states none. Both are standard deviations of a logarithm.
_LAG_DOUBT = 0.5
_INERTIA_DOUBT = 0.05  # walls, baffles and fittings hold heat too
# A linear valve's rangeability, where the equation of a curved one divides by zero.
_LINEAR = 1 + 1e-6


@dataclass(frozen=True)
class Unknown:
    """A constant that is learned as its `departure` from the description. `value` is what `field` then holds."""

    field: str
    words: str
    value: Expr
    deviation: float
    low: float = -3.0
    high: float = 3.0
    measure: Measure | None = None  # its unit, unless the departure is the logarithm of a factor
    kin: tuple[str, ...] = ()  # the parameters behind a lag

    @property
    def departure(self) -> str:
        return f"{self.field}.departure"

    @property
    def is_omitted(self) -> bool:
        """An effect that is described as 0. Most plants have none of it at all, which no Gaussian can say."""
        return self.low == 0


def _scaled(name: str, words: str, described: float, deviation: float, sign: float = 1.0) -> Unknown:
    return Unknown(f"learned.{name}", words, described * exp(sign * field(f"learned.{name}.departure")), deviation)


def _parameters_in(*equations: Expr) -> list[str]:
    return list(dict.fromkeys(node.name.removeprefix(PARAMETER) for node in nodes(equations) if node.op == "parameter"))


def lag_doubt(plant: Plant, lag_s: Expr) -> float:
    """The standard deviation of a lag's logarithm."""
    stated = (plant.parameters[name] for name in _parameters_in(lag_s))
    shares = [each.uncertainty / abs(each.value) for each in stated if each.uncertainty and each.value]
    return UNCERTAINTY_SHARE * math.log1p(max(shares)) if shares else _LAG_DOUBT


@lru_cache(maxsize=32)
def _fuller(plant: Plant) -> Plant:
    """A parameter of 0 switches its equation off. If it is uncertain, a trace of it brings that equation back."""
    fuller = plant
    for name, each in plant.parameters.items():
        if each.uncertainty and not each.value:
            trace = Document(plant.name, {"plant": {name: 1e-6 * each.uncertainty}})
            try:
                tried = true_plant(replace(plant, source=fuller.source), (trace, ("plant",)))
            except UserError:
                continue
            # A trace of a wall would be a state too fast to follow.
            fuller = tried if len(tried.flowsheet.states) == len(plant.flowsheet.states) else fuller
    return fuller


def _parameters(plant: Plant) -> Iterator[Unknown]:
    """One that a seed draws is a disturbance, and is learned as that."""
    part, fuller = followed(plant), _fuller(plant)
    rates = (x.rate for x in fuller.flowsheet.states if x.name in {state.name for state in part.states})
    drawn = {each.name for each in part.disturbances if any(each.variation)}
    for name in _parameters_in(*rates, *(each.measures for each in part.instruments)):
        each, words = plant.parameters[name], plant.parameters[name].description or name
        if not each.uncertainty or name.replace(".", "_") in drawn:
            continue
        unit, words = measure(each.unit), in_a_sentence(words) if each.description else words
        if each.value and not is_temperature(each.unit):
            deviation = UNCERTAINTY_SHARE * math.log1p(each.uncertainty / abs(each.value))
            yield _scaled(name, words, each.value * unit.scale + unit.offset, deviation)
        else:
            value = (each.value + each.uncertainty * field(f"learned.{name}.departure")) * unit.scale + unit.offset
            yield Unknown(f"learned.{name}", words, value, UNCERTAINTY_SHARE, -3.0 if each.value else 0.0, 3.0, unit)


@lru_cache(maxsize=32)
def unknowns(plant: Plant) -> tuple[Unknown, ...]:
    """Those that the estimator learns. Each valve's observer learns its lag and curve."""
    part = followed(plant)
    lags = (
        replace(
            _scaled(f"{each.name}.lag", f"the lag of {each.name}", each.lag_s.constant, lag_doubt(plant, each.lag_s)),
            kin=tuple(_parameters_in(each.lag_s)),
        )
        for place, each in enumerate(part.instruments)
        if each.lag_s.constant
        and place not in part.meters.values()
        and any(name.startswith("state.") for name in fields_in(each.measures))
    )
    measured = {name for each in part.instruments for name in fields_in(each.measures)}
    inertias = (
        _scaled(f"{state.name}.agility", f"the heat capacity behind {state.name}", 1.0, _INERTIA_DOUBT, -1)
        for state in part.states
        if is_temperature(state.unit) and state.field in measured
    )
    return (*_parameters(plant), *lags, *inertias)


@lru_cache(maxsize=32)
def learnable(plant: Plant) -> Plant:
    """It has the plant's fields in their places, and the new ones after them. Its starts hold the described values."""
    fuller, at_described = _fuller(plant), Substitution({each.departure: 0 for each in unknowns(plant)})
    added = {name: fuller.design[name] for name in fuller.fields if name not in plant.index}
    added |= {each.field: at_described(each.value).constant for each in unknowns(plant)}
    for valve in followed(plant).valves:
        added[f"learned.{valve.name}.lag"] = valve.lag_s.constant
        added[f"learned.{valve.name}.rangeability"] = rangeability(math.log(valve.rangeability.constant))
    return replace(
        plant,
        digest=f"{plant.digest}-learnable",
        flowsheet=_with_fields(fuller.flowsheet, {name.removeprefix("learned."): field(name) for name in added}),
        fields=(*plant.fields, *added),
        starts={name: (*start, *added.values()) for name, start in plant.starts.items()},
    )


def _with_fields(sheet: Flowsheet, learned: dict[str, Expr]) -> Flowsheet:
    """The PLC's own numbers stay as described."""
    true = Substitution({PARAMETER + name: value for name, value in learned.items()})
    return replace(
        sheet,
        states=tuple(replace(x, rate=true(x.rate) * learned.get(f"{x.name}.agility", number(1))) for x in sheet.states),
        valves={
            name: replace(
                x,
                lag_s=learned.get(f"{name}.lag", x.lag_s),
                rangeability=learned.get(f"{name}.rangeability", x.rangeability),
            )
            for name, x in sheet.valves.items()
        },
        instruments={
            name: replace(x, measures=true(x.measures), lag_s=learned.get(f"{name}.lag", x.lag_s))
            for name, x in sheet.instruments.items()
        },
        calculations={
            name: replace(x, value=true(x.value)) if name.startswith("Truth.") else x
            for name, x in sheet.calculations.items()
        },
        watched=tuple(replace(x, value=true(x.value)) for x in sheet.watched),
        product=true(sheet.product),
    )


def rangeability(curve: float) -> float:
    """`curve` is its logarithm: 0 for a linear valve, and about 4 for one of equal percentage."""
    return math.exp(curve) if abs(curve) > _LINEAR - 1 else _LINEAR
