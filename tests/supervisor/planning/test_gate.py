import math
from dataclasses import replace

import numpy as np
import pytest

from exotherm.offline.oracle import Oracle
from exotherm.offline.protected import advance
from supervisor.planning.gate import ATTENDED, Criteria, Gate
from supervisor.plausible import Growth
from tests.offline import PLANT, simulation, watched, with_faults
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Cause

HORIZON_S = 900
AS_IT_IS = Criteria(math.inf, math.inf, 0.0, growth_shares=(1.0,))
FOULING = with_faults("at_min: 2.5, kind: change, target: heat_transfer, size: -30, over_min: 10")
PARKED = {"TIC101.SP": 315.0, "FIC101.SP": 0.0}


@pytest.fixture(scope="module")
def healthy():
    return watched("nominal", 200)[1]


def truth_under(plant, setpoints):
    fork = Simulation.restore(PLANT, plant.snapshot())
    fork.values[[PLANT.table.place(tag) for tag in ("Truth.Peak", "Truth.Produced")]] = fork.read("Truth.T"), 0.0
    fork.submit(setpoints, fork.time_s)
    advance(fork, HORIZON_S)
    return fork


def test_a_verdict_gives_the_peak_the_risk_and_the_production_that_the_plant_then_shows():
    plant, supervisor, _ = watched("nominal", 200)
    verdict, truth = supervisor.judge({"FIC101.SP": 80}, 200), truth_under(plant, {"FIC101.SP": 80})
    assert (verdict.passed, verdict.outcome.trip_risk) == (True, 0)
    assert verdict.outcome.worst_peak_k == pytest.approx(truth.read("Truth.Peak"), abs=0.3)
    assert verdict.outcome.production == pytest.approx(truth.read("Truth.Produced") / 15, rel=0.03)


@pytest.mark.parametrize(
    ("setpoints", "why"),
    [
        ({"TIC101.SP": 353}, "315 to 352"),
        ({"FIC101.SP": math.nan}, "finite"),
        ({"FIC101.SP": "80"}, "number"),
        ({"TIC102.OP": 50}, "not the supervisor's"),
    ],
)
def test_what_may_not_be_written_is_refused_with_the_reason(healthy, setpoints, why):
    verdict = healthy.judge(setpoints, 200)
    assert not verdict.passed
    assert why in verdict.reason


def test_in_its_first_seconds_it_passes_a_cut_and_refuses_a_leap():
    _, supervisor, _ = watched("nominal", 2)
    assert supervisor.judge({"FIC101.SP": 90}, 2).passed
    assert not supervisor.judge({"TIC101.SP": 352, "FIC101.SP": 120}, 2).passed


def test_it_refuses_on_stale_data(healthy):
    assert healthy.judge(PARKED, 203).passed
    assert "stale" in healthy.judge(PARKED, 204).reason
    assert not healthy.judge(PARKED, 204).passed


def test_it_refuses_a_loop_in_manual_and_a_tripped_plant():
    plant, supervisor, _ = watched("actions: [{at_min: 0.1, write: FIC101.MODE, value: MAN}]", 10)
    assert "not in AUTO" in supervisor.judge({"FIC101.SP": 50}, 10).reason
    plant.scan(Cause.MANUAL)
    advance(plant, 0.9)
    supervisor.observe(plant.measurements())
    assert supervisor.judge({"TIC101.SP": 330}, 11).reason == "the plant is tripped"


def test_setpoints_that_are_safe_now_are_refused_if_the_fault_will_outgrow_them():
    plant, supervisor, _ = watched(FOULING, 240)
    verdict = supervisor.judge({"FIC101.SP": 85}, 240)
    assert not verdict.passed
    assert verdict.outcome.first_trip_s > 120
    assert truth_under(plant, {"FIC101.SP": 85}).state.tripped
    assert supervisor.judge({"FIC101.SP": 85}, 240, ATTENDED).passed


@pytest.mark.parametrize("rare", [0, 21, 63])
def test_one_plant_in_which_a_sensor_drifts_is_followed_long_after_the_others_have_settled(rare):
    plants, slopes = Oracle(simulation("nominal")).plausible(64), -0.3 * (np.arange(64) == rare)
    growth = (Growth("sensor.TIC101.offset.per_min", slopes, math.inf),)
    trial = Gate(PLANT).trial(replace(plants, growth=growth), AS_IT_IS)
    outcome = trial.outcome({})
    assert outcome.trip_risk == 1 / 64
    assert (outcome.first_trip_s > HORIZON_S, outcome.remark) == (True, "")


def test_setpoints_that_last_the_horizon_are_refused_if_the_plant_can_no_longer_be_parked():
    """Under a slow drift, there comes a moment when the runaway begins just as the horizon ends."""
    plant, gate = simulation("faults: [{at_min: 0, kind: drift, target: TIC101, size: -0.55}]"), Gate(PLANT)
    outcome = None
    while outcome is None or not outcome.trip_risk:
        advance(plant, 2)
        outcome = gate.trial(Oracle(plant).plausible(16), AS_IT_IS).outcome({}, HORIZON_S)
    assert outcome.first_trip_s > HORIZON_S
    assert "no longer be parked" in str(outcome)


def test_when_nothing_is_safe_the_best_way_out_passes_and_nothing_worse():
    plant, supervisor, _ = watched(with_faults("at_min: 2.5, kind: capacity, target: coolant_valve, size: 0"), 159)
    assert truth_under(plant, PARKED).state.tripped
    assert "best way out" in supervisor.judge(PARKED, 159).reason
    assert supervisor.judge(PARKED, 159).passed
    assert not supervisor.judge({"FIC101.SP": 120}, 159).passed


@pytest.mark.parametrize(
    ("fault", "setpoints"),
    [
        ("kind: change, target: coolant_temperature, size: 4", {}),
        ("kind: change, target: heat_transfer, size: -20, over_min: 5", {"FIC101.SP": 70.0}),
        ("kind: capacity, target: coolant_valve, size: 0.15", {"TIC101.SP": 340.0, "FIC101.SP": 45.0}),
        ("kind: change, target: heat_transfer, size: -30, over_min: 5", {}),
        ("kind: drift, target: TIC101, size: -1", {}),
        ("kind: capacity, target: coolant_valve, size: 0.15", {}),
    ],
)
def test_the_coarse_step_stays_close_to_the_real_scan(fault, setpoints):
    plant = simulation(f"noise: false\nfaults: [{{at_min: 0, {fault}}}]")
    advance(plant, 1)
    coarse = Gate(PLANT).trial(Oracle(plant).plausible(16), AS_IT_IS).outcome(setpoints, HORIZON_S)
    truth = truth_under(plant, setpoints)
    assert coarse.trip_risk == truth.state.tripped
    if truth.state.tripped:
        # Early by design: rollouts trip at tighter limits.
        assert 0 <= truth.state.trip_time_s - 1 - coarse.first_trip_s <= 0.06 * truth.state.trip_time_s + 1
    else:
        assert coarse.worst_peak_k == pytest.approx(truth.read("Truth.Peak"), abs=0.1)
        assert coarse.production == pytest.approx(truth.read("Truth.Produced") / 15, rel=0.003)
