"""The journal, through its facade and on real files."""

import asyncio
import math
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from twin.config.sections.history import HistorySettings
from twin.config.settings import bundled_plant
from twin.errors import Refused, UserError
from twin.history import historian, recorder
from twin.history.historian import FILE_NAME, Historian
from twin.history.journal import Journal
from twin.history.records import (
    BAD,
    BAD_BOUND_NOT_FOUND,
    BAD_DATA_LOST,
    BAD_NO_DATA,
    GOOD,
    MINUTE,
    SECOND,
    UNCERTAIN_DATA_SUBNORMAL,
    Event,
    EventKind,
)
from twin.tags.declarations import TRUTH_READERS, User

TABLE = bundled_plant().table
T0 = 1_800_000_000 * SECOND
SENSOR_FAILURE = 0x808C0000


@pytest.fixture
async def start(tmp_path):
    started = []

    async def start(**settings):
        started.append(Historian(tmp_path, TABLE, HistorySettings(**settings)))
        await started[-1].start()
        return started[-1]

    yield start
    for history in started:
        await history.stop()


async def everything(history, tag):
    series, resume = await history.read_raw(tag, 0, None)
    assert resume is None
    return series.samples()


async def paged(read, *arguments, **options):
    found, resume = [], None
    while True:
        page, resume = await read(*arguments, **options, resume=resume)
        assert len(page) <= options["limit"]
        found += page if isinstance(page, list) else page.samples()
        if resume is None:
            return found


async def noisy_minutes(history, minutes, tags=("TIC101.PV",), start_us=T0, step_us=SECOND):
    draw, samples = random.Random(start_us), []
    for time_us in range(start_us, start_us + minutes * MINUTE, step_us):
        stamp, quality = time_us + draw.randrange(1000), draw.choice([GOOD] * 30 + [SENSOR_FAILURE])
        values = {tag: draw.gauss(350, 1) for tag in tags}
        history.record_values(stamp, values, {tags[0]: quality})
        samples.append((stamp, values[tags[0]], quality))
        if time_us % (30 * SECOND) == 0:
            await history.flush()
    await history.flush()
    return samples


async def test_every_kind_of_value_comes_back_exactly_after_a_restart(start):
    history = await start()
    rows = [
        {"TIC101.PV": 350.1 + step / 3, "TIC101.MODE": step % 2, "SIS.Tripped": step % 2 == 0, "SIS.FirstOut": text}
        for step, text in enumerate(["", 'é "quoted"\n\x00', "\ud800", "=1+1"])
    ]
    for step, row in enumerate(rows):
        history.record_values(T0 + step * 25 * SECOND, row)
        await history.flush()
    history.save_state({"latch": True})
    await history.stop()
    history = await start()
    assert (history.saved_state, history.crashed, history.newest_us) == ({"latch": True}, False, T0 + 75 * SECOND)
    for tag in rows[0]:
        values = [value for _, value, _ in await everything(history, tag)]
        assert [(type(value), value) for value in values] == [(type(row[tag]), row[tag]) for row in rows]


