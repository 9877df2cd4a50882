"""The dashboards and provisioning of a plant. `python -m exotherm.dashboards.generate` rewrites grafana/."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, Row, TimePicker
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DashboardLinkType

from exotherm.dashboards.files import FOLDER_TITLE, FOLDER_UID, GRAFANA, INFLUX_USER, datasource
from exotherm.dashboards.panels import (
    Panel,
    alarm_rate,
    alarm_timeline,
    annotation,
    current,
    event_log,
    text_log,
    trend,
)
from twin.config.settings import bundled_plant
from twin.description.plant import Plant
from twin.history.records import EventKind
from twin.tags.declarations import EVERYONE, Kind, Tag, Unit
from twin.tags.history import SAMPLED
from twin.tags.overview import measured_counterpart
from twin.tags.table import TagTable

MOUNTED_AT = "/etc/grafana/dashboards"
_VARIABLE = "EXOTHERM_HISTORY__INFLUX__"

# A text opens a row of that title.
Layout = Iterator[Panel | str]


def _process(table: TagTable, unit: Unit) -> Layout:
    """A row for each module with a PV, an SP and an OP; then the unit's other public numbers."""
    tags = table.tags
    loops = [name for name in unit.modules if all(f"{name}.{item}" in tags for item in ("PV", "SP", "OP"))]
    others = [tag for tag in unit.tags if tag.module not in loops and tag.kind == Kind.ANALOG]
    instruments = [tag for tag in others if tag.name.endswith(".PV")]
    results = [tag for tag in others if tag not in instruments and tag.readers == EVERYONE]
    yield current("Tripped", tags["SIS.Tripped"])
    yield current("Plant time", tags["Sim.Time"])
    yield current("Supervisor mode", tags["Supervisor.Mode"])
    yield current("Supervisor", tags["Supervisor.Status"], 12)
    if not measured_counterpart(table, "Production"):
        results += [tag for tag in unit.tags if tag.name == "Truth.Production"]
    for tag, width in _side_by_side(results):
        margin = _item(tag) == "Margin"
        truth = [true for true in unit.tags if true.name == f"Truth.{_item(tag)}" != tag.name and true.unit == tag.unit]
        title = "Margin to trip" if margin else re.sub(r"\B[A-Z]", r" \g<0>", _item(tag)).capitalize()
        yield trend(title, [tag, *truth], width, "min" if margin else "mean", 0 if margin else None)
    for loop in loops:
        yield f"{loop}: {unit.modules[loop]}"
        yield trend(f"{loop} PV and SP", [tags[f"{loop}.PV"], tags[f"{loop}.SP"]], 16)
        yield trend(f"{loop} OP", [tags[f"{loop}.OP"]], 8)
    if instruments:
        yield "Other instruments"
        yield from (trend(tag.description, [tag], width) for tag, width in _side_by_side(instruments))


def _safety(plant: Plant) -> Layout:
    tags, thermometer = plant.table.tags, plant.flowsheet.thermometer
    yield current("Tripped", tags["SIS.Tripped"])
    yield current("First-out", tags["SIS.FirstOut"], 8)
    yield current("Peak temperature", tags["Truth.Peak"])
    yield current("Active faults", tags["Truth.Faults"], 8)
    if thermometer and thermometer.unit == "K":
        yield trend("True against measured temperature", [tags["Truth.T"], tags[thermometer.tag]], 16, "max")
    else:
        yield trend("True temperature", [tags["Truth.T"]], 8 if thermometer else 16, "max")
        yield from ([trend("Measured temperature", [tags[thermometer.tag]], 8, "max")] if thermometer else ())
    if margins := [tag for tag in (tags.get("Truth.Margin"), measured_counterpart(plant.table, "Margin")) if tag]:
        yield trend("Margin to trip", [tag for tag in margins if tag.unit == margins[0].unit], 8, "min", 0)
    yield "Alarms"
    yield alarm_timeline()
    yield alarm_rate()
    yield event_log("Alarm log", [EventKind.ALARM], ["source", "new", "severity", "message", "user"], 16)
    yield text_log("First-outs", tags["SIS.FirstOut"], 8)
    yield "Records"
    audited = [EventKind.WRITE, EventKind.CALL]
    yield event_log("Writes and calls", audited, ["user", "source", "old", "new", "refusal"], 16)
    yield trend("Waiting for InfluxDB", [tags["History.Backlog"]], 8)


