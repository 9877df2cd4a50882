"""Requests and replies, as the Modbus Application Protocol (V1.1b3, section 6) lays them out."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

HEADER = struct.Struct(">HHHB")  # transaction, protocol, length, unit
READ_BITS, READ_HOLDING, READ_INPUT, WRITE_ONE, WRITE, WRITE_READ = 2, 3, 4, 6, 16, 23
_MOST_BITS, _MOST_REGISTERS = 2000, 125


class Code(IntEnum):
    ILLEGAL_FUNCTION = 1
    ILLEGAL_ADDRESS = 2
    ILLEGAL_VALUE = 3
    BUSY = 6


class Rejected(Exception):
    def __init__(self, code: Code) -> None:
        self.code = code


class Request(NamedTuple):
    """`words` go to `address`, and after that the places in `reads` are read. Either may be empty."""

    function: int
    reads: range = range(0)
    address: int = 0
    words: tuple[int, ...] = ()


def decode(message: bytes) -> Request:
    function, body, reads = message[0], message[1:], range(0)
    if function not in (READ_BITS, READ_HOLDING, READ_INPUT, WRITE_ONE, WRITE, WRITE_READ):
        raise Rejected(Code.ILLEGAL_FUNCTION)
    try:
        first, number = struct.unpack_from(">HH", body)
        if function == WRITE_ONE:
            return Request(function, address=first, words=(number,))
        if function != WRITE:
            if not 1 <= number <= (_MOST_BITS if function == READ_BITS else _MOST_REGISTERS):
                raise Rejected(Code.ILLEGAL_VALUE)
            reads, body = range(first, first + number), body[4:]
        if function not in (WRITE, WRITE_READ):
            return Request(function, reads)
        address, count, size = struct.unpack_from(">HHB", body)
        if not count or size != 2 * count:
            raise Rejected(Code.ILLEGAL_VALUE)
        return Request(function, reads, address, struct.unpack(f">{count}H", body[5:]))
    except struct.error:
        raise Rejected(Code.ILLEGAL_VALUE) from None


def reply(request: Request, read: Sequence[int]) -> bytes:
    if not request.reads:
        return struct.pack(">BHH", request.function, request.address, len(request.words))
    if request.function == READ_BITS:
        data = sum(bit << place for place, bit in enumerate(read)).to_bytes((len(read) + 7) // 8, "little")
    else:
        data = struct.pack(f">{len(read)}H", *read)
    return bytes([request.function, len(data)]) + data


def exception(function: int, code: Code) -> bytes:
    return bytes([function | 0x80, code])
