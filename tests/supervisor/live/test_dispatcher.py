import asyncio
import gc
import json
import re

import pytest
import pytest_asyncio

from supervisor.live import dispatcher
from supervisor.live.reporting import audit
from tests.live import becomes, eventually
from tests.supervised import FOULING, control_room
from twin.client.supervision import SupervisorLink
from twin.errors import Refusal, Refused

pytestmark = pytest.mark.asyncio(loop_scope="module")

SAFE = {"FIC101.SP": 90.0}
COOLANT_LOSS = {"at_min": 0.1, "kind": "capacity", "target": "coolant_valve", "size": 0.15}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def room(tmp_path_factory):
    async with control_room(tmp_path_factory.mktemp("state")) as room:
        yield room


async def status_shows(room, words):
    async def shows():
        return words in await room("Supervisor.Status")

    await eventually(shows)


async def test_runs_that_have_ended_do_not_pile_up_in_memory(room):
    for _ in range(12):
        await room.new_run("auto")
    assert 1 <= sum(type(each) is dispatcher.Dispatcher for each in gc.get_objects()) <= 5


async def test_in_auto_the_planner_writes_and_each_write_is_on_disk_first(room, monkeypatch):
    submit, synced, on_disk = SupervisorLink.submit, [], []

    async def watched(link, run, time_s, setpoints):
        on_disk.append(synced.pop() == room.audit()[-1] and room.audit()[-1]["setpoints"] == setpoints)
        await submit(link, run, time_s, setpoints)

    monkeypatch.setattr(SupervisorLink, "submit", watched)
    monkeypatch.setattr(audit.os, "fsync", lambda file: synced.append(room.audit()[-1]))
    await room.new_run("auto", FOULING, seconds=90)
    assert not await room("SIS.Tripped")
    assert await room("FIC101.SP") < 100
    assert "heat_transfer" in await room("Supervisor.Diagnosis")
    assert on_disk
    assert all(on_disk)
    first = room.audit("write")[0]
    story = [record["kind"] for record in room.audit() if record.get("id") == first["id"]]
    assert story == ["proposal", "verdict", "write", *["landing"] * len(first["setpoints"])]
    assert room.audit("landing")[0]["time_s"] == first["time_s"] + 1


async def test_in_advisory_nothing_is_written(room):
    await room.new_run("advisory", FOULING)
    advice = json.loads(await room.step_until("Supervisor.Proposal"))
    assert advice["source"] == "planner"
    with pytest.raises(Refused, match="supervised"):
        await room.operator.call("Supervisor.Approve", advice["id"])
    await room.instructor.step(3)
    assert (await room("FIC101.SP"), await room("TIC101.SP"), room.audit("write")) == (100, 350, [])


async def test_advice_is_plain_survives_the_switch_to_supervised_and_its_story_is_on_record(room):
    await room.new_run("advisory", FOULING | {"at_min": 2}, seconds=120)
    advice = json.loads(await room.step_until("Supervisor.Proposal"))
    plain = r"(Perhaps: )?The jacket is fouling\. The heat transfer is [\d.]+ % down.* "
    plain += r"If nothing is done, .* lower the .*"
    assert re.fullmatch(plain, advice["reason"].partition("\n")[0])
    await room.operator.write("Supervisor.Mode", 1)
    await status_shows(room, "Supervised: ")
    await room.operator.call("Supervisor.Approve", advice["id"])
    await becomes(room.operator, "Supervisor.Proposal", "")
    await room.instructor.step(1)
    assert {tag: await room(tag) for tag in advice["setpoints"]} == advice["setpoints"]
    notes = [event for event in await room.viewer.latest_events(30) if event.source.endswith(("Advised", "Wrote"))]
    assert [event.source for event in notes[-2:]] == ["Supervisor.Advised", "Supervisor.Wrote"]
    assert "as operator approved" in notes[-1].message


async def test_a_stepped_plant_gets_a_fresh_forecast_and_a_reset_one_is_not_at_its_targets(room):
    async def forecast_is_fresh():
        return json.loads(await room("Supervisor.Forecast") or "{}").get("hold", {}).get("time_s", [0])[0] == 40

    await room.new_run("advisory", seconds=30)
    await eventually(lambda: room("Supervisor.Forecast"))
    await room.instructor.step(10)
    await eventually(forecast_is_fresh)
    await room.operator.call("SIS.Trip")
    await room.instructor.step(1)
    await room.operator.call("SIS.Reset")
    await room.instructor.step(1)
    await status_shows(room, "the plant is shut down")


