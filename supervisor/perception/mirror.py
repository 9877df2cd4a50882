"""A copy of the reactor's PLC that follows the published tags, to know what the blocks hold inside."""

import math

import numpy as np
from numpy.typing import NDArray
from twin.plc.scan import control_loops, plant_of, state_of
from twin.plc.state import PLANT, STATE, design_state

from twin.compiled import Array, kernel
from twin.description.plant import Plant
from twin.measurements import Measurements
from twin.tags.table import TagTable


@kernel
def _follow(
    values: Array, parameters: Array, scans: Array, fields: NDArray[np.int64], bad_fields: NDArray[np.int64]
) -> None:
    state, plant = state_of(values, 0), plant_of(parameters, 0)
    master, slave, feed = state.reactor.tic101, state.reactor.tic102, state.reactor.fic101
    for scan in scans:
        control_loops(state.reactor, plant, plant.scan_s, state.tripped != 0)
        master_op, slave_op, feed_op = master.op, slave.op, feed.op
        for column in range(len(scan)):
            if not math.isnan(scan[column]):
                values[fields[column]] = scan[column]
            if bad_fields[column] >= 0:
                values[bad_fields[column]] = math.isnan(scan[column])
        # Whatever the copy got wrong lies in the reset term, the one thing that no tag shows.
        master.reset += master.op - master_op
        slave.reset += slave.op - slave_op
        feed.reset += feed.op - feed_op


class Mirror:
    def __init__(self, plant: Plant, table: TagTable) -> None:
        self.values = design_state(plant)
        self._parameters = PLANT.pack(plant)
        self._columns = [column for column, tag in enumerate(table.measured) if tag.field in STATE.index]
        tags = [table.measured[column] for column in self._columns]
        self._fields = np.array([STATE.index[tag.field or ""] for tag in tags], dtype=np.int64)
        self._bad_fields = np.array([STATE.index.get(tag.bad_field or "", -1) for tag in tags], dtype=np.int64)

    def update(self, measurements: Measurements) -> None:
        scans = measurements.scans
        if scans.shape[1] > len(self._columns):
            scans = scans.take(self._columns, axis=1)
        _follow(self.values, self._parameters, scans, self._fields, self._bad_fields)
