"""The gate: setpoints pass only if every plausible plant survives them, and can still be parked afterwards."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from twin.plc.state import PLANT, STATE

from supervisor.planning.downstream import Downstream
from supervisor.planning.rollouts import STEPS_PER_SECOND, Rollout
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.description.plant import Plant
from twin.errors import Refused
from twin.tags.declarations import Mode, User

Setpoints = Mapping[str, float]

HORIZON_S = 900
PARKING_S = 90
PLANTS = 64
STALE_S = 3.0
WRITE_DELAY_S = 1

# Rollouts trip a little early, which covers their coarser step.
_TEMPERATURE_MARGIN_K = 0.5
_RATE_MARGIN = 0.9
_BAND_STEP_S = 10
_HANDICAP_SHARES = (1.0, 0.0, 1.0, 0.35, 0.7)
_HEAT_TRANSFER = "state.reactor.disturbances.heat_transfer.value"
_COOLANT_CAPACITY = "state.reactor.coolant_valve.capacity"


@dataclass(frozen=True)
class Standard:
    """How long faults go on growing in a rollout, and by what share its cooling is handicapped."""

    process_growth_s: float
    sensor_growth_s: float
    handicap: float
    # In some plants the growth stops early, since setpoints must not be safe only because a fault gets worse.
    growth_shares: tuple[float, ...] = (1.0, 1.0, 0.4, 0.0)
    # With so short a view of growth, a fault that grows on must still leave the time to park after this long.
    park_after_s: int | None = None


# Anyone else's setpoints must be safe even if nobody ever touches them again.
UNATTENDED = Standard(math.inf, math.inf, 0.015)
# The planner reviews its own every few seconds, so they need to outlast only the growth until well past its next move.
ATTENDED = Standard(150, 60, 0.015, park_after_s=75)
# ... or until a person has had the time to act on its next proposal.
AWAITING_PERSON = Standard(210, 120, 0.02, park_after_s=120)
_GROWING = Standard(300, 300, 0.0, growth_shares=(1.0, 0.75, 0.5))
_GROWING_PARKING_S = 420
# The share of the plants that a delay may cost; below it lie the wild guesses at a new fault's slope.
_DELAY_RISK = 0.25


@dataclass(frozen=True)
class Outcome:
    """What became of the plants. A plant's peak counts up to its trip."""

    trip_risk: float
    worst_peak_k: float
    production_mol_min: float
    first_trip_s: float | None

    def __str__(self) -> str:
        if self.first_trip_s is None:
            return f"no trip, worst peak {self.worst_peak_k:.1f} K, production {self.production_mol_min:.1f} mol/min"
        parking = " (they can no longer be parked)" if self.first_trip_s > HORIZON_S else ""
        return f"{self.trip_risk:.0%} of the plausible plants trip, the first after {self.first_trip_s:.0f} s{parking}"


@dataclass(frozen=True)
class Verdict:
    """`outcome` is None if the setpoints were refused without a rollout."""

    passed: bool
    reason: str
    outcome: Outcome | None = None