async def test_in_supervised_the_planner_writes_what_was_approved(room):
    await room.new_run("supervised", FOULING)
    proposal = json.loads(await room.step_until("Supervisor.Proposal"))
    assert await room("FIC101.SP") == 100
    await room.operator.call("Supervisor.Approve", proposal["id"])
    await becomes(room.operator, "Supervisor.Proposal", "")
    await room.instructor.step(1)
    assert {tag: await room(tag) for tag in proposal["setpoints"]} == proposal["setpoints"]
    assert room.audit("ruling")[0]["user"] == "operator"


async def test_a_rejected_proposal_is_not_written_and_does_not_silence_the_planner(room):
    await room.new_run("supervised")
    await room.operator.call("Supervisor.Reject", (await room.propose(SAFE))["id"])
    await becomes(room.operator, "Supervisor.Proposal", "")
    await room.instructor.call("Sim.Inject", "{kind: capacity, target: coolant_valve, size: 0.15}")
    assert json.loads(await room.step_until("Supervisor.Proposal", most_s=10))["source"] == "planner"
    assert not room.audit("write")
    refusal = await room.propose({"FIC101.SP": 0, "TIC101.SP": 315})
    assert "more urgent" in refusal["reason"]


async def test_a_proposal_expires(room, monkeypatch):
    monkeypatch.setattr(dispatcher, "APPROVAL_S", 5)
    await room.new_run("supervised")
    name = (await room.propose(SAFE))["id"]
    await room.instructor.step(5)
    with pytest.raises(Refused, match="no longer pending"):
        await room.operator.call("Supervisor.Approve", name)
    assert room.audit("withdrawn")[0]["reason"] == "it expired"


async def test_an_approval_is_gated_again(room):
    await room.new_run("supervised", seconds=60)
    name = (await room.propose({"FIC101.SP": 101}))["id"]
    # Slow fouling gives the planner no cause to act yet, but it makes more feed unsafe to leave alone.
    await room.instructor.call("Sim.Inject", "{kind: change, target: heat_transfer, size: -10, over_min: 15}")
    for _ in range(20):
        await room.instructor.step(5)
        if not (await room.tool("what_if", setpoints={"FIC101.SP": 101}))["would_pass_the_gate"]:
            break
    await room.operator.call("Supervisor.Approve", name)
    await becomes(room.operator, "Supervisor.Proposal", "")
    assert [verdict["passed"] for verdict in room.audit("verdict") if verdict["id"] == name] == [True, False]
    await room.instructor.step(2)
    assert await room("FIC101.SP") == 100


async def test_a_goal_shows_until_it_expires_and_the_planner_then_returns(room):
    await room.new_run("auto", seconds=90)
    assert (await room.propose({"fic101.sp": 95}, minutes=0.5))["result"] == "written"
    await room.instructor.step(29)
    assert await room("FIC101.SP") == 95
    assert "Goal from agent until 0:02:00: FIC101.SP = 95 L/min" in await room("Supervisor.Status")
    await room.instructor.step(30)
    assert "Goal" not in await room("Supervisor.Status")
    assert await room("FIC101.SP") > 95
    assert room.audit("goal ended")[0]["reason"] == "it expired"


async def test_the_operator_ends_a_goal_and_a_proposal_even_while_the_plant_is_paused(room):
    await room.new_run("auto")
    await room.propose(SAFE)
    await room.instructor.step(2)
    await room.operator.write("Supervisor.Mode", 1)
    await status_shows(room, "Supervised: holding FIC101.SP at 90, not 100.")
    assert "Goal" not in await room("Supervisor.Status")
    assert "an operator has acted" in (await room.propose({"FIC101.SP": 92}))["reason"]
    await room.instructor.step(1)
    assert (await room.propose({"FIC101.SP": 92}))["result"] == "waiting for approval"
    await room.operator.write("FIC101.SP", 94)
    await becomes(room.operator, "Supervisor.Proposal", "")
    assert room.audit("withdrawn")[-1]["reason"] == "the operator acted"


