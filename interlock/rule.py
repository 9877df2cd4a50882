"""The trip rule. Pure and scalar, so the interlock runs it as it is and rollouts compile the same lines."""

NO_DEMAND = 0
HIGH_TEMPERATURE = 1
HIGH_RATE = 2


def trip_demand(
    temperature_k: float, second_ago_k: float, limit_k: float, rate_limit_k_min: float, rate_above_k: float
) -> int:
    """The cause for which the plant must trip now. A temperature that is not a number trips too."""
    if not temperature_k < limit_k:
        return HIGH_TEMPERATURE
    if temperature_k > rate_above_k and not (temperature_k - second_ago_k) * 60 < rate_limit_k_min:
        return HIGH_RATE
    return NO_DEMAND
