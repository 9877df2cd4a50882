"""The command that fits a plant to its logs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import with_settings, writing
from twin.errors import UserError

if TYPE_CHECKING:
    from exotherm.fitting.result import Fit
    from twin.config.settings import Settings

PLANT, REPORT, RECEIPT = "plant.yaml", "report.html", ".fit.sha256"


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=Path)
@with_settings("plant")
@click.option("--map", "map_file", type=Path, metavar="FILE", help="Says which column is which tag, and in what unit.")
@click.option(
    "--check", "checks", multiple=True, type=Path, metavar="LOG", help="A log to test the fit on. Repeatable."
)
@click.option("--out", required=True, type=Path, metavar="DIR", help=f"Where {PLANT} and {REPORT} go.")
@click.option(
    "--force", is_flag=True, help="Replace files in DIR that an earlier fit did not write, or that you edited."
)
@click.option("--json", "as_json", is_flag=True, help="Print the errors and estimates as JSON.")
def fit(
    settings: "Settings",
    logs: tuple[Path, ...],
    map_file: Path | None,
    checks: tuple[Path, ...],
    out: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Estimate a plant's uncertain parameters, lags, valve curves and noise from its logs."""
    from rich.console import Console
    from rich.text import Text
    from threadpoolctl import threadpool_limits

    from exotherm.fitting import fit as fitting
    from exotherm.fitting.plant_file import write_plant
    from exotherm.fitting.report import page
    from exotherm.logs.reading import read_logs

    plant, console = settings.plant, Console(stderr=True)
    if both := {path.resolve() for path in logs} & {path.resolve() for path in checks}:
        raise UserError(f"{min(both).name} is both fitted and checked. A check needs a log that the fit has not seen.")
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        if not force:
            _protect(out, [Path(document.source) for document in plant.source.documents])
    fitted = read_logs(logs, plant, map_file, out)
    checked = read_logs(checks, plant, map_file, out) if checks else []
    for line in (line for log in (*fitted, *checked) for line in log.account):
        click.echo(line, err=True)
    with threadpool_limits(1), console.status("") as status:  # the matrices are small

        def say(words: str) -> None:
            status.update(Text(words)) if console.is_terminal else click.echo(words, err=True)

        result = fitting.fit(plant, fitted, checked, say)
        say("Writing the report")
        with writing(out):
            try:
                write_plant(result, out / PLANT)
            except UserError as error:
                result.warnings.append(f"The fitted plant does not load as it is: {error}")
            (out / REPORT).write_text(page(result), encoding="utf-8")
            (out / RECEIPT).write_text("\n".join(_digest(out / name) for name in (PLANT, REPORT)))
    for warning in result.warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(json.dumps(result.summary(), indent=1) if as_json else _in_words(result, out))


def _digest(path: Path) -> str:
    import hashlib

    return hashlib.sha256(path.read_bytes()).hexdigest()


def _protect(out: Path, sources: list[Path]) -> None:
    """Only an earlier fit's files are replaced, and only as it left them."""
    ours = (out / RECEIPT).read_text(errors="replace").split() if (out / RECEIPT).is_file() else []
    for path in (path for path in (out / PLANT, out / REPORT) if path.exists()):
        if any(path.samefile(source) for source in sources):
            raise UserError(
                f"{path} is the plant that is being fitted. Give another --out, or replace it with --force."
            )
        if _digest(path) not in ours:
            raise UserError(f"{path} is not as a fit left it. Give another --out, or replace it with --force.")


def _in_words(result: "Fit", out: Path) -> str:
    width, tags = max((len(each.unknown.name) for each in result.estimates), default=0), result.plant.table.tags
    lines = [f"{'':{width}}  {'fitted':>10}  95 % interval"]
    for each in result.estimates:
        low, high = each.interval
        interval = f"{low:.4g} to {high:.4g} {each.unknown.unit}"
        lines.append(
            f"{each.unknown.name:{width}}  {each.value:10.4g}  {interval}{', not identified' * (not each.identified)}"
        )
    lines.append("\nRoot-mean-square errors:")
    for log in result.logs:
        errors = ", ".join(f"{tag} {trace.rmse:.3g} {tags[tag].unit}" for tag, trace in log.traces.items())
        lines.append(f"{log.name} ({'fitted' if log.was_fitted else 'checked'}): {errors}")
    lines.append(f"\nWrote {out / REPORT} and {out / PLANT}. Use the plant with --plant or --supervisor-plant.")
    return "\n".join(lines)
