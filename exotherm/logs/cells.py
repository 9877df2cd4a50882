"""Turns a column's cells into numbers and qualities."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from exotherm.logs.log import Array
from exotherm.logs.mapping import LogMap, Question

Flags = NDArray[np.bool_]

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GOOD_WORDS = re.compile(r"(?i)good|ok\b|gut\b|true|normal|valid")
_BAD_WORDS = re.compile(r"(?i)bad|uncertain|false|invalid")
_OPC_DA_GOOD = range(192, 256)
# Some systems log the largest number that they can hold, such as 3.4e38, where they have none.
_NO_VALUE = 1e30


def has_decimal_comma(cells: Iterable[str], answers: LogMap) -> bool:
    """One number such as 12,5 or 1.234,5 settles it. If all are like 1,234, the log leaves it open."""
    if answers.decimal:
        return answers.decimal == "comma"
    numbers = [re.sub(r"[\s'’]", "", cell) for cell in cells if re.fullmatch(r"[-+−]?[\d\s'’.,]*\d[\d.,]*", cell)]
    for cell in numbers:
        if (marks := re.findall(r"[.,]", cell)) and not _EITHER.fullmatch(cell):
            return bool(marks[-1] == ",") == (marks.count(marks[-1]) == 1)
    if doubtful := next((cell for cell in numbers if "," in cell), None):
        question = f"{doubtful} can be read in two ways. Is the comma a decimal one, or does it mark thousands?"
        raise Question(question, "decimal", "comma, or point")
    return False


def distinct(column: Any) -> tuple[list[str], NDArray[np.intp]]:
    """A text column's different values, and which of them each row has."""
    encoded = pc.fill_null(pc.cast(column, pa.string()), "").dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    texts = [raw.decode(errors="replace").strip() for raw in encoded.dictionary.cast(pa.binary()).to_pylist()]
    return texts, encoded.indices.to_numpy()


def joined(first: Any, second: Any, between: str) -> Any:
    return pc.binary_join_element_wise(pc.cast(first, pa.string()), pc.cast(second, pa.string()), between)


def numbers(column: Any, comma: bool, words: Mapping[str, float]) -> tuple[Array, Flags | None]:
    """The values, NaN for a text such as Bad or (null); and which cells are filled, if some are empty."""
    if not (
        pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_dictionary(column.type)
    ):
        values = np.array(pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False), copy=None)
        filled = pc.is_valid(column).to_numpy(zero_copy_only=False) if column.null_count else None
        return _sane(values), filled
    texts, rows = distinct(column)
    tidy = pc.utf8_normalize(pa.array(texts, pa.string()), "NFKC")
    tidy = pc.replace_substring_regex(tidy, r"[\s\x00'’" + ",."[comma] + "]", "")
    tidy = pc.replace_substring(pc.replace_substring(tidy, ",", "."), "−", "-")
    tidy = pc.replace_substring_regex(tidy, r"^\(([\d.]+)\)$|^([\d.]+)-$", r"-\1\2")  # as accountants write it
    known = (
        pc.if_else(pc.match_substring_regex(tidy, _NUMBER), tidy, None)
        .cast(pa.float64())
        .to_numpy(zero_copy_only=False)
    )
    known = _sane(known).copy()
    for place in np.flatnonzero(np.isnan(known)):
        known[place] = words.get(normalize("NFKC", texts[place]).rstrip(".\0").casefold(), np.nan)
    return known[rows], np.array([*map(bool, texts)])[rows] if "" in texts else None


def _sane(values: Array) -> Array:
    if values.min(initial=0) > -_NO_VALUE and values.max(initial=0) < _NO_VALUE:
        return values
    return np.where(abs(values) < _NO_VALUE, values, np.nan)


def is_good(column: Any, answers: LogMap, header: str) -> Flags:
    """Words such as Good, OPC DA's 192, or the 0 of OPC UA and Wonderware. An empty cell counts as good."""
    texts, rows = distinct(column)
    codes = {text: code for text in texts if (code := _code(text)) is not None}
    words = [text for text in texts if text and text not in codes]
    good: Iterable[int | str | None]
    if answers.good_quality is not None:
        good = [answers.good_quality, _code(answers.good_quality)]
    elif not (codes or any(map(_GOOD_WORDS.match, words)) or all(map(_BAD_WORDS.match, words))):
        raise _which_is_good(header, words)
    elif any(code in _OPC_DA_GOOD for code in codes.values()):
        good = _OPC_DA_GOOD
    elif {*codes.values()} <= {0} or max(codes.values()) >= 2**30:
        good = [code for code in codes.values() if code < 2**30]
    else:
        raise _which_is_good(header, sorted({*codes.values()}))
    return np.array([codes.get(text, text) in good or not text or bool(_GOOD_WORDS.match(text)) for text in texts])[
        rows
    ]


def _which_is_good(header: str, qualities: Sequence[int | str]) -> Question:
    seen = ", ".join(" ".join(str(quality).split())[:30] for quality in qualities[:8])
    return Question(f"the column {header} has {seen}. Which one means Good?", "good_quality", f"one of {seen}")


def _code(text: str) -> int | None:
    try:
        return int(text, 16) if text[:2].lower() == "0x" else int(float(text.replace(",", "."))) % 2**32
    except (ValueError, OverflowError):
        return None
