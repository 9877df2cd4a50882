"""An outside controller and forces, through real sessions."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from examples.hil.cascade import Cascade
from tests.live import becomes, plant_in_thread, stop
from twin.client import PlantClient
from twin.client.controller import next_frame, run_controller
from twin.errors import Refusal, Refused
from twin.tags.declarations import User

MODES = ["TIC101.MODE", "TIC102.MODE", "FIC101.MODE"]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant"), controller={"lockstep_timeout_s": 3}) as plant:
        yield plant.settings


@pytest.fixture
async def instructor(settings):
    async with PlantClient(settings, User.INSTRUCTOR) as client:
        await client.write_many({"Sim.Speed": 0, "Supervisor.Mode": 0})
        await client.call("Sim.Load", "seed: 1")
        yield client


@pytest.fixture
async def controller(settings, instructor):
    async with PlantClient(settings, User.CONTROLLER) as client:
        yield client


@asynccontextmanager
async def running(work, instructor):
    task = asyncio.create_task(work)
    try:
        await becomes(instructor, "Controller.Active", True)
        yield
    finally:
        await stop(task)


async def values(client, *names):
    return [reading.value for reading in (await client.read(names)).values()]


async def by_tags(client, control):
    """As a PLC with no method calls does it: a subscription in, and writes out."""
    frame = {}
    async with client.subscribe(interval_s=0) as changes:
        async for changed in changes:
            frame |= {name: reading.value for name, reading in changed.items()}
            if "Controller.Frame" in changed:
                commands = dict(zip(("Controller.CoolantValve", "Controller.FeedValve"), control(frame), strict=True))
                await client.write_many(commands | {"Controller.Heartbeat": frame["Controller.Frame"]})


async def test_lockstep_repeats_bit_for_bit_by_methods_and_by_tags_however_slow_the_controller(instructor, controller):
    async def dawdling(client, control):
        while frame := await next_frame(client):
            await asyncio.sleep(0.004)
            await client.call("Controller.Exchange", *control(frame), frame["Controller.Frame"])

    ends = []
    for route in (run_controller, by_tags, dawdling):
        await instructor.call("Sim.Load", "seed: 1")
        async with running(route(controller, Cascade()), instructor):
            await instructor.write("TIC101.SP", 351)
            await instructor.step(4)
            ends.append(await values(instructor, "Truth.T", "TIC102.OP", "Controller.Delay", "Controller.Active"))
    assert ends[0] == ends[1] == ends[2]
    assert ends[0][2:] == [0.1, True]


async def test_a_step_at_take_over_is_ramped_out_and_a_valve_with_no_command_stays(instructor, controller):
    coolant, feed = await values(controller, "Controller.CoolantValve", "Controller.FeedValve")
    assert [coolant, feed] == await values(controller, "TIC102.OP", "FIC101.OP")
    applied = []
    for _ in range(22):
        heartbeat = await controller.value("Controller.Frame")
        await controller.write_many({"Controller.CoolantValve": 50, "Controller.Heartbeat": heartbeat})
        stepping = asyncio.create_task(instructor.step(0.1))
        frame = await next_frame(controller, heartbeat)
        await controller.write("Controller.Heartbeat", frame["Controller.Frame"])
        await stepping
        applied.append(await controller.value("TIC102.OP"))
    assert applied == pytest.approx([50 + (coolant - 50) * max(1 - scan / 20, 0) for scan in range(22)])
    assert await values(controller, "FIC101.OP", *MODES) == [feed, 0, 0, 0]


@pytest.mark.parametrize("speed", [1, 100])
async def test_a_heartbeat_that_stands_still_sheds_and_the_controller_can_come_back(instructor, controller, speed):
    sheds, frame = await values(instructor, "Controller.Sheds", "Controller.Frame")
    await controller.write("Controller.Heartbeat", frame)
    await instructor.write("Sim.Speed", speed)
    while await instructor.value("Controller.Active"):
        await controller.write("Controller.Heartbeat", frame)
        await asyncio.sleep(0.05)
    await instructor.write("Sim.Speed", 0)
    assert await values(instructor, "Controller.Sheds", "SIS.Tripped", *MODES) == [sheds + 1, False, 1, 2, 1]
    assert "answered no frame" in await instructor.value("Controller.Status")
    assert "Controller.LOST" in [alarm.alarm for alarm in await instructor.alarms()]
    async with running(run_controller(controller, Cascade()), instructor):
        assert not await instructor.value("Controller.Shed")


async def test_in_real_time_the_delay_of_a_late_controller_is_published(instructor, controller):
    frame = await controller.value("Controller.Frame")
    await controller.write("Controller.Heartbeat", frame)
    async with instructor.subscribe(["Controller.Delay", "Sim.Time"], 0, queue_size=100) as changes:
        await instructor.write("Sim.Speed", 1)
        seen = {}
        while seen.get("Sim.Time", 0) < 0.3:
            seen |= {name: reading.value for name, reading in (await anext(changes)).items()}
        await instructor.write("Sim.Speed", 0)
    assert seen["Controller.Delay"] == pytest.approx(seen["Sim.Time"])


async def test_a_trip_takes_the_valves_and_only_a_start_up_gives_them_back(instructor, controller):
    async with running(run_controller(controller, lambda frame: (30, 70)), instructor):
        sheds = await instructor.value("Controller.Sheds")
        await instructor.call("SIS.Trip")
        await instructor.step(0.1)
        assert await values(instructor, "Controller.Active", "TIC102.OP", "FIC101.OP") == [False, 100, 0]
        await instructor.call("SIS.Reset")
        await instructor.step(1)
        assert await values(instructor, "Controller.Active", "FIC101.OP", "Controller.Sheds") == [False, 0, sheds]
        assert "Startup.Begin" in await instructor.value("Controller.Status")
        await instructor.call("Startup.Begin")
        await instructor.step(2.5)
        assert await values(instructor, "Controller.Active", "FIC101.OP") == [True, 70]


async def test_nobody_else_moves_the_valves_until_the_operator_takes_them_back(settings, instructor, controller):
    await instructor.write("Supervisor.Mode", 2)
    async with (
        running(run_controller(controller, Cascade()), instructor),
        PlantClient(settings, User.CONTROLLER) as second,
        PlantClient(settings, User.SUPERVISOR) as supervisor,
        PlantClient(settings, User.OPERATOR) as operator,
    ):
        for client, tag, value in (
            (second, "Controller.CoolantValve", 0),
            (supervisor, "FIC101.SP", 20),
            (operator, "TIC102.OP", 10),
            (operator, "TIC101.MODE", 1),
        ):
            with pytest.raises(Refused, match="outside controller"):
                await client.write(tag, value)
        sheds = await operator.value("Controller.Sheds")
        await operator.write("Controller.Enabled", False)
        assert await values(operator, "Controller.Active", "Controller.Sheds", *MODES) == [False, sheds, 1, 2, 1]
        await instructor.step(1)
        assert not await operator.value("Controller.Active")


async def test_heartbeats_count_only_with_valid_commands_and_a_real_frame(instructor, controller):
    frame = await controller.value("Controller.Frame")
    await controller.write("Controller.Heartbeat", frame + 500)
    assert "must echo" in await controller.value("Controller.Status")
    with pytest.raises(Refused) as refused:
        await controller.write_many({"Controller.FeedValve": 100.5, "Controller.Heartbeat": frame})
    assert refused.value.refusal == Refusal.OUT_OF_RANGE
    assert not await controller.value("Controller.Active")
    assert "cannot be 100.5" in await controller.value("Controller.Status")
    await controller.write_many({"Controller.FeedValve": 60, "Controller.Heartbeat": frame})
    assert await controller.value("Controller.Active")


async def test_a_session_that_ends_sheds_at_once(settings, instructor):
    async with PlantClient(settings, User.CONTROLLER) as leaving:
        await leaving.write("Controller.Heartbeat", await leaving.value("Controller.Frame"))
    assert await values(instructor, "Controller.Active", "Controller.Shed") == [False, True]


async def test_a_force_is_shown_to_everyone_audited_and_beats_the_controller(settings, instructor, controller):
    began = datetime.now(UTC)
    async with running(run_controller(controller, Cascade()), instructor), PlantClient(settings) as viewer:
        await instructor.call("Force.Set", "tic101.pv", 349.5)
        await instructor.call("Force.Set", "FIC101.OP", 60)
        await instructor.step(1)
        readings = (await viewer.read(["TIC101.PV", "FIC101.OP"])).values()
        assert [(r.value, r.status) for r in readings] == [(349.5, "GoodLocalOverride"), (60, "GoodLocalOverride")]
        assert await viewer.value("Force.List") == "TIC101.PV = 349.5, FIC101.OP = 60"
        assert "Force.ON" in [alarm.alarm for alarm in await viewer.alarms() if alarm.active]
        await instructor.call("Force.ReleaseAll")
        assert {reading.status for reading in (await viewer.read(["TIC101.PV", "FIC101.OP"])).values()} == {"Good"}
        assert "Forced: TIC101.PV = 349.5." in [event.message for event in await viewer.event_history(began)]
    events = await instructor.event_history(began)
    assert ("instructor", ["FIC101.OP", 60]) in [(e.user, e.new) for e in events if e.source == "Force.Set"]
    assert not [event for event in events if event.user == "controller"]


async def controlled(settings, instructor, control, seconds, then=None):
    """The controller has the valves for so long, and its session ends."""
    async with PlantClient(settings, User.CONTROLLER) as client, running(run_controller(client, control), instructor):
        await instructor.step(seconds)
        return await then() if then else None


@pytest.mark.parametrize("ending", ["death", "switched off", "restore"])
@pytest.mark.parametrize("coolant", [30, 100])
async def test_a_feed_that_the_controller_shut_stays_shut_until_a_start_up(settings, instructor, ending, coolant):
    then = {
        "switched off": lambda: instructor.write("Controller.Enabled", False),
        "restore": lambda: instructor.call("Sim.Snapshot"),
    }
    if snapshot := await controlled(settings, instructor, lambda frame: (coolant, 0), 3, then.get(ending)):
        await instructor.call("Sim.Restore", snapshot)
    await instructor.step(10)
    assert await values(instructor, "FIC101.OP", "Controller.Active", "SIS.Tripped") == [0, False, False]
    assert (await instructor.value("TIC102.OP") == 100) == (coolant == 100)
    assert "stay" in await instructor.value("Controller.Status")
    await instructor.call("Startup.Begin")
    await instructor.step(10)
    assert await instructor.value("FIC101.OP") > 0.5


async def test_a_last_command_to_shut_counts_though_no_scan_applied_it(settings, instructor):
    async with PlantClient(settings, User.CONTROLLER) as leaving:
        frame = await leaving.value("Controller.Frame")
        await leaving.write_many({"Controller.FeedValve": 0, "Controller.Heartbeat": frame})
    await instructor.step(5)
    assert await instructor.value("FIC101.OP") == 0


async def test_a_feed_that_the_controller_throttled_stays_throttled(settings, instructor):
    await controlled(settings, instructor, lambda frame: (30, 20), 3)
    await instructor.step(30)
    assert await values(instructor, "FIC101.SP", "FIC101.TARGET") == [30, 30]
    assert await instructor.value("FIC101.PV") == pytest.approx(30, abs=2)


async def test_a_controller_that_is_still_there_takes_a_restored_plant_back_with_its_feed_shut(instructor, controller):
    async with running(run_controller(controller, lambda frame: (100, 0)), instructor):
        await instructor.step(3)
        await instructor.call("Sim.Restore", await instructor.call("Sim.Snapshot"))
        await instructor.step(1)
        assert await values(instructor, "Controller.Active", "FIC101.OP") == [True, 0]


async def test_a_heartbeat_that_stands_still_does_not_take_over_when_the_frames_come_round(
    instructor, controller, monkeypatch
):
    monkeypatch.setattr("twin.live.links.controller.LAST_FRAME", 40)
    await instructor.step(2)
    stale = (await controller.value("Controller.Frame") + 10) % 40 + 1
    for _ in range(9):
        for _ in range(2):
            await controller.write_many({"Controller.FeedValve": 100, "Controller.Heartbeat": stale})
        assert not await controller.value("Controller.Active")
        await instructor.step(0.5)


async def test_a_new_run_shows_nothing_of_the_last(settings, instructor):
    async def seen():
        readings = await instructor.read()
        varying = ("Sim.", "History.", "Controller.Frame")
        return {name: reading.value for name, reading in readings.items() if not name.startswith(varying)}

    await instructor.step(0)
    clean = await seen()
    await controlled(settings, instructor, lambda frame: (30, 0), 1)
    await instructor.call("Force.Set", "TI103.PV", 290)
    async with PlantClient(settings, User.SUPERVISOR) as supervisor:
        said = {"ShutdownAdvised": True, "Diagnosis": "fouling", "Status": "Busy.", "TripRisk": 50.0}
        await supervisor.write_many({f"Supervisor.{name}": value for name, value in said.items()})
    assert {alarm.alarm for alarm in await instructor.alarms()} >= {"Controller.LOST", "Force.ON", "Supervisor.STOP"}
    await instructor.call("Sim.Load", "seed: 1")
    await instructor.step(0)
    assert await instructor.alarms() == []
    assert await seen() == clean
