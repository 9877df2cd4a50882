"""A PLC that is an OPC UA server."""

import logging
import math
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

from asyncua import Client, ua
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from exotherm.bridge.device import DeviceLost, keeping_cancellation
from exotherm.bridge.mapping import Map
from twin.config.certificates import Certificates, thumbprint
from twin.config.endpoint import is_loopback
from twin.config.settings import Settings, dotenv
from twin.errors import UserError
from twin.wiring.points import LIMITS, Point

_TYPES = {
    **{"Boolean": "bool", "SByte": "int8", "Byte": "uint8", "Float": "float32", "Double": "float64"},
    **{f"{sign}Int{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (16, 32, 64)},
}
_WRONG_NODE = ("BadNodeId", "BadAttributeIdInvalid", "BadNotReadable", "BadNotWritable", "BadUserAccessDenied")
_WRONG_VALUE = ("BadTypeMismatch", "BadWriteNotSupported")
_WRONG_LOGIN = ("BadUserAccessDenied", "BadIdentityToken")
_FAILURES = (OSError, ua.UaError)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause = "nothing listens there" if isinstance(error, ConnectionRefusedError) else str(error) or "no answer"
        raise DeviceLost(cause) from None


def node_of(point: Point) -> ua.NodeId:
    """With `nsu=`, its namespace is still to be looked up."""
    try:
        return ua.NodeId.from_string(point.at.strip())
    except ua.UaError:
        raise point.error(f"{point.at[:100]!r} is not a node id. Write one such as ns=3;s=Name, in quotes.") from None


class OpcUaDevice:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes: dict[str, ua.NodeId] = {}
        self._types: dict[str, ua.VariantType] = {}

    async def learn(self, point: Point) -> None:
        node = node_of(point)
        if uri := getattr(node, "NamespaceUri", None):
            if uri not in (known := await self._client.get_namespace_array()):
                raise point.error(f"the PLC has no namespace {uri[:100]!r}. It has: {', '.join(known)}.")
            node = ua.NodeId(node.Identifier, ua.Int16(known.index(uri)), node.NodeIdType)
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
        with _reaching():
            results = await self._client.uaclient.read(ua.ReadParameters(0, ua.TimestampsToReturn.Neither, wanted))
        for point, data in zip(points, results, strict=True):
            if data.StatusCode and data.StatusCode.name.startswith(_WRONG_NODE):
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
        with _reaching():
            statuses = await self._client.uaclient.write(ua.WriteParameters(list(map(item, points, raw))))
        for point, status in zip(points, statuses, strict=True):
            if status.name.startswith(_WRONG_NODE + _WRONG_VALUE):
                raise point.error(f"the PLC refuses a write to {point.at}: {status.doc} ({status.name})")
            if status.is_bad():
                raise DeviceLost(f"{point.at}: {status.name}")


async def _secure(client: Client, plan: Map, settings: Settings) -> None:
    policy, mode = SecurityPolicyBasic256Sha256, ua.MessageSecurityMode.SignAndEncrypt
    endpoints = await client.connect_and_get_server_endpoints()
    try:
        offered = Client.find_endpoint(endpoints, mode, policy.URI)
    except ua.UaError:
        raise UserError(
            f"{plan.where}: the PLC does not offer Basic256Sha256 with SignAndEncrypt. Switch that on there, or, "
            "on a network that you trust, write `encrypt: false`."
        ) from None
    store, certificate = Certificates(settings.state_dir), uacrypto.x509_from_der(offered.ServerCertificate)
    if not store.is_trusted(certificate):
        store.reject(certificate)
        raise DeviceLost(
            f"its certificate is not trusted. If it is the PLC's, run: exotherm trust {thumbprint(certificate)}"
        )
    identity = store.identity("bridge")
    client.application_uri = identity.uri
    client.security_policy = policy(certificate, identity.certificate, identity.key, mode)
    client.uaclient.set_security(client.security_policy)


@asynccontextmanager
async def connect(plan: Map, settings: Settings) -> AsyncIterator[OpcUaDevice]:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # each failure that it logs is reported here, once
    file, client = plan.file, Client(plan.file.plc.strip(), timeout=plan.file.timeout_s)
    client.name = client.description = "Exotherm bridge"
    if file.user:
        if not (password := os.environ.get(file.password_variable) or dotenv().get(file.password_variable.upper())):
            raise UserError(f"{plan.where}: set the variable {file.password_variable} to the password of {file.user}.")
        client.set_user(file.user)
        client.set_password(password)
    with _reaching():
        if not is_loopback(plan.host) if file.encrypt is None else file.encrypt:
            await _secure(client, plan, settings)
        try:
            await client.connect()
        except ua.UaStatusCodeError as error:
            if (name := ua.StatusCode(error.code).name).startswith(_WRONG_LOGIN):  # trying on could lock the account
                raise UserError(f"{plan.where}: the PLC refuses {file.user or 'an anonymous user'} ({name}).") from None
            raise
    try:
        device = OpcUaDevice(client)
        with _reaching():
            for point in (*plan.inputs, plan.frame, plan.echo, *plan.outputs):
                await device.learn(point)
        yield device
    finally:
        with keeping_cancellation(), suppress(*_FAILURES):
            await client.disconnect()
