import json
import random
from contextlib import suppress

import pytest

from supervisor.assistant.catalogue import CATALOGUE
from supervisor.llm.call_forms import Unclear, calls_in
from supervisor.llm.thinking import without_thinking
from supervisor.llm.tools import spec_of

TOOLS = [spec_of(name, arguments) for name, arguments in CATALOGUE.items()]
NAME, GIVEN = "propose_setpoints", {"setpoints": {"FIC101.SP": 40}, "reason": "40"}
ARGS, SETPOINTS = json.dumps(GIVEN), json.dumps(GIVEN["setpoints"])
CALL = json.dumps({"name": NAME, "arguments": GIVEN})
BAR = "\N{FULLWIDTH VERTICAL LINE}"

FORMS = {
    "Hermes": f"I am cutting the feed.\n<tool_call>\n{CALL}\n</tool_call>",
    "Hermes, left open": f"<tool_call>{CALL}",
    "SmolLM": f"<tool_call>[{CALL}]</tool_call>",
    "bare": CALL,
    "fenced": f"Sure!\n```json\n{CALL}\n```",
    "ours": f'{{"tool": "{NAME}", "arguments": {ARGS}}}',
    "flat": json.dumps({"tool": NAME} | GIVEN),
    "keyed": json.dumps({NAME: GIVEN}),
    "single quotes": f"<tool_call>{json.loads(CALL)}</tool_call>",
    "OpenAI": json.dumps({"tool_calls": [{"type": "function", "function": {"name": NAME, "arguments": ARGS}}]}),
    "Anthropic": json.dumps({"type": "tool_use", "id": "1", "name": NAME, "input": GIVEN}),
    "Llama 3": f'<|python_tag|>{{"name": "{NAME}", "parameters": {ARGS}}}<|eom_id|>',
    "Llama 3, tagged": f"<function={NAME}>{ARGS}</function>",
    "Llama 4": f'[{NAME}(setpoints={SETPOINTS}, reason="40")]',
    "Gemma 3": f"```tool_code\nprint(default_api.{NAME}(setpoints={SETPOINTS}, reason='40'))\n```",
    "Gemma 4": f'<|tool_call>call:{NAME}{{setpoints:{{FIC101.SP:40}},reason:<|"|>40<|"|>}}<tool_call|>',
    "Mistral": f"[TOOL_CALLS] [{CALL}]",
    "Mistral, newer": f"[TOOL_CALLS]{NAME}[ARGS]{ARGS}",
    "Granite": f"<|tool_call|>[{CALL}]",
    "Phi": f"functools[{CALL}]",
    "Cohere": f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "{NAME}", "parameters": {ARGS}}}]<|END_ACTION|>',
    "Qwen coder": f"<tool_call>\n<function={NAME}>\n<parameter=setpoints>\n{SETPOINTS}\n</parameter>\n"
    "<parameter=reason>\n40\n</parameter>\n</function>\n</tool_call>",
    "invoke": f'<function_calls><invoke name="{NAME}"><parameter name="setpoints">{SETPOINTS}</parameter>'
    '<parameter name="reason">40</parameter></invoke></function_calls>',
    "GLM": f"<tool_call>{NAME}\n<arg_key>setpoints</arg_key><arg_value>{SETPOINTS}</arg_value>"
    "<arg_key>reason</arg_key><arg_value>40</arg_value></tool_call>",
    "DeepSeek R1": f"<|tool▁call▁begin|>function<|tool▁sep|>{NAME}\n```json\n{ARGS}\n```<|tool▁call▁end|>".replace(
        "|", BAR
    ),
    "DeepSeek V3.1": f"<|tool▁call▁begin|>{NAME}<|tool▁sep|>{ARGS}<|tool▁call▁end|>".replace("|", BAR),
    "DeepSeek V4": f'<|DSML|invoke name="{NAME}"><|DSML|parameter name="setpoints" string="false">{SETPOINTS}'
    '</|DSML|parameter><|DSML|parameter name="reason" string="true">40</|DSML|parameter></|DSML|invoke>'.replace(
        "|", BAR
    ),
    "Kimi": f"<|tool_call_begin|>functions.{NAME}:0<|tool_call_argument_begin|>{ARGS}<|tool_call_end|>",
    "gpt-oss": "<|channel|>analysis<|message|>I could.<|end|><|start|>assistant"
    f"<|channel|>commentary to=functions.{NAME} <|constrain|>json<|message|>{ARGS}<|call|>",
    "ReAct": f"Thought: I could.\nAction: {NAME}\nAction Input: {ARGS}",
}
THOUGHTS = (
    "<think>{}</think>",
    "{}</think>",
    "<THINKING>\n{}\n</THINKING>",
    "<think>a <think>b</think> {}</think>",
    "<think>I end with </think>, so {}</think>",
    "<thought>{}</thought>",
    "<reasoning>{}</reasoning>",
    "<seed:think>{}</seed:think>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|begin_of_thought|>{}<|end_of_thought|>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|channel>thought\n{}<channel|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final",
    "analysis{}assistantfinal",
    "Here is my thought process: {} Here is my response:",
    "```thinking\n{}\n```\n",
)


