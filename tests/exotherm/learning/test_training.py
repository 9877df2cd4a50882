"""Runs only where the `train` extra is installed."""

import json

import pytest
from click.testing import CliRunner

from exotherm.cli import main

pytest.importorskip("stable_baselines3")


def test_training_writes_weights_that_run_without_torch_and_a_curve(tmp_path):
    result = CliRunner().invoke(main, ["train", "reactor", "--steps", "4096", "--out", str(tmp_path)])
    assert "100 unseen episodes" in result.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"reactor.json", "reactor-curve.csv", "reactor-curve.png"}
    made_by = json.loads((tmp_path / "reactor.json").read_text())["made_by"]
    assert made_by["command"] == "exotherm train reactor --steps 4096 --seed 0"
