"""The believed plant with a field for each thing that may differ from its description and can be learned."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from supervisor.perception.followed import followed, is_temperature
from twin.description.expressions import Expr, Substitution, exp, field, fields_in, number
from twin.description.plant import Plant

# No description is right about these. Both are standard deviations of a logarithm.
_LAG_DOUBT = 0.5
_INERTIA_DOUBT = 0.05  # walls, baffles and fittings hold heat too
# A linear valve's rangeability, where the equation of a curved one divides by zero.
LINEAR = 1 + 1e-6


@dataclass(frozen=True)
class Unknown:
    """A constant that is learned as its `departure` from the description. `value` is what `field` then holds."""

    field: str
    words: str
    value: Expr
    deviation: float
    low: float = -3.0
    high: float = 3.0

    @property
    def departure(self) -> str:
        return f"{self.field}.departure"


def _scaled(name: str, words: str, described: float, deviation: float, sign: float = 1.0) -> Unknown:
    return Unknown(f"learned.{name}", words, described * exp(sign * field(f"learned.{name}.departure")), deviation)


@lru_cache(maxsize=32)
def unknowns(plant: Plant) -> tuple[Unknown, ...]:
    """Those that the estimator learns. Each valve's observer learns its lag and curve."""
    part = followed(plant)
    lags = (
        _scaled(f"{each.name}.lag", f"the lag of {each.name}", each.lag_s.constant, _LAG_DOUBT)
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
    return (*lags, *inertias)


@lru_cache(maxsize=32)
def learnable(plant: Plant) -> Plant:
    """It has the plant's fields in their places, and the new ones after them. Its starts hold the described values."""
    sheet, part = plant.flowsheet, followed(plant)
    at_described = Substitution({each.departure: 0 for each in unknowns(plant)})
    added = {each.field: at_described(each.value).constant for each in unknowns(plant)}

    def learned(name: str, otherwise: Expr) -> Expr:
        return field(f"learned.{name}") if f"learned.{name}" in added else otherwise

    valves = dict(sheet.valves)
    for valve in part.valves:
        added[f"learned.{valve.name}.lag"] = valve.lag_s.constant
        added[f"learned.{valve.name}.rangeability"] = rangeability(math.log(valve.rangeability.constant))
        lag, curve = (field(f"learned.{valve.name}.{item}") for item in ("lag", "rangeability"))
        valves[valve.name] = replace(valve, lag_s=lag, rangeability=curve)
    changed = replace(
        sheet,
        states=tuple(replace(x, rate=x.rate * learned(f"{x.name}.agility", number(1))) for x in sheet.states),
        valves=valves,
        instruments={name: replace(x, lag_s=learned(f"{name}.lag", x.lag_s)) for name, x in sheet.instruments.items()},
    )
    return replace(
        plant,
        digest=f"{plant.digest}-learnable",
        flowsheet=changed,
        fields=(*plant.fields, *added),
        starts={name: (*start, *added.values()) for name, start in plant.starts.items()},
    )


def rangeability(curve: float) -> float:
    """`curve` is its logarithm: 0 for a linear valve, and about 4 for one of equal percentage."""
    return math.exp(curve) if abs(curve) > LINEAR - 1 else LINEAR
