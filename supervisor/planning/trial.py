"""Monte Carlo rollouts: what becomes of the plausible plants under some setpoints, and when they are then parked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from supervisor.planning.predictor import PEAK, PRODUCED, per_plant
from supervisor.planning.setpoints import Setpoints
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.compiler.native import LANES
from twin.simulation.lanes import Banks

if TYPE_CHECKING:
    from supervisor.planning.prospects import Prospects

WRITE_DELAY_S = 1


@dataclass(frozen=True)
class Criteria:
    """How hard setpoints are tested. The times are multiples of the plant's response time.

    A process fault goes on growing for `process_growth`, and a sensor's error for `sensor_growth`. A fault that grows
    on beyond that must still leave the time to park after `park_after`. All three are longer by `person_s` seconds.
    The plants lose up to the share `handicap` of their cooling. They must survive being parked in the end if `parks`.
    """

    process_growth: float
    sensor_growth: float
    handicap: float
    # In some plants the growth stops early, since setpoints must not be safe only because a fault gets worse.
    growth_shares: tuple[float, ...] = (1.0, 1.0, 0.4, 0.0)
    park_after: float | None = None
    person_s: float = 0.0
    parks: bool = True

    @property
    def unattended(self) -> bool:
        return math.isinf(self.process_growth)


# Anyone else's setpoints must be safe even if nobody ever touches them again.
UNATTENDED = Criteria(math.inf, math.inf, 0.015)
# The planner reviews its setpoints often, so they need only outlast a fault's growth until well past its next move.
ATTENDED = Criteria(10, 4, 0.015, park_after=5)
# When a person must approve that move, they have to last longer.
AWAITING_PERSON = Criteria(10, 4, 0.02, park_after=4, person_s=60)

_GROWING = Criteria(20, 20, 0.0, growth_shares=(1.0, 0.75, 0.5))
_GROWING_PARKING = 28
_COOLING_FIRST = 16
# A delay may lose this share of the plants, since about as many are drawn with an extreme slope for a new fault.
_DELAY_RISK = 0.25
_HANDICAP_SHARES = (1.0, 0.0, 1.0, 0.35, 0.7)
_MOST_HORIZONS = 4
_STAGES = 10  # in a horizon
_AT_REST = 0.004  # of a state's typical size, in one stage
_BAND_POINTS = 90


@dataclass(frozen=True)
class Outcome:
    """What became of the plants. A plant's peak and production count up to its trip."""

    trip_risk: float
    worst_peak_k: float
    production: float
    production_unit: str
    first_trip_s: float | None
    remark: str = ""

    def __str__(self) -> str:
        if self.first_trip_s is None:
            made = np.format_float_positional(self.production, precision=3, fractional=False, trim="-")
            return f"no trip, worst peak {self.worst_peak_k:.1f} K, production {made} {self.production_unit}"
        parking = f" ({self.remark})" if self.remark else ""
        return f"{self.trip_risk:.0%} of the plausible plants trip, the first after {self.first_trip_s:.0f} s{parking}"


