import json
import pickle

import numpy as np
import pytest

from tests.simulated import PLANT
from tests.twin.discrete.batch import BATCH, after, batch, extended, fault, force
from twin.config.scenario import load_scenario, parse_scenario
from twin.errors import Refused, UserError
from twin.simulation.simulation import Simulation

START = {"call": "Sequence.Start", "arguments": "batch"}


def status(simulation, name="Batch"):
    tags = [simulation.table.tags[f"{name}.{item}"] for item in ("State", "Step", "HeldBy")]
    return " / ".join(tag.states[simulation.read(tag.name)] for tag in tags)


def dosing(*faults, **options):
    plant = batch(*faults, start="empty", actions=[START], **options)
    assert after(plant, 900, "FIC101.PV") == pytest.approx(1, abs=0.02)
    return plant


def test_the_batch_goes_from_an_empty_vessel_to_a_finished_one_through_every_step():
    plant, steps = Simulation(BATCH, load_scenario("full-batch", BATCH.table)), []
    assert plant.read("Truth.Level") == 0
    while plant.time_s < plant.scenario.seconds:
        steps.append(after(plant, 0.5, "Batch.Step"))
    assert list(dict.fromkeys(steps)) == list(range(8))
    assert (status(plant), plant.state.trip_time_s) == ("complete / none / none", 0)
    # Each mole of anhydride in the drum makes two of acid.
    assert plant.read("Truth.Produced") == pytest.approx(2 * 1.2 * 10.6, rel=0.02)
    assert plant.read("Truth.Unreacted") < 0.02
    assert plant.read("Truth.T") < 303.2 < plant.read("Truth.Peak") < 338


def test_a_hold_stops_the_dosing_and_the_step_time_and_resuming_goes_on():
    plant = dosing()
    plant.call("Sequence.Hold", "Batch")
    held_at = plant.read("Batch.StepTime")
    assert after(plant, 60, "FIC101.PV", "P101.Running", "Batch.StepTime") == [0, False, held_at]
    assert status(plant) == "held / dose / operator"
    plant.write("FIC101.SP", 0.8)
    plant = pickle.loads(pickle.dumps(plant))
    plant.call("Sequence.Resume", "Batch")
    assert after(plant, 60, "FIC101.PV") == pytest.approx(0.8, abs=0.02), "the operator's setpoint stays"


def test_a_trip_holds_it_until_a_reset_and_a_resume():
    plant = dosing()
    plant.write("HS100.CMD", 1)
    after(plant, 30)
    assert status(plant) == "held / dose / trip"
    plant.write("HS100.CMD", 0)
    after(plant, 1)
    with pytest.raises(Refused, match="Reset it first"):
        plant.call("Sequence.Resume", "Batch")
    plant.call("SIS.Reset")
    with pytest.raises(Refused, match="Batch is held, and moves the same equipment"):
        plant.call("Startup.Begin")
    plant.call("Sequence.Resume", "Batch")
    after(plant, 4 * 3600)
    assert (status(plant), plant.read("SIS.Tripped")) == ("complete / none / none", False)


def test_a_pump_fault_holds_it_and_resuming_restarts_the_pump():
    plant = dosing(fault("motor_trip", "P101", at_min=16))
    after(plant, 120)
    assert status(plant) == "held / dose / condition"
    with pytest.raises(Refused, match=r"stays on hold with P101.Fault"):
        plant.call("Sequence.Resume", "Batch")
    plant.clear_faults()
    after(plant, 1)
    plant.call("Sequence.Resume", "Batch")
    assert after(plant, 60, "FIC101.PV") == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("kind", "reason", "level"), [("fail", "bad input", 7), ("freeze", "timeout", 95)])
def test_charging_stops_when_its_level_cannot_be_trusted(tmp_path, kind, reason, level):
    mine = extended(tmp_path, sequences={"Batch": {"steps": {"charge": {"timeout": "10 min"}}}})
    plant = batch(fault(kind, "LI101", at_min=1), plant=mine, start="empty", actions=[START])
    assert after(plant, 900, "Truth.Level") < level
    assert (status(plant), plant.read("XV102.ZSC")) == (f"held / charge / {reason}", True)


def test_an_abort_makes_safe_and_only_a_fitting_command_is_taken():
    plant = dosing()
    for command, message in (("Start", "running, so it cannot be started"), ("Resume", "cannot be resumed")):
        with pytest.raises(Refused, match=message):
            plant.call(f"Sequence.{command}", "Batch")
    plant.call("Sequence.Abort", "Batch")
    assert after(plant, 10, "XV101.ZSC", "TIC101.SP") == [True, 25]
    assert status(plant) == "aborted / dose / none"
    with pytest.raises(Refused, match=r"starts only with LI101.PV < 5 %"):
        plant.call("Sequence.Start", "Batch")


