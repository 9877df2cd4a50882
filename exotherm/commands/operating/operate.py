"""Short commands for a running plant. Each is an ordinary OPC UA client."""

import functools
import json
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import CONNECTION, Callback, user_option, with_settings
from exotherm.selection import choose_tags
from twin.errors import Refused, UserError
from twin.tags.declarations import Tag, User
from twin.tags.logic import SequenceState

if TYPE_CHECKING:
    from twin.client import PlantClient, Reading
    from twin.config.settings import Settings
    from twin.tags.table import TagTable


def plant_command(
    user: str, name: str | None = None, signed_arguments: bool = False
) -> Callable[[Callable[..., Awaitable[None]]], click.Command]:
    """Make a command of a coroutine that takes a `PlantClient`, logged in as `user` unless --user says otherwise."""

    def decorate(action: Callable[..., Awaitable[None]]) -> click.Command:
        @functools.wraps(action)
        def connected(settings: "Settings", user: User, **arguments: Any) -> None:
            import asyncio

            from twin.client import PlantClient

            async def session() -> None:
                async with PlantClient(settings, user) as plant:
                    await action(plant, **arguments)

            asyncio.run(session())

        callback: Callback = user_option(user)(with_settings(*CONNECTION)(connected))
        # Otherwise click takes -30 for an option.
        return click.command(name, context_settings={"ignore_unknown_options": signed_arguments})(callback)

    return decorate


def shown(tag: Tag, reading: "Reading") -> str:
    value = reading.value
    if value is None:
        return reading.status
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.{8 if tag.unit == 's' else 5}g} {tag.unit}".rstrip()
    return tag.states[value] if isinstance(value, int) and tag.states else str(value)


