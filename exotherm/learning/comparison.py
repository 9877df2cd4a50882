"""A worker against its unit's PID loops, episode by episode on the same seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from exotherm.environments.problem import find_task
from exotherm.environments.single import PlantEnv, Vector
from supervisor.hierarchy.network import Network, weights_path
from twin.description.plant import Plant

FIRST_TRAINING_SEED = 1_000_000


def worker_options(unit: str, plant: Plant) -> dict[str, Any]:
    """The environment in which workers are trained and compared. An action of zero is the PID loops alone."""
    step_s = find_task(plant, unit)[1].worker_step_s
    return {"actions": "trims", "variation": True, "upsets": True, "step_s": step_s, "plant": plant}


@dataclass(frozen=True)
class Score:
    """`rewards` has each episode's return per step of a whole one. `errors` are the true mean absolute ones."""

    rewards: list[float]
    trips: int
    errors: dict[str, float]


def _score(env: PlantEnv, policy: Callable[[Vector], Any], seeds: Sequence[int]) -> Score:
    problem, rewards, errors, trips = env.problem, [], [], 0
    for seed in seeds:
        (observation, _), total, tripped, timed_out = env.reset(seed=seed), 0.0, False, False
        while not (tripped or timed_out):
            observation, reward, tripped, timed_out, _ = env.step(policy(observation))
            total += reward
            errors.append(np.ptp(env.simulation.values[problem.tracked], axis=1))
        rewards.append(total / problem.steps)
        trips += tripped
    loops = [controlled.loop for controlled in problem.task.controlled]
    return Score(rewards, trips, dict(zip(loops, np.mean(errors, axis=0).tolist(), strict=True)))


def compare(unit: str, plant: Plant, folder: Path, seeds: Sequence[int]) -> dict[str, Any]:
    """The difference is worker less PID in reward per step, with a paired 95 % interval. No gate stands between."""
    env = PlantEnv(unit, **worker_options(unit, plant))
    network = Network.load(weights_path(folder, unit), env.observation_names, env.action_names)
    no_trim = np.zeros(len(env.action_names))
    pid, worker = _score(env, lambda _: no_trim, seeds), _score(env, network, seeds)
    gains = np.subtract(worker.rewards, pid.rewards)
    gain, spread = float(gains.mean()), float(stats.t.ppf(0.975, len(seeds) - 1) * stats.sem(gains))
    return {
        "unit": unit,
        "episodes": len(seeds),
        **{
            name: {"reward": float(np.mean(score.rewards)), "trips": score.trips, "mean_absolute_error": score.errors}
            for name, score in (("pid", pid), ("worker", worker))
        },
        "difference": gain,
        "interval": [gain - spread, gain + spread],
        "winner": "neither" if abs(gain) <= spread else "worker" if gain > 0 else "pid",
    }
