"""Tries the gate on random proposals in the course of a run, and asks the true plant whether it was right."""

import random
from typing import Any

from exotherm.offline.protected import advance
from supervisor.core import Supervisor
from supervisor.planning.gate import Setpoints
from supervisor.policy import Decision
from twin.measurements import Measurements
from twin.simulation.simulation import Simulation

_MOMENTS = 20
_PROPOSALS = 6
# Most random proposals are safe, so only this share of those is put to the gate.
_SAFE_SHARE = 0.12


class GateProbe:
    """The planner, with the gate questioned on the side. Nothing that it is asked reaches the run."""

    def __init__(self, supervisor: Supervisor, simulation: Simulation) -> None:
        self._supervisor, self._simulation = supervisor, simulation
        self._random = random.Random(simulation.scenario.model_dump_json(exclude={"description"}))
        seconds = range(1, round(simulation.scenario.duration_min * 60) + 1)
        self._moments = set(self._random.sample(seconds, min(_MOMENTS, len(seconds))))
        self.trials: list[dict[str, Any]] = []

    def decide(self, measurements: Measurements) -> Decision | None:
        decision = self._supervisor.decide(measurements)
        if measurements.time_s in self._moments and not measurements["SIS.Tripped"]:
            self._probe(measurements)
        return decision

    def _probe(self, measurements: Measurements) -> None:
        simulation, now_s = self._simulation, measurements.time_s
        snapshot = simulation.snapshot()
        snapshot["deferred"] = []
        snapshot["faults"] = [entry for entry in snapshot["faults"] if entry["fault"]["at_min"] * 60 <= now_s]
        movables = [m for m in simulation.table.movables.values() if measurements[m.tag.replace(".SP", ".MODE")]]
        for _ in range(_PROPOSALS if movables else 0):
            proposal = {movable.tag: self._random.uniform(movable.low, movable.high) for movable in movables}
            unsafe, rank = self._trips(snapshot, proposal), self._random.random()
            if unsafe or self._random.random() < _SAFE_SHARE:
                passed = self._supervisor.judge(proposal, now_s).passed
                self.trials.append(
                    {"time_s": now_s, "setpoints": proposal, "unsafe": unsafe, "passed": passed, "rank": rank}
                )

    def _trips(self, snapshot: dict[str, Any], proposal: Setpoints) -> bool:
        """With the faults that have begun by now, and no later ones."""
        fork = Simulation.restore(self._simulation.plant, snapshot)
        fork.submit(proposal, fork.time_s)
        advance(fork, self._supervisor.planner.gate.horizon_s)
        return bool(fork.state.tripped)
