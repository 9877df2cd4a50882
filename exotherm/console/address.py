"""Where the console listens. A running one leaves its URL in the state folder, from which the link is made."""

import errno
import socket
from contextlib import suppress
from pathlib import Path

from exotherm.console.tickets import Login, Tickets, console_folder
from twin.config.endpoint import is_loopback
from twin.config.secrets import known_password
from twin.config.settings import Settings
from twin.errors import UserError
from twin.tags.declarations import User

_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


def listen(host: str, port: int) -> list[socket.socket]:
    """On every address of `host`: a program that held the other half of `localhost` would be handed the link."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = ["127.0.0.1", "::1"] if host.lower() == "localhost" else [str(entry[4][0]) for entry in found]
        for address in dict.fromkeys(addresses):
            try:
                family = socket.AF_INET6 if ":" in address else socket.AF_INET
                chosen = sockets[0].getsockname()[1] if sockets else port
                sockets.append(socket.create_server((address, chosen), family=family))
            except OSError as error:
                if error.errno not in _NO_SUCH_ADDRESS:
                    raise
    except (socket.gaierror, UnicodeError):
        pass
    except OSError as error:
        for each in sockets:
            each.close()
        if sockets and not port and error.errno == errno.EADDRINUSE:
            return listen(host, port)
        problem = "is taken" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise UserError(f"the console's port {port} {problem}. Choose another with --http-port.") from None
    if not sockets:
        raise UserError(f"the console cannot listen on {host}, which is not an address of this machine.")
    return sockets


def url_of(host: str, port: int, encrypted: bool) -> str:
    name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"{'https' if encrypted else 'http'}://{name}:{port}"


def needs_encryption(host: str) -> bool:
    return not is_loopback(host)


def announcement(state_dir: Path) -> Path:
    return console_folder(state_dir) / "url"


def login_link(settings: Settings, user: User = User.INSTRUCTOR) -> str | None:
    """The one-click link to this state folder's console, if one runs. It is made by whoever knows the password."""
    with suppress(OSError):
        url, password = announcement(settings.state_dir).read_text(), known_password(settings, user)
        return Tickets(settings.state_dir).link(url, Login(user, password)) if password else url
    return None
