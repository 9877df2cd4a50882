"""Figures with their 95 % confidence intervals. One that cannot be computed gives the reason instead."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import stats

Figure = dict[str, Any]


def unscored(why: str) -> Figure:
    return {"value": None, "not_scored": why}


def share(hits: int, total: int, why_none: str) -> Figure:
    """With Wilson's interval."""
    if not total:
        return unscored(why_none)
    interval = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return {"value": hits / total, "low": float(interval.low), "high": float(interval.high), "count": hits, "of": total}


def mean_over_seeds(
    values: Iterable[tuple[int, float | None]], why_none: str, possible: tuple[float, float] = (-np.inf, np.inf)
) -> Figure:
    """Runs of one seed share their plant and their noise, so Student's interval is taken over the seeds' means.

    It is cut to the `possible` range, in which the true mean must lie.
    """
    by_seed: dict[int, list[float]] = {}
    for seed, value in values:
        if value is not None:
            by_seed.setdefault(seed, []).append(value)
    if not by_seed:
        return unscored(why_none)
    means = np.array([np.mean(group) for group in by_seed.values()])
    figure = {"value": float(means.mean()), "of": sum(map(len, by_seed.values()))}
    if len(means) == 1:
        return figure
    half = float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means))
    return figure | {"low": max(figure["value"] - half, possible[0]), "high": min(figure["value"] + half, possible[1])}


def confusion(truths: Sequence[str], guesses: Sequence[str]) -> dict[str, dict[str, int]]:
    matrix: dict[str, dict[str, int]] = {}
    for truth, guess in sorted(zip(truths, guesses, strict=True)):
        row = matrix.setdefault(truth, {})
        row[guess] = row.get(guess, 0) + 1
    return matrix


def macro_f1(truths: Sequence[str], guesses: Sequence[str], seeds: Sequence[int]) -> Figure:
    """Over the classes that truly occur, with an interval from resampling whole seeds."""
    classes, groups = sorted(set(truths)), sorted(set(seeds))
    counts = np.zeros((len(groups), len(classes), 2))
    for truth, guess, seed in zip(truths, guesses, seeds, strict=True):
        row = counts[groups.index(seed)]
        row[classes.index(truth)] += (2 * (truth == guess), 1)
        if guess in classes:
            row[classes.index(guess), 1] += 1

    def score(rows: Any) -> float:
        twice_right, named = counts[rows].sum(axis=0).T
        return float(np.mean(twice_right[named > 0] / named[named > 0]))

    figure = {"value": score(slice(None)), "of": len(truths)}
    if len(groups) == 1:
        return figure
    resamples = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups)))
    low, high = np.quantile([score(rows) for rows in resamples], (0.025, 0.975))
    return figure | {"low": float(low), "high": float(high)}
