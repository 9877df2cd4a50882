"""What the server has at each address: the plant's own map in its three forms, or a user's I/O list."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from twin.config.sections.hil import ModbusSettings
from twin.modbus.registers import register_map, register_type
from twin.tags.declarations import Kind, Tag
from twin.tags.table import TagTable
from twin.wiring.io_list import heartbeat_points, load_io_list
from twin.wiring.points import CLOCK, READ_ONLY_AREAS, Point

SHORT_FROM = 7000  # so that every tag's 16-bit register still has a reference of five digits
FULL_SCALE = 27648


class IsSet(Point):
    """A bit that is set while its tag is neither 0 nor Bad."""

    def to_raw(self, value: float) -> float:
        return value == value and value != 0


class IsBad(Point):
    def to_raw(self, value: float) -> float:
        return value != value


@dataclass(eq=False)
class Layout:
    """Addresses within `spans` that hold no point read 0. The `spare` ones may be written, to no effect."""

    points: list[Point]
    spans: dict[str, list[range]]
    spare: set[tuple[str, int]] = field(default_factory=set)
    same_as: dict[str, str] = field(default_factory=dict)
    notice: str = ""

    def __post_init__(self) -> None:
        self.within: Callable[[str, range], list[Point]] = lru_cache(256)(self._within)

    def has(self, area: str, addresses: range) -> bool:
        spans = self.spans.get(self.same_as.get(area, area), ())
        return any(addresses.start in span and addresses.stop <= span.stop for span in spans)

    def _within(self, area: str, addresses: range) -> list[Point]:
        """The points that have any of these addresses."""
        area = self.same_as.get(area, area)
        return [
            point
            for point in self.points
            if point.register.area == area and addresses.start - point.size < point.register.address < addresses.stop
        ]


def short_point(address: int, tag: Tag) -> Point:
    """A tag in one register, for PLCs with no 32-bit numbers. `address` is that of its two."""
    at = f"holding {SHORT_FROM + address // 2}"
    if tag.name == CLOCK:
        return Point(tag, at, "uint16", (0, 1000), (0, 1))
    if tag.kind == Kind.ANALOG and tag.low < tag.high:
        return Point(tag, at, "int16", (0, FULL_SCALE))
    return Point(tag, at, "uint16")


def layout_for(settings: ModbusSettings, table: TagTable) -> Layout:
    return _listed(settings.io_list, table) if settings.io_list else _own(table)


def _own(table: TagTable) -> Layout:
    tags, points = register_map(table), list[Point]()
    for address, tag in tags.items():
        short = short_point(address, tag)
        points += [Point(tag, f"holding {address}", register_type(tag)), short]
        points += [IsSet(tag, f"coil {at}", "bool") for at in (address, short.register.address)]
        points.append(IsBad(replace(tag, writers=frozenset()), f"coil {address + 1}", "bool"))
    spans = [range(max(tags) + 2), range(SHORT_FROM, SHORT_FROM + max(tags) // 2 + 1)]
    return Layout(points, {"holding": spans, "coil": spans}, same_as={"input": "holding", "discrete": "coil"})


def _listed(path: Path, table: TagTable) -> Layout:
    listed = load_io_list(path, table)
    if outputs := [point for point in listed.points if point.is_output]:
        heartbeat_points(listed.points, path)
    for point in outputs:
        if point.register.area in READ_ONLY_AREAS:
            raise point.error(f"the PLC cannot write {point.at!r}. Use a holding register or a coil.")
    spans: dict[str, list[range]] = {}
    for area, address in sorted([*listed.spare, *_places(listed.points)]):
        spans[area] = [range(address + 1)]
    return Layout(listed.points, spans, listed.spare, notice=listed.notice)


def _places(points: Iterable[Point]) -> list[tuple[str, int]]:
    return [(point.register.area, point.register.address + part) for point in points for part in range(point.size)]
