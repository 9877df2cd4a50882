"""Scores for detection and diagnosis, and the learned classifiers that the diagnosis is compared with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from exotherm.campaign.statistics import confusion, macro_f1, share, unscored
from exotherm.campaign.tasks import Result

Watched = Mapping[tuple[str, int], Result]


def detection(faulted: Watched, twins: Watched, fault_free: Sequence[Result]) -> dict[str, Any]:
    """A fault is detected by the first alarm after its onset at which the fault-free run has none."""
    delays: dict[str, list[float | None]] = {}
    for (condition, seed), watched in faulted.items():
        if watched["onset_s"] is not None and watched["onset_s"] < watched["seconds"]:
            also_in_twin = set(twins[condition, seed]["alarms"])
            times = (time_s - watched["onset_s"] for time_s in watched["alarms"] if time_s not in also_in_twin)
            delays.setdefault(condition, []).append(next((delay for delay in times if delay > 0), None))
    by_condition = {}
    for condition, outcomes in delays.items():
        found = [delay for delay in outcomes if delay is not None]
        by_condition[condition] = {
            "detected": share(len(found), len(outcomes), "no runs"),
            "median_delay_s": float(np.median(found)) if found else None,
            "worst_delay_s": max(found, default=None),
        }
    alarms, samples = (sum(len(run["alarms"]) for run in fault_free), sum(run["seconds"] for run in fault_free))
    return {"false_alarms": share(alarms, samples, "no fault-free run"), "conditions": by_condition}


def diagnosis(watched: Watched, training: Sequence[Result]) -> dict[str, Any]:
    windows = [(condition, seed, window) for (condition, seed), run in watched.items() for window in run["windows"]]
    if not windows:
        return {"macro_f1": {"estimator": unscored("no run lasts a minute past its onset")}, "confusion": {}}
    truths, seeds = [window["truth"] for *_, window in windows], [seed for _, seed, _ in windows]
    guesses = [window["diagnosis"] for *_, window in windows]
    scores = {"estimator": macro_f1(truths, guesses, seeds)}
    examples = [window for run in training for window in run["windows"]]
    learnable = examples and set(truths) <= {window["truth"] for window in examples}
    for name, classifier in _classifiers().items():
        for suffix, kinds in (("", ("raw",)), (" with residuals", ("raw", "residual"))):
            if not learnable:
                scores[name + suffix] = unscored("it learns only the bundled faults, from development seeds not in use")
                continue
            classifier.fit(_matrix(examples, kinds), [window["truth"] for window in examples])
            predicted = classifier.predict(_matrix([window for *_, window in windows], kinds)).tolist()
            scores[name + suffix] = macro_f1(truths, predicted, seeds)
    severities = [next((word for word in ("mild", "severe") if name.endswith(word)), "other") for name, *_ in windows]
    matrices = {}
    for severity in dict.fromkeys(severities):
        rows = [row for row, found in enumerate(severities) if found == severity]
        matrices[severity] = confusion([truths[row] for row in rows], [guesses[row] for row in rows])
    return {"macro_f1": scores, "confusion": matrices}


def _classifiers() -> dict[str, Any]:
    return {
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(C=10, max_iter=2000)),
        "random forest": RandomForestClassifier(300, random_state=0, n_jobs=-1),
    }


def _matrix(windows: Sequence[Result], kinds: tuple[str, ...]) -> Any:
    return np.array([[value for kind in kinds for value in window[kind]] for window in windows])
