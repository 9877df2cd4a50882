"""The bridge's work: each frame goes to the PLC, and each echo of a frame brings its outputs back.

It never answers in the PLC's place. If the PLC stops or cannot be reached, the plant's watchdog takes the valves back.
"""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, suppress

from exotherm.bridge import modbus, opcua
from exotherm.bridge.device import Device, DeviceLost
from exotherm.bridge.mapping import Map
from twin.client import ConnectionLost, LoginRefused, PlantClient
from twin.client.controller import next_frame
from twin.config.secrets import known_password
from twin.config.settings import Settings
from twin.errors import Refused, UserError, sole
from twin.tags.declarations import User, Value
from twin.tags.hil import FRAME, LAST_FRAME

RETRY_S = 0.5
_QUICKEST_POLL_S = 0.001
_SILENT_AFTER_S = 3.0

log = logging.getLogger(__name__)


def check_addresses(plan: Map) -> None:
    """Checks the syntax of the node ids, which needs no connection to the PLC."""
    for point in plan.points if plan.address.scheme == "opc.tcp" else ():
        opcua.node_of(point)


class Bridge:
    def __init__(self, plan: Map, settings: Settings) -> None:
        self._plan, self._settings = plan, settings
        self._said = ""
        self._offered, self._offered_now = 0, asyncio.Event()

    def _say(self, text: str, level: int = logging.WARNING) -> None:
        if text != self._said:
            self._said = text
            log.log(level, "%s", text)

    def _connect(self) -> AbstractAsyncContextManager[Device]:
        return (
            modbus.connect(self._plan)
            if self._plan.address.scheme == "modbus"
            else opcua.connect(self._plan, self._settings)
        )

    async def run(self) -> None:
        """Until cancelled, reconnecting to either side for ever. A wrong map or password is an error."""
        while True:
            try:
                async with self._connect() as device:
                    await self._with_device(device)
            except DeviceLost as error:
                self._say(f"Waiting for the PLC at {self._plan.file.plc}: {error}")
            await asyncio.sleep(RETRY_S)

    async def _with_device(self, device: Device) -> None:
        while True:
            had_password = known_password(self._settings, User.CONTROLLER) is not None
            try:
                async with PlantClient(self._settings, User.CONTROLLER) as plant:
                    await self._copy(device, plant)
            except (ConnectionLost, LoginRefused) as error:
                # Until a plant has first run, there is no password to know.
                if isinstance(error, LoginRefused) and had_password:
                    raise
                self._say(f"Waiting for the plant: {error}")
            await asyncio.sleep(RETRY_S)

    async def _copy(self, device: Device, plant: PlantClient) -> None:
        if await plant.value("Sim.Plant") != self._settings.plant.digest:
            raise UserError(
                f"the map was checked against {self._settings.plant.name}, but the running plant, {plant.table.kind}, "
                "has other tags or parameters. Give both the same --plant and --config."
            )
        self._offered, self._offered_now = 0, asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._feed(device, plant))
                tasks.create_task(self._poll(device, plant))
        except ExceptionGroup as errors:
            raise sole(errors, DeviceLost, UserError) from None

    async def _feed(self, device: Device, plant: PlantClient) -> None:
        plan = self._plan
        while True:
            frame = await next_frame(plant, self._offered)
            await device.write(plan.inputs, [point.to_raw(frame[point.tag.name]) for point in plan.inputs])
            await device.write([plan.frame], [frame[FRAME]])
            self._offered = int(frame[FRAME])
            self._offered_now.set()

    async def _poll(self, device: Device, plant: PlantClient) -> None:
        plan, loop = self._plan, asyncio.get_running_loop()
        await self._offered_now.wait()
        passed_on, pause_s, heard_at = 0.0, _QUICKEST_POLL_S, loop.time()
        while True:
            self._offered_now.clear()
            (echo,) = await device.read([plan.echo])
            if 1 <= echo <= LAST_FRAME and (echo != passed_on or echo == self._offered):
                await self._pass_on(device, plant, int(echo), fresh=bool(passed_on) or echo == self._offered)
                passed_on, pause_s, heard_at = echo, _QUICKEST_POLL_S / 2, loop.time()
            elif loop.time() - heard_at > _SILENT_AFTER_S:
                self._say(f"The PLC does not copy {plan.frame.at} to {plan.echo.at}. Is its program running?")
            if passed_on == self._offered:
                with suppress(TimeoutError):
                    async with asyncio.timeout(RETRY_S):
                        await self._offered_now.wait()
            else:
                await asyncio.sleep(pause_s := min(2 * pause_s, plan.file.poll_s))

    async def _pass_on(self, device: Device, plant: PlantClient, echo: int, fresh: bool) -> None:
        plan, raw = self._plan, await device.read(self._plan.outputs)
        commands: dict[str, Value] = {
            point.tag.name: point.from_raw(number) for point, number in zip(plan.outputs, raw, strict=True)
        }
        try:
            await plant.write_many(commands | {plan.echo.tag.name: echo})
        except Refused as refusal:
            if not self._said.startswith("The plant refuses"):
                self._say(f"The plant refuses the PLC's outputs: {refusal}")
        else:
            if fresh:
                self._say(f"Ready: {plan.file.plc} answers {plant.endpoint.url}", logging.INFO)
