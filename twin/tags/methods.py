"""The plant's methods: who may call each, and with what. The server's nodes and the client's calls follow from it."""

from collections.abc import Collection
from dataclasses import dataclass

from twin.tags.declarations import EVERYONE, OPERATORS, User
from twin.tags.hil import command_tags

MAX_TEXT_BYTES = 16_384
MAX_DOCUMENT_BYTES = 1_000_000
MAX_REPLY_BYTES = 262_144
MAX_STEP_S = 86_400
NOT_AFTER = "NotAfter"  # in a request's additional header: the deadline of its writes and calls
NOTE_KINDS = ("Noticed", "Advised", "Proposed", "Wrote", "Withdrew", "Noted")


@dataclass(frozen=True)
class Argument:
    """`type` names an OPC UA built-in type. `limit` bounds a text, in bytes of UTF-8."""

    name: str
    type: str
    description: str
    limit: int = MAX_TEXT_BYTES


@dataclass(frozen=True)
class Method:
    """A method that is not `audited` is a heartbeat between two processes, and changes nothing by itself.

    A call's audit event holds its first `shown` arguments.
    """

    name: str
    description: str
    callers: frozenset[User]
    inputs: tuple[Argument, ...] = ()
    outputs: tuple[Argument, ...] = ()
    audited: bool = True
    needs_login: bool = False
    shown: int = 10

    @property
    def module(self) -> str:
        return self.name.partition(".")[0]

    @property
    def readers(self) -> frozenset[User]:
        """Who sees its audit events. What only the instructor may do would give the truth away."""
        return self.callers if self.callers == {User.INSTRUCTOR} else EVERYONE


_INSTRUCTOR = frozenset({User.INSTRUCTOR})
_INTERLOCK = frozenset({User.INTERLOCK})
_SUPERVISOR = frozenset({User.SUPERVISOR})
_CONTROLLER = frozenset({User.CONTROLLER})
_MEASUREMENTS = (Argument("frame", "String", "Controller.Frame, Sim.Run and each measured tag as JSON; null if Bad"),)
_POINT = Argument("tag", "String", "An instrument's PV, a discrete input or a valve's OP", 200)
_SEQUENCE = (Argument("name", "String", "The sequence's name", 200),)
_PROPOSAL = (Argument("id", "String", "The id in Supervisor.Proposal", 200),)
_PLANT = (Argument("plant", "String", "The digest of the caller's plant parameters, which must equal Sim.Plant", 200),)
_SNAPSHOT = (Argument("snapshot", "String", "The whole plant, as JSON", MAX_DOCUMENT_BYTES),)
_FRAME = (Argument("frame", "UInt32", "The number of the frame that this answers"),)

