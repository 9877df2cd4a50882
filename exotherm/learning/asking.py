"""A language model for a command that has no supervisor behind it."""

import asyncio
from typing import Any

from supervisor.hierarchy import words
from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.workers import Report
from supervisor.llm.access import find_access, why_no_model
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import ModelFailed
from supervisor.llm.model import Model
from supervisor.llm.tools import plain
from twin.config.settings import Settings
from twin.errors import UserError


def configured_model(settings: Settings) -> Model:
    """It spends from the same monthly budget as the supervisor of this state folder."""
    if (access := find_access(settings.model)) is None:
        raise UserError(f"No language model is configured: {why_no_model(settings.model)}.")
    return Model(settings.model, access, settings.state_dir / "supervisor" / "budget.json")


class GoalInterpreter:
    """The model's two parts in an offline coordination."""

    def __init__(self, settings: Settings, said: str) -> None:
        self._settings, self._said = settings, plain(said)
        self._cycle()  # so that a missing model is reported before the run

    def _cycle(self) -> Cycle:
        """With a model of its own, as an SDK's client cannot outlive its event loop."""
        return Cycle(configured_model(self._settings), words.SYSTEM, deadline_s=self._settings.model.deadline_s)

    def understand(self, reports: dict[str, Report]) -> TrainGoal:
        try:
            return asyncio.run(words.understand(self._cycle(), self._said, reports))
        except ModelFailed as failure:
            raise words.not_understood(failure) from None

    def explain(self, result: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"explanation": asyncio.run(words.explain(self._cycle(), self._said, result))}
        except ModelFailed as failure:
            return {"notes": [*result["notes"], f"The model gave no explanation ({failure.failure})."]}
