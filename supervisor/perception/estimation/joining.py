"""What to believe of a plant at first sight. Nothing is known of its past but what its tags show."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from supervisor.perception.estimation.events import Events
from supervisor.perception.estimation.hypotheses import OLD, Bank
from supervisor.perception.estimation.keys import OMITTED, RAMPING, STEADY, VARYING, key_of, slots_of
from supervisor.perception.estimation.model import Model
from supervisor.perception.followed import is_temperature
from supervisor.perception.learnable import unknowns
from supervisor.perception.rehearsal import batches
from twin.compiled import Array
from twin.description.flowsheet import Disturbance
from twin.simulation.model import model_of

# Prior weights, against 1 for a healthy plant.
_STANDING_FAULT = 0.005
_FOUND_RETREATED = 20.0  # multiplies that, since setpoints do not leave their targets for nothing
_HAS_OMITTED = 0.03
_MISCALIBRATED = 0.25  # against a standing fault of the process, which nobody checks for
_RIGHT_TRIM = 10.0  # a setpoint that stands a little off its target was most likely put there for a reason
_STALE_SAMPLE = 0.05
_FAR_OFF, _FAR = 0.05, 4.0  # a plant whose constants are so many times as far off as the description allows
# A standing ramp has let the plant run so far, so it is mostly slower than a new one. In shares of a new one's slope.
_SLOPES = (0.08, 0.5)
_TRIM_ERROR, _JUST_BEGUN, _MISDESCRIBED = 0.03, 0.01, 0.4  # in shares of a typical step
# In a plant near rest, an analyser's standing sample is this many times its noise from the truth.
_AGED_SAMPLE = 2.0
_LAGGING = 0.04  # how far a lag may trail the truth, in shares of a typical error
_NEAREST_BATCHES = 8
_UNPROVEN = 0.02
_ALIKE = 0.9  # the correlation of lags that one parameter describes


class Sight(NamedTuple):
    """`valves` has the openings, the positions and the devices' shares. `plc` is the mirror's state."""

    readings: Array
    noise: Array
    valves: Array
    plc: Array


def _unmeasured(model: Model, sight: Sight) -> tuple[Array, Array]:
    """The process states' mean and covariance, by what the plant does with such settings and readings."""
    plant, states = model.plant, model.part.states
    places, deviations = [plant.index[state.field] for state in states], model.column("deviation")[: len(states)]
    if plant.starts_steady:
        rested = (
            model_of(plant).steady.solve(sight.plc, near=True)
            if len(states) > len(plant.flowsheet.states) / 2
            else None
        )
        return (sight.plc if rested is None else rested)[places], np.diag(deviations**2)
    shown = [plant.table.place(each.tag) for each in model.part.instruments]
    scale = np.array([fault.size for fault in model.faults if fault.column >= model.colours])
    distances = [np.nansum(np.abs(run[:, shown] - sight.readings) / scale, axis=1) for run in batches(plant)]
    nearest = sorted(zip(distances, batches(plant), strict=True), key=lambda each: each[0].min())[:_NEAREST_BATCHES]
    alike = np.array([run[distance.argmin(), places] for distance, run in nearest])
    mean, strangeness = alike.mean(axis=0), min(nearest[0][0].min() / 4, 1.0)
    own = np.where([is_temperature(state.unit) for state in states], 0.2 * deviations, 0.02 * mean + 1e-3 * deviations)
    measured = np.array([any(state.field in reads for reads in model.reads) for state in states])
    own = np.where(deviations > 0, own + deviations * np.where(measured, 1.0, 0.1 * strangeness**2), 0.0)
    return mean, 4 * np.atleast_2d(np.cov(alike.T)) * np.outer(own > 0, own > 0) + np.diag(own**2)


def _linearised(model: Model, mean: Array, sight: Sight) -> tuple[Array, Array]:
    """The true readings, and their derivatives by the quantities."""
    nudges = model.equations.nudges
    points = mean[: model.colours] + np.vstack((np.diag(nudges), np.zeros(model.colours)))
    readings = model.true_readings(np.hstack((points, np.tile(sight.valves, (len(points), 1)))))
    return readings[-1], (readings[:-1] - readings[-1]).T / nudges


