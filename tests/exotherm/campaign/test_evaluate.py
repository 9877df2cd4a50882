import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner

from exotherm.campaign import provenance, tasks
from exotherm.campaign.report.files import best_policy
from exotherm.campaign.statistics import macro_f1, mean_over_seeds, share
from exotherm.cli import main
from supervisor.perception import detector
from tests.offline import SECOND_REACTOR

LOSS = "duration_min: 4\nvariation: true\nfaults: [{at_min: 2.5, kind: capacity, target: coolant_valve, size: 0.15}]"
OWN_POLICY = """
import os, time
from supervisor.policy import Decision

def takes(turn):
    try:
        return os.rmdir(turn) is None
    except OSError:
        return False

class Timid:
    def __init__(self, plant):
        if os.path.exists("turns") and not any(map(takes, os.scandir("turns"))):
            time.sleep(600)
        print("A timid run", flush=True)
        self.feed = plant.design_point.feed_l_min

    def decide(self, measurements):
        if measurements.time_s == 10:
            return Decision({"FIC101.SP": 500})
        if measurements.time_s == 20:
            return Decision({"FIC101.SP": self.feed / 5, "TIC101.SP": 330})
"""
PARKING = """
from pathlib import Path
from parts import switch
from supervisor.policy import Decision

class Parking:
    def __init__(self, plant):
        self.on = switch.ON and Path("data.txt").read_text() == "on"

    def decide(self, measurements):
        if self.on and measurements.time_s == 5:
            return Decision({"FIC101.SP": 20, "TIC101.SP": 330})
"""
STUCK = """
import pathlib, time

class Stuck:
    def __init__(self, plant):
        pathlib.Path("begun").touch()

    def decide(self, measurements):
        time.sleep(600)

class Broken(Stuck):
    def decide(self, measurements):
        return {}["gain"]
"""


