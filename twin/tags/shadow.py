"""The tags of a shadow: a server that shows somebody else's plant, has no truth, and takes no commands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from twin.tags.alarms import Alarm, Priority, on_flag
from twin.tags.declarations import EVERYONE, Kind, Tag, Unit, User

SOURCE = "Shadow.Source"  # only a shadow has this tag
READ_ONLY = "This is a shadow: it only reads the plant. Act on the plant's own control system."
# All that a shadow can be asked. The rest would act on the plant.
SHADOW_METHODS = (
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


def read_only(unit: Unit) -> Unit:
    """With no truth and no faults, and nothing to write but the supervisor's own words."""
    public = (tag for tag in unit.tags if tag.readers == EVERYONE)
    tags = tuple(tag if tag.writers == {User.SUPERVISOR} else replace(tag, writers=frozenset()) for tag in public)
    modules = {name: text for name, text in unit.modules.items() if name != "Truth"}
    return replace(unit, modules=modules, tags=tags, fault_targets=())


def with_shadow_tags(units: Sequence[Unit], can_raise: Callable[[Alarm], bool]) -> tuple[Unit, ...]:
    """A plant's own units. The last takes in the shadow's tags, which make its table a shadow's."""
    *others, last = (replace(read_only(unit), alarms=tuple(filter(can_raise, unit.alarms))) for unit in units)
    link = shadow_unit()
    modules, tags, alarms = last.modules | link.modules, last.tags + link.tags, last.alarms + link.alarms
    return (*others, replace(last, modules=modules, tags=tags, alarms=alarms))
