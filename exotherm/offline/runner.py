"""One scenario under one policy, from start to end."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from exotherm.offline.protected import advance
from supervisor.policy import Decision, Policy
from twin.compiled import Array
from twin.errors import Refused, UserError
from twin.simulation.simulation import Columns, Landed, Simulation
from twin.tags.declarations import User

_CHUNK_S = 3600


@dataclass
class Run:
    """`table` has a row per plant second, from 0, and a column per name in `tags`; NaN is Bad quality."""

    simulation: Simulation
    tags: list[str]
    table: Array
    decisions: list[tuple[float, Decision]] = field(default_factory=list)
    writes: list[Landed] = field(default_factory=list)

    def column(self, tag: str) -> Array:
        return self.table[:, self.tags.index(tag)]

    def summary(self) -> dict[str, float | bool | str | None]:
        state, read = self.simulation.state, self.simulation.read
        calculations = self.simulation.plant.flowsheet.calculations
        return {
            "tripped": bool(state.tripped),
            "trip_time_s": state.trip_time_s if state.tripped else None,
            "first_out": self.simulation.read("SIS.FirstOut") or None,
            "peak_temperature_k": read("Truth.Peak"),
            "production_" + re.sub(r"\W+", "_", calculations["Truth.Produced"].unit.lower()): read("Truth.Produced"),
        } | {total.reported_as: read(total.name) for total in calculations.values() if total.reported_as}


def run(simulation: Simulation, policy: Policy | None) -> Run:
    """The policy is handed each second's measurements and nothing else."""
    seconds = simulation.scenario.seconds
    columns = Columns(simulation.table, simulation.table.tags.values())
    result = Run(simulation, [tag.name for tag in columns.tags], np.empty((seconds + 1, len(columns.tags))))
    simulation.on_landed = result.writes.append
    advance(simulation, 0)
    result.table[0] = columns(simulation.values)
    # Whole states are several times the size of their rows, so only a chunk of them is held.
    for first in range(1, seconds + 1, _CHUNK_S):
        states = np.empty((min(_CHUNK_S, seconds + 1 - first), len(simulation.values)))
        for state in states:
            advance(simulation, 1)
            state[:] = simulation.values
            if policy is not None and (decision := policy.decide(simulation.measurements())):
                _submit(result, decision)
        result.table[first : first + len(states)] = columns(states)
    return result


def _submit(result: Run, decision: Decision) -> None:
    """As on the live plant, setpoints past the supervisor's limits are refused and the run goes on."""
    if not isinstance(decision, Decision):
        raise UserError(f"a policy's decide() must return a Decision or None, not a {type(decision).__name__}.")
    now_s = result.simulation.time_s
    result.decisions.append((now_s, decision))
    try:
        result.simulation.submit(decision.setpoints, now_s)
    except Refused as refusal:
        for tag, value in decision.setpoints.items():
            number = value if isinstance(value, int | float) else math.nan
            result.writes.append(Landed(now_s, tag, math.nan, number, User.SUPERVISOR, str(refusal)))
