"""The `exotherm` command, and the options that its subcommands share.

A subcommand is any click command or group at the top level of a module under `exotherm/commands/`:

    @click.command()
    @with_settings(*CONNECTION)
    @user_option("operator")
    def trip(settings: "Settings", user: "User") -> None: ...

`--help` imports all of those modules, so each keeps its heavy imports inside its commands.
"""

import functools
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from exotherm import commands
from twin.errors import UserError, suggest
from twin.tags.declarations import User

Callback = Callable[..., Any]

# Values stay text: the settings check them, so a flag, a variable and a file get the same message.
_SETTINGS = {
    "plant": ("NAME|FILE", "A bundled plant (see `exotherm plants`) or your own plant file.  [default: reactor]"),
    "supervisor_plant": ("NAME|FILE", "The plant as the supervisor believes it to be.  [default: --plant]"),
    "scenario": ("NAME|FILE", "A bundled scenario (see `exotherm scenarios`) or your own file."),
    "seed": ("N", "Replaces the scenario's seed."),
    "mode": ("advisory|supervised|auto", "What the supervisor may do.  [default: advisory]"),
    "speed": ("X", "Plant seconds per second; 0 pauses.  [default: 1]"),
    "host": ("ADDRESS", "The plant's address.  [default: localhost]"),
    "port": ("PORT", "The plant's OPC UA port.  [default: 4840]"),
    "http_port": ("PORT", "The console's port.  [default: 8080]"),
    "modbus_port": ("PORT", "Also serve Modbus TCP, which has no passwords.  [default: off]"),
    "modbus_io_list": ("FILE", "Your I/O list, as CSV or a workbook, in place of the plant's own Modbus map."),
    "state_dir": ("DIR", "Where passwords, history and saved state are kept.  [default: your own state folder]"),
}
# How --help groups the commands. A test makes sure that each is listed.
_JOBS = {
    "Watch the demo": "up run scenarios inject clear load speed step link logins",
    "Model my reactor": "plants init check",
    "Fit it to my data": "fit replay shadow",
    "Test my PLC": "prove bridge registers force nodeset trust",
    "Try my agent": "mcp evaluate ask coordinate panel drive train workers calibrate",
    "Operate the plant": "tags write alarms ack shelve trip reset start-up matrix bypass sequence mode approve reject",
    "Look at what happened": "report export audit grafana",
    "Deploy it in parts": "twin interlock supervisor console deploy",
}
CONNECTION = ("host", "port", "state_dir")


def with_settings(*names: str) -> Callable[[Callback], Callback]:
    """Add --config and a flag for each named setting. The command gets them all as `settings`."""

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def with_loaded_settings(*args: Any, config: Path | None, **options: Any) -> Any:
            from twin.config.settings import load_settings

            flags = {name: options.pop(name) for name in names}
            modbus = {key: flags.pop(f"modbus_{key}", None) for key in ("port", "io_list")}
            flags["modbus"] = {key: value for key, value in modbus.items() if value is not None} or None
            return command(*args, settings=load_settings(config, **flags), **options)

        config_help = "A settings file, such as `exotherm init` writes."
        click.option("--config", type=Path, metavar="FILE", help=config_help)(with_loaded_settings)
        for name in reversed(names):
            metavar, text = _SETTINGS[name]
            click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)(with_loaded_settings)
        return with_loaded_settings

    return decorate


def user_option(default: str) -> Callable[[Callback], Callback]:
    """Add --user. The command gets a `User`, whose password comes from the settings or the state folder."""
    return click.option(
        "--user",
        type=click.Choice(User, case_sensitive=False),
        default=User(default),
        metavar="NAME",
        help=f"Who to log in as.  [default: {default}]",
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write to {path}: {error.strerror or error}.") from None


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows of a table as lines of text, with the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _discover() -> Iterator[click.Command]:
    for found in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
        defined = [v for v in vars(importlib.import_module(found.name)).values() if isinstance(v, click.Command)]
        nested = [sub for group in defined if isinstance(group, click.Group) for sub in group.commands.values()]
        yield from (command for command in defined if command not in nested and command is not main)


class _Exotherm(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        if not self.commands:
            for command in _discover():
                self.add_command(command)
        return sorted(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        known = {name: self.commands[name] for name in self.list_commands(ctx)}
        for job, names in _JOBS.items():
            if rows := [(f"{name:10}", known[name].get_short_help_str(100)) for name in names.split() if name in known]:
                with formatter.section(job):
                    formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name.lower() not in names and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name[:100]!r}. {suggest(cmd_name, names, most=0)}".rstrip())
        return self.commands.get(cmd_name.lower())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Exotherm, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="exotherm")
def main() -> None:
    """A reactor that can run away, behind an OPC UA server. Start with: exotherm up --scenario demo --mode auto"""
    # Our matrices are so small that threads would only wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A pipe on Windows has a legacy code page, which lacks signs such as σ.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
