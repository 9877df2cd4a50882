from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua

from tests.twin.opcua.raw import node, session
from twin.client.records import event_filter, event_of
from twin.errors import UserError


async def next_alarm(events, name):
    async for event in events:
        if event.alarm == name:
            return event
    raise AssertionError


async def test_an_alarm_stays_listed_until_it_has_cleared_and_been_acknowledged(shared, instructor):
    async with instructor.events() as events:
        await instructor.call("SIS.Trip")
        raised = await next_alarm(events, "SIS.TRIP")
        assert (raised.active, raised.acknowledged, raised.retain, raised.severity) == (True, False, True, 900)
        assert await instructor.alarms() == [raised]
        await instructor.step(1)
        await instructor.call("SIS.Reset")
        assert (await next_alarm(events, "SIS.TRIP")).retain
        await instructor.acknowledge("sis.trip", "a drill", raised.id)
        done = await next_alarm(events, "SIS.TRIP")
    assert (done.retain, done.comment, done.user) == (False, "a drill", "instructor")
    assert done in await instructor.event_history(raised.time)
    async with session(shared) as raw:
        (comment,) = await raw.read(["Alarms.SIS.TRIP.Comment"])
        assert comment.Value.Value.Text == "a drill"
    await instructor.call("SIS.Trip")
    with pytest.raises(UserError, match="not of the present occurrence"):
        await instructor.acknowledge("SIS.TRIP", "", raised.id)


async def test_shelving_runs_out_in_plant_time(shared, instructor):
    await instructor.call("Sim.Inject", "{kind: fail, target: TI103}")
    await instructor.step(1)
    await instructor.shelve("TI103.BAD", 5)
    await instructor.step(4)
    async with session(shared) as raw:
        (left,) = await raw.read(["Alarms.TI103.BAD.ShelvingState.UnshelveTime"])
        assert left.Value.Value == pytest.approx(1000)
    assert [alarm.shelved for alarm in await instructor.alarms()] == [True]
    await instructor.step(1)
    assert [(alarm.shelved, alarm.acknowledged) for alarm in await instructor.alarms()] == [(False, False)]


async def test_events_reach_only_the_notifiers_above_them_and_obey_the_where_clause(shared, instructor):
    def element(operator, *operands):
        return ua.ContentFilterElement(ua.FilterOperator[operator], list(operands))

    def literal(value):
        return ua.LiteralOperand(ua.Variant(value))

    wanted = event_filter()
    source = wanted.SelectClauses[3]
    wanted.WhereClause.Elements = [
        element("And", ua.ElementOperand(1), ua.ElementOperand(2)),
        element("OfType", literal(node(ua.ObjectIds.AuditEventType))),
        element("Like", source, literal("_IC10[12].S%")),
    ]
    notifiers = [ua.ObjectIds.Server, "Plant.Reactor", "FIC101", "SIS"]
    async with session(shared) as raw:
        number = await raw.subscribe()
        await raw.monitor(number, notifiers, ua.AttributeIds.EventNotifier, Filter=wanted)
        await instructor.write_many({"FIC101.SP": 99, "TIC101.SP": 349, "TIC101.TF": 0.5})
        await instructor.call("SIS.Trip")
        seen = sorted((event.ClientHandle, event.EventFields[3].Value) for event in await raw.drain())
        assert seen == [(0, "FIC101.SP"), (0, "TIC101.SP"), (1, "FIC101.SP"), (1, "TIC101.SP"), (2, "FIC101.SP")]
        wanted.WhereClause.Elements = [element("Not", ua.ElementOperand(0))]
        (looping,) = await raw.monitor(number, ["SIS"], ua.AttributeIds.EventNotifier, Filter=wanted)
        assert looping.StatusCode.name == "BadEventFilterInvalid"


@pytest.mark.parametrize(("discard_oldest", "expected"), [(True, [None, 92, 93, 94]), (False, [90, 91, 92, None])])
async def test_lost_events_are_owned_up_to_by_one_more_event(shared, instructor, discard_oldest, expected):
    options = {"Filter": event_filter(), "QueueSize": 3, "DiscardOldest": discard_oldest}
    async with session(shared) as raw:
        await raw.monitor(await raw.subscribe(), ["FIC101"], ua.AttributeIds.EventNotifier, **options)
        for value in range(90, 95):
            await instructor.write("FIC101.SP", value)
        queued = [event.EventFields for event in await raw.drain()]
    assert [event_of(fields).new for fields in queued] == expected
    marker = queued[expected.index(None)]
    assert marker[0].Value == node(ua.ObjectIds.EventQueueOverflowEventType)
    assert event_of(marker).source == "Internal/EventQueueOverflow"


