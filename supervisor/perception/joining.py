"""What to believe of a plant that was running before the estimator began."""

from collections.abc import Iterator, Mapping

import numpy as np

from supervisor.perception.hypotheses import RAMP_BITS, Bank
from supervisor.perception.kalman import LEVELS, RAMPING, SLOPES
from supervisor.perception.model import ESTIMATE, FAULTS
from twin.compiled import Array

_INDEX = ESTIMATE.index
# Prior weights, against 1 for a healthy plant.
_STANDING_FAULT = 0.005
_RIGHT_TRIM = 1.0
_STALE_SAMPLE = 0.05
# A standing ramp has let the plant run so far, so it is mostly slower than a new one. In shares of a new one's slope.
_SLOPES = (0.08, 0.5)
_TRIM_ERROR = 0.03  # in shares of a typical step
_READS = {"tic101": ("temperature", "sensed_temperature"), "tic102": ("jacket_temperature", "sensed_jacket")}


def _explanations(jumps: Array, trims: Mapping[str, float]) -> Iterator[tuple[float, int, Array, Array]]:
    """Each one's weight and key, and what it adds to a healthy plant's means and variances."""
    yield 1.0, 0, np.zeros_like(jumps), np.zeros_like(jumps)
    standing = [(_STANDING_FAULT, name, 0.0, 1.0) for name in FAULTS.names]
    for weight, name, level, spread in [*standing, *((_RIGHT_TRIM, *trim, _TRIM_ERROR) for trim in trims.items())]:
        fault = FAULTS.index[name]
        for slope in (0.0, *_SLOPES) if fault < RAMPING else (0.0,):
            shift, variances = np.zeros((2, len(jumps)))
            shift[LEVELS + fault], variances[LEVELS + fault] = level, (spread * jumps[LEVELS + fault]) ** 2
            shift[[_INDEX[state] for state in _READS.get(name, ())]] = -level
            if slope:
                variances[SLOPES + fault] = (slope * jumps[SLOPES + fault]) ** 2
            yield weight, 1 << fault | bool(slope) << (RAMP_BITS + fault), shift, variances


def standing_faults(
    mean: Array, covariance: Array, jumps: Array, trims: Mapping[str, float], sample: float, sample_deviation: float
) -> Bank:
    """Rival explanations from the start, since a fault that stands already will show no onset.

    `trims` are the sensors' errors that an earlier supervisor may have trimmed out of the setpoints. `sample` is the
    analyser's standing reading, or NaN; it is of unknown age, so each explanation comes with and without it.
    """
    bank, rows = Bank.healthy(mean, covariance), []
    analyser = np.zeros_like(mean)
    analyser[[_INDEX["reactant"], _INDEX["level.ai101"]]] = 1.0
    for weight, key, shift, variances in _explanations(jumps, trims):
        own_mean, own = mean + shift, covariance + np.diag(variances)
        rows.append((weight * _STALE_SAMPLE, key, own_mean, own))
        if not np.isnan(sample):
            gain = own @ analyser / (analyser @ own @ analyser + sample_deviation**2)
            corrected = own_mean + gain * (sample - analyser @ own_mean)
            rows.append((weight, key, corrected, own - np.outer(gain, analyser @ own)))
    for row, explanation in enumerate(rows):
        bank.weights[row], bank.keys[row], bank.means[row], bank.covariances[row] = explanation
    bank.ages[: len(rows)] = bank.ages[0]
    bank.weights[:] /= bank.weights.sum()
    return bank
