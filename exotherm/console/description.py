"""The running plant's tag table as the page needs it. Drawings, faceplates, trends and forms are all built from this."""

import math
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from twin.client import PlantClient
from twin.config.scenario import usable_scenarios
from twin.tags.alarms import Alarm
from twin.tags.declarations import Tag, User
from twin.tags.diagram import Symbol
from twin.tags.table import TagTable

_MOST_DECIMALS = 6


def describe(plant: PlantClient, anonymous: bool) -> dict[str, Any]:
    table, user = plant.table, plant.user
    diagrams = table.own.diagrams
    instruments = {each.name: each for area in diagrams.values() for each in area.symbols if each.kind == "instrument"}
    return {
        "name": table.kind,
        "units": [
            {"name": unit.name, "description": unit.description, "modules": unit.modules, "diagram": diagrams[unit.name]}
            for unit in table.own.units
        ],
        "tags": {tag.name: _tag(tag, table, instruments.get(tag.module), user) for tag in plant.readable()},
        "alarms": {name: _alarm(alarm) for name, alarm in table.alarms.items()},
        "methods": [
            name
            for name, method in table.methods.items()
            if user in method.callers and not (anonymous and method.needs_login)
        ],
        "faultTargets": {
            name: {"kinds": target.kinds, "unit": target.unit} for name, target in table.fault_targets.items()
        },
        "scenarios": _scenarios(table.to_json()) if user == User.INSTRUCTOR else [],
    }


@lru_cache(maxsize=1)
def _scenarios(table: str) -> list[str]:
    return list(usable_scenarios(TagTable.from_json(table)))


def _tag(tag: Tag, table: TagTable, instrument: Symbol | None, user: User) -> dict[str, Any]:
    reading = table.tags[f"{instrument.name}.PV"] if instrument else None
    measured = instrument if tag is reading else None
    like_reading = instrument and reading and tag.name.endswith((".PV", "SP", ".TARGET"))
    return {
        "description": tag.description,
        "kind": tag.kind.name.lower(),
        "unit": tag.unit,
        "low": tag.low,
        "high": tag.high,
        "decimals": _decimals(reading, instrument.noise) if like_reading and instrument and reading else _decimals(tag),
        "states": tag.states,
        "writable": user in tag.writers,
        "trips": measured.trips if measured else (),
        "truth": asdict(measured.truth) if measured and measured.truth and user == User.INSTRUCTOR else None,
    }


def _decimals(tag: Tag, noise: float = 0.0) -> int:
    """The last digit is about a thousandth of the range, or twice the noise if that is finer."""
    step = min(1e-3 * (tag.high - tag.low) or 1.0, 2 * noise or math.inf)
    return min(max(math.ceil(-math.log10(step) - 1e-9), 1), _MOST_DECIMALS)


def _alarm(alarm: Alarm) -> dict[str, Any]:
    fixed = () if alarm.reference else (alarm.low, alarm.high)
    return {"tag": alarm.tag, "limits": [limit for limit in fixed if math.isfinite(limit)]}
