import socket
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from tests.live import becomes, eventually, make_settings, running_plant
from twin.client import ConnectionLost, PlantClient, not_after
from twin.errors import UserError
from twin.history.journal import Journal
from twin.live.links.lockstep import WatchdogClock
from twin.tags.declarations import User

KEPT = ["Sim.Time", "Truth.T", "TIC101.KC", "FIC101.MODE", "Supervisor.Mode", "SIS.FirstOut", "Truth.Faults"]
KEPT += ["Truth.Schedule", "Truth.Scenario"]


async def values(client, names=KEPT):
    return {name: reading.value for name, reading in (await client.read(names)).items()}


async def test_a_restarted_twin_resumes_and_a_users_scenario_starts_anew_with_the_history(tmp_path):
    start = datetime.now(UTC)
    async with running_plant(tmp_path, scenario="demo", mode="auto") as plant:
        client = await plant.client()
        await client.write("TIC101.KC", 5.5)
        await client.step(31)
        await client.call("SIS.Trip")
        (trip,) = await client.alarms()
        await client.step(1)
        await client.acknowledge("SIS.TRIP", "seen")
        await client.call("Sim.Inject", "{kind: fail, target: TI103, at_min: 2, for_min: 0.5}")
        before, run = await values(client), await client.value("Sim.Run")
        assert before["Truth.Scenario"].startswith("demo: The jacket fouls")
        assert before["Truth.Schedule"].endswith("over 5 min, from 30 s; TI103 fail, from 120 s to 150 s")
    for options in ({}, {"scenario": "demo", "mode": "advisory", "speed": 1, "restarted": True}):
        async with running_plant(tmp_path, **options) as plant:
            client = await plant.client()
            assert await values(client, [*KEPT, "Sim.Speed"]) == before | {"Sim.Speed": 0}
            assert await client.value("Sim.Run") > run
            assert [(alarm.alarm, alarm.comment) for alarm in await client.alarms()] == [("SIS.TRIP", "seen")]
            assert [(alarm.onset, alarm.onset_plant_time_s) for alarm in await client.alarms()] == [(trip.onset, 31)]
    async with running_plant(tmp_path, scenario="nominal") as plant:
        client = await plant.client()
        assert await values(client, ["Sim.Time", "SIS.Tripped"]) == {"Sim.Time": 0, "SIS.Tripped": False}
        assert 5.5 in [reading.value for reading in await client.history("TIC101.KC", start)]


async def test_a_late_action_is_refused_and_a_comment_stays_with_its_occurrence(tmp_path):
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        with not_after(await client.now()):
            for action in (client.write("TIC101.SP", 340), client.call("SIS.Trip")):
                with pytest.raises(UserError, match="too late"):
                    await action
        assert await values(client, ["TIC101.SP", "SIS.Tripped"]) == {"TIC101.SP": 350, "SIS.Tripped": False}
        with not_after(await client.now() + timedelta(minutes=1)):
            await client.call("SIS.Trip")
        await client.comment("SIS.TRIP", "a drill")
        await client.step(1)
        await client.call("SIS.Reset")
        assert [alarm.comment for alarm in await client.alarms()] == ["a drill"]
        await client.call("SIS.Trip")
        assert [(alarm.comment, alarm.onset_plant_time_s) for alarm in await client.alarms()] == [("", 1)]
        assert [event.source for event in await client.latest_events(2)] == ["SIS", "SIS.Trip"]


async def test_a_twin_that_crashed_with_nothing_to_resume_starts_tripped(tmp_path):
    async with running_plant(tmp_path, restarted=True) as plant:
        assert "no state to resume" in await (await plant.client()).value("SIS.FirstOut")


async def test_a_plant_is_found_by_its_folder_and_keeps_folder_and_port_to_itself(tmp_path):
    async with running_plant(tmp_path / "a", speed=1) as plant:
        async with (
            PlantClient(make_settings(tmp_path / "a"), User.VIEWER) as viewer,
            viewer.subscribe(["Sim.Time"]) as changes,
        ):
            while (await anext(changes))["Sim.Time"].value < 0.3:
                pass
        with pytest.raises(UserError, match=f"already running .*{plant.port}"):
            await running_plant(tmp_path / "a").__aenter__()
        with pytest.raises(UserError, match="--port"):
            await running_plant(tmp_path / "b", port=plant.port).__aenter__()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionLost, match="exotherm up"):
            await PlantClient(
                make_settings(tmp_path / "a", host="127.0.0.1", port=unused.getsockname()[1])
            ).__aenter__()


async def test_a_subscription_fails_when_the_plant_goes(tmp_path):
    running = running_plant(tmp_path)
    plant = await running.__aenter__()
    async with PlantClient(plant.settings) as viewer, viewer.subscribe(["TIC101.SP"]) as changes:
        await anext(changes)
        await running.__aexit__(None, None, None)
        with pytest.raises(ConnectionLost):
            await anext(changes)


async def test_a_restored_snapshot_repeats_its_future_and_an_operator_can_recover_from_a_trip(tmp_path):
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.call("Sim.Inject", "{kind: capacity, target: coolant_valve, size: 0}")
        snapshot, futures = await client.call("Sim.Snapshot"), []
        for _ in range(2):
            await client.call("Sim.Restore", snapshot)
            await client.step(30)
            futures.append(await values(client))
        assert futures[0] == futures[1]
        assert futures[0]["SIS.FirstOut"]
        with pytest.raises(UserError, match="not a snapshot"):
            await client.call("Sim.Restore", snapshot.replace("coolant_valve", "nothing"))
        with pytest.raises(UserError, match="a cause stands"):
            await client.call("SIS.Reset")
        await client.call("Sim.ClearFaults")
        await client.write("Sim.Speed", 10_000)
        await becomes(client, "SIS.Permissive", True)
        await client.call("SIS.Reset")
        await client.call("Startup.Begin")

        async def feeding():
            return await client.value("FIC101.PV") > 2

        await eventually(feeding)