async def test_a_command_to_an_alarm_is_audited_under_its_own_event_type(shared, instructor):
    await instructor.call("SIS.Trip")
    (alarm,), start = await instructor.alarms(), await instructor.now()
    await instructor.acknowledge("SIS.TRIP", "a drill")
    await instructor.shelve("SIS.TRIP", 5)
    kinds = [ua.ObjectIds.AuditConditionAcknowledgeEventType, ua.ObjectIds.AuditConditionShelvingEventType]
    async with session(shared) as raw:
        found = await raw.client.nodes.server.read_event_history(start, evtypes=kinds)
    assert [event.EventType.Identifier for event in found] == kinds
    assert (found[0].ConditionEventId, found[0].Comment.Text, found[1].ShelvingTime) == (alarm.id, "a drill", 5000)
    assert [event.kind for event in await instructor.event_history(start)] == ["alarm", "call"] * 2


async def test_history_may_be_asked_for_with_one_time_or_none(shared, instructor):
    start = await instructor.now()
    for value in (91, 92, 93):
        await instructor.write("FIC101.SP", value)
    async with session(shared) as raw:
        setpoint = raw.client.get_node(node("FIC101.SP"))
        onward = [each.Value.Value for each in await setpoint.read_raw_history(start, return_bounds=False)]
        newest_first = [each.Value.Value for each in await setpoint.read_raw_history()]
        assert onward[-1] == 93
        assert newest_first[: len(onward)] == onward[::-1]
        two = await setpoint.history_read(ua.ReadRawModifiedDetails(False, start, ua.get_win_epoch(), 2, False))
    assert ([each.Value.Value for each in two.HistoryData.DataValues], two.ContinuationPoint) == (onward[:2], None)


async def test_a_forced_value_counts_as_good_and_an_extreme_keeps_its_tags_type(instructor):
    await instructor.call("Force.Set", "TI103.PV", 300.0)
    start = await instructor.now()
    await instructor.call("Force.Set", "TI103.PV", 301.0)
    await instructor.write_many({"FIC101.MODE": 0})
    (highest,) = await instructor.aggregate("TI103.PV", start, None, 0, "maximum")
    assert (highest.value, highest.status) == (301, "Good")
    assert (await instructor.history("TI103.PV", start))[-1].status == "GoodLocalOverride"
    (lowest,) = await instructor.aggregate("FIC101.MODE", start, None, 0, "minimum")
    assert (lowest.value, type(lowest.value)) == (0, int)


async def test_history_has_bounds_pages_and_aggregates(shared, instructor):
    start = datetime.now(UTC)
    for value in (90, 80, 70, 60):
        await instructor.write("FIC101.SP", value)
    end = datetime.now(UTC)

    def changes(values):
        """The journal repeats an unchanged value now and then."""
        return list(dict.fromkeys(values))

    recorded = await instructor.history("FIC101.SP", start, end)
    values = [reading.value for reading in recorded]
    assert changes([100, *values]) == [100, 90, 80, 70, 60]
    assert (await instructor.history("FIC101.SP", start, end, bounds=True))[0].value == 100
    for function, expected in (("average", sum(values) / len(values)), ("minimum", 60), ("maximum", max(values))):
        assert [each.value for each in await instructor.aggregate("FIC101.SP", start, end, 0, function)] == [expected]

    async with session(shared) as raw, session(shared) as other:

        async def page(reader, point):
            details, wanted = (
                ua.ReadRawModifiedDetails(False, start, end, 3, False),
                ua.HistoryReadValueId(node("FIC101.SP")),
            )
            wanted.ContinuationPoint = point
            return (await reader.send("HistoryRead", details, ua.TimestampsToReturn.Both, False, [wanted])).Results[0]

        first = await page(raw, None)
        assert (await page(other, first.ContinuationPoint)).StatusCode.name == "BadContinuationPointInvalid"
        second = await page(raw, first.ContinuationPoint)
        paged = first.HistoryData.DataValues + second.HistoryData.DataValues
        assert [(each.Value.Value, each.SourceTimestamp) for each in paged] == [
            (r.value, r.timestamp) for r in recorded
        ]
        assert second.ContinuationPoint is None


async def test_history_keeps_quality_and_every_kind_of_value(instructor):
    start = datetime.now(UTC)
    await instructor.step(0.1)
    await instructor.call("Sim.Inject", "{kind: fail, target: TI103}")
    await instructor.step(0.1)
    await instructor.call("SIS.Trip")
    await instructor.call("Sim.ClearFaults")
    await instructor.step(0.1)
    readings = await instructor.history("TI103.PV", start)
    assert {(reading.status, reading.value is None) for reading in readings} == {
        ("Good", False),
        ("BadSensorFailure", True),
    }
    assert readings[-1].value == await instructor.value("TI103.PV")
    for name in ("SIS.FirstOut", "SIS.Tripped", "TIC101.MODE"):
        assert (await instructor.history(name, start))[-1].value == await instructor.value(name)
    assert await instructor.history("TI103.PV", start - timedelta(days=2), start - timedelta(days=1)) == []
