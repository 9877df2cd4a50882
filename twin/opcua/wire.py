"""Pieces of the binary encoding (OPC UA Part 6), for the responses that are put together from shared bytes."""

import struct
import time
from collections.abc import Sequence
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import nodeid_to_binary, struct_to_binary

from twin.errors import Refused, StatusError, UserError

int32, uint32 = struct.Struct("<i").pack, struct.Struct("<I").pack
EMPTY = int32(0)
GOOD = uint32(0)
TICKS_AT_1970 = 116_444_736_000_000_000
MAX_OPERATIONS = 1000
_HEADER = struct.Struct("<qIIBi3x").pack


def code(name: str) -> int:
    return int(getattr(ua.StatusCodes, name))


def status(name: str) -> bytes:
    return uint32(code(name))


def status_name(error: UserError) -> str:
    if isinstance(error, Refused):
        return error.refusal.value
    return error.status if isinstance(error, StatusError) else "BadInvalidArgument"


def valid_text(text: str) -> str:
    """asyncua keeps bytes that are not UTF-8 as surrogates, which nothing downstream can store."""
    return text.encode(errors="replace").decode()


def ticks(time_us: Any) -> Any:
    """Of one time, or of an array of them."""
    return time_us * 10 + TICKS_AT_1970


def now_ticks() -> int:
    return time.time_ns() // 100 + TICKS_AT_1970


def array(elements: Sequence[bytes]) -> bytes:
    return int32(len(elements)) + b"".join(elements)


def results(elements: Sequence[bytes], reasons: Sequence[str] = ()) -> bytes:
    """The usual end of a response: a result for each operation, then the reason for each refusal, if there is any."""
    if not any(reasons):
        return array(elements) + EMPTY
    return array(elements) + array([struct_to_binary(ua.DiagnosticInfo(AdditionalInfo=why or None)) for why in reasons])


def encoding_id(name: str) -> bytes:
    return bytes(nodeid_to_binary(standard(f"{name}_Encoding_DefaultBinary")))


def extension_object(type_id: bytes, body: bytes) -> bytes:
    return b"%b\x01%b%b" % (type_id, int32(len(body)), body)


def response_header(handle: int, result: int = 0) -> bytes:
    return _HEADER(now_ticks(), handle, result, 0, 0)


def operations(given: list[Any] | None, most: int = MAX_OPERATIONS) -> list[Any]:
    if not given:
        raise StatusError("BadNothingToDo")
    if len(given) > most:
        raise StatusError("BadTooManyOperations")
    return given


def standard(name: str) -> ua.NodeId:
    return ua.NodeId(getattr(ua.ObjectIds, name))
