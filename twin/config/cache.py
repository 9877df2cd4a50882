"""Keeps results that are slow to make in the user's cache folder, since an install may be read-only."""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from platformdirs import user_cache_path

Result = TypeVar("Result")

_KEPT = 2000


def cached(kind: str, key: str, make: Callable[[], Result]) -> Result:
    """`key` must change with everything that the result depends on. A damaged or unwritable cache only costs time."""
    if (content := read(kind, key)) is not None:
        return cast(Result, pickle.loads(content))
    result = make()
    write(kind, key, pickle.dumps(result))
    return result


def read(kind: str, key: str) -> bytes | None:
    with suppress(OSError):
        content = (user_cache_path("exotherm") / kind / key).read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return content[32:]
    return None


def write(kind: str, key: str, content: bytes) -> None:
    path = user_cache_path("exotherm") / kind / key
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(entries := list(os.scandir(path.parent))) > _KEPT:
            for old in sorted(entries, key=lambda entry: entry.stat().st_atime)[: _KEPT // 2]:
                (path.parent / old.name).unlink()
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)


@cache
def code_digest(*parts: Path) -> str:
    """Of some source files and folders, for the key of a result that they work out."""
    files = sorted(file for part in parts for file in ([part] if part.suffix else part.rglob("*.py")))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
