"""The whole hierarchy offline: the planner, the coordinator and the workers, and their score at steady state."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from exotherm.offline.runner import Run
from supervisor.assistant.host import Proposal
from supervisor.core import Supervisor
from supervisor.hierarchy.coordinator import Coordination, coordinate
from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.workers import Report
from supervisor.planning.gate import PLANTS
from supervisor.planning.planner import COORDINATOR
from supervisor.policy import Decision
from twin.description.plant import Plant
from twin.measurements import Measurements

# By then the estimator has learnt the feed.
GOAL_AT_S = 300
SCORED_SHARE = 0.25


class Coordinated:
    """As the live supervisor in auto mode. `goal` is asked once, with the workers' reports."""

    def __init__(self, plant: Plant, goal: Callable[[dict[str, Report]], TrainGoal], weights: Sequence[Path]) -> None:
        self.supervisor, self._goal = Supervisor(plant, None), goal
        self.found: Coordination | None = None
        assert self.supervisor.team is not None
        self.team = self.supervisor.team
        self._networks, self.troubles = self.team.networks(list(weights))

    def decide(self, measurements: Measurements) -> Decision | None:
        supervisor, now_s = self.supervisor, measurements.time_s
        if plan := supervisor.decide(measurements):
            return plan
        if self.found is None and now_s >= GOAL_AT_S and not measurements["SIS.Tripped"]:
            return self._coordinate(measurements)
        if move := supervisor.workers_move(now_s):
            return self._write(Proposal.of_worker(move), measurements)
        return None

    def _coordinate(self, measurements: Measurements) -> Decision | None:
        supervisor, reports = self.supervisor, self.team.reports(measurements)
        assert supervisor.perception is not None
        goal, plants = self._goal(reports), supervisor.perception.plausible(PLANTS)
        self.found = found = coordinate(supervisor.plant, supervisor.planner.gate, plants, reports, goal)
        if not found.verdict.passed:
            return None
        self.team.offer(found.targets, self._networks)
        return self._write(Proposal(found.targets, found.account, COORDINATOR, goal.hours * 3600), measurements)

    def _write(self, proposal: Proposal, measurements: Measurements) -> Decision:
        planner = self.supervisor.planner
        planner.goal = proposal.as_goal(planner.goal, measurements.time_s, measurements["Supervisor.Overrides"])
        return Decision(proposal.setpoints, f"From the {proposal.source}: {proposal.reason}")


def score(run: Run, baseline: Run) -> dict[str, Any]:
    """On the true plant, over the last quarter of the run, against the same run left at the design setpoints."""
    tradeoff = run.simulation.plant.tradeoff
    assert tradeoff is not None
    first = int((1 - SCORED_SHARE) * (len(run.table) - 1))
    minutes = (len(run.table) - 1 - first) / 60

    def gained(of: Run, tag: str) -> float:
        return float(of.column(tag)[-1] - of.column(tag)[first])

    def rates(of: Run) -> tuple[float, float | None]:
        made = gained(of, tradeoff.earnings.product)
        return made / minutes, 1000 * gained(of, tradeoff.earnings.cost) / made if made else None

    (production, heat), (design_production, design_heat) = rates(run), rates(baseline)
    purity = run.column(tradeoff.true_purity)
    return {
        "scored_min": minutes,
        "saving_percent": 100 * (1 - heat / design_heat) if heat and design_heat else None,
        "production_percent": 100 * production / design_production if design_production else None,
        "heat_kj_mol": heat,
        "design_heat_kj_mol": design_heat,
        "production_mol_min": production,
        "design_production_mol_min": design_production,
        "mean_purity_percent": float(purity[first:].mean()),
        "least_purity_percent": float(purity.min()),
        "tripped": bool(run.simulation.state.tripped),
    }
