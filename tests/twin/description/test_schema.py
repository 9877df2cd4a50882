import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.docs.plant_schema import FILE, schema
from tests.twin.description.example import GLYCOL, MANUAL
from twin.config.plants import bundled_plants

SCHEMA = json.loads(schema())


def test_the_shipped_schema_is_current():
    assert FILE.read_text(encoding="utf-8") == schema(), "run `make reference`"


def test_it_accepts_every_bundled_plant_and_the_manuals():
    texts = [path.read_text(encoding="utf-8") for path in bundled_plants().values()]
    for text in texts + re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)


@pytest.mark.parametrize("key", ["loops", "volume", "supply", "measures", "uncertainty"])
def test_it_flags_a_misspelt_key(key):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(GLYCOL.replace(f"{key}:", f"{key}x:")), SCHEMA)


def test_the_manual_has_every_key():
    keys = {key for section in (SCHEMA, *SCHEMA["$defs"].values()) for key in section.get("properties", ())}
    pages = MANUAL + (Path(__file__).parents[3] / "docs/logic.md").read_text(encoding="utf-8")
    assert keys - set(re.findall(r"[`.](\w+)[`:]", pages)) == set()
