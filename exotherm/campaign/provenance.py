"""What a kept result depends on besides its task: Exotherm's own files, and the software under them."""

import hashlib
import platform
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from twin import PACKAGES

_ROOT = Path(__file__).parents[2]
_FOLDERS = (*PACKAGES, "configs")


class Provenance(NamedTuple):
    code: str
    software: str


@cache
def provenance() -> Provenance:
    """Cached, because a process keeps running the code that it imported even if the files change."""
    return Provenance(_code_digest(), " ".join((platform.python_version(), platform.machine(), *_libraries())))


def _code_digest() -> str:
    digest = hashlib.sha256()
    files = (path for folder in _FOLDERS for path in (_ROOT / folder).rglob("*") if path.is_file())
    for name in sorted(path.relative_to(_ROOT).as_posix() for path in files):
        if "/__pycache__/" not in name and "/." not in name:
            # A checkout on Windows may have other line endings than a cluster's workers.
            digest.update(name.encode() + (_ROOT / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _libraries() -> list[str]:
    versions = []
    for requirement in metadata.requires("exotherm") or ():
        if "extra ==" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            with suppress(metadata.PackageNotFoundError):  # one for another platform
                versions.append(f"{name}=={metadata.version(name)}")
    return versions
