"""Many plants in one environment, stepped by one compiled call."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from exotherm.environments.problem import Problem, Targets, plant_seed
from exotherm.environments.single import Vector
from exotherm.offline.protected import interlock_of
from interlock.rule import trip_demand
from twin.compiled import Array
from twin.compiler.native import LANES
from twin.description.plant import Plant
from twin.errors import UserError, choose
from twin.simulation.faults import Scheduled, effect, hidden_targets, schedule, variation
from twin.simulation.lanes import Banks, Lanes
from twin.simulation.model import model_of
from twin.simulation.simulation import Simulation
from twin.simulation.state import STATE

MAX_PLANTS = 100_000
_SEED, _TRIPPED, _FIRST_OUT = (STATE.index[name] for name in ("seed", "tripped", "first_out"))
# One Runge-Kutta step is accurate while it covers less than this share of the fastest time constant.
_LONGEST_STEP = 0.3

Flags = NDArray[np.bool_]


class PlantVectorEnv(VectorEnv[Vector, Vector, Any]):
    """As `PlantEnv`, except that faults begin and end on whole steps. Resets and `info` follow `SyncVectorEnv`."""

    def __init__(
        self,
        unit: str,
        num_envs: int = 1,
        render_mode: None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        disable_env_checker: bool | None = None,  # an argument of gymnasium.make, which make_vec hands on
        **options: Any,
    ) -> None:
        if num_envs not in range(1, MAX_PLANTS + 1):
            raise UserError(f"num_envs cannot be {num_envs!r}. Allowed: 1 to {MAX_PLANTS}.")
        self.problem = problem = Problem(unit, **options)
        self._step_limit = _step_limit(max_episode_steps)
        if self._step_limit < problem.steps:
            problem.warn_of_late_entries(self._step_limit)
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(choose(str(autoreset_mode), modes, "autoreset_mode"))
        self.autoreset_mode, self.metadata = autoreset_mode, {"autoreset_mode": autoreset_mode}
        if problem.scenario.actions:
            raise UserError("a scenario with operator's actions needs make_vec(..., vectorization_mode='sync').")
        self.num_envs = num_envs
        self.action_names, self.observation_names = problem.action_names, problem.observe.names
        self.single_action_space, self.single_observation_space = problem.action_space, problem.observation_space
        self.action_space = batch_space(problem.action_space, num_envs)
        self.observation_space = batch_space(problem.observation_space, num_envs)

        start = Simulation(problem.plant, problem.scenario.model_copy(update={"faults": (), "variation": False}))
        self._truth = plant = start.truth
        self._targets = hidden_targets(plant.flowsheet) | plant.table.fault_targets
        self._causes = np.array([plant.table.causes.get(n) or None for n in range(max(plant.table.causes) + 1)], object)
        if lanes := _lanes(plant):
            self._banks = lanes.of(np.tile(start.values, (math.ceil(num_envs / LANES) * LANES, 1))).values
        else:
            self._banks = np.tile(start.values[:, None], (num_envs, 1, 1))
            self._recent = np.tile(start.recent, (num_envs, 1, 1))
        self._lanes, self._start = self._banks.shape[2], self._banks[0, :, 0].copy()
        self._steps = np.zeros(num_envs, dtype=np.int64)
        self._next_change = np.full(num_envs, math.inf)
        self._changes: list[list[tuple[float, str]]] = [[] for _ in range(num_envs)]
        self._faults: list[dict[str, list[Scheduled]]] = [{} for _ in range(num_envs)]
        self._ended: Flags | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        """With one seed, the plants get it and those that follow it. `options["reset_mask"]` picks the plants."""
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else [None if each is None else int(each) for each in seed]
        if len(seeds) != self.num_envs:
            raise UserError(f"give one seed, or one for each of the {self.num_envs} plants.")
        options = dict(options or {})
        chosen = np.array(options.pop("reset_mask", np.ones(self.num_envs, dtype=bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise UserError(f"reset_mask must hold True or False for each of the {self.num_envs} plants.")
        if self._ended is None and not chosen.all():
            raise ResetNeeded("Reset all the plants once, before you reset some of them with reset_mask.")
        targets = self.problem.targets_in(options)
        super().reset(seed=seeds[chosen.argmax()] if chosen.any() else None)
        info = self._restart_all(chosen, seeds, targets)
        self._ended = ~chosen if self._ended is None else self._ended & ~chosen
        return self.problem.observe(self._banks, self.num_envs), info

    def step(self, actions: Vector) -> tuple[Vector, Array, Flags, Flags, dict[str, Any]]:
        if self._ended is None:
            raise ResetNeeded("Call reset() before step().")
        restarting = self._ended if self._ended.any() else None
        if restarting is not None and self.autoreset_mode == AutoresetMode.DISABLED:
            raise ResetNeeded('Some episodes are over. Call reset(options={"reset_mask": terminated | truncated}).')
        problem, banks, count = self.problem, self._banks, self.num_envs
        problem.act(banks, actions, count)
        for plant in (self._next_change <= self._steps).nonzero()[0].tolist():
            self._change_faults(plant)
        earned = problem.earnings(banks)
        self._advance()
        rewards = problem.rewards(banks, count, earned)
        self._steps += 1
        info: dict[str, Any] = {"time_s": self._steps * float(problem.step_s), "_time_s": ~self._ended}
        if restarting is not None:
            info |= self._restart_all(restarting, None, problem.targets)
            rewards[restarting] = info["time_s"][restarting] = 0.0
        tripped = self._field(_TRIPPED) != 0
        if tripped.any():
            info |= {"first_out": self._causes[self._field(_FIRST_OUT).astype(int)], "_first_out": tripped.copy()}
        # Gymnasium's own limit truncates an episode even in the step that trips it.
        timed_out = ((self._steps >= problem.steps) & ~tripped) | (self._steps >= self._step_limit)
        self._ended = tripped | timed_out
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            info = self._restart_at_once(self._ended, info)
            self._ended = np.zeros(count, dtype=bool)
        return problem.observe(banks, count), rewards, tripped, timed_out, info

    def _field(self, place: int) -> Array:
        return self._banks[:, place].ravel()[: self.num_envs]

    def _restart_at_once(self, ended: Flags, last: dict[str, Any]) -> dict[str, Any]:
        """The ended episodes' last observations and `info` go under the keys that Gymnasium gives them."""
        observations, final = self.problem.observe(self._banks, self.num_envs), np.full(self.num_envs, None)
        for plant in ended.nonzero()[0]:
            final[plant] = observations[plant]
        return {
            **_masked("time_s", last["time_s"], ~ended),
            **{"final_obs": final, "_final_obs": ended.copy(), "_final_info": ended.copy()},
            "final_info": last | _masked("time_s", last["time_s"], ended),
            **self._restart_all(ended, None, self.problem.targets),
        }

    def _restart_all(self, chosen: Flags, seeds: Sequence[int | None] | None, targets: Targets) -> dict[str, Any]:
        """Returns the `info` of a reset."""
        for plant in chosen.nonzero()[0].tolist():
            self._restart(plant, plant_seed(seeds[plant] if seeds else None, self.np_random), targets)
        given: dict[str, Any] = {}
        for tag, place in zip(self.problem.setpoints, self.problem.target_places, strict=True):
            given |= _masked(tag, self._field(place), chosen)
        return _masked("seed", self._field(_SEED).astype(int), chosen) | {"targets": given, "_targets": chosen.copy()}

    def _advance(self) -> None:
        plant, scans = self._truth, self.problem.step_s * self._truth.scans_per_second
        if lanes := _lanes(plant):
            Banks(lanes, self._banks).run(scans)
        else:
            for bank, recent in zip(self._banks, self._recent, strict=True):
                model_of(plant).scans(bank.ravel(), recent, scans, interlock_of(plant))

    def _restart(self, plant: int, seed: int, targets: Targets) -> None:
        problem, (bank, lane) = self.problem, divmod(plant, self._lanes)
        state = self._banks[bank, :, lane]
        state[:] = self._start
        state[_SEED], self._steps[plant] = seed, 0
        problem.begin(state, seed, targets)
        if self._lanes == 1:
            self._recent[bank] = state
        hidden = variation(self._truth.flowsheet, seed) if problem.scenario.variation else []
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
            target = self._targets[changes.pop()[1]]
            for field, value in effect(target, self._faults[plant][target.name], step, self.problem.step_s).items():
                self._banks[bank, self._truth.index[field], lane] = value
        self._next_change[plant] = changes[-1][0]


