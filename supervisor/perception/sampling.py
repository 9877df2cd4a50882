"""Draws whole plants, ready to run, from what the estimator believes."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from supervisor.perception.estimation.estimator import Estimator
from supervisor.perception.estimation.keys import SLOTS, slots_of
from supervisor.perception.estimation.model import model_for
from supervisor.perception.followed import followed
from supervisor.perception.learnable import learnable, rangeability, unknowns
from supervisor.perception.signals.valves import position_for
from supervisor.plausible import Growth
from twin.compiled import Array
from twin.compiler.native import LANES, Function
from twin.description.expressions import field
from twin.description.flowsheet import Valve
from twin.description.plant import Plant
from twin.library.blocks import instrument, valve
from twin.library.blocks.registers import Registers
from twin.simulation.model import model_of
from twin.simulation.solver import Places

_DOUBT = 0.01
# For how long the steady state of the units that are not followed is good, at the usual pace.
_REST_S = 20


@cache
def _fixed_draws(count: int, size: int) -> tuple[Array, Array]:
    """The same draws every time, so that a verdict changes only when the evidence does."""
    generator = np.random.default_rng(count)
    half = generator.standard_normal((count // 2, size))
    normals = np.stack((half, -half), axis=1).reshape(count, size)
    return normals, generator.permutation((np.arange(count) + 0.5) / count)


def _draw(estimator: Estimator, count: int) -> tuple[Array, Places]:
    """Each plant's filter state, and the key of the hypothesis that it comes from."""
    bank, model = estimator.bank, estimator.model
    normals, quantiles = _fixed_draws(count, bank.means.shape[1])
    # A suspicion that is only seconds old has no size yet, and is mostly one odd reading. It counts once it is sure.
    settled = np.where(bank.ages > 0, bank.weights, 0.0)
    weights = settled / settled.sum() if settled.sum() > _DOUBT else bank.weights
    ranked = np.argsort(-weights, kind="stable")
    rows = ranked[np.searchsorted(np.cumsum(weights[ranked]), quantiles)]
    draws = bank.means[rows]
    for row in set(rows.tolist()):
        covariance = bank.covariances[row]
        wanted = covariance.diagonal() > 0
        wanted[model.common + 2 * (slots_of(bank.keys[[row]])[0] >= 0).sum() :] = False
        wanted[model.colours : model.variations] = wanted[model.moving : model.moving + len(estimator.valves)] = False
        free = np.flatnonzero(wanted)
        scale = np.sqrt(covariance.diagonal()[free])
        variances, axes = np.linalg.eigh(covariance[free[:, None], free] / (scale[:, None] * scale))
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        own = np.flatnonzero(rows == row)[:, None], free
        draws[own] += normals[own] @ root * scale
    return draws, bank.keys[rows]


@lru_cache(maxsize=32)
def _completions(plant: Plant) -> tuple[Function, ...]:
    """From the departures to the learned fields; then to the openings; then to all else that the truth decides."""
    learning, part = learnable(plant), followed(plant)
    sheet = learning.flowsheet
    openings = {
        f"{each.field}.opening": valve.opening(Registers(), each, field(f"{each.field}.position"))
        for each in sheet.valves.values()
    }
    true = {f"{watched.field}.{item}": watched.value for watched in sheet.watched for item in ("now", "ago")}
    true |= {x.field: x.value for x in sheet.calculations.values() if x.name.startswith("Truth.") and not x.is_total}
    for place, each in enumerate(part.instruments):
        lags = model_for(plant).lags.get(place, {})
        sensed = field(f"{each.field}.sensed") if lags else sheet.instruments[each.name].true_value
        held = [f"{each.field}.sensed", f"{each.field}.oldest", *instrument.delay_line(each, sheet.scan_s)]
        true |= {name: sensed for name in held if name in learning.index}
    return (
        Function(
            [each.departure for each in unknowns(plant)] or ["none"], [each.value for each in unknowns(plant)], LANES
        ),
        Function(learning.fields, openings, LANES),
        Function(learning.fields, true, LANES),
    )


@lru_cache(maxsize=32)
def _hidden(plant: Plant) -> Places:
    """The fields that no tag shows, except those of the valves and instruments that are followed."""
    part = followed(plant)
    own = (*(f"{each.field}." for each in part.valves), *(f"{each.field}." for each in part.instruments))

    def is_hidden(name: str) -> bool:
        inner = name.endswith((".sensed", ".oldest")) or ".past" in name
        return (inner or name.startswith(("state.", "valve.", "design."))) and not name.startswith(own)

    return np.flatnonzero([*map(is_hidden, plant.fields)])


