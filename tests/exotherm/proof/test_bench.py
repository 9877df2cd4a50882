"""The checks have teeth: against a real twin, they find each mistake in a PLC that is reached over Modbus."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from exotherm.bridge.mapping import load_map
from exotherm.bridge.process import Bridge
from exotherm.proof import report
from exotherm.proof.bench import Bench
from exotherm.proof.checks import checks
from exotherm.proof.matrix import matrix_of
from exotherm.proof.session import run_checks
from tests.exotherm.proof.mistakes import EXAMPLE, MISTAKES, source_with
from tests.influxd import free_port
from tests.live import becomes, eventually, plant_in_thread, running_plant, stop
from twin.client import PlantClient
from twin.config.settings import bundled_plant
from twin.errors import Refused, UserError
from twin.tags.declarations import User


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant"), plant="semi-batch") as plant:
        yield plant.settings


@pytest.fixture
def outside(settings, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)

    @asynccontextmanager
    async def bench_for(source):
        standin, program = {"__name__": "standin"}, {}
        exec((EXAMPLE / "standin_plc.py").read_text(encoding="utf-8"), standin)
        exec(source, program)
        port = free_port()
        plan = load_map(EXAMPLE / "io-list.csv", settings.plant.table, f"modbus://127.0.0.1:{port}")
        async with PlantClient(settings, User.INSTRUCTOR) as client:
            bench = Bench(client, matrix_of(settings.plant), outside=True)
            await bench.begin()
            bench.plc = asyncio.create_task(standin["serve"](program["Program"](), port))
            await asyncio.sleep(0.02)
            bridge = asyncio.create_task(Bridge(plan, settings).run())
            try:
                await eventually(lambda: client.value("Controller.Response"))
                yield bench
            finally:
                await stop(bridge)
                await stop(bench.plc)

    return bench_for


def checks_of(bench, cause):
    return [check for check in checks(bench.matrix) if check.cause.name == cause]


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_a_mistake_is_caught(outside, mistake):
    async with outside(source_with(mistake)) as bench:
        for check in checks_of(bench, MISTAKES[mistake][0]):
            if (await bench.run(check)).outcome == "failed":
                return
    pytest.fail("every check passed")


async def test_the_reports_name_the_cell_and_draw_the_failure(outside, tmp_path):
    async with outside(source_with("a slow timer").replace("stopped or full\n", "stopped\n")) as bench:
        report.write_files(await run_checks(bench, checks_of(bench, "high level")[:2]), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    row = summary["matrix"]["high level"]
    assert (summary["passed"], summary["failed"]) == (1, 1)
    assert row["XV102"] == {"action": "close", "outcome": "failed", "response_s": None}
    assert row["XV101"] == {"action": "close", "outcome": "failed", "response_s": 4}
    assert row["feed_valve"] == {"action": "", "outcome": "passed", "response_s": None}
    assert summary["matrix"]["high pressure"]["XV101"]["outcome"] == "untested"
    (failure,) = ElementTree.parse(tmp_path / "junit.xml").iter("failure")
    assert "XV101, P101 tripped 0.5 s later than allowed" in failure.get("message")
    assert "XV102 did not trip" in failure.get("message")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<svg") == 1


async def test_in_real_time_a_plant_that_lags_the_clock_gives_no_verdict(outside, monkeypatch):
    async with outside((EXAMPLE / "logic.py").read_text(encoding="utf-8")) as bench:
        bench.real_time, seconds = True, itertools.count()
        monkeypatch.setattr("exotherm.proof.bench.time", SimpleNamespace(monotonic=lambda: next(seconds)))
        with pytest.raises(UserError, match="keeps falling behind the clock"):
            await bench.run(checks_of(bench, "emergency stop")[0])


async def test_a_lost_plc_does_not_pass_for_a_trip(outside):
    async with outside((EXAMPLE / "logic.py").read_text(encoding="utf-8")) as bench:
        await stop(bench.plc)
        await becomes(bench.client, "Controller.Sheds", 1)
        with pytest.raises(UserError, match=r"cannot go on.*lost"):
            await bench.run(checks_of(bench, "emergency stop")[1])


async def test_limits_on_true_values_and_rates_are_proved_and_a_moved_one_is_caught(tmp_path):
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        with pytest.raises(Refused, match="proof_test"):
            await client.call("Sim.Simulate", '{"watched1": 300}')
        outcomes = []
        for specified in (plant.settings.plant, bundled_plant(trip={"rate_k_min": 19})):
            bench = Bench(client, matrix_of(specified), outside=False)
            await bench.begin()
            outcomes.append({r.check.name: r.outcome for r in (await run_checks(bench, checks(bench.matrix))).results})
        for text in ("[]", '{"watched1": NaN}', '{"watched1": "failed"}', '{"TIC102.OP": 1}', "{"):
            with pytest.raises(UserError):
                await client.call("Sim.Simulate", text)
    assert set(outcomes[0].values()) == {"passed"}
    assert outcomes[1]["high rate of temperature rise: rate(R101.T) at 19.19 K/min, just past its limit"] == "failed"


OTHER_TRIPS = """
extends: semi-batch
transmitters:
  LT9: {measures: R101.level, redundancy: 5}
  TT8: {measures: R101.Tj, unit: °F, range: [32, 300]}
trips:
  <b>low</b> level: {when: LT9.PV < 10 %, vote: 3oo5, on_bad: ignore, latch: false, stop: [A101]}
  jacket: {when: rate(TT8.PV) > 30 K/min or TT8.PV > 200 °F or R101.Tj < 5 °C, delay: 30 s, close: [XV102]}
"""


async def test_another_matrix_with_five_voters_alternatives_and_the_rate_of_a_transmitter(tmp_path):
    (tmp_path / "other.yaml").write_text(OTHER_TRIPS, encoding="utf-8")
    async with running_plant(tmp_path, plant=str(tmp_path / "other.yaml")) as plant:
        bench = Bench(await plant.client(), matrix_of(plant.settings.plant), outside=False)
        await bench.begin()
        proof = await run_checks(bench, checks_of(bench, "<b>low</b> level") + checks_of(bench, "jacket"))
    assert [f"{result.check.name}: {result.message}" for result in proof.results if result.outcome != "passed"] == []
    assert all(result.demand == "must trip" for result in proof.results if "just past" in result.check.title)
    report.write_files(proof, tmp_path)
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
