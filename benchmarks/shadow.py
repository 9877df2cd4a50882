"""A shadow of a node-opcua server in real time, and a day's replay. Run it as: python benchmarks/shadow.py [live|day]

The plant behind the server differs from the shadow's plant file. Its operator takes 20 s to come to the desk, and then
follows all urgent advice.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from exotherm.offline.protected import advance
from tests.exotherm.shadow.foreign import READING, ForeignPlant, map_text, shadowing
from tests.live import becomes
from twin.config.scenario import parse_fault, parse_scenario
from twin.config.settings import bundled_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import User

HEALTHY_S, OPERATOR_S = 240, 20
TRUTH = """
truth:
  reactor: {reaction_heat_j_mol: 51500}
  valves: {lag_s: 1.5}
  instruments: {temperature_lag_s: 1.5, noise_correlation_s: 5}
"""
FOULING = "{kind: change, target: heat_transfer, size: -30, over_min: 10}"


def simulation():
    plant = bundled_plant()
    return Simulation(plant, parse_scenario(TRUTH, plant.table))


async def follow(folder, foreign):
    plant, advised_s, seen = foreign.simulation, None, {}
    async with shadowing(folder, map_text(foreign.port)) as (client_for, _), client_for() as shadow:
        await becomes(shadow, "Supervisor.Attached", True, 600)
        onset_s, alone = plant.time_s + HEALTHY_S, simulation()
        for each in (plant, alone):
            each.inject(parse_fault(FOULING, plant.table, onset_s / 60))
        advance(alone, onset_s + 900)
        print(f"Fouling begins at {onset_s:.0f} s. Left alone, the plant trips at {alone.state.trip_time_s:.0f} s.")
        while not plant.state.tripped and plant.time_s < alone.state.trip_time_s + 60:
            await asyncio.sleep(0.5)
            now = await shadow.read(["Supervisor.Proposal", "Supervisor.Diagnosis", "Shadow.Status"])
            proposal = json.loads(now["Supervisor.Proposal"].value or "{}")
            news = {
                "status": now["Shadow.Status"].value,
                "diagnosis": now["Supervisor.Diagnosis"].value.partition("\n")[2].split()[:2],
                "advice": proposal.get("setpoints"),
            }
            for kind in (kind for kind in news if news[kind] != seen.get(kind)):
                print(f"{plant.time_s:5.0f} s  {kind}: {news[kind]}", flush=True)
            seen = news
            if proposal.get("urgent") and advised_s is None:
                advised_s = plant.time_s
            if proposal.get("urgent") and plant.time_s >= advised_s + OPERATOR_S:
                for tag, value in proposal["setpoints"].items():
                    plant.write(tag, value, User.OPERATOR)
    return advised_s


async def live(folder):
    foreign = ForeignPlant(simulation(), folder)
    await foreign.start()
    try:
        advised_s = await follow(folder, foreign)
    finally:
        await foreign.stop()
    print(f"First urgent advice: {advised_s} s. Tripped: {bool(foreign.simulation.state.tripped)}.")
    print(f"The server received {sorted(foreign.requests)}; beyond reading: {sorted(foreign.requests - READING)}.")


def day(folder):
    (folder / "day.yaml").write_text(f"duration_min: 1440\n{TRUTH}", encoding="utf-8")
    exotherm = [sys.executable, "-m", "exotherm"]
    subprocess.run([*exotherm, "run", "day.yaml", "--out", "day"], cwd=folder, check=True)
    before = os.times()
    subprocess.run([*exotherm, "replay", "day/trajectory.parquet"], cwd=folder, check=True)
    _, _, user_s, system_s, wall_s = (now - then for now, then in zip(os.times(), before, strict=True))
    print(f"A day at 1 Hz took {user_s + system_s:.0f} s of processor time, and {wall_s:.0f} s by the clock.")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        if "day" not in sys.argv:
            asyncio.run(live(Path(name)))
        if "live" not in sys.argv:
            day(Path(name))
