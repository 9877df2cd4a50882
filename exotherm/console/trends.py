"""A trend of any length as a few hundred intervals, each with its lowest and highest value, so that no peak is lost."""

import asyncio
import math
from typing import Any

import numpy as np

from exotherm.recorded import Run, numbers, runs, was_running
from twin.client import PlantClient
from twin.history.records import SECOND, SILENCE_US, from_us, to_us

# The journal answers whole minutes from its roll-ups alone.
_STEPS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 15, 60, 120, 300, 600, 1800, 3600)
_MOST_INTERVALS = 340
_CHEAP_TO_READ_US = 15 * SECOND

Column = list[float | None]


async def trend(plant: PlantClient, tags: list[str], seconds: float, end_s: float | None = None) -> dict[str, Any]:
    """Times are seconds of UTC. An interval is None where the quality was Bad or the twin was off."""
    step_us = round(SECOND * next(step for step in _STEPS_S if seconds / step <= _MOST_INTERVALS))
    end_us = min(to_us(await plant.now()), round(SECOND * (end_s or 1e11)))
    start_us = (end_us // step_us + 1 - math.ceil(seconds * SECOND / step_us)) * step_us
    start, end, step = from_us(start_us), from_us(end_us + 1), step_us / SECOND
    between_repeats = step_us < SILENCE_US
    twin_runs = await runs(plant, start, end) if between_repeats else []

    async def envelope(tag: str) -> dict[str, Column]:
        extremes = await asyncio.gather(*(plant.aggregate(tag, start, end, step, of) for of in ("minimum", "maximum")))
        low, high = ([_number(reading.value) for reading in readings] for readings in extremes)
        if between_repeats:
            for index, value in (await _held(plant, tag, low, start_us, step_us, twin_runs)).items():
                low[index] = high[index] = value
        return {"low": low, "high": high}

    envelopes = await asyncio.gather(*map(envelope, tags))
    return {"start": start_us / SECOND, "step": step, "tags": dict(zip(tags, envelopes, strict=True))}


async def _held(
    plant: PlantClient, tag: str, column: Column, start_us: int, step_us: int, twin_runs: list[Run]
) -> dict[int, float | None]:
    """The held value in intervals with no Good sample. Only raw values tell an unchanged value from a Bad one."""
    spans: list[list[int]] = []
    for index in (index for index, value in enumerate(column) if value is None):
        if not spans or (index - spans[-1][-1]) * step_us > _CHEAP_TO_READ_US:
            spans.append([])
        spans[-1].append(index)
    held: dict[int, float | None] = {}
    for span in spans:
        begins_us = start_us + step_us * np.array(span)
        samples = await numbers(plant, tag, from_us(int(begins_us[0])), from_us(int(begins_us[-1]) + step_us))
        values = np.where(was_running(begins_us, samples.times_us, twin_runs), samples.at(begins_us), np.nan)
        held |= dict(zip(span, map(_number, values.tolist()), strict=True))
    return held


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.8g}")
