"""An I/O list, as a controls engineer keeps it, becomes points."""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from twin.config.tables import read_number
from twin.description.quantities import measure
from twin.errors import UserError
from twin.tags.declarations import Kind, Tag, User
from twin.tags.hil import FRAME, HEARTBEAT
from twin.tags.table import TagTable
from twin.wiring.columns import Entry, letters, read_entries
from twin.wiring.points import BIT_AREAS, CLOCK, LIMITS, Ends, Point, check_together, register_at

_TYPES = {
    "bool": "bool|boolean|bit|ebool",
    "int16": "int|int16|short|s16|i16|integer",
    "uint16": "uint|uint16|word|ushort|u16",
    "int32": "dint|int32|long|s32|i32",
    "uint32": "udint|uint32|dword|u32|time",
    "float32": "real|float|float32|f32",
}
_AREAS = {
    "holding": "holding(registers?)?|hr|4x",
    "input": "input(registers?)?|ir|3x",
    "coil": "coils?|co|0x",
    "discrete": "discrete(inputs?)?|inputstatus|1x",
}
_REFERENCES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_DIRECTIONS = {"input": "[fs]?[ad]i|in|(analog|analogue|digital)?input", "output": "[fs]?[ad][oq]|out|.*output"}
_ANSWERS = {"yes": "yes|y|x|true|1|inverted", "no": "no|n|false|0|"}
_NOT_WIRED = "|none|no|na|spare"
_NUMBER = r"[-+−–]? ?[\d.,]*\d(?: \d{3})*"
_ENDS = re.compile(rf"({_NUMBER}) ?(?:\.{{2,3}}|to|[-–—/~]) ?({_NUMBER}) ?(.*)")


@dataclass
class IoList:
    """`left_out` has the rows that name nothing in the plant, and `spare` the Modbus places of those and of spares."""

    points: list[Point] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    spare: set[tuple[str, int]] = field(default_factory=set)

    @property
    def notice(self) -> str:
        more = f" and {len(self.left_out) - 20} more" * (len(self.left_out) > 20)
        return f"Not in the plant, so left out: {', '.join(self.left_out[:20])}{more}." * bool(self.left_out)


def load_io_list(path: Path, table: TagTable, modbus: bool = True) -> IoList:
    entries = [entry for entry in read_entries(path) if entry.cells.keys() & {"name", "plant", "address"}]
    # A spreadsheet drops the zeros of coil 00001. The list's other addresses show that it is a reference.
    references = any(re.fullmatch(r"[134]\d{1,2}[., ]?\d{3}", entry.text("address")) for entry in entries)
    names, found, unmatched = _names(table), IoList(), list[Entry]()
    for entry in entries:
        try:
            if tag := _tag(entry, table, names):
                point = _point(entry, tag, modbus, references)
            elif "address" in entry.cells:
                unmatched.append(entry)
        except UserError as error:
            raise UserError(f"{entry.where}: {error}") from None
        if tag:
            found.points.append(_as_current(point.checked(modbus), table))
    check_together(found.points, modbus)
    wired = {point.tag.name.replace(".mA", ".PV") for point in found.points}
    unwired = {name: tags for name, tags in names.items() if wired.isdisjoint(tag.name for tag in tags)}
    for entry in unmatched:
        _leave_out(entry, unwired, found, references)
    return found


def _word(text: str, patterns: dict[str, str]) -> str | None:
    return next((word for word, pattern in patterns.items() if re.fullmatch(pattern, letters(text))), None)


def _names(table: TagTable) -> dict[str, list[Tag]]:
    """What a list may call each tag, with the likeliest first. A device's name stands for what its wires carry."""
    readable = [tag for tag in table.tags.values() if User.CONTROLLER in tag.readers]
    pairs = [(tag.name, tag) for tag in readable]
    pairs += [
        (tag.module, tag) for item in (".Contact", ".Running", ".PV") for tag in readable if tag.name.endswith(item)
    ]
    pairs += [(tag.name.partition(".")[2], tag) for tag in readable if User.CONTROLLER in tag.writers]
    pairs += [("Frame", table.tags[FRAME])]
    names: dict[str, list[Tag]] = {}
    for name, tag in pairs:
        names.setdefault(letters(name), []).append(tag)
    return names


def _signal_types(entry: Entry) -> list[str]:
    """Without the electrical details that may follow, as in "DO 24VDC" or "AI (4-20 mA)"."""
    texts = (entry.text(key) for key in ("direction", "either"))
    return [found[1] if (found := re.match(r"(?i)([fs]?-?[ad][ioq])\b", text)) else text for text in texts]


def _direction(entry: Entry) -> str | None:
    return next(filter(None, (_word(text, _DIRECTIONS) for text in _signal_types(entry))), None)


