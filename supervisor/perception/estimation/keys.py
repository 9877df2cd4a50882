"""A hypothesis's key, which packs all that it says of the plant into one integer."""

import numpy as np

from twin.compiled import inlined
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
_SLOT, FAULTS = (1 << SLOT_BITS) - 1, UNKNOWN - 1


def slots_of(keys: Places) -> tuple[Places, Places]:
    """For each key and slot: the fault's number, or -1, and its manner."""
    codes = keys[:, None] >> SLOT_BITS * np.arange(SLOTS) & _SLOT
    return (codes >> 2) - 1, codes & 3


def key_of(fault: int, manner: int) -> int:
    return 4 * (fault + 1) + manner


@inlined
def code_in(key: int, slot: int) -> int:
    return key >> SLOT_BITS * slot & _SLOT


@inlined
def fault_count(key: int) -> int:
    count = 0
    while count < SLOTS and code_in(key, count):
        count += 1
    return count


@inlined
def slot_of(key: int, fault: int) -> int:
    """The slot that a fault has, or would take."""
    slot = 0
    while slot < SLOTS and 0 < code_in(key, slot) >> 2 <= fault:
        slot += 1
    return slot


@inlined
def manner_of(key: int, fault: int) -> int:
    """-1 if the fault is absent."""
    slot = slot_of(key, fault)
    return code_in(key, slot) & 3 if slot < SLOTS and code_in(key, slot) >> 2 == fault + 1 else -1


@inlined
def with_fault(key: int, fault: int, manner: int) -> int:
    """The key with a fault in a new manner, or without it for -1."""
    shift, faults = SLOT_BITS * slot_of(key, fault), key & FAULTS
    later = faults >> shift + (SLOT_BITS if manner_of(key, fault) >= 0 else 0)
    if manner >= 0:
        later = later << SLOT_BITS | 4 * (fault + 1) + manner
    return key - faults | later << shift | faults & (1 << shift) - 1
