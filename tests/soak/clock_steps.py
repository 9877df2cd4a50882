"""A whole plant in one process, whose clock is stepped under it. `test_clock.py` runs this under libfaketime."""

import asyncio
import json
import os
import sys
import time
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

from exotherm.console.address import login_link
from tests.exotherm.console.serving import running_console, wire
from tests.live import becomes, eventually, stop
from tests.supervised import control_room
from twin.tags.declarations import User

DAY_S = 86_400
COOLANT_LOSS = {"kind": "capacity", "target": "coolant_valve", "size": 0.15}


def set_clock(offset_s):
    before = time.time() - time.monotonic() - int(os.environ["FAKETIME"])
    os.environ["FAKETIME"] = f"{offset_s:+d}"
    assert abs(time.time() - time.monotonic() - before - offset_s) < 5, "libfaketime is not at work"


async def runs_on_in_real_time(room, page, offset_s):
    await room.new_run("advisory")
    await room.instructor.write("Sim.Speed", 1)
    began, scans = await room.viewer.now(), []
    async with room.viewer.subscribe(["Sim.Time"], queue_size=100) as changes:
        async for changed in changes:
            scans.append(changed["Sim.Time"])
            if len(scans) == 3:
                set_clock(offset_s)
            if scans[-1].value > scans[0].value + 2.2:  # longer than the interlock's watchdog
                break
    await room.instructor.write("Sim.Speed", 0)
    assert not await room("SIS.Tripped")
    assert await room("Supervisor.Attached")
    assert all(earlier.timestamp < later.timestamp for earlier, later in pairwise(scans))
    assert scans[-1].timestamp - scans[5].timestamp > timedelta(seconds=0.5), "the stamps stand still"
    recorded = [reading.value for reading in await room.viewer.history("Sim.Time", began)]
    assert {scan.value for scan in scans[1:]} <= set(recorded)
    trend = (await page.request("history", tags=["Sim.Time"], seconds=300))["result"]
    assert max(filter(None, trend["tags"]["Sim.Time"]["high"][-20:])) >= scans[-1].value
    assert abs((await page.hear("beat"))["time"] - (await room.viewer.now()).timestamp()) < 60


async def a_proposal_can_be_approved(room, offset_s):
    await room.new_run("supervised", COOLANT_LOSS)
    proposal = json.loads(await room.step_until("Supervisor.Proposal"))
    set_clock(offset_s)
    await room.operator.call("Supervisor.Approve", proposal["id"])
    await eventually(lambda: room.audit("write"))
    await room.instructor.step(2)
    assert {record["tag"]: record["new"] for record in room.audit("landing")} == proposal["setpoints"]


async def main(folder):
    async with control_room(folder) as room, running_console(room.settings) as url:
        ticket = {"ticket": login_link(room.settings).partition("#")[2]}
        await room.plant.client(User.OPERATOR, encrypt=True)  # makes its certificate
        async with wire(url, ticket) as page:
            for offset_s in (-40 * DAY_S, 40 * DAY_S):
                await runs_on_in_real_time(room, page, offset_s)
                await room.plant.client(User.OPERATOR, encrypt=True)
                async with wire(url, ticket) as second_page:
                    assert second_page.first["type"] == "welcome", second_page.first
        await a_proposal_can_be_approved(room, 80 * DAY_S)
        await room.new_run("advisory")
        await room.instructor.write("Sim.Speed", 1)
        await stop(room.plant.interlock)
        set_clock(0)
        await becomes(room.instructor, "SIS.FirstOut", "interlock heartbeat lost")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
