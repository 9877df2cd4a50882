"""The trip rule. It is plain arithmetic, so the interlock runs it on numbers and rollouts compile the same lines."""

from collections.abc import Sequence
from typing import Any

from twin.description.flowsheet import Limit, Trip

NO_DEMAND = 0


def trip_demand(trips: Sequence[Trip], now: Sequence[Any], second_ago: Sequence[Any]) -> Any:
    """The cause of the first trip whose limits are all crossed, from each watched value now and a second ago."""
    demand = NO_DEMAND
    for trip in reversed(trips):
        met = 1
        for limit in trip.limits:
            met = met * _crossed(limit, now[limit.signal], second_ago[limit.signal])
        demand = met * trip.cause + (1 - met) * demand
    return demand


def _crossed(limit: Limit, now: Any, second_ago: Any) -> Any:
    """1 or 0. A value that is not a number is inside no limit."""
    value = now - second_ago if limit.on_rate else now
    return 1 - (value < limit.value if limit.upper else value > limit.value)
