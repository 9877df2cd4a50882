"""PPO for one unit's worker. The only module that needs Stable-Baselines3 and torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from exotherm.environments.single import PlantEnv
from exotherm.learning.comparison import FIRST_TRAINING_SEED, worker_options
from supervisor.hierarchy.network import Network
from twin.description.plant import Plant

PLANTS = 16
# A unit that can trip looks further ahead, or a trip would cost it less than it does in a whole episode.
_DISCOUNT, _DISCOUNT_NEAR_TRIPS = 0.9, 0.98
_STEPS_PER_UPDATE = 128
STEPS_PER_ROUND = PLANTS * _STEPS_PER_UPDATE


@dataclass(frozen=True)
class Trained:
    """`episodes` has each one's last step in the training, and its return per step of a whole episode."""

    network: Network
    episodes: list[tuple[int, float]]


class _TrainingEnv(PlantEnv):
    """Keeps to seeds that no comparison uses."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        return super().reset(seed=int(self._seeds.integers(FIRST_TRAINING_SEED, 2**32)), options=options)


def train(unit: str, plant: Plant, steps: int, seed: int, progress: Callable[[int, float], None]) -> Trained:
    """`progress` is told the steps done and the recent reward per step. The policy starts out as the PID loops."""
    torch.set_num_threads(1)  # for a network this small, more threads only wait for each other
    make = partial(_TrainingEnv, unit, **worker_options(unit, plant))
    problem = make().problem
    parked = {tag for tag, movable in problem.plant.table.movables.items() if movable.safe is not None}
    discount = _DISCOUNT_NEAR_TRIPS if any(f"{x.loop}.SP" in parked for x in problem.task.controlled) else _DISCOUNT
    plants = VecNormalize(VecMonitor(DummyVecEnv([make] * PLANTS)), norm_obs=False, gamma=discount)
    model = PPO(
        "MlpPolicy",
        plants,
        learning_rate=lambda share_left: 1e-3 * max(share_left, 0.05),
        n_steps=_STEPS_PER_UPDATE,
        batch_size=512,
        n_epochs=6,
        gamma=discount,
        gae_lambda=0.9,
        policy_kwargs={"net_arch": {"pi": [32, 32], "vf": [64, 64]}, "log_std_init": -2.5},
        seed=seed,
        device="cpu",
    )
    episodes: list[tuple[int, float]] = []

    def on_step(variables: dict[str, Any], _: dict[str, Any]) -> bool:
        ended = [info["episode"] for info in variables["infos"] if "episode" in info]
        episodes.extend((model.num_timesteps, float(episode["r"]) / problem.steps) for episode in ended)
        if episodes and model.num_timesteps % STEPS_PER_ROUND == 0:
            progress(model.num_timesteps, float(np.mean([reward for _, reward in episodes[-100:]])))
        return True

    model.learn(steps, on_step)
    dense = [layer for layer in model.policy.mlp_extractor.policy_net if isinstance(layer, torch.nn.Linear)]
    layers = [
        (layer.weight.detach().double().numpy(), layer.bias.detach().double().numpy())
        for layer in (*dense, model.policy.action_net)
    ]
    made_by = {
        "command": f"exotherm train {unit} --steps {steps} --seed {seed}",
        "plant": problem.plant.digest,
        "stable-baselines3": metadata.version("stable-baselines3"),
        "torch": str(torch.__version__),
    }
    return Trained(Network(problem.observe.names, problem.action_names, layers, made_by), episodes)
