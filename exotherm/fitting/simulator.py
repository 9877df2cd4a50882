"""The plant's own scan, driven by a log, for many values of the unknowns side by side.

The unknowns are fields of the compiled step, so trying other values compiles nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exotherm.fitting.drivers import Drivers, implied, unit_of
from exotherm.fitting.unknowns import Unknown, conditions_of
from twin.compiled import Array, call, kernel
from twin.compiler.native import LANES, Function
from twin.description.expressions import Expr, Operand, Substitution, field, fields_in, least, number
from twin.description.flowsheet import Flowsheet
from twin.description.plant import Plant
from twin.library.blocks import scan
from twin.library.blocks.registers import Registers
from twin.library.blocks.rest import at_rest

Rows = NDArray[np.int64]

# The fields of faults and forces. A fit takes the plant as healthy, and the step is much shorter without them.
_HEALTHY = (".frozen", ".failed", ".repaired", ".forced", ".failure_masked", ".extra_noise", ".stiction", ".stuck")
_HEALTHY_TOO = (".offset.value", ".per_min", ".wander", "trip_demand", "tripped")
_MOST_KEPT = 16
# A large plant's step keeps the processor busy with fewer lanes, and then compiles far sooner.
_MANY_STATES, _FEW_LANES = 30, 4


class Schedule(NamedTuple):
    """A row for each time at which anything was logged. The `inputs` act over the `scans` that lead up to that time.

    NaN is no input, or no sample.
    """

    scans: Rows
    input_rows: Rows
    inputs: Array
    output_rows: Rows
    measured: Array
    corrected_rows: Rows


@kernel
def _follow(step: int, bank: Array, schedule: Schedule, gains: Array, bins: Rows, sums: Array, first: int) -> None:
    """Adds each residual to its bin, for the copies from `first` on.

    With `gains`, a residual also corrects its state, which makes this a predictor.
    """
    lanes = min(bank.shape[1], sums.shape[2] - first)
    scans, input_rows, inputs, output_rows, measured, corrected_rows = schedule
    for time in range(len(scans)):
        for column in range(len(input_rows)):
            if not math.isnan(inputs[time, column]):
                for lane in range(bank.shape[1]):
                    bank[input_rows[column], lane] = inputs[time, column]
        for _ in range(scans[time]):
            call(step, bank, bank)
        for column in range(len(output_rows)):
            if not math.isnan(measured[time, column]):
                value, row, into = measured[time, column], output_rows[column], bins[time]
                for lane in range(lanes):
                    sums[into, column, np.uint64(first + lane)] += value - bank[row, lane]
                for lane in range(lanes if gains[column] else 0):
                    bank[corrected_rows[column], lane] += gains[column] * (value - bank[row, lane])


class Simulator:
    """It keeps only the `fields` that the compared tags depend on. Without `noisy`, the instruments have no noise."""

    def __init__(self, plant: Plant, unknowns: Sequence[Unknown], drivers: Drivers, noisy: bool) -> None:
        sheet, registers = _driven(plant, {each.field for each in unknowns}, drivers, noisy), Registers()
        scan.begin(registers, sheet, sheet.scan_s)
        scan.runge_kutta(registers, sheet.states, sheet.scan_s)
        scan.finish(registers, sheet, sheet.scan_s)
        off: dict[str, Operand] = {x: 0 for x in plant.fields if x.endswith((*_HEALTHY, *_HEALTHY_TOO))}
        given = Substitution(off | {each.field: field(each.field) for each in unknowns}, fold=True)
        rest, updates, self._rest = at_rest(sheet), dict[str, Expr](), dict[str, Expr]()
        pending, rates = list(drivers.compared.values()), dict[str, Expr]()
        while pending:
            found, resting = (
                {x: given(registers[x]) for x in pending},
                {x: given(rest[x]) for x in pending if x in rest},
            )
            updates |= found
            self._rest |= resting
            rates |= {state.field: given(state.rate) for state in sheet.states if state.field in found}
            needed = fields_in(*found.values(), *resting.values(), *rates.values())
            pending = [name for name in needed if name not in updates]
        self.fields = tuple(sorted(updates))
        self.index = {name: row for row, name in enumerate(self.fields)}
        self.moving = [self.index[name] for name, value in updates.items() if value.name != name]
        self.states = [state for state in sheet.states if state.field in self.index]
        self._rates = [rates[state.field] for state in self.states]
        self.step = Function(self.fields, updates, LANES if len(self.states) <= _MANY_STATES else _FEW_LANES)

    @cached_property
    def at_rest(self) -> Function:
        """Brings valves, instruments and loops to rest on the process states and the loops' outputs."""
        return Function(self.fields, self._rest)

    @cached_property
    def rates(self) -> Function:
        return Function(self.fields, self._rates)

    def residual_sums(self, starts: Array, schedule: Schedule, gains: Array, bins: Rows) -> Array:
        """`starts` has a row of fields for each copy. The result's shape is (bins, compared tags, copies)."""
        sums = np.zeros((bins[-1] + 1, len(gains), len(starts)))
        lanes = self.step.lanes
        for first in range(0, len(starts), lanes):
            some = starts[first : first + lanes]
            bank = np.ascontiguousarray(some[np.arange(lanes) % len(some)].T)
            _follow(self.step.address, bank, schedule, gains, bins, sums, first)
        return sums


