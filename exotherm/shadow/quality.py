"""Judges each poll of the plant: which values are Bad or stale, and whether its clock is right. No I/O and no clock."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from asyncua import ua

from exotherm.bridge.session import WRONG_NODE
from exotherm.shadow.mapping import Point, ShadowMap
from exotherm.shadow.source import Poll, WrongMap
from twin.tags.declarations import Kind

STALE = "UncertainLastUsableValue"
_SAID_TO_BE_STALE = (STALE, "UncertainNoCommunicationLastUsableValue")
# How long the heartbeat may stand still, or with none, all values together. Both are at least five periods.
_HEARTBEAT_S, _SILENCE_S = 10.0, 60.0
_BEYOND_RANGE = 0.1  # of the range
_MOST_NAMED = 4


@dataclass(frozen=True)
class Observation:
    """A value and a status name for each point. A Bad value is NaN, and an Uncertain one is shown but not used.

    `doubts` has a message for each flag of `twin.tags.shadow.DOUBTS` that is set.
    """

    values: list[float]
    statuses: list[str]
    doubts: dict[str, str]
    clock_error_s: float = math.nan
    blind: bool = False

    @property
    def usable(self) -> list[float]:
        return [
            x if status.startswith("Good") else math.nan for x, status in zip(self.values, self.statuses, strict=True)
        ]


def lost(plan: ShadowMap, why: str) -> Observation:
    count, doubt = len(plan.points), f"there is no link to {plan.url}: {why.rstrip('.')}"
    return Observation([math.nan] * count, ["BadNoCommunication"] * count, {"LinkLost": doubt}, blind=True)


def _status(data: ua.DataValue) -> str:
    """Without the limit bits. A vendor's own code counts by its severity."""
    code = data.StatusCode.value & 0xFFFF0000 if data.StatusCode else 0
    name, severity = ua.StatusCode(ua.UInt32(code)).name, ("Good", "Uncertain", "Bad", "Bad")[code >> 30]
    return name if name.startswith(severity) and hasattr(ua.StatusCodes, name) else severity


def _raw(data: ua.DataValue) -> Any:
    raw = data.Value.Value if data.Value else None
    return raw.Text if isinstance(raw, ua.LocalizedText) else raw


def _convert(point: Point, data: ua.DataValue) -> tuple[float, str]:
    raw, status, tag = _raw(data), _status(data), point.tag
    if status.startswith("Bad") or raw is None:
        return math.nan, status if status.startswith("Bad") else "BadWaitingForInitialData"
    if point.states:
        state = point.states.get(f"{raw:g}" if isinstance(raw, float) else str(raw).strip().casefold())
        return (math.nan, "BadOutOfRange") if state is None else (state, status)
    if not isinstance(raw, int | float):
        return math.nan, "BadTypeMismatch"
    value, slack = raw * point.factor + point.offset, _BEYOND_RANGE * (tag.high - tag.low)
    if tag.kind == Kind.FLAG and math.isfinite(value):
        return float(bool(value)), status
    return (value, status) if tag.low - slack <= value <= tag.high + slack else (math.nan, "BadOutOfRange")


def explain(point: Point, data: ua.DataValue, status: str) -> str:
    if status == "BadOutOfRange" and _status(data) != status:
        if point.states:
            return f"{point.tag.name} is {str(_raw(data))[:40]!r}, which its `states` do not list"
        tag, value = point.tag, _raw(data) * point.factor + point.offset
        return (
            f"{tag.name} is {value:.5g} {tag.unit}, outside its range of {tag.low:g} to {tag.high:g} (check its unit)"
        )
    return f"{point.tag.name} is {status}"


def check_nodes(plan: ShadowMap, poll: Poll) -> None:
    """At the start, a node that is not there or is no number is a slip in the map. Later it is only Bad."""
    found = [(x.where, x.node, _convert(x, data)[1]) for x, data in zip(plan.points, poll.values, strict=True)]
    found += [(plan.heartbeat_where, plan.file.heartbeat or "", _status(poll.heartbeat))] if poll.heartbeat else []
    problems = [
        f"{where}: {node} is not one number."
        if status == "BadTypeMismatch"
        else f"{where}: {plan.login.peer} cannot read {node} ({status})."
        for where, node, status in found
        if status.startswith((*WRONG_NODE, "BadTypeMismatch"))
    ]
    if problems:
        raise WrongMap("\n".join(problems[:20]))


