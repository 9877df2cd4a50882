"""The console's routes, behind the checks that keep other web pages out.

HTTP serves only the page's own files. All data and every action go over one WebSocket, which must come from this very
origin and log in with its first message. There is no cookie: a browser would share it with every port of localhost.
"""

import ipaddress
import mimetypes
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from exotherm.console.session import Sessions
from twin.config.settings import Settings

STATIC = Path(__file__).with_name("static")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_UNKNOWN_HOST = "The console does not answer to this host name. Use its address, or list the name in server.names.\n"


def console_app(settings: Settings, names: Iterable[str]) -> ASGIApp:
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry often says text/plain
    files = StaticFiles(directory=STATIC, html=True)
    app = Starlette(routes=[WebSocketRoute("/live", Sessions(settings).serve), Mount("/", files)])
    known = {name.lower() for name in names}

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if scope["type"] == "http":
            answer = app if _is_ours(host, known) else PlainTextResponse(_UNKNOWN_HOST, 421)
            await answer(scope, receive, send_with_headers)
        elif scope["path"] == "/live" and _is_ours(host, known) and _same_origin(headers.get("origin"), host):
            await app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    return guarded


def _is_ours(host: str, known: set[str]) -> bool:
    """Guards against DNS rebinding: only known host names are accepted. An IP address cannot be rebound."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in known or bool(ipaddress.ip_address(name))
    return False


def _same_origin(origin: str | None, host: str) -> bool:
    return origin in (f"http://{host}", f"https://{host}")  # a proxy may have taken the TLS off
