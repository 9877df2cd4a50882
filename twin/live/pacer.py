"""When to scan: in real time, faster, paused or stepped."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable

from twin.errors import Refusal, Refused
from twin.live.links.lockstep import Partner

MAX_BURST_S = 0.002
MAX_CATCH_UP_S = 0.3
_EARLY_S = max(0.001, time.get_clock_info("monotonic").resolution)  # a timer may fire this much before its time


class Pacer:
    """Above real time and when stepped, each scan waits for all `partners`. Call `poke` when anything has changed.

    An error in a scan goes to `failed`, since a plant that has silently stopped must not look alive.
    """

    def __init__(self, scan_s: float, speed: float, scan: Callable[[], None], stepped: Callable[[], None]) -> None:
        self._scan_s, self._scan, self._stepped = scan_s, scan, stepped
        self._loop = asyncio.get_running_loop()
        self.partners: list[Partner] = []
        self.failed: asyncio.Future[None] = self._loop.create_future()
        self.speed, self.started, self.worst_lateness_s = speed, False, 0.0
        self._steps: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._step_scans = 0
        self._due, self._not_before = math.inf, 0.0
        self._timer: asyncio.Handle | None = None

    @property
    def running(self) -> bool:
        return self.started and (self.speed > 0 or bool(self._steps))

    @property
    def lockstep(self) -> bool:
        return self.speed > 1 or bool(self._steps)

    def start(self) -> None:
        self.started, self._due = True, math.inf
        self.set_speed(self.speed)

    def stop(self) -> None:
        self.started = False
        self.poke()

    def set_speed(self, speed: float) -> None:
        """The next scan keeps its turn unless the new speed brings it forward, so writing speeds cannot stall it."""
        was_due, self.speed = self._due, speed
        self._due = min(was_due, self._next_turn()) if speed else math.inf
        self.poke_soon()

    def _next_turn(self) -> float:
        """Scans fall on whole periods of the clock, as publishing cycles do, so one wake-up serves them all."""
        period = self._scan_s / self.speed if self.speed else math.inf
        return (self._loop.time() // period + 1) * period

    def step(self, scans: int) -> asyncio.Future[None]:
        """Done once the partners have answered the last scan. Cancelling it stops the stepping."""
        done = self._loop.create_future()
        self._steps.append((scans, done))
        self.poke_soon()
        return done

    def abort_steps(self, reason: str) -> None:
        self._step_scans = 0
        while self._steps:
            if not (done := self._steps.popleft()[1]).done():
                done.set_exception(Refused(Refusal.WRONG_MODE, reason))

    def poke_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_soon(self.poke)

    def poke(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        try:
            self._run()
        except Exception as error:  # noqa: BLE001 - handed to whoever runs the twin
            self.started = False
            self.failed.set_exception(error)

    def _run(self) -> None:
        began = now = self._loop.time()
        while self.running:
            if self._steps and self._steps[0][1].done():
                self._end_step()
            elif self.lockstep and any(partner.is_awaited for partner in self.partners):
                return
            elif now - began > MAX_BURST_S:
                self._timer = self._loop.call_soon(self.poke)
                return
            elif self._steps and self._step_scans == self._steps[0][0]:
                self._end_step()
            elif self._steps:
                self._step_scans += 1
                self._scan()
            elif now < (turn := self._due if self.lockstep else max(self._due, self._not_before)) - _EARLY_S:
                self._timer = self._loop.call_at(turn, self.poke)
                return
            else:
                if not self.lockstep:
                    self.worst_lateness_s = max(self.worst_lateness_s, now - self._due)
                    self._not_before = now + self._scan_s / 2  # even when late, leave the interlock time to answer
                # After a stall the plant goes on from where it was, and does not race to catch up.
                stalled = now - self._due > MAX_CATCH_UP_S
                self._due = self._next_turn() if stalled else self._due + self._scan_s / self.speed
                self._scan()
            now = self._loop.time()

    def _end_step(self) -> None:
        done, self._step_scans = self._steps.popleft()[1], 0
        self._due = self._next_turn()
        self._stepped()
        if not done.done():
            done.set_result(None)
