"""A replay in words, and as data."""

from collections.abc import Iterator
from typing import Any

from exotherm.replay.runner import Advice, Noticed, Replay
from supervisor.live.reporting.wording import amounts, clock
from supervisor.planning.timescales import timescales

_MOST_LINES = 60


def _lead(replay: Replay, event: Noticed | Advice) -> dict[str, Any]:
    """A finding is credited with an alarm that came while it stood, and advice with one within the gate's horizon."""
    until_s = event.until_s if isinstance(event, Noticed) else event.time_s + timescales(replay.plant).horizon_s
    raised = replay.next_alarm(event.time_s, until_s)
    return {"alarm": raised and raised.alarm.name, "lead_s": raised and round(raised.time_s - event.time_s, 3)}


def as_data(replay: Replay) -> dict[str, Any]:
    log = replay.log
    findings = [
        {"time_s": each.time_s, "kind": each.first.kind, "target": each.first.target, "until_s": each.until_s}
        | {"size": each.last.size, "unit": each.last.unit, "text": each.first.sentence, "evidence": each.first.evidence}
        | _lead(replay, each)
        for each in replay.findings
    ]
    return {
        "log": log.name,
        "plant": replay.plant.name,
        "start": log.start and log.start.isoformat(),
        "duration_s": log.duration_s,
        "findings": findings,
        "advice": [vars(each) | _lead(replay, each) for each in replay.advice],
        "alarms": [{"time_s": each.time_s, "name": each.alarm.name} for each in replay.alarms],
        "account": [*log.account, *replay.account],
    }


def _events(replay: Replay) -> Iterator[tuple[float, str, str]]:
    def before(event: Noticed | Advice) -> str:
        lead = _lead(replay, event)
        return f" That is {clock(lead['lead_s'])} before {lead['alarm']}." if lead["alarm"] else ""

    for each in replay.findings:
        yield each.time_s, "noticed", each.first.sentence + before(each)
        if each.until_s is not None:
            yield each.until_s, "ended", f"{each.first.label}."
    for advice in replay.advice:
        point = advice.reason.partition("\n")[0]
        yield advice.time_s, "advised", f"{amounts(advice.setpoints, replay.plant)}. {point}{before(advice)}"
    for raised in replay.alarms:
        yield raised.time_s, "alarm", f"{raised.alarm.name}: {raised.alarm.message}"


def _count(number: int, one: str, many: str) -> str:
    return f"{number or 'no'} {one if number == 1 else many}"


def summary(replay: Replay) -> str:
    return (
        f"{_count(len(replay.findings), 'finding', 'findings')}, "
        f"{_count(len(replay.advice), 'piece of advice', 'pieces of advice' if replay.advice else 'advice')}, "
        f"{_count(len(replay.alarms), 'alarm', 'alarms')}"
    )


def as_lines(replay: Replay) -> list[str]:
    log, events = replay.log, sorted(_events(replay), key=lambda event: event[0])
    lines = [f"{clock(time_s):>9}  {what:8} {text}" for time_s, what, text in events]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 10 : -10] = [f"{'...':>9}  {len(lines) - _MOST_LINES} more, all in replay.json"]
    since = f" from {log.start:%Y-%m-%d %H:%M:%S %Z}".rstrip() if log.start else ""
    return [f"{log.name} on {replay.plant.name}, {clock(log.duration_s)}{since}: {summary(replay)}.", *lines]
