"""Trends from a journal with a known past, through the real twin."""

import time

import pytest
import pytest_asyncio

from exotherm.console.trends import trend
from tests.live import make_settings, running_plant
from twin.history.historian import Historian
from twin.history.records import BAD
from twin.tags.declarations import User

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def viewer(tmp_path_factory):
    """A minute at 350 K with one scan at 359, a setpoint step at 25.5 s, and Bad from 40 to 45 s. Then it was off."""
    settings = make_settings(tmp_path_factory.mktemp("plant"))
    (settings.state_dir / "twin").mkdir()
    history = Historian(settings.state_dir / "twin", settings.plant.table, settings.history)
    await history.start()
    began = (int(time.time()) // 3 - 60) * 3
    for scan in range(600):
        values = {"TIC101.PV": 359.0 if scan == 123 else 350.0, "TIC101.SP": 350.0 if scan < 255 else 345.0}
        history.record_values(began * 10**6 + scan * 10**5, values, {"TIC101.PV": BAD} if 400 <= scan < 450 else {})
    history.repeat_values(began * 10**6 + scan * 10**5 + 1)
    await history.stop()
    async with running_plant(settings.state_dir, interlock=False) as plant:
        client = await plant.client(User.VIEWER)
        client.began = began
        yield client


async def test_an_unchanged_value_is_a_line_and_bad_quality_or_a_stopped_twin_is_a_gap(viewer):
    found = await trend(viewer, ["TIC101.PV", "TIC101.SP"], 300)
    first = round(viewer.began - found["start"])
    pv, sp = (found["tags"][tag]["low"][first - 2 : first + 100] for tag in ("TIC101.PV", "TIC101.SP"))
    assert pv[:62] == [None] * 2 + [350] * 40 + [None] * 5 + [350] * 15
    assert sp[:62] == [None] * 2 + [350] * 25 + [345] * 35
    assert pv[62:] == sp[62:] == [None] * 40


async def test_a_past_second_shows_each_scan(viewer):
    found = await trend(viewer, ["TIC101.PV"], 1, viewer.began + 12.999)
    assert (found["start"], found["step"]) == (viewer.began + 12, 0.005)
    assert found["tags"]["TIC101.PV"]["high"] == [350] * 60 + [359] * 20 + [350] * 120


@pytest.mark.parametrize("seconds", [300, 900, 3600, 8 * 3600, 86_400, 7 * 86_400])
async def test_one_scans_peak_shows_at_every_length(viewer, seconds):
    found = await trend(viewer, ["TIC101.PV"], seconds)
    high = found["tags"]["TIC101.PV"]["high"]
    assert len(high) <= 340
    assert high[int((viewer.began + 12 - found["start"]) // found["step"])] == 359
