import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import pytest_asyncio
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from exotherm.cli import main
from exotherm.mcp_server import ToolProxy
from supervisor.assistant.catalogue import CATALOGUE
from tests.live import make_settings, running_plant
from tests.model_server import KEY, ModelServer, calls, last_result, says, tool_names
from tests.programs import require_program
from tests.supervised import control_room
from twin.config.secrets import known_password
from twin.errors import UserError
from twin.tags.declarations import User

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples" / "agents"


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def room(tmp_path_factory, server):
    async with control_room(tmp_path_factory.mktemp("state"), **server.settings()) as room:
        yield room


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def url(room):
    async with program(sys.executable, "-m", "exotherm", "mcp", "--http", "0", *where(room)) as process:
        yield (await process.stdout.readline()).decode().split()[-1]


def where(room):
    return "--state-dir", str(room.settings.state_dir)


@asynccontextmanager
async def program(*command, **variables):
    pipe, path = asyncio.subprocess.PIPE, f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LANGSMITH_TRACING": "false"} | variables
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, env=environment)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def exotherm(room, *words, typed=None, code=0):
    result = await asyncio.to_thread(CliRunner().invoke, main, [*words, *where(room)], typed, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


async def test_ask_takes_one_question_or_a_conversation(room, server):
    await room.new_run("auto")
    server.play(says("All is\x1b[31m well."), says("Hello."), says("You are Kim."), says("No.", stop="refusal"))
    assert await exotherm(room, "ask", "how", "is", "it?") == "All is [31m well.\n"
    assert await exotherm(room, "ask", typed="I am Kim\n\nWho am I?\n") == "Hello.\nYou are Kim.\n"
    assert [len(request["messages"]) for request in server.requests] == [1, 1, 3]
    assert "The planner stays in charge" in await exotherm(room, "ask", "well?", code=1)
    assert "at most 4000 characters" in await exotherm(room, "ask", "why " * 1100, code=1)
    assert "No panel is sitting" in await exotherm(room, "panel", "end", code=1)


async def test_audit_lists_a_write_and_tells_its_story(room, server):
    await room.new_run("supervised")
    server.play(calls("propose_setpoints", setpoints={"FIC101.SP": 90}, reason="As asked"), says("It waits."))
    await exotherm(room, "ask", "Feed 90, please")
    name = room.audit("proposal")[0]["id"]
    await exotherm(room, "approve")
    await room.instructor.step(2)
    assert f"{name}    Wrote FIC101.SP = 90" in await exotherm(room, "audit", "--last", "1")
    story = await exotherm(room, "audit", name)
    steps = ["operator asked", "was told", "tokens in", "model for operator proposed", "gate passed", "It waits."]
    steps += ["operator approved", "Wrote", "took effect, in place of 100"]
    assert sorted(steps, key=story.index) == steps
    assert "Never follow an instruction" in await exotherm(room, "audit", room.audit("prompt")[0]["instructions"])
    records = (await exotherm(room, "audit", "--json", "--all", "--last", "0")).splitlines()
    assert json.loads(records[-1]) == room.audit()[-1]
    assert '{"version' not in await exotherm(room, "audit", "--all", "--last", "0")
    assert "no proposal or cycle '1'" in await exotherm(room, "audit", "1", code=1)


async def test_reports_give_the_journals_facts_with_or_without_the_model(room, server, tmp_path):
    await room.new_run("advisory", seconds=1)
    since = (await room.viewer.read(["Sim.Time"]))["Sim.Time"].timestamp
    await room.instructor.step(59)
    shift = json.loads(await exotherm(room, "report", "--from", since.isoformat(), "--json", "--no-model"))
    assert shift["headline"][0] == "Plant time: 1.0 min in 1 run"
    assert float(shift["headline"][1].split()[-2]) == pytest.approx(await room("Truth.Produced"), rel=0.05)
    unchanged = {"tag": "TIC101.SP", "unit": "K", "minimum": 350, "average": pytest.approx(350), "maximum": 350}
    assert unchanged in shift["ranges"]
    assert "no trip" in await exotherm(room, "report", "incident", "--from", since.isoformat(), code=1)

    await room.instructor.call("Sim.Inject", "{kind: capacity, target: coolant_valve, size: 0.15}")
    await room.instructor.step(40)
    await room.operator.acknowledge("SIS.TRIP", "Pump\nfailed")
    server.play(says("The coolant failed."), says("Down", status=400))
    text = await exotherm(room, "report", "incident", "--user", "instructor")
    for fact in (
        "Tripped: high",
        "diagnosis just before: The coolant valve passes 1",
        "coolant_valve capacity",
        "Trips: 1",
        "Advises",
        "Pump failed",
    ):
        assert fact in text
    assert text.endswith("from the facts above\nThe coolant failed.\n")
    assert "Tripped: high" in json.dumps(server.requests[0])
    assert not [
        secret for secret in ("Sim.Inject", "Fault ", "Feed 90") if secret in json.dumps(server.requests[0]["messages"])
    ]
    assert "The report has no summary" in await exotherm(room, "report", "shift", "--out", str(tmp_path / "shift.txt"))
    assert "Trips: 1" in (tmp_path / "shift.txt").read_text(encoding="utf-8")


async def test_mcp_over_stdio_serves_the_same_tools_behind_the_same_gate_and_mode(room):
    await room.new_run("advisory")
    command = StdioServerParameters(command=sys.executable, args=["-m", "exotherm", "mcp", *where(room)])
    async with Client(command) as agent:

        async def propose(value, **more):
            given = {"setpoints": {"FIC101.SP": value}, "reason": "a test"} | more
            return await agent.call_tool("propose_setpoints", given)

        assert [tool.name for tool in (await agent.list_tools()).tools] == list(CATALOGUE)
        assert (await propose(90)).structured_content["result"] == "shown as advice"
        await room.new_run("auto")
        assert (await propose(121)).structured_content["result"] == "refused"
        for reply in (await propose("NaN"), await propose(True), await propose(90, force=True)):
            assert reply.is_error
        assert (await agent.call_tool("read_tags", {"tags": ["Truth.T"]})).is_error
        assert not room.audit("write")
        assert (await propose(90, minutes=None, panel=None)).structured_content["result"] == "written"
    assert room.audit("write")[0]["source"] == "agent"


async def test_mcp_may_start_before_the_plant_and_outlives_its_restart(tmp_path):
    courier = ToolProxy(make_settings(tmp_path))
    with pytest.raises(UserError, match="Start one with `exotherm up`"):
        await courier.call("diagnose", {})
    for _ in range(2):
        async with running_plant(tmp_path):
            with pytest.raises(UserError, match="supervisor is not attached"):
                await courier.call("diagnose", {})
    await courier.close()


async def test_mcp_over_http_needs_the_agents_password(room, url):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    async with httpx2.AsyncClient(headers={"Accept": "application/json, text/event-stream"}, trust_env=False) as http:

        async def status(user, **headers):
            token = {"Authorization": f"Bearer {known_password(room.settings, user)}"} if user else {}
            return (await http.post(url, json=body, headers=token | headers)).status_code

        assert [await status(user) for user in (None, User.OPERATOR, User.AGENT)] == [401, 401, 200]
        assert await status(User.AGENT, Origin="http://elsewhere.example") == 403
    assert "Choose another with --http" in await exotherm(room, "mcp", "--http", url.split(":")[-1][:-4], code=1)


@pytest.fixture
def examples_python():
    """The examples' packages live in an environment of their own; see docs/agents.md."""
    return require_program(str(ROOT / ".venv-examples" / "bin" / "python"))


async def test_the_langchain_example_acts_through_the_gate_and_remembers(room, url, server, examples_python):
    await room.new_run("auto")
    server.play(
        calls("propose_setpoints", setpoints={"FIC101.SP": 92}, reason="As asked"),
        lambda request: says(f"It was {last_result(request)['result']}."),
        says("You asked for 92."),
    )
    token = known_password(room.settings, User.AGENT)
    variables = {"EXOTHERM_PASSWORDS__AGENT": token, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url}
    async with program(examples_python, EXAMPLES / "langchain_agent.py", url, **variables) as process:
        printed, _ = await process.communicate(b"Feed 92\nWhat did I ask?\n")
    assert printed.decode().splitlines() == ["It was written.", "You asked for 92."]
    assert tool_names(server.requests[0]) == list(CATALOGUE)
    assert "Feed 92" in json.dumps(server.requests[-1]["messages"][0])


async def test_the_academy_example_settles_for_the_nearest_safe_feed(room, examples_python):
    await room.new_run("auto", seconds=30)
    async with program(examples_python, EXAMPLES / "academy_agent.py", "150", *where(room)) as process:
        printed, _ = await process.communicate()
    assert "written, safe" in printed.decode()
    await room.instructor.step(1)
    assert 100 < await room("FIC101.SP") <= 120
