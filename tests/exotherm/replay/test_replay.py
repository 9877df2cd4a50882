"""`exotherm replay`, on our own logs and on a real rig's."""

import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.logs.log import Log, Series
from exotherm.replay.completion import Completion
from exotherm.replay.runner import Replay
from twin.config.plants import bundled_plants
from twin.config.settings import bundled_plant

RIG = Path(__file__).parents[4] / "shared" / "reference" / "lab-reactor"
ONSET_S = 150
FOULING = f"""
duration_min: 6.5
faults: [{{at_min: {ONSET_S / 60}, kind: change, target: heat_transfer, size: -40, over_min: 10}}]
"""


def exotherm(*words):
    return CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)


def replay(log, folder, *flags):
    result = exotherm("replay", log, "--out", folder, "--json", *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def fouling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fouling")
    (folder / "fouling.yaml").write_text(FOULING, encoding="utf-8")
    made = exotherm("run", folder / "fouling.yaml", "--out", folder / "run")
    assert made.exit_code == 0, made.output
    return folder / "run" / "trajectory.parquet"


@pytest.mark.parametrize("only_measurements", [False, True])
def test_fouling_is_named_and_advised_on_before_the_first_alarm(fouling, tmp_path, only_measurements):
    if only_measurements:
        table = pq.read_table(fouling)
        kept = [name for name in table.column_names if name.endswith(".PV") or name == "Sim.Time"]
        pq.write_table(table.select(kept), fouling := tmp_path / "measured.parquet")
    result = replay(fouling, tmp_path)
    finding, advice, alarm_s = result["findings"][0], result["advice"][0], result["alarms"][0]["time_s"]
    assert (finding["target"], finding["kind"]) == ("heat_transfer", "change")
    assert ONSET_S < finding["time_s"] < alarm_s
    assert ONSET_S < advice["time_s"] < alarm_s
    assert (advice["urgent"], advice["lead_s"]) == (True, pytest.approx(alarm_s - advice["time_s"]))
    assert any("No setpoint" in line for line in result["account"]) == only_measurements
    assert (tmp_path / "replay.png").read_bytes().startswith(b"\x89PNG")


def test_with_nothing_known_of_the_coolant_valve_a_healthy_plant_is_still_seen_to_be_safe(fouling):
    table, tags = pq.read_table(fouling)[:ONSET_S], ("TIC101.PV", "TIC102.PV", "TI103.PV", "FIC101.PV")
    series = {tag: Series(table["Sim.Time"].to_numpy(), table[tag].to_numpy()) for tag in tags}
    result = Replay(bundled_plant(), Log("partial", None, series, []))
    for second in result.seconds:
        result.take(second)
    assert (result.findings, result.advice, result.risks[-1][1]) == ([], [], 0)


@pytest.mark.skipif(not RIG.is_dir(), reason="the real rig's logs are not part of the project")
@pytest.mark.parametrize(("run", "conductivity"), [("42C", ["bias"]), ("steps", []), ("27C", []), ("22C", ["fail"])])
def test_on_a_real_rig_it_names_no_process_fault_and_doubts_the_conductivity(run, conductivity, tmp_path):
    findings = replay(RIG / f"run-{run}.csv", tmp_path, "--plant", "anhydride")["findings"]
    assert not [each for each in findings if each["kind"] in ("change", "capacity", "freeze", "unknown")]
    said = [(each["kind"], each["time_s"] < 300, each["until_s"]) for each in findings if each["target"] == "QI210"]
    assert said == [(kind, True, None) for kind in conductivity]


def test_a_dry_probe_is_implausible_until_it_recovers_and_a_calculated_flow_is_not_frozen(tmp_path):
    (tmp_path / "start.yaml").write_text("{duration_min: 10, start: water}", encoding="utf-8")
    assert exotherm("run", tmp_path / "start.yaml", "--plant", "anhydride", "--out", tmp_path / "run").exit_code == 0
    table = pq.read_table(tmp_path / "run" / "trajectory.parquet")
    log = {name: table[name].to_numpy()[::15].copy() for name in table.column_names if name.endswith((".PV", "m.Time"))}
    log["QI210.PV"] *= np.where(log["Sim.Time"] < 450, 0.03, 1)
    log["FIC120.PV"] = np.where(log["Sim.Time"] > 0, 14.8123456789, 0)
    pq.write_table(pa.table(log), tmp_path / "log.parquet")
    (finding,) = replay(tmp_path / "log.parquet", tmp_path, "--plant", "anhydride")["findings"]
    assert (finding["target"], finding["text"]) == ("QI210", "QI210 is implausibly low.")
    assert finding["time_s"] < 200 < 450 <= finding["until_s"]


def test_what_a_source_lacks_follows_from_the_rest_or_is_assumed_or_left_out():
    completion = Completion(bundled_plant(), ["TIC101.PV", "TIC102.SP", "FIC101.SP", "FIC101.OP"])

    def see(time_s, *readings):
        return completion.measurements([completion.row(time_s, np.array(readings, dtype=float))])

    now = see(0, 345, 301, 90, 60)
    tags = ("TIC101.SP", "TIC101.OP", "FIC101.TARGET", "TIC102.MODE", "R101.Margin")
    assert [now[tag] for tag in tags] == [345, 301, 90, 2, 15]
    assert [math.isnan(now[tag]) and tag not in now.columns for tag in ("TIC102.OP", "R101.Production")] == [True] * 2
    now = see(1, math.nan, 302, math.nan, math.nan)
    assert np.isnan([now["TIC101.PV"], now["R101.Margin"], now["FIC101.OP"]]).all()
    assert (now["FIC101.SP"], now["Supervisor.Overrides"]) == (90, 0)
    ramp = [see(time_s, 345.1, 302, 90 - time_s / 10, 60) for time_s in range(2, 50)]
    assert (ramp[-1]["Supervisor.Overrides"], ramp[-1]["TIC101.SP"]) == (1, 345)


@pytest.mark.parametrize("name", bundled_plants())
def test_a_plants_instruments_alone_give_its_design_point(name):
    plant = bundled_plant(name)
    given = [each.tag for each in plant.flowsheet.instruments.values()]
    completion = Completion(plant, given)
    row = completion.row(0.0, np.array([plant.design[tag] for tag in given]))
    spans = [plant.table.tags[tag].high - plant.table.tags[tag].low for tag in completion.columns]
    off = np.abs(row - [plant.design[tag] for tag in completion.columns]) / spans
    wrong = [tag for tag, share in zip(completion.columns, off, strict=True) if not share < 0.01]
    # A batch does not begin at its setpoints.
    assert [tag for tag in wrong if plant.starts_steady or not tag.endswith(("SP", ".TARGET"))] == []
