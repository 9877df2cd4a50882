"""Opens what release 0.1.0 stored about its two plants, whose states had other names and units."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import yaml
from pydantic_core import to_json

from twin.compiled import Array
from twin.config.documents import BUNDLED
from twin.description.plant import Plant
from twin.simulation.model import model_of


@cache
def _released() -> dict[str, Any]:
    return dict(yaml.safe_load((BUNDLED / "migrations" / "0.1.0.yaml").read_bytes()))


def released_digest(plant: Plant, first_unit_only: bool = False) -> str | None:
    """The digest that release 0.1.0 gave this plant, if it could have run it."""
    released, tree = _released(), dict[str, Any]()
    if plant.name not in released["plants"] or not plant.source.documents[-1].source.startswith(str(BUNDLED)):
        return None
    for name, parameter in plant.parameters.items():
        *groups, key = name.split(".")
        if name in released["added parameters"]:
            if parameter.value != released["added parameters"][name]:
                return None
        elif not (first_unit_only and groups[0] in released["later units"]):
            branch = tree
            for group in groups:
                branch = branch.setdefault(group, {})
            branch[key] = parameter.value
    ordered = {group: tree[group] for group in released["later units"] if group in tree} | tree
    return hashlib.sha256(to_json(ordered)).hexdigest()[:16]


def released_state(plant: Plant, old: Mapping[str, float]) -> Array:
    """A state of format 1 in today's layout. What it lacks follows from the rest."""
    by_lower = {name.lower(): place for name, place in plant.index.items()}
    carried: dict[int, float] = {}
    for name, value in old.items():
        for pattern, (targets, scale) in _released()["fields"].items():
            if found := re.fullmatch(pattern, name):
                takers = (by_lower.get(found.expand(target).lower()) for target in targets.split())
                carried |= {place: value * scale for place in takers if place is not None}
    places, values = np.array([*carried]), model_of(plant).start()
    values[places] = [*carried.values()]
    values = model_of(plant).steady.at_rest(values)
    values[places] = [*carried.values()]
    return values