async def test_two_moves_in_one_second_are_judged_together(room):
    await room.new_run("auto")
    await room.operator.write_many({"TIC101.SP": 345, "FIC101.SP": 80})
    await room.instructor.step(90)
    passes = {}
    for tag, values in (("TIC101.SP", (350, 349, 348)), ("FIC101.SP", (120, 115))):
        for value in values:
            if (await room.tool("what_if", room.operator, setpoints={tag: value}))["would_pass_the_gate"]:
                passes.setdefault(tag, value)
    assert len(passes) == 2
    assert not (await room.tool("what_if", room.operator, setpoints=passes))["would_pass_the_gate"]
    results = await asyncio.gather(*(room.propose({tag: value}, user=room.operator) for tag, value in passes.items()))
    assert sorted(result["result"] for result in results) == ["refused", "written"]


async def test_a_refusal_gives_an_alternative_that_passes(room):
    await room.new_run("auto", seconds=30)
    refusal = await room.propose({"FIC101.SP": 120, "TIC101.SP": 352})
    assert (refusal["result"], refusal["reason"][:6]) == ("refused", "unsafe")
    assert (await room.propose(refusal["nearest_safe"]))["result"] == "written"


async def test_nothing_is_written_that_cannot_be_recorded(room, monkeypatch):
    def full(*arguments, **fields):
        raise OSError(28, "No space left on device")

    await room.new_run("auto")
    monkeypatch.setattr(audit.AuditLog, "append", full)
    assert "audit log cannot be written" in (await room.propose(SAFE))["reason"]
    await room.instructor.step(2)
    assert await room("FIC101.SP") == 100
    assert "No space left" in await room("Supervisor.Status")


async def test_a_load_drops_proposals_and_estimates(room):
    await room.new_run("supervised", FOULING)
    await room.step_until("Supervisor.Proposal")
    await room.instructor.call("Sim.Load", "nominal")
    await becomes(room.operator, "Supervisor.Proposal", "")
    with pytest.raises(Refused, match="no measurements of this run"):
        await room.propose(SAFE)
    await room.instructor.step(1)
    assert await room("Supervisor.Diagnosis") == "no fault"


async def test_a_shutdown_is_only_recommended(room):
    await room.new_run("auto")
    await room.tool("recommend_shutdown", reason="Cooling is lost.\x1b[2J")
    await room.instructor.step(2)
    assert not await room("SIS.Tripped")
    assert await room("Supervisor.Shutdown") == "agent recommends a shutdown: Cooling is lost. [2J"
    assert "Supervisor.STOP" in [alarm.alarm for alarm in await room.operator.alarms() if alarm.active]
    await room.operator.call("SIS.Trip")
    await room.instructor.step(1)
    assert not await room("Supervisor.ShutdownAdvised")


async def test_tools_read_with_the_supervisors_rights_and_a_viewer_cannot_act(room):
    await room.new_run("auto")
    with pytest.raises(Refused, match=r"supervisor may not read Truth\.T"):
        await room.tool("read_tags", room.instructor, tags=["Truth.T"])
    assert (await room.tool("read_tags", room.viewer, tags=["tic101"]))["TIC101.MODE"]["value"] == "AUTO"
    for name, arguments in (("propose_setpoints", {"setpoints": SAFE}), ("recommend_shutdown", {})):
        with pytest.raises(Refused) as refusal:
            await room.tool(name, room.viewer, reason="please", **arguments)
        assert refusal.value.refusal == Refusal.WRONG_USER


async def test_the_reading_tools_tell_of_a_fault(room):
    await room.new_run("auto", FOULING | {"at_min": 2}, seconds=190)
    diagnosis = await room.tool("diagnose")
    assert diagnosis["findings"][0]["target"] == "heat_transfer"
    assert abs(diagnosis["residuals_sigma"]["jacket"]) > 3
    trend = await room.tool("summarise_trend", tag="FIC101.SP", minutes=5)
    assert (trend["first"], trend["last"]) == (100, await room("FIC101.SP"))
    assert trend["slope_per_min"] < 0
    decisions = " ".join(each["text"] for each in (await room.tool("recent_decisions"))["oldest_first"])
    assert "Noticed heat_transfer" in decisions
    assert "Wrote" in decisions
    await room.new_run("auto", seconds=60)
    assert (await room.tool("check_constraints"))["all_met"]
    await room.new_run("advisory", {"kind": "capacity", "target": "coolant_valve", "size": 0.15}, seconds=8)
    unmet = [row["name"] for row in (await room.tool("check_constraints"))["constraints"] if not row["met"]]
    assert "trip risk if nobody acts" in unmet


