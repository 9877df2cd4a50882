"""The bundled plants against published values, their own balances, and their equations written again for Radau."""

import math

import pytest
from scipy.optimize import brentq

from exotherm.offline.protected import advance
from tests.simulated import simulate
from tests.twin.library.plant_files import assert_balances_close, balances, plant_of, radau, run, true
from twin.config.plants import bundled_plants
from twin.config.scenario import bundled_scenarios, load_scenario
from twin.config.settings import bundled_plant
from twin.plc.alarms import Alarms
from twin.simulation.simulation import Simulation


def scenario(plant, name):
    plant = bundled_plant(plant)
    return Simulation(plant, load_scenario(name, plant.table))


def by_hand(plant, outputs, **keys):
    """With each valve already where its loop, in MAN, holds it."""
    simulation = simulate(plant=bundled_plant(plant), **keys)
    for loop, output in outputs.items():
        simulation.write(f"{loop}.MODE", 0)
        simulation.write(f"{loop}.OP", output)
    simulation.values[:] = simulation.model.steady.at_rest(simulation.values)
    return simulation


def test_van_de_vusse_rests_at_the_published_point():
    """Klatt and Engell's reactor with the parameters of do-mpc's CSTR example, solved with SciPy."""
    simulation = simulate(plant=bundled_plant("van-de-vusse"))
    for _ in range(2):
        found = [simulation.read(f"Truth.{name}") for name in ("CA", "CB", "T", "Tj")]
        assert found[:2] == pytest.approx([2.14, 1.0903], rel=2e-4)
        assert found[2:] == pytest.approx([114.194 + 273.15, 112.91 + 273.15], abs=0.002)
        assert true(simulation, "cooler") * 3.6 == pytest.approx(1113.5, rel=2e-4)
        advance(simulation, 1800)


def test_t2_follows_the_published_runaway_to_its_burst_disk():
    """Fogler's Elements of Chemical Reaction Engineering, example 13-6, with no cooling, by Radau at rtol 1e-10."""
    simulation, temperatures, hours = scenario("t2", "no-cooling"), [], {}
    while simulation.read("Truth.T") < 510:
        before = simulation.values.copy()
        advance(simulation, 0.5)
        temperatures += [simulation.read("Truth.T")] * (simulation.time_s % 3600 == 0)
        hours |= {k: simulation.time_s / 3600 for k in (455, 500) if simulation.read("Truth.T") < k}
    assert temperatures == pytest.approx([459.031, 484.248, 486.82], abs=0.002)
    assert hours == pytest.approx({455: 0.93917, 500: 3.62984}, abs=2e-4)

    # The rest takes less than two seconds, and its end lies within one scan.
    def after(seconds):
        values = before.copy()
        simulation.model.integrate(values, seconds)
        return values[[simulation.truth.index[f"state.R101.{item}"] for item in ("gas_pressure", "T")]]

    start_s = simulation.time_s - 0.5
    for atmospheres, temperature in ((28.2, 522.43), (45, 538.79)):
        late = brentq(lambda s: after(s)[1] - 600, 0, 10)
        seconds = brentq(lambda s, wanted=atmospheres: after(s)[0] / 101_325 - wanted, 0, late)
        assert (start_s + seconds) / 3600 == pytest.approx(3.63365, rel=2e-5)
        assert after(seconds)[1] == pytest.approx(temperature, rel=5e-4)
    advance(simulation, 300)
    assert not simulation.state.tripped
    assert true(simulation, "R101.disk", "R101.P") == pytest.approx([1, 101_325], rel=1e-4)
    assert simulation.read("Truth.Peak") == pytest.approx(422 + 4000 * (4.3 * 45_400 + 3 * 320_000) / 12.6e6, abs=0.01)


def van_de_vusse(A, B, T, Tj):
    first, third = 1.287e12 * math.exp(-9758.3 / T), 9.043e9 * math.exp(-8560 / T) * A * A
    washing, exchanged, cp = 210 / 10.01, 4032 * 0.215 * (Tj - T), 0.9342 * 3.01
    warming = washing * (378.05 - T) + (11 * first * B - 4.2 * first * A + 41.85 * third + exchanged / 10.01) / cp
    per_hour = [
        washing * (5.1 - A) - first * A - third,
        first * (A - B) - washing * B,
        warming,
        -(4250 + exchanged) / 10,
    ]
    return [rate / 3600 for rate in per_hour]


def t2(A, S, T):
    first, second = 4e14 * math.exp(-128e3 / 8.31 / T) * A * (A + 0.8), 1e84 * math.exp(-800e3 / 8.31 / T) * S
    warming = (4000 * (45_400 * first + 320_000 * second) - 2.77e6 * (T - 373.15)) / 12.6e6
    return [-first / 3600, -second / 3600, warming / 3600]


