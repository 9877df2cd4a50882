"""Tunes the rule-table baseline, so that the planner is compared with the best table and not with a straw one.

For each faulted condition of the benchmark, on development seeds 0-19: find when the diagnosis first selects that
condition's row, try every move on a grid from that moment, and print the one of least mean cost beside the one in
use. Takes about three minutes.
"""

import itertools

import numpy as np

from exotherm.campaign.evaluation import benchmark
from exotherm.offline.protected import advance
from supervisor.baselines import Playbook, RuleTable
from supervisor.perception.detector import Detector
from twin.config.settings import bundled_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

SEEDS = range(20)
MOVES = [
    {"FIC101.SP": cut, "TIC101.SP": cooling}
    for cut, cooling in itertools.product(
        (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8), (0.0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
    )
]
plant = bundled_plant()
playbook = Playbook(plant)


def first_selection(scenario, row):
    simulation, table = Simulation(plant, scenario), RuleTable(plant, Detector.load(plant))
    while simulation.time_s < 60 * scenario.duration_min and not simulation.state.tripped:
        advance(simulation, 1)
        if table.row(simulation.measurements()) == row:
            break
    return simulation.time_s


def per_minute(scenario, moment_s=0, move=None):
    simulation, produced = Simulation(plant, scenario, SupervisorMode.AUTO), [0.0]
    if move:
        simulation.submit(playbook.setpoints(move), moment_s)
    for _ in range(round(scenario.duration_min)):
        advance(simulation, 60)
        produced.append(simulation.read("Truth.Produced"))
    return np.diff(produced), simulation.state.tripped


def mean_cost(cases, move):
    runs = [(*per_minute(scenario, moment_s, move), healthy) for scenario, moment_s, healthy in cases]
    return np.mean([1 - np.minimum(made / healthy, 1).mean() + tripped for made, tripped, healthy in runs])


for name, condition in benchmark(plant).items():
    if not condition.faults or condition.faults[0].kind == "freeze":
        continue
    label, severe = f"{condition.faults[0].target} {condition.faults[0].kind}", name.endswith("severe")
    scenarios = [condition.with_seed(seed) for seed in SEEDS]
    cases = [
        (each, first_selection(each, (label, severe)), per_minute(each.model_copy(update={"faults": ()}))[0])
        for each in scenarios
    ]
    cost, best = min(((mean_cost(cases, move), move) for move in MOVES), key=lambda pair: pair[0])
    rule = playbook.rules[label]
    used = rule.severe if severe else rule.mild
    print(f"{name:22} best {best}, cost {cost:.3f}; in use {used}, cost {mean_cost(cases, used):.3f}", flush=True)
