"""What the bridge needs of a PLC, whatever the protocol."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from twin.wiring.points import Point


class DeviceLost(Exception):
    """The PLC is not there or not ready, so the bridge tries again. A `UserError` means that the map is wrong."""


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """Re-raises a cancellation that a library swallowed, as pymodbus on Python 3.11 does if a reply comes with it."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


class Device(Protocol):
    async def read(self, points: Sequence[Point]) -> list[float]:
        """Raw values, with NaN for one of Bad quality."""

    async def write(self, points: Sequence[Point], raw: Sequence[float]) -> None: ...
