"""A campaign on plants that differ from their description. The reference is `told`, which gets the true one."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import islice, product
from pathlib import Path
from typing import Any

from exotherm.campaign.evaluation import Evaluation, benchmark, gate_summary, heading, policy_summary, row_of
from exotherm.campaign.scoring import fault_free, score_run
from exotherm.campaign.statistics import mean_over_seeds, share, unscored
from exotherm.campaign.tasks import Result, Task, complete
from exotherm.offline.policies import TOLD
from exotherm.offline.runner import run
from supervisor.perception.detector import Detector
from twin.config import documents
from twin.config.documents import BUNDLED, Document
from twin.config.plants import true_plant
from twin.config.scenario import Scenario
from twin.description.plant import Plant
from twin.errors import UserError
from twin.simulation.simulation import Simulation

_COMBINED = (2, 3)  # each seed draws a combination of so many cases, for each of these

Cases = dict[str, dict[str, Any]]
Row = dict[str, Any]


def load_cases(plant: Plant, path: Path | None = None) -> Cases:
    """A user's file, or else the bundled cases of this plant, of those that it extends, and of any plant."""
    names = (*(Path(document.source).name for document in plant.source.documents), "any.yaml")
    bundled = (file for name in names if (file := BUNDLED / "mismatches" / name).is_file())
    cases = {}
    for document in map(documents.read, [path] if path else bundled):
        for name, case in document.data.items():
            if not (isinstance(case, dict) and case and case.keys() <= {"truth", "link"}):
                raise UserError(f"{document.where((name,))}: give `truth:`, `link:` or both, as in a scenario.")
            lines = {place[1:]: line for place, line in document.lines.items() if place[:1] == (name,)}
            documents.validate(Scenario, [own := Document(document.source, case, lines)], plant.table)
            if "truth" in case:
                true_plant(plant, (own, ("truth",)))
            cases[name] = case
    if not cases:
        raise UserError(f"{path} holds no case. Write one as in: slow-valves: {{truth: {{valves: {{lag_s: 2}}}}}}")
    return cases


def severe_conditions(plant: Plant) -> dict[str, Scenario]:
    return {name: scenario for name, scenario in benchmark(plant).items() if not name.endswith("-mild")}


def mismatched(
    plant: Plant, cases: Cases, conditions: Mapping[str, Scenario], seeds: Sequence[int]
) -> Iterator[tuple[str, str, Scenario]]:
    """Each case and condition with its scenario, in a fixed random order that is stratified by case.

    A case counts only for seeds on which the healthy plant, left alone, does not trip.
    """

    @cache
    def survives(scenario_json: str) -> bool:
        return not run(Simulation(plant, Scenario.model_validate_json(scenario_json)), None).simulation.state.tripped

    triples: list[Any] = []
    for seed in seeds:
        generator = random.Random(seed)
        combinations = [tuple(sorted(generator.sample(list(cases), size))) for size in _COMBINED if size <= len(cases)]
        triples += product([*((name,) for name in cases), *combinations], conditions, [seed])
    random.Random(0).shuffle(triples)
    seen, turns = Counter[object](), {}
    for names, condition, seed in triples:
        seen[kind := names if len(names) == 1 else len(names)] += 1
        turns[names, condition, seed] = seen[kind]
    for names, condition, seed in sorted(triples, key=turns.__getitem__):
        own = conditions[condition].model_dump(include={"truth", "link"}, exclude_none=True)
        merged = Scenario.model_validate(reduce(documents.merge, (cases[name] for name in names), own))
        scenario = conditions[condition].model_copy(update={"seed": seed, "truth": merged.truth, "link": merged.link})
        if survives(fault_free(scenario).model_copy(update={"description": "", "start": None}).model_dump_json()):
            yield " + ".join(names), condition, scenario


