"""A multiple-model extended Kalman filter: rival explanations of the measurements, each with a filter of its own.

A hypothesis says which faults are present and which of them are still ramping. At every step the likeliest ones
branch into all that could just have happened: a step, the start or the end of a ramp, a fault clearing, or
something unknown. Branches that say the same and are of like age are merged, and the unlikeliest are dropped.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from supervisor.perception.estimation import kalman
from supervisor.perception.estimation.kalman import Equations, Step
from supervisor.perception.estimation.rows import padded
from twin.compiled import Array, inlined, kernel
from twin.simulation.solver import Places

# A hypothesis's key has a slot for each fault present, in the order of their numbers. A slot holds 4 × (number + 1),
# plus the fault's manner.
SLOTS, SLOT_BITS = 4, 12
STEADY, RAMPING, NOISY = range(3)
# Then come whether something unknown has happened, whether the feed is on its way within its normal range, and whether
# the plant has the effects that its description gives as 0 but uncertain.
UNKNOWN, VARYING, OMITTED = (bit << SLOTS * SLOT_BITS for bit in (1, 2, 4))
# Last is a quantity that wanders although the description does not say so: 1 + its row in `Events.wanders`.
WANDER_SHIFT = SLOTS * SLOT_BITS + 3
_SLOT, _FAULTS = (1 << SLOT_BITS) - 1, UNKNOWN - 1

OLD = 2
_PARENTS, _STORED = 3, 8
_PARENT_WEIGHT = 0.02
_FORGOTTEN = 1e-200
_SLOW_PROMISE, _SECOND_PROMISE = 30.0, 1e-3
_YOUTH = 6  # steps, after which a new hypothesis is merged with the older one that has the same faults
_NOISIER = 64.0
# More strides than this in half a step are a runaway that is too stiff for the filter.
_MOST_STRIDES = 30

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


class Bank(NamedTuple):
    """A weight of 0 marks a free row. The last row is scratch space. A covariance is 0 beyond its filter's states."""

    weights: Array
    keys: Places
    ages: Places
    means: Array
    covariances: Array

    @classmethod
    def empty(cls, kept: int, common: int, events: Events) -> "Bank":
        rows = kept + _PARENTS * (3 * len(events.columns) + len(events.wanders) + 4 * SLOTS + 5) + 2
        keys, ages = np.zeros((2, rows), dtype=np.int64)
        size = common + 2 * SLOTS
        return cls(np.zeros(rows), keys, ages, np.zeros((rows, size)), np.zeros((rows, padded(size), padded(size))))

    def packed(self) -> tuple[int, list[Any]]:
        """The number of rows, and the few that are worth storing."""
        rows = np.argsort(-self.weights)[:_STORED]
        return len(self.weights), [column[rows] for column in self]

    @classmethod
    def unpacked(cls, rows: int, stored: list[Any]) -> "Bank":
        return cls(*(np.pad(each, [(0, rows - len(each))] + [(0, 0)] * (each.ndim - 1)) for each in stored))


def slots_of(keys: Places) -> tuple[Places, Places]:
    """For each key and slot: the fault's number, or -1, and its manner."""
    codes = keys[:, None] >> SLOT_BITS * np.arange(SLOTS) & _SLOT
    return (codes >> 2) - 1, codes & 3


def key_of(fault: int, manner: int) -> int:
    return 4 * (fault + 1) + manner


@inlined
def _code(key: int, slot: int) -> int:
    return key >> SLOT_BITS * slot & _SLOT


@inlined
def _count(key: int) -> int:
    count = 0
    while count < SLOTS and _code(key, count):
        count += 1
    return count


@inlined
def _merge(bank: Bank, source: int, into: int, size: int) -> None:
    """Replace two Gaussians by one with the same mean and covariance as their mixture."""
    total = bank.weights[source] + bank.weights[into]
    share = bank.weights[source] / total
    means, kept, added = bank.means, bank.covariances[into], bank.covariances[source]
    for state in range(size):
        means[source, state] -= means[into, state]
        means[into, state] += share * means[source, state]
    for state in range(size):
        spread = share * (1 - share) * means[source, state]
        for other in range(size):
            kept[state, other] = (
                (1 - share) * kept[state, other] + share * added[state, other] + spread * means[source, other]
            )
    bank.weights[into], bank.weights[source] = total, 0.0


