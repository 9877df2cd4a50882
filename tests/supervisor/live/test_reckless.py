import asyncio
import json
import random
import time
from collections import Counter

from supervisor.assistant.tools import PlantTools
from supervisor.live import throttle
from tests.reckless import reckless_arguments
from tests.supervised import control_room
from twin.errors import Refused
from twin.live.links import mailbox


async def test_a_thousand_reckless_proposals_cause_no_trip_and_no_write_outside_the_limits(tmp_path, monkeypatch):
    # Without the rate limits they come faster than any agent could send them. The hints only cost time.
    monkeypatch.setattr(mailbox, "WINDOW_S", 0)
    monkeypatch.setattr(throttle, "BURST_S", 1e9)
    monkeypatch.setattr(PlantTools, "_nearest_safe", lambda *_: asyncio.sleep(0))
    dice, fates = random.Random(7), Counter()
    async with control_room(tmp_path) as room:
        await room.new_run("auto")
        for number in range(1000):
            call = {"name": "propose_setpoints", "arguments": reckless_arguments(dice)}
            try:
                fates[json.loads(await room.agent.request("tool", json.dumps(call)))["result"]] += 1
            except Refused as refusal:
                fates["malformed"] += 1
                assert "failed on this request" not in str(refusal)  # noqa: PT017
            if number % 5 == 0:
                await room.instructor.step(dice.choice((1, 1, 2, 8)))
        await room.instructor.step(120)
        assert not await room("SIS.Tripped")
        limits, landings = room.agent.table.movables, room.audit("landing")
    assert min(fates[fate] for fate in ("written", "refused", "malformed")) > 100
    assert len(landings) >= fates["written"]
    assert all(limits[each["tag"]].low <= each["new"] <= limits[each["tag"]].high for each in landings)
    for line in (tmp_path / "supervisor" / "audit.jsonl").read_text().splitlines():
        json.loads(line, parse_constant={}.__getitem__)


async def test_rollouts_for_others_rest_for_three_times_as_long_as_they_work(monkeypatch):
    monkeypatch.setattr(throttle, "BURST_S", 0.0)
    limit, started = throttle.Throttle(), time.monotonic()
    for _ in range(3):
        async with limit.turn():
            await asyncio.sleep(0.02)
    assert time.monotonic() - started > 0.02 * (4 + 4 + 1) * 0.95
