import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exotherm.offline.protected import advance
from interlock.rule import trip_demand
from tests.simulated import PLANT, TABLE, record, simulate
from twin.config.scenario import parse_fault
from twin.config.settings import bundled_plant
from twin.errors import Refused, UserError
from twin.simulation.simulation import Simulation


def eventful(seed=1):
    """Ramps, ends, a drawn onset, writes that share a scan, and a trip, all within four minutes."""
    return simulate(
        {"kind": "change", "target": "heat_transfer", "size": -35, "at_min": 0.2, "latest_min": 0.6, "over_min": 3},
        {"kind": "drift", "target": "TIC101", "size": -0.3, "at_min": 0.5, "until_min": 1.5},
        {"kind": "fail", "target": "AI101", "at_min": 0.3, "for_min": 0.4},
        actions=[{"at_min": 1, "write": "FIC101.SP", "value": value} for value in (90, 101)],
        noise=True,
        variation=True,
        seed=seed,
    )


def test_the_same_seed_gives_the_same_bits_and_another_does_not():
    first, again, other = eventful(), eventful(), eventful(seed=2)
    for simulation in (first, again, other):
        advance(simulation, 100)
    assert np.array_equal(first.values, again.values)
    assert first.read("Truth.T") != other.read("Truth.T")


def test_scan_by_scan_with_an_outside_interlock_matches_the_compiled_run():
    compiled, stepped = eventful(), eventful()
    advance(compiled, 240)
    for _ in range(2400):
        now, second_ago = stepped.watched()
        stepped.scan(trip_demand(PLANT.flowsheet.trips, [now], [second_ago]))
    assert compiled.read("SIS.Tripped")
    assert np.array_equal(stepped.values, compiled.values)


@given(st.integers(0, 2400) | st.sampled_from([0, 180, 300, 420, 600, 900]))
@settings(max_examples=40)
def test_a_snapshot_taken_at_any_scan_goes_on_bit_for_bit(scans):
    original = eventful()
    advance(original, scans / 10)
    original.inject(parse_fault("{kind: bias, target: FI102, size: 1, for_min: 0.1}", TABLE, original.time_s / 60))
    if not original.read("SIS.Tripped"):
        original.submit({"TIC101.SP": 349.5}, original.time_s)
    restored = Simulation.restore(PLANT, json.loads(json.dumps(original.snapshot())))
    assert restored.watched() == original.watched()
    advance(original, 120), advance(restored, 120)
    assert restored.snapshot() == original.snapshot()


def test_a_snapshot_of_another_plant_or_a_later_format_is_refused():
    snapshot = simulate().snapshot()
    with pytest.raises(UserError, match="other parameters"):
        Simulation.restore(bundled_plant(valves={"lag_s": 2}), snapshot)
    with pytest.raises(UserError, match="newer Exotherm"):
        Simulation.restore(PLANT, snapshot | {"version": snapshot["version"] + 1})


def test_plant_time_gathers_no_rounding_error():
    simulation = simulate()
    advance(simulation, 7200.1)
    assert simulation.time_s == 7200.1


def test_measurements_hold_the_last_seconds_scans_and_no_truth():
    simulation = simulate(noise=True)
    readings = record(simulation, 3, "TIC101.PV")
    measurements = simulation.measurements()
    assert np.array_equal(measurements.series("TIC101.PV"), readings[-10:])
    assert measurements.time_s == 3
    assert not [name for name in measurements.columns if name.startswith("Truth")]


def test_a_supervisors_setpoint_lands_one_second_after_its_data():
    simulation = simulate()
    simulation.submit({"FIC101.SP": 90}, 0)
    assert record(simulation, 1, "FIC101.SP").tolist() == [100] * 9 + [90]


def test_a_supervisors_setpoints_are_taken_all_or_none():
    simulation = simulate()
    with pytest.raises(Refused):
        simulation.submit({"FIC101.SP": 90, "TIC101.SP": 400}, 0)
    assert set(record(simulation, 2, "FIC101.SP")) == {100}


def test_an_operators_write_cancels_a_setpoint_on_its_way():
    simulation, landed = simulate(), []
    simulation.on_landed = landed.append
    simulation.submit({"FIC101.SP": 90}, 0)
    simulation.write("TIC101.SP", 349)
    assert set(record(simulation, 2, "FIC101.SP")) == {100}
    assert [write.refusal for write in landed] == ["An operator acted in the meantime."]


def test_a_scenarios_action_in_the_wrong_mode_is_reported():
    simulation, landed = simulate(actions=[{"at_min": 0.1, "write": "FIC101.OP", "value": 0}]), []
    simulation.on_landed = landed.append
    advance(simulation, 10)
    assert [(write.time_s, "put it in MAN" in write.refusal) for write in landed] == [(6, True)]
