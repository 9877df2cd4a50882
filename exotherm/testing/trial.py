"""One test's use of the plant. Everything here runs on the rig's event loop."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pytest
from numpy.typing import NDArray

from exotherm.launcher.rig import Rig
from exotherm.proof.bench import DEFAULT_TOLERANCE_S, Bench
from exotherm.proof.checks import Check, checks
from exotherm.proof.matrix import matrix_of
from exotherm.proof.report import write_files
from exotherm.proof.results import Proof
from exotherm.proof.session import check_outside, run_checks
from twin.client import PlantClient
from twin.client.controller import Control, SafetyLogic, run_controller, run_safety_logic
from twin.config.plants import plant_path
from twin.config.scenario import bundled_scenarios, load_scenario, parse_scenario
from twin.errors import UserError, choose, suggest
from twin.tags.declarations import User, Value
from twin.tags.logic import NOT_YET
from twin.tags.table import number_for

MOST_SAMPLES_PER_STEP = 3600
_POLL_S = 0.02
_RESET_WITHIN_S = 2.0
_SAFETY_SYSTEMS = ("built_in", "outside")

Scenario = str | Path | Mapping[str, Any] | None


@dataclass(frozen=True)
class Setup:
    """What `@pytest.mark.plant` may say."""

    scenario: Scenario = None
    seed: int | None = None
    supervisor: bool = False
    mode: str | None = None
    speed: float | None = None
    expect_shed: bool = False
    start: str | None = None
    safety_system: str | None = None
    plant: str | None = None

    @classmethod
    def of(cls, test: pytest.Item) -> Self:
        """Nearer marks win. A mark's one positional argument is its scenario."""
        given: dict[str, Any] = {}
        for mark in reversed(list(test.iter_markers("plant"))):
            given |= dict(zip(("scenario",), mark.args, strict=False)) | dict(mark.kwargs)
        names = [field.name for field in fields(cls)]
        for name in given.keys() - names:
            raise UserError(f"pytest.mark.plant has no option {name!r}. {suggest(name, names)}")
        if given.get("plant"):
            given["plant"] = str(plant_path(str(given["plant"]), test.path.parent).resolve())
        return cls(**given)


class NotReached(AssertionError):
    """`wait_for` ran out of plant time, or `prove` found the logic wrong."""


class NotRun(Exception):
    """A check does not apply, so its test is skipped."""


class Trend(NamedTuple):
    """A tag against plant time, with NaN where its quality was Bad."""

    time_s: NDArray[np.float64]
    values: NDArray[np.float64]


class Response(NamedTuple):
    """Plant seconds from the true crossing of a cause's limit, each None until it has come.

    By `acted_s` all of its outputs were de-energised, and by `safe_s` all of its elements had arrived. With no action
    at all, the cause's hazard would have come after `allowed_s`.
    """

    acted_s: float | None
    safe_s: float | None
    allowed_s: float | None


class Tags(dict[str, Any]):
    """What a condition is given: the tags of one scan. It is asked again whenever it reaches for a new one."""

    class Unread(BaseException):  # a condition's own `except Exception` must not catch it
        pass

    def __missing__(self, name: str) -> Any:
        raise self.Unread(name)


Condition = str | Callable[[Tags], object]


