"""Draws whole plants, ready to run, from what the estimator believes."""

import math
from functools import cache

import numpy as np
from twin.plc.state import STATE

from supervisor.perception.estimator import Estimator
from supervisor.perception.kalman import TRACKED
from supervisor.perception.model import ESTIMATE, FAULTS
from supervisor.perception.screening import SENSORS
from supervisor.plausible import Growth, Plausible
from twin.compiled import Array

_DISTURBANCES = tuple(name for name in FAULTS.names if f"reactor.disturbances.{name}.value" in STATE.index)
_RAMPED_IN = ("feed_concentration", "feed_temperature")
_DOUBT = 0.01


@cache
def _fixed_draws(count: int) -> tuple[Array, Array]:
    """The same draws every time, so that a verdict changes only when the evidence does."""
    generator = np.random.default_rng(count)
    half = generator.standard_normal((count // 2, TRACKED))
    normals = np.stack((half, -half), axis=1).reshape(count, TRACKED)
    return normals, generator.permutation((np.arange(count) + 0.5) / count)


def _draw(estimator: Estimator, count: int) -> Array:
    bank, (normals, quantiles) = estimator.bank, _fixed_draws(count)
    # A suspicion that is only seconds old has no size yet, and is mostly one odd reading. It counts once it is sure.
    settled = np.where(bank.ages > 0, bank.weights, 0.0)
    weights = settled / settled.sum() if settled.sum() > _DOUBT else bank.weights
    ranked = np.argsort(-weights, kind="stable")
    rows = ranked[np.searchsorted(np.cumsum(weights[ranked]), quantiles)]
    draws = bank.means[rows]
    for row in set(rows.tolist()):
        covariance = bank.covariances[row]
        free = np.flatnonzero(covariance.diagonal() > 0)
        scale = np.sqrt(covariance.diagonal()[free])
        variances, axes = np.linalg.eigh(covariance[np.ix_(free, free)] / np.outer(scale, scale))
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        lanes = np.flatnonzero(rows == row)
        draws[np.ix_(lanes, free)] += normals[np.ix_(lanes, free)] @ root * scale
    return draws


def plausible_plants(estimator: Estimator, plc: Array, count: int) -> Plausible:
    """`plc` is a state that holds the controllers and the readings; the rest is drawn."""
    plant, screening, time_s = estimator.plant, estimator.screening, STATE.view(plc).time_s
    draws, states = _draw(estimator, count), np.tile(plc, (count, 1))

    def drawn(name: str) -> Array:
        return draws[:, ESTIMATE.index[name]] if name in ESTIMATE.index else np.zeros(count)

    def put(field: str, value: Array | float) -> None:
        states[:, STATE.index[f"reactor.{field}"]] = value

    growth = []
    arrived = estimator.variation_arrived(time_s)
    for name in _DISTURBANCES:
        field, variation = f"disturbances.{name}", drawn(f"variation.{name}")
        put(f"{field}.value", drawn(f"level.{name}") + variation * (arrived if name in _RAMPED_IN else 1))
        growth.append(Growth(f"reactor.{field}.per_min", drawn(f"per_min.{name}"), math.inf))
        if name in _RAMPED_IN and arrived < 1:
            ramp_min = plant.variation.ramp_min
            growth.append(Growth(f"reactor.{field}.per_min", variation / ramp_min, 60 * ramp_min - time_s))
    for sensor, name in enumerate(map(str.lower, SENSORS)):
        put(f"sensors.{name}.offset.value", drawn(f"level.{name}"))
        growth.append(Growth(f"reactor.sensors.{name}.offset.per_min", drawn(f"per_min.{name}"), math.inf))
        put(f"sensors.{name}.frozen", screening.frozen[sensor])
        put(f"sensors.{name}.extra_noise", math.sqrt(screening.noise[sensor] ** 2 - screening.rated[sensor] ** 2))
    for name, valve in (("feed_valve", estimator.feed_valve), ("coolant_valve", estimator.coolant_valve)):
        stiction = valve.stiction_at(_fixed_draws(count)[1][::-1])
        put(f"{name}.demand", valve.best.demand)
        put(f"{name}.position", valve.best.position)
        put(f"{name}.stiction", stiction)
        put(f"{name}.stuck", (stiction > 100).astype(float))
        put(f"{name}.capacity", np.maximum(1 + drawn(f"level.{name}"), 0))

    reactant = np.maximum(drawn("reactant"), 0)
    richness = 1 + states[:, STATE.index["reactor.disturbances.feed_concentration.value"]] / 100
    put("vessel.reactant", reactant)
    put("vessel.product", np.maximum(plant.reactor.feed_concentration_mol_l * richness - reactant, 0))
    put("vessel.temperature", drawn("temperature"))
    put("vessel.jacket_temperature", drawn("jacket_temperature"))
    put("sensors.tic101.sensed", drawn("sensed_temperature"))
    put("sensors.tic102.sensed", drawn("sensed_jacket"))
    put("sensors.ti103.sensed", drawn("sensed_supply"))
    states[:, STATE.index["noise_scale"]] = screening.noise_is_on
    return Plausible(time_s, states, tuple(part for part in growth if part.per_min.any()))
