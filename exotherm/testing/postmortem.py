"""What a failing test says about the plant: its last alarms, and a page of trends."""

from pathlib import Path

from matplotlib.figure import Figure

from exotherm.testing.trial import Trend, Trial
from twin.client import Event
from twin.errors import UserError

LAST_EVENTS = 12
_FACTS = ("SIS.FirstOut", "Truth.Faults", "Force.List", "Controller.Status")
_PANELS = {
    "Reactor, K": ("TIC101.PV", "TIC101.SP", "Truth.T"),
    "Jacket, K": ("TIC102.PV", "TI103.PV"),
    "Valves, %": ("TIC102.OP", "FIC101.OP"),
    "Flows, L/min": ("FI102.PV", "FIC101.SP", "FIC101.PV"),
}
_SHADES = {"SIS.Tripped": "#c53030", "Controller.Active": "#2b6cb0"}


def postmortem(trial: Trial, plot: Path, title: str) -> str:
    """It never raises: the test's own failure is what matters."""
    lines: list[str] = []
    try:
        trends = trial.rig.run(_gather(trial, lines))
        plot.parent.mkdir(parents=True, exist_ok=True)
        _draw(trends, title, trial.rig.settings.plant.trip.temperature_k).savefig(plot)
        lines.append(f"Trends: {plot}")
    except (UserError, OSError) as error:
        lines.append(f"No trends: {error}")
    return "\n".join([*lines, *trial.rig.warnings])


async def _gather(trial: Trial, lines: list[str]) -> dict[str, Trend]:
    await trial.write("Sim.Speed", 0)
    lines.append(f"At {await trial.read('Sim.Time'):g} s of plant time")
    lines += [f"{name}: {text}" for name in _FACTS if (text := await trial.read(name))]
    events = [event for event in await trial.rig.client.event_history(trial.began) if _matters(event)]
    lines += ["Last alarms and events:" if events else "No alarms.", *map(_line, events[-LAST_EVENTS:])]
    return {name: await trial.trend(name) for names in (*_PANELS.values(), _SHADES) for name in names}


def _matters(event: Event) -> bool:
    return event.kind == "alarm" or not event.accepted or (event.kind == "message" and event.source != "Sim")


def _line(event: Event) -> str:
    text = event.message
    if event.kind == "alarm":
        text = f"{event.alarm}: {event.message}" if event.active else f"{event.alarm} cleared"
    return f"  {event.plant_time_s or 0:7.1f} s  {text}"


def _draw(trends: dict[str, Trend], title: str, trip_k: float) -> Figure:
    figure = Figure(figsize=(11, 8), dpi=100)
    margins = {"left": 0.07, "right": 0.83, "top": 0.94, "bottom": 0.07, "hspace": 0.1}
    panels = figure.subplots(len(_PANELS), sharex=True, height_ratios=(2, 1, 1, 1), gridspec_kw=margins)
    panels[0].axhline(trip_k, color=_SHADES["SIS.Tripped"], linewidth=1, label="trip limit")
    for panel, (label, names) in zip(panels, _PANELS.items(), strict=True):
        for name in names:
            panel.plot(*trends[name], "--" if name.endswith(".SP") else "-", linewidth=1.1, label=name)
        for name, colour in _SHADES.items():
            time_s, flag = trends[name]
            if (flag > 0).any():
                style = {"color": colour, "alpha": 0.07, "linewidth": 0, "label": name if panel is panels[0] else None}
                panel.fill_between(time_s, 0, 1, where=flag > 0, transform=panel.get_xaxis_transform(), **style)
        panel.set_ylabel(label)
        panel.ticklabel_format(axis="y", useOffset=False)
        panel.grid(alpha=0.25)
        panel.legend(loc="upper left", bbox_to_anchor=(1.005, 1), frameon=False, fontsize=9)
    panels[-1].set_xlabel("Plant time, s")
    figure.suptitle(title, parse_math=False)
    return figure
