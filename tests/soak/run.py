"""One soak: what is done to the plant, and the evidence that it leaves."""

import asyncio
import random
import signal
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from exotherm.reports.facts import Facts, shift
from supervisor.live.reporting.audit import audit_path, read_audit
from tests.live import DEADLINE_S, eventually
from tests.soak.crowd import WITNESSED, Crowd
from tests.soak.rig import ROLES, running_site
from tests.soak.subjects import Subject
from twin.client import PlantClient
from twin.history.historian import FILE_NAME
from twin.history.journal import Journal
from twin.history.recorder import Recorder
from twin.history.records import EARLIEST, LATEST
from twin.tags.declarations import User
from twin.tags.system import MAX_SPEED

EVERY_BLOW = tuple(product(("kill", "freeze", "disconnect"), (*ROLES, "influxdb")))
CALM_S = 120
KILLS_END = 0.5  # of the run. A restart would hide a leak, so memory is judged after this
_LONGEST_S = {"supervisor": 7.0, "influxdb": 12.0}  # past the supervisor's watchdog and the forwarder's timeout


@dataclass
class Blow:
    """`at_s` is plant time. It struck at `began_us`, was let go at `released_us`, and had passed at `ended_us`."""

    how: str
    target: str
    at_s: float
    length_s: float
    real_time: bool = False
    began_us: int = 0
    released_us: int = 0
    ended_us: int = 0


@dataclass
class Evidence:
    subject: Subject
    calm_us: tuple  # from a kill of the supervisor, on a plant that was healthy, until the first fault
    report: Facts
    blows: list
    plant_s: float
    journal: dict  # tag: [(stamp, value, quality)]
    events: list
    audit: list
    seen: dict
    influx: dict  # tag: {stamp: value}
    influx_events: list
    forwarded_us: int  # InfluxDB should have all up to here
    memory: list  # (plant time, {process: MB})
    unserved: list
    logs: dict
    exit_codes: dict
    integrity: str


def now_us():
    return time.time_ns() // 1000


async def _is(plant, tag, value):
    return await plant.value(tag) == value


def draw_blows(seed, plant_s, rounds):
    """Each kind of blow on each target `rounds` times. One in five falls in real time, and the rest in lockstep."""
    draw = random.Random(seed)
    blows = [
        Blow(
            how,
            target,
            draw.uniform(0, plant_s * (KILLS_END if how == "kill" else 1)),
            0.0 if how == "disconnect" else draw.uniform(0.1, _LONGEST_S.get(target, 4.0)),
            draw.random() < 0.2,
        )
        for how, target in EVERY_BLOW * rounds
    ]
    return sorted(blows, key=lambda blow: blow.at_s)


