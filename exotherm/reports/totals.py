"""Totals and extremes over plant time, which passes at any speed. Time in which a tag was Bad counts for nothing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from exotherm.recorded import INSTANT, Run, in_force, numbers
from twin.client import PlantClient
from twin.history.records import to_us

_WINDOW = timedelta(hours=1)


@dataclass
class Total:
    """`integral` is over the `known_min` in which the tag had a value."""

    integral: float = 0.0
    known_min: float = 0.0
    unknown_min: float = 0.0
    minimum: float = math.nan
    maximum: float = math.nan

    @property
    def average(self) -> float:
        return self.integral / self.known_min if self.known_min else math.nan


async def totals(plant: PlantClient, tags: Sequence[str], runs: Iterable[Run]) -> tuple[float, dict[str, Total]]:
    """The runs' plant minutes, and each tag over them.

    After a crash the twin resumes from its last saved state, and runs again what came after it. That counts once.
    """
    plant_min, found = 0.0, {tag: Total() for tag in tags}
    for run in runs:
        first, end = run.first, run.until - INSTANT
        resumed = await in_force(plant, "Sim.Time", run.until) if run.stopped else None
        undone_from_s = resumed.value if resumed and resumed.value else math.inf
        while first < end:
            # Nothing follows a stop but the last seconds' writes, so the time that the twin was off costs no reads.
            last = end if run.stopped and run.stopped < first + _WINDOW else min(first + _WINDOW, end)
            clock = await numbers(plant, "Sim.Time", first, last)
            kept = (clock.times_us <= to_us(last)) & ~np.isnan(clock.values)
            ends_us, minutes = clock.times_us[kept][1:], np.diff(np.minimum(clock.values[kept], undone_from_s)) / 60
            plant_min += float(minutes.sum())
            for tag, total in found.items():
                samples = await numbers(plant, tag, first, last)
                # Each step of the clock takes the value at its end. Samples within a step are peaks, and would bias it.
                ends = samples.at(ends_us)
                known = ~np.isnan(ends)
                total.integral += float(ends[known] @ minutes[known])
                total.known_min += float(minutes[known].sum())
                total.unknown_min += float(minutes[~known].sum())
                values = samples.values[samples.times_us <= to_us(last)]
                total.minimum = float(np.fmin.reduce(values, initial=total.minimum))
                total.maximum = float(np.fmax.reduce(values, initial=total.maximum))
            first = last
    return plant_min, found
