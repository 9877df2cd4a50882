import json
from pathlib import Path

import numpy as np
import pytest

from supervisor.perception.pca import PCA

REFERENCE = Path(__file__).parents[4] / "shared" / "reference"


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="the Tennessee Eastman data is not beside the repository")
def test_it_reproduces_the_tennessee_eastman_missed_detection_rates():
    """Russell, Chiang and Braatz (2000), Table 4."""

    def data(name):
        return np.loadtxt(REFERENCE / "tennessee-eastman" / f"{name}.dat.gz")

    published = json.loads((REFERENCE / "values.json").read_text())["tennessee_eastman_pca"]
    pca = PCA.fit(data("d00").T, 11)
    limits = [np.sort(values)[-10] for values in pca.statistics(data("d00_te"))]
    for fault in range(10):
        statistics = pca.statistics(data(f"d{fault + 1:02}_te")[160:])
        for name, values, limit in zip(("T2", "SPE"), statistics, limits, strict=True):
            expected = published["missed_detection_rate_faults_1_to_10"][name][fault]
            assert np.mean(values <= limit) == pytest.approx(expected, abs=0.03), (name, fault + 1)


def test_t2_is_the_mahalanobis_distance_when_every_component_is_kept():
    samples = np.random.default_rng(0).normal(size=(300, 4)) @ np.random.default_rng(1).normal(size=(4, 4))
    centred = samples - samples.mean(axis=0)
    t2, spe = PCA.fit(samples, 4).statistics(samples)
    assert t2 == pytest.approx(np.einsum("ij,jk,ik->i", centred, np.linalg.inv(np.cov(samples.T)), centred))
    assert spe == pytest.approx(0, abs=1e-20)


def test_contributions_point_at_the_variable_that_broke_the_correlation():
    generator = np.random.default_rng(0)
    samples = generator.normal(size=(500, 1)) * np.ones(6) + 0.05 * generator.normal(size=(500, 6))
    _, spe = PCA.fit(samples, 1).contributions(samples[0] + np.eye(6)[4])
    assert spe[4] > 0.7 * spe.sum()
