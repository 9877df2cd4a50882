"""The sequence of events of a plant's discrete side: each cause, bypass, output and step, as it changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twin.simulation.simulation import Simulation
from twin.tags.declarations import EVERYONE, TRUTH_READERS, Kind, User, Value
from twin.tags.logic import HORIZON_S, NOT_YET, SAFETY_PLC, CauseRow, SequenceState
from twin.tags.table import TagTable


class Note(NamedTuple):
    source: str
    message: str
    severity: int = 100
    readers: frozenset[User] = EVERYONE


class DiscreteEvents:
    def __init__(self, table: TagTable) -> None:
        self._table, self._logic = table, table.own.logic
        own = (tag for unit in table.own.units for tag in unit.tags if tag.field and self._logic.has_matrix)
        self._names = [x.name for x in own if x.kind != Kind.ANALOG or (x.field or "").endswith(("_at", ".allowed_s"))]
        self._places = np.array([table.place(name) for name in self._names], dtype=int)
        self._seen: list[float] = []

    def restart(self, simulation: Simulation) -> None:
        self._seen = simulation.values.take(self._places).tolist()

    def changed(self, simulation: Simulation) -> bool:
        """A flag that is set for one scan must reach the history too."""
        return bool(self._names) and simulation.values.take(self._places).tolist() != self._seen

    def notes(self, simulation: Simulation) -> list[Note]:
        """What has happened since the last call."""
        if not self.changed(simulation):
            return []
        before = self._seen
        self.restart(simulation)
        names = (name for name, old, new in zip(self._names, before, self._seen, strict=True) if old != new)
        changed = {name: simulation.read(name) for name in names}
        notes = [note for row in self._logic.causes for note in _of_cause(row, changed, simulation)]
        for name in self._logic.outputs if simulation.read(f"{SAFETY_PLC}.Active") else ():
            if (tripped := changed.get(f"{name}.Tripped")) is not None:
                notes.append(Note(name, f"The output to {name} is {'de-' * bool(tripped)}energised."))
        for row in self._logic.sequences:
            if changed.keys() & {f"{row.name}.State", f"{row.name}.Step"}:
                notes.append(Note(row.name, self._progress(row.name, simulation)))
        return notes

    def _progress(self, name: str, simulation: Simulation) -> str:
        def word(item: str) -> str:
            return self._table.tags[f"{name}.{item}"].states[int(simulation.read(f"{name}.{item}"))]

        state = simulation.read(f"{name}.State")
        step = "" if state == SequenceState.COMPLETE else f" in the step '{word('Step')}'"
        return f"{name} is {word('State')}{step}" + (f" ({word('HeldBy')})." if state == SequenceState.HELD else ".")


def _of_cause(row: CauseRow, changed: dict[str, Value], simulation: Simulation) -> Iterator[Note]:
    name, witness = row.module, f"Truth.{row.module}"
    if (tripped := changed.get(f"{name}.Tripped")) is not None:
        effects = ", ".join(f"{action} {element}" for element, action in row.effects.items()) or "no effects"
        yield Note(name, f"The cause '{row.name}' " + (f"has tripped: {effects}." if tripped else "is clear again."))
    if (bypassed := changed.get(f"{name}.Bypassed")) is not None:
        state = f"bypassed for {float(simulation.read(f'{name}.BypassLeft')) / 60:g} min" if bypassed else "armed again"
        yield Note(name, f"The trip on {row.name} is {state}.", 500 if bypassed else 100)
    crossed_s, acted_s = (float(simulation.read(f"{witness}_{item}")) for item in ("CrossedAt", "ActedAt"))
    if f"{witness}_CrossedAt" in changed:
        words = f"The limit of '{row.name}' was truly crossed at {crossed_s:g} s."
        if row.hazard and (allowed_s := float(simulation.read(f"{witness}_Allowed"))) != NOT_YET:
            words += f" The process allows {'at least ' * (allowed_s >= HORIZON_S)}{allowed_s:g} s until {row.hazard}."
        yield Note(name, words, 500, TRUTH_READERS)
    still_crossed = simulation.values[simulation.truth.index[f"{row.field}.crossed"]]
    if f"{witness}_ActedAt" in changed and still_crossed and acted_s >= crossed_s:
        words = f"The outputs of '{row.name}' had tripped {acted_s - crossed_s:.6g} s after its true limit."
        yield Note(name, words, 100, TRUTH_READERS)
    if changed.get(f"{witness}_HazardAt", NOT_YET) != NOT_YET:
        yield Note(name, f"The hazard behind '{row.name}' has come about: {row.hazard}.", 900, TRUTH_READERS)
