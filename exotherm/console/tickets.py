"""Encrypted logins for a browser to keep. The console holds only the key, so it cannot log in by itself."""

import secrets
import struct
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from filelock import FileLock

from twin.config.secrets import private_folder, write_private
from twin.errors import UserError
from twin.tags.declarations import User

PEOPLE = (User.VIEWER, User.OPERATOR, User.INSTRUCTOR)
VALID_S = 12 * 3600

_KEY_BYTES = 32
_HEAD = struct.Struct(">IqB")  # when it expires, `_boot_s` as it was sealed, and the user's place in PEOPLE


class Login(NamedTuple):
    user: User
    password: str


def console_folder(state_dir: Path) -> Path:
    return state_dir / "console"


def _boot_s() -> int:
    """The time of day at which the monotonic clock stood at zero. Setting the system clock moves it."""
    return round(time.time() - time.monotonic())


class Tickets:
    def __init__(self, state_dir: Path) -> None:
        self._boot_s = _boot_s()
        path = private_folder(console_folder(state_dir)) / "ticket.key"
        with FileLock(path.with_name(".lock")):
            if not path.is_file() or path.stat().st_size != _KEY_BYTES:
                write_private(path, secrets.token_bytes(_KEY_BYTES))
            self._cipher = AESSIV(path.read_bytes())

    def seal(self, login: Login, valid_s: float = VALID_S) -> str:
        head = _HEAD.pack(int(time.time() + valid_s), _boot_s(), PEOPLE.index(login.user))
        return urlsafe_b64encode(self._cipher.encrypt(head + login.password.encode(), None)).decode().rstrip("=")

    def open(self, ticket: str) -> Login:
        with suppress(InvalidTag, ValueError):
            plain = self._cipher.decrypt(urlsafe_b64decode(ticket + "=="), None)
            expires, boot_s, user = _HEAD.unpack_from(plain)
            # If the system clock has been set since, the ticket's age is measured by the monotonic clock.
            now = boot_s + time.monotonic() if abs(boot_s - self._boot_s) <= 1 else time.time()
            if now < expires:
                return Login(PEOPLE[user], plain[_HEAD.size :].decode())
        raise UserError("That link or login has expired, or is another console's. `exotherm link` prints a new one.")

    def link(self, url: str, login: Login) -> str:
        """A browser sends a fragment to no server, so the ticket is in no request line, log or referrer."""
        return f"{url}/#{self.seal(login)}"
