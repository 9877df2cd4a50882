"""`exotherm prove` and examples/fat, as users run them."""

import asyncio
import json
import runpy
import subprocess
import sys
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from asyncua import Client, ua
from click.testing import CliRunner

from exotherm.cli import main
from tests.exotherm.proof.mistakes import EXAMPLE
from tests.exotherm.testing.test_plugin import run_pytest
from tests.influxd import free_port


def prove(folder, *arguments):
    command = [sys.executable, "-m", "exotherm", "prove", "--plant", "semi-batch", "--out", "proof", "--json"]
    done = subprocess.run([*command, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_our_own_logic_passes_in_every_cell(tmp_path):
    summary = prove(tmp_path)
    assert (summary["failed"], summary["skipped"]) == (0, 0)
    assert {cell["outcome"] for row in summary["matrix"].values() for cell in row.values()} == {"passed"}
    assert summary["matrix"]["high temperature"]["XV101"]["response_s"] == 2
    kinds = {"limit", "voting", "bad input", "range", "permissive", "delay", "latch", "reset", "bypass"}
    assert {check["kind"] for check in summary["checks"]} == kinds
    assert len(ElementTree.parse(tmp_path / "proof" / "junit.xml").findall(".//testcase")) == summary["passed"]
    assert "certifies nothing" in (tmp_path / "proof" / "report.html").read_text(encoding="utf-8")


def test_a_plc_that_is_the_modbus_master_passes(tmp_path):
    port = str(free_port())
    with subprocess.Popen([sys.executable, EXAMPLE / "standin_plc.py", "master", port]) as plc:
        try:
            wiring = ("--modbus-port", port, "--modbus-io-list", EXAMPLE / "io-list.csv")
            summary = prove(tmp_path, *wiring, "--cause", "High Pressure")
        finally:
            plc.terminate()
    assert (summary["logic"], summary["failed"]) == ("An outside PLC", 0)


async def test_a_plc_that_is_a_plain_opc_ua_client_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("EXOTHERM_PASSWORDS__CONTROLLER", "the PLC's own")
    port, program = free_port(), runpy.run_path(EXAMPLE / "logic.py")["Program"]()
    client = Client(f"opc.tcp://localhost:{port}", timeout=30)
    client.set_user("controller")
    client.set_password("the PLC's own")

    def nodes(names):
        return [client.get_node(f"ns=2;s={name}") for name in names.split()]

    inputs = nodes(
        "Controller.Frame Sim.Time TT104A.mA TT104B.mA TT104C.mA PT105A.mA PT105B.mA LSHH103.Contact HS100.Contact "
        "A101.Running P101.Running XV101.ZSC SafetyPLC.Reset HighLevel.Bypassed AgitatorStopped.Bypassed"
    )
    elements = " ".join(f"SafetyPLC.{name}" for name in ("XV101", "XV102", "feed_valve", "coolant_valve", "P101"))
    outputs = nodes(f"{elements} Controller.Heartbeat")

    async def poll():
        answered = None
        async with client:
            while True:
                frame, time_s, *signals = await client.read_values(inputs)
                if frame != answered:
                    energised = program.scan([1000 * mA for mA in signals[:5]], signals[5:], round(1000 * time_s))
                    answered = frame
                    await client.write_values(outputs, [*energised[:5], ua.Variant(frame, ua.VariantType.UInt32)])

    proof = asyncio.create_task(
        asyncio.to_thread(prove, tmp_path, "--outside", "--port", port, "--cause", "emergency stop")
    )
    while not proof.done():
        with suppress(OSError, ua.UaError):  # before the plant listens, and after it has stopped
            await poll()
        await asyncio.wait([proof], timeout=0.2)
    assert (proof.result()["logic"], proof.result()["failed"]) == ("An outside PLC", 0)


def test_the_example_passes_against_its_stand_in_plc(tmp_path):
    results, printed = run_pytest(tmp_path, EXAMPLE)
    assert set(results.values()) == {None}, printed
    assert len(results) > 60
    assert "skipped" not in printed


FUNCTION = """
import pytest

@pytest.mark.plant(plant="semi-batch", safety_system="outside", start="empty")
def test_a_function(plant):
    elements = ("XV101", "XV102", "P101", "feed_valve", "coolant_valve")
    plant.protect(lambda frame: dict.fromkeys(elements, not frame["HS100.PV"]))
    plant.step(1)
    assert not plant.read("SIS.Tripped")
    plant.write("HS100.CMD", "pressed")
    plant.wait_for("XV102.Tripped", within_s=2)
    assert plant.response("emergency stop").acted_s <= 1
    assert plant.response("high level") == (None, None, None)

@pytest.mark.plant(plant="semi-batch")
def test_fails_unmarked(plant):
    plant.protect(lambda frame: {})
"""


def test_a_python_function_is_the_safety_system(tmp_path):
    (tmp_path / "test_function.py").write_text(FUNCTION)
    results, printed = run_pytest(tmp_path)
    assert results["test_a_function"] is None, printed
    assert 'safety_system="outside"' in results["test_fails_unmarked"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--outside", "read only true values"),
        ("--plant semi-batch --cause heat", "unknown cause"),
        ("--plant semi-batch --bridge io.csv", "Add --plc"),
        (
            "--plant semi-batch --bridge io.csv --plc modbus://127.0.0.1:1",
            "nothing comes from the PLC for SafetyPLC.XV102",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_a_plant_starts(tmp_path, monkeypatch, arguments, cause):
    rows = (EXAMPLE / "io-list.csv").read_bytes().splitlines(keepends=True)
    (tmp_path / "io.csv").write_bytes(b"".join(row for row in rows if not row.startswith(b"XV-102")))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["prove", *arguments.split()])
    assert (result.exit_code, cause in result.output) == (1, True), result.output
