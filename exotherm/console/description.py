"""The running plant's tag table as the page needs it. Drawings, faceplates, trends and forms are built from this."""

import math
from functools import lru_cache
from typing import Any

from twin.client import PlantClient
from twin.config.scenario import usable_scenarios
from twin.tags.alarms import Alarm
from twin.tags.declarations import OPERATORS, SIZED_FAULTS, Tag, User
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
            {
                "name": unit.name,
                "description": unit.description,
                "modules": unit.modules,
                "diagram": diagrams[unit.name],
            }
            for unit in table.own.units
        ],
        "tags": {tag.name: _tag(tag, table, instruments.get(tag.module), user) for tag in plant.readable()},
        "alarms": {name: _alarm(alarm) for name, alarm in table.alarms.items()},
        "operates": user in OPERATORS,
        "logic": table.own.logic,
        "sizedFaults": SIZED_FAULTS,
        "movables": list(table.movables),
        "calls": {name: method.description for name, method in table.methods.items() if method.audited},
        "methods": [
            name
            for name, method in table.methods.items()
            if user in method.callers and not (anonymous and method.needs_login)
        ],
        "faultTargets": {
            name: {"kinds": target.kinds, "unit": target.unit, "description": target.description}
            for name, target in table.fault_targets.items()
        },
        "scenarios": _scenarios(table.to_json()) if user == User.INSTRUCTOR and "Sim.Load" in table.methods else [],
    }


@lru_cache(maxsize=1)
def _scenarios(table: str) -> list[str]:
    return list(usable_scenarios(TagTable.from_json(table)))


def _tag(tag: Tag, table: TagTable, instrument: Symbol | None, user: User) -> dict[str, Any]:
    measured = instrument if tag.name.endswith(".PV") else None
    if instrument and tag.name.endswith((".PV", "SP", ".TARGET")):
        decimals = _decimals(table.tags[f"{instrument.name}.PV"], instrument.noise)
    else:
        decimals = 2 if tag.unit == "%" and not tag.writers else _decimals(tag)  # it may be a purity
    return {
        "description": tag.description,
        "kind": tag.kind.name.lower(),
        "unit": tag.unit,
        "low": tag.low,
        "high": tag.high,
        "decimals": decimals,
        "states": tag.states,
        "writable": user in tag.writers,
        "trips": measured.trips if measured else (),
        "truth": measured.truth if measured else None,
    }


def _decimals(tag: Tag, noise: float = 0.0) -> int:
    """The last digit is about a thousandth of the range, or twice the noise if that is finer."""
    by_range = round(3 - math.log10(tag.high - tag.low or 1))
    by_noise = math.ceil(-math.log10(2 * noise) - 1e-9) if noise else 0
    return min(max(by_range, min(by_noise, by_range + 1), 1), _MOST_DECIMALS)


def _alarm(alarm: Alarm) -> dict[str, Any]:
    fixed = () if alarm.reference else (alarm.low, alarm.high)
    return {"tag": alarm.tag, "limits": [limit for limit in fixed if math.isfinite(limit)]}
