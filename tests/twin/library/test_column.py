"""The preheater and the column against outside values, and the balances of the whole train.

Column A's figures are S. Skogestad's (cola.dat; Multivariable Feedback Control), with 1 kmol as 100 mol.
"""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import fsolve

from exotherm.offline.protected import advance
from tests.simulated import TRAIN, simulate
from tests.twin.library.plant_files import free_plant, plant_of, radau, run, true
from twin.config.settings import bundled_plant
from twin.library.units.exchanger import effectiveness
from twin.simulation.model import model_of
from twin.tags.declarations import Cause

# The reactor converts 50.003 % of its feed, and Column A takes exactly half.
COLUMN_A = bundled_plant("train", reactor={"pre_exponential_per_min": math.exp(25)})
STAGES, REFLUX, BOILUP = 41, 270.629296, 320.629296
FRACTIONS, HOLDUPS = (
    [TRAIN.index[f"state.C301.{item}{stage + 1}"] for stage in range(STAGES)] for item in ("fraction", "holdup")
)


def test_the_design_point_is_column_a():
    train = simulate(plant=COLUMN_A)
    flows = [train.read(f"FI30{number}.PV") for number in (1, 2, 3, 4)]
    assert flows == pytest.approx([REFLUX, BOILUP, 50, 50], rel=1e-7)
    assert train.values[FRACTIONS[20]] == pytest.approx(0.49872493, abs=1e-7)
    train = simulate(plant=TRAIN)
    advance(train, 3600)
    shown = [train.read(tag) for tag in ("FI301.PV", "FI302.PV", "FI303.PV", "Truth.Purity", "Truth.Bottoms")]
    assert shown == pytest.approx([270.629296, 320.629296, 50, 99, 1], rel=1e-4)


def rates(x, reflux=REFLUX, boilup=BOILUP):
    """dx/dt of the dynamic model, per minute, with the holdups at rest and the levels under perfect control."""
    model, index = model_of(COLUMN_A), COLUMN_A.index
    values = model.start()
    values[FRACTIONS] = x
    values[index["valve.reflux_valve.opening"]] = reflux / 600
    values[index["valve.steam_valve.opening"]] = boilup / 500
    for side in ("below", "above"):
        values[index[f"design.C301.weir_{side}_feed"]] = 50 - 0.063 * (reflux + 100 * (side == "below"))
    return 60 * model.rates(values)[np.isin(model.places, FRACTIONS)]


def test_the_column_has_column_as_time_constant_and_gains():
    x = model_of(COLUMN_A).start()[FRACTIONS]
    assert rates(x) == pytest.approx(0, abs=1e-8)
    jacobian = np.array([(rates(x + step) - rates(x - step)) / 2e-5 for step in 1e-5 * np.eye(STAGES)]).T
    assert -1 / np.linalg.eigvals(jacobian).real.max() == pytest.approx(193.9, abs=0.1)

    def products(more_reflux, more_boilup):
        flows = (REFLUX + more_reflux, BOILUP + more_boilup)
        return fsolve(rates, x, flows, xtol=1e-10)[[-1, 0]]

    gains = np.transpose([(products(*step) - products(*-step)) / 2e-3 * 100 for step in 1e-3 * np.eye(2)])
    assert gains == pytest.approx(np.array([[0.878, -0.864], [1.082, -1.096]]), rel=0.005)


def test_the_column_agrees_with_radau_after_a_step_in_reflux():
    def column(*states):
        x, holdup = np.reshape(states, (2, STAGES))
        down = np.where(np.arange(STAGES) <= 20, REFLUX + 100, REFLUX) + (holdup - 50) / 0.063
        down[[0, -1]] = 50, REFLUX + 5
        up = np.append(np.full(STAGES - 1, BOILUP), 50)
        y = np.append(1.5 * x[:-1] / (1 + 0.5 * x[:-1]), x[-1])
        gained, light = (
            np.append(falling[1:], 0)
            - falling
            + np.insert(rising[:-1], 0, 0)
            - rising
            + fed * (np.arange(STAGES) == 20)
            for falling, rising, fed in ((down, up, 100), (down * x, up * y, 50))
        )
        return np.concatenate([(light - x * gained) / holdup, gained])

    values = model_of(COLUMN_A).start()
    expected = radau(column, values[FRACTIONS + HOLDUPS], 3)
    values[COLUMN_A.index["valve.reflux_valve.opening"]] += 5 / 600
    model_of(COLUMN_A).integrate(values, 180, 1e-9)
    assert values[FRACTIONS + HOLDUPS] == pytest.approx(expected, rel=1e-6)


