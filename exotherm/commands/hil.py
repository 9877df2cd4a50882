"""Commands for hardware-in-the-loop tests: forces, the Modbus register map, and the bridge to a PLC."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import CONNECTION, aligned, with_settings
from twin.errors import UserError

if TYPE_CHECKING:
    from twin.config.settings import Settings
    from twin.wiring.points import Point

_PLC = click.option("--plc", metavar="URL", help="Where the PLC is: modbus://HOST:502 or opc.tcp://HOST:4840.")


@click.command()
@click.argument("map_file", metavar="MAP", type=Path)
@click.option("--check", is_flag=True, help="Check the map and stop, without connecting to anything.")
@_PLC
@with_settings("plant", *CONNECTION)
def bridge(settings: "Settings", map_file: Path, check: bool, plc: str | None) -> None:
    """Let a PLC that is only a server control the plant.

    It connects to the PLC over OPC UA or Modbus and to the plant as `controller`, and copies I/O both ways as the
    file MAP says, until stopped. MAP is a map file, or your I/O list as CSV or a workbook.
    """
    import logging

    from exotherm.bridge.mapping import load_map
    from exotherm.bridge.process import Bridge, check_addresses
    from exotherm.launcher.serving import run_until_stopped

    plan = load_map(map_file, settings.plant.table, plc)
    check_addresses(plan)
    if plan.notice:
        click.echo(plan.notice, err=True)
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
@click.option("--16-bit", "short", is_flag=True, help="Print the scaled 16-bit registers, and their coils.")
@with_settings("plant", "modbus_io_list")
def registers(settings: "Settings", as_csv: bool, short: bool) -> None:
    """Print the Modbus register map, or with --modbus-io-list how your I/O list is understood."""
    import csv
    import sys

    from twin.modbus.layout import SHORT_FROM, layout_for

    layout, own = layout_for(settings.modbus, settings.plant.table), settings.modbus.io_list is None
    points = [
        point
        for point in layout.points
        if not own or (point.register.area == "holding" and (point.register.address >= SHORT_FROM) == short)
    ]
    columns = ["address", "reference", "tag", "type", "access", "unit", *["raw", "range"] * (short or not own)]
    described = [_described(point, own) for point in points]
    rows = [[*columns, "description"], *([row[key] for key in (*columns, "description")] for row in described)]
    if layout.notice:
        click.echo(layout.notice, err=True)
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    click.echo("\n".join(aligned(rows)))
    click.echo(f"\nA 32-bit value takes two registers. Word order: {settings.modbus.word_order}.")


def _described(point: "Point", own: bool) -> dict[str, str]:
    area, address, bit = point.register
    digit = {"coil": 0, "discrete": 1, "input": 3, "holding": 4}[area]
    text = point.tag.description
    return {
        "address": str(address) if own else point.at,
        "reference": f"{digit}{address + 1:04}" + ("" if bit is None else f".{bit}"),
        "tag": point.tag.name,
        "type": point.type + " inverted" * point.invert,
        "access": "write" if point.is_output else "read",
        "unit": point.tag.unit,
        "raw": "{:g} to {:g}".format(*point.raw) if point.raw else "",
        "range": "{:.7g} to {:.7g}".format(*point.span) if point.raw else "",
        "description": "'" * text.startswith(tuple("=+-@")) + text,  # so that no spreadsheet takes it for a formula
    }


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("tag", required=False)
@click.argument("value", required=False)
@click.option("--release", is_flag=True, help="End the force on TAG, or with no TAG all forces.")
@with_settings(*CONNECTION)
def force(settings: "Settings", tag: str | None, value: str | None, release: bool) -> None:
    """Hold an input or an output at a value, as instructor. With no arguments, list the forces.

    TAG is an instrument's PV or a valve's OP. A trip that reads a true value sees no force.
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
