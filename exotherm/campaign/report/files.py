"""Writes runs.csv, summary.json and report.html."""

import json
from importlib.resources import files
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from jinja2 import Environment

from exotherm.campaign.evaluation import Evaluation
from exotherm.campaign.mismatch import WORDS
from exotherm.campaign.report import plots
from exotherm.campaign.statistics import Figure
from exotherm.export import inert
from twin.description.plant import Plant

RUNS, SUMMARY, PAGE = "runs.csv", "summary.json", "report.html"


def write_files(evaluation: Evaluation, folder: Path, plant: Plant) -> None:
    pa.csv.write_csv(inert(pa.Table.from_pylist(evaluation.rows)), folder / RUNS)
    (folder / SUMMARY).write_text(json.dumps(evaluation.summary, indent=1) + "\n", encoding="utf-8")
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = in_words
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        evaluation.summary,
        mismatch_words=WORDS,
        production_plot=plots.production(evaluation.summary),
        trace_plot=plots.traces(evaluation.traces, plant),
    )
    (folder / PAGE).write_text(page, encoding="utf-8")


def in_words(figure: Figure, style: str = ".3f") -> str:
    if figure["value"] is None:
        return f"not scored: {figure['not_scored']}"
    interval = f" ({figure['low']:{style}} to {figure['high']:{style}})" if "low" in figure else ""
    return f"{figure['value']:{style}}{interval}"
