"""The supervisor's estimates, diagnosis and forecast, as values for its tags."""

import json
from collections.abc import Callable

from supervisor.live.desk import Desk
from supervisor.live.wording import amounts, clock, outlook, sentences, shortfall
from supervisor.perception.summary import summary
from supervisor.planning.gate import ATTENDED, PLANTS
from twin.tags.declarations import Value


def situation(desk: Desk) -> str:
    measurements, planner, plant = desk.measurements, desk.supervisor.planner, desk.supervisor.plant
    if desk.logbook.trouble:
        return desk.logbook.trouble
    if desk.doubt:
        return f"no advice, as {desk.doubt}"
    if measurements["SIS.Tripped"]:
        return "the plant is tripped"
    if measurements["Controller.Active"]:
        return "an outside controller has the valves, so the supervisor writes nothing"
    if desk.overruling.why:
        return f"overruled in danger, as {desk.overruling.why}"
    if desk.pending:
        proposal = desk.pending.proposal
        wish = f"it {'wants' if desk.mode else 'advises'} {amounts(proposal.setpoints, plant)} (proposal {proposal.id})"
        return sentences(outlook(desk.supervisor), wish)
    if planner.holding and planner.holding.trip_risk:
        return outlook(desk.supervisor)
    if short := shortfall(plant, measurements):
        return short
    away = [
        f"{tag} at {measurements[tag]:g}, not {target:g}"
        for tag, target in planner.targets(measurements).items()
        if desk.on_the_way.get(tag, measurements[tag]) != target
    ]
    return f"holding {', '.join(away)}" if away else "at the targets"


def waiting(notes: list[str]) -> dict[str, Value]:
    """Before the first measurements of a run."""
    blank = {
        f"Supervisor.{name}": "" for name in ("Diagnosis", "TrustReason", "Verdict", "Action", "Forecast", "Shutdown")
    }
    status = sentences("Waiting for the plant's first second", *notes)
    return {**blank, "Supervisor.Status": status, "Supervisor.ShutdownAdvised": False, "Supervisor.Blocked": False}


def words(desk: Desk, notes: list[str]) -> dict[str, Value]:
    perception, goal = desk.supervisor.perception, desk.supervisor.planner.goal
    assert perception is not None
    parts = [f"{desk.mode.name.capitalize()}: {situation(desk)}"]
    if goal:
        parts.append(
            f"Goal from {goal.source} until {clock(goal.expires_s)}: {amounts(goal.setpoints, desk.supervisor.plant)}"
        )
    return {
        "Supervisor.Status": sentences(*parts, *notes),
        "Supervisor.Diagnosis": str(perception.diagnosis),
        "Supervisor.TrustReason": str(perception.confidence)[:3000],
        "Supervisor.Verdict": desk.logbook.last_verdict,
        "Supervisor.Action": desk.logbook.last_action[:3000],
        "Supervisor.Shutdown": desk.shutdown_advice,
        "Supervisor.ShutdownAdvised": bool(desk.shutdown_advice),
        "Supervisor.Blocked": bool(desk.overruling.why),
    }


def numbers(desk: Desk) -> dict[str, Value]:
    perception, planner = desk.supervisor.perception, desk.supervisor.planner
    assert perception is not None
    values = {"TripRisk": 100 * planner.holding.trip_risk if planner.holding else 0.0} | summary(perception)
    tags = ((planner.gate.table.tags[f"Supervisor.{name}"], value) for name, value in values.items())
    return {tag.name: min(max(tag.low, round(value, 4)), tag.high) for tag, value in tags}


def forecaster(desk: Desk) -> Callable[[], str]:
    """The rollouts as work for another thread, on the plants as they are now.

    It returns JSON: `hold`, and `proposal` if one is pending, each with lists `time_s`, `low`, `middle` and `high`.
    """
    supervisor, proposal = desk.supervisor, desk.pending and desk.pending.proposal
    assert supervisor.perception is not None
    plants = None if desk.doubt or desk.measurements["SIS.Tripped"] else supervisor.perception.plausible(PLANTS // 2)

    def forecast() -> str:
        if plants is None:
            return ""
        trial = supervisor.planner.gate.trial(plants, proposal.standard if proposal else ATTENDED)
        bands = {"hold": trial.band({})} | ({"proposal": trial.band(proposal.setpoints)} if proposal else {})
        scales = {
            "trip_k": supervisor.plant.flowsheet.trip_temperature_k,
            "horizon_s": supervisor.planner.gate.horizon_s,
        }
        return json.dumps(bands | scales, separators=(",", ":"))

    return forecast
