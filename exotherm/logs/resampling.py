"""Finds the real samples of a tag that an export has filled in between, by repeating or by interpolating them.

Taken as samples, the filled rows would show a fit less noise and longer lags than the plant has, and narrow intervals.
"""

import numpy as np

from exotherm.logs.cells import Flags
from exotherm.logs.log import Array

_LONGEST_STRIDE, _FEWEST_SAMPLES, _ROWS_SEARCHED = 120, 20, 5000
_SHARE = 0.9  # of all the steps or bends, that must fall on the real samples


def _falls_on(sizes: Array, stride: int) -> int | None:
    """The place in each stride that has nearly all of `sizes`, in most strides."""
    table = np.nan_to_num(sizes[: len(sizes) // stride * stride]).reshape(-1, stride)
    place = int(table.sum(axis=0).argmax())
    there = table[:, place]
    return place if there.sum() > _SHARE * table.sum() and np.median(there) > 0.1 * there.mean() else None


def real_rows(values: Array) -> tuple[int, Flags] | None:
    """If the values step or bend only at every so many rows: that stride, and the rows that say something."""
    for order in (1, 2):
        first = abs(np.diff(values[:_ROWS_SEARCHED], order))
        strides = range(min(_LONGEST_STRIDE, len(first) // _FEWEST_SAMPLES), 1, -1)
        if not (stride := next((stride for stride in strides if _falls_on(first, stride) is not None), 0)):
            continue
        if (place := _falls_on(sizes := abs(np.diff(values, order)), stride)) is not None:
            # Any other row that changes stays, as a peak or a Bad value would. An interpolated one bends by rounding.
            real, rounding = np.zeros(len(values), dtype=bool), (order - 1) * np.nanmean(sizes[place::stride])
            real[1 : len(sizes) + 1] = ~(sizes <= rounding)
            real[(place + 1) % stride :: stride] = True
            return stride, real
    return None
