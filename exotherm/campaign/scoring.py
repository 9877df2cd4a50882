"""One run under one policy, scored against the same seed's fault-free run."""

from contextlib import closing, nullcontext

import numpy as np

from exotherm.campaign.gate_trials import GateProbe
from exotherm.campaign.models.proposer import ModelProposer
from exotherm.campaign.tasks import Result, Task
from exotherm.offline.policies import make_policy
from exotherm.offline.runner import Run, run
from supervisor.core import Supervisor
from twin.compiled import Array
from twin.config.scenario import Scenario
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode, User

TRACE_STEP_S = 10


def fault_free(scenario: Scenario) -> Scenario:
    return scenario.model_copy(update={"faults": ()})


def production(scored: Run, twin: Run) -> float | None:
    """As a share of the fault-free run's, capped at 1 in each minute so that running hot earns nothing.

    A batch that is slowed can catch up, so there it is the total that counts.
    None if the fault-free run itself trips or makes nothing.
    """
    made, expected = _per_minute(scored), _per_minute(twin)
    producing = expected > 1e-6 * expected.max()
    if twin.simulation.state.tripped or not producing.any():
        return None
    if not scored.simulation.plant.starts_steady:
        return min(float(made.sum() / expected.sum()), 1.0)
    return float(np.minimum(made[producing] / expected[producing], 1).mean())


def _per_minute(result: Run) -> Array:
    produced = result.column("Truth.Produced")
    return np.diff(np.append(produced[:-1:60], produced[-1]))


def score_run(task: Task) -> Result:
    simulation = Simulation(task.plant, task.scenario, SupervisorMode.AUTO)
    policy = make_policy(task.policy, simulation, task.detector, task.model, task.believed)
    probe = GateProbe(policy, simulation) if task.policy == "planner" and isinstance(policy, Supervisor) else None
    with closing(policy) if isinstance(policy, ModelProposer) else nullcontext():
        scored = run(simulation, probe or policy)
    tally = policy.tally() if isinstance(policy, ModelProposer) else None
    share = production(scored, run(Simulation(task.plant, fault_free(task.scenario)), None))
    writes = [write for write in scored.writes if write.user == User.SUPERVISOR]
    row = scored.summary() | {
        "production": share,
        "cost": None if share is None else 1 - share + bool(simulation.state.tripped),
        "moves": len({write.time_s for write in writes if not write.refusal}),
        "refused_moves": len({write.time_s for write in writes if write.refusal}),
    }
    traces = {
        tag: [float(f"{x:.5g}") for x in scored.column(tag)[::TRACE_STEP_S]] for tag in ("Truth.T", "Truth.Production")
    }
    probed = {"gate": probe.trials if probe else [], "findings": probe.findings if probe else None}
    return {"row": row, "traces": traces, "model": tally, **probed}
