"""The plant's parameters and their allowed ranges. The values, with their meaning, are in configs/plant.yaml."""

import hashlib
import math
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from twin.config.documents import Section, invalid

Positive = Annotated[float, Field(gt=0, le=1e12)]
NonNegative = Annotated[float, Field(ge=0, le=1e12)]
Kelvin = Annotated[float, Field(ge=200, le=1000)]
Seconds = Annotated[float, Field(ge=0, le=600)]

SCAN_PERIODS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)
# Beyond this, mixing would limit the reaction; the cap bounds the solver's work in the hottest runaway.
MAX_RATE_CONSTANT_PER_MIN = 1e5
MAX_EXCHANGE_RATE_PER_MIN = 100.0


def _require_order(section: Section, low: str, high: str) -> None:
    if getattr(section, low) > getattr(section, high):
        raise invalid(low, f"must not exceed {high}, which is {getattr(section, high):g}.")


class Reactor(Section):
    volume_l: Positive
    feed_concentration_mol_l: float = Field(gt=0, le=100)
    feed_temperature_k: Kelvin
    pre_exponential_per_min: float = Field(gt=0, le=1e30)
    activation_temperature_k: float = Field(gt=0, le=30_000)
    reaction_heat_j_mol: float = Field(gt=0, le=1e7)
    heat_capacity_j_l_k: float = Field(ge=10, le=1e5)
    heat_transfer_j_min_k: Positive


class Jacket(Section):
    volume_l: Positive
    heat_capacity_j_l_k: float = Field(ge=10, le=1e5)
    coolant_temperature_k: Kelvin


class DesignPoint(Section):
    temperature_k: Kelvin
    feed_l_min: Positive


class Valves(Section):
    feed_max_l_min: Positive
    coolant_max_l_min: Positive
    lag_s: Seconds


class Instruments(Section):
    temperature_lag_s: Seconds
    temperature_noise_k: NonNegative
    flow_noise_l_min: NonNegative
    analyser_noise_mol_l: NonNegative
    analyser_period_s: float = Field(ge=1, le=3600)


class LoopSettings(Section):
    gain: float = Field(ge=0.001, le=1000)
    reset_min: float = Field(ge=0.01, le=1000)
    derivative_min: float = Field(ge=0, le=10)
    filter_s: float = Field(ge=0, le=60)
    sp_low: NonNegative
    sp_high: NonNegative
    sp_ramp_per_min: NonNegative
    op_low: NonNegative
    op_high: NonNegative

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        _require_order(self, "sp_low", "sp_high")
        _require_order(self, "op_low", "op_high")
        return self


class Control(Section):
    scan_s: float
    tic101: LoopSettings
    tic102: LoopSettings
    fic101: LoopSettings

    @field_validator("scan_s")
    @classmethod
    def _divides_a_second(cls, scan_s: float) -> float:
        if scan_s not in SCAN_PERIODS_S:
            raise ValueError(f"must divide a second. Allowed: {', '.join(map(str, SCAN_PERIODS_S))}.")
        return scan_s

    @field_validator("tic102", "fic101")
    @classmethod
    def _drives_a_valve(cls, loop: LoopSettings) -> LoopSettings:
        if loop.op_high > 100:
            raise invalid("op_high", "is a valve position. Allowed: at most 100.")
        return loop


class Startup(Section):
    temperature_ramp_k_min: Positive
    temperature_lead_k: Positive
    feed_ramp_l_min_per_min: Positive


class TripLimits(Section):
    temperature_k: Kelvin
    rate_k_min: Positive
    rate_above_k: Kelvin


class SupervisorLimits(Section):
    temperature_low_k: Kelvin
    temperature_high_k: Kelvin
    feed_low_l_min: NonNegative
    feed_high_l_min: Positive

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        _require_order(self, "temperature_low_k", "temperature_high_k")
        _require_order(self, "feed_low_l_min", "feed_high_l_min")
        return self


class Variation(Section):
    feed_concentration_low_percent: float = Field(ge=-50, le=50)
    feed_concentration_high_percent: float = Field(ge=-50, le=50)
    feed_temperature_low_k: float = Field(ge=-50, le=50)
    feed_temperature_high_k: float = Field(ge=-50, le=50)
    ramp_min: float = Field(ge=0, le=60)
    catalyst_activity_percent: float = Field(ge=0, le=50)
    heat_transfer_percent: float = Field(ge=0, le=50)

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        _require_order(self, "feed_concentration_low_percent", "feed_concentration_high_percent")
        _require_order(self, "feed_temperature_low_k", "feed_temperature_high_k")
        return self


class Plant(Section):
    reactor: Reactor
    jacket: Jacket
    design_point: DesignPoint
    valves: Valves
    instruments: Instruments
    control: Control
    startup: Startup
    trip: TripLimits
    supervisor_limits: SupervisorLimits
    variation: Variation

    @property
    def scans_per_second(self) -> int:
        return round(1 / self.control.scan_s)

    @property
    def digest(self) -> str:
        """Identifies these parameters in manifests and fitted files, and between processes."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        design, control, limits = self.design_point, self.control, self.supervisor_limits
        within = (
            ("design_point", "temperature_k", design.temperature_k, "tic101"),
            ("design_point", "feed_l_min", design.feed_l_min, "fic101"),
            ("supervisor_limits", "temperature_low_k", limits.temperature_low_k, "tic101"),
            ("supervisor_limits", "temperature_high_k", limits.temperature_high_k, "tic101"),
            ("supervisor_limits", "feed_low_l_min", limits.feed_low_l_min, "fic101"),
            ("supervisor_limits", "feed_high_l_min", limits.feed_high_l_min, "fic101"),
        )
        for section, key, value, name in within:
            loop = getattr(control, name)
            if not loop.sp_low <= value <= loop.sp_high:
                allowed = f"control.{name}.sp_low to sp_high, {loop.sp_low:g} to {loop.sp_high:g}"
                raise invalid(section, f"{key} is {value:g}. Allowed: {allowed}.")
        if design.temperature_k >= self.trip.temperature_k:
            raise invalid(
                "design_point", f"temperature_k must be below trip.temperature_k, {self.trip.temperature_k:g}."
            )
        if design.feed_l_min > self.valves.feed_max_l_min:
            raise invalid("design_point", f"feed_l_min exceeds valves.feed_max_l_min, {self.valves.feed_max_l_min:g}.")
        return self

    @model_validator(mode="after")
    def _slow_enough_to_simulate(self) -> Self:
        reactor, jacket = self.reactor, self.jacket
        transfer = reactor.heat_transfer_j_min_k
        rates = {
            "reactor": (self.valves.feed_max_l_min + transfer / reactor.heat_capacity_j_l_k) / reactor.volume_l
            + reactor.pre_exponential_per_min * math.exp(-reactor.activation_temperature_k / self.trip.temperature_k),
            "jacket": (self.valves.coolant_max_l_min + transfer / jacket.heat_capacity_j_l_k) / jacket.volume_l,
        }
        for section, rate in rates.items():
            if rate > MAX_EXCHANGE_RATE_PER_MIN:
                raise invalid(
                    section,
                    f"its time constant is {60 / rate:.2g} s, below the limit of {60 / MAX_EXCHANGE_RATE_PER_MIN:g} s. "
                    "Check the units of its volume, flow, heat transfer and kinetics.",
                )
        return self
