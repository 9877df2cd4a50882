"""Installs Exotherm as users do, and runs the demo from there. POSIX only; `make install-check` starts it.

Each environment is new, outside the checkout and read-only, and also holds supervisord, whose package is named
`supervisor` like ours. supervisord starts and stops `exotherm up`, so both must work. One environment has the pinned
versions. The other has the newest that pyproject.toml allows, as `pip install git+URL` gives, and every interface is
used there. The git install is of the last commit. Name Python versions to run only those.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
# For each Python: what pip installs, in order.
CASES = {
    "3.11": ("supervisor", "{wheel}", "pytest"),
    "3.13": (f"exotherm[dask,openai] @ git+{ROOT.as_uri()}", "supervisor", "pytest"),
}
NEWEST = "3.13"
# The project's own tests, run on the installed package: by file, the words that choose some of them.
INTERFACES = {
    "exotherm/testing/test_plugin.py": "by_each_route",  # examples/hil over OPC UA, Modbus and both bridges
    "exotherm/commands/test_model.py": "test_ask or test_reports or test_mcp_over",
    "exotherm/console/test_server.py": "acts_as_the_user or speaks_https",
    "exotherm/environments/test_environments.py": "gymnasiums",
    "exotherm/campaign/test_evaluate.py": "dask_cluster_gives",
    "exotherm/dashboards/test_push.py": "installs_the_data_source",
    "supervisor/llm/test_loop.py": "answers_in_structure",  # the Anthropic and OpenAI clients
    "twin/history/test_forwarder.py": "never_be_stored",  # a real InfluxDB
}
# Many modules are loaded only when a setting asks for them. Those left out need the `train` or `dev` extra.
EVERY_MODULE = """
import importlib, importlib.metadata
for path in importlib.metadata.files("exotherm"):
    if path.suffix == ".py" and path.stem != "__main__":
        try:
            importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
        except ModuleNotFoundError as error:
            if error.name not in ("torch", "stable_baselines3", "grafana_foundation_sdk"):
                raise
"""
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


def environment(venv, home):
    return {"HOME": str(home), "PATH": f"{venv / 'bin'}:{os.defpath}", "LANG": "C.UTF-8"}


def use_every_interface(venv, home):
    """Under CI, so that a missing program fails. The tests are copied without the source that they test."""
    options = {"cwd": home / "suite", "env": environment(venv, home) | {"CI": "true"}}
    for name in ("tests", "examples"):
        shutil.copytree(
            ROOT / name, home / "suite" / name, ignore=shutil.ignore_patterns("node_modules", "__pycache__")
        )
    shutil.copy(ROOT / "pyproject.toml", home / "suite")
    run(*AS_USER, "python", "-c", EVERY_MODULE, **options)
    for file, words in INTERFACES.items():
        summary = run(*AS_USER, "pytest", "--quiet", f"tests/{file}", "-k", words, **options).splitlines()[-1]
        print(f"  {file}: {summary}", flush=True)


def run_demo(venv, home):
    variables = environment(venv, home)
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
            assert re.search(r"Wrote .*FIC101\.SP", log.read_text()), "the supervisor did nothing"
            assert "false" in user("exotherm", "tags", "SIS.Tripped", "--json")
            for file in ("history.csv", "history.parquet"):
                user("exotherm", "export", "--out", file)
                assert (home / file).stat().st_size > 1000
            user("exotherm", "nodeset", "model.xml")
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
        pins = () if version == NEWEST else ("--constraint", ROOT / "constraints.txt")
        install = (venv / "bin" / "pip", "install", "--quiet", *pins)
        for requirement in CASES[version]:
            run(*install, requirement.format(wheel=wheel), cwd=folder)
        if version == NEWEST:
            run(*install, "pytest-asyncio", "pytest-timeout", "hypothesis", "playwright")
            run(*install, "--target", venv / "grafana-client", "grafana-client")
            pinned = {line.split(" ")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
            found = run(venv / "bin" / "pip", "freeze").lower().replace("_", "-").split()
            print("Other than the pins:", *(each for each in found if "==" in each and each not in pinned), flush=True)
        run("chmod", "-R", "a-w", venv)
        try:
            run_demo(venv, home)
            if version == NEWEST:
                use_every_interface(venv, home)
        finally:
            run("chmod", "-R", "u+w", venv)
    print(f"Python {version}, {' then '.join(CASES[version]).format(wheel=wheel.name)}: the demo runs.", flush=True)


if __name__ == "__main__":
    for version in sys.argv[1:] or CASES:
        check(version)
