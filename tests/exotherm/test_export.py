"""`exotherm export`, against a live twin whose journal holds two known stretches of yesterday."""

import asyncio
import csv
import time
from datetime import UTC, datetime, timedelta

import pyarrow.parquet
import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.export import value_tables
from exotherm.selection import parse_time
from tests.live import plant_in_thread, running_plant
from tests.simulated import TABLE
from twin.config.sections.history import HistorySettings
from twin.history.historian import Historian
from twin.history.records import BAD, MINUTE, SECOND, Event, EventKind, from_us

T0 = (int(time.time()) // 60 - 24 * 60) * MINUTE
SECONDS = [*range(1500), *range(7200, 7300)]
TEXTS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\tx", 'a "b", σ\nc', "plain"]


def at(second):
    return from_us(T0 + round(second * SECOND)).isoformat()


async def fill(folder):
    history = Historian(folder, TABLE, HistorySettings())
    await history.start()
    for second in SECONDS:
        values = {"TIC101.PV": 300 + second / 7, "TIC101.MODE": 1, "Truth.T": 350.0}
        values["Supervisor.Status"] = TEXTS[second % len(TEXTS)]
        history.record_values(T0 + second * SECOND, values, {"TIC101.PV": BAD} if second == 5 else {})
    history.record_event(Event(T0, EventKind.WRITE, "TIC101.SP", "=cmd", user="operator", old=350.0, new=-1.0))
    await history.stop()


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    asyncio.run(fill(folder / "twin"))
    with plant_in_thread(folder):
        yield folder


@pytest.fixture
def export(state_dir, tmp_path):
    def export(*arguments, out="out.parquet", start=-3600, end=10_000):
        path = tmp_path / out
        options = ["--state-dir", state_dir, "--out", path, "--from", at(start), "--to", at(end)]
        result = CliRunner().invoke(main, ["export", *map(str, options), *arguments], catch_exceptions=False)
        if result.exit_code:
            return result.output
        if out.endswith(".parquet"):
            return pyarrow.parquet.read_table(path).to_pydict()
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return export


def test_parquet_holds_every_row_exactly_with_steady_values_held_and_bad_ones_empty(export):
    assert export("tic101.pv,TIC101.MODE", "Supervisor.Status") == {
        "time": [from_us(T0 + second * SECOND) for second in SECONDS],
        "TIC101.PV": [None if second == 5 else 300 + second / 7 for second in SECONDS],
        "TIC101.MODE": [1] * len(SECONDS),
        "Supervisor.Status": [TEXTS[second % len(TEXTS)] for second in SECONDS],
    }


def test_evenly_spaced_rows_skip_the_time_that_the_twin_was_off(export):
    table = export("TIC101.PV", "--every", "70", start=3.5)
    held = [second for second in range(3, 10_000, 70) if second in SECONDS]
    assert table["time"] == [from_us(T0 + second * SECOND + SECOND // 2) for second in held]
    assert table["TIC101.PV"] == [300 + second / 7 for second in held]


def test_evenly_spaced_rows_end_with_the_last_sample_before_a_stop(export):
    assert export("TIC101.PV", "--every", "1")["time"] == [from_us(T0 + second * SECOND) for second in SECONDS]


async def test_even_a_short_stop_has_no_rows_and_a_load_is_no_stop(tmp_path):
    moments = []
    for _ in range(2):
        async with running_plant(tmp_path) as plant:
            client = await plant.client()
            began = await client.now()
            await asyncio.sleep(0.3)
            await client.call("Sim.Load", "nominal")
            await asyncio.sleep(0.3)
            moments.append((began, await client.now()))
            tables = value_tables(client, [TABLE.tags["TIC101.SP"]], moments[0][0], moments[-1][1], 10_000)
            rows = [row async for table in tables for row in table["time"].to_pylist()]
            events = await client.event_history(moments[0][0])
    stopped, resumed = (event.time for event in events if event.message.startswith("The twin"))
    grid = [moments[0][0] + timedelta(seconds=step / 100) for step in range(30_000)]
    assert set(rows) >= {row for row in grid if any(first <= row < last for first, last in moments)}
    assert not [row for row in rows if stopped + timedelta(seconds=0.05) < row < resumed]


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(export):
    rows = export("Supervisor.Status", "TIC101.PV", out="out.CSV", start=0, end=8)
    assert [row["Supervisor.Status"] for row in rows] == [f"'{text}" for text in TEXTS[:6]] + TEXTS[6:]
    assert (float(rows[1]["TIC101.PV"]), rows[5]["TIC101.PV"]) == (300 + 1 / 7, "")
    (event,) = export("--events", out="events.csv")
    assert (event["message"], event["user"], event["old"], event["new"]) == ("'=cmd", "operator", "350", "-1")


def test_the_truth_needs_the_instructor(export):
    assert not any(name.startswith("Truth") for name in export(start=0, end=20))
    assert "viewer may not read Truth.T" in export("Truth.T")
    assert export("Truth.*", "--user", "instructor", start=0, end=20)["Truth.T"] == [350, 350]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["TIC101.PW"], {}, "Did you mean"),
        ([], {"out": "out.xlsx"}, ".csv or .parquet"),
        ([], {"out": "missing/out.csv"}, "Cannot write"),
        ([], {"start": 5, "end": 1}, "--from must be earlier"),
        (["--from", "yesterday"], {}, "is no time"),
        (["--every", "nan"], {}, "--every must be"),
        (["TIC101"], {"start": 3000, "end": 4000}, "Nothing was recorded"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_the_old_file(export, tmp_path, arguments, options, message):
    (tmp_path / "out.parquet").write_text("earlier")
    assert message in export(*arguments, **options)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.parquet": "earlier"}


@pytest.mark.parametrize("text", ["90m", "1.5H", " 90 min ago", "-5400s", "now-90m", "2027-01-01 11:30+01:00"])
def test_times_read_as_people_type_them(text):
    now = datetime(2027, 1, 1, 12, tzinfo=UTC)
    assert parse_time(text, "--from", now) == now - timedelta(minutes=90)
