"""Passwords: from the settings, or generated once into the state folder, one private file for each user."""

import os
import secrets
import tempfile
from pathlib import Path

from filelock import FileLock

from twin.config import documents
from twin.config.settings import PREFIX, Settings
from twin.errors import UserError
from twin.tags.declarations import User


def password_variable(user: User) -> str:
    return f"{PREFIX}PASSWORDS__{user.upper()}"


def password_path(settings: Settings, user: User) -> Path:
    return settings.state_dir / "passwords" / user.value


def known_password(settings: Settings, user: User) -> str | None:
    if (given := getattr(settings.passwords, user.value)) is not None:
        return str(given.get_secret_value())
    path = password_path(settings, user)
    return documents.read_text(path).strip() or None if path.is_file() else None


def ensure_passwords(settings: Settings) -> dict[User, str]:
    """Every user's password, generating those that are missing. For the twin and its launcher only."""
    passwords = {user: known_password(settings, user) for user in User}
    if all(passwords.values()):
        return {user: password for user, password in passwords.items() if password}
    with FileLock(private_folder(settings.state_dir / "passwords") / ".lock"):
        for user in User:
            if known_password(settings, user) is None:
                write_private(password_path(settings, user), f"{secrets.token_hex(12)}\n".encode(), durable=True)
    return ensure_passwords(settings)


def private_folder(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create {folder}: {error.strerror}. Choose another folder with --state-dir.") from None
    return folder


def write_private(path: Path, content: bytes, durable: bool = False) -> None:
    """Whole or not at all, and readable by its owner alone. Unless it is `durable`, a power cut may leave it empty."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".")
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        Path(draft).replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}. Choose another folder with --state-dir.") from None
