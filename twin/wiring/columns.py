"""Finds the columns of an I/O list by the headings that people give them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from twin.config.tables import read_sheets
from twin.errors import UserError

MAX_BYTES = 2 * 2**20
MAX_ROWS = 5000
_HEADING_WITHIN = 30

_LOW, _HIGH = "(min|minimum|low|lo|zero|from|4ma)", "(max|maximum|high|hi|full|fullscale|to|20ma)"
_RAW, _SCALED = "(raw|counts?|rawcounts?|rawrange)", "(eu|eng|engineering|range|scaled?|eurange|engrange)"
# A heading's letters and digits, in lower case. Where two columns fit, the earlier pattern wins.
_HEADINGS = {
    "plant": ["(plant|exotherm|sim|simulation|simulator|twin|model)(tag|name|signal)?"],
    "name": ["(instrument|loop|plc|field|io)?tag(name|no|number|id)?", "(signal|symbol|variable|point)?name|symbol"],
    "address": ["(modbus|mb)(address|addr|register|reg|reference|ref)?|(opcua|opc)?node(id)?", "(register|reference)"
                "(address|no|number)?", "(plc|io)?(address|addr)|offset"],
    "area": ["(modbus|register|memory|object)(type|area|table)|area|table"],
    "bit": ["bit(no|number)?"],
    "direction": ["io(type)?|direction", "signal(type)?"],
    "type": ["(plc)?datatype|format"],
    "either": ["type"],
    "raw": [f"{_RAW}"],
    "raw low": [f"{_RAW}{_LOW}|{_LOW}{_RAW}"],
    "raw high": [f"{_RAW}{_HIGH}|{_HIGH}{_RAW}"],
    "range": ["(eu|eng|engineering|calibrated|calibration|measuring|instrument|scaled)?range|span"],
    "range low": [f"{_SCALED}{_LOW}|{_LOW}{_SCALED}|lrv", _LOW],
    "range high": [f"{_SCALED}{_HIGH}|{_HIGH}{_SCALED}|urv", _HIGH],
    "factor": ["scale|scaling|(scale|scaling)?factor|multiplier|resolution"],
    "unit": ["(eng|engineering|eu)?units?|uom|eu"],
    "invert": ["invert(ed)?|inverse|negated?"],
    "bad": ["(bad|fault|fail|wirebreak)(value|counts?|raw)", "bad"],
}  # fmt: skip


@dataclass
class Entry:
    """One row's cells by what they mean, without the empty ones."""

    where: str
    cells: dict[str, Any]

    def text(self, key: str) -> str:
        cell = self.cells.get(key, "")
        return f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def letters(text: object) -> str:
    return re.sub(r"[\W_]", "", str(text)).lower()


def _columns(row: Sequence[Any]) -> dict[str, list[int]]:
    """For each meaning, the columns that fit it best."""
    names, found = [letters(re.sub(r"\(.*\)|\[.*\]", "", str(cell))) for cell in row], dict[str, list[int]]()
    for key, patterns in _HEADINGS.items():
        fits = ([at for at, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in patterns)
        if best := next(filter(None, fits), None):
            found[key] = best
    return found if "address" in found and found.keys() & {"name", "plant"} else {}


def read_entries(path: Path) -> Iterator[Entry]:
    """The rows of every sheet that has an I/O list's headings. Other sheets, such as a cover, are passed over."""
    sheets, count = read_sheets(path, MAX_BYTES), 0
    for sheet, rows in sheets.items():
        columns, heading = dict[str, list[int]](), list[str]()
        for number, row in enumerate(rows, 1):
            where = f"{path}, {f'sheet {sheet}, ' * (len(sheets) > 1)}row {number}"
            cells = [" ".join(normalize("NFKC", cell).split()) if isinstance(cell, str) else cell for cell in row]
            if not columns:
                if number > _HEADING_WITHIN:
                    break
                columns, heading = _columns(cells), [str(cell) for cell in cells]
            elif cells != heading:
                if (count := count + 1) > MAX_ROWS:
                    raise UserError(f"{path} has more than the limit of {MAX_ROWS} rows.")
                if any(cell != "" for cell in cells[len(heading) :]):
                    raise UserError(f"{where}: it has more cells than headings. Put quotes around a text with commas.")
                yield Entry(where, dict(_meanings(cells, columns, heading, where)))
    if not count:
        raise UserError(f"{path} holds no I/O list. It needs the headings Tag and Address, with rows below them.")


def _meanings(
    cells: list[Any], columns: dict[str, list[int]], heading: list[str], where: str
) -> Iterator[tuple[str, Any]]:
    for key, places in columns.items():
        filled = [at for at in places if at < len(cells) and cells[at] != ""]
        if len({cells[at] for at in filled}) > 1:
            raise UserError(f"{where}: {heading[filled[0]]!r} and {heading[filled[1]]!r} disagree. Rename one column.")
        if filled and (key == "plant" or str(cells[filled[0]]).lower() not in ("-", "–", "—", "n/a", "na")):
            yield key, cells[filled[0]]
