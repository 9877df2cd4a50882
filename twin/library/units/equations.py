"""A unit that is given as its own states and equations. With the variables `outflow` and `T`, it can feed another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from twin.description.entries import Entry
from twin.description.flowsheet import ProcessState
from twin.description.grammar import Quantity
from twin.description.quantities import measure, usual_unit
from twin.library.process import Process, state, state_field


class Equations:
    def __init__(self, spec: Entry, process: Process) -> None:
        self._spec, self._process = spec, process
        self._initial = {entry.name(): process.constants.quantity(entry["initial"]) for entry in spec["states"]}
        for item, initial in self._initial.items():
            name = f"{spec.key}.{item}"
            process.variable(name, usual_unit(initial.dimension), partial(state_field, name))
        for entry in spec["variables"]:
            if entry.name() in self._initial:
                raise entry.error("is a state already.")
            process.scope.define(f"{spec.key}.{entry.key}", partial(self._variable, entry))

    def _variable(self, entry: Entry) -> Quantity:
        given = self._process.local_scope(self._spec.key).quantity(entry["value"])
        self._process.units[f"{self._spec.key}.{entry.key}"] = usual_unit(given.dimension)
        if entry.key == "outflow" and given.dimension == measure("L/min").dimension:
            return Quantity(self._process.outflow(self._spec.key, given.expr), given.dimension)
        return Quantity(given.expr, given.dimension)

    def states(self) -> Iterator[ProcessState]:
        scope = self._process.local_scope(self._spec.key)
        for entry in self._spec["variables"]:
            with entry.blamed():
                scope[entry.key]
        for item, initial in self._initial.items():
            unit, value = usual_unit(initial.dimension), initial.expr.constant
            rate = scope.read(self._spec["states"][item]["rate"], f"{unit or 1}/s")
            yield replace(state(f"{self._spec.key}.{item}", rate, value, abs(value) or 1.0, unit), non_negative=False)
