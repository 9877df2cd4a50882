"""Rival explanations of the measurements, each a Kalman filter of its own.

A hypothesis says which faults are present and which of them are still ramping. Every second the likeliest ones
branch into all that could just have happened: a step, the start or the end of a ramp, a fault clearing, or
something unknown. Branches that say the same and are of like age are merged, and the unlikeliest are dropped.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from twin.plc.state import PLANT

from supervisor.perception import kalman
from supervisor.perception.kalman import LEVELS, RAMPING, READINGS, SLOPES, TRACKED
from supervisor.perception.model import FAULTS, Inputs
from twin.compiled import Array, inlined, kernel

Integers = NDArray[np.int64]

# Bits of a hypothesis's key: one per fault that is present, two more, then one per fault that ramps.
KINDS = len(FAULTS.names)
UNKNOWN = KINDS
NOISY_ANALYSER = KINDS + 1
RAMP_BITS = KINDS + 2

KEPT = 76
_PARENTS = 3
_CAPACITY = KEPT + _PARENTS * (4 * KINDS + 8)
_PARENT_WEIGHT = 0.02
_FORGOTTEN = 1e-200
# A young branch joins the middle-aged of its kind every 6 s, and those join the old every 48 s.
_PROMOTION_S = (6, 48)

# Chances per second.
_ONSET = 1e-5
_ONSET_TOGETHER = 5e-7
_ANOTHER_STEP = 5e-4
_ANOTHER_RAMP = 2e-4
_RAMP_ENDS = 2e-3
_CLEARS = 1e-3
_UNKNOWN_ONSET = 1e-9

_copy_of = PLANT.compiled_copy()


class Bank(NamedTuple):
    """A weight of 0 marks a free row. The last row is scratch space."""

    weights: Array
    keys: Integers
    ages: Integers
    means: Array
    covariances: Array

    @classmethod
    def healthy(cls, mean: Array, covariance: Array) -> "Bank":
        rows = _CAPACITY + 1
        keys, ages = np.zeros((2, rows), dtype=np.int64)
        bank = cls(np.zeros(rows), keys, ages, np.zeros((rows, TRACKED)), np.zeros((rows, TRACKED, TRACKED)))
        bank.weights[0], bank.ages[0], bank.means[0], bank.covariances[0] = 1.0, 2, mean, covariance
        return bank


@inlined
def _merge(bank: Bank, source: int, into: int) -> None:
    """Match the first two moments of both."""
    total = bank.weights[source] + bank.weights[into]
    share = bank.weights[source] / total
    means, kept, added = bank.means, bank.covariances[into], bank.covariances[source]
    for state in range(TRACKED):
        means[source, state] -= means[into, state]
        means[into, state] += share * means[source, state]
    for state in range(TRACKED):
        spread = share * (1 - share) * means[source, state]
        for other in range(TRACKED):
            kept[state, other] = (
                (1 - share) * kept[state, other] + share * added[state, other] + spread * means[source, other]
            )
    bank.weights[into], bank.weights[source] = total, 0.0


@inlined
def _find(bank: Bank, key: int, age: int) -> int:
    """The row with this key and age, or else a free one, cleared."""
    free = 0
    for row in range(_CAPACITY):
        if bank.weights[row] == 0:
            free = row
        elif bank.keys[row] == key and bank.ages[row] == age:
            return row
    bank.keys[free], bank.ages[free] = key, age
    bank.means[free], bank.covariances[free] = 0.0, 0.0
    return free


@inlined
def _pin_to_zero(bank: Bank, state: int) -> None:
    bank.means[_CAPACITY, state] = 0.0
    for other in range(TRACKED):
        bank.covariances[_CAPACITY, state, other] = bank.covariances[_CAPACITY, other, state] = 0.0


# A drifting thermometer and a process ramp that begin together can mimic another pair closely, and neither alone
# leads for long enough to have the other branch from it. So that pair is an event of its own.
_STEP, _RAMP, _RAMP_WITH_DRIFT, _STOP, _CLEAR = range(5)
_THERMOMETER = FAULTS.index["tic101"]
_UNMEASURED = FAULTS.index["coolant_temperature"]


@inlined
def _chance(key: int, fault: int, event: int, boost: float) -> float:
    present, ramping = key >> fault & 1, key >> (RAMP_BITS + fault) & 1
    if event == _CLEAR:
        return _CLEARS if present else 0.0
    if event == _STOP:
        return _RAMP_ENDS if ramping else 0.0
    if event == _RAMP_WITH_DRIFT:
        return _ONSET_TOGETHER if fault < _UNMEASURED and not present and not key >> _THERMOMETER & 1 else 0.0
    if event == _RAMP:
        return 0.0 if fault >= RAMPING else _ANOTHER_RAMP if present else _ONSET * boost
    if fault == UNKNOWN:
        return _ONSET if present else _UNKNOWN_ONSET * boost
    if fault == NOISY_ANALYSER and present:
        return 0.0
    return _ANOTHER_STEP if present else _ONSET * boost


@inlined
def _happen(bank: Bank, key: int, fault: int, event: int, jumps: Array) -> int:
    """Apply an event to the scratch row, and return its new key."""
    covariance, ramp_bit = bank.covariances[_CAPACITY], 1 << (RAMP_BITS + fault)
    if event == _STEP:
        for state in range(SLOPES):
            if fault == UNKNOWN or (fault < KINDS and state == LEVELS + fault):
                covariance[state, state] += jumps[state] ** 2
        return key | 1 << fault
    if event == _RAMP_WITH_DRIFT:
        covariance[SLOPES + _THERMOMETER, SLOPES + _THERMOMETER] += jumps[SLOPES + _THERMOMETER] ** 2
        key |= 1 << _THERMOMETER | 1 << (RAMP_BITS + _THERMOMETER)
    if event in (_RAMP, _RAMP_WITH_DRIFT):
        covariance[SLOPES + fault, SLOPES + fault] += jumps[SLOPES + fault] ** 2
        return key | 1 << fault | ramp_bit
    if fault < RAMPING:
        _pin_to_zero(bank, SLOPES + fault)
    if event == _STOP:
        return key & ~ramp_bit
    for other in range(KINDS):
        if other == fault or (fault == UNKNOWN and not key >> other & 1):
            _pin_to_zero(bank, LEVELS + other)
    return key & ~ramp_bit & ~(1 << fault)


@inlined
def _branch(bank: Bank, jumps: Array, boost: float) -> None:
    ranked = np.argsort(-bank.weights)
    bank.weights[ranked[KEPT:]] = 0.0
    for rank in range(_PARENTS):
        parent = ranked[rank]
        weight, key = bank.weights[parent], bank.keys[parent]
        if rank > 0 and weight < _PARENT_WEIGHT:
            break
        mean, covariance = bank.means[parent].copy(), bank.covariances[parent].copy()
        for fault in range(RAMP_BITS):
            for event in range(5):
                chance = _chance(key, fault, event, boost)
                if chance > 0:
                    bank.weights[_CAPACITY] = weight * chance
                    for state in range(TRACKED):
                        bank.means[_CAPACITY, state] = mean[state]
                        for other in range(TRACKED):
                            bank.covariances[_CAPACITY, state, other] = covariance[state, other]
                    new_key = _happen(bank, key, fault, event, jumps)
                    _merge(bank, _CAPACITY, _find(bank, new_key, 0))


@inlined
def _age(bank: Bank, second: int) -> None:
    for age in (1, 0):
        if second % _PROMOTION_S[age] == 0:
            for row in range(_CAPACITY):
                if bank.weights[row] > 0 and bank.ages[row] == age:
                    _merge(bank, row, _find(bank, bank.keys[row], age + 1))


@kernel
def update(
    bank: Bank,
    inputs: Inputs,
    parameters: Array,
    readings: Array,
    variances: Array,
    wander: Array,
    jumps: Array,
    second: int,
    boost: float,
) -> float:
    """Take in one second. Returns how badly the hypothesis that led before it fitted, or NaN if all broke down.

    `wander` is each state's variance per second, `jumps` the deviation of its sudden changes, and `boost`
    multiplies the chance of an onset.
    """
    plant, work = _copy_of(parameters), kalman.workspace()
    _age(bank, second)
    leader = np.argmax(bank.weights)
    _branch(bank, jumps, boost)
    scores = np.full(len(bank.weights), -math.inf)
    own_variances, leader_misfit = variances.copy(), 0.0
    for row in range(_CAPACITY):
        if bank.weights[row] > 0:
            noisy = bank.keys[row] >> NOISY_ANALYSER & 1
            own_variances[READINGS - 1] = variances[READINGS - 1] * (64 if noisy else 1)
            mean, covariance = bank.means[row], bank.covariances[row]
            log_likelihood, misfit = kalman.step(mean, covariance, inputs, plant, readings, own_variances, wander, work)
            if math.isfinite(log_likelihood + mean.sum()):
                scores[row] = math.log(bank.weights[row]) + log_likelihood
            if row == leader:
                leader_misfit = misfit
    best = scores.max()
    if best == -math.inf:
        return math.nan
    weights = np.exp(scores - best)
    total = weights.sum()
    for row in range(len(weights)):
        bank.weights[row] = weights[row] / total if weights[row] > _FORGOTTEN else 0.0
    return leader_misfit if math.isfinite(leader_misfit) else 1e6
