"""The Gymnasium environments beside PC-Gym's `cstr`, and the train offline. CPU time, on one core, median of 5 rounds.

Every environment takes 1 s steps with noise on, through its public `step`, with a fresh small random action each step
and with its resets counted. Exotherm's is made by `gymnasium.make`, wrappers included. PC-Gym's uses its default CasADi
integrator. The two alternate round by round. The vector environment runs on one core.

PC-Gym is no dependency. To measure it, install it apart, without the torch that its dependencies pull in:

    pip install --target peer --no-deps pcgym casadi do-mpc pandas python-dateutil jax jaxlib ml_dtypes opt_einsum \\
        diffrax equinox jaxtyping lineax optimistix wadler_lindig
    PYTHONPATH=peer python benchmarks/environments.py
"""

import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

import exotherm
from exotherm.offline import policies, runner
from twin.config.scenario import Scenario
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

ROUNDS = 5
EPISODE_S = 1200


def report(what: str, figure: float, unit: str, target: float | None = None) -> None:
    verdict = "" if target is None else f"target {target:,g}: {'met' if figure >= target else 'MISSED'}"
    print(f"{what:58}{figure:12,.0f} {unit:12}{verdict}", flush=True)


def steps_per_s(env: Any, steps: int) -> float:
    actions = np.random.default_rng(0).uniform(-0.2, 0.2, (steps, *env.action_space.shape)).astype(np.float32)
    many = isinstance(env, gymnasium.vector.VectorEnv)
    started = time.process_time()
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if not many and (terminated or truncated):
            env.reset()
    return steps * (env.num_envs if many else 1) / (time.process_time() - started)


def medians(*measures: Callable[[], float]) -> list[float]:
    """A first round warms up, and is left out."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def pc_gym() -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            import pcgym
    except ModuleNotFoundError as error:
        print(f"PC-Gym was not measured: there is no {error.name}. This file's docstring says how to install it.")
        return None
    return pcgym.make_env(
        {
            "model": "cstr",
            "N": EPISODE_S,
            "tsim": EPISODE_S / 60,
            "SP": {"Ca": [0.85] * EPISODE_S},
            "x0": np.array([0.8, 330, 0.8]),
            "a_space": {"low": np.array([295.0]), "high": np.array([302.0])},
            "o_space": {"low": np.array([0.7, 300, 0.8]), "high": np.array([1, 350, 0.9])},
            "normalise_a": True,
            "normalise_o": True,
            "noise": True,
            "noise_percentage": 0.001,
        }
    )


def times_real_time(policy: str, minutes: float) -> float:
    """As `exotherm run --plant train`, less start-up and writing the files."""
    started = time.process_time()
    scenario = Scenario(duration_min=minutes, variation=True)
    simulation = Simulation(exotherm.bundled_plant(train={}), scenario, SupervisorMode.AUTO)
    runner.run(simulation, policies.make_policy(policy, simulation))
    return 60 * minutes / (time.process_time() - started)


def main() -> None:
    options = {"actions": "trims", "variation": True, "step_s": 1, "episode_min": EPISODE_S / 60}
    ours = partial(steps_per_s, gymnasium.make("Exotherm/Reactor-v0", **options), 24_000)
    peers = [partial(steps_per_s, peer, EPISODE_S)] if (peer := pc_gym()) else []
    rate, *theirs = medians(ours, *peers)
    report("Reactor-v0", rate, "steps/s")
    if theirs:
        report("PC-Gym cstr", theirs[0], "steps/s")
        report("Reactor-v0 over PC-Gym", rate / theirs[0], "times", 20)
    for count in (16, 256, 4096):
        envs = gymnasium.make_vec("Exotherm/Reactor-v0", count, **options)
        (rate,) = medians(partial(steps_per_s, envs, EPISODE_S))
        report(f"Reactor-v0, a vector of {count}", rate, "steps/s", 1e6 if count > 16 else None)
    train = gymnasium.make("Exotherm/Train-v0", **options)
    report("Train-v0", medians(partial(steps_per_s, train, 6000))[0], "steps/s")
    gated = exotherm.Gated(gymnasium.make("Exotherm/Reactor-v0", **options))
    report("Reactor-v0 behind the gate", medians(partial(steps_per_s, gated, 100))[0], "steps/s", 1000)
    report("The train offline", medians(partial(times_real_time, "none", 240))[0], "x real time", 2000)
    (planned,) = medians(partial(times_real_time, "planner", 20))
    report("The train offline, under the planner", planned, "x real time", 2500)


if __name__ == "__main__":
    main()