def _place_process(model: Model, sight: Sight, mean: Array, covariance: Array, offsets: Array) -> Array:
    """Forget what moves, and centre it on the readings. The filter's first step weighs them. Returns slopes."""
    count, used = len(model.part.states), np.flatnonzero(~np.isnan(sight.readings))
    prior, spread = mean[:count].copy(), covariance[:count, :count].copy()
    for _ in range(4):
        shown, derivatives = _linearised(model, mean, sight)
        slopes = np.nan_to_num(derivatives[used, :count])
        errors = np.nan_to_num(sight.readings - offsets - shown)[used] + slopes @ (mean[:count] - prior)
        gain = np.linalg.solve(slopes @ spread @ slopes.T + np.diag(sight.noise[used] ** 2), slopes @ spread).T
        mean[:count] = np.maximum(prior + gain @ errors, model.equations.low[:count])
    shown, derivatives = _linearised(model, mean, sight)
    derivatives = np.nan_to_num(derivatives)
    for place, stages in model.lags.items():
        size = next(fault.size for fault in model.faults if fault.column == model.colours + place)
        # A constant may only just have taken its value.
        unseen = derivatives[place, count:] ** 2 @ covariance.diagonal()[count : model.colours] + (_LAGGING * size) ** 2
        for state in map(model.index.__getitem__, stages):
            mean[state] = shown[place]
            covariance[state] = covariance[:, state] = derivatives[place] @ covariance[: model.colours]
            covariance[state, state] = covariance[state, : model.colours] @ derivatives[place] + unseen
    return derivatives


def _explanations(
    model: Model, events: Events, trims: Mapping[int, float], new: bool
) -> Iterator[tuple[float, int, Array, Array]]:
    """Each one's weight and key, and its states' means and standard deviations."""
    size, level = len(events.upsets), model.common
    mean, deviations = np.zeros((2, size + 2))
    mean[: model.colours], deviations[: model.colours] = model.column("mean"), model.column("deviation")
    varied, slopes = model.equations.varied, slice(model.variations, model.common)
    far = np.array([_FAR if each.name.startswith("change.") else 1.5 for each in model.quantities])
    for weight, spread in ((1.0, deviations), (_FAR_OFF, np.append(far, np.ones(size + 2 - len(far))) * deviations)):
        yield weight, 0, mean, spread
        if len(varied):
            under_way = spread.copy()
            under_way[slopes] = events.variation
            yield 0.3 * weight, VARYING, mean, under_way
        if events.omitted.any():
            omitted = np.append(events.omitted, (0, 0))
            yield _HAS_OMITTED * weight, OMITTED, mean + omitted / 2, spread + omitted
    for number, fault in enumerate(model.faults):
        if new and isinstance(fault.target, Disturbance):
            # What was so from the very start is how this plant is, however it was described.
            spread = deviations.copy()
            spread[fault.column] = max(spread[fault.column], _MISDESCRIBED * fault.size)
            yield _STANDING_FAULT, 0, mean, spread
        if not events.steps[number]:
            continue
        standing = _STANDING_FAULT * (0.1 if new else 1)
        is_reading = fault.column >= model.colours
        standing *= _MISCALIBRATED if is_reading and fault.column not in trims else _FOUND_RETREATED if trims else 1
        # Where other setpoints have been moved too, it was more likely a retreat.
        right = _RIGHT_TRIM if len(trims) == 1 else standing
        trimmed = [(right, trims[fault.column], _TRIM_ERROR)] if fault.column in trims else []
        for weight, offset, share in [(standing, 0.0, 1.0), *trimmed]:
            steady = () if new and isinstance(fault.target, Disturbance) else (0.0,)
            for slope in (*steady, *_SLOPES) if events.slopes[number] else steady:
                own, spread = mean.copy(), deviations.copy()
                own[level], spread[level], spread[level + 1] = (
                    offset,
                    share * fault.size * (_JUST_BEGUN if new and slope else 1),
                    slope * events.slopes[number],
                )
                yield weight, key_of(number, RAMPING if slope else STEADY), own, spread


