"""The append-only record of what the supervisor proposed, what the gate said, who approved, and what was written.

One JSON object a line, each with `version`, `at` (UTC), `kind`, `run` and `time_s` (plant time).
"""

import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from twin.errors import UserError

FORMAT_VERSION = 1


def audit_path(state_dir: Path) -> Path:
    return state_dir / "supervisor" / "audit.jsonl"


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        except OSError as error:
            raise UserError(f"cannot keep an audit log in {path.parent}: {error.strerror}. Use --state-dir.") from None

    def append(self, kind: str, run: int, time_s: float, **fields: Any) -> None:
        """The record is on disk when this returns. If it raises OSError, what it records must not happen."""
        at = datetime.now(UTC).isoformat(timespec="milliseconds")
        record = {"version": FORMAT_VERSION, "at": at, "kind": kind, "run": run, "time_s": time_s, **fields}
        with self._path.open("a+b") as file:
            # A crash or a full disk may have left half a line, which must not swallow this one.
            file.seek(max(file.tell() - 1, 0))
            torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * torn + json.dumps(record, default=str).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


def read_audit(path: Path) -> Iterator[dict[str, Any]]:
    """Oldest first. A line that a crash cut short recorded nothing that happened, and is passed over."""
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if record["version"] > FORMAT_VERSION:
                raise UserError(f"{path} has format {record['version']}, which needs a newer Exotherm.")
            yield record
