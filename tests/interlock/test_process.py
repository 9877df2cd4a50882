import asyncio
import json
import struct
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest
from asyncua import ua

from interlock.process import serve
from tests.live import becomes, eventually, make_settings, running_plant, spawned, stop
from tests.simulated import HIGH_TEMPERATURE, TABLE
from tests.twin.opcua.raw import node, session
from twin.client import PlantClient
from twin.errors import Refused
from twin.tags.declarations import Cause, User
from twin.tags.methods import truth_frame


async def trip_time_s(instructor):
    return json.loads(await instructor.call("Sim.Snapshot"))["simulation"]["state"]["trip_time_s"]


async def test_freezing_or_killing_it_trips_the_plant_and_the_latch_outlives_every_process(tmp_path):
    start = datetime.now(UTC)
    with spawned("interlock", tmp_path, passwords={"interlock": "x"}) as interlock:
        with spawned("twin", tmp_path, speed=1, passwords={"interlock": "x"}) as twin:
            async with PlantClient(make_settings(tmp_path), User.INSTRUCTOR) as instructor:
                await becomes(instructor, "Sim.Started", True, 60)
                both = psutil.Process(twin.pid), psutil.Process(interlock.pid)
                for process in both:
                    process.suspend()
                await asyncio.sleep(1.8)
                for process in both:
                    process.resume()
                await instructor.step(1)
                assert not await instructor.value("SIS.Tripped"), "a sleeping laptop must not trip"

                both[1].suspend()
                frozen_s = await instructor.value("Sim.Time")
                await becomes(instructor, "SIS.FirstOut", TABLE.causes[Cause.HEARTBEAT_LOST])
                assert await trip_time_s(instructor) - frozen_s <= 2
                with pytest.raises(Refused, match="heartbeat"):
                    await instructor.call("SIS.Reset")
                both[1].resume()
                await becomes(instructor, "SIS.Permissive", True)
                assert await instructor.value("SIS.Tripped")
                await instructor.write("TIC101.KC", 5.5)
                written_s = await instructor.value("Sim.Time")

                async def a_second_has_passed():
                    return await instructor.value("Sim.Time") > written_s + 1.05

                await eventually(a_second_has_passed)
        # That was kill -9. The interlock finds its way back to the next twin by itself.
        async with running_plant(tmp_path, interlock=False, restarted=True, passwords={"interlock": "x"}) as plant:
            instructor = await plant.client()
            await becomes(instructor, "SIS.Permissive", True)
            assert (await instructor.value("SIS.Tripped"), await instructor.value("TIC101.KC")) == (True, 5.5)
            assert "TIC101.KC" in [event.source for event in await instructor.event_history(start)]
            await instructor.call("SIS.Reset")
            interlock.kill()
            await becomes(instructor, "SIS.FirstOut", TABLE.causes[Cause.HEARTBEAT_LOST])


async def test_in_real_time_the_outputs_go_safe_within_two_scans_of_the_crossing(tmp_path):
    async with running_plant(tmp_path, plant={"trip": {"temperature_k": 350.2}}) as plant:
        instructor = await plant.client()
        await instructor.call("Sim.Inject", "{kind: change, target: feed_temperature, size: 15}")
        async with instructor.subscribe(["Sim.Time", "Truth.T", "FIC101.OP"], queue_size=100) as changes:
            await instructor.write("Sim.Speed", 1)
            scans = {}
            async for changed in changes:
                for name, reading in changed.items():
                    scans.setdefault(reading.timestamp, {})[name] = reading.value
                if any(scan.get("FIC101.OP") == 0 for scan in scans.values()):
                    break
        await instructor.write("Sim.Speed", 0)
        crossed = min(scan["Sim.Time"] for scan in scans.values() if scan.get("Truth.T", 0) >= 350.2)
        assert await trip_time_s(instructor) + 0.1 <= crossed + 0.2 + 1e-9
        assert await instructor.value("SIS.FirstOut") == TABLE.causes[HIGH_TEMPERATURE]


@pytest.mark.parametrize("speed", [0.01, 1000])
async def test_silence_trips_at_any_speed_but_not_in_a_pause(tmp_path, speed):
    async with running_plant(tmp_path) as plant:
        instructor = await plant.client()
        await stop(plant.interlock)
        await becomes(instructor, "SIS.Attached", False)
        assert not await instructor.value("SIS.Tripped")
        await instructor.write("Sim.Speed", speed)
        await becomes(instructor, "SIS.FirstOut", TABLE.causes[Cause.HEARTBEAT_LOST])
        assert await trip_time_s(instructor) <= 0.1


async def test_the_plant_waits_for_an_interlock_with_its_own_limits_and_stale_answers_do_not_count(tmp_path):
    async with running_plant(tmp_path, interlock=False, speed=1) as plant:
        with pytest.raises(Refused, match="other plant parameters"):
            await serve(make_settings(tmp_path, plant={"trip": {"temperature_k": 400}}))
        instructor, stuck = await plant.client(), await plant.client(User.INTERLOCK)
        assert await instructor.value("Sim.Time") == 0
        await stuck.call("SIS.Attach", plant.settings.plant.digest)
        first, *_ = struct.unpack(truth_frame(1), await stuck.call("SIS.Answer", 0, 0, True))
        with suppress(Refused):
            while not await instructor.value("SIS.Tripped"):
                await stuck.call("SIS.Answer", first, 0, True)
        assert await instructor.value("SIS.FirstOut") == TABLE.causes[Cause.HEARTBEAT_LOST]


async def test_a_flood_of_heavy_requests_cannot_starve_it(tmp_path):
    there_and_back = [
        ua.RelativePathElement(ua.NodeId(), inverse, True, ua.QualifiedName(name, 2))
        for inverse, name in ((False, "PV"), (True, "TIC101"))
    ]
    paths = [ua.BrowsePath(node("TIC101"), ua.RelativePath(there_and_back * 16))] * 150
    async with running_plant(tmp_path, speed=1) as plant, session(plant) as flooder:
        instructor = await plant.client()

        async def flood():
            while True:
                await flooder.send("TranslateBrowsePathsToNodeIds", paths)

        floods = [asyncio.create_task(flood()) for _ in range(3)]

        async def two_seconds_have_passed():
            return await instructor.value("Sim.Time") >= 2

        await eventually(two_seconds_have_passed, 120)
        assert not any(each.done() for each in floods)
        for each in floods:
            await stop(each)
        assert not await instructor.value("SIS.Tripped")