@lru_cache(maxsize=8)
def _lanes(plant: Plant) -> Lanes | None:
    """The whole scan as vector code, unless the plant is so stiff that each copy needs the solver to itself.

    An episode ends at its trip, short of the stiff region of a runaway.
    """
    model = model_of(plant)
    nudged, nudges = np.tile(model.start(), (len(model.places) + 1, 1)), 1e-7 * np.minimum(model.typical, 1e6)
    nudged[np.arange(len(nudges)), model.places] += nudges
    rates = model.rates(nudged)
    if np.abs(np.linalg.eigvals((rates[:-1] - rates[-1]).T / nudges)).max() * plant.scan_s > _LONGEST_STEP:
        return None
    return Lanes(plant, plant.scan_s, plant.fields, partial(trip_demand, plant.flowsheet.trips))


def _masked(key: str, values: NDArray[Any], present: Flags) -> dict[str, Any]:
    """An entry of a vector environment's `info`: the values, and under `_key` the plants that have one."""
    return {key: np.where(present, values, 0), f"_{key}": present.copy()}


def _step_limit(max_episode_steps: int | None) -> float:
    """As in `gymnasium.make`, -1 means no limit."""
    if max_episode_steps is None or max_episode_steps == -1:
        return math.inf
    if not isinstance(max_episode_steps, int | np.integer) or max_episode_steps < 1:
        raise UserError(f"max_episode_steps cannot be {max_episode_steps!r}. Allowed: whole numbers from 1.")
    return max_episode_steps
