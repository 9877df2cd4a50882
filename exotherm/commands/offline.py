"""Commands that need no running plant."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, redirect_stdout
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from exotherm.campaign.models.consent import Consent, with_consent
from exotherm.campaign.models.variants import DIAGNOSERS, variant_of
from exotherm.cli import with_settings, writing
from twin.errors import UserError
from twin.tags.declarations import SupervisorMode, User

if TYPE_CHECKING:
    from exotherm.campaign.models.proposer import ModelProposer
    from exotherm.offline.runner import Run
    from twin.config.settings import Settings

_MOST_EVENTS = 40


@click.command()
@click.argument("name", metavar="NAME|FILE")
@click.option("--policy", default="none", show_default=True, metavar="NAME", help="Any policy of `evaluate`.")
@click.option("--out", type=Path, metavar="DIR", help="Where the files go.  [default: a new folder in runs/]")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as one JSON object.")
@with_settings("seed", "plant", "supervisor_plant")
@with_consent
def run(settings: "Settings", name: str, policy: str, out: Path | None, as_json: bool, consent: Consent) -> None:
    """Run a scenario offline, as fast as possible.

    Writes trajectory.parquet, manifest.json and plot.png. A trip is a result, so the exit code is still 0.
    """
    from twin.config.scenario import load_offline_scenario

    scenario = load_offline_scenario(name, settings.plant.table).with_seed(settings.seed)
    if (variant := variant_of(policy)) and variant.kind in DIAGNOSERS:
        raise UserError(f"{variant.kind} names faults and moves no setpoint. Score it with `exotherm evaluate`.")
    if variant and consent.offline and not out:
        raise UserError("--offline needs the --out of the run or the evaluation that kept the model's responses.")

    from exotherm.offline import outputs, policies, runner
    from twin.simulation.simulation import Simulation

    # Whatever a user's policy prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout), ExitStack() as spending:
        simulation = Simulation(settings.plant, scenario, SupervisorMode.AUTO)
        folder, model = out or _unused(Path("runs", f"{Path(name).stem}-seed{scenario.seed}")), None
        if variant:
            from exotherm.campaign.models.running import Models

            models = Models(settings.model, folder / "responses", consent)
            model = spending.enter_context(models.for_one_run(variant, settings.believed_plant))
        chosen = policies.make_policy(policy, simulation, model=model, believed=settings.supervisor_plant)
        proposer = spending.enter_context(closing(cast("ModelProposer", chosen))) if model else None
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        result = runner.run(simulation, chosen)
    with writing(folder):
        outputs.write_outputs(result, folder, name, policy)
    summary, used = result.summary(), {"model": proposer.tally()} if proposer else {}
    if as_json:
        identity = {"scenario": name, "seed": scenario.seed, "policy": policy}
        click.echo(json.dumps(identity | summary | used | {"decisions": len(result.decisions), "out": str(folder)}))
        return
    click.echo(f"{name}: {scenario.duration_min:g} min, seed {scenario.seed}, policy {policy}")
    _tell_events(result)
    sheet, read = settings.plant.flowsheet, simulation.read
    shown, made = sheet.thermometer or sheet.calculations["Truth.Peak"], sheet.calculations["Truth.Produced"]
    click.echo(
        f"{'Tripped' if summary['tripped'] else 'No trip'}. "
        f"Peak {shown.measure.from_si(float(read('Truth.Peak'))):.2f} {shown.unit}. "
        f"Produced {_amount(read(made.name))} {made.unit} of {sheet.product_name}."
    )
    for total in sheet.calculations.values():
        if total.reported_as:
            click.echo(f"{total.description}: {_amount(read(total.name))} {total.unit}.")
    if used:
        click.echo("The model: {calls} calls for ${cost_usd:.2f}, {failures} failures.".format_map(used["model"]))
    click.echo(f"Wrote {outputs.TRAJECTORY}, {outputs.MANIFEST} and {outputs.PLOT} to {folder}")


def _amount(value: object) -> str:
    return f"{value:.1f}" if abs(cast(float, value)) >= 10 else f"{value:.3g}"


def _unused(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}-{number}") if number > 1 else folder for number in count(1))
    return next(candidate for candidate in numbered if not candidate.exists())


def _tell_events(result: "Run") -> None:
    simulation = result.simulation
    events = [event for event in _events(result) if event[0] <= simulation.time_s]
    events.sort(key=lambda event: event[0])
    lines = [f"{time_s:9.1f} s  {text}" for time_s, text in events]
    if len(lines) > _MOST_EVENTS:
        lines[_MOST_EVENTS - 10 : -10] = [f"{'...':>11}  {len(lines) - _MOST_EVENTS} more, all in the manifest"]
    if simulation.state.tripped:
        lines.append(f"{simulation.state.trip_time_s:9.1f} s  TRIP: {simulation.read('SIS.FirstOut')}")
    for line in lines:
        click.echo(line)


def _events(result: "Run") -> Iterator[tuple[float, str]]:
    for entry in result.simulation.faults():
        yield entry.fault.at_min * 60, f"fault: {entry.fault}"
        if entry.fault.until_min is not None:
            yield entry.fault.until_min * 60, f"fault ends: {entry.fault}"
    for time_s, decision in result.decisions:
        setpoints = ", ".join(f"{tag} = {value:.4g}" for tag, value in decision.setpoints.items())
        yield time_s, "policy: " + ". ".join(filter(None, (setpoints, decision.reason)))
    for write in result.writes:
        if write.refusal or write.user != User.SUPERVISOR:
            refused = f" refused. {write.refusal}" if write.refusal else ""
            what = f"({write.new})" if isinstance(write.new, str) else f" = {write.new:g}"
            yield write.time_s, f"{write.user}: {write.tag}{what}{refused}"
