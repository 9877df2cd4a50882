"""A copy of the plant's PLC that follows the published tags, to know what the blocks hold inside."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from supervisor.perception.followed import followed
from twin.compiled import Array, call, kernel
from twin.compiler.native import Function
from twin.description.expressions import Expr, fields_in
from twin.description.plant import Plant
from twin.library.blocks import pid, scan
from twin.library.blocks.registers import Registers
from twin.simulation.model import model_of
from twin.simulation.solver import Places

# The reset term follows from the tags alone once it is right, so inexact ones need correct it only slowly.
_AVERAGED_S = 60.0


@lru_cache(maxsize=32)
def _blocks(plant: Plant) -> tuple[Function, Function, Function]:
    """The loops, the calculations that no tag shows, and the followed valves' commands."""
    sheet, loops, calculations = plant.flowsheet, Registers(), Registers()
    pid.control(loops, sheet, sheet.scan_s)
    for each in sheet.calculations.values():
        if "." not in each.name:
            scan.calculate(calculations, each, sheet.scan_s)
    commands = [valve.command for valve in followed(plant).valves]
    return (
        Function(plant.fields, loops.updates),
        Function(plant.fields, calculations.updates),
        Function(plant.fields, commands),
    )


@kernel
def _follow(
    blocks: Places, values: Array, scans: Array, tags: Places, loops: Places, pull: float, commands: Array
) -> None:
    """A row of `tags` is a column, its field and its Bad flag. One of `loops` is an output and its reset term."""
    outputs = np.empty(len(loops))
    for row in range(len(scans)):
        call(blocks[0], values, values)
        for loop in range(len(loops)):
            outputs[loop] = values[loops[loop, 0]]
        for tag in range(len(tags)):
            value = scans[row, tags[tag, 0]]
            if not math.isnan(value):
                values[tags[tag, 1]] = value
            if tags[tag, 2] >= 0:
                values[tags[tag, 2]] = math.isnan(value)
        # Whatever the copy got wrong lies in the reset term, the one thing that no tag shows.
        for loop in range(len(loops)):
            values[loops[loop, 1]] += pull * (values[loops[loop, 0]] - outputs[loop])
        # The plant's valves took their commands before the calculations were done.
        call(blocks[2], values, commands[row])
        call(blocks[1], values, values)


class Mirror:
    """`commanded` says for each followed valve whether the source has the tags that its command comes from."""

    def __init__(self, plant: Plant, columns: Mapping[str, int]) -> None:
        self._plant, index, self.values = plant, plant.index, model_of(plant).start()
        tags = [tag for tag in plant.table.measured if tag.name in columns]
        self._tags = np.array(
            [(columns[tag.name], index[tag.field or ""], index.get(tag.bad_field or "", -1)) for tag in tags]
        )
        self._scans = 0
        loops = [loop for loop in plant.flowsheet.loops.values() if not loop.is_hand_station]
        places = [(index[f"{loop.field}.op"], index[f"{loop.field}.reset"]) for loop in loops]
        self._loops = np.array(places, dtype=np.int64).reshape(-1, 2)
        absent = {tag.field for tag in plant.table.measured if tag.name not in columns}

        def is_known(command: Expr) -> bool:
            return not absent.intersection(fields_in(command))

        self.commanded = [is_known(valve.command) for valve in followed(plant).valves]

    def meet(self, first: Array) -> None:
        """Take the loops to be at rest on the first scan."""
        self.update(first[None])
        self._scans = 0
        values, index = self.values, self._plant.index
        for loop in self._plant.flowsheet.loops.values():
            if not loop.is_hand_station:
                values[index[f"{loop.field}.filtered_pv"]] = values[index[f"sensor.{loop.name}.reading"]]
                values[index[f"{loop.field}.reset"]] = values[index[f"{loop.field}.op"]]

    def update(self, scans: Array, exact: bool = True) -> Array:
        """Returns each followed valve's command in each scan. Tags that are not `exact` are held or rounded."""
        self._scans += len(scans)
        pull = 1.0 if exact else max(1 / self._scans, self._plant.scan_s / _AVERAGED_S)
        commands = np.empty((len(scans), len(self.commanded)))
        blocks = np.array([function.address for function in _blocks(self._plant)])
        _follow(blocks, self.values, scans, self._tags, self._loops, pull, commands)
        return commands
