"""The twin's process."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from twin.config.endpoint import Endpoint, announce, announced, listen, withdraw
from twin.config.scenario import Scenario, load_scenario
from twin.config.secrets import ensure_passwords, private_folder
from twin.config.settings import Settings
from twin.errors import UserError
from twin.history.historian import Historian
from twin.live.methods import Methods
from twin.live.plant import LivePlant
from twin.live.saved import choose_start
from twin.modbus.layout import layout_for
from twin.modbus.server import ModbusServer
from twin.opcua.server import PlantServer
from twin.simulation.simulation import Simulation

log = logging.getLogger(__name__)


async def serve(
    settings: Settings,
    *,
    fresh: bool = False,
    restarted: bool = False,
    wait_for_supervisor: bool = False,
    on_listening: Callable[[Endpoint], None] = lambda endpoint: None,
    on_ready: Callable[[Endpoint], None] = lambda endpoint: None,
    on_serving: Callable[[PlantServer], None] = lambda server: None,
) -> None:
    """Run the twin until cancelled, which is an orderly stop.

    It resumes its saved state unless `fresh`, a scenario or a seed asks for a new run. A launcher passes `restarted`
    after a crash: the twin then resumes whatever was asked, at its last speed and port, or else starts tripped.
    `on_listening` is called once clients can connect, and `on_ready` once the plant can run: when the interlock,
    and with `wait_for_supervisor` the supervisor, has attached. `on_serving` then gets the server.
    """
    async with _assembled(settings, fresh, restarted, wait_for_supervisor) as (plant, endpoint):

        async def tell_ready() -> None:
            await plant.started.wait()
            on_ready(endpoint)
            on_serving(plant.server)

        log.info("Listening on %s", endpoint.url)
        on_listening(endpoint)
        telling = asyncio.create_task(tell_ready())
        try:
            await plant.keep_running()
        except asyncio.CancelledError:
            plant.stop()
            raise
        finally:
            telling.cancel()


def claim_folder(settings: Settings, stack: AsyncExitStack) -> Path:
    """The twin's folder. One server at a time may use a state folder."""
    folder = private_folder(private_folder(settings.state_dir) / "twin")
    try:
        stack.enter_context(FileLock(folder / "lock", timeout=0))
    except Timeout:
        where = f", at {running.url}" if (running := announced(settings)) else ""
        raise UserError(
            f"a plant is already running in {settings.state_dir}{where}. Stop it, or choose another --state-dir."
        ) from None
    return folder


@asynccontextmanager
async def _assembled(
    settings: Settings, fresh: bool, restarted: bool, wait_for_supervisor: bool
) -> AsyncIterator[tuple[LivePlant, Endpoint]]:
    """What the user can have got wrong is checked first, before the saved state is touched."""
    table = settings.plant.table
    scenario = (load_scenario(settings.scenario, table) if settings.scenario else Scenario()).with_seed(settings.seed)
    if settings.modbus.io_list and settings.modbus.port is None:
        raise UserError("an I/O list needs the Modbus server. Add --modbus-port.")
    layout = None if settings.modbus.port is None else layout_for(settings.modbus, table)
    async with AsyncExitStack() as stack:
        before, folder = announced(settings), claim_folder(settings, stack)

        def opened(port: int | None, flag: str) -> list[socket.socket]:
            return [] if port is None else [*map(stack.enter_context, listen(settings.host, port, flag))]

        sockets = opened(settings.port or (before.port if before and restarted else 0), "--port")
        modbus_sockets = opened(settings.modbus.port, "--modbus-port")
        passwords = ensure_passwords(settings)
        Simulation(settings.plant, scenario).model.prepare()  # compile before any watchdog runs
        history = Historian(folder, table, settings.history)
        await history.start()
        stack.push_async_callback(history.stop)
        start = choose_start(settings, scenario, history, fresh, restarted)
        log.info("%s", start.story)
        plant = LivePlant(settings, passwords, history, start, wait_for_supervisor, lambda own: Methods(own).by_name)
        await history.flush()
        gc.freeze()  # or each full collection would walk the address space, and hold up a scan
        stack.callback(gc.unfreeze)
        if layout:
            if layout.notice:
                log.warning("%s", layout.notice)
            modbus = ModbusServer(settings.modbus, plant, layout)
            stack.callback(modbus.close)
            await modbus.listen(modbus_sockets)
            plant.show_modbus_port(modbus_port := modbus_sockets[0].getsockname()[1])
            log.info("Modbus TCP is on, at port %d.", modbus_port)
        await plant.server.listen(sockets)
        endpoint = Endpoint.reaching(settings.host, sockets[0].getsockname()[1])
        try:
            announce(settings, endpoint)
        except UserError as error:  # a full disk must not keep the plant from running
            log.warning("Commands will need --port %d: %s", endpoint.port, error)
        stack.callback(withdraw, settings)
        yield plant, endpoint