@inlined
def _find(bank: Bank, key: int, age: int) -> int:
    """The likeliest row with this key and age, or else a free one, cleared."""
    free = found = -1
    for row in range(len(bank.weights) - 1):
        if bank.weights[row] == 0:
            free = row if free < 0 else free
        elif bank.keys[row] == key and bank.ages[row] == age and (found < 0 or bank.weights[row] > bank.weights[found]):
            found = row
    if found >= 0:
        return found
    bank.keys[free], bank.ages[free] = key, age
    bank.means[free], bank.covariances[free] = 0.0, 0.0
    return free


@inlined
def _inherit(bank: Bank, parent: int, key: int, common: int, origins: Places) -> int:
    """Copy a parent to the scratch row, with its faults in the slots that they have in `key`. Returns the size."""
    size, parent_key = common + 2 * _count(key), bank.keys[parent]
    for slot in range(_count(key)):
        origins[common + 2 * slot] = origins[common + 2 * slot + 1] = -1
        for old in range(SLOTS):
            if _code(parent_key, old) >> 2 == _code(key, slot) >> 2:
                origins[common + 2 * slot], origins[common + 2 * slot + 1] = common + 2 * old, common + 2 * old + 1
    given, copy = bank.covariances[parent], bank.covariances[-1]
    for state in range(size):
        origin = origins[state]
        bank.means[-1, state] = bank.means[parent, origin] if origin >= 0 else 0.0
        if origin >= 0:
            for other in range(common):
                copy[state, other] = given[origin, other]
        for other in range(common if origin >= 0 else 0, size):
            copy[state, other] = given[origin, origins[other]] if min(origin, origins[other]) >= 0 else 0.0
    return size


@inlined
def _slot(key: int, fault: int) -> int:
    """The slot that a fault has, or would take."""
    slot = 0
    while slot < SLOTS and 0 < _code(key, slot) >> 2 <= fault:
        slot += 1
    return slot


@inlined
def _manner(key: int, fault: int) -> int:
    """-1 if the fault is absent."""
    slot = _slot(key, fault)
    return _code(key, slot) & 3 if slot < SLOTS and _code(key, slot) >> 2 == fault + 1 else -1


@inlined
def _with(key: int, fault: int, manner: int) -> int:
    """The key with a fault in a new manner, or without it for -1."""
    shift, faults = SLOT_BITS * _slot(key, fault), key & _FAULTS
    later = faults >> shift + (SLOT_BITS if _manner(key, fault) >= 0 else 0)
    if manner >= 0:
        later = later << SLOT_BITS | 4 * (fault + 1) + manner
    return key - faults | later << shift | faults & (1 << shift) - 1


# A drifting thermometer and a process ramp that begin together can mimic another pair closely, and neither alone
# leads for long enough to have the other branch from it. So that pair is an event of its own.
_STEP, _RAMP, _RAMP_WITH_DRIFT, _STOP, _CLEAR, _SCATTER, _ABSORB, _UPSET, _VARY, _SHOW, _WANDER = range(11)


@inlined
def _outcome(key: int, event: int, which: int, events: Events, moment: Moment) -> tuple[float, int]:
    """An event's chance per second, and the key after it."""
    if event == _UPSET:
        chance = _CLEARS if which else _ONSET if key & UNKNOWN else _UNKNOWN_ONSET * moment.boost
        return (chance * (key & UNKNOWN > 0), key & ~UNKNOWN) if which else (chance, key | UNKNOWN)
    if event == _VARY:
        is_new = moment.known_s < NEW_S
        ends = events.variation_ends * (1 if is_new else 4)
        begins = _VARIATION_BEGINS * (_NOVELTY if is_new else 1) * (len(events.variation) > 0)
        return ends if key & VARYING else begins, key ^ VARYING
    if event == _SHOW:
        return _OMISSION_SHOWS * (key & OMITTED == 0 and events.omitted.any()), key | OMITTED
    if event == _WANDER:
        novelty = 1 + _NOVELTY / (1 + (moment.known_s / (2 * NEW_S)) ** 4)
        wandering, new = key >> WANDER_SHIFT, which + 1 if which < len(events.wanders) else 0
        chance = 0.0 if new == wandering else _ANOTHER_RAMP if wandering else _WANDER_BEGINS * novelty
        chance *= wandering > 0 or which % 2 == 1  # a slight wander shows only as a strong one fades
        return chance, key & (1 << WANDER_SHIFT) - 1 | new << WANDER_SHIFT
    manner, room = _manner(key, which), SLOTS - _count(key)
    if event == _CLEAR:
        return _CLEARS * (manner >= 0), _with(key, which, -1)
    if event == _ABSORB:
        return _ABSORBED * (manner == STEADY), _with(key, which, -1)
    if event == _STOP:
        return _RAMP_ENDS * (manner == RAMPING), _with(key, which, STEADY)
    if not events.steps[which] or manner == NOISY or (manner < 0 and room < (2 if event == _RAMP_WITH_DRIFT else 1)):
        return 0.0, key
    if event == _SCATTER:
        return _ONSET * moment.boost * (manner < 0 and events.manners[which] == NOISY), _with(key, which, NOISY)
    if event == _STEP:
        return _ANOTHER_STEP if manner >= 0 else _ONSET * moment.boost, _with(key, which, max(manner, STEADY))
    key = _with(key, which, RAMPING)
    if event == _RAMP:
        return (events.slopes[which] > 0) * (_ANOTHER_RAMP if manner >= 0 else _ONSET * moment.boost), key
    if manner >= 0 or events.manners[which] != RAMPING or _manner(key, events.thermometer) >= 0:
        return 0.0, key
    return _ONSET_TOGETHER, _with(key, events.thermometer, RAMPING)


