"""The plant as a Modbus TCP server. pymodbus codes the messages; the connections are ours, to know each peer."""

import asyncio
import ipaddress
import logging
import math
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer import FramerSocket
from pymodbus.pdu import DecodePDU, ExceptionResponse, ModbusPDU

from twin.config.endpoint import is_loopback
from twin.config.hil import ModbusSettings
from twin.errors import Refusal, Refused
from twin.history.records import EventKind
from twin.modbus.registers import register_map, register_type
from twin.modbus.words import from_words, to_words
from twin.tags.declarations import User
from twin.tags.hil import HEARTBEAT

if TYPE_CHECKING:
    from twin.live.plant import LivePlant

MAX_CONNECTIONS = 32
REPORT_EVERY_S = 1.0

_HEADER = struct.Struct(">HHHB")  # transaction, protocol, length, unit
_READ_BITS, _READ_WRITE = 2, 23
_FUNCTIONS = {_READ_BITS, 3, 4, 6, 16, _READ_WRITE}
_EXCEPTIONS = {
    Refusal.UNKNOWN_TAG: ExcCodes.ILLEGAL_ADDRESS,
    Refusal.READ_ONLY: ExcCodes.ILLEGAL_ADDRESS,
    Refusal.WRONG_USER: ExcCodes.ILLEGAL_ADDRESS,
    Refusal.WRONG_MODE: ExcCodes.DEVICE_BUSY,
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
        self._framer = FramerSocket(DecodePDU(is_server=True))
        self._listeners: list[asyncio.Server] = []
        self._peers: dict[str, Peer] = {}
        self._writers: dict[asyncio.StreamWriter, None] = {}  # the longest idle first
        self._reported_at, self._unreported = -math.inf, 0

    async def listen(self, sockets: list[socket.socket]) -> None:
        for listening in sockets:
            self._listeners.append(await asyncio.start_server(self._connected, sock=listening))

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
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
        address = (writer.get_extra_info("peername") or ("0.0.0.0",))[0]
        if not self.admits(address):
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
            transaction, protocol, length, unit = _HEADER.unpack(await reader.readexactly(_HEADER.size))
            if protocol or not 2 <= length <= 254:
                return
            response = await self._answer(peer, await reader.readexactly(length - 1))
            response.transaction_id, response.dev_id = transaction, unit
            writer.write(self._framer.buildFrame(response))
            await writer.drain()
            await asyncio.sleep(0)  # a flood of buffered requests must not hold up a scan

    async def _answer(self, peer: Peer, message: bytes) -> ModbusPDU:
        if message[0] not in _FUNCTIONS:
            return ExceptionResponse(message[0], ExcCodes.ILLEGAL_FUNCTION)
        try:
            request = self._framer.decoder.decode(message)
        except ModbusIOException:
            return ExceptionResponse(message[0], ExcCodes.ILLEGAL_VALUE)
        access = _Access(self, peer)
        if message[0] == _READ_WRITE and not access.covers(*struct.unpack(">HH", message[1:5])):
            return ExceptionResponse(message[0], ExcCodes.ILLEGAL_ADDRESS)  # before its write takes effect
        return await request.datastore_update(cast(Any, access), 0)


class _Access:
    """One request's view of the plant, with the two methods that pymodbus asks of a data store."""

    def __init__(self, server: ModbusServer, peer: Peer) -> None:
        self._server, self._peer, self._order = server, peer, server.settings.word_order
        self._answered = 0

    def covers(self, address: int, count: int) -> bool:
        return address + count <= next(reversed(self._server.tags)) + 2

    async def async_getValues(self, unit: int, function: int, address: int, count: int) -> Sequence[int] | ExcCodes:
        if not self.covers(address, count):
            return ExcCodes.ILLEGAL_ADDRESS
        await self._server.plant.controller.next_frame(self._answered)
        tags = [self._server.tags.get(first) for first in range(address - address % 2, address + count, 2)]
        numbers = iter(self._server.plant.numbers([tag for tag in tags if tag]))
        words: list[int] = []
        for tag in tags:
            number = next(numbers) if tag else 0.0
            if function == _READ_BITS:
                words += [bool(number) and not math.isnan(number), math.isnan(number)]
            else:
                words += to_words(number, register_type(tag), self._order) if tag else [0, 0]
        return words[address % 2 :][:count]

    async def async_setValues(self, unit: int, function: int, address: int, words: Sequence[int]) -> ExcCodes | None:
        values: dict[str, float] = {}
        try:
            if address % 2 or len(words) % 2:
                raise Refused(Refusal.UNKNOWN_TAG, "That is half a value. Write both of its registers in one request.")
            for offset in range(0, len(words), 2):
                if (tag := self._server.tags.get(address + offset)) is None:
                    raise Refused(Refusal.UNKNOWN_TAG, f"There is no register {address + offset}.")
                values[tag.name] = from_words(words[offset : offset + 2], register_type(tag), self._order)
            self._server.plant.command(self._peer, values, reads_tags=False)
        except Refused as error:
            self._server.report(f"controller ({self._peer.name}) wrote to register {address}.", str(error))
            return _EXCEPTIONS.get(error.refusal, ExcCodes.ILLEGAL_VALUE)
        self._answered = int(values.get(HEARTBEAT, 0))
        return None
