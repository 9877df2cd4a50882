"""Live values. Each change is encoded once, however many clients read or subscribe to it."""

import struct
import time
from collections.abc import Callable
from typing import Any, Protocol

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from twin.history.records import BAD
from twin.opcua.wire import ticks, uint32
from twin.tags.declarations import Kind

WIRE_TYPES = {
    Kind.ANALOG: ua.VariantType.Double,
    Kind.STATE: ua.VariantType.UInt32,  # MultiStateDiscreteType must be unsigned
    Kind.COUNT: ua.VariantType.UInt32,
    Kind.FLAG: ua.VariantType.Boolean,
    Kind.TEXT: ua.VariantType.String,
}
# By TimestampsToReturn (source, server, both, neither): the DataValue's mask bits, and how many stamps follow.
STAMPS = ((0x04, 1), (0x08, 1), (0x0C, 2), (0x00, 0))
_int64, _double = struct.Struct("<q").pack, struct.Struct("<Bd").pack

Encoder = Callable[[Any], bytes]


def encoder(kind: Kind) -> Encoder:
    wire_type = WIRE_TYPES[kind]
    if kind == Kind.ANALOG:
        return lambda value: _double(11, value)
    return lambda value: variant_to_binary(ua.Variant(value, wire_type))


class Sample:
    """A value with its quality and time. `value` is a tag's plain value, or a Variant."""

    __slots__ = ("_encode", "encoded", "quality", "time_us", "value")

    def __init__(self, value: Any, quality: int, time_us: int, encode: Encoder = variant_to_binary) -> None:
        self.value, self.quality, self.time_us, self._encode = value, quality, time_us, encode
        self.encoded = [b"", b"", b"", b""]

    def to_bytes(self, timestamps: int) -> bytes:
        """As a DataValue. A Bad one carries no value."""
        if not (encoded := self.encoded[timestamps]):
            mask, count = STAMPS[timestamps]
            head = b"%c" % (mask | 2) if self.quality & BAD else b"%c%b" % (mask | 3, self._encode(self.value))
            encoded = self.encoded[timestamps] = head + uint32(self.quality) + _int64(ticks(self.time_us)) * count
        return encoded

    def altered(self, quality: int, time_us: int) -> "Sample":
        return Sample(self.value, quality, time_us, self._encode)


class Watcher(Protocol):
    def offer(self, sample: Sample) -> None: ...


class Signal:
    """One variable's value. With `compute`, it is worked out only when somebody asks."""

    __slots__ = ("compute", "encode", "sample", "watchers")

    def __init__(
        self, value: Any, encode: Encoder = variant_to_binary, compute: Callable[[], ua.Variant] | None = None
    ) -> None:
        self.encode, self.compute = encode, compute
        self.sample = Sample(value, 0, 0, encode)
        self.watchers: dict[Watcher, None] = {}

    def set(self, value: Any, quality: int, time_us: int) -> None:
        last = self.sample
        if quality != last.quality or (value != last.value and not quality & BAD):
            self.sample = sample = Sample(value, quality, time_us, self.encode)
            for watcher in self.watchers:
                watcher.offer(sample)

    def at(self, time_us: int) -> Sample:
        """The value as of the newest scan, and stamped with it."""
        if self.compute:
            self.set(self.compute(), 0, max(time_us, time.time_ns() // 1000))  # a paused plant has no new scan
        if self.sample.time_us < time_us:
            self.sample = self.sample.altered(self.sample.quality, time_us)
        return self.sample