def _supervisor(table: TagTable) -> Layout:
    """Every text under Supervisor.* gets a log, and every number a trend in the row that its name implies."""
    tags = table.tags
    own = [tag for tag in tags.values() if tag.module == "Supervisor" and tag.name not in SAMPLED]
    texts = [tag for tag in own if tag.kind == Kind.TEXT and tag.name != "Supervisor.Status"]
    numbers = [tag for tag in own if tag.kind in (Kind.ANALOG, Kind.COUNT)]
    residuals = [tag for tag in numbers if tag.name.endswith("Residual")]
    statistics = [tags["Supervisor.T2"], tags["Supervisor.SPE"]]
    model = [tag for tag in numbers if _item(tag).startswith("Model")]
    estimates = [tag for tag in numbers if tag.kind == Kind.ANALOG and tag not in (*residuals, *statistics, *model)]
    yield current("Mode", tags["Supervisor.Mode"])
    yield current("Status", tags["Supervisor.Status"], 20)
    yield trend("Residuals, in standard deviations", residuals)
    yield trend("T² and SPE, over their limits", statistics, function="max", limit=1)
    yield from (text_log(_item(tag), tag, width) for tag, width in _side_by_side(texts, 2))
    for title, group in (("Estimates", estimates), ("Language model", model)):
        if group:
            yield title
            yield from (trend(tag.description, [tag], width) for tag, width in _side_by_side(group))


def _item(tag: Tag) -> str:
    return tag.name.partition(".")[2]


def _side_by_side(tags: Sequence[Tag], most: int = 3) -> Iterator[tuple[Tag, int]]:
    """Each with its width, `most` to a line, in a grid of 24."""
    for first in range(0, len(tags), most):
        line = tags[first : first + most]
        yield from ((tag, 24 // len(line)) for tag in line)


def _dashboard(name: str, title: str, layout: Layout) -> tuple[str, str]:
    siblings = DashboardLink("Exotherm").type(DashboardLinkType.DASHBOARDS).tags(["exotherm"]).keep_time(True)
    setpoints = 'AND "source" =~ /\\.SP$/ AND "accepted" = true '
    board = (
        Dashboard(title)
        .uid(f"exotherm-{name}")
        .tags(["exotherm"])
        .time("now-15m", "now")
        .refresh("5s")
        .timepicker(TimePicker().refresh_intervals(["1s", "5s", "30s", "5m"]))
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(siblings)
        .variables([])
        .annotation(annotation("Faults", EventKind.FAULT, "orange"))
        .annotation(annotation("Trips", EventKind.TRIP, "red"))
        .annotation(annotation("Setpoint writes", EventKind.WRITE, "blue", setpoints))
    )
    for item in layout:
        board = board.with_row(Row(item)) if isinstance(item, str) else board.with_panel(item)
    document = json.loads(JSONEncoder().encode(board.build()))
    for control in (*document["links"], *document["annotations"]["list"]):
        del control["placement"]  # the SDK's default tucks them away in a menu
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = number
        panel.get("options", {}).pop("footer", None)  # the SDK's default for tables, which Grafana has dropped
    return f"dashboards/{name}.json", json.dumps(document, indent=1, sort_keys=True) + "\n"


def dashboards(plant: Plant) -> dict[str, str]:
    """The text of each, by its path. Each unit that has instruments gets a process dashboard."""
    table = plant.table
    first, *further = [u for u in table.own.units if any(t.name.endswith(".PV") for t in u.tags)] or table.own.units[:1]
    taken = ("process", "safety", "supervisor")
    names = {unit.name: unit.name.lower()[:28] + "-u" * (unit.name.lower() in taken) for unit in further}
    return dict(
        [
            _dashboard("process", "Process", _process(table, first)),
            *(_dashboard(names[unit.name], f"Process: {unit.name}", _process(table, unit)) for unit in further),
            _dashboard("safety", "Safety", _safety(plant)),
            _dashboard("supervisor", "Supervisor", _supervisor(table)),
        ]
    )


def generate(plant: Plant, mounted_at: str = MOUNTED_AT) -> dict[str, str]:
    """The dashboards and their provisioning, by path. Grafana will find the dashboards at `mounted_at`."""
    # One form must serve every version, and InfluxDB 2 and 3 take an API token as the password of any user.
    source = datasource(f"${{{_VARIABLE}URL}}", f"${{{_VARIABLE}BUCKET}}", f"{INFLUX_USER}:${{{_VARIABLE}TOKEN}}")
    provider = {"name": "Exotherm", "folder": FOLDER_TITLE, "folderUid": FOLDER_UID, "type": "file"}
    provisioning = {
        "datasources": {"datasources": [source]},
        "dashboards": {"providers": [provider | {"options": {"path": mounted_at}}]},
    }
    note = "# Generated by: python -m exotherm.dashboards.generate\n"
    return dashboards(plant) | {
        f"provisioning/{kind}/exotherm.yaml": note + yaml.safe_dump({"apiVersion": 1} | content, sort_keys=False)
        for kind, content in provisioning.items()
    }


def bundled_files() -> dict[str, str]:
    return generate(bundled_plant("train"))


def write(plant: Plant, folder: Path, mounted_at: str = MOUNTED_AT) -> list[Path]:
    """Dashboards of ours that this plant does not have are removed, and any others are left."""
    files = {folder / relative: text for relative, text in generate(plant, mounted_at).items()}
    for stale in set(folder.glob("dashboards/*.json")) - files.keys():
        if f'"uid": "exotherm-{stale.stem}"'.encode() in stale.read_bytes():
            stale.unlink()
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    return list(files)


if __name__ == "__main__":
    print(*write(bundled_plant("train"), GRAFANA), sep="\n")
