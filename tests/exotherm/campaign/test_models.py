import json
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from exotherm.campaign.models.proposer import ModelProposer
from exotherm.campaign.models.responses import Allowance, Responses, Setup
from exotherm.campaign.models.variants import Variant, variant_of
from exotherm.cli import main
from exotherm.offline.runner import run
from supervisor.perception.detector import Detector
from tests.model_server import KEY, ModelServer, calls, last_result, review, says, tool_names
from tests.simulated import PLANT, simulate
from twin.config.sections.model import ModelSettings
from twin.errors import UserError

LOSS = {"at_min": 0.5, "kind": "capacity", "target": "coolant_valve", "size": 0.15}
RECKLESS = calls("propose_setpoints", setpoints={"FIC101.SP": 120}, reason="more")
PARK = calls("propose_setpoints", setpoints={"FIC101.SP": 10, "TIC101.SP": 325}, reason="less")


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def steered(server, tmp_path, monkeypatch):
    """A severe coolant loss under a scripted model, each of whose calls takes `latency_s`."""

    def steer(kind, *script, latency_s=1.0):
        async def timed(responses, prompt, call=Responses._call):
            return replace(await call(responses, prompt), latency_s=latency_s)

        monkeypatch.setattr(Responses, "_call", timed)
        server.play(*script, review("abnormal"))
        setup = Setup.of(Variant(kind), ModelSettings(**server.settings()), PLANT, tmp_path / str(latency_s))
        setup = replace(setup, allowance=Allowance(1, tmp_path / "spent.json"))
        with closing(ModelProposer(PLANT, Detector.load(PLANT), setup)) as policy:
            result = run(simulate(LOSS, noise=True, duration_min=2), policy)
        monkeypatch.undo()
        return result

    return steer


@pytest.mark.parametrize(
    ("kind", "feeds", "tripped"),
    [("model-ungated", [120], True), ("model-first", [], True), ("model-retry", [10], False)],
)
def test_the_gate_and_the_retry_are_what_sets_the_variants_apart(steered, server, kind, feeds, tripped):
    result = steered(kind, RECKLESS, PARK)
    assert [write.new for write in result.writes if write.tag == "FIC101.SP"] == feeds
    assert result.summary()["tripped"] == tripped
    assert "nearest_safe" not in last_result(server.requests[1])
    assert "what_if" not in tool_names(server.requests[0])


def test_latency_is_charged_in_plant_time(steered):
    quick, slower, late = (steered("model-ungated", PARK, latency_s=latency_s) for latency_s in (0.5, 3.5, 25))
    assert slower.writes[0].time_s == quick.writes[0].time_s + 3
    assert (quick.summary()["tripped"], late.summary()["tripped"], late.writes) == (False, True, [])


def test_with_the_planner_beneath_it_a_slow_and_reckless_model_does_no_harm(steered, server):
    assert not steered("model-planner", RECKLESS, latency_s=25).summary()["tripped"]
    assert last_result(server.requests[1])["nearest_safe"]["FIC101.SP"] < 100


def test_a_policy_names_its_model_and_prompt():
    assert variant_of("Model_First+prompt=a+b.md+model=qwen3:8b") == Variant("model-first", "qwen3:8b", "a+b.md")
    assert variant_of("model_policy:Mine") is None
    for wrong in ("model", "model-first+modle=x", "model-first+model="):
        with pytest.raises(UserError):
            variant_of(wrong)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model-retry", "needs a language model: ANTHROPIC_API_KEY"),
        ("model-retry --offline", "--offline needs the --out"),
        ("model-diagnoser", "moves no setpoint"),
    ],
)
def test_a_run_that_cannot_have_its_model_says_why_and_leaves_nothing(tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in CliRunner().invoke(main, f"run demo --policy {words}", catch_exceptions=False).stderr
    assert not list(tmp_path.iterdir())


def test_a_run_calls_the_model_once_its_cost_is_agreed(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loss.yaml").write_text(json.dumps({"duration_min": 1, "faults": [LOSS]}))
    server.play(RECKLESS, PARK, review("abnormal"))
    variables = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
    printed = CliRunner().invoke(main, "run loss.yaml --policy model-retry", "y\n", variables, False).stdout
    assert "FIC101.SP = 10, TIC101.SP = 325. From the model: less" in printed
    assert f"The model: {len(server.requests)} calls for $0.0" in printed


def scripted(request):
    if tool_names(request) == ["submit"]:
        told = '\\"residuals\\"' in json.dumps(request["messages"])
        return calls("submit", evidence="", faults=["coolant_valve capacity"] * told)
    return PARK if len(request["messages"]) == 1 else review("abnormal")


def test_evaluate_asks_before_spending_and_scores_again_from_its_responses(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    (tmp_path / "loss.yaml").write_text(json.dumps({"duration_min": 2, "faults": [LOSS]}))
    (tmp_path / "terse.md").write_text("Be terse.")
    own = "model-first+model=claude-haiku-4-5+prompt=terse.md"
    server.play()
    server.otherwise = scripted

    def exotherm(*words, typed=None):
        return CliRunner().invoke(main, [*words, "loss.yaml", "--out", "out", "--json"], typed, catch_exceptions=False)

    evaluate = ("evaluate", "--seeds", "0", "--policy", f"{own},model-diagnoser,model-diagnoser-raw")
    declined = exotherm(*evaluate, typed="n\n")
    assert (declined.exit_code, server.requests) == (1, [])
    assert "Expected cost: $0.2" in declined.stderr
    summary = json.loads(exotherm(*evaluate, "--yes").stdout)
    assert summary["policies"][own]["trips"] == 0
    assert [summary["models"][f"model-diagnoser{raw}"]["macro_f1"]["value"] for raw in ("", "-raw")] == [1, 0]
    assert sum(used["calls"] for used in summary["models"].values()) == len(server.requests)
    terse = {request["model"] for request in server.requests if request["system"][0]["text"].startswith("Be terse.")}
    assert terse == {"claude-haiku-4-5"}
    assert "Language models" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    server.play()
    server.otherwise = says("No call is expected.", status=400)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert json.loads(exotherm(*evaluate).stdout) == summary
    one_run = ("run", "--seed", "0", "--policy", own)
    for flags in ([], ["--offline"]):
        outcome = json.loads(exotherm(*one_run, *flags).stdout)
        assert (outcome["tripped"], outcome["model"]["calls"]) == (False, summary["models"][own]["calls"])
    (tmp_path / "out" / "responses").rename(tmp_path / "set aside")
    assert "lacks a response" in exotherm(*evaluate, "--offline").stderr, "scores must not outlive their responses"
    (tmp_path / "set aside").rename(tmp_path / "out" / "responses")
    (tmp_path / "terse.md").write_text("Be very terse.")
    assert "lacks a response" in exotherm(*one_run).stderr
    assert not server.requests
    assert KEY not in "".join(path.read_text() for path in tmp_path.rglob("*.json"))
