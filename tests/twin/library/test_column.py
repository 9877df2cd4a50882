"""The preheater and the column against outside values, and the balances of the whole train.

Column A's figures are S. Skogestad's (cola.dat; Multivariable Feedback Control), with 1 kmol as 100 mol.
"""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import fsolve
from twin.train import steady
from twin.train.column import STAGES, Flows, distil
from twin.train.preheater import Exchanger, Streams, effectiveness, exchange
from twin.train.state import FRACTIONS, HOLDUPS

from exotherm.offline.protected import advance
from tests.simulated import TRAIN, simulate
from twin.tags.declarations import Cause

MIXTURE = TRAIN.train.mixture
COLUMN_A = steady.separate(steady.Feed(100.0, 0.5, 350.0), 0.99, 0.01, 1.5)


def test_the_design_point_is_column_a():
    assert (COLUMN_A.reflux, COLUMN_A.boilup) == pytest.approx((270.629296, 320.629296), rel=1e-7)
    assert (COLUMN_A.distillate, COLUMN_A.bottoms) == pytest.approx((50, 50))
    assert (len(COLUMN_A.profile), COLUMN_A.profile[20]) == (41, pytest.approx(0.49872493, abs=1e-7))
    train = simulate(plant=TRAIN)
    advance(train, 3600)
    shown = [train.read(tag) for tag in ("FI301.PV", "FI302.PV", "FI303.PV", "Truth.Purity", "Truth.Bottoms")]
    assert shown == pytest.approx([270.629296, 320.629296, 50, 99, 1], rel=1e-4)


def rates(x, reflux=COLUMN_A.reflux, boilup=COLUMN_A.boilup):
    """dx/dt of the dynamic model, with the holdups at rest and the levels under perfect control."""

    class Trays:
        weir_above_feed, weir_below_feed = 50 - 0.063 * reflux, 50 - 0.063 * (reflux + 100)

    moved = np.array(x)
    flows = Flows(100.0, 0.5, reflux, boilup, boilup - reflux, reflux + 100 - boilup, 1.5)
    distil.py_func(moved, np.full(STAGES, 50.0), Trays, flows, 0.063, 0.01)
    return (moved - x) / 0.01


def test_the_column_has_column_as_time_constant_and_gains():
    x = np.array(COLUMN_A.profile)
    assert rates(x) == pytest.approx(0, abs=1e-9)
    jacobian = np.array([(rates(x + step) - rates(x - step)) / 2e-5 for step in 1e-5 * np.eye(STAGES)]).T
    assert -1 / np.linalg.eigvals(jacobian).real.max() == pytest.approx(193.9, abs=0.1)

    def products(more_reflux, more_boilup):
        flows = (COLUMN_A.reflux + more_reflux, COLUMN_A.boilup + more_boilup)
        return fsolve(rates, x, flows, xtol=1e-10)[[-1, 0]]

    gains = np.transpose([(products(*step) - products(*-step)) / 2e-3 * 100 for step in 1e-3 * np.eye(2)])
    assert gains == pytest.approx(np.array([[0.878, -0.864], [1.082, -1.096]]), rel=0.005)


def test_the_exchanger_settles_on_the_effectiveness_ntu_relation():
    exchanger = Exchanger()
    exchanger.feed_temperature = exchanger.bottoms_temperature = 300.0
    for _ in range(4000):
        exchange.py_func(exchanger, Streams(1000.0, 300.0, 700.0, 400.0, 3500.0), 500.0, 0.005)
    assert (400 - exchanger.bottoms_temperature) / 100 == pytest.approx(0.920670368605, abs=1e-9)
    assert 1000 * (exchanger.feed_temperature - 300) == pytest.approx(700 * (400 - exchanger.bottoms_temperature))
    assert effectiveness(5.0, 1.0) == pytest.approx(5 / 6)
    assert effectiveness(5.0, 0.0) == pytest.approx(1 - math.exp(-5))


def stages(train):
    return train.values[FRACTIONS : FRACTIONS + STAGES], train.values[HOLDUPS : HOLDUPS + STAGES]


