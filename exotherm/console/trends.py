"""A trend of any length as a few hundred intervals, each with its lowest and highest value, so that no peak is lost."""

import asyncio
import math
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from typing import Any

from twin.client import PlantClient

# Length and interval, in seconds. The journal answers whole minutes from its roll-ups alone.
WINDOWS = {300: 1, 900: 3, 3600: 15, 8 * 3600: 120, 24 * 3600: 300}

# The journal repeats an unchanged value every 10 s, so a longer silence means that the twin was off.
_SILENCE_S = 12
_CHEAP_TO_READ_S = 15

Column = list[float | None]


async def trend(plant: PlantClient, tags: list[str], seconds: int) -> dict[str, Any]:
    """`start` and `step` are seconds of UTC. An interval is None where the quality was Bad or the twin was off."""
    step, end = WINDOWS[seconds], await plant.now()
    start_s = (math.floor(end.timestamp() / step) + 1) * step - seconds
    start = datetime.fromtimestamp(start_s, UTC)

    async def envelope(tag: str) -> dict[str, Column]:
        extremes = await asyncio.gather(*(plant.aggregate(tag, start, end, step, of) for of in ("minimum", "maximum")))
        low, high = ([_number(reading.value) for reading in readings] for readings in extremes)
        if step < _SILENCE_S:
            for index, value in (await _held(plant, tag, low, start, step)).items():
                low[index] = high[index] = value
        return {"low": low, "high": high}

    envelopes = await asyncio.gather(*map(envelope, tags))
    return {"start": start_s, "step": step, "tags": dict(zip(tags, envelopes, strict=True))}


async def _held(plant: PlantClient, tag: str, column: Column, start: datetime, step: int) -> dict[int, float | None]:
    """What stood in the intervals with no Good sample. Only raw values tell an unchanged value from a Bad one."""
    spans: list[list[int]] = []
    for index in (index for index, value in enumerate(column) if value is None):
        if not spans or (index - spans[-1][-1]) * step > _CHEAP_TO_READ_S:
            spans.append([])
        spans[-1].append(index)
    held = {}
    for span in spans:
        begins = [start + timedelta(seconds=index * step) for index in span]
        samples = await plant.history(tag, begins[0], begins[-1] + timedelta(seconds=step), bounds=True)
        times = [sample.timestamp for sample in samples]
        for index, begin in zip(span, begins, strict=True):
            before = bisect_right(times, begin) - 1
            if before >= 0 and (begin - times[before]).total_seconds() < _SILENCE_S:
                held[index] = _number(samples[before].value)
    return held


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.6g}")
