"""The supervisor's estimates, diagnosis and forecast, as values for its tags."""

import json
from collections.abc import Callable

from supervisor.live.dispatcher import Dispatcher
from supervisor.live.reporting.wording import amounts, clock, outlook, sentences, shortfall
from supervisor.perception.summary import summary
from supervisor.planning.gate import ATTENDED, PLANTS
from twin.tags.declarations import Value


def situation(dispatcher: Dispatcher) -> str:
    measurements, planner, plant = dispatcher.measurements, dispatcher.supervisor.planner, dispatcher.supervisor.plant
    if dispatcher.logbook.trouble:
        return dispatcher.logbook.trouble
    if dispatcher.doubt:
        return f"no advice, as {dispatcher.doubt}"
    if measurements["SIS.Tripped"]:
        return "the plant is tripped"
    if measurements["Controller.Active"]:
        return "an outside controller has the valves, so the supervisor writes nothing"
    if dispatcher.overruling.why:
        return f"overruled in danger, as {dispatcher.overruling.why}"
    if dispatcher.pending:
        proposal, verb = dispatcher.pending.proposal, "wants" if dispatcher.mode else "advises"
        wish = f"it {verb} {amounts(proposal.setpoints, plant)} (proposal {proposal.id})"
        return sentences(outlook(dispatcher.supervisor), wish)
    if planner.holding and planner.holding.trip_risk:
        return outlook(dispatcher.supervisor)
    if short := shortfall(plant, measurements):
        return short
    away = [
        f"{tag} at {measurements[tag]:g}, not {target:g}"
        for tag, target in planner.targets(measurements).items()
        if dispatcher.on_the_way.get(tag, measurements[tag]) != target
    ]
    return f"holding {', '.join(away)}" if away else "at the targets"


def waiting(notes: list[str]) -> dict[str, Value]:
    """Before the first measurements of a run."""
    blank = {
        f"Supervisor.{name}": "" for name in ("Diagnosis", "TrustReason", "Verdict", "Action", "Forecast", "Shutdown")
    }
    status = sentences("Waiting for the plant's first second", *notes)
    return {**blank, "Supervisor.Status": status, "Supervisor.ShutdownAdvised": False, "Supervisor.Blocked": False}


def words(dispatcher: Dispatcher, notes: list[str]) -> dict[str, Value]:
    perception, goal = dispatcher.supervisor.perception, dispatcher.supervisor.planner.goal
    assert perception is not None
    parts = [f"{dispatcher.mode.name.capitalize()}: {situation(dispatcher)}"]
    if goal:
        wanted = amounts(goal.setpoints, dispatcher.supervisor.plant)
        parts.append(f"Goal from {goal.source} until {clock(goal.expires_s)}: {wanted}")
    return {
        "Supervisor.Status": sentences(*parts, *notes),
        "Supervisor.Diagnosis": str(perception.diagnosis),
        "Supervisor.TrustReason": str(perception.confidence)[:3000],
        "Supervisor.Verdict": dispatcher.logbook.last_verdict,
        "Supervisor.Action": dispatcher.logbook.last_action[:3000],
        "Supervisor.Shutdown": dispatcher.shutdown_advice,
        "Supervisor.ShutdownAdvised": bool(dispatcher.shutdown_advice),
        "Supervisor.Blocked": bool(dispatcher.overruling.why),
    }


def numbers(dispatcher: Dispatcher) -> dict[str, Value]:
    perception, planner = dispatcher.supervisor.perception, dispatcher.supervisor.planner
    assert perception is not None
    values = {"TripRisk": 100 * planner.holding.trip_risk if planner.holding else 0.0} | summary(perception)
    tags = ((planner.gate.table.tags[f"Supervisor.{name}"], value) for name, value in values.items())
    return {tag.name: min(max(tag.low, round(value, 4)), tag.high) for tag, value in tags}


def forecaster(dispatcher: Dispatcher) -> Callable[[], str]:
    """The rollouts as work for another thread, on the plants as they are now.

    It returns JSON: `hold`, and `proposal` if one is pending, each with lists `time_s`, `low`, `middle` and `high`.
    """
    supervisor, proposal = dispatcher.supervisor, dispatcher.pending and dispatcher.pending.proposal
    assert supervisor.perception is not None
    plants = (
        None
        if dispatcher.doubt or dispatcher.measurements["SIS.Tripped"]
        else supervisor.perception.plausible(PLANTS // 2)
    )

    def forecast() -> str:
        if plants is None:
            return ""
        trial = supervisor.planner.gate.trial(plants, proposal.criteria if proposal else ATTENDED)
        bands = {"hold": trial.band({})} | ({"proposal": trial.band(proposal.setpoints)} if proposal else {})
        scales = {
            "trip_k": supervisor.plant.flowsheet.trip_temperature_k,
            "horizon_s": supervisor.planner.gate.horizon_s,
        }
        return json.dumps(bands | scales, separators=(",", ":"))

    return forecast
