"""Runs lines of the scan between two scans, so that an operator's command and the scan share their logic."""

from collections.abc import Iterator
from contextlib import contextmanager

from twin.compiled import Array
from twin.description.expressions import Expr, Substitution
from twin.description.plant import Plant
from twin.library.blocks.registers import Registers


def value_of(values: Array, plant: Plant, expr: Expr) -> float:
    return _at(values, plant)(expr).constant


@contextmanager
def between_scans(values: Array, plant: Plant) -> Iterator[Registers]:
    """What is assigned to the registers is in `values` afterwards."""
    yield (registers := Registers())
    before = _at(values, plant)
    for name, expr in registers.updates.items():
        values[plant.index[name]] = before(expr).constant


def _at(values: Array, plant: Plant) -> Substitution:
    return Substitution(dict(zip(plant.fields, values.tolist(), strict=True)), fold=True)
