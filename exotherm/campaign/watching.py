"""Detection and diagnosis are scored on runs with no policy, so that every method sees the same data."""

from contextlib import closing
from typing import Any

import numpy as np

from exotherm.campaign.models.diagnoser import ModelDiagnoser
from exotherm.campaign.tasks import Result, Task
from exotherm.offline.protected import advance
from supervisor.core import Observer
from supervisor.perception.diagnosis import NO_FAULT
from supervisor.perception.followed import followed
from supervisor.perception.residuals import Balances
from twin.compiled import Array
from twin.config.scenario import draw
from twin.simulation.simulation import Simulation

WINDOW_S = 300
# A window ends at each of these after the onset, or at the trip if that comes first. A slower plant's are longer.
WINDOW_ENDS_S = (60, 120, 180, 240, 300)


def watch(task: Task) -> Result:
    """Alarms, and the diagnosis and the baselines' features for each window."""
    return _watch(task, Observer(task.believed or task.plant, task.detector))


def features_only(task: Task) -> Result:
    return _watch(task, None)


def ask_model(task: Task) -> Result:
    assert task.model is not None
    with closing(ModelDiagnoser(task.believed or task.plant, task.detector, task.model)) as diagnoser:
        return _watch(task, None, diagnoser) | {"model": diagnoser.tally()}


def _watch(task: Task, observer: Observer | None, diagnoser: ModelDiagnoser | None = None) -> Result:
    simulation, scenario = Simulation(task.plant, task.scenario), task.scenario
    faults, seconds = simulation.faults(), scenario.seconds
    believed = task.believed or task.plant
    instruments, pace = followed(believed).instruments, max(round(followed(believed).pace), 1)
    loops = (each.name for each in instruments if each.name in believed.flowsheet.loops)
    tags, window_s = [*(each.tag for each in instruments), *(f"{name}.OP" for name in loops)], WINDOW_S * pace
    onsets = [entry.start * task.plant.scan_s for entry in faults]
    onset_s = min(onsets) if faults else scenario.duration_min * draw(scenario.seed, "window", 7.5, 15)
    ends = {int(onset_s) + after * pace for after in WINDOW_ENDS_S}
    balances, signals, residuals, alarms, windows = None, [], [], [], []
    for second in range(1, seconds + 1):
        advance(simulation, 1)
        measurements, tripped = simulation.measurements(), bool(simulation.state.tripped)
        balances = balances or Balances(believed, measurements)
        signals.append([measurements[tag] for tag in tags])
        residuals.append(balances.update(measurements.scans))
        perception = observer.observe(measurements) if observer else None
        if perception and perception.alarm and not tripped:
            alarms.append(second)
        if second in ends or (tripped and onset_s < second < max(ends)):
            begun = {
                f"{entry.fault.target} {entry.fault.kind}"
                for entry in faults
                if entry.active(simulation.scans - believed.scans_per_second)
            }
            window: dict[str, Any] = {
                "truth": " + ".join(sorted(begun)) or NO_FAULT,
                "raw": _features(np.array(signals[-window_s:])),
                "residual": _features(np.array(residuals[-window_s:])),
            }
            if perception:
                likely = sorted(finding.label for finding in perception.diagnosis.findings if finding.probability > 0.5)
                window["diagnosis"] = " + ".join(likely) if len(begun) > 1 and likely else perception.diagnosis.label
            if diagnoser:
                window |= diagnoser(tags, np.array(signals[-window_s:]), np.array(residuals[-window_s:]))
            windows.append(window)
        found = faults and alarms and alarms[-1] > onset_s
        if tripped or (second >= max(ends) and (found or observer is None)):
            break
    return {"onset_s": onset_s if faults else None, "seconds": second, "alarms": alarms, "windows": windows}


def _features(window: Array) -> list[float]:
    """Each signal's mean, deviation, trend, mean step and share of unchanged samples, overall and recently."""
    window = np.nan_to_num(np.concatenate((window[:1], window)))
    recent, steps = window[-65:], np.abs(np.diff(window, axis=0))
    parts = (
        window.mean(axis=0),
        window.std(axis=0),
        window[-10:].mean(axis=0),
        recent.std(axis=0),
        window[-10:].mean(axis=0) - window[:60].mean(axis=0),
        recent[-20:].mean(axis=0) - recent[:20].mean(axis=0),
        steps[-10:].mean(axis=0),
        steps[-60:].mean(axis=0),
        (steps[-60:] == 0).mean(axis=0),
    )
    return [float(f"{value:.6g}") for value in np.concatenate(parts)]
