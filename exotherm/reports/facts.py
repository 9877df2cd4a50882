"""A report's facts, all read from the journal. Nothing here is a model's word, and nothing is under `Truth`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from twin.client import Event, PlantClient
from twin.errors import UserError
from twin.tags.alarms import Priority
from twin.tags.declarations import Tag

BEFORE_INCIDENT_S, AFTER_INCIDENT_S = 600, 300

_INTERVALS = 200
_INSTANT = timedelta(microseconds=1)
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
    return await _facts(plant, "Shift report", start, end, await plant.event_history(start, end))


async def incident(plant: PlantClient, start: datetime, end: datetime) -> Facts:
    """The period's last trip, or else its last serious alarm, with the plant minutes around it."""
    events = await plant.event_history(start, end)
    serious = [event for event, new in _alarm_changes(events) if new == "came" and event.severity >= Priority.HIGH]
    if not (found := [event for event in events if _is_trip(event)] or serious):
        raise UserError("The journal has no trip and no alarm of high priority in that period. Try an earlier --from.")
    moment, at_s = found[-1].time, found[-1].plant_time_s or 0.0
    first, last = next(run for run in reversed(await _runs(plant, start, end)) if run[0] <= moment)
    interval = (last - first) / _INTERVALS
    clock = await plant.aggregate("Sim.Time", first, last, interval.total_seconds(), "maximum")
    times = [(reading.timestamp, float(reading.value)) for reading in clock if reading.value is not None]
    first = min(next((time for time, at in times if at >= at_s - BEFORE_INCIDENT_S), first), moment)
    last = min(next((time + interval for time, at in times if at > at_s + AFTER_INCIDENT_S), last), last)
    facts = await _facts(plant, "Incident report", first, last, [e for e in events if first <= e.time <= last])
    what = found[-1].message if _is_trip(found[-1]) else f"Alarm {found[-1].alarm}: {found[-1].message}"
    then = [f"At {moment:%H:%M:%S} UTC, plant time {at_s:.1f} s: {what}"]
    for label, tag in (("diagnosis", "Supervisor.Diagnosis"), ("status", "Supervisor.Status")):
        if value := await _in_force(plant, tag, moment - _INSTANT):
            then.append(f"The supervisor's {label} just before: {value}")
    return Facts(facts.title, first, last, [*then, *facts.headline], facts.ranges, facts.timeline)


async def _facts(plant: PlantClient, title: str, start: datetime, end: datetime, events: list[Event]) -> Facts:
    if not (runs := await _runs(plant, start, end)):
        raise UserError("The journal has nothing from that period. Try an earlier --from.")
    tags = [tag for tag in plant.table.measured if tag.bad_field or tag.name in plant.table.movables]
    by_run = [await _integrals(plant, tags, *run) for run in runs]
    totals = {name: sum(run[name] for run in by_run) for name in by_run[0]}
    start, minutes, made = runs[0][0], totals["Sim.Time"], totals["R101.Production"]
    ranges = [await _range(plant, tag, start, end, totals[tag.name] / minutes if minutes else None) for tag in tags]
    timeline = [*_from_events(events), *await _supervisors_words(plant, start, end)]
    timeline.sort(key=lambda entry: entry.time)
    alarms = [event.alarm for event, new in _alarm_changes(events) if new == "came"]
    latest = {event.alarm: event for event in events if event.kind == "alarm"}
    open_alarms = [name for name, event in latest.items() if event.active or not event.acknowledged]
    counted = ", ".join(f"{name} ({alarms.count(name)})" for name in dict.fromkeys(alarms))
    writes = [event for event in events if event.kind == "write" and event.accepted and _is_reported(event)]
    by_supervisor = sum(event.user == "supervisor" for event in writes)
    headline = [
        f"Plant time: {minutes:.1f} min in {len(runs)} run{'s' * (len(runs) > 1)}",
        f"Production, from measurements: about {made:.0f} mol",
        f"Trips: {sum(map(_is_trip, events))}",
        f"Alarms: {counted or 'none'}",
        f"Of those, still active or unacknowledged: {', '.join(open_alarms) or 'none'}",
        f"Writes: {by_supervisor} by the supervisor, {len(writes) - by_supervisor} by others",
    ]
    return Facts(title, start, end, headline, ranges, timeline)


