"""The plant in brief: what a model is told before it calls any tool, and whether that has changed."""

from collections.abc import Mapping
from typing import Any

from supervisor.assistant.host import ToolHost
from supervisor.assistant.trends import rounded
from supervisor.llm.tools import as_data
from twin.description.expressions import fields_in
from twin.description.flowsheet import Instrument
from twin.tags.declarations import Tag
from twin.tags.table import TagTable

_TUNING = (".KC", ".TI", ".TD", ".TF", ".WSP")
# A reading that has moved by less than this share of its range is no news. Valves and flows swing with the noise.
_QUIET_SHARE, _QUIET_FLOW_SHARE = 0.02, 0.15
_QUIET_SIZE_SHARE = 0.25


def main_tags(table: TagTable) -> list[Tag]:
    return [tag for tag in table.measured if tag.module not in ("Sim", "Supervisor") and not tag.name.endswith(_TUNING)]


def in_words(tag: Tag, value: Any) -> Any:
    return tag.states[int(value)] if tag.states and value is not None else rounded(value)


def readings(host: ToolHost) -> dict[str, Any]:
    tags = main_tags(host.supervisor.planner.gate.table)
    return {tag.name: in_words(tag, rounded(host.measurements[tag.name])) for tag in tags}


def caveat(host: ToolHost) -> dict[str, Any]:
    return {"caveat": host.caveat} if host.caveat else {}


async def briefing(host: ToolHost) -> dict[str, Any]:
    """It holds no text that a user or an agent wrote."""
    alarms = await host.alarms()
    perception, planner = host.supervisor.perception, host.supervisor.planner
    assert perception is not None
    goal = planner.goal
    return {
        "plant_time_s": host.measurements.time_s,
        "mode": host.mode.name.lower(),
        "tags": readings(host),
        "alarms": [{"name": alarm["name"], "message": alarm["message"]} for alarm in alarms if alarm["active"]],
        "diagnosis": str(perception.diagnosis),
        "if_the_setpoints_hold": planner.holding and str(planner.holding),
        "goal": goal and {"setpoints": goal.setpoints, "from": goal.source, "until_s": goal.expires_s},
    } | caveat(host)


def with_data(data: Mapping[str, Any], task: str) -> str:
    return f"<data>{as_data(data)}</data>\n\n{task}"


class Situation:
    """The facts behind a review. While they stay the same, another review is not needed."""

    def __init__(self, host: ToolHost, brief: Mapping[str, Any]) -> None:
        perception, planner = host.supervisor.perception, host.supervisor.planner
        assert perception is not None
        self._host = host
        self._sizes = {f.label: f.size or 0.0 for f in perception.diagnosis.findings if f.probability > 0.5}
        self._readings: dict[str, tuple[float, float]] = {}
        exact, sheet = {}, host.supervisor.plant.flowsheet
        flows = {each.tag for each in sheet.instruments.values() if _is_flow(each)}
        for tag in main_tags(planner.gate.table):
            value = brief["tags"][tag.name]
            if tag.name.endswith(".PV") and value is not None:
                share = _QUIET_FLOW_SHARE if tag.name in flows else _QUIET_SHARE
                self._readings[tag.name] = (value, share * (tag.high - tag.low))
            elif tag.name.endswith((".PV", ".SP", ".TARGET", ".MODE")) and f"{tag.module}.SP" not in _cascaded(brief):
                exact[tag.name] = value
        at_risk = bool(planner.holding and planner.holding.trip_risk > 0.5)
        alarms = {alarm["name"] for alarm in brief["alarms"] if not alarm["name"].startswith("Supervisor.")}
        self._kind = (brief["mode"], brief["goal"], host.measurements["SIS.Tripped"], at_risk, alarms, exact)

    def same_as(self, other: "Situation | None") -> bool:
        if other is None or (self._host, self._kind) != (other._host, other._kind):
            return False
        return (
            self._sizes.keys() == other._sizes.keys()
            and all(abs(size - other._sizes[f]) <= _QUIET_SIZE_SHARE * abs(size) for f, size in self._sizes.items())
            and all(abs(value - other._readings[tag][0]) <= quiet for tag, (value, quiet) in self._readings.items())
        )


def _is_flow(instrument: Instrument) -> bool:
    return any(name.startswith("valve.") for name in fields_in(instrument.measures))


def _cascaded(brief: Mapping[str, Any]) -> set[str]:
    """Setpoints that another loop moves all the time."""
    return {name.replace(".MODE", ".SP") for name, value in brief["tags"].items() if value == "CAS"}
