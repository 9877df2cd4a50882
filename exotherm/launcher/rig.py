"""A twin and its interlock for tests and proofs, and the thread from which they are driven."""

import asyncio
import logging
import os
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from exotherm.launcher.child import Child, account_of_end
from exotherm.launcher.roles import INTERLOCK, SUPERVISOR, TWIN, Role, with_passwords
from twin.client import PlantClient
from twin.client.connection import ConnectionLost
from twin.config.secrets import known_password, password_variable
from twin.config.settings import PREFIX, Settings
from twin.errors import UserError
from twin.tags.declarations import User

START_WITHIN_S = 300.0  # the first start on a machine compiles the model

Result = TypeVar("Result")


class Rig:
    """One plant. `speed` is what tests run at, and `controller_wait_s` how long each waits for a controller."""

    def __init__(
        self, settings: Settings, attach: bool = False, speed: float = 0, controller_wait_s: float | None = None
    ):
        self.settings, self.attached, self.speed, self.controller_wait_s = settings, attach, speed, controller_wait_s
        self.url, self.modbus_port = "", 0
        self.chosen: dict[str, Any] = {}  # the options that chose the plant, as variables
        self.warnings: deque[str] = deque(maxlen=10)
        self.client: PlantClient
        self._children: dict[Role, tuple[Child, asyncio.Task[None]]] = {}
        self._launched: list[tuple[subprocess.Popen[str], str, Path]] = []
        self._stack, self._launches = AsyncExitStack(), ExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="exotherm", daemon=True)

    def environment(self) -> dict[str, str]:
        """The variables for a controller's process: this one's, and where and how `controller` logs in."""
        endpoint = self.client.endpoint
        ours = {"HOST": endpoint.host, "PORT": endpoint.port, "STATE_DIR": self.settings.state_dir}
        ours |= {"MODBUS__PORT": self.modbus_port} if self.modbus_port else {}
        ours |= {name: value for name, value in self.chosen.items() if value}
        password = {password_variable(User.CONTROLLER): known_password(self.settings, User.CONTROLLER) or ""}
        return dict(os.environ) | {PREFIX + name: str(value) for name, value in ours.items()} | password

    def launch(self, *command: str | Path, **options: Any) -> "subprocess.Popen[str]":
        """Start a process with `environment()`, until the session ends. If it fails, tests fail with its error."""
        log = Path(self._launches.enter_context(TemporaryDirectory()), "errors")
        with log.open("wb") as errors:
            process = subprocess.Popen(command, env=self.environment(), stderr=errors, text=True, **options)
        self._launches.enter_context(process)
        self._launches.callback(process.terminate)
        self._launched.append((process, " ".join(Path(word).name for word in command), log))
        return process

    @property
    def address(self) -> str:
        return self.url + f" or Modbus port {self.modbus_port}" * bool(self.modbus_port)

    async def is_outside(self) -> bool:
        """Whether the user's PLC is this run's safety system."""
        return bool(self.client.table.safety_outputs and await self.client.value("SafetyPLC.Active"))

    async def has_controller(self) -> bool:
        """A safety PLC takes no valve, but it has a response time once it has answered in this run."""
        return bool(await self.client.value("Controller.Response" if await self.is_outside() else "Controller.Active"))

    async def wait_for_controller(self, timeout_s: float, check: Callable[[], None] = lambda: None) -> None:
        """Until an outside controller has the valves, or a safety PLC answers. `check` may raise meanwhile."""
        deadline = self._loop.time() + timeout_s
        while not await self.has_controller():
            check()
            if self._loop.time() > deadline:
                status = await self.client.value("Controller.Status")
                raise UserError(f"no controller took over within {timeout_s:g} s at {self.address}. {status}")
            await asyncio.sleep(0.005)

    def submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(self._naming_the_cause(work), self._loop)

    async def _naming_the_cause(self, work: Coroutine[Any, Any, Result]) -> Result:
        __tracebackhide__ = True
        try:
            return await work
        except ConnectionLost:
            if TWIN in self._children:
                await asyncio.wait([self._children[TWIN][1]], timeout=1)  # its socket closes before it has ended
                self.check_processes()
            raise

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        __tracebackhide__ = True
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C or a test's timeout, the stepping must stop too

    def open(self) -> None:
        self._thread.start()
        self.run(self._open())

    def close(self) -> None:
        self._launches.close()
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _open(self) -> None:
        if not self.attached:
            at_rest = {"scenario": None, "seed": None, "mode": None, "speed": 0.0}
            self.settings = with_passwords(self.settings).model_copy(update=at_rest)
            twin = self._start(TWIN, fresh=True)
            # Port 0 sends a client to the address that its own twin announces.
            self.settings = self.settings.model_copy(update={"port": 0})
            self._start(INTERLOCK)
            await self._until(lambda: asyncio.sleep(0, twin.ready.done()), "the twin and the interlock")
        self.client = await self._stack.enter_async_context(PlantClient(self.settings, User.INSTRUCTOR))
        self.url, self.modbus_port = self.client.endpoint.url, await self.client.value("Controller.ModbusPort")
        if self.attached:
            found = {name: await self.client.value(name) for name in ("Supervisor.Mode", "Sim.Speed")}
            self._stack.push_async_callback(self._hand_back, found)

    async def _hand_back(self, found: dict[str, Any]) -> None:
        await self.client.call("Sim.Load", "seed: 0")
        await self.client.write_many(found)

    def _start(self, role: Role, **options: Any) -> Child:
        child = Child(role, self.settings, self._hear, **options)
        self._children[role] = (child, asyncio.create_task(child.keep_running()))
        return child

    def _hear(self, who: str, text: str, level: int) -> None:
        if level >= logging.WARNING:
            self.warnings.append(f"{who}: {text}")

    def check_processes(self) -> None:
        """Raises the error of a process that has ended by itself."""
        for child, task in self._children.values():
            if task.done():
                raise UserError("\n".join([str(task.exception()), *child.output]))
        for process, name, log in self._launched:
            if (code := process.poll()) is not None and code > 0:  # a test may stop its controller on purpose
                output = log.read_text(encoding="utf-8", errors="replace").splitlines()[-60:]
                raise UserError("\n".join([account_of_end(name, code, output), *output]))

    async def _until(self, holds: Callable[[], Coroutine[Any, Any, Any]], what: str) -> None:
        deadline = self._loop.time() + START_WITHIN_S
        while not await holds():
            self.check_processes()
            if self._loop.time() > deadline:
                raise UserError(f"{what} did not start within {START_WITHIN_S:g} s. {' '.join(self.warnings)}")
            await asyncio.sleep(0.02)

    async def supervise(self, wanted: bool) -> None:
        """A test that did not ask for the supervisor does not get it, so no result depends on the tests' order."""
        if self.attached:
            if wanted and not await self.client.value("Supervisor.Attached"):
                raise UserError(f"the plant at {self.url} has no supervisor. Start one: exotherm supervisor")
        elif wanted != (SUPERVISOR in self._children):
            if wanted:
                self._start(SUPERVISOR)
            else:
                await self._stop(SUPERVISOR)

            async def settled() -> bool:
                return bool(await self.client.value("Supervisor.Attached") == wanted)

            await self._until(settled, "the supervisor")

    async def _stop(self, role: Role) -> None:
        child, task = self._children.pop(role)
        child.wind_down()
        await child.stop()
        await asyncio.gather(task, return_exceptions=True)

    async def _close(self) -> None:
        with suppress(UserError):
            await self._stack.aclose()
        for role in list(self._children):  # the twin first, or it would trip on the loss of its interlock
            await self._stop(role)
