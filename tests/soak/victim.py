"""The `exotherm` command, with one addition: SIGUSR1 cuts its TCP connections.

A relay would do the same from outside, but would halve the speed of lockstep.
"""

import signal
import socket
from contextlib import suppress

import psutil

from exotherm.cli import main


def cut_connections(*_):
    for connection in psutil.Process().net_connections("tcp"):
        if connection.raddr:
            with suppress(OSError), socket.fromfd(connection.fd, connection.family, connection.type) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, cut_connections)
    main(prog_name="exotherm")
