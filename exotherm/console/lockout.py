"""Counts wrong passwords, so that the twin never has to.

The twin sees every browser at the console's address. Its lockout would shut out those who are logged in already.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from twin.client import LockedOut, LoginRefused
from twin.config.sections.server import ServerSettings
from twin.tags.declarations import User


class LoginLockout:
    def __init__(self, limits: ServerSettings) -> None:
        self._most, self._wait_s = max(limits.max_failed_logins - 1, 1), limits.lockout_s
        self._wrong: dict[User, tuple[int, float]] = {}
        self._turns: dict[User, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def attempt(self, user: User) -> AsyncIterator[None]:
        """Log in with a typed password inside this."""
        async with self._turns[user]:
            count, last = self._wrong.get(user, (0, 0.0))
            count *= time.monotonic() - last < self._wait_s
            if count >= self._most:
                raise LoginRefused(f"too many wrong passwords for {user}. Wait {self._wait_s:g} s.")
            try:
                yield
            except LoginRefused as refusal:
                if not isinstance(refusal, LockedOut):
                    self._wrong[user] = (count + 1, time.monotonic())
                raise
            self._wrong.pop(user, None)
