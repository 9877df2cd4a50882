"""A session on somebody else's OPC UA server: its login and certificates. The bridge and the shadow share it."""

import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from asyncua import Client, ua
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from exotherm.bridge.device import DeviceLost, keeping_cancellation
from twin.config.certificates import Certificates, thumbprint
from twin.config.endpoint import is_loopback
from twin.config.settings import Settings, dotenv
from twin.errors import UserError

WRONG_NODE = ("BadNodeId", "BadAttributeIdInvalid", "BadNotReadable", "BadNotWritable", "BadUserAccessDenied")
_DEFAULT_PORTS = {"modbus": 502, "opc.tcp": 4840}
_WRONG_LOGIN = ("BadUserAccessDenied", "BadIdentityToken")
_FAILURES = (OSError, ua.UaError)


@dataclass(frozen=True)
class Login:
    """`role` names our certificate. Messages call the server `peer`, and blame the place `where` in the map."""

    role: str
    peer: str
    where: str
    user: str | None
    password_variable: str
    encrypt: bool | None


@contextmanager
def reaching() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause = "nothing listens there" if isinstance(error, ConnectionRefusedError) else str(error) or "no answer"
        raise DeviceLost(cause) from None


def parse_address(text: str, *schemes: str) -> SplitResult:
    """A server's URL. If it names no port, it gets its scheme's usual one."""
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        if parts.username is not None:
            raise UserError("keep the login out of the address. Use `user` and `password_variable`.")
        if parts.scheme in schemes and parts.hostname and parts.hostname.encode("idna"):
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            return parts if parts.port else parts._replace(netloc=f"{host}:{_DEFAULT_PORTS[parts.scheme]}")
    examples = " or ".join(f"{scheme}://HOST:{_DEFAULT_PORTS[scheme]}" for scheme in schemes)
    raise UserError(f"{text[:100]!r} is not an address. Write {examples}.")


def parse_node(text: str) -> ua.NodeId:
    """With `nsu=`, its namespace is still to be looked up."""
    try:
        return ua.NodeId.from_string(text.strip())
    except ua.UaError:
        raise UserError(f"{text[:100]!r} is not a node id. Write one such as ns=3;s=Name, in quotes.") from None


def located(node: ua.NodeId, namespaces: list[str], peer: str) -> ua.NodeId:
    if not (uri := getattr(node, "NamespaceUri", None)):
        return node
    if uri not in namespaces:
        raise UserError(f"{peer} has no namespace {uri[:100]!r}. It has: {', '.join(namespaces)}.")
    return ua.NodeId(node.Identifier, ua.Int16(namespaces.index(uri)), node.NodeIdType)


async def _secure(client: Client, login: Login, settings: Settings) -> None:
    policy, mode = SecurityPolicyBasic256Sha256, ua.MessageSecurityMode.SignAndEncrypt
    endpoints = await client.connect_and_get_server_endpoints()
    try:
        offered = Client.find_endpoint(endpoints, mode, policy.URI)
    except ua.UaError:
        raise UserError(
            f"{login.where}: {login.peer} does not offer Basic256Sha256 with SignAndEncrypt. Switch that on there, "
            "or, on a network that you trust, write `encrypt: false`."
        ) from None
    store, certificate = Certificates(settings.state_dir), uacrypto.x509_from_der(offered.ServerCertificate)
    if not store.is_trusted(certificate):
        store.reject(certificate)
        raise DeviceLost(
            f"its certificate is not trusted. If it is {login.peer}'s, run: exotherm trust {thumbprint(certificate)}"
        )
    identity = store.identity(login.role)
    client.application_uri = identity.uri
    client.security_policy = policy(certificate, identity.certificate, identity.key, mode)
    client.uaclient.set_security(client.security_policy)


@asynccontextmanager
async def logged_in(client: Client, login: Login, settings: Settings) -> AsyncIterator[None]:
    """Raises `DeviceLost` if it is worth trying again, and `UserError` if it is not."""
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # each failure that it logs is reported here, once
    client.name = client.description = f"Exotherm {login.role}"
    if login.user:
        if not (password := os.environ.get(login.password_variable) or dotenv().get(login.password_variable.upper())):
            raise UserError(
                f"{login.where}: set the variable {login.password_variable} to the password of {login.user}."
            )
        client.set_user(login.user)
        client.set_password(password)
    with reaching():
        if not is_loopback(client.server_url.hostname or "") if login.encrypt is None else login.encrypt:
            await _secure(client, login, settings)
        try:
            await client.connect()
        except ua.UaStatusCodeError as error:
            if (name := ua.StatusCode(error.code).name).startswith(_WRONG_LOGIN):  # trying on could lock the account
                who = login.user or "an anonymous user"
                raise UserError(f"{login.where}: {login.peer} refuses {who} ({name}).") from None
            raise
    try:
        yield
    finally:
        with keeping_cancellation(), suppress(*_FAILURES):
            await client.disconnect()
