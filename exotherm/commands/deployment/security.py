"""Commands for other OPC UA software: trusting its certificate, and giving it the plant's model."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import with_settings, writing
from twin.errors import UserError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

    from twin.config.certificates import Certificates
    from twin.config.settings import Settings

_SHORTEST_THUMBPRINT = 8


@click.command()
@click.argument("which", metavar="[THUMBPRINT|FILE]", required=False)
@click.option("--remove", is_flag=True, help="Stop trusting it. Sessions that are open stay so.")
@with_settings("state_dir")
def trust(settings: "Settings", which: str | None, remove: bool) -> None:
    """List certificates, or trust one.

    A client that connects with encryption is refused the first time, and its certificate is kept. Compare its
    thumbprint with the one that the client shows, then give it here (8 characters will do). No restart is needed.
    """
    from twin.config.certificates import Certificates, read_certificate

    store = Certificates(settings.state_dir)
    if which is None:
        if remove:
            raise UserError("--remove needs a thumbprint or a file. `exotherm trust` lists them.")
        _list(store)
        return
    is_file = len(which) < 1000 and Path(which).is_file()
    certificate = read_certificate(Path(which)) if is_file else _by_thumbprint(store, which)
    if not remove:
        store.trust(certificate)
    elif not store.distrust(certificate):
        raise UserError(f"{_described(certificate)} is not among the trusted certificates.")
    click.echo(f"{'No longer trusted' if remove else 'Trusted'}: {_described(certificate)}")


def _described(certificate: "Certificate") -> str:
    from twin.config.certificates import thumbprint

    subject = "".join(sign if sign.isprintable() else "?" for sign in certificate.subject.rfc4514_string()[:120])
    return f"{thumbprint(certificate)}  {subject}, until {certificate.not_valid_after_utc:%Y-%m-%d}"


def _list(store: "Certificates") -> None:
    for title, folder in (("Own", store.own), ("Trusted", store.trusted), ("Rejected", store.rejected)):
        click.echo(f"{title} ({folder})")
        found = store.listing(folder)
        remedy = "It is made anew when it is next needed" if folder == store.own else "Delete it, and connect again"
        damaged = [
            f"{path.name!r} cannot be read as a certificate. {remedy}."
            for path in store.files(folder)
            if path not in found
        ]
        for line in [*map(_described, found.values()), *damaged] or ["none"]:
            click.echo(f"  {line}")


def _by_thumbprint(store: "Certificates", given: str) -> "Certificate":
    from twin.config.certificates import thumbprint

    start = "".join(sign for sign in given.lower() if sign.isalnum())
    known = {
        thumbprint(each): each for folder in (store.rejected, store.trusted) for each in store.listing(folder).values()
    }
    matches = [certificate for name, certificate in known.items() if name.startswith(start)]
    if len(start) < _SHORTEST_THUMBPRINT or len(matches) != 1:
        raise UserError(
            f"{given[:100]!r} is no file, nor the first {_SHORTEST_THUMBPRINT} or more characters of one known "
            "thumbprint. Let the client try to connect first; `exotherm trust` lists what was rejected."
        )
    return matches[0]


@click.command()
@click.argument("file", type=Path, default="Exotherm.NodeSet2.xml")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@with_settings("plant")
def nodeset(settings: "Settings", file: Path, force: bool) -> None:
    """Write the OPC UA model as a NodeSet2 file."""
    import asyncio

    from twin.opcua.model import nodeset as model

    if file.exists() and not force:
        raise UserError(f"{file} exists. Give another name, or --force to replace it.")
    with writing(file):
        file.write_bytes(asyncio.run(model.nodeset(settings.plant)))
    click.echo(f"Wrote {file}")
