"""The web server behind the console and MCP."""

import socket

import uvicorn

from twin.listeners import Listeners


class WebServer(uvicorn.Server):
    """uvicorn, with connections accepted by `Listeners`, so that no failed accept closes its port."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        config, state = self.config, {"server_state": self.server_state, "app_state": self.lifespan.state}
        self._listeners = Listeners(
            sockets or (),
            lambda: config.http_protocol_class(config=config, **state),  # type: ignore[call-arg]
            config.ssl,
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._listeners.close()
        await super().shutdown()
