"""The tag table as the page needs it. Faceplates, trends and the fault form are all built from this."""

import math
from pathlib import Path
from typing import Any

from twin.client import PlantClient
from twin.config.scenario import bundled_scenarios
from twin.tags.alarms import Alarm
from twin.tags.declarations import Tag, Unit, User
from twin.tags.methods import METHODS

STATIC = Path(__file__).with_name("static")


def describe(plant: PlantClient, anonymous: bool) -> dict[str, Any]:
    table, user, parameters = plant.table, plant.user, plant.settings.plant
    return {
        "digest": parameters.digest,
        "endpoint": plant.endpoint.url,
        "units": [_unit(unit) for unit in table.units if any(tag.name.endswith(".PV") for tag in unit.tags)],
        "tags": {tag.name: _tag(tag, user) for tag in plant.readable()},
        "alarms": {name: _alarm(alarm) for name, alarm in table.alarms.items()},
        "trips": {"TIC101.PV": parameters.trip.temperature_k},
        "methods": [
            name
            for name, method in METHODS.items()
            if user in method.callers and not (anonymous and method.needs_login)
        ],
        "faultTargets": {
            name: {"kinds": target.kinds, "unit": target.unit} for name, target in table.fault_targets.items()
        },
        "scenarios": list(bundled_scenarios(table.kind)),
    }


def _unit(unit: Unit) -> dict[str, Any]:
    drawing = f"units/{unit.name.lower()}.svg"
    return {
        "name": unit.name,
        "description": unit.description,
        "modules": unit.modules,
        "drawing": drawing if (STATIC / drawing).is_file() else None,
    }


def _tag(tag: Tag, user: User) -> dict[str, Any]:
    return {
        "description": tag.description,
        "kind": tag.kind.name.lower(),
        "unit": tag.unit,
        "low": tag.low,
        "high": tag.high,
        "states": tag.states,
        "writable": user in tag.writers,
    }


def _alarm(alarm: Alarm) -> dict[str, Any]:
    fixed = () if alarm.reference else (alarm.low, alarm.high)
    return {"tag": alarm.tag, "limits": [limit for limit in fixed if math.isfinite(limit)]}