class Trial:
    """Some plausible plants under one set of criteria, on which any number of setpoints can be tried.

    `work` counts the steps that it has been asked for, of each bank of plants.
    """

    def __init__(self, prospects: "Prospects", plants: Plausible, criteria: Criteria) -> None:
        self._prospects, self._plants, self._criteria, self.work = prospects, plants, criteria, 0
        self._ahead = ahead = prospects.predictor_for(plants)
        self._start = start = ahead.start(plants.states, plants.time_s, prospects.times.margins)
        count, horizon_s = len(plants.states), prospects.times.horizon_s
        # The plants get different shares of the handicap, because a limit cycle can be safe by the luck of its phase.
        prospects.weaken_cooling(start, criteria.handicap * per_plant(np.resize(_HANDICAP_SHARES, count)))
        # A batch is never meant to go on as it is, so whoever attends it needs to be safe only until the next move.
        is_brief = not prospects.plant.starts_steady and not criteria.unattended
        self._hold_s = self._seconds(criteria.process_growth) if is_brief else horizon_s
        # A valve that sticks can stand still for a while, and then slip.
        sticks = any(start[field].any() for field in start.lanes.fields if field.endswith(".stiction"))
        self._fewest_stages = _STAGES if sticks or is_brief or criteria.unattended else 2
        self._most_stages = _STAGES * (_MOST_HORIZONS if criteria.unattended else 1)
        # With no handicap, the question is what will really happen.
        self._without_cooling = prospects.needs_no_cooling and bool(criteria.handicap)
        self._growth_ends: dict[int, list[tuple[str, Array]]] = {}
        shares = per_plant(np.resize(criteria.growth_shares, count))
        self._growth_steps = np.zeros_like(shares)  # for each plant, until its last fault stops growing
        for growth in (growth for growth in plants.growth if growth.field in start):
            start[growth.field] += (per_min := per_plant(growth.per_min))
            # A sensor can drift for ever, but a change in the process has an end.
            if growth.field.startswith("sensor."):
                limit_s = min(self._seconds(criteria.sensor_growth), _MOST_HORIZONS * horizon_s)
            else:
                limit_s = min(self._seconds(criteria.process_growth), horizon_s + prospects.parking_s)
            for share in set(criteria.growth_shares):
                end = max(ahead.steps(min(growth.lasts_s, share * limit_s)), 1)
                if (ending := per_min * (shares == share)).any():
                    self._growth_ends.setdefault(end, []).append((growth.field, ending))
                    np.maximum(self._growth_steps, end * (ending != 0), out=self._growth_steps)

    def _seconds(self, responses: float) -> float:
        return responses * self._prospects.times.response_s + self._criteria.person_s

    def outcome(
        self,
        setpoints: Setpoints,
        hold_s: float | None = None,
        then: Setpoints | None = None,
        parking_s: float | None = None,
    ) -> Outcome:
        """The setpoints stand for `hold_s`, or else as long as the criteria ask, and `then` the plants are parked."""
        banks = self._start.fork()
        held, production = self._hold(banks, setpoints, hold_s)
        tripped_holding = banks["tripped"].any()
        self._park(banks, held, then, parking_s)
        tripped = banks["tripped"] > 0
        first = float(banks["trip_time_s"][tripped].min()) - self._plants.time_s if tripped.any() else None
        remark = "" if first is None or tripped_holding else "they can no longer be parked"
        if first is not None and self._without_cooling:
            remark = "counting those that would if the cooling failed"
        return Outcome(
            float(tripped.mean()), float(banks[PEAK].max()), production, self._prospects.product_unit, first, remark
        )

    def is_safe(self, setpoints: Setpoints) -> bool:
        return self.survivors(setpoints) is not None

    def survivors(self, setpoints: Setpoints) -> Banks | None:
        """The plants at the end of the horizon, if the setpoints are safe. It stops at the first trip."""
        # Most unsafe setpoints fail on the first bank of plants, at a fraction of the cost.
        if self._without_cooling and not self._criteria.unattended:
            first = self._first_banks(1)
            held, _ = self._hold(first, setpoints, self._hold_s, give_up=True)
            if first["tripped"].any() or not self._park(first, held, give_up=True):
                return None
        for count in sorted({1, len(self._start.values)}):
            banks = self._first_banks(count)
            held, _ = self._hold(banks, setpoints, give_up=True)
            if banks["tripped"].any() or not self._park(banks.fork(), held, give_up=True):
                return None
        return None if self.closes_way_out(setpoints) else banks

    def survival_s(self, setpoints: Setpoints) -> float:
        """The mean time to a trip of the first bank of plants, where one that survives counts as two horizons."""
        banks, horizon_s = self._first_banks(1), self._hold_s
        self._hold(banks, setpoints)
        return float(np.where(banks["tripped"], banks["trip_time_s"] - self._plants.time_s, 2 * horizon_s).mean())

    def _first_banks(self, count: int) -> Banks:
        return self._start.pick(self._start.numbers[:count])

    def held(self) -> Banks:
        """The plants at the end of the horizon if nothing is written, tripped or not."""
        self._hold(banks := self._start.fork(), {})
        return banks

    def closes_way_out(self, setpoints: Setpoints) -> bool:
        """Whether, if the faults grow on, a while at these setpoints loses plants that an escape now would save."""
        if self._criteria.park_after is None or not self._growth_ends:
            return False
        risks = self._escape_risks(setpoints, self._seconds(self._criteria.park_after))
        return all(risk > _DELAY_RISK and risk > self._least_risk_now + _DELAY_RISK for risk in risks)

    def _escape_risks(self, setpoints: Setpoints, hold_s: float) -> Iterator[float]:
        parking_s = _GROWING_PARKING * self._prospects.times.response_s
        for escape in self._prospects.escapes(self._plants):
            yield self._growing.outcome(setpoints, hold_s, escape, parking_s).trip_risk

    @cached_property
    def _growing(self) -> "Trial":
        return Trial(self._prospects, self._plants, _GROWING)

    @cached_property
    def _least_risk_now(self) -> float:
        return min(self._escape_risks({}, WRITE_DELAY_S))

    def band(self, setpoints: Setpoints) -> dict[str, list[float]]:
        """The lowest, middle and highest true temperature over the horizon. It ends where most plants have tripped."""
        banks, rows, ahead = self._start.fork(), [], self._ahead
        end = ahead.steps(self._prospects.times.horizon_s)
        for step in range(0, end + 1, stride := max(end // _BAND_POINTS, 1)):
            tripped = banks["tripped"] > 0
            temperatures = np.where(tripped, banks[PEAK], banks["calculated.Truth.T"])
            quantiles = np.quantile(temperatures, (0, 0.5, 1)).round(2).tolist()
            rows.append([self._plants.time_s + step * ahead.step_s, *quantiles])
            if tripped.mean() > 0.5:
                break
            self._advance(banks, step, step + stride, setpoints, ahead.steps(WRITE_DELAY_S))
        return dict(zip(("time_s", "low", "middle", "high"), map(list, zip(*rows, strict=True)), strict=True))

    def _hold(
        self, banks: Banks, setpoints: Setpoints, hold_s: float | None = None, give_up: bool = False
    ) -> tuple[int, float]:
        """Runs in stages, until the time is up or the plants have settled. Returns the steps and mean production."""
        ahead, write = self._ahead, self._ahead.steps(WRITE_DELAY_S)
        end = max(ahead.steps(self._hold_s if hold_s is None else hold_s), 1)
        if hold_s is not None:
            self._advance(banks, 0, end, setpoints, write, give_up)
            return end, float(banks[PRODUCED].mean()) / (end * ahead.step_s)
        stride, made, running = -(-end // _STAGES), [0.0], banks
        for stage in range(1, self._most_stages + 1):
            before = running.fork()
            self._run_stage(running, (stage - 1) * stride, stage * stride, setpoints, give_up)
            made.append(float(running[PRODUCED].mean()))
            if (give_up or stage >= _STAGES) and running["tripped"].any():
                break
            if stage < self._fewest_stages:
                continue
            growing = self._growth_steps.take(running.numbers) > (stage - 1) * stride
            unrest = np.where(growing, math.inf, ahead.moved(before, running)).ravel()
            if not (unsettled := np.count_nonzero(unrest >= _AT_REST)):
                break
            # Past the horizon, noise or a rare fault often keeps a few plants moving. One bank holds them.
            if stage >= _STAGES and 2 * unsettled <= LANES < len(unrest):
                running = banks.pick(np.argsort(-unrest, kind="stable")[:LANES])
        if running is not banks:
            banks.put_back(running)
        # Plants that have come to rest go on producing as they do.
        total = made[_STAGES] if stage >= _STAGES else made[-1] + (made[-1] - made[-2]) * (_STAGES - stage)
        return stage * stride, total / (_STAGES * stride * ahead.step_s)

    def _run_stage(self, banks: Banks, start: int, end: int, setpoints: Setpoints, give_up: bool) -> None:
        write = self._ahead.steps(WRITE_DELAY_S)
        if not self._without_cooling:
            self._advance(banks, start, end, setpoints, write, give_up)
            return
        # A batch must be fit to park all along, and not only at the end.
        stride = max(self._ahead.steps(2 * self._prospects.times.response_s), 1)
        for step in range(start, end, stride):
            if step % stride < min(end - start, stride):
                self._park(parked := banks.fork(), step, give_up=give_up)
                banks["tripped"], banks["trip_time_s"] = parked["tripped"], parked["trip_time_s"]
            if not self._advance(banks, step, min(step + stride, end), setpoints, write, give_up):
                return

    def _park(
        self,
        banks: Banks,
        start: int,
        setpoints: Setpoints | None = None,
        parking_s: float | None = None,
        give_up: bool = False,
    ) -> bool:
        prospects = self._prospects
        if not self._criteria.parks:
            return True
        if self._without_cooling:
            prospects.remove_cooling(banks)
            return prospects.run_out(self._ahead, banks, give_up)
        end = start + self._ahead.steps(parking_s or prospects.parking_s)
        if setpoints or not prospects.conditions_parked or banks["tripped"].all():
            return self._advance(banks, start, end, setpoints or prospects.parked, start, give_up)
        gently, lost = banks.fork(), banks["tripped"].sum()
        if self._advance(banks, start, end, prospects.parked, start, give_up) and banks["tripped"].sum() == lost:
            return True
        # Cutting the feed of a hot reactor can itself upset it, so cooling it first counts as a way to park too.
        cooled = start + self._ahead.steps(_COOLING_FIRST * prospects.times.response_s)
        survived = self._advance(gently, start, cooled, prospects.conditions_parked, start, give_up)
        survived = survived and self._advance(gently, cooled, cooled + end - start, prospects.parked, cooled, give_up)
        if survived and gently["tripped"].sum() < banks["tripped"].sum():
            banks.values[:] = gently.values
        return survived

    def _advance(
        self, banks: Banks, start: int, end: int, setpoints: Setpoints, write: int, give_up: bool = False
    ) -> bool:
        """From one step to another, with the setpoints written at the step `write`. False if it gave up at a trip."""
        now = start
        for stop in sorted(stop for stop in {write, end, *self._growth_ends} if start <= stop <= end):
            if stop > now:
                self.work += (stop - now) * len(banks.values)
                if not banks.run(stop - now, give_up):
                    return False
                for field, per_min in self._growth_ends.get(stop, ()):
                    banks[field] -= per_min.take(banks.numbers)
            if stop == write:
                self._prospects.write(banks, setpoints)
            now = stop
        return True