@inlined
def _happen(bank: Bank, key: int, event: int, which: int, equations: Equations, events: Events, size: int) -> None:
    """Apply an event to the scratch row, which has its new key's slots."""
    mean, covariance, level = bank.means[-1], bank.covariances[-1], equations.common + 2 * _slot(key, which)
    if event == _STEP:
        covariance[level, level] += events.steps[which] ** 2
    elif event in (_RAMP, _RAMP_WITH_DRIFT):
        covariance[level + 1, level + 1] += events.slopes[which] ** 2
        if event == _RAMP_WITH_DRIFT:
            slope = equations.common + 2 * _slot(key, events.thermometer) + 1
            covariance[slope, slope] += events.slopes[events.thermometer] ** 2
    elif event == _STOP:
        kalman.forget(mean, covariance, level + 1, size)
    elif event == _UPSET and not which:
        for state in range(equations.common):
            covariance[state, state] += events.upsets[state] ** 2
    elif event == _VARY:
        for place in range(len(events.variation)):
            slope = equations.variations + place
            kalman.forget(mean, covariance, slope, size)
            covariance[slope, slope] = events.variation[place] ** 2 * (key & VARYING > 0)
    elif event == _SHOW:
        for state in range(equations.common):
            mean[state] += events.omitted[state] / 2
            covariance[state, state] += events.omitted[state] ** 2


@inlined
def _absorb(bank: Bank, parent: int, level: int, constant: int, origins: Places, size: int) -> None:
    """Add a level that the parent has, and the scratch row has lost, to its constant."""
    given, covariance = bank.covariances[parent], bank.covariances[-1]
    bank.means[-1, constant] += bank.means[parent, level]
    for state in range(size):
        covariance[constant, state] += given[level, origins[state]]
        covariance[state, constant] += given[level, origins[state]]
    covariance[constant, constant] += given[level, level]


@inlined
def _prune(bank: Bank, ranked: Places, kept: int) -> None:
    """Keep the likeliest rows. Slow faults are favoured, as they take long to show, and duplicates count for less."""
    promise, kinds = np.zeros(len(ranked)), np.zeros(len(ranked), np.int64)
    for rank, row in enumerate(ranked):
        key, weight = bank.keys[row], bank.weights[row]
        kinds[rank] = (key & (_FAULTS | VARYING) if key & _FAULTS else key) << 2 | bank.ages[row]
        if weight > 0:
            ramps = sum([_code(key, slot) & 3 == RAMPING for slot in range(SLOTS)])
            promise[rank] = weight * _SLOW_PROMISE ** (2 if key & _FAULTS == 0 else min(ramps, 2))
            promise[rank] *= _SECOND_PROMISE if key & _FAULTS and kinds[rank] in kinds[:rank] else 1.0
            promise[rank] += weight > _PARENT_WEIGHT / 20
    for rank in np.argsort(-promise)[kept:]:
        bank.weights[ranked[rank]] = 0.0


