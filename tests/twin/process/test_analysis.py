"""Reference values: the equations solved independently with SciPy's brentq, and their Jacobian's eigenvalues."""

import numpy as np
import pytest
from twin.plc.state import STATE
from twin.process import analysis

from tests.simulated import PLANT, record, simulate
from twin.config.settings import bundled_plant

AT_59_81_L_MIN = [
    (0.92973875, 317.228803, 294.538046, [-1.1775 + 0.2632j, -1.1775 - 0.2632j, -4.1231]),
    (0.4999457, 350.003994, 300.000472, [3.1025, -0.6224, -3.6887]),
    (0.13919488, 377.514156, 304.585411, [0.2969 + 3.0064j, 0.2969 - 3.0064j, -3.4022]),
]
# The textbook two-state reactor, whose jacket is held at 300 K.
TEXTBOOK = [(0.877252946081, 324.475443432), (0.499918286, 350.005529), (0.20876138, 369.704913)]


def test_finds_the_three_steady_states_and_their_poles():
    found = analysis.steady_states(PLANT, 100, 59.81)
    for steady, (*state, poles) in zip(found, AT_59_81_L_MIN, strict=True):
        point = steady.point
        assert (point.reactant, point.temperature, point.jacket_temperature) == pytest.approx(state, abs=1e-6)
        assert steady.poles_per_min == pytest.approx(np.array(poles), abs=2e-4)
    assert [steady.stable for steady in found] == [True, False, False]


def test_a_flooded_jacket_gives_the_textbook_reactor():
    found = analysis.steady_states(bundled_plant(jacket={"coolant_temperature_k": 300}), 100, 1e12)
    states = [(steady.point.reactant, steady.point.temperature) for steady in found]
    assert np.array(states) == pytest.approx(np.array(TEXTBOOK), abs=1e-6)


def growth_per_scan(gain, reset_min, action):
    """The largest multiplier under a PI from TIC101 straight to the coolant valve, for each gain and reset time."""
    simulation = simulate()
    simulation.write("TIC102.MODE", 0)
    simulation.write("FIC101.MODE", 0)
    fields = (*analysis.PROCESS_FIELDS, "reactor.tic102.op")
    jacobian = analysis.linearise(simulation, fields)
    plant, valve = jacobian[:-1, :-1], jacobian[:-1, -1:]
    sensor = np.eye(len(plant))[[fields.index("reactor.sensors.tic101.reading")]]

    def closed(kc, ti):
        return np.block([[plant + kc * valve @ sensor, kc * valve], [sensor / (600 * ti), np.ones((1, 1))]])

    return abs(np.linalg.eigvals([closed(action * kc, ti) for kc in gain for ti in reset_min])).max(axis=1)


def test_the_linearised_scan_has_the_saddles_pole():
    assert 600 * np.log(growth_per_scan([0], [1], 1)) == pytest.approx(3.10, abs=0.005)


@pytest.mark.parametrize("action", [1, -1])
def test_no_single_pi_loop_stabilises_the_reactor(action):
    growth = growth_per_scan(np.geomspace(0.01, 1e4, 80), np.geomspace(0.01, 1e4, 25), action)
    assert 600 * np.log(growth.min()) > 0.1


def test_the_cascade_stabilises_it():
    assert analysis.is_stable(analysis.closed_loop_poles(PLANT))


@pytest.mark.parametrize(
    ("edge", "factor", "holds"), [(0, 0.9, False), (0, 1.1, True), (1, 0.9, True), (1, 1.1, False)]
)
def test_the_running_plant_agrees_with_the_range_of_stable_gains(edge, factor, holds):
    simulation = simulate()
    simulation.write("TIC101.KC", analysis.stable_master_gains(PLANT)[edge] * factor)
    simulation.values[STATE.index["reactor.vessel.temperature"]] += 1e-3
    error = abs(record(simulation, 900, "Truth.T") - 350)
    assert (error[-600:].max() < 1e-3) == holds


def test_says_when_no_master_gain_will_do():
    assert analysis.stable_master_gains(bundled_plant(valves={"lag_s": 60})) is None