def exotherm(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def rows(folder):
    with (folder / "runs.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """A user's own scenarios, one with a name that a page or a spreadsheet could mistake for code."""
    folder = tmp_path_factory.mktemp("campaign")
    (folder / "mine").mkdir()
    (folder / "mine" / "loss.yaml").write_text(LOSS)
    (folder / "mine" / "=calm&$x$.yaml").write_text("duration_min: 4\nvariation: true")
    done = exotherm("evaluate", folder / "mine", "--seeds", "0-1", "--out", folder / "out", "--json")
    assert done.exit_code == 0, done.output
    return folder, json.loads(done.stdout)


def test_it_scores_safety_production_and_regret_for_every_policy(campaign):
    folder, summary = campaign
    loss = {name: scores["conditions"]["loss"] for name, scores in summary["policies"].items()}
    assert {name: scores["trips"] for name, scores in loss.items()} == {
        "none": 2,
        "max-cool": 2,
        "park": 0,
        "rule-table": 0,
        "planner": 0,
        "oracle": 0,
    }
    assert loss["planner"]["production"]["value"] > loss["park"]["production"]["value"]
    assert loss["none"]["regret"]["value"] > 1
    assert summary["policies"]["planner"]["conditions"]["=calm&$x$"]["production"]["value"] == 1
    assert len(rows(folder / "out")) == 2 * 2 * 6
    assert json.loads((folder / "out" / "summary.json").read_text()) == summary


def test_it_scores_detection_diagnosis_and_the_gate_and_says_what_it_cannot(campaign):
    _, summary = campaign
    assert summary["detection"]["false_alarms"]["count"] == 0
    assert summary["detection"]["conditions"]["loss"]["worst_delay_s"] <= 3
    assert summary["diagnosis"]["confusion"]["other"]["coolant_valve capacity"] == {"coolant_valve capacity": 2}
    assert "bundled faults" in summary["diagnosis"]["macro_f1"]["random forest"]["not_scored"]
    assert summary["gate"]["saves"]["of"] > 20


def test_a_users_names_stay_text(campaign):
    folder, _ = campaign
    assert "'=calm&$x$" in {row["condition"] for row in rows(folder / "out")}
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert "=calm&amp;$x$" in page
    assert page.count("data:image/png") == 2


def test_the_page_says_what_each_policy_is_and_which_did_best(campaign):
    folder, summary = campaign
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert all(f"<dt>{name}<dd>" in page for name in summary["policies"])
    assert all(
        0 <= each["production"]["low"] <= each["production"]["high"] <= 1 for each in summary["policies"].values()
    )
    scores = {"none": (2, 1.0), "park": (0, 0.2), "planner": (0, 0.9), "oracle": (0, 0.95)}
    policies = {name: {"trips": t, "runs": 4, "production": {"value": made}} for name, (t, made) in scores.items()}
    assert best_policy(policies) == "planner did best: 0 of 4 runs tripped, and production 0.900."


def test_a_dask_cluster_gives_identical_results(campaign):
    distributed = pytest.importorskip("distributed")
    folder, summary = campaign
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        flags = ("--seeds", "0-1", "--out", folder / "dask", "--scheduler", cluster.scheduler_address, "--json")
        assert json.loads(exotherm("evaluate", folder / "mine", *flags).stdout) == summary
    assert rows(folder / "dask") == rows(folder / "out")


def test_a_users_own_policy_is_held_to_the_limits_and_resumes_after_a_kill(tmp_path):
    (tmp_path / "timid.py").write_text(OWN_POLICY)
    command = [sys.executable, "-P", "-m", "exotherm", "evaluate", "demo", "--seeds", "0-7", "--policy", "timid:Timid"]
    cache = tmp_path / "runs" / "evaluation" / "cache" / "unfinished"
    for turn in "abc":  # the runs after these three hang, however many workers there are
        (tmp_path / "turns" / turn).mkdir(parents=True)
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while sum(1 for path in cache.glob("*.json") if path.stat().st_size) < 3:
            assert first.poll() is None
            time.sleep(0.05)
        first.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    (tmp_path / "turns").rmdir()
    done = subprocess.run([*command, "--resume"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count("A timid run") == 8 - 3
    assert "not scored: the oracle is not among the policies" in done.stdout
    results = rows(cache.parents[1])
    assert len(results) == 8
    assert {(row["tripped"], row["moves"], row["refused_moves"]) for row in results} == {("false", "1", "1")}


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_users_policy_is_scored_as_it_is_now_whatever_it_reads(tmp_path, monkeypatch, on_cluster):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "parts").mkdir()
    (tmp_path / "parking.py").write_text(PARKING)

    def trips(switch, data, *flags):
        (tmp_path / "parts" / "switch.py").write_text(f"ON = {switch}")
        (tmp_path / "data.txt").write_text(data)
        done = exotherm("evaluate", "demo", "--seeds", 0, "--policy", "parking:Parking", "--json", *flags)
        return json.loads(done.stdout)["policies"]["parking:Parking"]["trips"]

    if not on_cluster:
        assert [trips(True, "on"), trips(True, "off", "--resume")] == [0, 1]
        return
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        assert [trips(switch, "on", "--scheduler", cluster.scheduler_address) for switch in (True, False)] == [0, 1]


def test_built_in_runs_are_used_again_only_with_the_same_code_and_libraries(campaign, monkeypatch):
    folder, summary = campaign
    command = ("evaluate", folder / "mine", "--seeds", "0-1", "--out", folder / "out", "--json")
    asked, real = [], provenance.provenance()

    def refuse(calls):
        asked.append(len(calls))
        raise KeyboardInterrupt

    monkeypatch.setattr(tasks, "on_this_machine", refuse)
    assert (json.loads(exotherm(*command).stdout), asked) == (summary, [])
    assert "numba==" in real.software
    for other in (real._replace(code="edited"), real._replace(software="upgraded")):
        monkeypatch.setattr(tasks, "provenance", lambda other=other: other)
        exotherm(*command)
    assert asked == [len(list((folder / "out" / "cache").glob("*.json")))] * 2


@pytest.mark.skipif(os.name != "posix", reason="it signals a process group, as a terminal does")
@pytest.mark.parametrize("moment", ["workers start", "a run is under way"])
def test_one_ctrl_c_stops_it_cleanly(tmp_path, moment):
    (tmp_path / "stuck.py").write_text(STUCK)
    command = [sys.executable, "-P", "-m", "exotherm", "evaluate", "demo", "--policy", "stuck:Stuck"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        family = psutil.Process(process.pid)
        while len(family.children()) < 2 if moment == "workers start" else not (tmp_path / "begun").exists():
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]  # the pipe closes when the last worker has gone too
    assert "Traceback" not in errors
    assert (process.returncode, errors.splitlines()[-1]) == (
        130,
        "Interrupted. The same command, with --resume, goes on from here.",
    )


def test_a_policys_own_error_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "stuck.py").write_text(STUCK)
    done = exotherm("evaluate", "demo", "--seeds", 3, "--policy", "stuck:Broken")
    assert "policy stuck:Broken failed with seed 3" in done.output
    assert done.output.endswith("KeyError: 'gain'\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seeds", "9-1"], "--seeds: cannot read '9-1'"),
        (["--seeds", "0-4000000000"], "limit of 10000 seeds"),
        (["--policy", "planer"], "Did you mean 'planner'?"),
        (["--policy", "nowhere:Policy"], "no module 'nowhere'"),
        (["foulng-mild"], "Did you mean 'fouling-mild'?"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    done = exotherm("evaluate", *arguments)
    assert done.exit_code == 1
    assert message in done.output


def test_another_reactor_is_protected_and_can_be_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr(detector, "user_fits", lambda: tmp_path / "fitted")
    config = tmp_path / "second.yaml"
    config.write_text(SECOND_REACTOR)

    def outcome(scenario, policy):
        done = exotherm("run", scenario, "--policy", policy, "--config", config, "--out", tmp_path / "run", "--json")
        return json.loads(done.stdout) if done.exit_code == 0 else done.output

    assert outcome("nominal", "park")["decisions"] == 0
    assert exotherm("calibrate", "--config", config).exit_code == 0
    assert outcome("nominal", "park")["decisions"] == 0
    (tmp_path / "loss.yaml").write_text(LOSS.replace("duration_min: 4", "duration_min: 8"))
    for scenario in ("demo", tmp_path / "loss.yaml"):
        left_alone, planned = outcome(scenario, "none"), outcome(scenario, "planner")
        assert (left_alone["tripped"], planned["tripped"]) == (True, False)
        assert planned["production_mol"] > 1.5 * left_alone["production_mol"]

    (fitted,) = (tmp_path / "fitted").iterdir()
    fitted.write_text("{")
    assert "damaged" in outcome("demo", "planner")


def test_intervals_and_f1_match_values_worked_by_hand():
    assert share(0, 110, "")["high"] == pytest.approx(1.96**2 / (110 + 1.96**2), rel=1e-3)
    figure = mean_over_seeds([(0, 1.0), (0, 3.0), (1, 4.0), (2, None)], "")
    assert (figure["value"], figure["high"]) == pytest.approx((3, 3 + 12.706), rel=1e-3)
    assert [mean_over_seeds([(0, 0.5), (1, 1.0)], "", (0, 1))[end] for end in ("low", "high")] == [0, 1]
    assert macro_f1(list("aabb"), list("abbc"), [0] * 4)["value"] == pytest.approx((2 / 3 + 1 / 2) / 2)
