"""The supervisor's tools over MCP. This is only a proxy. The supervisor checks and runs each call, as `agent`."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from exotherm.web import WebServer
from supervisor.assistant.catalogue import CATALOGUE, READING, spec_for
from supervisor.assistant.instructions import system_prompt
from twin.client import PlantClient
from twin.config.endpoint import listen
from twin.config.secrets import known_password, password_variable
from twin.config.settings import Settings
from twin.errors import UserError
from twin.tags.declarations import User

_AT_ONCE = 4  # the twin lets a user have only a few requests waiting
_MAX_BODY_BYTES = 65_536


class ToolProxy:
    """Connects when first needed and after a loss, as an MCP host starts its servers long before any plant."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: PlantClient | None = None
        self._open, self._connecting, self._slots = AsyncExitStack(), asyncio.Lock(), asyncio.Semaphore(_AT_ONCE)

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        """Never repeated: a call that was cut off may have been carried out."""
        async with self._connecting:
            if self._client is None or not self._client.connected:
                await self.close()
                self._client = await self._open.enter_async_context(PlantClient(self._settings, User.AGENT))
            client = self._client
        async with self._slots:
            return await client.request("tool", json.dumps({"name": name, "arguments": arguments}))

    async def close(self) -> None:
        self._client = None
        await self._open.aclose()


@asynccontextmanager
async def _server(settings: Settings) -> AsyncIterator[Server[Any]]:
    table = settings.plant.table
    proxy, specs = ToolProxy(settings), [spec_for(name, table) for name in CATALOGUE]

    async def list_tools(context: object, parameters: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=spec.name,
                description=spec.description,
                input_schema=dict(spec.schema),
                annotations=types.ToolAnnotations(read_only_hint=spec.name in READING, open_world_hint=False),
            )
            for spec in specs
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text = await proxy.call(call.name, call.arguments or {})
        except UserError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))

    instructions = system_prompt(settings.plant, settings.model.prompt_file)
    try:
        yield Server(
            "exotherm",
            version=version("exotherm"),
            instructions=instructions,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
    finally:
        await proxy.close()


async def serve_stdio(settings: Settings) -> None:
    async with _server(settings) as server, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(settings: Settings, port: int, on_listening: Callable[[str], None]) -> None:
    """On loopback only, as the token travels in clear. It is the password of `agent`, and so gives no other rights."""
    if (token := known_password(settings, User.AGENT)) is None:
        raise UserError(
            f"no password for agent, which is the token: no plant has run in {settings.state_dir}. Start one with "
            f"`exotherm up`, give the plant's own --state-dir, or set {password_variable(User.AGENT)}."
        )
    (listener,) = listen("127.0.0.1", port, "--http")
    async with _server(settings) as server:
        app = server.streamable_http_app(json_response=True, stateless_http=True, max_request_body_size=_MAX_BODY_BYTES)
        on_listening(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        config = uvicorn.Config(_behind(token, app), log_level="warning", timeout_graceful_shutdown=2)
        await WebServer(config).serve([listener])


def _behind(token: str, app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        if scope["type"] == "lifespan" or (scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())):
            await app(scope, receive, send)
            return
        advice = "Send `Authorization: Bearer PASSWORD`, with the password of agent from `exotherm logins`."
        await PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return guarded
