import csv
import json
from itertools import islice

import pytest
from click.testing import CliRunner

from exotherm.campaign.mismatch import load_cases, mismatched
from exotherm.cli import main
from exotherm.offline.policies import make_policy
from tests.offline import PLANT, simulation
from twin.config.plants import load_plant

LOSS = "duration_min: 3\nfaults: [{at_min: 2, kind: capacity, target: coolant_valve, size: 0.15}]"
SLOW_VALVES = "slow-valves: {truth: {valves: {lag_s: 2}}}\n"


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def test_the_planner_is_scored_against_told_and_against_no_supervisor(tmp_path):
    for name, text in (("loss", LOSS), ("calm", "duration_min: 2"), ("cases", SLOW_VALVES)):
        (tmp_path / f"{name}.yaml").write_text(text)
    scenarios, cases = (tmp_path / "loss.yaml", tmp_path / "calm.yaml"), tmp_path / "cases.yaml"
    result = evaluate(*scenarios, "--mismatch", "--cases", cases, "--seeds", 0, "--sample", 40, "--out", tmp_path)
    assert "Faulted runs that tripped where told did not: 0 of 1" in result.output
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {name: scores["trips"] for name, scores in summary["policies"].items()} == {
        "none": 1,
        "planner": 0,
        "told": 0,
    }
    assert summary["mismatch"]["healthy_least_production"]["value"] == 1
    assert summary["mismatch"]["production_against_told"]["value"] > 0.85
    with (tmp_path / "runs.csv").open() as file:
        assert {row["mismatch"] for row in csv.DictReader(file)} == {"slow-valves"}
    assert "differ from their description" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_only_told_is_given_the_true_description():
    plant = simulation("truth: {valves: {lag_s: 2}}")
    assert [make_policy(name, plant).plant.valves.lag_s for name in ("planner", "told")] == [1, 2]


def test_a_sample_is_spread_over_the_cases_and_leaves_out_plants_that_trip_by_themselves():
    cases = {
        "late": {"link": {"delay_s": 2}},
        "slow": {"link": {"period_s": 1}},
        "doomed": {"truth": {"instruments": {"dead_time_s": 20}}},
    }
    conditions = {"calm": simulation("duration_min: 10").scenario}
    chosen = list(mismatched(PLANT, cases, conditions, range(10)))
    assert {case for case, *_ in chosen} == {"late", "slow", "late + slow"}
    assert {case for case, *_ in islice(chosen, 3)} >= {"late", "slow"}
    link = next(scenario.link for case, _, scenario in chosen if "+" in case)
    assert (link.delay_s, link.period_s) == (2, 1)


def test_any_plant_has_the_cases_of_the_link():
    assert all(case.keys() == {"link"} for case in load_cases(load_plant("t2")).values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slow: {valves: {lag_s: 2}}", "line 1: slow: give `truth:`"),
        (SLOW_VALVES + "typo: {truth: {valves: {lag: 2}}}", "line 2"),
        ("late: {link: {delay_s: -1}}", "delay_s"),
        ("", "holds no case"),
    ],
)
def test_a_wrong_case_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "cases.yaml").write_text(text)
    result = evaluate("--mismatch", "--cases", tmp_path / "cases.yaml", "--out", tmp_path)
    assert result.exit_code
    assert message in result.output
