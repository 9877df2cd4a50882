"""Writes the JSON Schema of a plant file, which editors use to complete one."""

import json

from twin.config.plants import BUNDLED_PLANTS
from twin.description.schema.plant_file import Parameter, PlantFile

FILE = BUNDLED_PLANTS / "schema.json"


def _tidy(node):
    """Pydantic's titles repeat the keys, and its "or null" would hide a section's own messages in an editor."""
    if isinstance(node, list):
        return [*map(_tidy, node)]
    if not isinstance(node, dict):
        return node
    node = {key: _tidy(value) for key, value in node.items() if value is not None}
    if isinstance(node.get("title"), str):
        del node["title"]
    if "anyOf" in node:
        node["anyOf"] = [option for option in node["anyOf"] if option != {"type": "null"}]
        if len(node["anyOf"]) == 1:
            node = node.pop("anyOf")[0] | node
    return node


def _partial(node):
    """A file that extends another may leave any key to that one."""
    if isinstance(node, list):
        return [*map(_partial, node)]
    if not isinstance(node, dict):
        return node
    return {"anyOf" if key == "oneOf" else key: _partial(value) for key, value in node.items() if key != "required"}


def schema():
    whole = _partial(_tidy(PlantFile.model_json_schema()))
    # A parameter, or a group of them. The reader tells the two apart by the key `value`.
    group = {"type": "object", "additionalProperties": {"$ref": "#/$defs/Parameters"}, "not": {"required": ["value"]}}
    whole["$defs"]["Parameter"] = _tidy(Parameter.model_json_schema())
    whole["$defs"]["Parameters"] = {"anyOf": [{"type": ["string", "number"]}, {"$ref": "#/$defs/Parameter"}, group]}
    whole["properties"]["parameters"]["additionalProperties"] = group["additionalProperties"]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "An Exotherm plant file"}
    return json.dumps(head | whole, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    FILE.write_text(schema(), encoding="utf-8")
