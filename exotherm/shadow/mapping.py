"""The shadow's map: which node of the plant's server is which tag, and in what unit."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from exotherm.bridge.session import Login, parse_address, parse_node
from exotherm.logs.mapping import conversion, loggable, names_of, plain
from exotherm.replay.completion import OURS, Completion
from twin.config import documents
from twin.config.documents import Section
from twin.description.plant import Plant
from twin.errors import UserError, choose
from twin.tags.declarations import Kind, Tag
from twin.tags.shadow import with_shadow_tags
from twin.tags.table import TagTable, number_for

_MOST_TAGS = 2000


class Row(Section):
    node: str
    unit: str | None = None
    states: dict[str, str] = Field({})
    stale_after_s: float | None = Field(None, gt=0)
    optional: bool = False


class MapFile(Section):
    version: int = Field(1, ge=1, le=1)
    server: str
    user: str | None = None
    password_variable: str = "PLC_PASSWORD"
    encrypt: bool | None = None
    period_s: float = Field(1.0, ge=0.1, le=60)
    timeout_s: float = Field(4.0, ge=0.5, le=60)
    heartbeat: str | None = None
    stale_after_s: float | None = Field(None, gt=0)
    clock_tolerance_s: float = Field(5.0, gt=0)
    tags: dict[str, Annotated[Row, BeforeValidator(lambda x: {"node": x} if isinstance(x, str) else x)]] = Field(
        min_length=1, max_length=_MOST_TAGS
    )


@dataclass(frozen=True)
class Point:
    """A raw number times `factor`, plus `offset`, is the tag's value. `states` has raw values in lower case."""

    tag: Tag
    node: str
    where: str
    factor: float
    offset: float
    states: dict[str, float]
    stale_after_s: float | None
    optional: bool


@dataclass(frozen=True)
class ShadowMap:
    """`table` is what the shadow serves."""

    file: MapFile
    url: str
    login: Login
    points: tuple[Point, ...]
    heartbeat_where: str
    table: TagTable
    account: list[str]


def load_map(path: Path, plant: Plant, server: str | None = None) -> ShadowMap:
    """`server` overrides the file's address."""
    document = documents.read(path)
    document.data |= {"server": server} if server else {}
    file, where = documents.validate(MapFile, [document]), "--server" if server else document.where(("server",))
    tags, names = {name: tag for name, tag in loggable(plant).items() if not name.startswith(OURS)}, names_of(plant)
    rows: dict[str, tuple[Row, str]] = {}
    points, place = [], where
    try:
        url = parse_address(file.server, "opc.tcp").geturl()
        if file.heartbeat:
            place = document.where(("heartbeat",))
            parse_node(file.heartbeat)
        for key, row in file.tags.items():
            place = document.where(("tags", key))
            if (name := choose(names.get(plain(key), key), tags, "measured tag")) in rows:
                raise UserError(f"{name} is in the map already.")
            rows[name] = row, place
        for name, (row, place) in rows.items():
            points.append(_point(tags[name], row, place, _unit(tags[name], rows, tags)))
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    if not any(each.tag in rows for each in plant.flowsheet.instruments.values()):
        raise UserError(f"{path} maps none of the instruments of {plant.name}, so there is nothing to follow.")
    completion = Completion(plant, list(rows))
    return ShadowMap(
        file,
        url,
        Login("shadow", "the plant's server", where, file.user, file.password_variable, file.encrypt),
        tuple(points),
        document.where(("heartbeat",)),
        _table(plant, completion),
        completion.account(),
    )


def _table(plant: Plant, completion: Completion) -> TagTable:
    own = plant.table.own
    diagrams = {
        area: replace(diagram, symbols=tuple(replace(symbol, truth=None) for symbol in diagram.symbols))
        for area, diagram in own.diagrams.items()
    }
    return TagTable(replace(own, units=with_shadow_tags(own.units, completion.can_raise), diagrams=diagrams))


def _unit(tag: Tag, rows: dict[str, tuple[Row, str]], tags: dict[str, Tag]) -> str:
    """A setpoint has the unit of its measurement, unless it states one."""
    measurement = f"{tag.module}.PV"
    is_setpoint = tag.name.endswith((".SP", ".WSP", ".TARGET")) and measurement in rows and measurement in tags
    unit = rows[tag.name][0].unit or (rows[measurement][0].unit if is_setpoint else None)
    if not unit and tag.unit and tag.kind == Kind.ANALOG:
        raise UserError(f'say in which unit the server has it, as in {{node: "…", unit: "{tag.unit}"}}.')
    return unit or tag.unit


def _point(tag: Tag, row: Row, where: str, unit: str) -> Point:
    parse_node(row.node)
    if row.states and tag.kind == Kind.ANALOG:
        raise UserError(f"{tag.name} is a number, and has no `states`.")
    if tag.kind == Kind.STATE and not row.states:
        example = ", ".join(f"{number}: {state}" for number, state in enumerate(tag.states))
        raise UserError(f"each system numbers its modes in its own way. Add such as `states: {{{example}}}`.")
    states = {raw.casefold(): number_for(tag, state) for raw, state in row.states.items()}
    if any(number not in range(int(tag.high) + 1) for number in states.values()):
        raise UserError(f"the states of {tag.name} are {', '.join(tag.states or ('false', 'true'))}.")
    return Point(tag, row.node, where, *conversion(unit, tag), states, row.stale_after_s, row.optional)