def semi_batch(V, layer, anhydride, water, T, Tj):
    """In litres and moles, with no evaporation: the vent's takes 0.01 K."""
    reacting, q = 0.012 / 60 * math.exp(9000 * (1 / 333.15 - 1 / T)) * anhydride * water / V, 1000 / 3600
    mixing, cooling = layer * (1 / 20 + 1 / 36_000), 9 * V / 3000 * (T - Tj)
    warming = (56.6 * reacting + q * 2.9 * (293.15 - T) - cooling) / (2.9 * V)
    return [q, 10.6 * q - mixing, mixing - reacting, -reacting, warming, (283.15 - Tj) / 240 + cooling / 4.18 / 400]


def anhydride(reactant, T, wall, bath, feed):
    reacting = 0.16 / 60 * math.exp(45e3 / 8.314 * (1 / 298.15 - 1 / T)) * reactant
    washing, to_wall = 190 / 60 / 567, 20 * (T - wall)
    warming = washing * (feed - T) + (56_600 * reacting - (to_wall + 2 * (T - 294.15)) / 0.567) / 4100
    fed = 15 / 60 / 567 * 1082 / 102.09
    lagging = (bath - 0.1 * (bath - 294.15) - feed) / 60
    return [fed - washing * reactant - reacting, warming, to_wall / 1000, (600 - 25 * (bath - 288.15)) / 2e4, lagging]


@pytest.mark.parametrize(
    ("plant", "rates", "outputs", "states", "tolerance"),
    [
        ("van-de-vusse", van_de_vusse, {"FIC101": 60, "TIC101": 50}, "R101.A R101.B R101.T R101.Tj", 1e-6),
        ("t2", t2, {"TIC101": 100}, "R101.A R101.S R101.T", 1e-6),
        (
            "anhydride",
            anhydride,
            {"FIC100": 50, "FIC120": 20, "TIC400": 30},
            "R200.anhydride R200.T R200.Tw B400.T B400.water",
            1e-6,
        ),
    ],
)
def test_a_plant_agrees_with_radau(plant, rates, outputs, states, tolerance):
    simulation = by_hand(plant, outputs)
    scales = [1000 if simulation.plant.flowsheet.variables[name][1] == "mol/L" else 1 for name in states.split()]
    expected = radau(rates, true(simulation, *states.split()) / scales, 1800)
    assert true(run(simulation, 1800), *states.split()) / scales == pytest.approx(expected, rel=tolerance)


def test_the_semi_batch_agrees_with_radau():
    simulation = run(by_hand("semi-batch", {"FIC101": 50, "TIC102": 20}), 1800)
    V, layer, anhydride, water, T, Tj = radau(semi_batch, [1400, 0, 0, 42_000, 333.15, 333.15], 1800)
    amounts = true(simulation, "R101.volume", "R101.amount.anhydride", "R101.amount.water")
    assert amounts == pytest.approx([V / 1000, layer + anhydride, water], rel=1e-3)
    assert true(simulation, "R101.T", "R101.Tj") == pytest.approx([T, Tj], abs=0.02)


# For each plant: an upset, then what it holds of mass and of energy, each with its net inflow.
BALANCES = {
    "reactor": (
        {"kind": "change", "target": "heat_transfer", "size": -20},
        ("R101.amount.A + R101.amount.B", "feed_valve * (1 mol/L - R101.A - R101.B)"),
        (
            "23.9 kJ/K * R101.T + 83.6 kJ/K * R101.Tj + 50 kJ/mol * R101.amount.A",
            "feed_valve * (239 J/(L*K) * (350 K - R101.T) + 50 kJ/mol * (1 mol/L - R101.A))"
            " + coolant_valve * 4180 J/(L*K) * (290 K - R101.Tj)",
        ),
    ),
    "van-de-vusse": (
        {"kind": "bias", "target": "FIC101", "size": 60},
        (
            "R101.amount.A + R101.amount.B + R101.amount.C + 2 * R101.amount.D",
            "feed_valve * (5.1 mol/L - R101.A - R101.B - R101.C - 2 * R101.D)",
        ),
        (
            "10.01 L * (2.811942 kJ/(L*K) * R101.T + 4.2 kJ/mol * R101.B - 6.8 kJ/mol * R101.C - 83.7 kJ/mol * R101.D)"
            " + 10 kJ/K * R101.Tj",
            "feed_valve * (2.811942 kJ/(L*K) * (378.05 K - R101.T) - 4.2 kJ/mol * R101.B + 6.8 kJ/mol * R101.C"
            " + 83.7 kJ/mol * R101.D) - cooler",
        ),
    ),
    "t2": (
        {"kind": "bias", "target": "TIC101", "size": 30},
        ("R101.amount.A + R101.amount.B + 2 * R101.amount.salt + R101.amount.S", "0 mol/s"),
        (
            "12.6 MJ/K * R101.T + 45.4 kJ/mol * R101.amount.A + 320 kJ/mol * R101.amount.S",
            "cooling_water * 2770 kJ/(h*K) * (373.15 K - R101.T)",
        ),
    ),
    "semi-batch": (
        {"kind": "change", "target": "agitator", "size": -100, "for_min": 15},
        ("D101.amount.anhydride + R101.amount.anhydride + R101.amount.acid / 2", "0 mol/s"),
        (
            "2.9 kJ/(L*K) * (R101.volume * R101.T + D101.volume * D101.T) + 1672 kJ/K * R101.Tj"
            " + 56.6 kJ/mol * R101.amount.water",
            "coolant_valve * 4180 J/(L*K) * (283.15 K - R101.Tj)"
            " - max(R101.vented, 0) * R101.vapour_pressure / R101.P * (40 kJ/mol + 52.2 J/(mol*K) * R101.T)",
        ),
    ),
    "anhydride": (
        {"kind": "capacity", "target": "P100", "size": 0.2},
        (
            "R200.amount.anhydride + R200.amount.acid / 2",
            "P120 * 1082 g/L / 102.09 g/mol - (P100 + P120) * (R200.anhydride + R200.acid / 2)",
        ),
        (
            "567 ml * (4.1 kJ/(L*K) * R200.T - 28.3 kJ/mol * R200.acid) + 1 kJ/K * R200.Tw",
            "4.1 kJ/(L*K) * (P100 * (B400.water - R200.T) + P120 * (B400.anhydride - R200.T))"
            " + (P100 + P120) * 28.3 kJ/mol * R200.acid - 2 W/K * (R200.T - 294.15 K)",
        ),
    ),
}


