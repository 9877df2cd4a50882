"""One subscription (OPC UA Part 4, 5.14): its publishing cycle, keep-alives and retransmission queue."""

import asyncio
import math
import struct
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from twin.opcua import wire
from twin.opcua.model.events import Notice
from twin.opcua.model.space import Space
from twin.opcua.services.items import DataItem, Item
from twin.opcua.services.sessions import Session

MIN_INTERVAL_S, MAX_INTERVAL_S = 0.01, 600.0
MIN_KEEP_ALIVE_S, MAX_KEEP_ALIVE_S = 0.1, 1200.0
MIN_LIFETIME_S, MAX_LIFETIME_S = 2.0, 3600.0
MAX_NOTIFICATIONS = 2000
MAX_NOTIFICATION_BYTES = 500_000
MAX_UNACKNOWLEDGED = 50

_JUST_ENDED_S = 0.05
_DATA, _EVENTS = wire.encoding_id("DataChangeNotification"), wire.encoding_id("EventNotificationList")
_STATUS = wire.encoding_id("StatusChangeNotification")
_message_head = struct.Struct("<Iqi").pack


class Publisher(Protocol):
    space: Space
    marker: Callable[[str, str], Notice]

    def send_due(self, session: Session) -> None: ...


class Subscription:
    """It has a timer only while something waits to be sent, so a quiet one costs nothing.

    `late_since` is when it became due, and stays set until a Publish request is there to carry its message.
    """

    def __init__(self, service: Publisher, number: int, session: Session, parameters: Any) -> None:
        self._service, self.space, self.marker, self.number = service, service.space, service.marker, number
        self.session, self.user = session, session.user
        self.enabled: bool = parameters.PublishingEnabled
        self.items: dict[int, Item] = {}
        self.pending: dict[Item, None] = {}
        self.sent: dict[int, bytes] = {}
        self.sequence = 1
        self.counts: Counter[str] = Counter()
        self.late_since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self.configure(parameters)

    def configure(self, parameters: Any) -> None:
        def cycles(asked: int, least_s: float, most_s: float) -> int:
            return max(min(asked, int(most_s / self.interval_s)), math.ceil(least_s / self.interval_s - 1e-9), 1)

        self.interval_s: float = min(MAX_INTERVAL_S, max(MIN_INTERVAL_S, parameters.RequestedPublishingInterval / 1000))
        self.keep_alive_count = cycles(parameters.RequestedMaxKeepAliveCount, MIN_KEEP_ALIVE_S, MAX_KEEP_ALIVE_S)
        lifetime = cycles(parameters.RequestedLifetimeCount, MIN_LIFETIME_S, MAX_LIFETIME_S)
        self.lifetime_count = max(lifetime, 3 * self.keep_alive_count)
        self.most = min(parameters.MaxNotificationsPerPublish or MAX_NOTIFICATIONS, MAX_NOTIFICATIONS)
        self.priority: int = parameters.Priority
        self.last_sent = self.last_used = time.monotonic()
        self.stop()
        self._cycle: float = self._loop.time() // self.interval_s
        self.schedule()

    def revised(self) -> bytes:
        return struct.pack("<dII", self.interval_s * 1000, self.lifetime_count, self.keep_alive_count)

    def wake(self, item: Item) -> None:
        self.pending[item] = None
        if self._timer is None and self.late_since is None and self.enabled:
            self.schedule()

    def schedule(self) -> None:
        """Send something at the end of this publishing cycle, or at once if a cycle has just ended unused.

        Cycles end on whole intervals of the clock, as scans do: a scan's values go out right after it.
        """
        if self._timer is None:
            self._cycle = max(self._cycle, (self._loop.time() - _JUST_ENDED_S) // self.interval_s) + 1
            self._timer = self._loop.call_at(self._cycle * self.interval_s, self._due)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _due(self) -> None:
        self._timer, self.late_since = None, self.late_since or time.monotonic()
        self._service.send_due(self.session)

    def keep_alive(self, now: float) -> bool:
        """False once the client has sent no Publish request for the whole lifetime."""
        if self.session.publish_requests:
            self.last_used = now
        if self.late_since is None and now - self.last_sent >= self.interval_s * (self.keep_alive_count - 0.5):
            self.schedule()
        return now - self.last_used < self.interval_s * self.lifetime_count

    def repeat_values(self) -> None:
        for item in self.items.values():
            if item.reporting and not item.queue:
                item.start()

    def available(self) -> bytes:
        return struct.pack(f"<i{len(self.sent)}I", len(self.sent), *self.sent)

    def publish(self, now: float) -> bytes:
        """A Publish response up to its acknowledgement results: notifications if there are any, else a keep-alive."""
        notifications = self._collect() if self.enabled and self.pending else []
        message = _message_head(self.sequence, wire.now_ticks(), len(notifications)) + b"".join(notifications)
        if notifications:
            self.sent[self.sequence] = message
            self.sequence = self.sequence % 0xFFFFFFFF + 1
            if len(self.sent) > MAX_UNACKNOWLEDGED:
                del self.sent[next(iter(self.sent))]
                self.counts["DiscardedMessageCount"] += 1
        more = self.enabled and bool(self.pending)
        self.late_since, self.last_sent, self.last_used = now if more else None, now, now
        self.counts["PublishRequestCount"] += 1
        return b"%b%b%c%b" % (wire.uint32(self.number), self.available(), more, message)

    def _collect(self) -> list[bytes]:
        changes: list[bytes] = []
        events: list[bytes] = []
        room, room_bytes, unfinished = self.most, MAX_NOTIFICATION_BYTES, dict[Item, None]()
        for item in self.pending:
            into, queue = changes if type(item) is DataItem else events, item.queue
            while queue and room and room_bytes > 0:
                into.append(encoded := item.take())
                room, room_bytes = room - 1, room_bytes - len(encoded)
            if queue:
                unfinished[item] = None
        self.pending, notifications = unfinished, []
        if changes:
            self.counts["DataChangeNotificationsCount"] += len(changes)
            notifications.append(wire.extension_object(_DATA, wire.results(changes)))
        if events:
            self.counts["EventNotificationsCount"] += len(events)
            notifications.append(wire.extension_object(_EVENTS, wire.array(events)))
        return notifications

    def send_status_change(self, status: str) -> None:
        """Tell the session that this subscription is no longer its own."""
        notification = wire.extension_object(_STATUS, wire.status(status) + b"\x00")
        message = _message_head(self.sequence, wire.now_ticks(), 1) + notification
        self.session.status_changes.append(wire.uint32(self.number) + wire.EMPTY + b"\x00" + message)
        self._service.send_due(self.session)
