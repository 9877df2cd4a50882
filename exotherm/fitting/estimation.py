"""The maximum a posteriori estimate of the unknowns, and its covariance.

It is Levenberg-Marquardt on the residuals of all stretches, with the plant file's uncertainty as a prior. Each tag is
weighted by its own residuals: by their variance, and by how many samples it takes them to become independent.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from exotherm.fitting.simulator import Rows
from exotherm.fitting.stretch import Stretch
from twin.compiled import Array, kernel
from twin.compiler.native import LANES

_DIFFERENCE_STEP = 1e-5
_MOST_ITERATIONS = 40
_LONGEST_STEP = 3.0
# The search ends when a step gains less than this, in chi-squared.
_GAIN = 0.1
# Beyond this many standard deviations the prior has a heavy tail, so that a bad first guess does little harm.
_TRUSTED = 2.0
# No tag is taken to be quieter than this share of its described noise.
_QUIETEST = 0.1
# The residuals' covariances are taken over windows of which a stretch holds so many.
_WINDOWS = (30, 5)
# The residual of a simulation that has broken down.
BROKEN = 1e9


class Estimation:
    """`departures` has the shared unknowns, and then each stretch's own. A stretch's are at its `columns`."""

    def __init__(self, stretches: Sequence[Stretch], shared: Array) -> None:
        self.stretches, self.shared = stretches, len(shared)
        ends = np.cumsum([self.shared, *(len(each.own) for each in stretches)])
        self.columns = [np.r_[: self.shared, first:end] for first, end in pairwise(ends)]
        self.unknowns = [*stretches[0].shared, *(unknown for each in stretches for unknown in each.own)]
        self.departures = np.r_[shared, np.zeros(ends[-1] - self.shared)]
        self.used = [each.counts > 0 for each in stretches]
        self.variances: dict[str, float] = {}  # of a sample, times the samples that count as one
        self.converged = False
        self._bounds = np.array([each.bounds for each in self.unknowns]).reshape(-1, 2).T
        self._residuals: list[Array] = []
        self._jacobians: list[Array] = []
        self._linearised_at: Array | None = None

    def solve(self, on_step: Callable[[], None], rough: bool = False) -> None:
        """Leaves the model linearised at the result. It stops before a step whose predicted gain is too small."""
        least, gain = (50 if rough else 1) * _GAIN, np.inf
        for _ in range(_MOST_ITERATIONS):
            self._linearise()
            self._weigh(rough)
            if gain < least or (gain := self._predicted_gain()) < least:
                break
            gain = self._step()
            on_step()
        self.converged = gain < 10 * _GAIN

    def _predicted_gain(self) -> float:
        """The fall in cost of an undamped step, if the model were linear."""
        free = self._free()
        return float(self._gradient[free] @ np.linalg.solve(self._curvature[np.ix_(free, free)], self._gradient[free]))

    def _free(self) -> NDArray[np.bool_]:
        (low, high), now = self._bounds, self.departures
        return np.asarray(~((now <= low) & (self._gradient > 0) | (now >= high) & (self._gradient < 0)))

    def _costs(self, trials: Array) -> tuple[Array, list[Array]]:
        """Twice the negative log-probability of each row, with the weights held, and each stretch's residuals."""
        far = np.maximum(abs(trials) / _TRUSTED, 1)
        costs = np.sum(np.minimum(trials**2, _TRUSTED**2) + 2 * _TRUSTED**2 * np.log(far), axis=1)
        found = [x.residuals(trials[:, columns]) for x, columns in zip(self.stretches, self.columns, strict=True)]
        for residuals, weights in zip(found, self._weights, strict=True):
            costs += weights.ravel() ** 2 @ residuals.reshape(-1, len(trials)) ** 2
        return np.where(np.isfinite(costs), costs, np.inf), found

    def _gradients(self, residuals: dict[int, Array]) -> Array:
        """The gradient that each copy of these residuals would give. They are by the stretch's number."""
        pulls = np.zeros((next(iter(residuals.values())).shape[2], len(self.departures)))
        for number, each in residuals.items():
            weighted = (each * self._weights[number][:, :, None] ** 2).reshape(-1, len(pulls))
            pulls[:, self.columns[number]] += weighted.T @ self._jacobians[number].reshape(len(weighted), -1)
        return pulls

    def shifts(self, residuals: dict[int, Array]) -> Array:
        """How far the estimates would move for each copy of these residuals."""
        pulls, (low, high) = self._gradients(residuals), self._bounds
        free, shifts = (low < self.departures) & (self.departures < high), np.zeros_like(pulls)
        shifts[:, free] = -np.linalg.solve(self._curvature[np.ix_(free, free)], pulls[:, free].T).T
        return np.asarray(shifts)

    def errors(self) -> list[Array]:
        """For each stretch, each tag's root-mean-square residual. It is infinite if the simulation breaks down."""
        self._linearise()
        pairs = zip(self.stretches, self._residuals, strict=True)
        return [np.where(abs(x).max(axis=0) < BROKEN, rms(stretch, x), np.inf) for stretch, x in pairs]

    def _linearise(self) -> None:
        if self._linearised_at is not self.departures:
            pairs = [linearised(x, self.departures[at]) for x, at in zip(self.stretches, self.columns, strict=True)]
            self._residuals, self._jacobians = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            self._linearised_at = self.departures

    def _weigh(self, rough: bool) -> None:
        pieces: dict[str, list[Array]] = {}
        described: dict[str, float] = {}
        for stretch, residuals, used in zip(self.stretches, self._residuals, self.used, strict=True):
            for column, tag in enumerate(stretch.tags):
                if used[:, column].any():
                    pieces.setdefault(tag, []).append(residuals[used[:, column], column])
                    described[tag] = stretch.noise[column] ** 2 / stretch.counts[used[:, column], column].mean()
        squares = {tag: float(np.mean(np.concatenate(own) ** 2)) for tag, own in pieces.items()}
        if rough:
            # Early on all tags share one scale, or the tag that happened to fit first would get all the weight.
            excess = max(float(np.mean([squares[tag] / described[tag] for tag in pieces])), 1)
            self.variances = {tag: excess * described[tag] for tag in pieces}
        else:
            floors = {tag: max(squares[tag], _QUIETEST**2 * described[tag]) for tag in pieces}
            self.variances = {tag: floors[tag] * correlation_length(own) for tag, own in pieces.items()}
        pairs = zip(self.stretches, self.used, strict=True)
        self._weights = [used / np.sqrt([self.variances.get(tag, np.inf) for tag in x.tags]) for x, used in pairs]
        self._curvature, self._gradient = self._normal_equations()

    def _prior(self) -> Array:
        return np.asarray(1 / np.maximum(abs(self.departures) / _TRUSTED, 1) ** 2)

    def _normal_equations(self) -> tuple[Array, Array]:
        curvature, gradient = np.diag(self._prior()), self._prior() * self.departures
        for columns, weights, residuals, slopes in zip(
            self.columns, self._weights, self._residuals, self._jacobians, strict=True
        ):
            jacobian = (slopes * weights[:, :, None]).reshape(-1, len(columns))
            curvature[np.ix_(columns, columns)] += jacobian.T @ jacobian
            gradient[columns] += jacobian.T @ (residuals * weights).ravel()
        return curvature, gradient

    @np.errstate(all="ignore")
    def _step(self) -> float:
        """All dampings are tried at once, one in each lane. Returns the fall in cost.

        Each trial is then corrected with the same slopes, which lets a long step follow a curved valley.
        """
        (low, high), free = self._bounds, self._free()
        values, vectors = np.linalg.eigh(self._curvature[np.ix_(free, free)])
        dampings = np.r_[np.inf, 0, np.geomspace(0.3, max(values.max(initial=1), 1), LANES - 2)][:, None]
        trials, gradients, tried, costs = np.tile(self.departures, (LANES, 1)), self._gradient[None], [], []
        for stiffening in (1, 3, 10):
            steps = -(gradients[:, free] @ vectors / (np.maximum(values, 1e-3) + stiffening * dampings)) @ vectors.T
            trials[:, free] += steps / np.maximum(abs(steps).max(axis=1, keepdims=True, initial=0) / _LONGEST_STEP, 1)
            tried.append(np.clip(trials, low, high))
            cost, residuals = self._costs(trials := tried[-1].copy())
            costs.append(cost)
            if cost[1] <= cost.min() + _GAIN:  # the undamped step is as good as any, so the valley is straight
                break
            pulls = np.nan_to_num(self._gradients(dict(enumerate(residuals))), posinf=0, neginf=0)
            gradients = pulls + self._prior() * trials
        every = np.concatenate(costs)
        self.departures = np.concatenate(tried)[every.argmin()]
        return float(every[0] - every.min()) if np.isfinite(every.min()) else 0.0

    def covariance(self) -> Array:
        """Of all departures. Each variance is the largest of three estimates, since each can miss something.

        The curvature's inverse takes the tags as independent. The two sandwich estimates use the residuals' auto- and
        cross-covariances, over a short and a long window.
        """
        inverse = np.linalg.inv(self._curvature)
        scatters = np.tile(np.diag(self._prior()), (len(_WINDOWS), 1, 1))
        for columns, weights, residuals, slopes in zip(
            self.columns, self._weights, self._residuals, self._jacobians, strict=True
        ):
            scatters[:, columns[:, None], columns] += _gradient_covariances(residuals, slopes, weights)
        variances = np.max([np.diag(each) for each in (inverse, *(inverse @ scatters @ inverse))], axis=0)
        widening = np.sqrt(variances / np.diag(inverse))
        return np.asarray(inverse * np.outer(widening, widening))


