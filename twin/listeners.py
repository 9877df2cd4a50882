"""Accepting connections. On Windows, asyncio's own servers close their port for good if one accept fails."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from ssl import SSLContext

_PAUSE_S = 0.02  # an error that lasts must not keep the loop busy

log = logging.getLogger(__name__)


class Listeners:
    """Gives each connection to `sockets` a new protocol, until closed. A failed accept costs that one connection."""

    def __init__(
        self,
        sockets: Iterable[socket.socket],
        protocol: Callable[[], asyncio.BaseProtocol],
        ssl: SSLContext | None = None,
    ) -> None:
        self._loop, self._protocol, self._ssl = asyncio.get_running_loop(), protocol, ssl
        self._tasks = {self._loop.create_task(self._accept(listening)) for listening in sockets}

    def close(self) -> None:
        """Connections that have been made stay open."""
        for task in self._tasks:
            task.cancel()

    async def _accept(self, listening: socket.socket) -> None:
        warned = False
        with listening:
            listening.setblocking(False)
            while listening.fileno() != -1:
                try:
                    connection, _ = await self._loop.sock_accept(listening)
                except OSError as error:
                    if error.errno in (errno.EMFILE, errno.ENFILE) and not warned:
                        log.warning("New connections have to wait: %s.", error.strerror)
                        warned = True
                    await asyncio.sleep(_PAUSE_S)
                    continue
                # In a task, since a TLS handshake takes as long as the peer likes.
                self._tasks.add(task := self._loop.create_task(self._connect(connection)))
                task.add_done_callback(self._tasks.discard)
                await asyncio.sleep(0)  # a flood of connections must not hold up a scan

    async def _connect(self, connection: socket.socket) -> None:
        with suppress(OSError):
            await self._loop.connect_accepted_socket(self._protocol, connection, ssl=self._ssl)
