"""A report as plain text."""

from collections.abc import Iterator

from exotherm.reports.facts import Entry, Facts
from supervisor.llm.tools import plain

# What goes first when a timeline must be cut short.
_KINDS_BY_WORTH = ("supervisor", "system", "operator", "alarm", "trip")
_FOR_THE_MODEL_CHARS = 12_000


def render(facts: Facts, most_entries: int | None = None, most_chars: int | None = None) -> str:
    return "\n".join(_lines(facts, most_entries, most_chars))


def for_the_model(facts: Facts) -> str:
    """Short enough for one request, whatever the period holds."""
    entries = 120
    while len((text := render(facts, entries, 300)).encode("unicode_escape")) > _FOR_THE_MODEL_CHARS and entries:
        entries = entries * 2 // 3
    return text


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())


def _lines(facts: Facts, most_entries: int | None, most_chars: int | None) -> Iterator[str]:
    yield f"{facts.title}, {facts.start:%Y-%m-%d %H:%M:%S} to {facts.end:%Y-%m-%d %H:%M:%S} UTC\n"
    yield from (_one_line(line)[:most_chars] for line in facts.headline)
    yield f"\n{'Tag':18}{'Minimum':>10}{'Average':>10}{'Maximum':>10}"
    for row in facts.ranges:
        values = (row[name] for name in ("minimum", "average", "maximum"))
        cells = "".join(f"{'-' if value is None else format(value, '.5g'):>10}" for value in values)
        yield f"{row['tag']:18}{cells}  {row['unit']}"
    kept = _most_telling(facts.timeline, most_entries)
    left_out = len(facts.timeline) - len(kept)
    yield "\nTimeline (UTC, plant time)" + f", without {left_out} lesser entries" * bool(left_out)
    for entry in kept:
        plant_time = "" if entry.plant_time_s is None else f"{entry.plant_time_s:.1f} s"
        yield f"{entry.time:%H:%M:%S} {plant_time:>10}  {entry.kind:11}{_one_line(entry.text)[:most_chars]}"


def _most_telling(timeline: list[Entry], most: int | None) -> list[Entry]:
    ranked = sorted(timeline, key=lambda entry: (_KINDS_BY_WORTH.index(entry.kind), entry.time), reverse=True)
    return sorted(ranked[:most], key=lambda entry: entry.time)
