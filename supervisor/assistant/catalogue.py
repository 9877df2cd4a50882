"""The plant's tools, each declared once for the built-in model and for MCP. It loads no numerics."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from supervisor.llm.tools import Arguments

TREND_MINUTES = 120

TagName = Annotated[str, Field(max_length=64)]
Setpoints = Annotated[
    dict[TagName, float],
    Field(min_length=1, max_length=16, description='Tags and values, such as {"FIC101.SP": 90, "TIC101.SP": 348}'),
]
Reason = Annotated[str, Field(min_length=1, max_length=1000, description="Why, for the operator, with the evidence")]


def spelt_out(setpoints: Mapping[str, float]) -> str:
    return ", ".join(f"{tag} = {value:g}" for tag, value in setpoints.items())


class ReadTags(Arguments):
    """Read tags now, with unit and description. A null value means Bad quality."""

    tags: list[TagName] = Field(
        [], max_length=60, description="Tags (TIC101.PV) or modules (TIC101). None gives the main process tags"
    )


class SummariseTrend(Arguments):
    """Summarise a measurement, setpoint or output over the recent past: range, slope, scatter and a short series."""

    tag: TagName
    minutes: float = Field(10, gt=0, le=TREND_MINUTES, description="Plant minutes back from now")


class ListAlarms(Arguments):
    """List the alarms that are active, unacknowledged or shelved, most severe first."""


class Diagnose(Arguments):
    """Get the estimator's ranked faults with evidence, its estimate of the true state, and the balance residuals."""


class RecentDecisions(Arguments):
    """List what the supervisor has lately noticed, advised, proposed and written, with its reasons."""


class CheckConstraints(Arguments):
    """Check each safety constraint now, and whether the plant stays safe if the setpoints hold."""


class WhatIf(Arguments):
    """Simulate setpoints for 15 minutes on the plausible plants, beside holding the present ones. Writes nothing."""

    setpoints: Setpoints


class ProposeSetpoints(Arguments):
    """Put setpoints to the safety gate. If they pass, they are written (auto mode), wait for an operator
    (supervised) or are shown as advice (advisory). Once written they are a goal that the planner follows until it
    expires or an operator acts. A refusal gives the reason and the nearest safe alternative."""

    setpoints: Setpoints
    reason: Reason
    minutes: float = Field(30, ge=0.5, le=480, description="Plant minutes for which the goal stands")
    panel: bool = Field(False, description="First have a review panel discuss it, which takes time and may veto")


class RecommendShutdown(Arguments):
    """Raise an alarm that asks the operator to trip the plant. Only a person can do so, in any mode."""

    reason: Reason


READING: dict[str, type[Arguments]] = {
    "read_tags": ReadTags,
    "summarise_trend": SummariseTrend,
    "list_alarms": ListAlarms,
    "diagnose": Diagnose,
    "recent_decisions": RecentDecisions,
    "check_constraints": CheckConstraints,
    "what_if": WhatIf,
}
ACTING: dict[str, type[Arguments]] = {"propose_setpoints": ProposeSetpoints, "recommend_shutdown": RecommendShutdown}
CATALOGUE = READING | ACTING
