"""Where a plant listens. A running twin leaves its address in the state folder, so commands need no flags."""

import errno
import ipaddress
import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from twin.config.secrets import write_private
from twin.config.settings import Settings
from twin.errors import UserError

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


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


def is_wildcard(host: str) -> bool:
    return host in _WILDCARDS


def network_addresses(host: str) -> list[str]:
    """Where other machines can reach this one: its IPv6 addresses if `host` is one, and otherwise its IPv4 ones."""
    import psutil

    family, cards = socket.AF_INET6 if ":" in host else socket.AF_INET, psutil.net_if_stats()
    found = [
        ipaddress.ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == family and (name not in cards or cards[name].isup)  # an alias has no card of its own
    ]
    # A link-local IPv6 address works only with a zone, which differs on each client.
    return [
        str(each)
        for each in dict.fromkeys(found)
        if not (each.is_loopback or (each.version == 6 and each.is_link_local))
    ]


def listen(host: str, port: int, setting: str) -> list[socket.socket]:
    """One port on every address of `host`, since clients differ in whether localhost means IPv4 or IPv6.

    `setting` is what the user chooses the port with, such as --http-port.
    """
    sockets: list[socket.socket] = []
    for address in _addresses(host):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        chosen = sockets[0].getsockname()[1] if sockets else port
        try:
            sockets.append(socket.create_server((address, chosen), family=family, backlog=256))
        except OSError as error:
            if error.errno in _NO_SUCH_ADDRESS:
                continue  # a machine with no IPv6
            for opened in sockets:
                opened.close()
            if error.errno == errno.EADDRINUSE and chosen != port:
                return listen(host, port, setting)
            problem = "is taken" if error.errno == errno.EADDRINUSE else "is not open to this user"
            raise UserError(f"port {port} {problem}. Choose another with {setting}.") from None
        # Without it a reply can wait 40 ms. Connections inherit it; asyncio sets it only on its own sockets.
        sockets[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not sockets:
        raise UserError(f"cannot listen on {host[:100]!r}, which is not an address of this machine.")
    return sockets


def _addresses(host: str) -> list[str]:
    if host.lower() == "localhost":
        return ["127.0.0.1", "::1"]
    try:
        return sorted({str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)})
    except (OSError, UnicodeError):
        return []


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
