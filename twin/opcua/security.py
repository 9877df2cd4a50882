"""Who gets in: endpoints, certificates and passwords."""

import hmac
import ipaddress
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.crypto import security_policies, uacrypto

from twin.config.certificates import Certificates, application_uris, thumbprint
from twin.config.endpoint import Endpoint, is_loopback, network_addresses
from twin.config.secrets import password_variable
from twin.config.settings import Settings
from twin.errors import StatusError
from twin.opcua.channel import Channel
from twin.tags.declarations import User

PRODUCT_URI = "urn:exotherm"
TRANSPORT = "http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary"
# They have sessions of their own and are never locked out, or any client could keep them from the plant.
RESERVED = frozenset({User.INTERLOCK, User.SUPERVISOR})

_Mode = ua.MessageSecurityMode
_POLICIES: tuple[tuple[Any, ua.MessageSecurityMode, int], ...] = (
    (security_policies.SecurityPolicyNone, _Mode.None_, 0),
    (security_policies.SecurityPolicyBasic256Sha256, _Mode.SignAndEncrypt, 70),
    (security_policies.SecurityPolicyAes256Sha256RsaPss, _Mode.SignAndEncrypt, 80),
)
_DECRYPTORS = {
    "http://www.w3.org/2001/04/xmlenc#rsa-oaep": uacrypto.decrypt_rsa_oaep,
    "http://opcfoundation.org/UA/security/rsa-oaep-sha2-256": uacrypto.decrypt_rsa_oaep_sha256,
}
_ENCRYPT = "Choose SignAndEncrypt with Basic256Sha256 or Aes256Sha256RsaPss."


