"""Numbers as 16-bit registers."""

import struct
from collections.abc import Callable, Sequence

from twin.config.sections.hil import WordOrder

FORMATS = {"float32": "f", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"}
_SLIVER = 1e-5  # of a command's span: less than any valve resolves
_SMALLEST_NORMAL = 2.0**-126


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


def misordered(
    words: Sequence[int], kind: str, order: WordOrder, ends: tuple[float, float], previous: Callable[[], float]
) -> str | None:
    """Detects a 32-bit command in the wrong word or byte order, and explains it. It should lie between `ends`.

    In the wrong order, most numbers come out huge, or so small that they would pass for zero. A filtered output also
    gets that small as it dies away, but in steps, each near the `previous` one.
    """
    number, (low, high) = from_words(words, kind, order), sorted(ends)
    size, sliver = abs(number), _SLIVER * (high - low)
    tiny = kind == "float32" and 0 < size < sliver and not size / 1000 < abs(previous()) < size * 1000
    if not (tiny or size > max(0xFFFF, 10 * abs(low), 10 * abs(high))):
        return None
    flipped = [word >> 8 | (word & 0xFF) << 8 for word in words]
    for swapped, other in (("words", words[::-1]), ("bytes", flipped), ("words and bytes", flipped[::-1])):
        meant = from_words(other, kind, order)
        if low <= meant <= high and abs(meant) >= sliver:
            return f"reads as {number:.3g}, which is {meant:g} with its {swapped} swapped"
    return f"reads as {number:.3g}, as an integer does in place of a float32" if size < _SMALLEST_NORMAL else None