def test_the_watchdog_counts_neither_a_pause_nor_the_twins_own_absence(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("twin.live.links.lockstep.time", type("Time", (), {"monotonic": lambda: now[0]}))
    clock = WatchdogClock()
    for seconds, running in ((60, True), (0.1, True), (3600, False), (60, False)):
        now[0] += seconds
        clock.tick(running)
    assert clock() == pytest.approx(0.35)


def fill_disk(patch, folder):
    """Only for the journal in `folder`: plants that other tests share run on in this process."""
    add_events = Journal.add_events

    def unless_full(journal, events):
        if journal.path.is_relative_to(folder):
            raise sqlite3.OperationalError("database or disk is full")
        add_events(journal, events)

    patch.setattr(Journal, "add_events", unless_full)


async def test_a_full_disk_raises_an_alarm_and_the_plant_runs_on(tmp_path, monkeypatch):
    async with running_plant(tmp_path / "full") as plant, running_plant(tmp_path / "other") as other:
        client = await plant.client()
        fill_disk(monkeypatch, tmp_path / "full")
        assert [alarm.alarm for alarm in await eventually(client.alarms)] == ["History.JOURNAL"]
        await client.step(1)
        assert await values(client, ["Sim.Time", "SIS.Tripped"]) == {"Sim.Time": 1, "SIS.Tripped": False}
        assert await (await other.client()).value("History.Status") == "Recording"


@pytest.mark.parametrize("full_from_the_start", [False, True])
async def test_a_plant_that_could_not_save_its_state_starts_tripped_and_says_what_was_lost(
    tmp_path, monkeypatch, full_from_the_start
):
    start = datetime.now(UTC)
    async with running_plant(tmp_path) as plant:
        await (await plant.client()).step(5)
    with monkeypatch.context() as patch:
        if full_from_the_start:
            fill_disk(patch, tmp_path)
        async with running_plant(tmp_path) as plant:
            if not full_from_the_start:
                fill_disk(patch, tmp_path)
            client = await plant.client()
            await client.step(3)
            await client.call("SIS.Trip")
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        assert await values(client, ["Sim.Time", "SIS.Tripped"]) == {"Sim.Time": 5, "SIS.Tripped": True}
        assert "could not be saved" in await client.value("SIS.FirstOut")
        (loss,) = [event.message for event in await client.event_history(start) if event.source == "History"]
        assert "disk is full" in loss
        assert "at 8 s, when it was tripped (manual trip)" in loss
        assert await client.value("History.Lost") > 30
        assert loss in await client.value("History.Status")
        await client.call("SIS.Reset")
    async with running_plant(tmp_path) as plant:
        assert await values(await plant.client(), ["SIS.Tripped", "History.Lost"]) == {
            "SIS.Tripped": False,
            "History.Lost": 0,
        }


async def test_a_disk_that_had_room_again_before_the_stop_trips_nothing(tmp_path, monkeypatch):
    async with running_plant(tmp_path) as plant:
        with monkeypatch.context() as patch:
            fill_disk(patch, tmp_path)
            client = await plant.client()
            await client.step(3)
            await eventually(client.alarms)
    async with running_plant(tmp_path) as plant:
        assert await values(await plant.client(), ["Sim.Time", "SIS.Tripped"]) == {"Sim.Time": 3, "SIS.Tripped": False}


async def test_neither_a_restart_nor_a_restore_records_what_stands_as_news(tmp_path):
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.call("Sim.Inject", "{kind: change, target: heat_transfer, size: -60}")
        await client.call("Force.Set", "TI103.PV", 300.0)
        await client.step(10)
        standing = {alarm.alarm for alarm in await client.alarms()}
    start = datetime.now(UTC)
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        assert {alarm.alarm for alarm in await client.alarms()} == standing > {"SIS.TRIP"}
        await client.call("Sim.Restore", await client.call("Sim.Snapshot"))
        await client.call("Sim.ClearFaults")
        assert [event.message for event in await client.event_history(start) if event.kind != "call"] == [
            "The twin resumed at 10 s.",
            "A new run began, from a snapshot.",
            "Fault ended: heat_transfer change -60",
        ]


async def test_stepping_records_every_plant_second_with_its_highest_and_lowest_value(tmp_path):
    """Against the same run taken one scan at a time, in which every scan is published."""
    names, runs = ["Truth.T", "TIC101.PV", "FIC101.PV", "TIC102.OP"], []
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        for steps in ([0.1] * 150, [15]):
            await client.call("Sim.Load", "faults: [{at_min: 0.05, kind: change, target: heat_transfer, size: -60}]")
            start = await client.now()
            for seconds in steps:
                await client.step(seconds)
            ends = {}
            for reading in await client.history("Sim.Time", start, bounds=True):
                ends.setdefault(round(reading.value, 1), reading.timestamp)
            runs.append(seconds_seen := {})
            for name in names:
                readings = await client.history(name, start, bounds=True)
                for second in range(15):
                    held = [reading.value for reading in readings if reading.timestamp <= ends[second]][-1:]
                    held += [each.value for each in readings if ends[second] < each.timestamp <= ends[second + 1]]
                    seconds_seen[name, second] = (min(held), max(held), held[-1])
    assert runs[0] == runs[1]
