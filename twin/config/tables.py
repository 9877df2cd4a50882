"""Reading the tables that people keep, as CSV or as a workbook."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from twin.config.documents import read_bytes
from twin.errors import UserError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)

# A cell is text, or in a workbook also a number, a flag or a time. An empty one is "".
Rows = Sequence[Sequence[Any]]


def read_sheets(path: Path, most_bytes: int) -> dict[str, Rows]:
    """Each sheet's rows as they stand, with titles and empty rows. A CSV file is one sheet with no name."""
    content = read_bytes(path, most_bytes, f"{most_bytes / 2**20:g} MiB")
    return _workbook(path, content) if path.suffix.lower() in WORKBOOKS else {"": split_text(path, content)[2]}


def _workbook(path: Path, content: bytes) -> dict[str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise UserError(f"cannot read {path} as a workbook: {error}.") from None


def split_text(path: Path, content: bytes) -> tuple[str, str, Rows]:
    """The encoding, the separator and the rows of a CSV file, or of its beginning."""
    from charset_normalizer import from_bytes

    if (decoded := from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()) is None:
        raise UserError(f"{path} is not text. Save it as CSV in UTF-8, or as .xlsx.")
    text = str(decoded)

    def rows(separator: str) -> Any:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    def regularity(separator: str) -> int:
        """The right separator splits the most rows into one number of cells."""
        return max(Counter(len(row) for row in islice(rows(separator), 200) if row[1:]).values(), default=0)

    try:
        separator = max("\t;|,", key=regularity)
        return decoded.encoding, separator, list(rows(separator))
    except csv.Error as error:
        raise UserError(f"cannot read {path} as CSV: {error}.") from None


def read_number(cell: Any, whole: bool = False) -> float:
    """With a decimal point or comma. Only in a `whole` number is it plain that 27,648 or 27.648 has thousands."""
    if isinstance(cell, int | float):
        return float(cell)
    text = re.sub(r"[\s'’]", "", str(cell)).replace("−", "-").replace("–", "-")
    if grouped := re.fullmatch(r"([-+]?[1-9]\d{0,2}([.,])\d{3}(\2\d{3})*)((?!\2)[.,]\d+)?", text):
        if not (whole or grouped[3] or grouped[4]):
            thousands, decimals = text.replace(grouped[2], ""), text.replace(",", ".")
            raise UserError(f"{text} can be read in two ways. Write {thousands}, or {decimals}0.")
        text = text.replace(grouped[2], "")
    if not re.fullmatch(r"[-+]?(\d{1,20}[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        raise UserError(f"{str(cell)[:40]!r} is not a number.")
    return float(text.replace(",", "."))
