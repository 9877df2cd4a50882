"""The plugin as users meet it: through pytest, in a folder of their own."""

import re
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.live import plant_in_thread

ROOT = Path(__file__).parents[3]
SUITE = """
import sys
import pytest
from twin.errors import Refused

sys.path.insert(0, {examples!r})
from cascade import Cascade

def test_one_line_each(plant):
    plant.write("TIC102.MODE", "man")
    plant.inject("capacity", "coolant_valve", 0.15)
    saved = plant.snapshot()
    first = plant.wait_for("sis.tripped", within_s=120), plant.read("Truth.T")
    plant.restore(saved)
    assert (plant.wait_for(lambda tags: tags["SIS.Tripped"], within_s=120), plant.read("Truth.T")) == first
    time_s, values = plant.trend("Truth.T")
    assert (time_s[0], values[0], time_s[-1], values[-1]) == (0, 350, *first)
    assert list(time_s) == list(range(int(first[0]) + 1))
    plant.force("TIC101.PV", 300)
    with pytest.raises(Refused, match="Did you mean"):
        plant.read("TIC101.PW")

@pytest.mark.asyncio
async def test_async_and_reset(async_plant):
    for tag, value in {{"Sim.Time": 0, "SIS.Tripped": False, "Force.Any": False, "TIC102.MODE": 2}}.items():
        assert await async_plant.read(tag) == value
    await async_plant.step(2.5)
    assert await async_plant.read("Sim.Time") == 2.5
    assert await async_plant.alarms() == []

@pytest.mark.plant("beside.yaml", speed=1)
def test_real_time_and_a_scenario_beside_the_test(plant):
    plant.step(0.3)
    assert plant.read("Sim.Time") >= 0.3
    assert plant.read("Truth.Faults") == "AI101 freeze"

def test_fails_with_a_trip(plant):
    plant.inject("capacity", "coolant_valve", 0.15)
    plant.wait_for(lambda tags: tags["Truth.CA"] > 5, within_s=40)

def test_fails_with_a_shed(plant):
    plant.control(Cascade())
    plant.control(None)
    plant.load()

@pytest.mark.plant(expect_shed=True)
def test_an_expected_shed(plant):
    plant.control(Cascade())
    plant.control(None)

@pytest.mark.plant(expect_shed=True)
def test_fails_with_no_shed(plant):
    plant.control(Cascade())

def test_nothing_is_left_of_the_last_controller(plant):
    assert (plant.alarms(), plant.read("Controller.Sheds"), plant.read("Controller.Shed")) == ([], 0, False)

def test_fails_with_the_controllers_error(plant):
    plant.control(lambda frame: (30 / (frame["Sim.Time"] < 1), 66))
    plant.step(5)

@pytest.mark.plant(supervsor=True)
def test_fails_with_a_wrong_mark(plant):
    pass

@pytest.mark.plant(supervisor=True)
def test_the_supervisor_stands_aside_for_a_controller_and_acts_after_a_shed(plant):
    plant.control(Cascade())
    plant.step(10)
    assert plant.read("Supervisor.TripRisk") == 0
    plant.inject("capacity", "coolant_valve", 0.15)
    plant.step(5)
    assert (plant.read("Controller.Active"), plant.read("FIC101.SP"), plant.read("TIC101.SP")) == (True, 100, 350)
    assert plant.read("Supervisor.Action") == plant.read("Supervisor.Proposal") == ""
    plant.write("Controller.Enabled", False)
    plant.wait_for(lambda tags: tags["FIC101.SP"] < 100, within_s=5)

def test_no_supervisor_unless_asked(plant):
    assert not plant.read("Supervisor.Attached")
    assert (plant.read("Supervisor.Mode"), plant.read("Supervisor.Action"), plant.alarms()) == (0, "", [])
"""


def run_pytest(folder, *arguments):
    """Each test's failure text, or None if it passed; and all that was printed."""
    report = folder / "report.xml"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
    command += [f"--junit-xml={report}", f"--basetemp={folder / 'temporary'}", *map(str, arguments)]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    problems = {
        case.get("name"): [*case.iter("failure"), *case.iter("error")]
        for case in ElementTree.parse(report).iter("testcase")
    }
    return {name: found[0].text if found else None for name, found in problems.items()}, printed


def test_a_users_suite_and_the_manuals_first_tests_on_two_workers(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE.format(examples=str(ROOT / "examples" / "hil")))
    (tmp_path / "beside.yaml").write_text("faults: [{kind: freeze, target: AI101}]")
    manual = (ROOT / "docs" / "hil.md").read_text(encoding="utf-8")
    first = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    mistuned = first[first.index("def test_my") :].replace("300 + 6", "300 + 0").replace("test_my", "test_mistuned")
    (tmp_path / "test_first.py").write_text(first + mistuned)
    results, printed = run_pytest(tmp_path, "-n", "2", "--dist=loadfile", "--plant-modbus-port=0")
    assert len(list(tmp_path.glob("temporary/*/exotherm0/twin"))) == 2
    causes = {
        "test_mistuned_controller_holds_the_reactor": "< 352",
        "test_fails_with_a_trip": "within 40 s of plant time: Sim.Time = 40.0, Truth.CA = 0.",
        "test_fails_with_a_shed": "expect_shed=True",
        "test_fails_with_no_shed": "there was none",
        "test_fails_with_the_controllers_error": "ZeroDivisionError",
        "test_fails_with_a_wrong_mark": "Did you mean 'supervisor'?",
    }
    assert len(results) == 15
    assert {name for name, failure in results.items() if failure} == set(causes), printed
    for name, cause in causes.items():
        assert cause in results[name]
    assert re.search(r"\d s  SIS.TRIP: The plant has tripped", printed)
    assert (tmp_path / "plant-failures" / "test_suite.py_test_fails_with_a_trip.png").read_bytes()[1:4] == b"PNG"


