"""The tags and the period that a user names on a command line. Commands wait for its imports, so they are light."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from twin.errors import UserError
from twin.tags.declarations import Tag

if TYPE_CHECKING:
    from twin.client import PlantClient

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def period(since: str, until: str, now: datetime) -> tuple[datetime, datetime]:
    start, end = parse_time(since, "--from", now), min(parse_time(until, "--to", now), now)
    if start >= end:
        raise UserError("--from must be earlier than --to, and than now.")
    return start, end


def parse_time(text: str, flag: str, now: datetime) -> datetime:
    """`now`, a time ago such as 90s or 2h, or an ISO 8601 time, which is local unless it names a zone."""
    word = text.strip().lower()
    ago = re.fullmatch(r"(?:now)?\s*-?\s*(\d+(?:\.\d+)?)\s*(s|min|m|h|d)(?: ago)?", word)
    try:
        if word == "now" or ago:
            moment = now - timedelta(seconds=float(ago[1]) * _SECONDS[ago[2]] if ago else 0)
        else:
            moment = datetime.fromisoformat(word.upper()).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise UserError(
            f"{flag}: {text[:60]!r} is no time. Write a time ago (90s, 15m, 2h, 7d), now, or 2027-01-31T14:00."
        ) from None
    return max(moment, datetime.fromtimestamp(0, UTC))


def choose_tags(plant: "PlantClient", names: Sequence[str]) -> list[Tag]:
    """A name is a tag, a module or a pattern. If the user may read none of its tags, reading them will say so."""
    readable, chosen = plant.readable(), []
    for name in filter(None, re.split(r"[,\s]+", " ".join(names))):
        matching = [
            tag
            for tag in plant.table.tags.values()
            if any(fnmatchcase(text.lower(), name.lower()) for text in (tag.name, tag.module))
        ]
        chosen += [tag for tag in matching if tag in readable] or matching or [plant.table.find(name)]
    return list(dict.fromkeys(chosen))
