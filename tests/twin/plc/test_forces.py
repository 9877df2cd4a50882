import math

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import HIGH_RATE, PLANT, TABLE, held, record, simulate
from twin.errors import Refusal, Refused
from twin.plc import forces
from twin.simulation.simulation import Simulation

POINTS = [tag.name for tag in forces.points(TABLE)]


def force(simulation, name, value):
    forces.force(simulation.values, PLANT, forces.find_point(TABLE, name), value)


def release(simulation, name):
    forces.release(simulation.values, TABLE, TABLE.tags[name])


def test_the_points_are_the_instruments_and_the_valves():
    instruments = ["TIC101.PV", "TIC102.PV", "TI103.PV", "FIC101.PV", "FI102.PV", "AI101.PV"]
    assert [*instruments, "TIC102.OP", "FIC101.OP"] == POINTS


@pytest.mark.parametrize("name", POINTS)
def test_a_forced_point_holds_shows_its_flag_and_survives_a_snapshot(name):
    simulation = simulate(noise=True)
    force(simulation, name, value := simulation.read(name) + 0.125)
    restored = Simulation.restore(PLANT, simulation.snapshot())
    assert set(record(restored, 2, name)) == {value}
    assert restored.read(f"Force.{name.replace('.', '_')}")
    release(restored, name)
    advance(restored, 1)
    assert restored.read(name) != value


@pytest.mark.parametrize(
    ("name", "value", "refusal"),
    [
        ("Truth.T", 300, Refusal.READ_ONLY),
        ("SIS.Tripped", 0, Refusal.READ_ONLY),
        ("TIC101.OP", 300, Refusal.READ_ONLY),
        ("TIC102.OP", 101, Refusal.OUT_OF_RANGE),
        ("TIC101.PV", math.nan, Refusal.NOT_FINITE),
    ],
)
def test_a_wrong_force_changes_nothing(name, value, refusal):
    simulation = simulate()
    before = simulation.values.copy()
    with pytest.raises(Refused) as refused:
        force(simulation, name, value)
    assert refused.value.refusal == refusal
    assert np.array_equal(simulation.values, before)


def test_with_every_point_forced_the_interlock_still_trips_and_takes_the_valves():
    simulation = simulate()
    for name in POINTS:
        force(simulation, name, 0 if name == "TIC102.OP" else simulation.read(name))
    advance(simulation, 60)
    assert simulation.state.first_out == HIGH_RATE
    assert (simulation.read("TIC102.OP"), simulation.read("FIC101.OP")) == (100, 0)
    assert held(simulation, "valve.coolant_valve.position") == pytest.approx(100)
    assert simulation.read("TIC101.PV") == 350
    with pytest.raises(Refused, match="tripped"):
        force(simulation, "FIC101.OP", 50)
    simulation.reset()
    assert set(record(simulation, 1, "FIC101.OP")) == {0}


def test_a_force_bypasses_a_failure_that_shows_again_on_release():
    simulation = simulate({"at_min": 0.05, "kind": "fail", "target": "TIC101"})
    force(simulation, "TIC101.PV", 350)
    assert np.ptp(record(simulation, 6, "TIC102.OP")) < 0.01
    assert not held(simulation, "sensor.TIC101.failed")
    release(simulation, "TIC101.PV")
    assert held(simulation, "sensor.TIC101.failed")


def test_a_released_analyser_shows_the_sample_that_it_took_meanwhile():
    plain, forced = simulate(noise=True), simulate(noise=True)
    force(forced, "AI101.PV", 1.2)
    for simulation in (plain, forced):
        advance(simulation, 70)
    release(forced, "AI101.PV")
    assert forced.read("AI101.PV") == plain.read("AI101.PV") != simulate().read("AI101.PV")


def test_a_loop_does_not_wind_up_under_a_forced_output():
    simulation = simulate()
    force(simulation, "FIC101.OP", 60)
    advance(simulation, 20)
    simulation.write("FIC101.MODE", 0)
    with pytest.raises(Refused, match="forced"):
        simulation.write("FIC101.OP", 50)
    simulation.write("FIC101.MODE", 1)
    release(simulation, "FIC101.OP")
    output = record(simulation, 15, "FIC101.OP")
    assert output[0] == pytest.approx(60)
    assert output[-1] == pytest.approx(200 / 3, abs=0.1)
