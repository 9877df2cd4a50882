"""What a worker sees, moves and is judged on. Its Gymnasium environment follows from the same declaration."""

from collections.abc import Mapping
from dataclasses import dataclass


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
class Task:
    """`signals` are further tags to observe, each with a large departure from its design value.

    `valves` are the loops whose outputs a policy may take over. `upsets` are process changes to train against.
    """

    unit: str
    plant: str
    step_s: int
    worker_step_s: int
    episode_min: float
    controlled: tuple[Controlled, ...]
    valves: tuple[str, ...]
    signals: Mapping[str, float]
    upsets: Mapping[str, tuple[float, float]]

    @property
    def trims(self) -> list[str]:
        """What a worker's actions stand for, as its weight file records it."""
        return [f"{controlled.loop}.SP: its target ± {controlled.trim:g}" for controlled in self.controlled]


REACTOR = Task(
    unit="reactor",
    plant="reactor",
    step_s=1,
    worker_step_s=10,
    episode_min=20,
    controlled=(Controlled("TIC101", 0.5, 2.0, (-8.0, 0.0)), Controlled("FIC101", 2.0, 10.0, (-25.0, 5.0))),
    valves=("TIC102", "FIC101"),
    signals={"TIC102.PV": 5, "TIC101.OP": 5, "TIC102.OP": 30, "FI102.PV": 60, "TI103.PV": 3, "AI101.PV": 0.15},
    upsets={"feed_concentration": (-5, 2), "coolant_temperature": (-2, 2), "heat_transfer": (-4, 0)},
)
PREHEATER = Task(
    unit="preheater",
    plant="train",
    step_s=10,
    worker_step_s=10,
    episode_min=20,
    controlled=(Controlled("TIC201", 0.1, 2.0, (-8.0, 0.0)),),
    valves=("TIC201",),
    signals={"TIC201.OP": 30, "TI202.PV": 10, "FI201.PV": 10, "FI304.PV": 10, "TIC101.PV": 1},
    upsets={"preheater_heat_transfer": (-30, 0), "feed_concentration": (-8, 2)},
)
COLUMN = Task(
    unit="column",
    plant="train",
    step_s=60,
    worker_step_s=60,
    episode_min=120,
    controlled=(Controlled("AIC301", 0.05, 0.4, (-0.9, 0.3)), Controlled("AIC302", 0.1, 0.8, (-0.4, 1.5))),
    valves=("AIC301", "AIC302"),
    signals={"AIC301.OP": 10, "AIC302.OP": 0.3, "FI201.PV": 10, "AI101.PV": 0.05, "FI301.PV": 40, "FI304.PV": 10},
    upsets={"feed_concentration": (-10, 2), "volatility": (-8, 5)},
)
WORKER_TASKS = {task.unit: task for task in (REACTOR, PREHEATER, COLUMN)}
TRAIN = Task(
    unit="train",
    plant="train",
    step_s=10,
    worker_step_s=10,
    episode_min=240,
    controlled=tuple(loop for task in WORKER_TASKS.values() for loop in task.controlled),
    valves=tuple(valve for task in WORKER_TASKS.values() for valve in task.valves),
    signals={
        **{tag: size for task in WORKER_TASKS.values() for tag, size in task.signals.items() if tag != "TIC101.PV"},
        **{"LIC301.PV": 20, "LIC302.PV": 20, "C301.Energy": 30, "C301.OnSpec": 20},
    },
    upsets={target: sizes for task in WORKER_TASKS.values() for target, sizes in task.upsets.items()},
)
TASKS = WORKER_TASKS | {TRAIN.unit: TRAIN}
