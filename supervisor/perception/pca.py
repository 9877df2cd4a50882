"""Process monitoring by principal components: Hotelling's T², the squared prediction error, and contributions."""

from dataclasses import dataclass

import numpy as np

from twin.compiled import Array


@dataclass(frozen=True)
class PCA:
    """Methods take one sample, or a row per sample."""

    mean: Array
    scale: Array
    loadings: Array  # variables × components
    variances: Array

    @classmethod
    def fit(cls, samples: Array, components: int) -> "PCA":
        mean, scale = samples.mean(axis=0), samples.std(axis=0, ddof=1)
        _, singular, axes = np.linalg.svd((samples - mean) / scale, full_matrices=False)
        return cls(mean, scale, axes[:components].T, singular[:components] ** 2 / (len(samples) - 1))

    def standardise(self, samples: Array) -> Array:
        return (samples - self.mean) / self.scale

    def contributions(self, samples: Array) -> tuple[Array, Array]:
        """Each variable's share of T² and of the SPE. The shares are never negative and add up to the statistic."""
        standard = self.standardise(samples)
        scores = standard @ self.loadings
        return (scores / np.sqrt(self.variances) @ self.loadings.T) ** 2, (standard - scores @ self.loadings.T) ** 2

    def statistics(self, samples: Array) -> tuple[Array, Array]:
        t2, spe = self.contributions(samples)
        return t2.sum(axis=-1), spe.sum(axis=-1)
