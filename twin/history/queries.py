"""Reading one tag's history, by the rules of OPC UA Parts 11 and 13."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twin.history.journal import Journal
from twin.history.records import (
    BAD_BOUND_NOT_FOUND,
    BAD_NO_DATA,
    EARLIEST,
    GOOD,
    LATEST,
    SECOND,
    SILENCE_US,
    UNCERTAIN_DATA_SUBNORMAL,
    Aggregates,
    Series,
)


@dataclass(frozen=True)
class Range:
    """A HistoryRead's times as the first and last microsecond that it covers, in reading order."""

    first: int
    last: int
    backward: bool
    end: int | None

    @classmethod
    def of(cls, start_us: int | None, end_us: int | None) -> "Range":
        if start_us is None:
            return cls(LATEST if end_us is None else end_us, EARLIEST, True, None)
        if end_us is None:
            return cls(start_us, LATEST, False, None)
        step = (end_us > start_us) - (end_us < start_us)
        return cls(start_us, end_us - step, step < 0, end_us)


@dataclass(frozen=True)
class Track:
    """One tag's whole history: the journal's chunks, then `tail`, the samples that are in no chunk yet."""

    journal: Journal
    tag: str
    tail: Series

    def read(self, first_us: int, last_us: int, limit: int, backward: bool = False) -> Series:
        """Up to `limit` samples from one time to another, both included, in reading order."""
        parts, count = [], 0
        for part in self._parts(*((last_us, first_us) if backward else (first_us, last_us)), backward):
            parts.append(part[::-1] if backward else part)
            count += len(part)
            if count >= limit:
                break
        return Series.joined(parts)[:limit]

    def count_from(self, first_us: int, last_us: int) -> int:
        """How many samples lie from `first_us` on. `last_us` may cut the tail short, but not the chunks."""
        sealed = self._sealed_until(LATEST)
        count = len(self.tail.between(first_us, last_us))
        for span in self.journal.spans(self.tag, first_us, min(first_us, sealed)):
            count += len(self.journal.chunk(span).between(first_us, sealed)) if span.first < first_us else 0
        count += self.journal.count_from(self.tag, first_us)
        return count - self.journal.count_from(self.tag, max(sealed + 1, first_us))

    def raw(self, within: Range, limit: int, bounds: bool, resume: int | None) -> tuple[Series, int | None]:
        backward, first, last = within.backward, within.first, within.last
        behind, ahead, step = (LATEST, EARLIEST, -1) if backward else (EARLIEST, LATEST, 1)
        parts, missing_end = [], None
        if resume is not None:
            first = resume
        elif bounds and first != behind:
            if len(bound := self.read(first, behind, 1, not backward)):
                first = int(bound.times_us[0])
            else:
                parts.append(self._missing(first))
        if bounds and within.end is not None:
            # When start and end are one time, the end bound is the next sample, so that the two bounds differ.
            beyond = within.end + (step if within.end == within.first else 0)
            if len(bound := self.read(beyond, ahead, 1, backward)):
                last = int(bound.times_us[0])
            else:
                missing_end = beyond
        parts.append(found := self.read(first, last, limit + 1, backward))
        if bounds and within.end is None and first != behind:
            missing_end = int(found.times_us[-1]) + step * SECOND if len(found) else resume or first + step * SECOND
        if missing_end is not None:
            parts.append(self._missing(missing_end))
        series = Series.joined(parts)
        return series[:limit], int(series.times_us[limit]) if len(series) > limit else None

    def aggregates(self, start_us: int, end_us: int, interval_us: int) -> Aggregates:
        """Exact: a chunk is opened only if an interval's edge falls inside it, or its quality changes."""
        step = 1 if end_us > start_us else -1
        starts = np.arange(start_us, end_us, step * interval_us)
        low_us, high_us = sorted((start_us, end_us - step))
        counts, goods, totals = np.zeros((3, len(starts)))
        lows, highs = np.full(len(starts), np.inf), np.full(len(starts), -np.inf)

        before = self.read(low_us - 1, EARLIEST, 1, backward=True)
        held = len(before) and low_us - before.times_us[0] <= SILENCE_US
        seen = [(np.array([EARLIEST]), before.good if held else np.array([True]))]

        def add(*columns: np.ndarray) -> None:
            times, count, good, total, low, high = columns
            seen.append((times.astype(np.int64), good > 0))
            intervals = abs(times.astype(np.int64) - start_us) // interval_us
            for sums, terms in ((counts, count), (goods, good), (totals, total)):
                np.add.at(sums, intervals, terms)
            np.minimum.at(lows, intervals, low)
            np.maximum.at(highs, intervals, high)

        def add_samples(series: Series) -> None:
            good = series.good
            masked = (np.where(good, series.values, neutral) for neutral in (0.0, np.inf, -np.inf))
            add(series.times_us, np.ones(len(series)), good.astype(float), *masked)

        sealed = self._sealed_until(high_us)
        summed, others = self.journal.summed(self.tag, low_us, sealed, start_us, interval_us)
        if summed:
            first, latest, samples, *sums = map(np.array, zip(*summed, strict=True))
            add(first, samples, samples, *sums)
            seen.append((latest, samples > 0))
        # A chunk with no Good sample need not be opened either, if it lies in one interval.
        for span in others:
            in_one = abs(span.first - start_us) // interval_us == abs(span.last - start_us) // interval_us
            if in_one and not span.good and low_us <= span.first and span.last <= sealed:
                add(*(np.array([x]) for x in (span.first, span.samples, 0, 0.0, np.inf, -np.inf)))
            else:
                add_samples(self.journal.chunk(span).between(low_us, sealed))
        add_samples(self.tail.between(low_us, high_us))
        # A Bad sample holds until the next one, so it also spoils the start of the interval after its own.
        times, good = map(np.concatenate, zip(*seen, strict=True))
        order, earliest = times.argsort(), starts if step > 0 else np.maximum(starts - interval_us + 1, low_us)
        begins_good = good[order][times[order].searchsorted(earliest, "right") - 1]
        partly = (goods < counts) | ~begins_good
        qualities = np.select([goods == 0, partly], [BAD_NO_DATA, UNCERTAIN_DATA_SUBNORMAL], GOOD)
        results = (totals / np.maximum(goods, 1), lows, highs)
        return Aggregates(*(Series(starts, np.where(goods, of, 0.0), qualities.astype(np.uint32)) for of in results))

    def _parts(self, low_us: int, high_us: int, backward: bool) -> Iterator[Series]:
        if backward:
            yield self.tail.between(low_us, high_us)
        sealed = self._sealed_until(high_us)
        for span in self.journal.spans(self.tag, low_us, sealed, backward):
            yield self.journal.chunk(span).between(low_us, sealed)
        if not backward:
            yield self.tail.between(low_us, high_us)

    def _sealed_until(self, time_us: int) -> int:
        """The tail was copied first, so the journal may have sealed some of it since."""
        return min(time_us, int(self.tail.times_us[0]) - 1) if len(self.tail) else time_us

    def _missing(self, time_us: int) -> Series:
        text = self.tail.values.dtype == object
        return Series.of([(time_us, "" if text else 0.0, BAD_BOUND_NOT_FOUND)], text)
