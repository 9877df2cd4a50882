"""What a failing test says about the plant: its last alarms, and a page of trends."""

from pathlib import Path

from matplotlib.figure import Figure

from exotherm.testing.trial import Trend, Trial
from twin.client import Event
from twin.errors import UserError
from twin.tags.hil import is_input
from twin.tags.table import TagTable

LAST_EVENTS = 12
MOST_INSTRUMENTS = 4
_FACTS = ("SIS.FirstOut", "Truth.Faults", "Force.List", "Controller.Status")
_SHADES = {"SIS.Tripped": "#c53030", "Controller.Active": "#2b6cb0"}

Panels = dict[str, list[str]]


def postmortem(trial: Trial, plot: Path, title: str) -> str:
    """It never raises: the test's own failure is what matters."""
    lines: list[str] = []
    try:
        panels = _panels(trial.rig.client.table)
        trends = trial.rig.run(_gather(trial, panels, lines))
        plot.parent.mkdir(parents=True, exist_ok=True)
        _draw(trends, panels, title).savefig(plot)
        lines.append(f"Trends: {plot}")
    except (UserError, OSError) as error:
        lines.append(f"No trends: {error}")
    return "\n".join([*lines, *trial.rig.warnings])


def _panels(table: TagTable) -> Panels:
    """The true temperature, the first instruments with those of loops before the others, and the valves."""
    inputs = [tag for tag in table.tags.values() if is_input(tag)]
    panels = {"True temperature, K": ["Truth.T"]}
    for tag in sorted(inputs, key=lambda tag: f"{tag.module}.SP" not in table.tags)[:MOST_INSTRUMENTS]:
        panels[f"{tag.module}, {tag.unit}"] = [name for name in (tag.name, f"{tag.module}.SP") if name in table.tags]
    return panels | ({"Valves, %": list(table.valves.values())} if table.valves else {})


async def _gather(trial: Trial, panels: Panels, lines: list[str]) -> dict[str, Trend]:
    await trial.write("Sim.Speed", 0)
    lines.append(f"At {await trial.read('Sim.Time'):g} s of plant time")
    lines += [f"{name}: {text}" for name in _FACTS if (text := await trial.read(name))]
    events = [event for event in await trial.rig.client.event_history(trial.began) if _matters(event)]
    lines += ["Last alarms and events:" if events else "No alarms.", *map(_line, events[-LAST_EVENTS:])]
    margin = trial.rig.client.table.tags.keys() & {"Truth.Margin"}
    return {name: await trial.trend(name) for names in (*panels.values(), _SHADES, margin) for name in names}


def _matters(event: Event) -> bool:
    return event.kind == "alarm" or not event.accepted or (event.kind == "message" and event.source != "Sim")


def _line(event: Event) -> str:
    text = event.message
    if event.kind == "alarm":
        text = f"{event.alarm}: {event.message}" if event.active else f"{event.alarm} cleared"
    return f"  {event.plant_time_s or 0:7.1f} s  {text}"


def _draw(trends: dict[str, Trend], contents: Panels, title: str) -> Figure:
    figure = Figure(figsize=(11, 9), dpi=100)
    margins = {"left": 0.07, "right": 0.83, "top": 0.94, "bottom": 0.07, "hspace": 0.1}
    panels = figure.subplots(len(contents), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    if "Truth.Margin" in trends:
        trip_k = trends["Truth.T"].values[-1] + trends["Truth.Margin"].values[-1]
        panels[0].axhline(trip_k, color=_SHADES["SIS.Tripped"], linewidth=1, label="trip limit")
    for panel, (label, names) in zip(panels, contents.items(), strict=True):
        for name in names:
            panel.plot(*trends[name], "--" if name.endswith(".SP") else "-", linewidth=1.1, label=name)
        for name, colour in _SHADES.items():
            time_s, flag = trends[name]
            if (flag > 0).any():
                style = {"color": colour, "alpha": 0.07, "linewidth": 0, "label": name if panel is panels[0] else None}
                panel.fill_between(time_s, 0, 1, where=flag > 0, transform=panel.get_xaxis_transform(), **style)
        panel.set_ylabel(label, parse_math=False)
        panel.ticklabel_format(axis="y", useOffset=False)
        panel.grid(alpha=0.25)
        panel.legend(loc="upper left", bbox_to_anchor=(1.005, 1), frameon=False, fontsize=9)
    panels[-1].set_xlabel("Plant time, s")
    figure.suptitle(title, parse_math=False)
    return figure