class Trial:
    """Some plausible plants under one standard, on which any number of setpoints can be tried."""

    def __init__(self, gate: "Gate", plants: Plausible, standard: Standard) -> None:
        self._gate, self._plants, self._park_after_s = gate, plants, standard.park_after_s
        self._time_s = plants.time_s
        self._start = start = Rollout.of(plants.states)
        start["state.clock_ms"] = 1000 * plants.time_s
        # No scenario has a seed this large, so a rollout never shares the real plant's noise.
        start["state.seed"] = start.per_plant(np.arange(len(plants.states), dtype=np.float64) + 2**32)
        # Less heat transfer leaves room before the valve saturates, and less coolant before the loop oscillates.
        # The plants get different shares of it, because a limit cycle can be safe by the luck of its phase.
        handicaps = standard.handicap * start.per_plant(np.resize(_HANDICAP_SHARES, len(plants.states)))
        start[_HEAT_TRANSFER] = (100 + start[_HEAT_TRANSFER]) * (1 - handicaps) - 100
        start[_COOLANT_CAPACITY] *= 1 - 2 * handicaps
        for field in gate.noise_fields:
            start[field] *= gate.noise_factor
        self._growth_ends: dict[int, list[tuple[str, Array]]] = {}
        growth_shares = start.per_plant(np.resize(standard.growth_shares, len(plants.states)))
        for growth in plants.growth:
            field, per_min = f"state.{growth.field}", start.per_plant(growth.per_min)
            start[field] += per_min
            limit_s = standard.sensor_growth_s if ".sensors." in field else standard.process_growth_s
            for share in set(standard.growth_shares):
                end_s = round(min(growth.lasts_s, share * min(limit_s, HORIZON_S + PARKING_S)))
                self._growth_ends.setdefault(max(end_s, 1), []).append((field, per_min * (growth_shares == share)))

    def outcome(
        self, setpoints: Setpoints, hold_s: int = HORIZON_S, then: Setpoints | None = None, parking_s: int = PARKING_S
    ) -> Outcome:
        rollout = self._start.fork()
        self._advance(rollout, setpoints, 0, hold_s, WRITE_DELAY_S)
        production = float(rollout["produced_mol"].mean()) / hold_s * 60
        self._advance(rollout, then or self._gate.parked, hold_s, hold_s + parking_s, hold_s)
        tripped = rollout["state.tripped"] > 0
        first = float(rollout["state.trip_time_s"][tripped].min()) - self._time_s if tripped.any() else None
        return Outcome(float(tripped.mean()), float(rollout["peak_k"].max()), production, first)

    def is_safe(self, setpoints: Setpoints) -> bool:
        return self.survivors(setpoints) is not None

    def survivors(self, setpoints: Setpoints) -> Rollout | None:
        """The plants at the end of the horizon, if the setpoints are safe. It stops at the first trip."""
        rollout, end_s = self._start.fork(), HORIZON_S + PARKING_S
        for part in rollout.banks():
            if not self._advance(part, setpoints, 0, HORIZON_S, WRITE_DELAY_S, give_up_at_trip=True):
                return None
        parked = self._advance(rollout.fork(), self._gate.parked, HORIZON_S, end_s, HORIZON_S, give_up_at_trip=True)
        return rollout if parked and not self.closes_way_out(setpoints) else None

    def held(self) -> Rollout:
        """The plants at the end of the horizon if nothing is written, tripped or not."""
        rollout = self._start.fork()
        self._advance(rollout, {}, 0, HORIZON_S, WRITE_DELAY_S)
        return rollout

    def closes_way_out(self, setpoints: Setpoints) -> bool:
        """Whether, if the faults grow on, a while at these setpoints loses plants that an escape now would save."""
        if self._park_after_s is None or not self._plants.growth:
            return False
        risks = self._escape_risks(setpoints, self._park_after_s)
        return all(risk > _DELAY_RISK and risk > self._least_risk_now + _DELAY_RISK for risk in risks)

    def _escape_risks(self, setpoints: Setpoints, hold_s: int) -> Iterator[float]:
        for escape in self._gate.escapes(self._plants):
            yield self._growing.outcome(setpoints, hold_s, escape, _GROWING_PARKING_S).trip_risk

    @cached_property
    def _growing(self) -> "Trial":
        return Trial(self._gate, self._plants, _GROWING)

    @cached_property
    def _least_risk_now(self) -> float:
        return min(self._escape_risks({}, WRITE_DELAY_S))

    def band(self, setpoints: Setpoints) -> dict[str, list[float]]:
        """The lowest, middle and highest true temperature over the horizon. It ends where a plant trips."""
        rollout, rows = self._start.fork(), []
        for second in range(0, HORIZON_S + 1, _BAND_STEP_S):
            tripped = rollout["state.tripped"] > 0
            temperatures = np.where(tripped, rollout["peak_k"], rollout["state.reactor.vessel.temperature"])
            rows.append([self._time_s + second, *np.quantile(temperatures, (0, 0.5, 1)).round(2).tolist()])
            if tripped.mean() > 0.5:
                break
            self._advance(rollout, setpoints, second, second + _BAND_STEP_S, WRITE_DELAY_S)
        return dict(zip(("time_s", "low", "middle", "high"), map(list, zip(*rows, strict=True)), strict=True))

    def _advance(
        self,
        rollout: Rollout,
        setpoints: Setpoints,
        start_s: int,
        end_s: int,
        write_s: int,
        give_up_at_trip: bool = False,
    ) -> bool:
        stops = sorted(stop for stop in {write_s, end_s, *self._growth_ends} if start_s <= stop <= end_s)
        now_s = start_s
        for stop in stops:
            if stop > now_s:
                if not rollout.run(self._gate.parameters, stop - now_s, give_up_at_trip):
                    return False
                for field, per_min in self._growth_ends.get(stop, ()):
                    rollout[field] -= per_min[rollout.rows]
            if stop == write_s:
                for tag in setpoints.keys() & self._gate.parked.keys():
                    rollout[f"state.{self._gate.table.tags[tag].field}"] = setpoints[tag]
            now_s = stop
        return True


