"""Which of a log's columns is which tag, in what unit, and the answers to what a log cannot say for itself."""

import json
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from twin.config import documents
from twin.config.documents import Section
from twin.description.plant import Plant
from twin.description.quantities import describe, measure, read_unit
from twin.errors import UserError, choose
from twin.tags.declarations import Kind, Tag

IGNORE = "ignore"
# What control systems call a loop's items.
_ITEMS = {"SP": {"sp", "setpoint", "sv"}, "OP": {"op", "out", "output", "mv", "co"}, "MODE": {"mode"}}


class Question(UserError):
    """Something that the log leaves open. `key` is the map's key that answers it."""

    def __init__(self, message: str, key: str, choices: str) -> None:
        super().__init__(message)
        self.key, self.choices = key, choices


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name[:60]!r} is no time zone. Write one such as Europe/Berlin, or UTC.") from None


class Column(Section):
    tag: str
    unit: str | None = None


class LogMap(Section):
    """Column names are matched in any letter case."""

    version: int = Field(1, ge=1, le=1)
    time_column: str | None = None
    time_unit: str | None = None
    date_order: Literal["day-month", "month-day"] | None = None
    zone: Annotated[str, AfterValidator(_zone)] | None = None
    decimal: Literal["point", "comma"] | None = None
    good_quality: str | None = None
    columns: dict[str, Annotated[Column, BeforeValidator(lambda x: {"tag": x} if isinstance(x, str) else x)]] = Field(
        {}
    )


def load_map(path: Path | None, plant: Plant) -> LogMap:
    if path is None:
        return LogMap()
    document = documents.read(path)
    answers, tags = documents.validate(LogMap, [document]), [*loggable(plant), IGNORE]
    for name, column in answers.columns.items():
        try:
            tag = names_of(plant).get(plain(column.tag)) or choose(column.tag, tags, "tag")
            if column.unit is not None and tag != IGNORE:
                conversion(column.unit, plant.table.tags[tag])
        except UserError as error:
            raise UserError(f"{document.where(('columns', name))}: {error}") from None
    return answers


def loggable(plant: Plant) -> dict[str, Tag]:
    """What a real plant could have logged. Truth is not among it."""
    return {tag.name: tag for tag in plant.table.measured if tag.name != "Sim.Time"}


def plain(name: str) -> str:
    """TIC-101.PV, tic101_pv and `TIC 101 PV` are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def names_of(plant: Plant) -> dict[str, str]:
    """Each tag by its plain name. An instrument's own name, and each alias, stand for its PV."""
    instruments = plant.flowsheet.instruments.values()
    known = {plain(name): each.tag for each in instruments for name in (each.name, *each.aliases)}
    return known | {plain(name): name for name in loggable(plant)}


def is_unit(text: str, like: str | None = None) -> bool:
    if not (found := read_unit(text)) or found[1] != len(text):
        return False
    return like is None or found[0].dimension == measure(like).dimension


def conversion(unit: str, tag: Tag) -> tuple[float, float]:
    """The factor and the offset that take a value in `unit` to the tag's."""
    if unit == tag.unit or tag.kind != Kind.ANALOG:
        return 1.0, 0.0
    unit = re.sub(r"(?i)^deg(?:rees?)?\.? ?([CF])(?:elsius|ahrenheit)?$", lambda m: f"deg{m[1].upper()}", unit)
    if unit.isupper() and not is_unit(unit, tag.unit) and is_unit(unit.lower(), tag.unit):  # as in M3/H
        unit = unit.lower()
    given, wanted = measure(unit), measure(tag.unit)
    if given.dimension != wanted.dimension:
        raise UserError(f"{unit} is {describe(given.dimension)}, but {tag.name} is in {tag.unit}.")
    return given.scale / wanted.scale, (given.offset - wanted.offset) / wanted.scale


def guess(column: str, unit: str, missing: Mapping[str, Tag]) -> str | None:
    """The tag that a column most likely is, by its name or its description. A guess is never used unasked."""
    words = {*re.findall(r"[a-z]+", column.casefold())}
    item = next((item for item, names in _ITEMS.items() if words & names), "PV")

    def likeness(tag: Tag) -> float:
        try:
            conversion(unit or tag.unit, tag)
        except UserError:
            return 0.0
        if plain(tag.module) in plain(column):
            return float(tag.name.endswith(f".{item}"))
        if not tag.name.endswith(".PV"):
            return 0.0
        if re.findall(r"\d+", column) not in ([], re.findall(r"\d+", tag.name)):
            return 0.0
        return max(SequenceMatcher(None, plain(column), plain(text)).ratio() for text in (tag.module, tag.description))

    best = max(missing.values(), key=likeness, default=None)
    return best.name if best and likeness(best) >= 0.6 else None


def draft(
    answers: LogMap, columns: Mapping[str, tuple[str | None, str, str]], unmapped: list[str], question: Question | None
) -> str:
    """A map to check and complete. `columns` has each one's tag, unit and a remark, and `unmapped` the other PVs."""

    def quoted(text: Any) -> str:
        return json.dumps(text, ensure_ascii=False)

    lines = ["# A draft. Check each line, above all the guesses, then give this file to --map.", "version: 1"]
    lines += [
        f"{key}: {quoted(x)}" for key, x in answers.model_dump(exclude={"version", "columns"}).items() if x is not None
    ]
    lines += [f"{question.key}:  # {question.choices}"] if question else []
    lines.append("columns:")
    for name, (tag, unit, remark) in columns.items():
        entry = f"{{tag: {tag}, unit: {quoted(unit)}}}" if tag else IGNORE
        lines.append(f"  {quoted(name)}: {entry}" + f"  # {remark}" * bool(remark))
    lines += [f"# These instruments have no column yet: {', '.join(unmapped)}"] if unmapped else []
    return "\n".join(lines) + "\n"
