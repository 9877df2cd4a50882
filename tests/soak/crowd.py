"""The twenty clients. Each reconnects for ever, and notes when it was last served."""

import asyncio
import json
import math
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import cycle

from websockets.exceptions import WebSocketException

from tests.exotherm.console.serving import wire
from twin.client import ConnectionLost, PlantClient
from twin.errors import Refused, UserError
from twin.history.records import to_us
from twin.tags.declarations import User

WITNESSED = ("Sim.Time", "Truth.T", "TIC101.PV", "SIS.Tripped")


class Crowd:
    """`seen` is what the witness was shown: (tag, stamp) to value. `speed` is what the instructor keeps up."""

    def __init__(self, site):
        self.time_s, self.speed, self.seen, self.served_at = 0.0, 0.0, {}, {}
        self._site, self._fault_every_s = site, site.subject.fault_every_s
        self._faults, self.next_fault_s = cycle(site.subject.faults), math.inf

    def clients(self):
        habits = [(self._witness, User.INSTRUCTOR), (self._instruct, User.INSTRUCTOR)]
        habits += [(self._subscribe, User.VIEWER)] * 5 + [(self._poll, User.AGENT)] * 4
        habits += [(self._follow_events, User.OPERATOR)] * 2 + [(self._read_history, User.VIEWER)] * 2
        habits += [(self._drop_in, User.OPERATOR)] * 2 + [(self._browse, None)] * 3
        return [self._keep(f"{habit.__name__[1:]} {n}", habit, user) for n, (habit, user) in enumerate(habits)]

    async def _keep(self, name, habit, user):
        def served():
            self.served_at[name] = time.time()

        self.served_at[name] = 0.0
        while True:
            if user is None:
                with suppress(OSError, WebSocketException):
                    await habit(served)
            else:
                with suppress(ConnectionLost):
                    async with PlantClient(self._site.settings, user) as plant:
                        await habit(plant, served)
            await asyncio.sleep(0.5)

    async def _witness(self, plant, served):
        async with plant.subscribe(WITNESSED, queue_size=100) as changes:
            async for changed in changes:
                self.seen |= {(tag, to_us(reading.timestamp)): reading.value for tag, reading in changed.items()}
                served()

    async def _instruct(self, plant, served):
        """Breaks the plant now and then, and brings it back after each trip."""
        tripped_at_s = None
        while True:
            readings = await plant.read(["Sim.Time", "Sim.Speed", "SIS.Tripped", "Truth.Faults", "TIC101.MODE"])
            self.time_s, speed, tripped, faults, mode = (reading.value for reading in readings.values())
            if speed != self.speed:
                await plant.write("Sim.Speed", self.speed)
            tripped_at_s = (tripped_at_s or self.time_s) if tripped else None
            with suppress(Refused):
                if tripped and not faults and self.time_s > tripped_at_s + 60:
                    await plant.call("SIS.Reset")
                elif not tripped and mode == 0:
                    await plant.call("Startup.Begin")
                elif not tripped and self.time_s >= self.next_fault_s and not await plant.value("Startup.Active"):
                    await plant.call("Sim.Inject", json.dumps(next(self._faults)))
                    self.next_fault_s = self.time_s + self._fault_every_s
            served()
            await asyncio.sleep(0.1)

    async def _subscribe(self, plant, served):
        async with plant.subscribe(interval_s=1) as changes:
            async for _ in changes:
                served()

    async def _poll(self, plant, served):
        while True:
            await plant.read(["TIC101.PV", "FIC101.PV", "Supervisor.Status"])
            served()
            await asyncio.sleep(0.5)

    async def _follow_events(self, plant, served):
        async with plant.events() as events:
            async for event in events:
                if event.alarm and not event.acknowledged:
                    with suppress(UserError):  # the other operator was quicker
                        await plant.acknowledge(event.alarm, "seen")
                served()

    async def _read_history(self, plant, served):
        while True:
            await plant.aggregate("TIC101.PV", datetime.now(UTC) - timedelta(minutes=5), None, 10)
            await plant.history("FIC101.SP", datetime.now(UTC) - timedelta(minutes=1))
            served()
            await asyncio.sleep(2)

    async def _drop_in(self, plant, served):
        await plant.alarms()
        served()
        await asyncio.sleep(1.5)

    async def _browse(self, served):
        async with wire(self._site.console_url) as page:
            while page.first["type"] == "welcome":
                await page.hear("beat")
                served()
