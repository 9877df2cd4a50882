"""Fifteen-minute rollouts per second: ours, release 0.1.0's, and the same equations in JAX and in compiled CasADi.

All take steps of 0.5 s in double precision, with the loops, the trips and a jacket that fouls at each plant's own rate.
JAX is jitted, vectorised over the plants and looped by `fori_loop`, and CasADi is mapped over threads. Both may use
every core; ours does so only for large batches. Noise is computed but scaled to nothing, so that the final temperatures
can be required to agree. Compiling is not timed. Each figure is the best of several, by the wall clock and by CPU time.
64 plants is one verdict of the gate. The peers are no dependencies: `pip install jax casadi` adds them.
"""

import importlib.util
import json
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import _array_rollout as peer
import numpy as np

from interlock.rule import trip_demand
from twin.config.plants import load_plant
from twin.simulation.lanes import Lanes

STEP_S, STEPS, COUNTS = 0.5, 1800, (64, 6400)
WANTED = ("calculated.Truth.Peak", "state.R101.T", "calculated.Truth.Produced", "tripped")
RELEASE = "fe3e815"
IN_RELEASE = """
import sys, time, timeit, numpy as np
from supervisor.planning.rollouts import Rollout
from twin.config.settings import bundled_plant
from twin.plc.state import PLANT, STATE, design_state
count, plant = int(sys.argv[1]), bundled_plant()
states = np.tile(design_state(plant), (count, 1))
states[:, STATE.index["seed"]] = np.arange(count)
states[:, STATE.index["reactor.disturbances.heat_transfer.per_min"]] = np.linspace(0, -0.4, count)
start, parameters = Rollout.of(states), PLANT.pack(plant)
repeat = 4 + 1000 // count
for clock in (time.perf_counter, time.process_time):
    print(min(timeit.repeat(lambda: start.fork().run(parameters, 900), timer=clock, number=1, repeat=repeat)))
"""


def random_plant(path, species=12, reactions=10):
    """The van de Vusse tank with a seeded network of first- and second-order reactions."""
    draw, names, network = random.Random(0), ["A", "B", *(f"S{number}" for number in range(species - 2))], []
    for made in range(2, 2 + reactions):
        used = draw.sample(names[:made], draw.choice([1, 2]))
        constant = f"{draw.uniform(2, 10)} 1/h * exp({draw.uniform(4000, 9000)} K * (1 / 387 K - 1 / T))"
        network.append(
            {
                "equation": f"{' + '.join(used)} -> {names[made]}",
                "rate": " * ".join([constant, *used]) + " / 1 mol/L" * (len(used) - 1),
                "heat": f"{draw.uniform(-15, -5)} kJ/mol",
            }
        )
    tank = {"reactions": network, "feeds": {"main": {"B": "4 mol/L"}}}
    product = {"product": f"R101.outflow * R101.{names[-1]}"}
    instruments = {"AI101": {"range": [0, 10]}}
    file = {"extends": "van-de-vusse", "units": {"R101": tank}, "instruments": instruments, "supervisor": product}
    path.write_text(json.dumps(file))
    return str(path)


def plants(plant, count):
    lanes = Lanes(plant, STEP_S, WANTED, partial(trip_demand, plant.flowsheet.trips))
    states = np.tile(next(iter(plant.starts.values())), (count, 1))
    fouling = next(name for name in ("heat_transfer", "UA") if name in plant.flowsheet.disturbances)
    states[:, plant.index["seed"]], states[:, plant.index["noise_scale"]] = np.arange(count), 0
    states[:, plant.index[f"change.{fouling}.per_min"]] = np.linspace(0, -0.4, count)
    return lanes.of(states)


def ours(start):
    banks = start.fork()
    banks.run(STEPS)
    return np.array([banks[name].ravel() for name in WANTED])


def best(run, count):
    """Seconds by the wall clock, and of CPU time."""
    times = []
    for _ in range(3 + 1000 // count):
        before = np.array([time.perf_counter(), time.process_time()])
        run()
        times.append([time.perf_counter(), time.process_time()] - before)
    return np.min(times, axis=0)


def released(folder, count):
    if not folder.exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
        if archive.returncode:
            return None
        folder.mkdir()
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    printed = subprocess.check_output([sys.executable, "-c", IN_RELEASE, str(count)], cwd=folder)
    return np.array(printed.split(), dtype=float)


def report(name, count, theirs, own, target):
    wall, cpu = theirs / own
    verdict = f"target {target}x: {'met' if wall >= target else 'MISSED'}"
    print(f"    {name:8}{count / theirs[0]:8.0f}/s, ours {wall:4.1f}x ({verdict}), and {cpu:4.1f}x by CPU", flush=True)


def main(folder):
    peers = {"JAX": peer.with_jax, "CasADi": peer.with_casadi}
    for name in sys.argv[1:] or ("reactor", "van-de-vusse", "semi-batch", random_plant(folder / "12-species.yaml")):
        plant = load_plant(name)
        for count in COUNTS:
            expected = ours(start := plants(plant, count))
            assert not expected[-1].any(), "a plant that has tripped would end our rollout early"
            own = best(partial(ours, start), count)
            print(f"{plant.name}, {count} plants: Exotherm {count / own[0]:.0f}/s, {count / own[1]:.0f} per CPU second")
            if name == "reactor" and (theirs := released(folder / "release", count)) is not None:
                report("0.1.0", count, theirs, own, 1)
            for title, make in peers.items():
                if importlib.util.find_spec(title.lower()):
                    run = make(start, STEPS, WANTED, folder)
                    np.testing.assert_allclose(run(), expected, rtol=0, atol=1e-6)
                    report(title, count, best(run, count), own, 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
