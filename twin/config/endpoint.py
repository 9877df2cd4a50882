"""Where a plant listens. A running twin leaves its address in the state folder, so commands need no flags."""

import ipaddress
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from twin.config.secrets import write_private
from twin.config.settings import Settings

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Endpoint(NamedTuple):
    host: str
    port: int

    @property
    def url(self) -> str:
        return f"opc.tcp://[{self.host}]:{self.port}" if ":" in self.host else f"opc.tcp://{self.host}:{self.port}"

    @classmethod
    def reaching(cls, host: str, port: int) -> "Endpoint":
        """Where to connect to a server that listens on `host`."""
        return cls(_WILDCARDS.get(host, host), port)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _path(settings: Settings) -> Path:
    return settings.state_dir / "endpoint.json"


def announce(settings: Settings, endpoint: Endpoint) -> None:
    write_private(_path(settings), json.dumps(endpoint._asdict()).encode())


def withdraw(settings: Settings) -> None:
    _path(settings).unlink(missing_ok=True)


def announced(settings: Settings) -> Endpoint | None:
    with suppress(OSError, ValueError, TypeError):
        return Endpoint(**json.loads(_path(settings).read_bytes()))
    return None


def find_endpoint(settings: Settings) -> Endpoint:
    """What the user gave, else what the state folder's twin announced, else the defaults."""
    given, running = settings.model_fields_set, announced(settings)
    host = settings.host if "host" in given or running is None else running.host
    elsewhere = running is None or not (host == running.host or is_loopback(Endpoint.reaching(host, 0).host))
    port = settings.port if running is None or elsewhere or ("port" in given and settings.port) else running.port
    return Endpoint.reaching(host, port)
