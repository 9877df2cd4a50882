"""A session's subscriptions, each read as an asynchronous iterator."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Self, TypeVar

from asyncua import ua

from twin.client.connection import Connection, ConnectionLost, check
from twin.errors import UserError

MAX_BACKLOG = 10_000
_KEEP_ALIVE_S = 2.0

Item = TypeVar("Item")


class Stream(Generic[Item]):
    """Ends only by raising `ConnectionLost`, so that a dead link never passes for a quiet plant."""

    def __init__(self, subscription_id: int, decode: Callable[[Any], list[Item]]) -> None:
        self.subscription_id, self._decode = subscription_id, decode
        self._queue: asyncio.Queue[Item | UserError] = asyncio.Queue()
        self._failed = False

    def feed(self, notification: Any) -> None:
        if isinstance(notification, ua.StatusChangeNotification):
            self.fail(ConnectionLost(f"the plant ended the subscription ({notification.Status.name})."))
        elif self._queue.qsize() >= MAX_BACKLOG:
            self.fail(ConnectionLost("the subscription was read too slowly, and fell behind."))
        elif not self._failed:
            for item in self._decode(notification):
                self._queue.put_nowait(item)

    def fail(self, error: UserError) -> None:
        if not self._failed:
            self._failed = True
            self._queue.put_nowait(error)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        item = await self._queue.get()
        if isinstance(item, UserError):
            self._queue.put_nowait(item)
            raise item
        return item


class Subscriptions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._streams: dict[int, Stream[Any]] = {}
        self._publisher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def open(
        self, items: list[ua.MonitoredItemCreateRequest], interval_s: float, decode: Callable[[Any], list[Item]]
    ) -> AsyncIterator[Stream[Item]]:
        send, cycles = self._connection.send, max(1, round(_KEEP_ALIVE_S / max(interval_s, 0.01)))
        parameters = ua.CreateSubscriptionParameters(interval_s * 1000, cycles * 300, cycles, 0, True)
        created = await send(ua.CreateSubscriptionRequest(Parameters=parameters), ua.CreateSubscriptionResponse)
        stream = Stream(created.Parameters.SubscriptionId, decode)
        self._streams[stream.subscription_id] = stream
        try:
            monitor = ua.CreateMonitoredItemsParameters(stream.subscription_id, ua.TimestampsToReturn.Source, items)
            response = await send(ua.CreateMonitoredItemsRequest(Parameters=monitor), ua.CreateMonitoredItemsResponse)
            for item, result in zip(items, response.Results, strict=True):
                check(result.StatusCode, str(item.ItemToMonitor.NodeId.Identifier))
            if self._publisher is None or self._publisher.done():
                self._publisher = asyncio.create_task(self._publish())
            yield stream
        finally:
            del self._streams[stream.subscription_id]
            delete = ua.DeleteSubscriptionsRequest(
                Parameters=ua.DeleteSubscriptionsParameters([stream.subscription_id])
            )
            with suppress(UserError):
                await send(delete, ua.DeleteSubscriptionsResponse, 2)

    async def _publish(self) -> None:
        received: list[ua.SubscriptionAcknowledgement] = []
        while self._streams:
            request, received = ua.PublishRequest(Parameters=ua.PublishParameters(received)), []
            try:
                result = (await self._connection.send(request, ua.PublishResponse, None)).Parameters
            except ConnectionLost as error:
                for each in self._streams.values():
                    each.fail(error)
                return
            except UserError:  # the last subscription was deleted while this request waited
                await asyncio.sleep(0.01)
                continue
            message = result.NotificationMessage
            if message.NotificationData and (stream := self._streams.get(result.SubscriptionId)):
                received.append(ua.SubscriptionAcknowledgement(result.SubscriptionId, message.SequenceNumber))
                for notification in message.NotificationData:
                    stream.feed(notification)

    def close(self) -> None:
        if self._publisher:
            self._publisher.cancel()
        for stream in self._streams.values():
            stream.fail(ConnectionLost("the client was closed."))
