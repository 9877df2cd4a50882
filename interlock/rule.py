"""The trip rule. It is plain arithmetic, so the interlock runs it on numbers and rollouts compile the same lines.

Each condition is 1 or 0, so a product is their `and`. A Bad input comes as a value that is not a number.
"""

from collections.abc import Sequence
from typing import Any

from twin.description.flowsheet import Limit, Trip

NO_DEMAND = 0


def trip_demand(trips: Sequence[Trip], now: Sequence[Any], second_ago: Sequence[Any]) -> Any:
    """The sum of the bits of the causes that stand, from each watched value now and a second ago."""
    standing: dict[int, Any] = {}
    for trip in trips:
        met = 1 if trip.bypass is None else now[trip.bypass] < 0.5
        for limit in (*trip.limits, *trip.permissives):
            met = met * _voted(limit, now, second_ago)
        standing[trip.bit] = (standing[trip.bit] + met > 0) if trip.bit in standing else met
    return sum(bit * met for bit, met in standing.items())


def _voted(limit: Limit, now: Sequence[Any], second_ago: Sequence[Any]) -> Any:
    """Whether enough inputs are past the limit. A limit with no voters reads the true value."""
    values = [now[each] - second_ago[each] if limit.on_rate else now[each] for each in limit.voters or (limit.signal,)]
    inside = sum(value < limit.value if limit.upper else value > limit.value for value in values)
    if not limit.ignores_bad:
        return 1 - inside if len(values) == 1 else len(values) - inside >= limit.needed
    # With fewer Good inputs left than votes are needed, all of them must agree. With none left, it trips.
    past = sum(value >= limit.value if limit.upper else value <= limit.value for value in values)
    return (past >= limit.needed) + (inside <= 0) > 0
