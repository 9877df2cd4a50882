"""The supervisor's gate in front of any policy."""

from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from exotherm.environments.single import PlantEnv, Vector
from supervisor.core import Supervisor
from supervisor.planning.gate import Verdict
from twin.errors import UserError


class Gated(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """An action is a proposal, as on the live plant: judged from measurements alone, and written a second later.

    If the gate refuses it, the last setpoints hold. `info["passed"]` and `info["verdict"]` say which, and why.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        if not isinstance(env.unwrapped, PlantEnv) or env.unwrapped.problem.actions == "valves":
            raise UserError(
                "the gate judges setpoints: wrap an Exotherm environment with setpoints or trims as actions."
            )
        self._plant: PlantEnv = env.unwrapped
        self._plant.apply, self._plant.advance = self._propose, self._watch
        self._verdict = Verdict(False, "nothing was proposed")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        problem, values = self._plant.problem, self._plant.simulation.values
        # The episode's targets have not passed the gate, so the plant starts on its design setpoints.
        values[problem.setpoint_places] = [problem.design[tag] for tag in problem.setpoints]
        self._supervisor = Supervisor(problem.plant, None)
        self._watch(1)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info |= {"passed": self._verdict.passed, "verdict": self._verdict.reason}
        return observation, reward, terminated, truncated, info

    def _propose(self, action: Vector) -> None:
        problem, simulation = self._plant.problem, self._plant.simulation
        scratch = simulation.values.copy()
        problem.act(scratch.reshape(1, -1, 1), action, 1)
        setpoints = dict(zip(problem.setpoints, scratch[problem.setpoint_places].tolist(), strict=True))
        self._verdict = self._supervisor.judge(setpoints, simulation.time_s)
        if self._verdict.passed:
            simulation.submit(setpoints, simulation.time_s)

    def _watch(self, seconds: int) -> None:
        for _ in range(seconds):
            self._plant.run(1)
            self._supervisor.observe(self._plant.simulation.measurements())
