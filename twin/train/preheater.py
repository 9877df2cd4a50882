"""A counter-current exchanger between the column's feed and its bottoms. Time is in minutes.

Q = ε(NTU, Cr)·Cmin·(Th,in − Tc,in)
M·cp·dTc/dt = Cc·(Tc,in − Tc) + Q            M·cp·dTh/dt = Ch·(Th,in − Th) − Q

The steady state is exactly that of the effectiveness-NTU relation, and each side's holdup gives it a lag.
"""

import math
from typing import NamedTuple

from twin.compiled import inlined


class Exchanger:
    feed_temperature: float  # Tc, K
    bottoms_temperature: float  # Th, before the bypass rejoins, K
    duty: float  # Q, J/min


class Streams(NamedTuple):
    """What the exchanger is given, held over one step. Flows are heat capacity rates, in J/(min·K)."""

    cold_rate: float
    cold_inlet: float
    hot_rate: float
    hot_inlet: float
    heat_transfer: float


@inlined
def effectiveness(ntu: float, capacity_ratio: float) -> float:
    """Written around (1 − e^−x)/x, so that equal streams are no special case."""
    x = ntu * (1 - capacity_ratio)
    transfer = ntu * (-math.expm1(-x) / x if x > 1e-12 else 1.0)
    return transfer / (1 + capacity_ratio * transfer)


@inlined
def duty(given: Streams) -> float:
    least, most = min(given.cold_rate, given.hot_rate), max(given.cold_rate, given.hot_rate)
    if least < 1e-6:
        return 0.0
    return effectiveness(given.heat_transfer / least, least / most) * least * (given.hot_inlet - given.cold_inlet)


@inlined
def exchange(exchanger: Exchanger, given: Streams, heat_capacity_j_k: float, minutes: float) -> None:
    Q, Tc, Th = duty(given), exchanger.feed_temperature, exchanger.bottoms_temperature
    exchanger.feed_temperature += minutes / heat_capacity_j_k * (given.cold_rate * (given.cold_inlet - Tc) + Q)
    exchanger.bottoms_temperature += minutes / heat_capacity_j_k * (given.hot_rate * (given.hot_inlet - Th) - Q)
    exchanger.duty = Q
