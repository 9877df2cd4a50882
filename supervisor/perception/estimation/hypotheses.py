"""A multiple-model extended Kalman filter: rival explanations of the measurements, each with a filter of its own.

A hypothesis says which faults are present and which of them are still ramping. At every step the likeliest ones
branch into all that could just have happened: a step, the start or the end of a ramp, a fault clearing, or
something unknown. Branches that say the same and are of like age are merged, and the unlikeliest are dropped.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from supervisor.perception.estimation import kalman
from supervisor.perception.estimation.events import (
    ABSORB,
    CLEAR,
    SCATTER,
    STEP,
    UPSET,
    WANDER,
    Events,
    Moment,
    happen,
    outcome,
    slightness,
)
from supervisor.perception.estimation.kalman import Equations, Step
from supervisor.perception.estimation.keys import (
    FAULTS,
    NOISY,
    RAMPING,
    SLOTS,
    VARYING,
    WANDER_SHIFT,
    code_in,
    fault_count,
    slot_of,
)
from twin.compiled import Array, inlined, kernel
from twin.simulation.solver import Places

OLD = 2
_PARENTS, _STORED = 3, 8
_PARENT_WEIGHT = 0.02
_FORGOTTEN = 1e-200
_SLOW_PROMISE, _SECOND_PROMISE = 30.0, 1e-3
_YOUTH = 6  # steps, after which a new hypothesis is merged with the older one that has the same faults
_NOISIER = 64.0
# More strides than this in half a step are a runaway that is too stiff for the filter.
_MOST_STRIDES = 30


class Bank(NamedTuple):
    """A weight of 0 marks a free row. The last row is scratch space."""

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
        return cls(np.zeros(rows), keys, ages, np.zeros((rows, size)), np.zeros((rows, size, size)))

    def packed(self) -> tuple[int, list[Any]]:
        """The number of rows, and the few that are worth storing."""
        rows = np.argsort(-self.weights)[:_STORED]
        return len(self.weights), [column[rows] for column in self]

    @classmethod
    def unpacked(cls, rows: int, stored: list[Any]) -> "Bank":
        return cls(*(np.pad(each, [(0, rows - len(each))] + [(0, 0)] * (each.ndim - 1)) for each in stored))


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
def _find(bank: Bank, key: int, age: int, parent: int) -> int:
    """The likeliest row with this key and age, or else a free one, cleared.

    It is never the parent: a fault that begins within a step shows in two parts, and the second needs its own filter.
    """
    free = found = -1
    for row in range(len(bank.weights) - 1):
        if bank.weights[row] == 0:
            free = row if free < 0 else free
        elif row != parent and bank.keys[row] == key and bank.ages[row] == age:
            found = row if found < 0 or bank.weights[row] > bank.weights[found] else found
    if found >= 0:
        return found
    bank.keys[free], bank.ages[free] = key, age
    bank.means[free], bank.covariances[free] = 0.0, 0.0
    return free


@inlined
def _inherit(bank: Bank, parent: int, key: int, common: int, origins: Places) -> int:
    """Copy a parent to the scratch row, with its faults in the slots that they have in `key`. Returns the size."""
    size, parent_key = common + 2 * fault_count(key), bank.keys[parent]
    for slot in range(fault_count(key)):
        origins[common + 2 * slot] = origins[common + 2 * slot + 1] = -1
        for old in range(SLOTS):
            if code_in(parent_key, old) >> 2 == code_in(key, slot) >> 2:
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
        kinds[rank] = (key & (FAULTS | VARYING) if key & FAULTS else key) << 2 | bank.ages[row]
        if weight > 0:
            ramps = sum([code_in(key, slot) & 3 == RAMPING for slot in range(SLOTS)])
            promise[rank] = weight * _SLOW_PROMISE ** (2 if key & FAULTS == 0 else min(ramps, 2))
            promise[rank] *= _SECOND_PROMISE if key & FAULTS and kinds[rank] in kinds[:rank] else 1.0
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
        for event in range(WANDER + 1):
            count = len(events.columns) if event < UPSET else 2 if event == UPSET else 1
            # An event whose effect builds up slowly is tried only every few steps, which saves time.
            every = _YOUTH if event == WANDER else 1 if event in (STEP, CLEAR, SCATTER, UPSET) else 2
            for which in range(0 if moment.number % every else len(events.wanders) + 1 if event == WANDER else count):
                chance, key = outcome(bank.keys[parent], event, which, events, moment)
                level = equations.common + 2 * slot_of(bank.keys[parent], which)
                if chance > 0 and event == ABSORB:
                    chance *= events.columns[which] < equations.colours
                    chance *= slightness(bank.means[parent, level], events.steps[which], moment)
                if chance > 1e-12:
                    bank.weights[scratch] = bank.weights[parent] * min(chance * moment.seconds * every, 0.3)
                    bank.weights[parent] -= bank.weights[scratch]
                    size = _inherit(bank, parent, key, equations.common, origins)
                    happen(bank.means[-1], bank.covariances[-1], key, event, which, equations, events)
                    if event == ABSORB:
                        _absorb(bank, parent, level, events.columns[which], origins, size)
                    _merge(bank, scratch, _find(bank, key, OLD if event == WANDER else 0, parent), size)


@inlined
def _age(bank: Bank, common: int, moment: Moment) -> None:
    for age in (1, 0):
        if moment.number % (moment.middle_age if age else _YOUTH) == 0:
            for row in range(len(bank.weights) - 1):
                if bank.weights[row] > 0 and bank.ages[row] == age:
                    older = _find(bank, bank.keys[row], age + 1, row)
                    _merge(bank, row, older, common + 2 * fault_count(bank.keys[row]))


@inlined
def _columns(key: int, events: Events, columns: Places) -> int:
    for slot in range(fault_count(key)):
        columns[slot] = events.columns[(code_in(key, slot) >> 2) - 1]
    return fault_count(key)


@kernel
def update(
    bank: Bank, equations: Equations, events: Events, step: Step, moment: Moment, innovations: Array, point: Array
) -> bool:
    """Take in one step. False if the filters have broken down.

    `innovations` gets those of the hypothesis that led before it, and `point` the mean of `kalman.Work.point`.
    """
    work, columns = kalman.workspace(equations, step, bank.means.shape[1]), np.zeros(SLOTS, np.int64)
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
            if code_in(key, slot) & 3 == NOISY:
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
