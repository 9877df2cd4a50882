"""Writes the fitted plant as a whole plant file, which keeps the comments, order and units of the user's own."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from exotherm.fitting.result import Estimate, Fit
from exotherm.fitting.unknowns import read_file
from supervisor.perception.followed import is_temperature
from twin.config import documents
from twin.config.plants import load_plant
from twin.description.plant import Plant
from twin.description.quantities import measure

_SHORT_FORMS = {"parameters": "value", "valves": "flow", "instruments": "measures"}
_TUNING = ("gain", "reset", "derivative", "filter")


def write_plant(fit: Fit, path: Path) -> None:
    """Raises a UserError, with the file written, if the fitted values make no valid plant."""
    plant, yaml = fit.plant, YAML()
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    tree, names = _whole(plant, yaml), ", ".join(log.name for log in fit.logs if log.was_fitted)
    comments = [f"Fitted to {ascii(names)[1:-1] if not names.isprintable() else names}. Intervals are 95 %."]
    for each in (each for each in fit.estimates if each.is_informative):
        name, value = each.unknown.name, f"{each.value:.6g} {each.unknown.unit}".strip()
        if name in plant.parameters:
            entry = _section(tree, ["parameters", *name.split(".")])
            _set(entry, "value", value)
            if not plant.parameters[name].uncertainty:  # so that a seed still draws what it drew
                _set(entry, "varies", False)
            if each.identified or not plant.parameters[name].uncertainty or each.spread < 1 - each.is_suspect:
                _set(entry, "uncertainty", _uncertainty(each))
        else:
            *place, key = name.split(".")
            _set(_section(tree, place), key, value)
            low, high = each.interval
            comments.append(f"{name} is within {low:.3g} to {high:.3g} {each.unknown.unit}")

    def write() -> None:
        yaml.dump(tree, text := io.StringIO())
        lines = "".join(f"# {' '.join(line.split())}\n" for line in comments)
        path.write_text(lines + text.getvalue(), encoding="utf-8")

    write()
    if _pin(tree, plant, load_plant(str(path))):
        write()


def _uncertainty(estimate: Estimate) -> str:
    low, high = estimate.interval
    if is_temperature(estimate.unknown.unit):
        return f"{(high - low) / 2 * measure(estimate.unknown.unit).scale:.2g} K"
    if not estimate.unknown.relative:
        return f"{(high - low) / 2:.2g} {estimate.unknown.unit}".strip()
    low, high = sorted((abs(low + (offset := _zero(estimate))), abs(high + offset)))
    return f"{min(100 * (high - low) / (high + low), 99):.2g} %"


def _zero(estimate: Estimate) -> float:
    """A percentage is of the absolute value, as of a gauge pressure."""
    unit = measure(estimate.unknown.unit)
    return unit.offset / unit.scale


def _whole(plant: Plant, yaml: YAML) -> CommentedMap:
    """The files that it extends, its own, and the settings over its parameters, as one."""
    layers = [yaml.load(documents.tidied(documents.read_text(Path(x.source)))) for x in plant.source.documents]
    tree, (file, parameters) = layers[0], read_file(plant)
    for layer in layers[1:]:
        del layer[_key(layer, "extends")]
        _merge(tree, layer)
    # A later layer may have given a bare number, or only a part of a parameter.
    for name, entry in parameters.entries.items():
        later = any(each.holds(entry.location) for each in plant.source.documents[1:])
        if name in file.origin.overridden or (later and plant.source.documents[0].holds(entry.location)):
            given = {key: value for key, value in entry.value.items() if value is not None}
            if name in file.origin.overridden:
                given["value"] = f"{plant.parameters[name].value:.13g} {plant.parameters[name].unit}".strip()
            section = _section(tree, ["parameters", *name.split(".")])
            for key, value in given.items():
                _set(section, key, value)
    return tree  # type: ignore[no-any-return]


def _merge(base: CommentedMap, over: CommentedMap) -> None:
    for key, value in over.items():
        if isinstance(value, CommentedMap) and isinstance(base.get(own := _key(base, key)), dict):
            _merge(base[own], value)
        elif value is not None:
            _set(base, key, value)
            if key in over.ca.items:
                base.ca.items[_key(base, key)] = over.ca.items[key]


def _key(section: CommentedMap, name: str) -> Any:
    """As the user spelled it."""
    return name if name in section else next((x for x in section if str(x).strip().lower() == str(name).lower()), name)


def _set(section: CommentedMap, name: str, value: Any) -> None:
    section[_key(section, name)] = value


def _section(tree: CommentedMap, place: Sequence[str]) -> CommentedMap:
    """One that was given in its short form, as a single value, is spelled out."""
    for step in place:
        if not isinstance(given := tree.get(key := _key(tree, step)), dict):
            tree[key] = CommentedMap({} if given is None else {_SHORT_FORMS[place[0]]: given})
            tree[key].fa.set_flow_style()
        tree = tree[key]
    return tree


def _pin(tree: CommentedMap, described: Plant, fitted: Plant) -> bool:
    """Tuning and ranges that the file left out were derived from the old values, and a fit changes no PLC."""
    changed = False
    for name, loop in described.flowsheet.loops.items():
        for item in _TUNING:
            if (old := described.derived.get(key := f"loops.{name}.{item}")) and old != fitted.derived.get(key):
                _set(_section(tree, ["loops", loop.name]), item, f"{old[0]:.13g}" + f" {old[1]}" * (item != "gain"))
                changed = True
    for name, each in described.flowsheet.instruments.items():
        now = fitted.flowsheet.instruments[name]
        if (each.low, each.high) != (now.low, now.high):
            _set(_section(tree, ["instruments", name]), "range", [each.low, each.high])
            changed = True
    return changed
