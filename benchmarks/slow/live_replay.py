"""Runs three of the report's runs again through `exotherm up`, in lockstep, and compares them with the offline ones."""

import asyncio
import subprocess
import sys
import tempfile

from exotherm.offline.policies import make_policy
from exotherm.offline.runner import run
from twin.client import PlantClient
from twin.config.scenario import load_scenario
from twin.config.settings import load_settings
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode, User

RUNS = (("coolant-loss-severe", 100), ("drift-severe", 101), ("fouling-severe", 102))
COMPARED = ("Sim.Time", "SIS.Tripped", "Truth.Peak", "Truth.Produced", "Truth.T", "TIC101.SP", "FIC101.SP")


async def stepped(settings, seconds):
    async with PlantClient(settings, User.INSTRUCTOR) as client:
        await client.step(seconds)
        return {name: reading.value for name, reading in (await client.read(COMPARED)).items()}


for name, seed in RUNS:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state_dir:
        settings = load_settings(state_dir=state_dir)
        scenario = load_scenario(name, settings.plant.table).with_seed(seed)
        simulation = Simulation(settings.plant, scenario, SupervisorMode.AUTO)
        moves = len(run(simulation, make_policy("planner", simulation)).decisions)
        flags = f"--scenario {name} --seed {seed} --mode auto --speed 0 --port 0 --http-port 0".split()
        command = [sys.executable, "-m", "exotherm", "up", *flags, "--state-dir", state_dir]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
            try:
                assert any(line.startswith("Ready") for line in up.stdout)
                live = asyncio.run(stepped(settings, simulation.time_s))
            finally:
                up.terminate()
                up.stdout.read()
    offline = {tag: simulation.read(tag) for tag in COMPARED}
    print(
        f"{name}, seed {seed}, {moves} moves: {'identical' if live == offline else f'DIFFERS from {offline}'}: {live}"
    )
