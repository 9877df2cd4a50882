"""Kinds of panel, each with its InfluxQL."""

import math
from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

from exotherm.dashboards.files import DATASOURCE_UID
from twin.history.records import EventKind
from twin.tags.alarms import ALARM_PREFIX
from twin.tags.declarations import Kind, Tag
from twin.tags.history import ALARM_LEVELS

Panel = Builder[model.Panel]

_SOURCE = options.DataSourceRef("influxdb", DATASOURCE_UID)
# fill(none) joins the ten-second repeats of a steady value. A Bad sample has only a quality, so selecting that too
# yields a row with a null value, and the trend breaks there.
_BUCKETS = "WHERE $timeFilter GROUP BY time($__interval) fill(none)"
_NEWEST_FIRST = "AND $timeFilter ORDER BY time DESC LIMIT 200"
_UNITS = {"": "none", "%": "percent", "s": "s", "USD": "currencyUSD"}
_LEVEL_COLOURS = ("transparent", "purple", "blue", "yellow", "orange", "red")


class _Query(Dataquery, Builder[Dataquery]):
    """The SDK has no InfluxDB query of its own."""

    def __init__(self, query: str, ref: str = "A", **fields: Any) -> None:
        self._fields = {"refId": ref, "query": query, "rawQuery": True, "resultFormat": "time_series"} | fields

    def build(self) -> Dataquery:
        return self

    def to_json(self) -> dict[str, Any]:
        return self._fields


def _property(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(name, value)


def _words(words: Sequence[str], colours: Sequence[str]) -> list[model.ValueMapping]:
    results = {str(n): model.ValueMappingResult(word, colours[n], index=n) for n, word in enumerate(words)}
    return [model.ValueMap(results)]


def _decimals(tag: Tag) -> int:
    """Left to itself, Grafana shows 349.6 and 350.4 alike. This gives five digits or more at full scale."""
    if tag.kind != Kind.ANALOG:
        return 0
    if tag.low == -tag.high:  # an estimate or a residual, whose range says nothing about its size
        return 3
    return min(max(4 - math.floor(math.log10(max(abs(tag.low), abs(tag.high), 1))), 2), 4)


def _grey() -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text")


def _series(title: str, width: int) -> timeseries.Panel:
    return (
        timeseries.Panel()
        .title(title)
        .datasource(_SOURCE)
        .span(width)
        .height(8)
        .show_points(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.NONE))
    )


def trend(
    title: str, tags: Sequence[Tag], width: int = 12, function: str = "mean", limit: float | None = None
) -> Panel:
    """Tags of one unit of measure. `limit` draws a red line."""
    unit = tags[0].unit
    panel = _series(title, width).unit(_UNITS.get(unit, f"suffix: {unit}")).span_nulls(False)
    panel.decimals(max(map(_decimals, tags)))
    panel.description("\n\n".join(f"{tag.name}: {tag.description}" for tag in tags))
    for position, tag in enumerate(tags):
        stepped = tag.name.endswith((".SP", ".TARGET")) or tag.kind != Kind.ANALOG
        columns = f'{"last" if stepped else function}("value") AS "{tag.name}", max("quality") AS "quality"'
        panel.with_target(_Query(f'SELECT {columns} FROM "{tag.name}" {_BUCKETS}', chr(65 + position), alias="$col"))
        if stepped:
            panel.override_by_name(tag.name, [_property("custom.lineInterpolation", "stepAfter")])
    hidden = {"legend": True, "tooltip": True, "viz": True}
    panel.override_by_regexp("/^quality/", [_property("custom.hideFrom", hidden)])
    if limit is not None:
        steps = [model.Threshold(None, "transparent"), model.Threshold(limit, "red")]
        panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED))
        panel.axis_soft_min(limit).axis_soft_max(limit)
    return panel


def current(title: str, tag: Tag, width: int = 4) -> Panel:
    """The newest value in the range. A Bad one shows as such, and a flag that is set is red."""
    field = "text" if tag.kind == Kind.TEXT else "value"
    query = (
        f'SELECT "{field}" AS "{tag.name}", "quality" FROM "{tag.name}" WHERE $timeFilter ORDER BY time DESC LIMIT 1'
    )
    panel = (
        stat.Panel()
        .title(title)
        .description(f"{tag.name}: {tag.description}")
        .datasource(_SOURCE)
        .span(width)
        .height(4)
        .with_target(_Query(query, alias="$col"))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]).fields(f"/^{tag.name}$/"))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_scheme(_grey())
        .unit(_UNITS.get(tag.unit, f"suffix: {tag.unit}"))
        .decimals(_decimals(tag))
        .no_value("Bad or no data" if tag.bad_field else "–")
    )
    if tag.kind == Kind.FLAG:
        panel.mappings(_words(("no", "YES"), ("text", "red")))
    if tag.states:
        panel.mappings(_words(tag.states, ["text"] * len(tag.states)))
    return panel


def _log(title: str, query: str, width: int) -> table.Panel:
    panel = table.Panel().title(title).datasource(_SOURCE).span(width).height(8).inspect(True).no_value("–")
    return panel.with_target(_Query(query, resultFormat="table"))


def text_log(title: str, tag: Tag, width: int = 12) -> Panel:
    """Each new text of a tag."""
    query = f'SELECT "text" FROM "{tag.name}" WHERE "changed" = true AND "text" != \'\' {_NEWEST_FIRST}'
    return _log(title, query, width).description(f"{tag.name}: {tag.description}")


def event_log(title: str, kinds: Sequence[EventKind], columns: Sequence[str], width: int = 24) -> Panel:
    selected = ", ".join(f'"{column}"' for column in columns)
    return _log(title, f'SELECT {selected} FROM "events" WHERE {_of_kinds(*kinds)} {_NEWEST_FIRST}', width)


def alarm_timeline() -> Panel:
    pattern = ALARM_PREFIX.replace(".", r"\.")
    return (
        statetimeline.Panel()
        .title("Alarm timeline")
        .datasource(_SOURCE)
        .span(16)
        .height(8)
        .with_target(_Query(f'SELECT max("value") FROM /^{pattern}/ {_BUCKETS}', alias="$m"))
        .mappings(_words(ALARM_LEVELS, _LEVEL_COLOURS))
        .color_scheme(_grey())
        .merge_values(True)
        .show_value(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.SINGLE).sort(options.SortOrder.NONE))
        .no_value("No alarms")
    )


def alarm_rate() -> Panel:
    query = f'SELECT sum("annunciated") FROM "events" WHERE {_of_kinds(EventKind.ALARM)} AND $timeFilter'
    return (
        _series("Alarm rate", 8)
        .description("New calls on the operator in each interval, which is a minute unless the range is long.")
        .interval("1m")
        .with_target(_Query(f"{query} GROUP BY time($__interval) fill(0)", alias="alarms"))
        .draw_style(options.GraphDrawStyle.BARS)
        .fill_opacity(70)
        .min(0)
        .decimals(0)
        .no_value("No alarms")
    )


def annotation(name: str, kind: EventKind, colour: str, only: str = "") -> dashboard.AnnotationQuery:
    query = f'SELECT "message" FROM "events" WHERE {_of_kinds(kind)} {only}{_NEWEST_FIRST}'
    target = _Query(query, "Anno", fromAnnotations=True, queryType="tags", textColumn="message", name=name)
    return dashboard.AnnotationQuery().name(name).datasource(_SOURCE).enable(True).icon_color(colour).target(target)


def _of_kinds(*kinds: EventKind) -> str:
    return "(" + " OR ".join(f"\"kind\" = '{kind}'" for kind in kinds) + ")"
