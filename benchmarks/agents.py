"""The model's and agents' interfaces, and what they cost the planner.

A twin, an interlock and a supervisor run as processes, with the model's address pointing at the tests' loopback
server. Each call is timed from the client, and the median is given. "The planner" is the wall time of stepping
30 s of a severe coolant loss in lockstep, the best of three: alone, with eight questions hanging on the model, and with
an agent sending unsafe proposals as fast as it is allowed. No figure here includes a real model's latency.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.live import becomes, eventually, make_settings, spawned, stop
from tests.model_server import KEY, ModelServer, hangs, says
from twin.client import PlantClient
from twin.config.secrets import known_password
from twin.errors import UserError
from twin.tags.declarations import User

LOSS = json.dumps({"faults": [{"at_min": 0.2, "kind": "capacity", "target": "coolant_valve", "size": 0.15}]})
UNSAFE = {"setpoints": {"FIC101.SP": 120, "TIC101.SP": 352}, "reason": "more"}
CALLS = {"read_tags": {}, "diagnose": {}, "what_if": {"setpoints": {"FIC101.SP": 90}}, "propose_setpoints": UNSAFE}
EXOTHERM = (sys.executable, "-m", "exotherm")


def show(name, value, unit, target=""):
    print(f"{name:58}{value:9.2f} {unit:4}{target}", flush=True)


async def median_ms(call, times=7):
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        await call()
        taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)


async def planner_s(plant):
    taken = []
    for _ in range(3):
        await plant.call("Sim.Load", LOSS)
        started = time.perf_counter()
        await plant.step(30)
        taken.append(time.perf_counter() - started)
    return min(taken)


async def flood(agent):
    while True:
        with suppress(UserError):
            await agent.request("tool", json.dumps({"name": "propose_setpoints", "arguments": UNSAFE}))
        await asyncio.sleep(0.01)


async def through_mcp(settings, where):
    async with Client(StdioServerParameters(command=sys.executable, args=[*EXOTHERM[1:], "mcp", *where])) as agent:
        for name, given in CALLS.items():
            show(f"MCP over stdio, {name}", await median_ms(lambda: agent.call_tool(name, given)), "ms")  # noqa: B023

        def ten_at_once():
            return asyncio.gather(*(agent.call_tool("what_if", CALLS["what_if"]) for _ in range(10)))

        show("MCP over stdio, ten of what_if at once", await median_ms(ten_at_once), "ms")
    server = await asyncio.create_subprocess_exec(*EXOTHERM, "mcp", "--http", "0", *where, stdout=subprocess.PIPE)
    try:
        url = (await server.stdout.readline()).decode().split()[-1]
        token = {"Authorization": f"Bearer {known_password(settings, User.AGENT)}"}
        async with (
            httpx2.AsyncClient(headers=token) as http,
            Client(streamable_http_client(url, http_client=http)) as agent,
        ):
            show("MCP over HTTP, read_tags", await median_ms(lambda: agent.call_tool("read_tags", {})), "ms")
    finally:
        server.terminate()
        await server.wait()


async def measure(settings, model, where):
    async with PlantClient(settings, User.INSTRUCTOR) as plant, PlantClient(settings, User.AGENT) as agent:
        await becomes(plant, "Supervisor.Attached", True, 120)
        await plant.write("Supervisor.Mode", 2)
        await plant.step(600)
        question = json.dumps({"question": "How is it?"})
        model.otherwise = says("Fine.")
        show("A question, less the model's own time", await median_ms(lambda: plant.request("ask", question)), "ms")
        await through_mcp(settings, where)
        for command in (["ask", "How is it?"], ["report"], ["audit"]):
            run = lambda: asyncio.to_thread(subprocess.check_output, [*EXOTHERM, *command, *where])  # noqa: B023, E731
            show(f"exotherm {command[0]}", await median_ms(run, 3) / 1000, "s", "target 1.5")

        alone = await planner_s(plant)
        show("The planner, alone", alone, "s")
        model.play(*(hangs() for _ in range(8)))
        asking = [asyncio.create_task(plant.request("ask", question)) for _ in range(8)]
        await eventually(lambda: len(model.requests) == 8)
        show("The planner, with a model that hangs", await planner_s(plant) / alone, "x", "target 1")
        flooding = [asyncio.create_task(flood(agent)) for _ in range(8)]
        await asyncio.sleep(5)
        show("The planner, under a flood of proposals", await planner_s(plant) / alone, "x")
        for task in (*asking, *flooding):
            await stop(task)


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, spawned("twin", folder):
        where = ["--state-dir", folder]
        given = {"BASE_URL": model.url, "API_KEY": KEY, "REVIEW_INTERVAL_S": "0", "REVIEW_ON_ALARM": "false"}
        variables = os.environ | {f"EXOTHERM_MODEL__{name}": value for name, value in given.items()}
        command = [*EXOTHERM, "supervisor", *where]
        with spawned("interlock", folder), subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as ours:
            try:
                asyncio.run(measure(make_settings(folder), model, where))
            finally:
                ours.kill()


if __name__ == "__main__":
    main()
