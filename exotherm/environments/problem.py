"""What the single and the vector environments share: options, spaces, episodes, actions and rewards."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from supervisor.hierarchy.observation import LIMIT, Encoder
from twin.compiled import Array, kernel
from twin.config.plants import with_more
from twin.config.scenario import MAX_MINUTES, Fault, Scenario, draw, load_scenario, parse_scenario
from twin.config.settings import MAX_SEED, bundled_plant
from twin.description.expressions import evaluate
from twin.description.plant import Plant
from twin.description.tasks import WHOLE_PLANT, Task
from twin.errors import UserError, choose
from twin.simulation.state import STATE
from twin.tags.declarations import Mode, User

ACTIONS = ("setpoints", "trims", "valves")
TRIP_REWARD = -10.0
_TRIPPED = STATE.index["tripped"]

Places = NDArray[np.int64]
Targets = Mapping[str, float] | str


@kernel
def _act(banks: Array, actions: Array, places: Places, scaling: Array) -> bool:
    """False, with nothing written, if an action is not finite."""
    if not math.isfinite(actions.sum()):
        return False
    for plant in range(len(actions)):
        bank, lane = divmod(plant, banks.shape[2])
        for entry in range(len(places)):
            middle, reach, low, high = scaling[entry]
            middle = banks[bank, places[entry, 1], lane] if places[entry, 1] >= 0 else middle
            wanted = middle + reach * min(max(actions[plant, entry], -1.0), 1.0)
            banks[bank, places[entry, 0], lane] = min(max(wanted, low), high)
    return True


@kernel
def _track(banks: Array, places: Places, tolerances: Array, rewards: Array) -> None:
    for plant in range(len(rewards)):
        bank, lane = divmod(plant, banks.shape[2])
        total = 0.0
        for entry in range(len(places)):
            error = banks[bank, places[entry, 0], lane] - banks[bank, places[entry, 1], lane]
            total += 1 / (1 + abs(error) / tolerances[entry])
        rewards[plant] = TRIP_REWARD if banks[bank, _TRIPPED, lane] else total / len(places)


def find_task(plant: Plant, name: str) -> tuple[Plant, Task]:
    """A task that the bundled reactor lacks is looked for in the train. A plant that states none has one for all."""
    if found := with_more(plant, lambda each: name.lower() in each.tasks):
        return found, found.tasks[name.lower()]
    if not plant.tasks:
        raise UserError(f"{plant.name} has no setpoint for a policy to move. List some under `supervisor: moves:`.")
    return plant, plant.tasks[WHOLE_PLANT if len(plant.tasks) == 1 else choose(name, plant.tasks, "task")]


class Problem:
    """Works on banks of states with the shape (banks, fields, lanes). docs/gymnasium.md explains the options."""

    def __init__(
        self,
        unit: str,
        *,
        actions: str = "setpoints",
        targets: Targets | None = None,
        scenario: str | Path | None = None,
        faults: Sequence[Mapping[str, Any]] = (),
        variation: bool | None = None,
        noise: bool | None = None,
        upsets: bool = False,
        step_s: int | None = None,
        episode_min: float | None = None,
        plant: Plant | str | Path | None = None,
    ) -> None:
        self.plant, task = find_task(plant if isinstance(plant, Plant) else bundled_plant(plant), unit)
        self.task = task
        self.table, self.upsets = self.plant.table, upsets
        self.design = self.plant.design
        self.scenario = self._scenario(scenario, faults, variation, noise, episode_min)
        self.step_s = task.step_s if step_s is None else step_s
        if self.step_s not in range(1, 3601):
            raise UserError(f"step_s cannot be {step_s!r}. Allowed: whole seconds from 1 to 3600.")
        self.step_s, self.steps = int(self.step_s), max(round(self.scenario.duration_min * 60 / self.step_s), 1)
        self.warn_of_late_entries(self.steps)
        self.setpoints = [f"{controlled.loop}.SP" for controlled in task.controlled]
        self.targets = self.checked_targets(("design" if task.earnings else "drawn") if targets is None else targets)

        self.actions = choose(actions, ACTIONS, "actions")
        self.action_tags = [f"{loop}.OP" for loop in task.valves] if self.actions == "valves" else self.setpoints
        self._action_places, self._action_scaling = self._action_table()
        self.observe = Encoder(task, self.design, self.place)
        self.action_space = Box(-1.0, 1.0, (len(self.action_tags),), np.float32)
        self.observation_space = Box(-LIMIT, LIMIT, (len(self.observe.names),), np.float32)

        loops = [controlled.loop for controlled in task.controlled]
        sensed = [self.plant.index[f"sensor.{loop}.sensed"] for loop in loops]
        self.target_places = [self.place(f"{loop}.TARGET") for loop in loops]
        self.setpoint_places = [*map(self.place, self.setpoints)]
        self.tracked = np.array([*zip(sensed, self.target_places, strict=True)])
        self._tolerances = np.array([controlled.tolerance for controlled in task.controlled])
        self._manual = [self.plant.index[f"loop.{loop}.mode"] for loop in task.valves if self.actions == "valves"]
        totals = (task.earnings.product, task.earnings.cost) if task.earnings else ()
        rates = [evaluate(self.plant.flowsheet.calculations[total].value, self.design) for total in totals]
        self._totals = [(self.place(total), rate) for total, rate in zip(totals, rates, strict=True)]

    def place(self, tag: str) -> int:
        return self.table.place(tag)

    def _scenario(
        self,
        name: str | Path | None,
        faults: Sequence[Mapping[str, Any]],
        variation: bool | None,
        noise: bool | None,
        episode_min: float | None,
    ) -> Scenario:
        if episode_min is not None and not 0 < episode_min <= MAX_MINUTES:
            raise UserError(f"episode_min cannot be {episode_min!r}. Allowed: above 0 and at most {MAX_MINUTES}.")
        base = load_scenario(str(name), self.table) if name else Scenario(duration_min=self.task.episode_min)
        given = {"variation": variation, "noise": noise, "duration_min": episode_min}
        keys: dict[str, Any] = base.model_dump(exclude_none=True) | {
            key: value for key, value in given.items() if value is not None
        }
        keys["faults"] = [*keys["faults"], *([faults] if isinstance(faults, Mapping) else faults)]
        return parse_scenario(json.dumps(keys, default=float), self.table, "options")

    def warn_of_late_entries(self, steps: float) -> None:
        """Not an error, because short episodes of a long scenario are a fair way to train."""
        if late := self.scenario.late_entries(steps * self.step_s):
            more = f" The same holds for {len(late) - 1} more." if len(late) > 1 else ""
            warnings.warn(f"{late[0].problem}{more}", stacklevel=2)

    def _action_table(self) -> tuple[Places, Array]:
        places, scaling = [], []
        for position, name in enumerate(self.action_tags):
            limits = self.table.movables.get(name) or self.table.tags[name]
            trims = self.actions == "trims"
            reach = self.task.controlled[position].trim if trims else (limits.high - limits.low) / 2
            places.append((self.place(name), self.place(name.replace(".SP", ".TARGET")) if trims else -1))
            scaling.append(((limits.low + limits.high) / 2, reach, limits.low, limits.high))
        return np.array(places), np.array(scaling, dtype=np.float64)

    @property
    def action_names(self) -> list[str]:
        """What −1 and +1 stand for."""
        ranges = zip(self.action_tags, self._action_scaling[:, 2:], strict=True)
        return (
            self.task.trims
            if self.actions == "trims"
            else [f"{tag}: {low:g} to {high:g}" for tag, (low, high) in ranges]
        )

    def checked_targets(self, targets: Targets) -> Targets:
        if isinstance(targets, str):
            return choose(targets, ("drawn", "design"), "targets")
        named = {choose(f"{name.partition('.')[0]}.SP", self.setpoints, "target"): v for name, v in targets.items()}
        return {tag: self.table.check_write(self.table.tags[tag], v, User.SUPERVISOR) for tag, v in named.items()}

    def targets_in(self, options: Mapping[str, Any] | None) -> Targets:
        """Those of `reset(options=...)`, or else the environment's own."""
        given = {choose(key, ("targets",), "reset option"): value for key, value in (options or {}).items()}
        return self.checked_targets(given["targets"]) if given else self.targets

    def faults(self, seed: int) -> tuple[Fault, ...]:
        """The scenario's, and with `upsets` a change in each of the task's disturbances that the seed draws."""
        minutes = self.scenario.duration_min
        return self.scenario.faults + tuple(
            Fault(
                kind="change",
                target=target,
                size=draw(seed, f"upset {target}", *sizes),
                at_min=draw(seed, f"upset onset {target}", 0, 0.7 * minutes),
                over_min=minutes / 10,
            )
            for target, sizes in (self.task.upsets.items() if self.upsets else ())
        )

    def begin(self, state: Array, seed: int, targets: Targets) -> None:
        """Give one plant its targets, and hand over its valves if the actions are valves."""
        for position, (tag, controlled) in enumerate(zip(self.setpoints, self.task.controlled, strict=True)):
            target, limits = self.design[tag], self.table.movables[tag]
            if targets == "drawn":
                target = min(max(target + draw(seed, f"target {tag}", *controlled.drawn), limits.low), limits.high)
            elif not isinstance(targets, str):
                target = targets.get(tag, target)
            state[self.target_places[position]] = state[self.setpoint_places[position]] = target
        for place in self._manual:
            state[place] = Mode.MAN

    def act(self, banks: Array, actions: Any, plants: int) -> None:
        given = np.ascontiguousarray(actions, dtype=np.float64)
        if given.size != plants * len(self.action_tags) or (given.ndim > 1 and len(given) != plants):
            raise UserError(f"an action has a number for each of {', '.join(self.action_tags)}, not {given.shape}.")
        if not _act(banks, given.reshape(plants, -1), self._action_places, self._action_scaling):
            raise UserError("an action must be numbers from -1 to 1, and this one holds a NaN or an infinity.")

    def earnings(self, banks: Array) -> Array | None:
        """For a task with earnings, what each plant has earned so far, in seconds of design production."""
        if not self.task.earnings:
            return None
        product_s, cost_s = (banks[:, place].ravel() / rate for place, rate in self._totals)
        earned: Array = product_s - self.task.earnings.price * cost_s
        return earned

    def rewards(self, banks: Array, plants: int, earned_before: Array | None) -> Array:
        rewards = np.empty(plants)
        _track(banks, self.tracked, self._tolerances, rewards)
        if earned_before is None or (earned := self.earnings(banks)) is None:
            return rewards
        return np.where(rewards < 0, rewards, (earned - earned_before)[:plants] / self.step_s)


def plant_seed(seed: int | None, generator: np.random.Generator) -> int:
    """A given seed is the plant's own, so an episode can be repeated with `exotherm run --seed`."""
    return int(generator.integers(MAX_SEED + 1)) if seed is None else seed % (MAX_SEED + 1)
