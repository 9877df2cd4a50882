"""The subscription and monitored-item services. A session reaches its own subscriptions and no other."""

import itertools
import secrets
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from asyncua import ua

from twin.config.sections.server import ServerSettings
from twin.errors import StatusError
from twin.opcua import wire
from twin.opcua.channel import Request
from twin.opcua.model.events import Notice
from twin.opcua.model.signals import Signal
from twin.opcua.model.space import READ, Space
from twin.opcua.security import RESERVED
from twin.opcua.services.attributes import check_timestamps, sample_of
from twin.opcua.services.items import DataItem, EventItem, Item
from twin.opcua.services.sessions import Session
from twin.opcua.services.subscriptions import Subscription

MAX_EVENT_ITEMS = 20  # of one session: each is offered every event
MAX_RESERVED_ITEMS = 1000
SPARE_PUBLISH_REQUESTS = 20
_NO_FILTER_RESULT = b"\x00\x00\x00"


def _each(given: list[Any] | None, act: Callable[[Any], bytes | None], blank: bytes = b"") -> list[bytes]:
    """Each operation's status, then its result, which is `blank` after a refusal."""
    outcomes = []
    for operation in wire.operations(given):
        try:
            outcomes.append(wire.GOOD + (act(operation) or b""))
        except StatusError as error:
            outcomes.append(wire.status(error.status) + blank)
    return outcomes


