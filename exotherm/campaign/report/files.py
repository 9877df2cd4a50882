"""Writes runs.csv, summary.json and report.html."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from exotherm.campaign.evaluation import Evaluation
from exotherm.campaign.mismatch import WORDS
from exotherm.campaign.report import plots
from exotherm.campaign.statistics import Figure
from exotherm.export import inert
from exotherm.pages import render
from twin.description.plant import Plant

RUNS, SUMMARY, PAGE = "runs.csv", "summary.json", "report.html"

_POLICIES = {
    "none": "Leaves the plant to its PLC and its interlock.",
    "max-cool": "Lowers the temperature setpoint as far as it may, at the fault detector's first alarm.",
    "park": "Cuts the feed and cools the plant, at the fault detector's first alarm.",
    "rule-table": "Makes one fixed move for each diagnosis and severity.",
    "planner": "The supervisor, which tests setpoints in simulation and sees only measurements.",
    "told": "The same supervisor, given the true description of the plant. It is a yardstick.",
    "oracle": "The same planner, told the true state and each fault from its onset. It is a yardstick.",
    "model-ungated": "A language model's setpoints, written with no gate.",
    "model-first": "A language model's first proposal, if it passes the gate.",
    "model-retry": "A language model that may try again when the gate refuses its proposal.",
    "model-planner": "A language model beside the planner.",
}
_YARDSTICKS = ("told", "oracle")


def write_files(evaluation: Evaluation, folder: Path, plant: Plant) -> None:
    pa.csv.write_csv(inert(pa.Table.from_pylist(evaluation.rows)), folder / RUNS)
    (folder / SUMMARY).write_text(json.dumps(evaluation.summary, indent=1) + "\n", encoding="utf-8")
    policies = evaluation.summary["policies"]
    page = render(
        __package__,
        {"figure": in_words},
        **evaluation.summary,
        mismatch_words=WORDS,
        meanings={name: _POLICIES.get(name.partition("+")[0], "Your own policy.") for name in policies},
        best=best_policy(policies),
        production_plot=plots.production(evaluation.summary),
        trace_plot=plots.traces(evaluation.traces, plant),
    )
    (folder / PAGE).write_text(page, encoding="utf-8")


def best_policy(policies: dict[str, Any]) -> str:
    """Fewest trips first, and then most production, among those that a real plant could have."""

    def rank(name: str) -> tuple[int, float]:
        return policies[name]["trips"], -round(policies[name]["production"]["value"] or 0.0, 3)

    if len(names := [name for name in policies if name not in _YARDSTICKS]) < 2:
        return ""
    best = [name for name in names if rank(name) == min(map(rank, names))]
    scores = policies[best[0]]
    made = "" if scores["production"]["value"] is None else f", and production {scores['production']['value']:.3f}"
    record = f"{scores['trips']} of {scores['runs']} runs tripped{made}"
    return f"{' and '.join(best)} did {'equally well' if best == names else 'best'}: {record}."


def in_words(figure: Figure, style: str = ".3f") -> str:
    if figure["value"] is None:
        return f"not scored: {figure['not_scored']}"
    interval = f" ({figure['low']:{style}} to {figure['high']:{style}})" if "low" in figure else ""
    return f"{figure['value']:{style}}{interval}"