def _trims(model: Model, plc: Array) -> dict[int, float]:
    """How far each setpoint stands from its target, by its instrument's column. It may trim out that one's error."""
    plant, trims = model.plant, {}
    for place, each in enumerate(model.part.instruments):
        if f"{each.name}.SP" in plant.table.movables:
            setpoint, target = (plc[plant.index[f"loop.{each.name}.{item}"]] for item in ("sp", "target"))
            trims[model.colours + place] = setpoint - target
    return {column: trim for column, trim in trims.items() if trim}


def first_sight(model: Model, events: Events, sight: Sight, kept: int, new: bool) -> Bank:
    """Rival explanations from the start, since a fault that stands already will show no onset.

    A run that is `new` has had little time to fail. A slow instrument's standing reading is of unknown age, so each
    explanation comes with and without it.
    """
    (centre, spread), count, rows = _unmeasured(model, sight), len(model.part.states), []
    slow = [
        n
        for n, x in enumerate(model.part.instruments)
        if x.period_s > model.step_s and sight.readings[n] == sight.readings[n]
    ]
    alike = [
        (model.index[a.departure], model.index[b.departure])
        for a, b in permutations(unknowns(model.plant), 2)
        if a.kin and a.kin == b.kin
    ]
    for weight, key, prior, deviations in _explanations(model, events, _trims(model, sight.plc), new):
        mean, covariance, offsets = prior.copy(), np.diag(deviations**2), np.zeros(model.variations)
        mean[:count], covariance[:count, :count] = centre, spread
        for first, second in alike:
            covariance[first, second] = _ALIKE * deviations[first] * deviations[second]
        faults = [model.faults[number].column for number in slots_of(np.array([key]))[0][0] if number >= 0]
        offsets[faults] = mean[model.common]
        derivatives = _place_process(model, sight, mean, covariance, offsets[model.colours :])
        rows.append((weight * (_STALE_SAMPLE if slow else 1), key, mean, covariance.copy()))
        for place in slow:  # the mean is on the sample already
            reads = np.zeros(len(mean))
            reads[: model.colours], reads[model.common] = derivatives[place], model.colours + place in faults
            shared = covariance @ reads
            covariance -= np.outer(shared, shared) / (reads @ shared + (_AGED_SAMPLE * sight.noise[place]) ** 2)
        rows += [(weight, key, mean, covariance)] * bool(slow)
    bank = Bank.empty(max(kept, len(rows)), model.common, events)
    for row, (weight, key, mean, covariance) in enumerate(rows):
        bank.weights[row], bank.keys[row], bank.ages[row] = weight, key, OLD
        bank.means[row, : len(mean)], bank.covariances[row, : len(mean), : len(mean)] = mean, covariance
    bank.weights[:] /= bank.weights.sum()
    return bank


def dismiss_standing(bank: Bank) -> None:
    """In a run that was watched from its start, a steady fault that has not shown by now was not there.

    Left in, it would only lend a freedom with which to fit the model's own errors.
    """
    faults, manners = slots_of(bank.keys)
    steady = (faults[:, 0] >= 0) & (manners == STEADY).all(axis=1)
    bank.weights[steady & (bank.ages == OLD) & (bank.weights < _UNPROVEN)] = 0.0


def see_again(model: Model, bank: Bank, sight: Sight, gap_s: float) -> None:
    """After a gap or a runaway, the plant's state is unknown. Its constants and faults stay, but a ramp may end."""
    (centre, spread), count = _unmeasured(model, sight), len(model.part.states)
    bank.weights[bank.weights < 1e-6] = 0.0
    for row in np.flatnonzero(bank.weights):
        mean, covariance, offsets = bank.means[row], bank.covariances[row], np.zeros(model.variations + 1)
        faults = slots_of(bank.keys[[row]])[0][0]
        for level in range(model.common, model.common + 2 * int((faults >= 0).sum()), 2):
            grown = mean[level + 1] * gap_s / 60
            mean[level] += grown
            covariance[level, level] += (grown / 2) ** 2 + covariance[level + 1, level + 1] * (gap_s / 60) ** 2
        offsets[[model.faults[number].column if number >= 0 else -1 for number in faults]] = mean[model.common :: 2]
        covariance[: model.moving] = covariance[:, : model.moving] = 0.0
        mean[:count], covariance[:count, :count] = centre, spread
        _place_process(model, sight, mean, covariance, offsets[model.colours : -1])
