"""Finds the real samples of a tag that an export has filled in between, by repeating or by interpolating them.

Taken as samples, the filled rows would show a fit less noise and longer lags than the plant has, and narrow intervals.
"""

import numpy as np

from exotherm.logs.log import Array

_LONGEST_STRIDE, _FEWEST_SAMPLES, _ROWS_SEARCHED = 120, 20, 5000
_SHARE = 0.9  # of all the steps or bends, that must fall on the real samples


def _falls_on(sizes: Array, stride: int) -> int | None:
    """The place in each stride that has nearly all of `sizes`, in most strides."""
    table = sizes[: len(sizes) // stride * stride].reshape(-1, stride)
    sums = table.sum(axis=0)
    place = int(sums.argmax())
    return (
        place
        if sums[place] > _SHARE * sums.sum() and np.median(table[:, place]) > 0.1 * table[:, place].mean()
        else None
    )


def real_rows(values: Array) -> slice:
    """Every row, unless the values step or bend only at every so many."""
    for order in (1, 2):
        first = np.nan_to_num(abs(np.diff(values[:_ROWS_SEARCHED], order)))
        strides = range(min(_LONGEST_STRIDE, len(first) // _FEWEST_SAMPLES), 1, -1)
        stride = next((stride for stride in strides if _falls_on(first, stride) is not None), 0)
        if stride and (place := _falls_on(np.nan_to_num(abs(np.diff(values, order))), stride)) is not None:
            return slice((place + 1) % stride, None, stride)
    return slice(None)
