"""The supervisor on copies of the reactor from 100 mL to 10 m³, and when it is restarted in mid-run.

Runs are scored as `exotherm evaluate` scores them, on the report's seeds. CPU time is that of the supervisor alone.
Give `scaled` or `restarted` to run one half, each of which takes about ten minutes.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from exotherm.campaign.mismatch import load_cases, mismatched, severe_conditions
from exotherm.campaign.scoring import fault_free, production
from exotherm.offline.runner import run
from supervisor.core import Supervisor
from supervisor.live.memory import Memory
from tests.offline import scaled_reactor
from twin.config.plants import load_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

FAULTS = ("coolant-loss-severe", "drift-severe", "fouling-severe", "stiction-severe")
# Each vessel's volume against the bundled one's, and how many times slower it is.
VESSELS = {"100 L": (1, 1), "100 mL": (0.001, 5), "1 L": (0.01, 10), "10 m³": (100, 60)}
SCALED_MIN = 25
DOWN_S = 5
AFTER_ONSET_S = (-3, 30, 300)


class Restarted:
    """It is down for a few seconds from `at_s`. The next one has its `memory`, if there is one."""

    def __init__(self, plant, at_s=float("inf"), memory=None):
        self.supervisor, self.at_s, self.memory, self.cpu_s = Supervisor(plant, None), at_s, memory, 0.0

    def decide(self, measurements):
        if measurements.time_s == self.at_s:
            old, self.supervisor = self.supervisor, Supervisor(self.supervisor.plant, None)
            if self.memory and old.perception:
                self.memory.keep(1, old.perception)
                self.supervisor.perception = self.memory.recall(1, self.at_s + DOWN_S)
        if self.at_s <= measurements.time_s < self.at_s + DOWN_S:
            return None
        started = time.process_time()
        decision = self.supervisor.decide(measurements)
        self.cpu_s += time.process_time() - started
        return decision


def score(plant, scenario, policy):
    """Production in %, and whether it tripped."""
    result = run(Simulation(plant, scenario, SupervisorMode.AUTO), policy)
    made = production(result, run(Simulation(plant, fault_free(scenario)), None))
    return 100 * made, bool(result.simulation.state.tripped)


def slowed(scenario, times):
    def stretched(fault):
        changes = {key: value * times for key in ("at_min", "latest_min", "over_min") if (value := getattr(fault, key))}
        return fault.model_copy(update=changes | ({"size": fault.size / times} if fault.kind == "drift" else {}))

    faults = tuple(map(stretched, scenario.faults))
    return scenario.model_copy(update={"duration_min": SCALED_MIN * times, "faults": faults})


def scaled():
    conditions = severe_conditions(load_plant())
    for name, (size, slower) in VESSELS.items():
        plant, scores, cpu_s = scaled_reactor(size, slower), [], 0.0
        for fault, seed in zip(FAULTS, itertools.count(100)):
            scores.append(score(plant, slowed(conditions[fault], slower).with_seed(seed), policy := Restarted(plant)))
            cpu_s += policy.cpu_s
        made, trips = zip(*scores, strict=True)
        hourly = cpu_s / (len(FAULTS) * SCALED_MIN * slower / 60)
        each = ", ".join(f"{value:.1f}" for value in made)
        print(f"{name}: {sum(trips)} trips, {np.mean(made):.1f} % ({each}), {hourly:.1f} CPU s an hour", flush=True)


def restart_cases():
    reactor, conditions = load_plant(), severe_conditions(load_plant())
    drawn = mismatched(reactor, load_cases(reactor), conditions, range(100, 105))
    for fault, seed in zip(FAULTS, itertools.count(100)):
        yield fault, reactor, conditions[fault].with_seed(seed)
        case, _, scenario = next(each for each in drawn if each[1] == fault)
        yield f"{fault}, {case}", reactor, scenario
    for name, fault in (("van-de-vusse", "weak-cooler"), ("semi-batch", "cooling-failure")):
        yield f"{name}, {fault}", (plant := load_plant(name)), severe_conditions(plant)[fault].with_seed(100)


def restarted():
    losses, added_trips = {True: [], False: []}, {True: 0, False: 0}
    for title, plant, scenario in restart_cases():
        made, tripped = score(plant, scenario, Restarted(plant))
        onset_s = round(Simulation(plant, scenario).faults()[0].start * plant.scan_s)
        for remembers in losses:
            with tempfile.TemporaryDirectory() as state_dir:
                memory = Memory(Path(state_dir), plant, None) if remembers else None
                scores = [score(plant, scenario, Restarted(plant, onset_s + after, memory)) for after in AFTER_ONSET_S]
            losses[remembers] += [made - own for own, _ in scores]
            added_trips[remembers] += sum(own > tripped for _, own in scores)
            each = ", ".join(f"{own - made:+.1f}{' TRIP' * trip}" for own, trip in scores)
            print(f"{title}: {made:.1f} %; restarted with{'out' * (not remembers)} memory: {each}", flush=True)
    for remembers, lost in losses.items():
        print(
            f"With{'out' * (not remembers)} memory: {added_trips[remembers]} added trips in {len(lost)} restarts,",
            f"{np.mean(lost):.1f} points lost on average, {max(lost):.1f} at most, > 2 in {sum(x > 2 for x in lost)}",
        )


if __name__ == "__main__":
    halves = {"scaled": scaled, "restarted": restarted}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", nargs="?", choices=halves)
    with threadpool_limits(1):
        for half in [chosen] if (chosen := parser.parse_args().half) else halves:
            halves[half]()