def test_branches_are_tried_first_and_a_trip_can_abort(tmp_path):
    steps = {
        "fill": {"set": {"XV102": "open"}, "wait": "30 s"},
        "look": {"set": {"XV102.CMD": "closed"}, "wait": "10 s", "branches": {"fill": "LI101.PV < 8 %"}, "until": "1"},
        "follow": {"set": {"TIC101.SP": "TI103.PV + 20 K"}, "wait": "1 h"},
    }
    mine = extended(tmp_path, sequences={"Rinse": {"steps": steps, "on_trip": "abort", "on_abort": {"A101": "run"}}})
    plant = batch(plant=mine, start="empty", actions=[START | {"arguments": "rinse"}])
    steps = np.array([after(plant, 1, "Rinse.Step") for _ in range(150)])
    assert steps[np.diff(steps, prepend=0) != 0].tolist() == [1, 2, 1, 2, 1, 2, 3]
    assert plant.read("TIC101.SP") == pytest.approx(30)
    force(plant, HS100=1)
    assert (after(plant, 2, "A101.Running"), status(plant, "Rinse")) == (True, "aborted / follow / none")


def test_the_start_up_is_a_sequence_that_can_be_held_on_its_ramp():
    actions = [{"call": "SIS.Trip"}, {"at_min": 1, "call": "SIS.Reset"}, {"at_min": 1, "call": "Startup.Begin"}]
    plant = batch(plant=PLANT, actions=[*actions, {"at_min": 4, "call": "Sequence.Hold", "arguments": "Startup"}])
    assert after(plant, 600, "FIC101.PV") == pytest.approx(3 * 8, abs=0.5)
    plant.call("Sequence.Resume", "Startup")
    assert after(plant, 60, "FIC101.PV", "Startup.Active") == pytest.approx([4 * 8, True], abs=0.5)
    assert after(plant, 3600, "Truth.T", "Startup.Active", "SIS.Tripped") == pytest.approx([350, 0, 0], abs=0.1)
    with pytest.raises(Refused, match="Startup is complete"):
        plant.call("Sequence.Hold", "Startup")


def test_a_plant_file_can_state_its_own_start_up(tmp_path):
    steps = {
        "cool": {"set": {"TIC102.MODE": "cas", "TIC101.MODE": "auto"}, "ramp": True, "wait": "1 min"},
        "feed": {"set": {"FIC101.MODE": "auto", "FIC101.SP": 50}, "ramp": True, "until": "not Startup.Active"},
    }
    plant = batch(plant=extended(tmp_path, "reactor", sequences={"Startup": {"steps": steps}}))
    for method in ("SIS.Trip", "SIS.Reset", "Startup.Begin"):
        after(plant, 30)
        plant.call(method)
    assert after(plant, 59, "FIC101.PV", "Startup.Step") == pytest.approx([0, 1])
    assert after(plant, 61, "FIC101.PV", "Startup.Step") == pytest.approx([8, 2], abs=0.5)


def test_a_scenarios_call_that_is_refused_is_reported_and_the_run_goes_on():
    plant, landed = batch(actions=[START | {"at_min": 1}]), []
    plant.on_landed = landed.append
    after(plant, 120)
    assert [(each.time_s, each.tag, each.refusal[:17]) for each in landed] == [(60, START["call"], "Batch starts only")]


def test_a_waiting_call_outlasts_a_snapshot_and_a_scenario_can_be_sent_as_json():
    bypass = {"at_min": 1, "call": "sis.bypass", "arguments": ["high level", 5, 42]}
    scenario = batch(actions=[bypass, {"write": "HS100.CMD", "value": "released"}]).scenario
    plant = Simulation(BATCH, parse_scenario(scenario.model_dump_json(), BATCH.table))
    assert (
        after(Simulation.restore(BATCH, json.loads(json.dumps(plant.snapshot()))), 120, "HighLevel.BypassLeft") == 240
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"call": "Sim.Load", "arguments": "demo"}, "call: unknown method"),
        (START | {"arguments": "Bach"}, "Did you mean 'Batch'"),
        ({"call": "SIS.Bypass", "arguments": ["high level", 5]}, "takes cause, minutes, reason"),
        ({"call": "SIS.Bypass", "arguments": ["high level", 50, "test"]}, "Allowed: 0 to 30 min"),
        ({"call": "Force.Set", "arguments": ["TT104A.PV", "hot"]}, "Write a number"),
        ({"call": "SIS.Trip", "write": "HS100.CMD", "value": 1}, "either `write`"),
        ({"call": "Sim.ClearFault", "arguments": ["P101", "leak"]}, "unknown P101 fault"),
    ],
)
def test_a_mistake_in_a_scenarios_call_is_found_before_the_run(action, message):
    with pytest.raises(UserError, match=message):
        batch(actions=[action])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"a": {"set": {"XV101": "run"}}}, "unknown command for XV101"),
        ({"a": {"set": {"FIC101.SP": "5 m3/h"}}}, "Allowed: 0 to 2 m3/h"),
        ({"a": {"until": "R101.T > 50 degC"}}, "the PLC cannot see R101.T"),
        ({"a": {"branches": {"c": "HS100.PV"}}}, "unknown step 'c'"),
        ({"a": {"branches": {"end": "HS100.PV"}}, "b": {}}, "no transition leads to this step"),
        ({"a": {"wait": "2 min", "timeout": "1 min"}}, "longer than the step's wait"),
    ],
)
def test_a_mistake_in_a_sequence_names_its_line_and_cause(tmp_path, steps, message):
    with pytest.raises(UserError, match=rf"mine.yaml, line \d+: sequences.Mine.*{message}"):
        extended(tmp_path, sequences={"Mine": {"steps": steps}})
