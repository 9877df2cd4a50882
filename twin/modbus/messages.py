"""Requests and replies, as the Modbus Application Protocol (V1.1b3, section 6) lays them out."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from twin.wiring.points import BIT_AREAS

HEADER = struct.Struct(">HHHB")  # transaction, protocol, length, unit
WRITE_COIL, WRITE_REGISTER, WRITE_COILS, WRITE_REGISTERS, WRITE_READ = 5, 6, 15, 16, 23
_AREAS = {
    **{1: "coil", 2: "discrete", 3: "holding", 4: "input"},
    **dict.fromkeys((WRITE_COIL, WRITE_COILS), "coil"),
    **dict.fromkeys((WRITE_REGISTER, WRITE_REGISTERS, WRITE_READ), "holding"),
}
_MOST_BITS, _MOST_COILS_WRITTEN, _MOST_REGISTERS = 2000, 1968, 125
_ON = 0xFF00


class Code(IntEnum):
    ILLEGAL_FUNCTION = 1
    ILLEGAL_ADDRESS = 2
    ILLEGAL_VALUE = 3
    BUSY = 6


class Rejected(Exception):
    def __init__(self, code: Code) -> None:
        self.code = code


class Request(NamedTuple):
    """`words` go to `address`, and after that the places in `reads` are read. Either may be empty.

    A coil is a word of 0 or 1.
    """

    function: int
    reads: range = range(0)
    address: int = 0
    words: tuple[int, ...] = ()

    @property
    def area(self) -> str:
        return _AREAS[self.function]


def decode(message: bytes) -> Request:
    if message[0] not in _AREAS:
        raise Rejected(Code.ILLEGAL_FUNCTION)
    try:
        return _request(message[0], message[1:])
    except struct.error:
        raise Rejected(Code.ILLEGAL_VALUE) from None


def _require(valid: object) -> None:
    if not valid:
        raise Rejected(Code.ILLEGAL_VALUE)


def _request(function: int, body: bytes) -> Request:
    (first, number), reads = struct.unpack_from(">HH", body), range(0)
    if function == WRITE_REGISTER:
        return Request(function, address=first, words=(number,))
    if function == WRITE_COIL:
        _require(number in (0, _ON))
        return Request(function, address=first, words=(number // _ON,))
    if function == WRITE_COILS:
        _require(1 <= number <= _MOST_COILS_WRITTEN and len(body) - 5 == (number + 7) // 8 == body[4])
        bits = int.from_bytes(body[5:], "little")
        return Request(function, address=first, words=tuple(bits >> place & 1 for place in range(number)))
    if function != WRITE_REGISTERS:
        _require(1 <= number <= (_MOST_BITS if _AREAS[function] in BIT_AREAS else _MOST_REGISTERS))
        reads, body = range(first, first + number), body[4:]
    if function not in (WRITE_REGISTERS, WRITE_READ):
        return Request(function, reads)
    address, count, size = struct.unpack_from(">HHB", body)
    _require(count and size == 2 * count)
    return Request(function, reads, address, struct.unpack(f">{count}H", body[5:]))


def reply(request: Request, read: Sequence[int]) -> bytes:
    if not request.reads:
        echoes = {WRITE_COIL: request.words[0] * _ON, WRITE_REGISTER: request.words[0]}
        return struct.pack(">BHH", request.function, request.address, echoes.get(request.function, len(request.words)))
    if request.area in BIT_AREAS:
        data = sum(bit << place for place, bit in enumerate(read)).to_bytes((len(read) + 7) // 8, "little")
    else:
        data = struct.pack(f">{len(read)}H", *read)
    return bytes([request.function, len(data)]) + data


def exception(function: int, code: Code) -> bytes:
    return bytes([function | 0x80, code])