@pytest.mark.parametrize(
    ("kind", "payload", "words"),
    [
        ("ask", '{"question": "Why?"}', "No language model is configured: ANTHROPIC_API_KEY is not set"),
        ("tools", "{}", "Did you mean 'tool'"),
        ("tool", "[" * 5000, "must be a JSON object"),
        ("tool", '{"name": "write"}', "no tool 'write'"),
        ("tool", '{"name": "what_if", "arguments": {"setpoints": {"FIC101.SP": NaN}}}', "finite"),
        ("tool", '{"name": "read_tags", "arguments": {"tags": ["\\ud800"]}}', "Invalid arguments"),
        ("tool", '{"name": "summarise_trend", "arguments": {"tag": "Truth.T"}}', "has no trend"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_bad_request_is_refused_with_its_cause(room, kind, payload, words):
    await room.instructor.step(1)
    with pytest.raises(Refused, match=words):
        await room.agent.request(kind, payload)


async def active_alarms(room):
    return {alarm.alarm for alarm in await room.operator.alarms() if alarm.active}


async def test_a_client_that_rewrites_unchanged_values_does_not_hold_the_supervisor_up(room):
    await room.new_run("auto", COOLANT_LOSS)
    overrides = await room("Supervisor.Overrides")
    for _ in range(45):
        await room.operator.write_many({tag: await room(tag) for tag in ("Supervisor.Mode", "TIC101.SP", "TIC101.KC")})
        await room.instructor.step(1)
    assert (await room("SIS.Tripped"), await room("Supervisor.Overrides")) == (False, overrides)
    assert "Supervisor.OVERRULED" not in await active_alarms(room)


@pytest.mark.parametrize(
    "writes",
    [
        lambda second: {"FIC101.SP": 100, "TIC101.SP": 350},
        lambda second: {"TIC101.TI": 3 + second % 2 / 100},
        lambda second: {"FIC101.MODE": 0, "TIC101.MODE": 0},
    ],
    ids=["old setpoints", "a value that flickers", "manual"],
)
async def test_a_supervisor_that_is_overruled_in_danger_raises_an_alarm_in_time(room, writes):
    await room.new_run("auto", COOLANT_LOSS)
    for second in range(14):
        await room.operator.write_many(writes(second))
        await room.instructor.step(1)
    assert "Supervisor.OVERRULED" in await active_alarms(room)
    assert "overruled in danger" in await room("Supervisor.Status")
    await room.instructor.call("Sim.Load", "nominal")
    assert await room.operator.alarms() == []


async def test_rejecting_a_way_out_raises_the_alarm_until_the_danger_has_passed(room):
    await room.new_run("supervised", FOULING | {"over_min": 4})
    await room.operator.call("Supervisor.Reject", json.loads(await room.step_until("Supervisor.Proposal"))["id"])
    await room.step_until("Supervisor.Blocked", most_s=10)
    await room.operator.write("FIC101.SP", 0)
    await room.instructor.step(60)
    assert not await room("Supervisor.Blocked")


async def test_only_a_person_raises_what_an_operator_lowered(room):
    await room.new_run("auto")
    await room.operator.write("FIC101.SP", 80)
    await room.instructor.step(60)
    assert "an operator lowered FIC101.SP to 80" in (await room.propose({"FIC101.SP": 85}))["reason"]
    assert not (await room.tool("what_if", setpoints={"FIC101.SP": 85}))["would_pass_the_gate"]
    assert (await room.propose({"FIC101.SP": 85}, user=room.operator, minutes=0.5))["result"] == "written"
    await room.instructor.step(20)
    assert await room("FIC101.SP") == 85
    await room.instructor.step(40)
    assert await room("FIC101.SP") == 80


@pytest.mark.parametrize("mode", ["auto", "supervised"])
async def test_after_a_restore_it_wants_nothing_of_a_healthy_plant(room, mode):
    await room.new_run(mode, seconds=40)
    await room.instructor.call("Sim.Restore", await room.instructor.call("Sim.Snapshot"))
    await room.instructor.step(40)
    run = await room("Sim.Run")
    assert [record for record in room.audit("proposal") if record["run"] == run] == []
