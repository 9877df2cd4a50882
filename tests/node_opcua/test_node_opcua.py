"""The server as node-opcua sees it. To install that: npm install --no-package-lock --prefix tests/node_opcua"""

import json
import os
import subprocess
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from tests.live import plant_in_thread
from tests.programs import missing, require_program
from twin.config.secrets import known_password
from twin.tags.declarations import User

HERE = Path(__file__).parent


def exotherm(*words):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    node, folder, output = require_program("node"), tmp_path_factory.mktemp("node"), []
    if not (HERE / "node_modules" / "node-opcua").is_dir():
        missing("node-opcua")
    exotherm("nodeset", folder / "model.xml")
    with plant_in_thread(folder / "state") as plant:
        password = known_password(plant.settings, User.INSTRUCTOR)
        command = [node, HERE / "client.mjs", str(plant.port), password, folder / "pki", folder / "model.xml"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, text=True, env=os.environ | {"XDG_CONFIG_HOME": str(folder)}, **pipes) as client:
            deadline = threading.Timer(200, client.kill)
            deadline.start()
            try:
                for line in client.stdout:
                    print(line, end="")
                    output.append(line)
                    if line.startswith("TRUST "):
                        exotherm("trust", line.removeprefix("TRUST ").strip(), "--state-dir", folder / "state")
                        print(file=client.stdin, flush=True)
            finally:
                deadline.cancel()
                client.kill()
    assert output[-1].startswith("SEEN "), "".join(output)
    return json.loads(output[-1].removeprefix("SEEN "))


def test_it_is_refused_until_trusted_and_then_logs_in_under_every_policy(seen):
    assert "rejected by server" in seen["untrusted"]
    assert seen["policies"] == {"None": 350, "Basic256Sha256": 350, "Aes256_Sha256_RsaPss": 350}


def test_it_browses_reads_and_writes(seen):
    assert {"PV", "SP", "OP", "MODE", "HI"} <= set(seen["children"])
    assert (seen["range"], seen["unit"], seen["arguments"]) == ([0, 150], "L/min", ["seconds"])
    assert seen["writes"] == ["Good", "BadInvalidArgument", "BadNotWritable"]


def test_its_deadband_holds_and_its_subscription_survives_a_cut_connection(seen):
    assert (seen["changes"], seen["sameSession"]) == ([100, 96, 90, 80], True)


def test_it_calls_methods_and_refreshes_acknowledges_and_shelves_an_alarm(seen):
    assert seen["calls"] == ["Good"] * 4
    assert seen["alarm"] == ["ns=2;s=Alarms.SIS.TRIP", "ns=0;i=10751", True, True]
    assert seen["comment"] == "seen from node"


def test_it_reads_raw_processed_and_event_history(seen):
    assert (seen["history"], seen["minimum"]) == ([100, 98, 96, 95, 90, 80], [80])
    assert seen["audit"] == ["instructor", 90, 80]


def test_it_loads_the_exported_nodeset(seen):
    wanted = {
        "type": "ControllerType",
        "high": 150,
        "argument": "seconds",
        "alarm": "ExclusiveLevelAlarmType",
        "top": True,
    }
    assert seen["nodeset"] == wanted