@inlined
def _branch(bank: Bank, equations: Equations, events: Events, moment: Moment) -> None:
    ranked, scratch = np.argsort(-bank.weights), len(bank.weights) - 1
    _prune(bank, ranked, moment.kept)
    origins = np.arange(bank.means.shape[1])
    for rank in range(_PARENTS):
        parent = ranked[rank]
        if rank > 0 and bank.weights[parent] < _PARENT_WEIGHT:
            break
        for event in range(_WANDER + 1):
            count = len(events.columns) if event < _UPSET else 2 if event == _UPSET else 1
            # An event whose effect builds up slowly is tried only every few steps, which saves time.
            every = _YOUTH if event == _WANDER else 1 if event in (_STEP, _CLEAR, _SCATTER, _UPSET) else 2
            for which in range(0 if moment.number % every else len(events.wanders) + 1 if event == _WANDER else count):
                chance, key = _outcome(bank.keys[parent], event, which, events, moment)
                level = equations.common + 2 * _slot(bank.keys[parent], which)
                if chance > 0 and event == _ABSORB:
                    slight = (_SLIGHT_AT_FIRST if moment.known_s < NEW_S else _SLIGHT) * events.steps[which]
                    chance *= events.columns[which] < equations.colours
                    chance *= math.exp(-min((bank.means[parent, level] / slight) ** 2, 700))
                if chance > 1e-12:
                    bank.weights[scratch] = bank.weights[parent] * min(chance * moment.seconds * every, 0.3)
                    bank.weights[parent] -= bank.weights[scratch]
                    size = _inherit(bank, parent, key, equations.common, origins)
                    _happen(bank, key, event, which, equations, events, size)
                    if event == _ABSORB:
                        _absorb(bank, parent, level, events.columns[which], origins, size)
                    _merge(bank, scratch, _find(bank, key, OLD if event == _WANDER else 0), size)


@inlined
def _age(bank: Bank, common: int, moment: Moment) -> None:
    for age in (1, 0):
        if moment.number % (moment.middle_age if age else _YOUTH) == 0:
            for row in range(len(bank.weights) - 1):
                if bank.weights[row] > 0 and bank.ages[row] == age:
                    _merge(bank, row, _find(bank, bank.keys[row], age + 1), common + 2 * _count(bank.keys[row]))


@inlined
def _columns(key: int, events: Events, columns: Places) -> int:
    for slot in range(_count(key)):
        columns[slot] = events.columns[(_code(key, slot) >> 2) - 1]
    return _count(key)


@kernel
def update(
    bank: Bank, equations: Equations, events: Events, step: Step, moment: Moment, innovations: Array, point: Array
) -> bool:
    """Take in one step. False if the filters have broken down.

    `innovations` gets those of the hypothesis that led before it, and `point` the mean of `kalman.Work.point`.
    """
    work, columns = kalman.workspace(equations, step, bank.covariances.shape[1]), np.zeros(SLOTS, np.int64)
    _age(bank, equations.common, moment)
    leader = np.argmax(bank.weights)
    kalman.locate(equations, bank.means[leader], columns, _columns(bank.keys[leader], events, columns), work.point)
    strides = kalman.strides(equations, work, step.seconds)
    if not strides <= _MOST_STRIDES:
        return False
    work.probes[equations.variations] = step.seconds / 2 / strides
    _branch(bank, equations, events, moment)
    scores, variances = np.full(len(bank.weights), -math.inf), step.variances.copy()
    for row in range(len(bank.weights) - 1):
        if bank.weights[row] == 0:
            continue
        key, mean, covariance = bank.keys[row], bank.means[row], bank.covariances[row]
        faults = _columns(key, events, columns)
        for sensor in range(len(variances)):
            variances[sensor] = step.variances[sensor]
        for slot in range(faults):
            if _code(key, slot) & 3 == NOISY:
                variances[columns[slot] - equations.colours] *= _NOISIER
        if key >> WANDER_SHIFT:
            state = int(events.wanders[(key >> WANDER_SHIFT) - 1, 0])
            covariance[state, state] += events.wanders[(key >> WANDER_SHIFT) - 1, 1]
        score = kalman.advance(equations, mean, covariance, columns, faults, step, variances, int(strides), work)
        if math.isfinite(score + mean.sum()):
            scores[row] = math.log(bank.weights[row]) + score
            # The variation also ends in a hypothesis too unlikely to branch. Going on, it could come to fit anything.
            if key & VARYING and bank.weights[row] < _PARENT_WEIGHT:
                scores[row] -= events.variation_ends * moment.seconds
        for sensor in range(len(variances) if row == leader else 0):
            innovations[sensor] = work.innovations[sensor]
    best = scores.max()
    if best == -math.inf:
        return False
    weights = np.exp(scores - best)
    total = weights.sum()
    point[:] = 0.0
    for row in range(len(weights)):
        bank.weights[row] = weights[row] / total if weights[row] > _FORGOTTEN else 0.0
        if bank.weights[row] > 1e-9:
            kalman.locate(equations, bank.means[row], columns, _columns(bank.keys[row], events, columns), work.point)
            for place in range(len(point)):
                point[place] += bank.weights[row] * work.point[place]
    return True
