"""History: the cost of recording, the size of a week, reads from a week-long journal, and catching up InfluxDB.

A noisy plant is recorded for 20 minutes of made-up wall time, ten rows a second, with every supervisor figure changing
each second. The week's size is that journal's, scaled. It is then stretched to a real week on disk: TIC101.PV with
valid chunks, the other tags with copies that only give the file its size. A real twin serves that journal to our OPC UA
client, and each read is the median of five. Catch-up forwards the 20 minutes to a real influxd, while a 10 ms timer on
the event loop stands in for the scan.
"""

import asyncio
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from exotherm.offline.protected import advance
from tests.influxd import Influxd, free_port
from twin.client import ConnectionLost, PlantClient
from twin.config.scenario import Scenario
from twin.config.sections.history import HistorySettings
from twin.config.settings import bundled_plant, load_settings
from twin.history.historian import FILE_NAME, Historian
from twin.history.journal import Journal
from twin.history.records import MINUTE, SECOND, Series, from_us
from twin.plc.alarms import Alarms
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Kind

MINUTES, WEEK = 20, 7 * 24 * 60
END_US = int(time.time()) // 60 * MINUTE
START_US = END_US - MINUTES * MINUTE


def report(what, figure, target):
    print(f"{what:<66}{figure:>20}   {target}", flush=True)


async def record(folder):
    simulation, draw = Simulation(bundled_plant(), Scenario(variation=True)), random.Random(0)
    table = simulation.table
    history, alarms = Historian(folder, table, HistorySettings()), Alarms(table)
    await history.start()
    figures = [tag.name for tag in table.tags.values() if tag.module == "Supervisor" and tag.kind == Kind.ANALOG]
    in_alarms = in_history = 0.0
    scans = MINUTES * 600
    for scan in range(scans):
        advance(simulation, 0.1)
        values = {name: simulation.read(name) for name, tag in table.tags.items() if tag.field} | history.tags()
        if scan % 10 == 0:
            values |= {name: draw.gauss(1, 0.3) for name in figures}
        began = time.perf_counter()
        alarms.scan(simulation.values)
        middle = time.perf_counter()
        history.record_values(START_US + scan * SECOND // 10 + draw.randrange(2000), values)
        in_alarms, in_history = in_alarms + middle - began, in_history + time.perf_counter() - middle
        if scan % 100 == 0:
            await history.flush()
    history.record_values(END_US, {})
    await history.stop()
    report("Alarms, per scan", f"{in_alarms / scans * 1e6:.1f} µs", "a few µs")
    report("Recording a row of every tag, in the scan loop", f"{in_history / scans * 1e6:.0f} µs", "")
    with closing(Journal(folder / FILE_NAME)) as journal:
        week_mb = journal.size_bytes() / MINUTES * WEEK / 1e6
    report("A week of history", f"{week_mb:,.0f} MB", f"≤ {HistorySettings().max_mb:,.0f} MB")
    return table


async def catch_up(folder, table):
    with Influxd(folder) as influxd:
        history = Historian(folder, table, HistorySettings(influx={"url": influxd.url}))
        await history.start()
        began, lateness = time.perf_counter(), []
        while history.tags()["History.Backlog"] or not history.tags()["History.InfluxStatus"].startswith("Writing"):
            due = time.perf_counter() + 0.01
            await asyncio.sleep(0.01)
            lateness.append(time.perf_counter() - due)
        seconds = time.perf_counter() - began
        await history.stop()
        values = sum(row["count"] for row in influxd.query('SELECT count("quality") FROM /./'))
    report(f"InfluxDB catch-up, {values:,} values", f"{values / seconds:,.0f} /s", "≥ 50,000 /s")
    report("Event loop lateness meanwhile, p99", f"{np.percentile(lateness, 99) * 1e3:.1f} ms", "≤ 10 ms")


def stretch_to_a_week(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TEMP TABLE model AS SELECT * FROM spans WHERE tag != 'TIC101.PV'")
        stride = database.execute("SELECT max(id) FROM chunks").fetchone()[0]
        for copy in range(1, WEEK // MINUTES):
            shift = {"time": copy * MINUTES * MINUTE, "id": copy * stride}
            database.execute("INSERT INTO chunks SELECT id + :id, data FROM model JOIN chunks ON id = chunk", shift)
            columns = "tag, last - :time, first - :time, chunk + :id, count, good, total, low, high"
            database.execute(f"INSERT INTO spans SELECT {columns} FROM model", shift)
    draw = np.random.default_rng(0)
    times = np.arange(END_US - WEEK * MINUTE, START_US, SECOND // 10)
    times += draw.integers(2000, size=len(times))
    series = Series(times, draw.normal(350, 0.05, len(times)), np.zeros(len(times), np.uint32))
    with closing(Journal(path)) as journal, journal.transaction():
        journal.add_chunks("TIC101.PV", series)


async def median_s(read):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        rows = await read()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), len(rows)


async def read_through_opc_ua(state_dir):
    settings = load_settings(state_dir=state_dir, port=free_port())
    command = [sys.executable, "-m", "exotherm", "twin", "--state-dir", state_dir, "--port", str(settings.port)]
    twin = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
    try:
        async with asyncio.timeout(120):
            while True:
                try:
                    async with PlantClient(settings) as plant:
                        return await timed_reads(plant)
                except ConnectionLost:
                    await asyncio.sleep(0.2)
    finally:
        twin.terminate()
        await twin.wait()


async def timed_reads(plant):
    middle = END_US - WEEK // 2 * MINUTE
    for hours, target in ((1, "≤ 0.3 s"), (10, "")):
        span = (from_us(middle), from_us(middle + 60 * hours * MINUTE))
        seconds, rows = await median_s(lambda span=span: plant.history("TIC101.PV", *span))
        report(f"{hours} h of one tag over OPC UA, {rows:,} values", f"{seconds:.3f} s", target)
    for label, offset_us, interval_s in (("on whole minutes", 0, 120), ("at odd times", 12_345_678, 86.4)):
        day = (from_us(middle + offset_us), from_us(middle + offset_us + 1440 * MINUTE), interval_s)

        async def trend(day=day):
            for name in ("average", "minimum", "maximum"):
                rows = await plant.aggregate("TIC101.PV", *day, name)
            return rows

        seconds, rows = await median_s(trend)
        report(f"A day's average, minimum and maximum, {rows} intervals {label}", f"{seconds:.3f} s", "≤ 1 s")

    began, out = time.perf_counter(), plant.settings.state_dir / "export.parquet"
    span = ["--from", from_us(START_US + MINUTE).isoformat(), "--to", from_us(END_US - MINUTE).isoformat()]
    command = [sys.executable, "-m", "exotherm", "export", "--state-dir", out.parent, "--out", out, *span]
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
    if await process.wait():
        raise SystemExit("exotherm export failed")
    report(f"exotherm export, {MINUTES - 2} minutes of every tag", f"{time.perf_counter() - began:.1f} s", "")


async def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "twin")
        await catch_up(folder, await record(folder))
        stretch_to_a_week(folder / FILE_NAME)
        await read_through_opc_ua(Path(temporary))


if __name__ == "__main__":
    asyncio.run(main())
