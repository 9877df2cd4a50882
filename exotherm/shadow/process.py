"""The shadow's process: it polls the plant, and serves what it has read."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

from exotherm.bridge.device import DeviceLost
from exotherm.shadow.mapping import ShadowMap
from exotherm.shadow.plant import ShadowPlant
from exotherm.shadow.quality import Observation, QualityMonitor, check_nodes, lost
from exotherm.shadow.source import WrongMap, connect
from twin.config.endpoint import Endpoint, announce, announced, is_loopback, listen, withdraw
from twin.config.secrets import ensure_passwords, private_folder
from twin.config.settings import Settings
from twin.errors import UserError, sole
from twin.history.historian import Historian
from twin.live.plant import TICK_S
from twin.live.process import claim_folder
from twin.opcua.server import PlantServer

RETRY_S = 1.0
_RETRY_LOGIN_S = 900.0  # more often could lock the account
_NEAR_UPDATE = 0.15  # of a period


class Poller:
    """Polls at a fixed period. While the link is down, it reports that at the same period."""

    def __init__(self, plant: ShadowPlant, plan: ShadowMap, settings: Settings, on_first: Callable[[], None]) -> None:
        self._plant, self._plan, self._settings, self._on_first = plant, plan, settings, on_first
        self._quality, self._period_s = QualityMonitor(plan), plan.file.period_s
        self._origin, self._beat = time.monotonic(), 0
        self._is_first, self._is_strict, self._why_lost = True, True, ""
        self._shift_s, self._shifted_at = 0.0, -math.inf

    async def run(self, is_strict: bool) -> None:
        """If it `is_strict`, a wrong map or password is an error at the first try. Later it is a lost link."""
        self._is_strict = is_strict
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._report_loss())
            while True:
                try:
                    await self._follow()
                except (DeviceLost, UserError) as error:
                    if self._is_strict and isinstance(error, UserError):
                        raise
                    self._why_lost = str(error)
                    await asyncio.sleep(RETRY_S if isinstance(error, DeviceLost | WrongMap) else _RETRY_LOGIN_S)

    async def _follow(self) -> None:
        async with connect(self._plan, self._settings) as source:
            try:
                while True:
                    await self._next_beat()
                    poll = await source.poll()
                    if self._is_strict:
                        check_nodes(self._plan, poll)
                    self._why_lost = ""
                    self._show(self._quality(time.monotonic(), poll))
                    self._keep_clear_of_updates(self._quality.age_s / self._period_s)
            except DeviceLost as error:
                self._why_lost = str(error)  # at once, as hanging up on a dead server takes a while
                raise

    async def _report_loss(self) -> None:
        while True:
            await self._next_beat()
            if self._why_lost:
                self._show(lost(self._plan, self._why_lost))

    @property
    def _beats(self) -> float:
        return (time.monotonic() - self._origin - self._shift_s) / self._period_s

    async def _next_beat(self) -> None:
        await asyncio.sleep((max(math.floor(self._beats), self._beat) + 1 - self._beats) * self._period_s)

    def _show(self, observation: Observation) -> None:
        self._beat = max(round(self._beats), self._beat + 1)
        self._plant.see(round(self._beat * self._period_s, 3), observation)
        if self._is_first:
            self._is_first = self._is_strict = False
            self._on_first()

    def _keep_clear_of_updates(self, age: float) -> None:
        """Polls that race with the server's own cycle would see some samples twice and miss others."""
        is_close = 0 < age < _NEAR_UPDATE or abs(age - 1) < _NEAR_UPDATE
        if is_close and self._beat >= self._shifted_at + 60:
            self._shift_s, self._shifted_at = self._period_s / 2 - self._shift_s, self._beat


async def serve(
    settings: Settings,
    *,
    plan: ShadowMap,
    restarted: bool = False,
    on_ready: Callable[[Endpoint], None] = lambda endpoint: None,
    on_serving: Callable[[PlantServer], None] = lambda server: None,
) -> None:
    """Until cancelled. `on_ready` is called once the plant's server has answered, or has failed to."""
    async with AsyncExitStack() as stack:
        before = announced(settings)
        claim_folder(settings, stack)
        _refuse_own_address(settings, plan)
        port = settings.port or (before.port if before and restarted else 0)
        sockets = [*map(stack.enter_context, listen(settings.host, port, "--port"))]
        # A real plant's history is kept apart from that of any simulated one.
        history = Historian(private_folder(settings.state_dir / "shadow"), plan.table, settings.history)
        await history.start()
        stack.push_async_callback(history.stop)
        plant = ShadowPlant(settings, ensure_passwords(settings), history, plan)
        stack.callback(plant.server.close)
        stack.callback(plant.stop)
        endpoint, seen = Endpoint.reaching(settings.host, sockets[0].getsockname()[1]), asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(Poller(plant, plan, settings, seen.set).run(is_strict=not restarted))
                await seen.wait()
                await plant.server.listen(sockets)
                announce(settings, endpoint)
                stack.callback(withdraw, settings)
                on_ready(endpoint)
                on_serving(plant.server)
                while True:
                    plant.tick()
                    await asyncio.sleep(TICK_S)
        except ExceptionGroup as errors:
            raise sole(errors, UserError) from None


def _refuse_own_address(settings: Settings, plan: ShadowMap) -> None:
    theirs = urlsplit(plan.url)
    if theirs.port == settings.port and is_loopback(theirs.hostname or ""):
        raise UserError(
            f"the plant's server is on port {settings.port} of this computer. Give the shadow another --port."
        )


async def read_once(plan: ShadowMap, settings: Settings) -> Observation:
    try:
        async with connect(plan, settings) as source:
            check_nodes(plan, poll := await source.poll())
    except DeviceLost as error:
        raise UserError(f"cannot reach {plan.url}: {error}") from None
    return QualityMonitor(plan)(0.0, poll)
