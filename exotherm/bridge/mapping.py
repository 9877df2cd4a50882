"""The map file: which tag goes to which place in the PLC, and how it is scaled."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import SplitResult

from pydantic import BeforeValidator, Field

from exotherm.bridge.session import parse_address
from twin.config import documents
from twin.config.documents import Document, Section
from twin.config.sections.hil import WordOrder
from twin.config.tables import TABLES
from twin.errors import UserError
from twin.tags.declarations import User
from twin.tags.hil import FRAME, HEARTBEAT
from twin.tags.table import TagTable
from twin.wiring.io_list import IoList, heartbeat_points, load_io_list
from twin.wiring.points import READ_ONLY_AREAS, Point, check_together

_ANY_CASE = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)


class Row(Section):
    tag: str
    at: str
    type: Annotated[Literal["float32", "int16", "uint16", "int32", "uint32"] | None, _ANY_CASE] = None
    raw: tuple[float, float] | None = None
    range: tuple[float, float] | None = None
    bad: float | None = None
    invert: bool = False


class Heartbeat(Section):
    to_plc: str
    from_plc: str


class MapFile(Section):
    plc: str
    io_list: Path | None = None
    heartbeat: Heartbeat | None = None
    to_plc: tuple[Row, ...] = Field((), max_length=500)
    from_plc: tuple[Row, ...] = Field((), max_length=500)
    poll_s: float = Field(0.01, ge=0.001, le=1)
    timeout_s: float = Field(2.0, ge=0.05, le=60)
    unit: int = Field(1, ge=0, le=255)
    word_order: Annotated[WordOrder, _ANY_CASE] = "high_first"
    user: str | None = None
    password_variable: str = "PLC_PASSWORD"
    encrypt: bool | None = None


@dataclass
class Map:
    """`frame` is written after `inputs`, and `echo` is read before `outputs`, so neither runs ahead of its data."""

    file: MapFile
    where: str
    address: SplitResult
    inputs: list[Point]
    frame: Point
    echo: Point
    outputs: list[Point]
    notice: str = ""

    @property
    def points(self) -> tuple[Point, ...]:
        return (*self.inputs, self.frame, self.echo, *self.outputs)


def load_map(path: Path, table: TagTable, plc: str | None = None) -> Map:
    """`path` is a map file, or an I/O list by itself. `plc` overrides the file's address."""
    if path.suffix.lower() not in TABLES:
        document = documents.read(path)
    elif plc:
        document = Document(str(path), {"io_list": path.name})
    else:
        raise UserError(f"{path} does not say where the PLC is. Add --plc modbus://HOST:502 or opc.tcp://HOST:4840.")
    document.data |= {"plc": plc} if plc else {}
    file = documents.validate(MapFile, [document])
    where = "--plc" if plc else document.where(("plc",))
    try:
        address = parse_address(file.plc, "modbus", "opc.tcp")
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    modbus = address.scheme == "modbus"
    for key in ("user", "password_variable", "encrypt") if modbus else ("unit", "word_order"):
        if key in file.model_fields_set:
            raise UserError(f"{document.where((key,))}: does not apply to {address.scheme}://. Delete it.")
    listed = load_io_list(path.parent / file.io_list, table, modbus) if file.io_list else IoList()
    if not (file.heartbeat or file.io_list):
        raise UserError(f"{document.where(('heartbeat',))}: is missing.")
    points = [*_points(file, document, table, modbus), *listed.points]
    frame, echo = heartbeat_points(points, file.io_list or path)
    inputs = [point for point in points if not point.is_output and point is not frame]
    outputs = [point for point in points if point.is_output and point is not echo]
    if not outputs:
        raise UserError(f"{path}: nothing comes from the PLC. Allowed: {', '.join(_commands(table))}.")
    for point in inputs:
        if point.tag.name not in _measured(table):
            raise point.error(f"{point.tag.name} cannot go to the PLC. Only the plant's measured numbers can.")
    for point in (*inputs, frame) if modbus else ():
        if point.register.area in READ_ONLY_AREAS:
            raise point.error(f"{point.at!r} is read-only in Modbus. Use a holding register or a coil.")
    check_together([frame, echo, *inputs, *outputs], modbus)
    return Map(file, where, address, inputs, frame, echo, outputs, listed.notice)


def _measured(table: TagTable) -> list[str]:
    return ["Sim.Run", *(tag.name for tag in table.measured)]


def _commands(table: TagTable) -> list[str]:
    return [name for name, tag in table.tags.items() if User.CONTROLLER in tag.writers and name != HEARTBEAT]


def _points(file: MapFile, document: Document, table: TagTable, modbus: bool) -> Iterator[Point]:
    for key, allowed in (("to_plc", _measured(table)), ("from_plc", _commands(table))):
        for index, row in enumerate(getattr(file, key)):
            yield _point(row, document, (key, index), allowed, table, modbus)
    for key, tag in (("to_plc", FRAME), ("from_plc", HEARTBEAT)) if file.heartbeat else ():
        row = Row(tag=tag, at=getattr(file.heartbeat, key), type="uint16" if modbus else None)
        yield _point(row, document, ("heartbeat", key), [tag], table, modbus)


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
    point = Point(tag, row.at, row.type or "", row.raw, row.range, row.bad, row.invert, where)
    if row.type and not modbus:
        raise point.error("`type` does not apply to opc.tcp://, where the PLC says it. Delete it.")
    return point.checked(modbus)
