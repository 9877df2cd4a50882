import asyncio

import pytest
from asyncua import ua

from tests.live import eventually
from tests.twin.opcua.raw import Raw, opened, session
from twin.config.secrets import known_password
from twin.tags.declarations import User

OVERFLOW = 0x480


def deadband(kind, size):
    return ua.DataChangeFilter(ua.DataChangeTrigger.StatusValue, kind, size)


async def write_each(instructor, values):
    for value in values:
        await instructor.write("FIC101.SP", value)


def values_of(changes):
    return [change.Value.Value.Value for change in changes]


@pytest.mark.parametrize("kind", [ua.DeadbandType.Absolute, ua.DeadbandType.Percent])
async def test_a_deadband_counts_from_the_last_value_sent(shared, instructor, kind):
    tag = instructor.table.tags["FIC101.SP"]
    size = 3 if kind == ua.DeadbandType.Absolute else 300 / (tag.high - tag.low)
    async with session(shared) as raw:
        await raw.monitor(await raw.subscribe(), ["FIC101.SP"], Filter=deadband(kind, size))
        await write_each(instructor, [98, 97.1, 96.9, 95, 93])
        assert values_of(await raw.drain()) == [100, 96.9, 93]


@pytest.mark.parametrize("options", [{"Filter": deadband(ua.DeadbandType.Absolute, 50)}, {"SamplingInterval": 3.6e6}])
async def test_a_change_of_quality_passes_any_deadband_and_sampling_interval(shared, instructor, options):
    async with session(shared) as raw:
        await raw.monitor(await raw.subscribe(), ["TI103.PV"], **options)
        await instructor.call("Sim.Inject", "{kind: fail, target: TI103}")
        await instructor.step(1)
        await instructor.call("Sim.ClearFaults")
        await instructor.step(1)
        assert [change.Value.StatusCode.name for change in await raw.drain()] == ["Good", "BadSensorFailure", "Good"]


async def test_the_timestamp_trigger_tells_of_no_constant_and_of_every_change(shared, instructor):
    names = [
        "FIC101.SP",
        "TIC101.KC",
        "TIC101.PV.EURange",
        "Alarms.TIC101.HI.Severity",
        ua.ObjectIds.Server_ServiceLevel,
    ]
    async with session(shared) as raw:
        trigger = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValueTimestamp)
        await raw.monitor(await raw.subscribe(), names, Filter=trigger)
        await write_each(instructor, [98, 98, 97])
        await instructor.step(1)
        await asyncio.sleep(0.5)
        async with asyncio.timeout(30):
            assert sorted(change.ClientHandle for change in await raw.drain()) == [0, 0, 0, 1, 2, 3, 4]


async def test_a_deadband_that_makes_no_sense_is_refused(shared):
    async with session(shared) as raw:
        number = await raw.subscribe()
        for name, kind, size, status in (
            ("TIC101.PV", ua.DeadbandType.Percent, 101, "BadDeadbandFilterInvalid"),
            ("TIC101.PV", ua.DeadbandType.Absolute, float("nan"), "BadDeadbandFilterInvalid"),
            ("SIS.FirstOut", ua.DeadbandType.Absolute, 1, "BadFilterNotAllowed"),
            ("TIC101.MODE", ua.DeadbandType.Percent, 1, "BadDeadbandFilterInvalid"),
        ):
            assert (await raw.monitor(number, [name], Filter=deadband(kind, size)))[0].StatusCode.name == status


async def test_a_sampling_interval_thins_changes_out_and_ends_on_the_last(shared, instructor):
    async with session(shared) as raw:
        (item,) = await raw.monitor(await raw.subscribe(), ["FIC101.SP"], SamplingInterval=450)
        assert item.RevisedSamplingInterval == 500
        await write_each(instructor, range(99, 59, -1))
        seen = []
        while seen[-1:] != [60]:
            seen += values_of(await raw.drain())
        assert len(seen) < 20


@pytest.mark.parametrize(
    ("size", "discard_oldest", "kept", "flagged"),
    [(3, True, [97, 96, 95], [97]), (3, False, [100, 99, 95], [95]), (1, False, [95], [])],
)
async def test_a_full_queue_discards_as_asked_and_marks_the_gap(
    shared, instructor, size, discard_oldest, kept, flagged
):
    async with session(shared) as raw:
        await raw.monitor(await raw.subscribe(), ["FIC101.SP"], QueueSize=size, DiscardOldest=discard_oldest)
        await write_each(instructor, [99, 98, 97, 96, 95])
        changes = await raw.drain()
    assert values_of(changes) == kept
    assert values_of(change for change in changes if change.Value.StatusCode.value == OVERFLOW) == flagged


async def test_keep_alives_come_at_interval_zero_and_use_up_no_sequence_number(shared):
    async with session(shared) as raw:
        with pytest.raises(ua.uaerrors.BadNoSubscription):
            await raw.publish()
        await raw.subscribe(interval_ms=0)
        messages = [(await raw.publish()).NotificationMessage for _ in range(2)]
    assert [(message.SequenceNumber, message.NotificationData) for message in messages] == [(1, [])] * 2


