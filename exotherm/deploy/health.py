"""Whether a service does its job, asked from inside its container with nothing but its own secrets."""

import asyncio
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from twin.client import PlantClient
from twin.config.settings import Settings
from twin.errors import UserError
from twin.tags.declarations import User

_SIGNS_OF_LIFE = {
    "twin": (User.VIEWER, "Sim.Run"),
    "interlock": (User.INTERLOCK, "SIS.Attached"),
    "supervisor": (User.SUPERVISOR, "Supervisor.Attached"),
}


def check(settings: Settings, service: str) -> None:
    """Raises `UserError` with the reason if it does not."""
    if service == "console":
        _fetch_page(settings.http_port)
    else:
        asyncio.run(_ask_plant(settings, *_SIGNS_OF_LIFE[service]))


async def _ask_plant(settings: Settings, user: User, tag: str) -> None:
    async with PlantClient(settings, user) as plant:
        if not await plant.value(tag):
            raise UserError(f"{tag} is not set.")


def _fetch_page(port: int) -> None:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/")
            status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        raise UserError(f"the console does not answer on port {port}: {error}") from None
    if status != 200:
        raise UserError(f"the console answers with HTTP {status}.")
