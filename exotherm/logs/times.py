"""Turns a log's time column into seconds. What it cannot know, it asks: the unit, day or month first, and the zone."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from exotherm.logs.cells import distinct, joined, numbers
from exotherm.logs.log import Array
from exotherm.logs.mapping import LogMap, Question
from twin.description.quantities import measure
from twin.errors import UserError

_DAY_S, _HOUR_S = 86_400, 3600
_EPOCH = date(1970, 1, 1)
_EXCEL_EPOCH_S = (date(1899, 12, 30) - _EPOCH).days * _DAY_S
_STRAY_S, _LAST_S = 20 * 365 * _DAY_S, 500 * 365 * _DAY_S
_STAMP = (
    r"(?i)^\s*(?:(?P<date>.*?[\d.])(?:T|[\s,_]+|\s+at\s+))?(?P<h>\d{1,4}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,:]\d+)?))?"
    r"\s*(?P<half>[AP]\.?M\.?)?\s*(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?)?\s*(?P<year>\d{4})?\s*$"
)
_SECONDS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "min": 60, "minutes": 60, "h": 3600, "hours": 3600, "d": _DAY_S}
_GERMAN = {"mär": "mar", "mrz": "mar", "mai": "may", "okt": "oct", "dez": "dec"}


class Times(NamedTuple):
    """NaN where a row has no time. `kind` says what 0 is: 1970 in "utc" or on a "local" clock, or "elapsed" time."""

    seconds: Array
    kind: str


def read_times(column: Any, clock: Any | None, unit: str, comma: bool, answers: LogMap) -> Times:
    """`clock` is a second column with the time of day, if `column` has only dates."""
    if pa.types.is_timestamp(column.type) and clock is None:
        micro = (
            column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False)
        )
        return Times(micro / 1e6, "utc" if column.type.tz else "local")
    text = (
        column
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        else pc.cast(column, pa.string())
    )
    if clock is not None:
        days = pc.replace_substring_regex(pc.cast(text, pa.string()), r"[T ]00:00:00(\.0*)?$", "")
        text = joined(days, clock, " ")
    first = [cell for cell in text[:50].to_pylist() if cell not in (None, "")]
    if not any(":" in str(cell) for cell in first):
        return _counted(numbers(text, comma, {})[0], answers.time_unit or unit)
    for zone in (None, "UTC"):
        try:
            return read_times(text.cast(pa.timestamp("ns", zone)), None, unit, comma, answers)
        except pa.ArrowInvalid:
            pass
    return _spelt(text, answers)


def without_strays(seconds: Array) -> Array:
    """Drops placeholders for a missing time, such as 1970-01-01 or 9999-12-31, which lie decades from the rest."""
    if not np.fmax.reduce(seconds, initial=-np.inf) - np.fmin.reduce(seconds, initial=np.inf) <= _STRAY_S:
        seconds = np.where(abs(seconds - np.nanquantile(seconds, 0.5, method="lower")) <= _STRAY_S, seconds, np.nan)
    if np.fmax.reduce(seconds, initial=0) > _LAST_S or np.fmin.reduce(seconds, initial=0) < _EXCEL_EPOCH_S:
        raise UserError("its times lie centuries away. Check `time_column` and `time_unit` in a map.")
    return seconds


def _counted(values: Array, unit: str) -> Times:
    if np.isnan(values).all():
        raise UserError("its time column holds no times. Name the right one as `time_column` in a map.")
    typical = float(np.nanmedian(values))
    if unit.lower() == "excel":
        return Times((values * _DAY_S).round(3) + _EXCEL_EPOCH_S, "local")
    for per_second in (1, 1e3, 1e6, 1e9):
        if 6e8 < typical / per_second < 4e9 and (not unit or _SECONDS.get(unit) == 1 / per_second):
            return Times(values / per_second, "utc")
    if not unit:
        raise Question(
            "its times are plain numbers. In which unit?", "time_unit", "s, ms, min, h, d, or excel for Excel's dates"
        )
    if unit.lower() not in _SECONDS and measure(unit).dimension != measure("s").dimension:
        raise UserError(f"{unit} is no unit of time.")
    return Times(values * (_SECONDS.get(unit.lower()) or measure(unit).scale), "elapsed")


def _spelt(text: Any, answers: LogMap) -> Times:
    # A spreadsheet leaves the time out at midnight.
    parts = pc.extract_regex(pc.replace_substring_regex(text, r"^([^:]*\d{2}[^:]*)$", r"\1 00:00"), _STAMP)

    def each(name: str, convert: Any) -> Array:
        texts, rows = distinct(pc.struct_field(parts, name))
        return np.array(convert(texts), dtype=float)[rows]

    def plain(texts: list[str]) -> list[float]:
        return [float(re.sub("[,:]", ".", text) or 0) for text in texts]

    hours, half = (
        each("h", lambda texts: [text or "nan" for text in texts]),
        each("half", lambda texts: ["ap".find(t[:1].lower() or "-") for t in texts]),
    )
    seconds = np.where(half < 0, hours, hours % 12 + 12 * half) * _HOUR_S + 60 * each("m", plain) + each("s", plain)
    texts, rows = distinct(joined(pc.struct_field(parts, "date"), pc.struct_field(parts, "year"), " "))
    if not any(texts):
        # With no dates, a clock that goes back by more than half a day has passed midnight.
        return Times(seconds + _DAY_S * np.cumsum(np.diff(seconds, prepend=seconds[0]) < -_DAY_S / 2), "elapsed")
    offsets = each("zone", lambda texts: [*map(_offset_s, texts)])
    has_zone = not np.isnan(offsets).all()
    return Times(
        seconds + _days(texts, answers)[rows] * _DAY_S - (offsets if has_zone else 0), "utc" if has_zone else "local"
    )


def _offset_s(zone: str) -> float:
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)
    return int(f"{found[1]}1") * (int(found[2]) * _HOUR_S + int(found[3] or 0) * 60) if found else 0 if zone else np.nan


def _days(texts: list[str], answers: LogMap) -> Array:
    """Days since 1970. An order of day and month is ruled out by any date that it cannot read."""
    readings = {order: [_date(text, order) for text in texts] for order in ("day-month", "month-day")}
    unread = {order: dates.count(None) for order, dates in readings.items()}
    fitting = [order for order in readings if unread[order] == min(unread.values())]
    if answers.date_order and answers.date_order not in fitting:
        odd = next(
            t
            for t, *dates in zip(texts, readings[answers.date_order], readings[fitting[0]], strict=True)
            if dates[1] and not dates[0]
        )
        raise UserError(f"the date {odd} is not in the map's date_order, {answers.date_order}.")
    if not answers.date_order and readings[fitting[0]] != readings[fitting[-1]]:
        doubtful = next(text for text, a, b in zip(texts, *readings.values(), strict=True) if a != b)
        raise Question(
            f"does the date {doubtful} begin with the day or the month?", "date_order", "day-month, or month-day"
        )
    return np.array([(day - _EPOCH).days if day else np.nan for day in readings[answers.date_order or fitting[0]]])


def _date(text: str, order: str) -> date | None:
    try:
        if found := re.fullmatch(r"(\d{4})[-./]?(\d\d?)[-./]?(\d\d?)", text):
            return date(*map(int, found.groups()))
        if found := re.fullmatch(r"(\d\d?)[-./ ]+(\d\d?)[-./ ]+(\d{4}|\d\d)\.?", text):
            first, second, year = map(int, found.groups())
            return date(year + 2000 * (year < 100), *((second, first) if order == "day-month" else (first, second)))
        if re.search(r"[^\W\d]{3}", text) and len(re.findall(r"\d+", text)) == 2:
            return parser.parse(
                re.sub(r"(?i)\b(mär|mrz|mai|okt|dez)\w*", lambda m: _GERMAN[m[1].lower()], text), dayfirst=True
            ).date()
    except (ValueError, OverflowError):
        pass
    return None


def in_order(times: Array, kind: str, answers: LogMap) -> Array:
    """One tag's times, in the order of its rows, with a local clock's changes taken out if the zone is known."""
    if kind != "local" or not len(times):
        return times
    backward = times[0] > times[-1] and np.median(np.diff(times)) < 0
    rising = times[::-1] if backward else times
    if answers.zone:
        rising = _to_utc(rising, ZoneInfo(answers.zone))
    else:
        _refuse_clock_change(rising)
    return rising[::-1] if backward else rising


def _refuse_clock_change(times: Array) -> None:
    """Clocks change by an hour, in the small hours of a Sunday in spring or autumn."""
    steps = np.diff(times)
    usual = float(np.median(np.abs(steps))) if len(steps) else 0.0
    for row in np.flatnonzero(
        (steps <= 0) | ((steps >= _HOUR_S) & (steps <= _HOUR_S + 10 * usual) & (usual < _HOUR_S / 2))
    )[:5000]:
        moment = datetime.fromtimestamp(times[row], UTC)
        if moment.weekday() == 6 and moment.hour < 4 and moment.month in (3, 4, 9, 10, 11) and steps[row] >= -_HOUR_S:
            question = f"its clock seems to change on {moment:%Y-%m-%d at %H:%M}. In which time zone was it kept?"
            raise Question(question, "zone", "such as Europe/Berlin or America/Chicago; UTC if the clock never changes")


def _to_utc(times: Array, zone: ZoneInfo) -> Array:
    quarters, rows = np.unique(times // 900, return_inverse=True)
    moments = [datetime.fromtimestamp(quarter * 900, UTC).replace(tzinfo=zone) for quarter in quarters]
    first, second = (
        np.array([(moment.replace(fold=fold).utcoffset() or timedelta()).total_seconds() for moment in moments])[rows]
        for fold in (0, 1)
    )
    repeated = np.zeros(len(times), dtype=bool)
    twice = np.flatnonzero(first > second)
    for hour in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1) if len(twice) else ():
        # The second pass begins where the clock goes back. In a file that was sorted, each time stands twice instead.
        steps = np.diff(times[hour], prepend=-np.inf)
        repeated[hour] = np.cumsum(steps < 0) > 0 if (steps < 0).any() else steps == 0
    return times - np.where(repeated, second, first)