def test_the_exchanger_settles_on_the_effectiveness_ntu_relation(tmp_path):
    side = {"heat_capacity": "1 kJ/(L*K)", "holdup": "500 J/K"}
    cold, hot = side | {"flow": "1 L/s", "temperature": "300 K"}, side | {"flow": "0.7 L/s", "temperature": "400 K"}
    units = {
        "R1": {"type": "equations", "variables": {"T": "E1.cold.T"}},
        "E1": {"type": "exchanger", "heat_transfer": "3500 W/K", "cold": cold, "hot": hot},
    }
    warmed, cooled = true(run(simulate(plant=free_plant(tmp_path, units)), 30), "E1.cold.T", "E1.hot.T")
    assert (400 - cooled) / 100 == pytest.approx(0.920670368605, abs=1e-9)
    assert 1000 * (warmed - 300) == pytest.approx(700 * (400 - cooled))
    assert effectiveness(5.0, 1.0).constant == pytest.approx(5 / 6)
    assert effectiveness(5.0, 0.0).constant == pytest.approx(1 - math.exp(-5))


def stages(train):
    first = train.plant.index["state.C301.fraction1"]
    return train.values[first : first + 2 * STAGES].reshape(STAGES, 2).T


def held(train):
    """Moles, moles of B, and enthalpy in J, in the column and the preheater."""
    x, holdup = stages(train)
    kelvin_moles = holdup @ (381.5 - 13.5 * x) + 50 * true(train, "E201.cold.exit", "E201.hot.exit").sum()
    return np.array([holdup.sum(), holdup @ x, 239 * kelvin_moles])


@pytest.fixture(scope="module")
def metered(tmp_path_factory):
    """The train, with totals of the moles, the B and the heat that have come into those two units."""
    top, bottom = "(C301.distillate + C301.drum_overflow)", "(C301.bottoms + C301.sump_overflow)"
    carried = f"C301.feed * R101.T - {top} * C301.top.T - C301.bottoms * E201.hot.T - C301.sump_overflow * C301.T"
    totals = {
        "Moles": (f"C301.feed - {top} - {bottom}", "mol"),
        "Light": (f"R101.outflow * R101.B - {top} * C301.top.fraction - {bottom} * C301.bottom.fraction", "mol"),
        "Heat": (f"C301.heat - C301.boilup * 35 kJ/mol + 239 J/(mol*K) * ({carried})", "J"),
    }
    tags = {f"Truth.{name}": {"value": value, "unit": unit, "total": True} for name, (value, unit) in totals.items()}
    return plant_of(tmp_path_factory.mktemp("train"), extends="train", calculations=tags)


UPSETS = {
    "a leaner feed and a fouled preheater": [
        {"kind": "change", "target": "feed_concentration", "size": -20},
        {"kind": "change", "target": "preheater_heat_transfer", "size": -60, "over_min": 1},
    ],
    "an overflowing drum": [{"kind": "capacity", "target": "reflux_valve", "size": 0.1}],
    "an overflowing sump": [{"kind": "capacity", "target": "steam_valve", "size": 0.2}],
}


@pytest.mark.parametrize("upset", UPSETS)
def test_mass_and_energy_balances_close_around_both_units(upset, metered):
    train = simulate(*UPSETS[upset], plant=metered, noise=True)
    start = held(train)
    run(train, 180)
    net = [train.read(f"Truth.{name}") for name in ("Moles", "Light", "Heat")]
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
