"""Monitored items (OPC UA Part 4, 5.13): sampling, deadband and queues."""

import math
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Protocol

from asyncua import ua
from asyncua.ua.uaprotocol_auto import DataChangeFilter  # what the decoder makes; ua's is a subclass

from twin.errors import StatusError
from twin.history.records import BAD
from twin.opcua import wire
from twin.opcua.model.events import Notice
from twin.opcua.model.filters import EventFilter
from twin.opcua.model.signals import Sample, Signal
from twin.opcua.model.space import Space
from twin.tags.declarations import Kind, Tag, User

TICK_MS = 100
MAX_SAMPLING_MS = 3_600_000
MAX_QUEUE = 1000
MAX_EVENT_QUEUE = 10_000
_OVERFLOW = 0x480  # InfoType DataValue, Overflow
_Mode, _Trigger = ua.MonitoringMode, ua.DataChangeTrigger


class Owner(Protocol):
    """What an item needs of its subscription."""

    number: int
    user: User
    space: Space
    interval_s: float
    items: dict[int, "Item"]
    pending: dict["Item", None]
    counts: Counter[str]
    marker: Callable[[str, str], Notice]

    def wake(self, item: "Item") -> None: ...


class Item:
    """What has been sampled waits in `queue` until the subscription publishes."""

    def __init__(self, subscription: Owner, number: int, node: ua.NodeId) -> None:
        self.subscription, self.number, self.node = subscription, number, node
        self.mode, self.handle = _Mode.Disabled, b""
        self.queue: deque[Any] = deque()
        self.capacity, self.discard_oldest, self.sampling_ms = 1, True, 0.0
        self.reporting = False
        self.triggers: set[int] = set()

    def configure(self, parameters: ua.MonitoringParameters, timestamps: int) -> None:
        raise NotImplementedError

    def take(self) -> bytes:
        """The oldest notification, encoded."""
        raise NotImplementedError

    def start(self) -> None:
        """Sampling begins, or must begin again."""

    def set_mode(self, mode: ua.MonitoringMode) -> None:
        was, self.mode, self.reporting = self.mode, mode, mode == _Mode.Reporting
        self.subscription.pending.pop(self, None)
        if mode == _Mode.Disabled:
            self.queue.clear()
        elif was == _Mode.Disabled:
            self.start()
        if self.reporting and self.queue:
            self.subscription.wake(self)

    def _resize(self, parameters: ua.MonitoringParameters, capacity: int) -> None:
        self.handle = wire.uint32(parameters.ClientHandle)
        self.capacity, self.discard_oldest = capacity, parameters.DiscardOldest
        while len(self.queue) > capacity:
            (self.queue.popleft if self.discard_oldest else self.queue.pop)()

    def _queued(self) -> None:
        subscription = self.subscription
        if self.reporting:
            subscription.wake(self)
        for number in self.triggers:
            if (linked := subscription.items.get(number)) and linked.queue:
                subscription.wake(linked)


