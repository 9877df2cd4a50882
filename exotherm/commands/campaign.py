"""Commands that make many runs."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exotherm.campaign.models.consent import Consent, with_consent
from exotherm.cli import with_settings, writing
from twin.errors import UserError

if TYPE_CHECKING:
    from twin.config.scenario import Scenario
    from twin.config.settings import Settings
    from twin.description.plant import Plant

MAX_SEEDS = 10_000
_CALIBRATION_RUNS = 100


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME|FILE|FOLDER]...")
@click.option("--seeds", default="0-9", show_default=True, metavar="LIST", help="Such as 100-109, or 1,5,7-9.")
@click.option(
    "--policy", "given", multiple=True, metavar="NAME", help="Repeat it for several.  [default: all built in]"
)
@click.option(
    "--out", type=Path, default="runs/evaluation", show_default=True, metavar="DIR", help="Where the files go."
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler to do the work.  [default: this machine's cores]"
)
@click.option(
    "--resume",
    is_flag=True,
    help="Keep your policy's runs from an interrupted campaign, if nothing it reads has changed.",
)
@click.option("--mismatch", is_flag=True, help="Run on plants that differ from their description, against told.")
@click.option("--cases", type=Path, metavar="FILE", help="Your own cases for --mismatch.  [default: the bundled ones]")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="With --mismatch, run only N of its scenarios.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
@with_settings("plant", "supervisor_plant")
@with_consent
def evaluate(
    settings: "Settings",
    names: tuple[str, ...],
    seeds: str,
    given: tuple[str, ...],
    out: Path,
    scheduler: str | None,
    resume: bool,
    mismatch: bool,
    cases: Path | None,
    sample: int | None,
    as_json: bool,
    consent: Consent,
) -> None:
    """Score policies on the bundled benchmark, or on your scenarios.

    Policies: none, max-cool, park, rule-table, planner, oracle, told, or your own as module:Class.
    A language model: model-ungated, model-first, model-retry, model-planner, model-diagnoser or model-diagnoser-raw,
    each with an optional +model=ID and +prompt=FILE.
    Writes runs.csv, summary.json and report.html. Runs of the built-in policies are kept and used again.
    """
    from exotherm.campaign.workers import interrupt_deferred

    # A library that is interrupted while it loads reports a broken installation.
    with interrupt_deferred():
        from exotherm.offline.policies import POLICIES, TOLD, policy_name

    # In `--policy planner oracle`, the second is a policy too.
    trailing = [name for name in names if given and _is_policy(name, (*POLICIES, TOLD))]
    words = [word.strip() for text in (*given, *trailing) for word in text.split(",") if word.strip()]
    if (cases or sample) and not mismatch:
        raise UserError("--cases and --sample belong to --mismatch. Add it.")
    usual = ("none", "planner", TOLD) if mismatch else POLICIES
    policies, seed_list = list(dict.fromkeys(map(policy_name, words or usual))), _seeds(seeds)
    if mismatch and any(policy.startswith("model-") and ":" not in policy for policy in policies):
        raise UserError("--mismatch runs no language model. Evaluate one on scenarios that have `truth:` or `link:`.")
    conditions = _conditions([name for name in names if name not in trailing], settings.plant)

    with interrupt_deferred():
        from exotherm.campaign import evaluation
        from exotherm.campaign import mismatch as mismatched
        from exotherm.campaign.models.running import Models
        from exotherm.campaign.report import files
        from exotherm.campaign.tasks import campaign_cache

    with _interruptible(policies), campaign_cache(out / "cache", resume):
        with _progress("Evaluating") as on_progress:
            plant, believed = settings.plant, settings.supervisor_plant
            work = seed_list, policies, out / "cache", scheduler, on_progress
            if mismatch:
                known, faults = mismatched.load_cases(plant, cases), conditions or mismatched.severe_conditions(plant)
                result = mismatched.evaluate(plant, known, faults, *work, believed, sample)
            else:
                models = Models(settings.model, out / "responses", consent)
                result = evaluation.evaluate(plant, conditions or evaluation.benchmark(plant), *work, models, believed)
        with interrupt_deferred(), writing(out):
            files.write_files(result, out, settings.plant)
    if as_json:
        click.echo(json.dumps(result.summary))
        return
    for line in _in_brief(result.summary, files.in_words, mismatched.WORDS):
        click.echo(line)
    click.echo(f"\nWrote {files.RUNS}, {files.SUMMARY} and {files.PAGE} to {out}")


@contextmanager
def _interruptible(policies: list[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        flag = ", with --resume," if any(":" in policy for policy in policies) else ""
        click.echo(f"Interrupted. The same command{flag} goes on from here.", err=True)
        raise SystemExit(130) from None


def _is_policy(word: str, built_in: tuple[str, ...]) -> bool:
    return word.lower() in built_in or (bool(re.fullmatch(r".+:\w+|model-.+", word)) and not Path(word).exists())


def _seeds(text: str) -> list[int]:
    from twin.config.settings import MAX_SEED

    seeds: list[int] = []
    for part in text.replace("–", "-").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,10})\s*(?:-\s*([0-9]{1,10})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last <= MAX_SEED:
            raise UserError(
                f"--seeds: cannot read {part[:40]!r}. Write seeds from 0 to {MAX_SEED}, as in 0-9 or 1,5,7-9."
            )
        if len(seeds) + last - first >= MAX_SEEDS:
            raise UserError(f"--seeds: more than the limit of {MAX_SEEDS} seeds.")
        seeds += range(first, last + 1)
    return list(dict.fromkeys(seeds))


def _conditions(names: list[str], plant: "Plant") -> dict[str, "Scenario"]:
    from twin.config.scenario import load_offline_scenario, scenario_path

    paths: list[Path] = []
    for name in names:
        if not Path(name).is_dir():
            paths.append(scenario_path(name, plant.name))
        elif found := sorted(
            path for path in Path(name).iterdir() if path.suffix.lower() in (".yaml", ".yml", ".json")
        ):
            paths += found
        else:
            raise UserError(f"{name} holds no .yaml or .json scenario.")
    paths = list(dict.fromkeys(paths))
    stems = [path.stem for path in paths]
    return {
        path.stem if stems.count(path.stem) == 1 else str(path): load_offline_scenario(str(path), plant.table)
        for path in paths
    }


def _in_brief(summary: dict[str, Any], in_words: Callable[..., str], mismatch_words: dict[str, str]) -> Iterator[str]:
    width = max(len(name) for name in ("Policy", *summary["policies"])) + 2
    yield f"{'Policy':{width}}{'Trips':12}{'Production':26}Regret"
    for name, scores in summary["policies"].items():
        trips = f"{scores['trips']} of {scores['runs']}"
        yield f"{name:{width}}{trips:12}{in_words(scores['production']):24}  {in_words(scores['regret'])}"
    for name, used in summary["models"].items():
        score = f", diagnosis macro-F1 {in_words(used['macro_f1'])}" if "macro_f1" in used else ""
        yield f"{name}: {used['calls']} calls for ${used['cost_usd']:.2f}, {used['failures']} failures{score}"
    if why := summary["gate"].get("not_scored"):
        yield f"\nDetection, diagnosis and the gate are not scored: {why}."
        return
    yield ""
    for name, figure in summary.get("mismatch", {}).items():
        counted = name.count("trips") and "count" in figure
        yield f"{mismatch_words[name]}: " + (
            f"{figure['count']} of {figure['of']}" if counted else in_words(figure, ".1%")
        )
    if "mismatch" not in summary:
        yield f"False alarms: {in_words(summary['detection']['false_alarms'], '.2%')}"
    yield f"Gate, unsafe passed: {in_words(summary['gate']['misses'], '.1%')}"
    yield f"Gate, safe blocked: {in_words(summary['gate']['over_blocks'], '.1%')}"
    for method, score in summary["diagnosis"].get("macro_f1", {}).items():
        # The report says why a classifier has no score, which on a user's own plant is so for all of them.
        if score["value"] is not None or method == "estimator":
            yield f"Diagnosis macro-F1, {method}: {in_words(score)}"


@click.command()
@with_settings("plant")
def calibrate(settings: "Settings") -> None:
    """Fit the fault detector to your plant on 100 healthy runs. Without this, it fits itself on 12."""
    from supervisor.perception.detector import Detector, user_fits

    with _progress("Running fault-free plants") as on_progress:
        detector = Detector.rehearse(settings.plant, _CALIBRATION_RUNS, on_progress)
    with writing(user_fits()):
        click.echo(f"Wrote {detector.save(user_fits())}")


@contextmanager
def _progress(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    task = bar.add_task(title, total=None)

    def show(done: int, total: int) -> None:
        """The bar ends with each stage, as a question may follow."""
        bar.update(task, completed=done, total=total)
        bar.start()
        if done == total:
            bar.stop()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
