"""What the model is asked to do: review the plant, answer a person, or sum up a report."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Container
from typing import Annotated, Literal

from pydantic import Field

from supervisor.llm.messages import Reply, Said
from supervisor.llm.tools import Arguments
from twin.description.flowsheet import in_a_sentence
from twin.tags.table import TagTable

REVIEW = (
    "Review the plant ({occasion}). Use tools for whatever the data above leaves open. Nobody has asked for a change, "
    "so propose setpoints only if safety needs a move that the planner has not made. End by calling submit."
)
QUESTION = "The user {user} asks the following. {rights}\n\n{question}"
MAY_PROPOSE = "You may propose setpoints for them."
MAY_ONLY_READ = "They may not change anything, so neither may you; an operator can."
SUMMARY = (
    "Above are the facts of a report, taken from the plant's journal. Sum them up for the next shift in one or two "
    "paragraphs: what happened, the likely cause, and what to watch. Add no figure that is not there."
)

_REMEMBERED_EXCHANGES = 12
_CONVERSATIONS_PER_USER = 50


def tool_guide(table: TagTable, tools: Container[str]) -> str:
    """Which tool fits which request. A small model chooses badly from the tools' descriptions alone."""
    examples = [
        ("is it safe", "check_constraints", "{}"),
        ("any alarms", "list_alarms", "{}"),
        ("what is wrong", "diagnose", "{}"),
        ("why did you", "recent_decisions", "{}"),
    ]
    for tag in table.movables:
        what, setpoints = in_a_sentence(table.tags[tag].description.partition(":")[0]), f'"setpoints": {{"{tag}": N}}'
        if (reading := f"{table.tags[tag].module}.PV") in table.tags:
            examples += [
                (f"what is the {what}", "read_tags", f'{{"tags": ["{reading}"]}}'),
                (f"how has the {what} moved", "summarise_trend", f'{{"tag": "{reading}", "minutes": N}}'),
            ]
        examples += [
            (f"what if the {what} were N", "what_if", f"{{{setpoints}}}"),
            (f"set the {what} to N", "propose_setpoints", f'{{{setpoints}, "reason": "asked"}}'),
        ]
    lines = (f'{ask}: {{"name": "{name}", "arguments": {given}}}\n' for ask, name, given in examples if name in tools)
    return f"Requests, and the tool call that fits each:\n{''.join(lines)}\n"


class Review(Arguments):
    """Give the review."""

    status: Literal["normal", "caution", "abnormal"] = Field(
        description="normal: at the targets and no fault. caution: a fault or a small margin, under control. "
        "abnormal: tripped, at risk of a trip, or in need of a person now"
    )
    analysis: str = Field(min_length=1, max_length=2000, description="A few sentences, with the evidence")
    recommendations: list[Annotated[str, Field(max_length=300)]] = Field(max_length=5, description="For the operator")


class Conversations:
    """Each user's own, so that nobody's words are ever acted on with another's rights.

    Only questions and answers are kept: old plant data would mislead, and thinking cannot outlive a trimmed history.
    """

    def __init__(self) -> None:
        self._by_user: defaultdict[str, OrderedDict[str, deque[Said | Reply]]] = defaultdict(OrderedDict)

    def history(self, user: str, conversation: str | None) -> list[Said | Reply]:
        return list(self._by_user[user].get(conversation or "", ()))

    def remember(self, user: str, conversation: str | None, question: str, answer: str) -> None:
        if not conversation:
            return
        own = self._by_user[user]
        own.setdefault(conversation, deque(maxlen=2 * _REMEMBERED_EXCHANGES)).extend((Said(question), Reply(answer)))
        own.move_to_end(conversation)
        if len(own) > _CONVERSATIONS_PER_USER:
            own.popitem(last=False)
