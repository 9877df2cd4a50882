from pathlib import Path

import numpy as np
import pytest

from exotherm.offline.protected import advance
from exotherm.offline.runner import run
from supervisor.core import Supervisor
from supervisor.planning.planner import Goal
from tests.offline import PLANT, detector, late_production, planned, simulation, with_faults

SCENARIOS = sorted((Path(__file__).parent / "scenarios").glob("*.yaml"))


def moves(result, tag):
    return [decision.setpoints[tag] for _, decision in result.decisions if tag in decision.setpoints]


def test_it_leaves_a_healthy_plant_alone():
    for seed in (0, 7):
        assert planned(with_faults(minutes=8), seed).decisions == []


@pytest.fixture(scope="module")
def demo():
    return planned("demo")


def test_in_the_demo_it_gives_way_in_a_few_steps_keeps_producing_and_says_why(demo):
    assert not demo.simulation.state.tripped
    assert late_production(demo) > 37
    assert len(demo.decisions) <= 5
    assert np.count_nonzero(np.diff(np.sign(np.diff([100, *moves(demo, "FIC101.SP")])))) <= 1
    assert "heat_transfer change" in demo.decisions[0][1].reason
    assert "If the setpoints hold" in demo.decisions[0][1].reason


def test_each_write_lands_a_second_after_its_data(demo):
    assert {write.time_s for write in demo.writes} == {time_s + 1 for time_s, _ in demo.decisions}


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_it_prevents_a_trip_that_would_otherwise_come(path):
    assert run(simulation(path.read_text(), seed=7), None).simulation.state.tripped
    assert not planned(path.read_text(), seed=7).simulation.state.tripped


def test_it_holds_the_true_temperature_while_the_sensor_drifts():
    result = planned(with_faults("at_min: 2.5, kind: drift, target: TIC101, size: -1"))
    assert result.column("TIC101.SP")[-1] < 342
    assert result.column("Truth.T")[-300:] == pytest.approx(350, abs=0.6)


@pytest.mark.parametrize(
    "fault",
    [
        "kind: capacity, target: coolant_valve, size: 0.15",
        "kind: change, target: heat_transfer, size: -25, over_min: 3",
        "kind: bias, target: TIC101, size: -5",
    ],
)
def test_it_returns_to_the_operators_targets_once_the_fault_clears(fault):
    result = planned(with_faults(f"at_min: 2.5, until_min: 7, {fault}", minutes=14))
    assert result.decisions
    assert not result.simulation.state.tripped
    assert [result.column(tag)[-1] for tag in ("TIC101.SP", "FIC101.SP")] == [350, 100]
    assert result.column("Truth.T")[-1] == pytest.approx(350, abs=0.5)


def test_it_relights_a_quenched_reactor():
    """The feed runs almost empty for five minutes. When it comes back, the cold reactor fills up and lights off."""
    scenario = with_faults("at_min: 3, until_min: 8, kind: change, target: feed_concentration, size: -80", minutes=16)
    assert run(simulation(scenario, 7), None).simulation.state.tripped
    result = planned(scenario, 7)
    assert result.column("Truth.T").min() < 340
    assert not result.simulation.state.tripped
    assert late_production(result) > 48


def test_it_keeps_a_sticking_valve_from_stalling_the_reactor():
    assert late_production(run(simulation("stiction-severe", 10), None)) < 15
    assert late_production(planned("stiction-severe", 10)) > 44


def test_behind_a_sticking_valve_a_distant_risk_is_no_reason_to_put_the_reactor_out():
    result = planned(with_faults("at_min: 4, kind: stiction, target: coolant_valve, size: 20", minutes=8), seed=45)
    assert not result.simulation.state.tripped
    assert result.column("Truth.T")[-60:].min() > 348


def test_where_parking_would_trip_the_plant_it_finds_another_way_out():
    """A deep feed cut shuts the coolant valve, and this jacket then hardly cools at all."""
    loss = "at_min: 4, kind: capacity, target: coolant_valve, size: 0.15"
    scenario = with_faults(loss, minutes=7, more="truth: {jacket: {film_share: 0.05}}\n")
    parked = "actions: [{at_min: 4.03, write: FIC101.SP, value: 0}, {at_min: 4.03, write: TIC101.SP, value: 315}]"
    assert run(simulation(scenario + parked, 8), None).simulation.state.tripped
    assert not planned(scenario, 8).simulation.state.tripped


def test_started_in_mid_run_it_still_saves_the_plant():
    plant, supervisor = simulation("demo"), Supervisor(PLANT, detector())
    advance(plant, 90)
    for _ in range(420):
        advance(plant, 1)
        if plan := supervisor.decide(plant.measurements()):
            plant.submit(plan.setpoints, plant.time_s)
    assert not plant.state.tripped
    assert plant.read("Truth.Production") > 30


def test_it_follows_a_goal_until_that_expires():
    supervisor = Supervisor(PLANT, detector())
    supervisor.planner.goal = Goal({"FIC101.SP": 80.0}, "agent", expires_s=120, overrides=0)
    result = run(simulation("duration_min: 4"), supervisor)
    assert moves(result, "FIC101.SP") == [80, 100]
    assert result.column("FIC101.SP")[[100, 200]].tolist() == [80, 100]


def test_the_same_seed_gives_the_same_run():
    scenario = with_faults("at_min: 1, kind: capacity, target: coolant_valve, size: 0.15", minutes=3)
    assert planned(scenario).table.tobytes() == planned(scenario).table.tobytes()