class Sampler:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self._plant, self._rested_s = estimator, learnable(estimator.plant), -math.inf
        self._rest = np.array(next(iter(self._plant.starts.values())))
        own = {state.field for state in estimator.model.part.states}
        self._others = [state for state in self._plant.flowsheet.states if not (state.field in own or state.is_total)]

    def plants(self, count: int) -> tuple[Array, tuple[Growth, ...]]:
        """Rows in the layout of the learnable plant, and the slopes that are kept out of them."""
        estimator, model, index = self._estimator, self._estimator.model, self._plant.index
        (draws, keys), states = _draw(estimator, count), np.tile(self._around(), (count, 1))
        faults, lanes = slots_of(keys)[0], np.arange(count)
        point, slopes = draws[:, : model.variations].copy(), np.zeros((count, model.variations))
        point[:, model.colours :] = 0.0
        point[:, : model.colours] = np.clip(point[:, : model.colours], model.equations.low, model.equations.high)
        self._temper(point)
        for slot in range(SLOTS):
            present = lanes[faults[:, slot] >= 0]
            columns = estimator.events.columns[faults[present, slot]]
            point[present, columns] += draws[present, model.common + 2 * slot]
            slopes[present, columns] = draws[present, model.common + 2 * slot + 1]
        for name, place in model.index.items():
            name = name.replace(".delayed", ".sensed") if f"{name[:-8]}.sensed" not in model.index else name
            if name in index:
                states[:, index[name]] = point[:, place]
        learned, openings, true = _completions(estimator.plant)
        if departures := [model.index[each.departure] for each in unknowns(estimator.plant)]:
            states[:, [index[each.field] for each in unknowns(estimator.plant)]] = learned(point[:, departures])
        self._put_instruments(states, point[:, model.colours :])
        for place, each in enumerate(model.part.valves):
            self._put_valve(states, place, each, point)
        for device, share in zip(model.part.devices, estimator.intake.shares, strict=True):
            for item in ("share", "position", "driven"):
                states[:, index[f"{device.field}.{item}"]] = share
        growth = [
            Growth(f"{x.target.field}.{'offset.' * (x.column >= model.colours)}per_min", slopes[:, x.column], math.inf)
            for x in model.faults
        ]
        growth += self._variation(draws)
        return true(openings(states)), tuple(part for part in growth if part.per_min.any())

    def _temper(self, point: Array) -> None:
        for each in unknowns(self._estimator.plant):
            drawn = point[:, self._estimator.model.index[each.departure]]
            # Even a trace of an effect can decide a rollout, so one that is described as absent must show clearly.
            if each.is_omitted and not self._estimator.departs(each.departure):
                drawn[:] = 0.0
            elif each.field.endswith(".lag"):
                # In a calm plant, noise passes for a little more lag.
                drawn -= drawn.mean() / (1 + (drawn.mean() / (3 * drawn.std() + 1e-9)) ** 2)

    def _variation(self, draws: Array) -> Iterator[Growth]:
        """The normal variation goes on until it has arrived, but not out of its range."""
        model = self._estimator.model
        for place, each in enumerate(model.arriving):
            lasts_min = max(each.arrives_min - self._estimator.known_s / 60, each.arrives_min / 4)
            down, up = (np.array(each.variation)[:, None] - draws[:, model.equations.varied[place]]) / lasts_min
            per_min = np.clip(draws[:, model.variations + place], np.minimum(down, 0), np.maximum(up, 0))
            yield Growth(f"{each.field}.per_min", per_min, 60 * lasts_min)

    def _around(self) -> Array:
        """The mirror's controllers and readings. Units that are not followed rest at their steady state."""
        estimator, described = self._estimator, self._estimator.plant
        plc, values = estimator.intake.mirror.values, self._rest.copy()
        values[: len(plc)] = plc
        values[described.index["clock_ms"]] = round(1000 * values[described.index["time_s"]])
        values[described.index["noise_scale"]] = estimator.screening.noise_is_on
        if not self._others:
            return values
        if estimator.known_s >= self._rested_s + _REST_S * estimator.model.part.pace:
            guess, self._rested_s = plc.copy(), estimator.known_s
            for name in (x.field for x in self._others):
                guess[described.index[name]] = self._rest[described.index[name]]
            for name, place in estimator.model.index.items():
                if name in described.index:
                    guess[described.index[name]] = estimator.point[place]
            steady = model_of(described).steady
            rested = steady.solve(guess, near=True) if not guess[described.index["tripped"]] else None
            self._rest[: len(plc)] = steady.at_rest(guess) if rested is None else rested
        hidden = _hidden(described)
        values[hidden] = self._rest[hidden]
        return values

    def _put_instruments(self, states: Array, offsets: Array) -> None:
        screening, index = self._estimator.screening, self._plant.index
        for place, each in enumerate(self._estimator.model.part.instruments):
            states[:, index[f"{each.field}.offset.value"]] = offsets[:, place]
            states[:, index[f"{each.field}.frozen"]] = screening.frozen[place]
            states[:, index[f"{each.field}.extra_noise"]] = math.sqrt(
                screening.noise[place] ** 2 - screening.rated[place] ** 2
            )

    def _put_valve(self, states: Array, place: int, valve: Valve, point: Array) -> None:
        observer, index, model = self._estimator.valves[place], self._plant.index, self._estimator.model
        normals, quantiles = _fixed_draws(len(states), len(self._estimator.valves))
        best, stiction = observer.best, observer.stiction_at(quantiles)
        bend = point[:, model.index[f"{valve.field}.bend"]] if f"{valve.field}.bend" in model.index else np.zeros(1)
        fields: dict[str, Array | list[float] | float] = {
            f"{valve.field}.demand": best.demand,
            f"{valve.field}.position": min(max(best.position, 0.0), 100.0),
            f"{valve.field}.stiction": stiction,
            f"{valve.field}.stuck": (stiction > 100).astype(float),
            f"{valve.field}.capacity": np.maximum(states[:, index[f"{valve.field}.capacity"]], 0),
            f"learned.{valve.name}.lag": best.lag_s * np.exp(min(best.lag_deviation, 0.3) * normals[:, place]),
            f"learned.{valve.name}.rangeability": [rangeability(best.curve + each) for each in bend.tolist()],
        }
        if valve.loop and not self._estimator.intake.mirror.commanded[place]:
            position: Array | float = best.position
            if self._estimator.intake.meters[place] is None:  # its capacity has stood for its opening
                opening = np.clip(observer.opening * states[:, index[f"{valve.field}.capacity"]], 0, 1)
                position = position_for(opening, best.curve)
                fields |= {f"{valve.field}.{item}": position for item in ("demand", "position")}
                fields[f"{valve.field}.capacity"] = 1.0
            fields |= {f"loop.{valve.loop}.{item}": position for item in ("op", "reset")}
        for name, value in fields.items():
            states[:, index[name]] = value
