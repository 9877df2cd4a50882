"""The process image: every tag's value and quality as of one scan."""

import numpy as np

from twin.opcua.model.plant import BLANK
from twin.opcua.wire import code
from twin.plc.state import STATE
from twin.simulation import Simulation
from twin.tags.declarations import Kind, User, Value
from twin.tags.table import TagTable

SENSOR_FAILURE = code("BadSensorFailure")
NOT_YET_ESTIMATED = code("UncertainInitialValue")
NO_LONGER_ESTIMATED = code("UncertainLastUsableValue")


class Image:
    """`values` has the tags with no field, which the twin keeps. `changes` gives what to publish."""

    def __init__(self, table: TagTable) -> None:
        self._scanned = [tag for tag in table.tags.values() if tag.field]
        self._fields = np.array([STATE.index[tag.field or ""] for tag in self._scanned])
        self._with_quality = [tag for tag in self._scanned if tag.bad_field]
        self._bad_fields = np.array([STATE.index[tag.bad_field or ""] for tag in self._with_quality])
        self._numbers = np.full(len(self._scanned), np.nan)
        self._bad = [0.0] * len(self._with_quality)
        self.values: dict[str, Value] = {tag.name: BLANK[tag.kind] for tag in table.tags.values() if not tag.field}
        self.estimates = [
            tag.name for tag in table.tags.values() if tag.writers == {User.SUPERVISOR} and tag.kind == Kind.ANALOG
        ]
        self.qualities = dict.fromkeys(self.estimates, NOT_YET_ESTIMATED)
        self._changed = dict(self.values)

    def keep(self, values: dict[str, Value]) -> None:
        for name, value in values.items():
            if self.values[name] != value or name in self.qualities:
                self.values[name] = self._changed[name] = value
                self.qualities.pop(name, None)

    def doubt_estimates(self) -> None:
        for name in self.estimates:
            if name not in self.qualities:
                self.qualities[name], self._changed[name] = NO_LONGER_ESTIMATED, self.values[name]

    def changes(self, simulation: Simulation) -> dict[str, Value]:
        changed, self._changed = self._changed, {}
        numbers = simulation.values.take(self._fields)
        plain = numbers.tolist()
        for place in (numbers != self._numbers).nonzero()[0].tolist():
            tag = self._scanned[place]
            changed[tag.name] = plain[place] if tag.kind is Kind.ANALOG else simulation.read(tag.name)
        self._numbers, bad = numbers, simulation.values.take(self._bad_fields).tolist()
        if bad != self._bad:
            self._bad = bad
            for tag, failed in zip(self._with_quality, bad, strict=True):
                changed[tag.name] = simulation.read(tag.name)
                self.qualities.pop(tag.name, None)
                if failed:
                    self.qualities[tag.name] = SENSOR_FAILURE
        return changed
