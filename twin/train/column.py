"""Skogestad's Column A: binary, with constant relative volatility and constant molar flows. Time is in minutes.

dM/dt     = L(above) − L + V(below) − V + F                  L = (M − M_weir) / τ
d(M·x)/dt = L(above)·x(above) − L·x + V·y(below) − V·y + F·z        y = a·x / (1 + (a − 1)·x)

x is the mole fraction of B, and a the relative volatility. The first stage is the reboiler with its sump, and the last
the total condenser's drum.
"""

from typing import NamedTuple

from twin.compiled import Array, inlined
from twin.config.plant import Mixture

STAGES = 41
FEED_STAGE = 20  # counted from 0

boiling_point = inlined(Mixture.boiling_point)


class Flows(NamedTuple):
    """What the column is given, held over one step. `top` and `bottom` are all that leaves at each end."""

    feed: float
    feed_fraction: float
    reflux: float
    boilup: float
    top: float
    bottom: float
    volatility: float


class Trays:
    """The holdup at which a tray stops overflowing, in mol."""

    weir_above_feed: float
    weir_below_feed: float


@inlined
def vapour_fraction(x: float, volatility: float) -> float:
    return volatility * x / (1 + (volatility - 1) * x)


@inlined
def distil(x: Array, M: Array, trays: Trays, given: Flows, liquid_lag_min: float, minutes: float) -> None:
    """One step, in which whatever leaves a stage enters its neighbour, so that no mole is lost to the solver."""
    per_min = 1 / liquid_lag_min
    # Net upward flows, in all and of B, through the floor of the stage in hand.
    rising, rising_b = -given.bottom, -given.bottom * x[0]
    for stage in range(STAGES):
        if stage == STAGES - 1:
            leaving, leaving_b = given.top, given.top * x[stage]
        else:
            weir = trays.weir_below_feed if stage < FEED_STAGE else trays.weir_above_feed
            liquid = given.reflux if stage == STAGES - 2 else max(M[stage + 1] - weir, 0.0) * per_min
            leaving = given.boilup - liquid
            leaving_b = given.boilup * vapour_fraction(x[stage], given.volatility) - liquid * x[stage + 1]
        if stage == FEED_STAGE:
            rising, rising_b = rising + given.feed, rising_b + given.feed * given.feed_fraction
        held_b = M[stage] * x[stage] + minutes * (rising_b - leaving_b)
        M[stage] += minutes * (rising - leaving)
        x[stage] = held_b / M[stage]
        rising, rising_b = leaving, leaving_b
