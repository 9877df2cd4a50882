"""Many plants in one environment, stepped by one compiled call."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from exotherm.environments.banks import LANES, reactor_seconds
from exotherm.environments.problem import Problem, Targets, plant_seed
from exotherm.environments.single import Vector
from exotherm.offline.protected import protected_scans
from twin.compiled import Array
from twin.errors import UserError
from twin.plants import field_index, numerics
from twin.process.faults import Scheduled, effect, schedule, variation

MAX_PLANTS = 100_000
_SEED, _NOISE, _TRIPPED = map(field_index, ("seed", "noise_scale", "tripped"))
_TEMPERATURE = field_index("reactor.vessel.temperature")

Flags = NDArray[np.bool_]


class PlantVectorEnv(VectorEnv[Vector, Vector, Any]):
    """As `PlantEnv`, except that faults begin and end on whole steps. An ended episode restarts with the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, unit: str, num_envs: int = 1, render_mode: None = None, **options: Any) -> None:
        if num_envs not in range(1, MAX_PLANTS + 1):
            raise UserError(f"num_envs cannot be {num_envs!r}. Allowed: 1 to {MAX_PLANTS}.")
        self.problem = problem = Problem(unit, **options)
        if problem.scenario.actions:
            raise UserError("a scenario with operator's actions needs make_vec(..., vectorization_mode='sync').")
        self.num_envs = num_envs
        self.action_names, self.observation_names = problem.action_names, problem.observe.names
        self.single_action_space, self.single_observation_space = problem.action_space, problem.observation_space
        self.action_space = batch_space(problem.action_space, num_envs)
        self.observation_space = batch_space(problem.observation_space, num_envs)

        plant = problem.plant
        self._parameters, self._design = (
            numerics(plant.kind).parameters(plant),
            numerics(plant.kind).design_state(plant),
        )
        self._design[_NOISE] = problem.scenario.noise
        # A train is vector code along its column already, so trains lie one to a bank.
        self._lanes = 1 if plant.train else LANES
        banks = math.ceil(num_envs / self._lanes)
        self._banks = np.tile(self._design[:, None], (banks, 1, self._lanes))
        if plant.train:
            self._recent = np.tile(self._design, (banks, plant.scans_per_second + 1, 1))
        else:
            self._recent = np.full((banks, plant.scans_per_second, LANES), self._design[_TEMPERATURE])
        self._steps = np.zeros(num_envs, dtype=np.int64)
        self._next_change = np.full(num_envs, math.inf)
        self._changes: list[list[tuple[float, str]]] = [[] for _ in range(num_envs)]
        self._faults: list[dict[str, list[Scheduled]]] = [{} for _ in range(num_envs)]
        self._ended: Flags | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        """With one seed, the plants get it and those that follow it."""
        if isinstance(seed, int):
            seed = range(seed, seed + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else list(seed)
        if len(seeds) != self.num_envs:
            raise UserError(f"give one seed, or one for each of the {self.num_envs} plants.")
        super().reset(seed=seeds[0])
        targets = self.problem.targets_in(options)
        for plant, given in enumerate(seeds):
            self._restart(plant, plant_seed(given, self.np_random), targets)
        self._ended = np.zeros(self.num_envs, dtype=bool)
        return self.problem.observe(self._banks, self.num_envs), {}

    def step(self, actions: Vector) -> tuple[Vector, Array, Flags, Flags, dict[str, Any]]:
        if self._ended is None:
            raise ResetNeeded("Call reset() before step().")
        problem, banks, count = self.problem, self._banks, self.num_envs
        problem.act(banks, actions, count)
        for plant in (self._next_change <= self._steps).nonzero()[0].tolist():
            self._change_faults(plant)
        earned = problem.earnings(banks)
        self._advance()
        rewards = problem.rewards(banks, count, earned)
        self._steps += 1
        for plant in self._ended.nonzero()[0].tolist():
            self._restart(plant, plant_seed(None, self.np_random), problem.targets)
            rewards[plant] = 0.0
        tripped = banks[:, _TRIPPED].ravel()[:count] != 0
        timed_out = (self._steps >= problem.steps) & ~tripped
        self._ended = tripped | timed_out
        return problem.observe(banks, count), rewards, tripped, timed_out, {}

    def _advance(self) -> None:
        plant, seconds = self.problem.plant, self.problem.step_s
        if not plant.train:
            reactor_seconds(self._banks, self._parameters, self._recent, seconds)
            return
        scanner = protected_scans(plant.kind)
        for bank, recent in zip(self._banks, self._recent, strict=True):
            scanner(bank.ravel(), self._parameters, recent, seconds * plant.scans_per_second)

    def _restart(self, plant: int, seed: int, targets: Targets) -> None:
        problem, (bank, lane) = self.problem, divmod(plant, self._lanes)
        state = self._banks[bank, :, lane]
        state[:] = self._design
        state[_SEED], self._steps[plant] = seed, 0
        problem.begin(state, seed, targets)
        if problem.plant.train:
            self._recent[bank] = state
        else:
            self._recent[bank, :, lane] = state[_TEMPERATURE]
        hidden = variation(problem.plant.variation, seed) if problem.scenario.variation else []
        faults = self._faults[plant] = defaultdict(list)
        changes = set()
        for fault in (*hidden, *(fault.timed(seed, place) for place, fault in enumerate(problem.faults(seed)))):
            faults[fault.target].append(entry := schedule(fault, problem.step_s))
            changes |= {(step, fault.target) for step in (entry.start, entry.ramp_end, entry.end)}
        self._changes[plant] = sorted({*changes, (math.inf, "")}, reverse=True)
        self._next_change[plant] = self._changes[plant][-1][0]

    def _change_faults(self, plant: int) -> None:
        (bank, lane), changes, step = divmod(plant, self._lanes), self._changes[plant], int(self._steps[plant])
        while changes[-1][0] <= step:
            target = self.problem.table.fault_targets[changes.pop()[1]]
            for field, value in effect(target, self._faults[plant][target.name], step, self.problem.step_s).items():
                self._banks[bank, field_index(field), lane] = value
        self._next_change[plant] = changes[-1][0]
