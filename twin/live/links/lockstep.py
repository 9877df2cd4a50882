"""Who the plant waits for, and for how long. Pure bookkeeping on a clock that it is given."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from twin.errors import Refusal, Refused
from twin.opcua.backend import Caller

MAX_GAP_S = 0.25

Message = TypeVar("Message")


class WatchdogClock:
    """The monotonic clock, less the time in which the plant was paused or the twin itself was not running.

    Watchdogs count only the time in which the twin could have heard an answer, so a laptop's sleep trips nothing.
    """

    def __init__(self) -> None:
        self._counted_s, self._ticked, self._running = 0.0, time.monotonic(), False

    def __call__(self) -> float:
        return self._counted_s + (min(time.monotonic() - self._ticked, MAX_GAP_S) if self._running else 0.0)

    def tick(self, running: bool) -> None:
        self._counted_s, self._ticked, self._running = self(), time.monotonic(), running


class Partner:
    """A process that answers numbered frames. In lockstep, no scan runs while any partner `is_awaited`.

    Only one session can be attached. Another may replace it once it has left or been found silent.
    """

    def __init__(self, role: str, timeout_s: float, clock: Callable[[], float]) -> None:
        self.role, self._timeout_s, self._clock = role, timeout_s, clock
        self.holder: Caller | None = None
        self.silent = False
        self.issued = 0
        self._unanswered: deque[tuple[int, float]] = deque()

    @property
    def attached(self) -> bool:
        return self.holder is not None and not self.silent

    @property
    def is_awaited(self) -> bool:
        return bool(self._unanswered)

    def attach(self, caller: Caller, their_plant: str, our_plant: str) -> None:
        if their_plant != our_plant:
            reason = (
                f"The {self.role} has other plant parameters than the twin. Give both the same --plant and --config."
            )
            raise Refused(Refusal.OUT_OF_RANGE, reason)
        if self.attached and self.holder is not caller:
            raise Refused(Refusal.WRONG_MODE, f"The plant already has its {self.role}.")
        self.holder = caller

    def check(self, caller: Caller) -> None:
        if caller is not self.holder:
            raise Refused(Refusal.WRONG_MODE, f"This session is not the plant's {self.role}. Attach first.")

    def issue(self) -> int:
        self.issued = self.issued % 0xFFFFFFFF + 1
        if not self.silent:
            self._unanswered.append((self.issued, self._clock()))
        return self.issued

    def answer(self, frame: int) -> bool:
        """Whether that frame was awaited. An answer covers the frames before it."""
        if not any(number == frame for number, _ in self._unanswered):
            return False
        while self._unanswered.popleft()[0] != frame:
            pass
        return True

    def forget_frames(self) -> None:
        self._unanswered.clear()

    def falls_silent(self) -> bool:
        if not self._unanswered or self._clock() - self._unanswered[0][1] < self._timeout_s:
            return False
        self.silent = True
        self.forget_frames()
        return True


class Outbox(Generic[Message]):
    """Messages for a partner, who keeps a call open for the next one, as a subscriber does with Publish."""

    def __init__(self) -> None:
        self.queue: deque[Message] = deque()
        self._waiter: asyncio.Future[Message] | None = None

    def put(self, message: Message) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(message)
        else:
            self.queue.append(message)

    def take(self) -> Message | asyncio.Future[Message]:
        self.hang_up("A newer call has taken this one's place.")
        if self.queue:
            return self.queue.popleft()
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def hang_up(self, reason: str) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_exception(Refused(Refusal.WRONG_MODE, reason))
            self._waiter.exception()  # its caller may be gone, and nobody left to look
