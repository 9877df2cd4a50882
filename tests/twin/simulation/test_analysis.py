"""Reference values: the equations solved independently with SciPy's brentq, and their Jacobian's eigenvalues."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from exotherm.offline.protected import advance, interlock_of
from tests.simulated import PLANT, record, simulate
from twin.config.plants import load_plant
from twin.config.settings import bundled_plant
from twin.simulation.analysis import Hazards, Stability, is_stable
from twin.simulation.linear import Linear, poles

AT_59_81_L_MIN = [
    (0.92973875, 317.228803, 294.538046, [-1.1775 + 0.2632j, -1.1775 - 0.2632j, -4.1231]),
    (0.4999457, 350.003994, 300.000472, [3.1025, -0.6224, -3.6887]),
    (0.13919488, 377.514156, 304.585411, [0.2969 + 3.0064j, 0.2969 - 3.0064j, -3.4022]),
]
# The textbook two-state reactor, whose jacket is held at 300 K.
TEXTBOOK = [(0.877252946081, 324.475443432), (0.499918286, 350.005529), (0.20876138, 369.704913)]


def test_finds_the_three_steady_states_and_their_poles():
    found = Stability(PLANT).steady_states({"valve.coolant_valve.opening": 59.81 / 200})
    for steady, (*state, expected) in zip(found, AT_59_81_L_MIN, strict=True):
        values = steady.values
        assert (values["R101.A"] / 1000, values["R101.T"], values["R101.Tj"]) == pytest.approx(state, abs=1e-6)
        assert np.sort_complex(steady.poles_per_min) == pytest.approx(np.sort_complex(expected), abs=2e-4)
    assert [steady.stable for steady in found] == [True, False, False]


def test_a_flooded_jacket_gives_the_textbook_reactor():
    flooded = {"valve.coolant_valve.opening": 1e10, "change.coolant_temperature.value": 10}
    states = [
        (steady.values["R101.A"] / 1000, steady.temperature_k) for steady in Stability(PLANT).steady_states(flooded)
    ]
    assert np.array(states) == pytest.approx(np.array(TEXTBOOK), abs=1e-6)


def test_the_linearised_plant_has_the_saddles_pole():
    assert 60 * poles(Linear(PLANT.flowsheet).at(PLANT.design).matrix)[0] == pytest.approx(3.10, abs=0.005)


@pytest.mark.parametrize("direct", [True, False])
def test_no_single_pi_loop_stabilises_the_reactor(direct):
    point, loops = Linear(PLANT.flowsheet).at(PLANT.design), PLANT.flowsheet.loops
    # TIC102's block is given the reactor's temperature, so that it runs straight to the coolant valve.
    jacket, reactor = (point.index[f"sensor.{name}.reading"] for name in ("TIC102", "TIC101"))
    point.matrix[jacket] = 0
    point.matrix[jacket, [jacket, reactor]] = -1000, 1000
    single = replace(loops["TIC102"], master=None, direct=direct)
    tunings = ((gain, reset) for gain in np.geomspace(0.01, 1e4, 40) for reset in np.geomspace(0.01, 1e4, 13))
    growth = [poles(point.closed([replace(single, gain=gain, reset_min=reset)]))[0].real for gain, reset in tunings]
    assert 60 * min(growth) > 0.1


def test_the_cascade_stabilises_it():
    found = Stability(PLANT).closed_loop_poles()
    assert is_stable(found)
    assert found[0] == pytest.approx(-0.339, abs=0.001)


@pytest.mark.parametrize(
    ("edge", "factor", "holds"), [(0, 0.9, False), (0, 1.1, True), (1, 0.9, True), (1, 1.1, False)]
)
def test_the_running_plant_agrees_with_the_range_of_stable_gains(edge, factor, holds):
    simulation = simulate()
    simulation.write("TIC101.KC", Stability(PLANT).stable_gains("TIC101")[edge] * factor)
    simulation.values[PLANT.index["state.R101.T"]] += 1e-3
    error = abs(record(simulation, 900, "Truth.T") - 350)
    assert (error[-600:].max() < 1e-3) == holds


def test_says_when_no_master_gain_will_do():
    assert Stability(bundled_plant(valves={"lag_s": 60})).stable_gains("TIC101") is None


def test_the_adiabatic_rise_is_the_heat_of_reaction_over_the_heat_capacity():
    rise = Hazards(PLANT, interlock_of(PLANT)).adiabatic_rises()["R101"]
    assert (rise.contents_k, rise.feed_k) == pytest.approx((0.50002 * 50000 / 239, 50000 / 239), rel=1e-4)


def test_a_semi_batch_is_filled_up_with_unreacted_feed():
    plant = bundled_plant("semi-batch")
    rise = Hazards(plant, interlock_of(plant)).adiabatic_rises()["R101"]
    room = 1 - plant.design["Truth.Level"] / 100
    heat_capacity = plant.flowsheet.variables["R101.heat_capacity"][0].constant
    assert (rise.contents_k, rise.feed_k) == pytest.approx((0, room * 10.6e3 * 56.6e3 / heat_capacity), abs=0.05)


def test_the_time_to_the_trip_is_that_of_the_same_fault_in_a_scenario():
    loss = Hazards(PLANT, interlock_of(PLANT)).loss_of_cooling()
    simulation = simulate({"at_min": 0, "kind": "capacity", "target": "coolant_valve", "size": 0})
    advance(simulation, 60)
    assert (loss.trip, loss.after_s) == (
        simulation.read("SIS.FirstOut"),
        pytest.approx(simulation.state.trip_time_s, abs=0.11),
    )


def test_a_slow_runaway_is_followed_for_as_long_as_the_temperature_rises():
    plant = load_plant(str(Path(__file__).with_name("styrene.yaml")))
    loss = Hazards(plant, interlock_of(plant)).loss_of_cooling()
    assert (loss.trip, loss.after_s / 3600) == ("hot", pytest.approx(17.2, abs=0.1))


def test_a_pump_around_does_not_dilute_the_feeds_adiabatic_rise():
    plant = load_plant(str(Path(__file__).with_name("pump-around.yaml")))
    rise = Hazards(plant, interlock_of(plant)).adiabatic_rises()["R1"]
    assert rise.feed_k == pytest.approx(6 * 2 / 4.1 * 120e3 / (950 * 2.5), rel=1e-3)
    assert ("Truth.CP" in plant.table.tags, "Truth.P" in plant.table.tags) == (True, False)


def test_a_plant_with_a_bursting_disk_has_a_design_point_and_its_vent_is_no_coolant_valve():
    plant = load_plant(str(Path(__file__).with_name("vented.yaml")))
    k, residence_s = 2e13 * math.exp(-105e3 / 8.314462618 / 343.15), 0.6 * 8 / 4 * 3600
    gas_nm3_h = 4 * 2500 * k * residence_s / (1 + k * residence_s) / 44.615
    assert plant.design["PIC4.OP"] == pytest.approx(100 * gas_nm3_h / (600 * 0.5**0.5), rel=1e-4)
    assert plant.table.tags["PIC4.PV"].low == -1
    assert Hazards(plant, interlock_of(plant)).loss_of_cooling().after_s > 1800
