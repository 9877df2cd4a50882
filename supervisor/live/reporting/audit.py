"""The append-only record of what a model saw and said, what the gate said, who approved, and what was written.

One JSON object a line, each with `version`, `at` (UTC), `kind`, `run` and `time_s` (plant time). See docs/audit.md.
"""

import json
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from twin.errors import UserError

FORMAT_VERSION = 1
_SHORTEST_SECRET = 8  # anything shorter would match parts of ordinary text and numbers


def audit_path(state_dir: Path) -> Path:
    return state_dir / "supervisor" / "audit.jsonl"


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._secrets: set[str] = set()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        except OSError as error:
            raise UserError(f"cannot keep an audit log in {path.parent}: {error.strerror}. Use --state-dir.") from None

    def hide(self, secrets: Iterable[str | None]) -> None:
        """These are blanked wherever they turn up, such as pasted into a question."""
        self._secrets |= {secret for secret in secrets if secret and len(secret) >= _SHORTEST_SECRET}

    def append(self, kind: str, run: int, time_s: float, **fields: Any) -> None:
        """The record outlives the process once this returns; a write, with all before it, outlives a power cut too.

        If it raises OSError, what it records must not happen.
        """
        at = datetime.now(UTC).isoformat(timespec="milliseconds")
        record = {"version": FORMAT_VERSION, "at": at, "kind": kind, "run": run, "time_s": time_s}
        line = json.dumps(record | self._fit(fields), default=str).encode()
        with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            # A crash or a full disk may have left half a line, which must not swallow this one.
            file.seek(max(file.tell() - 1, 0))
            torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * torn + line + b"\n")
            file.flush()
            if kind == "write":
                os.fsync(file.fileno())

    def _fit(self, value: Any, depth: int = 0) -> Any:
        """Without secrets, and without what other JSON readers choke on: a model may send NaN, or endless nesting."""
        if depth > 20:
            return "(nested too deeply)"
        if isinstance(value, dict):
            return {self._fit(name): self._fit(each, depth + 1) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._fit(each, depth + 1) for each in value]
        for secret in self._secrets if isinstance(value, str) else ():
            value = value.replace(secret, "[secret]")
        return str(value) if isinstance(value, float) and value - value != 0 else value


def read_audit(path: Path) -> Iterator[dict[str, Any]]:
    """Oldest first. A line that a crash cut short recorded nothing that happened, and is passed over."""
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line)
                version = int(record["version"])
            except (ValueError, KeyError, TypeError):
                continue
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has format {version}, which needs a newer Exotherm.")
            yield record
