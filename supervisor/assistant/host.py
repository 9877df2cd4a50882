"""What the tools need from the supervisor around them, live or offline."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol, TypeVar

from supervisor.assistant.catalogue import spelt_out
from supervisor.assistant.trends import Trends
from supervisor.core import Supervisor
from supervisor.hierarchy.workers import Move
from supervisor.planning.gate import ATTENDED, UNATTENDED, Criteria, Setpoints, Verdict
from supervisor.planning.planner import COORDINATOR, PLANNER, Goal
from supervisor.plausible import Plausible
from twin.measurements import Measurements
from twin.tags.declarations import OPERATORS, SupervisorMode, Value

Result = TypeVar("Result")


class Fate(StrEnum):
    REFUSED = "refused"
    VETOED = "vetoed by the panel"
    ADVISED = "shown as advice"
    PENDING = "waiting for approval"
    WRITTEN = "written"


@dataclass(frozen=True)
class Proposal:
    """With `goal_s`, the planner follows these setpoints for that long once they are written.

    `overrides` is the operator's count of actions when its author began to think. A later action refuses it.
    `cycle` names the author's records in the audit log. With `serving`, it is a step toward that source's goal.
    A `routine` write is recorded and not announced.
    """

    setpoints: Setpoints
    reason: str
    source: str
    goal_s: float = 0.0
    urgent: bool = False
    overrides: float | None = None
    cycle: str = ""
    serving: str = ""
    routine: bool = False
    id: str = field(default_factory=lambda: str(secrets.randbelow(900_000) + 100_000))

    @classmethod
    def of_worker(cls, move: Move) -> "Proposal":
        return cls(move.setpoints, move.reason, move.source, move.goal_s, serving=COORDINATOR, routine=move.routine)

    @property
    def criteria(self) -> Criteria:
        return ATTENDED if self.source == PLANNER else UNATTENDED

    def as_goal(self, standing: Goal | None, now_s: float, overrides: float) -> Goal:
        """Setpoints of the present goal that this proposal does not name are kept."""
        kept = dict(standing.setpoints) if standing else {}
        return Goal(kept | dict(self.setpoints), self.serving or self.source, now_s + self.goal_s, overrides)

    def __str__(self) -> str:
        return spelt_out(self.setpoints)


# Hears a proposal that has passed the gate, and returns its objection, if it has one.
Veto = Callable[[Proposal, Verdict], Awaitable[str | None]]


def is_unaided(mode: SupervisorMode, source: str) -> bool:
    """Whether what this source proposes would be written without a person asking for it or approving it."""
    return mode == SupervisorMode.AUTO and source not in OPERATORS


class ToolHost(Protocol):
    """Serves one run of the plant, from its first measurements on."""

    supervisor: Supervisor
    trends: Trends

    @property
    def measurements(self) -> Measurements: ...

    @property
    def mode(self) -> SupervisorMode: ...

    @property
    def overrides(self) -> float: ...

    @property
    def decisions(self) -> Sequence[tuple[float, str]]: ...

    @property
    def caveat(self) -> str:
        """What a reader of the values must know, if anything."""

    async def read(self, tags: Sequence[str]) -> dict[str, Value | None]:
        """With the supervisor's rights."""

    async def alarms(self) -> list[dict[str, Any]]: ...

    async def simulate(self, work: Callable[[Plausible | None], Result]) -> Result:
        """Run rollouts on the newest plausible plants without holding up the planner."""

    async def propose(self, proposal: Proposal, veto: Veto | None = None) -> tuple[Fate, Verdict]: ...

    def recommend_shutdown(self, source: str, reason: str) -> None: ...
