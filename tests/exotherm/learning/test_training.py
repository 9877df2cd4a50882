"""Runs only where the `train` extra is installed."""

import json

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.learning.comparison import compare
from tests.simulated import PLANT

pytest.importorskip("stable_baselines3")


def test_a_trained_worker_beats_the_pid_loops_that_it_began_as(tmp_path):
    result = CliRunner().invoke(main, ["train", "column", "--steps", "40000", "--out", str(tmp_path)])
    assert "100 unseen episodes" in result.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"column.json", "column-curve.csv", "column-curve.png"}
    made_by = json.loads((tmp_path / "column.json").read_text())["made_by"]
    assert made_by["command"] == "exotherm train column --steps 40000 --seed 0"
    assert compare("column", PLANT, tmp_path, range(20))["winner"] == "worker"
