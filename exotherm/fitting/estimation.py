"""Finds the most probable departures of the unknowns, and how sure they are.

It is Levenberg-Marquardt on the residuals of all stretches, with the plant file's uncertainty as a prior. Each tag is
weighted by its own residuals: by their variance, and by how many samples it takes them to become independent.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy import fft

from exotherm.fitting.stretch import Stretch
from twin.compiled import Array
from twin.compiler.native import LANES

_NUDGE = 1e-5
_MOST_ITERATIONS = 40
_LONGEST_STEP = 3.0
# The search ends when a step gains less than this, in chi-squared.
_GAIN = 0.1
# Past this many deviations a first guess was plainly wrong, and pulls less and less.
_TRUSTED = 2.0
# No tag is taken to be quieter than this share of its described noise.
_QUIETEST = 0.1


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
        self._slopes: list[Array] = []

    def solve(self, on_step: Callable[[], None], rough: bool = False) -> None:
        for _ in range(_MOST_ITERATIONS):
            self._linearise(rough)
            gain = self._step()
            on_step()
            if gain < (50 if rough else 1) * _GAIN:
                break
        self.converged = gain < 10 * _GAIN
        if not rough:
            self._linearise(rough)

    def _costs(self, trials: Array) -> tuple[Array, Array]:
        """Twice the negative log-probability of each row, with the weights held, and the data's pull on it."""
        far = np.maximum(abs(trials) / _TRUSTED, 1)
        costs = np.sum(np.minimum(trials**2, _TRUSTED**2) + 2 * _TRUSTED**2 * np.log(far), axis=1)
        pulls = np.zeros_like(trials)
        with np.errstate(all="ignore"):
            for number, weights in enumerate(self._weights()):
                residuals = self.stretches[number].residuals(trials[:, self.columns[number]])
                costs += np.einsum("btc,bt->c", residuals**2, weights**2)
                pulls += self._pulls(number, residuals, weights)
        return np.where(np.isfinite(costs), costs, np.inf), np.nan_to_num(pulls, posinf=0, neginf=0)

    def _pulls(self, number: int, residuals: Array, weights: Array) -> Array:
        """The gradient that each copy's residuals in one stretch would give."""
        pulls, slopes = np.zeros((residuals.shape[2], len(self.departures))), self._slopes[number]
        weighted = (residuals * weights[:, :, None] ** 2).reshape(-1, len(pulls))
        pulls[:, self.columns[number]] = weighted.T @ slopes.reshape(len(weighted), -1)
        return pulls

    def shifts(self, residuals: dict[int, Array]) -> Array:
        """How far the estimates would move for each copy of these residuals, which are by the stretch's number."""
        weights, (low, high) = self._weights(), self._bounds
        pulls = np.sum([self._pulls(number, each, weights[number]) for number, each in residuals.items()], axis=0)
        free, shifts = (low < self.departures) & (self.departures < high), np.zeros_like(pulls)
        shifts[:, free] = -np.linalg.solve(self._normal_equations()[0][np.ix_(free, free)], pulls[:, free].T).T
        return np.asarray(shifts)

    def _linearise(self, rough: bool) -> None:
        pairs = [
            linearised(x, self.departures[columns]) for x, columns in zip(self.stretches, self.columns, strict=True)
        ]
        self._residuals, self._slopes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        pieces: dict[str, list[Array]] = {}
        described: dict[str, float] = {}
        for stretch, residuals, used in zip(self.stretches, self._residuals, self.used, strict=True):
            for column, tag in enumerate(stretch.tags):
                if used[:, column].any():
                    pieces.setdefault(tag, []).append(residuals[used[:, column], column])
                    described[tag] = stretch.noise[column] ** 2 / stretch.counts[used[:, column], column].mean()
        squares = {tag: float(np.mean(np.concatenate(own) ** 2)) for tag, own in pieces.items()}
        if rough:
            # With weights of their own so early, the tag that happened to fit first would silence the others.
            excess = max(float(np.mean([squares[tag] / described[tag] for tag in pieces])), 1)
            self.variances = {tag: excess * described[tag] for tag in pieces}
        else:
            floors = {tag: max(squares[tag], _QUIETEST**2 * described[tag]) for tag in pieces}
            self.variances = {tag: floors[tag] * correlation_length(own) for tag, own in pieces.items()}

    def _weights(self) -> list[Array]:
        pairs = zip(self.stretches, self.used, strict=True)
        return [used / np.sqrt([self.variances.get(tag, np.inf) for tag in stretch.tags]) for stretch, used in pairs]

    def _prior(self) -> Array:
        return np.asarray(1 / np.maximum(abs(self.departures) / _TRUSTED, 1) ** 2)

    def _normal_equations(self) -> tuple[Array, Array]:
        curvature, gradient = np.diag(self._prior()), self._prior() * self.departures
        for columns, weights, residuals, slopes in zip(
            self.columns, self._weights(), self._residuals, self._slopes, strict=True
        ):
            jacobian = (slopes * weights[:, :, None]).reshape(-1, len(columns))
            curvature[np.ix_(columns, columns)] += jacobian.T @ jacobian
            gradient[columns] += jacobian.T @ (residuals * weights).ravel()
        return curvature, gradient

    def _step(self) -> float:
        """All dampings are tried at once, one in each lane. Returns the fall in cost.

        Each trial is then corrected with the same slopes, which lets a long step follow a curved valley.
        """
        (curvature, gradient), (low, high), now = self._normal_equations(), self._bounds, self.departures
        free = ~((now <= low) & (gradient > 0) | (now >= high) & (gradient < 0))
        values, vectors = np.linalg.eigh(curvature[np.ix_(free, free)])
        dampings = np.r_[np.inf, 0, np.geomspace(0.3, max(values.max(initial=1), 1), LANES - 2)][:, None]
        trials, gradients, tried, costs = np.tile(now, (LANES, 1)), gradient[None], [], []
        for stiffening in (1, 3, 10):
            steps = -(gradients[:, free] @ vectors / (np.maximum(values, 1e-3) + stiffening * dampings)) @ vectors.T
            trials[:, free] += steps / np.maximum(abs(steps).max(axis=1, keepdims=True, initial=0) / _LONGEST_STEP, 1)
            tried.append(np.clip(trials, low, high))
            cost, pulls = self._costs(trials := tried[-1].copy())
            costs.append(cost)
            gradients = pulls + self._prior() * trials
            if cost[1] <= cost.min() + _GAIN:  # the undamped step is as good as any, so the valley is straight
                break
        every = np.concatenate(costs)
        self.departures = np.concatenate(tried)[every.argmin()]
        return float(every[0] - every.min()) if np.isfinite(every.min()) else 0.0

    def covariance(self) -> Array:
        """Of all departures. Each variance is the largest of three estimates, since each can miss something.

        The curvature's inverse takes the tags as independent. The two sandwich estimates use the residuals' auto- and
        cross-covariances, over a short and a long window.
        """
        inverse = np.linalg.inv(self._normal_equations()[0])
        variances = np.diag(inverse)
        for windows in (30, 5):
            scatter = np.diag(self._prior())
            for columns, weights, residuals, slopes in zip(
                self.columns, self._weights(), self._residuals, self._slopes, strict=True
            ):
                scatter[np.ix_(columns, columns)] += _gradient_covariance(residuals, slopes, weights, windows)
            variances = np.maximum(variances, np.diag(inverse @ scatter @ inverse))
        widening = np.sqrt(variances / np.diag(inverse))
        return np.asarray(inverse * np.outer(widening, widening))


