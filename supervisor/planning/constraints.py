"""The limits that a plant file declares on measured tags, such as a product's purity or a drum's level."""

import math

import numpy as np

from supervisor.planning.predictor import Predictor, predictor
from supervisor.planning.prospects import Prospects
from supervisor.planning.setpoints import Setpoints
from supervisor.planning.timescales import timescales
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.tags.declarations import Mode

_LOOKS = 120
# A breach that stands already may deepen by this share of its tag's range, which is the forecast's own error.
_SLACK = 2e-4


class Constraints:
    """They are checked on the median plant, without noise, until all that they depend on has settled."""

    def __init__(self, prospects: Prospects) -> None:
        self._prospects, self._declared = prospects, prospects.table.constraints
        self._tags = [prospects.table.tags[constraint.tag] for constraint in self._declared]
        self._fields = tuple(tag.field or "" for tag in self._tags)
        self._low, self._high = np.reshape([(limit.low, limit.high) for limit in self._declared], (-1, 2)).T
        self._slack = _SLACK * np.array([tag.high - tag.low for tag in self._tags])

    def objection(self, plants: Plausible, setpoints: Setpoints) -> str | None:
        """The first constraint that these setpoints would break, or break further than holding would."""
        if not self._declared:
            return None
        plant = self._prospects.plant
        times, start = timescales(plant, self._fields), np.median(plants.states, axis=0)
        start[plant.index["noise_scale"]] = 0.0
        ahead = predictor(plant, times.step_s, self._fields)
        stride = max(ahead.steps(times.horizon_s / _LOOKS), 1)
        offsets = self._offsets(start)
        paths = self._paths(ahead, start, plants.time_s, setpoints, stride) + offsets
        if not (beyond := self._beyond(paths)).any():
            return None
        holding = self._beyond(self._paths(ahead, start, plants.time_s, {}, stride) + offsets)
        allowed = np.where(holding > 0, holding + self._slack, 0.0)
        for position in np.flatnonzero((beyond > allowed).any(axis=0))[:1]:
            constraint, path = self._declared[position], paths[:, position]
            worst, limit = (
                (path.min(), constraint.low) if path.min() < constraint.low else (path.max(), constraint.high)
            )
            unit = self._tags[position].unit
            return f"{constraint.breach}: {constraint.tag} would reach {worst:.4g} {unit}, past its limit of {limit:g}"
        return None

    def _paths(self, ahead: Predictor, start: Array, time_s: float, setpoints: Setpoints, stride: int) -> Array:
        """A row for each look ahead. A path ends flat at a trip."""
        banks = ahead.start(start[None], time_s)
        self._prospects.write(banks, setpoints)
        rows, paths = [ahead.lanes.index[field] for field in self._fields], np.empty((_LOOKS, len(self._fields)))
        for look in range(_LOOKS):
            if banks.run(stride, give_up_at_trip=True) or not look:
                paths[look:] = banks.values[0, rows, 0]
        return paths

    def _offsets(self, start: Array) -> Array:
        """Each path starts from its measurement, which takes out the model's standing error, as a loop would."""
        plant, offsets = self._prospects.plant, np.zeros(len(self._tags))
        for position, tag in enumerate(self._tags):
            sensor, mode = plant.flowsheet.instruments.get(tag.module), plant.index.get(f"loop.{tag.module}.mode")
            if sensor and tag.name == sensor.tag and (mode is None or start[mode] == Mode.MAN):
                reading, sensed, error, failed = (
                    start[plant.index[f"{sensor.field}.{item}"]]
                    for item in ("reading", "sensed", "offset.value", "failed")
                )
                offsets[position] = 0.0 if failed or math.isnan(reading) else reading - sensed - error
        return offsets

    def _beyond(self, paths: Array) -> Array:
        """How far each tag is out of range: at its worst, and in the end."""
        excess = np.maximum(np.maximum(self._low - paths, paths - self._high), 0.0)
        return np.stack((excess.max(axis=0), excess[-1]))
