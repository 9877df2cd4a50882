"""The tags of hardware-in-the-loop tests: an outside controller's, and a flag for each point that can be forced."""

from collections.abc import Collection, Iterable

from twin.tags.alarms import Alarm, AlarmKind, Priority, on_flag
from twin.tags.declarations import OPERATORS, Kind, Tag, Unit, User

FRAME = "Controller.Frame"
HEARTBEAT = "Controller.Heartbeat"
LAST_FRAME = 30_000  # frames count from 1 to here, so that they fit a PLC's 16-bit INT

# For Sim.Simulate: an input's two ways to be Bad, and the ending that makes a true value's name that of its rate.
FAILED, BROKEN, RATE = "failed", "wire broken", ".rate"

_CONTROLLER = frozenset({User.CONTROLLER})
_MODULES = {"Controller": "An outside controller", "Force": "Forced inputs and outputs"}


def command_tags(valves: Iterable[str]) -> list[str]:
    """The tags that an outside controller writes: Controller.BrineValve for a valve named brine_valve."""
    return ["Controller." + "".join(word[:1].upper() + word[1:] for word in valve.split("_")) for valve in valves]


def is_input(tag: Tag) -> bool:
    return (tag.field or "").endswith(".reading")


def can_be_forced(tag: Tag) -> bool:
    """The PLC's field wiring: readings, discrete inputs and control valves' commands."""
    return is_input(tag) or (tag.name.endswith(".OP") and tag.unit == "%" and tag.field is not None)


def beside(tag: Tag, item: str) -> str:
    """Another field of the sensor or the loop behind `tag`."""
    return f"{(tag.field or '').rpartition('.')[0]}.{item}"


def hil_unit(process_units: Iterable[Unit], valves: Collection[str]) -> Unit:
    points = [tag for unit in process_units for tag in unit.tags if can_be_forced(tag)]
    tags = (
        *(
            Tag(name, f"Its command to the {valve.replace('_', ' ')}", unit="%", high=100, writers=_CONTROLLER)
            for valve, name in zip(valves, command_tags(valves), strict=True)
        ),
        Tag(HEARTBEAT, "The frame that its commands answer", kind=Kind.COUNT, high=LAST_FRAME, writers=_CONTROLLER),
        Tag(FRAME, "Numbers each scan's measurements, for the controller to echo", kind=Kind.COUNT, high=LAST_FRAME),
        Tag(
            "Controller.Enabled",
            "An outside controller may have the valves",
            "outside.enabled",
            Kind.FLAG,
            writers=OPERATORS,
        ),
        Tag("Controller.Active", "An outside controller has the valves", "outside.active", Kind.FLAG),
        Tag("Controller.Status", "Who has the valves, and why", kind=Kind.TEXT),
        Tag("Controller.Delay", "Plant time from a measurement to its command being applied", unit="s", high=60),
        Tag("Controller.Response", "Wall time from a frame to its heartbeat", unit="ms", high=1e6),
        Tag("Controller.Shed", "The controller was lost; Controller.Status says why", kind=Kind.FLAG),
        Tag("Controller.Sheds", "Times that a controller was lost in this run", kind=Kind.COUNT),
        Tag("Controller.ModbusPort", "The Modbus TCP port; 0 if Modbus is off", kind=Kind.COUNT),
        Tag("Force.Any", "At least one point is forced", kind=Kind.FLAG),
        Tag("Force.List", "The forced points and their values", kind=Kind.TEXT),
        *(
            Tag(f"Force.{point.name.replace('.', '_')}", f"{point.name} is forced", beside(point, "forced"), Kind.FLAG)
            for point in points
        ),
    )
    alarms = (
        Alarm(
            "Controller.LOST",
            AlarmKind.SYSTEM,
            "Controller.Shed",
            "The outside controller is lost. See Controller.Status for who has the valves.",
            Priority.HIGH,
            high=0.5,
        ),
        on_flag(
            "Force.ON", "Force.Any", "Points are forced. See Force.List, and release them when done.", Priority.LOW
        ),
    )
    return Unit("Testing", "An outside controller, and forces", _MODULES, tags, alarms=alarms)
