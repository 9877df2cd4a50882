"""Rules about the whole source tree."""

import graphlib
import re
from pathlib import Path

import grimp

from twin.config.plants import bundled_plants, load_plant

ROOT = Path(__file__).parents[1]
PACKAGES = ("twin", "interlock", "supervisor", "exotherm")


def test_no_python_names_a_bundled_plants_instrument_unit_or_valve():
    sheets = [load_plant(name).flowsheet for name in bundled_plants()]
    names = {name for sheet in sheets for name in (*sheet.instruments, *sheet.unit_types, *sheet.valves)}
    names = {name for name in names if not name.isalpha()}  # a valve may have an everyday word for its name
    assert {"TIC101", "R101", "coolant_valve"} <= names
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b", re.IGNORECASE)
    found = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for match in pattern.finditer(path.read_text(encoding="utf-8"))
    ]
    assert not found


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()
