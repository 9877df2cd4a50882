"""The whole train at steady state, fitted to what the estimator believes and the workers report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from twin.plc.state import STATE
from twin.process.reactor import design_conditions
from twin.process.steady import at_temperature
from twin.train import steady
from twin.train.steady import Feed

from supervisor.hierarchy.workers import Report
from supervisor.plausible import Plausible
from twin.description.plant import Plant

# The share of the bottoms that stays in the bypass, so that TIC201 has room to act.
LEAST_BYPASS = 0.03


class Point(NamedTuple):
    """A value for each of SETPOINTS."""

    temperature_k: float
    feed_l_min: float
    preheat_k: float
    purity_percent: float
    bottoms_percent: float


SETPOINTS = ("TIC101.SP", "FIC101.SP", "TIC201.SP", "AIC301.SP", "AIC302.SP")


@dataclass(frozen=True)
class Steady:
    """`preheat_k` is the point's, or the most that the exchanger can give."""

    preheat_k: float
    boilup_mol_min: float
    production_mol_min: float
    heat_kj_mol: float


class SteadyTrain:
    def __init__(self, plant: Plant, plants: Plausible, reports: Mapping[str, Report]) -> None:
        assert plant.train is not None
        self._plant, self.train = plant, plant.train
        self._upsets = STATE.view(np.median(plants.states, axis=0)).reactor.disturbances
        self.volatility = self.train.mixture.relative_volatility
        self.heat_transfer = self.train.preheater.heat_transfer_j_min_k
        self._fit({tag: mean for report in reports.values() for tag, mean in report.means.items()}, reports)

    @property
    def design(self) -> Point:
        reactor, column = self._plant.design_point, self.train.column
        products = (column.design_purity_percent, column.design_bottoms_percent)
        return Point(reactor.temperature_k, reactor.feed_l_min, self.train.preheater.design_outlet_k, *products)

    def __call__(self, point: Point) -> Steady | None:
        """None if the column cannot make that split."""
        feed = self._feed(point.temperature_k, point.feed_l_min)
        column = steady.separate(feed, point.purity_percent / 100, point.bottoms_percent / 100, self.volatility)
        if column is None:
            return None
        preheat_k = min(point.preheat_k, steady.preheated(self.train, feed, column, LEAST_BYPASS, self.heat_transfer))
        production = column.distillate * point.purity_percent / 100
        least_feed = self.train.column.least_load_percent / 100 * self._plant.design_point.feed_l_min
        least_boilup = self.train.column.aic302.op_low * least_feed * self._plant.reactor.feed_concentration_mol_l
        heat = steady.bought_heat(self.train, feed, max(column.boilup, least_boilup), preheat_k)
        return Steady(preheat_k, column.boilup, production, heat / 1000 / production)

    def _feed(self, temperature_k: float, feed_l_min: float) -> Feed:
        given, upsets = design_conditions(self._plant, feed_l_min, 0.0), self._upsets
        total = max(given.feed_concentration * (1 + upsets.feed_concentration.value / 100), 1e-9)
        activity = given.pre_exponential * (1 + upsets.catalyst_activity.value / 100)
        reactor = at_temperature(
            self._plant, temperature_k, given._replace(feed_concentration=total, pre_exponential=activity)
        )
        return Feed(feed_l_min * total, 1 - reactor.reactant / total, temperature_k)

    def _fit(self, means: Mapping[str, float], reports: Mapping[str, Report]) -> None:
        """The exchanger answers in a minute, but the column says nothing about itself until it has settled."""
        if any(map(math.isnan, means.values())):
            return
        feed = self._feed(means["TIC101.PV"], means["FIC101.PV"])
        purity, bottoms = means["AIC301.PV"] / 100, means["AIC302.PV"] / 100
        if (column := steady.separate(feed, purity, bottoms, self.volatility)) is None:
            return
        measured, bypass = replace(column, bottoms=means["FI304.PV"]), means["TIC201.OP"] / 100

        def too_hot(heat_transfer: float) -> float:
            return steady.preheated(self.train, feed, measured, bypass, heat_transfer) - means["TIC201.PV"]

        def too_little_boilup(volatility: float) -> float:
            split = steady.separate(feed, purity, bottoms, volatility)
            return means["FI302.PV"] - (split.boilup if split else 1e9)

        self.heat_transfer = _root(too_hot, 0.01 * self.heat_transfer, self.heat_transfer) or self.heat_transfer
        if reports["column"].settled and reports["reactor"].settled:
            self.volatility = _root(too_little_boilup, 1.01, 2 * self.volatility) or self.volatility


def _root(rising: Callable[[float], float], low: float, high: float) -> float | None:
    return float(brentq(rising, low, high)) if rising(low) < 0 < rising(high) else None