def held(train):
    """Moles, moles of B, and enthalpy in J, in the column and the preheater."""
    (x, holdup), exchanger = stages(train), train.state.preheater.exchanger
    kelvin_moles = holdup @ MIXTURE.boiling_point(x) + 50 * (exchanger.feed_temperature + exchanger.bottoms_temperature)
    return np.array([holdup.sum(), holdup @ x, MIXTURE.heat_capacity_j_mol_k * kelvin_moles])


UPSETS = {
    "a leaner feed and a fouled preheater": [
        {"kind": "change", "target": "feed_concentration", "size": -20},
        {"kind": "change", "target": "preheater_heat_transfer", "size": -60, "over_min": 1},
    ],
    "an overflowing drum": [{"kind": "capacity", "target": "reflux_valve", "size": 0.1}],
    "an overflowing sump": [{"kind": "capacity", "target": "steam_valve", "size": 0.2}],
}


@pytest.mark.parametrize("upset", UPSETS)
def test_mass_and_energy_balances_close_around_both_units(upset):
    train = simulate(*UPSETS[upset], plant=TRAIN, noise=True)
    column, preheater, vessel = train.state.column, train.state.preheater, train.state.reactor.vessel
    start, net, cp = held(train), np.zeros(3), MIXTURE.heat_capacity_j_mol_k
    for _ in range(1800):
        (bottom, top), cooled_k = stages(train)[0][[0, -1]], preheater.exchanger.bottoms_temperature
        bypass = preheater.bypass_valve.position
        train.scan()
        bypass = (bypass + preheater.bypass_valve.position) / 200
        feed, drawn = preheater.sensors.fi201.sensed, column.sensors.fi304.sensed
        distillate, bottoms = column.sensors.fi303.sensed + column.drum_overflow, drawn + column.sump_overflow
        through = drawn * (1 - bypass)
        leaving = distillate * MIXTURE.boiling_point(top) + (bottoms - through) * MIXTURE.boiling_point(bottom)
        condensed = column.sensors.fi302.sensed * MIXTURE.vaporisation_heat_j_mol
        heat = (
            60_000 * column.actual.heat_kw - condensed + cp * (feed * vessel.temperature - leaving - through * cooled_k)
        )
        fed_b = train.read("Truth.Production")
        net += np.array([feed - distillate - bottoms, fed_b - distillate * top - bottoms * bottom, heat]) / 600
    gained = held(train) - start
    assert abs(gained[1]) > 1
    assert gained[:2] == pytest.approx(net[:2], abs=1e-7)
    assert gained[2] == pytest.approx(net[2], abs=0.01)


FAULTS = st.one_of(
    st.builds(
        dict,
        kind=st.just("capacity"),
        target=st.sampled_from(["reflux_valve", "steam_valve", "distillate_valve", "bottoms_valve", "feed_valve"]),
        size=st.sampled_from([0, 0.3]),
    ),
    st.builds(
        dict,
        kind=st.just("bias"),
        target=st.sampled_from(["LIC301", "LIC302", "AIC301", "AIC302", "FI201", "TIC201"]),
        size=st.sampled_from([-100, 100]),
    ),
    st.builds(dict, kind=st.just("change"), target=st.just("volatility"), size=st.sampled_from([-100, 50])),
    st.builds(dict, kind=st.just("change"), target=st.just("feed_concentration"), size=st.sampled_from([-100, 200])),
)


@settings(max_examples=60)
@given(st.lists(FAULTS, min_size=1, max_size=4), st.booleans())
def test_any_pile_of_faults_leaves_the_train_physical(faults, trip):
    train = simulate(*faults, plant=TRAIN, noise=True)
    if trip:
        train.trip(Cause.MANUAL)
    advance(train, 1200)
    x, holdup = stages(train)
    assert np.isfinite(train.values).all()
    assert -1e-9 <= x.min() <= x.max() <= 1 + 1e-9
    assert 4.9 < holdup.min() <= holdup.max() < 150
