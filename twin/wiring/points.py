"""One tag at one place in a PLC: its type and scaling there, and what would be wrong with them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from twin.config.sections.hil import WordOrder
from twin.errors import UserError
from twin.tags.declarations import Kind, Tag, User
from twin.tags.hil import FRAME, HEARTBEAT, LAST_FRAME
from twin.wiring.words import from_words, to_words, width

CLOCK = "Sim.Time"
BIT_AREAS, READ_ONLY_AREAS = ("coil", "discrete"), ("input", "discrete")
LIMITS: dict[str, tuple[float, float]] = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
_LARGEST_FLOAT = 3.4e38
_ADDRESS = re.compile(r"(holding|input|coil|discrete)[\s:]*([0-9]{1,9})(?:\.(1[0-5]|0?[0-9]))?")

Ends = tuple[float, float]


class Register(NamedTuple):
    """`bit` is for a flag that is packed into a word, and counts from the lowest."""

    area: str
    address: int
    bit: int | None = None


def register_at(text: str) -> Register:
    found = _ADDRESS.fullmatch(text.strip().lower())
    if not found or int(found[2]) > 65535 or (found[3] and found[1] in BIT_AREAS):
        raise UserError(
            f"{text[:60]!r} is not a Modbus address. Write holding, input, coil or discrete, then a number "
            "from 0 to 65535: register 40001 is 'holding 0'."
        )
    return Register(found[1], int(found[2]), int(found[3]) if found[3] else None)


@dataclass(eq=False)
class Point:
    """`raw` has the PLC's numbers for the two ends of `range`. `where` names the line that gave it.

    Over OPC UA, `type` is learnt from the PLC.
    """

    tag: Tag
    at: str
    type: str = ""
    raw: Ends | None = None
    range: Ends | None = None
    bad: float | None = None
    invert: bool = False
    where: str = ""

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.where}: {cause}")

    @cached_property
    def register(self) -> Register:
        try:
            return register_at(self.at)
        except UserError as error:
            raise self.error(str(error)) from None

    @cached_property
    def size(self) -> int:
        return 1 if self.type in ("", "bool") else width(self.type)

    @property
    def is_output(self) -> bool:
        """Of the PLC."""
        return User.CONTROLLER in self.tag.writers

    @property
    def span(self) -> Ends:
        return self.range or (self.tag.low, self.tag.high)

    def checked(self, modbus: bool) -> "Point":
        """Over Modbus, this also chooses the type if none was given."""
        if self.range and not self.raw:
            raise self.error("`range` needs `raw`, the PLC's numbers for its two ends.")
        if self.raw and (self.raw[0] == self.raw[1] or self.span[0] == self.span[1]):
            raise self.error("the two ends of `raw`, and of `range`, must differ.")
        if self.invert and self.tag.kind != Kind.FLAG:
            raise self.error(f"only a flag can be inverted. For {self.tag.name}, swap the ends of the raw range.")
        if not modbus:
            return self
        if self.register.area in BIT_AREAS or self.register.bit is not None:
            if self.tag.kind != Kind.FLAG or self.type not in ("", "bool") or self.raw:
                raise self.error(f"{self.at!r} is one bit, which takes only a flag, with no type or scaling.")
            self.type = "bool"
        elif self.type in ("", "bool"):
            self.type = "float32" if self.tag.kind == Kind.ANALOG else "uint16"
        if self.register.address + self.size > 65536:
            raise self.error(f"a {self.type} at {self.at!r} would end past the last register.")
        self.check_type()
        return self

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
            ends = [_interpolate(end, self.span, self.raw) for end in (self.tag.low, self.tag.high)]
            if min(ends) >= high or max(ends) <= low:
                span = f"{self.tag.low:g} to {self.tag.high:g} {self.tag.unit}".rstrip()
                raise self.error(f"{self.tag.name} would never fit {self.type}. Give `range` in its unit: {span}.")

    def to_raw(self, value: float) -> float:
        """Bad quality goes as `bad`. Failing that, a flag is 0 like a broken wire, and a number NaN or the highest."""
        limits = LIMITS.get(self.type)
        if math.isnan(value):
            default = 0 if self.tag.kind == Kind.FLAG else limits[1] if limits else value
            return default if self.bad is None else self.bad
        if self.invert:
            value = not value
        if self.raw:
            value = _interpolate(value, self.span, self.raw)
        if self.type != "bool" and (self.tag.kind == Kind.COUNT or (limits and self.tag.name == CLOCK)):
            return round(value) % (int(limits[1]) + 1 if limits else 2**24)  # it must go on changing in any type
        if limits is None:
            return min(max(value, -_LARGEST_FLOAT), _LARGEST_FLOAT)
        kept_for_bad = self.tag.kind == Kind.ANALOG and self.tag.bad_field is not None and self.bad is None
        return min(max(round(value), limits[0]), limits[1] - (kept_for_bad and limits[1] not in (self.raw or ())))

    def from_raw(self, raw: float) -> float:
        """A scaled output saturates, as an analogue card does."""
        if self.invert:
            return 1 - raw
        if not self.raw or not math.isfinite(raw):
            return raw
        return min(max(_interpolate(raw, self.raw, self.span), self.tag.low), self.tag.high)

    def put(self, raw: float, words: dict[int, int], order: WordOrder) -> None:
        """Into `words`, by address. A coil counts as a word of one bit."""
        _, address, bit = self.register
        if self.type == "bool":
            words[address] = words.get(address, 0) | bool(raw) << (bit or 0)
        else:
            words.update(enumerate(to_words(raw, self.type, order), address))

    def take(self, words: Sequence[int], order: WordOrder) -> float:
        """The raw number in this point's own words."""
        return words[0] >> (self.register.bit or 0) & 1 if self.type == "bool" else from_words(words, self.type, order)


def _interpolate(value: float, given: Ends, wanted: Ends) -> float:
    return wanted[0] + (value - given[0]) * (wanted[1] - wanted[0]) / (given[1] - given[0])


def check_together(points: Iterable[Point], modbus: bool) -> None:
    """A heartbeat that shared its place with the frame would answer for a dead PLC."""
    taken: dict[object, list[Point]] = {}
    outputs: set[str] = set()
    for point in points:
        if point.tag.name in outputs:
            raise point.error(f"{point.tag.name} is given twice. Keep one.")
        outputs |= {point.tag.name} if point.is_output else set()
        places: list[object] = [point.at.strip()]
        if modbus:
            places = [(point.register.area, point.register.address + offset) for offset in range(point.size)]
        for place in places:
            for other in taken.setdefault(place, []):
                bits = {point.register.bit, other.register.bit} if modbus else {None}
                if None in bits or len(bits) == 1:
                    size = f" A {other.type} takes {other.size} registers." if modbus and other.size > 1 else ""
                    raise point.error(f"{point.at!r} overlaps {other.tag.name} ({other.where}).{size}")
                if other.is_output != point.is_output:
                    raise point.error(f"it shares a word with {other.tag.name}, which goes the other way.")
            taken[place].append(point)