@pytest.mark.parametrize("form", FORMS)
def test_a_call_is_read_in_each_form(form):
    assert calls_in(without_thinking(FORMS[form])[0], TOOLS) == [(NAME, GIVEN)]


@pytest.mark.parametrize("form", FORMS)
def test_a_call_that_is_cut_short_never_runs_with_part_of_its_arguments(form):
    for length in range(len(FORMS[form])):
        with suppress(Unclear):
            assert calls_in(FORMS[form][:length], TOOLS) in ([], [(NAME, GIVEN)])


def test_several_calls_are_read_in_order():
    text = f"<tool_call>diagnose</tool_call><tool_call>{CALL}</tool_call>[list_alarms()]"
    assert calls_in(text, TOOLS) == [("diagnose", {}), (NAME, GIVEN), ("list_alarms", {})]


@pytest.mark.parametrize("thought", THOUGHTS)
def test_thinking_is_taken_out_in_each_spelling(thought):
    assert without_thinking(thought.format(CALL) + " I changed nothing.") == ("I changed nothing.", False)


def test_thinking_that_never_ends_leaves_nothing():
    assert without_thinking(f"Well. <think>{CALL}") == ("Well.", True)


@pytest.mark.parametrize(
    "text",
    [
        f"For example: {CALL}",
        f"{CALL} is what I had in mind.",
        f"<tool_call>{CALL}</tool_call> On second thought, no.",
        f"<tool_call>{CALL}</tool_call><tool_call>{CALL[:-1]}",
        f'{{"name": "{NAME}", "arguments": {{"setpoints": {{"FIC101.SP": 40 L/min}}}}}}',
        f"{NAME}(FIC101.SP=40)",
        f"<{NAME}><setpoints>40</setpoints></{NAME}>",
        "<tool_call>cut the feed</tool_call>",
    ],
)
def test_a_call_that_is_broken_or_only_talked_about_is_unclear(text):
    with pytest.raises(Unclear):
        calls_in(text, TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        "I think what_if (a simulation) and diagnose agree: T < 355 K and F > 90 [L/min].",
        'The goal is {"FIC101.SP": 90}, and the alarm {"name": "TIC101.HI"} stands {for now.',
        '{"action": "veto", "reason": "My analysis: it is unsafe."}',
    ],
)
def test_ordinary_words_are_left_alone(text):
    assert (without_thinking(text), calls_in(text, TOOLS)) == ((text, False), [])


def test_jumbled_text_raises_nothing_else():
    dice = random.Random(1)
    for _ in range(2000):
        pieces = (
            form[dice.randrange(30) : dice.randrange(200)] for form in dice.sample([*FORMS.values(), *THOUGHTS], 3)
        )
        with suppress(Unclear):
            json.dumps(calls_in(without_thinking("".join(pieces))[0], TOOLS))
