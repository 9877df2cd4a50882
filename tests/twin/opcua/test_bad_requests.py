"""Sound requests of every service, with a few bytes changed: each gets an answer, and none an internal error."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary

from tests.twin.opcua.raw import VALUE, node, session
from twin.client.records import event_filter
from twin.tags.declarations import User

MUTATIONS = 150
BYTES = (0, 1, 2, 3, 0x7F, 0x80, 0xF0, 0xFF)


def sound_requests(number, item):
    now, both = datetime.now(UTC), ua.TimestampsToReturn.Both
    before, target = now - timedelta(seconds=1), ua.ReadValueId(node("TI103.PV"), VALUE)
    events = ua.EventFilter(event_filter().SelectClauses[:2])
    like = [events.SelectClauses[0], ua.LiteralOperand(ua.Variant("[a-z]%"))]
    events.WhereClause.Elements = [ua.ContentFilterElement(ua.FilterOperator.Like, like)]
    watching = ua.MonitoringParameters(1, 100, ua.DataChangeFilter(1, 1, 0.5), 2, True)
    on_events = ua.MonitoringParameters(1, 0, events)
    notifier = ua.ReadValueId(node(ua.ObjectIds.Server), ua.AttributeIds.EventNotifier)
    past, step = (
        [ua.HistoryReadValueId(target.NodeId)],
        ua.RelativePathElement(node(47), False, True, ua.QualifiedName("PV", 2)),
    )
    average = node(ua.ObjectIds.AggregateFunction_Average)
    comment = [ua.Variant(b"12345678"), ua.Variant(ua.LocalizedText("seen"))]
    return [
        ("GetEndpoints", "opc.tcp://[::1]:4840"),
        ("ActivateSession", ua.SignatureData(), [], [], ua.UserNameIdentityToken("username", "nobody", b"x", "y")),
        ("Read", 0, both, [target, ua.ReadValueId(node(ua.ObjectIds.Server_NamespaceArray), VALUE, "0:1")]),
        ("Write", [ua.WriteValue(node("TIC101.TF"), VALUE, Value=ua.DataValue(0.5))]),
        ("Browse", ua.ViewDescription(), 2, [ua.BrowseDescription(node("SIS"), 0, node(33), True)]),
        ("BrowseNext", False, [b"1234"]),
        ("TranslateBrowsePathsToNodeIds", [ua.BrowsePath(node("TIC101"), ua.RelativePath([step]))]),
        ("Call", [ua.CallMethodRequest(node("Alarms.SIS.TRIP"), node(9111), comment)]),
        ("Call", [ua.CallMethodRequest(node("Supervisor"), node("Supervisor.Reject"), [ua.Variant("1")])]),
        ("ModifySubscription", number, 100, 100_000, 10),
        ("CreateMonitoredItems", number, both, [ua.MonitoredItemCreateRequest(target, 2, watching)]),
        ("CreateMonitoredItems", number, both, [ua.MonitoredItemCreateRequest(notifier, 2, on_events)]),
        ("ModifyMonitoredItems", number, both, [ua.MonitoredItemModifyRequest(item, watching)]),
        ("SetTriggering", number, item, [item], [item]),
        ("HistoryRead", ua.ReadRawModifiedDetails(False, before, now, 2, True), both, False, past),
        ("HistoryRead", ua.ReadProcessedDetails(before, now, 500, [average]), both, False, past),
        (
            "HistoryRead",
            ua.ReadEventDetails(2, before, now, events),
            both,
            False,
            [ua.HistoryReadValueId(notifier.NodeId)],
        ),
    ]


async def test_no_mangled_request_causes_an_internal_error(shared, instructor, caplog):
    draw = random.Random(0)
    async with session(shared, User.OPERATOR) as raw:
        number, protocol = await raw.subscribe(), raw.client.uaclient.protocol
        (item,) = await raw.monitor(number, ["TI103.PV"])
        for service, *fields in sound_requests(number, item.MonitoredItemId):
            request = getattr(ua, f"{service}Request")(Parameters=getattr(ua, f"{service}Parameters")(*fields))
            request.RequestHeader.AuthenticationToken = protocol.authentication_token
            sound, answers = struct_to_binary(request), []
            for _ in range(MUTATIONS):
                mangled = bytearray(sound)
                for _ in range(draw.randint(1, 2)):
                    mangled[-draw.randint(1, len(struct_to_binary(request.Parameters)))] = draw.choice(BYTES)
                protocol._request_id += 1
                answers.append(protocol._callbackmap.setdefault(protocol._request_id, asyncio.Future()))
                protocol.transport.write(
                    protocol._connection.message_to_binary(bytes(mangled), request_id=protocol._request_id)
                )
                if len(answers) % 25 == 0:
                    await asyncio.gather(*answers)
        await instructor.call("SIS.Trip")
        await instructor.step(1)
    assert [record.exc_info[1] for record in caplog.records if record.exc_info] == []


async def test_no_operator_on_any_pair_of_types_can_fail_the_event_that_it_judges(shared, instructor):
    fields = event_filter().SelectClauses[:6]
    literals = [None, 1, "[z-a", b"x", [1], node(1), ua.StatusCode(), ua.LocalizedText(), datetime.now(UTC)]
    async with session(shared) as raw:
        number = await raw.subscribe()
        for operator in ("Equals", "GreaterThan", "LessThanOrEqual", "Like", "InList", "Or", "BitwiseAnd"):
            elements = [
                ua.ContentFilterElement(ua.FilterOperator[operator], [field, ua.LiteralOperand(ua.Variant(literal))])
                for field in fields
                for literal in literals
            ]
            wanted = ua.EventFilter(fields, ua.ContentFilter(elements))
            (item,) = await raw.monitor(number, ["SIS"], ua.AttributeIds.EventNotifier, Filter=wanted)
            item.StatusCode.check()
        await instructor.call("SIS.Trip")
        assert [alarm.alarm for alarm in await instructor.alarms()] == ["SIS.TRIP"]
