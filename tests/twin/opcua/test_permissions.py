"""Every user against every service and node. What each may do is written out here, apart from the declarations."""

from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua

from tests.simulated import TABLE
from tests.twin.opcua.raw import node, session
from twin.client import PlantClient
from twin.tags.declarations import User

DENIED = "BadUserAccessDenied"
LOOPS = [
    f"{loop}.{item}" for loop in ("TIC101", "TIC102", "FIC101") for item in ("SP", "OP", "MODE", "KC", "TI", "TD", "TF")
]
OPERATOR_CALLS = {
    "SIS.Trip",
    "SIS.Reset",
    "SIS.Bypass",
    *(f"Sequence.{name}" for name in ("Start", "Hold", "Resume", "Abort")),
    "Startup.Begin",
    "Supervisor.Approve",
    "Supervisor.Reject",
    "Supervisor.Request",
}
NOT_THE_SUPERVISORS = {"Supervisor.Mode", "Supervisor.Overrides", "Supervisor.Attached"}


def may_read(user, name):
    return not name.startswith("Truth") or user in ("instructor", "interlock")


def may_write(user, name):
    if user == "supervisor":
        return name in ("TIC101.SP", "FIC101.SP") or (
            name.startswith("Supervisor.") and name not in NOT_THE_SUPERVISORS
        )
    operators = {*LOOPS, "Supervisor.Mode", "Controller.Enabled"}
    return name in {
        "operator": operators,
        "instructor": {*operators, "Sim.Speed"},
        "controller": {"Controller.CoolantValve", "Controller.FeedValve", "Controller.Heartbeat"},
    }.get(user, ())


def may_call(user, name):
    if name == "Sim.Describe":
        return True
    return {
        None: False,
        "operator": name in OPERATOR_CALLS,
        "instructor": name in OPERATOR_CALLS or name.startswith(("Sim.", "Force.")),
        "controller": name in ("Controller.Watch", "Controller.Exchange", "Supervisor.Request"),
        "interlock": name in ("SIS.Attach", "SIS.Answer"),
        "supervisor": name.startswith("Supervisor.") and name not in OPERATOR_CALLS,
    }.get(user, name == "Supervisor.Request")


async def walk(raw):
    """Every node of ours that browsing shows, with its class and a path to it."""
    found, frontier = {}, {node(ua.ObjectIds.ObjectsFolder): []}
    while frontier:
        wanted = [
            ua.BrowseDescription(start, ua.BrowseDirection.Forward, node(ua.ObjectIds.HierarchicalReferences), True)
            for start in frontier
        ]
        results, paths, frontier = (await raw.send("Browse", NodesToBrowse=wanted)).Results, frontier.values(), {}
        for path, result in zip(paths, results, strict=True):
            for reference in result.References:
                name = reference.NodeId.Identifier
                if reference.NodeId.NamespaceIndex == 2 and name not in found:
                    found[name] = (reference.NodeClass, [*path, reference.BrowseName])
                    if not name.startswith("Alarms.") or reference.NodeClass == ua.NodeClass.Object:
                        frontier[node(name)] = found[name][1]
    return found


async def in_batches(act, items):
    return [result for at in range(0, len(items), 200) for result in await act(items[at : at + 200])]


