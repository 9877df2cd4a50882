"""The discovery and session services, and the limits on connections and sessions."""

import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from asyncua import ua
from asyncua.server.browse_continuation import BrowseContinuationPoints
from asyncua.ua.ua_binary import struct_to_binary
from cryptography.exceptions import InvalidSignature

from twin.config.sections.server import ServerSettings
from twin.errors import StatusError
from twin.opcua import wire
from twin.opcua.channel import MAX_MESSAGE_BYTES, Channel, Request
from twin.opcua.security import RESERVED, Security
from twin.tags.declarations import User

MIN_TIMEOUT_S, MAX_TIMEOUT_S = 2.0, 3600.0
MAX_RESERVED_SESSIONS = 4
MAX_SESSIONS_OPENING = 4  # on one connection
MAX_CONNECTIONS_OPENING = 100
LOGIN_WITHIN_S = 60.0  # long enough for a person to answer a certificate dialog
REPEAT_REFUSAL_S = 10.0

log = logging.getLogger(__name__)


class Session:
    def __init__(self, channel: Channel, parameters: ua.CreateSessionParameters) -> None:
        self.name = secrets.token_hex(8)
        self.id = ua.NodeId(ua.String(f"Session.{self.name}"), ua.Int16(1))
        self.token = ua.NodeId(secrets.token_bytes(32), ua.Int16(0), ua.NodeIdType.ByteString)
        self.nonce = secrets.token_bytes(32)
        self.channel: Channel | None = channel
        self.certificate: bytes | None = channel.policy.peer_certificate if channel.encrypted else None
        self.parameters, self.created = parameters, datetime.now(UTC)
        self.timeout_s = min(MAX_TIMEOUT_S, max(MIN_TIMEOUT_S, parameters.RequestedSessionTimeout / 1000 or 60))
        self.user, self.logged_in, self.active = User.VIEWER, False, False
        self.last_seen = time.monotonic()
        self.requests: Counter[str] = Counter()
        self.publish_requests: deque[tuple[Request, bytes]] = deque()
        self.status_changes: deque[bytes] = deque(maxlen=100)  # last messages of subscriptions that ended or moved
        self.browse_points = BrowseContinuationPoints()
        self.history_points: dict[bytes, Any] = {}

    @property
    def who(self) -> str:
        return self.user.value if self.logged_in else "anonymous"


