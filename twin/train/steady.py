"""The steady state of the units after the reactor, for given product compositions."""

from collections.abc import Callable
from dataclasses import dataclass

from twin.compiled import kernel
from twin.config.plant import Train
from twin.train.column import FEED_STAGE, STAGES
from twin.train.preheater import Streams, duty

_MOST_BOILUP_PER_FEED = 1000.0
_HALVINGS = 60


@kernel
def _duty(streams: Streams) -> float:
    return duty(streams)


@dataclass(frozen=True)
class Feed:
    """What the reactor sends on."""

    flow: float  # mol/min
    fraction: float  # of B
    temperature: float


@dataclass(frozen=True)
class Separation:
    """Flows in mol/min, and the fraction of B on each stage from the bottom up."""

    distillate: float
    bottoms: float
    reflux: float
    boilup: float
    profile: tuple[float, ...]


def separate(feed: Feed, purity: float, bottoms_fraction: float, volatility: float) -> Separation | None:
    """The boil-up at which the profiles from both ends meet on the feed stage. None if there is no such boil-up."""
    if not (0 < bottoms_fraction < feed.fraction < purity < 1 and feed.flow > 0):
        return None
    D = feed.flow * (feed.fraction - bottoms_fraction) / (purity - bottoms_fraction)
    B, alpha = feed.flow - D, volatility

    def halves(V: float) -> tuple[list[float], list[float]]:
        lower, upper, y = [bottoms_fraction], [purity], purity
        for _ in range(FEED_STAGE):
            lower.append((V * alpha * lower[-1] / (1 + (alpha - 1) * lower[-1]) + B * bottoms_fraction) / (V + B))
        for _ in range(STAGES - 1 - FEED_STAGE):
            upper.append(y / (alpha - (alpha - 1) * y))
            y = ((V - D) * upper[-1] + D * purity) / V
        return lower, upper

    def overlap(V: float) -> float:
        lower, upper = halves(V)
        return lower[-1] - upper[-1]

    if not overlap(D) < 0 < overlap(_MOST_BOILUP_PER_FEED * feed.flow):
        return None
    V = _bisect(overlap, D, _MOST_BOILUP_PER_FEED * feed.flow)
    lower, upper = halves(V)
    return Separation(D, B, V - D, V, (*lower, *reversed(upper[:-1])))


def preheated(train: Train, feed: Feed, column: Separation, bypass: float, heat_transfer: float) -> float:
    """The feed's outlet temperature with the share `bypass` of the bottoms led round the exchanger."""
    cp, hot_inlet = train.mixture.heat_capacity_j_mol_k, train.mixture.boiling_point(column.profile[0])
    streams = Streams(cp * feed.flow, feed.temperature, cp * column.bottoms * (1 - bypass), hot_inlet, heat_transfer)
    return feed.temperature + _duty(streams) / streams.cold_rate


def bypass_for(train: Train, feed: Feed, column: Separation, outlet_k: float, heat_transfer: float) -> float:
    """Shut or wide open where `outlet_k` is out of reach."""
    return _bisect(lambda bypass: outlet_k - preheated(train, feed, column, bypass, heat_transfer), 0.0, 1.0)


def bought_heat(train: Train, feed: Feed, boilup: float, outlet_k: float) -> float:
    """In J/min: the reboiler, and the trim heater that takes the feed from the preheater to its boiling point."""
    mixture = train.mixture
    short_k = mixture.boiling_point(feed.fraction) - outlet_k
    return boilup * mixture.vaporisation_heat_j_mol + feed.flow * mixture.heat_capacity_j_mol_k * max(short_k, 0.0)


def _bisect(rising: Callable[[float], float], low: float, high: float) -> float:
    """Not SciPy's, whose import would double the time that a train takes to start."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2
