"""Sensors and valves, with the ways in which each can fail."""

import math

from twin.compiled import inlined


class Ramp:
    """A quantity that a fault moves."""

    value: float
    per_min: float


class Sensor:
    sensed: float  # the true value after the sensor's lag
    reading: float
    offset: Ramp
    extra_noise: float  # a standard deviation, on top of the instrument's own
    frozen: bool
    failed: bool
    repaired: bool  # the failure is over, and the quality turns Good with the next reading
    forced: bool  # `reading` is held, and the instrument goes on in the next two fields
    unforced: float
    failure_masked: bool


class Valve:
    demand: float  # where the positioner last moved to, %
    position: float  # %
    stiction: float  # % of travel
    stuck: bool
    capacity: float  # the fraction of flow still delivered


@inlined
def lag_gain(step_s: float, lag_s: float) -> float:
    """The share of the remaining way that a first-order lag covers in one step (trapezoidal rule)."""
    return min(step_s / (lag_s + step_s / 2), 1.0)


@inlined
def advance(ramp: Ramp, step_s: float) -> float:
    ramp.value += ramp.per_min * (step_s / 60)
    return ramp.value


@inlined
def read(sensor: Sensor, deviation: float, normal: float, due: bool, step_s: float) -> None:
    """Take a reading if one is due. A frozen, failed or forced sensor keeps its last."""
    offset = advance(sensor.offset, step_s)
    noise = math.sqrt(deviation * deviation + sensor.extra_noise * sensor.extra_noise) * normal
    failed = (sensor.failed + sensor.failure_masked != 0) & ((sensor.repaired == 0) | (not due))
    forced, live = sensor.forced != 0, due & (sensor.frozen == 0) & (not failed)
    sensor.failed, sensor.failure_masked = failed & (not forced), failed & forced
    fresh, reading, unforced = sensor.sensed + offset + noise, sensor.reading, sensor.unforced
    sensor.reading = fresh if live & (not forced) else reading
    sensor.unforced = fresh if live else unforced


@inlined
def stroke(valve: Valve, command: float, past_positioner: bool, gain: float) -> float:
    """Move the valve for one step, and return its mean opening over that step, in %."""
    slips = past_positioner | (abs(command - valve.demand) >= valve.stiction)
    valve.demand = command if slips else valve.demand
    before = valve.position
    valve.position = before if valve.stuck else before + gain * (valve.demand - before)
    return (before + valve.position) / 2
