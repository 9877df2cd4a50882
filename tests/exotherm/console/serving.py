"""A console in the test's event loop, and the ways that tests reach it."""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import count

from websockets.asyncio.client import connect

from exotherm.console.address import announcement
from exotherm.console.process import serve
from tests.live import eventually, stop


@asynccontextmanager
async def running_console(settings, **options):
    """Yields its URL."""
    console = asyncio.create_task(serve(settings.model_copy(update={"http_port": 0}), **options))
    try:
        await eventually(lambda: console.done() or announcement(settings.state_dir).exists())
        yield console.result() if console.done() else announcement(settings.state_dir).read_text()
    finally:
        await stop(console)


class Wire:
    """What a page says and hears. `first` is the console's answer to its login."""

    def __init__(self, socket, first):
        self.socket, self.first, self._ids = socket, first, count()

    async def hear(self, kind):
        async with asyncio.timeout(60):
            while (message := json.loads(await self.socket.recv()))["type"] != kind:
                pass
        return message

    async def request(self, name, **arguments):
        await self.socket.send(json.dumps({"id": next(self._ids), "request": name, "arguments": arguments}))
        return await self.hear("reply")


@asynccontextmanager
async def wire(url, hello=None, **options):
    options = {"origin": url, "proxy": None, "max_queue": None} | options
    async with connect(f"{url.replace('http', 'ws', 1)}/live", **options) as socket:
        await socket.send(json.dumps(hello or {}))
        yield Wire(socket, json.loads(await socket.recv()))


class Cable:
    """A TCP relay to a port on loopback, which can be frozen or cut."""

    def __init__(self, port):
        self._port, self._writers, self.flowing = port, [], asyncio.Event()
        self.flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.flowing.set()
        self.cut()

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    async def _relay(self, reader, writer):
        async def pump(source, sink):
            while data := await source.read(65536):
                await self.flowing.wait()
                sink.write(data)
            sink.close()

        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            writer.transport.abort()
            return
        self._writers += [writer, far_writer]
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)
