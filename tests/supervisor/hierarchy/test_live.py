"""The train behind its server, with a real supervisor and a scripted model."""

import asyncio
import json

import pytest
import pytest_asyncio
from click.testing import CliRunner

from exotherm.cli import main
from tests.live import eventually, make_settings
from tests.model_server import ModelServer, calls, says
from tests.supervised import control_room
from twin.client import PlantClient
from twin.errors import Refused

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def room(tmp_path_factory):
    with ModelServer() as server:
        async with control_room(
            tmp_path_factory.mktemp("train"), plant_changes={"train": {}}, **server.settings()
        ) as room:
            room.server = server
            yield room


async def command(room, *words):
    where = ["--state-dir", str(room.settings.state_dir), "--port", str(room.plant.port)]
    return (await asyncio.to_thread(CliRunner().invoke, main, [*words, *where], catch_exceptions=False)).output


async def test_a_client_that_was_told_nothing_of_the_train_finds_its_tags_faults_and_alarms(room):
    await room.new_run("advisory", {"kind": "fail", "target": "LIC302"})
    async with PlantClient(make_settings(room.settings.state_dir, port=room.plant.port)) as viewer:
        assert await viewer.value("C301.Energy") == pytest.approx(191.7, rel=0.02)
        assert await viewer.value("LIC302.PV") is None
        assert [alarm.alarm for alarm in await viewer.alarms() if alarm.active] == ["LIC302.BAD"]
        with pytest.raises(Refused, match="may not read"):
            await viewer.value("Truth.Purity")
    assert "C301.Purity" in await command(room, "tags", "C301")


async def test_a_goal_in_words_becomes_targets_that_the_workers_follow_until_the_operator_acts(room):
    await room.new_run("auto")
    room.server.play(calls("submit", save_energy_percent=10), says("Purity is traded for steam."))
    output = await command(room, "coordinate", "use 10 % less energy and hold production", "--workers", "learned")
    assert "The goal can be met" in output
    assert "They are written." in output
    assert output.endswith("Purity is traded for steam.\n")
    assert "in_charge" in json.dumps(room.server.requests[0]["messages"])
    await room.instructor.step(65)
    writers = {record["source"] for record in room.audit("write")}
    assert writers >= {"coordinator", "reactor worker", "preheater worker"}
    assert await room("AIC301.SP") == pytest.approx(98.15, abs=0.4)
    for _ in range(10):
        await room.instructor.step(1)
        # The column needs hours to follow. The workers' trims are no departure from the targets.
        assert (await room("Supervisor.Status")).startswith("Auto: the B in the bottoms is 1.0")
    assert "in charge: learned policy" in await command(room, "coordinate")
    await room.operator.write("FIC101.SP", 99)
    await room.instructor.step(10)
    assert [await room(tag) for tag in ("AIC301.SP", "AIC302.SP", "TIC201.SP")] == pytest.approx([99, 1, 363])
    assert "learned policy" not in await command(room, "coordinate")


async def test_the_same_goal_as_flags_needs_no_model_and_waits_for_approval(room):
    await room.new_run("supervised")
    room.server.play()
    result = json.loads(await command(room, "coordinate", "--save-energy", "10 %", "--json"))
    await room.instructor.step(2)
    assert (result["result"], await room("AIC301.SP")) == ("waiting for approval", pytest.approx(99))
    await room.operator.call("Supervisor.Approve", result["id"])
    await eventually(lambda: room.audit("write"))
    await room.instructor.step(3)
    assert await room("AIC302.SP") == result["targets"]["AIC302.SP"] > 1.5
    assert "AIC301.SP = 99," in await command(room, "coordinate", "--cancel")
    assert not room.server.requests


async def test_a_viewer_may_only_try_a_goal_and_a_failed_model_sets_none(room):
    await room.new_run("auto")
    assert "viewer may not" in await command(room, "coordinate", "--save-energy", "5", "--user", "viewer")
    assert "not proposed" in await command(room, "coordinate", "--save-energy", "5", "--dry-run", "--user", "viewer")
    room.server.play(calls("submit", objection="That is about lunch."))
    assert "found no goal for the train in that: That is about lunch." in await command(room, "coordinate", "pizza")
    room.server.play()
    assert "Give it as flags instead" in await command(room, "coordinate", "save steam")
    assert not room.audit("write")
