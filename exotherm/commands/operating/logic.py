"""Commands for a running plant's cause-and-effect matrix and its sequences."""

from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import aligned
from exotherm.commands.operating.operate import plant_command
from twin.errors import UserError, choose
from twin.tags.logic import HORIZON_S, NOT_YET, STARTUP, CauseRow, SequenceState

if TYPE_CHECKING:
    from twin.client import PlantClient

_ACTIONS = ("start", "hold", "resume", "abort")


async def _values(plant: "PlantClient") -> dict[str, Any]:
    return {name: reading.value for name, reading in (await plant.read(None)).items()}


def _print_table(rows: list[list[str]]) -> None:
    for line in aligned(rows):
        click.echo(line)


@plant_command("viewer")
async def matrix(plant: "PlantClient") -> None:
    """Show each trip's cause, its effects and its state.

    With --user instructor, it also shows when a true limit was crossed, and how soon the safety system answered.
    """
    logic, now = plant.table.own.logic, await _values(plant)
    elements = list(dict.fromkeys(name for row in logic.causes for name in row.effects))
    rows = [[row.name, _state(row, now), *(row.effects.get(name, "-") for name in elements)] for row in logic.causes]
    held = ["tripped" if now.get(f"{name}.Tripped", now["SIS.Tripped"]) else "free" for name in elements]
    _print_table([["Cause", "State", *elements], *rows, ["Now", "", *held]])
    click.echo()
    _print_table([[row.name, _condition(row)] for row in logic.causes])
    notes = [f"First out: {now['SIS.FirstOut']}."] * now["SIS.Tripped"]
    if now.get("SafetyPLC.Active"):
        notes.append(f"{now['Controller.Status']} Our interlock only witnesses.")
    notes += filter(None, (_witnessed(row, now) for row in logic.causes))
    if notes:
        click.echo("\n" + "\n".join(notes))


def _state(row: CauseRow, now: dict[str, Any]) -> str:
    first_out = now["SIS.FirstOut"] == row.name
    words = ["tripped"] * now.get(f"{row.module}.Tripped", first_out) + ["stands"] * now.get(f"{row.module}.Active", 0)
    if now.get(f"{row.module}.Bypassed"):
        words.append(f"bypassed for {now[f'{row.module}.BypassLeft'] / 60:.1f} min")
    return ", ".join(words) or "armed"


def _condition(row: CauseRow) -> str:
    words = [row.condition, row.vote, f"for {row.delay_s:g} s" * bool(row.delay_s)]
    words += [f"while {row.permissive}" * bool(row.permissive), "no latch" * (not row.latching)]
    return ", ".join(filter(None, words))


def _witnessed(row: CauseRow, now: dict[str, Any]) -> str:
    items = ("CrossedAt", "ActedAt", "SafeAt", "Allowed", "HazardAt")
    crossed, acted, safe, allowed, hazard = (now.get(f"Truth.{row.module}_{item}", NOT_YET) for item in items)
    if crossed == NOT_YET:
        return ""

    def since(time_s: float) -> str:
        return f"{abs(time_s - crossed):g} s {'before' if time_s < crossed else 'after'} that"

    words = [f"The limit of '{row.name}' was truly crossed at {crossed:g} s."]
    if acted == NOT_YET:
        words.append("Its outputs are not all tripped.")
    else:
        arrived = "have not all arrived" if safe == NOT_YET else f"had arrived {since(safe)}"
        words.append(f"Its outputs tripped {since(acted)}, and its elements {arrived}.")
    if allowed != NOT_YET:
        words.append(f"The process allowed {'at least ' * (allowed >= HORIZON_S)}{allowed:g} s.")
    return " ".join(words + [f"The hazard came {since(hazard)}."] * (hazard != NOT_YET))


@plant_command("operator", signed_arguments=True)
@click.argument("cause")
@click.argument("minutes", type=float)
@click.argument("reason", nargs=-1)
async def bypass(plant: "PlantClient", cause: str, minutes: float, reason: tuple[str, ...]) -> None:
    """Bypass one trip for MINUTES of plant time. 0 ends its bypass.

    \b
    exotherm bypass "high level" 10 testing the switch
    """
    await plant.call("SIS.Bypass", cause, minutes, " ".join(reason))
    click.echo(f"Bypassed {cause} for {minutes:g} plant minutes." if minutes else f"The trip on {cause} is armed.")


@plant_command("operator")
@click.argument("action", metavar=f"[{'|'.join(_ACTIONS)}]", required=False)
@click.argument("name", required=False)
async def sequence(plant: "PlantClient", action: str | None, name: str | None) -> None:
    """Show the sequences, or start, hold, resume or abort one.

    NAME can be left out if the plant file has just one.
    """
    rows = plant.table.own.logic.sequences
    if action:
        action, names = choose(action, _ACTIONS, "action"), [row.name for row in rows] or [STARTUP]
        if not name and names[1:]:
            raise UserError(f"say which sequence to {action}: {', '.join(names)}.")
        await plant.call(f"Sequence.{action.capitalize()}", name or names[0])
    now = await _values(plant)
    for row in rows:
        state, place = SequenceState(now[f"{row.name}.State"]), now[f"{row.name}.Step"]
        reason = plant.table.tags[f"{row.name}.HeldBy"].states[now[f"{row.name}.HeldBy"]]
        click.echo(f"{row.name} is {state.name.lower()}" + f" ({reason})" * (state == SequenceState.HELD))
        marks = {place: f"> {now[f'{row.name}.StepTime']:g} s"}
        _print_table([[marks.get(n, ""), x.name, x.actions, x.transition] for n, x in enumerate(row.steps, 1)])
    if all(row.name != STARTUP for row in rows):
        click.echo(f"{STARTUP} is {'' if now['Startup.Active'] else 'not '}raising the setpoints")
