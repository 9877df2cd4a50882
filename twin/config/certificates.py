"""The state folder's certificates: its own, those that it trusts, and those that it has turned away."""

import hashlib
import ipaddress
import logging
import socket
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from asyncua.crypto import cert_gen, uacrypto
from cryptography import x509
from cryptography.exceptions import InternalError, InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from filelock import FileLock

from twin.config.secrets import private_folder, write_private
from twin.errors import UserError

VALID_DAYS = 3650
BACKDATED_DAYS = 366  # or a peer whose clock is behind, or is set back, would refuse it
MAX_REJECTED = 100
CLIENT = "client"  # the identity of all of this folder's clients, whichever user logs in

_DAMAGE = (
    *(ValueError, TypeError, KeyError, InternalError, InvalidSignature, UnsupportedAlgorithm),
    *(x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType),
)

log = logging.getLogger(__name__)


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: RSAPrivateKey
    certificate_path: Path
    key_path: Path

    @property
    def uri(self) -> str:
        return application_uris(self.certificate)[0]

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(Encoding.DER)


def thumbprint(certificate: x509.Certificate) -> str:
    """As OPC UA clients show it. It names a certificate; trust compares the whole of it."""
    return hashlib.sha1(certificate.public_bytes(Encoding.DER), usedforsecurity=False).hexdigest()


def _alternative_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    with suppress(x509.ExtensionNotFound):
        return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    return []


def application_uris(certificate: x509.Certificate) -> list[str]:
    return [name.value for name in _alternative_names(certificate) if isinstance(name, x509.UniformResourceIdentifier)]


def names_host(certificate: x509.Certificate, host: str) -> bool:
    return _host_name(host) in _alternative_names(certificate)


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return _parse(_read(path))
    except _DAMAGE:
        raise UserError(f"{path} is not a certificate in DER or PEM form.") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Make it a file that you can read.") from None


def _parse(content: bytes) -> x509.Certificate:
    load = x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate
    certificate = load(content)
    certificate.subject.rfc4514_string()  # it is decoded only now
    return certificate


def ascii_host(host: str) -> str | None:
    """As DNS, certificates and browsers spell it. A computer's own name may be one that they cannot."""
    with suppress(UnicodeError):
        spelt = host.encode("idna").decode()
        return spelt if spelt and spelt.isprintable() and " " not in spelt else None
    return None


def _host_name(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host.partition("%")[0]))
    if (spelt := ascii_host(host.strip())) is None:
        raise UserError(f"{host[:100]!r} is not a host name or an address. Check --host and server.names.")
    return x509.DNSName(spelt)


class Certificates:
    """A certificate is trusted if it lies in `trusted`, or is one of this folder's `own`."""

    def __init__(self, state_dir: Path) -> None:
        self.own, self.trusted, self.rejected = (state_dir / "pki" / name for name in ("own", "trusted", "rejected"))

    def path(self, name: str) -> Path:
        return self.own / f"{name}.der"

    def identity(self, name: str, hosts: Iterable[str] = (), addresses: Iterable[str] = ()) -> Identity:
        """Made once, and again, with a warning, only if it is damaged, about to expire or lacks one of `hosts`.

        A new one also names `addresses`. They come and go, which is no reason to lose every peer's trust.
        """
        path, key_path = self.path(name), self.own / f"{name}.pem"
        wanted = [_host_name(host) for host in hosts]
        with FileLock(private_folder(self.own) / ".lock"):
            is_first = not path.exists() and not key_path.exists()
            old, key = _own_certificate(path), _own_key(key_path)
            if not (old and key):
                flawed = key_path if old else path
                reason = f"{flawed.name} was {'damaged' if flawed.exists() else 'missing'}"
            elif not (reason := _objection(old, key, wanted)):
                return Identity(old, key, path, key_path)
            if key is None:
                _replace(key_path, cert_gen.dump_private_key_as_pem(key := cert_gen.generate_private_key()))
            names = [*(_alternative_names(old) if old else _first_names(name)), *wanted, *map(_host_name, addresses)]
            new = _self_signed(key, f"Exotherm {name}", list(dict.fromkeys(names)))
            _replace(path, new.public_bytes(Encoding.DER))
        if not is_first:
            message = "Replaced the certificate %s, because %s. Whoever trusted the old one must trust the new one: %s"
            log.warning(message, path, reason, thumbprint(new))
        return Identity(new, key, path, key_path)

    def files(self, folder: Path) -> list[Path]:
        return sorted(folder.glob("*.der" if folder == self.own else "[!.]*"))

    def listing(self, folder: Path) -> dict[Path, x509.Certificate]:
        found = {}
        for path in self.files(folder):
            with suppress(UserError):
                found[path] = read_certificate(path)
        return found

    def is_trusted(self, certificate: x509.Certificate) -> bool:
        return any(certificate in self.listing(folder).values() for folder in (self.own, self.trusted))

    def reject(self, certificate: x509.Certificate) -> None:
        """Keep it for the user to look at. Only the newest few are kept, so that strangers cannot fill the disk."""
        with suppress(OSError, UserError):
            write_private(self.rejected / f"{thumbprint(certificate)}.der", uacrypto.der_from_x509(certificate))
            for path in sorted(self.rejected.iterdir(), key=lambda path: path.stat().st_mtime)[:-MAX_REJECTED]:
                path.unlink()

    def trust(self, certificate: x509.Certificate) -> None:
        name = f"{thumbprint(certificate)}.der"
        write_private(self.trusted / name, certificate.public_bytes(Encoding.DER), durable=True)
        (self.rejected / name).unlink(missing_ok=True)

    def distrust(self, certificate: x509.Certificate) -> bool:
        """False if it was not in `trusted`."""
        paths = [path for path, trusted in self.listing(self.trusted).items() if trusted == certificate]
        for path in paths:
            path.unlink()
        return bool(paths)


