"""The map file: which tag goes to which place in the PLC, and how it is scaled."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from twin.config import documents
from twin.config.documents import Document, Section
from twin.config.hil import WordOrder
from twin.errors import UserError
from twin.modbus.words import width
from twin.tags.declarations import Kind, Tag, User
from twin.tags.hil import FRAME, HEARTBEAT, LAST_FRAME
from twin.tags.table import TagTable

DEFAULT_PORTS = {"modbus": 502, "opc.tcp": 4840}
_LARGEST_FLOAT = 3.4e38
BIT_AREAS = ("coil", "discrete")
LIMITS: dict[str, tuple[float, float]] = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
_ANY_CASE = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)


class Row(Section):
    tag: str
    at: str
    type: Annotated[Literal["float32", "int16", "uint16", "int32", "uint32"] | None, _ANY_CASE] = None
    raw: tuple[float, float] | None = None
    range: tuple[float, float] | None = None
    bad: float | None = None


class Heartbeat(Section):
    to_plc: str
    from_plc: str


class MapFile(Section):
    plc: str
    heartbeat: Heartbeat
    to_plc: tuple[Row, ...] = Field(max_length=500)
    from_plc: tuple[Row, ...] = Field(min_length=1, max_length=500)
    poll_s: float = Field(0.01, ge=0.001, le=1)
    timeout_s: float = Field(2.0, ge=0.05, le=60)
    unit: int = Field(1, ge=0, le=255)
    word_order: Annotated[WordOrder, _ANY_CASE] = "high_first"
    user: str | None = None
    password_variable: str = "PLC_PASSWORD"
    encrypt: bool | None = None


class Register(NamedTuple):
    area: str
    address: int


@dataclass
class Point:
    """One checked row. Over OPC UA, `type` is learnt from the PLC. `where` names the map's line."""

    tag: Tag
    at: str
    type: str
    raw: tuple[float, float] | None
    range: tuple[float, float]
    bad: float | None
    where: str

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.where}: {cause}")

    @property
    def register(self) -> Register:
        found = re.fullmatch(r"(holding|input|coil|discrete)[\s:]*([0-9]{1,9})", self.at.strip().lower())
        if not found or int(found[2]) + self.size > 65536:
            raise self.error(
                f"{self.at[:60]!r} is not a Modbus address. Write holding, input, coil or discrete, then a number "
                "from 0 to 65535: register 40001 is 'holding 0'."
            )
        return Register(found[1], int(found[2]))

    @property
    def size(self) -> int:
        return 1 if self.type in ("", "bool") else width(self.type)

    def check_type(self) -> None:
        """Refuse what the PLC's type would silently cut off."""
        low, high = LIMITS.get(self.type, (-_LARGEST_FLOAT, _LARGEST_FLOAT))
        if self.type in LIMITS and self.tag.kind == Kind.ANALOG and not self.raw:
            raise self.error(f"{self.tag.name} would lose its decimals as {self.type}. Scale it: raw: [0, 27648].")
        needed = self.raw or ((0, LAST_FRAME) if self.tag.name in (FRAME, HEARTBEAT) else (0, 1))
        for number in (*needed, self.bad or 0):
            if not low <= number <= high:
                raise self.error(f"{number:g} does not fit {self.type}, which holds {low} to {high}.")
            if self.type in LIMITS and number % 1:
                raise self.error(f"{number:g} is not a whole number, as {self.type} needs. Write 27648, not 27.648.")
        if self.raw:
            ends = [_interpolate(end, self.range, self.raw) for end in (self.tag.low, self.tag.high)]
            if min(ends) >= high or max(ends) <= low:
                span = f"{self.tag.low:g} to {self.tag.high:g} {self.tag.unit}".rstrip()
                raise self.error(f"{self.tag.name} would never fit {self.type}. Give `range` in its unit: {span}.")

    def to_raw(self, value: float) -> float:
        """Bad quality goes as `bad`; failing that as NaN, or as the highest number of an integer type."""
        limits = LIMITS.get(self.type)
        if math.isnan(value):
            return self.bad if self.bad is not None else limits[1] if limits else value
        if self.raw:
            value = _interpolate(value, self.range, self.raw)
        if self.tag.kind == Kind.COUNT and self.type != "bool":
            return int(value) % (int(limits[1]) + 1 if limits else 2**24)  # Sim.Run must go on changing in any type
        if limits is None:
            return min(max(value, -_LARGEST_FLOAT), _LARGEST_FLOAT)
        ceiling = limits[1] - (
            self.tag.bad_field is not None and self.bad is None and limits[1] not in (self.raw or ())
        )
        return min(max(round(value), limits[0]), ceiling)

    def from_raw(self, raw: float) -> float:
        """A scaled output saturates, as an analogue card does."""
        if not self.raw or not math.isfinite(raw):
            return raw
        return min(max(_interpolate(raw, self.raw, self.range), self.tag.low), self.tag.high)


