"""What exports, trends and reports all ask of a plant's history: its runs, when it was running, and plain numbers."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import from_binary
from numpy.typing import NDArray

from twin.client import PlantClient, Reading
from twin.client.records import GOOD_DOUBLES
from twin.history.records import LATEST, SILENCE_US, to_us
from twin.opcua.wire import ticks

INSTANT = timedelta(microseconds=1)

_GOOD_DOUBLE = np.dtype([("head", "V2"), ("value", "<f8"), ("ticks", "<i8")])

Times = NDArray[np.int64]


class Run(NamedTuple):
    """From its first sample until the next run's. If the twin ended it, `stopped` is its last sign of life."""

    first: datetime
    until: datetime
    stopped: datetime | None


class Numbers(NamedTuple):
    """A tag's samples, with NaN where they are Bad."""

    times_us: Times
    values: NDArray[np.float64]

    def at(self, times_us: Times) -> NDArray[np.float64]:
        """The values in force."""
        return np.append(self.values, np.nan)[self.times_us.searchsorted(times_us, "right") - 1]


async def numbers(plant: PlantClient, tag: str, start: datetime, end: datetime) -> Numbers:
    """With both bounds. A shift has millions of samples, so Good ones never become Python objects."""
    parts: list[tuple[Any, Any]] = [(np.empty(0, np.int64), np.empty(0))]
    for page in await plant.encoded_history(tag, start, end):
        at = 4
        while at < len(page):
            if run := GOOD_DOUBLES.match(page, at):
                rows, at = np.frombuffer(run[0], _GOOD_DOUBLE), run.end()
                parts.append(((rows["ticks"] - ticks(0)) // 10, rows["value"]))
                continue
            rest = Buffer(page, at)
            reading, at = Reading.of(from_binary(ua.DataValue, rest)), len(page) - len(rest)
            if reading.status != "BadBoundNotFound":
                parts.append(([to_us(reading.timestamp)], [np.nan if reading.value is None else reading.value]))
    return Numbers(*map(np.concatenate, zip(*parts, strict=True)))


async def in_force(plant: PlantClient, tag: str, moment: datetime) -> Reading | None:
    nearby = await plant.history(tag, moment, moment + INSTANT, bounds=True)
    return next((reading for reading in nearby if reading.timestamp <= moment), None)


async def runs(plant: PlantClient, start: datetime, end: datetime) -> list[Run]:
    """Those that reach into a period, and those on either side of it if the twin was off at its start or its end."""
    readings = [each for each in await plant.history("Sim.Run", start, end, bounds=True) if each.value is not None]
    samples = [[each.timestamp for each in run] for _, run in groupby(readings, lambda each: each.value)]
    # A twin begins by waiting for its interlock, which tells a restart from a load.
    waits = await plant.history("Sim.Started", start, end, bounds=True) if len(samples) > 1 else []
    restarts = {each.timestamp for each in waits if each.value is False}
    found = []
    for times, later in zip(samples, [*samples[1:], [end]], strict=False):
        stopped = None
        if later[0] in restarts and times is not samples[-1]:
            clock = await in_force(plant, "Sim.Time", later[0] - INSTANT)
            stopped = max(times[-1], clock.timestamp) if clock else times[-1]
        found.append(Run(times[0], later[0], stopped))
    return found


def was_running(times_us: Times, recorded_us: Times, twin_runs: Sequence[Run]) -> NDArray[np.bool_]:
    """Whether the twin ran at each time, given when it recorded anything, up to the first sample after them.

    A value holds until the next only if no stop and no long silence lies between the two.
    """
    stops = np.array([(to_us(run.stopped), to_us(run.until)) for run in twin_runs if run.stopped], np.int64).reshape(
        -1, 2
    )
    alive = np.concatenate([[-LATEST // 2], np.union1d(recorded_us, stops[:, 0]), [LATEST]])
    place = alive.searchsorted(times_us, "right")
    before, after = alive[place - 1], alive[place]
    after = np.where(after == LATEST, times_us, after)  # the newest sample holds until now
    unbroken = stops[:, 1].searchsorted(before, "right") == stops[:, 1].searchsorted(after, "right")
    running: NDArray[np.bool_] = (before == times_us) | (unbroken & (after - before <= SILENCE_US))
    return running
