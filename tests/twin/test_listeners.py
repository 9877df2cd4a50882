"""Every port that we open outlives a failed accept."""

import asyncio
import errno
import socket
import struct
from urllib.parse import urlsplit

import pytest

from exotherm import mcp_server
from tests.exotherm.console.serving import running_console
from tests.live import running_plant, stop

HELLO = struct.pack("<4s6Ii", b"HELF", 32, 0, 65535, 65535, 0, 0, -1)
GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def answer(port, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    try:
        return await asyncio.wait_for(reader.read(99), 30)
    finally:
        writer.close()


async def test_a_reset_during_accept_costs_one_connection_on_every_port(tmp_path, monkeypatch):
    loop, doomed = asyncio.get_running_loop(), set()
    accept = loop.sock_accept

    async def as_on_windows(listening):
        connection, peer = await accept(listening)
        if (port := listening.getsockname()[1]) in doomed:
            doomed.remove(port)
            connection.close()
            raise OSError(errno.EINVAL, "The specified network name is no longer available")
        return connection, peer

    monkeypatch.setattr(loop, "sock_accept", as_on_windows)
    async with (
        running_plant(tmp_path, interlock=False, modbus={"port": 0}) as plant,
        running_console(plant.settings) as console,
    ):
        mcp_url = loop.create_future()
        mcp = asyncio.create_task(mcp_server.serve_http(plant.settings, 0, mcp_url.set_result))
        modbus_port = await (await plant.client()).value("Controller.ModbusPort")
        for port, request, reply in (
            (plant.port, HELLO, b"ACKF"),
            (modbus_port, bytes.fromhex("000100000006010300100002"), bytes.fromhex("000100000007010304")),
            (urlsplit(console).port, GET, b"HTTP/1.1 200"),
            (urlsplit(await mcp_url).port, GET, b"HTTP/1.1 401"),
        ):
            doomed.add(port)
            with pytest.raises(asyncio.IncompleteReadError):
                await (await asyncio.open_connection("127.0.0.1", port))[0].readexactly(1)
            with socket.create_connection(("127.0.0.1", port)) as rude:  # and a real reset, before it is accepted
                rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            assert (await answer(port, request)).startswith(reply)
        await stop(mcp)
