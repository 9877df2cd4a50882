"""Starts the controller once for the session, by the route that --route names. The tests are the same for all."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROUTES = ("opcua", "modbus", "bridge-modbus", "bridge-opcua", "hardware")


def pytest_addoption(parser):
    parser.addoption("--route", choices=ROUTES, default="opcua", help="`hardware` starts nothing, and waits for yours")
    parser.addoption("--master-gain", default="6", help="try 1, which cannot hold the reactor")


@pytest.fixture(scope="session", autouse=True)
def controller(request, plant_rig, tmp_path_factory):
    route, gain = request.config.getoption("route"), request.config.getoption("master_gain")
    if route.startswith("bridge-"):
        command = (sys.executable, HERE / "standin_plc.py", route.removeprefix("bridge-"), "0", gain)
        plc = plant_rig.launch(*command, stdout=subprocess.PIPE)
        if not (address := plc.stdout.readline().strip()):
            plc.wait()
            plant_rig.check_processes()
        bridge_map = tmp_path_factory.mktemp("bridge") / "map.yaml"
        bridge_map.write_text(re.sub(r"(?m)^plc: .*", f"plc: {address}", (HERE / f"{route}.yaml").read_text()))
        plant_rig.launch(sys.executable, "-m", "exotherm", "bridge", bridge_map)
    elif route != "hardware":
        plant_rig.launch(sys.executable, HERE / "controller.py", route, gain)
