"""A derived tuning is judged on the running plant, which the tuning's linear model has no part in."""

import re
from pathlib import Path

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import simulate
from tests.twin.description.example import GLYCOL, plant_from
from twin.config.plants import bundled_plants
from twin.config.settings import bundled_plant

FILES = Path(__file__).parent / "plants"
TEN_CUBIC_METRES = """
extends: reactor.yaml
parameters:
  reactor: {volume_l: 10000, pre_exponential_per_min: 1.2e+9, heat_transfer_j_min_k: 83333}
  jacket: {volume_l: 2000}
  design_point: {feed_l_min: 166.667}
  valves: {feed_max_l_min: 250, coolant_max_l_min: 333}
  instruments: {dead_time_s: 5}
  control: {fic101: {sp_high: 250}}
  supervisor_limits: {feed_high_l_min: 200}
"""


def untuned(name):
    text = bundled_plants()[name].read_text(encoding="utf-8")
    return re.sub(r"(?m)^    (gain|reset|action|filter|ramp): .*\n|, (gain|reset|action|filter): [^,}]+", "", text)


@pytest.fixture(scope="module")
def plant(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("untuned"), request.param
    (folder / "reactor.yaml").write_text(untuned("reactor"), encoding="utf-8")
    written = {path.stem: path.read_text(encoding="utf-8") for path in FILES.iterdir()}
    return plant_from(folder, (written | {"glycol": GLYCOL, "10 m3": TEN_CUBIC_METRES}).get(name) or untuned(name))


def sampled(simulation, minutes, *tags):
    rows = []
    for _ in range(300):
        advance(simulation, minutes / 5)
        rows.append([simulation.read(tag) for tag in tags])
    return np.array(rows).T


@pytest.mark.parametrize("plant", ["reactor", "10 m3", "glycol", "van-de-vusse", "level", "equations"], indirect=True)
def test_it_follows_a_setpoint_step_with_quiet_valves(plant):
    loops = [loop for loop in plant.flowsheet.loops.values() if not loop.is_hand_station]
    top = next(x for x in loops if plant.flowsheet.instruments[x.name].measures is plant.flowsheet.temperature)
    simulation, outputs = simulate(plant=plant, noise=True), [f"{loop.name}.OP" for loop in loops if loop.valve]
    before = simulation.read("Truth.T")
    simulation.write(f"{top.name}.SP", top.setpoint - 1 / plant.flowsheet.instruments[top.name].measure.scale)
    kelvin, *valves = sampled(simulation, 20 * top.reset_min, "Truth.T", *outputs)
    assert not simulation.state.tripped
    assert kelvin.min() > before - 2
    assert abs(kelvin[200:] - (before - 1)).max() < 0.1
    assert max(valve[200:].std() for valve in valves) < 2.5


@pytest.mark.parametrize("plant", ["reactor"], indirect=True)
def test_it_holds_an_unstable_reactor_that_differs_from_its_description(plant):
    truth = {
        "valves": {"lag_s": 2},
        "instruments": {"temperature_lag_s": 2},
        "reactor": {"heat_transfer_j_min_k": 47000},
    }
    simulation = simulate(
        {"at_min": 1, "kind": "change", "target": "feed_temperature", "size": 2}, plant=plant, truth=truth
    )
    (kelvin,) = sampled(simulation, 40, "Truth.T")
    assert not simulation.state.tripped
    assert abs(kelvin[200:] - 350).max() < 0.05


@pytest.mark.parametrize(
    ("plant", "minutes", "celsius"), [("split-range", 120, 90), ("semi-batch", 60, 60)], indirect=["plant"]
)
def test_it_holds_a_batch_at_its_setpoint(plant, minutes, celsius):
    simulation = simulate(plant=plant, noise=True)
    error = sampled(simulation, minutes, "Truth.T")[0] - 273.15 - celsius
    assert not simulation.state.tripped
    assert error.max() < 5
    assert abs(error[200:]).max() < 0.5


@pytest.mark.parametrize("plant", ["glycol"], indirect=True)
def test_what_is_stated_stays_and_the_rest_suits_it(plant, tmp_path):
    stated = plant_from(tmp_path, GLYCOL.replace("moves: TV102", "moves: TV102, gain: 1"))
    slave, free = stated.flowsheet.loops["TIC102"], plant.flowsheet.loops["TIC102"]
    assert (slave.gain, slave.direct) == (1, True)
    assert "loops.TIC102.gain" not in stated.derived
    assert slave.gain / slave.reset_min < free.gain / free.reset_min


def test_a_stated_tuning_that_is_merely_unstable_is_not_refused():
    assert bundled_plant(control={"tic101": {"gain": 0.5}}).flowsheet.loops["TIC101"].gain == 0.5


@pytest.mark.parametrize("plant", ["glycol", "level"], indirect=True)
def test_the_derived_ramps_restart_a_tripped_plant(plant):
    simulation, design = simulate(plant=plant, noise=True), plant.design["Truth.T"]
    simulation.scan(plant.flowsheet.trips[0].cause)
    advance(simulation, 300)
    simulation.reset()
    simulation.start_up()
    (kelvin,) = sampled(simulation, 600, "Truth.T")
    assert not simulation.state.tripped
    assert kelvin[-1] == pytest.approx(design, abs=0.2)