_built: dict[object, Simulator] = {}


def simulator_of(plant: Plant, unknowns: Sequence[Unknown], drivers: Drivers, noisy: bool = False) -> Simulator:
    """Logs with the same tags share one."""
    read = (
        tuple((key, x.name) for key, x in kind.items()) for kind in (drivers.meters, drivers.imposed, drivers.borders)
    )
    key = (plant, tuple(each.field for each in unknowns), tuple(drivers.compared), *read, noisy)
    if key not in _built:
        if len(_built) >= _MOST_KEPT:
            _built.clear()
        _built[key] = Simulator(plant, unknowns, drivers, noisy)
    return _built[key]


def _driven(plant: Plant, unknown: set[str], drivers: Drivers, noisy: bool) -> Flowsheet:
    sheet = plant.flowsheet
    inputs = {f"valve.{name}.opening": meter for name, meter in drivers.meters.items()} | drivers.imposed
    within: dict[str, Expr] = {name: implied(x, name, field(f"logged.{x.name}")) for name, x in inputs.items()}
    borders = {name: implied(x, name, field(f"logged.{x.name}")) for name, x in drivers.borders.items()}
    for each in conditions_of(plant):
        first, later = field(f"{each.field}.first"), field(f"{each.field}.later")
        arrived = least(field("time_s") / (each.arrives_min * 60), 1) if each.arrives_min else 1
        within[f"{each.field}.value"] = later + (first - later) * (1 - arrived)
    driven, named = Substitution(within), Substitution({name: field(name) for name in unknown})

    def rate(name: str, rate: Expr) -> Expr:
        foreign = {other: value for other, value in borders.items() if unit_of(other) != unit_of(name)}
        return driven(Substitution(foreign)(rate) if foreign else rate)

    def setting(place: str, value: Expr, scale: float = 1.0) -> Expr:
        return field(f"fitted.{place}") / scale if f"fitted.{place}" in unknown else named(value)

    valves = {
        name: replace(
            each,
            lag_s=setting(f"valves.{name}.lag", each.lag_s),
            rangeability=setting(f"valves.{name}.rangeability", each.rangeability),
        )
        for name, each in sheet.valves.items()
    }
    instruments = {
        name: replace(
            each,
            measures=each.measures if name in {x.name for x in drivers.meters.values()} else driven(each.measures),
            lag_s=setting(f"instruments.{name}.lag", each.lag_s),
            noise=setting(f"instruments.{name}.noise", each.noise, each.measure.scale) if noisy else number(0),
            resolution=0.0,
            period_s=0.0,
        )
        for name, each in sheet.instruments.items()
    }
    return replace(
        sheet,
        states=tuple(replace(x, rate=rate(x.field, x.rate)) for x in sheet.states if not x.is_total),
        disturbances={name: replace(each, wander=0.0) for name, each in sheet.disturbances.items()},
        valves=valves,
        instruments=instruments,
    )
