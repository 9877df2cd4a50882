"""A replay as one page: the supervisor's timeline over the log's trends."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from exotherm.replay.report import summary
from exotherm.replay.runner import Replay
from twin.tags.alarms import AlarmKind

_MEASURED, _WANTED, _ALARM, _FINDING, _ADVICE = "#2b6cb0", "#2f855a", "#c53030", "#b7791f", "#6b46c1"
_MOST_PANELS, _MOST_LANES = 10, 12


def _shown(replay: Replay) -> list[str]:
    """The main temperature, then what was found or alarmed or advised on, then the other instruments."""
    sheet = replay.plant.flowsheet
    names = [sheet.thermometer.tag] if sheet.thermometer else []
    names += [f"{each.first.target}.PV" for each in replay.findings] + [each.alarm.tag for each in replay.alarms]
    names += [tag.replace(".SP", ".PV") for advice in replay.advice for tag in advice.setpoints]
    names += [each.tag for each in sheet.instruments.values()]
    return [name for name in dict.fromkeys(names) if name in replay.log.series and name != "SIS.Tripped"][:_MOST_PANELS]


def _lanes(replay: Replay) -> dict[str, tuple[str, list[tuple[float, float]]]]:
    """Each row of the timeline, with its colour and its spans in seconds."""
    lanes: dict[str, tuple[str, list[tuple[float, float]]]] = {}
    for each in replay.findings:
        span = each.time_s, replay.log.duration_s if each.until_s is None else each.until_s
        lanes.setdefault(each.first.label, (_FINDING, []))[1].append(span)
    lanes = dict(list(lanes.items())[: _MOST_LANES // 2])
    lanes["advice"] = _ADVICE, [(each.time_s, each.time_s) for each in replay.advice]
    for raised in replay.alarms:
        lanes.setdefault(f"alarm {raised.alarm.name}", (_ALARM, []))[1].append((raised.time_s, raised.time_s))
    return dict(list(lanes.items())[:_MOST_LANES])


def _trend(panel: Axes, replay: Replay, name: str, per_s: float) -> None:
    tag, series = replay.plant.table.tags[name], replay.log.series
    setpoint = f"{tag.module}.SP" if name.endswith(".PV") else ""
    for each, colour, style in ((name, _MEASURED, "-"), (setpoint, _WANTED, "--")):
        if each in series:
            times_s, values = series[each].times_s, series[each].values
            times_s, values = np.append(times_s, replay.log.duration_s), np.append(values, values[-1])
            panel.plot(times_s * per_s, values, style, color=colour, linewidth=1, drawstyle="steps-post", label=each)
    if advised := [(x.time_s * per_s, x.setpoints[setpoint]) for x in replay.advice if setpoint in x.setpoints]:
        panel.plot(*zip(*advised, strict=True), "v", color=_ADVICE, label="advised")
    raised = {each.alarm.name for each in replay.alarms}
    for alarm in replay.plant.table.alarms.values():
        if alarm.tag == name and not alarm.reference and (alarm.name in raised or alarm.kind == AlarmKind.HIGH):
            for limit in filter(math.isfinite, (alarm.low, alarm.high)):
                panel.axhline(limit, color=_ALARM, linewidth=0.8, linestyle=":", label=alarm.name)
    panel.set_ylabel(textwrap.fill(f"{tag.description}, {tag.unit}", 18, max_lines=3), parse_math=False)
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.legend(loc="upper left", bbox_to_anchor=(1.005, 1), frameon=False, fontsize=9)


def plot(replay: Replay) -> Figure:
    names, lanes, duration_s = _shown(replay), _lanes(replay), replay.log.duration_s
    unit, per_s = ("h", 1 / 3600) if duration_s > 6 * 3600 else ("min", 1 / 60)
    heights = (0.2 * len(lanes) + 0.2, 0.7, 1.6, *[1] * (len(names) - 1))
    inches = 1.4 * sum(heights) + 1.1
    figure = Figure(figsize=(12, inches), dpi=110)
    margins = {"left": 0.16, "right": 0.86, "top": 1 - 0.5 / inches, "bottom": 0.6 / inches, "hspace": 0.12}
    timeline, risk, *trends = panels = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, gridspec_kw=margins
    )
    for row, (colour, spans) in enumerate(lanes.values()):
        starts, ends = np.array(spans).reshape(-1, 2).T * per_s
        timeline.hlines([row] * len(spans), starts, ends, color=colour, linewidth=5, alpha=0.5)
        timeline.plot(starts, [row] * len(spans), "o", color=colour, markersize=5)
    timeline.set(yticks=range(len(lanes)), yticklabels=list(lanes), ylim=(len(lanes) - 0.4, -0.6))
    times_s, risks = np.array(replay.risks).T
    risk.plot(times_s * per_s, 100 * risks, color=_ADVICE, linewidth=1, drawstyle="steps-post")
    risk.set(ylabel="Trip risk, %", ylim=(-5, 105))
    for panel, name in zip(trends, names, strict=True):
        _trend(panel, replay, name, per_s)
    for panel in panels:
        panel.grid(alpha=0.25)
        for events, colour in ((replay.findings, _FINDING), (replay.advice, _ADVICE), (replay.alarms, _ALARM)):
            for first in events[:1]:
                panel.axvline(first.time_s * per_s, color=colour, linewidth=0.8, alpha=0.6)
    panels[-1].set(xlabel=f"Time from the log's start, {unit}", xlim=(0, max(duration_s, 1) * per_s))
    figure.suptitle(f"{replay.log.name}: {summary(replay)}", y=1 - 0.15 / inches, parse_math=False)
    return figure
