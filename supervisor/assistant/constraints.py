"""A plant's trips and other safety constraints, checked against the present."""

from collections.abc import Iterator
from typing import Any

from supervisor.assistant.host import ToolHost
from supervisor.assistant.instructions import in_user_units, in_words
from twin.description.flowsheet import Limit

_LEAST_RESERVE_PERCENT = 10
_RISE_MIN, _RESERVE_MIN = 5 / 60, 0.5


def _now(host: ToolHost, limit: Limit) -> float | None:
    """A level as the estimator has it, and a rate as it is measured. None if nothing shows it."""
    sheet, perception = host.supervisor.plant.flowsheet, host.supervisor.perception
    assert perception is not None
    watched = sheet.watched[limit.signal]
    if not limit.on_rate:
        return perception.estimator[watched.name] if watched.name in sheet.variables else None
    sensor = next((each for each in sheet.instruments.values() if each.measures is watched.value), None)
    if sensor is None or sensor.tag not in host.measurements.columns:
        return None
    if (slope := host.trends.summary(sensor.tag, _RISE_MIN).get("slope_per_min")) is None:
        return None
    return float(slope * sensor.measure.scale / watched.measure.scale)


def check(name: str, value: Any, limit: str, met: Any) -> dict[str, Any]:
    return {"name": name, "value": value, "limit": limit, "met": bool(met)}


def checks(host: ToolHost) -> Iterator[dict[str, Any]]:
    plant, now = host.supervisor.plant, host.measurements
    sheet = plant.flowsheet
    for trip in sheet.trips:
        values, is_clear = {}, False
        for limit in trip.limits:
            what, bound, unit = in_user_units(sheet, limit)
            values[f"{what}, {unit}"] = value = _now(host, limit)
            is_clear |= value is not None and (value < bound if limit.upper else value > bound)
        if any(value is not None for value in values.values()):  # the others show in the trip risk
            yield check(f"clear of the trip on {trip.name}", values, f"trips when {in_words(sheet, trip)}", is_clear)
    for valve in sheet.valves.values():
        is_known = f"{valve.loop}.OP" in now.columns  # a shadow's map may lack it
        if valve.on_trip == "open" and valve.loop and is_known and not sheet.loops[valve.loop].is_hand_station:
            opening = host.trends.summary(f"{valve.loop}.OP", _RESERVE_MIN).get("mean")
            reserve, least = None if opening is None else 100 - opening, _LEAST_RESERVE_PERCENT
            name = f"{valve.name.replace('_', ' ')} travel in reserve over 30 s, %"
            yield check(name, reserve, f">= {least}", reserve is not None and reserve >= least)
    for tag, limits in plant.table.movables.items():
        yield check(tag, now[tag], f"{limits.low:g} to {limits.high:g}", limits.low <= now[tag] <= limits.high)
    yield check("tripped", bool(now["SIS.Tripped"]), "false", not now["SIS.Tripped"])