def _interpolate(value: float, given: tuple[float, float], wanted: tuple[float, float]) -> float:
    return wanted[0] + (value - given[0]) * (wanted[1] - wanted[0]) / (given[1] - given[0])


@dataclass
class Map:
    """`frame` is written after `inputs`, and `echo` is read before `outputs`, so neither runs ahead of its data."""

    file: MapFile
    where: str
    scheme: str
    host: str
    port: int
    inputs: list[Point]
    frame: Point
    echo: Point
    outputs: list[Point]


def load_map(path: Path, table: TagTable) -> Map:
    document = documents.read(path)
    file = documents.validate(MapFile, [document])
    scheme, host, port = _address(file.plc, document.where(("plc",)))
    modbus = scheme == "modbus"
    for key in ("user", "password_variable", "encrypt") if modbus else ("unit", "word_order"):
        if key in file.model_fields_set:
            raise UserError(f"{document.where((key,))}: does not apply to {scheme}://. Delete it.")

    def points(key: str, rows: tuple[Row, ...], allowed: list[str]) -> list[Point]:
        return [_point(row, document, (key, index), allowed, table, modbus) for index, row in enumerate(rows)]

    def beat(key: str, tag: str) -> Point:
        row = Row(tag=tag, at=getattr(file.heartbeat, key), type="uint16" if modbus else None)
        return _point(row, document, ("heartbeat", key), [tag], table, modbus)

    inputs = points("to_plc", file.to_plc, ["Sim.Run", *(tag.name for tag in table.measured)])
    outputs = points("from_plc", file.from_plc, list(table.valves))
    frame, echo = beat("to_plc", FRAME), beat("from_plc", HEARTBEAT)
    for index, point in enumerate(outputs):
        if any(other.tag is point.tag for other in outputs[:index]):
            raise point.error(f"{point.tag.name} is given twice. Keep one.")
    for point in (*inputs, frame) if modbus else ():
        if point.register.area in ("input", "discrete"):
            raise point.error(f"{point.at!r} is read-only in Modbus. Use a holding register or a coil.")
    _check_overlaps([frame, echo, *inputs, *outputs], modbus)
    return Map(file, document.where(("plc",)), scheme, host, port, inputs, frame, echo, outputs)


def _address(url: str, where: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url.strip())
        if parts.username is not None:
            raise UserError(f"{where}: keep the login out of the address. Use `user` and `password_variable`.")
        if parts.scheme in DEFAULT_PORTS and parts.hostname and parts.hostname.encode("idna"):
            return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    raise UserError(f"{where}: {url[:100]!r} is not an address. Write modbus://HOST:502 or opc.tcp://HOST:4840.")


def _point(
    row: Row, document: Document, location: documents.Location, allowed: list[str], table: TagTable, modbus: bool
) -> Point:
    where = document.where(location)
    try:
        tag = table.find(row.tag)
        if User.CONTROLLER not in tag.readers:
            raise UserError(f"controller may not read {tag.name}.")
        if tag.name not in allowed:
            sending = location[0] == "to_plc"
            advice = "Only the plant's measured numbers can." if sending else f"Allowed: {', '.join(allowed)}."
            raise UserError(f"{tag.name} cannot {'go to' if sending else 'come from'} the PLC. {advice}")
    except UserError as error:
        raise UserError(f"{document.where((*location, 'tag'))}: {error}") from None
    point = Point(tag, row.at, row.type or "", row.raw, row.range or (tag.low, tag.high), row.bad, where)
    if row.range and not row.raw:
        raise point.error("`range` needs `raw`, the PLC's numbers for its two ends.")
    if row.raw and (row.raw[0] == row.raw[1] or point.range[0] == point.range[1]):
        raise point.error("the two ends of `raw`, and of `range`, must differ.")
    if not modbus:
        if row.type:
            raise point.error("`type` does not apply to opc.tcp://, where the PLC says it. Delete it.")
        return point
    if point.register.area in BIT_AREAS:
        if tag.kind != Kind.FLAG or row.type or row.raw:
            raise point.error(f"{row.at!r} is one bit, which takes only a flag, with no type or scaling.")
        point.type = "bool"
    elif not row.type:
        point.type = "float32" if tag.kind == Kind.ANALOG else "uint16"
    point.check_type()
    return point


def _check_overlaps(points: list[Point], modbus: bool) -> None:
    """A heartbeat that shared its place with the frame would answer for a dead PLC."""
    taken: dict[object, Point] = {}
    for point in points:
        places: list[object] = [point.at.strip()]
        if modbus:
            places = [(point.register.area, point.register.address + offset) for offset in range(point.size)]
        for place in places:
            if (other := taken.setdefault(place, point)) is not point:
                size = f" A {other.type} takes {other.size} registers." if modbus and other.size > 1 else ""
                raise point.error(f"{point.at!r} overlaps {other.tag.name} ({other.where}).{size}")
