"""The coordinator in a live supervisor: a goal comes in as a request, and its targets become a proposal."""

import secrets
from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from supervisor.assistant.host import Fate, Proposal
from supervisor.hierarchy import words
from supervisor.hierarchy.coordinator import coordinate
from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.network import BUNDLED_WORKERS
from supervisor.live.assistant import PROPOSERS, Assistant
from supervisor.live.dispatcher import Dispatcher
from supervisor.llm.messages import ModelFailed
from supervisor.llm.tools import Arguments, Toolbox, plain
from supervisor.planning.planner import COORDINATOR
from twin.errors import Refusal, Refused, UserError
from twin.tags.declarations import User


class Coordinate(Arguments):
    """With neither `goal` nor `words`, it asks only for the workers' reports."""

    goal: TrainGoal | None = None
    words: Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)] = ""
    workers: Literal["learned", "pid"] = "pid"
    dry_run: bool = False
    cancel: bool = False


async def answer(asked: Coordinate, user: User, assistant: Assistant, dispatcher: Dispatcher) -> dict[str, Any]:
    supervisor, team, overrides = dispatcher.supervisor, dispatcher.supervisor.team, dispatcher.overrides
    assert team is not None
    acts = asked.cancel or (bool(asked.goal or asked.words) and not asked.dry_run)
    if acts and user not in PROPOSERS:
        raise Refused(
            Refusal.WRONG_USER, f"{user} may not give the train a goal. Allowed: {', '.join(sorted(PROPOSERS))}."
        )
    if asked.cancel:
        if not team.targets:
            raise UserError("The coordinator has no goal to cancel.")
        dispatcher.end_goal(f"{user} cancelled it")
        team.targets = {}
    reports, goal, cycle_name = team.reports(dispatcher.measurements), asked.goal, secrets.token_hex(4)
    if asked.words:
        try:
            with assistant.cycle(dispatcher, cycle_name, "goal", Toolbox(), user=user, words=asked.words) as cycle:
                cycle.system = words.SYSTEM
                goal = await words.understand(cycle, plain(asked.words), reports)
        except ModelFailed as failure:
            raise words.not_understood(failure) from None
    if goal is None:
        return {"reports": words.reports_as_json(reports)}

    gate, wanted = supervisor.planner.gate, goal
    found = await dispatcher.simulate(lambda plants: coordinate(supervisor.plant, gate, plants, reports, wanted))
    networks, troubles = team.networks(
        [assistant.folder / "workers", BUNDLED_WORKERS] if asked.workers == "learned" else []
    )
    result: dict[str, Any] = found.as_json() | {"result": "not proposed", "notes": troubles}
    dispatcher.logbook.record("coordination", cycle=cycle_name, user=user, **result)
    if acts:
        reason = f"For {user}'s goal of {goal}. {found.account}"
        proposal = Proposal(
            found.targets, reason, COORDINATOR, goal.hours * 3600, overrides=overrides, cycle=cycle_name
        )
        team.offer(found.targets, networks)
        fate, verdict = await dispatcher.propose(proposal, user=user)
        result |= {"result": fate, "passed": verdict.passed, "verdict": verdict.reason}
        result |= {"id": proposal.id} if fate == Fate.PENDING else {}
    if asked.words:
        try:
            with assistant.cycle(dispatcher, cycle_name, "trade-off", Toolbox(), user=user) as cycle:
                cycle.system = words.SYSTEM
                result["explanation"] = await words.explain(cycle, plain(asked.words), result)
        except ModelFailed as failure:
            troubles.append(f"The model gave no explanation ({failure.failure}).")
    return result
