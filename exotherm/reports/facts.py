"""A report's facts, all read from the journal. None comes from a language model or a `Truth` tag."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from exotherm import recorded
from exotherm.recorded import INSTANT, Run
from exotherm.reports.totals import Total, totals
from twin.client import Event, PlantClient
from twin.errors import UserError
from twin.history.records import RESUMED, STARTED_ANEW, from_us, to_us
from twin.tags.alarms import Priority
from twin.tags.declarations import Tag
from twin.tags.overview import measured_counterpart

BEFORE_INCIDENT_S, AFTER_INCIDENT_S = 600, 300

_MINUTES = {"s": 1 / 60, "min": 1, "h": 60, "hr": 60, "d": 1440, "day": 1440}
# These are the processes' own traffic, or what users said to the supervisor in private.
_UNREPORTED_CALLS = ("Supervisor.Request", "Supervisor.Submit", "Supervisor.Attach", "SIS.Attach", "Sim.")


@dataclass(frozen=True)
class Entry:
    """`kind` is one of trip, alarm, operator, supervisor and system."""

    time: datetime
    plant_time_s: float | None
    kind: str
    text: str


@dataclass(frozen=True)
class Facts:
    title: str
    start: datetime
    end: datetime
    headline: list[str]
    ranges: list[dict[str, Any]]
    timeline: list[Entry]


async def shift(plant: PlantClient, start: datetime, end: datetime) -> Facts:
    return await _facts(plant, "Shift report", await _runs(plant, start, end), await _events(plant, start, end))


async def incident(plant: PlantClient, start: datetime, end: datetime) -> Facts:
    """The period's last trip, or else its last serious alarm, with the plant minutes around it."""
    events = await _events(plant, start, end)
    serious = [event for event, new in _alarm_changes(events) if new == "came" and event.severity >= Priority.HIGH]
    if not (found := [event for event in events if _is_trip(event)] or serious):
        raise UserError("The journal has no trip and no alarm of high priority in that period. Try an earlier --from.")
    moment, at_s = found[-1].time, found[-1].plant_time_s or 0.0
    first, last = await _window_around(plant, await _runs(plant, start, end), moment, at_s)
    nearby = [event for event in events if first <= event.time <= last]
    facts = await _facts(plant, "Incident report", await _runs(plant, first, last), nearby)
    what = found[-1].message if _is_trip(found[-1]) else f"Alarm {found[-1].alarm}: {found[-1].message}"
    then = [f"At {moment:%H:%M:%S} UTC, plant time {at_s:.1f} s: {what}"]
    for label, tag in (("diagnosis", "Supervisor.Diagnosis"), ("status", "Supervisor.Status")):
        if value := await _in_force(plant, tag, moment - INSTANT):
            then.append(f"The supervisor's {label} just before: {value}")
    return Facts(facts.title, facts.start, facts.end, [*then, *facts.headline], facts.ranges, facts.timeline)


async def _window_around(
    plant: PlantClient, runs: list[Run], moment: datetime, at_s: float
) -> tuple[datetime, datetime]:
    """When the plant minutes around a moment began and ended. They go on through a restart that resumed the plant."""
    first, last = runs[0].first, runs[-1].until
    for before, run in pairwise(runs):
        if not (before.stopped and await _in_force(plant, "Sim.Time", run.first)):
            if run.first > moment:
                last = run.first
                break
            first = run.first
    clock = await recorded.numbers(plant, "Sim.Time", first, last)
    inside = (to_us(first) <= clock.times_us) & (clock.times_us < to_us(last))
    early = clock.times_us[inside & (clock.values <= at_s - BEFORE_INCIDENT_S)]
    late = clock.times_us[inside & (clock.values > at_s + AFTER_INCIDENT_S)]
    return min(from_us(int(early[-1])) if len(early) else first, moment), from_us(int(late[0])) if len(late) else last


async def _facts(plant: PlantClient, title: str, runs: list[Run], events: list[Event]) -> Facts:
    start, end = runs[0].first, runs[-1].until
    tags = [tag for tag in plant.table.tags.values() if tag.bad_field or tag.name in plant.table.movables]
    made = measured_counterpart(plant.table, "Production")
    minutes, by_tag = await totals(plant, [tag.name for tag in tags], runs)
    ranges = [_range(tag, by_tag[tag.name]) for tag in tags]
    unknown = [f"{name} for {_duration(total.unknown_min)}" for name, total in by_tag.items() if total.unknown_min]
    timeline = [*_from_events(events), *await _supervisors_words(plant, start, end, events)]
    timeline.sort(key=lambda entry: entry.time)
    alarms = [event.alarm for event, new in _alarm_changes(events) if new == "came"]
    since = max((place for place, event in enumerate(events) if _starts_anew(event)), default=0)
    latest = {event.alarm: event for event in events[since:] if event.kind == "alarm"}
    open_alarms = [name for name, event in latest.items() if event.active or not event.acknowledged]
    counted = ", ".join(f"{name} ({alarms.count(name)})" for name in dict.fromkeys(alarms))
    writes = [event for event in events if event.kind == "write" and event.accepted and _is_reported(event)]
    by_supervisor = sum(event.user == "supervisor" for event in writes)
    headline = [
        f"Plant time: {minutes:.1f} min in {len(runs)} run{'s' * (len(runs) > 1)}",
        *(f"Production, from measurements: {_production(by_tag[tag.name], tag)}" for tag in tags if tag is made),
        f"Trips: {sum(map(_is_trip, events))}",
        f"Alarms: {counted or 'none'}",
        f"Of those, still active or unacknowledged: {', '.join(open_alarms) or 'none'}",
        f"Writes: {by_supervisor} by the supervisor, {len(writes) - by_supervisor} by others",
    ]
    if unknown:
        headline.append(f"Bad, and left out of totals and averages: {', '.join(unknown)}")
    return Facts(title, start, end, headline, ranges, timeline)


