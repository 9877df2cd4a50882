"""The tags that belong to no process unit: the interlock's, the supervisor's and the simulation's."""

from twin.tags.declarations import OPERATORS, TRUTH_READERS, Kind, SupervisorMode, Tag, Unit, User

MAX_SPEED = 10_000

MODULES = {
    "SIS": "Safety interlock",
    "Sequence": "Commands to the sequences",
    "Supervisor": "Supervisory control",
    "Sim": "Simulation controls",
    "Truth": "The true state, which no instrument shows",
}


def system_unit() -> Unit:
    tags = (
        Tag("SIS.Tripped", "The trip latch", "tripped", Kind.FLAG),
        Tag("SIS.FirstOut", "The first cause of the standing trip", "first_out", Kind.TEXT),
        Tag("SIS.Bypassed", "The scenario has switched the plant's trips off", "trips_bypassed", Kind.FLAG),
        Tag("SIS.Attached", "The interlock is attached and answering", kind=Kind.FLAG),
        Tag("SIS.Permissive", "No trip cause stands, so a reset is allowed", kind=Kind.FLAG),
        Tag(
            "Supervisor.Mode",
            "What the supervisor may do: advise, write what is approved, or write",
            "supervisor_mode",
            Kind.STATE,
            high=len(SupervisorMode) - 1,
            states=tuple(mode.name.lower() for mode in SupervisorMode),
            writers=OPERATORS,
        ),
        Tag(
            "Supervisor.Overrides", "Operator actions so far; each cancels goals and approvals", "overrides", Kind.COUNT
        ),
        Tag("Supervisor.Attached", "A supervisor is attached and answering", kind=Kind.FLAG),
        Tag("Sim.Time", "Plant time since the run began", "time_s", unit="s", high=1e9),
        Tag(
            "Sim.Speed",
            "Plant seconds per second; 0 pauses",
            high=MAX_SPEED,
            writers=frozenset({User.INSTRUCTOR}),
        ),
        Tag("Sim.Run", "Identifies the run; a load, a restore or a restart changes it", kind=Kind.COUNT),
        Tag("Sim.Plant", "The digest of the plant's description and parameters", kind=Kind.TEXT),
        Tag("Sim.Kind", "Which plant this is: a bundled one's name, or that of its file", kind=Kind.TEXT),
        Tag("Sim.Started", "The plant has its interlock, and any supervisor that it waits for", kind=Kind.FLAG),
        Tag("Sim.Lateness", "The longest delay of a real-time scan in the last second", unit="ms", high=1e6),
        Tag("Truth.Faults", "The faults now active", kind=Kind.TEXT, readers=TRUTH_READERS),
        Tag("Truth.Schedule", "The active and waiting faults, with their times", kind=Kind.TEXT, readers=TRUTH_READERS),
        Tag("Truth.Scenario", "The scenario that this run began with", kind=Kind.TEXT, readers=TRUTH_READERS),
    )
    return Unit("System", "Safety, supervision and simulation", MODULES, tags)