async def test_a_message_can_be_had_again_until_it_is_acknowledged(shared, instructor):
    async with session(shared) as raw:
        number = await raw.subscribe(most=1)
        await raw.monitor(number, ["FIC101.SP", "TIC101.SP"])
        first = await raw.publish()
        assert (first.AvailableSequenceNumbers, first.MoreNotifications) == ([1], True)
        assert (await raw.send("Republish", number, 1)).NotificationMessage == first.NotificationMessage
        second = await raw.publish((number, 1), (number, 7))
        assert [status.name for status in second.Results] == ["Good", "BadSequenceNumberUnknown"]
        with pytest.raises(ua.uaerrors.BadMessageNotAvailable):
            await raw.send("Republish", number, 1)


async def test_a_transferred_subscription_goes_on_in_its_new_session(shared, instructor):
    async with session(shared, User.OPERATOR) as old, session(shared, User.OPERATOR) as new:
        number = await old.subscribe()
        await old.monitor(number, ["FIC101.SP"])
        await old.drain()
        (result,) = (await new.send("TransferSubscriptions", [number], True)).Parameters.Results
        assert (result.StatusCode.name, result.AvailableSequenceNumbers) == ("Good", [1])
        assert (await old.publish()).NotificationMessage.NotificationData[
            0
        ].Status.name == "GoodSubscriptionTransferred"
        await write_each(instructor, [90])
        assert values_of(await new.drain()) == [100, 90]


async def test_a_client_can_list_its_items_and_have_their_values_again(shared, instructor):
    server, listing = ua.ObjectIds.Server, ua.ObjectIds.Server_GetMonitoredItems
    async with session(shared) as raw, session(shared) as other:
        number = await raw.subscribe()
        items = await raw.monitor(number, ["TIC101.SP", "FIC101.SP"])
        await raw.drain()
        outputs = (await raw.result_of(server, listing, number)).OutputArguments
        assert [output.Value for output in outputs] == [[item.MonitoredItemId for item in items], [0, 1]]
        assert await raw.call(server, ua.ObjectIds.Server_ResendData, number) == "Good"
        assert [change.Value.Value.Value for change in await raw.drain()] == [350, 100]
        assert await other.call(server, listing, number) == "BadUserAccessDenied"
        refresh = ua.ObjectIds.ConditionType, ua.ObjectIds.ConditionType_ConditionRefresh
        assert await raw.call(*refresh, number) == "BadNothingToDo"


async def test_a_session_outlives_its_connection_and_loses_no_change(shared, instructor):
    async with session(shared, User.OPERATOR) as raw:
        await raw.monitor(await raw.subscribe(), ["FIC101.SP"])
        first, token = raw.client, raw.client.uaclient.protocol.authentication_token
        first.disconnect_socket()
    await write_each(instructor, [90, 80])
    async with opened(shared) as second:
        second.uaclient.protocol.authentication_token = token
        second.uaclient.session.restore_authentication_token(token)
        with pytest.raises(ua.uaerrors.BadSecureChannelIdInvalid):
            await Raw(second).read(["FIC101.SP"])
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            await second.activate_session()
        await second.activate_session("operator", known_password(shared.settings, User.OPERATOR))
        assert values_of(await Raw(second).drain()) == [100, 90, 80]
        await second.uaclient.close_session(True)


async def test_a_subscription_that_nobody_collects_times_out(shared):
    async with session(shared, User.OPERATOR) as raw:
        number = await raw.subscribe(lifetime=1)

        async def gone():
            (listed,) = await raw.read([ua.ObjectIds.Server_ServerDiagnostics_SubscriptionDiagnosticsArray])
            await asyncio.sleep(0.1)
            return number not in [each.SubscriptionId for each in listed.Value.Value]

        await eventually(gone)
        assert (await raw.publish()).NotificationMessage.NotificationData[0].Status.name == "BadTimeout"


async def test_modes_and_triggering_decide_what_is_reported(shared, instructor):
    async with session(shared) as raw:
        number = await raw.subscribe()
        (sampled,) = await raw.monitor(number, ["FIC101.SP"], mode=ua.MonitoringMode.Sampling, QueueSize=1)
        (trigger,) = await raw.monitor(number, ["TIC101.SP"])
        await raw.send("SetTriggering", number, trigger.MonitoredItemId, [sampled.MonitoredItemId])
        await write_each(instructor, [90])
        assert values_of(await raw.drain()) == [350]
        await raw.send("SetPublishingMode", False, [number])
        await instructor.write("TIC101.SP", 349)
        assert await raw.drain() == []
        await raw.send("SetPublishingMode", True, [number])
        assert values_of(await raw.drain()) == [349, 90]


async def test_a_long_step_holds_up_nothing_else_on_its_session(instructor):
    async with instructor.subscribe(["Sim.Time"]) as changes:
        stepping = asyncio.create_task(instructor.step(86_400))
        while not (await anext(changes))["Sim.Time"].value:
            pass
        assert not stepping.done()
        await instructor.call("Sim.Load", "nominal")
        with pytest.raises(Exception, match="new run began"):
            await stepping
