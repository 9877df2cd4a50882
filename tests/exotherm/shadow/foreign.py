"""A node-opcua server with its own names and units, fed by a simulated reactor, and `exotherm shadow` beside it."""

import asyncio
import json
import math
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from exotherm.offline.protected import advance
from tests.live import eventually, make_settings, stop
from tests.programs import missing, require_program
from twin.client import PlantClient
from twin.tags.declarations import User

NODE = Path(__file__).parents[2] / "node_opcua"
PASSWORD = "plant floor"
READING = {"OpenSecureChannel", "GetEndpoints", "CreateSession", "ActivateSession", "Read", "CloseSession"}
READING |= {"CloseSecureChannel"}
UNITS = {"°C": lambda kelvin: kelvin - 273.15, "m³/h": lambda l_min: 0.06 * l_min, "kmol/m³": float, "%": float}
# Our tag, then its name, unit and deadband over there.
ANALOG = {
    "TIC101.PV": ("RX1.TC_2201.MEAS", "°C", 0.05),
    "TIC101.SP": ("RX1.TC_2201.SPT", "°C", 0),
    "TIC102.PV": ("RX1.TC_2202.MEAS", "°C", 0.05),
    "TIC102.SP": ("RX1.TC_2202.SPT", "°C", 0.05),
    "TIC102.OP": ("RX1.TC_2202.OUT", "%", 0.1),
    "FIC101.PV": ("RX1.FC_2210.MEAS", "m³/h", 0.009),
    "FIC101.SP": ("RX1.FC_2210.SPT", "m³/h", 0),
    "FIC101.OP": ("RX1.FC_2210.OUT", "%", 0.1),
    "FI102.PV": ("RX1.FT_2215.PNT", "m³/h", 0.012),
    "TI103.PV": ("RX1.TT_2216.PNT", "°C", 0.05),
    "AI101.PV": ("RX1.AT_2230.PNT", "kmol/m³", 0.0015),
}
MODES = {"TIC101.MODE": "RX1.TC_2201.MA", "TIC102.MODE": "RX1.TC_2202.MA", "FIC101.MODE": "RX1.FC_2210.MA"}


def map_text(port):
    def node(name):
        return f'"nsu=urn:acme:dcs;s={name}"'

    lines = [f"server: opc.tcp://127.0.0.1:{port}", "user: engineer", f"heartbeat: {node('RX1.WDOG')}", "tags:"]
    lines += [f'  {tag}: {{node: {node(name)}, unit: "{unit}"}}' for tag, (name, unit, _) in ANALOG.items()]
    for tag, name in MODES.items():
        lines.append(f"  {tag}: {{node: {node(name)}, states: {{16: MAN, 8: AUTO{', 4: CAS' * ('102' in tag)}}}}}")
    return "\n".join([*lines, f"  SIS.Tripped: {node('RX1.ESD')}", ""])


class ForeignPlant:
    """It samples once a second, and passes a value on only if that has left its deadband."""

    def __init__(self, simulation, folder):
        if not (NODE / "node_modules" / "node-opcua").is_dir():
            missing("node-opcua")
        self.simulation, self._folder, self.port = simulation, folder, 0
        self.requests, self.statuses, self.ahead_s, self.is_frozen = set(), {}, 0, False

    def _sample(self):
        read = self.simulation.read
        values = {name: ("Float", UNITS[unit](read(tag)), band) for tag, (name, unit, band) in ANALOG.items()}
        values |= {name: ("Int32", 16 >> read(tag), 0) for tag, name in MODES.items()}
        values |= {"RX1.ESD": ("Boolean", read("SIS.Tripped"), 0), "RX1.WDOG": ("Int32", int(read("Sim.Time")), 0)}
        news = {}
        for name, (kind, value, band) in values.items():
            status, (_, sent, sent_status) = self.statuses.get(name, "Good"), self._sent.get(name, (0, math.inf, ""))
            if abs(value - sent) > band or status != sent_status:
                news[name] = self._sent[name] = (kind, value, status)
        self._process.stdin.write(json.dumps({"values": news, "ahead_s": self.ahead_s}).encode() + b"\n")

    async def start(self):
        command = [require_program("node"), NODE / "plant.mjs", str(self.port), self._folder / "pki"]
        environment = os.environ | {"XDG_CONFIG_HOME": str(self._folder)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process, self._sent = await asyncio.create_subprocess_exec(*command, env=environment, **pipes), {}
        self._sample()
        while not (line := (await self._process.stdout.readline()).decode()).startswith("READY"):
            assert line, "the server ended"
        self.port = int(line.split()[1])
        self._tasks = [asyncio.create_task(self._run()), asyncio.create_task(self._hear())]

    async def _hear(self):
        async for line in self._process.stdout:
            if line.startswith(b"REQUEST"):
                self.requests.add(line.split()[1].decode().removesuffix("Request"))

    async def _run(self):
        clock = asyncio.get_running_loop().time
        due = clock()
        while True:
            await asyncio.sleep((due := due + 1) - clock())
            advance(self.simulation, 1)
            if not self.is_frozen:
                self._sample()

    async def stop(self):
        for task in self._tasks:
            await stop(task)
        if self._process.returncode is None:
            self._process.kill()
            await self._process.wait()


@asynccontextmanager
async def shadowing(folder, text, plant="reactor"):
    """Runs the real command on the map `text`. Yields a function that gives a user's client, and its process."""
    (folder / "map.yaml").write_text(text, encoding="utf-8")
    flags = ["--plant", plant, "--state-dir", "state", "--port", "0", "--http-port", "0"]
    command, log = [sys.executable, "-P", "-m", "exotherm", "shadow", "map.yaml", *flags], folder / "shadow.log"
    with log.open("wb") as output:
        environment = os.environ | {"PLC_PASSWORD": PASSWORD}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)  # noqa: ASYNC220
    try:
        await eventually(lambda: b"Ready" in log.read_bytes() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text(errors="replace")
        yield lambda user=User.INSTRUCTOR: PlantClient(make_settings(folder / "state"), user), process
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait, 30)
    assert b"Traceback" not in log.read_bytes(), log.read_text(errors="replace")
