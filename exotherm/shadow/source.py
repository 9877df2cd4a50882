"""The plant's own server, which is only ever read."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from asyncua import Client, ua

from exotherm.bridge.device import DeviceLost
from exotherm.bridge.session import located, logged_in, parse_node, reaching
from exotherm.shadow.mapping import ShadowMap
from twin.config.settings import Settings
from twin.errors import UserError

_ALLOWED = (
    *(ua.GetEndpointsRequest, ua.CreateSessionRequest, ua.ActivateSessionRequest),
    *(ua.ReadRequest, ua.CloseSessionRequest),
)
_CLOCK = ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)
_NAMESPACES = ua.NodeId(ua.ObjectIds.Server_NamespaceArray)
_MOST_PER_READ = ua.NodeId(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead)


class Poll(NamedTuple):
    """One reading of the whole map, by this computer's clock between `asked` and `answered`."""

    values: list[ua.DataValue]
    heartbeat: ua.DataValue | None
    server_time: datetime | None
    asked: datetime
    answered: datetime


def read_only_client(url: str, timeout_s: float) -> Client:
    """Every request of asyncua passes one place, and there all but logging in and reading is stopped."""
    client = Client(url, timeout=timeout_s, watchdog_intervall=timeout_s)
    send = client.uaclient._send_request

    async def send_if_allowed(request: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(request, _ALLOWED):
            raise PermissionError(f"a shadow sends no {type(request).__name__}")
        return await send(request, *args, **options)

    client.uaclient._send_request = send_if_allowed
    return client


class Source:
    """It polls, and so leaves no subscription on the plant's server, and can tell silence from a dead link."""

    def __init__(self, client: Client, plan: ShadowMap) -> None:
        self._client, self._plan = client, plan
        self._nodes: list[ua.NodeId] = []
        self._most_per_read = 1

    async def learn(self) -> None:
        """A server may number its namespaces anew each time that it starts."""
        namespaces, most = (data.Value and data.Value.Value for data in await self._read([_NAMESPACES, _MOST_PER_READ]))
        self._most_per_read, plan = most or 1000, self._plan
        wanted = [(point.node, point.where) for point in plan.points]
        for text, where in wanted + [(plan.file.heartbeat or "", plan.heartbeat_where)] * bool(plan.file.heartbeat):
            try:
                self._nodes.append(located(parse_node(text), namespaces or [], plan.login.peer))
            except UserError as error:
                raise WrongMap(f"{where}: {error}") from None

    async def _read(self, nodes: list[ua.NodeId]) -> list[ua.DataValue]:
        results: list[ua.DataValue] = []
        # A server may answer from its cache, which spares the controllers behind it.
        age_ms = 500 * self._plan.file.period_s
        for first in range(0, len(nodes), self._most_per_read):
            wanted = [ua.ReadValueId(node, ua.AttributeIds.Value) for node in nodes[first:][: self._most_per_read]]
            with reaching():
                results += await self._client.uaclient.read(
                    ua.ReadParameters(age_ms, ua.TimestampsToReturn.Both, wanted)
                )
        if len(results) != len(nodes):
            raise DeviceLost("it did not answer for every node")
        return results

    async def poll(self) -> Poll:
        asked = datetime.now(UTC)
        *values, clock = await self._read([*self._nodes, _CLOCK])
        heartbeat = values.pop() if self._plan.file.heartbeat else None
        time = clock.Value.Value if clock.Value else None
        return Poll(values, heartbeat, time if isinstance(time, datetime) else None, asked, datetime.now(UTC))


class WrongMap(UserError):
    """Unlike a refused login, it does no harm to try again: the server may only be starting."""


@asynccontextmanager
async def connect(plan: ShadowMap, settings: Settings) -> AsyncIterator[Source]:
    client = read_only_client(plan.url, plan.file.timeout_s)
    async with logged_in(client, plan.login, settings):
        source = Source(client, plan)
        await source.learn()
        yield source
