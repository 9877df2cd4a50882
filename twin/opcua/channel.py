"""One client's connection: framing and the secure channel by asyncua, with limits, trust and fair turns by us."""

import asyncio
import logging
import struct
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol, cast

from asyncua import ua
from asyncua.common.connection import SecureConnection, TransportLimits
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicyNone
from asyncua.ua import ua_binary
from asyncua.ua.ua_binary import (
    header_from_binary,
    nodeid_from_binary,
    struct_from_binary,
    struct_to_binary,
    uatcp_to_binary,
)

from twin.errors import StatusError
from twin.history.records import to_us
from twin.opcua import wire
from twin.tags.methods import NOT_AFTER

MAX_CHUNK_BYTES = 65_535
MAX_MESSAGE_BYTES = 1_100_000
MAX_REQUEST_BYTES = 262_144  # for all but the instructor's and supervisor's documents
MAX_DEBT_S, MAX_REST_S = 0.0015, 0.5
_MIN_CHUNK_BYTES = 8192
_SERVICE_FAULT = wire.encoding_id("ServiceFault")
_chunk_size = struct.Struct("<4xI").unpack_from
# A whole message in one chunk: MSGF, its size, and the numbers of its channel, token, chunk and request.
_PLAIN_HEAD = struct.Struct("<4sIIIII")
_HEADER_REST = struct.Struct("<8xIIiI3s")

log = logging.getLogger(__name__)

# As shipped, five bytes may declare a huge array of nulls, and a small request keep the decoder busy for minutes.
ua_binary.MAX_RESHAPE_ELEMENTS = 16


class Header(NamedTuple):
    """What is used of a RequestHeader."""

    AuthenticationToken: ua.NodeId
    RequestHandle: int
    ReturnDiagnostics: int
    TimeoutHint: int
    AuditEntryId: str | None = None
    AdditionalHeader: Any = None

    @classmethod
    def read(cls, body: Buffer) -> "Header":
        start, token = body.cur_pos, nodeid_from_binary(body)
        handle, diagnostics, audit_id_size, hint, additional = _HEADER_REST.unpack(body.read(_HEADER_REST.size))
        if audit_id_size <= 0 and not any(additional):
            return cls(token, handle, diagnostics, hint)
        body.rewind(start)
        whole = struct_from_binary(ua.RequestHeader, body)
        return cls(*(getattr(whole, name) for name in cls._fields))


@dataclass(slots=True)
class Request:
    channel: "Channel"
    id: int
    header: Header
    response_type: bytes = b""
    received: float = 0.0

    def respond(self, body: bytes) -> None:
        if 0 < self.channel.max_response_bytes < len(body) + 32:
            self.fail("BadResponseTooLarge")
        else:
            self.channel.send(self.id, self.response_type + wire.response_header(self.header.RequestHandle) + body)

    def fail(self, status: str) -> None:
        self.channel.send(self.id, _SERVICE_FAULT + wire.response_header(self.header.RequestHandle, wire.code(status)))

    def check_in_time(self, now_us: Callable[[], int]) -> None:
        """An action that waited out a frozen twin or link must not land after its sender has given up on it."""
        for parameter in getattr(self.header.AdditionalHeader, "Parameters", None) or ():
            deadline = parameter.Value.Value
            if parameter.Key.Name == NOT_AFTER and isinstance(deadline, datetime) and now_us() > to_us(deadline):
                raise StatusError("BadTimeout", "It reached the plant too late, so nothing was changed. Try again.")

    @property
    def wants_reasons(self) -> bool:
        return bool(self.header.ReturnDiagnostics & 0x3E0)


class RoundRobin:
    """Clients are served in turn, a few milliseconds at a time. Scans and the interlock come in between.

    After serving, the server pauses for half as long, so a flood of requests cannot take all of the twin's time.
    """

    def __init__(self) -> None:
        self._waiting: deque[Channel] = deque()
        self._rested_at = 0.0

    def join(self, channel: "Channel") -> None:
        self._waiting.append(channel)
        if len(self._waiting) == 1:
            self._serve()

    def _serve(self) -> None:
        now = time.perf_counter()
        while self._waiting and self._rested_at - now < MAX_DEBT_S:
            more = self._waiting[0].take_turn()
            channel, began, now = self._waiting.popleft(), now, time.perf_counter()
            self._rested_at = now + min(max(self._rested_at - began, 0.0) + (now - began) / 2, MAX_REST_S)
            if more:
                self._waiting.append(channel)
        if self._waiting:
            asyncio.get_running_loop().call_later(self._rested_at - now, self._serve)


