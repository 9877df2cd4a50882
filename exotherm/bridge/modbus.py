"""A PLC that is a Modbus TCP server. Neighbouring addresses share a request."""

import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple, Protocol

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.exceptions import ModbusException

from exotherm.bridge.device import DeviceLost, keeping_cancellation
from exotherm.bridge.mapping import Map
from twin.modbus.messages import Code
from twin.wiring.points import BIT_AREAS, Point
from twin.wiring.words import misordered

MOST_REGISTERS = 120
_WRONG_REQUEST = (Code.ILLEGAL_FUNCTION, Code.ILLEGAL_ADDRESS, Code.ILLEGAL_VALUE)


log = logging.getLogger(__name__)


class _Response(Protocol):
    """pymodbus renames its own class for this between releases."""

    @property
    def bits(self) -> Sequence[bool]: ...

    @property
    def registers(self) -> Sequence[int]: ...

    def isError(self) -> bool: ...


class _Block(NamedTuple):
    area: str
    address: int
    members: list[tuple[int, Point]]  # each with its place in the caller's list

    @property
    def size(self) -> int:
        _, last = self.members[-1]
        return last.register.address + last.size - self.address


def _blocks(points: Sequence[Point]) -> list[_Block]:
    blocks: list[_Block] = []
    for index, point in sorted(enumerate(points), key=lambda entry: entry[1].register[:2]):
        last = blocks[-1] if blocks else None
        area, address, _ = point.register
        # The bits of one word must go in one request, however long it is by then.
        if not (last and last.area == area and address < last.address + last.size + (last.size < MOST_REGISTERS)):
            blocks.append(_Block(area, address, []))
        blocks[-1].members.append((index, point))
    return blocks


class ModbusDevice:
    def __init__(self, client: AsyncModbusTcpClient, plan: Map) -> None:
        self._client, self._unit, self._order = client, plan.file.unit, plan.file.word_order
        self._readers: dict[str, Callable[..., Awaitable[_Response]]] = {
            "holding": client.read_holding_registers,
            "input": client.read_input_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }
        self._known: dict[tuple[int, ...], list[_Block]] = {}
        self._commands = {point.at: 0.0 for point in plan.outputs}  # the last one that made sense
        self._doubted: set[str] = set()

    def _blocks(self, points: Sequence[Point]) -> list[_Block]:
        if (key := tuple(map(id, points))) not in self._known:
            self._known[key] = _blocks(points)
        return self._known[key]

    async def _ask(self, block: _Block, request: Callable[..., Awaitable[_Response]]) -> _Response:
        try:
            with keeping_cancellation():
                response = await request(device_id=self._unit)
        except ModbusException:
            raise DeviceLost(f"no answer from unit {self._unit}") from None
        if not response.isError():
            return response
        code = getattr(response, "exception_code", None)
        if code in _WRONG_REQUEST:
            cause = Code(code).name.lower().replace("_", " ")
            span = f"{block.area} {block.address}" + (f" to {block.address + block.size - 1}" * (block.size > 1))
            advice = " Addresses count from 0: register 40001 is 'holding 0'." * (block.address > 30_000)
            raise block.members[0][1].error(f"the PLC refuses {span} of unit {self._unit}: {cause}.{advice}")
        raise DeviceLost(f"unit {self._unit} answers with exception {code}")

    async def read(self, points: Sequence[Point]) -> list[float]:
        values = [0.0] * len(points)
        for block in self._blocks(points):
            response = await self._ask(block, partial(self._readers[block.area], block.address, count=block.size))
            words = list(response.bits if block.area in BIT_AREAS else response.registers)
            if len(words) < block.size:
                raise DeviceLost("it sent too few registers")
            for index, point in block.members:
                values[index] = self._number(point, words[point.register.address - block.address :][: point.size])
        return values

    def _number(self, point: Point, words: Sequence[int]) -> float:
        """A value with the wrong word order becomes NaN, which the plant refuses. Scaled, it would look valid."""
        number = point.take(words, self._order)
        if point.size > 1 and point.at in self._commands:
            ends = point.raw or (point.tag.low, point.tag.high)
            if cause := misordered(words, point.type, self._order, ends, lambda: self._commands[point.at]):
                if point.at not in self._doubted:
                    self._doubted.add(point.at)
                    log.warning("%s: %s %s. Check its type, and word_order.", point.where, point.at, cause)
                return math.nan
            self._commands[point.at] = number
        return number

    async def write(self, points: Sequence[Point], raw: Sequence[float]) -> None:
        for block in self._blocks(points):
            placed: dict[int, int] = {}
            for index, point in block.members:
                point.put(raw[index], placed, self._order)
            words = list(placed.values())
            if block.area in BIT_AREAS:
                await self._ask(block, partial(self._client.write_coils, block.address, list(map(bool, words))))
            else:
                await self._ask(block, partial(self._client.write_registers, block.address, words))


@asynccontextmanager
async def connect(plan: Map) -> AsyncIterator[ModbusDevice]:
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # each failure that it logs is reported here, once
    host, port = plan.address.hostname or "", plan.address.port or 0
    client = AsyncModbusTcpClient(host, port=port, timeout=plan.file.timeout_s, retries=0, reconnect_delay=0)
    try:
        with keeping_cancellation():
            if not await client.connect():
                raise DeviceLost("cannot connect")
        device = ModbusDevice(client, plan)
        for point in plan.points:
            await device.read([point])  # one at a time, so that a wrong address is blamed on its own line
        yield device
    finally:
        client.close()
