"""The train as a plant: the reactor in it, its loops, faults, alarms and settings."""

import json
import subprocess
import sys

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import PLANT, TRAIN, simulate
from twin.config.scenario import bundled_scenarios, load_scenario
from twin.config.settings import bundled_plant, load_settings
from twin.errors import Refused, UserError
from twin.plc import forces
from twin.plc.alarms import Alarms
from twin.simulation.migration import released_digest
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Cause


def annunciated(train, seconds):
    alarms, raised = Alarms(train.table), set()
    for _ in range(seconds // 5):
        advance(train, 5)
        raised |= {change.alarm.name for change in alarms.scan(train.values) if change.annunciated}
    return raised


def test_the_reactor_runs_bit_for_bit_as_it_does_alone():
    fault = {"at_min": 2, "kind": "capacity", "target": "coolant_valve", "size": 0.15}
    alone, train = (simulate(fault, plant=plant, noise=True, variation=True, seed=4) for plant in (PLANT, TRAIN))
    shared = [TRAIN.index[field] for field in PLANT.fields]
    for _ in range(60):
        advance(alone, 10)
        advance(train, 10)
        assert train.values[shared].tobytes() == alone.values.tobytes()
    assert alone.state.tripped


def test_the_reactor_alone_keeps_its_digest_and_loads_no_learning_library():
    assert released_digest(PLANT) == "cfa14118f8967773" != released_digest(TRAIN)
    script = (
        "import sys, supervisor.live.process, exotherm.offline.runner\n"
        "from tests.simulated import simulate, advance\n"
        "advance(simulate(), 1)\n"
        "print([name for name in sys.modules if name in ('gymnasium', 'torch')])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_it_survives_a_trip_and_a_restart():
    train = simulate(plant=TRAIN, noise=True)
    train.trip(Cause.MANUAL)
    advance(train, 30)
    made = train.read("Truth.OnSpecProduced")
    assert annunciated(train, 1800) == {"SIS.TRIP"}
    assert train.read("Truth.OnSpecProduced") == pytest.approx(made)
    train.reset()
    train.start_up()
    purities = [advance(train, 30) or train.read("Truth.Purity") for _ in range(300)]
    assert not train.state.tripped
    assert min(purities) > 98
    assert [train.read(tag) for tag in ("Truth.Purity", "Truth.Bottoms")] == pytest.approx([99, 1], abs=0.08)


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("train-steady", set()),
        ("train-lean-feed", set()),
        ("train-fouling", set()),
        ("train-steam-loss", {"AIC302.DEV", "LIC302.HI"}),
    ],
)
def test_each_bundled_scenario_raises_its_alarms(scenario, expected):
    assert scenario in bundled_scenarios("train").keys() - bundled_scenarios().keys()
    train = Simulation(TRAIN, load_scenario(scenario, TRAIN.table))
    assert annunciated(train, 3600) == expected
    with pytest.raises(UserError, match="It needs --plant train"):
        load_scenario(scenario, PLANT.table)


@pytest.mark.parametrize(("purity", "bottoms"), [(98.15, 4), (98.15, 10), (90, 1), (92, 8), (99.5, 0.5)])
def test_the_composition_loops_settle_all_over_their_range(purity, bottoms):
    train = simulate(plant=TRAIN)
    train.write("AIC301.SP", purity)
    train.write("AIC302.SP", bottoms)
    advance(train, 7 * 3600)
    for _ in range(20):
        advance(train, 60)
        assert [train.read("Truth.Purity"), train.read("Truth.Bottoms")] == pytest.approx([purity, bottoms], abs=0.06)


def test_fouling_shuts_the_bypass_and_costs_heat():
    train = simulate({"kind": "change", "target": "preheater_heat_transfer", "size": -80}, plant=TRAIN)
    before = train.read("Truth.Energy") + train.read("Truth.Recovered")
    assert annunciated(train, 900) == {"TIC201.DEV"}
    assert train.read("TIC201.OP") == 0
    assert train.read("E201.Recovered") < 3
    assert train.read("C301.Energy") + train.read("E201.Recovered") == pytest.approx(before)


def test_a_failed_analyser_holds_its_loop_and_marks_what_follows_from_it():
    train = simulate({"kind": "fail", "target": "AIC301"}, plant=TRAIN, noise=True)
    assert annunciated(train, 300) == {"AIC301.BAD"}
    assert train.read("AIC301.OP") == pytest.approx(100, abs=0.01)
    shown = train.measurements()
    assert np.isnan([shown["C301.Purity"], shown["C301.OnSpec"], shown["C301.SpecificEnergy"]]).all()
    assert shown["C301.Energy"] == pytest.approx(191.7, rel=0.03)
    forces.force(train.values, train.plant, train.table.tags["AIC301.PV"], 99.0)
    advance(train, 1)
    assert train.measurements()["C301.Purity"] == 99


def test_its_loops_take_writes_as_the_reactors_do_and_also_while_it_is_tripped():
    train = simulate(plant=TRAIN)
    train.write("aic302.sp", 2)
    advance(train, 300)
    assert train.read("AIC302.TARGET") == 2
    before = train.read("AIC302.OP")
    train.write("AIC302.KC", 0.6)
    train.scan()
    assert train.read("AIC302.OP") == pytest.approx(before, abs=0.002)
    with pytest.raises(Refused, match="put it in MAN first"):
        train.write("LIC301.OP", 10)
    train.trip(Cause.MANUAL)
    train.write("LIC301.MODE", 0)
    train.write("LIC301.OP", 10)
    advance(train, 10)
    assert train.read("FI301.PV") == pytest.approx(60, abs=0.1)


def test_a_snapshot_goes_on_bit_for_bit():
    train = simulate({"kind": "change", "target": "volatility", "size": -10, "over_min": 2}, plant=TRAIN, noise=True)
    advance(train, 45)
    restored = Simulation.restore(TRAIN, json.loads(json.dumps(train.snapshot())))
    advance(train, 200)
    advance(restored, 200)
    assert restored.values.tobytes() == train.values.tobytes()


def test_the_train_is_chosen_by_flag_variable_or_file(tmp_path, monkeypatch):
    config = tmp_path / "plant.yaml"
    config.write_text("plant: {train: {column: {specification_percent: 97}}}")
    assert load_settings(plant="Train").plant == TRAIN
    assert load_settings(config, plant="train").plant.train.column.specification_percent == 97
    assert load_settings(config, plant="reactor").plant == PLANT
    with pytest.raises(UserError, match="--plant: no plant file or bundled plant named 'trian'. Did you mean 'train'"):  # noqa: RUF043
        load_settings(plant="trian")
    monkeypatch.setenv("EXOTHERM_PLANT", "train")
    monkeypatch.setenv("EXOTHERM_PLANT__TRIP__RATE_K_MIN", "25")
    assert load_settings().plant == bundled_plant(train={}, trip={"rate_k_min": 25})


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"mixture": {"relative_volatility": 1.1}}, "no steady state"),
        ({"column": {"boilup_max_mol_min": 300}}, "boilup_max_mol_min: .* with steam_valve fully open"),
        ({"column": {"holdup_mol": 5}}, "holdup_mol: is too small"),
        ({"column": {"holdup": 5}}, "Did you mean 'holdup_mol'"),
        ({"preheater": {"design_outlet_k": 400}}, "design_outlet_k: is 400 K.* 330 to 375 K"),
    ],
)
def test_a_train_that_cannot_work_is_refused_with_the_cause(train, message):
    with pytest.raises(UserError, match=message):
        simulate(plant=bundled_plant(train=train))