class Trust(Protocol):
    policies: list[Any]

    def check_certificate(self, der: bytes) -> None: ...


class ConnectionRegistry(Protocol):
    def connected(self, channel: "Channel") -> None: ...

    def disconnected(self, channel: "Channel") -> None: ...

    def log_refusal(self, channel: "Channel", status: str, reason: str) -> None: ...


class Host(NamedTuple):
    """What all channels share. `library` is asyncua's server, which numbers them."""

    trust: Trust
    registry: ConnectionRegistry
    dispatch: Callable[["Channel", int, Buffer], None]
    library: Any
    turns: RoundRobin


class Channel(asyncio.BufferedProtocol):
    """Requests begin in order, but one that has to wait holds up no other. An `urgent` channel skips the queue."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._limits = TransportLimits(MAX_CHUNK_BYTES, MAX_CHUNK_BYTES, 0, MAX_MESSAGE_BYTES)
        self._secure = SecureConnection(SecurityPolicyNone(), self._limits)
        self._secure.set_policy_factories(host.trust.policies)
        self._landing, self._received = memoryview(bytearray(16_384)), bytearray()
        self._greeted = self._queued = self._stalled = self._plain = self.urgent = False
        self.max_response_bytes = 0
        self.tasks: set[asyncio.Future[Any]] = set()
        self.idle_since = time.monotonic()

    @property
    def policy(self) -> Any:
        return self._secure.security_policy

    @property
    def encrypted(self) -> bool:
        return bool(self.policy.Mode == ua.MessageSecurityMode.SignAndEncrypt)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.address: str = (transport.get_extra_info("peername") or ("unknown",))[0]
        self.local_address: tuple[str, int] = (transport.get_extra_info("sockname") or ("unknown", 0))[:2]
        self._host.registry.connected(self)

    def connection_lost(self, exc: Exception | None) -> None:
        for task in self.tasks:
            task.cancel()
        self._host.registry.disconnected(self)

    def pause_writing(self) -> None:
        """A client that does not read gets no more answers, so nothing piles up here."""
        self._stalled = True

    def resume_writing(self) -> None:
        self._stalled = False
        self.buffer_updated(0)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._landing

    def buffer_updated(self, nbytes: int) -> None:
        self._received += self._landing[:nbytes]
        if len(self._received) > 2 * MAX_CHUNK_BYTES:
            self._transport.pause_reading()
        if self.urgent and self.take_turn():
            asyncio.get_running_loop().call_soon(self.buffer_updated, 0)
        elif not self.urgent and not self._queued:
            self._queued = True
            self._host.turns.join(self)

    def take_turn(self) -> bool:
        """Handle one chunk. True if there may be another."""
        if len(self._received) >= 8 and not self._stalled and not self._transport.is_closing():
            (size,) = _chunk_size(self._received)
            if not 8 < size <= self._limits.max_recv_buffer:
                self.refuse("BadTcpMessageTooLarge", f"a chunk is over {MAX_CHUNK_BYTES} bytes, or it is not OPC UA.")
            elif size <= len(self._received):
                chunk = bytes(self._received[:size])
                del self._received[:size]
                self._handle_safely(chunk)
                if self._received:
                    return True
        self._queued = False
        if not self._stalled:
            self._transport.resume_reading()
        return False

    def _handle_safely(self, chunk: bytes) -> None:
        try:
            if not self._handle_plain(chunk):
                self._handle(Buffer(chunk))
        except StatusError as error:
            self.refuse(error.status, str(error))
        except ua.uaerrors.BadRequestTooLarge:
            self.refuse("BadRequestTooLarge", f"a message is over {MAX_MESSAGE_BYTES} bytes. Send less at a time.")
        except Exception as error:  # noqa: BLE001 - the decoders and ciphers raise all kinds on bytes that make no sense
            if "No matching policy" in str(error):
                reason = "its security is not offered. Use SignAndEncrypt with Basic256Sha256 or Aes256Sha256RsaPss."
                self.refuse("BadSecurityPolicyRejected", reason)
            else:
                reason = f"a message could not be read or verified ({type(error).__name__})."
                self.refuse("BadSecurityChecksFailed", f"{reason} Fetch the server's endpoints and certificate again.")

    def _handle_plain(self, chunk: bytes) -> bool:
        """The usual message on an unsecured channel, without the cost of asyncua's layers. False for any other."""
        secure = self._secure
        if not self._plain or secure._incoming_parts or len(chunk) < _PLAIN_HEAD.size:
            return False
        kind, _, channel, token, sequence, request_id = _PLAIN_HEAD.unpack_from(chunk)
        expected = (b"MSGF", secure.security_token.ChannelId, secure.security_token.TokenId)
        if (kind, channel, token) != expected or sequence - 1 != secure._peer_sequence_number:
            return False
        secure._peer_sequence_number = sequence
        self._host.dispatch(self, request_id, Buffer(chunk, _PLAIN_HEAD.size))
        return True

    def _handle(self, chunk: Buffer) -> None:
        header = header_from_binary(chunk)
        kind = header.MessageType
        message = self._secure.receive_from_header_and_body(header, chunk)
        if kind == ua.MessageType.SecureMessage and self._secure.is_open():
            if message is not None:
                self._host.dispatch(self, message.request_id(), message.body())
        elif kind == ua.MessageType.Hello and not self._greeted:
            self._greet(message)
        elif kind == ua.MessageType.SecureOpen and self._greeted:
            self._open(message)
        elif kind == ua.MessageType.SecureClose:
            self._transport.close()
        else:
            raise StatusError("BadTcpMessageTypeInvalid", "its messages came in the wrong order.")

    def _greet(self, hello: ua.Hello) -> None:
        if min(hello.ReceiveBufferSize, hello.SendBufferSize) < _MIN_CHUNK_BYTES:
            raise StatusError("BadTcpInternalError", f"its buffers are too small. Allow {_MIN_CHUNK_BYTES} bytes.")
        limits, self._greeted, self.max_response_bytes = self._limits, True, hello.MaxMessageSize
        limits.max_recv_buffer = min(hello.SendBufferSize, MAX_CHUNK_BYTES)
        limits.max_send_buffer = min(hello.ReceiveBufferSize, MAX_CHUNK_BYTES)
        limits.max_chunk_count = 2 * MAX_MESSAGE_BYTES // limits.max_recv_buffer
        reply = ua.Acknowledge()
        reply.ReceiveBufferSize, reply.SendBufferSize = limits.max_recv_buffer, limits.max_send_buffer
        reply.MaxMessageSize, reply.MaxChunkCount = MAX_MESSAGE_BYTES, limits.max_chunk_count
        self._transport.write(uatcp_to_binary(ua.MessageType.Acknowledge, reply))

    def _open(self, message: ua.Message) -> None:
        request = struct_from_binary(ua.OpenSecureChannelRequest, message.body())
        parameters, offered = request.Parameters, message.SecurityHeader()
        if self._secure.is_open() != (parameters.RequestType == ua.SecurityTokenRequestType.Renew):
            raise StatusError("BadRequestTypeInvalid", "a channel is issued once, and renewed after that.")
        if not self._secure.is_open():
            self._secure.select_policy(offered.SecurityPolicyURI, offered.SenderCertificate, parameters.SecurityMode)
        if self.encrypted:
            self._host.trust.check_certificate(self.policy.peer_certificate)
            if len(parameters.ClientNonce or b"") < self.policy.secure_channel_nonce_length:
                raise StatusError("BadNonceInvalid", "its nonce is too short for the security policy.")
        parameters.RequestedLifetime = parameters.RequestedLifetime or 3_600_000
        response = ua.OpenSecureChannelResponse(Parameters=self._secure.open(parameters, self._host.library))
        response.ResponseHeader.RequestHandle = request.RequestHeader.RequestHandle
        self.send(message.request_id(), struct_to_binary(response), ua.MessageType.SecureOpen)
        self._plain = isinstance(self.policy, SecurityPolicyNone)

    def send(self, request_id: int, message: bytes, kind: ua.MessageType = ua.MessageType.SecureMessage) -> None:
        if self._transport.is_closing():
            return
        secure, size = self._secure, _PLAIN_HEAD.size + len(message)
        is_usual = self._plain and kind is ua.MessageType.SecureMessage and secure._sequence_number < 2**32 - 1
        if is_usual and size <= self._limits.max_send_buffer:
            secure._sequence_number += 1
            numbers = (secure.security_token.ChannelId, secure.security_token.TokenId, secure._sequence_number)
            self._transport.write(_PLAIN_HEAD.pack(b"MSGF", size, *numbers, request_id) + message)
        else:
            self._transport.write(secure.message_to_binary(message, kind, request_id))

    def refuse(self, status: str, reason: str) -> None:
        """Tell the client and the log why, and hang up."""
        if not self._transport.is_closing():
            self._host.registry.log_refusal(self, status, reason)
            error = ua.ErrorMessage(ua.StatusCode(wire.code(status)), reason)
            self._transport.write(uatcp_to_binary(ua.MessageType.Error, error))
        self.close()

    def close(self) -> None:
        (self._transport.abort if self._transport.get_write_buffer_size() else self._transport.close)()
