"""The tags of a shadow: a server that shows somebody else's plant, has no truth, and takes no commands."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from twin.tags.alarms import Alarm, Priority, on_flag
from twin.tags.declarations import EVERYONE, Kind, Tag, Unit

if TYPE_CHECKING:
    from twin.tags.table import Declarations

SOURCE = "Shadow.Source"  # only a shadow has this tag
# All that a shadow can be asked. The rest would act on the plant.
METHODS = (
    *("Sim.Describe", "Supervisor.Request", "Supervisor.Attach", "Supervisor.Receive"),
    *("Supervisor.Answer", "Supervisor.Reply", "Supervisor.Note"),
)
# Each reason for which advice stops: its flag, its alarm, and what it means.
DOUBTS = {
    "LinkLost": ("LINK", "The plant's server does not answer"),
    "BadQuality": ("QUALITY", "A value from the plant is Bad or Uncertain"),
    "Stale": ("STALE", "Values from the plant have stopped arriving"),
    "WrongClock": ("CLOCK", "The plant's clock and this computer's disagree"),
}


def shadow_unit() -> Unit:
    tags = (
        Tag(SOURCE, "The server of the plant that this is a read-only shadow of", kind=Kind.TEXT),
        Tag("Shadow.Status", "Whether the plant's values can be relied on, and if not, why", kind=Kind.TEXT),
        Tag("Shadow.Doubtful", "The plant's values cannot be relied on, so advice has stopped", kind=Kind.FLAG),
        *(Tag(f"Shadow.{flag}", words, kind=Kind.FLAG) for flag, (_, words) in DOUBTS.items()),
        Tag("Shadow.ClockError", "How far the plant's clock is ahead of this computer's", unit="s", low=-60, high=60),
    )
    alarms = (
        on_flag(
            f"Shadow.{item}", f"Shadow.{flag}", f"{words}, so advice has stopped. See Shadow.Status.", Priority.HIGH
        )
        for flag, (item, words) in DOUBTS.items()
    )
    # A link that comes and goes must not chatter.
    steady = tuple(replace(alarm, off_delay_s=10) for alarm in alarms)
    return Unit(
        "Shadowing", "The link to the real plant", {"Shadow": "The link to the real plant"}, tags, alarms=steady
    )


def as_shadow(own: "Declarations", can_raise: Callable[[Alarm], bool]) -> "Declarations":
    """The same plant with no truth, no faults and nothing to write. Its last unit takes in the shadow's own tags."""
    units = [
        replace(
            unit,
            tags=tuple(replace(tag, writers=frozenset()) for tag in unit.tags if tag.readers == EVERYONE),
            fault_targets=(),
            alarms=tuple(filter(can_raise, unit.alarms)),
        )
        for unit in own.units
    ]
    link, last = shadow_unit(), units[-1]
    units[-1] = replace(
        last, modules=last.modules | link.modules, tags=last.tags + link.tags, alarms=last.alarms + link.alarms
    )
    diagrams = {
        area: replace(diagram, symbols=tuple(replace(symbol, truth=None) for symbol in diagram.symbols))
        for area, diagram in own.diagrams.items()
    }
    return replace(own, units=tuple(units), diagrams=diagrams)