@pytest.mark.parametrize("name", sorted(bundled_plants().keys() - {"train"}))
def test_a_plant_closes_its_balances_through_an_upset(name, tmp_path):
    """The train's are in test_column.py."""
    upset, mass, energy = BALANCES[name]
    plant = plant_of(tmp_path, extends=name, calculations=balances(Mass=(*mass, "mol"), Energy=(*energy, "MJ")))
    simulation = simulate(upset, plant=plant, noise=True)
    before = simulation.read("Truth.EnergyHeld")
    assert_balances_close(simulation, 1800, "Mass", "Energy")
    assert simulation.read("Truth.EnergyHeld") != pytest.approx(before, rel=1e-4)


# Whether each scenario trips when it is left alone.
TRIPS = {
    "van-de-vusse": {"hot-feed", "rich-feed", "weak-cooler"},
    "semi-batch": {"cold-start", "agitator-stop", "cooling-failure", "fouled-jacket", "low-reading"},
    "t2": {"scaled-jacket"},
    "anhydride": set(),
}


@pytest.mark.parametrize("plant", TRIPS)
def test_the_scenarios_that_trip_are_saved_by_parking_in_time(plant):
    tripped = set()
    for name in (name for name, path in bundled_scenarios(plant).items() if path.parent.name == plant):
        alone, parked = scenario(plant, name), scenario(plant, name)
        advance(alone, alone.scenario.seconds)
        if alone.state.tripped:
            tripped.add(name)
            advance(parked, 20 * 60)
            for tag, movable in parked.table.movables.items():
                parked.write(tag, movable.safe)
            advance(parked, 2 * parked.scenario.seconds)
            assert not parked.state.tripped, name
    assert tripped == TRIPS[plant]


@pytest.mark.parametrize("plant", TRIPS)
def test_a_healthy_plant_raises_no_alarm(plant):
    simulation = scenario(plant, "nominal")
    alarms, raised = Alarms(simulation.table), set()
    for _ in range(simulation.scenario.seconds // 5):
        advance(simulation, 5)
        raised |= {change.alarm.name for change in alarms.scan(simulation.values) if change.annunciated}
    assert not raised


def test_a_healthy_batch_uses_up_its_drum_near_its_setpoint():
    simulation = scenario("semi-batch", "nominal")
    advance(simulation, simulation.scenario.seconds)
    assert simulation.read("Truth.Produced") == pytest.approx(2 * 1.2 * 10.6, rel=0.005)
    assert simulation.read("Truth.Peak") < 273.15 + 63


@pytest.mark.parametrize(("name", "minute"), [("cold-start", 50), ("agitator-stop", 39)])
def test_cold_or_unstirred_feed_builds_up_unseen_and_then_runs_past_the_trip(name, minute):
    simulation = scenario("semi-batch", name)
    advance(simulation, 60 * minute)
    assert simulation.read("TIC101.PV") < 60 < 80 < simulation.read("Truth.MTSR")
    advance(simulation, 3600)
    assert simulation.read("Truth.Peak") > 273.15 + 85


def test_the_rig_knows_its_historians_names():
    instruments = bundled_plant("anhydride").flowsheet.instruments.values()
    aliases = {alias: instrument.unit for instrument in instruments for alias in instrument.aliases}
    temperatures = dict.fromkeys(("T200_PV", "T150_PV", "T151_PV", "T400_PV"), "°C")
    assert aliases == temperatures | {"P100_Flow": "ml/min", "P120_Flow": "ml/min", "Q210_PV": "uS/cm"}
