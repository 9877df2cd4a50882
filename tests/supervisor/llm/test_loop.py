import json
import socket
from typing import Literal

import pytest

from supervisor.llm import model as model_module
from supervisor.llm.access import find_access
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import Failure, ModelFailed
from supervisor.llm.model import Breaker, Model
from supervisor.llm.tools import Arguments, Tool, Toolbox
from tests.model_server import KEY, ModelServer, Turn, calls, hangs, says
from twin.config.model import ModelSettings
from twin.errors import UserError

PROTOCOLS = pytest.mark.parametrize("protocol", ["anthropic", "openai"])


class Add(Arguments):
    """Add two numbers."""

    a: float
    b: float


class Parity(Arguments):
    """Say whether the sum is odd or even."""

    parity: Literal["odd", "even"]


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def added():
    return []


@pytest.fixture
def cycle(server, added, tmp_path, monkeypatch):
    monkeypatch.setattr(model_module, "_FIRST_RETRY_S", 0.001)

    async def add(given):
        added.append(given.a + given.b)
        return {"sum": added[-1]}

    def make(*script, **settings):
        server.play(*script)
        settings = ModelSettings(**server.settings(base_url=f"{server.url}/v1") | settings)
        model = Model(settings, find_access(settings), tmp_path / "budget.json")
        return Cycle(model, "You add.", Toolbox([Tool("add", Add, add)]), settings.deadline_s, settings.max_turns)

    return make


async def failure_of(cycle):
    with pytest.raises(ModelFailed) as failed:
        await cycle.text("Add.")
    return failed.value.failure


@PROTOCOLS
async def test_tools_run_until_the_model_answers_in_structure(cycle, server, added, protocol):
    script = (
        Turn("Both.", [("add", {"a": 1, "b": 2}), ("add", {"a": "NaN", "b": True}), ("add", {"a": 3, "b": 4})]),
        says("It is odd."),
        calls("submit", parity="odd"),
    )
    assert await cycle(*script, protocol=protocol).structured("Add.", Parity) == Parity(parity="odd")
    assert added == [3, 7]
    assert "a: Input should be a valid number; b: Input" in json.dumps(server.requests[1])


@PROTOCOLS
async def test_a_model_without_tool_calls_works_through_json_text(cycle, server, added, protocol):
    script = (
        says('{"tool": "add", "arguments": {"a": 1, '),
        says('<think>{maybe}</think>Sure!\n```json\n{"tool": "add", "arguments": {"a": 1, "b": 2}}\n```'),
        says('{"parity": "odd"}'),
    )
    assert (await cycle(*script, protocol=protocol, tool_calls="text").structured("Add.", Parity)).parity == "odd"
    assert added == [3]
    assert not any("tools" in request for request in server.requests)
    assert '<tool_result>{\\"sum\\":3.0}' in json.dumps(server.requests[-1])


@PROTOCOLS
@pytest.mark.parametrize(
    ("script", "failure"),
    [
        ([Turn(calls=[("add", {"a": 1, "b": 2})], stop="max_tokens")], Failure.TRUNCATION),
        ([Turn(calls=[("add", {"a": 1, "b": 2})], stop="refusal")], Failure.REFUSAL),
        ([calls("subtract"), says(""), calls("add", a=1, b=2, c=3)], Failure.MALFORMED),
        ([says("Busy", status=500), says("Busy", status=429), says("Busy", status=529)], Failure.OUTAGE),
        ([says("Later", status=429, headers={"Retry-After": 3600})], Failure.OUTAGE),
        ([says("No such model", status=404)], Failure.REJECTED),
        ([Turn(raw=b"<html>Sign in</html>")], Failure.OUTAGE),
        ([Turn(raw=b'{"content": null, "choices": []}')], Failure.OUTAGE),
    ],
    ids=["cut off", "refused", "malformed", "down", "long retry-after", "rejected", "no JSON", "wrong JSON"],
)
async def test_each_failure_is_named_and_runs_no_tool(cycle, server, added, protocol, script, failure):
    assert await failure_of(cycle(*script, protocol=protocol)) == failure
    assert (len(server.requests), added) == (len(script), [])


async def test_arguments_that_are_no_json_go_back_to_the_model(cycle, server):
    assert await cycle(Turn(calls=[("add", '{"a": 1,')]), says("Sorry."), protocol="openai").text("Add.") == "Sorry."
    assert "must be one JSON object" in server.requests[1]["messages"][-1]["content"]


async def test_a_passing_outage_is_retried_and_costs_nothing(cycle):
    work = cycle(says("Busy", status=529), says("Three."))
    assert await work.text("Add.") == "Three."
    assert work.model.budget.spent_usd == pytest.approx(work.cost_usd)
    assert work.cost_usd > 0


async def test_an_abandoned_call_counts_against_the_budget(cycle):
    work = cycle(hangs(), deadline_s=0.05)
    assert await failure_of(work) == Failure.TIMEOUT
    assert work.model.budget.spent_usd > 4096 * 10 / 1e6


async def test_a_model_that_never_stops_is_stopped(cycle, added):
    assert await failure_of(cycle(*[calls("add", a=1, b=1)] * 9, max_turns=4)) == Failure.ENDLESS
    assert len(added) == 4


async def test_the_breaker_stops_calls_to_a_dead_server(cycle):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        work = cycle(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}", retries=0)
        assert [await failure_of(work) for _ in range(4)] == [*[Failure.OUTAGE] * 3, Failure.CIRCUIT_OPEN]
    assert (work.model.tally.calls, work.model.budget.spent_usd) == (3, 0)


def test_the_breaker_lets_one_call_through_and_doubles_its_pause():
    now = [0.0]
    breaker = Breaker(2, 60, lambda: now[0])

    def admitted(at):
        now[0] = at
        try:
            breaker.admit()
        except ModelFailed:
            return False
        return True

    breaker.failed("down")
    assert admitted(0)
    breaker.failed("down")
    assert [admitted(59), admitted(60), admitted(60)] == [False, True, False]
    breaker.failed("down")
    assert [admitted(179), admitted(180)] == [False, True]
    breaker.succeeded()
    assert admitted(180)


def test_a_vendors_key_goes_to_the_vendor_alone(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert find_access(ModelSettings()) is None
    (tmp_path / ".env").write_text(f'ANTHROPIC_API_KEY="{KEY} "\r\n', encoding="utf-16")
    access = find_access(ModelSettings())
    assert (access.url, access.key) == ("https://api.anthropic.com", KEY)
    assert KEY not in repr(access)
    assert find_access(ModelSettings(base_url="http://localhost:1")).key != KEY
    assert find_access(ModelSettings(protocol="OpenAI")) is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "two\nlines")
    with pytest.raises(UserError, match="ANTHROPIC_API_KEY must be one line"):
        find_access(ModelSettings())
