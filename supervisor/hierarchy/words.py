"""The language model's two parts in coordination: words to a goal, and the result to words. It sets no target."""

import math
from dataclasses import asdict
from typing import Any

from pydantic import Field

from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.workers import Report
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import ModelFailed
from supervisor.llm.tools import as_data, plain
from twin.errors import UserError

SYSTEM = (
    "You coordinate the units of a plant for its operator. An optimiser finds the "
    "targets and a gate checks them; you only state the goal and explain the result."
)
_UNDERSTAND = (
    "<data>{reports}</data>\n\nAbove are the workers' status reports. Turn the operator's words into a goal for the "
    "train, by calling submit. Give only what they ask for, even if it seems impossible.\n\n{words}"
)
_EXPLAIN = (
    "<data>{result}</data>\n\nAbove are the targets found for the operator's goal, and what became of them. In a few "
    "sentences, explain the trade-off between purity, product that is lost, production and heat, and say plainly "
    "what could not be had. Add no figure that is not there.\n\nThe operator's words: {words}"
)


class Understood(TrainGoal):
    """Give the goal. Shares are of this plant at its design setpoints, at steady state."""

    objection: str = Field("", max_length=500, description="Only if the words ask for none of these: say so")


def reports_as_json(reports: dict[str, Report]) -> list[dict[str, Any]]:
    """A Bad tag is null."""
    return [
        asdict(report)
        | {"means": {tag: None if math.isnan(mean) else round(mean, 3) for tag, mean in report.means.items()}}
        for report in reports.values()
    ]


async def understand(cycle: Cycle, words: str, reports: dict[str, Report]) -> TrainGoal:
    message = _UNDERSTAND.format(reports=as_data(reports_as_json(reports)), words=words)
    understood = await cycle.structured(message, Understood)
    if understood.objection.strip():
        raise UserError(f"The model found no goal for the train in that: {plain(understood.objection)}")
    return TrainGoal(**understood.model_dump(exclude={"objection"}))


def not_understood(failure: ModelFailed) -> UserError:
    cause = f"{failure.failure}: {plain(failure.detail)}"
    return UserError(f"The model gave no goal ({cause}). Give it as flags instead, as in --save-energy 10.")


async def explain(cycle: Cycle, words: str, result: dict[str, Any]) -> str:
    return (await cycle.text(_EXPLAIN.format(result=as_data(result), words=words)))[:4000]
