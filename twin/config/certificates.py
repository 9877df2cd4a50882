"""The state folder's certificates: its own, those that it trusts, and those that it has turned away."""

import hashlib
import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from asyncua.crypto import cert_gen, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID
from filelock import FileLock

from twin.config.secrets import private_folder, write_private
from twin.errors import UserError

VALID_DAYS = 3650
BACKDATED_DAYS = 366
MAX_REJECTED = 100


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


def read_certificate(path: Path) -> x509.Certificate:
    try:
        content = path.read_bytes()
        pem = b"-----BEGIN" in content
        return x509.load_pem_x509_certificate(content) if pem else x509.load_der_x509_certificate(content)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise UserError(f"{path} is not a certificate in DER or PEM form.") from None


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


class Certificates:
    """A certificate is trusted if it lies in `trusted`, or is one of this folder's `own`."""

    def __init__(self, state_dir: Path) -> None:
        self.own, self.trusted, self.rejected = (state_dir / "pki" / name for name in ("own", "trusted", "rejected"))

    def identity(self, name: str, hosts: Iterable[str] = ()) -> Identity:
        """Made once, and again only if it is about to expire or lacks one of `hosts`."""
        certificate_path, key_path = self.own / f"{name}.der", self.own / f"{name}.pem"
        wanted = [_host_name(host) for host in hosts]
        with FileLock(private_folder(self.own) / ".lock"):
            if certificate_path.is_file() and key_path.is_file():
                certificate, key = read_certificate(certificate_path), _read_key(key_path)
                names = _alternative_names(certificate)
                fresh = certificate.not_valid_after_utc > datetime.now(UTC) + timedelta(days=30)
                if fresh and certificate.public_key() == key.public_key() and set(wanted) <= set(names):
                    return Identity(certificate, key, certificate_path, key_path)
            else:
                key, machine = cert_gen.generate_private_key(), socket.gethostname()
                names = [x509.UniformResourceIdentifier(f"urn:{machine}:exotherm:{name}"), _host_name(machine)]
                write_private(key_path, cert_gen.dump_private_key_as_pem(key))
            usages = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
            certificate = cert_gen.generate_self_signed_app_certificate(
                key,
                f"Exotherm {name}",
                {"organizationName": "Exotherm"},
                list(dict.fromkeys([*names, *wanted])),
                usages,
                VALID_DAYS,
            )
            certificate = _backdated(certificate, key)
            write_private(certificate_path, certificate.public_bytes(Encoding.DER))
        return Identity(certificate, key, certificate_path, key_path)

    def listing(self, folder: Path) -> dict[Path, x509.Certificate]:
        found = {}
        for path in sorted(folder.glob("*.der" if folder == self.own else "[!.]*")):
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
        write_private(self.trusted / name, certificate.public_bytes(Encoding.DER))
        (self.rejected / name).unlink(missing_ok=True)

    def distrust(self, certificate: x509.Certificate) -> bool:
        """False if it was not in `trusted`."""
        paths = [path for path, trusted in self.listing(self.trusted).items() if trusted == certificate]
        for path in paths:
            path.unlink()
        return bool(paths)


def _read_key(path: Path) -> RSAPrivateKey:
    with suppress(OSError, ValueError, TypeError):
        # The key is our own, and checking its primes would take longer than the rest of a connection.
        key = load_pem_private_key(path.read_bytes(), None, unsafe_skip_rsa_key_validation=True)
        if isinstance(key, RSAPrivateKey):
            return key
    raise UserError(f"{path} is not a readable RSA key without a passphrase. Delete it to have a new one made.")


def _backdated(certificate: x509.Certificate, key: RSAPrivateKey) -> x509.Certificate:
    """asyncua's is valid from this very second, so a peer whose clock is behind, or is set back, would refuse it."""
    return x509.CertificateBuilder(
        certificate.issuer,
        certificate.subject,
        key.public_key(),
        certificate.serial_number,
        certificate.not_valid_before_utc - timedelta(days=BACKDATED_DAYS),
        certificate.not_valid_after_utc,
        list(certificate.extensions),
    ).sign(key, SHA256())
