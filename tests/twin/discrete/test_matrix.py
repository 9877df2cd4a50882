import itertools
import math
import pickle
from functools import partial

import numpy as np
import pytest

from interlock.rule import trip_demand
from tests.simulated import PLANT, TRAIN, record
from tests.twin.discrete.batch import BATCH, ELEMENTS, after, batch, extended, fault, force, tripped
from twin.config.scenario import load_scenario
from twin.description.flowsheet import Limit, Trip
from twin.errors import Refused, UserError
from twin.simulation.lanes import Lanes
from twin.simulation.simulation import Simulation


def judged(simulation, seconds):
    """Scan by scan, with the rule on plain numbers, as in the interlock's process."""
    for _ in range(round(seconds * simulation.plant.scans_per_second)):
        values = simulation.watched()
        simulation.scan(trip_demand(simulation.plant.flowsheet.trips, values[::2], values[1::2]))


@pytest.mark.parametrize("ignores_bad", [False, True])
@pytest.mark.parametrize(("needed", "count"), [(m, n) for n in range(1, 5) for m in range(1, n + 1)])
def test_every_vote_degrades_as_documented(needed, count, ignores_bad):
    trips = [Trip("hot", 1, (Limit(0, True, 80, False, tuple(range(count)), needed, ignores_bad),), 1)]
    for inputs in itertools.product([79.9, 80, math.nan], repeat=count):
        high, bad = inputs.count(80), sum(map(math.isnan, inputs))
        expected = high >= min(needed, count - bad) if ignores_bad else high + bad >= needed
        assert trip_demand(trips, inputs, inputs) == expected, inputs


@pytest.mark.parametrize(
    ("readings", "first_out", "delay_s", "effects"),
    [
        ({"TT104A": 80, "TT104C": 80}, "high temperature", 1, {"feed_valve", "coolant_valve", "XV101", "P101"}),
        ({"PT105B": 1}, "high pressure", 0, set(ELEMENTS)),
        ({"LSHH103": 1}, "high level", 2, {"XV101", "XV102", "P101"}),
        ({"HS100": 1}, "emergency stop", 0, set(ELEMENTS)),
    ],
)
def test_each_cause_has_its_own_delay_and_effects_and_latches(readings, first_out, delay_s, effects):
    plant = batch()
    force(plant, **readings)
    assert after(plant, 10, "SIS.FirstOut") == first_out
    assert (plant.state.trip_time_s, tripped(plant)) == (0.5 + delay_s, effects)
    assert after(plant, 0, "XV101.ZSC", "P101.Running") == [True, False]
    assert (plant.read("TIC101.MODE") == 0) == ("coolant_valve" in effects)
    with pytest.raises(Refused, match=f"cause stands: {first_out}"):
        plant.call("SIS.Reset")
    with pytest.raises(Refused, match="a trip holds it"):
        plant.write("XV101.CMD", 1)
    plant.call("Force.ReleaseAll")
    assert (after(plant, 10, "SIS.Tripped"), tripped(plant)) == (True, effects)
    plant.call("SIS.Reset")
    assert after(plant, 10, "SIS.FirstOut", "XV101.ZSC", "P101.Running") == ["", True, False], "it restarts nothing"
    plant.call("Startup.Begin")
    assert after(plant, 3600, "FIC101.PV", "SIS.Tripped") == pytest.approx([1, False], abs=0.01)


def test_one_transmitter_of_three_does_not_trip_until_another_is_bad():
    plant = batch(fault("broken_wire", "TT104B", at_min=1))
    force(plant, TT104A=160)
    assert not after(plant, 60, "SIS.Tripped")
    assert after(plant, 2, "SIS.FirstOut") == "high temperature"


def test_a_bad_input_that_is_ignored_trips_only_with_the_last_one():
    plant = batch(fault("fail", "PT105A"), fault("fail", "PT105B", at_min=1))
    assert [after(plant, 59, "SIS.FirstOut"), after(plant, 2, "SIS.FirstOut")] == ["", "high pressure"]


def test_a_break_in_the_condition_restarts_the_delay():
    plant = batch()
    for reading in (1, 0, 1, 0):
        force(plant, LSHH103=reading)
        assert not after(plant, 2 if reading else 0.5, "SIS.Tripped")


