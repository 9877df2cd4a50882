"""Installs Exotherm as users do, and runs the demo from there. POSIX only; `make install-check` starts it.

Each environment is new, outside the checkout and read-only, and also holds supervisord, whose package is named
`supervisor` like ours. supervisord starts and stops `exotherm up`, so both must work. The manual's first
hardware-in-the-loop test runs there too. The git install is of the last commit. Name Python versions to run only those.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
# For each Python: what pip installs, in order.
CASES = {"3.11": ("supervisor", "{wheel}"), "3.13": (f"git+{ROOT.as_uri()}", "supervisor")}
# Root may write anywhere, so it becomes an ordinary user who owns the same files.
AS_USER = ("unshare", "--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else ()
SHARED_FILES = """
from importlib.metadata import files
print(*sorted(str(path) for path in {*files("exotherm")} & {*files("supervisor")} if path.suffix != ".pyc"))
"""
SUPERVISORD = """
[unix_http_server]
file = %(here)s/socket
[supervisord]
nodaemon = true
silent = true
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://%(here)s/socket
[program:plant]
command = exotherm up --scenario demo --mode auto --speed 0 --port 0 --http-port 0
autorestart = false
startretries = 0
redirect_stderr = true
stdout_logfile = %(here)s/up.log
stopwaitsecs = 60
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def python(version):
    """The one on PATH or in pyenv, or else conda-forge's."""
    name = f"python{version}"
    try:
        return run(name, "-c", "import sys; print(sys.executable)", env=os.environ | {"PYENV_VERSION": version})
    except (OSError, AssertionError):
        prefix = ROOT / f".tools-{name}"
        if not prefix.exists():
            run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", f"python={version}")
        return prefix / "bin" / name


def run_demo(venv, home):
    variables = {"HOME": str(home), "PATH": f"{venv / 'bin'}:{os.defpath}", "LANG": "C.UTF-8"}
    log = home / "up.log"

    def user(*command):
        return run(*AS_USER, *command, cwd=home, env=variables)

    assert (
        user("python", "-c", "import os, sys; print(os.getuid() > 0, os.access(sys.prefix, os.W_OK))") == "True False"
    )
    assert user("python", "-c", SHARED_FILES) == "supervisor/__init__.py", "one overwrites the other's modules"
    (home / "supervisord.conf").write_text(SUPERVISORD)
    log.touch()
    with subprocess.Popen([*AS_USER, "supervisord", "-c", "supervisord.conf"], cwd=home, env=variables) as supervisord:
        try:
            deadline = time.monotonic() + 600
            while "Console" not in log.read_text():
                assert time.monotonic() < deadline, "it did not get ready"
                assert supervisord.poll() is None, "supervisord ended"
                assert "Error" not in log.read_text()
                time.sleep(0.5)
            assert "RUNNING" in user("supervisorctl", "status")
            link = user("exotherm", "link").partition("#")[0]
            page = user("python", "-c", f"from urllib.request import urlopen; print(urlopen({link!r}).read())")
            assert "<title>" in page
            user("exotherm", "step", "240")
            assert "Wrote FIC101.SP" in log.read_text(), "the supervisor did nothing"
            assert "false" in user("exotherm", "tags", "SIS.Tripped", "--json")
            user("supervisorctl", "stop", "plant")
            assert log.read_text().rstrip().endswith("Stopped.")
            assert "Traceback" not in log.read_text()
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            supervisord.terminate()
    assert json.loads(user("exotherm", "run", "demo", "--json"))["tripped"], "left alone, the demo trips"
    manual = (ROOT / "docs/hil.md").read_text(encoding="utf-8")
    (home / "test_first.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    user("pytest", "test_first.py")


def check(version):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        venv, home = folder / "venv", folder / "home"
        home.mkdir()
        wheel = Path(next(WheelBuilder(str(ROOT)).build(directory=temporary, versions=["standard"])))
        run(python(version), "-m", "venv", venv)
        for requirement in (*CASES[version], "pytest"):
            install = ("install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement.format(wheel=wheel))
            run(venv / "bin" / "pip", *install, cwd=folder)
        run("chmod", "-R", "a-w", venv)
        try:
            run_demo(venv, home)
        finally:
            run("chmod", "-R", "u+w", venv)
    print(f"Python {version}, {' then '.join(CASES[version]).format(wheel=wheel.name)}: the demo runs.", flush=True)


if __name__ == "__main__":
    for version in sys.argv[1:] or CASES:
        check(version)
