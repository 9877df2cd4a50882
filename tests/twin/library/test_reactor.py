"""The vessel against the same equations solved independently with SciPy (brentq; Radau at rtol 1e-11)."""

import math

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import PLANT, record, simulate
from tests.twin.library.plant_files import radau, run, true
from twin.config.settings import bundled_plant

# Coolant flow: the peak of T, then CA, T and Tj at each time, from CA 0.5, T 350 and Tj 300.
OPEN_LOOP = {
    0: (
        449.722,
        {
            10: (0.498093, 351.083075, 304.776856),
            20: (0.481013, 355.853633, 309.356549),
            60: (0.017943, 416.318665, 342.569156),
            180: (0.00391, 449.721915, 406.322744),
        },
    ),
    30: (
        442.049,
        {
            10: (0.49912, 350.497381, 302.110854),
            20: (0.492223, 352.41575, 303.69822),
            60: (0.018161, 415.014456, 317.177489),
            180: (0.061605, 392.779111, 319.368719),
        },
    ),
    70: (
        350.0,
        {
            10: (0.500286, 349.844243, 299.380255),
            20: (0.50218, 349.327424, 299.042048),
            60: (0.555695, 341.097869, 298.010734),
            180: (0.861885, 317.135607, 294.077763),
        },
    ),
}


def open_loop(coolant_flow, plant=PLANT):
    simulation = simulate(plant=plant)
    start = {"state.R101.A": 500, "state.R101.B": 500, "state.R101.Tj": 300}
    for field, value in (start | {"valve.coolant_valve.position": coolant_flow / 2}).items():
        simulation.values[plant.index[field]] = value
    simulation.write("TIC102.MODE", 0)
    simulation.write("TIC102.OP", coolant_flow / 2)
    return simulation


@pytest.mark.parametrize("scan_s", [0.1, 0.5])
@pytest.mark.parametrize("coolant_flow", OPEN_LOOP)
def test_follows_the_reference_through_a_runaway(coolant_flow, scan_s):
    peak, states = OPEN_LOOP[coolant_flow]
    simulation = open_loop(coolant_flow, bundled_plant(control={"scan_s": scan_s}))
    for time_s, (reactant, temperature, jacket) in states.items():
        while simulation.time_s < time_s:
            simulation.scan()
        assert simulation.read("Truth.CA") == pytest.approx(reactant, abs=2e-5)
        assert simulation.read("Truth.T") == pytest.approx(temperature, abs=0.01)
        assert simulation.read("Truth.Tj") == pytest.approx(jacket, abs=0.01)
    assert simulation.read("Truth.Peak") == pytest.approx(peak, abs=0.1)


@pytest.mark.parametrize("temperature", [200, 290, 350, 450])
def test_the_rate_constant_is_arrhenius(temperature):
    expected = 7.2e10 * math.exp(-8750 / temperature)
    model = simulate().model
    values = model.start()
    values[[PLANT.index[f"state.R101.{item}"] for item in "TAB"]] = temperature, 1, 0
    made = model.rates(values)[[state.name for state in PLANT.flowsheet.states].index("R101.B")]
    assert 60 * made == pytest.approx(expected, rel=1e-9)


def test_the_design_point_is_at_rest_and_makes_50_mol_a_minute():
    simulation = simulate()
    advance(simulation, 600)
    assert simulation.read("Truth.T") == pytest.approx(350, abs=1e-9)
    assert simulation.read("Truth.Produced") == pytest.approx(500, abs=0.1)


def test_every_mole_fed_is_accounted_for():
    simulation = simulate(actions=[{"at_min": 0.5, "write": "FIC101.SP", "value": 95}])
    feed, reactant = record(simulation, 300, "FIC101.PV", "Truth.CA")
    fed, unreacted = feed.sum() / 600, (feed * reactant).sum() / 600
    assert simulation.read("Truth.Produced") == pytest.approx(fed - unreacted, rel=1e-4)


def test_the_worst_pile_of_faults_stays_finite_with_no_interlock():
    sizes = {"catalyst_activity": 500, "feed_concentration": 200, "feed_temperature": 100, "heat_transfer": -100}
    simulation = simulate(*({"kind": "change", "target": name, "size": size} for name, size in [*sizes.items()] * 5))
    for _ in range(1200):
        simulation.scan()
    assert np.isfinite(simulation.values).all()
    assert simulation.read("Truth.CA") >= 0
    assert 1000 < simulation.read("Truth.Peak") < 500 + 10 * 5e4 / 239


def test_an_equal_percentage_coolant_valve_opens_further_for_the_same_flow():
    plant = bundled_plant(valves={"coolant_rangeability": 50})
    flow = PLANT.design["FI102.PV"]
    assert plant.design["FI102.PV"] == pytest.approx(flow)
    assert plant.design["TIC102.OP"] == pytest.approx(100 * math.log(1 + 49 * flow / 200, 50))


@pytest.mark.parametrize(("film", "wall"), [(0.6, 0), (0, 20_000), (0.6, 20_000)])
def test_a_film_and_a_wall_keep_the_design_point_and_change_the_way_from_it(film, wall):
    plant = bundled_plant(jacket={"film_share": film}, reactor={"wall_heat_capacity_j_k": wall})
    assert plant.design["FI102.PV"] == pytest.approx(PLANT.design["FI102.PV"])
    UA = 50_000 / (1 - film + film * (80 / PLANT.design["FI102.PV"]) ** -0.8)

    def rates(CA, T, Tj, Tw):
        rate = 7.2e10 * math.exp(-8750 / T) * CA
        taken, given = (2 * UA * (T - Tw), 2 * UA * (Tw - Tj)) if wall else (UA * (T - Tj),) * 2
        jacket = 4 * (290 - Tj) + given / 83_600
        return 1 - CA - rate, 350 - T + (5e6 * rate - taken) / 23_900, jacket, (taken - given) / (wall or 1)

    expected = radau(rates, [0.5, 350, 300, (350 + PLANT.design["Truth.Tj"]) / 2], 1)
    assert true(run(open_loop(80, plant), 60), "R101.T", "R101.Tj") == pytest.approx(expected[1:3], abs=1e-4)


def test_the_feed_wanders_by_its_standard_deviation_over_ten_minutes():
    plant = bundled_plant(reactor={"feed_wander_percent": 2}, control={"scan_s": 0.5})
    simulation = simulate(plant=plant)
    simulation.trip(1)
    wander = np.array(
        [run(simulation, 300).values[plant.index["change.feed_concentration.wander"]] for _ in range(2000)]
    )
    assert (wander.mean(), wander.std()) == pytest.approx((0, 2), abs=0.2)
    assert np.corrcoef(wander[:-2], wander[2:])[0, 1] == pytest.approx(math.exp(-1), abs=0.06)
    simulation = run(simulate(plant=plant), 3000)
    assert 0.001 < abs(simulation.read("Truth.CA") + simulation.read("Truth.CB") - 1) < 0.06


def test_the_instruments_parameters_reach_every_reading():
    given = {"dead_time_s": 2, "noise_correlation_s": 5, "temperature_resolution_k": 0.1, "flow_resolution_l_min": 0.5}
    for each in bundled_plant("train", instruments=given).flowsheet.instruments.values():
        resolution = {"K": 0.1, "L/min": 0.5}.get(each.unit, 0)
        assert (each.dead_time_s, each.noise_correlation_s.constant, each.resolution) == (2, 5, resolution)