def test_the_first_out_stays_and_a_reset_clears_only_the_causes_that_have_gone():
    plant = batch()
    force(plant, LSHH103=1)
    after(plant, 5)
    plant.write("HS100.CMD", 1)
    assert (after(plant, 5, "SIS.FirstOut"), tripped(plant)) == ("high level", set(ELEMENTS))
    plant.write("HS100.CMD", 0)
    after(plant, 1)
    plant.call("SIS.Reset")
    assert (after(plant, 1, "EmergencyStop.Tripped"), tripped(plant)) == (False, {"XV101", "XV102", "P101"})
    plant.write("TIC102.MODE", 1)


def test_a_cause_is_armed_only_under_its_permissive():
    assert not after(batch(start="empty"), 60, "SIS.Tripped")
    assert after(batch(fault("motor_trip", "A101")), 6.5, "SIS.FirstOut") == "agitator stopped"


def test_a_cause_without_a_latch_clears_by_itself():
    plant = batch(fault("fail_shut", "XV101"))
    assert record(plant, 30, "PumpDeadHeaded.Tripped").any()
    assert after(plant, 0, "SIS.Tripped", "SIS.FirstOut", "P101.Running") == [False, "", False]


def test_a_bypass_needs_a_reason_keeps_to_its_limit_and_ends_by_itself():
    plant = batch()
    for arguments, message in (
        (("high level", 31, "test"), "Allowed: 0 to 30 min"),
        (("high level", math.nan, "test"), "Allowed: 0 to 30 min"),
        (("high level", 1, " "), "needs a reason"),
        (("emergency stop", 1, "test"), "allows no bypass"),
        (("hi level", 1, "test"), "Did you mean 'high level'"),
    ):
        with pytest.raises(UserError, match=message):
            plant.call("SIS.Bypass", *arguments)
    plant.call("SIS.Bypass", "HighLevel", 0.5, "testing the switch")
    force(plant, LSHH103=1)
    assert after(plant, 29.5, "SIS.Tripped", "HighLevel.Bypassed", "HighLevel.BypassLeft") == [False, True, 0.5]
    assert after(plant, 5, "SIS.FirstOut", "HighLevel.Bypassed") == ["high level", False]


def test_a_manual_trip_moves_every_element_and_a_saved_plant_keeps_latches_timers_and_bad_inputs():
    plant = batch(fault("fail", "TT104A"), noise=True)
    force(plant, LSHH103=1)
    after(plant, 1.5)
    copy = pickle.loads(pickle.dumps(plant))
    assert after(copy, 5, "SIS.FirstOut") == after(plant, 5, "SIS.FirstOut") == "high level"
    np.testing.assert_array_equal(copy.values, plant.values)
    plant.call("SIS.Trip")
    assert tripped(plant) == set(ELEMENTS)


def test_the_interlocks_numbers_the_compiled_rule_and_rollouts_trip_at_the_same_scan():
    scenario = {"kind": "fail", "target": "TT104A"}, fault("capacity", "coolant_valve", size=0)
    by_process, compiled = (batch(*scenario, noise=True, seed=3) for _ in range(2))
    after(compiled, 800), after(by_process, 800)
    lanes = Lanes(BATCH, BATCH.scan_s, ["trip_time_s"], partial(trip_demand, BATCH.flowsheet.trips))
    (banks := lanes.of(np.tile(compiled.values, (16, 1)))).run(600)
    after(compiled, 300), judged(by_process, 300)
    assert by_process.state.trip_time_s == compiled.state.trip_time_s == banks["trip_time_s"][0, 0] > 800


@pytest.mark.parametrize("scenario", [{"safety_system": "outside"}, {}])
def test_a_rollout_counts_on_a_trip_that_is_bypassed_or_left_to_an_outside_plc(scenario):
    plant = batch(**scenario)
    plant.drive(dict.fromkeys(ELEMENTS, True))
    plant.call("SIS.Bypass", "high level", 30, "test")
    force(plant, LSHH103=1)
    assert not after(plant, 10, "SIS.Tripped")
    lanes = Lanes(BATCH, BATCH.scan_s, ["trip_time_s"], partial(trip_demand, BATCH.flowsheet.trips))
    assert not lanes.of(np.tile(plant.values, (16, 1))).run(10, give_up_at_trip=True)


