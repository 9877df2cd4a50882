"""The console's process: listen, and serve until cancelled. It opens no session of its own on the plant."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from cryptography.hazmat.primitives.serialization import Encoding

from exotherm.console import address
from exotherm.console.app import console_app
from exotherm.console.tickets import console_folder
from exotherm.web import WebServer
from twin.config import endpoint
from twin.config.certificates import Certificates, ascii_host
from twin.config.secrets import write_private
from twin.config.settings import Settings
from twin.tags.methods import MAX_DOCUMENT_BYTES

log = logging.getLogger(__name__)


class _Server(WebServer):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the launcher's


async def serve(
    settings: Settings,
    listen: str = "localhost",
    plain_http: bool = False,
    on_ready: Callable[[str], None] = lambda url: log.info("Listening on %s. `exotherm link` logs you in.", url),
) -> None:
    """`settings.host` is the plant's address. Beyond loopback `listen` gets HTTPS, unless told to be plain."""
    encrypted = address.needs_encryption(listen) and not plain_http
    names = [name for name in ("localhost", listen, *settings.server.names) if not endpoint.is_wildcard(name)]
    known = [*names, socket.gethostname()] if address.needs_encryption(listen) else names
    config = uvicorn.Config(
        console_app(settings, [ascii_host(name) or name for name in known]),
        ws="websockets-sansio",
        ws_max_size=2 * MAX_DOCUMENT_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        **(_certificate(settings, names, listen) if encrypted else {}),
    )
    sockets, server = endpoint.listen(listen, settings.http_port, "--http-port"), _Server(config)
    url = address.url_of(listen, sockets[0].getsockname()[1], encrypted)
    write_private(announcement := address.announcement(settings.state_dir), url.encode())
    on_ready(url)
    serving = asyncio.create_task(server.serve(sockets))
    try:
        await asyncio.shield(serving)
    finally:
        announcement.unlink(missing_ok=True)
        server.should_exit = True
        await serving


def _certificate(settings: Settings, names: list[str], listen: str) -> dict[str, Any]:
    # In a folder of its own: the plant trusts every certificate in the state folder's.
    store = Certificates(console_folder(settings.state_dir))
    identity = store.identity("console", names, endpoint.network_addresses(listen))
    path = identity.certificate_path.with_suffix(".crt")
    write_private(path, identity.certificate.public_bytes(Encoding.PEM))
    return {"ssl_certfile": path, "ssl_keyfile": identity.key_path}
