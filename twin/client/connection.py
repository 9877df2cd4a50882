"""One logged-in session on asyncua, and its failures in words."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from typing import Any, TypeVar, cast

from asyncua import Client, ua
from asyncua.common.utils import Buffer
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyAes256Sha256RsaPss
from asyncua.ua.ua_binary import struct_from_binary

from twin.config.certificates import CLIENT, Certificates, thumbprint
from twin.config.endpoint import Endpoint, is_loopback
from twin.config.secrets import password_variable
from twin.config.settings import Settings
from twin.errors import Refusal, Refused, UserError
from twin.tags.declarations import NAMESPACE_INDEX, User
from twin.tags.methods import NOT_AFTER

TIMEOUT_S = 15.0
SESSION_TIMEOUT_S = 600
KEEP_ALIVE_S = 10.0
_RENEW_AFTER_S = 1200
_OPERATION_REASONS = 0x80  # ReturnDiagnostics: each operation's AdditionalInfo
_REFUSALS = {refusal.value: refusal for refusal in Refusal}

_deadline: ContextVar[datetime | None] = ContextVar("deadline", default=None)

Response = TypeVar("Response")


class ConnectionLost(UserError):
    """The plant is not there, or has stopped answering. Trying again later may work."""


class LoginRefused(UserError):
    """The plant is there and will not let this user or certificate in."""


class LockedOut(LoginRefused):
    """For a while, and whatever the password."""


@contextmanager
def not_after(moment: datetime | None) -> Iterator[None]:
    """The plant refuses this task's writes and calls if they reach it later than `moment`, by its own clock."""
    before = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(before)


def check(status: ua.StatusCode | None, subject: str, diagnostics: list[ua.DiagnosticInfo] | None = None) -> None:
    """Raise a Bad status as the error that the plant itself raised, with its own reason if it gave one."""
    if status is None or not status.is_bad():
        return
    reason = (diagnostics and diagnostics[0].AdditionalInfo) or f"{subject}: {status.doc} ({status.name})"
    raise Refused(_REFUSALS[status.name], reason) if status.name in _REFUSALS else UserError(reason)


