"""The manual's first plant file, and ways to spoil it."""

import re
from pathlib import Path

import pytest

from twin.config.plants import load_plant
from twin.errors import UserError

MANUAL = (Path(__file__).parents[3] / "docs/plant-files.md").read_text(encoding="utf-8")
GLYCOL = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def plant_from(folder, text, name="mine.yaml"):
    (folder / name).write_text(text, encoding="utf-8")
    return load_plant(str(folder / name))


def refusal(folder, text):
    with pytest.raises(UserError) as error:
        plant_from(folder, text)
    return str(error.value).removeprefix(f"{folder / 'mine.yaml'}")
