import asyncio
import json
from types import SimpleNamespace

import pytest

from exotherm.offline.runner import run
from supervisor.policy import Decision
from tests.live import becomes, plant_in_thread, running_plant, stop
from twin.client import PlantClient
from twin.client.supervision import Frame, Landing, Request, Ruling, SupervisorLink
from twin.config.scenario import load_scenario
from twin.errors import Refusal, Refused, UserError
from twin.live.links import feed, mailbox
from twin.measurements import Measurements, measured_columns
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode, User


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant")) as plant:
        yield plant


@pytest.fixture
async def instructor(shared):
    async with PlantClient(shared.settings, User.INSTRUCTOR) as client:
        await client.write("Supervisor.Mode", SupervisorMode.AUTO)
        await client.call("Sim.Load", "seed: 1")
        yield client


@pytest.fixture
async def link(shared, instructor):
    async with PlantClient(shared.settings, User.SUPERVISOR) as client:
        yield await SupervisorLink.attach(client)


async def one_second(instructor, link):
    """The frame, and what came before it."""
    stepping, earlier = asyncio.create_task(instructor.step(1)), []
    while not isinstance(message := await link.receive(), Frame):
        earlier.append(message)
    await link.answer(message)
    await stepping
    return message, earlier


async def propose(link, name, expires_s=60, feed=80):
    proposal = {"id": name, "setpoints": {"FIC101.SP": feed, "TIC101.SP": 348}, "reason": "", "expires_s": expires_s}
    await link.client.write("Supervisor.Proposal", json.dumps(proposal))


class Meddler:
    """Its setpoints depend on every bit that it has seen."""

    def __init__(self):
        self.seen = []

    def decide(self, measurements):
        self.seen.append(measurements.to_bytes())
        return Decision({"FIC101.SP": 100 + (measurements["TIC101.PV"] % 1)}) if measurements.time_s % 3 == 0 else None


async def test_a_live_run_repeats_the_offline_one_bit_for_bit_through_a_trip(tmp_path):
    file = tmp_path / "run.yaml"
    file.write_text(
        "{duration_min: 1, seed: 4, variation: true, actions: [{at_min: 0.105, write: TIC101.SP, value: 351}],"
        " faults: [{at_min: 0.2, kind: capacity, target: coolant_valve, size: 0.1}]}"
    )
    options = {"scenario": str(file), "mode": "auto", "speed": 10_000, "wait_for_supervisor": True}
    async with running_plant(tmp_path, **options) as plant:
        client, live, landings = await plant.client(User.SUPERVISOR), Meddler(), []
        await becomes(client, "SIS.Attached", True)
        assert await client.value("Sim.Time") == 0
        link = await SupervisorLink.attach(client)
        async for message in link:
            if isinstance(message, Landing):
                landings.append((message.time_s, message.new, message.refusal))
                continue
            measurements = Measurements.from_bytes(message.packed, measured_columns(client.table))
            if (decision := live.decide(measurements)) and not measurements["SIS.Tripped"]:
                await link.submit(message.run, message.time_s, decision.setpoints)
            if message.time_s == 60:
                break
            await link.answer(message)
        final = json.loads(await (await plant.client()).call("Sim.Snapshot"))["simulation"]["state"]

    class UntilTripped(Meddler):
        def decide(self, measurements):
            decision = super().decide(measurements)
            return None if measurements["SIS.Tripped"] else decision

    policy = UntilTripped()
    offline = run(Simulation(plant.settings.plant, load_scenario(str(file), client.table), SupervisorMode.AUTO), policy)
    assert offline.summary()["tripped"]
    assert live.seen == policy.seen
    assert final == offline.simulation.snapshot()["state"]
    assert landings == [(w.time_s, w.new, w.refusal) for w in offline.writes if w.user == User.SUPERVISOR]
    assert any(refusal for *_, refusal in landings)


async def test_setpoints_are_all_or_none_and_must_rest_on_fresh_data_of_this_run(instructor, link):
    frame, _ = await one_second(instructor, link)
    for run_id, time_s, setpoints, reason in (
        (frame.run, 1, {"FIC101.SP": 80, "TIC101.SP": 357}, "315 to 352"),
        (frame.run, 1, {"Supervisor.T2": 1}, "may move only"),
        (frame.run, 1, {"FIC101.SP": float("nan")}, "finite"),
        (frame.run + 1, 1, {"FIC101.SP": 80}, "another run"),
        (frame.run, 9, {"FIC101.SP": 80}, "last 5 s"),
    ):
        with pytest.raises(Refused, match=reason):
            await link.submit(run_id, time_s, setpoints)
    await instructor.write("TIC101.SP", 349)
    with pytest.raises(Refused, match="operator acted"):
        await link.submit(frame.run, 1, {"FIC101.SP": 80})
    assert (await one_second(instructor, link))[1] == []
    await link.client.write("FIC101.SP", 70)
    assert await instructor.value("FIC101.SP") == 70
    await instructor.write("Supervisor.Mode", SupervisorMode.ADVISORY)
    with pytest.raises(Refused, match="advisory"):
        await link.client.write("FIC101.SP", 60)


