"""Hardware-in-the-loop speed, with the twin, the interlock and the example's controller as processes on loopback.

- Delay: Controller.Delay of each of 150 real-time scans, read back from the history. One scan is the built-in
  cascade's own delay. Controller.Response is the wall time within it, from a frame's issue to its heartbeat.
- Lockstep: the wall time of `plant.step(600)`, as the pytest fixture runs it, which is 6,000 exchanges.
- Reset: what the fixture does between two tests, until the controller has the valves again; the worst of 20.
"""

import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from exotherm.launcher.rig import Rig
from exotherm.testing.trial import Setup, Trial
from twin.config.settings import load_settings

EXAMPLE = Path(__file__).parents[1] / "examples" / "hil"
REAL_TIME_S = 15


def show(what, figure, unit, target=None):
    verdict = "" if target is None else f"target ≤ {target:g} {unit}: {'met' if figure <= target else 'MISSED'}"
    print(f"  {what:34}{figure:8.3f} {unit:6}{verdict}")


async def measure(rig):
    trial, resets = Trial(rig, Setup(), EXAMPLE), []
    await trial.begin()
    for _ in range(20):
        began = time.perf_counter()
        await trial.end()
        await trial.begin()
        resets.append(time.perf_counter() - began)
    show("reset between tests, worst", max(resets), "s", 0.2)

    began = time.perf_counter()
    await trial.step(600)
    show("10 min in lockstep", time.perf_counter() - began, "s", 15)

    await trial.write("Sim.Speed", 1)
    await trial.step(0.2)
    began = datetime.now(UTC)
    await trial.step(REAL_TIME_S)
    time_s, delays = await trial.trend("Controller.Delay")
    responses = [reading.value for reading in await rig.client.history("Controller.Response", began)]
    show("measurement to output, p99", np.quantile(delays[time_s > 600.2], 0.99) * 10, "scans", 1)
    show("frame to heartbeat, p99", np.quantile(responses, 0.99), "ms")
    assert await trial.objection() is None
    assert await trial.read("Controller.Active")
    await trial.write("Sim.Speed", 0)
    began = time.perf_counter()
    await trial.step(6000)
    show("100 min in lockstep", time.perf_counter() - began, "s")
    await trial.end()


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(load_settings(host="localhost", port=0, state_dir=folder, modbus={"port": 0}), controller_wait_s=60)
        try:
            rig.open()
            for route in ("opcua", "modbus"):
                print(route)
                command = [sys.executable, EXAMPLE / "controller.py", route]
                with subprocess.Popen(command, env=rig.environment()) as controller:
                    try:
                        rig.run(measure(rig))
                    finally:
                        controller.terminate()
        finally:
            rig.close()


if __name__ == "__main__":
    main()