@plant_command("viewer")
@click.argument("names", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object; Bad quality is null.")
async def tags(plant: "PlantClient", names: tuple[str, ...], as_json: bool) -> None:
    """Show the tags of a running plant.

    All, or some by name (SIS.Tripped), module (SIS) or pattern (*.PV). Truth needs --user instructor.
    """
    readings = await plant.read([tag.name for tag in choose_tags(plant, names)] or None)
    if as_json:
        click.echo(json.dumps({name: reading.value for name, reading in readings.items()}))
        return
    width = max(map(len, readings)) + 2
    for name, reading in readings.items():
        tag = plant.table.tags[name]
        value = shown(tag, reading)
        value = value if names or len(value) <= 80 else f"{value[:77]}..."
        note = click.style(tag.description, dim=True) if len(value) < 20 else ""
        click.echo(f"{name:{width}}{value:20}{note}")


async def _write(plant: "PlantClient", name: str, text: str | None) -> None:
    from twin.tags.table import number_for

    tag = plant.table.find(name)
    before = shown(tag, (await plant.read([tag.name]))[tag.name])
    if text is None:
        click.echo(f"{tag.name}: {before}")
        return
    await plant.write(tag.name, number_for(tag, text))
    click.echo(f"{tag.name}: {before} -> {shown(tag, (await plant.read([tag.name]))[tag.name])}")


@plant_command("operator", signed_arguments=True)
@click.argument("tag")
@click.argument("value")
async def write(plant: "PlantClient", tag: str, value: str) -> None:
    """Write one tag. For example: exotherm write LOOP.SP 348, or LOOP.MODE man."""
    await _write(plant, tag, value)


@plant_command("operator")
@click.argument("value", metavar="[advisory|supervised|auto]", required=False)
async def mode(plant: "PlantClient", value: str | None) -> None:
    """Show or set what the supervisor may do."""
    await _write(plant, "Supervisor.Mode", value)


async def _rule(plant: "PlantClient", method: str, proposal_id: str | None) -> str:
    from supervisor.assistant.catalogue import spelt_out

    if proposal_id is not None:
        await plant.call(method, proposal_id)
        return proposal_id
    if not (text := await plant.value("Supervisor.Proposal")):
        raise UserError("the supervisor has no proposal waiting.")
    proposal = json.loads(text)
    await plant.call(method, str(proposal["id"]))
    return f"{proposal['id']}: {spelt_out(proposal['setpoints'])}"


@plant_command("operator")
@click.argument("proposal_id", metavar="[ID]", required=False)
async def approve(plant: "PlantClient", proposal_id: str | None) -> None:
    """Approve the supervisor's proposal. With no ID, the one now waiting."""
    click.echo(f"Approved {await _rule(plant, 'Supervisor.Approve', proposal_id)}")


@plant_command("operator")
@click.argument("proposal_id", metavar="[ID]", required=False)
async def reject(plant: "PlantClient", proposal_id: str | None) -> None:
    """Reject the supervisor's proposal. With no ID, the one now waiting."""
    click.echo(f"Rejected {await _rule(plant, 'Supervisor.Reject', proposal_id)}")


@plant_command("operator")
async def trip(plant: "PlantClient") -> None:
    """Trip the plant by hand, which moves everything that any trip moves."""
    await plant.call("SIS.Trip")
    click.echo("Tripped. To run again: exotherm reset, then exotherm start-up")


@plant_command("operator")
async def reset(plant: "PlantClient") -> None:
    """Clear the latch of each trip whose cause has gone."""
    await plant.call("SIS.Reset")
    logic = plant.table.own.logic
    latched = [row.name for row in logic.causes if logic.has_matrix and await plant.value(f"{row.module}.Tripped")]
    held = [row.name for row in logic.sequences if await plant.value(f"{row.name}.State") == SequenceState.HELD]
    if latched:
        click.echo(f"These causes still stand, and stay tripped: {', '.join(latched)}.")
    elif logic.has_matrix and await plant.value("SafetyPLC.Active"):
        click.echo("The reset button of your safety PLC is pressed, for one plant second.")
    elif held:
        click.echo(f"The latch is clear. To go on: exotherm sequence resume {held[0]}")
    else:
        click.echo("The latch is clear. To bring the plant back to its design point: exotherm start-up")


@plant_command("operator", "start-up")
async def start_up(plant: "PlantClient") -> None:
    """Close the loops and ramp the plant to its design point."""
    await plant.call("Startup.Begin")
    click.echo("Starting up. Startup.Active is true until the setpoints have arrived.")


@plant_command("viewer")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
async def alarms(plant: "PlantClient", as_json: bool) -> None:
    """List the standing alarms, most severe first.

    Those are the ones that are active, unacknowledged or shelved.
    """
    standing = await plant.alarms()
    if as_json:
        keys = ("alarm", "message", "severity", "active", "acknowledged", "shelved", "comment")
        rows = [{key: getattr(a, key) for key in keys} | {"plant_time_s": a.onset_plant_time_s} for a in standing]
        click.echo(json.dumps(rows))
        return
    width = max((len(alarm.alarm) for alarm in standing), default=0) + 2
    for alarm in standing:
        seen = "shelved" if alarm.shelved else "acknowledged" if alarm.acknowledged else "unacknowledged"
        state = f"{'active' if alarm.active else 'returned'}, {seen}"
        click.echo(f"{alarm.alarm:{width}}{state:26}{alarm.message}")
    if not standing:
        click.echo("No alarm stands.")


@plant_command("operator")
@click.argument("names", metavar="[ALARM]...", nargs=-1)
@click.option("--comment", default="", metavar="TEXT", help="Kept with the alarm, and in the history.")
async def ack(plant: "PlantClient", names: tuple[str, ...], comment: str) -> None:
    """Acknowledge alarms. With no ALARM, all that wait for it."""
    waiting: dict[str, bytes | None] = dict.fromkeys(names)
    waiting = waiting or {alarm.alarm: alarm.id for alarm in await plant.alarms() if not alarm.acknowledged}
    for name, event_id in waiting.items():
        await plant.acknowledge(name, comment, event_id)
        click.echo(f"Acknowledged {name}.")
    if not waiting:
        click.echo("No alarm waits to be acknowledged.")


@plant_command("operator", signed_arguments=True)
@click.argument("alarm")
@click.argument("minutes", type=float, default=30.0)
async def shelve(plant: "PlantClient", alarm: str, minutes: float) -> None:
    """Silence an alarm for MINUTES of plant time, 30 by default. 0 ends its shelving."""
    await (plant.shelve(alarm, minutes * 60) if minutes else plant.unshelve(alarm))
    click.echo(f"Shelved {alarm} for {minutes:g} plant minutes." if minutes else f"Unshelved {alarm}.")


@plant_command("instructor", signed_arguments=True)
@click.argument("words", nargs=-1, required=True, metavar="KIND TARGET [SIZE]")
@click.option("--over-min", metavar="MIN", help="Ramp a change in over this time.")
@click.option("--for-min", metavar="MIN", help="End the fault after this time.")
@click.option("--at-min", metavar="MIN", help="Begin at this plant minute.  [default: now]")
async def inject(plant: "PlantClient", words: tuple[str, ...], **timing: str | None) -> None:
    """Inject a fault, in the words of a scenario file.

    \b
    exotherm inject drift INSTRUMENT -1
    exotherm inject capacity VALVE 0.15 --for-min 2
    exotherm inject kind=change target=heat_transfer size=-30 over_min=5
    """
    fault = {key: value for key, value in timing.items() if value is not None} | _fault_from(words, plant.table)
    try:
        await plant.call("Sim.Inject", json.dumps(fault, ensure_ascii=False))
    except Refused as refusal:
        # The plant read a document, and the user typed words.
        raise UserError(re.sub(r"(?m)^fault(, line \d+)?: ", "", str(refusal))) from None
    click.echo(f"Injected. Active faults: {await plant.value('Truth.Faults') or 'none yet'}")


def _fault_from(words: tuple[str, ...], table: "TagTable") -> dict[str, str]:
    fault: dict[str, str] = {}
    kinds = {kind for target in table.fault_targets.values() for kind in target.kinds}
    kind_is_second = len(words) > 1 and words[1].lower().replace("-", "_") in kinds
    unnamed = ["target", "kind", "size"] if kind_is_second else ["kind", "target", "size"]
    for word in words:
        key, named, value = word.partition("=")
        if word.startswith("--") or not (named or unnamed):
            raise click.UsageError(f"Unexpected {word[:100]!r}.")
        fault |= {key: value} if named else {unnamed.pop(0): word}
    if not {"kind", "target"} <= {key.lower() for key in fault}:
        raise UserError(
            "give a kind and a target, as in: exotherm inject change heat_transfer -30. "
            "For a bundled scenario, use `exotherm load`."
        )
    return fault


@plant_command("instructor")
@click.argument("target", required=False)
@click.argument("kind", default="")
async def clear(plant: "PlantClient", target: str | None, kind: str) -> None:
    """End the active faults, and drop those to come.

    With a TARGET, only its faults. With a KIND too, only those of that kind.
    """
    if target:
        await plant.call("Sim.ClearFault", target, kind)
        click.echo(f"Cleared. Active faults: {await plant.value('Truth.Faults') or 'none'}")
        return
    await plant.call("Sim.ClearFaults")
    click.echo("Faults cleared.")


@plant_command("instructor")
@click.argument("name", metavar="NAME|FILE")
async def load(plant: "PlantClient", name: str) -> None:
    """Start a scenario on the running plant."""
    from twin.config import documents
    from twin.config.scenario import scenario_path

    text = documents.read_text(scenario_path(name, plant.table.kind))
    try:
        await plant.call("Sim.Load", text)
    except UserError as error:
        raise UserError(f"{name} was not loaded: {error}") from None
    click.echo(f"Loaded {name}.")


@plant_command("instructor", signed_arguments=True)
@click.argument("factor", required=False)
async def speed(plant: "PlantClient", factor: str | None) -> None:
    """Show or set the plant seconds per second; 0 pauses."""
    await _write(plant, "Sim.Speed", factor)


@plant_command("instructor", signed_arguments=True)
@click.argument("seconds", type=float, default=1.0)
async def step(plant: "PlantClient", seconds: float) -> None:
    """Advance the plant by SECONDS, as fast as possible."""
    await plant.step(seconds)
    await _write(plant, "Sim.Time", None)


@click.command()
@with_settings(*CONNECTION)
def logins(settings: "Settings") -> None:
    """Print the endpoint and the passwords."""
    from twin.config.endpoint import find_endpoint
    from twin.config.secrets import known_password, password_variable

    click.echo(f"{'Endpoint':12}{find_endpoint(settings).url}")
    for user in (user for user in User if user not in (User.INTERLOCK, User.SUPERVISOR)):
        unknown = f"(none yet: `exotherm up` generates one, or set {password_variable(user)})"
        click.echo(f"{user:12}{known_password(settings, user) or unknown}")