@pytest.mark.parametrize("user", [None, *User])
async def test_each_user_gets_exactly_their_rights_from_every_service_on_every_node(shared, instructor, user):
    async with session(shared, User.INSTRUCTOR) as everything:
        nodes = await walk(everything)
    tags, names = list(instructor.table.tags), list(nodes)
    assert {*tags, *TABLE.methods, "Truth.T.EURange", "Alarms.SIS.TRIP.ActiveState"} <= set(names)
    variables = [name for name in names if nodes[name][0] == ua.NodeClass.Variable]
    hidden = {name for name in names if not may_read(user, name)}
    before = await instructor.value("Supervisor.Overrides")

    def denied(asked, results):
        return {name for name, result in zip(asked, results, strict=True) if result.StatusCode.name == DENIED}

    async with session(shared, user) as raw:
        assert set(await walk(raw)) == set(names) - hidden
        assert denied(variables, await in_batches(raw.read, variables)) == hidden & set(variables)
        assert denied(names, await in_batches(lambda some: raw.read(some, ua.AttributeIds.BrowseName), names)) == hidden

        async def translate(some):
            paths = [
                ua.BrowsePath(
                    node(ua.ObjectIds.ObjectsFolder),
                    ua.RelativePath(
                        [ua.RelativePathElement(ua.NodeId(), False, True, step) for step in nodes[name][1]]
                    ),
                )
                for name in some
            ]
            return (await raw.send("TranslateBrowsePathsToNodeIds", paths)).Results

        reached = await in_batches(translate, names)
        assert {name for name, result in zip(names, reached, strict=True) if not result.Targets} == hidden

        subscription = await raw.subscribe()
        monitored = await in_batches(lambda some: raw.monitor(subscription, some), variables)
        assert denied(variables, monitored) == hidden & set(variables)

        now = datetime.now(UTC)
        details = ua.ReadRawModifiedDetails(False, now - timedelta(seconds=1), now, 1, False)
        past = await raw.send("HistoryRead", details, 0, False, [ua.HistoryReadValueId(node(name)) for name in tags])
        assert denied(tags, past.Results) == hidden & set(tags)

        # Rights are checked before values, so a value of no tag's type shows them and changes nothing.
        written = await in_batches(lambda some: raw.write(*((name, b"x") for name in some)), variables)
        writable = {name for name in tags if may_write(user, name)}
        assert {
            name for name, status in zip(variables, written, strict=True) if status == "BadTypeMismatch"
        } == writable
        assert set(written) <= {"BadTypeMismatch", "BadNotWritable", DENIED}
        levels = await raw.read(tags, ua.AttributeIds.UserAccessLevel)
        assert {name for name, level in zip(tags, levels, strict=True) if (level.Value.Value or 0) & 2} == writable

        for name, executable in zip(
            TABLE.methods, await raw.read(TABLE.methods, ua.AttributeIds.UserExecutable), strict=True
        ):
            status = await raw.call(name.partition(".")[0], name, *[0] * 9)
            assert (status, executable.Value.Value) == (
                ("BadTooManyArguments", True) if may_call(user, name) else (DENIED, False)
            ), name
        for method in (
            "AcknowledgeableConditionType_Acknowledge",
            "ConditionType_Disable",
            "ShelvedStateMachineType_TimedShelve",
        ):
            status = await raw.call("Alarms.SIS.TRIP", getattr(ua.ObjectIds, method), *[0] * 9)
            assert status == ("BadTooManyArguments" if user in ("operator", "instructor") else DENIED)
        for service in ("AddNodes", "DeleteNodes", "AddReferences", "DeleteReferences", "HistoryUpdate"):
            with pytest.raises(ua.uaerrors.BadServiceUnsupported):
                await raw.send(service)
    assert await instructor.value("Supervisor.Overrides") == before


async def test_no_event_live_or_in_history_tells_a_supervisor_of_a_fault(shared, instructor):
    start = datetime.now(UTC)
    async with PlantClient(shared.settings, User.SUPERVISOR) as supervisor, supervisor.events(refresh=False) as events:
        await instructor.call("Sim.Inject", "{kind: bias, target: TI103, size: 0.01}")
        await instructor.step(1)
        await instructor.write("FIC101.SP", 99)
        counted = "too many to record"  # the count of the other tests' refusals comes when it will
        assert (await anext(event async for event in events if counted not in event.message)).source == "FIC101.SP"
        recorded = await supervisor.event_history(start)
        assert [event.source for event in recorded if counted not in event.message] == ["FIC101.SP"]
    assert {"Sim.Inject", "Truth.Faults", "Sim.Step"} < {
        event.source for event in await instructor.event_history(start)
    }


async def test_a_session_that_changes_to_a_lesser_user_loses_its_view_of_the_truth(shared, instructor):
    async with session(shared, User.INSTRUCTOR) as raw:
        await raw.monitor(await raw.subscribe(), ["Truth.T", "Sim.Time"])
        await raw.drain()
        await raw.client.activate_session()
        await instructor.step(1)
        assert {change.ClientHandle for change in await raw.drain()} == {1}


async def test_no_session_reaches_the_subscription_of_another(shared):
    async with session(shared, User.INTERLOCK) as owner, session(shared, User.INSTRUCTOR) as other:
        number = await owner.subscribe()
        (item,) = await owner.monitor(number, ["Truth.T"])
        for service, fields in {
            "ModifySubscription": (number,),
            "Republish": (number, 1),
            "CreateMonitoredItems": (number,),
            "ModifyMonitoredItems": (number,),
            "DeleteMonitoredItems": (number, [item.MonitoredItemId]),
            "SetMonitoringMode": (number, ua.MonitoringMode.Disabled, [item.MonitoredItemId]),
            "SetTriggering": (number, item.MonitoredItemId),
        }.items():
            with pytest.raises(ua.uaerrors.BadSubscriptionIdInvalid):
                await other.send(service, *fields)
        assert (await other.send("DeleteSubscriptions", [number])).Results[0].name == "BadSubscriptionIdInvalid"
        assert (await other.send("SetPublishingMode", False, [number])).Parameters.Results[0].is_bad()
        assert (await other.send("TransferSubscriptions", [number])).Parameters.Results[0].StatusCode.name == DENIED
        assert (
            await other.call(ua.ObjectIds.ConditionType, ua.ObjectIds.ConditionType_ConditionRefresh, number) == DENIED
        )
        assert len(await owner.drain()) == 1
