import math
from datetime import UTC, datetime

import pytest
from asyncua import Client, ua

from tests.twin.opcua.raw import node, session
from twin.errors import Refusal, Refused
from twin.tags.declarations import User

A = ua.AttributeIds


async def test_every_attribute_of_every_tag_reads_with_a_concrete_type_and_both_timestamps(shared, instructor):
    tags = list(instructor.table.tags)
    async with session(shared, User.INSTRUCTOR) as raw:
        for attribute in range(A.NodeId, A.Historizing + 1):
            wanted = "BadAttributeIdInvalid" if A.IsAbstract <= attribute <= A.EventNotifier else "Good"
            if attribute != A.Value:
                assert {value.StatusCode.name for value in await raw.read(tags, attribute)} == {wanted}, attribute
        for name, value, kind in zip(tags, await raw.read(tags), await raw.read(tags, A.DataType), strict=True):
            assert not value.StatusCode.is_bad(), name
            assert value.Value.VariantType.value == kind.Value.Value.Identifier, name
            assert value.SourceTimestamp == value.ServerTimestamp is not None
        assert all(value.Value.Value for value in await raw.read(tags, A.Historizing))
        assert all(value.Value.Value & 4 for value in await raw.read(tags, A.UserAccessLevel))


async def test_a_stock_client_finds_the_model_from_the_objects_folder(shared):
    async with Client(f"opc.tcp://localhost:{shared.port}", timeout=30) as client:
        assert await client.get_namespace_index("urn:exotherm:plant") == 2
        loop = await client.nodes.objects.get_child("2:Plant/2:Reactor/2:TIC101")
        assert (await loop.read_type_definition()).Identifier == "Types.ControllerType"
        pv, mode = await loop.get_child("2:PV"), await loop.get_child("2:MODE")
        assert pv.nodeid.to_string() == "ns=2;s=TIC101.PV"
        assert await pv.read_type_definition() == node(ua.ObjectIds.AnalogItemType)
        unit = await (await pv.get_child("EngineeringUnits")).read_value()
        assert (unit.DisplayName.Text, unit.UnitId) == ("K", 4932940)
        assert await mode.read_type_definition() == node(ua.ObjectIds.MultiStateDiscreteType)
        assert [text.Text for text in await (await mode.get_child("EnumStrings")).read_value()] == ["MAN", "AUTO"]
        (argument,) = await client.get_node("ns=2;s=Sim.Step.InputArguments").read_value()
        assert (argument.Name, argument.DataType) == ("seconds", node(ua.ObjectIds.Double))


async def test_each_node_of_the_plant_is_one_child_once_and_the_notifier_tree_is_there_on_request(shared):
    async def descendants(start, reference):
        found, frontier = [], [start]
        while frontier:
            wanted = [ua.BrowseDescription(each, 0, node(reference), True, ResultMask=63) for each in frontier]
            results = [
                (await raw.send("Browse", NodesToBrowse=wanted[at : at + 100])).Results
                for at in range(0, len(wanted), 100)
            ]
            families = [result.References for some in results for result in some]
            assert all(len({each.BrowseName.to_string() for each in family}) == len(family) for family in families)
            found += (frontier := [each.NodeId for family in families for each in family])
        return [each.Identifier for each in found if each.NamespaceIndex == 2]

    async with session(shared, User.INSTRUCTOR) as raw:
        children = await descendants(node(ua.ObjectIds.ObjectsFolder), ua.ObjectIds.HierarchicalReferences)
        notifiers = await descendants(node(ua.ObjectIds.Server), ua.ObjectIds.HasEventSource)
    assert len(children) == len(set(children))
    assert "TIC101.PV" in children
    assert {"Plant", "Plant.Reactor", "TIC101"} <= set(notifiers)


async def test_capabilities_and_diagnostics_are_filled_in(shared):
    prefixes = (
        "Server_ServerCapabilities_M",
        "Server_ServerCapabilities_OperationLimits_",
        "Server_ServerStatus",
        "HistoryServerCapabilities_",
        "Server_ServerDiagnostics_",
    )
    names = [name for name in vars(ua.ObjectIds) if name.startswith(prefixes)]
    async with session(shared, User.OPERATOR) as raw:
        await raw.subscribe()
        values = dict(zip(names, await raw.read([getattr(ua.ObjectIds, name) for name in names]), strict=True))
    assert [name for name, value in values.items() if value.StatusCode.is_good() and value.Value.Value is None] == []
    summary = values["Server_ServerDiagnostics_ServerDiagnosticsSummary"].Value.Value
    assert summary.CurrentSessionCount >= 2
    assert (
        summary.CurrentSubscriptionCount
        == len(values["Server_ServerDiagnostics_SubscriptionDiagnosticsArray"].Value.Value)
        >= 1
    )