class Trial:
    """The methods without an underscore, from `read` on, are those of the `plant` fixture."""

    def __init__(self, rig: Rig, setup: Setup, folder: Path) -> None:
        self.rig, self._setup, self._folder, self._client = rig, setup, folder, rig.client
        self._speed = rig.speed if setup.speed is None else setup.speed
        self._scan_s = rig.client.table.own.scan_s
        self._controller: asyncio.Task[None] | None = None
        self._shed_earlier = False  # in a run of this test that a load or a restore has ended
        self._stepped: list[range] = []  # in this run: the scans at which each step's parts began
        self.began: datetime
        self._run_began: datetime

    async def begin(self) -> None:
        setup = self._setup
        self.rig.warnings.clear()
        self.rig.check_processes()
        await self._client.write("Sim.Speed", 0)
        await self.rig.supervise(setup.supervisor)
        await self.write("Supervisor.Mode", setup.mode or ("auto" if setup.supervisor else "advisory"))
        await self.load(setup.scenario, setup.seed, setup.start)
        self.began, self._shed_earlier = self._run_began, False

    async def objection(self) -> str | None:
        """Why a test whose assertions held has failed all the same."""
        self._check_controller()
        shed = await self._has_shed()
        if shed and not self._setup.expect_shed:
            return (
                "The plant shed to its built-in loops, so this test did not prove the outside controller. "
                "If that was the point, mark it: @pytest.mark.plant(expect_shed=True)"
            )
        return "The test expected a shed, and there was none." if self._setup.expect_shed and not shed else None

    async def _has_shed(self) -> bool:
        return self._shed_earlier or bool(await self.read("Controller.Sheds"))

    async def end(self) -> None:
        with suppress(UserError):
            await self._client.write("Sim.Speed", 0)
        await self._stop_controller()

    async def read(self, tag: str) -> Any:
        """A tag's value; None while its quality is Bad."""
        return await self._client.value(tag)

    async def write(self, tag: str, value: Value) -> None:
        """As the instructor, who may do all that an operator may. A state can be named, as in "man"."""
        found = self._client.table.find(tag)
        await self._client.write(found.name, number_for(found, value) if isinstance(value, str) else value)

    async def call(self, method: str, *arguments: Any) -> Any:
        """Any of the plant's methods, such as SIS.Reset."""
        return await self._client.call(method, *arguments)

    async def inject(self, /, kind: str, target: str, size: float | None = None, **timing: float) -> None:
        """A fault, from now unless `at_min` says otherwise. `over_min` and `until_min` are as in a scenario."""
        fault = {"kind": kind, "target": target, "size": size} | timing
        await self.call("Sim.Inject", json.dumps(fault, default=float))

    async def clear_faults(self, target: str | None = None, kind: str = "") -> None:
        """All of them, those of one target, or one kind of those."""
        await (self.call("Sim.ClearFaults") if target is None else self.call("Sim.ClearFault", target, kind))

    async def force(self, tag: str, value: float) -> None:
        await self.call("Force.Set", tag, value)

    async def release(self, tag: str | None = None) -> None:
        """End one force, or all."""
        await (self.call("Force.ReleaseAll") if tag is None else self.call("Force.Release", tag))

    async def alarms(self) -> list[str]:
        """The names of the active alarms, most severe first."""
        return [event.alarm for event in await self._client.alarms() if event.active]

    async def step(self, seconds: float) -> None:
        """Let so much plant time pass: in lockstep if the plant is paused, and by waiting if it runs."""
        scans = self._scans(seconds)
        if await self.read("Sim.Speed"):
            await self._wait_scans(scans)
        else:
            # The end of each step is published, which gives trends a sample for each plant second.
            await self._step_scans(scans, max(self._scans(1), math.ceil(scans / MOST_SAMPLES_PER_STEP)))

    def _scans(self, seconds: float) -> int:
        scan_s = self._scan_s
        if not (seconds == 0 or scan_s / 2 < seconds < math.inf):
            raise UserError(f"{seconds!r} is not a span of plant time. The shortest is one scan, {scan_s:g} s.")
        return round(seconds / scan_s)

    async def _step_scans(self, scans: int, at_once: int) -> None:
        first = self._scans(await self.read("Sim.Time"))
        self._stepped.append(range(first, first + scans, at_once))
        for done in range(0, scans, at_once):
            await self._client.step(min(at_once, scans - done) * self._scan_s)
            self._check_controller()

    async def _wait_scans(self, scans: int) -> None:
        end = self._scans(await self.read("Sim.Time")) + scans
        while (left := end - self._scans(await self.read("Sim.Time"))) > 0:
            self._check_controller()
            if not await self.read("Sim.Speed"):
                await self._step_scans(left, left)
            await asyncio.sleep(_POLL_S)

    async def wait_for(self, condition: Condition, within_s: float, every_s: float = 1.0) -> float:
        """Run until a flag is set, or `condition(tags)` is true. Returns the plant seconds that it took, or fails."""
        __tracebackhide__ = True
        holds = (lambda tags: tags[condition]) if isinstance(condition, str) else condition
        names, start_s = ["Sim.Time"], await self.read("Sim.Time")
        limit, interval = self._scans(within_s), max(self._scans(every_s), 1)
        while True:
            readings, find = await self._client.read(names), self._client.table.find
            values = {name: readings[find(name).name].value for name in names}
            tags = Tags({name: math.nan if value is None else value for name, value in values.items()})
            try:
                met = holds(tags)
            except Tags.Unread as unread:
                names.append(unread.args[0])
                continue
            scans, scan_s = self._scans(tags["Sim.Time"] - start_s), self._scan_s
            if met and met == met and scans <= limit + interval:  # NaN is true
                return round(scans * scan_s, 6)
            if scans >= limit:
                last = ", ".join(f"{name} = {value!r}" for name, value in tags.items())
                raise NotReached(f"The condition did not come true within {within_s:g} s of plant time: {last}")
            await self.step(min(interval, limit - scans) * scan_s)

    async def trend(self, tag: str) -> Trend:
        """A tag since the last reset, load or restore: each plant second of a step, or each scan in real time."""
        span = (self._run_began, await self._now() + timedelta(microseconds=1))
        clock, readings = [await self._client.history(name, *span, bounds=True) for name in ("Sim.Time", tag)]
        clock = [reading for reading in clock if reading.value is not None]
        times, rows = np.unique(np.array([reading.value for reading in clock], dtype=float), return_index=True)
        stamps = np.array([reading.timestamp.timestamp() for reading in readings])
        held = np.searchsorted(stamps, [max(clock[row].timestamp, span[0]).timestamp() for row in rows], "right") - 1
        try:
            values = np.array([*(reading.value for reading in readings), None], dtype=float)
        except ValueError:
            raise UserError(f"{tag} is text, and has no trend.") from None
        # What else was published during a step depends on the wall clock, and would not repeat.
        scans, kept = np.round(times / self._scan_s), np.ones(len(times), bool)
        for step in self._stepped:
            inside = slice(*np.searchsorted(scans, (step.start, step.stop)))
            kept[inside] = (scans[inside] - step.start) % step.step == 0
        return Trend(times[kept], values[held][kept])

    async def _now(self) -> datetime:
        """By the plant's clock, which may be another machine's."""
        return (await self._client.read(["Sim.Time"]))["Sim.Time"].timestamp

    async def load(self, scenario: Scenario = None, seed: int | None = None, start: str | None = None) -> None:
        """Start anew from a bundled scenario's name, a file beside the test, or a dictionary of a scenario's keys.

        `start` names one of the plant's starting states.
        """
        table = self._client.table
        if isinstance(scenario, str | Path):
            bundled = str(scenario).strip().lower() in bundled_scenarios(table.kind)
            if not (bundled or Path(scenario).suffix or (self._folder / scenario).exists()):
                choose(str(scenario), bundled_scenarios(table.kind), "scenario")
            parsed = load_scenario(str(scenario if bundled else self._folder / scenario), table)
        else:
            parsed = parse_scenario(json.dumps(scenario or {"seed": 0}, default=float), table)
        if start is not None:
            parsed = parsed.model_copy(update={"start": choose(start, table.own.starts, "starting state")})
        if (system := self._setup.safety_system) and "safety_system" not in parsed.model_fields_set:
            parsed = parsed.model_copy(update={"safety_system": choose(system, _SAFETY_SYSTEMS, "safety system")})
        await self._new_run("Sim.Load", text := parsed.with_seed(seed).model_dump_json(exclude_unset=True))
        if await self._is_still_latched():
            await self.call("SIS.Reset")
            await self._client.step(_RESET_WITHIN_S)
            await self._new_run("Sim.Load", text)  # the trip has stopped the equipment meanwhile

    async def _is_still_latched(self) -> bool:
        """A safety PLC keeps its latches from the last run, and no test should depend on the one before."""
        if not (await self.rig.is_outside() and await self.rig.has_controller()):
            return False
        outputs = await self._client.read(self._client.table.safety_outputs.values())
        return not all(reading.value for reading in outputs.values())

    async def snapshot(self) -> str:
        """The whole plant as text, with its faults, forces and alarms. An outside controller's state is its own."""
        return str(await self.call("Sim.Snapshot"))

    async def restore(self, snapshot: str) -> None:
        await self._new_run("Sim.Restore", snapshot)

    async def _new_run(self, method: str, text: str) -> None:
        await self._client.write("Sim.Speed", 0)
        self._shed_earlier = await self._has_shed()
        await self.call(method, text)
        await self._client.step(0)  # returns once all have answered the first frame, so that nothing races with it
        self._run_began, self._stepped = await self._now(), []
        if self.rig.controller_wait_s is not None and method == "Sim.Load":
            await self.wait_for_controller(self.rig.controller_wait_s)
        await self._client.write("Sim.Speed", self._speed)

    async def wait_for_controller(self, timeout_s: float = 60.0) -> None:
        """Until an outside controller has the valves. The timeout is wall time, as the plant may be paused."""
        await self.rig.wait_for_controller(timeout_s, self._check_controller)

    async def control(self, controller: Control | None) -> None:
        """Hand the valves to `controller(frame)`, which returns their commands. None ends it, which is a shed."""
        await self._stop_controller()
        if controller is not None:
            await self._start_controller(lambda client: run_controller(client, controller))

    async def protect(self, logic: SafetyLogic | None) -> None:
        """Make `logic(frame) -> {element: energised}` the safety system. None ends it, as if the PLC were lost."""
        await self._stop_controller()
        if logic is not None:
            if not await self.rig.is_outside():
                check_outside(self._client.table)
                raise UserError('this run has the built-in safety system. Mark: plant(safety_system="outside")')
            await self._start_controller(lambda client: run_safety_logic(client, logic))

    async def response(self, cause: str) -> Response:
        """How quickly the safety system answered the last time that this cause's limit was truly crossed."""
        logic = self._client.table.own.logic
        if not logic.has_matrix:
            check_outside(self._client.table)
        modules = {row.name: row.module for row in logic.causes}
        module = modules[choose(cause, modules, "cause")]
        names = [f"Truth.{module}_{item}" for item in ("CrossedAt", "ActedAt", "SafeAt", "Allowed")]
        known = self._client.table.tags
        crossed, acted, safe, allowed = [await self.read(name) if name in known else NOT_YET for name in names]
        if crossed == NOT_YET:
            return Response(None, None, None)
        acted_s, safe_s = (None if at == NOT_YET else round(at - crossed, 6) for at in (acted, safe))
        return Response(acted_s, safe_s, None if allowed == NOT_YET else allowed)

    async def prove(
        self, check: Check | None = None, tolerance_s: float = DEFAULT_TOLERANCE_S, out: str | Path | None = None
    ) -> Proof:
        """Run one check of `exotherm prove`, or all, in a new run. Its reports go to the folder `out`."""
        __tracebackhide__ = True
        if await self.read("Sim.Plant") != (plant := self.rig.settings.plant).digest:
            raise UserError("the running plant is not the one that was named. Give pytest its --plant.")
        bench = Bench(self._client, matrix_of(plant), await self.rig.is_outside(), tolerance_s, self._speed == 1)
        await self._client.write("Sim.Speed", 0)
        self._shed_earlier = await self._has_shed()
        await bench.begin()
        self._run_began, self._stepped = await self._now(), []
        if bench.outside:
            await self.wait_for_controller(self.rig.controller_wait_s or 60)
        try:
            proof = await run_checks(bench, [check] if check else checks(bench.matrix))
        finally:
            self._check_controller()
        if out is not None:
            write_files(proof, Path(out))
        if failed := [f"{result.check.name}. {result.message}" for result in proof.results if result.problems]:
            raise NotReached("\n".join(failed))
        if not proof.count("passed"):
            raise NotRun(proof.results[0].skipped)
        return proof

    async def _start_controller(self, run: Callable[[PlantClient], Awaitable[None]]) -> None:
        async def logged_in() -> None:
            async with PlantClient(self.rig.settings, User.CONTROLLER) as client:
                await run(client)

        self._controller = asyncio.create_task(logged_in())
        await self.wait_for_controller()

    def _check_controller(self) -> None:
        self.rig.check_processes()
        if (task := self._controller) and task.done():
            self._controller = None
            task.result()

    async def _stop_controller(self) -> None:
        if task := self._controller:
            self._controller = None
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
