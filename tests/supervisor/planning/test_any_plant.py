"""The gate and the planner on plants other than the bundled reactor. They are shown the truth, to test them alone."""

import pickle
from pathlib import Path

import pytest

from exotherm.campaign.gate_trials import trips_before_settling
from exotherm.offline.oracle import Oracle
from exotherm.offline.protected import advance
from exotherm.offline.runner import run
from supervisor.ceilings import Ceilings
from supervisor.planning.gate import Gate
from supervisor.planning.timescales import timescales
from tests.offline import PLANT, late_production, scaled_reactor, simulation, with_faults
from twin.config.plants import load_plant

QUENCHED = str(Path(__file__).parent / "quenched.yaml")


def under_oracle(scenario, plant):
    return run(made := simulation(scenario, plant=plant), Oracle(made))


def verdict(running, setpoints):
    return Gate(running.plant).judge(Oracle(running).plausible(16), setpoints, running.time_s)


@pytest.mark.parametrize(("size", "slower"), [(0.001, 10), (100, 60)])
def test_a_scaled_reactor_is_planned_like_the_bundled_one(size, slower):
    plant = scaled_reactor(size, slower)
    assert timescales(plant).horizon_s == slower * timescales(PLANT).horizon_s
    fouling = f"at_min: {2 * slower}, kind: change, target: heat_transfer, size: -30, over_min: {3 * slower}"
    result = under_oracle(with_faults(fouling, minutes=8 * slower), plant)
    assert not result.simulation.state.tripped
    assert late_production(result) > 35 * size / slower


def test_the_gate_refuses_what_trips_a_slow_vessel_only_after_hours():
    fouling = "at_min: 0, kind: change, target: heat_transfer, size: -25, over_min: 360"
    running = simulation(with_faults(fouling, minutes=2400), plant=scaled_reactor(100, 60))
    advance(running, 60)
    assert not verdict(running, {}).passed
    assert trips_before_settling(running)
    assert running.state.trip_time_s > 2 * 3600


@pytest.mark.parametrize("scenario", ["cold-start", "agitator-stop"])
def test_dosing_stops_before_the_unreacted_feed_could_reach_the_trip_with_no_cooling(scenario):
    plant = load_plant("semi-batch")
    assert run(simulation(scenario, plant=plant), None).column("Truth.MTSR").max() > 90
    result = under_oracle(scenario, plant)
    assert result.column("Truth.MTSR").max() < 80
    assert not result.simulation.state.tripped
    assert result.column("Truth.Produced")[-1] > 20


def test_a_healthy_batch_is_left_alone():
    assert under_oracle("nominal", load_plant("semi-batch")).decisions == []


def test_it_saves_the_van_de_vusse_reactor_from_a_rich_feed():
    plant = load_plant("van-de-vusse")
    assert run(simulation("rich-feed", plant=plant), None).simulation.state.tripped
    result = under_oracle("rich-feed", plant)
    assert not result.simulation.state.tripped
    assert late_production(result) > 0.5 * result.column("Truth.Production")[0]


def test_the_gate_knows_a_trip_on_level():
    running = simulation("duration_min: 600", plant=load_plant(QUENCHED))
    assert verdict(running, {"FIC1.SP": 40, "FIC2.SP": 30}).passed
    overfilling = {"FIC1.SP": 50, "FIC2.SP": 35}
    assert not verdict(running, overfilling).passed
    running.submit(overfilling, 0)
    assert trips_before_settling(running)
    assert running.read("SIS.FirstOut") == "too full"


def test_it_plans_with_three_setpoints():
    plant = load_plant(QUENCHED)
    scenario = with_faults("at_min: 1, kind: capacity, target: TV3, size: 0.02", minutes=60)
    assert run(simulation(scenario, plant=plant), None).simulation.state.tripped
    result = under_oracle(scenario, plant)
    assert not result.simulation.state.tripped
    assert late_production(result) > 0.4 * result.column("Truth.Production")[0]


def test_a_quench_that_an_operator_raised_stays_up():
    running = simulation("nominal", plant=load_plant(QUENCHED))
    ceilings = Ceilings(Gate(running.plant).critical)
    running.write("FIC2.SP", 20)
    advance(running, 1)
    ceilings.watch(running.measurements(), joining=False, healthy=True, suspected={})
    assert "raised FIC2.SP to 20" in ceilings.reversal({"FIC2.SP": 15}, {})
    assert ceilings.reversal({"FIC2.SP": 25}, {}) is None


def test_a_gate_can_be_pickled():
    running = simulation("nominal")
    assert pickle.loads(pickle.dumps(Gate(PLANT))).judge(Oracle(running).plausible(16), {"FIC101.SP": 90}, 0).passed
