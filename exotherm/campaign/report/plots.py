"""The report's plots, as images that go inside the page."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from exotherm.campaign.scoring import TRACE_STEP_S
from exotherm.pages import embed, plain
from twin.description.plant import Plant

_COLOURS = {"none": "#999999", "max-cool": "#56b4e9", "park": "#cc79a7", "rule-table": "#e69f00"}
_COLOURS |= {"planner": "#0050a0", "oracle": "#009e73"}
_MOST_TRACES = 12


def _colour(policy: str, position: int) -> str:
    return _COLOURS.get(policy, f"C{3 + position}")


def production(summary: Mapping[str, Any]) -> str:
    policies = summary["policies"]
    conditions = list(next(iter(policies.values()))["conditions"])
    figure = Figure(figsize=(10, 1.2 + len(conditions) * (0.2 + 0.07 * len(policies))), layout="constrained")
    made, safe = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for position, (policy, scores) in enumerate(policies.items()):
        rows = np.arange(len(conditions)) + 0.7 * (position + 0.5) / len(policies) - 0.35
        for axes, name in ((made, "production"), (safe, "safe")):
            figures = [scores["conditions"][condition][name] for condition in conditions]
            values = np.array([math.nan if each["value"] is None else each["value"] for each in figures])
            ends = np.array([(each.get("low", math.nan), each.get("high", math.nan)) for each in figures]).T
            spread = np.abs(np.clip(ends, 0, 1) - values)
            axes.errorbar(
                values, rows, xerr=spread, fmt="o", ms=4, lw=1, c=_colour(policy, position), label=plain(policy)
            )
    for axes, title in ((made, "Production, against the fault-free run"), (safe, "Share of runs with no trip")):
        axes.set(title=title, xlim=(-0.03, 1.03))
        for row in range(0, len(conditions), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    made.set(yticks=range(len(conditions)), yticklabels=map(plain, conditions), ylim=(len(conditions) - 0.5, -0.5))
    figure.legend(*made.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return embed(figure)


def traces(by_condition: Mapping[str, Mapping[str, Any]], plant: Plant) -> str:
    """The conditions in which the policies differ most come first."""

    def spread(condition: str) -> float:
        return float(np.ptp([np.mean(trace["Truth.Production"]) for trace in by_condition[condition].values()]))

    shown = sorted(by_condition, key=spread, reverse=True)[:_MOST_TRACES]
    figure = Figure(figsize=(10, 0.7 + 1.6 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 2, squeeze=False)
    for (hot, made), condition in zip(grid, shown, strict=True):
        for position, (policy, trace) in enumerate(by_condition[condition].items()):
            minutes = np.arange(len(trace["Truth.T"])) * TRACE_STEP_S / 60
            style = {"c": _colour(policy, position), "lw": 1.6 if policy == "planner" else 1, "label": plain(policy)}
            hot.plot(minutes, trace["Truth.T"], **style)
            made.plot(minutes, trace["Truth.Production"], **style)
        if (trip_k := plant.flowsheet.trip_temperature_k) is not None:
            hot.axhline(trip_k, c="#d55e00", ls=":", lw=1)
        hot.set_ylabel("True T, K")
        made.set_ylabel(plain(f"{plant.flowsheet.product_name}, {plant.table.tags['Truth.Production'].unit}"))
        hot.set_title(plain(condition), loc="left", fontsize=10)
    for axes in grid[-1]:
        axes.set_xlabel("Plant minutes")
    figure.legend(*grid[0, 1].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    return embed(figure)