def _tag(entry: Entry, table: TagTable, names: dict[str, list[Tag]]) -> Tag | None:
    """None for a row that is not wired to the plant."""
    name = entry.text("plant") or entry.text("name")
    if re.fullmatch(_NOT_WIRED, letters(name)) or not (letters(name) in names or entry.text("plant")):
        return None
    if not (tags := names.get(letters(name))):
        raise UserError(f"controller may not read {table.find(name).name}.")
    direction = _direction(entry)
    fitting = [tag for tag in tags if direction in (None, "output" if User.CONTROLLER in tag.writers else "input")]
    if not fitting:
        way = "comes from" if User.CONTROLLER in tags[0].writers else "goes to"
        raise UserError(f"the row is an {direction} of the PLC, but {tags[0].name} {way} the PLC.")
    if len({User.CONTROLLER in tag.writers for tag in fitting}) > 1:
        raise UserError(f"{name} has both an input and an output. Write DI or DO in a column named I/O.")
    kinds = [tag for tag in fitting if (tag.kind == Kind.ANALOG) != _is_discrete(entry)]
    if (tag := (kinds or fitting)[0]).kind == Kind.TEXT and not tag.field:
        raise UserError(f"{tag.name} is text, and cannot be wired.")
    return tag


def _is_discrete(entry: Entry) -> bool:
    words = map(letters, (*_signal_types(entry), entry.text("type")))
    return any(re.fullmatch(f"[fs]?d[ioq]|digital.*|{_TYPES['bool']}", word) for word in words)


def _address(entry: Entry, references: bool) -> str:
    """As a map file writes it."""
    given = re.sub(r"(?<=\d)[., ](?=\d{3}$)", "", entry.text("address"))  # a separator of thousands
    found = re.fullmatch(r"([a-z ]*?|[0134]x)[ :]*(\d{1,6})(?:[.,:/](\d\d?))?", given.lower())
    if not found or not (_word(found[1], _AREAS) or not found[1]):
        vendor = " PLCs differ in how they map such a name, so add a column Modbus address." * given.startswith("%")
        raise UserError(f"{given[:40]!r} is not a Modbus address. Write 40001, or 'holding 0'.{vendor}")
    prefix, digits, bit = found[1], found[2], entry.text("bit") or found[3]
    if bit == "1" and isinstance(entry.cells["address"], float) and "bit" not in entry.cells:
        raise UserError(f"{given} is stored as a number, so it may be bit 1 or bit 10. Store it as text.")
    stated = _word(prefix, _AREAS) or _word(entry.text("area"), _AREAS) or _word(entry.text("either"), _AREAS)
    if prefix.endswith("x"):
        area, address = stated, int(digits) - 1
    elif not prefix and len(digits) >= 5 and _REFERENCES.get(digits[0], "") == (stated or _REFERENCES.get(digits[0])):
        area, address = _REFERENCES[digits[0]], int(digits[1:]) - 1
    elif not prefix and references and stated in (None, "coil") and len(digits) < 5:
        area, address = "coil", int(digits) - 1
    elif stated:
        area, address = stated, int(digits)
    else:
        raise UserError(f"{given} does not say which kind of register it is. Write 40001, or 'holding 0'.")
    if address < 0:
        raise UserError(f"there is no reference {given}: they count from 1, so 40001 is the first holding register.")
    return f"{area} {address}" + (f".{bit}" if bit else "")


def _type(entry: Entry) -> str:
    if "type" in entry.cells and not _word(entry.text("type"), _TYPES):
        allowed = "BOOL, INT, UINT, WORD, DINT, UDINT, DWORD, REAL"
        raise UserError(f"unknown data type {entry.text('type')[:40]!r}. Allowed: {allowed}.")
    return _word(entry.text("type"), _TYPES) or _word(entry.text("either"), _TYPES) or ""


def _ends(entry: Entry, key: str, whole: bool) -> tuple[Ends | None, str]:
    """From two columns, or from one as in "0 - 160 °C"; with the unit, if that follows."""
    if (given := [entry.cells.get(f"{key} {end}") for end in ("low", "high")]) != [None, None]:
        if None in given:
            raise UserError(f"it has only one end of its {key.replace('raw', 'raw range')}.")
        return (read_number(given[0], whole), read_number(given[1], whole)), ""
    if key not in entry.cells:
        return None, ""
    if not (found := _ENDS.fullmatch(entry.text(key))):
        raise UserError(f"{entry.text(key)[:40]!r} is not a range. Write one such as 0 to 160.")
    return (read_number(found[1], whole), read_number(found[2], whole)), found[3]


