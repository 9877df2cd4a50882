"""Every panel's query, on a real InfluxDB that a live twin of the whole train has filled during a faulted run."""

import asyncio
import json
import time

import pytest

from exotherm.dashboards.files import GRAFANA
from tests.influxd import Influxd
from tests.live import becomes, eventually, running_plant
from twin.tags.declarations import Kind, User

BOARDS = {file.stem: json.loads(file.read_text()) for file in GRAFANA.glob("dashboards/*.json")}
PANELS = {(name, p["title"]): p for name, board in BOARDS.items() for p in board["panels"] if p["type"] != "row"}


async def faulted_run(folder, influxd):
    """The test publishes the supervisor's tags itself, so that each has a value to look for."""
    async with running_plant(folder, plant={"train": {}}, history={"influx": {"url": influxd.url}}) as plant:
        instructor, supervisor = await plant.client(), await plant.client(User.SUPERVISOR)
        owned = [tag for tag in supervisor.table.tags.values() if tag.writers == {User.SUPERVISOR}]
        await supervisor.write_many({tag.name: 7 for tag in owned if tag.kind in (Kind.ANALOG, Kind.COUNT)})
        for text in ("first", "second"):
            proposal = {"id": text, "setpoints": {"FIC101.SP": 60}, "reason": "fouling", "expires_s": 600}
            texts = {tag.name: json.dumps(proposal) for tag in owned if tag.kind == Kind.TEXT}
            await supervisor.write_many(texts)
            await instructor.step(1)
        await instructor.write("FIC101.SP", 99)
        await instructor.call("Sim.Inject", "{kind: fail, target: TI103}")
        await instructor.step(1)
        await instructor.call("Sim.Inject", "{kind: capacity, target: coolant_valve, size: 0.15}")
        await instructor.step(60)
        await becomes(instructor, "SIS.Tripped", True)
        await instructor.acknowledge("SIS.TRIP", "seen")
        await eventually(lambda: influxd.query('SELECT "comment" FROM "events"'))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder, start_ms = tmp_path_factory.mktemp("faulted"), int(time.time() * 1000)
    with Influxd(folder) as influxd:
        influxd.query("CREATE DATABASE exotherm")
        asyncio.run(faulted_run(folder, influxd))
        within = f"time >= {start_ms}ms and time <= {int(time.time() * 1000) + 1}ms"

        def rows(target, interval="1ms"):
            return influxd.query(target["query"].replace("$timeFilter", within).replace("$__interval", interval))

        yield rows


def column(rows, board, title, name, target=0):
    panel = PANELS[board, title]
    return [row[name] for row in rows(panel["targets"][target], panel.get("interval", "1ms"))]


def test_every_query_fills_each_of_its_columns(rows):
    for name, panel in PANELS.items():
        for target in panel["targets"]:
            found = rows(target, panel.get("interval", "100ms"))
            assert found, name
            for key in found[0].keys() - {"refusal"}:
                assert any(row[key] is not None for row in found), (name, key)


def test_process_shows_the_write_and_a_gap_where_a_sensor_is_bad(rows):
    setpoints = column(rows, "process", "FIC101 PV and SP", "FIC101.SP", target=1)
    assert (setpoints[0], setpoints[-1]) == (100, 99)
    assert column(rows, "process", "TIC102 OP", "TIC102.OP")[-1] == 100
    supply = column(rows, "process", "Coolant supply temperature", "TI103.PV")
    assert (supply[0], supply[-1]) == (pytest.approx(290, abs=1), None)


def test_annotations_mark_the_faults_the_trip_and_the_setpoint_write(rows):
    marks = {mark["name"]: rows(mark["target"]) for mark in BOARDS["process"]["annotations"]["list"]}
    assert {name: len(found) for name, found in marks.items()} == {"Faults": 2, "Trips": 1, "Setpoint writes": 1}
    assert "FIC101.SP" in marks["Setpoint writes"][0]["message"]


def test_safety_shows_the_trip_and_its_alarms(rows):
    assert column(rows, "safety", "Tripped", "SIS.Tripped") == [1]
    assert column(rows, "safety", "First-outs", "text") == ["high rate of temperature rise"]
    assert max(column(rows, "safety", "True against measured temperature", "Truth.T")) > 351
    timeline = rows(PANELS["safety", "Alarm timeline"]["targets"][0])
    assert list(dict.fromkeys(row["max"] for row in timeline if row["name"] == "Alarms.SIS.TRIP")) == [5, 4]
    calls = column(rows, "safety", "Alarm log", "new").count("unacknowledged")
    assert 2 <= sum(column(rows, "safety", "Alarm rate", "sum")) == calls <= 10


def test_supervisor_shows_what_was_published(rows):
    for title in ("Diagnosis", "Proposal", "Action", "Verdict"):
        assert [json.loads(text)["id"] for text in column(rows, "supervisor", title, "text")] == ["second", "first"]
    queries = [target for (board, _), panel in PANELS.items() if board == "supervisor" for target in panel["targets"]]
    for tag in ("Supervisor.EnergyResidual", "Supervisor.ModelLatency", "Supervisor.ModelSpend"):
        (target,) = (target for target in queries if f'"{tag}"' in target["query"])
        assert rows(target)[-1][tag] == 7
