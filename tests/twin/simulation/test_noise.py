import numpy as np
import pytest
from scipy import stats

from tests.simulated import PLANT, held, simulate

DEVIATIONS = {"TIC101": 0.05, "TIC102": 0.05, "TI103": 0.05, "FIC101": 0.3, "FI102": 0.3}
SCANS = 20_000


def noise(*faults, seed, scans=SCANS):
    """Each fast instrument's error, in its own standard deviations."""
    simulation = simulate(*faults, noise=True, seed=seed)
    read, sensed = ([PLANT.index[f"sensor.{name}.{item}"] for name in DEVIATIONS] for item in ("reading", "sensed"))
    rows = []
    for _ in range(scans):
        simulation.scan()
        rows.append(simulation.values[read] - simulation.values[sensed])
    return (np.array(rows) / list(DEVIATIONS.values())).T


@pytest.fixture(scope="module")
def errors():
    return noise(seed=1)


def test_noise_is_gaussian_with_the_configured_deviation(errors):
    assert errors.std(axis=1) == pytest.approx(1, abs=0.02)
    assert errors.mean(axis=1) == pytest.approx(0, abs=0.03)
    assert stats.kurtosis(errors.ravel()) == pytest.approx(0, abs=0.06)
    assert (abs(errors) > 3).mean() == pytest.approx(0.0027, rel=0.2)


def test_noise_is_independent_across_instruments_scans_and_seeds(errors):
    series = np.vstack([errors[:, 1:], errors[:, :-1], noise(seed=2)[:, 1:]])
    assert abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.03


def test_a_faulted_run_shares_the_noise_of_its_fault_free_twin(errors):
    faulted = noise({"kind": "change", "target": "heat_transfer", "size": -5}, seed=1, scans=500)
    assert faulted == pytest.approx(errors[:, :500], abs=1e-9)


def test_the_analyser_samples_once_a_minute_with_its_own_noise():
    simulation = simulate(noise=True)
    samples = {}
    for _ in range(60_000):
        before = simulation.read("AI101.PV")
        simulation.scan()
        if simulation.read("AI101.PV") != before:
            samples[simulation.time_s] = simulation.read("AI101.PV") - held(simulation, "sensor.AI101.sensed")
    assert list(samples) == list(range(60, 6001, 60))
    assert np.std(list(samples.values())) == pytest.approx(0.005, rel=0.25)
