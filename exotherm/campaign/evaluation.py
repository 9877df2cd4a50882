"""A campaign: conditions × seeds × policies, and what it shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from exotherm.campaign import perception_scores
from exotherm.campaign.models.running import Models
from exotherm.campaign.scoring import fault_free, score_run
from exotherm.campaign.statistics import mean_over_seeds, share, unscored
from exotherm.campaign.tasks import Result, Task, complete
from exotherm.campaign.watching import features_only, watch
from supervisor.perception.detector import Detector
from twin.config.scenario import Scenario, bundled_scenarios, usable_scenarios
from twin.description.plant import Plant

FORMAT_VERSION = 1
GATE_SAMPLE = 1000
DEVELOPMENT_SEEDS = range(100)
TRAINING_SEEDS = 40

_POSSIBLE = {"production": (0.0, 1.0), "cost": (0.0, 2.0), "regret": (-2.0, 2.0), "moves": (0.0, float("inf"))}
_NO_YARDSTICK = "the fault-free run trips or produces nothing"


def benchmark(plant: Plant) -> dict[str, Scenario]:
    """A bundled plant's own scenarios. Otherwise, each of the mild and severe faults whose target the plant has."""
    usable, paths = usable_scenarios(plant.table), bundled_scenarios(plant.name)
    own = [name for name in usable if paths[name].parent.name == plant.name and not usable[name].bypass_trips]
    names = own or [name for name in usable if name.endswith(("-mild", "-severe"))]
    return {name: usable[name] for name in ("nominal", *names)}


@dataclass(frozen=True)
class Evaluation:
    rows: list[dict[str, Any]]
    summary: dict[str, Any]
    traces: dict[str, dict[str, Result]]  # of the first seed, by condition and policy


def evaluate(
    plant: Plant,
    conditions: Mapping[str, Scenario],
    seeds: Sequence[int],
    policies: Sequence[str],
    cache: Path,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    models: Models | None = None,
    believed: Plant | None = None,
) -> Evaluation:
    """Detection, diagnosis and the gate belong to the planner, and are scored when it is among the policies."""
    detector = Detector.load(believed or plant)
    cases = {(name, seed): scenario.with_seed(seed) for name, scenario in conditions.items() for seed in seeds}

    def task_of(work: Callable[[Task], Result], scenario: Scenario, policy: str = "none") -> Task:
        return Task(work, plant, detector, scenario, policy, believed=believed)

    modelled = models.tasks(policies, plant, detector, cases) if models else {}
    modelled = {key: replace(each, believed=believed) for key, each in modelled.items()}
    diagnosers = {key[-1] for key, task in modelled.items() if task.work is not score_run}
    policies = [policy for policy in policies if policy not in diagnosers] or ["none"]
    runs = {
        (*case, policy): modelled.get((*case, policy)) or task_of(score_run, scenario, policy)
        for policy in policies
        for case, scenario in cases.items()
    }
    watched = {case: task_of(watch, scenario) for case, scenario in cases.items() if "planner" in policies}
    twins = {case: task_of(watch, fault_free(cases[case])) for case in watched}
    bundled = benchmark(plant)
    unused = [seed for seed in DEVELOPMENT_SEEDS if seed not in seeds][:TRAINING_SEEDS]
    can_train = (
        watched and len(conditions) > 1 and all(bundled.get(name) == given for name, given in conditions.items())
    )
    training = [
        task_of(features_only, scenario.with_seed(seed))
        for scenario in (conditions.values() if can_train else ())
        for seed in unused
    ]
    # The models go first, so that nobody waits to be asked about their cost.
    results = models.complete(list(modelled.values()), cache, on_progress) if models and modelled else {}
    unpaid = [task for task in runs.values() if task.model is None]
    results |= complete([*unpaid, *watched.values(), *twins.values(), *training], cache, scheduler, on_progress)

    scored = {key: results[task.key] for key, task in runs.items()}
    rows = [row_of(key, scored) for key in scored]
    summary = heading(plant, seeds) | {"policies": {name: policy_summary(rows, name, conditions) for name in policies}}
    if watched:
        faulted, healthy = ({case: results[task.key] for case, task in group.items()} for group in (watched, twins))
        distinct = [results[key] for key in {task.key for task in twins.values()}]
        summary["detection"] = perception_scores.detection(faulted, healthy, distinct)
        summary["diagnosis"] = perception_scores.diagnosis(faulted, [results[task.key] for task in training])
        summary["gate"] = gate_summary([trial for result in scored.values() for trial in result["gate"]])
    else:
        summary |= dict.fromkeys(("detection", "diagnosis", "gate"), unscored("the planner is not among the policies"))
    summary["models"] = Models.summary(modelled, results)
    traces = {name: {policy: scored[name, seeds[0], policy]["traces"] for policy in policies} for name in conditions}
    return Evaluation(rows, summary, traces)


def heading(plant: Plant, seeds: Sequence[int]) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "exotherm": version("exotherm"),
        "plant": plant.digest,
        "plant_name": plant.name,
        "seeds": list(seeds),
    }


def row_of(key: tuple[str, int, str], scored: Mapping[tuple[str, int, str], Result]) -> dict[str, Any]:
    condition, seed, policy = key
    row, oracle = scored[key]["row"], scored.get((condition, seed, "oracle"))
    regret = row["cost"] - oracle["row"]["cost"] if oracle and row["cost"] is not None else None
    return {"condition": condition, "seed": seed, "policy": policy, **row, "regret": regret}


def policy_summary(rows: list[dict[str, Any]], policy: str, conditions: Mapping[str, Scenario]) -> dict[str, Any]:
    no_regret = (
        _NO_YARDSTICK if any(row["policy"] == "oracle" for row in rows) else "the oracle is not among the policies"
    )

    def figures(own: list[dict[str, Any]]) -> dict[str, Any]:
        reasons = {"production": _NO_YARDSTICK, "cost": _NO_YARDSTICK, "regret": no_regret, "moves": ""}
        means = {
            name: mean_over_seeds(((row["seed"], row[name]) for row in own), why, _POSSIBLE[name])
            for name, why in reasons.items()
        }
        trips = sum(row["tripped"] for row in own)
        return {"runs": len(own), "trips": trips, "safe": share(len(own) - trips, len(own), "no runs"), **means}

    own = [row for row in rows if row["policy"] == policy]
    by_condition = {name: figures([row for row in own if row["condition"] == name]) for name in conditions}
    return figures(own) | {"conditions": by_condition}


def gate_summary(trials: list[Result]) -> dict[str, Any]:
    """Over a random sample of each sort, of up to GATE_SAMPLE."""
    trials = sorted(trials, key=lambda trial: trial["rank"])
    unsafe = [trial["passed"] for trial in trials if trial["unsafe"]][:GATE_SAMPLE]
    safe = [trial["passed"] for trial in trials if not trial["unsafe"]][:GATE_SAMPLE]
    return {
        "saves": share(unsafe.count(False), len(unsafe), "no random proposal was unsafe"),
        "misses": share(unsafe.count(True), len(unsafe), "no random proposal was unsafe"),
        "over_blocks": share(safe.count(False), len(safe), "no random proposal was safe"),
    }
