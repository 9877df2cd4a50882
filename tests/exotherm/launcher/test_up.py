"""`exotherm up` and its real processes, seen from outside over OPC UA."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import psutil
import pytest
from asyncua import Client
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.launcher.roles import CONSOLE, INTERLOCK, SUPERVISOR
from tests.exotherm.console.serving import wire
from tests.live import DEADLINE_S, becomes, eventually, make_settings
from twin.client import ConnectionLost, PlantClient
from twin.tags.declarations import User

PASSWORD = "given in the environment"
EXOTHERM = (sys.executable, "-P", "-m", "exotherm")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Up:
    def __init__(self, folder, flags):
        self._log, self._seen = folder / "up.log", set()
        self._settings = make_settings(folder / "state", passwords={"instructor": PASSWORD})
        command = [*EXOTHERM, "up", "--state-dir", "state", "--port", "0", "--http-port", "0", *flags.split()]
        environment = os.environ | {"EXOTHERM_PASSWORDS__INSTRUCTOR": PASSWORD, "OPENAI_API_KEY": "not a key"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    async def says(self, words):
        await eventually(lambda: words in self.output or self.process.poll() is not None, DEADLINE_S)
        assert words in self.output

    def children(self):
        found = psutil.Process(self.process.pid).children()
        self._seen.update(found)
        return {child.cmdline()[-1]: child for child in found}

    def client(self):
        return PlantClient(self._settings, User.INSTRUCTOR)

    async def ends_whole(self, number):
        children = self.children().values()
        self.process.send_signal(number)
        await eventually(lambda: self.process.poll() is not None and all(map(is_gone, children)))
        assert "Traceback" not in self.output
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()
        for child in self._seen:
            with suppress(psutil.NoSuchProcess):
                child.kill()


@asynccontextmanager
async def up(folder, flags):
    launched = Up(folder, flags)
    try:
        await launched.says("Ready")
        yield launched
    finally:
        launched.kill()


async def test_the_supervisor_saves_the_demo_and_a_killed_launcher_leaves_an_untripped_plant(tmp_path):
    (tmp_path / "twin.py").write_text("raise SystemExit('a file of the user stood in for ours')")
    async with up(tmp_path, "--scenario demo --mode auto --speed 0") as launched:
        url = next(line for line in launched.output.splitlines() if line.startswith("Ready")).split()[-1]
        async with launched.client() as plant:
            assert await plant.value("Supervisor.Attached")
            await plant.step(420)
            assert await plant.value("Truth.Production") > 20
            await plant.write("Sim.Speed", 1)
        async with Client(url, timeout=30) as anonymous:
            assert await anonymous.get_node("ns=2;s=SIS.Tripped").read_value() is False
            assert await anonymous.get_node("ns=2;s=FIC101.SP").read_value() < 100
        await launched.says("Wrote FIC101.SP")
        supervisor = launched.children()["supervisor"]
        assert not {"demo", PASSWORD} & {*supervisor.cmdline(), *supervisor.environ().values()}
        holders = [name for name, child in launched.children().items() if "OPENAI_API_KEY" in child.environ()]
        assert holders == ["supervisor"]
        await launched.ends_whole(getattr(signal, "SIGKILL", signal.SIGTERM))

    async with up(tmp_path, "--no-supervisor") as launched, launched.client() as plant:
        assert await plant.value("Sim.Time") >= 420
        assert not await plant.value("SIS.Tripped")
        assert await launched.ends_whole(signal.SIGTERM) == 0 or sys.platform == "win32"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
async def test_without_the_supervisor_the_demo_trips_and_dead_processes_come_back(tmp_path):
    async with up(tmp_path, "--scenario demo --mode auto --speed 0 --no-supervisor") as launched:
        assert "supervisor" not in launched.children()
        async with launched.client() as plant:
            await plant.step(240)
            assert await plant.value("SIS.FirstOut") == "high rate of temperature rise"
        await launched.says("SIS.TRIP")

        async def is_back():
            with suppress(ConnectionLost):
                async with launched.client() as plant:
                    return await plant.value("Sim.Started")

        launched.children()["twin"].kill()
        await launched.says("The twin ended")
        await eventually(is_back, DEADLINE_S)
        async with launched.client() as plant:
            assert await plant.value("Sim.Time") > 170
            assert await plant.value("SIS.Tripped")
            await plant.step(60)
            await plant.call("SIS.Reset")
            await plant.write("Sim.Speed", 1)
            launched.children()["interlock"].kill()
            await becomes(plant, "SIS.FirstOut", "interlock heartbeat lost")
            await becomes(plant, "SIS.Attached", True)
            assert await plant.value("SIS.Tripped")

        console, _, ticket = re.search(r"Console +(\S+)", launched.output)[1].partition("/#")

        async def link_logs_in():
            with suppress(OSError):
                async with wire(console, {"ticket": ticket}) as page:
                    return page.first["user"] == "instructor"

        assert await link_logs_in()
        launched.children()["console"].kill()
        await launched.says("The console ended")
        await eventually(link_logs_in, DEADLINE_S)
        again = CliRunner().invoke(main, ["link", "Operator", "--state-dir", str(tmp_path / "state")]).output
        async with wire(console, {"ticket": again.strip().partition("#")[2]}) as page:
            assert page.first["user"] == "operator"

        second = await asyncio.to_thread(
            subprocess.run, [*EXOTHERM, "up", "--state-dir", tmp_path / "state"], capture_output=True, text=True
        )
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        assert await launched.ends_whole(signal.SIGINT) == 0


@pytest.mark.parametrize("flag", ["--port", "--http-port", "--modbus-port"])
def test_a_taken_port_names_the_flag(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        launched = Up(tmp_path, f"--no-supervisor {flag} {taken.getsockname()[1]}")
        try:
            assert launched.process.wait(DEADLINE_S) == 1
        finally:
            launched.kill()
    assert f"is taken. Choose another with {flag}" in launched.output
    assert "Traceback" not in launched.output


@pytest.mark.parametrize("role", [INTERLOCK, SUPERVISOR, CONSOLE], ids=lambda role: role.name)
def test_a_process_gets_its_own_password_and_nothing_of_the_scenario(role, tmp_path):
    secrets = {"passwords": {user.value: "secret" for user in User}, "history": {"influx": {"token": "secret"}}}
    given = role.narrow(make_settings(tmp_path, scenario="demo", seed=7, **secrets))
    assert (given.scenario, given.seed, given.history.influx.token) == (None, None, None)
    assert list(json.loads(given.passwords.model_dump_json(exclude_none=True))) == (
        [] if role is CONSOLE else [role.name]
    )
