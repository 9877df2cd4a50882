"""The OPC UA server: scan lateness under load, CPU per delivered value beside plain asyncua, lockstep and idling.

The twin and the interlock are real processes, with the journal on. Ten asyncua clients, in this process, each subscribe
to every tag at 100 ms with a queue of 10. Lateness is how far each scan's timestamp lies behind a 100 ms grid laid
through the earliest of them; a scan is dropped if a client does not get its Sim.Time.

CPU per delivered value is the server process's CPU time with the ten clients, less its time with none, over the values
that the clients received; the figure with nothing subtracted stands beside it. The peer is a stock asyncua server with
the same tags, of which as many change each 100 ms as in the twin, by its fastest route, `write_attribute_value`. It
simulates nothing and keeps no history. A stock node-opcua server, if installed, does the same. They run one after
the other.

Lockstep is one Sim.Step of 300 s. Loading is the median of 20 calls of Sim.Load, each followed by one scan.
"""

import asyncio
import logging
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
from asyncua import Client, Server, ua

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.influxd import free_port
from tests.live import becomes, make_settings, spawned
from twin.client import PlantClient
from twin.config.secrets import known_password
from twin.config.settings import bundled_plant
from twin.tags.declarations import User

CLIENTS, IDLE_S, LOADED_S = 10, 4, 12
CROWD = 99  # with the session that steers the plant, all that the server allows by default
NODE_PEER = Path(__file__).parents[1] / "tests" / "node_opcua" / "peer.mjs"
TAGS = list(bundled_plant().table.tags)


def report(what, figure, target=""):
    print(f"{what:<66}{figure:>20}   {target}", flush=True)


class Tally:
    def __init__(self):
        self.values, self.scans = 0, []

    def __call__(self, result):
        for notification in result.NotificationMessage.NotificationData or ():
            self.values += len(notification.MonitoredItems)
            self.scans += [item.Value for item in notification.MonitoredItems if TAGS[item.ClientHandle] == "Sim.Time"]


async def subscribe(stack, url, password=None):
    client, tally = Client(url, timeout=30, watchdog_intervall=600), Tally()
    if password:
        client.set_user("instructor")
        client.set_password(password)
    await stack.enter_async_context(client)
    created = await client.uaclient.create_subscription(
        ua.CreateSubscriptionParameters(100, 10_000, 100, 0, True), tally
    )
    items = [
        ua.MonitoredItemCreateRequest(
            ua.ReadValueId(ua.NodeId(name, 2), ua.AttributeIds.Value),
            ua.MonitoringMode.Reporting,
            ua.MonitoringParameters(handle, 100, QueueSize=10, DiscardOldest=True),
        )
        for handle, name in enumerate(TAGS)
    ]
    wanted = ua.CreateMonitoredItemsParameters(created.SubscriptionId, ua.TimestampsToReturn.Both, items)
    for result in await client.uaclient.create_monitored_items(wanted):
        result.StatusCode.check()
    return tally


async def cpu_shares(seconds, *processes):
    def used():
        return np.array([sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes])

    before = used()
    await asyncio.sleep(seconds)
    return (used() - before) / seconds


async def under_load(process, url, password=None, clients=CLIENTS):
    """The server's share of a core, the values delivered each second, and each client's scans."""
    async with AsyncExitStack() as stack:
        tallies = [await subscribe(stack, url, password) for _ in range(clients)]
        await asyncio.sleep(1)
        for tally in tallies:
            tally.__init__()
        (share,) = await cpu_shares(LOADED_S, process)
        return share, sum(tally.values for tally in tallies) / LOADED_S, [list(tally.scans) for tally in tallies]


async def plain_server(changing):
    server = Server()
    await server.init()
    server.set_endpoint("opc.tcp://127.0.0.1:0")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    await server.register_namespace("urn:peer")
    nodes = [(await server.nodes.objects.add_variable(ua.NodeId(name, 2), name, 0.0)).nodeid for name in TAGS]
    async with server:
        print(f"opc.tcp://127.0.0.1:{server.bserver.port}", flush=True)
        while True:
            await asyncio.sleep(0.1 - time.monotonic() % 0.1)
            now = datetime.now(UTC)
            for node in nodes[:changing]:
                value = ua.DataValue(ua.Variant(random.random()), SourceTimestamp=now, ServerTimestamp=now)
                await server.write_attribute_value(node, value)


