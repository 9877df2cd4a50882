"""docker-compose.yml, as the real `docker-compose config` reads it, and its services run as local processes."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from exotherm.deploy.volumes import SERVICES, Volumes
from tests.exotherm.deploy.containers import ADDRESS, ROOT, Containers, install_wheel
from tests.live import make_settings
from tests.programs import posix_only, require_program
from twin.tags.declarations import User

OURS = ("twin", "interlock", "supervisor", "console")
VISITOR = (sys.executable, "-P", Path(__file__).with_name("visitor.py"))


def configured(**variables):
    command = [require_program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"]} | variables
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def set_up(folder, plant_file=ROOT / "configs/plants/reactor.yaml"):
    volumes = Volumes(make_settings(folder), folder)
    volumes.fill()
    volumes.share_plant(plant_file)


@pytest.fixture(scope="module")
def services():
    return configured()


def test_every_service_is_pinned_unprivileged_checked_and_on_loopback(services):
    assert set(services) == {*SERVICES, "setup"}
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", (ROOT / "Dockerfile").read_text())
    for name, service in services.items():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+$", service["image"]), name
        assert (service["user"].partition(":")[0], service["cap_drop"]) == ("1000", ["ALL"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        if name != "setup":
            assert service["healthcheck"]["test"][0] == "CMD"
            assert service["depends_on"]["setup"]["condition"] == "service_completed_successfully"
    assert {"interlock", "supervisor"} <= set(services["twin"]["depends_on"]), "the twin must be stopped first"


def test_each_service_mounts_what_was_set_up_for_it_and_no_other_volume(services):
    *volumes, plant_file = services["setup"]["volumes"]
    assert (plant_file["read_only"], Path(plant_file["source"])) == (True, ROOT / "configs/plants/reactor.yaml")
    filled = {Path(mount["target"]).name: mount["source"] for mount in volumes}
    assert set(filled) == set(SERVICES)
    for mount in volumes:
        assert mount["target"] in (ROOT / "Dockerfile").read_text(), "or the volume would belong to root"
    mounted = [(name, mount) for name in SERVICES for mount in services[name]["volumes"]]
    owners = {mount["source"]: name for name, mount in mounted}
    assert len(owners) == len(mounted)
    assert {owners[volume]: volume for volume in filled.values()} == filled
    assert {mount["type"] for _, mount in mounted} == {"volume"}


@posix_only
def test_grafana_gets_what_its_provisioning_names(services, tmp_path):
    set_up(tmp_path)
    grafana = services["grafana"]

    def on_this_machine(path):
        return tmp_path / "grafana" / Path(path).relative_to("/srv/secrets")

    files = on_this_machine(grafana["environment"]["GF_PATHS_PROVISIONING"]).rglob("*.yaml")
    provisioning = "".join(path.read_text() for path in files)
    script = grafana["entrypoint"][-1].replace("/srv/secrets", str(tmp_path / "grafana")).replace("/run.sh", "env")
    printed = subprocess.check_output([require_program("sh"), "-c", script], env=grafana["environment"], text=True)
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    assert set(re.findall(r"\$\{(\w+)}", provisioning)) <= set(variables)
    assert any(on_this_machine(re.search(r"path: (\S+)", provisioning)[1]).glob("*.json"))
    for file in (Path(value) for name, value in variables.items() if name.endswith(("__FILE", "_PATH"))):
        assert on_this_machine(file).is_file()


def test_the_key_goes_to_the_supervisor_alone_which_cannot_reach_the_truth(services):
    assert services["supervisor"]["environment"]["ANTHROPIC_API_KEY"] is None
    given = configured(ANTHROPIC_API_KEY="not a key", EXOTHERM_PORT="14840")
    assert [name for name, service in given.items() if "not a key" in json.dumps(service)] == ["supervisor"]
    assert given["twin"]["ports"][0]["published"] == given["setup"]["environment"]["EXOTHERM_PORT"] == "14840"
    assert not set(given["supervisor"]["networks"]) & {*given["influxdb"]["networks"], *given["grafana"]["networks"]}


def test_the_build_context_holds_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"], project["project"]["readme"]}
    admitted = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert admitted == {*needed, "pyproject.toml", "constraints.txt", "hatch_build.py"}


def test_each_secret_is_only_where_it_is_needed_and_a_second_set_up_changes_nothing(tmp_path):
    def contents():
        return {path.relative_to(tmp_path): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def holders(file):
        secret = files[Path(file)].strip()
        return {path.parts[0] for path, content in files.items() if secret in content}

    set_up(tmp_path)
    files = contents()
    for user in User:
        assert holders(f"twin/passwords/{user}") == {"twin", user.value} & set(SERVICES)
    for service in ("twin", "grafana"):
        assert holders(f"influxdb/{service}-password") == {"influxdb", service}
    for path in files:
        if path.suffix in (".pem", ".key") or path.name == "admin-password":
            assert holders(path) == {path.parts[0]}
    set_up(tmp_path)
    assert contents() == files


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_wheel(tmp_path_factory.mktemp("wheel"))


def start_influxdb(containers, services, folder):
    """InfluxDB 1 stands in for 2. It gets the logins that the set-up's script asks `influx` for."""
    (folder / "influx").write_text('#!/bin/sh\necho "$@"\n')
    (folder / "influx").chmod(0o700)
    variables = [f"PATH={folder}:{os.environ['PATH']}", "DOCKER_INFLUXDB_INIT_BUCKET_ID=1"]
    script = subprocess.check_output(
        ["env", *variables, containers.volume("influxdb-secrets") / "logins.sh"], text=True
    )
    logins = re.findall(r"--username (\w+) --password (\w+) --(read|write)-bucket 1", script)
    settings = [f"INFLUXDB_{key}={folder}/{key}" for key in ("META_DIR", "DATA_DIR", "DATA_WAL_DIR")]
    settings += ["INFLUXDB_HTTP_AUTH_ENABLED=true", "INFLUXDB_REPORTING_DISABLED=true"]
    containers.start("influxd", "env", *settings, require_program("influxd"), "-config", os.devnull)
    queries = ["CREATE USER admin WITH PASSWORD 'admin' WITH ALL PRIVILEGES"]
    queries += [f"CREATE DATABASE {services['influxdb']['environment']['DOCKER_INFLUXDB_INIT_BUCKET']}"]
    for user, password, right in logins:
        queries += [f"CREATE USER {user} WITH PASSWORD '{password}'", f"GRANT {right} ON exotherm TO {user}"]
    assert containers.run(None, *VISITOR, "influx", "admin:admin", *queries) == (0, "")


