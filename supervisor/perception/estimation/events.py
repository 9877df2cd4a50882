"""What can happen to a plant from one step to the next, and how likely it is."""

import math
from typing import NamedTuple

from supervisor.perception.estimation import kalman
from supervisor.perception.estimation.kalman import Equations
from supervisor.perception.estimation.keys import (
    NOISY,
    OMITTED,
    RAMPING,
    SLOTS,
    STEADY,
    UNKNOWN,
    VARYING,
    WANDER_SHIFT,
    fault_count,
    manner_of,
    slot_of,
    with_fault,
)
from twin.compiled import Array, inlined
from twin.simulation.solver import Places

# A drifting thermometer and a process ramp that begin together can mimic another pair closely, and neither alone
# leads for long enough to have the other branch from it. So that pair is an event of its own.
STEP, RAMP, RAMP_WITH_DRIFT, STOP, CLEAR, SCATTER, ABSORB, UPSET, VARY, SHOW, WANDER = range(11)

# Chances per second, at the usual pace.
_ONSET = 1e-5
_ONSET_TOGETHER = 5e-7
_ANOTHER_STEP = 5e-4
_ANOTHER_RAMP = 2e-4
_RAMP_ENDS = 2e-3
_CLEARS = 1e-3
_UNKNOWN_ONSET = 1e-9
_VARIATION_BEGINS = 1e-7
_WANDER_BEGINS = 5e-8
_OMISSION_SHOWS = 1e-7
# Variation and wander that are normal for a plant show in its first minutes, so they are far likelier then.
NEW_S, _NOVELTY = 120, 1e3
# A slight change that has ended becomes part of how the plant is: a larger one, while the plant is still new to it.
_ABSORBED, _SLIGHT, _SLIGHT_AT_FIRST = 0.05, 0.02, 0.15


class Events(NamedTuple):
    """What can happen to a plant. The first four have a value for each fault."""

    columns: Places
    steps: Array  # the deviation of a step
    slopes: Array  # and of a ramp's slope, or 0
    manners: Places  # NOISY if only the model can tell that it is, and RAMPING if it can hide behind `thermometer`
    thermometer: int
    upsets: Array  # the deviation of each common state in an unknown event
    variation: Array  # and of each slope of the normal variation
    variation_ends: float  # its chance of that per second
    wanders: Array  # rows of a state and its variance in a step
    omitted: Array  # for each common state, the deviation of an effect that is described as 0


class Moment(NamedTuple):
    number: int  # of the step
    seconds: float  # its length at the usual pace
    middle_age: int  # in steps
    kept: int
    boost: float  # multiplies the chance of a fault's onset
    known_s: float  # for how long the plant has been watched, at the usual pace


@inlined
def outcome(key: int, event: int, which: int, events: Events, moment: Moment) -> tuple[float, int]:
    """An event's chance per second, and the key after it."""
    if event == UPSET:
        chance = _CLEARS if which else _ONSET if key & UNKNOWN else _UNKNOWN_ONSET * moment.boost
        return (chance * (key & UNKNOWN > 0), key & ~UNKNOWN) if which else (chance, key | UNKNOWN)
    if event == VARY:
        is_new = moment.known_s < NEW_S
        ends = events.variation_ends * (1 if is_new else 4)
        begins = _VARIATION_BEGINS * (_NOVELTY if is_new else 1) * (len(events.variation) > 0)
        return ends if key & VARYING else begins, key ^ VARYING
    if event == SHOW:
        return _OMISSION_SHOWS * (key & OMITTED == 0 and events.omitted.any()), key | OMITTED
    if event == WANDER:
        novelty = 1 + _NOVELTY / (1 + (moment.known_s / (2 * NEW_S)) ** 4)
        wandering, new = key >> WANDER_SHIFT, which + 1 if which < len(events.wanders) else 0
        chance = 0.0 if new == wandering else _ANOTHER_RAMP if wandering else _WANDER_BEGINS * novelty
        chance *= wandering > 0 or which % 2 == 1  # a slight wander shows only as a strong one fades
        return chance, key & (1 << WANDER_SHIFT) - 1 | new << WANDER_SHIFT
    manner, room = manner_of(key, which), SLOTS - fault_count(key)
    if event == CLEAR:
        return _CLEARS * (manner >= 0), with_fault(key, which, -1)
    if event == ABSORB:
        return _ABSORBED * (manner == STEADY), with_fault(key, which, -1)
    if event == STOP:
        return _RAMP_ENDS * (manner == RAMPING), with_fault(key, which, STEADY)
    if not events.steps[which] or manner == NOISY or (manner < 0 and room < (2 if event == RAMP_WITH_DRIFT else 1)):
        return 0.0, key
    if event == SCATTER:
        return _ONSET * moment.boost * (manner < 0 and events.manners[which] == NOISY), with_fault(key, which, NOISY)
    if event == STEP:
        return _ANOTHER_STEP if manner >= 0 else _ONSET * moment.boost, with_fault(key, which, max(manner, STEADY))
    key = with_fault(key, which, RAMPING)
    if event == RAMP:
        return (events.slopes[which] > 0) * (_ANOTHER_RAMP if manner >= 0 else _ONSET * moment.boost), key
    if manner >= 0 or events.manners[which] != RAMPING or manner_of(key, events.thermometer) >= 0:
        return 0.0, key
    return _ONSET_TOGETHER, with_fault(key, events.thermometer, RAMPING)


@inlined
def happen(
    mean: Array, covariance: Array, key: int, event: int, which: int, equations: Equations, events: Events
) -> None:
    """Apply an event to a filter that has its new key's slots."""
    level, size = equations.common + 2 * slot_of(key, which), equations.common + 2 * fault_count(key)
    if event == STEP:
        covariance[level, level] += events.steps[which] ** 2
    elif event in (RAMP, RAMP_WITH_DRIFT):
        covariance[level + 1, level + 1] += events.slopes[which] ** 2
        if event == RAMP_WITH_DRIFT:
            slope = equations.common + 2 * slot_of(key, events.thermometer) + 1
            covariance[slope, slope] += events.slopes[events.thermometer] ** 2
    elif event == STOP:
        kalman.forget(mean, covariance, level + 1, size)
    elif event == UPSET and not which:
        for state in range(equations.common):
            covariance[state, state] += events.upsets[state] ** 2
    elif event == VARY:
        for place in range(len(events.variation)):
            slope = equations.variations + place
            kalman.forget(mean, covariance, slope, size)
            covariance[slope, slope] = events.variation[place] ** 2 * (key & VARYING > 0)
    elif event == SHOW:
        for state in range(equations.common):
            mean[state] += events.omitted[state] / 2
            covariance[state, state] += events.omitted[state] ** 2


@inlined
def slightness(level: float, typical: float, moment: Moment) -> float:
    """From 1 for a change that is too small to matter, to 0 for a fault."""
    slight = (_SLIGHT_AT_FIRST if moment.known_s < NEW_S else _SLIGHT) * typical
    return math.exp(-min((level / slight) ** 2, 700))
