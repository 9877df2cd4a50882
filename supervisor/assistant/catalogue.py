"""The plant's tools, each declared once for the built-in model and for MCP. It loads no numerics."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from supervisor.llm.messages import ToolSpec
from supervisor.llm.tools import Arguments, spec_of
from twin.tags.table import TagTable

TREND_MINUTES = 120


def _without_nulls(given: Any) -> Any:
    """Some hosts send every setpoint of the schema, with null for those that are to stay."""
    return {tag: value for tag, value in given.items() if value is not None} if isinstance(given, dict) else given


def _as_list(given: Any) -> Any:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else given


TagName = Annotated[str, Field(max_length=64)]
Setpoints = Annotated[dict[TagName, float], Field(min_length=1, max_length=16), BeforeValidator(_without_nulls)]
Reason = Annotated[str, Field(min_length=1, max_length=1000, description="Why, for the operator, with the evidence")]


def spelt_out(setpoints: Mapping[str, float]) -> str:
    return ", ".join(f"{tag} = {value:g}" for tag, value in setpoints.items())


class ReadTags(Arguments):
    """Read tags now, with unit and description. A null value means Bad quality."""

    tags: Annotated[list[TagName], BeforeValidator(_as_list)] = Field(
        [], max_length=60, description="Tags or whole modules. Leave it out for the main process tags"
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
    """Find out why a setpoint was changed: what the supervisor has lately noticed, advised and written, and why."""


class CheckConstraints(Arguments):
    """Check whether the plant is safe: each safety constraint now, and the trip risk if the setpoints hold."""


class WhatIf(Arguments):
    """Find out what would happen with other setpoints, by simulating until the plant settles. It changes nothing."""

    setpoints: Setpoints


class ProposeSetpoints(Arguments):
    """Change setpoints. If they pass the safety gate, they are written (auto mode), wait for an operator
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


def spec_for(name: str, table: TagTable) -> ToolSpec:
    """The tool as this plant has it. A small model finds a setpoint only if the schema names it."""
    spec = spec_of(name, CATALOGUE[name])
    if "setpoints" not in (properties := spec.schema["properties"]):
        return spec
    tags = (table.tags[tag] for tag in table.movables)
    named = {tag.name: {"type": "number", "description": f"{tag.description}, {tag.unit}"} for tag in tags}
    setpoints = {"type": "object", "description": "Only those that are to change", "properties": named}
    return replace(spec, schema={**spec.schema, "properties": properties | {"setpoints": setpoints}})
