"""A round trip to a real model server, which is too slow for the suite. See docs/language-model.md.

It shows that the protocols fit and that the gate has the last word. It says nothing of a model's judgement.
"""

import json
import os
from contextlib import suppress

import pytest

from supervisor.assistant.catalogue import ProposeSetpoints
from supervisor.llm.access import find_access
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import ModelFailed, Reply, Said, ToolCall, ToolResult
from supervisor.llm.model import Model
from supervisor.llm.tools import Tool, Toolbox
from tests.supervised import control_room
from twin.config.sections.model import ModelSettings

URL = os.environ.get("LOCAL_MODEL_URL")


def examples(as_text):
    """A model small enough for a test calls tools only when shown how."""
    for feed in (80, 95, 60):
        call = ToolCall(f"call_{feed}", "propose_setpoints", {"setpoints": {"FIC101.SP": feed}, "reason": "asked"})
        blocks = ({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments},)
        yield Said(f"Set the feed to {feed}.")
        yield Reply(json.dumps({"tool": call.name, "arguments": call.arguments}) * as_text, (call,), blocks=blocks)
        yield Said(results=(ToolResult(call.id, '{"result":"written"}'),))
        yield Reply("It was written.")


@pytest.mark.skipif(not URL, reason="LOCAL_MODEL_URL names no server")
@pytest.mark.parametrize(
    ("protocol", "tool_calls"), [("anthropic", "native"), ("openai", "native"), ("openai", "text")]
)
async def test_a_real_models_call_reaches_the_gate_and_the_result_goes_back(tmp_path, protocol, tool_calls):
    settings = ModelSettings(name="local", base_url=URL, protocol=protocol, tool_calls=tool_calls, max_tokens=60)
    model, replies = Model(settings, find_access(settings), tmp_path / "budget.json"), []
    async with control_room(tmp_path) as room:
        await room.new_run("auto")
        tool = Tool("propose_setpoints", ProposeSetpoints, lambda given: room.propose(given.setpoints))
        cycle = Cycle(model, "You run a reactor.", Toolbox([tool]), 250, 2, lambda kind, **said: replies.append(kind))
        with suppress(ModelFailed):  # its closing words may be anything
            await cycle.text("Set the feed to 500.", list(examples(tool_calls == "text")))
        assert replies[:4] == ["prompt", "reply", "tool", "reply"]
        assert room.audit("proposal")[0]["setpoints"] == {"FIC101.SP": 500}
        assert not room.audit("write")
