"""Commands that put the supervisor on a real plant's data: a log, or a live server."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import CONNECTION, with_settings, writing

if TYPE_CHECKING:
    from twin.config.settings import Settings


@click.command()
@click.argument("logs", metavar="LOG...", type=Path, nargs=-1, required=True)
@click.option("--map", "map_file", type=Path, metavar="FILE", help="Which column is which tag, if the names differ.")
@click.option("--out", type=Path, metavar="DIR", help="Where the plot goes.  [default: runs/replay-LOG]")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@with_settings("plant")
def replay(
    settings: "Settings", logs: tuple[Path, ...], map_file: Path | None, out: Path | None, as_json: bool
) -> None:
    """Run the supervisor over a log, and tell what it would have noticed and advised.

    LOG is a CSV, Parquet or Excel file, or several that make up one run.
    """
    import json
    import sys

    from exotherm.logs.reading import read_logs
    from exotherm.replay.plot import plot
    from exotherm.replay.report import as_data, as_lines
    from exotherm.replay.runner import Replay
    from twin.errors import UserError

    log, *others = read_logs(logs, settings.plant, map_file)
    if others:
        names = ", ".join(each.name for each in (log, *others))
        raise UserError(f"these are {len(others) + 1} separate runs: {names}. Replay one at a time.")
    result, folder = Replay(settings.plant, log), out or Path("runs", f"replay-{Path(log.name).stem}")
    for line in (*log.account, *result.account):
        click.echo(line, err=as_json)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with click.progressbar(
        result.seconds, label="Replaying", file=sys.stderr, hidden=not sys.stderr.isatty(), update_min_steps=100
    ) as seconds:
        for times_s in seconds:
            result.take(times_s)
    data, picture = json.dumps(as_data(result) | {"plot": str(folder / "replay.png")}), plot(result)
    with writing(folder):
        picture.savefig(folder / "replay.png")
        (folder / "replay.json").write_text(data, encoding="utf-8")
    click.echo(data if as_json else "\n".join([*as_lines(result), f"Wrote replay.png and replay.json to {folder}"]))


@click.command()
@click.argument("map_file", metavar="MAP", type=Path)
@click.option("--server", metavar="URL", help="The plant's server, in place of the map's.")
@click.option("--once", is_flag=True, help="Read each mapped value once, print it, and stop.")
@with_settings("plant", *CONNECTION, "http_port")
def shadow(settings: "Settings", map_file: Path, server: str | None, once: bool) -> None:
    """Follow a real plant's OPC UA server, and advise on it without ever writing to it.

    It starts a server of our own that shows the values that the file MAP names, with the supervisor and the console.
    """
    import asyncio

    from exotherm.launcher.serving import run_until_stopped
    from exotherm.launcher.up import up
    from exotherm.shadow.mapping import load_map
    from exotherm.shadow.process import read_once

    plan = load_map(map_file, settings.plant, server)
    for line in plan.account:
        click.echo(line)
    if not once:
        run_until_stopped(up(settings, fresh=False, supervised=True, shadow=plan))
        return
    observation = asyncio.run(read_once(plan, settings))
    for point, value, status in zip(plan.points, observation.values, observation.statuses, strict=True):
        tag = point.tag
        shown = "" if status.startswith("Bad") else tag.states[int(value)] if tag.states else f"{value:.6g} {tag.unit}"
        click.echo(f"{tag.name:20} {shown:20} {status}")
    if observation.doubts:
        raise click.ClickException(f"there would be no advice: {'; '.join(observation.doubts.values())}.")
