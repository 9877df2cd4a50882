"""A real InfluxDB on loopback, for tests and benchmarks."""

import base64
import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from itertools import cycle, islice
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tests.programs import require_program

_CONFIG = """
reporting-disabled = true
reporting-enabled = false
bind-address = "127.0.0.1:{backup_port}"
[meta]
dir = '{folder}/meta'
[data]
dir = '{folder}/data'
wal-dir = '{folder}/wal'
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
auth-enabled = {auth}
log-enabled = false
"""


# Below the ports that the system hands out, since any process can be given one of those while its server is down.
# Each test process has a hundred of its own.
_PORTS = cycle(range(_FIRST_PORT := 20_000 + os.getpid() % 120 * 100, _FIRST_PORT + 100))


def free_port():
    """For a server that cannot take port 0, or that must come back on the same port."""
    for port in islice(_PORTS, 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"no port is free from {_FIRST_PORT} on")


class Influxd:
    """With a `login` (USER:PASSWORD), it demands one and has that administrator."""

    def __init__(self, folder, login=None):
        self.program, self.login, port = require_program("influxd"), login, free_port()
        self.url, self.config = f"http://127.0.0.1:{port}", folder / "influxdb.conf"
        auth = json.dumps(bool(login))
        self.config.write_text(_CONFIG.format(folder=folder, port=port, backup_port=free_port(), auth=auth))

    def __enter__(self):
        self.start()
        if self.login:
            user, password = self.login.split(":")
            self.query(f"CREATE USER {user} WITH PASSWORD '{password}' WITH ALL PRIVILEGES")
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen([self.program, "-config", self.config], stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self._open("/ping").close()
            except OSError:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    self.kill()
                    raise
                time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def query(self, text, database="exotherm"):
        """Rows as dictionaries, with their measurement under `name`. Times are nanoseconds."""
        with self._open("/query", urlencode({"db": database, "q": text, "epoch": "ns"}).encode()) as response:
            (result,) = json.load(response)["results"]
        assert "error" not in result, (text, result)
        return [
            dict(zip(series["columns"], row, strict=True), name=series.get("name"))
            for series in result.get("series", ())
            for row in series.get("values", ())
        ]

    def _open(self, path, body=None):
        headers = {"Authorization": f"Basic {base64.b64encode(self.login.encode()).decode()}"} if self.login else {}
        return build_opener(ProxyHandler({})).open(Request(self.url + path, body, headers), timeout=120)
