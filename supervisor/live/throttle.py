"""Limits the rollouts that models and agents ask for to one at a time, and to a share of one core."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

SHARE = 0.25
BURST_S = 3.0


class Throttle:
    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._credit_s, self._counted = BURST_S, time.monotonic()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            self._credit_s = min(self._credit_s + SHARE * (time.monotonic() - self._counted), BURST_S)
            if self._credit_s < 0:
                await asyncio.sleep(-self._credit_s / SHARE)
                self._credit_s = 0.0
            self._counted = time.monotonic()
            try:
                yield
            finally:
                self._credit_s -= time.monotonic() - self._counted
