"""Commands that take history elsewhere: to a file, or to Grafana."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import CONNECTION, user_option, with_settings, writing
from twin.errors import UserError
from twin.tags.declarations import User

if TYPE_CHECKING:
    from twin.config.settings import Settings


@click.command()
@click.argument("names", nargs=-1, metavar="[TAG]...")
@click.option("--out", type=Path, default="history.csv", show_default=True, metavar="FILE", help=".csv or .parquet")
@click.option("--from", "since", default="1h", show_default=True, metavar="TIME", help="15m, 2h, 7d or an ISO time.")
@click.option("--to", "until", default="now", show_default=True, metavar="TIME", help="Not included.")
@click.option("--every", type=float, metavar="SECONDS", help="Evenly spaced rows.  [default: every recorded time]")
@click.option("--events", is_flag=True, help="Alarms, trips, writes and calls instead of values.")
@with_settings(*CONNECTION)
@user_option("viewer")
def export(
    settings: "Settings",
    user: User,
    names: tuple[str, ...],
    out: Path,
    since: str,
    until: str,
    every: float | None,
    events: bool,
) -> None:
    """Save a running plant's history as CSV or Parquet.

    A TAG is a tag, a module such as SIS, or a pattern such as *.PV; with none, all that the user may read.
    The true state needs --user instructor. A Bad value is an empty cell.
    """
    import asyncio

    from exotherm import export as exporting
    from exotherm.selection import choose_tags, period
    from twin.client import PlantClient
    from twin.tags.history import SAMPLED

    period(since, until, datetime.now(UTC))  # a mistake is reported whether or not a plant runs
    exporting.check_format(out)
    if every is not None and not 0.1 <= every <= 86_400:
        raise UserError("--every must be from 0.1 to 86400 seconds.")
    if events and (names or every):
        raise UserError("--events takes no tags and no --every.")

    async def save() -> tuple[int, str]:
        async with PlantClient(settings, user) as plant:
            start, end = period(since, until, await plant.now())
            span = " to ".join(f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (start, end))
            if events:
                return await exporting.write(out, exporting.event_tables(plant, start, end)), span
            tags = choose_tags(plant, names) or [tag for tag in plant.readable() if tag.name not in SAMPLED]
            every_us = round(every * 1e6) if every else None
            return await exporting.write(out, exporting.value_tables(plant, tags, start, end, every_us)), span

    rows, span = asyncio.run(save())
    if not rows:
        when = f" at any of the times, {every:g} s apart," if every else ""
        advice = "an earlier --from" + " or a shorter --every" * bool(every)
        raise UserError(f"Nothing was recorded{when} from {span} UTC, so no file was written. Try {advice}.")
    click.echo(f"Wrote {rows:,} rows, {span} UTC, to {out}")


@click.group()
def grafana() -> None:
    """Dashboards for a Grafana of your own."""


@grafana.command()
@click.option("--url", required=True, metavar="URL", help="Grafana's address, such as http://localhost:3000.")
@click.option("--datasource", metavar="NAME", help="An InfluxQL data source that Grafana already has.")
@with_settings("plant")
def push(settings: "Settings", url: str, datasource: str | None) -> None:
    """Install or update the dashboards, in a folder named Exotherm.

    GRAFANA_TOKEN holds a service account's token, or USER:PASSWORD. Without --datasource, one is added from the
    history.influx settings.
    """
    from exotherm.dashboards import push as pushing
    from twin.config.settings import dotenv

    token = (dotenv() | dict(os.environ)).get(pushing.TOKEN_VARIABLE, "").strip()
    for line in pushing.push(url, token, datasource, settings):
        click.echo(line)


@grafana.command("write")
@click.argument("folder", type=Path)
@with_settings("plant")
def write_dashboards(settings: "Settings", folder: Path) -> None:
    """Write a plant's dashboards and their provisioning files into FOLDER."""
    from exotherm.dashboards.generate import write

    with writing(folder):
        for path in write(settings.plant, folder):
            click.echo(path)
