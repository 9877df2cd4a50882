"""What a fit found, in the units of the plant file and its tags."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exotherm.fitting.unknowns import EVEN_SHARE, Unknown
from twin.compiled import Array
from twin.description.plant import Plant

Z95 = 1.96
# An unknown is identified if the logs at least halve its uncertainty.
IDENTIFIED = 0.5
# Four times its uncertainty from its first guess, a value is likely to stand in for something that the equations lack.
_SUSPECT = 4 / EVEN_SHARE


@dataclass
class Estimate:
    """`departure` from the first guess, and its standard deviation `spread`, are in prior standard deviations."""

    unknown: Unknown
    departure: float = 0.0
    spread: float = 1.0
    advice: str = ""
    is_absent: bool = False  # its term was tried, and left out again

    @property
    def value(self) -> float:
        return self.unknown.shown(self.departure)

    @property
    def interval(self) -> tuple[float, float]:
        """That of a suspect value reaches back to the first guess."""
        ends = [self.departure + sign * Z95 * self.spread for sign in (-1, 1)] + [0.0] * self.is_suspect
        values = [self.unknown.shown(end) for end in ends]
        return min(values), max(values)

    @property
    def is_suspect(self) -> bool:
        at_limit = abs(self.departure) > 1e-6 and np.isclose(self.departure, self.unknown.bounds).any()
        return bool(at_limit or abs(self.departure) > _SUSPECT)

    @property
    def identified(self) -> bool:
        return self.spread <= IDENTIFIED and not self.is_suspect

    @property
    def is_informative(self) -> bool:
        """Whether the logs moved its value or narrowed its uncertainty."""
        return (self.spread < 0.95 or abs(self.departure) > 0.02) and not self.is_absent


@dataclass
class Trace:
    """One tag's samples in one log."""

    times_s: Array
    measured: Array
    simulated: Array

    @property
    def rmse(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.sqrt(np.mean((self.measured - self.simulated) ** 2)))


@dataclass
class Comparison:
    name: str
    was_fitted: bool
    notes: list[str]
    traces: dict[str, Trace] = field(default_factory=dict)


@dataclass
class Fit:
    plant: Plant
    estimates: list[Estimate]
    logs: list[Comparison]
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """An error stands under its tag and under each alias. It is null if the simulation broke down."""
        aliases = {each.tag: each.aliases for each in self.plant.flowsheet.instruments.values()}
        rmse = {
            log.name: {
                name: trace.rmse if np.isfinite(trace.rmse) else None
                for tag, trace in log.traces.items()
                for name in (tag, *aliases.get(tag, ()))
            }
            for log in self.logs
        }
        parameters = {
            each.unknown.name: dict(zip(("value", "low", "high"), (each.value, *each.interval), strict=True))
            | {"identified": each.identified, "unit": each.unknown.unit, "advice": each.advice}
            for each in self.estimates
        }
        return {"rmse": rmse, "parameters": parameters, "warnings": self.warnings}
