"""The plant as a Modbus TCP server."""

import asyncio
import ipaddress
import logging
import math
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from twin.config.endpoint import is_loopback
from twin.config.sections.hil import ModbusSettings
from twin.errors import Refusal, Refused
from twin.history.records import EventKind
from twin.listeners import Listeners
from twin.modbus import messages
from twin.modbus.layout import IsBad, Layout
from twin.modbus.messages import HEADER, Code, Rejected, Request
from twin.tags.declarations import Kind, User
from twin.tags.hil import HEARTBEAT
from twin.wiring.points import Point
from twin.wiring.words import misordered

if TYPE_CHECKING:
    from twin.live.plant import LivePlant

MAX_CONNECTIONS = 32
REPORT_EVERY_S = 1.0

_EXCEPTIONS = {
    Refusal.UNKNOWN_TAG: Code.ILLEGAL_ADDRESS,
    Refusal.READ_ONLY: Code.ILLEGAL_ADDRESS,
    Refusal.WRONG_USER: Code.ILLEGAL_ADDRESS,
    Refusal.WRONG_MODE: Code.BUSY,
}

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Peer:
    """All connections from one address, which count as one controller: many PLCs open one for each message."""

    name: str
    user: User = User.CONTROLLER
    logged_in: bool = True
    connections: int = 0


class ModbusServer:
    def __init__(self, settings: ModbusSettings, plant: "LivePlant", layout: Layout) -> None:
        self.settings, self.plant, self.layout = settings, plant, layout
        self._listeners: Listeners | None = None
        self._peers: dict[str, Peer] = {}
        self._writers: dict[asyncio.StreamWriter, None] = {}  # the longest idle first
        self._reported_at, self._unreported = -math.inf, 0

    async def listen(self, sockets: list[socket.socket]) -> None:
        self._listeners = Listeners(
            sockets, lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._connected)
        )

    def close(self) -> None:
        if self._listeners:
            self._listeners.close()
        for writer in self._writers:
            writer.transport.abort()

    def admits(self, address: str) -> bool:
        return is_loopback(address) or any(ipaddress.ip_address(address) in peers for peers in self.settings.peers)

    def report(self, message: str, refusal: str) -> None:
        """A PLC repeats a refused request every cycle, which must not push the history out of the journal."""
        if time.monotonic() - self._reported_at < REPORT_EVERY_S:
            self._unreported += 1
            return
        more = f" ({self._unreported} earlier refusals went unrecorded.)" if self._unreported else ""
        self._reported_at, self._unreported = time.monotonic(), 0
        text = f"{message} Refused: {refusal}{more}"
        self.plant.note(EventKind.WRITE, "Controller", text, severity=300, user=User.CONTROLLER.value, refusal=refusal)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address = (writer.get_extra_info("peername") or ("",))[0]  # there is none after a reset
        if not (address and self.admits(address)):
            if address:
                self.report(f"{address} connected over Modbus.", "It is not in modbus.peers.")
            writer.transport.abort()
            return
        if len(self._writers) >= MAX_CONNECTIONS:
            # A PLC that restarts leaves its old connections open, and must not lock itself out with them.
            del self._writers[idle := next(iter(self._writers))]
            idle.transport.abort()
        peer = self._peers.setdefault(address, Peer(f"modbus {address}"))
        peer.connections += 1
        try:
            with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
                await self._serve(peer, reader, writer)
        finally:
            self._writers.pop(writer, None)
            writer.close()
            peer.connections -= 1
            if not peer.connections:
                self.plant.controller.disconnected(peer)

    async def _serve(self, peer: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            self._writers.pop(writer, None)
            self._writers[writer] = None
            transaction, protocol, length, unit = HEADER.unpack(await reader.readexactly(HEADER.size))
            if protocol or not 2 <= length <= 254:
                return
            response = await self._answer(peer, await reader.readexactly(length - 1))
            writer.write(HEADER.pack(transaction, 0, len(response) + 1, unit) + response)
            await writer.drain()
            await asyncio.sleep(0)  # a flood of buffered requests must not hold up a scan

    async def _answer(self, peer: Peer, message: bytes) -> bytes:
        try:
            request = messages.decode(message)
            if request.reads and not self.layout.has(request.area, request.reads):
                raise Rejected(Code.ILLEGAL_ADDRESS)
            answered = self._write(peer, request) if request.words else 0
        except Rejected as rejection:
            return messages.exception(message[0], rejection.code)
        if request.reads:
            await self.plant.controller.next_frame(answered)
        return messages.reply(request, self._read(request) if request.reads else ())

    def _read(self, request: Request) -> Sequence[int]:
        points, words = self.layout.within(request.area, request.reads), dict[int, int]()
        for point, number in zip(points, self.plant.numbers([point.tag for point in points]), strict=True):
            point.put(point.to_raw(number), words, self.settings.word_order)
        return [words.get(address, 0) for address in request.reads]

    def _write(self, peer: Peer, request: Request) -> int:
        """The frame that it answers, or 0."""
        area, addresses = request.area, range(request.address, request.address + len(request.words))
        place, values = "coil" if area == "coil" else "register", dict[str, float | Refused]()
        try:
            unknown = {address for address in addresses if (area, address) not in self.layout.spare}
            for point in self.layout.within(area, addresses):
                own = range(point.register.address, point.register.address + point.size)
                if own.start < addresses.start or own.stop > addresses.stop:
                    raise Refused(Refusal.UNKNOWN_TAG, "That is half a value. Write both registers in one request.")
                if (area == "coil" and point.tag.kind != Kind.FLAG) or isinstance(point, IsBad):
                    raise Refused(Refusal.READ_ONLY, f"That bit of {point.tag.name} can only be read.")
                unknown.difference_update(own)
                values[point.tag.name] = self._value(point, request.words[own.start - addresses.start :][: len(own)])
            if unknown:
                raise Refused(Refusal.UNKNOWN_TAG, f"There is no {place} {min(unknown)}.")
            if values:
                self.plant.command(peer, values, reads_tags=False)
        except Refused as error:
            self.report(f"controller ({peer.name}) wrote to {place} {request.address}.", str(error))
            raise Rejected(_EXCEPTIONS.get(error.refusal, Code.ILLEGAL_VALUE)) from None
        return frame if isinstance(frame := values.get(HEARTBEAT), int) else 0

    def _value(self, point: Point, words: Sequence[int]) -> float | Refused:
        """An invalid value goes to the plant as a refusal, so that heartbeats are ignored until it is corrected."""
        order, tag = self.settings.word_order, point.tag

        def previous() -> float:
            return point.to_raw(self.plant.numbers([tag])[0])

        wide = point.is_output and point.size > 1
        if wide and (cause := misordered(words, point.type, order, point.raw or point.span, previous)):
            return Refused(Refusal.OUT_OF_RANGE, f"{tag.name} {cause}. The plant's modbus.word_order is {order}.")
        return point.from_raw(point.take(words, order))