OWN_PLANT = """
units:
  K1:
    type: stirred_tank
    volume: 2 m3
    heat_capacity: 4 kJ/(L*K)
    reactions:
      - {equation: ester -> acid, rate: 0.05 1/min * exp(5000 K * (1 / 50 °C - 1 / T)) * ester, heat: -60 kJ/mol}
    feeds: {main: {flow: 3 m3/h, temperature: 30 °C, ester: 3 mol/L}}
    jacket: {valve: TV7, supply: 15 °C, volume: 300 L, heat_transfer: 4 kW/K}
scan: 0.5 s
valves:
  TV7: {flow: 20 m3/h}
instruments:
  TT7: {measures: K1.T, unit: °C}
loops:
  TT7: {moves: TV7, setpoint: 50 °C}
trips:
  too hot: {when: K1.T > 65 °C, open: [TV7]}
"""
OWN_SUITE = """
import pytest

def test_one_valve(plant):
    plant.control(lambda frame: {"TV7": 0})
    plant.step(30)
    assert (plant.read("TT7.OP"), plant.read("Sim.Time")) == (0, 30)
    assert plant.trend("Truth.T").values[-1] > 323.15

def test_fails_with_too_many_commands(plant):
    plant.control(lambda frame: (1, 2))

@pytest.mark.plant(plant="semi-batch", start="cold")
def test_a_marked_plant_from_a_named_start(plant):
    assert plant.read("Truth.T") == pytest.approx(288.15)
"""


def test_a_users_own_plant_is_named_in_the_ini_file_and_another_in_a_mark(tmp_path):
    (tmp_path / "mine.yaml").write_text(OWN_PLANT, encoding="utf-8")
    (tmp_path / "pytest.ini").write_text("[pytest]\nplant = mine.yaml")
    (tmp_path / "test_own.py").write_text(OWN_SUITE)
    results, printed = run_pytest(tmp_path)
    assert "Return one for each of TV7" in results.pop("test_fails_with_too_many_commands")
    assert list(results.values()) == [None, None], printed
    assert len(list(tmp_path.glob("plant-failures/*.png"))) == 1


def test_it_costs_nothing_until_used_and_a_taken_port_is_named(tmp_path):
    (tmp_path / "test_idle.py").write_text(
        "import sys\n"
        "def test_idle(): assert not {'twin', 'numpy', 'asyncua'} & set(sys.modules)\n"
        "def test_used(plant): pass\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        results, printed = run_pytest(tmp_path, f"--plant-port={taken.getsockname()[1]}")
    assert results["test_idle"] is None, printed
    assert "is taken. Choose another with --plant-port" in results["test_used"]


def test_a_plant_that_cannot_start_shows_its_own_error(tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "llvmlite.py").write_text("raise ImportError('built for another\\nprocessor')")
    (tmp_path / "test_any.py").write_text(
        "import pytest\n"
        "@pytest.fixture(scope='session', autouse=True)\n"
        "def broken(): pytest.MonkeyPatch().setenv('PYTHONPATH', 'broken')\n"
        "def test_any(plant): pass\n"
    )
    results, printed = run_pytest(tmp_path)
    assert "the twin ended with code 1: ImportError: built for another processor" in results["test_any"], printed
    assert "llvmlite.py" in printed


@pytest.fixture(scope="module")
def attach(tmp_path_factory):
    with plant_in_thread(
        tmp_path_factory.mktemp("plant"), modbus={"port": 0}, controller={"lockstep_timeout_s": 30}
    ) as plant:
        yield ROOT / "examples" / "hil", "--plant-attach", f"--plant-state-dir={plant.settings.state_dir}"


@pytest.mark.parametrize("route", ["opcua", "modbus", "bridge-modbus", "bridge-opcua"])
def test_the_example_passes_by_each_route(tmp_path, attach, route):
    results, printed = run_pytest(tmp_path, *attach, f"--route={route}")
    assert list(results.values()) == [None] * 5, printed


@pytest.mark.parametrize("route", ["opcua", "bridge-modbus"])
def test_the_example_shows_why_its_controller_died(tmp_path, attach, route):
    results, printed = run_pytest(tmp_path, *attach, f"--route={route}", "--master-gain=six")
    assert len(results) == 5
    assert all("ended with code 1: ValueError: could not convert" in failure for failure in results.values()), printed


def test_a_mistuned_controller_fails_the_example(tmp_path, attach):
    results, printed = run_pytest(tmp_path, *attach, "--route=modbus", "--master-gain=1", "-x")
    assert results["test_it_takes_over_without_a_bump"] is None, printed
    assert "Obtained: 346." in results["test_it_follows_a_setpoint_change"], printed
