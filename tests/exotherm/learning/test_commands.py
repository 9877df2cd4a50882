"""`drive`, `train`, `workers` and `coordinate --offline`, with a scripted model behind the real SDK."""

import json
import sys

import pytest
from click.testing import CliRunner

from exotherm.cli import main
from tests.model_server import ModelServer, calls, last_result, says, tool_names


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ModelServer() as server:
        for key, value in server.settings(retries=0, input_usd_per_mtok=3, output_usd_per_mtok=15).items():
            monkeypatch.setenv(f"EXOTHERM_MODEL__{key.upper()}", str(value))
        monkeypatch.setenv("EXOTHERM_STATE_DIR", str(tmp_path / "state"))
        yield server


def exotherm(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def drive(*words):
    return json.loads(exotherm("drive", *words, "--json").stdout)


def test_a_model_drives_the_reactor_and_remembers_its_attempts(server, tmp_path):
    server.play(
        calls("reset"),
        calls("step", action=[1, 1], repeat=600),
        calls("reset", note="Both at their limits trips it."),
        calls("step", action=[0.75, 0.5], repeat=600),
        calls("stop", summary="Stay below 348 K."),
    )
    outcome = drive("Exotherm/Reactor-v0", "--options", "{episode_min: 5, targets: design}")
    assert [(attempt["ending"], attempt["seed"]) for attempt in outcome["attempts"]] == [
        ("terminated", 0),
        ("truncated", 1),
    ]
    assert (outcome["ending"], outcome["summary"], outcome["calls"]) == ("the model stopped", "Stay below 348 K.", 5)
    assert tool_names(server.requests[0]) == ["reset", "step", "stop"]
    assert last_result(server.requests[2])["info"]["first_out"] == "high rate of temperature rise"
    (briefing,) = server.requests[3]["messages"]
    assert "Both at their limits trips it." in json.dumps(briefing)
    assert "TIC101.SP: 315 to 352" in json.dumps(briefing)
    kinds = [json.loads(line)["kind"] for line in (tmp_path / outcome["transcript"]).read_text().splitlines()]
    assert (kinds[0], kinds.count("reset"), kinds.count("reply"), kinds[-1]) == ("start", 2, 5, "end")


def test_an_action_outside_a_discrete_space_is_refused_and_the_step_limit_holds(server):
    refused = [calls("step", action=action) for action in (2, 0.5, [0, 1])]
    server.play(calls("step", action=0), calls("reset"), *refused, calls("step", action=1, repeat=50))
    outcome = drive("CartPole-v1", "--max-steps", "4")
    assert "Call reset" in last_result(server.requests[1])
    assert all("not in the action space, Discrete(2)" in last_result(request) for request in server.requests[3:])
    assert (outcome["ending"], outcome["attempts"][0]["steps"]) == ("the limit of 4 steps", 4)


@pytest.mark.parametrize(
    ("limit", "ending"),
    [(("--max-calls", "33"), "33 calls"), (("--max-usd", "0.08"), "$0.08"), (("--attempts", "1"), "1 attempts")],
)
def test_every_limit_ends_a_session(server, limit, ending):
    server.play(calls("reset"), *[calls("step", action=[0.5])] * 35, calls("reset"))
    outcome = drive("Pendulum-v1", *limit)
    assert ending in outcome["ending"]
    assert 1 < outcome["calls"] == len(server.requests)
    assert limit[0] != "--max-usd" or 0 < outcome["cost_usd"] <= 0.08


def test_a_model_that_only_talks_is_given_up_on(server):
    server.play(*[says("Let me think.")] * 20)
    result = exotherm("drive", "CartPole-v1")
    assert (result.exit_code, len(server.requests)) == (1, 6)
    assert "it took no step in 6 turns" in result.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("drive", "Exotherm/Reacter-v0"), "Did you mean 'Exotherm/Reactor-v0'"),
        (("drive", "CartPole-v1"), "No language model is configured"),
        (("drive", "CartPole-v1", "--options", "{wind: 3}"), "unexpected keyword argument 'wind'"),
        (("drive", "CartPole-v1", "--options", "[1"), "--options takes keys and values"),
        (("coordinate", "--save-energy", "nan"), "--save-energy: should be a finite number"),
        (("coordinate", "save steam", "--offline"), "No language model is configured"),
        (("coordinate", "save steam", "--purity", "99"), "either in words or as flags"),
        (("workers", "--weights", "nowhere"), "exotherm train reactor --out nowhere"),
        (("train",), "pip install '.[train]'"),
    ],
)
def test_what_cannot_run_says_why(words, message, monkeypatch):
    if words == ("train",):
        monkeypatch.setitem(sys.modules, "torch", None)
    result = exotherm(*words)
    assert result.exit_code == 1
    assert message in result.output


def test_an_offline_goal_in_words_is_run_scored_and_explained(server, tmp_path):
    (tmp_path / "short.yaml").write_text("duration_min: 24")
    server.play(calls("submit", save_energy_percent=10), says("Purity is traded for steam."))
    result = exotherm("coordinate", "save a tenth", "--offline", "--scenario", "short.yaml", "--out", "run")
    assert "The goal can be met" in result.stdout
    assert "No trip" in result.stdout
    assert result.stdout.endswith("Purity is traded for steam.\n")
    assert "design_heat_kj_mol" in json.dumps(server.requests[1]["messages"])
    assert json.loads((tmp_path / "run" / "manifest.json").read_text())["summary"]["on_spec_mol"] > 1000


@pytest.mark.parametrize("policy", ["planner", "oracle"])
def test_run_takes_the_train_under_a_policy(tmp_path, policy):
    result = exotherm("run", "demo", "--plant", "train", "--policy", policy, "--out", str(tmp_path), "--json")
    summary = json.loads(result.stdout)
    assert not summary["tripped"]
    assert summary["on_spec_mol"] == pytest.approx(summary["production_mol"], rel=0.15)
