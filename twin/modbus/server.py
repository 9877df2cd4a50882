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
from twin.config.hil import ModbusSettings
from twin.errors import Refusal, Refused
from twin.history.records import EventKind
from twin.listeners import Listeners
from twin.modbus import messages
from twin.modbus.messages import HEADER, Code, Rejected, Request
from twin.modbus.registers import register_map, register_type
from twin.modbus.words import from_words, misordered, to_words
from twin.tags.declarations import Tag, User
from twin.tags.hil import HEARTBEAT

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
    def __init__(self, settings: ModbusSettings, plant: "LivePlant") -> None:
        self.settings, self.plant = settings, plant
        self.tags = register_map(plant.table)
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
            if request.reads.stop > next(reversed(self.tags)) + 2:
                raise Rejected(Code.ILLEGAL_ADDRESS)
            answered = self._write(peer, request) if request.words else 0
        except Rejected as rejection:
            return messages.exception(message[0], rejection.code)
        if request.reads:
            await self.plant.controller.next_frame(answered)
        return messages.reply(request, self._read(request) if request.reads else ())

    def _read(self, request: Request) -> Sequence[int]:
        first, skipped = request.reads.start, request.reads.start % 2
        tags = [self.tags.get(address) for address in range(first - skipped, request.reads.stop, 2)]
        numbers = iter(self.plant.numbers([tag for tag in tags if tag]))
        words: list[int] = []
        for tag in tags:
            number = next(numbers) if tag else 0.0
            if request.function == messages.READ_BITS:
                words += [bool(number) and not math.isnan(number), math.isnan(number)]
            else:
                words += to_words(number, register_type(tag), self.settings.word_order) if tag else [0, 0]
        return words[skipped:][: len(request.reads)]

    def _write(self, peer: Peer, request: Request) -> int:
        """The frame that it answers, or 0."""
        address, words, values = request.address, request.words, dict[str, float | Refused]()
        try:
            if address % 2 or len(words) % 2:
                raise Refused(Refusal.UNKNOWN_TAG, "That is half a value. Write both of its registers in one request.")
            for offset in range(0, len(words), 2):
                if (tag := self.tags.get(address + offset)) is None:
                    raise Refused(Refusal.UNKNOWN_TAG, f"There is no register {address + offset}.")
                values[tag.name] = self._value(tag, words[offset : offset + 2])
            self.plant.command(peer, values, reads_tags=False)
        except Refused as error:
            self.report(f"controller ({peer.name}) wrote to register {address}.", str(error))
            raise Rejected(_EXCEPTIONS.get(error.refusal, Code.ILLEGAL_VALUE)) from None
        return frame if isinstance(frame := values.get(HEARTBEAT), int) else 0

    def _value(self, tag: Tag, words: Sequence[int]) -> float | Refused:
        """A refusal goes to the plant in the value's place, so that heartbeats stop counting until it is put right."""
        kind, order = register_type(tag), self.settings.word_order
        if User.CONTROLLER in tag.writers and (
            cause := misordered(words, kind, order, (tag.low, tag.high), lambda: self.plant.numbers([tag])[0])
        ):
            return Refused(Refusal.OUT_OF_RANGE, f"{tag.name} {cause}. The plant's modbus.word_order is {order}.")
        return from_words(words, kind, order)