def _duration(minutes: float) -> str:
    return f"{minutes:.1f} min" if minutes >= 1 else f"{minutes * 60:.1f} s"


def _production(total: Total, tag: Tag) -> str:
    """A flow in kg/h adds up to kg. In a unit that names no time, as gpm does not, it is given as a mean."""
    unit, _, per = tag.unit.rpartition("/")
    amount = total.integral / _MINUTES[per] if per in _MINUTES else total.average
    made = f"about {amount:.{0 if abs(amount) >= 10 else 2}f} " + (
        unit if per in _MINUTES else f"{tag.unit} on average"
    )
    if not total.unknown_min:
        return made
    known = f"{made} in {_duration(total.known_min)}, and " if total.known_min else ""
    return f"{known}unknown for {_duration(total.unknown_min)}"


def _range(tag: Tag, total: Total) -> dict[str, Any]:
    values = {"minimum": total.minimum, "average": total.average, "maximum": total.maximum}
    return {"tag": tag.name, "unit": tag.unit} | {name: None if math.isnan(of) else of for name, of in values.items()}


async def _in_force(plant: PlantClient, tag: str, moment: datetime) -> Any:
    reading = await recorded.in_force(plant, tag, moment)
    return reading.value if reading else None


async def _runs(plant: PlantClient, start: datetime, end: datetime) -> list[Run]:
    """Each run's part of the period."""
    runs = [
        Run(max(run.first, start), min(run.until, end), run.stopped)
        for run in await recorded.runs(plant, start, end)
        if run.first < end and start < (run.stopped or run.until)
    ]
    if not runs:
        raise UserError("The journal has nothing from that period. Try an earlier --from.")
    return runs


async def _events(plant: PlantClient, start: datetime, end: datetime) -> list[Event]:
    """Without the standing trip that Exotherm 0.1 recorded again whenever the twin resumed."""
    events, resumed = [], None
    for event in await plant.event_history(start, end):
        if event.kind == "message" and event.source == "Sim":
            resumed = event if event.message.startswith(RESUMED) else None
        elif event.kind == "message" and event.source == "SIS":
            repeated = resumed and _is_trip(event) and await _in_force(plant, "SIS.Tripped", resumed.time)
            resumed = None
            if repeated:
                continue
        events.append(event)
    return events


async def _supervisors_words(plant: PlantClient, start: datetime, end: datetime, events: list[Event]) -> list[Entry]:
    """Its actions that no event tells of, as in a history from Exotherm 0.1."""
    entries, before, told = [], None, {event.message.partition("\n")[0] for event in events}
    for reading in await plant.history("Supervisor.Action", start, end, bounds=True):
        is_new = reading.value and reading.value != before and str(reading.value).partition("\n")[0] not in told
        if is_new and start <= reading.timestamp <= end:
            at_s = await _in_force(plant, "Sim.Time", reading.timestamp)
            entries.append(Entry(reading.timestamp, at_s, "supervisor", str(reading.value)))
        before = reading.value
    return entries


def _is_trip(event: Event) -> bool:
    return event.kind == "message" and event.source == "SIS" and event.severity >= Priority.URGENT


def _starts_anew(event: Event) -> bool:
    """The alarms of the run before are then gone, with no event of their own."""
    return event.kind == "message" and event.message == STARTED_ANEW


def _is_reported(event: Event) -> bool:
    return not event.source.startswith((*_UNREPORTED_CALLS, "Truth."))


def _alarm_changes(events: list[Event]) -> Iterator[tuple[Event, str]]:
    known: dict[str, Event] = {}
    for event in events:
        if _starts_anew(event):
            known.clear()
        if event.kind != "alarm":
            continue
        before = known.get(event.alarm)
        known[event.alarm] = event
        if event.active and not (before.active if before else event.acknowledged):
            yield event, "came"
        elif before and event.shelved != before.shelved:
            yield event, "was shelved or suppressed" if event.shelved else "is back in service"
        elif not event.active and (before is None or before.active):
            yield event, "cleared"
        elif event.acknowledged and not (before and before.acknowledged):
            comment = f', who wrote "{event.comment}"' if event.comment else ""
            yield event, f"was acknowledged by {event.user or 'an operator'}{comment}"


def _from_events(events: list[Event]) -> Iterator[Entry]:
    for event, new in _alarm_changes(events):
        text = f"{event.alarm} {new}" + f": {event.message}" * (new == "came")
        yield Entry(event.time, event.plant_time_s, "alarm", text)
    for event in events:
        if event.kind == "message" and _is_reported(event):
            kind = "supervisor" if event.source.startswith("Supervisor") else "system"
            yield Entry(event.time, event.plant_time_s, "trip" if event.source == "SIS" else kind, event.message)
        elif event.kind in ("write", "call") and _is_reported(event) and not event.source.endswith(".Acknowledge"):
            kind = "supervisor" if event.user == "supervisor" else "operator"
            yield Entry(event.time, event.plant_time_s, kind, event.message)