async def _in_force(plant: PlantClient, tag: str, moment: datetime) -> Any:
    around = await plant.history(tag, moment, moment + _INSTANT, bounds=True)
    return next((reading.value for reading in around if reading.timestamp <= moment), None)


async def _runs(plant: PlantClient, start: datetime, end: datetime) -> list[tuple[datetime, datetime]]:
    """Each run's part of the period. Plant time starts again with each."""
    starts: dict[object, datetime] = {}
    for reading in await plant.history("Sim.Run", start, end, bounds=True):
        if reading.value is not None and reading.timestamp < end:
            starts.setdefault(reading.value, max(reading.timestamp, start))
    return [(first, last) for first, last in pairwise([*starts.values(), end]) if first < last]


async def _integrals(plant: PlantClient, tags: list[Tag], start: datetime, end: datetime) -> dict[str, float]:
    """Each tag over one run's plant minutes, and those minutes under Sim.Time. The plant's speed may vary.

    The journal holds changes, so a value stands until the next; so does the last one before a Bad spell.
    """
    interval_s = max((end - start).total_seconds() / _INTERVALS, 0.001)
    clock_s, minutes = float(await _in_force(plant, "Sim.Time", start) or 0), []
    for reading in await plant.aggregate("Sim.Time", start, end, interval_s, "maximum"):
        before_s, clock_s = clock_s, max(float(reading.value or 0), clock_s)
        minutes.append((clock_s - before_s) / 60)
    integrals = {"Sim.Time": sum(minutes)}
    for tag in tags:
        value, integrals[tag.name] = await _in_force(plant, tag.name, start) or 0.0, 0.0
        for passed, average in zip(minutes, await plant.aggregate(tag.name, start, end, interval_s), strict=True):
            value = value if average.value is None else average.value
            integrals[tag.name] += passed * float(value)
    return integrals


async def _range(plant: PlantClient, tag: Tag, start: datetime, end: datetime, average: float | None) -> dict[str, Any]:
    values, whole_s = [await _in_force(plant, tag.name, start)], (end - start).total_seconds() + 1
    for function in ("minimum", "maximum"):
        values.append((await plant.aggregate(tag.name, start, end, whole_s, function))[0].value)
    known = [value for value in values if value is not None]
    low, high = min(known, default=None), max(known, default=None)
    return {"tag": tag.name, "unit": tag.unit, "minimum": low, "average": average if known else None, "maximum": high}


async def _supervisors_words(plant: PlantClient, start: datetime, end: datetime) -> list[Entry]:
    entries, before = [], None
    for reading in await plant.history("Supervisor.Action", start, end, bounds=True):
        if reading.value and reading.value != before and start <= reading.timestamp <= end:
            at_s = await _in_force(plant, "Sim.Time", reading.timestamp)
            entries.append(Entry(reading.timestamp, at_s, "supervisor", str(reading.value)))
        before = reading.value
    return entries


def _is_trip(event: Event) -> bool:
    return event.kind == "message" and event.source == "SIS" and event.severity >= Priority.URGENT


def _is_reported(event: Event) -> bool:
    return not event.source.startswith((*_UNREPORTED_CALLS, "Truth."))


def _alarm_changes(events: list[Event]) -> Iterator[tuple[Event, str]]:
    known: dict[str, Event] = {}
    for event in (event for event in events if event.kind == "alarm"):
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
            yield Entry(event.time, event.plant_time_s, "trip" if event.source == "SIS" else "system", event.message)
        elif event.kind in ("write", "call") and _is_reported(event) and not event.source.endswith(".Acknowledge"):
            kind = "supervisor" if event.user == "supervisor" else "operator"
            yield Entry(event.time, event.plant_time_s, kind, event.message)
