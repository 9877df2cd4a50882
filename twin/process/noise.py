"""Noise as a pure function of seed, source and time, so a faulted run and its fault-free twin share it."""

import numpy as np

from twin.compiled import inlined

_LOW_BYTES = np.uint64(0x00FF00FF00FF00FF)
_BYTE_SUM_DEVIATION = (8 * (256**2 - 1) / 12) ** 0.5


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def noise_key(seed: float, clock_ms: float) -> np.uint64:
    return _mix(_mix(np.uint64(np.int64(seed) + 1)) + np.uint64(np.int64(clock_ms)))


@inlined
def standard_normal(key: np.uint64, source: int) -> float:
    """The sum of eight random bytes, with its kurtosis corrected: Gaussian to about 5 σ, in plain arithmetic."""
    bits = _mix(key + np.uint64(source) * np.uint64(0x9E3779B97F4A7C15))
    pairs = (bits & _LOW_BYTES) + ((bits >> np.uint64(8)) & _LOW_BYTES)
    total = np.int32((pairs * np.uint64(0x0001000100010001)) >> np.uint64(48))
    z = (float(total) - 1020) * (1 / _BYTE_SUM_DEVIATION)
    return float(z + z * (z * z - 3) * (1 / 150))
