"""Levels, streams and relief devices at their edges, against values worked out by hand."""

import math

import pytest

from tests.simulated import simulate
from tests.twin.description.example import GLYCOL, plant_from
from tests.twin.library.plant_files import free_plant, run, true
from twin.description.expressions import evaluate
from twin.errors import UserError

STILL = {"initial": "300 K", "rate": "0 K/s"}
FRESH = {"flow": "1 L/s", "temperature": "300 K", "A": "1 mol/L"}


def tank(litres=None, **keys):
    initial = {"temperature": "300 K"} | ({} if litres is None else {"volume": f"{litres} L"}) | keys.pop("initial", {})
    plain = {"type": "stirred_tank", "volume": "100 L", "heat_capacity": "4 kJ/(L*K)", "species": ["A"]}
    return plain | {"initial": initial} | keys


@pytest.fixture
def running(tmp_path):
    return lambda **units: simulate(plant=free_plant(tmp_path, units))


def test_an_empty_tank_fills_with_its_feed_and_then_spills(running):
    simulation = running(R1=tank(0, outlet="none", feeds={"main": FRESH | {"temperature": "350 K"}}))
    volume, concentration, temperature = true(run(simulation, 50), "R1.volume", "R1.A", "R1.T")
    assert (volume, concentration) == pytest.approx((0.05, 1000))
    assert temperature == pytest.approx(350, abs=0.5)
    assert true(run(simulation, 100), "R1.level", "R1.spilled", "R1.outflow") == pytest.approx([1.01, 1e-3, 0])


def test_a_draw_empties_a_batch_tank_and_then_stops(running):
    drawing = tank(0, outlet="none", feeds={"main": {"from": "R1", "flow": "1 L/s"}})
    simulation = running(R1=tank(40, outlet="none", initial={"A": "2 mol/L"}), R2=drawing)
    assert true(run(simulation, 10), "R1.volume", "R2.volume") == pytest.approx([0.03, 0.01])
    assert true(run(simulation, 90), "R1.volume", "R2.volume", "R2.amount.A") == pytest.approx([0, 0.04, 80])


@pytest.mark.parametrize(
    "source",
    [tank(feeds={"main": FRESH}), {"type": "equations", "states": {"T": STILL}, "variables": {"outflow": "1 L/s"}}],
    ids=["tank", "custom"],
)
@pytest.mark.parametrize(("asked", "shares"), [((0.1, 0.3), (0.1, 0.3, 0.6)), ((1, 3), (0.25, 0.75, 0))])
def test_draws_share_what_leaves_a_unit(running, source, asked, shares):
    feeds = [*({"from": "R1", "flow": f"{flow} L/s"} for flow in asked), {"from": "R1"}]
    simulation = running(R1=source, **{f"R{at}": tank(feeds={"main": feed}) for at, feed in enumerate(feeds, 2)})
    assert 1000 * true(simulation, "R2.inflow", "R3.inflow", "R4.inflow") == pytest.approx(shares)


def test_one_stream_cannot_go_to_two_units(running):
    with pytest.raises(UserError, match="all of R1 already goes elsewhere"):
        running(R1=tank(feeds={"main": FRESH}), **{name: tank(feeds={"main": {"from": "R1"}}) for name in ("R2", "R3")})


def test_two_tanks_can_pump_to_each_other(running):
    first = tank(60, outlet="2 L/s", initial={"A": "1 mol/L"}, feeds={"back": {"from": "R2"}})
    simulation = run(running(R1=first, R2=tank(20, outlet="2 L/s", feeds={"main": {"from": "R1"}})), 200)
    assert true(simulation, "R1.volume", "R1.A", "R2.A") == pytest.approx([0.06, 750, 750])


def test_a_loop_through_an_exchanger_can_be_larger_than_the_feed(running):
    cooler = {
        "type": "exchanger",
        "heat_transfer": "20 kW/K",
        "hot": {"from": "R1", "flow": "5 L/s", "holdup": "5 L"},
        "cold": {"flow": "5 L/s", "temperature": "280 K", "heat_capacity": "4 kJ/(L*K)", "holdup": "5 L"},
    }
    simulation = run(running(R1=tank(feeds={"main": FRESH, "back": {"from": "E1.hot"}}), E1=cooler), 2000)
    # Equal streams at one transfer unit are half effective, so the loop is worth 2.5 L/s of coolant.
    assert true(simulation, "R1.T", "R1.outflow", "R1.A") == pytest.approx([(300 + 2.5 * 280) / 3.5, 1e-3, 1000])