_DECLARED = (
    Method("SIS.Trip", "Trip the plant by hand", OPERATORS),
    Method("SIS.Reset", "Clear the latch of each trip whose cause has gone; refused if all still stand", OPERATORS),
    Method(
        "SIS.Bypass",
        "Keep one cause from tripping the plant, for a time",
        OPERATORS,
        (
            Argument("cause", "String", "Its name, or the name that its tags begin with", 200),
            Argument("minutes", "Double", "Of plant time, up to the plant file's limit; 0 ends the bypass"),
            Argument("reason", "String", "Why, for the record", 500),
        ),
    ),
    Method("SIS.Attach", "Become the plant's one interlock", _INTERLOCK, _PLANT),
    Method(
        "SIS.Answer",
        "Answer one scan and wait for the next",
        _INTERLOCK,
        (
            *_FRAME,
            Argument("demand", "Int32", "A bit for each cause that stands, in the order of the plant file"),
            Argument("permissive", "Boolean", "Whether a reset is allowed"),
        ),
        (
            Argument(
                "next", "ByteString", "A UInt32 frame number, then each watched value now and a second ago as Doubles"
            ),
        ),
        audited=False,
    ),
    Method("Startup.Begin", "Close the loops and ramp to the design point", OPERATORS),
    Method("Sequence.Start", "Run a sequence from its first step", OPERATORS, _SEQUENCE),
    Method("Sequence.Hold", "Stop a running sequence in its step", OPERATORS, _SEQUENCE),
    Method("Sequence.Resume", "Undo a sequence's hold, and go on", OPERATORS, _SEQUENCE),
    Method("Sequence.Abort", "End a running or held sequence", OPERATORS, _SEQUENCE),
    Method("Supervisor.Approve", "Allow the proposed setpoints to be written once", OPERATORS, _PROPOSAL),
    Method("Supervisor.Reject", "Turn the proposal down", OPERATORS, _PROPOSAL),
    Method(
        "Supervisor.Request",
        "Ask the supervisor something and wait for its reply",
        EVERYONE - {User.SUPERVISOR, User.INTERLOCK},
        (Argument("kind", "String", "What is wanted", 64), Argument("payload", "String", "Its details")),
        (Argument("reply", "String", "The supervisor's reply"),),
        needs_login=True,
        shown=1,
    ),
    Method("Supervisor.Attach", "Become the plant's one supervisor", _SUPERVISOR, _PLANT),
    Method(
        "Supervisor.Receive",
        "Wait for the next frame, ruling, landed write or request",
        _SUPERVISOR,
        outputs=(
            Argument("message", "String", "JSON with a `type`"),
            Argument("measurements", "ByteString", "A frame's scans, as Doubles"),
        ),
        audited=False,
    ),
    Method("Supervisor.Answer", "Finish with a frame, which releases lockstep", _SUPERVISOR, _FRAME, audited=False),
    Method(
        "Supervisor.Submit",
        "Write setpoints, all or none, one second after the data that they rest on",
        _SUPERVISOR,
        (
            Argument("run", "UInt32", "The frame's Sim.Run"),
            Argument("data_time", "Double", "The frame's Sim.Time"),
            Argument("setpoints", "String", "A JSON object of tags and values"),
        ),
    ),
    Method(
        "Supervisor.Reply",
        "Answer a request",
        _SUPERVISOR,
        (
            Argument("request", "UInt32", "The request's id"),
            Argument("refusal", "String", "The name of a Bad status code; empty for success", 64),
            Argument("text", "String", "The reply, or the reason for the refusal", MAX_REPLY_BYTES),
        ),
        audited=False,
    ),
    Method(
        "Supervisor.Note",
        "Put what the supervisor has noticed or done on record, as an event",
        _SUPERVISOR,
        (
            Argument("kind", "String", f"One of {', '.join(NOTE_KINDS)}", 64),
            Argument("text", "String", "What happened, on one line, and then why"),
        ),
        audited=False,
    ),
    Method(
        "Controller.Watch",
        "Wait a moment at most for a new frame",
        _CONTROLLER,
        (Argument("after", "UInt32", "The frame that the caller has, or 0"),),
        _MEASUREMENTS,
        audited=False,
    ),
    Method(
        "Force.Set",
        "Hold an input or an output at a value",
        _INSTRUCTOR,
        (_POINT, Argument("value", "Double", "Within the tag's range")),
    ),
    Method("Force.Release", "End one force", _INSTRUCTOR, (_POINT,)),
    Method("Force.ReleaseAll", "End all forces", _INSTRUCTOR),
    Method(
        "Sim.Step",
        "Advance the plant as fast as possible, and return when done",
        _INSTRUCTOR,
        (Argument("seconds", "Double", f"Plant time, at most {MAX_STEP_S} s"),),
    ),
    Method(
        "Sim.Inject",
        "Add a fault, starting now unless it says otherwise",
        _INSTRUCTOR,
        (Argument("text", "String", "One fault, as YAML or JSON"),),
    ),
    Method(
        "Sim.ClearFault",
        "End the faults of one target, and drop those to come",
        _INSTRUCTOR,
        (
            Argument("target", "String", "What has failed", 200),
            Argument("kind", "String", "Only faults of this kind; empty for all", 200),
        ),
    ),
    Method(
        "Sim.Simulate",
        "In a proof test, set inputs of the safety logic",
        _INSTRUCTOR,
        (Argument("levels", "String", "A JSON object of inputs and their values", MAX_DOCUMENT_BYTES),),
    ),
    Method("Sim.ClearFaults", "End the active faults and drop those to come", _INSTRUCTOR),
    Method(
        "Sim.Load",
        "Start a new run from the design point; speed and Supervisor.Mode stay",
        _INSTRUCTOR,
        (Argument("text", "String", "A scenario as YAML or JSON, or a bundled one's name", MAX_DOCUMENT_BYTES),),
    ),
    Method(
        "Sim.Describe",
        "List this plant's tags, alarms and faults",
        EVERYONE,
        outputs=(Argument("declarations", "String", "As JSON", MAX_DOCUMENT_BYTES),),
        audited=False,
    ),
    Method("Sim.Snapshot", "Capture the plant", _INSTRUCTOR, outputs=_SNAPSHOT),
    Method("Sim.Restore", "Start a new run from a snapshot", _INSTRUCTOR, _SNAPSHOT, shown=0),
)


# Those that act on the simulation alone, so that a scenario can call them.
SCRIPTED = (
    *("SIS.Trip", "SIS.Reset", "SIS.Bypass", "Startup.Begin"),
    *("Sequence.Start", "Sequence.Hold", "Sequence.Resume", "Sequence.Abort"),
    *("Force.Set", "Force.Release", "Force.ReleaseAll", "Sim.ClearFault", "Sim.ClearFaults"),
)


def truth_frame(watched: int) -> str:
    """For struct: what SIS.Answer returns."""
    return f"<I{2 * watched}d"


def plant_methods(valves: Collection[str]) -> dict[str, Method]:
    """Every plant has the same methods, but an outside controller has a command for each of its `valves`."""
    commands = zip(valves, command_tags(valves), strict=True)
    exchange = Method(
        "Controller.Exchange",
        "Write the commands and the heartbeat, then wait as Watch does",
        _CONTROLLER,
        (
            *(Argument(valve.removesuffix("_valve"), "Double", tag) for valve, tag in commands),
            Argument("heartbeat", "UInt32", "Controller.Heartbeat"),
        ),
        _MEASUREMENTS,
        audited=False,
    )
    return {method.name: method for method in (*_DECLARED, exchange)}
