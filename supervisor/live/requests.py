"""What users may ask of the supervisor through `Supervisor.Request`. The twin vouches for who is asking."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from supervisor.assistant.catalogue import ACTING, CATALOGUE
from supervisor.live.assistant import PROPOSERS, Assistant
from supervisor.live.dispatcher import Dispatcher
from supervisor.llm.tools import Arguments, as_data, checked, plain
from twin.client.supervision import Request
from twin.errors import Refusal, Refused, UserError, choose
from twin.tags.declarations import OPERATORS


class Question(Arguments):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    conversation: Annotated[str, Field(max_length=200)] | int | None = None


class ToolUse(Arguments):
    name: str
    arguments: Any = Field(default_factory=dict)


class Facts(Arguments):
    facts: str


class Moderation(Arguments):
    action: Literal["pause", "resume", "end"]


async def answer(request: Request, assistant: Assistant, dispatcher: Dispatcher | None) -> str:
    """The reply, as JSON. Raises `UserError`."""
    kind, user = choose(request.kind, ("ask", "tool", "summarise", "panel", "coordinate"), "request"), request.user
    try:
        payload = json.loads(request.payload)
    except (ValueError, RecursionError):
        raise Refused(Refusal.WRONG_TYPE, f"The payload of {kind} must be a JSON object.") from None
    if kind not in ("tool", "coordinate"):
        assistant.needs_model()
    if dispatcher is None or dispatcher.closed:
        raise UserError("The supervisor has no measurements of this run yet. If the plant is paused: exotherm step")
    if kind == "tool":
        return await _use_tool(request, checked(ToolUse, payload), assistant, dispatcher)
    if kind == "coordinate":
        if dispatcher.supervisor.team is None:
            raise UserError("The coordinator needs the whole train. Start the plant with --plant train.")
        from supervisor.live import coordination

        return as_data(
            await coordination.answer(checked(coordination.Coordinate, payload), user, assistant, dispatcher)
        )
    if kind == "ask":
        asked = checked(Question, payload)
        conversation = None if asked.conversation is None else str(asked.conversation)
        return as_data(await assistant.ask(dispatcher, user, plain(asked.question), conversation))
    if kind == "summarise":
        return as_data({"summary": await assistant.summarise(dispatcher, user, plain(checked(Facts, payload).facts))})
    return _moderate(request, checked(Moderation, payload).action, assistant, dispatcher)


async def _use_tool(request: Request, use: ToolUse, assistant: Assistant, dispatcher: Dispatcher) -> str:
    tools = assistant.tools(dispatcher, request.user.value)
    used = {"cycle": tools.cycle, "user": request.user, "name": use.name, "arguments": use.arguments}
    try:
        if use.name in ACTING and request.user not in PROPOSERS:
            allowed = ", ".join(sorted(PROPOSERS))
            raise Refused(Refusal.WRONG_USER, f"{request.user} may not call {use.name}. Allowed: {allowed}.")
        result = await tools.toolbox(CATALOGUE).call(use.name, use.arguments)
    except UserError as error:
        dispatcher.logbook.record("tool", **used, result=str(error), failed=True)
        raise
    dispatcher.logbook.record("tool", **used, result=result, failed=False)
    return result


def _moderate(request: Request, action: str, assistant: Assistant, dispatcher: Dispatcher) -> str:
    if request.user not in OPERATORS:
        raise Refused(Refusal.WRONG_USER, f"{request.user} may not moderate. Allowed: {', '.join(sorted(OPERATORS))}.")
    if not assistant.panels:
        raise UserError("No panel is sitting.")
    dispatcher.logbook.record("moderation", user=request.user, action=action)
    for panel in assistant.panels:
        panel.moderate(action)
    return as_data({"panels": [panel.doing for panel in assistant.panels]})
