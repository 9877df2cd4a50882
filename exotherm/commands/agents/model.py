"""Commands for the language model, outside agents, and the record of what they did."""

import json
import secrets
import sys
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import CONNECTION, user_option, with_settings, writing
from exotherm.commands.operating.operate import plant_command
from exotherm.selection import period
from twin.errors import UserError
from twin.tags.declarations import User

if TYPE_CHECKING:
    from exotherm.reports.facts import Facts
    from twin.client import PlantClient
    from twin.config.settings import Settings

_SHOWN_ENTRIES = 200


@click.command()
@click.argument("words", nargs=-1, metavar="[QUESTION]")
@click.option("--conversation", metavar="NAME", help="Go on with the conversation of this name.")
@click.option("--json", "as_json", is_flag=True, help="Print each reply as JSON, with its cost.")
@with_settings(*CONNECTION)
@user_option("operator")
def ask(settings: "Settings", user: User, words: tuple[str, ...], conversation: str | None, as_json: bool) -> None:
    """Ask the supervisor's language model, or give it a goal. With no question, start a conversation.

    \b
    exotherm ask why did you cut the feed
    exotherm ask raise production 5 %
    """
    import asyncio

    from twin.client import PlantClient

    async def put(question: str, name: str | None) -> None:
        async with PlantClient(settings, user) as plant:
            payload = json.dumps({"question": question, "conversation": name}, ensure_ascii=False)
            reply = await plant.request("ask", payload.encode(errors="replace").decode())
        click.echo(reply if as_json else json.loads(reply)["answer"])

    if words:
        asyncio.run(put(" ".join(words), conversation))
        return
    conversation, at_a_terminal = conversation or secrets.token_hex(8), sys.stdin.isatty()
    if at_a_terminal:
        click.echo("Ask about the plant. To leave, type exit.")
    with suppress(EOFError):
        while (question := input("> " if at_a_terminal else "").strip()).lower() not in ("exit", "quit"):
            try:
                if question:
                    asyncio.run(put(question, conversation))
            except UserError as error:
                if not at_a_terminal:
                    raise
                click.echo(error, err=True)


@plant_command("operator")
@click.argument("action", type=click.Choice(["pause", "resume", "end"], case_sensitive=False))
async def panel(plant: "PlantClient", action: str) -> None:
    """Pause, resume or end the review panel's discussion."""
    for doing in json.loads(await plant.request("panel", json.dumps({"action": action})))["panels"]:
        click.echo(f"Told to {action}: {doing}.")


@click.command()
@click.argument("name", required=False, metavar="[ID]")
@click.option("--last", type=click.IntRange(0, 10**9), default=50, show_default=True, metavar="N", help="0 for all.")
@click.option("--all", "everything", is_flag=True, help="List prompts, replies and tool calls too.")
@click.option("--json", "as_json", is_flag=True, help="Print the records themselves, one a line.")
@with_settings("state_dir")
def audit(settings: "Settings", name: str | None, last: int, everything: bool, as_json: bool) -> None:
    """Read the supervisor's audit log.

    With the ID of a proposal or a model cycle, it tells that one's whole story.
    It reads the state folder, so the plant need not be running.
    """
    from exotherm.reports import audit as telling
    from supervisor.live.reporting.audit import audit_path

    path = audit_path(settings.state_dir)
    try:
        records = telling.story(path, name.strip().lower()) if name else telling.latest(path, last, everything)
    except FileNotFoundError:
        raise UserError(f"no supervisor has run in {settings.state_dir}. Give the plant's own --state-dir.") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from None
    if not records and not as_json:
        click.echo("The supervisor has recorded nothing yet.")
    for line in map(json.dumps, records) if as_json else telling.lines(records, whole=bool(name)):
        click.echo(line)


@plant_command("viewer")
@click.argument("kind", type=click.Choice(["shift", "incident"], case_sensitive=False), default="shift")
@click.option("--from", "since", default="8h", show_default=True, metavar="TIME", help="15m, 2h, 7d or an ISO time.")
@click.option("--to", "until", default="now", show_default=True, metavar="TIME")
@click.option("--out", type=Path, metavar="FILE", help="Write it here, with the whole timeline.")
@click.option("--no-model", is_flag=True, help="Leave out the language model's summary.")
@click.option("--json", "as_json", is_flag=True, help="Give one JSON object.")
async def report(
    plant: "PlantClient", kind: str, since: str, until: str, out: Path | None, no_model: bool, as_json: bool
) -> None:
    """Report on a shift or an incident.

    An incident is the period's last trip, or else its last serious alarm.
    The facts come from the journal. If the supervisor has a language model, its summary follows them.
    """
    from exotherm.reports import facts as gathering
    from exotherm.reports.text import render

    start, end = period(since, until, await plant.now())
    facts = await (gathering.shift if kind == "shift" else gathering.incident)(plant, start, end)
    summary = None if no_model else await _summary(plant, facts)
    if as_json:
        text = json.dumps(asdict(facts) | {"summary": summary}, default=datetime.isoformat)
    else:
        text = render(facts, None if out else _SHOWN_ENTRIES)
        text += f"\n\nSummary, written by the language model from the facts above\n{summary}" if summary else ""
    _deliver(text, out)


def _deliver(text: str, out: Path | None) -> None:
    if out:
        with writing(out):
            out.write_text(text + "\n", encoding="utf-8")
    click.echo(f"Wrote {out}" if out else text)


async def _summary(plant: "PlantClient", facts: "Facts") -> str | None:
    from exotherm.reports.text import for_the_model

    try:
        return str(json.loads(await plant.request("summarise", json.dumps({"facts": for_the_model(facts)})))["summary"])
    except UserError as error:
        click.echo(f"The report has no summary. {error}", err=True)
        return None


@click.command()
@click.option("--http", type=click.IntRange(0, 65535), metavar="PORT", help="Serve HTTP on loopback, not stdio.")
@with_settings("plant", *CONNECTION)
def mcp(settings: "Settings", http: int | None) -> None:
    """Serve the supervisor's tools to an MCP client.

    It logs in as agent. Over HTTP, the bearer token is that user's password; see `exotherm logins`.
    """
    import asyncio

    from exotherm import mcp_server

    with suppress(KeyboardInterrupt):
        if http is None:
            asyncio.run(mcp_server.serve_stdio(settings))
        else:
            asyncio.run(mcp_server.serve_http(settings, http, lambda url: click.echo(f"Serving MCP at {url}")))
