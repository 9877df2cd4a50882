"""The true plant, the plant as the supervisor believes it, and the link between them."""

import json

import numpy as np
import pytest

from exotherm.launcher.roles import INTERLOCK, SUPERVISOR
from exotherm.offline.protected import advance
from tests.live import make_settings, running_plant
from tests.simulated import PLANT, TABLE, record, simulate
from tests.twin.description.example import GLYCOL, plant_from
from twin.client import PlantClient
from twin.client.supervision import SupervisorLink
from twin.config.plants import bundled_plants
from twin.config.scenario import load_scenario
from twin.config.settings import bundled_plant, load_settings
from twin.errors import Refused, UserError
from twin.simulation.simulation import Simulation
from twin.tags.declarations import User

TRUTH = {"reactor": {"wall_heat_capacity_j_k": 3000}, "instruments": {"dead_time_s": 0.3}, "valves": {"lag_s": 2}}


def test_truth_changes_the_true_plant_alone_and_survives_a_snapshot():
    hidden, told = simulate(truth=TRUTH, noise=True), simulate(plant=bundled_plant(**TRUTH), noise=True)
    assert hidden.plant is PLANT
    hidden = Simulation.restore(PLANT, json.loads(json.dumps(hidden.snapshot())))
    temperatures = record(hidden, 30, "Truth.T")
    assert np.array_equal(temperatures, record(told, 30, "Truth.T"))
    assert not np.array_equal(temperatures, record(simulate(noise=True), 30, "Truth.T"))


def test_the_true_plant_keeps_the_tuning_that_was_derived_from_its_description(tmp_path):
    text = bundled_plants()["reactor"].read_text(encoding="utf-8")
    (tmp_path / "mine.yaml").write_text(text.replace("    reset: control.tic102.reset_min\n", ""), encoding="utf-8")
    plant, slow = bundled_plant(tmp_path / "mine.yaml"), {"jacket": {"volume_l": 40}}
    assert simulate(plant=plant, truth=slow).read("TIC102.TI") == plant.design["TIC102.TI"]
    assert bundled_plant(tmp_path / "mine.yaml", **slow).design["TIC102.TI"] != plant.design["TIC102.TI"]


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("valves: {lag: 2}", r"line 3: truth\.valves\.lag: unknown key\. Did you mean 'lag_s'"),
        ("valves: {lag_s: 2 kg}", r"line 3: truth\.valves\.lag_s: should be in s"),
        ("trip: {temperature_k: 370}", r"line 2: truth: trip limits"),
    ],
)
def test_a_wrong_truth_names_its_line(tmp_path, truth, words):
    (path := tmp_path / "case.yaml").write_text(f"noise: false\ntruth:\n  {truth}\n")
    with pytest.raises(UserError, match=rf"case\.yaml, {words}"):
        Simulation(PLANT, load_scenario(str(path), TABLE))


def test_a_truth_that_a_users_plant_cannot_run_with_is_named_beside_the_file(tmp_path):
    plant = plant_from(tmp_path, GLYCOL)
    (path := tmp_path / "case.yaml").write_text("truth: {UA: 1}")
    with pytest.raises(UserError, match=r"mine\.yaml, line \d+: .* \(with the values from .*case\.yaml, line 1\): "):
        Simulation(plant, load_scenario(str(path), plant.table))


def received(**link):
    """Four seconds of a drifting reading as the supervisor gets it, and as the PLC has it."""
    simulation, rows, own = simulate({"kind": "drift", "target": "TI103", "size": 6}, link=link), [], []
    for _ in range(4):
        own += record(simulation, 1, "TI103.PV").tolist()
        rows += simulation.measurements().series("TI103.PV").tolist()
        assert simulation.measurements().time_s == simulation.time_s
    return rows, own


def test_a_link_samples_delays_and_reports_by_change():
    rows, own = received(period_s=1)
    assert rows[9:] == [own[9]] * 10 + [own[19]] * 10 + [own[29]] * 10 + [own[39]]
    rows, own = received(delay_s=2)
    assert rows[20:] == own[:20]
    rows, own = received(deadband_percent=0.25)  # 0.125 K of a range of 50 K, and the drift is 0.01 K a scan
    assert sorted(set(rows)) == [own[0], own[13], own[26], own[39]]


def test_a_link_passes_bad_quality_on_and_recovers():
    simulation = simulate(
        {"kind": "fail", "target": "TI103", "at_min": 0.02, "for_min": 0.03}, link={"deadband_percent": 5}
    )
    seen = []
    for _ in range(4):
        advance(simulation, 1)
        seen.append(bool(np.isnan(simulation.measurements()["TI103.PV"])))
    assert seen[:2] + seen[3:] == [False, True, False]


def test_bypassed_trips_let_the_reactor_run_away_but_not_past_a_trip_by_hand():
    simulation = simulate({"kind": "capacity", "target": "coolant_valve", "size": 0}, bypass_trips=True)
    advance(simulation, 180)
    assert (simulation.read("SIS.Bypassed"), simulation.read("SIS.Tripped")) == (True, False)
    assert simulation.read("Truth.Peak") > 440


def test_the_supervisors_process_gets_its_own_plant_and_not_the_true_one(tmp_path):
    (tmp_path / "believed.yaml").write_text("extends: reactor\nparameters: {valves: {lag_s: 3 s}}")
    settings = load_settings(supervisor_plant=str(tmp_path / "believed.yaml"))
    assert SUPERVISOR.narrow(settings).plant.valves.lag_s == 3
    assert INTERLOCK.narrow(settings).plant == PLANT
    with pytest.raises(UserError, match=r"must have the tags.*They differ in AIC301"):
        load_settings(supervisor_plant="train")


async def test_the_twin_takes_a_supervisor_with_a_plant_of_its_own_but_none_that_differs_by_mistake(tmp_path):
    (tmp_path / "believed.yaml").write_text("plant: {valves: {lag_s: 3}}")
    async with running_plant(tmp_path) as plant:
        mistaken = make_settings(tmp_path, plant={"valves": {"lag_s": 3}})
        async with PlantClient(mistaken, User.SUPERVISOR) as client:
            with pytest.raises(Refused, match="other plant parameters"):
                await SupervisorLink.attach(client)
        meant = SUPERVISOR.narrow(make_settings(tmp_path, supervisor_plant=str(tmp_path / "believed.yaml")))
        async with PlantClient(meant, User.SUPERVISOR) as client:
            await SupervisorLink.attach(client)
            await (instructor := await plant.client()).step(0.1)
            assert await instructor.value("Supervisor.Attached")
