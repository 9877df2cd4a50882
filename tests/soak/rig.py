"""The four processes and InfluxDB, each of which can be killed, frozen and disconnected."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.exotherm.console.serving import Cable
from tests.influxd import Influxd, free_port
from tests.live import DEADLINE_S, eventually, make_settings
from twin.config.sections.model import is_model_variable
from twin.config.settings import PREFIX

ROLES = ("twin", "interlock", "supervisor", "console")


class Role:
    """Started by hand, as a service manager would."""

    def __init__(self, name, folder, environment, *flags):
        self.name, self.log = name, folder / f"{name}.log"
        self._folder, self._environment, self._flags = folder, environment, flags

    async def start(self, *flags):
        command = [sys.executable, "-m", "tests.soak.victim", self.name, *self._flags, *flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(  # noqa: ASYNC220 - it returns at once
                command, cwd=self._folder, env=self._environment, stdout=log, stderr=log, start_new_session=True
            )
        await eventually(self._has_a_socket, DEADLINE_S)

    def _has_a_socket(self):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        return psutil.Process(self.process.pid).net_connections("tcp")

    def disconnect(self):
        self.process.send_signal(signal.SIGUSR1)

    def kill(self):
        if process := getattr(self, "process", None):
            process.kill()
            process.wait()

    async def stop(self):
        self.process.terminate()
        return await asyncio.to_thread(self.process.wait, DEADLINE_S)


class Database:
    def __init__(self, influxd, cable):
        self.kill, self.disconnect, self.query, self._influxd = influxd.kill, cable.cut, influxd.query, influxd

    @property
    def process(self):
        return self._influxd.process

    async def start(self):
        await asyncio.to_thread(self._influxd.start)


class Site:
    def __init__(self, folder, subject, database, influx_port):
        self.subject = subject
        port, http_port = free_port(), free_port()
        self.settings, self.console_url = make_settings(folder / "state", port=port), f"http://localhost:{http_port}"
        ours = {"STATE_DIR": self.settings.state_dir, "PORT": port, "HTTP_PORT": http_port}
        ours["PLANT"] = subject.plant
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(PREFIX) and not is_model_variable(name)
        }
        environment |= {PREFIX + name: str(value) for name, value in ours.items()}
        environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"}
        self.roles = {name: Role(name, folder, environment) for name in ROLES}
        forwarding = {f"{PREFIX}HISTORY__INFLUX__URL": f"http://127.0.0.1:{influx_port}"}
        # A restarted twin waits, paused, to be given its speed again.
        self.roles["twin"] = Role("twin", folder, environment | forwarding, "--speed", "0", "--mode", "auto")
        self.database, self.targets = database, self.roles | {"influxdb": database}

    def memory_mb(self):
        alive = {name: role.process.pid for name, role in self.roles.items() if role.process.poll() is None}
        return {name: psutil.Process(pid).memory_info().rss / 1e6 for name, pid in alive.items()}


@asynccontextmanager
async def running_site(folder, subject, seed):
    async with AsyncExitStack() as stack:
        influxd = stack.enter_context(Influxd(folder))
        cable = await stack.enter_async_context(Cable(urlsplit(influxd.url).port))
        site = Site(folder, subject, Database(influxd, cable), cable.port)
        for role in site.roles.values():
            stack.callback(role.kill)
        (scenario := folder / "mismatch.yaml").write_text(json.dumps({"seed": seed, "truth": subject.truth}))
        await site.roles["twin"].start("--scenario", str(scenario))
        await asyncio.gather(*(site.roles[name].start() for name in ROLES[1:]))
        yield site