def test_a_rollout_sees_through_forced_transmitters():
    plant = batch(fault("capacity", "coolant_valve", size=0))
    force(plant, TT104A=60, TT104B=60)
    assert after(plant, 1200, "Truth.T") > 354
    lanes = Lanes(BATCH, BATCH.scan_s, ["trip_time_s"], partial(trip_demand, BATCH.flowsheet.trips))
    assert (plant.read("SIS.Tripped"), lanes.of(np.tile(plant.values, (16, 1))).run(10, True)) == (False, False)


def test_a_common_fault_blinds_the_vote_and_the_witness_sees_it():
    plant = Simulation(BATCH, load_scenario("blind-trip", BATCH.table))
    after(plant, 1800), judged(plant, 600)
    crossed_s, allowed_s = after(plant, 3600, "Truth.HighTemperature_CrossedAt", "Truth.HighTemperature_Allowed")
    assert after(plant, 0, "SIS.Tripped", "Truth.HighTemperature_ActedAt") == [False, -1]
    # Nothing acted, so the hazard came just when it was foreseen.
    assert plant.read("Truth.HighTemperature_HazardAt") == crossed_s + allowed_s > crossed_s > 1800


def test_the_witness_gives_the_response_time_and_the_time_that_the_elements_take():
    plant = batch(fault("fail_open", "XV102"))
    times = after(plant, 600, *(f"Truth.HighLevel_{item}" for item in ("CrossedAt", "ActedAt", "SafeAt")))
    assert times[0] == pytest.approx((0.95 * 3 - 1.4) / 13 * 3600, abs=5)
    assert times[1:] == [times[0] + 2, -1], "a valve that has failed open never arrives"


def test_a_cause_can_read_the_truth_a_control_instrument_or_named_transmitters(tmp_path):
    trips = {
        "high temperature": {"when": "TT.PV > 355 K or rate(TT.PV) > 60 K/min", "vote": "2 oo 2", "tag": "TAHH1"},
        "no coolant": {"when": "FI102.PV < 1 L/min", "delay": "2 s", "close": "feed_valve"},
    }
    group = {"TT": {"measures": "R101.T", "redundancy": ["TT-1", "TT-2"]}}
    mine = extended(tmp_path, "reactor", transmitters=group, trips=trips)
    plant = batch(fault("capacity", "coolant_valve", size=0), plant=mine)
    assert after(plant, 3, "SIS.FirstOut", "feed_valve.Tripped", "coolant_valve.Tripped") == ["no coolant", True, False]
    plant = batch(*(fault("drift", name, size=70) for name in ("TT-1", "TT-2")), plant=mine)
    assert after(plant, 2, "TAHH1.Tripped")


def test_the_plants_with_one_latch_have_no_tag_of_the_matrix_and_cannot_have_a_safety_plc():
    assert not PLANT.table.own.logic.has_matrix
    assert not TRAIN.table.safety_outputs
    with pytest.raises(UserError, match="Give it `transmitters`"):
        batch(plant=PLANT, safety_system="outside")


@pytest.mark.parametrize(
    ("trip", "message"),
    [
        ({"when": "TT104.PV > 90 degC"}, "say how many of TT104A.PV, TT104B.PV, TT104C.PV must agree"),
        ({"when": "TT104.PV > 90 degC", "vote": "2oo4"}, "Allowed: 1oo3, 2oo3, 3oo3"),
        ({"when": "TT104A.PV > 90 degC", "vote": "2oo3"}, "needs a group"),
        ({"when": "TT104A.PV - TT104B.PV > 9 K"}, "does no arithmetic"),
        ({"when": "TT104A.PV > 170 degC"}, "outside TT104A's range"),
        ({"when": "TIC101.SP > 70 degC"}, "reads transmitters, switches"),
        ({"when": "P101.Running"}, "would trip at its design point"),
        ({"when": "HS100.PV", "open": ["XV101"]}, "can have one safe state"),
        ({"when": "HS100.PV", "close": ["P101"]}, "unknown valve 'P101'"),
        ({"when": "HS100.PV", "tag": "HighLevel"}, "cannot begin with HighLevel"),
    ],
)
def test_a_mistake_in_the_matrix_names_its_line_and_cause(tmp_path, trip, message):
    with pytest.raises(UserError, match=rf"mine.yaml, line \d+: trips.mine.*{message}"):
        extended(tmp_path, trips={"mine": trip})
