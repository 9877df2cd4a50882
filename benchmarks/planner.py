"""The supervisor's speed, offline and then live.

A verdict is one call of the gate on a fouling plant, for setpoints that pass and for ones that do not. A plan is the
slowest single second of a whole run, which is one with a full search in it. Compiling is not timed. The live figure
is plant time from a severe coolant loss to the landing of the first setpoint, through `exotherm up` in real time.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import psutil

from exotherm.offline.protected import advance
from exotherm.offline.runner import run
from supervisor.core import Supervisor
from supervisor.perception.detector import Detector
from twin.client import PlantClient
from twin.config.scenario import load_scenario
from twin.config.settings import bundled_plant, load_settings
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode, User

plant = bundled_plant()


def report(what, value, unit, target):
    print(f"{what:56}{value:8.3g} {unit:3} target {target:g}: {'met' if value <= target else 'MISSED'}", flush=True)


def started(name, seed=0):
    scenario = load_scenario(name, plant.table).with_seed(seed)
    return Simulation(plant, scenario, SupervisorMode.AUTO), Supervisor(plant, Detector.load(plant))


class Timed:
    def __init__(self, policy):
        self.policy, self.slowest_s = policy, 0.0

    def decide(self, measurements):
        began = time.perf_counter()
        decision = self.policy.decide(measurements)
        self.slowest_s = max(self.slowest_s, time.perf_counter() - began)
        return decision


def offline():
    run(*started("demo"))
    simulation, supervisor = started("fouling-severe")
    for _ in range(640):
        advance(simulation, 1)
        supervisor.observe(simulation.measurements())
    for what, setpoints in (("passed", {"TIC101.SP": 330, "FIC101.SP": 20}), ("refused", {"FIC101.SP": 100})):
        assert supervisor.judge(setpoints, 640).passed == (what == "passed")
        times = timeit.repeat(lambda setpoints=setpoints: supervisor.judge(setpoints, 640), number=1, repeat=21)
        report(f"one verdict, {what}, median", 1000 * sorted(times)[10], "ms", 50)
    for name, seed in (("nominal", 0), ("fouling-severe", 0), ("coolant-loss-severe", 0), ("stiction-severe", 4)):
        simulation, supervisor = started(name, seed)
        began, timed = time.perf_counter(), Timed(supervisor)
        run(simulation, timed)
        report(f"40 minutes of {name}", time.perf_counter() - began, "s", 15)
        report("  its slowest plan", 1000 * timed.slowest_s, "ms", 300)


async def reaction_s(state_dir):
    async with PlantClient(load_settings(state_dir=state_dir), User.INSTRUCTOR) as client:
        onset_s = await client.value("Sim.Time") + 0.5
        await client.call(
            "Sim.Inject", f"{{at_min: {onset_s / 60}, kind: capacity, target: coolant_valve, size: 0.15}}"
        )
        while (now := await client.read(["Sim.Time", "FIC101.SP", "SIS.Tripped"]))["FIC101.SP"].value == 100:
            assert not now["SIS.Tripped"].value
            await asyncio.sleep(0.02)
        return now["Sim.Time"].value - onset_s


def live(state_dir):
    command = [sys.executable, "-m", "exotherm", "up", "--mode", "auto", "--port", "0", "--http-port", "0"]
    with subprocess.Popen([*command, "--state-dir", state_dir], stdout=subprocess.PIPE, text=True) as up:
        try:
            assert any(line.startswith("Ready") for line in up.stdout)
            time.sleep(5)
            everything = [launcher := psutil.Process(up.pid), *launcher.children(recursive=True)]
            before = sum(sum(each.cpu_times()[:2]) for each in everything)
            time.sleep(20)
            used = sum(sum(each.cpu_times()[:2]) for each in everything) - before
            report(f"all {len(everything)} processes of up, idle in real time: one core", 100 * used / 20, "%", 20)
            report(
                "  their resident memory, summed", sum(each.memory_info().rss for each in everything) / 1e6, "MB", 550
            )
            report("severe coolant loss to the first setpoint, live", asyncio.run(reaction_s(state_dir)), "s", 4)
        finally:
            up.terminate()


if __name__ == "__main__":
    offline()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        live(Path(scratch))