def linearised(stretch: Stretch, departures: Array) -> tuple[Array, Array]:
    """The residuals as (bins, tags), and their slopes as (bins, tags, unknowns), by forward differences."""
    felt = [place for place, each in enumerate([*stretch.shared, *stretch.own]) if each.field in stretch.index]
    probes = np.tile(departures, (len(felt) + 1, 1))
    probes[np.arange(len(felt)) + 1, felt] += _NUDGE
    residuals = np.nan_to_num(stretch.residuals(probes), nan=1e9, posinf=1e9, neginf=-1e9).clip(-1e9, 1e9)
    slopes = np.zeros((*residuals.shape[:2], len(departures)))
    slopes[:, :, felt] = (residuals[:, :, 1:] - residuals[:, :, :1]) / _NUDGE
    return residuals[:, :, 0].copy(), slopes


def correlation_length(pieces: Sequence[Array]) -> float:
    """How many samples are worth one independent one: the autocorrelation, summed for as long as it is positive."""
    size = max(map(len, pieces))
    length = fft.next_fast_len(2 * size, real=True)
    covariance = fft.irfft(sum(abs(fft.rfft(each, length)) ** 2 for each in pieces), length)[:size]
    if covariance[0] <= 0:
        return 1.0
    end = np.argmax(np.r_[covariance, 0] <= 0)
    return float(1 + 2 * covariance[1:end].sum() / covariance[0])


def _gradient_covariance(residuals: Array, slopes: Array, weights: Array, windows: int) -> Array:
    """Jᵀ Σ J, where Σ is the residuals' covariance at each lag, tapered to 0 at a `windows`th of the stretch."""
    size = fft.next_fast_len(2 * len(residuals), real=True)
    # Empty bins must not dilute the covariances. Those of an analyser come in step, and others at random.
    density = np.maximum((weights > 0).mean(axis=0), 1e-9)
    dilution = np.where(density > 0.25, density, np.sqrt(density))
    values, jacobian = (
        fft.rfft(each, size, axis=0) for each in (residuals * weights / dilution, slopes * weights[:, :, None])
    )
    lags = np.minimum(np.arange(size), size - np.arange(size))
    taper = np.maximum(1 - lags / max(len(residuals) / windows, 1), 0)[:, None] / len(residuals)
    twice = np.where((np.arange(len(values)) == 0) | (2 * np.arange(len(values)) == size), 1, 2)[:, None]
    total = np.zeros((slopes.shape[2],) * 2)
    for tag in range(residuals.shape[1]):
        spectrum = fft.rfft(taper * fft.irfft(values[:, tag, None] * values.conj(), size, axis=0), axis=0) * twice
        total += (jacobian[:, tag].conj().T @ (spectrum[:, None] @ jacobian)[:, 0]).real / size
    return total
