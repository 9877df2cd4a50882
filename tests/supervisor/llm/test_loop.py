import itertools
import json
import socket
from types import SimpleNamespace
from typing import Literal

import pytest

from supervisor.llm import loop
from supervisor.llm import model as model_module
from supervisor.llm.access import find_access
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import Failure, ModelFailed, Reply, Said
from supervisor.llm.model import Breaker, Model
from supervisor.llm.tools import Arguments, Tool, Toolbox
from tests.model_server import KEY, ModelServer, Turn, calls, hangs, says
from twin.config.sections.model import ModelSettings
from twin.errors import UserError

PROTOCOLS = pytest.mark.parametrize("protocol", ["anthropic", "openai"])
TAGGED = '<tool_call>\n{"name": "add", "arguments": {"a": 1, "b": 2}}\n</tool_call>'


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
        ([Turn(calls=[("add", {"a": 1, "b": 2})], stop="max_tokens")] * 2, Failure.TRUNCATION),
        ([Turn(calls=[("add", {"a": 1, "b": 2})], stop="refusal")], Failure.REFUSAL),
        ([calls("subtract"), says(""), calls("add", a=1, b=2, c=3), says("")], Failure.MALFORMED),
        ([calls("subtract"), says(""), calls("add", a=1), says("No such model", status=404)], Failure.REJECTED),
        ([says("Busy", status=500), says("Busy", status=429), says("Busy", status=529)], Failure.OUTAGE),
        ([says("Later", status=429, headers={"Retry-After": 3600})], Failure.OUTAGE),
        ([says("No such model", status=404)], Failure.REJECTED),
        ([Turn(raw=b"<html>Sign in</html>")], Failure.OUTAGE),
        ([Turn(raw=b'{"content": null, "choices": []}')], Failure.OUTAGE),
    ],
    ids=["cut off", "refused", "malformed", "last turn", "down", "retry-after", "rejected", "no JSON", "wrong JSON"],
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


@PROTOCOLS
async def test_a_model_that_never_stops_gets_a_last_turn_without_tools(cycle, server, added, protocol):
    script = [calls("add", a=1, b=b) for b in range(4)]
    assert await cycle(*script[:3], says("Enough."), max_turns=4, protocol=protocol).text("Add.") == "Enough."
    assert "tools" not in server.requests[-1]
    assert all(f'add: {{\\"sum\\":{total}' in json.dumps(server.requests[-1]) for total in (1, 2, 3))
    for last in (script[3], says(TAGGED)):
        assert await failure_of(cycle(*script[:3], last, max_turns=4, protocol=protocol)) == Failure.ENDLESS
    assert added == [1, 2, 3] * 3


@PROTOCOLS
@pytest.mark.parametrize(
    "script",
    [[Turn(calls=[("add", {"a": 1, "b": 2})], stop="max_tokens")], [calls("add", a=1, type="object")] * 3],
    ids=["cut off", "malformed"],
)
async def test_a_model_that_cannot_make_a_call_gets_a_last_turn_without_tools(cycle, server, added, protocol, script):
    assert (await cycle(*script, says("Three."), protocol=protocol).text("Add."), added) == ("Three.", [])
    assert ["tools" in request for request in server.requests] == [True] * len(script) + [False]


async def test_a_model_that_has_used_most_of_its_time_has_to_answer(cycle, server, monkeypatch):
    work = cycle(calls("add", a=1, b=2), calls("add", a=3, b=4), says("Ten."))
    clock = itertools.count(step=0.35 * work.deadline_s)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    assert await work.text("Add.") == "Ten."
    assert ["tools" in request for request in server.requests] == [True, True, False]


@PROTOCOLS
@pytest.mark.parametrize("again", [calls("add", b=2, a=1), says(TAGGED)], ids=["native", "text"])
async def test_a_repeated_call_is_not_run_and_soon_ends_the_tools(cycle, server, added, protocol, again):
    work = cycle(calls("add", a=1, b=2), again, again, calls("submit", parity="odd"), protocol=protocol)
    assert (await work.structured("Add.", Parity)).parity == "odd"
    assert added == [3]
    assert "made this call already" in json.dumps(server.requests[2])
    assert [len(request["tools"]) for request in server.requests] == [2, 2, 2, 1]


@PROTOCOLS
@pytest.mark.parametrize("tool_calls", ["native", "text"])
async def test_a_call_in_text_is_run_unless_it_was_only_thought_of(cycle, server, added, protocol, tool_calls):
    script = says(f"<think>Why not?</think>{TAGGED}"), says(f"Perhaps {TAGGED}, but no.</think> Three.")
    heard, work = [], cycle(*script, protocol=protocol, tool_calls=tool_calls)
    work.witness = lambda kind, **fields: heard.append(fields)
    assert await work.text("Add.") == "Three."
    assert added == [3]
    assert '<tool_result>{\\"sum\\":3.0}' in json.dumps(server.requests[1])
    assert "Why not" not in str(heard)


