"""The cascade on the plant: disturbances, Bad inputs, trips and start-up."""

import pytest

from exotherm.offline.protected import advance
from tests.simulated import HIGH_RATE, PLANT, TABLE, record, simulate
from twin.config.scenario import load_scenario
from twin.errors import Refused
from twin.simulation.simulation import Simulation
from twin.tags.declarations import Cause, Mode


def assert_at_design_point(simulation):
    assert not simulation.read("SIS.Tripped")
    assert simulation.read("Truth.T") == pytest.approx(350, abs=0.3)
    assert simulation.read("FIC101.PV") == pytest.approx(100, abs=1.5)
    assert not simulation.read("Startup.Active")


@pytest.mark.parametrize("seed", range(5))
def test_the_cascade_rides_out_5_k_of_warmer_coolant(seed):
    simulation = simulate({"kind": "change", "target": "coolant_temperature", "size": 5}, noise=True, seed=seed)
    advance(simulation, 1200)
    assert_at_design_point(simulation)
    assert simulation.read("Truth.Peak") < 351


def test_the_cascade_follows_a_2_k_setpoint_step():
    simulation = simulate(actions=[{"write": "TIC101.SP", "value": 352}])
    advance(simulation, 1200)
    assert simulation.read("Truth.T") == pytest.approx(352, abs=0.01)


def test_the_demo_trips_about_140_s_after_its_onset():
    simulation = Simulation(PLANT, load_scenario("demo", TABLE))
    advance(simulation, 300)
    assert simulation.state.trip_time_s == pytest.approx(30 + 140, abs=5)


@pytest.mark.parametrize("sensor", ["TIC101", "TIC102"])
def test_a_bad_temperature_opens_the_coolant_valve(sensor):
    assert set(record(simulate({"kind": "fail", "target": sensor}), 5, "TIC102.OP")) == {100}


@pytest.mark.parametrize(("sensor", "by_hand"), [("TIC101", "TIC101"), ("TIC101", "TIC102"), ("TIC102", "TIC102")])
def test_a_bad_temperature_leaves_a_manual_output_to_the_operator(sensor, by_hand):
    simulation = simulate({"kind": "fail", "target": sensor})
    simulation.write(f"{by_hand}.MODE", Mode.MAN)
    before = simulation.read("TIC102.OP")
    assert record(simulation, 2, "TIC102.OP") == pytest.approx(before)


def test_a_bad_flow_holds_the_feed_valve():
    simulation = simulate({"kind": "fail", "target": "FIC101"})
    before = simulation.read("FIC101.OP")
    simulation.write("FIC101.SP", 50)
    assert set(record(simulation, 5, "FIC101.OP")) == {before}


@pytest.mark.parametrize("minutes", [0.002, 0.02, 0.3, 0.5, 1, 5])
@pytest.mark.parametrize("sensor", ["TIC101", "TIC102", "FIC101"])
def test_the_plant_comes_back_when_a_bad_input_does(sensor, minutes):
    simulation = simulate({"kind": "fail", "target": sensor, "at_min": 1, "for_min": minutes}, noise=True)
    advance(simulation, 2400)
    assert_at_design_point(simulation)


def test_a_trip_latches_its_first_cause_and_makes_the_outputs_safe_in_one_scan():
    simulation = simulate({"kind": "stuck", "target": "feed_valve"})
    simulation.trip(Cause.MANUAL)
    simulation.scan()
    assert [simulation.read(tag) for tag in ("FIC101.PV", "FIC101.OP", "TIC102.OP")] == [0, 0, 100]
    simulation.scan(HIGH_RATE)
    simulation.scan()
    assert (simulation.read("SIS.Tripped"), simulation.read("SIS.FirstOut")) == (True, "manual trip")


@pytest.mark.parametrize(("kind", "size", "flow"), [("stiction", 100, 200), ("capacity", 0.15, 30)])
def test_a_trip_overcomes_stiction_but_not_a_lost_supply(kind, size, flow):
    simulation = simulate({"kind": kind, "target": "coolant_valve", "size": size})
    simulation.trip(Cause.MANUAL)
    simulation.scan()
    assert record(simulation, 15, "FI102.PV")[-1] == pytest.approx(flow, abs=0.01)


def test_a_reset_alone_starts_nothing():
    simulation = simulate()
    simulation.trip(Cause.MANUAL)
    simulation.scan()
    advance(simulation, 30)
    with pytest.raises(Refused, match="Reset it first"):
        simulation.start_up()
    simulation.reset()
    assert record(simulation, 30, "FIC101.PV").max() < 1e-6
    assert simulation.read("SIS.FirstOut") == ""


@pytest.mark.parametrize("wait_s", [0.1, 10, 60, 1800])
@pytest.mark.parametrize("seed", range(4))
def test_one_sequence_starts_the_plant_after_a_trip(seed, wait_s):
    simulation = simulate(noise=True, variation=True, seed=seed)
    advance(simulation, 180)
    simulation.trip(Cause.MANUAL)
    simulation.scan()
    advance(simulation, wait_s)
    simulation.reset()
    simulation.start_up()
    advance(simulation, 2700)
    assert_at_design_point(simulation)
    assert simulation.read("Truth.Peak") < 352


def test_start_up_does_not_reset_the_setpoints_of_a_running_plant():
    simulation = simulate()
    simulation.start_up()
    simulation.write("FIC101.SP", 60)
    with pytest.raises(Refused, match="running with its loops closed"):
        simulation.start_up()
    assert simulation.read("FIC101.SP") == 60


def test_start_up_is_refused_while_an_input_is_bad():
    simulation = simulate({"kind": "fail", "target": "TIC102"})
    simulation.scan()
    with pytest.raises(Refused, match=r"TIC102\.PV is Bad"):
        simulation.start_up()
