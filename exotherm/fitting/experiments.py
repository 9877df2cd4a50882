"""Says why an unknown was not identified, and which experiment would do it.

Each setpoint that may be moved is stepped in simulation, with every instrument logged. The information that such a log
would hold is added to what is known, and the experiment that narrows the interval most is the advice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from exotherm.fitting.estimation import BROKEN, Estimation, linearised
from exotherm.fitting.result import IDENTIFIED, Estimate
from exotherm.fitting.stretch import Stretch
from exotherm.logs.log import Log, Series
from twin.compiled import Array
from twin.description.plant import Plant

_SAMPLES = 600
_LONGEST_S = 4 * 3600.0
_CONFOUNDED = 0.6
# How far a setpoint is stepped, as a share of the way to each of its limits. The gentlest that is enough is advised.
_REACHES = (0.25, 0.75)


def advise(estimation: Estimation, covariance: Array, estimates: Sequence[Estimate]) -> None:
    places = {each.name: place for place, each in enumerate(estimation.unknowns[: estimation.shared])}
    open_ones = [each for each in estimates if not each.identified]
    outcomes = (
        list(_outcomes(estimation, covariance))
        if any(x.unknown.kind != "noise" and not x.is_absent for x in open_ones)
        else []
    )
    for each in open_ones:
        if each.unknown.kind == "noise":
            each.advice = "Log this instrument for some minutes, at its full rate and with no deadband."
            continue
        if each.is_absent:
            each.advice = (
                "These logs show no sign of it, so it stays 0. Larger and sharper steps would bound it closer."
            )
            continue
        place = places[each.unknown.name]
        enough = [outcome for outcome in outcomes if outcome[2][place] <= IDENTIFIED]
        why = _cause(estimation, covariance, place, each)
        if each.is_suspect:
            each.advice = f"{why} Measure it by itself, give that value no uncertainty, and see what no longer fits."
        elif enough:
            _, words, spreads = min(enough, key=lambda outcome: (outcome[0], outcome[2][place]))
            low, high = replace(each, spread=spreads[place]).interval
            each.advice = (
                f"{why} {words} That should narrow it to about ±{(high - low) / 2:.2g} {each.unknown.unit}".strip()
                + "."
            )
        else:
            each.advice = (
                f"{why} No step of one setpoint would be enough: measure it by itself, as in a laboratory test."
            )


def _cause(estimation: Estimation, covariance: Array, place: int, estimate: Estimate) -> str:
    if estimate.is_suspect:
        return "It ran to its limit, or far past its uncertainty."
    if not any(estimate.unknown.field in each.index for each in estimation.stretches):
        return "None of the compared tags depends on it."
    spreads = np.sqrt(np.diag(covariance))
    links = abs(covariance[place] / spreads[place] / spreads)
    others = [estimation.unknowns[x] for x in np.argsort(-links) if x != place and links[x] > _CONFOUNDED]
    if names := list(dict.fromkeys("the starting state" if x.kind == "start" else x.name for x in others)):
        return f"These logs cannot tell its effect from that of {' and '.join(names[:2])}."
    return "Its effect in these logs is too small beside the residuals."


def _outcomes(estimation: Estimation, covariance: Array) -> Iterator[tuple[float, str, Array]]:
    """For each experiment that stays clear of the trip: its reach, its words, and the spreads that it would leave."""
    first, count = estimation.stretches[0], estimation.shared
    plant, shared = first.plant, estimation.departures[:count]
    known = np.linalg.inv(covariance[:count, :count])
    duration_s = min(max(each.times_s[-1] - each.times_s[0] for each in estimation.stretches), _LONGEST_S)
    times = np.linspace(0, duration_s, min(_SAMPLES, round(duration_s / plant.scan_s)) + 1)
    for reach, words, log in _experiments(plant, times):
        stretch = Stretch(plant, first.shared, log, 0.0, duration_s)
        stretch.begin(shared)
        residuals, slopes = linearised(stretch, np.r_[shared, np.zeros(len(stretch.own))])
        if not _is_safe(stretch, residuals):
            continue
        # A tag that was fitted has as much error in each minute as it had there.
        denser = first.bin_s / stretch.bin_s
        variances = [
            max(estimation.variances.get(tag, 0) * denser, noise**2 * min(denser, 1))
            for tag, noise in zip(stretch.tags, stretch.noise, strict=True)
        ]
        jacobian = (slopes / np.sqrt(variances)[:, None]).reshape(-1, slopes.shape[2])
        information = jacobian.T @ jacobian + np.diag(np.arange(slopes.shape[2]) >= count)
        information[:count, :count] += known
        yield reach, words, np.sqrt(abs(np.diag(np.linalg.inv(information))))


def _experiments(plant: Plant, times: Array) -> Iterator[tuple[float, str, Log]]:
    sheet, quarters = plant.flowsheet, times[-1] * np.array([0, 0.1, 0.4, 0.7])
    held = {f"{x.name}.SP": x.setpoint for x in sheet.loops.values() if not (x.master or x.is_hand_station)}
    series = {tag: Series(times[:1], np.array([value])) for tag, value in held.items()}
    for each in sheet.instruments.values():
        sampled = times[:: max(round(each.period_s / times[1]), 1)]
        # Only the times matter, but an analyser's result counts only if it is new.
        series[each.tag] = Series(sampled, plant.design[each.tag] + 1e-9 * np.arange(len(sampled)))
    for reach in _REACHES:
        for movable in (each for each in plant.table.movables.values() if each.tag in held):
            now, unit = held[movable.tag], plant.table.tags[movable.tag].unit
            low, high = (float(f"{now + reach * (end - now):.4g}") for end in (movable.low, movable.high))
            words = (
                f"Log every instrument for {times[-1] / 60:.0f} min while {movable.tag} steps from {now:g} to {low:g}, "
                f"to {high:g} and back to {now:g} {unit}."
            )
            steps = Series(quarters, np.array([now, low, high, now]))
            yield reach, words, Log("experiment", None, series | {movable.tag: steps}, [])


def _is_safe(stretch: Stretch, residuals: Array) -> bool:
    sheet = stretch.plant.flowsheet
    if abs(residuals).max() >= BROKEN:
        return False
    if not (gauge := sheet.thermometer) or sheet.trip_temperature_k is None:
        return True
    hottest = stretch.plant.design[gauge.tag] - residuals[:, stretch.tags.index(gauge.tag)].min()
    return bool(hottest < gauge.measure.from_si(sheet.trip_temperature_k))
