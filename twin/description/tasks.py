"""What a learned policy sees, moves and is judged on, and what the coordinator trades off. A plant file states them."""

from dataclasses import dataclass

from twin.tags.declarations import Constraint

WHOLE_PLANT = "plant"  # the task that every plant has


@dataclass(frozen=True)
class Controlled:
    """A loop that has a target.

    `tolerance` is the error that halves its reward, `trim` the furthest that a worker may put the setpoint from the
    target, and `drawn` the range of an episode's target about the design value.
    """

    loop: str
    tolerance: float
    trim: float
    drawn: tuple[float, float]


@dataclass(frozen=True)
class Earnings:
    """A reward for the total `product`, less `price` times the total `cost`, each against the design point's."""

    product: str
    cost: str
    price: float


@dataclass(frozen=True)
class Task:
    """`signals` are further tags to observe, each with a large departure from its design value.

    `valves` are the loops whose outputs a policy may take over. `upsets` are process changes to train against. A task
    with a `worker_step_s` has a worker, which the coordinator can give its targets to.
    """

    unit: str
    step_s: int
    worker_step_s: int
    episode_min: float
    controlled: tuple[Controlled, ...]
    valves: tuple[str, ...]
    signals: dict[str, float]
    upsets: dict[str, tuple[float, float]]
    earnings: Earnings | None = None

    @property
    def trims(self) -> list[str]:
        """What a worker's actions stand for, as its weight file records it."""
        return [f"{controlled.loop}.SP: its target ± {controlled.trim:g}" for controlled in self.controlled]


@dataclass(frozen=True)
class Tradeoff:
    """The tags of the product (mol/min) and its heat (kJ/mol), and the loop of its purity (%).

    The coordinator keeps within `reserves`. `fitted` has each disturbance that it estimates, with the tag that shows it
    and the tasks that must have settled first. `earnings` and `true_purity` score it on the true plant.
    """

    product: str
    specific_heat: str
    purity: str
    specification: float
    reserves: tuple[Constraint, ...]
    fitted: dict[str, tuple[str, tuple[str, ...]]]
    earnings: Earnings
    true_purity: str
