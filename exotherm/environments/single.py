"""One plant as an environment, on the same `Simulation` and interlock as an offline run."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from exotherm.environments.problem import Problem, plant_seed
from exotherm.offline.protected import interlock_of
from twin.compiled import Array
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

Vector = NDArray[np.float32]
Step = tuple[Vector, float, bool, bool, dict[str, Any]]


class PlantEnv(gymnasium.Env[Vector, Vector]):
    """A chemical plant to hold at its targets. A trip terminates the episode, and its end in time truncates it."""

    def __init__(self, unit: str, render_mode: None = None, **options: Any) -> None:
        self.problem = problem = Problem(unit, **options)
        self.action_space, self.observation_space = problem.action_space, problem.observation_space
        self.action_names, self.observation_names = problem.action_names, problem.observe.names
        # Gated puts its own in place of these two.
        self.apply: Callable[[Vector], None] = self._write
        self.advance: Callable[[int], None] = self.run
        self._per_second = problem.plant.scans_per_second
        self._steps_left = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        problem, seed = self.problem, plant_seed(seed, self.np_random)
        targets = problem.targets_in(options)
        scenario = problem.scenario.model_copy(update={"seed": seed, "faults": problem.faults(seed)})
        self.simulation = Simulation(problem.plant, scenario, SupervisorMode.AUTO)
        problem.begin(self.simulation.values, seed, targets)
        self._steps_left = problem.steps
        given = dict(zip(problem.setpoints, self.simulation.values[problem.target_places].tolist(), strict=True))
        return problem.observe(self._bank, 1)[0], {"seed": seed, "targets": given}

    def step(self, action: Vector) -> Step:
        if not self._steps_left:
            raise ResetNeeded("The episode is over, or has not begun. Call reset().")
        problem, state = self.problem, self.simulation.state
        self.apply(action)
        earned = problem.earnings(self._bank)
        self.advance(problem.step_s)
        reward, tripped = problem.rewards(self._bank, 1, earned).item(), state.tripped != 0
        self._steps_left = 0 if tripped else self._steps_left - 1
        info: dict[str, Any] = {"time_s": state.time_s}
        if tripped:
            info["first_out"] = self.simulation.read("SIS.FirstOut")
        return problem.observe(self._bank, 1)[0], reward, tripped, not (tripped or self._steps_left), info

    def run(self, seconds: int) -> None:
        self.simulation.advance(seconds * self._per_second, interlock_of(self.simulation.truth))

    @property
    def _bank(self) -> Array:
        return self.simulation.values.reshape(1, -1, 1)

    def _write(self, action: Vector) -> None:
        self.problem.act(self._bank, action, 1)