async def test_the_server_object_offers_no_null_variable_and_no_method_that_is_not_there(shared):
    found, frontier = {}, [node(ua.ObjectIds.ObjectsFolder)]
    async with session(shared, User.OPERATOR) as raw:
        while frontier:
            wanted = [
                ua.BrowseDescription(start, 0, node(ua.ObjectIds.HierarchicalReferences), True) for start in frontier
            ]
            results = (await raw.send("Browse", NodesToBrowse=wanted)).Results
            assert all(result.StatusCode.is_good() for result in results)
            below = [each for result in results for each in result.References if not each.NodeId.NamespaceIndex]
            found |= {each.NodeId.Identifier: each.NodeClass for each in below}
            frontier = [each.NodeId for each in below]
        variables = [number for number, kind in found.items() if kind == ua.NodeClass.Variable]
        values = dict(zip(variables, await raw.read(variables), strict=True))
    assert [ua.ObjectIdNames[number] for number, data in values.items() if data.Value.Value is None] == []
    methods = {ua.ObjectIdNames[number] for number, kind in found.items() if kind == ua.NodeClass.Method}
    assert methods == {"Server_GetMonitoredItems", "Server_ResendData"}


async def test_the_servers_clock_is_stamped_anew_in_a_paused_plant(shared, instructor):
    async with session(shared) as raw:
        asked = datetime.now(UTC)
        (clock,) = await raw.read([ua.ObjectIds.Server_ServerStatus_CurrentTime])
    assert clock.SourceTimestamp >= asked


async def test_each_bad_write_gets_its_own_status_and_the_good_one_among_them_holds(shared, instructor):
    bad_quality = ua.DataValue(351.0, ua.StatusCode(ua.StatusCodes.BadSensorFailure))
    cases = [
        ("TIC101.SP", math.nan, "BadInvalidArgument"),
        ("TIC101.SP", math.inf, "BadInvalidArgument"),
        ("TIC101.SP", 999.0, "BadOutOfRange"),
        ("TIC101.SP", [351.0], "BadTypeMismatch"),
        ("TIC101.SP", "351", "BadTypeMismatch"),
        ("TIC101.SP", True, "BadTypeMismatch"),
        ("TIC101.SP", None, "BadTypeMismatch"),
        ("TIC101.SP", bad_quality, "BadWriteNotSupported"),
        ("TIC101.OP", 300.0, "BadInvalidState"),
        ("TIC101.MODE", 0.5, "BadOutOfRange"),
        ("TIC101.PV", 300.0, "BadNotWritable"),
        ("Sim.Speed", 2.0, "BadUserAccessDenied"),
        ("Nothing", 1.0, "BadNodeIdUnknown"),
        ("FIC101.SP", ua.Variant(90, ua.VariantType.Int16), "Good"),
        ("FIC101.SP", ua.Variant(90.5, ua.VariantType.Float), "Good"),
    ]
    start = datetime.now(UTC)
    async with session(shared, User.OPERATOR) as raw:
        assert await raw.write(*(case[:2] for case in cases)) == [case[2] for case in cases]
    assert [each.value for each in (await instructor.read(["TIC101.SP", "FIC101.SP"])).values()] == [350, 90.5]
    audit = await instructor.event_history(start)
    assert [(event.source.removeprefix("ns=2;s="), event.user, event.accepted) for event in audit] == [
        (name, "operator", status == "Good") for name, _, status in cases
    ]
    assert (audit[-1].old, audit[-1].new) == (90, 90.5)


async def test_the_client_passes_on_the_plants_own_reason(instructor):
    with pytest.raises(Refused, match="put it in MAN first") as refused:
        await instructor.write("tic102.op", 10)
    assert refused.value.refusal == Refusal.WRONG_MODE
    with pytest.raises(Refused, match="Did you mean 'coolant_valve'"):
        await instructor.call("Sim.Inject", "{kind: stuck, target: colant_valve}")
    with pytest.raises(Refused, match="must be a Double") as refused:
        await instructor.call("Sim.Step", "ten")
    assert refused.value.refusal == Refusal.WRONG_TYPE


async def test_a_read_never_mixes_two_scans_at_speed(instructor):
    await instructor.write("Sim.Speed", 200)
    stamps = {}
    while len(stamps) < 4:
        readings = await instructor.read()
        assert readings["R101.Margin"].value == 360 - readings["TIC101.PV"].value
        (stamp,) = {reading.timestamp for reading in readings.values()}
        stamps.setdefault(readings["Sim.Time"].value, stamp)
    await instructor.write("Sim.Speed", 0)
    assert list(stamps.values()) == sorted(set(stamps.values()))


async def test_a_method_checks_its_object_and_arguments(shared):
    async with session(shared, User.INSTRUCTOR) as raw:
        assert await raw.call("SIS", "Sim.Step", 1.0) == "BadMethodInvalid"
        assert await raw.call("Sim", "Sim.Step") == "BadArgumentsMissing"
        for method, arguments, statuses in (
            ("Force.Set", ("TIC101.PV", "ten"), ["Good", "BadTypeMismatch"]),
            ("Sim.Inject", ("x" * 20_000,), ["BadOutOfRange"]),
        ):
            result = await raw.result_of(method.partition(".")[0], method, *arguments)
            assert result.StatusCode.name == "BadInvalidArgument"
            assert [status.name for status in result.InputArgumentResults] == statuses
        assert await raw.call("Sim", "Sim.Step", math.nan) == "BadInvalidArgument"
        for seconds in (-1, 0.001, 86_401, 1e300):
            assert await raw.call("Sim", "Sim.Step", seconds) == "BadOutOfRange"
        assert await raw.call("Sim", "Sim.Load", __file__) == "BadInvalidArgument"
        assert await raw.call("Sim", "Sim.Step", 1) == "Good"
