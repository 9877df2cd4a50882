"""The fit as one HTML page that needs no other file."""

import numpy as np
from matplotlib.figure import Figure

from exotherm.fitting.result import Comparison, Fit
from exotherm.pages import embed, plain, render

_MOST_POINTS = 4000


def page(fit: Fit) -> str:
    units = {tag: fit.plant.table.tags[tag].unit for log in fit.logs for tag in log.traces}
    return render(__package__, {"number": _number}, fit=fit, units=units, plot=lambda log: _plot(log, units))


def _number(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if np.isfinite(value) else "diverged"


def _plot(log: Comparison, units: dict[str, str]) -> str:
    rows, end_s = len(log.traces), max(trace.times_s[-1] for trace in log.traces.values())
    per, name = (3600, "Hours") if end_s > 4 * 3600 else (60, "Minutes")
    figure = Figure(figsize=(10, height := 0.8 + 1.5 * rows))
    spacing = {"left": 0.08, "right": 0.99, "top": 1 - 0.35 / height, "bottom": 0.5 / height, "hspace": 0.15}
    grid = figure.subplots(rows, 2, squeeze=False, sharex=True, width_ratios=(3, 2), gridspec_kw=spacing)
    for (both, difference), (tag, trace) in zip(grid, log.traces.items(), strict=True):
        shown = slice(None, None, -(-len(trace.times_s) // _MOST_POINTS))
        times, measured, simulated = trace.times_s[shown] / per, trace.measured[shown], trace.simulated[shown]
        dots = {"ls": "", "marker": ".", "ms": 4 if len(times) < 300 else 1, "c": "#777777"}
        both.plot(times, measured, label="Measured", **dots)
        both.plot(times, simulated, c="#0050a0", lw=1.2, label="Simulated")
        both.set_ylabel(plain(f"{tag}\n{units[tag]}"), fontsize=9)
        difference.plot(times, measured - simulated, **dots)
        difference.axhline(0, c="#0050a0", lw=1)
        for axes in (both, difference):
            axes.tick_params(labelsize=8)
            axes.ticklabel_format(useOffset=False)
    grid[0, 0].legend(loc="lower center", bbox_to_anchor=(0.5, 0.97), ncols=2, frameon=False)
    grid[0, 1].set_title("Measured less simulated", fontsize=10)
    for axes in grid[-1]:
        axes.set_xlabel(f"{name} from the log's start")
    return embed(figure)
