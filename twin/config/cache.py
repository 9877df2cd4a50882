"""Keeps results that are slow to make in the user's cache folder, since an install may be read-only."""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from platformdirs import user_cache_path

Result = TypeVar("Result")

_KEPT = 2000


def cached(kind: str, key: str, make: Callable[[], Result]) -> Result:
    """`key` must change with everything that the result depends on. A damaged or unwritable cache only costs time."""
    path = user_cache_path("exotherm") / kind / key
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return cast(Result, pickle.loads(content[32:]))
    result = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(entries := list(os.scandir(path.parent))) > _KEPT:
            for old in sorted(entries, key=lambda entry: entry.stat().st_atime)[: _KEPT // 2]:
                (path.parent / old.name).unlink()
        content, draft = pickle.dumps(result), path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)
    return result
