"""The planner beside do-mpc's multi-stage robust controller: trips, regret against the oracle, and CPU time.

Both get the plant's description, its measurements once a second, and the supervisor's setpoints and limits, and both
are scored as `exotherm evaluate` scores a run. CPU time is that of `decide` until the run ends or trips, after a
warm-up. The oracle's includes compiling for each true plant. The peer is in _do_mpc_policy.py, and was tuned on seeds
1 to 9.

By default, each plant's healthy run and each fault that trips or stalls it is run once as described, and once with a
mismatch drawn as `exotherm evaluate --mismatch` draws them. That is 18 runs for each policy, and about ten minutes.
`--full` takes every severe condition, mismatch and seed, which needs several hours.

do-mpc is no dependency. Install it apart:

    pip install --target peer --no-deps do-mpc casadi pandas
    PYTHONPATH=peer python benchmarks/slow/robust_mpc.py
"""

import argparse
import functools
import itertools
import json
import time
from pathlib import Path

from _do_mpc_policy import RobustMPC
from threadpoolctl import threadpool_limits

from exotherm.campaign.mismatch import load_cases, mismatched, severe_conditions
from exotherm.campaign.scoring import fault_free, production
from exotherm.offline.policies import make_policy
from exotherm.offline.runner import run
from twin.config.plants import load_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

CONDITIONS = {
    "reactor": ("nominal", "coolant-loss-severe", "drift-severe", "fouling-severe", "stiction-severe"),
    "van-de-vusse": ("nominal", "hot-feed", "rich-feed", "weak-cooler"),
}
SEEDS = range(100, 105)
PEER, EXACT = "do-mpc", "exact"
POLICIES = (PEER, "planner", "oracle")


class Timed:
    def __init__(self, policy):
        self.policy, self.cpu_s, self.plant_s = policy, 0.0, 0

    def decide(self, measurements):
        started = time.process_time()
        decision = self.policy.decide(measurements)
        if not measurements["SIS.Tripped"]:
            self.cpu_s, self.plant_s = self.cpu_s + time.process_time() - started, self.plant_s + 1
        return decision


def scenarios(plant, full):
    """Each mismatch and condition, with its scenario."""
    conditions, cases = severe_conditions(plant), load_cases(plant)
    if full:
        yield from ((EXACT, name, each.with_seed(seed)) for name, each in conditions.items() for seed in SEEDS)
        yield from mismatched(plant, cases, conditions, SEEDS)
        return
    conditions = {name: conditions[name] for name in CONDITIONS[plant.name]}
    yield from ((EXACT, name, conditions[name].with_seed(seed)) for name, seed in zip(conditions, SEEDS, strict=False))
    drawn = mismatched(plant, cases, conditions, SEEDS)
    yield from (next(each for each in drawn if each[1] == name) for name in conditions)


@functools.cache
def warm_up(plant):
    """The planner compiles some of its code only when it first needs it."""
    simulation = Simulation(
        plant, severe_conditions(plant)["nominal"].model_copy(update={"duration_min": 3}), SupervisorMode.AUTO
    )
    run(simulation, make_policy("planner", simulation))


def score(plant, scenario, name):
    if name == "planner":
        warm_up(plant)
    simulation = Simulation(plant, scenario, SupervisorMode.AUTO)
    timed = Timed(RobustMPC(plant) if name == PEER else make_policy(name, simulation))
    made = production(run(simulation, timed), run(Simulation(plant, fault_free(scenario)), None))
    row = {
        "tripped": bool(simulation.state.tripped),
        "production": made,
        "cpu_s": timed.cpu_s,
        "plant_s": timed.plant_s,
    }
    return row | ({"solves": timed.policy.solves, "failures": timed.policy.failures} if name == PEER else {})


def figures(runs, policy):
    """Trips, mean production, mean regret, and CPU seconds for each plant hour."""

    def total(name, whose=policy):
        return sum(each[whose][name] for each in runs)

    regret = total("tripped") - total("production") - total("tripped", "oracle") + total("production", "oracle")
    return (
        total("tripped"),
        total("production") / len(runs),
        regret / len(runs),
        3600 * total("cpu_s") / total("plant_s"),
    )


def report(groups):
    print(f"\n{'':26}{'runs':>5}{'policy':>9}{'trips':>7}{'production':>12}{'regret':>8}{'CPU s/h':>9}")
    everything = [each for runs in groups.values() for each in runs]
    for (title, runs), policy in itertools.product((groups | {"all": everything}).items(), POLICIES):
        print(f"{title:26}{len(runs):5}{policy:>9}", "{:6}{:12.3f}{:8.3f}{:9.1f}".format(*figures(runs, policy)))
    ours, theirs = figures(everything, "planner"), figures(everything, PEER)
    # Where the peer beats the oracle, half of its regret would be an easier aim than all of it.
    aims = {"No more trips": theirs[0], "Half its regret": min(theirs[2] / 2, theirs[2]), "Half its CPU": theirs[3] / 2}
    for (words, aim), figure in zip(aims.items(), (ours[0], *ours[2:]), strict=True):
        print(f"{words}: {'met' if figure <= aim else 'MISSED'}")
    solves, failures = (sum(each[PEER][name] for each in everything) for name in ("solves", "failures"))
    print(f"IPOPT did not converge in {failures} of {solves} steps.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="every severe condition, mismatch and seed")
    parser.add_argument("--policy", action="append", choices=POLICIES, help="run only this one; may be repeated")
    parser.add_argument("--keep", type=Path, help="a JSON file of results: new runs are added, and its own are not run")
    options = parser.parse_args()
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    groups = {}
    for plant in map(load_plant, CONDITIONS):
        for case, condition, scenario in scenarios(plant, options.full):
            results = kept.setdefault(title := f"{plant.name}, {condition}, {case}, seed {scenario.seed}", {})
            for policy in options.policy or POLICIES:
                if policy not in results:
                    results[policy] = score(plant, scenario, policy)
                    if options.keep:
                        options.keep.write_text(json.dumps(kept, indent=1))
            made = (f"{name} {row['production']:.3f}{' TRIP' * row['tripped']}" for name, row in results.items())
            print(f"{title}: {', '.join(made)}", flush=True)
            groups.setdefault(f"{plant.name}, {EXACT if case == EXACT else 'mismatched'}", []).append(results)
    if all(len(results) == len(POLICIES) for runs in groups.values() for results in runs):
        report(groups)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