class Connection:
    def __init__(self, settings: Settings, endpoint: Endpoint, user: User | None, password: str | None) -> None:
        self.endpoint, self.user = endpoint, user
        self._certificates, self._password = Certificates(settings.state_dir), password
        self._client: Client | None = None
        self._thumbprint = ""
        self._upkeep: asyncio.Task[None] | None = None
        library_log = logging.getLogger("asyncua")
        if library_log.level == logging.NOTSET:
            library_log.setLevel(logging.CRITICAL + 1)  # each failure that it logs is also raised, and reported once

    async def open(self, encrypt: bool) -> None:
        try:
            try:
                await (self._open_encrypted() if encrypt or not is_loopback(self.endpoint.host) else self._open())
            except ua.uaerrors.BadSecurityModeRejected:
                # A forwarded port looks like loopback from this end only.
                await self._open_encrypted()
        except ua.UaStatusCodeError as error:
            raise self._explain(ua.StatusCode(error.code)) from None
        except (OSError, ua.UaError) as error:
            cause = "nothing listens there" if isinstance(error, ConnectionRefusedError) else str(error) or "no answer"
            raise ConnectionLost(
                f"cannot reach a plant at {self.endpoint.url} ({cause}). Start one with `exotherm up`, "
                "or point to it with --state-dir, or --host and --port."
            ) from None
        self._upkeep = asyncio.create_task(self._keep_alive())

    async def _open_encrypted(self) -> None:
        """One certificate serves all users. Where a user has one of its own, plants may trust only that."""
        if self._certificates.path(user := self.user or User.VIEWER).is_file():
            with suppress(ua.uaerrors.BadSecurityChecksFailed, ua.uaerrors.BadCertificateUntrusted):
                return await self._open(user)
        return await self._open(CLIENT)

    async def _open(self, identity: str | None = None) -> None:
        if not self.endpoint.port:
            raise ConnectionRefusedError
        client = Client(self.endpoint.url, timeout=TIMEOUT_S)
        client.name = client.description = f"Exotherm {self.user or 'anonymous'}"
        client.session_timeout = SESSION_TIMEOUT_S * 1000
        if identity:
            await self._secure(client, identity)
        await client.connect_socket()
        try:
            await client.send_hello()
            await client.open_secure_channel()
            await client.create_session()
            await client.activate_session(self.user and self.user.value, self._password)
        except BaseException:
            client.disconnect_socket()
            raise
        self._client = client

    async def _secure(self, client: Client, name: str) -> None:
        policy, mode = SecurityPolicyAes256Sha256RsaPss, ua.MessageSecurityMode.SignAndEncrypt
        offered = Client.find_endpoint(await client.connect_and_get_server_endpoints(), mode, policy.URI)
        certificate = uacrypto.x509_from_der(offered.ServerCertificate)
        if not self._certificates.is_trusted(certificate):
            self._certificates.reject(certificate)
            raise LoginRefused(
                f"the server at {self.endpoint.url} has a certificate that is not trusted here. If `exotherm trust` "
                f"on its machine shows the same thumbprint, run here: exotherm trust {thumbprint(certificate)}"
            )
        identity = self._certificates.identity(name)
        client.application_uri, self._thumbprint = identity.uri, thumbprint(identity.certificate)
        client.security_policy = policy(certificate, identity.certificate, identity.key, mode)
        client.uaclient.set_security(client.security_policy)

    def _explain(self, status: ua.StatusCode) -> UserError:
        where = f"the plant at {self.endpoint.url}"
        if status.name in ("BadUserAccessDenied", "BadIdentityTokenRejected"):
            user = self.user or User.VIEWER
            problem = "refused the password of" if self.user else "needs a password for"
            return LoginRefused(
                f"{where} {problem} {user}. Set {password_variable(user)}, or give the plant's own --state-dir."
            )
        if status.name == "BadRequestNotAllowed":
            return LockedOut(f"{where} has locked {self.user} out after too many wrong passwords. Wait a while.")
        if status.name in ("BadSecurityChecksFailed", "BadCertificateUntrusted"):
            return LoginRefused(
                f"{where} does not trust this client's certificate. On its machine, run: "
                f"exotherm trust {self._thumbprint}"
            )
        return ConnectionLost(f"{where} refused the connection: {status.doc} ({status.name})")

    async def send(self, request: Any, answer: type[Response], timeout_s: float | None = TIMEOUT_S) -> Response:
        """One service call. With no timeout it waits for as long as the plant answers keep-alives."""
        return cast(Response, struct_from_binary(answer, await self.exchange(request, timeout_s)))

    async def exchange(self, request: Any, timeout_s: float | None) -> Buffer:
        """The response, still encoded."""
        protocol = self._client.uaclient.protocol if self._client else None
        request.RequestHeader.ReturnDiagnostics = _OPERATION_REASONS
        if deadline := _deadline.get():
            parameter = ua.KeyValuePair(ua.QualifiedName(NOT_AFTER, NAMESPACE_INDEX), ua.Variant(deadline))
            request.RequestHeader.AdditionalHeader = ua.AdditionalParametersType([parameter])
        try:
            if protocol is None:
                raise ConnectionError
            return await protocol.send_request(request, timeout_s or 0, skip_pre_request_hook=True)
        except ua.UaStatusCodeError as error:
            status = ua.StatusCode(error.code)
            if not status.name.startswith(("BadSession", "BadSecureChannel", "BadShutdown")):
                check(status, type(request).__name__.removesuffix("Request"))
            raise self._lost() from None
        except (OSError, ua.UaError):
            raise self._lost() from None

    def _lost(self) -> ConnectionLost:
        self._drop()
        return ConnectionLost(f"lost the connection to the plant at {self.endpoint.url}.")

    def _drop(self) -> None:
        client, self._client = self._client, None
        if client and client.uaclient.protocol and client.uaclient.protocol.transport:
            client.uaclient.protocol.transport.abort()

    @property
    def is_open(self) -> bool:
        protocol = self._client.uaclient.protocol if self._client else None
        return protocol is not None and not protocol.is_closed

    async def _keep_alive(self) -> None:
        request = ua.ReadRequest()
        request.Parameters.NodesToRead = [ua.ReadValueId(ua.NodeId(ua.ObjectIds.Server_ServiceLevel), 13)]
        with suppress(UserError, OSError, ua.UaError):
            while client := self._client:
                for _ in range(round(_RENEW_AFTER_S / KEEP_ALIVE_S)):
                    await asyncio.sleep(KEEP_ALIVE_S)
                    await self.send(request, ua.ReadResponse)
                await client.open_secure_channel(renew=True)
        self._drop()

    async def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
        try:
            with suppress(UserError):
                await self.send(ua.CloseSessionRequest(DeleteSubscriptions=True), ua.CloseSessionResponse, 2)
        finally:
            self._drop()
