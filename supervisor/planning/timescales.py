"""How fast a plant is. Every horizon, period and step of the gate and the planner is a multiple of these times.

They come from step tests on the described plant: 16 copies without noise, each given other setpoints.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from supervisor.planning.predictor import Predictor, predictor, trip_limits
from supervisor.planning.setpoints import movable_setpoints
from twin.compiled import Array
from twin.compiler.native import LANES, Function
from twin.config.cache import cached, code_digest
from twin.description.plant import Plant
from twin.simulation.model import model_of

Result = TypeVar("Result")

_STEPS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120)
_HORIZONS_MIN = (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 150, 180, 240, 360, 480, 720, 900, 1440, 2880, 10_080)
_SLOWEST_THERMAL_S = 7200.0
_STEPS_PER_THERMAL_TIME = 28
_RESPONSES_PER_HORIZON = 60
_MOST_STEPS = 14_400
_SAMPLES = 120
# Both are shares of how far the step tests move a variable.
_STEP_ERROR, _SETTLED = 0.03, 0.02
# Rollouts trip early by these shares of the room that the healthy plant has, which covers their longer step.
_LEVEL_MARGIN, _RATE_MARGIN = 0.05, 0.1


@dataclass(frozen=True)
class Timescales:
    """`response_s` is how soon a disturbance begins to matter, and `horizon_s` how long the plant takes to settle.

    `margins` has one for each trip limit. They are here since they come from the same step tests.
    """

    step_s: float
    response_s: float
    horizon_s: float
    margins: tuple[float, ...]


@lru_cache(maxsize=64)
def timescales(plant: Plant, shown: tuple[str, ...] = ()) -> Timescales:
    """Of all that can affect a trip or the fields `shown`."""
    return remembered(plant, ("timescales", shown), lambda: _measure(plant, shown))


def remembered(plant: Plant, subject: object, work_out: Callable[[], Result]) -> Result:
    """Keeps on disk what this package has worked out about a plant."""
    key = repr((code_digest(Path(__file__).parent), plant.digest, plant.derived, subject))
    return cached("planning", hashlib.sha256(key.encode()).hexdigest()[:32], work_out)


def _measure(plant: Plant, shown: tuple[str, ...]) -> Timescales:
    thermal_s, fastest_s = _open_loop_times(plant)
    # The Runge-Kutta method is stable for steps up to 2.8 times the shortest time constant.
    longest_s = min(thermal_s / _STEPS_PER_THERMAL_TIME, 2 * fastest_s)
    if shown:
        step_s = _step_within(plant, min(longest_s, timescales(plant).step_s))
    else:
        step_s = _accurate_step(plant, longest_s, 20 * thermal_s)
    tests = predictor(plant, step_s, shown)
    settling_s, paths = _settling(tests, 20 * thermal_s)
    # A move to a limit takes twice as long as these, and far from its design point a plant can be slower still.
    settling_s *= 4 if plant.starts_steady else 1
    horizon_s = next((60.0 * each for each in _HORIZONS_MIN if 60 * each >= settling_s), math.inf)
    horizon_s = min(horizon_s, _MOST_STEPS * step_s)
    response_s = max(round(min(thermal_s, horizon_s / _RESPONSES_PER_HORIZON)), 1)
    return Timescales(min(step_s, _step_within(plant, response_s / 8)), response_s, horizon_s, _margins(plant, paths))


def _open_loop_times(plant: Plant) -> tuple[float, float]:
    """With the valves held: how soon a temperature upset grows or fades by e, and the shortest time constant."""
    model, sheet = model_of(plant), plant.flowsheet
    sizes, count = np.minimum(model.typical, 1e6), len(model.places)
    nudged = np.tile(model.start(), (count + 1, 1))
    nudged[np.arange(count), model.places] += 1e-6 * sizes
    rates, temperature = model.rates(nudged), Function(plant.fields, [sheet.temperature])(nudged)[:, 0]
    jacobian = np.nan_to_num((rates[:-1] - rates[-1]).T / sizes[:, None] * 1e6)
    upset = temperature[:-1] - temperature[-1]
    fastest_s = 1 / max(np.abs(np.linalg.eigvals(jacobian)).max(), 1e-9)
    if not upset.any():
        return min(fastest_s, _SLOWEST_THERMAL_S), fastest_s
    weights = upset = upset / np.linalg.norm(upset)
    time_s = 0.0
    while time_s < _SLOWEST_THERMAL_S and 1 / math.e < weights @ upset < math.e:
        half = (step_s := max(plant.scan_s, time_s) / 50) / 2 * jacobian
        upset, time_s = np.linalg.solve(np.eye(count) - half, upset + half @ upset), time_s + step_s
    return time_s, fastest_s


def _step_within(plant: Plant, longest_s: float) -> float:
    return max(step_s for step_s in _STEPS_S if step_s <= max(longest_s, plant.scan_s))


def _accurate_step(plant: Plant, longest_s: float, seconds: float) -> float:
    """The longest step that most of the step tests cannot tell from one of half the length."""
    step_s = _step_within(plant, longest_s)
    while step_s > plant.scan_s:
        shorter_s = _step_within(plant, step_s / 2)
        # A whole number of either step.
        sample_s = math.lcm(round(1000 * step_s), round(1000 * shorter_s)) / 1000
        sample_s *= max(round(min(seconds, 2000 * step_s) / _SAMPLES / sample_s), 1)
        coarse, fine = (_step_tests(predictor(plant, each), sample_s) for each in (step_s, shorter_s))
        errors = [np.abs(coarse[name] - path).mean(axis=0) / _reach(path) for name, path in fine.items()]
        if np.mean(np.max(errors, axis=0) <= _STEP_ERROR) >= 0.75:
            break
        step_s = shorter_s
    return step_s


def _settling(tests: Predictor, seconds: float) -> tuple[float, dict[str, Array]]:
    """The median time after which every state stays near its final value, and the paths that show it."""
    while True:
        sample_s = max(tests.steps(seconds / _SAMPLES), 1) * tests.step_s
        paths = _step_tests(tests, sample_s)
        moving = np.any([np.abs(path - path[-1]) > _SETTLED * _reach(path) for path in paths.values()], axis=0)
        settling_s = sample_s * float(np.median((moving * np.arange(1, _SAMPLES + 1)[:, None]).max(axis=0)))
        if settling_s < seconds / 2 or tests.steps(seconds) > _MOST_STEPS / 2:
            return settling_s or seconds / 2, paths
        seconds *= 2


def _step_tests(tests: Predictor, sample_s: float) -> dict[str, Array]:
    """Each state and watched value, with a row for each sample. A path ends flat at a trip.

    The first copy keeps the design setpoints. The others take each setpoint up to half way to one of its limits.
    """
    plant, generator = tests.plant, np.random.default_rng(0)
    states = np.tile(model_of(plant).start(), (LANES, 1))
    states[:, plant.index["noise_scale"]] = 0
    for each in movable_setpoints(plant).values():
        ends = generator.permutation(np.linspace(each.low, each.high, LANES - 1))
        states[1:, plant.index[each.field]] = (each.design + ends) / 2
    banks, sheet = tests.start(states, 0), plant.flowsheet
    names = [tests.lanes.fields[row] for row in tests.state_rows] + [f"{each.field}.now" for each in sheet.watched]
    samples = [np.array([banks[name].ravel() for name in names])]
    while len(samples) < _SAMPLES:
        banks.run(tests.steps(sample_s))
        samples.append(np.where(banks["tripped"].ravel(), samples[-1], [banks[name].ravel() for name in names]))
    return dict(zip(names, np.array(samples).transpose(1, 0, 2), strict=True))


def _reach(path: Array) -> float:
    return float(np.ptp(path) + 1e-3 * np.abs(path).max() + 1e-30)


def _margins(plant: Plant, paths: dict[str, Array]) -> tuple[float, ...]:
    limits, rooms = trip_limits(plant.flowsheet), dict[int, float]()
    for limit in (limit for limit in limits if not limit.on_rate):
        healthy = paths[f"{plant.flowsheet.watched[limit.signal].field}.now"][:, 0]
        room = float(((limit.value - healthy) * (1 if limit.upper else -1)).min())
        if room > 0:
            rooms[limit.signal] = min(room, rooms.get(limit.signal, room))
    return tuple(
        _RATE_MARGIN * abs(limit.value) if limit.on_rate else _LEVEL_MARGIN * rooms.get(limit.signal, 0.0)
        for limit in limits
    )