def _point(entry: Entry, tag: Tag, modbus: bool, references: bool) -> Point:
    if not (at := entry.text("address")):
        raise UserError(f"{tag.name} has no address.")
    if modbus:
        at = _address(entry, references)
        # A program that exports the column as decimal numbers writes 40001.0.
        at = at if tag.kind == Kind.FLAG and not at.startswith(BIT_AREAS) else at.removesuffix(".0")
    if not (invert := _word(entry.text("invert"), _ANSWERS)):
        raise UserError(f"write yes or no for the inversion, not {entry.text('invert')[:40]!r}.")
    kind = _type(entry) if modbus else ""
    point = Point(tag, at, kind, invert=invert == "yes", where=entry.where)
    if tag.kind == Kind.ANALOG:
        _scale(point, entry, modbus)
    if "bad" in entry.cells:
        point.bad = read_number(entry.cells["bad"], point.type != "float32")
    return point


def _scale(point: Point, entry: Entry, modbus: bool) -> None:
    """The list gives its range in its own unit, and a point has it in the tag's."""
    tag, (raw, _), (span, unit) = point.tag, _ends(entry, "raw", point.type != "float32"), _ends(entry, "range", False)
    unit = _spelt(entry.text("unit") or unit, tag)
    if raw is None and "factor" in entry.cells:
        if not 0 < (factor := read_number(entry.cells["factor"])) <= 1:
            raise UserError(f"a scale of {factor:g} can be meant either way. Write what one count is worth, as in 0.1.")
        raw, span = (0, 1000), (0, 1000 * factor)
    if raw and modbus and not point.type:
        point.type = (
            "float32" if raw[0] % 1 or raw[1] % 1 or max(raw) <= 20 else "uint16" if max(raw) > 32767 else "int16"
        )
    if raw is None and point.type in LIMITS and tag.name != CLOCK:
        raise UserError(
            f"{tag.name} would lose its decimals as {point.type}. Give its Raw min and Raw max, or a Scale."
        )
    if raw is None:
        raw = span = (0, 1000) if unit != tag.unit or point.type in LIMITS else None
    if span and unit != tag.unit:
        theirs, ours = measure(unit), measure(tag.unit)
        if theirs.dimension != ours.dimension:
            raise UserError(f"{unit} cannot be converted to {tag.unit or 'a plain number'}, the unit of {tag.name}.")
        if ours.offset and re.fullmatch("m?bar|psi|[hkM]?Pa", unit):
            raise UserError(f"{unit} may be gauge or absolute, and {tag.name} is in {tag.unit}. Write barg or bara.")
        low, high = (ours.from_si(end * theirs.scale + theirs.offset) for end in span)
        span = low, high
    point.raw, point.range = raw, span


def _as_current(point: Point, table: TagTable) -> Point:
    """A card counts a transmitter's current, so its failure shows in the counts as NAMUR NE 43 has it."""
    tag, current = point.tag, table.tags.get(f"{point.tag.module}.mA")
    if not (current and tag.name.endswith(".PV") and point.raw and point.type in LIMITS and point.bad is None):
        return point
    low, high = (4 + 16 * (end - tag.low) / (tag.high - tag.low) for end in point.span)
    return replace(point, tag=current, range=(low, high))


def _spelt(unit: str, tag: Tag) -> str:
    """As a plant file would have it. Left alone, "deg C" would be an angle times a temperature."""
    unit = re.sub(r"(?i)^(?:deg(?:rees?)?\.?|[°o]) ?([CF])$", lambda found: f"°{found[1].upper()}", unit)
    unit = re.sub(r"(?i)^(m?bar|psi|[kM]Pa) ?\(?([ag])\)?$", lambda found: found[1] + found[2].lower(), unit)
    return tag.unit if unit.lower() in ("", tag.unit.lower()) else unit


def _leave_out(entry: Entry, unwired: dict[str, list[Tag]], found: IoList, references: bool) -> None:
    """Skips rows that the plant lacks, such as lamps and horns, unless the name looks like a mistyped tag."""
    name = entry.text("name")
    if name and not entry.text("plant") and not letters(name).startswith("spare"):
        for near in get_close_matches(letters(name)[:100], unwired, 1, 0.8):
            raise UserError(
                f"{entry.where}: the plant has no {name[:100]!r}, and {unwired[near][0].name} is not wired. In a "
                "column named Plant tag, write which tag this row is, or a dash to leave it out."
            )
        found.left_out.append(name[:40])
    try:
        area, address, _ = register_at(_address(entry, references))
        wide = _type(entry).endswith("32") and area not in BIT_AREAS
    except UserError:
        return  # nothing is wired to it, so it may stand as it likes
    found.spare |= {(area, address), (area, address + wide)}


def heartbeat_points(points: list[Point], path: Path) -> tuple[Point, Point]:
    """The frame that goes to the PLC, and its echo."""
    by_name = {point.tag.name: point for point in points}
    if not by_name.keys() >= {FRAME, HEARTBEAT}:
        raise UserError(
            f"{path} needs two more rows, each a register: Frame, an input of the PLC, and Heartbeat, an output. "
            "The PLC copies the one to the other at the end of its scan."
        )
    return by_name[FRAME], by_name[HEARTBEAT]
