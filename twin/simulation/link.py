"""What a slow, late or report-by-change connection makes of the measurements on their way to the supervisor."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from twin.compiled import Array
from twin.config.scenario import LinkSettings
from twin.tags.declarations import Kind, Tag

_SETTINGS = (".SP", ".TARGET", ".KC", ".TI", ".TD", ".TF", "Sim.Time")


class Link:
    """It acts on the signals that move by themselves. Settings, flags and the time arrive at once."""

    def __init__(self, settings: LinkSettings, tags: Sequence[Tag], scan_s: float) -> None:
        self._columns = [
            c for c, tag in enumerate(tags) if tag.kind == Kind.ANALOG and not tag.name.endswith(_SETTINGS)
        ]
        self._deadbands = (
            np.array([tags[c].high - tags[c].low for c in self._columns]) * settings.deadband_percent / 100
        )
        self._period = max(round(settings.period_s / scan_s), 1)
        self._on_the_way: deque[Array] = deque(maxlen=round(settings.delay_s / scan_s) + 1)
        self._scan, self._received = -1, np.empty(0)

    def __call__(self, scans: Array, last_scan: int) -> Array:
        """Each value holds until the next one arrives. `last_scan` is the number of the newest row."""
        if last_scan == self._scan:
            return self._received
        if last_scan != self._scan + len(scans):
            self._on_the_way.clear()
        for number, row in enumerate(scans, last_scan - len(scans) + 1):
            sample = row[self._columns]
            sent = self._on_the_way[-1] if self._on_the_way else sample
            if number % self._period == 0:
                sent = np.where(np.abs(sample - sent) <= self._deadbands, sent, sample)
            self._on_the_way.append(sent)
            row[self._columns] = self._on_the_way[0]
        self._scan, self._received = last_scan, scans
        return scans
