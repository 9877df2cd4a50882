"""The command that gives the train a goal, live or offline."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import CONNECTION, user_option, with_settings, writing
from twin.errors import UserError
from twin.tags.declarations import SupervisorMode, User

if TYPE_CHECKING:
    from supervisor.hierarchy.goal import TrainGoal
    from supervisor.hierarchy.workers import Report
    from twin.config.settings import Settings

_SHORTEST_RUN_MIN = 10


@click.command()
@click.argument("words", nargs=-1, metavar="[GOAL IN WORDS]")
@click.option("--save-energy", "save_energy_percent", metavar="PERCENT", help="Less heat per mol of on-spec B.")
@click.option("--production", "production_percent", metavar="PERCENT", help="The least, of design.  [default: 99]")
@click.option("--purity", "purity_percent", metavar="PERCENT", help="The least.  [default: the specification]")
@click.option("--hours", metavar="N", help="How long the targets stand, in plant time.  [default: 24]")
@click.option(
    "--workers",
    type=click.Choice(("learned", "pid"), case_sensitive=False),
    help="Who follows the targets: trained policies over the PID loops, or those alone.  [default: pid]",
)
@click.option("--dry-run", is_flag=True, help="Find the targets, and propose nothing.")
@click.option("--cancel", is_flag=True, help="End the goal, and return to the operator's targets.")
@click.option("--offline", is_flag=True, help="Run a scenario with no server, and score it at steady state.")
@click.option("--weights", type=Path, metavar="DIR", help="Offline: your own workers, from `exotherm train`.")
@click.option("--out", type=Path, metavar="DIR", help="Offline: write the trajectory, manifest and plot there.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@with_settings("plant", "scenario", "seed", *CONNECTION)
@user_option("operator")
def coordinate(
    settings: "Settings",
    user: User,
    words: tuple[str, ...],
    workers: str | None,
    dry_run: bool,
    cancel: bool,
    offline: bool,
    weights: Path | None,
    out: Path | None,
    as_json: bool,
    **flags: str | None,
) -> None:
    """Give the train a goal, as flags or, with a language model, in words. With no goal, show the workers' reports.

    \b
    exotherm coordinate --save-energy 10 --offline
    exotherm coordinate use 10 % less energy and hold production
    """
    goal, said = _goal(flags), " ".join(words).encode(errors="replace").decode().strip()
    if goal and said:
        raise UserError("give the goal either in words or as flags.")
    if cancel and (goal or said or offline or dry_run):
        raise UserError("--cancel goes by itself.")
    if offline:
        if dry_run or not (goal or said):
            raise UserError("--offline runs a goal, such as --save-energy 10, and takes no --dry-run.")
        result = _offline(settings, goal or said, workers or ("learned" if weights else "pid"), weights, out)
    elif weights or out:
        raise UserError("--weights and --out go with --offline. Live, put weights in STATE_DIR/supervisor/workers.")
    else:
        asked = {"goal": goal and goal.model_dump(), "words": said, "workers": workers or "pid"}
        result = _live(settings, user, asked | {"dry_run": dry_run, "cancel": cancel})
    click.echo(json.dumps(result) if as_json else "\n".join(_lines(result)))
    if not result.get("passed", True):
        raise SystemExit(1)


def _goal(flags: dict[str, str | None]) -> "TrainGoal | None":
    from pydantic import ValidationError

    from supervisor.hierarchy.goal import TrainGoal

    given = {name: text.strip().removesuffix("%").strip() for name, text in flags.items() if text is not None}
    try:
        return TrainGoal.model_validate(given, strict=False) if given else None
    except ValidationError as failure:
        error = failure.errors()[0]
        flag = str(error["loc"][0]).removesuffix("_percent").replace("_", "-")
        problem = error["msg"].replace("Input should", "should").partition(", unable")[0]
        raise UserError(f"--{flag}: {problem}, not {str(error['input'])[:60]!r}.") from None


def _live(settings: "Settings", user: User, asked: dict[str, Any]) -> dict[str, Any]:
    import asyncio

    from twin.client import PlantClient

    async def ask() -> str:
        async with PlantClient(settings, user) as plant:
            return await plant.request("coordinate", json.dumps(asked, ensure_ascii=False))

    return dict(json.loads(asyncio.run(ask())))


def _offline(
    settings: "Settings", goal: "TrainGoal | str", workers: str, weights: Path | None, out: Path | None
) -> dict[str, Any]:
    from exotherm.learning.asking import GoalInterpreter
    from exotherm.offline import outputs, runner
    from exotherm.offline.coordinated import Coordinated, score
    from supervisor.hierarchy.network import BUNDLED_WORKERS
    from twin.config.plants import with_more
    from twin.config.scenario import load_offline_scenario
    from twin.simulation.simulation import Simulation

    if (plant := with_more(settings.plant, lambda each: each.tradeoff)) is None:
        raise UserError(f"{settings.plant.name} has nothing to coordinate: its file has no `coordination`.")
    name = settings.scenario or "train-steady"
    scenario = load_offline_scenario(name, plant.table).with_seed(settings.seed)
    if scenario.duration_min < _SHORTEST_RUN_MIN:
        raise UserError(f"{name} is too short to score. Give it at least {_SHORTEST_RUN_MIN} min; hours are better.")
    if weights and not any(weights.glob("*.json")):
        raise UserError(f"{weights} holds no weight files. Make them with: exotherm train --out {weights}")
    interpreter = GoalInterpreter(settings, goal) if isinstance(goal, str) else None

    def stated(reports: "dict[str, Report]") -> "TrainGoal":
        return interpreter.understand(reports) if interpreter else goal  # type: ignore[return-value]

    if out:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
    policy = Coordinated(plant, stated, [*filter(None, [weights]), BUNDLED_WORKERS] if workers == "learned" else [])
    click.echo(f"Running {scenario.duration_min:g} min of {name} under the supervisor ...", err=True)
    run = runner.run(Simulation(plant, scenario, SupervisorMode.AUTO), policy)
    if policy.found is None:
        raise UserError(f"In {name} the plant tripped before the goal was given.")
    result = policy.found.as_json() | {"scenario": name, "seed": scenario.seed, "workers": workers}
    result |= {"score": score(run, runner.run(Simulation(plant, scenario), None)), "notes": policy.troubles}
    if out:
        with writing(out):
            outputs.write_outputs(run, out, name, f"coordinator over {workers} workers")
    return result | (interpreter.explain(result) if interpreter else {})


def _lines(result: dict[str, Any]) -> list[str]:
    from supervisor.assistant.catalogue import spelt_out

    if "reports" in result:
        return [
            f"{report['unit']:11}{spelt_out(report['targets'])}; {'settled' if report['settled'] else 'not settled'}"
            f"{''.join(f'; {loop} is not in AUTO' for loop in report['manual'])}; in charge: {report['in_charge']}"
            for report in result["reports"]
        ]
    from supervisor.hierarchy.goal import TrainGoal

    lines = [f"Goal: {TrainGoal(**result['goal'])}.", result["account"], f"Targets: {spelt_out(result['targets'])}"]
    lines.append(f"The gate {'passed' if result['passed'] else 'refused'} them: {result['verdict']}.")
    if "result" in result and result["passed"]:
        lines.append(f"They are {result['result']}" + (f": exotherm approve {result['id']}" if "id" in result else "."))
    if scored := result.get("score"):
        lines.append(f"{result['scenario']}, seed {result['seed']}, its last {scored['scored_min']:g} min:")
        if scored["saving_percent"] is None:
            lines.append("  No on-spec product to compare, in this run or at the design setpoints.")
        else:
            lines += [
                f"  Heat        {scored['heat_kj_mol']:.1f} kJ/mol, against {scored['design_heat_kj_mol']:.1f} "
                f"at the design setpoints: {scored['saving_percent']:.1f} % saved",
                f"  Production  {scored['production_mol_min']:.2f} mol/min: "
                f"{scored['production_percent']:.1f} % of design",
            ]
        lines.append(
            f"  Purity      {scored['mean_purity_percent']:.2f} %, and at least {scored['least_purity_percent']:.2f} % "
            f"in the whole run. {'TRIPPED' if scored['tripped'] else 'No trip'}."
        )
    return [*lines, *result["notes"], *(["", result["explanation"]] if "explanation" in result else [])]