@PROTOCOLS
@pytest.mark.parametrize(
    "unclear",
    [
        says(TAGGED.replace("}}", "")),
        says(f"I could send {TAGGED}"),
        Turn("<think>Perhaps ", [("add", {"a": 1, "b": 2})]),
        Turn(calls=[("add", {"a": 1, "b": 2})], stop="schema_enforcement_failed"),
        Turn(stop="function_call_filter: MALFORMED_FUNCTION_CALL"),
    ],
    ids=["broken", "talked about", "lifted out of thinking", "off its schema", "as Gemini says so"],
)
async def test_an_unclear_call_is_handed_back(cycle, server, added, protocol, unclear):
    assert await cycle(unclear, says("Sorry."), protocol=protocol).text("Add.") == "Sorry."
    assert "Nothing was run" in json.dumps(server.requests[1]["messages"][-1])
    assert not added


@PROTOCOLS
@pytest.mark.parametrize(
    ("stop", "runs"),
    [
        *((stop, True) for stop in ("end_turn", "stop_sequence", "STOP", "eos", "function_call")),
        *((stop, False) for stop in ("model_length", "MAX_TOKENS", "SAFETY", "abort", "insufficient_system_resource")),
    ],
)
async def test_a_whole_call_is_run_whatever_the_server_calls_the_end(cycle, added, protocol, stop, runs):
    turn = Turn("Adding.", [("add", {"a": 1, "b": 2})], stop)
    work = cycle(turn, says("Three.") if runs else turn, protocol=protocol, retries=0)
    if runs:
        assert (await work.text("Add."), added) == ("Three.", [3])
    else:
        assert await failure_of(work) in (Failure.TRUNCATION, Failure.REFUSAL, Failure.OUTAGE)
        assert not added


@pytest.mark.parametrize(
    "message",
    [
        {"function_call": {"name": "add", "arguments": '{"a": 1, "b": 2}'}},
        {"tool_calls": [{"id": "", "function": {"name": "add", "arguments": {"a": 1, "b": 2}}}]},
        {"tool_calls": [{"function": {"name": "functions.add", "arguments": json.dumps('{"a": 1, "b": 2}')}}]},
        {"tool_calls": [{"id": "0", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}] * 2},
    ],
    ids=["function_call", "object", "encoded twice", "one id twice"],
)
async def test_calls_that_bend_the_protocol_are_run_and_go_back_in_good_form(cycle, server, added, message):
    own = {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}
    raw = {"choices": [{"finish_reason": None, "message": {"role": "assistant", "content": None} | own | message}]}
    assert await cycle(Turn(raw=json.dumps(raw).encode()), says("Three."), protocol="openai").text("Add.") == "Three."
    assert added == [3]
    assert own.items() <= server.requests[1]["messages"][2].items()


@pytest.mark.parametrize("name", ["deepseek-v4-pro", "gemini-3-pro", "magistral-medium", "gpt-5.6", "our-gpt-5.6"])
async def test_what_a_server_wants_back_goes_back(cycle, server, added, name):
    both = Turn("Both.", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})])
    script = both, says(TAGGED.replace("1", "7")), calls("add", a=5, b=6), says("Many."), says("Yes.")
    work = cycle(*script, protocol="openai", name=name)
    assert await work.text("Add.") == "Many."
    assert await work.text("Sure?", [Said("Add."), Reply("Many.")]) == "Yes."
    assert added == [3, 7, 9, 11]
    assert all(("input" in request) == ("gpt" in name) for request in server.requests)
    assert work.model.tally.input_tokens > 0


@pytest.mark.parametrize(("stop", "failure"), [("max_tokens", Failure.TRUNCATION), ("refusal", Failure.REFUSAL)])
async def test_an_incomplete_response_runs_no_tool(cycle, added, stop, failure):
    work = cycle(*[Turn(calls=[("add", {"a": 1, "b": 2})], stop=stop)] * 2, protocol="openai", name="gpt-5.6")
    assert (await failure_of(work), added) == (failure, [])


async def test_behind_a_gateway_without_the_responses_api_reasoning_is_off(cycle, server, added, monkeypatch):
    monkeypatch.setattr(server, "paths", {"/v1/chat/completions"})
    assert await cycle(calls("add", a=1, b=2), says("Three."), protocol="openai", name="gpt-5.6").text("+") == "Three."
    assert [request["reasoning_effort"] for request in server.requests] == ["none", "none"]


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
