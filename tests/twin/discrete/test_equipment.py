import pytest

from tests.simulated import record
from tests.twin.discrete.batch import BATCH, after, batch, extended, fault, force
from twin.config.scenario import Fault
from twin.errors import Refused, UserError


def test_a_valve_takes_its_stroke_time_and_shows_neither_limit_on_the_way():
    plant = batch(start="empty")
    plant.write("XV102.CMD", 1)
    travel, opened, shut = record(plant, 7, "Truth.XV102", "XV102.ZSO", "XV102.ZSC")
    assert travel[[5, 11]] == pytest.approx([0.5, 1])
    assert (opened.argmax(), shut.any(), plant.read("XV102.Fault")) == (11, False, False)
    # 12 m3/h for half of the stroke and one second more, into 3 m3.
    assert plant.read("Truth.Level") == pytest.approx(100 * 12 * 4 / 3600 / 3, rel=0.01)


@pytest.mark.parametrize(
    ("given", "command", "travel", "switches", "failed"),
    [
        (fault("fail_open", "XV102"), 0, 1, [True, False], True),
        (fault("fail_shut", "XV102"), 1, 0, [False, True], True),
        (fault("stuck", "XV102"), 1, 0, [False, True], True),
        (fault("broken_wire", "XV102"), 1, 0, [False, True], True),
        (fault("loss", "instrument_air"), 1, 0, [False, True], True),
        (fault("slow stroke", "XV102", size=10), 1, 1 / 3, [False, False], True),
        (fault("wrong_feedback", "XV102"), 1, 1, [False, True], True),
        (fault("freeze", "XV102"), 1, 1, [False, True], True),
        (fault("leak", "XV102", size=10), 0, 0, [False, True], False),
        (fault("loss", "power"), 1, 1, [True, False], False),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else "",
)
def test_each_fault_of_a_valve_and_its_clearing(given, command, travel, switches, failed):
    plant = batch(given, start="empty")
    plant.write("XV102.CMD", command)
    assert after(plant, 20, "Truth.XV102") == pytest.approx(travel)
    assert after(plant, 0, "XV102.ZSO", "XV102.ZSC", "XV102.Fault") == [*switches, failed]
    assert (plant.read("Truth.Level") > 0.1) == bool(travel or given["kind"] == "leak")
    plant.call("Sim.ClearFault", given["target"], given["kind"])
    assert after(plant, 7, "Truth.XV102", "XV102.ZSO", "XV102.Fault") == [command, command, False]


def test_without_air_each_valve_goes_to_its_own_fail_position(tmp_path):
    valves = {"XV101": {"fails": "in place"}, "XV102": {"fails": "FO"}}
    plant = batch(fault("loss", "instrument_air"), plant=extended(tmp_path, on_off_valves=valves))
    shown = after(plant, 30, "Truth.XV101", "Truth.XV102", "FIC101.PV", "FI102.PV")
    assert shown == pytest.approx([1, 1, 0, 30], abs=0.01)


@pytest.mark.parametrize("given", [fault("motor_trip", "P101"), fault("loss", "power"), fault("broken_wire", "P101")])
def test_a_pump_that_stops_ends_the_flow_and_does_not_restart_by_itself(given):
    plant = batch(given | {"at_min": 1, "for_min": 0.05}, bypass_trips=True)
    assert after(plant, 59, "FIC101.PV") == pytest.approx(1, abs=0.02)
    assert record(plant, 4, "P101.Fault").any()
    assert after(plant, 60, "P101.Running", "P101.CMD", "P101.Fault", "FIC101.PV") == [False, 0, False, 0]
    plant.write("P101.CMD", 1)
    assert after(plant, 60, "FIC101.PV") == pytest.approx(1, abs=0.02)


def test_a_welded_contactor_keeps_the_pump_running_and_raises_its_fault():
    plant = batch(fault("stuck", "P101"))
    plant.write("P101.CMD", 0)
    assert after(plant, 10, "Truth.P101", "P101.Running", "P101.Fault") == [1, True, True]


def test_feed_builds_up_under_a_stopped_agitator():
    stirred, still = batch(bypass_trips=True), batch(bypass_trips=True)
    still.write("A101.CMD", 0)
    assert after(still, 10, "SI101.PV") == pytest.approx(50, abs=3)
    assert after(still, 590, "Truth.Unreacted") > 1.5 * after(stirred, 600, "Truth.Unreacted")


def test_a_start_is_refused_without_its_permissive_and_a_bad_reading_permits_nothing():
    plant = batch(start="empty")
    with pytest.raises(Refused, match=r"permissive does not hold: A101.Running and LI101.PV > 20 %"):
        plant.write("XV101.CMD", 1)
    plant = batch(fault("fail", "LI101", at_min=1))
    plant.write("P101.CMD", 0)
    plant.write("XV101.CMD", 0)
    assert [after(plant, 50, "XV101.Permissive"), after(plant, 20, "XV101.Permissive")] == [True, False]


def test_a_sequences_command_lapses_if_its_permissive_does_not_come():
    plant = batch(start="empty")
    plant.call("Startup.Begin")
    assert record(plant, 70, "XV101.Fault").any()
    plant.write("XV102.CMD", 1)
    assert after(plant, 400, "XV101.Permissive", "XV101.ZSC", "P101.Running") == [True, True, False]


@pytest.mark.parametrize(
    ("kind", "reading", "current"),
    [(fault("bias", "TT104A", size=150), 165, 20.5), (fault("bias", "TT104A", size=-150), -2, 3.8)],
)
def test_a_transmitter_saturates_as_ne_43_has_it(kind, reading, current):
    plant = batch(kind)
    assert plant.read("TT104A.mA") == pytest.approx(4 + 16 * 60 / 160)
    assert after(plant, 1, "TT104A.PV", "TT104A.mA") == pytest.approx([reading, current])
    force(plant, TT104B=reading)
    assert after(plant, 0.5, "TT104B.mA") == pytest.approx(current)
    with pytest.raises(Refused, match="-2 to 165"):
        force(plant, TT104B=reading * 1.01)


def test_a_failed_transmitter_signals_outside_the_measuring_range(tmp_path):
    mine = extended(tmp_path, transmitters={"PT105": {"burnout": "low"}}, instruments={"TI103": {"burnout": "low"}})
    faults = [fault("fail", name) for name in ("TT104A", "PT105A", "TI103")] + [fault("broken_wire", "TT104B")]
    plant = batch(*faults, plant=mine)
    assert after(plant, 1, "TT104A.mA", "PT105A.mA", "TI103.mA", "TT104B.mA") == [21.5, 3.5, 3.5, 0]
    assert plant.read("TT104.Spread") == 0


@pytest.mark.parametrize(("contact", "healthy", "broken"), [("normally closed", 1, 1), ("normally_open", 0, 0)])
def test_only_a_normally_closed_switch_trips_when_its_wire_breaks(tmp_path, contact, healthy, broken):
    mine = extended(tmp_path, switches={"HS100": {"contact": contact}})
    plant = batch(fault("broken_wire", "HS100", at_min=0.1), plant=mine)
    assert after(plant, 1, "HS100.PV", "HS100.Contact") == [False, healthy]
    assert after(plant, 10, "HS100.PV", "HS100.Contact", "SIS.Tripped") == [broken, False, broken]


def test_one_fault_is_cleared_and_the_others_stay():
    plant = batch(fault("bias", "TT104A", size=5), fault("fail", "TT104A"), fault("leak", "XV101", size=1, at_min=9))
    plant.call("Sim.ClearFault", "tt104a", "FAIL")
    assert after(plant, 1, "TT104A.PV") == pytest.approx(65, abs=0.1)
    assert [entry.fault.kind for entry in plant.faults()] == ["bias", "leak"]
    with pytest.raises(Refused, match="TT104A has no fail fault"):
        plant.call("Sim.ClearFault", "TT104A", "fail")
    plant.inject(Fault(kind="stuck", target="XV101"))
    plant.call("Sim.ClearFault", "XV101", "")
    assert plant.read("Truth.Faults") == "TT104A bias 5"


def test_every_fault_of_every_target_has_a_place_in_the_state():
    for target in BATCH.table.fault_targets.values():
        for kind in target.kinds:
            sized = kind in ("drift", "bias", "noise", "stiction", "capacity", "change", "leak", "slow_stroke")
            assert after(batch(fault(kind, target.name, **{"size": 1} if sized else {})), 1, "Truth.Faults")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"motors": {"P101": {"initial": "open"}}}, r"motors.P101.initial: unknown command for P101 'open'"),
        ({"motors": {"XV101": {"type": "pump"}}}, r"taken, by on_off_valves.XV101"),
        ({"motors": {"P101": {"permissive": "R101.T > 50 degC"}}}, r"the PLC cannot see R101.T"),
        ({"switches": {"TT104B": {}}}, r"the name TT104B is taken"),
        ({"transmitters": {"TT104": {"redundancy": 10**9}}}, r"1 to 5 transmitters"),
        ({"on_off_valves": {"XV101": {"stroke_time": 4}}}, r"Give it a unit"),
        ({"starts": {"empty": {"XV10": "shut"}}}, r"Did you mean 'XV10[12]'"),
    ],
)
def test_a_mistake_in_the_equipment_names_its_line_and_cause(tmp_path, sections, message):
    with pytest.raises(UserError, match=message) as caught:
        extended(tmp_path, **sections)
    assert ".yaml, line " in str(caught.value)
