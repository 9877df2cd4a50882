"""Notices a source that refreshes all of its tags together every few seconds, and repeats them in between.

A repeated row says nothing new, and taken as a sample it shows a plant that stands still and then jumps. Without those
rows, the estimator bridges the time between snapshots as it does any gap.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from supervisor.perception.followed import followed
from twin.description.plant import Plant
from twin.measurements import Measurements

_LEAST_PERIOD_S = 1.9
_OVERDUE = 1.5  # periods, after which a repeated row counts again: the source may have frozen


class Snapshots:
    """`first` is set for the one call in which it turns out that all rows before that snapshot were repeats."""

    def __init__(self, plant: Plant, start: Measurements) -> None:
        def columns(tags: Iterable[str]) -> list[int]:
            return [start.columns[tag] for tag in tags if tag in start.columns]

        self._time = start.columns["Sim.Time"]
        self._instruments = columns(each.tag for each in followed(plant).instruments if not each.period_s)
        # Any other setting that changes is news, but a slave's setpoint moves by itself.
        self._restless = columns(["Sim.Time", *(f"{x.name}.SP" for x in plant.flowsheet.loops.values() if x.master)])
        self._last = self._snapshot = start.scans[0]
        self._changed_s, self._period_s = float(self._last[self._time]), 0.0
        self._changes = 0  # the rows so far in which an instrument moved
        self.first: Measurements | None = None

    def news(self, measurements: Measurements) -> Measurements | None:
        """The measurements without their repeated rows, if any are left."""
        rows, before, self.first = measurements.scans, self._last, None
        self._last = rows[-1]
        earlier = np.vstack((before, rows[:-1]))
        differs = (rows != earlier) & ((rows == rows) | (earlier == earlier))
        moved = differs[:, self._instruments].sum(axis=1).tolist()
        differs[:, self._restless] = False
        kept = differs.any(axis=1)
        for row, time_s in enumerate(rows[:, self._time].tolist()):
            if moved[row]:
                still_s, self._changed_s = time_s - self._changed_s, time_s
                together = still_s >= _LEAST_PERIOD_S and 2 * moved[row] >= len(self._instruments)
                self._period_s, self._snapshot = still_s * together, rows[row]
                self._changes += 1
                # After repeats, the first one would pass for an upset, and only the next row will show what it is.
                follows_repeats = time_s - earlier[row, self._time] < still_s / 1.5
                kept[row] = not (together and follows_repeats and self._changes == 1 and row == len(rows) - 1)
            elif not kept[row] and time_s - self._changed_s >= _OVERDUE * self._period_s:
                kept[row] = True
            elif not kept[row] and self._changes == 1:
                self.first, self._changes = replace(measurements, scans=self._snapshot[None]), 2
        return measurements if kept.all() else replace(measurements, scans=rows[kept]) if kept.any() else None