def evaluate(
    plant: Plant,
    cases: Cases,
    conditions: Mapping[str, Scenario],
    seeds: Sequence[int],
    policies: Sequence[str],
    cache_folder: Path,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    believed: Plant | None = None,
    sample: int | None = None,
) -> Evaluation:
    """With `sample`, only that many of the mismatched scenarios are run."""
    detector, chosen = (
        Detector.load(believed or plant),
        list(islice(mismatched(plant, cases, conditions, seeds), sample)),
    )
    if not chosen:
        raise UserError("in every case the healthy plant trips when it is left alone, so there is nothing to score.")
    tasks = {
        (case, condition, scenario.seed, policy): Task(score_run, plant, detector, scenario, policy, believed=believed)
        for case, condition, scenario in chosen
        for policy in policies
    }
    results = complete(list(tasks.values()), cache_folder, scheduler, on_progress)
    scored: dict[str, dict[tuple[str, int, str], Result]] = {}
    for (case, condition, seed, policy), task in sorted(tasks.items()):
        scored.setdefault(case, {})[condition, seed, policy] = results[task.key]
    rows = [{"mismatch": case} | row_of(key, own) for case, own in scored.items() for key in own]
    ran = {name: scenario for name, scenario in conditions.items() if any(name == key[1] for key in tasks)}
    summary = heading(plant, seeds) | {"policies": {name: policy_summary(rows, name, ran) for name in policies}}
    summary |= dict.fromkeys(("detection", "diagnosis"), unscored("they are scored on the plant as described"))
    summary |= {"gate": unscored("the planner is not among the policies"), "models": {}}
    if "planner" in policies:
        own = [(key[1], results[task.key]) for key, task in tasks.items() if key[-1] == "planner"]
        healthy = {name for name, scenario in conditions.items() if not (scenario.faults or scenario.start)}
        summary["gate"] = gate_summary([trial for _, result in own for trial in result["gate"]])
        summary["mismatch"] = _against_yardsticks(rows, healthy) | _findings(own, healthy)
    traces = {
        f"{condition}, {case}, seed {each.seed}": {
            policy: scored[case][condition, each.seed, policy]["traces"] for policy in policies
        }
        for case, condition, each in chosen
    }
    return Evaluation(rows, summary, traces)


def _against_yardsticks(rows: list[Row], healthy: set[str]) -> dict[str, Any]:
    runs = {(row["mismatch"], row["condition"], row["seed"], row["policy"]): row for row in rows}
    well, faulted = ([key for key in runs if key[3] == "planner" and (key[1] in healthy) == kind] for kind in (1, 0))

    def pairs(other: str) -> list[tuple[Row, Row]]:
        return [(runs[key], runs[*key[:3], other]) for key in faulted if (*key[:3], other) in runs]

    def trips_sooner(own: Row, other: Row) -> bool:
        return bool(own["tripped"] and (not other["tripped"] or own["trip_time_s"] < other["trip_time_s"]))

    no_told, no_none = (f"no faulted run was made under {name}" for name in (TOLD, "none"))
    told = [(own, other) for own, other in pairs(TOLD) if other["production"]]
    made = [runs[key]["production"] for key in well if runs[key]["production"] is not None]
    return {
        "healthy_trips": share(sum(runs[key]["tripped"] for key in well), len(well), "no run was healthy"),
        "healthy_production": mean_over_seeds(
            ((key[2], runs[key]["production"]) for key in well), "no run was healthy", (0.0, 1.0)
        ),
        "healthy_least_production": {"value": min(made)} if made else unscored("no run was healthy"),
        "trips_sooner_than_none": share(
            sum(trips_sooner(*pair) for pair in pairs("none")), len(pairs("none")), no_none
        ),
        "trips_that_told_avoids": share(
            sum(a["tripped"] > b["tripped"] for a, b in pairs(TOLD)), len(pairs(TOLD)), no_told
        ),
        "production_against_told": (
            {"value": sum(own["production"] for own, _ in told) / sum(other["production"] for _, other in told)}
            if told
            else unscored(no_told)
        ),
    }


def _findings(results: list[tuple[str, Result]], healthy: set[str]) -> dict[str, Any]:
    """Seconds of one run are far from independent, so these have no intervals."""

    def ratio(counts: list[Result], hits: str, total: str, why_none: str) -> dict[str, Any]:
        count, of = (sum(each[name] for each in counts) for name in (hits, total))
        return {"value": count / of, "count": count, "of": of} if of else unscored(why_none)

    well = [result["findings"] for condition, result in results if condition in healthy]
    every = [result["findings"] for _, result in results]
    return {
        "healthy_fault_named": ratio(well, "named", "seconds", "no run was healthy"),
        "sure_findings_right": ratio(every, "right", "sure", "no finding reached p 0.95"),
    }


WORDS = {
    "healthy_trips": "Healthy runs that tripped",
    "healthy_production": "Healthy production, mean",
    "healthy_least_production": "Healthy production, least",
    "healthy_fault_named": "Healthy time with a fault named",
    "trips_sooner_than_none": "Faulted runs that tripped sooner than with no supervisor",
    "trips_that_told_avoids": "Faulted runs that tripped where told did not",
    "production_against_told": "Faulted production against told's",
    "sure_findings_right": "Findings at p 0.95 or more that were right",
}