class Security:
    def __init__(self, settings: Settings, passwords: Mapping[User, str]) -> None:
        self._settings, self._passwords = settings.server, passwords
        self._certificates = Certificates(settings.state_dir)
        hosts = ["localhost", "127.0.0.1", "::1", Endpoint.reaching(settings.host, 0).host, *settings.server.names]
        self.identity = self._certificates.identity("twin", hosts, network_addresses(settings.host))
        self.uri = self.identity.uri
        self.policies = [
            security_policies.SecurityPolicyFactory(policy, mode, self.identity.certificate, self.identity.key)
            for policy, mode, _ in _POLICIES
        ]
        self._failures: dict[tuple[str, User], tuple[int, float]] = {}

    def _is_listed(self, channel: Channel) -> bool:
        return any(ipaddress.ip_address(channel.address) in network for network in self._settings.plain_controllers)

    def _may_be_plain(self, channel: Channel) -> bool:
        return is_loopback(channel.address) or self._is_listed(channel)

    def application(self, channel: Channel, asked_url: str | None) -> ua.ApplicationDescription:
        """It names the host that the client asked for, which is the only one known to work through a forwarded port."""
        try:
            asked = urlsplit(asked_url or "")
            url = Endpoint(asked.hostname or channel.local_address[0], asked.port or channel.local_address[1]).url
        except ValueError:
            url = Endpoint(*channel.local_address).url
        return ua.ApplicationDescription(
            self.uri, PRODUCT_URI, ua.LocalizedText("Exotherm"), ua.ApplicationType.Server, DiscoveryUrls=[url]
        )

    def endpoints(self, channel: Channel, asked_url: str | None) -> list[ua.EndpointDescription]:
        application, found = self.application(channel, asked_url), []
        for policy, mode, level in _POLICIES if self._may_be_plain(channel) else _POLICIES[1:]:
            cipher = _POLICIES[1][0] if mode == _Mode.None_ else policy
            policy_id = f"username-{cipher.URI.rpartition('#')[2]}"  # one id must not stand for two ciphers
            tokens = [ua.UserTokenPolicy(policy_id, ua.UserTokenType.UserName, SecurityPolicyUri=cipher.URI)]
            if is_loopback(channel.address):
                tokens.insert(0, ua.UserTokenPolicy("anonymous", ua.UserTokenType.Anonymous))
            url, certificate = application.DiscoveryUrls[0], self.identity.der
            found.append(
                ua.EndpointDescription(url, application, certificate, mode, policy.URI, tokens, TRANSPORT, level)
            )
        return found

    def check_certificate(self, der: bytes) -> None:
        certificate = uacrypto.x509_from_der(der)
        subject = repr(certificate.subject.rfc4514_string()[:120])
        if not self._certificates.is_trusted(certificate):
            self._certificates.reject(certificate)
            fix = f"If it is yours, run: exotherm trust {thumbprint(certificate)}"
            raise StatusError("BadSecurityChecksFailed", f"the certificate of {subject} is not trusted. {fix}")
        if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
            fix = "Check both clocks, or make a new one."
            raise StatusError("BadCertificateTimeInvalid", f"the certificate of {subject} is out of date. {fix}")
        if certificate.public_key().key_size < 2048:
            fix = "Make one with 2048 bits or more."
            raise StatusError("BadCertificatePolicyCheckFailed", f"the key of {subject} is too short. {fix}")

    def check_client(self, channel: Channel, parameters: ua.CreateSessionParameters) -> None:
        if not channel.encrypted:
            if not self._may_be_plain(channel):
                raise StatusError("BadSecurityModeRejected", f"beyond loopback, sessions must be encrypted. {_ENCRYPT}")
            return
        if not (parameters.ClientCertificate or b"").startswith(channel.policy.peer_certificate):
            raise StatusError("BadSecurityChecksFailed", "the session must use the certificate of its channel.")
        if len(parameters.ClientNonce or b"") < 32:
            raise StatusError("BadNonceInvalid", "its nonce is too short. Send 32 bytes.")
        uris = application_uris(uacrypto.x509_from_der(channel.policy.peer_certificate))
        if parameters.ClientDescription.ApplicationUri not in uris:
            fix = f"Set the client's application URI to {uris[0][:200]!r}." if uris else "Make one that holds it."
            raise StatusError("BadCertificateUriInvalid", f"its certificate names another application URI. {fix}")

    def authenticate(self, channel: Channel, token: Any, nonce: bytes) -> User | None:
        """The user that a token proves. None is anonymous."""
        if isinstance(token, ua.UserNameIdentityToken):
            user = self._log_in(channel, token, nonce)
            if not (channel.encrypted or is_loopback(channel.address)) and (
                user != User.CONTROLLER or not self._is_listed(channel)
            ):
                raise StatusError("BadSecurityModeRejected", f"only a listed controller may go unencrypted. {_ENCRYPT}")
            return user
        blank = token is None or (isinstance(token, ua.ExtensionObject) and token.TypeId.is_null())
        if not (blank or isinstance(token, ua.AnonymousIdentityToken)):
            raise StatusError("BadIdentityTokenInvalid", "that kind of login is not offered. Use a name and password.")
        if not is_loopback(channel.address):
            raise StatusError("BadIdentityTokenRejected", "anonymous works on loopback only. Log in as viewer.")
        return None

    def _log_in(self, channel: Channel, token: ua.UserNameIdentityToken, nonce: bytes) -> User:
        name = (token.UserName or "").strip().lower()
        if name not in set(User):
            # The name is not logged: people type passwords there.
            raise StatusError("BadUserAccessDenied", f"there is no such user. Use one of: {', '.join(User)}.")
        user, now, limits = User(name), time.monotonic(), self._settings
        self._failures = {key: entry for key, entry in self._failures.items() if now - entry[1] < limits.lockout_s}
        failures = self._failures.get((channel.address, user), (0, 0.0))[0]
        if failures >= limits.max_failed_logins and user not in RESERVED:
            reason = f"{user} is locked out after {failures} wrong passwords. Wait {limits.lockout_s:g} s."
            raise StatusError("BadRequestNotAllowed", reason)
        if not self._matches(token, self._passwords[user].encode(), nonce):
            self._failures[channel.address, user] = (failures + 1, now)
            where = f"It is {password_variable(user)}, or else in the state folder's passwords/{user}."
            raise StatusError("BadUserAccessDenied", f"wrong password for {user}. {where}")
        self._failures.pop((channel.address, user), None)
        return user

    def _matches(self, token: ua.UserNameIdentityToken, password: bytes, nonce: bytes) -> bool:
        """An encrypted password ends with the session's nonce, so that a recorded one is of no use.

        Zeros may follow (Part 4, 7.41.2.2): open62541 and .NET pad with them, to hide the password's length.
        """
        given = token.Password or b""
        if not token.EncryptionAlgorithm:
            return hmac.compare_digest(given, password)
        key = self.identity.key
        block = key.key_size // 8
        try:
            decrypt = _DECRYPTORS[token.EncryptionAlgorithm]
            plain = b"".join(decrypt(key, given[at : at + block]) for at in range(0, min(len(given), 8 * block), block))
        except (KeyError, ValueError):
            return False
        length, secret, expected = int.from_bytes(plain[:4], "little"), plain[4:], password + nonce
        matches = hmac.compare_digest(secret, expected.ljust(len(secret), b"\0"))
        return matches and len(expected) <= length <= len(secret)
