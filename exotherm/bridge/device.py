"""What the bridge needs of a PLC, whatever the protocol."""

from collections.abc import Sequence
from typing import Protocol

from exotherm.bridge.mapping import Point


class DeviceLost(Exception):
    """The PLC is not there or not ready, so the bridge tries again. A `UserError` means that the map is wrong."""


class Device(Protocol):
    async def read(self, points: Sequence[Point]) -> list[float]:
        """Raw values, with NaN for one of Bad quality."""

    async def write(self, points: Sequence[Point], raw: Sequence[float]) -> None: ...
