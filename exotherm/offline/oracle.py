"""A reference policy: the planner, with the same limits, told the true state and each fault from its onset."""

import math
from collections.abc import Hashable

import numpy as np

from supervisor.planning.planner import Plan, Planner
from supervisor.plausible import Growth, Plausible, Trust
from twin.measurements import Measurements
from twin.simulation.simulation import Simulation


class Oracle:
    trust = Trust.SETTLED

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._planner = Planner(simulation.truth, joins=False)
        self._slopes = {name: place for name, place in simulation.truth.index.items() if name.endswith(".per_min")}

    def decide(self, measurements: Measurements) -> Plan | None:
        return self._planner.plan(measurements, self)

    def plausible(self, count: int) -> Plausible:
        """Copies of the truth, which differ only in the noise still to come."""
        values = self._simulation.values
        states = np.tile(values, (count, 1))
        states[:, list(self._slopes.values())] = 0.0
        growth = (
            Growth(field, np.full(count, values[place]), self._lasts_s(field))
            for field, place in self._slopes.items()
            if values[place]
        )
        return Plausible(self._simulation.time_s, states, tuple(growth))

    def _lasts_s(self, field: str) -> float:
        simulation = self._simulation
        ends = [
            min(math.inf if entry.fault.kind == "drift" else entry.ramp_end, entry.end)
            for entry in simulation.faults()
            if entry.active(simulation.scans)
            and field.startswith(f"{simulation.table.fault_targets[entry.fault.target].field}.")
        ]
        ahead = [end * simulation.plant.scan_s for end in ends if end > simulation.scans]
        variation = simulation.truth.flowsheet.disturbances.get(field.split(".", 1)[1].removesuffix(".per_min"))
        return max(ahead, default=60 * variation.arrives_min if variation else 0.0) - simulation.time_s

    @property
    def news(self) -> Hashable:
        simulation = self._simulation
        return tuple(
            (entry.active(simulation.scans), entry.ramp_end > simulation.scans >= entry.start)
            for entry in simulation.faults()
        )