def linearised(stretch: Stretch, departures: Array) -> tuple[Array, Array]:
    """The residuals as (bins, tags), and their slopes as (bins, tags, unknowns), by forward differences."""
    felt = [place for place, each in enumerate([*stretch.shared, *stretch.own]) if each.field in stretch.index]
    probes = np.tile(departures, (len(felt) + 1, 1))
    probes[np.arange(len(felt)) + 1, felt] += _DIFFERENCE_STEP
    residuals = stretch.residuals(probes)
    if not -BROKEN < residuals.min() <= residuals.max() < BROKEN:
        residuals = np.nan_to_num(residuals, nan=BROKEN).clip(-BROKEN, BROKEN)
    return residuals[:, :, 0].copy(), _differences(residuals, np.array(felt, dtype=np.int64), len(departures))


@kernel
def _differences(residuals: Array, felt: Rows, count: int) -> Array:
    slopes = np.zeros((len(residuals), residuals.shape[1], count))
    for row in range(len(residuals)):
        for tag in range(residuals.shape[1]):
            for copy, place in enumerate(felt):
                slopes[row, tag, place] = (residuals[row, tag, copy + 1] - residuals[row, tag, 0]) * (
                    1 / _DIFFERENCE_STEP
                )
    return slopes


def rms(stretch: Stretch, residuals: Array) -> Array:
    """Of each tag's residuals, over the bins that have any."""
    return np.asarray(np.sqrt((residuals**2).sum(axis=0) / (stretch.counts > 0).sum(axis=0)))


