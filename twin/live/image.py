"""The process image: every tag's value and quality as of one scan."""

import numpy as np

from twin.opcua.model.plant import BLANK
from twin.opcua.wire import code
from twin.plc import forces
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Kind, User, Value
from twin.tags.hil import beside
from twin.tags.supervisor import outlasts_a_run
from twin.tags.table import TagTable

SENSOR_FAILURE = code("BadSensorFailure")
FORCED = code("GoodLocalOverride")
NOT_YET_ESTIMATED = code("UncertainInitialValue")
NO_LONGER_ESTIMATED = code("UncertainLastUsableValue")


class Image:
    """`values` has the tags with no field, which the twin keeps. `changes` gives what to publish."""

    def __init__(self, table: TagTable) -> None:
        self._scanned = [tag for tag in table.tags.values() if tag.field]
        self._fields = np.array([table.place(tag.name) for tag in self._scanned])
        self._flags = [(tag.name, beside(tag, "forced"), FORCED) for tag in forces.points(table)]
        self._flags += [(tag.name, tag.bad_field, SENSOR_FAILURE) for tag in self._scanned if tag.bad_field]
        self._flag_fields = np.array([table.places[field] for _, field, _ in self._flags])
        self._forced: list[str] = []
        self._numbers = np.full(len(self._scanned), np.nan)
        self._raised = [0.0] * len(self._flags)
        self.values: dict[str, Value] = {tag.name: BLANK[tag.kind] for tag in table.tags.values() if not tag.field}
        self._supervisors = [tag for tag in table.tags.values() if tag.writers == {User.SUPERVISOR}]
        self.estimates = [tag.name for tag in self._supervisors if tag.kind == Kind.ANALOG]
        self.qualities = dict.fromkeys(self.estimates, NOT_YET_ESTIMATED)
        self._changed = dict(self.values)

    def keep(self, values: dict[str, Value]) -> None:
        for name, value in values.items():
            if self.values[name] != value or name in self.qualities:
                self.values[name] = self._changed[name] = value
                self.qualities.pop(name, None)

    def forget_supervisor(self, attached: bool) -> None:
        """What the supervisor said of one run does not hold in the next."""
        for tag in self._supervisors:
            if not (attached and outlasts_a_run(tag)):
                self.values[tag.name] = self._changed[tag.name] = BLANK[tag.kind]
                if tag.kind == Kind.ANALOG:
                    self.qualities[tag.name] = NOT_YET_ESTIMATED

    def doubt_estimates(self) -> None:
        for name in self.estimates:
            if name not in self.qualities:
                self.qualities[name], self._changed[name] = NO_LONGER_ESTIMATED, self.values[name]

    def quality_changed(self, simulation: Simulation) -> bool:
        """Whether an instrument has failed or recovered, or a force come or gone, since the last `changes`."""
        return bool(simulation.values.take(self._flag_fields).tolist() != self._raised)

    def follow_forces(self, simulation: Simulation) -> None:
        self._changed |= self._qualify(simulation)
        listed = ", ".join(f"{name} = {simulation.read(name):g}" for name in self._forced)
        self.keep({"Force.Any": bool(listed), "Force.List": listed})

    def changes(self, simulation: Simulation) -> dict[str, Value]:
        self.follow_forces(simulation)
        changed, self._changed = self._changed, {}
        numbers = simulation.values.take(self._fields)
        plain = numbers.tolist()
        for place in (numbers != self._numbers).nonzero()[0].tolist():
            tag = self._scanned[place]
            changed[tag.name] = plain[place] if tag.kind is Kind.ANALOG else simulation.read(tag.name)
        self._numbers = numbers
        return changed

    def _qualify(self, simulation: Simulation) -> dict[str, Value]:
        """Follow the flags of failures and forces. Returns the tags whose quality may have changed."""
        raised = simulation.values.take(self._flag_fields).tolist()
        if raised == self._raised:
            return {}
        self._raised = raised
        standing = {name: quality for (name, _, quality), flag in zip(self._flags, raised, strict=True) if flag}
        for name, _, _ in self._flags:
            self.qualities.pop(name, None)
        self.qualities |= standing
        self._forced = [name for name, quality in standing.items() if quality == FORCED]
        return {name: simulation.read(name) for name, _, _ in self._flags}
