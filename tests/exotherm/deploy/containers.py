"""As near to `docker compose up` as a machine with no Docker engine gets.

The services run their own commands and environment from docker-compose.yml, with the Dockerfile's, on the built wheel.
They share one new network namespace, in which no service's name is a loopback address. Each sees only its own
volumes, at the file's paths, and has no capabilities. The file system is otherwise the host's, and so are Python,
the dependencies and the cache of compiled kernels.
"""

import compileall
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from platformdirs import user_cache_path

from tests.programs import missing, require_program

ROOT = Path(__file__).parents[3]
ADDRESS = "10.0.0.2"


def image_settings():
    """The Dockerfile's working folder and variables."""
    text = (ROOT / "Dockerfile").read_text()
    variables = dict(pair.split("=", 1) for pair in re.search(r"^ENV (.*)", text, re.MULTILINE)[1].split())
    return re.search(r"^WORKDIR (.*)", text, re.MULTILINE)[1], variables


def _bind(source, target, access="rw"):
    return shlex.join(["mount", "--bind", "-o", access, str(source), str(target)])


def install_wheel(folder):
    """Its files get the times of the checkout's, since numba's cache goes by path and time."""
    site, wheel = folder / "site", next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-compile", "--root-user-action=ignore"]
    subprocess.run([sys.executable, "-m", "pip", *install, "--target", site, wheel], check=True)
    for file in site.glob("*/**/*.py"):
        shutil.copystat(ROOT / file.relative_to(site), file)
    assert compileall.compile_dir(site, quiet=1)  # only now, since bytecode goes by time too
    return site


class Containers(ExitStack):
    """`site` is the installed wheel, whose folders cover the checkout's. `variables` are added to each service's."""

    def __init__(self, services, site, folder, **variables):
        super().__init__()
        self._services, self._site, self._folder, self._variables = services, site, folder, variables
        for program in ("unshare", "nsenter", "setpriv", "ip"):
            require_program(program)
        if subprocess.run(["unshare", "-rnm", "true"]).returncode:
            missing("a kernel that allows user namespaces")

    def __enter__(self):
        hosts = self._folder / "hosts"
        hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(self._services)}\n")
        steps = ["ip link set lo up", f"ip address add {ADDRESS} dev lo", _bind(hosts, "/etc/hosts")]
        packages = [folder for folder in self._site.iterdir() if (ROOT / folder.name).is_dir()]
        steps += [_bind(package, ROOT / package.name, "ro") for package in packages]
        command = ["unshare", "-rnm", "sh", "-c", " && ".join([*steps, "echo up", "exec cat"])]
        self._network = self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self._network.stdout.readline() == b"up\n"
        return self

    def volume(self, name):
        path = self._folder / "volumes" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _popen(self, service, command, **options):
        """With no service, it is a program of the user's that reaches the services as through a published port."""
        definition, (workdir, variables) = self._services.get(service, {}), image_settings()
        steps = ["mount -t tmpfs none /srv", f"mkdir {workdir}"]
        for mount in definition.get("volumes", ()):
            if mount["type"] == "bind":
                steps += [f"touch {mount['target']}", _bind(mount["source"], mount["target"], "ro")]
            else:
                steps += [f"mkdir -p {mount['target']}", _bind(self.volume(mount["source"]), mount["target"])]
        command = [str(word).replace("$$", "$") for word in command]
        steps += [f"cd {workdir}", f"exec setpriv --no-new-privs --bounding-set=-all {shlex.join(command)}"]
        given = {name: value for name, value in definition.get("environment", {}).items() if value is not None}
        ours = {
            "PATH": f"{self._site}/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", str(user_cache_path("exotherm"))),
            **self._variables,
        }
        enter = ["nsenter", "-U", "-n", "-m", "--preserve-credentials", "-t", str(self._network.pid), "unshare", "-m"]
        return subprocess.Popen([*enter, "sh", "-c", " && ".join(steps)], env=ours | variables | given, **options)

    def run(self, service, *command):
        """As `docker compose run` or `exec`. Gives the exit code and the output."""
        command = command or self._services[service]["command"]
        process = self._popen(service, command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        output, _ = process.communicate(timeout=120)
        return process.returncode, output

    def start(self, service, *command):
        with self.log(service).open("ab") as log:
            command = command or self._services[service]["command"]
            process = self.enter_context(self._popen(service, command, stdout=log, stderr=log))
        self.callback(process.kill)
        return process

    def log(self, service):
        return self._folder / f"{service}.log"

    def wait_for(self, service, words, times=1):
        deadline = time.monotonic() + 240
        while (text := self.log(service).read_text()).count(words) < times:
            assert time.monotonic() < deadline, text
            assert "Traceback" not in text, text
            time.sleep(0.1)

    def health(self, service):
        kind, *command = self._services[service]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.run(service, *command)
