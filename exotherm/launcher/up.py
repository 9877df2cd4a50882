"""The whole plant from one command."""

import asyncio
import logging
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from rich.console import Console

from exotherm.console.address import login_link, url_of
from exotherm.launcher.child import Child
from exotherm.launcher.roles import CONSOLE, INTERLOCK, ROLES, SHADOW, SUPERVISOR, TWIN, with_passwords
from exotherm.launcher.view import View
from twin.config.endpoint import Endpoint, is_wildcard, network_addresses
from twin.config.plants import true_plant
from twin.config.scenario import load_scenario
from twin.config.secrets import private_folder
from twin.config.settings import Settings
from twin.errors import UserError

if TYPE_CHECKING:
    from exotherm.shadow.mapping import ShadowMap

_SILENT_S = 3.0


async def up(settings: Settings, fresh: bool, supervised: bool, shadow: "ShadowMap | None" = None) -> None:
    """Run until cancelled. A process that ends before the plant is ready ends them all, with its own message.

    With `shadow`, the plant that it maps takes the place of the twin and its interlock.
    """
    if settings.scenario and not shadow:
        scenario = load_scenario(settings.scenario, settings.plant.table)
        if scenario.truth:
            true_plant(settings.plant, scenario.truth_overrides)
    try:
        # The twin has a lock of its own, but by the time that it fails its clients would have joined the other plant.
        with FileLock(private_folder(settings.state_dir) / "up.lock", timeout=0):
            await _launch(settings, fresh, supervised, shadow)
    except Timeout:
        raise UserError(
            f"`exotherm up` is already running in {settings.state_dir}. Stop it, or start a second plant with "
            "another --state-dir and --port."
        ) from None


async def _launch(settings: Settings, fresh: bool, supervised: bool, shadow: "ShadowMap | None") -> None:
    settings = with_passwords(settings)
    # Port 0 sends a client to the address that its own twin announces, never to another program on the usual port.
    as_client = settings.model_copy(update={"port": 0})
    view = View(Console(highlight=False), shadow.table if shadow else settings.plant.table)
    if shadow:
        twin = Child(SHADOW, settings, view.say, plan=shadow, shown=view.tags)
    else:
        twin = Child(TWIN, settings, view.say, fresh=fresh, wait_for_supervisor=supervised, shown=view.tags)
    console = Child(CONSOLE, as_client, view.say, listen=settings.host)
    left_out = (TWIN, SHADOW, CONSOLE, INTERLOCK if shadow else None, None if supervised else SUPERVISOR)
    others = [console, *(Child(role, as_client, view.say) for role in ROLES.values() if role not in left_out)]
    for child in others:
        child.withheld = shadow.login.password_variable if shadow else None

    async def once_ready() -> None:
        url = await twin.ready
        # Open pages must find a restarted console where it was, also after --http-port 0.
        console.settings = as_client.model_copy(update={"http_port": urlsplit(await console.ready).port})
        twin.options |= {"restarted": True} if shadow else {"restarted": True, "wait_for_supervisor": False}
        for child in (twin, *others):
            child.restarts = True
        _announce(view, settings, url, await console.ready)
        if shadow:
            view.announce(f"  Shadow    of {shadow.url}. It only reads, and no interlock of ours guards that plant")
        await _show_status(twin, view)

    with view.showing():
        view.say("up", f"Starting {settings.plant.name}. The very first start compiles the solvers, and takes longer.")
        tasks = [asyncio.create_task(child.keep_running()) for child in (twin, *others)]
        tasks.append(watching := asyncio.create_task(once_ready()))
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            next(task for task in tasks if task in ended).result()
        finally:
            watching.cancel()
            await _stop(twin, others)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if twin.restarts:
                view.say("up", "Stopped.", logging.INFO)


async def _show_status(twin: Child, view: View) -> None:
    while True:
        try:
            async with asyncio.timeout(_SILENT_S):
                status = await twin.statuses.get()
        except TimeoutError:
            view.lose_plant()
            continue
        view.update(status["values"])
        view.alarms = frozenset(status["alarms"])
        for text, time_s in status["came"]:
            view.say("alarm", text, logging.WARNING, time_s)


async def _stop(twin: Child, others: list[Child]) -> None:
    """The twin stops first, since it would otherwise trip on the loss of its interlock."""
    for child in (twin, *others):
        child.wind_down()
    await twin.stop()
    await asyncio.gather(*(child.stop() for child in others))


def _announce(view: View, settings: Settings, url: str, console_url: str) -> None:
    folder = f' --state-dir "{settings.state_dir}"' if "state_dir" in settings.model_fields_set else ""
    link = login_link(settings)
    view.announce(f"Ready: {url}", "bold green")
    view.announce(f"  Console   {link}", "bold")
    if is_wildcard(settings.host):
        _announce_network(view, settings, urlsplit(url).port or 0, urlsplit(console_url).port or 0)
    view.announce(
        f"  Tags      such as ns=2;s={next(iter(settings.plant.table.tags))}, which anyone on this machine may read"
    )
    view.announce(f"  Logins    exotherm logins{folder}")


def _announce_network(view: View, settings: Settings, port: int, http_port: int) -> None:
    from twin.config.certificates import Certificates, names_host, read_certificate, thumbprint

    addresses, path = network_addresses(settings.host), Certificates(settings.state_dir).path("twin")
    certificate = read_certificate(path)
    for address in addresses:
        view.announce(f"  Network   {Endpoint(address, port).url}  {url_of(address, http_port, encrypted=True)}")
    view.announce(f"  Identity  the certificate with the thumbprint {thumbprint(certificate)}")
    if lacking := ", ".join(address for address in addresses if not names_host(certificate, address)):
        view.announce(
            f"            It does not name {lacking}, and was kept so that clients go on trusting it. If one objects, "
            f"add the address to server.names, or delete {path}, and start again.",
            "yellow",
        )
