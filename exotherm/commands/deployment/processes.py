"""Commands that run the plant: all of its processes, or one."""

from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import CONNECTION, Callback, with_settings
from twin.errors import UserError
from twin.tags.declarations import User

if TYPE_CHECKING:
    from twin.config.settings import Settings

_PLANT = ("plant", "scenario", "seed", "mode", "speed", *CONNECTION, "modbus_port", "modbus_io_list")
_fresh = click.option("--fresh", is_flag=True, help="Start anew instead of resuming the saved plant. History stays.")


@click.command()
@with_settings(*_PLANT, "supervisor_plant", "http_port")
@_fresh
@click.option("--no-supervisor", is_flag=True, help="Leave the plant to its PLC and interlock.")
def up(settings: "Settings", fresh: bool, no_supervisor: bool) -> None:
    """Start the twin, the interlock, the supervisor and the console."""
    from exotherm.launcher.serving import run_until_stopped
    from exotherm.launcher.up import up

    run_until_stopped(up(settings, fresh, supervised=not no_supervisor))


def process_command(name: str, summary: str, *options: Callback) -> click.Command:
    """The command of the role `name`."""

    def serve(settings: "Settings", **given: Any) -> None:
        from exotherm.launcher.roles import ROLES
        from exotherm.launcher.serving import serve_standalone

        serve_standalone(ROLES[name], settings, **given)

    callback: Callback = serve
    for option in reversed(options):
        callback = option(callback)
    return click.command(name, help=summary)(callback)


twin = process_command(
    "twin",
    "Run only the plant and its OPC UA server. It waits for an interlock.",
    with_settings(*_PLANT),
    _fresh,
    click.option("--wait-for-supervisor", is_flag=True, help="Hold the start until a supervisor has attached too."),
)
interlock = process_command("interlock", "Run only the interlock.", with_settings("plant", *CONNECTION))
supervisor = process_command(
    "supervisor", "Run only the supervisor.", with_settings("plant", "supervisor_plant", *CONNECTION)
)
console = process_command(
    "console",
    "Run only the operator's web page.",
    with_settings(*CONNECTION, "http_port"),
    click.option("--listen", default="localhost", show_default=True, metavar="ADDRESS", help="Beyond loopback, HTTPS."),
    click.option("--plain-http", is_flag=True, help="No HTTPS: for a container, or behind a proxy that adds it."),
)


@click.command()
@click.argument("user", type=click.Choice(["instructor", "operator", "viewer"], False), default="instructor")
@with_settings("state_dir")
def link(settings: "Settings", user: str) -> None:
    """Print a link that logs in to the console. It is the instructor's unless you name a user."""
    from exotherm.console.address import login_link

    if (found := login_link(settings, User(user))) is None:
        raise UserError(f"no console runs in {settings.state_dir}. Start `exotherm up`, or give its --state-dir.")
    click.echo(found)
