"""The acceptance test of a plant's safety logic."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import CONNECTION, with_settings, writing
from twin.errors import UserError, choose

if TYPE_CHECKING:
    from exotherm.proof.results import Result
    from twin.config.settings import Settings


@click.command()
@click.option("--out", type=Path, default="proof", metavar="DIR", help="Where the reports go.  [default: proof]")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--cause", "causes", multiple=True, metavar="NAME", help="Test only this cause. It can be repeated.")
@click.option("--bridge", "map_file", type=Path, metavar="MAP", help="Test a PLC that is a server: a map or I/O list.")
@click.option("--plc", metavar="URL", help="Where that PLC is: modbus://HOST:502 or opc.tcp://HOST:4840.")
@click.option("--outside", is_flag=True, help="Test a PLC that connects by itself. --modbus-port implies it.")
@click.option("--real-time", is_flag=True, help="For a PLC whose timers run by its own clock, and not by Sim.Time.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 600),
    default=0.5,
    metavar="SECONDS",
    help="The time that the logic may take beyond a cause's delay.  [default: 0.5]",
)
@click.option(
    "--wait",
    type=click.FloatRange(0, 86_400),
    default=60.0,
    metavar="SECONDS",
    help="How long to wait for the PLC's first answer.  [default: 60]",
)
@with_settings("plant", *CONNECTION, "modbus_port", "modbus_io_list")
def prove(
    settings: "Settings",
    out: Path,
    as_json: bool,
    causes: tuple[str, ...],
    map_file: Path | None,
    plc: str | None,
    outside: bool,
    real_time: bool,
    tolerance: float,
    wait: float,
) -> None:
    """Test the plant's cause-and-effect matrix, on Exotherm's interlock or on your PLC.

    It starts a plant of its own, on a free port and in a temporary folder unless --port and --state-dir say otherwise.
    It writes junit.xml, report.html and summary.json, and its exit status is 1 if a check failed.
    """
    import json
    import logging
    import tempfile
    from contextlib import closing

    from exotherm.bridge.mapping import load_map
    from exotherm.bridge.process import check_addresses
    from exotherm.launcher.rig import Rig
    from exotherm.proof import report, session
    from exotherm.proof.checks import checks
    from exotherm.proof.matrix import matrix_of
    from twin.modbus.layout import layout_for

    given, plant = click.get_current_context().params, settings.plant
    if plc and not map_file:
        raise UserError("--plc needs --bridge, with your I/O list or a map file.")
    plan = load_map(map_file, plant.table, plc) if map_file else None
    as_master = not plan and bool(given["modbus_port"] or given["modbus_io_list"])
    if plan:
        check_addresses(plan)
        session.check_outside(plant.table, plan.outputs)
    elif as_master or outside:
        session.check_outside(plant.table, layout_for(settings.modbus, plant.table).points if as_master else None)
    options = session.Options(bool(plan) or as_master or outside, plan, tolerance, real_time, wait)
    matrix = matrix_of(plant)
    wanted = [choose(name, (cause.name for cause in matrix.causes), "cause") for name in causes]
    chosen = [check for check in checks(matrix) if not wanted or check.cause.name in wanted]
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        for name in (report.JUNIT, report.PAGE, report.SUMMARY):  # an old report must not pass for this run's
            (out / name).unlink(missing_ok=True)

    def tell(result: "Result") -> None:
        if result.outcome != "passed":
            click.echo(f"{result.outcome.upper()}  {result.check.name}\n  {result.message}", err=as_json)

    logging.basicConfig(format="%(message)s")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Rig(_isolated(settings, given, options.outside, folder))) as rig,
    ):
        rig.open()
        where = f", for the PLC at {rig.address}" * (options.outside and not plan)
        click.echo(
            f"{plan.notice if plan else ''}\nRunning {len(chosen)} checks on {plant.name}{where}.".strip(), err=True
        )
        proof = rig.run(session.prove(rig, matrix, chosen, options, tell))
    with writing(out):
        report.write_files(proof, out)
    counts = f"{proof.count('passed')} passed, {proof.count('failed')} failed, {proof.count('skipped')} skipped."
    click.echo(json.dumps(report.summary(proof)) if as_json else f"{counts} Report: {out / report.PAGE}")
    if proof.count("failed") or not proof.count("passed"):
        raise SystemExit(1)


def _isolated(settings: "Settings", given: dict[str, object], outside: bool, folder: str) -> "Settings":
    """Where the user's own plant listens and keeps its state counts only if a flag says so."""
    own = {"host": "localhost", "port": 0, "state_dir": Path(folder)}
    changes: dict[str, object] = {name: value for name, value in own.items() if given[name] is None}
    if not outside or given["map_file"]:
        changes["modbus"] = type(settings.modbus)()
    return settings.model_copy(update=changes)
