"""The plant's OPC UA server: its parts put together, and each request sent to its service."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import from_binary, nodeid_from_binary

from twin.config.settings import Settings
from twin.errors import StatusError, UserError
from twin.history.records import BAD, Event, EventKind
from twin.listeners import Listeners
from twin.opcua import wire
from twin.opcua.backend import Backend
from twin.opcua.channel import MAX_REQUEST_BYTES, Channel, Header, Host, Request, RoundRobin
from twin.opcua.diagnostics import add_diagnostics, describe_server
from twin.opcua.model.conditions import Conditions
from twin.opcua.model.events import Notice, Notices
from twin.opcua.model.plant import add_plant
from twin.opcua.model.space import Space
from twin.opcua.security import Security
from twin.opcua.services.attributes import Attributes
from twin.opcua.services.audit import AuditTrail
from twin.opcua.services.calls import Calls
from twin.opcua.services.history import History
from twin.opcua.services.monitoring import Monitoring
from twin.opcua.services.sessions import Session, Sessions
from twin.opcua.services.writes import Writes
from twin.tags.declarations import User, Value

MAX_WAITING_REQUESTS = 32  # calls and history reads under way on one connection
_DOCUMENT_SENDERS = (User.INSTRUCTOR, User.SUPERVISOR)

log = logging.getLogger(__name__)


class Service(NamedTuple):
    name: str
    handle: Callable[..., Any]
    parameters: type
    response_type: bytes
    needs_session: bool


class PlantServer:
    """Everything runs on the event loop that also scans, so a request always falls between two scans."""

    def __init__(self, settings: Settings, passwords: Mapping[User, str], backend: Backend) -> None:
        self._backend, self.alarms = backend, backend.alarms
        self.on_alarm: Callable[[str], None] = lambda name: None
        self.security, self.space = Security(settings, passwords), Space()
        space = self.space
        add_plant(space, backend.table)
        describe_server(space, settings.server, self.security.uri, backend.stamp)
        self._notices = Notices(space, backend.alarms.declared, self.security.uri)
        self._conditions = Conditions(space, backend.alarms, self._notices, backend.stamp())
        self._signals = {tag.name: space.signals[node] for node, tag in space.tags.items()}
        self.sessions = sessions = Sessions(settings.server, self.security)
        self._monitoring = monitoring = Monitoring(space, settings.server, self._marker)
        self._audit = AuditTrail(backend)
        sessions.on_left, sessions.on_closed = self._session_left, monitoring.session_closed
        add_diagnostics(space, sessions, monitoring)
        self._services = self._list_services()
        self._listeners: Listeners | None = None
        self._ticked = self._swept = time.monotonic()

    def _list_services(self) -> dict[int, Service]:
        sessions, monitoring, attributes = self.sessions, self._monitoring, Attributes(self.space)
        open_to_all: dict[str, Callable[..., Any]] = {
            "GetEndpoints": sessions.get_endpoints,
            "FindServers": sessions.find_servers,
            "CreateSession": sessions.create,
            "ActivateSession": sessions.activate,
            "CloseSession": sessions.close,
        }
        in_session: dict[str, Callable[..., Any]] = {
            "Cancel": attributes.cancel,
            "Read": attributes.read,
            "Browse": attributes.browse,
            "BrowseNext": attributes.browse_next,
            "TranslateBrowsePathsToNodeIds": attributes.translate,
            "RegisterNodes": attributes.register,
            "UnregisterNodes": attributes.unregister,
            "Write": Writes(self.space, self._backend, self._audit).write,
            "Call": Calls(self.space, self._backend, self._audit, self._conditions, monitoring).call,
            "HistoryRead": History(self.space, self._backend.history, self._notices).read,
            "CreateSubscription": monitoring.create,
            "ModifySubscription": monitoring.modify,
            "SetPublishingMode": monitoring.set_publishing,
            "DeleteSubscriptions": monitoring.delete,
            "TransferSubscriptions": monitoring.transfer,
            "Publish": monitoring.publish,
            "Republish": monitoring.republish,
            "CreateMonitoredItems": monitoring.create_items,
            "ModifyMonitoredItems": monitoring.modify_items,
            "SetMonitoringMode": monitoring.set_mode,
            "SetTriggering": monitoring.set_triggering,
            "DeleteMonitoredItems": monitoring.delete_items,
        }
        return {
            getattr(ua.ObjectIds, f"{name}Request_Encoding_DefaultBinary"): Service(
                name,
                handle,
                ua.Boolean if name == "CloseSession" else getattr(ua, f"{name}Parameters"),
                wire.encoding_id(f"{name}Response"),
                name in in_session,
            )
            for name, handle in (open_to_all | in_session).items()
        }

    async def listen(self, sockets: list[socket.socket]) -> None:
        host = Host(self.security, self.sessions, self.dispatch, self.space.library.iserver, RoundRobin())
        self._listeners = Listeners(sockets, lambda: Channel(host))

    def close(self) -> None:
        if self._listeners:
            self._listeners.close()
        self.sessions.on_left = lambda session: None
        self._monitoring.stop()
        for channel in list(self.sessions.channels):
            channel.close()

    def publish(self, time_us: int, values: Mapping[str, Value], qualities: Mapping[str, int]) -> None:
        """The tags that changed in one scan. Those not among `qualities` are Good."""
        self.space.time_us, signals = time_us, self._signals
        for name, value in values.items():
            signals[name].set(value, qualities.get(name, 0), time_us)

    def values(self, names: Iterable[str]) -> dict[str, Value | None]:
        """As clients see them, with None for one that is Bad."""
        samples = {name: self._signals[name].sample for name in names}
        return {name: None if sample.quality & BAD else sample.value for name, sample in samples.items()}

    def emit(self, event: Event, tell: bool = True) -> None:
        """Without `tell`, an alarm's variables follow it and no client is notified."""
        if event.kind == EventKind.ALARM:
            notice = self._conditions.update(event)
            self.on_alarm(event.source)
            if tell:
                self._monitoring.emit(notice)
        elif self._monitoring.wants_events:
            self._monitoring.emit(self._notices.of(event))

    def tick(self) -> None:
        """Call it ten times a second."""
        now = time.monotonic()
        if (away_s := now - self._ticked) > 1:
            self.sessions.excuse(away_s)
            for subscription in self._monitoring.subscriptions.values():
                subscription.last_used += away_s
        self._ticked = now
        self._monitoring.tick(now)
        if now - self._swept >= 1:
            self._swept = now
            self.sessions.expire(now)
            self._audit.report_unrecorded()

    def _marker(self, kind: str, message: str) -> Notice:
        backend, source = self._backend, "Internal/EventQueueOverflow" if "Overflow" in kind else "Server"
        return self._notices.of(Event(backend.stamp(), EventKind.SYSTEM, source, message, 100, backend.time_s), kind)

    def _session_left(self, session: Session) -> None:
        self._monitoring.session_left(session)
        self._backend.caller_left(session)

    def dispatch(self, channel: Channel, request_id: int, body: Buffer) -> None:
        kind = nodeid_from_binary(body)
        request = Request(channel, request_id, Header.read(body), received=time.monotonic())
        service = self._services.get(kind.Identifier)
        try:
            if service is None:
                raise StatusError("BadServiceUnsupported")
            request.response_type = service.response_type
            response = self._serve(service, request, body)
        except Exception as error:  # noqa: BLE001 - one request's failure must not end the plant
            if isinstance(error, StatusError) and service and not service.needs_session and str(error):
                self.sessions.log_refusal(channel, error.status, str(error))
            self._fail(request, error)
            return
        if isinstance(response, bytes):
            request.respond(response)
        elif response is not None:
            task = asyncio.ensure_future(response)
            channel.tasks.add(task)
            task.add_done_callback(partial(self._finish, request))

    def _serve(self, service: Service, request: Request, body: Buffer) -> Any:
        session = self.sessions.find(request) if service.needs_session else None
        if session and not session.active:
            raise StatusError("BadSessionNotActivated")
        if len(body) > MAX_REQUEST_BYTES and not (
            session and session.user in _DOCUMENT_SENDERS and service.name == "Call"
        ):
            raise StatusError("BadRequestTooLarge")
        if len(request.channel.tasks) >= MAX_WAITING_REQUESTS and service.name in ("Call", "HistoryRead"):
            raise StatusError("BadTooManyOperations")
        try:
            parameters: Any = from_binary(service.parameters, body)
        except Exception:  # noqa: BLE001 - the decoders raise all kinds on bytes that make no sense
            raise StatusError("BadDecodingError") from None
        if session is None:
            return service.handle(request, parameters)
        session.requests[service.name] += 1
        return service.handle(session, request, parameters)

    def _finish(self, request: Request, task: asyncio.Future[bytes]) -> None:
        request.channel.tasks.discard(task)
        if task.cancelled():
            request.fail("BadRequestCancelledByRequest")
        elif error := task.exception():
            self._fail(request, error)
        else:
            request.respond(task.result())

    def _fail(self, request: Request, error: BaseException) -> None:
        status = wire.status_name(error) if isinstance(error, UserError) else "BadInternalError"
        if status == "BadInternalError":
            log.error("A request failed.", exc_info=error)
        self.sessions.counts["RejectedRequestsCount"] += 1
        self.sessions.counts["SecurityRejectedRequestsCount"] += status.startswith(
            ("BadSecur", "BadUser", "BadSession")
        )
        request.fail(status)
