"""The forwarder, against a real InfluxDB."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from exotherm.offline.protected import advance
from tests.influxd import Influxd, free_port
from tests.simulated import held
from twin.config.scenario import Scenario
from twin.config.sections.history import HistorySettings
from twin.config.settings import bundled_plant, load_settings
from twin.errors import UserError
from twin.history import forwarder
from twin.history.historian import Historian
from twin.history.records import BAD, SECOND, Event, EventKind
from twin.simulation.simulation import Simulation
from twin.tags.declarations import User

PLANT = bundled_plant()
TABLE = PLANT.table
LOGIN = "admin:pässword"
T0 = (int(time.time()) - 86_400) * SECOND
TEXTS = ['a "quoted", b=c\nnext line', "ends in a backslash\\", "σ × 2 \\n", "", "x 1\nevents,kind=trip a=1 1"]


@pytest.fixture(scope="module")
def influxd(tmp_path_factory):
    with Influxd(tmp_path_factory.mktemp("influxd"), LOGIN) as server:
        yield server


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(forwarder, "PERIOD_S", 0.1)
    monkeypatch.setattr(forwarder, "FAILING_AFTER_S", 0)


@asynccontextmanager
async def running(folder, url, token=LOGIN, **influx):
    history = Historian(folder, TABLE, HistorySettings(influx={"url": url, "token": token} | influx))
    await history.start()
    try:
        yield history
    finally:
        await history.stop()


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def record(history, simulation, seconds):
    """A row for every fifth plant second, as at 50 times real time, with awkward texts and crowded events."""
    for _ in range(seconds // 5):
        advance(simulation, 5)
        now, text = T0 + int(simulation.time_s) * SECOND // 50, TEXTS[simulation.scans // 1000 % len(TEXTS)]
        values = {name: simulation.read(name) for name, tag in TABLE.tags.items() if tag.field}
        failed = held(simulation, "sensor.AI101.failed")
        history.record_values(now, values | {"Supervisor.Verdict": text}, {"AI101.PV": BAD} if failed else {})
        for new in (1.0, 2.0):
            history.record_event(Event(now, EventKind.WRITE, "TIC101.SP", text, user="operator", new=new))
    await history.flush()


async def journal_rows(history):
    rows = []
    for tag in sorted(TABLE.tags):
        series, _ = await history.read_raw(tag, 0, None)
        rows += [(tag, at * 1000, None if quality else value, quality) for at, value, quality in series.samples()]
    events, resume = await history.read_events(User.INSTRUCTOR, 0, None)
    while resume:
        page, resume = await history.read_events(User.INSTRUCTOR, 0, None, resume=resume)
        events += page
    return rows, [(event.time_us, event.message, str(event.new)) for event in events]


def influx_rows(influxd):
    rows = influxd.query(r'SELECT "value", "text", "quality" FROM /\./')
    values = [(r["name"], r["time"], r["text"] if r["value"] is None else r["value"], r["quality"]) for r in rows]
    events = influxd.query('SELECT "message", "new" FROM "events"')
    return values, sorted((row["time"] // 1000, row["message"], row["new"]) for row in events)


async def test_an_hour_of_outage_and_a_restart_of_each_side_lose_and_double_nothing(influxd, tmp_path):
    faults = [{"at_min": 20, "until_min": 25, "kind": "fail", "target": "AI101"}]
    simulation = Simulation(PLANT, Scenario(duration_min=80, faults=faults))
    async with running(tmp_path, influxd.url) as history:
        await record(history, simulation, 300)
        await until(lambda: history.tags()["History.InfluxStatus"].startswith("Writing"))
        sent = await journal_rows(history)
        await until(lambda: influx_rows(influxd) == sent)  # a backlog of 0 may have been counted before the last rows
        await until(lambda: history.tags()["History.Backlog"] == 0)
        influxd.kill()
        await record(history, simulation, 1800)
    async with running(tmp_path, influxd.url) as history:
        await record(history, simulation, 1800)
        waiting = sum(map(len, await journal_rows(history))) - sum(map(len, sent))
        await until(lambda: history.tags()["History.Backlog"] == waiting)
        assert history.tags()["History.InfluxFailing"]
        influxd.start()
        await until(lambda: history.tags()["History.Backlog"] == 0)
        assert not history.tags()["History.InfluxFailing"]
        await record(history, simulation, 60)
        expected = await journal_rows(history)
        await until(lambda: len(influxd.query('SELECT "new" FROM "events"')) == len(expected[1]))
    assert len(expected[0]) > 10_000
    assert any(quality for *_, quality in expected[0])
    assert influx_rows(influxd) == expected
    changes = influxd.query('SELECT "text" FROM "Supervisor.Verdict" WHERE "changed" = true')
    assert [row["text"] for row in changes] == (TEXTS * 8)


async def status_after_a_write(folder, url, **influx):
    async with running(folder, url, **influx) as history:
        history.record_values(T0, {"TIC101.PV": 350.0, "TIC102.PV": 300.0})
        await until(lambda: history.tags()["History.InfluxStatus"] != "Starting")
        return history.tags()["History.InfluxStatus"]


async def test_a_wrong_url_token_or_bucket_says_which(influxd, tmp_path):
    influxd.query("CREATE DATABASE closed")
    influxd.query("CREATE USER guest WITH PASSWORD 'secret'")
    cases = [
        (f"http://127.0.0.1:{free_port()}", {}, "url"),
        (f"{influxd.url}/elsewhere", {}, "url"),
        (influxd.url.replace("http", "https"), {}, "url"),
        (influxd.url, {"token": "admin:secret", "bucket": "closed"}, "token"),
        (influxd.url, {"token": None, "bucket": "closed"}, "token"),
        (influxd.url, {"token": "guest:secret", "bucket": "closed"}, "token"),
        (influxd.url, {"bucket": "misspelt"}, "bucket"),
    ]
    for number, (url, settings, culprit) in enumerate(cases):
        status = await status_after_a_write(tmp_path / str(number), url, **settings)
        assert f"history.influx.{culprit}" in status
        assert "secret" not in status


async def test_points_that_can_never_be_stored_are_reported_and_hold_up_no_others(influxd, tmp_path):
    influxd.query("CREATE DATABASE clash")
    influxd._open("/write?db=clash", f'TIC101.PV value="text" {T0}000'.encode()).close()
    assert "field type conflict" in await status_after_a_write(tmp_path, influxd.url, bucket="clash")
    assert [row["value"] for row in influxd.query('SELECT "value" FROM "TIC102.PV"', "clash")] == [300]


@contextmanager
def answering(status, body, only_if=lambda batch: True, stored=None):
    """A batch for which `only_if` is false is taken, and its lines go to `stored`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            batch = self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Authorization"]))
            if not only_if(batch):
                stored.extend(batch.decode().splitlines())
                self.send_response(204)
                self.end_headers()
                return
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    seen = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (204, b"", "Writing to 'exotherm'"),
        (404, b'{"code":"not found","message":"no dbrp mapping found"}', "has no bucket 'exotherm'"),
        (200, b"<html>a login page</html>", "is no InfluxDB"),
        (400, b"The plain HTTP request was sent to HTTPS port", "HTTP 400: The plain"),
        (503, b"busy", "HTTP 503: busy"),
    ],
)
async def test_a_token_goes_as_version_2_wants_it_and_only_204_counts_as_stored(tmp_path, status, body, expected):
    with answering(status, body) as (url, seen):
        assert expected in await status_after_a_write(tmp_path, url, token=" abc== \n")
    assert set(seen) == {("/write?db=exotherm", "Token abc==")}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (
            400,
            b'{"error":"line protocol parsing error","data":{"error_message":"invalid column type","line_number":2}}',
        ),
        (400, b'{"error":"parsing failed for write_lp endpoint","data":{"line_number":2}}'),
        (400, b'{"code":"invalid","message":"unable to parse \'TIC101.PV value=nan\': invalid number"}'),
        (413, b"Request Entity Too Large"),
    ],
)
async def test_a_line_for_which_the_whole_batch_is_refused_holds_up_no_others(tmp_path, status, body):
    stored = []
    with answering(status, body, lambda batch: b"TIC101.PV value=353" in batch, stored) as (url, _):
        async with running(tmp_path, url) as history:
            for second in range(10):
                history.record_values(T0 + second * SECOND, {"TIC101.PV": 350.0 + second, "TIC102.PV": 300.0 + second})
            await history.flush()
            await until(lambda: sum(line.startswith("TIC10") for line in set(stored)) == 19)
            await until(lambda: "rejected some points" in history.tags()["History.InfluxStatus"])
            assert not history.tags()["History.InfluxFailing"]


@pytest.mark.parametrize("url", ["localhost:8086", "http://me:secret@localhost", "http://localhost:x", "ftp://a"])
def test_a_malformed_url_is_refused_at_the_start(monkeypatch, url):
    monkeypatch.setenv("EXOTHERM_HISTORY__INFLUX__URL", url)
    with pytest.raises(UserError, match="EXOTHERM_HISTORY__INFLUX__URL") as refused:
        load_settings()
    assert "secret" not in str(refused.value)
