"""Numbers as 16-bit registers."""

import struct
from collections.abc import Sequence

from twin.config.hil import WordOrder

FORMATS = {"float32": "f", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"}


def width(kind: str) -> int:
    return struct.calcsize(">" + FORMATS[kind]) // 2


def to_words(value: float, kind: str, order: WordOrder) -> list[int]:
    packed = struct.pack(">" + FORMATS[kind], value if kind == "float32" else int(value))
    words = list(struct.unpack(f">{len(packed) // 2}H", packed))
    return words if order == "high_first" else words[::-1]


def from_words(words: Sequence[int], kind: str, order: WordOrder) -> float:
    packed = struct.pack(f">{len(words)}H", *(words if order == "high_first" else words[::-1]))
    number: float = struct.unpack(">" + FORMATS[kind], packed)[0]
    return number
