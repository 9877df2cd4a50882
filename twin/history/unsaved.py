"""A note beside the journal that tells the next start what never reached it.

It must be written even when the disk is full, so its space is reserved beforehand in a spare file that is renamed.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

VERSION = 1
_BYTES = 4096


class Loss(NamedTuple):
    """`records` counts values and events, and `plant` describes the newest state that could not be saved."""

    records: int = 1
    since_us: int | None = None
    reason: str = ""
    plant: str = ""


class LossNote:
    """Nothing here raises. A disk that refuses even a renaming has already failed the journal, which says so."""

    def __init__(self, folder: Path) -> None:
        self._path, self._spare = folder / "unsaved.json", folder / "unsaved.spare"

    def read(self) -> Loss | None:
        """A note that stands is a loss, even if there was no room for its text."""
        try:
            fields = json.loads(self._path.read_bytes())
            return Loss(*(fields[name] for name in Loss._fields))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError):
            return Loss()

    def leave(self, loss: Loss) -> None:
        with suppress(OSError):
            self._spare.replace(self._path)
        with suppress(OSError):
            self._path.touch(mode=0o600)
            with self._path.open("r+b") as file:
                file.write(json.dumps({"version": VERSION} | loss._asdict()).encode().ljust(_BYTES))

    def withdraw(self) -> None:
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            self._spare.touch(mode=0o600)
            self._spare.write_bytes(b" " * _BYTES)
