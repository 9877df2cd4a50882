"""Tries the gate on random proposals in the course of a run, and asks the true plant whether it was right."""

import random
from collections import Counter, deque
from typing import Any

import numpy as np

from exotherm.offline.protected import advance
from supervisor.core import Supervisor
from supervisor.live.reporting.wording import SURE
from supervisor.perception.diagnosis import NO_FAULT, UNKNOWN_FAULT
from supervisor.planning.gate import Setpoints
from supervisor.policy import Decision
from twin.measurements import Measurements
from twin.simulation.simulation import Simulation

_MOMENTS = 20
_PROPOSALS = 6
# Most random proposals are safe, so only this share of those is put to the gate.
_SAFE_SHARE = 0.12
# The true plant is looked at so many times in a scenario's length. It has settled once no state has moved by more than
# a share of its typical size over the last few looks. One that never settles is followed for the most looks.
_LOOKS, _QUIET_LOOKS, _MOST_LOOKS = 16, 4, 24
_QUIET = 0.003


def trips_before_settling(simulation: Simulation) -> bool:
    """Runs the true plant until it trips or settles, without using the supervisor's own horizon."""
    model, look_s = simulation.model, max(round(simulation.scenario.seconds / _LOOKS), 1)
    slopes = [place for name, place in simulation.truth.index.items() if name.endswith(".per_min")]
    looks = deque([simulation.values[model.places]], _QUIET_LOOKS)
    for _ in range(_MOST_LOOKS):
        advance(simulation, look_s)
        if simulation.state.tripped:
            return True
        looks.append(simulation.values[model.places])
        quiet = len(looks) == _QUIET_LOOKS and (np.ptp(looks, axis=0) < _QUIET * model.typical).all()
        if quiet and not simulation.values[slopes].any():
            break
    return False


class GateProbe:
    """Wraps the planner, and scores its gate and its diagnoses against the truth without affecting the run."""

    def __init__(self, supervisor: Supervisor, simulation: Simulation) -> None:
        self._supervisor, self._simulation = supervisor, simulation
        self._random = random.Random(simulation.scenario.model_dump_json(exclude={"description"}))
        seconds = range(1, round(simulation.scenario.duration_min * 60) + 1)
        self._moments = set(self._random.sample(seconds, min(_MOMENTS, len(seconds))))
        self.trials: list[dict[str, Any]] = []
        self.findings = Counter(seconds=0, named=0, sure=0, right=0)

    def decide(self, measurements: Measurements) -> Decision | None:
        decision = self._supervisor.decide(measurements)
        if not measurements["SIS.Tripped"]:
            self._check_findings()
            if measurements.time_s in self._moments:
                self._probe(measurements)
        return decision

    def _check_findings(self) -> None:
        assert self._supervisor.perception is not None
        diagnosis = self._supervisor.perception.diagnosis
        self.findings.update(seconds=1, named=int(diagnosis.label != NO_FAULT))
        if sure := [finding.label for finding in diagnosis.findings if finding.probability >= SURE]:
            true = {f"{fault.target} {fault.kind}" for fault in self._simulation.active_faults()}
            right = sum(label in true or (label == UNKNOWN_FAULT and bool(true)) for label in sure)
            self.findings.update(sure=len(sure), right=right)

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
        return trips_before_settling(fork)