def correlation_length(pieces: Sequence[Array]) -> float:
    """The integrated autocorrelation time in samples, summed up to the autocorrelation's first zero."""
    size = max(map(len, pieces))
    length = fft.next_fast_len(2 * size, real=True)
    covariance = fft.irfft(sum(abs(fft.rfft(each, length)) ** 2 for each in pieces), length)[:size]
    if covariance[0] <= 0:
        return 1.0
    end = np.argmax(np.r_[covariance, 0] <= 0)
    return float(1 + 2 * covariance[1:end].sum() / covariance[0])


def _gradient_covariances(residuals: Array, slopes: Array, weights: Array) -> Array:
    """Jᵀ Σ J for each of the windows, where Σ is the residuals' covariance at each lag, tapered to 0 at its end."""
    count, size = len(residuals), fft.next_fast_len(len(residuals) + len(residuals) // min(_WINDOWS) + 1, real=True)
    # Empty bins must not dilute the covariances. Those of an analyser come in step, and others at random.
    density = np.maximum((weights > 0).mean(axis=0), 1e-9)
    dilution = np.where(density > 0.25, density, np.sqrt(density))
    values = fft.rfft((residuals * weights / dilution).T, size)
    covariances = fft.irfft(values[:, None] * values.conj(), size)
    felt = np.flatnonzero(slopes.any(axis=(0, 1)))
    jacobian = fft.rfft(slopes[:, :, felt] * weights[:, :, None], size, axis=0)
    lags, frequencies = np.minimum(np.arange(size), size - np.arange(size)), np.arange(len(jacobian))
    twice = np.where((frequencies == 0) | (2 * frequencies == size), 1, 2)
    totals = np.zeros((len(_WINDOWS), slopes.shape[2], slopes.shape[2]))
    for total, windows in zip(totals, _WINDOWS, strict=True):
        spectra = fft.rfft(covariances * np.maximum(1 - lags / max(count / windows, 1), 0)) * twice / (count * size)
        # The real part of a complex product, as one real product of the parts side by side.
        left, right = (x.reshape(-1, len(felt)).view(float) for x in (jacobian, np.moveaxis(spectra, 2, 0) @ jacobian))
        products = left.T @ right
        total[np.ix_(felt, felt)] = products[::2, ::2] + products[1::2, 1::2]
    return totals