def test_a_feed_can_have_a_heat_capacity_of_its_own(running):
    feeds = {"water": FRESH, "oil": FRESH | {"temperature": "330 K", "heat_capacity": "2 kJ/(L*K)"}}
    assert true(run(running(R1=tank(feeds=feeds)), 2000), "R1.T") == pytest.approx(310)
    with pytest.raises(UserError, match="unknown key or species 'bypass'"):
        running(R1=tank(feeds={"main": FRESH | {"bypass": "50 %"}}))


def gassing(**headspace):
    """It makes 1 mol of gas a second, for 100 s."""
    reaction = {"equation": "A -> gas", "rate": "0.01 mol/(L*s)", "heat": "0 kJ/mol"}
    return tank(initial={"A": "1 mol/L"}, reactions=[reaction], headspace={"volume": "100 L", **headspace})


def test_a_closed_tank_follows_the_gas_law_and_a_spent_reaction_stops(running):
    simulation = run(running(R1=gassing()), 150)
    assert true(simulation, "R1.P") == pytest.approx(101_325 + 100 * 8.314462618 * 300 / 0.1, rel=1e-3)
    # A rate that does not fall with its reactant overshoots, by at most what it makes in one scan.
    assert true(simulation, "R1.A") == pytest.approx(0, abs=1)


def test_a_relief_valve_holds_the_pressure_and_shuts_again(running):
    simulation = running(R1=gassing(relief={"type": "valve", "opens_at": "4 barg", "diameter": "20 mm"}))
    pressure, relieved = true(run(simulation, 90), "R1.P", "R1.relieved")
    assert (relieved, 501_325 < pressure < 541_325) == (pytest.approx(1), True)
    assert true(run(simulation, 60), "R1.P", "R1.relieved") == pytest.approx([501_325, 0], abs=1e-3)


def test_a_disk_passes_choked_flow_and_stays_open(running):
    simulation = running(R1=gassing(relief={"type": "disk", "opens_at": "10 barg", "diameter": "10 mm"}))
    assert true(run(simulation, 40), "R1.relieved") == 0
    pressure, relieved = true(run(simulation, 1), "R1.P", "R1.relieved")
    # Choked air passes 0.0404·A·P/√T kg/s.
    assert relieved * 0.029 == pytest.approx(0.62 * 0.0404 * math.pi / 4 * 1e-4 * pressure / 300**0.5, rel=0.002)
    assert true(run(simulation, 200), "R1.P") == pytest.approx(101_325)


def test_an_open_tank_boils_at_its_boiling_point(running):
    vapour = {"boiling_point": "100 °C", "latent_heat": "40.7 kJ/mol"}
    headspace = {"volume": "50 L", "vapour": vapour, "vent": "1000 mol/(s*bar) * (P - 1 atm)"}
    simulation = run(running(R1=tank(80, outlet="none", heat_input="40.7 kW", headspace=headspace)), 900)
    before = true(simulation, "R1.volume")
    assert true(run(simulation, 100), "R1.T") == pytest.approx(373.15, abs=0.05)
    assert before - true(simulation, "R1.volume") == pytest.approx(100 * 18e-6, rel=1e-3)


def test_a_species_range_follows_from_its_own_supply(tmp_path):
    reaction = {"equation": "A + water -> 2 B", "rate": "A / 1 min", "heat": "0 kJ/mol"}
    units = {"R1": tank(feeds={"main": FRESH | {"water": "50 mol/L"}}, reactions=[reaction])}
    tags = free_plant(tmp_path, units).table.tags
    assert [tags[f"Truth.C{name}"].high for name in ("A", "water", "B")] == [1.5, 75, 3]


@pytest.mark.parametrize(
    ("edits", "faults"),
    [
        ({}, {"UA", "catalyst_activity"}),
        ({", can_fail: true": ""}, {"heat_transfer", "catalyst_activity"}),
        ({", can_fail: true": "", "UA": "heat_transfer"}, {"heat_transfer", "catalyst_activity"}),
        ({"10 %": "10 %, can_fail: true"}, {"UA", "k0"}),
    ],
)
def test_an_uncertain_parameter_takes_no_fault_away_and_one_that_can_fail_stands_for_it(tmp_path, edits, faults):
    text = GLYCOL
    for old, new in edits.items():
        text = text.replace(old, new)
    plant = plant_from(tmp_path, text)
    assert plant.table.fault_targets.keys() & {"UA", "k0", "heat_transfer", "catalyst_activity"} == faults
    (fouling,) = plant.flowsheet.heat_transfer_fields
    cooling = plant.flowsheet.variables["R101.cooling"][0]
    assert evaluate(cooling, plant.design | {fouling: -50}) == pytest.approx(evaluate(cooling, plant.design) / 2)
