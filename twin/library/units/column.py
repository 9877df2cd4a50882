"""A binary column with constant relative volatility and constant molar flows, after Skogestad's Column A.

    dM/dt     = L(above) − L + V(below) − V + F                  L = (M − M_weir) / τ
    d(M·x)/dt = L(above)·x(above) − L·x + V·y(below) − V·y + F·z        y = a·x / (1 + (a − 1)·x)

x is the mole fraction of the light species, and a the relative volatility. Stage 1 is the reboiler with its sump, and
the last is the total condenser's drum. A trim heater brings the feed to its boiling point. Boiling points are linear in
x, so enthalpy is too, and constant molar flows conserve energy exactly. Other species in the feed, such as a solvent,
are left out.
"""

from collections.abc import Iterator
from functools import cached_property, partial

from twin.description.entries import Entry
from twin.description.expressions import Expr, Operand, clamp, field, most, number
from twin.description.flowsheet import DesignValue, Disturbance, ProcessState
from twin.library.process import Process, Stream, state, state_field

MAX_STAGES = 100
_OVERFLOW_PER_S = 20 / 60


def species_of(spec: Entry) -> list[str]:
    return [Entry(None, spec.origin, (*spec[key].location, spec[key].text)).name() for key in ("light", "heavy")]


class Column:
    """Its outlets are UNIT.top and UNIT.bottom."""

    def __init__(self, spec: Entry, process: Process) -> None:
        self._spec, self._process, name = spec, process, spec.key
        read = process.constants.read
        stages = round(read(spec["stages"], "", low=4, high=MAX_STAGES).constant)
        self._feed_stage = round(read(spec["feed_stage"], "", low=2, high=stages - 2).constant) - 1
        self._holdup = read(spec["holdup"], "mol", positive=True)
        self._x = [state_field(f"{name}.fraction{stage + 1}") for stage in range(stages)]
        self._M = [state_field(f"{name}.holdup{stage + 1}") for stage in range(stages)]

        def declare(item: str, unit: str, value: object, span: object = None) -> None:
            process.variable(f"{name}.{item}", unit, value, span)  # type: ignore[arg-type]

        for key, stage in (("reflux", -1), ("distillate", -1), ("boilup", 0), ("bottoms", 0)):
            declare(key, "mol/min", partial(self._pumped, key, stage))
        for end, vessel, draw, stage in (("top", "drum", "distillate", -1), ("bottom", "sump", "bottoms", 0)):
            x, M, volume = self._x[stage], self._M[stage], read(spec["molar_volume"], "L/mol", positive=True)
            declare(f"{vessel}_level", "%", lambda M=M: M / (2 * self._holdup), lambda: (0, 1))
            declare(f"{vessel}_overflow", "mol/min", lambda M=M: most(M - 2 * self._holdup, 0) * _OVERFLOW_PER_S)
            declare(f"{end}.fraction", "%", lambda x=x: x, lambda: (0, 1))
            declare(f"{end}.T", "K", partial(self._boiling_point, x))
            declare(f"{end}.outflow", "L/min", partial(self._outflow, end, draw, volume))
            declare(f"{end}.heat_capacity", "kJ/(L*K)", lambda volume=volume: self._heat_capacity / volume)
            for species, share in zip(species_of(spec), (x, 1 - x), strict=True):
                declare(f"{end}.{species}", "mol/L", lambda share=share, volume=volume: share / volume)
        declare("T", "K", partial(self._boiling_point, self._x[0]))
        declare("feed", "mol/min", lambda: self._inlet.flow * self._feed_concentration)
        declare("feed_fraction", "%", lambda: clamp(self._fed(spec["light"].text) / self._feed_concentration, 0, 1))
        declare("heat", "kW", self._bought_heat)

    def _own(self, item: str) -> Expr:
        return self._process[f"{self._spec.key}.{item}"]

    def _pumped(self, key: str, stage: int) -> Expr:
        """Pumps and the reboiler fade out between 15 and 5 % of level, so a vessel never runs quite dry."""
        wetted = clamp(5 * self._M[stage] / self._holdup - 0.5, 0, 1)
        return self._process.scope.read(self._spec[key], "mol/min", low=0) * wetted

    def _outflow(self, end: str, draw: str, molar_volume: Expr) -> Expr:
        return self._process.outflow(f"{self._spec.key}.{end}", self._own(draw) * molar_volume)

    @cached_property
    def _inlet(self) -> Stream:
        return self._process.inlet(self._spec["feed"], self._spec.key, self._process.scope)

    def _fed(self, species: str) -> Expr:
        return self._inlet.concentrations.get(species, number(0))

    @cached_property
    def _feed_concentration(self) -> Expr:
        return most(self._fed(self._spec["light"].text) + self._fed(self._spec["heavy"].text), 1e-9)

    @property
    def _heat_capacity(self) -> Expr:
        return self._process.scope.read(self._spec["heat_capacity"], "J/(mol*K)", positive=True)

    def _boiling_point(self, fraction: Expr) -> Expr:
        light, heavy = (
            self._process.scope.temperature(self._spec[f"{key}_boiling_point"]) for key in ("light", "heavy")
        )
        return heavy + fraction * (light - heavy)

    def _bought_heat(self) -> Expr:
        short = most(self._boiling_point(self._own("feed_fraction")) - self._inlet.temperature, 0)
        latent = self._process.scope.read(self._spec["latent_heat"], "kJ/mol", positive=True)
        return self._own("boilup") * latent + self._own("feed") * self._heat_capacity * short

    def states(self) -> Iterator[ProcessState]:
        process, name, x, M, top = self._process, self._spec.key, self._x, self._M, len(self._x) - 1
        first = [unit for unit in process.areas if f"{unit}.top.fraction" in process.units][0] == name  # noqa: RUF015
        harder = Disturbance(
            "volatility" if first else f"{name}_volatility",
            f"The relative volatility in {process.areas[name]}, as its excess over 1",
            process.areas[name],
            "%",
            -100,
            50,
            10,
        )
        a = process.disturbed(process.scope.read(self._spec["relative_volatility"], "", low=1.001, high=100), harder, 1)
        lag = process.constants.read(self._spec["liquid_lag"], "s", low=0.5)
        V, F, z = self._own("boilup"), self._own("feed"), self._own("feed_fraction")
        # The weirs are as high as gives the stated holdup at the design flows.
        weirs = [field(f"design.{name}.weir_{side}_feed") for side in ("below", "above")]
        for weir, flow in zip(weirs, (self._own("reflux") + F, self._own("reflux")), strict=True):
            process.design_values.append(
                DesignValue(weir.name, 0.6 * self._holdup.constant, weir + lag * flow - self._holdup)
            )
            problem = "is too small: at the design flows, more than this runs off a stage within its liquid_lag."
            process.requirements.append((weir > 0, self._spec["holdup"], problem))

        down: list[Operand] = [most(M[stage] - weirs[stage > self._feed_stage], 0) / lag for stage in range(top)]
        down = [self._own("bottoms") + self._own("sump_overflow"), *down[1:], self._own("reflux")]
        y = [a * fraction / (1 + (a - 1) * fraction) for fraction in x]
        for stage in range(top + 1):
            if stage == top:
                gained = V - down[top] - self._own("distillate") - self._own("drum_overflow")
                enriched = V * (y[stage - 1] - x[stage])
            else:
                gained = number(down[stage + 1]) - down[stage] - (V if stage == 0 else 0)
                enriched = down[stage + 1] * (x[stage + 1] - x[stage]) + V * (
                    (y[stage - 1] if stage else x[0]) - y[stage]
                )
            if stage == self._feed_stage:
                gained, enriched = gained + F, enriched + F * (z - x[stage])
            yield state(f"{name}.fraction{stage + 1}", enriched / M[stage], (stage + 0.5) / (top + 1), 1.0, "%")
            yield state(f"{name}.holdup{stage + 1}", gained, self._holdup.constant, self._holdup.constant, "mol")
