import json
import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from tests.twin.description.example import GLYCOL
from twin.config.plants import bundled_plants, load_plant
from twin.config.settings import load_settings


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exotherm(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def test_an_edited_settings_file_reaches_check_and_run():
    exotherm("init")
    assert load_settings(Path("plant.yaml")).plant == load_plant("reactor")
    checked = exotherm("check --config plant.yaml")
    assert (checked.exit_code, "closed loop is stable" in checked.stdout) == (0, True)
    assert re.findall(r"^ +(3\d\d\.\d)", checked.stdout, re.MULTILINE) == ["317.2", "350.0", "377.5"]
    Path("plant.yaml").write_text(Path("plant.yaml").read_text().replace("gain: 6 ", "gain: 0.5 "))
    checked = exotherm("check --config plant.yaml")
    assert (checked.exit_code, "UNSTABLE" in checked.stdout) == (1, True)
    assert json.loads(exotherm("run nominal --config plant.yaml --json").stdout)["tripped"]


@pytest.mark.parametrize("name", bundled_plants())
def test_each_bundled_plant_is_listed_and_can_be_copied_and_checked(name):
    assert re.search(rf"^{name} +\w", exotherm("plants").stdout, re.MULTILINE)
    exotherm(f"init mine/{name}.yaml --from {name}")
    path = Path(f"mine/{name}.yaml")
    assert load_plant(str(path)) == load_plant(name)
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", path.read_text(encoding="utf-8"))[1]
    assert Path(url2pathname(urlparse(schema).path)).is_file()
    checked = exotherm(f"check --plant mine/{name}.yaml")
    assert (checked.exit_code, "adiabatic rise" in checked.stdout, "vapour only" in checked.stdout) == (0, True, True)


def test_check_speaks_in_the_files_own_units_and_shows_all_that_was_derived():
    Path("glycol.yaml").write_text(GLYCOL)
    report = exotherm("check glycol.yaml").stdout
    assert re.search(r"R101.T, degC.*\n +59.000 .*\(design point\)", report)
    assert f"{2.9 * 84 / 3.46:.1f} K for its feed" in report
    assert re.search(r"nothing passes TV102\), it trips on 'too hot' after [\d.]+ min", report)
    assert "FV101, TV102: stiction, stuck, capacity" in report
    for key, (value, _) in load_plant("glycol.yaml").derived.items():
        owner = ".".join(key.split(".")[:2])
        assert key.endswith(".direct") or re.search(rf"{owner}.* {re.escape(f'{value:g}')}\b", report), key


def test_a_bundled_scenario_that_does_not_fit_names_those_that_do():
    Path("glycol.yaml").write_text(GLYCOL)
    refused = exotherm("run demo --plant glycol.yaml")
    assert refused.exit_code == 1
    assert re.search(r"demo does not fit.*These do fit: .*nominal.*\n.*unknown target 'heat_transfer'", refused.output)


def test_a_batch_that_trips_with_no_fault_fails_the_check():
    Path("weak.yaml").write_text("extends: semi-batch\nparameters: {UA: 1 kW/K}")
    checked = exotherm("check weak.yaml")
    assert (checked.exit_code, "TRIPS on 'high temperature'" in checked.stdout) == (1, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [("init --from t3", "Allowed: reactor"), ("check a --plant b", "once"), ("check trian", "Did you mean 'train'?")],
)
def test_a_slip_is_explained_and_writes_nothing(line, words):
    result = exotherm(line)
    assert (result.exit_code, words in result.stderr, [*Path().iterdir()]) == (1, True, [])


def test_scenarios_lists_the_bundled_ones():
    assert "coolant-loss-severe     The coolant supply falls to 15 %." in exotherm("scenarios").stdout
