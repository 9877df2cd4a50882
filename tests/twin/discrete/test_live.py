"""The matrix under the real interlock, and the user's PLC in its place, through real sessions."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from tests.live import becomes, eventually, running_plant, stop
from tests.twin.discrete.batch import ELEMENTS, extended
from twin.client import PlantClient
from twin.client.controller import next_frame
from twin.errors import Refused, UserError
from twin.tags.declarations import User


async def values(client, *names):
    return [reading.value for reading in (await client.read(names)).values()]


async def messages(client):
    events = await client.event_history(datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC))
    return "\n".join(event.message for event in events)


@asynccontextmanager
async def outside_plc(plant, instructor, logic):
    async def scan():
        async with PlantClient(plant.settings, User.CONTROLLER) as client:
            answered = 0
            while frame := await next_frame(client, answered):
                answered = frame["Controller.Frame"]
                await client.write_many(logic(frame) | {"Controller.Heartbeat": answered})

    async def is_in_charge():
        return (await instructor.value("Controller.Status")).startswith("The outside")

    task = asyncio.create_task(scan())
    try:
        await eventually(is_in_charge)
        yield
    finally:
        await stop(task)


def healthy(frame):
    return {f"SafetyPLC.{name}": True for name in ELEMENTS}


async def test_the_interlock_votes_and_every_bypass_latch_and_reset_is_on_record(tmp_path):
    async with running_plant(tmp_path, plant="semi-batch") as plant:
        instructor, operator = await plant.client(), await plant.client(User.OPERATOR)
        await operator.call("SIS.Bypass", "high level", 0.25, "the switch is being tested")
        for tag, value in (("LSHH103.PV", 1), ("TT104A.PV", 90)):
            await instructor.call("Force.Set", tag, value)
        await instructor.step(10)
        assert await values(operator, "SIS.Tripped", "HighLevel.BypassLeft") == [False, 5]
        assert {alarm.alarm for alarm in await operator.alarms()} >= {"HighLevel.BYPASS"}
        await instructor.call("Sim.Inject", "{kind: broken_wire, target: TT104B}")
        await instructor.step(10)
        assert await values(operator, "SIS.FirstOut", "HighLevel.Tripped", "TT104B.mA") == ["high temperature", 1, 0]
        with pytest.raises(Refused, match="cause stands: high temperature, high level"):
            await operator.call("SIS.Reset")
        await instructor.call("Sim.ClearFault", "TT104B", "")
        await instructor.step(1)
        await operator.call("SIS.Reset")
        assert await values(operator, "feed_valve.Tripped", "XV101.Tripped") == [False, True]
        record = await messages(operator)
        for words in (
            "the switch is being tested",
            "high level is armed again",
            "'high level' has tripped: close XV101",
        ):
            assert words in record
    async with running_plant(tmp_path, plant="semi-batch") as plant:
        assert await values(await plant.client(), "HighLevel.Tripped", "HighTemperature.Tripped") == [True, False]


async def test_the_users_plc_trips_from_a_cold_start_and_our_interlock_only_witnesses(tmp_path):
    since = []

    def slow_level_trip(frame):
        if frame["SafetyPLC.Reset"] and frame["LSHH103.Contact"]:
            since.clear()
        since.extend([frame["Sim.Time"]] * (not since and not frame["LSHH103.Contact"]))
        return (
            healthy(frame)
            | {"SafetyPLC.XV102": not since or frame["Sim.Time"] < since[0] + 7}
            | {f"SafetyPLC.{name}": not since or frame["Sim.Time"] < since[0] + 5 for name in ("XV101", "P101")}
        )

    extended(tmp_path, switches={"LSHH103": {"when": "R101.level > 2 %"}}, starts={"hot": {"R101.volume": "0 L"}})
    async with running_plant(
        tmp_path, plant=str(tmp_path / "mine.yaml"), controller={"safety_system": "outside"}
    ) as plant:
        instructor = await plant.client()
        await instructor.call("Sim.Load", "start: empty")
        await instructor.step(1)
        assert await values(instructor, "SIS.FirstOut", "XV102.Tripped") == ["the outside safety PLC", True]
        async with outside_plc(plant, instructor, slow_level_trip):
            await instructor.step(1)
            assert await values(instructor, "SIS.Tripped", "Controller.Active") == [False, False]
            await instructor.write("XV102.CMD", 1)
            await instructor.step(40)
            crossed, acted, safe = await values(
                instructor, *(f"Truth.HighLevel_{item}At" for item in ("Crossed", "Acted", "Safe"))
            )
            assert (acted - crossed, safe - acted) == (7, 6)
            assert await values(instructor, "HighLevel.Active", "HighLevel.Tripped", "XV102.ZSC") == [True, False, True]
            assert "had tripped 7 s after its true limit" in await messages(instructor)
            assert "true limit" not in await messages(await plant.client(User.OPERATOR))
            await instructor.call("SIS.Reset")
            await instructor.step(2)
            assert await instructor.value("XV102.Tripped"), "their logic ignores a reset while the cause stands"
            await instructor.call("Force.Set", "LSHH103.PV", 0)
            await instructor.call("SIS.Reset")
            await instructor.step(2)
            assert await values(instructor, "SIS.Tripped", "XV102.ZSC") == [False, True]


@pytest.mark.parametrize(
    ("on_lost", "at_once", "on_demand"),
    [(None, "the outside controller was lost", None), ("hold", "", ""), ("hand_over", "", "emergency stop")],
)
async def test_a_lost_safety_plc_leads_to_what_the_user_chose(tmp_path, on_lost, at_once, on_demand):
    controller = {"safety_system": "outside"} | ({"on_lost": on_lost} if on_lost else {})
    async with running_plant(tmp_path, plant="semi-batch", controller=controller) as plant:
        instructor = await plant.client()
        async with outside_plc(plant, instructor, healthy):
            await instructor.step(2)
            await instructor.call("Sim.Load", "seed: 2")
            await instructor.step(2)
            assert await values(instructor, "SIS.Tripped", "SafetyPLC.Active", "FIC101.MODE") == [False, True, 1]
        await becomes(instructor, "Controller.Shed", True)
        await instructor.step(5)
        assert await values(instructor, "SIS.FirstOut", "XV101.ZSC") == [at_once, bool(at_once)]
        await instructor.write("HS100.CMD", 1)
        await instructor.step(2)
        assert await instructor.value("SIS.FirstOut") == (at_once if on_demand is None else on_demand)
        async with outside_plc(plant, instructor, healthy):
            await instructor.step(1)
            assert await values(instructor, "SafetyPLC.Active", "SIS.Tripped") == [True, on_lost != "hold"]
            await instructor.call("SIS.Reset")
            assert await values(instructor, "SIS.Tripped", "Controller.Shed") == [False, False]


@pytest.mark.parametrize(("on_lost", "output", "first_out"), [("hold", 60, ""), ("fail", 0, "the outside controller")])
async def test_a_lost_regulating_controller_can_hold_or_fail_too(tmp_path, on_lost, output, first_out):
    async with running_plant(tmp_path, controller={"on_lost": on_lost, "balance_s": 0}) as plant:
        instructor = await plant.client()
        async with outside_plc(plant, instructor, lambda frame: {"Controller.FeedValve": 60}):
            await instructor.step(0.5)
        await becomes(instructor, "Controller.Shed", True)
        await instructor.step(1)
        assert await values(instructor, "FIC101.OP", "FIC101.MODE", "Controller.Active") == [output, 0, False]
        assert (await instructor.value("SIS.FirstOut")).startswith(first_out)
        if on_lost == "hold":
            async with outside_plc(plant, instructor, lambda frame: {"Controller.FeedValve": 55}):
                await instructor.step(0.5)
                assert await values(instructor, "FIC101.OP", "Controller.Active") == [55, True]


async def test_a_plant_with_one_latch_refuses_a_safety_plc(tmp_path):
    with pytest.raises(UserError, match=r"controller\.safety_system: .* Give it `transmitters`"):
        async with running_plant(tmp_path, controller={"safety_system": "outside"}):
            pass