def _own_certificate(path: Path) -> x509.Certificate | None:
    """None if it is missing or damaged."""
    with suppress(*_DAMAGE):
        certificate = _parse(_read(path) if path.exists() else b"")
        if _is_self_signed(certificate):  # a user may have put in one that an authority has signed
            certificate.verify_directly_issued_by(certificate)
        if isinstance(certificate.public_key(), RSAPublicKey) and application_uris(certificate):
            return certificate
    return None


def _is_self_signed(certificate: x509.Certificate) -> bool:
    """By either of two signs, since damage may have hit the other."""
    issuers = [each.value for each in certificate.extensions if isinstance(each.value, x509.AuthorityKeyIdentifier)]
    return certificate.issuer == certificate.subject or any(
        issuer.authority_cert_serial_number == certificate.serial_number for issuer in issuers
    )


def _own_key(path: Path) -> RSAPrivateKey | None:
    """None if it is missing or damaged."""
    content = _read(path) if path.exists() else b""
    if b"ENCRYPTED" in content:
        raise UserError(f"{path} has a passphrase. Take that off, or delete the file to have a new key made.")
    with suppress(*_DAMAGE):
        # Checking its primes would take longer than the rest of a connection. One signature shows that it works.
        key = load_pem_private_key(content, None, unsafe_skip_rsa_key_validation=True)
        if isinstance(key, RSAPrivateKey):
            key.public_key().verify(key.sign(b"", PKCS1v15(), SHA256()), b"", PKCS1v15(), SHA256())
            return key
    return None


def _objection(certificate: x509.Certificate, key: RSAPrivateKey, wanted: list[x509.GeneralName]) -> str:
    if certificate.public_key() != key.public_key():
        return "it did not belong to its key"
    if certificate.not_valid_after_utc < datetime.now(UTC) + timedelta(days=30):
        return f"it was valid only until {certificate.not_valid_after_utc:%Y-%m-%d}"
    named = {str(name.value).lower() for name in _alternative_names(certificate)}
    lacking = [str(name.value) for name in dict.fromkeys(wanted) if str(name.value).lower() not in named]
    return f"it did not name {', '.join(lacking)}" if lacking else ""


def _replace(path: Path, content: bytes) -> None:
    """What was there is kept beside it, since it may be the user's own."""
    if path.exists():
        write_private(path.with_name(f"{path.name}.old"), _read(path))
    write_private(path, content, durable=True)


def _first_names(name: str) -> list[x509.GeneralName]:
    machine = socket.gethostname()
    uri = x509.UniformResourceIdentifier(
        f"urn:{quote(machine, safe='', errors='replace') or 'localhost'}:exotherm:{name}"
    )
    return [uri, _host_name(machine)] if ascii_host(machine) else [uri]


def _self_signed(key: RSAPrivateKey, title: str, names: list[x509.GeneralName]) -> x509.Certificate:
    """As OPC UA Part 6, 6.2.2 wants it: no authority, though it signs itself. asyncua's says CA:TRUE."""
    subject = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, title), x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Exotherm")]
    )
    now, serial, public = datetime.now(UTC), x509.random_serial_number(), key.public_key()
    start, end = now - timedelta(days=BACKDATED_DAYS), now + timedelta(days=VALID_DAYS)
    builder = x509.CertificateBuilder(subject, subject, public, serial, start, end)
    key_id = x509.SubjectKeyIdentifier.from_public_key(public)
    uses = dict.fromkeys(("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"), True)
    others = dict.fromkeys(("key_agreement", "crl_sign", "encipher_only", "decipher_only"), False)
    for extension in (
        key_id,
        x509.AuthorityKeyIdentifier(key_id.digest, [x509.DirectoryName(subject)], serial),
        x509.SubjectAlternativeName(names),
        x509.BasicConstraints(ca=False, path_length=None),
        x509.KeyUsage(key_cert_sign=True, **uses, **others),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]),
    ):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(key, SHA256())
