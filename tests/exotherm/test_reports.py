"""A report's figures against the true plant's, however it was stepped, paused and restarted."""

import re
from datetime import UTC, datetime

import pytest

from exotherm.reports.facts import incident, shift
from tests.exotherm.console.browsing import stand_in_supervisor
from tests.live import running_plant
from twin.config.sections.history import HistorySettings
from twin.history.historian import Historian
from twin.history.records import Event, EventKind, to_us


def row(facts, tag):
    return next(each for each in facts.ranges if each["tag"] == tag)


def made(facts):
    return float(re.search(r"about (\d+) mol", facts.headline[1])[1])


async def test_totals_are_over_plant_time_and_leave_out_the_time_that_a_tag_was_bad(tmp_path):
    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.step(30)
        await client.call("SIS.Trip")
        await client.write("FIC101.SP", 40)
        await client.step(90)
        facts = await shift(client, long_ago, await client.now())
        assert made(facts) == pytest.approx(await client.value("Truth.Produced"), abs=1)
        assert row(facts, "FIC101.SP")["average"] == pytest.approx((100 * 30 + 40 * 90) / 120)

        start = await client.now()
        await client.call("Sim.Load", "faults: [{at_min: 0.5, kind: fail, target: AI101}]")
        await client.step(30)
        produced, failed = await client.value("Truth.Produced"), await client.now()
        await client.step(90)
        facts = await shift(client, start, await client.now())
        assert made(facts) == pytest.approx(produced, abs=1.5)
        assert facts.headline[1].endswith("unknown for 1.5 min")
        assert "AI101.PV for 1.5 min" in facts.headline[-1]
        assert row(facts, "R101.Production")["average"] == pytest.approx(50, rel=0.02)

        facts = await shift(client, failed, await client.now())
        assert facts.headline[1] == "Production, from measurements: unknown for 1.5 min"
        assert [row(facts, "AI101.PV")[name] for name in ("minimum", "average", "maximum")] == [None] * 3


async def test_what_a_crash_made_the_plant_run_twice_counts_once(tmp_path):
    start, saved = datetime.now(UTC), None
    for seconds in (60, 36):
        async with running_plant(tmp_path) as plant:
            client = await plant.client()
            await client.step(seconds)
            table = client.table
        history = Historian(tmp_path / "twin", table, HistorySettings())
        await history.start()
        saved = saved or history.saved_state  # the journal is then ahead of the state, as after a kill
        history.save_state(saved | {"run": history.saved_state["run"]})
        await history.stop()

    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.step(60)
        facts = await shift(client, start, await client.now())
        assert facts.headline[0] == "Plant time: 2.0 min in 3 runs"
        assert made(facts) == pytest.approx(await client.value("Truth.Produced"), abs=1)


async def test_an_incident_is_the_real_trip_with_its_peak_through_restarts(tmp_path):
    start = datetime.now(UTC)
    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.call("Sim.Inject", "{kind: change, target: heat_transfer, size: -60}")
        await client.step(3)
        table = client.table

    history = Historian(tmp_path / "twin", table, HistorySettings())  # what a restart of release 0.1 left
    await history.start()
    now_us = to_us(datetime.now(UTC))
    history.record_event(Event(now_us, EventKind.SYSTEM, "Sim", "The twin resumed at 3 s.", 100, 3.0))
    history.record_event(Event(now_us + 1, EventKind.TRIP, "SIS", "Tripped: high rate of temperature rise.", 900, 3.0))
    await history.stop()

    async with running_plant(tmp_path) as plant:
        client = await plant.client()
        await client.step(57)
        peak = await client.value("Truth.Peak")
        hottest = max(reading.value for reading in await client.history("TIC101.PV", start))
        assert max(reading.value for reading in await client.history("Truth.T", start)) == pytest.approx(peak, abs=0.1)
    async with running_plant(tmp_path, fresh=True) as plant:
        client = await plant.client()
        await client.step(6)
        facts = await incident(client, start, await client.now())
        assert "plant time 0.5 s: Tripped: high rate" in facts.headline[0]
        assert {"Plant time: 1.0 min in 2 runs", "Trips: 1"} <= set(facts.headline)
        assert row(facts, "TIC101.PV")["maximum"] == hottest == pytest.approx(peak, abs=5)

        await client.call("SIS.Trip")
        facts = await shift(client, start, await client.now())
        assert "Trips: 2" in facts.headline
        assert "SIS.TRIP (2)" in facts.headline[3]
        assert facts.headline[4].endswith("unacknowledged: SIS.TRIP")


async def test_the_timeline_tells_each_action_of_the_supervisor_once(tmp_path):
    start = datetime.now(UTC)
    async with running_plant(tmp_path) as plant, stand_in_supervisor(plant, []) as supervisor:
        client = await plant.client()
        await supervisor.write("Supervisor.Action", "Wrote FIC101.SP = 80.")  # release 0.1.0 sent no notes
        await client.step(1)
        await supervisor.write("Supervisor.Action", "Wrote FIC101.SP = 90.\nIt is safe.")
        await supervisor.call("Supervisor.Note", "Wrote", "Wrote FIC101.SP = 90.\nIt is safe.")
        await client.step(1)
        facts = await shift(client, start, await client.now())
    told = [(entry.kind, entry.text[:20]) for entry in facts.timeline if "Wrote" in entry.text]
    assert told == [("supervisor", "Wrote FIC101.SP = 80"), ("supervisor", "Wrote FIC101.SP = 90")]
