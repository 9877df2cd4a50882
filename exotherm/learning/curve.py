"""A learning curve, as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

_SMOOTHED_EPISODES = 100


def write_curve(folder: Path, unit: str, episodes: Sequence[tuple[int, float]], pid_reward: float) -> Path:
    """Returns the plot's path."""
    steps, rewards = np.reshape(episodes, (-1, 2)).T
    rows = (f"{step},{reward:.5f}\n" for step, reward in episodes)
    (folder / f"{unit}-curve.csv").write_text("step,reward_per_step\n" + "".join(rows), encoding="utf-8")
    recent = [rewards[max(last - _SMOOTHED_EPISODES, 0) : last].mean() for last in range(1, len(rewards) + 1)]
    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, rewards, ".", color="#7fb2dd", markersize=2, label="an episode, while exploring")
    axes.plot(steps, recent, color="#1f2933", label=f"the last {_SMOOTHED_EPISODES}")
    axes.axhline(pid_reward, color="#2f855a", linestyle="--", label="PID alone")
    axes.set(xlabel="Steps", ylabel="Reward per step", title=f"Training the {unit}'s worker")
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right")
    figure.savefig(path := folder / f"{unit}-curve.png")
    return path
