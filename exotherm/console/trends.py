"""A trend of any length as a few hundred intervals, each with its lowest and highest value, so that no peak is lost."""

import asyncio
import math
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from exotherm.recorded import Run, numbers, runs, was_running
from twin.client import PlantClient
from twin.history.records import SECOND, SILENCE_US, to_us

# Length and interval, in seconds. The journal answers whole minutes from its roll-ups alone.
WINDOWS = {300: 1, 900: 3, 3600: 15, 8 * 3600: 120, 24 * 3600: 300}

_CHEAP_TO_READ_S = 15

Column = list[float | None]


async def trend(plant: PlantClient, tags: list[str], seconds: int) -> dict[str, Any]:
    """`start` and `step` are seconds of UTC. An interval is None where the quality was Bad or the twin was off."""
    step, end = WINDOWS[seconds], await plant.now()
    start_s = (math.floor(end.timestamp() / step) + 1) * step - seconds
    start = datetime.fromtimestamp(start_s, UTC)
    between_repeats = step * SECOND < SILENCE_US
    around = await runs(plant, start, end) if between_repeats else []

    async def envelope(tag: str) -> dict[str, Column]:
        extremes = await asyncio.gather(*(plant.aggregate(tag, start, end, step, of) for of in ("minimum", "maximum")))
        low, high = ([_number(reading.value) for reading in readings] for readings in extremes)
        if between_repeats:
            for index, value in (await _held(plant, tag, low, start, step, around)).items():
                low[index] = high[index] = value
        return {"low": low, "high": high}

    envelopes = await asyncio.gather(*map(envelope, tags))
    return {"start": start_s, "step": step, "tags": dict(zip(tags, envelopes, strict=True))}


async def _held(
    plant: PlantClient, tag: str, column: Column, start: datetime, step: int, around: list[Run]
) -> dict[int, float | None]:
    """What stood in the intervals with no Good sample. Only raw values tell an unchanged value from a Bad one."""
    spans: list[list[int]] = []
    for index in (index for index, value in enumerate(column) if value is None):
        if not spans or (index - spans[-1][-1]) * step > _CHEAP_TO_READ_S:
            spans.append([])
        spans[-1].append(index)
    held: dict[int, float | None] = {}
    for span in spans:
        begins = [start + timedelta(seconds=index * step) for index in span]
        samples = await numbers(plant, tag, begins[0], begins[-1] + timedelta(seconds=step))
        begins_us = np.array([to_us(begin) for begin in begins])
        values = np.where(was_running(begins_us, samples.times_us, around), samples.at(begins_us), np.nan)
        held |= dict(zip(span, map(_number, values.tolist()), strict=True))
    return held


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.6g}")