class DataItem(Item):
    """Sampled at each change, or, if `every` is not 0, on every so-many-th tick of the server."""

    def __init__(self, subscription: Owner, number: int, node: ua.NodeId, signal: Signal, tag: Tag | None) -> None:
        super().__init__(subscription, number, node)
        self.signal, self._tag = signal, tag
        self.every = self._timestamps = 0
        self._trigger, self._deadband, self._filtered = _Trigger.StatusValue, 0.0, False
        self._last: Sample | None = None

    def configure(self, parameters: ua.MonitoringParameters, timestamps: int) -> None:
        self._trigger, self._deadband = self._read_filter(parameters.Filter)
        asked = parameters.SamplingInterval if parameters.SamplingInterval >= 0 else self.subscription.interval_s * 1000
        polled = self.signal.compute is not None
        ticks = max(math.ceil(min(asked, MAX_SAMPLING_MS) / TICK_MS - 1e-9), 10 if polled else 0)
        self.sampling_ms, self.every = float(ticks * TICK_MS), ticks if ticks > 1 else 0
        self._filtered = bool(self.every or self._deadband or self._trigger != _Trigger.StatusValue)
        self._timestamps = timestamps
        self._resize(parameters, min(max(parameters.QueueSize, 1), MAX_QUEUE))

    def _read_filter(self, given: Any) -> tuple[ua.DataChangeTrigger, float]:
        if given is None or (isinstance(given, ua.ExtensionObject) and given.TypeId.is_null()):
            return _Trigger.StatusValue, 0.0
        if not isinstance(given, DataChangeFilter):
            raise StatusError(
                "BadFilterNotAllowed" if isinstance(given, ua.EventFilter) else "BadMonitoredItemFilterUnsupported"
            )
        # Every scan stamps every value anew, so a new timestamp alone is not reported.
        trigger = _Trigger.Status if given.Trigger == _Trigger.Status else _Trigger.StatusValue
        if given.DeadbandType == ua.DeadbandType.None_:
            return trigger, 0.0
        percent, tag = given.DeadbandType == ua.DeadbandType.Percent, self._tag
        if tag is None or tag.kind in (Kind.FLAG, Kind.TEXT):
            raise StatusError("BadFilterNotAllowed")
        if percent and tag.kind != Kind.ANALOG:
            raise StatusError("BadDeadbandFilterInvalid")  # it has no EURange
        if given.DeadbandType > ua.DeadbandType.Percent or not 0 <= given.DeadbandValue <= (100 if percent else 1e300):
            raise StatusError("BadDeadbandFilterInvalid")
        return trigger, given.DeadbandValue * ((tag.high - tag.low) / 100 if percent else 1)

    def start(self) -> None:
        self._last = None
        self.poll()

    def poll(self) -> None:
        if self.mode != _Mode.Disabled:
            sample = self.signal.at(self.subscription.space.time_us)
            if self._differs(sample):
                self._enqueue(sample)

    def offer(self, sample: Sample) -> None:
        if self.reporting and not self._filtered and not self.queue and not self.triggers:
            self._last = sample
            self.queue.append(sample)
            if pending := self.subscription.pending:  # then it is awake already
                pending[self] = None
            else:
                self.subscription.wake(self)
            return
        # A change of quality is never sampled away.
        between_samples = self.every and self._last and sample.quality == self._last.quality
        if self.mode != _Mode.Disabled and not between_samples and self._differs(sample):
            self._enqueue(sample)

    def _differs(self, sample: Sample) -> bool:
        last = self._last
        if last is None or sample.quality != last.quality:
            return True
        if self._trigger == _Trigger.Status or sample.quality & BAD:
            return False
        return bool(abs(sample.value - last.value) > self._deadband if self._deadband else sample.value != last.value)

    def _enqueue(self, sample: Sample) -> None:
        queue, self._last = self.queue, sample
        queue.append(sample)
        if len(queue) > self.capacity:
            del queue[0 if self.discard_oldest else -2]
            if self.capacity > 1:
                self.subscription.counts["MonitoringQueueOverflowCount"] += 1
                gap = 0 if self.discard_oldest else -1
                queue[gap] = queue[gap].altered(queue[gap].quality | _OVERFLOW, queue[gap].time_us)
        self._queued()

    def take(self) -> bytes:
        sample: Sample = self.queue.popleft()
        return self.handle + (sample.encoded[self._timestamps] or sample.to_bytes(self._timestamps))


class EventItem(Item):
    def __init__(self, subscription: Owner, number: int, node: ua.NodeId) -> None:
        super().__init__(subscription, number, node)
        self._overflow: Notice | None = None

    def configure(self, parameters: ua.MonitoringParameters, timestamps: int) -> None:
        self._filter = EventFilter(parameters.Filter)
        # 0 asks for the server's default and 1 for its minimum, which must hold a whole ConditionRefresh.
        self._resize(parameters, min(parameters.QueueSize if parameters.QueueSize > 1 else 1000, MAX_EVENT_QUEUE))

    def offer(self, notice: Notice) -> None:
        if self.node in notice.notifiers and self.subscription.user in notice.readers and self._filter.passes(notice):
            self.force(notice)

    def force(self, notice: Notice) -> None:
        """Past the filter, as the markers of a refresh must go."""
        if self.mode == _Mode.Disabled:
            return
        queue, place = self.queue, 0 if self.discard_oldest else -1
        # The marker of a loss stands in addition to the queue's size, and is never the one discarded.
        marked = bool(queue) and queue[place] is self._overflow
        if len(queue) - marked < self.capacity:
            queue.append(notice)
        else:
            self.subscription.counts["EventQueueOverflowCount"] += 1
            if not marked:
                self._overflow = self.subscription.marker("EventQueueOverflowEventType", "Events were lost.")
                queue.insert(0 if self.discard_oldest else len(queue), self._overflow)
            if self.discard_oldest:
                del queue[1]
                queue.append(notice)
        self._queued()

    def take(self) -> bytes:
        return self.handle + self._filter.select(self.queue.popleft())