class Sessions:
    """`on_left` hears that a session has lost its connection or its user, and `on_closed` that it is gone."""

    def __init__(self, settings: ServerSettings, security: Security) -> None:
        self._settings, self._security = settings, security
        self.by_token: dict[Any, Session] = {}
        self.channels: dict[Channel, set[Session]] = {}
        self.counts: Counter[str] = Counter()
        self.on_left: Callable[[Session], None] = lambda session: None
        self.on_closed: Callable[[Session, bool], None] = lambda session, delete_subscriptions: None
        self._logged: dict[tuple[str, str], float] = {}

    def log_refusal(self, channel: Channel, status: str, reason: str) -> None:
        """A client that retries for ever gets a line now and then."""
        now = time.monotonic()
        self.counts["RejectedSessionCount"] += 1
        self.counts["SecurityRejectedSessionCount"] += any(
            word in status for word in ("Security", "Certificate", "Identity", "User", "Signature", "NotAllowed")
        )
        self._logged = {key: when for key, when in self._logged.items() if now - when < REPEAT_REFUSAL_S}
        if (channel.address, reason) not in self._logged and len(self._logged) < 100:
            self._logged[channel.address, reason] = now
            log.warning("Refused a connection from %s (%s): %s", channel.address, status, reason)

    def _opening(self) -> list[Channel]:
        return [channel for channel, sessions in self.channels.items() if not any(each.active for each in sessions)]

    def connected(self, channel: Channel) -> None:
        """At the limit, the oldest connection that has not logged in is closed, so idle sockets keep nobody out."""
        if len(opening := self._opening()) >= MAX_CONNECTIONS_OPENING:
            self.disconnected(opening[0])
            opening[0].refuse("BadTcpServerTooBusy", "too many connections have not logged in. Close unused ones.")
        self.channels[channel] = set()

    def disconnected(self, channel: Channel) -> None:
        """An active session waits out its timeout, for the client to come back to it."""
        for session in list(self.channels.get(channel, ())):
            if session.active:
                self._detach(session)
            else:
                self._close(session)
        self.channels.pop(channel, None)

    def expire(self, now: float) -> None:
        for session in list(self.by_token.values()):
            if session.channel and session.channel.tasks:
                session.last_seen = now
            elif now - session.last_seen > session.timeout_s:
                self.counts["SessionTimeoutCount"] += 1
                self._close(session, delete_subscriptions=False)
        for channel in self._opening():
            if now - channel.idle_since > LOGIN_WITHIN_S:
                channel.close()

    def excuse(self, seconds: float) -> None:
        """The server itself was stalled for this long, so that time does not count toward any session's timeout."""
        for session in self.by_token.values():
            session.last_seen += seconds

    def find(self, request: Request) -> Session:
        session = self.by_token.get(request.header.AuthenticationToken.Identifier)
        if session is None:
            raise StatusError("BadSessionIdInvalid")
        if session.channel is not request.channel:
            raise StatusError("BadSecureChannelIdInvalid")
        session.last_seen = request.received
        return session

    def get_endpoints(self, request: Request, parameters: ua.GetEndpointsParameters) -> bytes:
        offered = self._security.endpoints(request.channel, parameters.EndpointUrl)
        wanted = [
            each
            for each in offered
            if each.TransportProfileUri in (parameters.ProfileUris or [each.TransportProfileUri])
        ]
        return wire.array([struct_to_binary(endpoint) for endpoint in wanted])

    def find_servers(self, request: Request, parameters: ua.FindServersParameters) -> bytes:
        if parameters.ServerUris and self._security.uri not in parameters.ServerUris:
            return wire.EMPTY
        return wire.array([struct_to_binary(self._security.application(request.channel, parameters.EndpointUrl))])

    def create(self, request: Request, parameters: ua.CreateSessionParameters) -> bytes:
        channel = request.channel
        self._security.check_client(channel, parameters)
        if sum(not session.active for session in self.channels[channel]) >= MAX_SESSIONS_OPENING:
            raise StatusError("BadTooManySessions", "it creates sessions and does not activate them. Close them.")
        session = Session(channel, parameters)
        result = ua.CreateSessionResult(
            session.id,
            session.token,
            session.timeout_s * 1000,
            session.nonce,
            self._security.identity.der,
            self._security.endpoints(channel, parameters.EndpointUrl),
            MaxRequestMessageSize=MAX_MESSAGE_BYTES,
        )
        if channel.encrypted:
            proof = channel.policy.asymmetric_cryptography.signature(
                channel.policy.peer_certificate + parameters.ClientNonce
            )
            result.ServerSignature = ua.SignatureData(channel.policy.AsymmetricSignatureURI, proof)
        self.by_token[session.token.Identifier] = session
        self.channels[channel].add(session)
        return bytes(struct_to_binary(result))

    def activate(self, request: Request, parameters: ua.ActivateSessionParameters) -> bytes:
        """Nothing about the session changes until the channel, the signature and the password have all passed."""
        channel, session = request.channel, self.by_token.get(request.header.AuthenticationToken.Identifier)
        if session is None:
            raise StatusError("BadSessionIdInvalid")
        moving = session.channel is not channel
        certificate = channel.policy.peer_certificate if channel.encrypted else None
        if moving and (not session.active or certificate != session.certificate):
            raise StatusError("BadSecurityChecksFailed", "the session belongs to another client. Create a new one.")
        try:
            challenge = self._security.identity.der + session.nonce
            channel.policy.asymmetric_cryptography.verify(challenge, parameters.ClientSignature.Signature or b"")
        except InvalidSignature:
            raise StatusError("BadApplicationSignatureInvalid", "its signature is wrong. Check its key.") from None
        login = self._security.authenticate(channel, parameters.UserIdentityToken, session.nonce)
        user = login or User.VIEWER
        changing = session.active and (user, login is not None) != (session.user, session.logged_in)
        if moving and changing:
            raise StatusError("BadIdentityTokenRejected", "the session belongs to another user. Create a new one.")
        if changing or not session.active:
            self._make_room(session, user)
            self.counts["CumulatedSessionCount"] += not changing
        session.user, session.logged_in, session.active = user, login is not None, True
        session.nonce, session.last_seen = secrets.token_bytes(32), request.received
        if moving or changing:
            self._detach(session)
            session.browse_points, session.history_points = BrowseContinuationPoints(), {}
        session.channel, channel.urgent = channel, user == User.INTERLOCK
        self.channels[channel].add(session)
        return bytes(struct_to_binary(ua.ActivateSessionResult(session.nonce)))

    def _make_room(self, newcomer: Session, user: User) -> None:
        """A session with no connection gives way to anyone, and a viewer's to a user who can do more."""
        reserved = user in RESERVED
        limit = MAX_RESERVED_SESSIONS if reserved else self._settings.max_sessions
        others = [session for session in self.by_token.values() if session.active and session is not newcomer]
        rivals = [other for other in others if (other.user == user if reserved else other.user not in RESERVED)]
        if len(rivals) < limit:
            return
        spare = [rival for rival in rivals if rival.channel is None]
        spare += [rival for rival in reversed(rivals) if rival.user == User.VIEWER != user]
        if not spare:
            fix = "Close some." if reserved else "Close some, or raise server.max_sessions."
            raise StatusError("BadTooManySessions", f"all {limit} sessions are in use. {fix}")
        self.counts["SessionAbortCount"] += spare[0].channel is not None
        self._close(spare[0])

    def close(self, request: Request, delete_subscriptions: bool) -> bytes:
        self._close(self.find(request), delete_subscriptions)
        return b""

    def _close(self, session: Session, delete_subscriptions: bool = True) -> None:
        del self.by_token[session.token.Identifier]
        self._detach(session)
        self.on_closed(session, delete_subscriptions)

    def _detach(self, session: Session) -> None:
        while session.publish_requests:
            session.publish_requests.popleft()[0].fail("BadSessionClosed")
        if channel := session.channel:
            self.channels[channel].discard(session)
            channel.idle_since, channel.urgent, session.channel = time.monotonic(), False, None
            self.on_left(session)
