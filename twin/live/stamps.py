"""The time of day that the twin puts on its data."""

import time


class Stamps:
    """UTC in microseconds, strictly increasing.

    While the system clock is behind the last stamp, because it was set back, stamps advance at half speed until it has
    caught up. Standing still instead would crush that much history into one instant, and stop the journal's sealing.
    """

    def __init__(self, newest_us: int) -> None:
        self._last_us, self._taken_ns = newest_us, time.monotonic_ns()

    def __call__(self) -> int:
        wall_us, now_ns = time.time_ns() // 1000, time.monotonic_ns()
        slowed_us = self._last_us + max((now_ns - self._taken_ns) // 2000, 1)
        self._last_us, self._taken_ns = wall_us if wall_us > self._last_us else slowed_us, now_ns
        return self._last_us
