"""The plant's parameters and their allowed ranges. The values, with their meaning, are in configs/plant.yaml."""

import hashlib
import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from twin.config.documents import BUNDLED, Section, invalid, merge, read
from twin.errors import choose

Positive = Annotated[float, Field(gt=0, le=1e12)]
NonNegative = Annotated[float, Field(ge=0, le=1e12)]
Kelvin = Annotated[float, Field(ge=200, le=1000)]
Seconds = Annotated[float, Field(ge=0, le=600)]

SCAN_PERIODS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)
# Beyond this, mixing would limit the reaction; the cap bounds the solver's work in the hottest runaway.
MAX_RATE_CONSTANT_PER_MIN = 1e5
MAX_EXCHANGE_RATE_PER_MIN = 100.0
MAX_TURNOVER_PER_MIN = 20.0
PLANT_KINDS = ("reactor", "train")
BUNDLED_TRAIN = BUNDLED / "train.yaml"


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


def _drives_a_valve(loop: LoopSettings) -> LoopSettings:
    if loop.op_high > 100:
        raise invalid("op_high", "is a valve position. Allowed: at most 100.")
    return loop


ValveLoop = Annotated[LoopSettings, AfterValidator(_drives_a_valve)]


class Control(Section):
    scan_s: float
    tic101: LoopSettings
    tic102: ValveLoop
    fic101: ValveLoop

    @field_validator("scan_s")
    @classmethod
    def _divides_a_second(cls, scan_s: float) -> float:
        if scan_s not in SCAN_PERIODS_S:
            raise ValueError(f"must divide a second. Allowed: {', '.join(map(str, SCAN_PERIODS_S))}.")
        return scan_s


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


class Mixture(Section):
    heat_capacity_j_mol_k: float = Field(ge=1, le=1e5)
    vaporisation_heat_j_mol: float = Field(ge=100, le=1e7)
    boiling_a_k: Kelvin
    boiling_b_k: Kelvin
    relative_volatility: float = Field(gt=1, le=3)

    def boiling_point(self, fraction_of_b: float) -> float:
        """Linear in the composition. Enthalpy is then linear too, so constant molar flows conserve energy exactly."""
        return self.boiling_a_k + fraction_of_b * (self.boiling_b_k - self.boiling_a_k)

    @model_validator(mode="after")
    def _b_is_lighter(self) -> Self:
        _require_order(self, "boiling_b_k", "boiling_a_k")
        return self


class TrainInstruments(Section):
    flow_noise_mol_min: NonNegative
    level_noise_percent: NonNegative
    analyser_noise_percent: NonNegative
    analyser_period_s: float = Field(ge=1, le=3600)


def _require_setpoint(section: Section, key: str, name: str) -> None:
    value, loop = getattr(section, key), getattr(section, name)
    if not loop.sp_low <= value <= loop.sp_high:
        raise invalid(key, f"is {value:g}. Allowed: {name}.sp_low to sp_high, {loop.sp_low:g} to {loop.sp_high:g}.")


class Preheater(Section):
    heat_transfer_j_min_k: Positive
    holdup_mol: Positive
    design_outlet_k: Kelvin
    tic201: ValveLoop

    @model_validator(mode="after")
    def _design_is_allowed(self) -> Self:
        _require_setpoint(self, "design_outlet_k", "tic201")
        return self


class Column(Section):
    holdup_mol: Positive
    liquid_lag_min: float = Field(ge=0.03, le=1)
    design_purity_percent: float = Field(gt=0, lt=100)
    design_bottoms_percent: float = Field(gt=0, lt=100)
    specification_percent: float = Field(gt=0, lt=100)
    reflux_max_mol_min: Positive
    boilup_max_mol_min: Positive
    draw_max_mol_min: Positive
    least_load_percent: float = Field(ge=0, le=100)
    load_ramp_percent_min: Positive
    full_gain_impurity_percent: float = Field(gt=0, le=100)
    aic301: LoopSettings
    aic302: LoopSettings
    lic301: ValveLoop
    lic302: ValveLoop

    @model_validator(mode="after")
    def _design_is_allowed(self) -> Self:
        _require_setpoint(self, "design_purity_percent", "aic301")
        _require_setpoint(self, "design_bottoms_percent", "aic302")
        _require_order(self, "specification_percent", "design_purity_percent")
        least = (max(self.reflux_max_mol_min, self.boilup_max_mol_min) + self.draw_max_mol_min) / MAX_TURNOVER_PER_MIN
        if self.holdup_mol < least:
            raise invalid("holdup_mol", f"is too small to simulate with these flows. Allowed: at least {least:.4g}.")
        return self


class Train(Section):
    """The units after the reactor. Whatever is not given comes from configs/train.yaml."""

    mixture: Mixture
    instruments: TrainInstruments
    preheater: Preheater
    column: Column

    @model_validator(mode="before")
    @classmethod
    def _over_the_bundled(cls, given: Any) -> Any:
        return merge(read(BUNDLED_TRAIN).data["plant"]["train"], given)


class _Extensible(Section):
    # In a base class, since the reactor's kernels lay out only the fields that Plant itself declares.
    train: Train | None = None


class Plant(_Extensible):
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
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()[:16]

    @property
    def kind(self) -> str:
        return "reactor" if self.train is None else "train"

    def of_kind(self, kind: str) -> "Plant":
        """The same reactor, alone or at the head of the train."""
        if (kind := choose(kind, PLANT_KINDS, "plant")) == self.kind:
            return self
        return Plant.model_validate(dict(self) | {"train": {} if kind == "train" else None})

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
    def _preheater_is_large_enough(self) -> Self:
        least = self.valves.feed_max_l_min * self.reactor.feed_concentration_mol_l / MAX_TURNOVER_PER_MIN
        if self.train and self.train.preheater.holdup_mol < least:
            raise invalid("train", f"preheater.holdup_mol is too small for this feed. Allowed: at least {least:.4g}.")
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
