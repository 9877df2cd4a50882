"""Commands for hardware-in-the-loop tests: forces, the Modbus register map, and the bridge to a PLC."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import CONNECTION, with_settings
from twin.errors import UserError

if TYPE_CHECKING:
    from twin.config.settings import Settings


@click.command()
@click.argument("map_file", metavar="MAP", type=Path)
@click.option("--check", is_flag=True, help="Check the map and stop, without connecting to anything.")
@with_settings("plant", *CONNECTION)
def bridge(settings: "Settings", map_file: Path, check: bool) -> None:
    """Let a PLC that is only a server control the plant.

    It connects to the PLC over OPC UA or Modbus and to the plant as `controller`, and copies I/O both ways as the
    file MAP says, until stopped.
    """
    import logging

    from exotherm.bridge.mapping import load_map
    from exotherm.bridge.process import Bridge, check_addresses
    from exotherm.launcher.serving import run_until_stopped

    plan = load_map(map_file, settings.plant.table)
    check_addresses(plan)
    if check:
        click.echo(
            f"{map_file} is valid: {len(plan.inputs)} to the PLC, {len(plan.outputs)} from it, and the heartbeat."
        )
        return
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("exotherm").setLevel(logging.INFO)
    run_until_stopped(Bridge(plan, settings).run())


@click.command()
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, to import into a PLC's tools.")
@with_settings("plant")
def registers(settings: "Settings", as_csv: bool) -> None:
    """Print the Modbus register map."""
    import csv
    import sys

    from twin.modbus.registers import register_map, register_type
    from twin.tags.declarations import User

    rows = [("address", "reference", "tag", "type", "access", "unit", "description")]
    for address, tag in register_map(settings.plant.table).items():
        access = "write" if User.CONTROLLER in tag.writers else "read"
        rows.append(
            (str(address), str(40001 + address), tag.name, register_type(tag), access, tag.unit, tag.description)
        )
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo(f"\nEach value takes two registers. Word order: {settings.modbus.word_order}.")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("tag", required=False)
@click.argument("value", required=False)
@click.option("--release", is_flag=True, help="End the force on TAG, or with no TAG all forces.")
@with_settings(*CONNECTION)
def force(settings: "Settings", tag: str | None, value: str | None, release: bool) -> None:
    """Hold an input or an output at a value, as instructor. With no arguments, list the forces.

    TAG is an instrument's PV or a valve's OP. The interlock sees the true state regardless.
    """
    import asyncio

    from twin.client import PlantClient
    from twin.tags.declarations import User
    from twin.tags.table import number_for

    if (value is not None) != (tag is not None and not release):
        raise UserError("give a tag and a value to force it, or --release and no value to end a force.")

    async def act() -> Any:
        async with PlantClient(settings, User.INSTRUCTOR) as plant:
            if tag and value is not None:
                await plant.call("Force.Set", tag, number_for(plant.table.find(tag), value))
            elif release:
                await (plant.call("Force.Release", tag) if tag else plant.call("Force.ReleaseAll"))
            return await plant.value("Force.List")

    forced = asyncio.run(act())
    click.echo(f"Forced: {forced}" if forced else "Nothing is forced.")