class Monitoring:
    def __init__(self, space: Space, settings: ServerSettings, marker: Callable[[str, str], Notice]) -> None:
        self.space, self.marker, self._settings = space, marker, settings
        self.subscriptions: dict[int, Subscription] = {}
        self._by_session: dict[Session, dict[int, Subscription]] = {}
        self.created = 0
        # A client that returns after a restart must not find another's subscription under its old number.
        self._numbers = itertools.count(1 + secrets.randbelow(2**30))
        self._item_counts: Counter[bool] = Counter()  # by whether the user is reserved
        self._event_items: dict[EventItem, None] = {}
        self._polled: defaultdict[int, dict[DataItem, None]] = defaultdict(dict)
        self._ticks = 0

    def of(self, session: Session) -> Mapping[int, Subscription]:
        return self._by_session.get(session, {})

    def _give(self, subscription: Subscription, session: Session) -> None:
        subscription.session = session
        self._by_session.setdefault(session, {})[subscription.number] = subscription

    def _take(self, subscription: Subscription, status: str = "") -> None:
        session = subscription.session
        del self._by_session[session][subscription.number]
        if not self._by_session[session]:
            del self._by_session[session]
        if status:
            subscription.send_status_change(status)

    def tick(self, now: float) -> None:
        self._ticks += 1
        for every, items in self._polled.items():
            if self._ticks % every == 0:
                for item in items:
                    item.poll()
        for subscription in [each for each in self.subscriptions.values() if not each.keep_alive(now)]:
            self._delete(subscription, "BadTimeout")

    def emit(self, notice: Notice) -> None:
        for item in self._event_items:
            item.offer(notice)

    @property
    def wants_events(self) -> bool:
        return bool(self._event_items)

    def refresh(self, session: Session, retained: Sequence[Notice], number: int, item_id: int | None = None) -> None:
        subscription = self._named_in_call(session, number)
        chosen = subscription.items.values() if item_id is None else [_item(subscription, item_id)]
        if not (items := [item for item in chosen if isinstance(item, EventItem)]):
            status = "BadNothingToDo" if item_id is None else "BadMonitoredItemIdInvalid"
            raise StatusError(status, "Only an item that monitors events can be refreshed.")
        start, end = self.marker("RefreshStartEventType", ""), self.marker("RefreshEndEventType", "")
        for item in items:
            item.force(start)
            for notice in retained:
                item.offer(notice)
            item.force(end)

    def list_items(self, session: Session, number: int) -> list[ua.Variant]:
        """GetMonitoredItems: the server's handles, and the client's. Clients check them after a reconnect."""
        items = self._named_in_call(session, number).items
        handles = [int.from_bytes(item.handle, "little") for item in items.values()]
        return [ua.Variant(numbers, ua.VariantType.UInt32) for numbers in (list(items), handles)]

    def resend(self, session: Session, number: int) -> None:
        self._named_in_call(session, number).repeat_values()

    def _named_in_call(self, session: Session, number: int) -> Subscription:
        if number in self.subscriptions and number not in self.of(session):
            raise StatusError("BadUserAccessDenied", "That subscription is another session's.")
        return self._own(session, number)

    def session_left(self, session: Session) -> None:
        """If it has changed its user, it keeps only what the new one may read."""
        for subscription in self.of(session).values():
            if subscription.user != session.user:
                for item in list(subscription.items.values()):
                    if not self.space.may_see(session.user, item.node):
                        self._drop(item)
                self._item_counts[subscription.user in RESERVED] -= len(subscription.items)
                self._item_counts[session.user in RESERVED] += len(subscription.items)
                subscription.user = session.user

    def session_closed(self, session: Session, delete_subscriptions: bool) -> None:
        """Those that are kept wait out their lifetime for a transfer, as long as there are not too many."""
        orphans = [each for each in self.subscriptions.values() if each.session.channel is None]
        excess = len(orphans) > self._settings.max_sessions + self._settings.max_subscriptions
        if delete_subscriptions or excess:
            for subscription in list(self.of(session).values()):
                self._delete(subscription)

    def stop(self) -> None:
        for subscription in self.subscriptions.values():
            subscription.stop()

    def _own(self, session: Session, number: int) -> Subscription:
        if (subscription := self.of(session).get(number)) is None:
            raise StatusError("BadSubscriptionIdInvalid", "This session has no such subscription.")
        subscription.last_used = time.monotonic()
        return subscription

    def _check_room(self, session: Session) -> None:
        if len(self.of(session)) >= self._settings.max_subscriptions:
            raise StatusError("BadTooManySubscriptions")

    def create(self, session: Session, request: Request, parameters: ua.CreateSubscriptionParameters) -> bytes:
        self._check_room(session)
        subscription = Subscription(self, next(self._numbers), session, parameters)
        self.subscriptions[subscription.number] = subscription
        self._give(subscription, session)
        self.created += 1
        return wire.uint32(subscription.number) + subscription.revised()

    def modify(self, session: Session, request: Request, parameters: ua.ModifySubscriptionParameters) -> bytes:
        subscription = self._own(session, parameters.SubscriptionId)
        subscription.configure(parameters)
        subscription.counts["ModifyCount"] += 1
        return subscription.revised()

    def set_publishing(self, session: Session, request: Request, parameters: ua.SetPublishingModeParameters) -> bytes:
        def switch(number: int) -> None:
            subscription = self._own(session, number)
            subscription.enabled = parameters.PublishingEnabled
            subscription.counts["EnableCount" if subscription.enabled else "DisableCount"] += 1
            if subscription.enabled and subscription.pending:
                subscription.schedule()

        return wire.results(_each(parameters.SubscriptionIds, switch))

    def delete(self, session: Session, request: Request, parameters: ua.DeleteSubscriptionsParameters) -> bytes:
        outcomes = _each(parameters.SubscriptionIds, lambda number: self._delete(self._own(session, number)))
        self.send_due(session)
        return wire.results(outcomes)

    def _delete(self, subscription: Subscription, status: str = "") -> None:
        for item in list(subscription.items.values()):
            self._drop(item)
        subscription.stop()
        self._take(subscription, status)
        del self.subscriptions[subscription.number]

    def transfer(self, session: Session, request: Request, parameters: ua.TransferSubscriptionsParameters) -> bytes:
        def move(number: int) -> bytes:
            if (subscription := self.subscriptions.get(number)) is None:
                raise StatusError("BadSubscriptionIdInvalid")
            if (owner := subscription.session) is not session:
                if not _same_client(owner, session):
                    raise StatusError("BadUserAccessDenied")
                self._check_room(session)
                self._take(subscription, "GoodSubscriptionTransferred")
                self._give(subscription, session)
            subscription.last_used = time.monotonic()
            subscription.counts["TransferRequestCount"] += 1
            if parameters.SendInitialValues:
                subscription.repeat_values()
            subscription.schedule()
            return subscription.available()

        return wire.results(_each(parameters.SubscriptionIds, move, wire.EMPTY))

    def publish(self, session: Session, request: Request, parameters: ua.PublishParameters) -> None:
        outcomes = []
        for received in parameters.SubscriptionAcknowledgements or ():
            subscription = self.of(session).get(received.SubscriptionId)
            if subscription and subscription.sent.pop(received.SequenceNumber, None):
                outcomes.append(wire.GOOD)
            else:
                outcomes.append(wire.status("BadSequenceNumberUnknown" if subscription else "BadSubscriptionIdInvalid"))
        session.publish_requests.append((request, wire.results(outcomes)))
        if len(session.publish_requests) > len(self.of(session)) + SPARE_PUBLISH_REQUESTS:
            session.publish_requests.popleft()[0].fail("BadTooManyPublishRequests")
        self.send_due(session)

    def send_due(self, session: Session) -> None:
        """Match waiting Publish requests with what is due: by priority, then by how long it has waited."""
        waiting = session.publish_requests
        while waiting:
            due = [each for each in self.of(session).values() if each.late_since is not None]
            if self.of(session) and not due and not session.status_changes:
                return
            (request, acknowledgements), now = waiting.popleft(), time.monotonic()
            if 0 < request.header.TimeoutHint < (now - request.received) * 1000:
                request.fail("BadTimeout")
            elif session.status_changes:
                request.respond(session.status_changes.popleft() + acknowledgements)
            elif due:
                first = due[0] if len(due) == 1 else min(due, key=lambda each: (-each.priority, each.late_since))
                request.respond(first.publish(now) + acknowledgements)
            else:
                request.fail("BadNoSubscription")

    def republish(self, session: Session, request: Request, parameters: ua.RepublishParameters) -> bytes:
        subscription = self._own(session, parameters.SubscriptionId)
        subscription.counts["RepublishRequestCount"] += 1
        if parameters.RetransmitSequenceNumber not in subscription.sent:
            raise StatusError("BadMessageNotAvailable")
        return subscription.sent[parameters.RetransmitSequenceNumber]

    def create_items(self, session: Session, request: Request, parameters: ua.CreateMonitoredItemsParameters) -> bytes:
        subscription, reserved = self._own(session, parameters.SubscriptionId), session.user in RESERVED
        timestamps = check_timestamps(parameters.TimestampsToReturn)

        def create(wanted: ua.MonitoredItemCreateRequest) -> bytes:
            if self._item_counts[reserved] >= (MAX_RESERVED_ITEMS if reserved else self._settings.max_monitored_items):
                raise StatusError("BadTooManyMonitoredItems")
            item = self._new_item(subscription, wanted.ItemToMonitor)
            item.configure(wanted.RequestedParameters, timestamps)
            self._register(item)
            item.set_mode(wanted.MonitoringMode)
            return wire.uint32(item.number) + _revised(item)

        return wire.results(_each(parameters.ItemsToCreate, create, bytes(16) + _NO_FILTER_RESULT))

    def _new_item(self, subscription: Subscription, target: ua.ReadValueId) -> Item:
        session, node = subscription.session, target.NodeId
        sample = sample_of(self.space, session, target)
        if target.AttributeId == ua.AttributeIds.EventNotifier:
            if not sample.value.Value & READ:
                raise StatusError("BadNotReadable")
            if sum(item.subscription.number in self.of(session) for item in self._event_items) >= MAX_EVENT_ITEMS:
                raise StatusError("BadTooManyMonitoredItems")
            return EventItem(subscription, next(self._numbers), node)
        if target.AttributeId != ua.AttributeIds.Value or node not in self.space.signals:
            return DataItem(subscription, next(self._numbers), node, Signal(sample.value), None)
        if target.IndexRange:
            raise StatusError("BadIndexRangeInvalid")
        return DataItem(subscription, next(self._numbers), node, self.space.signals[node], self.space.tags.get(node))

    def _register(self, item: Item) -> None:
        item.subscription.items[item.number] = item
        self._item_counts[item.subscription.user in RESERVED] += 1
        if isinstance(item, EventItem):
            self._event_items[item] = None
        elif isinstance(item, DataItem):
            item.signal.watchers[item] = None
            if item.every:
                self._polled[item.every][item] = None

    def _unregister(self, item: Item) -> None:
        del item.subscription.items[item.number]
        self._item_counts[item.subscription.user in RESERVED] -= 1
        if isinstance(item, EventItem):
            del self._event_items[item]
        elif isinstance(item, DataItem):
            del item.signal.watchers[item]
            self._polled[item.every].pop(item, None)
            if not self._polled[item.every]:
                del self._polled[item.every]

    def _drop(self, item: Item) -> None:
        self._unregister(item)
        item.subscription.pending.pop(item, None)

    def modify_items(self, session: Session, request: Request, parameters: ua.ModifyMonitoredItemsParameters) -> bytes:
        subscription = self._own(session, parameters.SubscriptionId)
        timestamps = check_timestamps(parameters.TimestampsToReturn)

        def modify(wanted: ua.MonitoredItemModifyRequest) -> bytes:
            item = _item(subscription, wanted.MonitoredItemId)
            self._unregister(item)
            try:
                item.configure(wanted.RequestedParameters, timestamps)
            finally:
                self._register(item)
            return _revised(item)

        return wire.results(_each(parameters.ItemsToModify, modify, bytes(12) + _NO_FILTER_RESULT))

    def set_mode(self, session: Session, request: Request, parameters: ua.SetMonitoringModeParameters) -> bytes:
        subscription, mode = self._own(session, parameters.SubscriptionId), parameters.MonitoringMode
        return wire.results(
            _each(parameters.MonitoredItemIds, lambda number: _item(subscription, number).set_mode(mode))
        )

    def set_triggering(self, session: Session, request: Request, parameters: ua.SetTriggeringParameters) -> bytes:
        subscription = self._own(session, parameters.SubscriptionId)
        triggers = _item(subscription, parameters.TriggeringItemId).triggers
        additions, removals = parameters.LinksToAdd or [], parameters.LinksToRemove or []
        wire.operations(additions + removals)

        def remove(number: int) -> None:
            if number not in triggers:
                raise StatusError("BadMonitoredItemIdInvalid")
            triggers.remove(number)

        def add(number: int) -> None:
            if len(triggers) >= 100:
                raise StatusError("BadTooManyOperations")
            triggers.add(_item(subscription, number).number)

        removed = _each(removals, remove) if removals else []
        return wire.results(_each(additions, add) if additions else []) + wire.results(removed)

    def delete_items(self, session: Session, request: Request, parameters: ua.DeleteMonitoredItemsParameters) -> bytes:
        subscription = self._own(session, parameters.SubscriptionId)
        return wire.results(_each(parameters.MonitoredItemIds, lambda number: self._drop(_item(subscription, number))))


def _item(subscription: Subscription, number: int) -> Item:
    if number not in subscription.items:
        raise StatusError("BadMonitoredItemIdInvalid", "The subscription has no such item.")
    return subscription.items[number]


def _revised(item: Item) -> bytes:
    return struct.pack("<dI", item.sampling_ms, item.capacity) + _NO_FILTER_RESULT


def _same_client(owner: Session, taker: Session) -> bool:
    """Anonymous users are told apart by their certificates alone."""
    if owner.logged_in or taker.logged_in:
        return (owner.user, owner.logged_in) == (taker.user, taker.logged_in)
    return owner.certificate is not None and owner.certificate == taker.certificate
