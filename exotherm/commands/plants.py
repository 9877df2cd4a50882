"""Commands for choosing, writing and checking a plant."""

import re
from pathlib import Path

import click

from exotherm.cli import writing
from twin.errors import UserError, choose

_SETTINGS_HEAD = """\
# Settings for Exotherm's bundled reactor: A -> B, first order, in a jacketed stirred tank.
# Edit any number, or delete it to keep the bundled value. Then: exotherm check --config THIS_FILE
# For other reactions or equipment, start from a whole plant file: exotherm init FILE --from NAME
plant:
"""


@click.command()
def plants() -> None:
    """List the bundled plants."""
    from twin.config import documents
    from twin.config.plants import bundled_plants

    for name, path in bundled_plants().items():
        click.echo(f"{name:16}{documents.read(path).data['description']}")
    click.echo("\nRun one with --plant NAME. To write your own from one: exotherm init FILE --from NAME")


@click.command()
def scenarios() -> None:
    """List the bundled scenarios."""
    from twin.config import documents
    from twin.config.scenario import BUNDLED_SCENARIOS

    for path in (*sorted(BUNDLED_SCENARIOS.glob("*.yaml")), *sorted(BUNDLED_SCENARIOS.glob("*/*.yaml"))):
        needs = "" if path.parent == BUNDLED_SCENARIOS else f" (--plant {path.parent.name})"
        click.echo(f"{path.stem:24}{documents.read(path).data['description']}{needs}")
    click.echo(f"\nTo write your own, copy one from {BUNDLED_SCENARIOS}")


@click.command()
@click.argument("file", type=Path, default="plant.yaml")
@click.option("--from", "base", metavar="NAME", help="Write a whole plant file, as a copy of this bundled plant.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(file: Path, base: str | None, force: bool) -> None:
    """Write a file to edit for your own reactor. FILE is plant.yaml unless you name another.

    With --from it is a whole plant file, for --plant. Without, it has the bundled reactor's numbers, for --config.
    """
    from twin.config.plants import BUNDLED_PLANTS, DEFAULT_PLANT, bundled_plants

    bundled = bundled_plants()
    text = bundled[choose(DEFAULT_PLANT if base is None else base, bundled, "plant")].read_text(encoding="utf-8")
    if base:
        schema = (BUNDLED_PLANTS / "schema.json").resolve().as_uri()
        text = f"# yaml-language-server: $schema={schema}\n# After an edit: exotherm check THIS_FILE\n{text}"
    else:
        text = _SETTINGS_HEAD + _bare_parameters(text)
    with writing(file):
        file = file / "plant.yaml" if file.is_dir() else file
        if file.exists() and not force:
            raise UserError(f"{file} already exists. Name another file, or replace it with --force.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {file}. Edit it, then run: exotherm check {'' if base else '--config '}{file}")


def _bare_parameters(plant_file: str) -> str:
    """Its parameters with their comments. Their keys name their units, so the numbers stand alone."""
    lines = []
    for line in plant_file.partition("\nparameters:\n")[2].partition("\n\n")[0].splitlines():
        setting, sign, comment = line.partition("#")
        bare = re.sub(r": (?:{value: )?([^\s,]+).*", r": \1", setting).rstrip()
        lines.append(f"{bare:40}{sign}{comment}".rstrip() + "\n")
    return "".join(lines)


@click.command()
@click.argument("file", required=False)
@click.option("--plant", metavar="NAME|FILE", help="A bundled plant or your own plant file; the same as FILE.")
@click.option("--config", type=Path, metavar="FILE", help="A settings file, such as `exotherm init` writes.")
def check(file: str | None, plant: str | None, config: Path | None) -> None:
    """Check a plant, and report its steady states, stability, runaway and all that was derived for it.

    Exits with 1 if the closed loop is unstable, or if a batch trips with no fault.
    """
    from threadpoolctl import threadpool_limits

    from exotherm.offline.plant_report import PlantReport
    from twin.config.settings import load_settings

    if file and plant:
        raise UserError("name the plant once: as FILE or with --plant.")
    with threadpool_limits(1):  # the matrices are small
        report = PlantReport(load_settings(config, plant=file or plant).plant)
        for line in report.lines():
            click.echo(line)
        if not report.holds:
            raise SystemExit(1)
