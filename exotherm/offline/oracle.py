"""The yardstick: the planner, with the same limits, told the true state and each fault from its onset."""

import math
from collections.abc import Hashable

import numpy as np
from twin.plc.state import STATE

from supervisor.planning.planner import Plan, Planner
from supervisor.plausible import Growth, Plausible, Trust
from twin.measurements import Measurements
from twin.simulation.simulation import Simulation

_SLOPES = [name for name in STATE.names if name.endswith(".per_min")]


class Oracle:
    trust = Trust.SETTLED

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._planner = Planner(simulation.plant)

    def decide(self, measurements: Measurements) -> Plan | None:
        return self._planner.plan(measurements, self)

    def plausible(self, count: int) -> Plausible:
        """Copies of the truth, which differ only in the noise still to come."""
        values = self._simulation.values[: len(STATE.names)]
        states = np.tile(values, (count, 1))
        states[:, [STATE.index[field] for field in _SLOPES]] = 0.0
        growth = (
            Growth(field, np.full(count, values[STATE.index[field]]), self._lasts_s(field))
            for field in _SLOPES
            if values[STATE.index[field]]
        )
        return Plausible(self._simulation.time_s, states, tuple(growth))

    def _lasts_s(self, field: str) -> float:
        simulation = self._simulation
        ends = [
            min(math.inf if entry.fault.kind == "drift" else entry.ramp_end, entry.end)
            for entry in simulation.faults()
            if entry.active(simulation.scans)
            and field.startswith(simulation.table.fault_targets[entry.fault.target].field)
        ]
        ahead = [end * simulation.plant.scan_s for end in ends if end > simulation.scans]
        return max(ahead, default=60 * simulation.plant.variation.ramp_min) - simulation.time_s

    @property
    def news(self) -> Hashable:
        simulation = self._simulation
        return tuple(
            (entry.active(simulation.scans), entry.ramp_end > simulation.scans >= entry.start)
            for entry in simulation.faults()
        )
