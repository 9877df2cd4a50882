"""Learns when a tag is sampled, and how finely, from when and by how much it changes.

A value that repeats may be held until the next sample, rounded, within a deadband, or frozen.
"""

import math

import numpy as np
from numpy.typing import NDArray

from twin.compiled import Array, Layout, inlined, kernel

Flags = NDArray[np.bool_]

_REMEMBERED = 8
_SHARE_SAMPLES = 100
# Changes in a row that show a tag to be finely resolved.
_LIVELY = 20


class Rhythm:
    """Times are in scans, and `still` and `longest` in samples."""

    value: float
    period: float
    lateness: float  # by which a sample may be overdue
    shortest: float  # the described period, which no link can better
    since_change: float
    since_sample: float
    samples: float
    changes: float
    streak: float  # changes since the last repeat
    repeats: float  # in spells that have ended
    still: float
    longest: float
    held_share: float  # of the recent samples, those that repeated the last
    quantum: float  # the smallest recent change
    step: float  # from the sample before
    scatter: float  # the variance about a smooth course
    frozen: float


RHYTHM = Layout(Rhythm)
_rhythm_of = RHYTHM.compiled_view()


@inlined
def _learn_period(tag: Rhythm, gaps: Array) -> None:
    """Gaps that are mostly alike are the period. Those of a deadband are any multiples of it."""
    known = min(int(tag.changes) - 1, _REMEMBERED)
    least, divisor, alike, longest = math.inf, 0, 0, 0.0
    for gap in gaps[:known]:
        least, divisor = min(least, gap), math.gcd(divisor, int(gap))
    for gap in gaps[:known]:
        if gap < 1.5 * least:
            alike, longest = alike + 1, max(longest, gap)
    regular = known >= 4 and alike >= 0.75 * known
    tag.period = max(least if regular else min(divisor, tag.period), tag.shortest)
    tag.lateness = 2 * (longest - least) if regular or divisor >= tag.shortest else 0.25 * tag.shortest


@inlined
def _change(tag: Rhythm, value: float, gaps: Array, sizes: Array) -> None:
    # A freeze that has ended says nothing of the tag's resolution.
    if tag.still and not (tag.frozen and (tag.streak >= _LIVELY or tag.shortest > 1)):
        tag.repeats, tag.longest, tag.streak = tag.repeats + tag.still, max(tag.longest, tag.still), 0.0
    elif tag.still:
        tag.held_share = tag.repeats / tag.samples
    sizes[int(tag.changes) % _REMEMBERED] = abs(value - tag.value)
    if tag.changes and not tag.frozen:
        gaps[int(tag.changes - 1) % _REMEMBERED] = tag.since_change
    tag.changes, tag.streak = tag.changes + 1, tag.streak + 1
    if tag.changes > 1 and not tag.frozen:
        _learn_period(tag, gaps)
    if tag.changes > 2:
        tag.quantum = sizes.min()
    tag.since_change = tag.still = tag.frozen = 0.0


@kernel
def _sample(rhythms: Array, recent: Array, scans: Array, arrived: Flags, samples: Array) -> None:
    for column in range(len(rhythms)):
        tag = _rhythm_of(rhythms[column], 0)
        for row in range(len(scans)):
            value = scans[row, column]
            tag.since_change, tag.since_sample = tag.since_change + 1, tag.since_sample + 1
            samples[row, column] = math.nan
            if math.isnan(value) or math.isnan(tag.value):
                # A first reading, or one after a failure, is of unknown age.
                tag.value, tag.since_change, tag.since_sample, tag.still, tag.frozen = value, 0.0, 0.0, 0.0, 0.0
                samples[row, column] = value if tag.shortest <= 1 else math.nan
                continue
            changed = value != tag.value
            if not (changed or (arrived[row] and tag.since_sample >= tag.period + tag.lateness)):
                continue
            tag.samples, tag.since_sample = tag.samples + 1, 0.0 if changed else tag.lateness
            tag.held_share += ((not changed) - tag.held_share) / min(tag.samples, _SHARE_SAMPLES)
            bend, tag.step = value - tag.value - tag.step, value - tag.value
            tag.scatter += (min(bend**2 / 6, 9 * tag.scatter + 1e-3) - tag.scatter) / min(tag.samples + 1, 30)
            if changed:
                _change(tag, value, recent[column, 0], recent[column, 1])
            else:
                tag.still += 1
            tag.value = samples[row, column] = value


class Cadence:
    """Several tags, each with its described period (0 for none) and a guess at its resolution and scatter."""

    def __init__(self, scan_s: float, periods_s: list[float], quanta: Array, scatters: Array) -> None:
        self.rhythms = np.zeros((len(periods_s), len(RHYTHM.names)))
        self._recent = np.full((len(periods_s), 2, _REMEMBERED), math.inf)
        self["value"][:], self["quantum"][:], self["scatter"][:] = math.nan, quanta, scatters
        self["shortest"][:] = np.maximum(np.round(np.array(periods_s) / scan_s), 1)
        # Until a tag has changed, it is taken to be sampled once a second.
        self["period"][:] = np.maximum(self["shortest"], round(1 / scan_s))
        self["lateness"][:] = np.floor(0.05 * self["shortest"])
        self._recent[:, 0] = self["period"][:, None]

    def __getitem__(self, name: str) -> Array:
        """One field of `Rhythm`, for each tag. Assignments write through."""
        return self.rhythms[:, RHYTHM.index[name]]

    def samples(self, scans: Array, arrived: Flags) -> Array:
        """The values with NaN wherever one is only held. `arrived` marks the scans for which the source sent a row."""
        samples = np.empty_like(scans)
        _sample(self.rhythms, self._recent, scans, arrived, samples)
        return samples
