"""The gate's check on the units after the reactor. It knows them only by what they declare."""

import math
from collections.abc import Mapping

import numpy as np
from twin.plants import field_index, numerics

from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.description.plant import Plant
from twin.tags.declarations import Mode, Tag, User
from twin.tags.table import TagTable

HORIZON_MIN = 120
_STEP_S = 0.5
_LOOK_S = 60
# A breach that stands already may deepen by this share of its tag's range, which is the forecast's own error.
_SLACK = 2e-4


class Downstream:
    """Runs the whole plant ahead without noise, from the likeliest reactor and the other units as measured."""

    def __init__(self, plant: Plant, table: TagTable) -> None:
        self._plant, self._table = plant, table
        self._parameters = numerics(plant.kind).parameters(plant)
        self._watched = [table.tags[constraint.tag] for constraint in table.constraints]
        self._places = [*map(_place, self._watched)]
        self._low, self._high = np.reshape([(limit.low, limit.high) for limit in table.constraints], (-1, 2)).T
        self._slack = _SLACK * np.array([tag.high - tag.low for tag in self._watched])
        self._settings = [tag for tag in table.measured if User.OPERATOR in tag.writers]

    def objection(self, plants: Plausible, setpoints: Mapping[str, float]) -> str | None:
        """The first constraint that these setpoints would break, or break further than holding would."""
        start = self._start(plants)
        paths = self._paths(plants, start, setpoints)
        if not (beyond := self._beyond(paths)).any():
            return None
        holding = self._beyond(self._paths(plants, start, {}))
        allowed = np.where(holding > 0, holding + self._slack, 0.0)
        for position in np.flatnonzero((beyond > allowed).any(axis=0))[:1]:
            constraint, path = self._table.constraints[position], paths[:, position]
            worst, limit = (
                (path.min(), constraint.low) if path.min() < constraint.low else (path.max(), constraint.high)
            )
            unit = self._watched[position].unit
            return f"{constraint.breach}: {constraint.tag} would reach {worst:.4g} {unit}, past its limit of {limit:g}"
        return None

    def _start(self, plants: Plausible) -> Array:
        measured, around = plants.measurements, numerics(self._plant.kind).around
        assert measured is not None
        assert around is not None
        values = around(self._plant, np.median(plants.states, axis=0), measured.__getitem__)
        values[field_index("noise_scale")] = 0.0
        for tag in self._settings:
            held = not tag.name.endswith(".OP") or measured[f"{tag.module}.MODE"] == Mode.MAN
            if held and _place(tag) >= plants.states.shape[1]:
                values[_place(tag)] = measured[tag.name]
        return values

    def _paths(self, plants: Plausible, start: Array, setpoints: Mapping[str, float]) -> Array:
        """A row per look ahead. Each path starts from its measurement, which takes out the model's standing error."""
        measured, run_ahead, values = plants.measurements, numerics(self._plant.kind).run_ahead, start.copy()
        assert measured is not None
        assert run_ahead is not None
        for name, value in setpoints.items():
            values[_place(self._table.tags[name])] = value
        paths = np.empty((HORIZON_MIN * 60 // _LOOK_S, len(self._places)))
        for row in paths:
            run_ahead(values, self._parameters, round(_LOOK_S / _STEP_S), _STEP_S)
            row[:] = values[self._places]
        for position, tag in enumerate(self._watched):
            # A loop in AUTO takes out its own offset.
            regulated = f"{tag.module}.MODE" in measured.columns and measured[f"{tag.module}.MODE"] == Mode.AUTO
            if not regulated and not math.isnan(measured[tag.name]):
                paths[:, position] += measured[tag.name] - start[self._places[position]]
        return paths

    def _beyond(self, paths: Array) -> Array:
        """How far each tag is out of range: at its worst, and in the end."""
        excess = np.maximum(np.maximum(self._low - paths, paths - self._high), 0.0)
        return np.stack((excess.max(axis=0), excess[-1]))


def _place(tag: Tag) -> int:
    return field_index(tag.field or "")
