"""Measurements as a policy sees them: the same numbers in training and on the live plant."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from twin.compiled import Array, kernel
from twin.description.tasks import Task

LIMIT = 10.0
_ERROR_TOLERANCES = 4

Observations = NDArray[np.float32]


@kernel
def _encode(banks: Array, places: NDArray[np.int64], scaling: Array, out: Observations) -> None:
    lanes = banks.shape[2]
    for plant in range(len(out)):
        bank, lane = divmod(plant, lanes)
        for entry in range(len(places)):
            place, against = places[entry, 0], places[entry, 1]
            centre = banks[bank, against, lane] if against >= 0 else scaling[entry, 0]
            value = (banks[bank, place, lane] - centre) * scaling[entry, 1]
            out[plant, entry] = value if abs(value) < LIMIT else math.copysign(LIMIT, value)


class Encoder:
    """Each entry is a tag less its loop's target or its own design value, over a typical size, within ±LIMIT.

    `place` says where a tag's value is to be found in whatever will be encoded.
    """

    def __init__(self, task: Task, design: dict[str, float], place: Callable[[str], int]) -> None:
        entries: list[tuple[str, str | None, float]] = []
        for controlled in task.controlled:
            target, (low, high) = f"{controlled.loop}.TARGET", controlled.drawn
            entries.append((f"{controlled.loop}.PV", target, _ERROR_TOLERANCES * controlled.tolerance))
            entries.append((f"{controlled.loop}.WSP", target, controlled.trim))
            entries.append((target, None, (high - low) / 2))
        entries += [(tag, None, size) for tag, size in task.signals.items()]
        self.tags = [tag for tag, _, _ in entries]
        self.names = [f"({tag} - {against or 'design'}) / {size:g}" for tag, against, size in entries]
        self._places = np.array([(place(tag), place(against) if against else -1) for tag, against, _ in entries])
        self._scaling = np.array([(design[tag], 1 / size) for tag, _, size in entries])

    def __call__(self, banks: Array, plants: int) -> Observations:
        """`banks` has the shape (banks, values, lanes)."""
        out = np.empty((plants, len(self.names)), np.float32)
        _encode(banks, self._places, self._scaling, out)
        return out