def _listed(parts: list[str]) -> str:
    return ", ".join(parts[:_MOST_NAMED]) + f" and {len(parts) - _MOST_NAMED} more" * (len(parts) > _MOST_NAMED)


class QualityMonitor:
    """A deadband keeps a value and its timestamp still for any time, so one tag's silence means nothing by default.

    It lasts across connections: a link that comes back does not make old values new.
    """

    def __init__(self, plan: ShadowMap) -> None:
        self._plan, file = plan, plan.file
        usual_s = max(_HEARTBEAT_S if file.heartbeat else _SILENCE_S, 5 * file.period_s)
        self._patience_s = file.stale_after_s or usual_s
        self._seen: dict[int, tuple[object, float]] = {}  # each point's last value and timestamp, and when they came
        self._last: Poll | None = None
        self._stamp_error_s = 0.0
        self.age_s = math.nan  # by the server's clock, of the newest value, if that is new

    def __call__(self, time_s: float, poll: Poll) -> Observation:
        points, doubts = self._plan.points, {}
        values, statuses = map(list, zip(*map(_convert, points, poll.values), strict=True))
        silences = [
            self._silence_s(place, (repr(_raw(data)), data.SourceTimestamp), time_s)
            for place, data in enumerate(poll.values)
        ]
        if poll.heartbeat:
            beat = repr(_raw(poll.heartbeat)) if _status(poll.heartbeat).startswith("Good") else None
            silence_s, subject = self._silence_s(-1, beat, time_s), "the heartbeat has not changed"
        else:
            silence_s, subject = min(silences), "no value has changed"
        blind = silence_s > self._patience_s
        stale, bad = [], []
        for place, (point, data) in enumerate(zip(points, poll.values, strict=True)):
            if statuses[place].startswith("Good") and (blind or silences[place] > (point.stale_after_s or math.inf)):
                statuses[place] = STALE
            if statuses[place] in _SAID_TO_BE_STALE and not point.optional:
                stale.append(point.tag.name)
            elif not statuses[place].startswith("Good") and not point.optional:
                bad.append(explain(point, data, statuses[place]))
        if bad:
            doubts["BadQuality"] = _listed(bad)
        if blind:
            doubts["Stale"] = f"the values are stale: {subject} for over {self._patience_s:g} s"
        elif stale:
            doubts["Stale"] = f"{_listed(stale)} {'is' if len(stale) == 1 else 'are'} stale"
        error_s, whose = self._clock_error(poll, statuses)
        if abs(error_s) > self._plan.file.clock_tolerance_s:
            side = "ahead of" if error_s > 0 else "behind"
            doubts["WrongClock"] = f"{whose} {abs(error_s):.0f} s {side} this computer's clock"
        return Observation(values, statuses, doubts, error_s, blind)

    def _silence_s(self, key: int, news: object, time_s: float) -> float:
        if key not in self._seen or (news is not None and news != self._seen[key][0]):
            self._seen[key] = news, time_s
        return time_s - self._seen[key][1]

    def _clock_error(self, poll: Poll, statuses: list[str]) -> tuple[float, str]:
        """The server has one clock, and the controller that stamps its values may have another."""

        def beyond(moment: datetime, earliest: datetime) -> float:
            return max((moment - poll.answered).total_seconds(), 0) + min((moment - earliest).total_seconds(), 0)

        good = (data for data, status in zip(poll.values, statuses, strict=True) if status.startswith("Good"))
        newest = max((data.SourceTimestamp for data in good if data.SourceTimestamp), default=None)
        last, self._last, self.age_s = self._last, poll, math.nan
        if newest and last and all(newest != data.SourceTimestamp for data in last.values):
            # It was not there at the last poll, so it cannot be older than that.
            self._stamp_error_s = beyond(newest, last.asked)
            self.age_s = ((poll.server_time or poll.answered) - newest).total_seconds()
        server_s = beyond(poll.server_time, poll.asked) if poll.server_time else 0.0
        if abs(server_s) > self._plan.file.clock_tolerance_s or abs(server_s) >= abs(self._stamp_error_s):
            return server_s, "the server's clock is"
        return self._stamp_error_s, "the values' timestamps are"
