"""A running plant, by tag name."""

import math
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from typing import Any, Self, TypeVar

from asyncua import ua

from twin.client import records
from twin.client.connection import TIMEOUT_S, Connection, LoginRefused, check
from twin.client.records import Event, Reading, node_id
from twin.client.subscriptions import Stream, Subscriptions
from twin.config.endpoint import find_endpoint
from twin.config.secrets import known_password, password_variable
from twin.config.settings import Settings
from twin.errors import Refusal, Refused, UserError, choose
from twin.tags.alarms import ALARM_PREFIX
from twin.tags.declarations import Tag, User, Value
from twin.tags.shadow import READ_ONLY
from twin.tags.table import TagTable

AGGREGATES = {
    "average": ua.ObjectIds.AggregateFunction_Average,
    "minimum": ua.ObjectIds.AggregateFunction_Minimum,
    "maximum": ua.ObjectIds.AggregateFunction_Maximum,
}
_SERVER = ua.NodeId(ua.ObjectIds.Server)
_VALUE = ua.AttributeIds.Value

Row = TypeVar("Row")


class PlantClient:
    """A session as one user: `async with PlantClient(settings, User.OPERATOR) as plant`.

    What the plant refuses raises `Refused`, with the plant's own reason. `ConnectionLost` and `LoginRefused` are
    `UserError`s too. It does not reconnect: enter a new one. Tasks may share it, and a slow call delays no other.
    A viewer with no password goes in anonymously. Tag names may be in any letter case.
    """

    def __init__(
        self, settings: Settings, user: User = User.VIEWER, *, password: str | None = None, encrypt: bool = False
    ) -> None:
        self.settings, self.user, self.table = settings, User(user), settings.plant.table
        self.endpoint = find_endpoint(settings)
        self._password = known_password(settings, self.user) if password is None else password
        self._encrypt = encrypt
        anonymous = self._password is None and self.user == User.VIEWER
        self._connection = Connection(settings, self.endpoint, None if anonymous else self.user, self._password)
        self._subscriptions = Subscriptions(self._connection)

    async def __aenter__(self) -> Self:
        if self._password is None and self.user != User.VIEWER:
            raise LoginRefused(
                f"no password for {self.user}: no plant has run in {self.settings.state_dir}. Start one with "
                f"`exotherm up`, give the plant's own --state-dir, or set {password_variable(self.user)}."
            )
        await self._connection.open(self._encrypt)
        try:
            await self._learn_tags()
        except BaseException:
            await self._connection.close()
            raise
        return self

    async def _learn_tags(self) -> None:
        """So that no client needs --plant. The interlock and the supervisor must hold a plant of their own."""
        if self.user in (User.INTERLOCK, User.SUPERVISOR):
            return
        if await self.value("Sim.Plant") != self.settings.plant.digest:
            self.table = TagTable.from_json(await self.call("Sim.Describe"))

    async def __aexit__(self, *exception: object) -> None:
        self._subscriptions.close()
        await self._connection.close()

    @property
    def connected(self) -> bool:
        return self._connection.is_open

    def readable(self) -> list[Tag]:
        return [tag for tag in self.table.tags.values() if self.user in tag.readers]

    def _find(self, name: str) -> str:
        tag = self.table.find(name)
        if self.user not in tag.readers:
            allowed = ", ".join(sorted(tag.readers))
            raise Refused(Refusal.WRONG_USER, f"{self.user} may not read {tag.name}. Allowed: {allowed}.")
        return tag.name

    async def read(self, names: Iterable[str] | None = None) -> dict[str, Reading]:
        """Tags of one and the same scan, by their proper names. With no names, all that the user may read."""
        found = [tag.name for tag in self.readable()] if names is None else [self._find(name) for name in names]
        values = await self._read(found) if found else []
        return {name: Reading.of(value) for name, value in zip(found, values, strict=True)}

    async def _read(self, names: list[str]) -> list[ua.DataValue]:
        request = ua.ReadRequest()
        request.Parameters.NodesToRead = [ua.ReadValueId(node_id(name), _VALUE) for name in names]
        return list((await self._connection.send(request, ua.ReadResponse)).Results)

    async def value(self, name: str) -> Any:
        """One tag's value; None if its quality is Bad."""
        (reading,) = (await self.read([name])).values()
        return reading.value

    async def now(self) -> datetime:
        """The time by the plant's clock, which stamps its history and never runs backward."""
        request, clock = ua.ReadRequest(), ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)
        request.Parameters.NodesToRead = [ua.ReadValueId(clock, _VALUE)]
        moment: datetime = (await self._connection.send(request, ua.ReadResponse)).Results[0].Value.Value
        return moment

    async def write(self, name: str, value: Value) -> None:
        await self.write_many({name: value})

    async def write_many(self, values: dict[str, Value]) -> None:
        """In order and between two scans. Each stands alone: the first refusal is raised, and the others hold."""
        if not values:
            return
        names, request = [self.table.find(name).name for name in values], ua.WriteRequest()
        request.Parameters.NodesToWrite = [
            ua.WriteValue(node_id(name), _VALUE, Value=ua.DataValue(_variant(value)))
            for name, value in zip(names, values.values(), strict=True)
        ]
        response = await self._connection.send(request, ua.WriteResponse)
        for position, (name, status) in enumerate(zip(names, response.Results, strict=True)):
            check(status, name, (response.DiagnosticInfos or [])[position:])

    async def call(self, name: str, *arguments: Any, timeout_s: float | None = None) -> Any:
        """Call a method of `twin.tags.methods`. The result is None, its one output, or a list of them."""
        methods = self.table.methods
        if self.table.is_shadow and name not in methods:
            raise Refused(Refusal.READ_ONLY, READ_ONLY)
        method = methods.get(name) or methods[choose(name, methods, "method")]
        if len(arguments) != len(method.inputs):
            raise UserError(f"{method.name} takes ({', '.join(argument.name for argument in method.inputs)}).")
        for declared, given in zip(method.inputs, arguments, strict=True):
            if isinstance(given, str) and len(given) > declared.limit:
                raise Refused(Refusal.OUT_OF_RANGE, f"{method.name}: {declared.name} is over {declared.limit} bytes.")
        variants = [_variant(given, declared.type) for declared, given in zip(method.inputs, arguments, strict=True)]
        outputs = await self._call(method.name, node_id(method.module), node_id(method.name), variants, timeout_s)
        return outputs[0] if len(outputs) == 1 else outputs or None

    async def _call(
        self, subject: str, owner: ua.NodeId, method: ua.NodeId, arguments: list[ua.Variant], timeout_s: float | None
    ) -> list[Any]:
        request = ua.CallRequest(Parameters=ua.CallParameters([ua.CallMethodRequest(owner, method, arguments)]))
        response = await self._connection.send(request, ua.CallResponse, timeout_s)
        (result,) = response.Results
        for status in (*(result.InputArgumentResults or ()), result.StatusCode):
            check(status, subject, response.DiagnosticInfos)
        return [output.Value for output in result.OutputArguments or ()]

    async def step(self, seconds: float) -> None:
        await self.call("Sim.Step", seconds)

    async def request(self, kind: str, payload: str = "") -> str:
        """Ask the supervisor, and wait for its reply."""
        return str(await self.call("Supervisor.Request", kind, payload))

    def subscribe(
        self, names: Iterable[str] | None = None, interval_s: float = 0.1, queue_size: int = 1
    ) -> AbstractAsyncContextManager[Stream[dict[str, Reading]]]:
        """`async with plant.subscribe(names) as changes: async for changed in changes`. The first holds every tag.

        With a `queue_size` above 1, a tag that changed twice in one interval arrives in two dictionaries.
        """
        found = [tag.name for tag in self.readable()] if names is None else [self._find(name) for name in names]
        sampling_ms = 0.0 if queue_size > 1 else interval_s * 1000
        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(node_id(name), _VALUE),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(handle, sampling_ms, QueueSize=queue_size, DiscardOldest=True),
            )
            for handle, name in enumerate(found)
        ]

        def decode(notification: ua.DataChangeNotification) -> list[dict[str, Reading]]:
            batches: list[dict[str, Reading]] = [{}]
            for item in notification.MonitoredItems:
                name = found[item.ClientHandle]
                if name in batches[-1]:
                    batches.append({})
                next(batch for batch in batches if name not in batch)[name] = Reading.of(item.Value)
            return batches

        return self._subscriptions.open(items, interval_s, decode)

    @asynccontextmanager
    async def _event_stream(self, refresh: bool, markers: bool) -> AsyncIterator[Stream[Event | None]]:
        def decode(notification: ua.EventNotificationList) -> list[Event | None]:
            events: list[Event | None] = []
            for event in notification.Events:
                kind = event.EventFields[0].Value.Identifier
                if kind not in (records.REFRESH_START, records.REFRESH_END):
                    events.append(records.event_of(event.EventFields))
                elif markers:
                    events.append(None)
            return events

        item = ua.MonitoredItemCreateRequest(
            ua.ReadValueId(_SERVER, ua.AttributeIds.EventNotifier),
            ua.MonitoringMode.Reporting,
            ua.MonitoringParameters(0, 0, records.event_filter(), 10_000, True),
        )
        async with self._subscriptions.open([item], 0.0 if markers else 0.05, decode) as stream:
            if refresh:
                owner, method = ua.ObjectIds.ConditionType, ua.ObjectIds.ConditionType_ConditionRefresh
                arguments = [ua.Variant(stream.subscription_id, ua.VariantType.UInt32)]
                await self._call("ConditionRefresh", ua.NodeId(owner), ua.NodeId(method), arguments, TIMEOUT_S)
            yield stream

    def events(self, refresh: bool = True) -> AbstractAsyncContextManager[Stream[Event]]:
        """Alarms, audit events and messages as they happen. With `refresh`, the standing alarms come first."""
        return self._event_stream(refresh, markers=False)  # type: ignore[return-value]  # only a marker is None

    async def alarms(self) -> list[Event]:
        """The alarms that are active, unacknowledged or shelved, most severe first."""
        async with self._event_stream(refresh=True, markers=True) as stream:
            while await anext(stream) is not None:
                pass
            standing = []
            while (event := await anext(stream)) is not None:
                standing.append(event)
        return sorted(standing, key=lambda event: (-event.severity, event.onset or event.time))

    async def acknowledge(self, alarm: str, comment: str = "", event_id: bytes | None = None) -> None:
        """With the `event_id` that the operator saw, an alarm that has come back since stays unacknowledged."""
        await self._answer(alarm, ua.ObjectIds.AcknowledgeableConditionType_Acknowledge, comment, event_id)

    async def comment(self, alarm: str, comment: str, event_id: bytes | None = None) -> None:
        await self._answer(alarm, ua.ObjectIds.ConditionType_AddComment, comment, event_id)

    async def _answer(self, alarm: str, method: int, comment: str, event_id: bytes | None) -> None:
        if event_id is None:
            (latest,) = await self._read([f"{ALARM_PREFIX}{self._alarm(alarm)}.EventId"])
            event_id = latest.Value.Value if latest.Value else None
        arguments = [ua.Variant(event_id, ua.VariantType.ByteString), ua.Variant(ua.LocalizedText(comment))]
        await self._act(alarm, method, arguments)

    async def shelve(self, alarm: str, seconds: float) -> None:
        """Silence an alarm for so many plant seconds."""
        await self._act(alarm, ua.ObjectIds.ShelvedStateMachineType_TimedShelve, [ua.Variant(seconds * 1000.0)])

    async def unshelve(self, alarm: str) -> None:
        await self._act(alarm, ua.ObjectIds.ShelvedStateMachineType_Unshelve, [])

    def _alarm(self, name: str) -> str:
        return choose(name, self.table.alarms, "alarm")

    async def _act(self, alarm: str, method: int, arguments: list[ua.Variant]) -> None:
        await self._call(alarm, node_id(ALARM_PREFIX + self._alarm(alarm)), ua.NodeId(method), arguments, TIMEOUT_S)

    async def history(
        self, name: str, start: datetime, end: datetime | None = None, *, bounds: bool = False
    ) -> list[Reading]:
        """A tag's recorded changes from `start` up to `end` or now. `bounds` adds the values in force at both ends."""
        details = ua.ReadRawModifiedDetails(False, start, end or await self.now(), 0, bounds)
        readings = await self._history(name, node_id(self._find(name)), details, records.readings_of)
        return [reading for reading in readings if reading.status != "BadBoundNotFound"]

    async def encoded_history(self, name: str, start: datetime, end: datetime) -> list[bytes]:
        """As `history` with bounds, but as the server's pages, for a caller that decodes them in bulk."""
        details = ua.ReadRawModifiedDetails(False, start, end, 0, True)
        return await self._history(name, node_id(self._find(name)), details, lambda page: [page])

    async def aggregate(
        self, name: str, start: datetime, end: datetime | None, interval_s: float, function: str = "average"
    ) -> list[Reading]:
        """The average, minimum or maximum in each interval, stamped with its start; Bad where there is no data."""
        kind = ua.NodeId(AGGREGATES[choose(function, AGGREGATES, "aggregate")])
        details = ua.ReadProcessedDetails(start, end or await self.now(), interval_s * 1000, [kind])
        return await self._history(name, node_id(self._find(name)), details, records.readings_of)

    async def event_history(self, start: datetime, end: datetime | None = None) -> list[Event]:
        details = ua.ReadEventDetails(0, start, end or await self.now(), records.event_filter())
        return await self._history("events", _SERVER, details, records.events_of)

    async def latest_events(self, count: int) -> list[Event]:
        """Oldest first."""
        details = ua.ReadEventDetails(count, ua.get_win_epoch(), await self.now(), records.event_filter())
        return (await self._history("events", _SERVER, details, records.events_of))[::-1]

    async def _history(
        self, subject: str, node: ua.NodeId, details: Any, decode: Callable[[bytes], list[Row]]
    ) -> list[Row]:
        wanted, rows = ua.HistoryReadValueId(node), list[Row]()
        parameters = ua.HistoryReadParameters(details, ua.TimestampsToReturn.Source, False, [wanted])
        while True:
            response = await self._connection.exchange(ua.HistoryReadRequest(Parameters=parameters), None)
            status, wanted.ContinuationPoint, page, diagnostics = records.history_result(response)
            check(status, subject, diagnostics)
            rows += decode(page)
            if not wanted.ContinuationPoint:
                return rows


def _variant(value: Any, declared: str = "") -> ua.Variant:
    """The value under its own type, which the plant checks. numpy's scalars and enums go as plain numbers."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool | str | bytes):
        return ua.Variant(str(value) if isinstance(value, str) else value)
    if isinstance(value, int) and declared != "Double" and abs(value) < 2**63:
        return ua.Variant(int(value), ua.VariantType.Int64)
    if isinstance(value, int | float):
        return ua.Variant(math.inf if abs(value) > 1e308 else float(value), ua.VariantType.Double)
    raise Refused(Refusal.WRONG_TYPE, f"The plant takes numbers, flags and text, not {type(value).__name__}.")
