import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.offline import policies
from supervisor.policy import Decision
from tests.simulated import PLANT, TABLE
from twin.config.scenario import parse_scenario

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exotherm(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def manifest_in(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


def test_run_writes_the_trajectory_its_provenance_and_a_plot():
    outcome = json.loads(exotherm("run demo --json --seed 4 --out out").stdout)
    rows, manifest = pq.read_table("out/trajectory.parquet").to_pydict(), manifest_in("out")
    assert outcome["tripped"]
    assert next(iter(rows)) == "Sim.Time"
    assert rows["Sim.Time"] == list(range(901))
    assert rows["Truth.Faults"][29:31] == ["", "heat_transfer change -30 over 5 min"]
    assert rows["SIS.Tripped"].index(True) == pytest.approx(outcome["trip_time_s"], abs=1)
    assert rows["SIS.FirstOut"][-1] == outcome["first_out"] == "high rate of temperature rise"
    assert 0 < outcome["peak_temperature_k"] - max(rows["Truth.T"]) < 0.1
    assert outcome["production_mol"] == pytest.approx(sum(rows["Truth.Production"]) / 60, rel=0.01)
    assert manifest["trajectory_sha256"] == hashlib.sha256(Path("out/trajectory.parquet").read_bytes()).hexdigest()
    assert (manifest["seed"], manifest["config_hashes"]["plant"]) == (4, PLANT.digest)
    assert bool(re.fullmatch("[0-9a-f]{40}", manifest["git_commit"] or "")) == (ROOT / ".git").exists()
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_manifest_is_enough_to_repeat_its_run_and_no_run_replaces_another():
    exotherm("run analyser-freeze-mild --seed 7")
    first = manifest_in("runs/analyser-freeze-mild-seed7")
    Path("analyser-freeze-mild.json").write_text(json.dumps(first["scenario"]))
    Path("plant.json").write_text(json.dumps({"plant": first["plant"]}))
    exotherm("run analyser-freeze-mild.json --config plant.json")
    again = manifest_in("runs/analyser-freeze-mild-seed7-2")
    assert (again["trajectory_sha256"], again["config_hashes"]) == (first["trajectory_sha256"], first["config_hashes"])


def test_run_tells_decisions_and_refusals_and_stores_bad_quality_as_null(monkeypatch):
    class CutsFeed:
        def decide(self, measurements):
            return Decision({"FIC101.SP": 95}, "To be careful.") if measurements.time_s == 5 else None

    monkeypatch.setattr(policies, "make_policy", lambda *given, **options: CutsFeed())
    Path("$mine^$.yaml").write_text(
        "duration_min: 0.5\nfaults: [{kind: fail, target: TI103, at_min: 0.25}]\n"
        "actions: [{at_min: 0.2, write: FIC101.OP, value: 0}]"
    )
    told = exotherm("run $mine^$.yaml --policy cuts-feed --out out").stdout
    assert "5.0 s  policy: FIC101.SP = 95. To be careful." in told
    assert "12.0 s  operator: FIC101.OP = 0 refused." in told
    rows = pq.read_table("out/trajectory.parquet").to_pydict()
    assert rows["FIC101.SP"][5:7] == [100, 95]
    assert rows["TI103.PV"].index(None) == 15


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run dmeo", "Did you mean 'demo'?"),
        ("run demo --seed -1", "--seed: should be greater than or equal to 0"),
        ("run demo --policy nnoe", "Did you mean 'none'?"),
        ("run demo --config absent.yaml", "cannot read absent.yaml"),
        ("run demo --out taken/inside", "cannot write to taken"),
        ("init taken", "--force"),
        ("rnu demo", "Did you mean 'run'?"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing_behind(line, message):
    Path("taken").write_text("mine")
    result = exotherm(line)
    assert result.exit_code != 0
    assert message in result.stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("taken", "mine")]


def test_the_example_in_the_docs_is_a_valid_scenario():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/scenarios.md").read_text(encoding="utf-8"), re.DOTALL)
    faulted, mismatched = (parse_scenario(example, TABLE) for example in examples)
    assert len(faulted.faults) == 2
    assert mismatched.truth


def test_help_loads_no_heavy_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "exotherm", "--help"], capture_output=True, text=True
    )
    assert all(f"\n  {name} " in ran.stdout for name in main.list_commands(None))  # each is under one of the jobs
    assert not re.findall(r"\| +(numpy|numba|asyncua|pydantic|rich|anthropic)$", ran.stderr, re.MULTILINE)


@pytest.mark.parametrize("command", ["run", "evaluate"])
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("faults: [{at_min: 300, kind: fail, target: AI101}]", "at_min: the fault 'AI101 fail' begins at minute 300"),
        ("faults: [{at_min: 10, kind: fail, target: AI101}]", "begins at minute 10"),
        ("faults: [{at_min: 5, latest_min: 12, kind: fail, target: AI101}]", "may begin at minute 12"),
        ("actions: [{at_min: 11, write: FIC101.SP, value: 50}]", "the write to FIC101.SP comes at minute 11"),
    ],
)
def test_what_is_timed_after_the_end_is_refused(command, entry, message):
    Path("late.yaml").write_text(f"duration_min: 10\n{entry}")
    done = exotherm(f"{command} late.yaml")
    assert done.exit_code == 1
    assert "late.yaml, line 2: " in done.output
    assert f"{message}, but the run ends at minute 10." in done.output
    assert len(parse_scenario(Path("late.yaml").read_text(), TABLE).late_entries(600)) == 1  # a live plant takes it


def test_the_text_of_many_faults_is_held_once_and_not_for_every_row():
    faults = [{"at_min": number / 100, "kind": "bias", "target": "TI103", "size": 1e-6} for number in range(1000)]
    Path("many.json").write_text(json.dumps({"duration_min": 150, "faults": faults}))
    exotherm("run many.json --out out")
    column = pq.read_table("out/trajectory.parquet")["Truth.Faults"]
    assert [column[row].as_py().count("bias") for row in (0, 60, 9000)] == [1, 101, 1000]
    assert column.nbytes < 10e6  # 160 MB as plain text
