"""A PLC that is an OPC UA server."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from asyncua import Client, ua

from exotherm.bridge.device import DeviceLost
from exotherm.bridge.mapping import Map
from exotherm.bridge.session import WRONG_NODE, Login, located, logged_in, parse_node, reaching
from twin.config.settings import Settings
from twin.errors import UserError
from twin.wiring.points import LIMITS, Point

_TYPES = {
    **{"Boolean": "bool", "SByte": "int8", "Byte": "uint8", "Float": "float32", "Double": "float64"},
    **{f"{sign}Int{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (16, 32, 64)},
}
_WRONG_VALUE = ("BadTypeMismatch", "BadWriteNotSupported")


def node_of(point: Point, namespaces: list[str] | None = None) -> ua.NodeId:
    try:
        node = parse_node(point.at)
        return node if namespaces is None else located(node, namespaces, "the PLC")
    except UserError as error:
        raise point.error(str(error)) from None


class OpcUaDevice:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes: dict[str, ua.NodeId] = {}
        self._types: dict[str, ua.VariantType] = {}

    async def learn(self, point: Point) -> None:
        node = node_of(point)
        if getattr(node, "NamespaceUri", None):
            node = node_of(point, await self._client.get_namespace_array())
        if node in self._nodes.values():
            raise point.error(f"{point.at} is a node that the map already uses.")
        self._nodes[point.at] = node
        (data,) = await self._read([point])
        if data.Value is None or data.Value.VariantType == ua.VariantType.Null:
            raise DeviceLost(f"{point.at} has no value yet")
        if data.Value.VariantType.name not in _TYPES or data.Value.is_array:
            kind = "an array" if data.Value.is_array else f"a {data.Value.VariantType.name}"
            raise point.error(f"{point.at} is {kind}, not one number.")
        self._types[point.at], point.type = data.Value.VariantType, _TYPES[data.Value.VariantType.name]
        point.check_type()

    async def _read(self, points: Sequence[Point]) -> list[ua.DataValue]:
        wanted = [ua.ReadValueId(self._nodes[point.at], ua.AttributeIds.Value) for point in points]
        with reaching():
            results = await self._client.uaclient.read(ua.ReadParameters(0, ua.TimestampsToReturn.Neither, wanted))
        for point, data in zip(points, results, strict=True):
            if data.StatusCode and data.StatusCode.name.startswith(WRONG_NODE):
                raise point.error(f"the PLC cannot read {point.at}: {data.StatusCode.doc} ({data.StatusCode.name})")
        return list(results)

    async def read(self, points: Sequence[Point]) -> list[float]:
        return [
            math.nan if (data.StatusCode and data.StatusCode.is_bad()) or data.Value is None else data.Value.Value
            for data in await self._read(points)
        ]

    async def write(self, points: Sequence[Point], raw: Sequence[float]) -> None:
        def item(point: Point, number: float) -> ua.WriteValue:
            value = bool(number) if point.type == "bool" else int(number) if point.type in LIMITS else float(number)
            # Many PLCs refuse a write that carries a status or a timestamp.
            data = ua.DataValue(ua.Variant(value, self._types[point.at]), None)
            return ua.WriteValue(self._nodes[point.at], ua.AttributeIds.Value, Value=data)

        if not points:
            return
        with reaching():
            statuses = await self._client.uaclient.write(ua.WriteParameters(list(map(item, points, raw))))
        for point, status in zip(points, statuses, strict=True):
            if status.name.startswith(WRONG_NODE + _WRONG_VALUE):
                raise point.error(f"the PLC refuses a write to {point.at}: {status.doc} ({status.name})")
            if status.is_bad():
                raise DeviceLost(f"{point.at}: {status.name}")


@asynccontextmanager
async def connect(plan: Map, settings: Settings) -> AsyncIterator[OpcUaDevice]:
    file, client = plan.file, Client(plan.address.geturl(), timeout=plan.file.timeout_s)
    login = Login("bridge", "the PLC", plan.where, file.user, file.password_variable, file.encrypt)
    async with logged_in(client, login, settings):
        device = OpcUaDevice(client)
        with reaching():
            for point in plan.points:
                await device.learn(point)
        yield device