class Soak:
    def __init__(self, site, plant_s, blows, say):
        self._site, self._plant_s, self._blows, self._say = site, plant_s, blows, say
        self._crowd, self._memory = Crowd(site), []
        self._began, self._first_s = datetime.now(UTC), 0.0
        self._busy, self._slowed = {name: asyncio.Lock() for name in site.targets}, 0

    async def run(self):
        crowd = self._crowd
        async with asyncio.TaskGroup() as tasks:
            background = [tasks.create_task(work) for work in (*crowd.clients(), self._weigh())]
            async with PlantClient(self._site.settings) as plant:
                await eventually(lambda: plant.value("Supervisor.Attached"), DEADLINE_S)
            calm_us = await self._restart_in_the_calm()
            await asyncio.gather(*[await self._when_due(blow, tasks) for blow in self._blows])
            await self._reach(self._first_s + self._plant_s)
            unserved = await self._recover()
            forwarded_us = await self._drain()
            async with PlantClient(self._site.settings, User.OPERATOR) as plant:
                report = await shift(plant, self._began, await plant.now())
            for task in background:
                task.cancel()
        exit_codes = {name: await role.stop() for name, role in self._site.roles.items()}
        return self._gather(calm_us, report, unserved, forwarded_us, exit_codes)

    async def _restart_in_the_calm(self):
        """The faults and the blows are timed from its end."""
        crowd, supervisor = self._crowd, self._site.roles["supervisor"]
        crowd.speed = MAX_SPEED
        await self._reach(CALM_S / 2)
        crowd.speed = 1.0
        async with PlantClient(self._site.settings) as plant:
            await eventually(lambda: _is(plant, "Sim.Speed", 1.0), DEADLINE_S)
            supervisor.kill()
            killed_us = now_us()
            await eventually(lambda: _is(plant, "Supervisor.Attached", False), DEADLINE_S)
            await supervisor.start()
            await eventually(lambda: plant.value("Supervisor.Attached"), DEADLINE_S)
        crowd.speed = MAX_SPEED
        await self._reach(crowd.time_s + CALM_S)
        self._first_s = crowd.next_fault_s = crowd.time_s
        return killed_us, now_us()

    async def _reach(self, time_s):
        while (before := self._crowd.time_s) < time_s:
            await eventually(lambda: self._crowd.time_s > before, DEADLINE_S)

    async def _when_due(self, blow, tasks):
        """Blows on different targets overlap as they fall."""
        await self._reach(self._first_s + blow.at_s)
        return tasks.create_task(self._strike(blow))

    async def _strike(self, blow):
        target = self._site.targets[blow.target]
        async with self._busy[blow.target]:
            if blow.real_time:
                self._slow(+1)
                await asyncio.sleep(0.3)
            self._say(f"{self._crowd.time_s / 3600:6.2f} h  {blow.how} {blow.target} for {blow.length_s:.1f} s")
            assert target.process.poll() is None, f"the {blow.target} ended by itself"
            if blow.how == "freeze":
                target.process.send_signal(signal.SIGSTOP)
            else:
                getattr(target, blow.how)()
            blow.began_us = now_us()
            await asyncio.sleep(blow.length_s)
            blow.released_us = now_us()
            if blow.real_time:
                self._slow(-1)
            if blow.how == "freeze":
                target.process.send_signal(signal.SIGCONT)
            elif blow.how == "kill":
                await target.start()
            blow.ended_us = now_us()

    def _slow(self, change):
        self._slowed += change
        self._crowd.speed = 1.0 if self._slowed else MAX_SPEED

    async def _weigh(self):
        while True:
            self._memory.append((self._crowd.time_s, self._site.memory_mb()))
            await asyncio.sleep(0.25)

    async def _recover(self):
        """Whoever is not back at work, now that all is quiet."""
        since, self._crowd.speed = time.time(), 1.0

        async def missing():
            partners = await plant.read(["SIS.Attached", "Supervisor.Attached"])
            await plant.write("Supervisor.Mode", 2)  # an event, for those who wait for one
            late = [name for name, served_at in self._crowd.served_at.items() if served_at < since]
            return late + [name for name, reading in partners.items() if not reading.value]

        async with PlantClient(self._site.settings, User.OPERATOR) as plant:
            while (unserved := await missing()) and time.time() < since + DEADLINE_S / 2:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
        return unserved

    async def _drain(self):
        until_us, self._crowd.speed = now_us(), 0.0
        async with PlantClient(self._site.settings) as plant:

            async def drained():
                return now_us() > until_us + 2_500_000 and not await plant.value("History.Backlog")

            with suppress(TimeoutError):  # the check of InfluxDB then says what is missing
                await eventually(drained, DEADLINE_S)
        return until_us

    def _gather(self, calm_us, report, unserved, forwarded_us, exit_codes):
        state_dir, query = self._site.settings.state_dir, self._site.database.query
        recorder = Recorder(state_dir / "twin" / FILE_NAME, (), 0)
        recorder.open()
        with closing(recorder), closing(Journal(recorder.path)) as journal:
            tracks = {tag: recorder.track(journal, tag) for tag in recorder.written_us}
            series = {tag: track.read(EARLIEST, LATEST // 2, 10**9).samples() for tag, track in tracks.items()}
            events = [event for _, event in journal.events_after(0, 10**9)]
            integrity = journal._one("PRAGMA integrity_check")
        assert set(WITNESSED) <= set(series)
        return Evidence(
            subject=self._site.subject,
            calm_us=calm_us,
            report=report,
            blows=self._blows,
            plant_s=self._crowd.time_s,
            journal=series,
            events=events,
            audit=list(read_audit(audit_path(state_dir))),
            seen=self._crowd.seen,
            influx={
                tag: {row["time"] // 1000: row.get("value", row.get("text")) for row in query(f'SELECT * FROM "{tag}"')}
                for tag in series
            },
            influx_events=[(row["time"] // 1000, row["message"]) for row in query("SELECT message FROM events")],
            forwarded_us=forwarded_us,
            memory=self._memory,
            unserved=unserved,
            logs={name: role.log.read_text() for name, role in self._site.roles.items()},
            exit_codes=exit_codes,
            integrity=integrity,
        )


async def soak(folder, subject, seed, plant_s, blows, say=print):
    async with running_site(folder, subject, seed) as site:
        return await Soak(site, plant_s, blows, say).run()
