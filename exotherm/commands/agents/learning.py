"""Commands for learning agents: train workers, compare them with PID, and let a language model drive."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import with_settings, writing
from twin.errors import UserError, choose

if TYPE_CHECKING:
    from twin.config.settings import Settings

_units = click.argument("units", nargs=-1, metavar="[TASK]...")
_EPISODES = 100


def _workers(settings: "Settings", names: tuple[str, ...]) -> list[str]:
    """The tasks that have a worker. The bundled reactor stands for the train that it heads."""
    from twin.config.plants import with_more

    plant = with_more(settings.plant, lambda each: each.tradeoff) or settings.plant
    if not (known := [name for name, task in plant.tasks.items() if task.worker_step_s]):
        raise UserError(f"{plant.name} has no worker. Give a task in its file a `worker_step`.")
    return list(dict.fromkeys(choose(name, known, "task") for name in names)) or known


@click.command()
@_units
@click.option("--steps", type=click.IntRange(1, 10**9), default=300_000, show_default=True, help="For each unit.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True, help="Seeds PPO and its episodes.")
@click.option("--out", type=Path, default="workers", show_default=True, metavar="DIR", help="Where the files go.")
@with_settings("plant")
def train(settings: "Settings", units: tuple[str, ...], steps: int, seed: int, out: Path) -> None:
    """Train a PPO worker for each unit, or for those named.

    Writes UNIT.json and a learning curve, and compares the worker with PID on seeds that it has not seen.
    """
    try:
        from exotherm.learning import training
    except ModuleNotFoundError as error:
        raise UserError(f"training needs {error.name}. In Exotherm's folder: pip install '.[train]'") from None
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from exotherm.learning.comparison import compare
    from exotherm.learning.curve import write_curve
    from supervisor.hierarchy.network import weights_path

    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    for unit in _workers(settings, units):
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            bar.add_task(unit, total=steps)

            def show(done: int, reward: float, unit: str = unit, bar: Progress = bar) -> None:
                bar.update(bar.task_ids[0], completed=min(done, steps), description=f"{unit}, reward {reward:.3f}")

            trained = training.train(unit, settings.plant, steps, seed, show)
        with writing(out):
            trained.network.save(weights_path(out, unit))
            result = compare(unit, settings.plant, out, range(_EPISODES))
            curve = write_curve(out, unit, trained.episodes, result["pid"]["reward"])
        _tell(result)
        click.echo(f"Wrote {weights_path(out, unit)} and {curve}")


@click.command()
@_units
@click.option("--weights", type=Path, metavar="DIR", help="What `exotherm train` wrote.  [default: the bundled ones]")
@click.option("--episodes", type=click.IntRange(2, 100_000), default=_EPISODES, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON list.")
@with_settings("plant")
def workers(settings: "Settings", units: tuple[str, ...], weights: Path | None, episodes: int, as_json: bool) -> None:
    """Compare trained workers with PID, on seeds that training never uses."""
    from exotherm.learning.comparison import compare
    from supervisor.hierarchy.network import BUNDLED_WORKERS

    folder = weights or BUNDLED_WORKERS
    results = (compare(unit, settings.plant, folder, range(episodes)) for unit in _workers(settings, units))
    if as_json:
        click.echo(json.dumps(list(results)))
        return
    for result in results:
        _tell(result)


def _tell(result: dict[str, Any]) -> None:
    (low, high), winner = result["interval"], result["winner"]
    verdict = {"worker": "the worker wins", "pid": "PID wins", "neither": "no clear winner"}[winner]
    click.echo(
        f"{result['unit']}, {result['episodes']} unseen episodes: {verdict}. Worker less PID in reward per step: "
        f"{result['difference']:+.3f} (95 %: {low:+.3f} to {high:+.3f})"
    )
    for name, label in (("pid", "PID"), ("worker", "worker")):
        score = result[name]
        errors = ", ".join(f"{loop} {error:.3g}" for loop, error in score["mean_absolute_error"].items())
        click.echo(f"  {label:8}reward {score['reward']:.3f}, trips {score['trips']}, mean error {errors}")


@click.command()
@click.argument("env_id")
@click.option("--attempts", type=click.IntRange(1), default=3, show_default=True, help="The most episodes.")
@click.option("--max-steps", type=click.IntRange(1), default=5000, show_default=True, help="In all attempts together.")
@click.option("--max-calls", type=click.IntRange(1), default=200, show_default=True, help="Calls to the model.")
@click.option("--max-usd", type=click.FloatRange(0), default=1.0, show_default=True, help="No call may pass it.")
@click.option("--options", default="", metavar="YAML", help="For gymnasium.make, as in '{actions: trims, step_s: 10}'.")
@click.option("--transcript", type=Path, metavar="FILE", help="JSON lines.  [default: a new file in runs/]")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as one JSON object.")
@with_settings("seed", "state_dir")
def drive(
    settings: "Settings",
    env_id: str,
    attempts: int,
    max_steps: int,
    max_calls: int,
    max_usd: float,
    options: str,
    transcript: Path | None,
    as_json: bool,
) -> None:
    """Let a language model run any registered Gymnasium environment, such as Exotherm/Reactor-v0 or CartPole-v1."""
    import asyncio
    from dataclasses import asdict
    from datetime import datetime

    from exotherm.learning.asking import configured_model
    from exotherm.learning.driving import TRANSCRIPT_VERSION, Driver, Limits, make_environment
    from supervisor.llm.messages import ModelFailed

    if not max_usd >= 0:
        raise UserError("--max-usd must be a number.")
    limits, failed = Limits(attempts, max_steps, max_calls, max_usd), False
    path = transcript or Path("runs", f"drive-{datetime.now():%Y%m%d-%H%M%S-%f}.jsonl")
    with make_environment(env_id, _keywords(options)) as env:
        model = configured_model(settings)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("a", encoding="utf-8")

        def witness(kind: str, **fields: Any) -> None:
            with writing(path):
                print(json.dumps({"kind": kind, **fields}, default=str), file=file, flush=True)
            if kind == "reset":
                click.echo(f"Attempt {len(driver.attempts)}, seed {fields['seed']}", err=True)

        with file:
            driver = Driver(env, model, limits, settings.seed or 0, witness)
            witness(
                "start", version=TRANSCRIPT_VERSION, environment=env_id, model=settings.model.name, **asdict(limits)
            )
            try:
                ending = asyncio.run(driver.drive())
            except ModelFailed as failure:
                ending, failed = f"the model failed ({failure})", True
            outcome = {"ending": ending, "calls": driver.calls, "cost_usd": driver.cost_usd, "summary": driver.summary}
            witness("end", **outcome, attempts=(tried := [asdict(attempt) for attempt in driver.attempts]))
    if as_json:
        click.echo(json.dumps(outcome | {"attempts": tried, "transcript": str(path)}))
    else:
        for number, attempt in enumerate(driver.attempts, 1):
            click.echo(f"Attempt {number}: reward {attempt.reward:.6g} in {attempt.steps} steps, {attempt.ending}")
        click.echo(f"Ended: {ending}. {driver.calls} calls, ${driver.cost_usd:.4f}. Transcript: {path}")
        if driver.summary:
            click.echo(driver.summary)
    if failed:
        raise SystemExit(1)


def _keywords(text: str) -> dict[str, Any]:
    import yaml

    try:
        given = yaml.safe_load(text) or {}
    except (yaml.YAMLError, RecursionError):
        given = None
    if not isinstance(given, dict) or not all(isinstance(key, str) and ":" not in key for key in given):
        raise UserError(
            "--options takes keys and values, with a space after each colon: '{actions: trims, step_s: 10}'."
        )
    return given