@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux namespaces")
def test_the_services_run_the_demo_from_the_wheel_and_let_a_trusted_client_in(services, site, tmp_path):
    with Containers(services, site, tmp_path, XDG_CACHE_HOME=str(user_cache_path())) as containers:
        (site / "exotherm/from_the_wheel.py").touch()
        assert containers.run(None, sys.executable, "-c", "import exotherm.from_the_wheel") == (0, "")
        code, setup_log = containers.run("setup")
        assert code == 0, setup_log
        assert containers.health("console")[0] == 1
        running = {name: containers.start(name) for name in OURS}
        start_influxdb(containers, services, tmp_path)
        containers.wait_for("twin", "Ready")
        assert {name: containers.health(name) for name in OURS} == dict.fromkeys(OURS, (0, ""))

        printed = containers.run("setup", *setup_log.partition("--rm setup")[2].split())[1]
        logins = dict(line.split(maxsplit=1) for line in printed.splitlines())
        ticket = logins["Console"].removeprefix("http://localhost:8080/#")

        # A client that is not on the twin's loopback, as none is behind a published port.
        visitor = ("env", f"EXOTHERM_STATE_DIR={tmp_path}/visitor", f"EXOTHERM_PASSWORDS__VIEWER={logins['viewer']}")
        read = (*visitor, "exotherm", "tags", "Supervisor.Mode", "--json", "--host", ADDRESS)
        assert logins["thumbprint"] in containers.run(None, *read)[1]
        assert containers.run(None, *visitor, "exotherm", "trust", logins["thumbprint"])[0] == 0
        refusal = containers.run(None, *read)[1]
        assert containers.run("twin", "exotherm", "trust", refusal.split()[-1])[0] == 0, refusal
        assert containers.run(None, *read) == (0, '{"Supervisor.Mode": 2}\n')

        assert containers.run(None, *VISITOR, "console") == (0, "refused None\n")
        assert containers.run(None, *VISITOR, "console", ticket) == (0, "welcome instructor\ndone\n")
        # Grafana's own entry point and environment, with the visitor in the place of its server.
        source = containers.volume("grafana-secrets") / "provisioning/datasources/exotherm.yaml"
        query = shlex.join(map(str, (*VISITOR, "grafana", source, 'SELECT * FROM "SIS.Tripped" WHERE value = 1')))
        start = services["grafana"]["entrypoint"][-1].replace("/run.sh", query)
        variables = [f"{name}={value}" for name, value in services["grafana"]["environment"].items()]
        start = start.replace("/srv/secrets", str(containers.volume("grafana-secrets")))
        assert containers.run(None, "env", *variables, "sh", "-c", start) == (0, "")

        running["twin"].terminate()
        assert running["twin"].wait(60) == 0
        containers.start("twin")
        containers.wait_for("twin", "Ready", times=2)
        first_out = containers.run("twin", "exotherm", "tags", "SIS.FirstOut", "--json")
        assert first_out == (0, '{"SIS.FirstOut": "manual trip"}\n')
        logs = setup_log + "".join(containers.log(name).read_text() for name in OURS)
        assert not [secret for secret in (ticket, logins["instructor"], logins["admin"]) if secret in logs]


@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux namespaces")
def test_the_services_run_a_users_plant_file(site, tmp_path):
    """Here each service starts with an empty cache of its own, as in a new container."""
    text = (ROOT / "configs/plants/van-de-vusse.yaml").read_text(encoding="utf-8")
    (tmp_path / "mine.yaml").write_text(text.replace("TIC101", "TC-7"), encoding="utf-8")
    with Containers(configured(PLANT_FILE=str(tmp_path / "mine.yaml")), site, tmp_path) as containers:
        assert containers.run("setup")[0] == 0
        for name in OURS:
            containers.start(name)
        containers.wait_for("twin", "Ready")
        assert {name: containers.health(name) for name in OURS} == dict.fromkeys(OURS, (0, ""))
        assert containers.run("twin", "exotherm", "tags", "TC-7.MODE", "--json") == (0, '{"TC-7.MODE": 1}\n')
    assert "TC-7.PV" in (containers.volume("grafana-secrets") / "dashboards/process.json").read_text(encoding="utf-8")