async def test_changes_of_value_or_quality_are_kept_and_the_rest_repeated(start):
    history = await start()
    for second in range(25):
        history.record_values(T0 + second * SECOND, {"AI101.PV": 0.5}, {"AI101.PV": SENSOR_FAILURE * (second == 3)})
    history.record_values(T0 + 25 * SECOND, {"AI101.PV": math.nan})
    kept = [((time_us - T0) // SECOND, quality) for time_us, _, quality in await everything(history, "AI101.PV")]
    assert kept == [(0, GOOD), (3, SENSOR_FAILURE), (4, GOOD), (10, GOOD), (20, GOOD), (25, BAD)]


async def test_a_clock_set_back_loses_nothing_and_keeps_the_order(start):
    history = await start()
    before = await noisy_minutes(history, 2)
    await history.stop()
    history = await start()
    after = await noisy_minutes(history, 2, start_us=T0 - 60 * MINUTE)
    later = await noisy_minutes(history, 2, start_us=T0 + 3 * MINUTE)
    times, values, _ = zip(*await everything(history, "TIC101.PV"), strict=True)
    assert list(values) == [value for _, value, _ in before + after + later]
    assert list(times) == sorted(set(times))


# Values exist at minutes 0, 2, 3, 5 and 6. "?" marks a bound that is not found.
@pytest.mark.parametrize(
    ("first", "last", "bounds", "expected"),
    [
        (0, 5, True, "0 2 3 5"),
        (0, 5, False, "0 2 3"),
        (1, 4, True, "0 2 3 5"),
        (1, 4, False, "2 3"),
        (5, 0, True, "5 3 2 0"),
        (5, 0, False, "5 3 2"),
        (4, 1, True, "5 3 2 0"),
        (-1, 5, True, "-1? 0 2 3 5"),
        (1, 7, True, "0 2 3 5 6 7?"),
        (7, -1, True, "7? 6 5 3 2 0 -1?"),
        (7, 8, True, "6 8?"),
        (7, 8, False, ""),
        (0, 0, True, "0 2"),
        (0, 0, False, "0"),
        (1, 1, True, "0 2"),
        (1, 1, False, ""),
        (0, None, False, "0 2 3 5 6"),
        (1, None, True, "0 2 3 5 6 6?"),
        (None, 6, False, "6 5 3 2 0"),
        (None, 7, True, "7? 6 5 3 2 0 0?"),
    ],
)
async def test_raw_reads_follow_the_bounding_rules_in_pages_of_any_size(start, first, last, bounds, expected):
    history = await start()
    for minute in (0, 2, 3, 5, 6):
        history.record_values(T0 + minute * MINUTE, {"TIC101.PV": 350.0 + minute})
    await history.flush()
    times = [None if minute is None else T0 + minute * MINUTE for minute in (first, last)]
    for limit in (1, 2, 100):
        samples = await paged(history.read_raw, "TIC101.PV", *times, bounds=bounds, limit=limit)
        marks = [f"{round((at - T0) / MINUTE)}{'?' * (quality == BAD_BOUND_NOT_FOUND)}" for at, _, quality in samples]
        assert " ".join(marks) == expected


async def test_reads_of_any_range_agree_with_what_was_recorded(start):
    history, draw = await start(), random.Random(1)
    samples = await noisy_minutes(history, 10)
    for _ in range(40):
        grain = draw.choice([1, MINUTE])
        first, last = (T0 + at * grain for at in draw.sample(range(-MINUTE // grain, 12 * MINUTE // grain), 2))
        step, interval = (1 if last > first else -1), draw.choice([700_001, 7 * SECOND, MINUTE, 150 * SECOND, 0])
        inside = [sample for sample in samples if sample[0] in range(first, last, step)][::step]
        assert await paged(history.read_raw, "TIC101.PV", first, last, limit=97) == inside

        results = await history.read_aggregates("TIC101.PV", first, last, interval)
        width = interval or abs(last - first)
        assert results.average.times_us.tolist() == list(range(first, last, step * width))
        for (at, average, quality), low, high in zip(
            results.average.samples(), results.minimum.values, results.maximum.values, strict=True
        ):
            bucket = [sample for sample in inside if sample[0] in range(at, at + step * width, step)]
            if good := [value for _, value, status in bucket if status == GOOD]:
                assert (low, high) == (min(good), max(good))
                assert math.isclose(average, sum(good) / len(good))
                begin = at if step > 0 else max(at - width, last) + 1
                began_bad = [status for time_us, _, status in samples if time_us <= begin][-1:] == [SENSOR_FAILURE]
                assert quality == (GOOD if len(good) == len(bucket) and not began_bad else UNCERTAIN_DATA_SUBNORMAL)
            else:
                assert quality == BAD_NO_DATA


@pytest.mark.parametrize(
    ("tag", "end", "interval"),
    [("SIS.FirstOut", MINUTE, 0), ("TIC101.PV", 0, 0), ("TIC101.PV", MINUTE, -1), ("TIC101.PV", T0, 1)],
)
async def test_impossible_aggregates_are_refused(start, tag, end, interval):
    with pytest.raises(Refused):
        await (await start()).read_aggregates(tag, 0, end, interval)


async def test_events_come_back_whole_in_either_direction_and_only_to_their_readers(start):
    history = await start()
    fault = Event(T0 + 1, EventKind.FAULT, "Truth.Faults", "drift", readers=TRUTH_READERS)
    writes = [
        Event(T0 + n // 3, EventKind.WRITE, "TIC101.SP", "", user="operator", old=350.0, new=n, details={"id": [n]})
        for n in range(8)
    ]
    for event in (fault, *writes):
        history.record_event(event)
    assert await paged(history.read_events, User.SUPERVISOR, T0, T0 + 9, limit=2) == writes
    assert await paged(history.read_events, User.VIEWER, None, T0 + 9, limit=2) == writes[::-1]
    assert await paged(history.read_events, User.INSTRUCTOR, T0 + 1, T0 + 2, limit=2) == [fault, *writes[3:6]]


async def test_the_oldest_goes_when_the_size_limit_is_reached(start, tmp_path):
    history = await start(max_mb=1)
    history.record_event(Event(T0, EventKind.SYSTEM, "Sim", "started"))
    tags = [name for name in TABLE.tags if name.startswith("Truth.") and name != "Truth.Faults"]
    samples = await noisy_minutes(history, 60, tags, step_us=SECOND // 10)
    kept = await everything(history, tags[0])
    assert len(samples) / 5 < len(kept) < len(samples)
    assert kept == samples[-len(kept) :]
    assert await history.read_events(User.VIEWER, 0, None) == ([], None)
    await history.stop()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.1e6


def fill_disk(history, full):
    """SQLite's page limit makes a write fail with the very error of a full disk."""
    connection = history._recorder._journal._db
    history._writer.submit(connection.execute, f"PRAGMA max_page_count = {1 if full else 10**9}").result()


async def test_a_full_disk_is_reported_and_what_waited_is_written_afterwards(start, monkeypatch):
    monkeypatch.setattr(historian, "FAILURE_HOLD_S", 1000)
    history = await start()
    fill_disk(history, True)
    samples = await noisy_minutes(history, 10, step_us=SECOND // 10)
    assert history.tags()["History.Failing"]
    assert "disk is full" in history.tags()["History.Status"]
    assert await everything(history, "TIC101.PV") == samples
    fill_disk(history, False)
    await history.flush()
    assert (history.tags()["History.Status"], history.tags()["History.Lost"]) == ("Recording", 0)
    await history.stop()
    assert await everything(await start(), "TIC101.PV") == samples


async def test_memory_is_bounded_on_a_full_disk_and_the_loss_is_counted(start, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_WAITING_SAMPLES", 1000)
    history = await start()
    fill_disk(history, True)
    samples = await noisy_minutes(history, 10, step_us=SECOND // 10)
    *kept, gap = await everything(history, "TIC101.PV")
    assert 0 < history.tags()["History.Lost"] == len(samples) - len(kept)
    assert (gap[0], gap[2]) == (samples[len(kept)][0], BAD_DATA_LOST)
    fill_disk(history, False)
    await history.flush()
    history.record_values(samples[-1][0] + 1, {})
    assert (await everything(history, "TIC101.PV"))[-1] == (samples[-1][0] + 1, *samples[-1][1:])


async def test_a_loss_is_told_until_the_plant_has_been_saved_again(start):
    history = await start()
    fill_disk(history, True)
    samples = await noisy_minutes(history, 10)
    await history.stop()
    for saves in (False, True):
        history = await start()
        assert "disk is full" in history.loss
        assert 0 < history.tags()["History.Lost"] == len(samples) - len(await everything(history, "TIC101.PV"))
        if saves:
            history.save_state({})
        await history.stop()
    assert (await start()).loss == ""


async def test_samples_far_above_real_time_are_sealed_early_and_read_the_same(start, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_UNSEALED_SAMPLES", 100)
    history = await start()
    samples = await noisy_minutes(history, 3, step_us=SECOND // 10)
    await history.stop()
    assert await everything(await start(), "TIC101.PV") == samples


@pytest.mark.parametrize("checked_in_time", [True, False])
async def test_no_zeroed_page_passes_for_a_sound_journal(start, tmp_path, monkeypatch, checked_in_time):
    """It is refused and left alone, or else a read tells of the damage. No value comes back wrong."""
    history = await start()
    samples = await noisy_minutes(history, 3, step_us=SECOND // 20)
    history.record_event(event := Event(T0, EventKind.SYSTEM, "Sim", "x" * 6000))
    history.save_state(state := {"noise": random.Random(0).randbytes(6000).hex()})
    await history.stop()
    path, outcomes = tmp_path / FILE_NAME, set()
    sound = path.read_bytes()
    if not checked_in_time:
        monkeypatch.setattr(history.__class__, "_check", lambda self: None)
    for at in range(0, len(sound), 4096):
        path.write_bytes(damaged := sound[:at] + bytes(4096) + sound[at + 4096 :])
        try:
            history = await start()
        except UserError as error:
            assert "is damaged" in str(error)  # noqa: PT017
            assert path.read_bytes() == damaged
            outcomes.add("refused")
            continue
        try:
            found = await everything(history, "TIC101.PV")
            assert {sample for sample in found if sample[2] != BAD_DATA_LOST} <= set(samples)
            whole = (found, await history.read_events(User.VIEWER, 0, None)) == (samples, ([event], None))
        except UserError as error:
            assert "is damaged" in str(error)  # noqa: PT017
            whole = False
        assert history.saved_state == state
        if not whole:
            assert history.tags()["History.Failing"]
            assert "is damaged" in history.tags()["History.Status"]
            outcomes.add("told")
        await history.stop()
    assert outcomes == {"refused", "told"}


async def test_a_journal_that_cannot_be_opened_yet_does_not_stop_the_plant(start, tmp_path):
    (tmp_path / FILE_NAME).mkdir()
    history = await start()
    samples = await noisy_minutes(history, 2)
    assert history.tags()["History.Failing"]
    (tmp_path / FILE_NAME).rmdir()
    await history.flush()
    assert await everything(history, "TIC101.PV") == samples


async def test_the_saved_state_is_resumed_even_if_the_journal_cannot_be_opened_for_writing(start, monkeypatch):
    def no_room(journal):
        raise sqlite3.OperationalError("disk I/O error")

    history = await start()
    history.save_state({"latch": True})
    await history.stop()
    monkeypatch.setattr(Journal, "prepare", no_room)
    history = await start()
    assert (history.saved_state, history.tags()["History.Failing"]) == ({"latch": True}, True)


@pytest.mark.parametrize(
    ("sql", "message"),
    [("PRAGMA user_version = 2", "needs a newer Exotherm"), ("PRAGMA application_id = 1", "another"), ("", "damaged")],
)
async def test_a_file_that_is_not_ours_to_write_is_refused_and_left_alone(start, tmp_path, sql, message):
    await (await start()).stop()
    path = tmp_path / FILE_NAME
    with closing(sqlite3.connect(path)) as database:
        database.execute(sql)
    if not sql:
        path.write_text("not a database, " * 100)
    before = path.read_bytes()
    with pytest.raises(UserError, match=message):
        await start()
    assert path.read_bytes() == before


async def test_a_journal_of_format_1_opens_whole(start, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((Path(__file__).parent / "format-1.sql").read_text())
    history = await start()
    assert history.saved_state == {"version": 1}
    expected = [(T0, 350.25, GOOD), (T0 + SECOND, 350.25, SENSOR_FAILURE), (T0 + MINUTE, 351.5, GOOD)]
    assert await everything(history, "TIC101.PV") == expected
    assert await everything(history, "SIS.FirstOut") == [(T0, "manual trip", GOOD), (T0 + MINUTE, "manual trip", GOOD)]
    written = Event(T0, EventKind.WRITE, "TIC101.SP", "written", user="operator", old=350.0, new=351.0)
    assert await history.read_events(User.VIEWER, 0, None) == ([written], None)


WRITER = """
import asyncio, itertools, sys
from pathlib import Path
from twin.config.sections.history import HistorySettings
from twin.config.settings import bundled_plant
from twin.history.historian import Historian

async def main():
    history = Historian(Path(sys.argv[1]), bundled_plant().table, HistorySettings())
    await history.start()
    for count in itertools.count(history.saved_state["count"] + 1 if history.saved_state else 0):
        history.record_values(10**15 + count * 10**6, {"Sim.Time": float(count)})
        history.save_state({"count": count})
        await asyncio.sleep(0.002)

asyncio.run(main())
"""


async def test_a_killed_writer_leaves_a_sound_journal_with_all_that_it_had_written(start, tmp_path):
    def on_disk():
        try:
            with closing(sqlite3.connect(f"{(tmp_path / FILE_NAME).as_uri()}?mode=ro", uri=True)) as database:
                return database.execute("SELECT total(count) FROM spans").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    seen = 0
    for _ in range(2):
        with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path]) as writer:  # noqa: ASYNC220
            deadline, target = time.monotonic() + 120, seen + 100
            while (seen := on_disk()) < target and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            writer.kill()
    history = await start()
    counts = [value for _, value, _ in await everything(history, "Sim.Time")]
    assert history.crashed
    assert len(counts) >= seen >= 200
    assert sorted(set(counts)) == list(range(int(counts[-1]) + 1))
    assert history.saved_state["count"] >= counts[-1] - 1
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
