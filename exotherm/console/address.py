"""Where the console listens. A running one leaves its URL in the state folder, from which the link is made."""

from contextlib import suppress
from pathlib import Path

from exotherm.console.tickets import Login, Tickets, console_folder
from twin.config.endpoint import is_loopback, is_wildcard
from twin.config.secrets import known_password
from twin.config.settings import Settings
from twin.tags.declarations import User


def url_of(host: str, port: int, encrypted: bool) -> str:
    name = "localhost" if is_wildcard(host) else f"[{host}]" if ":" in host else host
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