async def measure_peer(command, folder):
    environment = os.environ | {"XDG_CONFIG_HOME": folder}
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=subprocess.PIPE, env=environment)
    try:
        url = await anext(line.decode().strip() async for line in process.stdout if line.startswith(b"opc.tcp"))
        await asyncio.sleep(1)
        (idle,) = await cpu_shares(IDLE_S, process)
        loaded, rate, _ = await under_load(process, url)
        return idle, loaded, rate
    finally:
        process.kill()
        await process.wait()


def report_scans(scans):
    times_s = [np.array([scan.Value.Value for scan in seen]) for seen in scans]
    dropped = sum(round((seen[-1] - seen[0]) * 10) + 1 - len(seen) for seen in times_s)
    behind = np.array([scan.SourceTimestamp.timestamp() for scan in scans[0]]) - times_s[0]
    report(
        f"Scan lateness with {len(scans)} clients on all tags, p99",
        f"{np.percentile(behind - behind.min(), 99) * 1e3:.1f} ms",
        "≤ 10 ms",
    )
    report("Scans that a client did not get", str(dropped), "0")


async def measure_twin(folder):
    settings = make_settings(folder)
    with spawned("twin", folder, speed=1) as twin, spawned("interlock", folder) as interlock:
        async with PlantClient(settings, User.INSTRUCTOR) as plant:
            await becomes(plant, "Sim.Started", True)
            idle, interlock_idle = await cpu_shares(IDLE_S, twin, interlock)
            report(
                "Idle in real time, of one core: twin, interlock", f"{idle:.1%}, {interlock_idle:.1%}", "≤ 20 % for all"
            )
            login = (plant.endpoint.url, known_password(settings, User.INSTRUCTOR))
            loaded, rate, scans = await under_load(twin, *login)
            report_scans(scans)
            crowded, _, scans = await under_load(twin, *login, clients=CROWD)
            report_scans(scans)
            report("The twin meanwhile, of one core", f"{crowded:.1%}")
            await plant.write("Sim.Speed", 0)
            began = time.perf_counter()
            await plant.step(300)
            report("Lockstep with the interlock", f"{300 / (time.perf_counter() - began):.0f}× real time", "≥ 100×")
            loads = []
            for _ in range(20):
                began = time.perf_counter()
                await plant.call("Sim.Load", "nominal")
                await plant.step(0.1)
                loads.append(time.perf_counter() - began)
            report("Sim.Load", f"{statistics.median(loads) * 1e3:.0f} ms", "≤ 200 ms")
    return idle, loaded, rate


async def main():
    with tempfile.TemporaryDirectory() as folder:
        results = {"twin": await measure_twin(folder)}
        changing = round(results["twin"][2] / CLIENTS / 10)
        results["plain asyncua"] = await measure_peer([sys.executable, __file__, changing], folder)
        if shutil.which("node") and (NODE_PEER.parent / "node_modules").is_dir():
            command = ["node", NODE_PEER, free_port(), f"{folder}/node", changing, *TAGS]
            results["node-opcua"] = await measure_peer(command, folder)
    costs = {name: np.array([loaded - idle, loaded]) / rate for name, (idle, loaded, rate) in results.items()}
    for name, (net, gross) in costs.items():
        what = f"CPU per value (all CPU), {name}, {results[name][2]:.0f} values/s"
        report(what, f"{net * 1e6:.1f} ({gross * 1e6:.1f}) µs")
    net, gross = costs["twin"] / costs["plain asyncua"]
    report("Twin over plain asyncua", f"{net:.2f} ({gross:.2f})", "≤ 0.3, with nothing subtracted")


if __name__ == "__main__":
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    asyncio.run(plain_server(int(sys.argv[1])) if sys.argv[1:] else main())
