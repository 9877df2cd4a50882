"""A run as one page of trends."""

import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from matplotlib.figure import Figure

from exotherm.offline.runner import Run
from twin.compiled import Array
from twin.description.expressions import Expr
from twin.tags.overview import measured_counterpart

_TRUE, _MEASURED, _WANTED, _DANGER, _FAULT = "#1f2933", "#7fb2dd", "#2f855a", "#c53030", "#b7791f"
_MOST_LABELLED_FAULTS, _MOST_PANELS = 6, 12


class _Line(NamedTuple):
    tag: str
    colour: str
    values: Array


def _panels(run: Run) -> Iterator[tuple[str, str, list[_Line]]]:
    """Each one's title, unit and lines: the temperature, the other loops, the other watched values, and the results."""
    table, sheet = run.simulation.table, run.simulation.plant.flowsheet

    measures = {each.name: each.measure for each in sheet.calculations.values()}
    measures |= {f"{x.name}.{item}": x.measure for x in sheet.instruments.values() for item in ("PV", "SP")}

    def lines(*tags: tuple[str | None, str]) -> list[_Line]:
        """In the unit of the first."""
        known = [(name, colour) for name, colour in tags if name and name in run.tags]
        shown = measures[known[0][0]]
        in_si = {name: run.column(name) * measures[name].scale + measures[name].offset for name, _ in known}
        return [_Line(name, colour, (in_si[name] - shown.offset) / shown.scale) for name, colour in known]

    def truth_of(value: Expr) -> str | None:
        truths = (each for each in sheet.calculations.values() if each.name.startswith("Truth.") and not each.is_total)
        return next((each.name for each in truths if each.shows is value), None)

    if not (thermometer := sheet.thermometer):
        yield "Temperature", "K", lines(("Truth.T", _TRUE))
    for each in sorted(sheet.instruments.values(), key=lambda each: each is not thermometer):
        if each is thermometer or each.name in sheet.loops or any(each.measures is x.value for x in sheet.watched):
            tags = (each.tag, _MEASURED), (f"{each.name}.SP", _WANTED), (truth_of(each.measures), _TRUE)
            yield each.description, each.unit, lines(*tags)
    for name, tag in table.tags.items():
        module, _, item = name.partition(".")
        measured = (
            measured_counterpart(table, item) if name in measures and module == "Truth" and item != "Margin" else None
        )
        measured = measured if measured and measured.name in measures else None
        measured = measured if measured and measures[measured.name].dimension == measures[name].dimension else None
        if measured or name == "Truth.Production":
            yield item, (measured or tag).unit, lines((measured.name if measured else None, _MEASURED), (name, _TRUE))


def plot(run: Run, title: str) -> Figure:
    simulation, state = run.simulation, run.simulation.state
    minutes = run.column("Sim.Time") / 60
    shown = list(islice(_panels(run), _MOST_PANELS))
    heights = (2, *[1] * (len(shown) - 1))
    figure = Figure(figsize=(11, 1.6 * sum(heights)), dpi=110)
    # Fixed margins: a layout engine would draw everything twice.
    margins = {"left": 0.1, "right": 0.84, "top": 0.94, "bottom": 0.07, "hspace": 0.1}
    panels = figure.subplots(len(shown), sharex=True, height_ratios=heights, gridspec_kw=margins)
    faults = [entry.fault for entry in simulation.faults() if entry.fault.at_min <= minutes[-1]]
    onsets = sorted({fault.at_min for fault in faults})
    if (limit_k := simulation.plant.flowsheet.trip_temperature_k) is not None:
        thermometer = simulation.plant.flowsheet.thermometer
        panels[0].axhline(
            thermometer.measure.from_si(limit_k) if thermometer else limit_k,
            color=_DANGER,
            linewidth=1,
            label="trip limit",
        )
    for panel, (label, unit, lines) in zip(panels, shown, strict=True):
        for tag, colour, values in lines:
            style = "--" if colour == _WANTED else "-"
            panel.plot(minutes, values, style, color=colour, linewidth=1.1, label=tag)
        panel.vlines(onsets, 0, 1, transform=panel.get_xaxis_transform(), color=_FAULT, linewidth=1, linestyle=":")
        if state.tripped:
            panel.axvspan(state.trip_time_s / 60, minutes[-1], color=_DANGER, alpha=0.06, linewidth=0)
        panel.set_ylabel(textwrap.fill(f"{label}, {unit}", 20, max_lines=3), parse_math=False)
        panel.ticklabel_format(axis="y", useOffset=False)
        panel.grid(alpha=0.25)
        panel.legend(loc="upper left", bbox_to_anchor=(1.005, 1), frameon=False, fontsize=9)
    for row, fault in enumerate(faults[:_MOST_LABELLED_FAULTS]):
        place = (fault.at_min, 0.04 + 0.07 * row)
        panels[0].annotate(f" {fault}", place, xycoords=("data", "axes fraction"), color=_FAULT, fontsize=9)
    panels[-1].set(xlabel="Plant time, min", xlim=(0, minutes[-1]))
    outcome = f"tripped at {state.trip_time_s:.1f} s, {simulation.read('SIS.FirstOut')}" if state.tripped else "no trip"
    figure.suptitle(f"{title}: {outcome}", parse_math=False)
    return figure
