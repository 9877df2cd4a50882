"""A run as one page of trends."""

from matplotlib.figure import Figure

from exotherm.offline.runner import Run

_TRUE, _MEASURED, _WANTED, _DANGER, _FAULT = "#1f2933", "#7fb2dd", "#2f855a", "#c53030", "#b7791f"
_PANELS = {
    "Reactor, K": (("TIC101.PV", _MEASURED), ("TIC101.SP", _WANTED), ("Truth.T", _TRUE)),
    "Jacket, K": (("TIC102.PV", _MEASURED), ("TIC102.SP", _WANTED), ("Truth.Tj", _TRUE)),
    "Flows, L/min": (("FI102.PV", _MEASURED), ("FIC101.PV", _TRUE), ("FIC101.SP", _WANTED)),
    "Production, mol/min": (("R101.Production", _MEASURED), ("Truth.Production", _TRUE)),
}
_TRAIN_PANELS = {
    "Preheated feed, K": (("TIC201.PV", _MEASURED), ("TIC201.SP", _WANTED), ("Truth.Preheated", _TRUE)),
    "Distillate, % B": (("AIC301.PV", _MEASURED), ("AIC301.SP", _WANTED), ("Truth.Purity", _TRUE)),
    "Bottoms, % B": (("AIC302.PV", _MEASURED), ("AIC302.SP", _WANTED), ("Truth.Bottoms", _TRUE)),
    "On spec, mol/min": (("C301.OnSpec", _MEASURED), ("Truth.OnSpec", _TRUE)),
    "Heat bought, kW": (("C301.Energy", _MEASURED), ("Truth.Energy", _TRUE)),
}
_MOST_LABELLED_FAULTS = 6


def plot(run: Run, title: str) -> Figure:
    simulation, state = run.simulation, run.simulation.state
    minutes = run.column("Sim.Time") / 60
    shown = _PANELS | (_TRAIN_PANELS if simulation.plant.train else {})
    heights = (2, *[1] * (len(shown) - 1))
    figure = Figure(figsize=(11, 1.6 * sum(heights)), dpi=110)
    # Fixed margins: a layout engine would draw everything twice.
    margins = {"left": 0.07, "right": 0.84, "top": 0.94, "bottom": 0.07, "hspace": 0.1}
    panels = figure.subplots(len(shown), sharex=True, height_ratios=heights, gridspec_kw=margins)
    faults = [entry.fault for entry in simulation.faults() if entry.fault.at_min <= minutes[-1]]
    onsets = sorted({fault.at_min for fault in faults})
    panels[0].axhline(simulation.plant.trip.temperature_k, color=_DANGER, linewidth=1, label="trip limit")
    for panel, (label, lines) in zip(panels, shown.items(), strict=True):
        for tag, colour in lines:
            style = "--" if colour == _WANTED else "-"
            panel.plot(minutes, run.column(tag), style, color=colour, linewidth=1.1, label=tag)
        panel.vlines(onsets, 0, 1, transform=panel.get_xaxis_transform(), color=_FAULT, linewidth=1, linestyle=":")
        if state.tripped:
            panel.axvspan(state.trip_time_s / 60, minutes[-1], color=_DANGER, alpha=0.06, linewidth=0)
        panel.set_ylabel(label)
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