async def test_supervised_mode_lets_through_what_was_approved_once(instructor, link):
    await instructor.write("Supervisor.Mode", SupervisorMode.SUPERVISED)
    frame, _ = await one_second(instructor, link)
    await propose(link, "7")
    with pytest.raises(Refused, match="no approval"):
        await link.client.write("FIC101.SP", 80)
    with pytest.raises(Refused, match="new id"):
        await propose(link, "7", feed=120)
    await instructor.call("Supervisor.Approve", 7)
    assert await link.receive() == Ruling(frame.run, 1, "7", True, "instructor")
    with pytest.raises(Refused, match="not what was approved"):
        await link.submit(frame.run, 1, {"FIC101.SP": 81})
    await link.submit(frame.run, 1, {"FIC101.SP": 80, "TIC101.SP": 348})
    with pytest.raises(Refused, match="no approval"):
        await link.client.write("FIC101.SP", 80)
    with pytest.raises(Refused, match="already been decided"):
        await instructor.call("Supervisor.Approve", "7")
    _, landed = await one_second(instructor, link)
    assert [(each.time_s, each.old, each.new, each.refusal) for each in landed] == [
        (2, 100, 80, None),
        (2, 350, 348, None),
    ]


async def test_a_proposal_that_is_unknown_expired_or_overridden_cannot_be_approved(instructor, link):
    await instructor.write("Supervisor.Mode", SupervisorMode.SUPERVISED)
    await propose(link, "a", expires_s=0.5)
    await one_second(instructor, link)
    for name, reason in (("x", "unknown"), ("a", "expired")):
        with pytest.raises(Refused, match=reason):
            await instructor.call("Supervisor.Approve", name)
    await propose(link, "b")
    await instructor.write("TIC101.SP", 349)
    with pytest.raises(Refused, match="overridden"):
        await instructor.call("Supervisor.Reject", "b")
    for name, cancel in (("c", instructor.write("TIC101.SP", 350)), ("d", instructor.call("Sim.Load", "nominal"))):
        await propose(link, name)
        await instructor.call("Supervisor.Approve", name)
        await cancel
        with pytest.raises(Refused, match="no approval"):
            await link.client.write("FIC101.SP", 80)


async def test_a_silent_supervisor_is_alarmed_and_left_behind_until_it_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "WATCHDOG_S", 0.5)
    async with running_plant(tmp_path) as plant:
        instructor, link = await plant.client(), await SupervisorLink.attach(await plant.client(User.SUPERVISOR))
        await link.client.write("Supervisor.Temperature", 350.0)
        await instructor.step(4)
        assert [(alarm.alarm, alarm.active) for alarm in await instructor.alarms()] == [("Supervisor.SILENT", True)]
        assert (await instructor.read())["Supervisor.Temperature"].status == "UncertainLastUsableValue"
        stale = await link.receive()
        await link.answer(stale)
        frame, _ = await one_second(instructor, link)
        assert [(each.time_s, each.skipped) for each in (stale, frame)] == [(2, 1), (5, 2)]
        assert [alarm.active for alarm in await instructor.alarms()] == [False]


async def test_each_caller_gets_only_their_own_reply_while_paused(shared, instructor, link):
    async with PlantClient(shared.settings, User.AGENT) as agent:
        asked = [asyncio.create_task(client.request("ask", client.user)) for client in (agent, instructor)]
        requests = {(request := await link.receive()).user: request for _ in asked}
        assert all(isinstance(each, Request) and each.payload == user for user, each in requests.items())
        assert await agent.value("Supervisor.Attached")
        await link.refuse(requests[User.INSTRUCTOR], "Not that.", Refusal.OUT_OF_RANGE)
        await link.reply(requests[User.AGENT], "yours")
        assert await asked[0] == "yours"
        with pytest.raises(Refused, match="Not that"):
            await asked[1]


async def test_requests_past_a_users_rate_are_refused_and_another_users_are_not():
    box = mailbox.Mailbox(lambda request: box.reply(request["id"], "", "done"))
    agent, operator = (SimpleNamespace(user=user, name="session") for user in (User.AGENT, User.OPERATOR))
    for _ in range(200):
        await box.request(agent, "ask", "")
    with pytest.raises(UserError, match="200 requests in 10 s"):
        box.request(agent, "ask", "")
    assert await box.request(operator, "ask", "") == "done"


async def test_the_mailbox_is_bounded_and_fails_its_callers_when_the_supervisor_goes(shared, instructor):
    with pytest.raises(Refused, match="not attached"):
        await instructor.request("ask")
    async with PlantClient(shared.settings, User.SUPERVISOR) as client:
        link = await SupervisorLink.attach(client)
        waiting = [asyncio.create_task(instructor.request("ask")) for _ in range(mailbox.MAX_WAITING)]
        for _ in waiting:
            await link.receive()
        with pytest.raises(UserError, match="requests waiting"):
            await instructor.request("ask")
        with pytest.raises(Refused, match="16384 bytes"):
            await client.write("Supervisor.Status", "é" * 9000)
        await stop(waiting.pop())
    assert {str(error) for error in await asyncio.gather(*waiting, return_exceptions=True)} == {
        "The supervisor was lost before it replied."
    }
