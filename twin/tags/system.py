"""The tags that belong to no process unit: the interlock's, the supervisor's and the simulation's."""

from twin.tags.declarations import OPERATORS, TRUTH_READERS, Kind, SupervisorMode, Tag, Unit

MODULES = {
    "SIS": "Safety interlock",
    "Supervisor": "Supervisory control",
    "Sim": "Simulation controls",
    "Truth": "The true state, which no instrument shows",
}


def system_unit() -> Unit:
    tags = (
        Tag("SIS.Tripped", "The trip latch", "tripped", Kind.FLAG),
        Tag("SIS.FirstOut", "The first cause of the standing trip", "first_out", Kind.TEXT),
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
        Tag("Sim.Time", "Plant time since the run began", "time_s", unit="s", high=1e9),
        Tag("Truth.Faults", "The faults now active", kind=Kind.TEXT, readers=TRUTH_READERS),
    )
    return Unit("System", "Safety, supervision and simulation", MODULES, tags)
