"""Each feature of a valve and of an instrument, against its definition."""

import math

import numpy as np
import pytest

from tests.simulated import simulate
from tests.twin.library.plant_files import free_plant
from twin.compiler.native import LANES
from twin.simulation.lanes import Lanes

VALVES = {
    "linear": {},
    "equal": {"curve": "equal_percentage"},
    "quick": {"curve": "quick_opening"},
    "lagging": {"lag": "5 s"},
    "slow": {"stroke_time": "20 s"},
    "loose": {"deadband": "4 %"},
}
INSTRUMENTS = {
    "exact": {},
    "lagged": {"lag": "4 s"},
    "late": {"dead_time": "2 s"},
    "later": {"dead_time": "45 s"},
    "uneven": {"dead_time": "3.9 s"},
    "brief": {"dead_time": "0.14 s"},
    "rounded": {"resolution": "0.25 K"},
    "sampled": {"period": "7 s"},
    "white": {"noise": "0.5 K"},
    "coloured": {"noise": "0.5 K", "noise_correlation": "2 s"},
    "analyser": {"noise": "0.5 K", "period": "1 s"},
}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Its temperature rises by 0.1 K each second."""
    thermometer = {"measures": "R1.T", "noise": "0 K", "lag": "0 s"}
    return free_plant(
        tmp_path_factory.mktemp("blocks"),
        {"R1": {"type": "equations", "states": {"T": {"initial": "300 K", "rate": "0.1 K/s"}}}},
        valves={name: {"flow": "100 L/min", "lag": "0 s"} | keys for name, keys in VALVES.items()},
        instruments={name: thermometer | {"range": [0, 3000]} | keys for name, keys in INSTRUMENTS.items()},
        close=["linear"],
    )


def flow(plant, valve, *moves):
    """In % of the full flow, after each command has stood for its seconds."""
    simulation, flows = simulate(plant=plant), []
    for command, seconds in moves:
        simulation.write(f"{valve}.OP", command)
        simulation.advance(round(10 * seconds))
        flows.append(100 * simulation.values[plant.index[f"valve.{valve}.opening"]])
    return flows


@pytest.mark.parametrize(
    ("valve", "half_open"),
    [("linear", 50), ("equal", 100 * (50**0.5 - 1) / 49), ("quick", 100 * (1 - 0.05**0.5) / 0.95)],
)
def test_a_valve_follows_its_curve_from_shut_to_fully_open(plant, valve, half_open):
    assert flow(plant, valve, (50, 1), (100, 1), (0, 1)) == pytest.approx([half_open, 100, 0], abs=1e-9)


def test_a_valve_lags(plant):
    assert flow(plant, "lagging", (100, 5)) == pytest.approx([100 * (1 - math.exp(-1))], rel=1e-4)


def test_a_valve_takes_its_stroke_time_either_way(plant):
    assert flow(plant, "slow", (100, 5), (100, 15), (0, 8)) == pytest.approx([25, 100, 60])


def test_a_valve_turns_back_only_after_its_deadband_and_still_reaches_its_stops(plant):
    commands = [(command, 1) for command in (50, 46, 45, 49, 100, 0)]
    assert flow(plant, "loose", *commands) == pytest.approx([48, 48, 47, 47, 100, 0])


@pytest.fixture(scope="module")
def readings(plant):
    """Each instrument's reading after each scan, less 300 K."""
    simulation, places = simulate(plant=plant, noise=True), [plant.table.place(f"{name}.PV") for name in INSTRUMENTS]
    rows = [simulation.scan() or simulation.values[places] - 300 for _ in range(40_000)]
    return dict(zip(INSTRUMENTS, np.transpose(rows), strict=True))


TIMES = np.arange(1, 40_001) / 10


def test_an_instrument_lags(readings):
    assert readings["lagged"] == pytest.approx(0.1 * (TIMES - 4 * (1 - np.exp(-TIMES / 4))), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "seconds"), [("exact", 0), ("late", 2), ("later", 45), ("uneven", 3.9), ("brief", 0.14)]
)
def test_a_reading_is_late_by_its_dead_time(readings, name, seconds):
    """A long delay keeps fewer values than scans, so its start is rounded off."""
    settled = abs(TIMES - seconds) > max(seconds / 20, 0.15)
    assert abs(readings[name] - 0.1 * np.maximum(TIMES - seconds, 0))[settled].max() < 1e-6


@pytest.mark.parametrize("step_s", [0.5, 2])
def test_a_rollout_has_the_same_dead_time_at_any_step(plant, step_s):
    seconds = {"late": 2, "later": 45, "uneven": 3.9, "brief": 0.14}
    lanes = Lanes(plant, step_s, [f"sensor.{name}.reading" for name in seconds])
    banks = lanes.of(np.tile(simulate(plant=plant).values, (LANES, 1)))
    banks.run(round(200 / step_s))
    late = {name: 200 - 10 * (banks[f"sensor.{name}.reading"][0, 0] - 300) for name in seconds}
    assert late == pytest.approx(seconds, abs=1e-5)


def test_a_reading_is_rounded_to_its_resolution(readings):
    assert not (readings["rounded"] % 0.25).any()
    assert abs(readings["rounded"] - readings["exact"]).max() == pytest.approx(0.12, abs=0.005)


def test_a_sample_is_held_for_its_period(readings):
    assert readings["sampled"] == pytest.approx(0.7 * (TIMES // 7), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "every", "correlations"),
    [("white", 1, (0, 0)), ("analyser", 10, (0, 0)), ("coloured", 1, (math.exp(-0.05) / 2, math.exp(-1) / 2))],
)
def test_noise_has_its_size_and_colour(readings, name, every, correlations):
    noise = (readings[name] - readings["exact"])[every - 1 :: every]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5), abs=0.02)
    assert [np.corrcoef(noise[:-lag], noise[lag:])[0, 1] for lag in (1, 20)] == pytest.approx(correlations, abs=0.035)
