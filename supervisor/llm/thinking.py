"""Thinking that a server has left in a reply's text. It is never an action or an answer."""

import re

_NAME = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|scratch_?pad|analysis|inner_monologue)"
_OPENS = (
    rf"<\|?{_NAME}(?:\s[^<>]{{0,80}})?\|?>",
    r"\[(?:think(?:ing)?|thought|reasoning)\]|◁think▷",
    r"<\|(?:begin_of_thought|start_thinking|think_start|inner_prefix)\|>",
    r"<\|channel>thought|<\|channel\|>analysis(?!\s*to=)",
    r"\AHere(?: is|'s) my thought process:|\AHere are my reasoning steps:|\AThinking\.\.\.$",
)
_CLOSES = (
    rf"<\|?/{_NAME}\s*\|?>",
    r"\[/(?:think(?:ing)?|thought|reasoning)\]|◁/think▷",
    r"<\|(?:end_of_thought|end_thinking|think_end|inner_suffix)\|>",
    r"<channel\|>|\[BEGIN FINAL RESPONSE\]|^\.\.\.done thinking\.",
)
# These begin the answer, or a call, and so end any thinking. With none open they end nothing.
_RESUMES = (r"<\|channel\|>(?:final|commentary)", r"Here(?: is|'s) my response:")
_MARK = re.compile(
    f"(?P<opens>{'|'.join(_OPENS)})|(?P<resumes>{'|'.join(_RESUMES)})|{'|'.join(_CLOSES)}", re.IGNORECASE | re.MULTILINE
)
_UNTAGGED = re.compile(
    r"^```(?:think(?:ing)?|thoughts?|reasoning)\n.*?(?:^```$|\Z)"
    r"|\AThought:.*?(?:^Final Answer:|(?=^Action:))"
    r"|\Aanalysis.*?assistant(?:final|commentary)",  # gpt-oss, once a server has dropped its special tokens
    re.DOTALL | re.MULTILINE,
)


def without_thinking(text: str) -> tuple[str, bool]:
    """What is left of the text, and whether it ended in the middle of a thought.

    Many chat templates put the opening tag in the prompt, so a closing tag alone ends thinking that began at the start.
    """
    text = _UNTAGGED.sub("", text.strip())
    kept, depth, position = "", 0, 0
    for mark in _MARK.finditer(text):
        kept += "" if depth else text[position : mark.start()]
        position = mark.end()
        if mark["opens"]:
            depth += 1
        elif mark["resumes"]:
            depth = 0
        elif depth:
            depth -= 1
        else:
            kept = ""
    return (kept if depth else kept + text[position:]).strip(), depth > 0
