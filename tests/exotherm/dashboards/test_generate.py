"""The generated files: current, valid by Grafana's own types, and following the tag table."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.dashboards.files import GRAFANA
from exotherm.dashboards.generate import bundled_files, write
from tests.programs import missing, require_program
from twin.config.plants import bundled_plants
from twin.config.settings import bundled_plant
from twin.tags.overview import loops

MODULES = Path(__file__).parent / "schema" / "node_modules"
TABLE = bundled_plant().table

# The schema leaves a panel's options, and a query's fields, open. Here each panel type's own types close the options.
PREAMBLE = """
import type * as grafana from '@grafana/schema';
import type * as timeseries from './RAW/timeseries/panelcfg/x/types.gen';
import type * as stat from './RAW/stat/panelcfg/x/types.gen';
import type * as table from './RAW/table/panelcfg/x/types.gen';
import type * as statetimeline from './RAW/statetimeline/panelcfg/x/types.gen';
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
""".replace("RAW", "node_modules/@grafana/schema/dist/types/raw/composable")
CUSTOM = {
    "timeseries": "grafana.GraphFieldConfig",
    "statetimeline": "statetimeline.FieldConfig",
    "table": "grafana.TableFieldOptions",
}


def test_the_committed_files_are_current():
    files = (file for file in GRAFANA.rglob("*") if file.is_file())
    committed = {file.relative_to(GRAFANA).as_posix(): file.read_text(encoding="utf-8") for file in files}
    assert committed == bundled_files(), "Run: python -m exotherm.dashboards.generate"


def typescript(board):
    board, parts = json.loads(json.dumps(board)), []
    for annotation in board["annotations"]["list"]:
        del annotation["target"]  # the data source's own
    for panel in board["panels"]:
        kind = panel["type"].replace("-", "")
        if options := panel.get("options"):
            parts.append((f"Partial<{kind}.Options>", options))
        if custom := panel.get("fieldConfig", {}).get("defaults", {}).get("custom"):
            parts.append((f"Partial<{CUSTOM[kind]}>", custom))
    parts.append(("grafana.Dashboard", board))
    return PREAMBLE + "\n".join(f"const v{n}: Json<{of}> = {json.dumps(v)};" for n, (of, v) in enumerate(parts))


def test_the_dashboards_satisfy_grafanas_schema_and_a_broken_one_does_not(tmp_path):
    node = require_program("node")
    if not MODULES.is_dir():
        missing("@grafana/schema")
    shutil.copytree(MODULES / "@grafana/schema/dist/types", tmp_path / "node_modules/@grafana/schema/dist/types")
    shutil.copy(MODULES / "@grafana/schema/package.json", tmp_path / "node_modules/@grafana/schema")
    sources = {f"{file.stem}.ts": typescript(json.loads(file.read_text())) for file in GRAFANA.glob("dashboards/*")}
    sources["wrong_key.ts"] = sources["safety.ts"].replace('"gridPos"', '"gridPosition"', 1)
    sources["wrong_option.ts"] = sources["safety.ts"].replace('"mode": "multi"', '"mode": "many"')
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    command = [
        node,
        MODULES / "typescript/bin/tsc",
        "--strict",
        "--noEmit",
        "--lib",
        "es2020",
        "--module",
        "preserve",
        *sources,
    ]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert set(re.findall(r"^(\S+)\(\d+,\d+\): error", output, re.M)) == {"wrong_key.ts", "wrong_option.ts"}, output


def test_no_panel_overlaps_another_or_leaves_the_grid():
    for file in GRAFANA.glob("dashboards/*"):
        places = [panel["gridPos"] for panel in json.loads(file.read_text())["panels"]]
        cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
        assert len(cells) == len(set(cells))
        assert max(x for x, _ in cells) == 23


@pytest.mark.parametrize("name", bundled_plants())
def test_any_plant_gets_a_row_for_each_loop_and_no_tag_that_it_lacks(name, tmp_path):
    plant, folder = bundled_plant(name), tmp_path / "dashboards"
    write(bundled_plant("train"), tmp_path)
    (folder / "theirs.json").write_text("{}")
    assert CliRunner().invoke(main, ["grafana", "write", str(tmp_path), "--plant", name]).exit_code == 0
    boards = [json.loads(file.read_text(encoding="utf-8")) for file in folder.iterdir()]
    assert {} in boards
    panels = [panel for board in boards for panel in board.get("panels", ())]
    assert {f"{loop} PV and SP" for loop in loops(plant.table)} <= {panel["title"] for panel in panels}
    queries = " ".join(target["query"] for panel in panels for target in panel.get("targets", ()))
    assert {"Truth.T"} <= set(re.findall(r'FROM "([^"]+\.[^"]+)"', queries)) <= {*plant.table.tags}