class Gate:
    def __init__(self, plant: Plant) -> None:
        self.table = plant.table
        tags, movables = self.table.tags, self.table.movables
        # Only the reactor can trip, so only its setpoints go into rollouts. The other units declare constraints.
        self.parked = {tag: movable.low for tag, movable in movables.items() if tags[tag].field in STATE.index}
        self.ceilings: Setpoints = {}  # no search and no escape goes above these
        self._downstream = Downstream(plant, self.table) if self.table.constraints else None
        self.parameters = PLANT.pack(plant)
        self.parameters[PLANT.index["trip.temperature_k"]] -= _TEMPERATURE_MARGIN_K
        self.parameters[PLANT.index["trip.rate_above_k"]] -= _TEMPERATURE_MARGIN_K
        self.parameters[PLANT.index["trip.rate_k_min"]] *= _RATE_MARGIN
        # Fewer, weaker draws give the loops the same slow noise as the real scans do.
        self.noise_factor = math.sqrt(plant.scan_s * STEPS_PER_SECOND)
        self.noise_fields = [f"state.{name}" for name in STATE.names if name.endswith(("noise_scale", "extra_noise"))]

    def trial(self, plants: Plausible, standard: Standard) -> Trial:
        return Trial(self, plants, standard)

    def movable(self, plants: Plausible) -> list[str]:
        """The reactor's setpoints whose loops are in AUTO."""
        modes = {tag: self.table.tags[f"{self.table.tags[tag].module}.MODE"].field or "" for tag in self.parked}
        return [tag for tag, field in modes.items() if plants.states[0, STATE.index[field]] == Mode.AUTO]

    def movable_downstream(self, plants: Plausible) -> list[str]:
        """The other units' setpoints whose loops are in AUTO."""
        measured, others = plants.measurements, [tag for tag in self.table.movables if tag not in self.parked]
        return [tag for tag in others if measured and measured[f"{self.table.tags[tag].module}.MODE"] == Mode.AUTO]

    def judge(
        self, plants: Plausible | None, setpoints: Setpoints, now_s: float, standard: Standard = UNATTENDED
    ) -> Verdict:
        """`now_s` is the plant's time now, which may be later than that of the measurements behind `plants`."""
        if plants is None:
            return Verdict(False, "the plant is beyond what the estimator can follow")
        if objection := self._objection(plants, setpoints, now_s):
            return Verdict(False, objection)
        reactors = {tag: value for tag, value in setpoints.items() if tag in self.parked}
        untouched = bool(setpoints) and not reactors
        verdict = (
            Verdict(True, "safe: it leaves the reactor alone")
            if untouched
            else self._safety(plants, reactors, standard)
        )
        # Safety outranks the other units' constraints: they bind neither the planner nor a way out of danger.
        if not (verdict.passed and self._downstream and plants.measurements and standard is UNATTENDED):
            return verdict
        breach = self._downstream.objection(plants, setpoints)
        if breach and (untouched or self.trial(plants, standard).is_safe({})):
            return Verdict(False, breach, verdict.outcome)
        return verdict

    def _safety(self, plants: Plausible, setpoints: Setpoints, standard: Standard) -> Verdict:
        trial = self.trial(plants, standard)
        outcome = trial.outcome(setpoints)
        if not outcome.trip_risk:
            if trial.closes_way_out(setpoints):
                return Verdict(False, "unsafe: if the fault goes on growing, it will be too late to park", outcome)
            return Verdict(True, f"safe: {outcome}", outcome)
        if trial.is_safe({}) or any(trial.is_safe(escape) for escape in self.escapes(plants)):
            return Verdict(False, f"unsafe: {outcome}", outcome)
        escape, best = self.best_escape(plants, standard)
        own = self._plain_trial(plants, standard).outcome(setpoints)
        standing = {tag: plants.states[0, STATE.index[self.table.tags[tag].field or ""]] for tag in escape}
        if standing | dict(setpoints) == escape or own.trip_risk < best.trip_risk or not own.trip_risk:
            return Verdict(True, f"the best way out, as no setpoints are surely safe: {own}", own)
        return Verdict(False, f"unsafe, and not the best way out: {outcome}", outcome)

    def best_escape(self, plants: Plausible, standard: Standard) -> tuple[dict[str, float], Outcome]:
        """Parking, unless another escape loses fewer plants."""
        trial = self._plain_trial(plants, standard)
        outcomes = ((escape, trial.outcome(escape)) for escape in self.escapes(plants))
        return min(outcomes, key=lambda pair: pair[1].trip_risk)

    def _plain_trial(self, plants: Plausible, standard: Standard) -> Trial:
        """With no way out that meets the standard, what counts is the plants as they are believed to be."""
        return self.trial(plants, replace(standard, handicap=0.0))

    def escapes(self, plants: Plausible) -> list[dict[str, float]]:
        """Parking, and parking with each setpoint in turn at its other limit.

        A cold feed can be the way to cool, and with the cooling going, staying hot burns off what could run away.
        """
        parked = {tag: min(self.parked[tag], self.highest(tag)) for tag in self.movable(plants)}
        return [parked, *(parked | {tag: self.highest(tag)} for tag in parked)]

    def highest(self, tag: str) -> float:
        return min(self.table.movables[tag].high, self.ceilings.get(tag, math.inf))

    def _objection(self, plants: Plausible, setpoints: Setpoints, now_s: float) -> str | None:
        if not -STALE_S <= now_s - plants.time_s <= STALE_S:
            return f"the data is stale: {now_s - plants.time_s:.0f} s old, against a limit of {STALE_S:g} s"
        if plants.states[0, STATE.index["tripped"]]:
            return "the plant is tripped"
        for tag, value in setpoints.items():
            if tag not in self.table.movables:
                return f"{tag[:60]!r} is not the supervisor's to write. Allowed: {', '.join(self.table.movables)}"
            try:
                self.table.check_write(self.table.tags[tag], value, User.SUPERVISOR)
            except Refused as refusal:
                return str(refusal).rstrip(".")
            if tag not in self.movable(plants) + self.movable_downstream(plants):
                return f"{tag} has no effect, as its loop is not in AUTO"
        return None
