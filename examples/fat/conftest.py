"""Starts the bridge to the PLC once for the session, and the stand-in PLC too unless --plc names yours."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--plc", metavar="URL", help="your PLC, as modbus://HOST:502")


@pytest.fixture(scope="session", autouse=True)
def safety_plc(request, plant_rig):
    with ExitStack() as stack:

        def start(*arguments, **options):
            process = subprocess.Popen([sys.executable, *arguments], env=plant_rig.environment(), text=True, **options)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        if not (address := request.config.getoption("plc")):
            address = start(HERE / "standin_plc.py", "server", "0", stdout=subprocess.PIPE).stdout.readline().strip()
        start("-m", "exotherm", "bridge", HERE / "io-list.csv", "--plc", address)
        yield
