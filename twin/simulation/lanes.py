"""Many copies of one plant side by side, as vector code, for rollouts and vector environments.

They run the plant's own scan, with two differences. Each step is one Runge-Kutta step of any length, so a copy is
followed only up to its trip, short of the stiff region. And only the fields that the wanted ones depend on are kept, so
an instrument that no loop uses, or a unit that cannot affect the result, costs nothing. Sequences stay in their steps.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np

from twin.compiled import Array, call, kernel
from twin.compiler.native import LANES, Function
from twin.description.expressions import Expr, Operand, Substitution, fields_in
from twin.description.flowsheet import Flowsheet
from twin.description.plant import Plant
from twin.library.blocks import scan
from twin.library.blocks.discrete.matrix import as_designed
from twin.library.blocks.registers import Registers
from twin.simulation.solver import Places

# The trip demand, from each watched value now and a second ago.
Rule = Callable[[Sequence[Expr], Sequence[Expr]], Operand]

_BANK_STEPS_FOR_THREADS = 50_000


@kernel
def _run(step: int, banks: Array, steps: int, tripped: int, give_up_at_trip: bool) -> bool:
    for bank in banks:
        for _ in range(steps):
            call(step, bank, bank)
            trips = 0.0
            for lane in range(bank.shape[1]):
                trips += bank[tripped, lane]
            if trips and give_up_at_trip:
                return False
            if trips == bank.shape[1]:
                break
    return True


def step_equations(sheet: Flowsheet, step_s: float, rule: Rule | None) -> Registers:
    """One whole step. `step_s` is a whole number of milliseconds, and divides a second if it is shorter."""
    registers, depth = Registers(), max(round(1 / step_s), 1)
    now = [registers[f"{watched.field}.now"] for watched in sheet.watched]
    ago = []
    for watched, value in zip(sheet.watched, now, strict=True):
        past = [registers[f"{watched.field}.past{age + 1}"] for age in range(depth)]
        ago.append(past[-1] if step_s <= 1 else value - (value - past[0]) / step_s)
        for age, older in enumerate([value, *past[:-1]]):
            registers[f"{watched.field}.past{age + 1}"] = older
    as_designed(registers, sheet)
    registers["trip_demand"] = rule(now, ago) if rule else 0
    scan.begin(registers, replace(sheet, logic=replace(sheet.logic, sequences={})), step_s)
    scan.runge_kutta(registers, sheet.states, step_s)
    scan.finish(registers, sheet, step_s)
    return registers


class Lanes:
    """A compiled step, which keeps the fields `wanted` and all that they depend on. With no `rule`, nothing trips.

    `then` may add to each step, and may use fields of its own, which start at 0. A large plant compiles
    many times faster with a `width` of 1, as scalar code.
    """

    def __init__(
        self,
        plant: Plant,
        step_s: float,
        wanted: Iterable[str],
        rule: Rule | None = None,
        then: Callable[[Registers], None] | None = None,
        width: int = LANES,
    ) -> None:
        registers = step_equations(plant.flowsheet, step_s, rule)
        if then:
            then(registers)
        fold = Substitution({}, fold=True)
        self.updates: dict[str, Expr] = {}
        pending = ["tripped", *(f"{each.field}.now" for each in plant.flowsheet.watched if rule), *wanted]
        while pending:
            found = {name: fold(registers[name]) for name in pending}
            self.updates |= found
            pending = [name for name in fields_in(*found.values()) if name not in self.updates]

        def in_order(name: str) -> int:
            """So with every field wanted, each is where the plant has it."""
            return plant.index.get(name, len(plant.fields))

        self.plant, self.step_s, self.fields = plant, step_s, tuple(sorted(self.updates, key=in_order))
        self.index = {name: row for row, name in enumerate(self.fields)}
        self.function = Function(self.fields, self.updates, width)
        # A watched value's past starts as its present.
        origins = [name.rpartition(".")[0] + ".now" if name.startswith("watched") else name for name in self.fields]
        self._own = np.array([name not in plant.index for name in origins])
        self._origins = np.array([plant.index.get(name, 0) for name in origins])

    def of(self, states: Array) -> "Banks":
        """`states` has a row of the plant's fields for each copy. Their number is a multiple of the width."""
        kept = np.where(self._own, 0.0, states.take(self._origins, axis=1))
        return Banks(self, _aligned(kept.reshape(-1, self.function.lanes, len(self.fields)).transpose(0, 2, 1)))


class Banks:
    """Some copies, LANES to a bank. A field is read and set by name, with the shape (banks, LANES).

    In that shape too, `numbers` says which copies these are, if they were picked from more.
    """

    def __init__(self, lanes: Lanes, values: Array, numbers: Places | None = None) -> None:
        self.lanes, self.values = lanes, values
        self.numbers = np.arange(values[:, 0].size).reshape(len(values), -1) if numbers is None else numbers

    def __contains__(self, field: str) -> bool:
        return field in self.lanes.index

    def __getitem__(self, field: str) -> Array:
        return self.values[:, self.lanes.index[field]]

    def __setitem__(self, field: str, value: Array | float) -> None:
        self.values[:, self.lanes.index[field]] = value

    def fork(self) -> "Banks":
        return Banks(self.lanes, _aligned(self.values), self.numbers)

    def pick(self, numbers: Places) -> "Banks":
        """A fork of some of the copies, which are enough to fill whole banks."""
        numbers = numbers.reshape(-1, LANES)
        return Banks(self.lanes, _aligned(self.values[numbers // LANES, :, numbers % LANES].swapaxes(1, 2)), numbers)

    def put_back(self, picked: "Banks") -> None:
        self.values[picked.numbers // LANES, :, picked.numbers % LANES] = picked.values.swapaxes(1, 2)

    def run(self, steps: int, give_up_at_trip: bool = False) -> bool:
        """False if it gave up. A bank stops once all of its copies have tripped."""

        def run(values: Array) -> bool:
            return _run(self.lanes.function.address, values, steps, self.lanes.index["tripped"], give_up_at_trip)

        # A verdict of the gate stays on one core, which leaves the others to the live plant.
        if len(self.values) < 8 or len(self.values) * steps < _BANK_STEPS_FOR_THREADS:
            return run(self.values)
        return all(list(_threads().map(run, np.array_split(self.values, min(len(self.values), 4 * _cores())))))


def _cores() -> int:
    return os.cpu_count() or 1


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), "rollouts")


def _aligned(values: Array) -> Array:
    """A copy that begins on a cache line, so that no vector straddles two."""
    room = np.empty(values.size + 8)
    first = -room.ctypes.data % 64 // 8
    copy = room[first : first + values.size].reshape(values.shape)
    copy[:] = values
    return copy
