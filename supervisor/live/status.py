"""What the supervisor shows of its mind, as values for its tags."""

import json

from supervisor.live.desk import Desk
from supervisor.planning.gate import ATTENDED, PLANTS
from twin.tags.declarations import Value

_RESIDUAL_TAGS = {"Mass": "mass", "Energy": "energy", "Jacket": "jacket", "Valve": "coolant_valve"}


def situation(desk: Desk) -> str:
    measurements, planner = desk.measurements, desk.supervisor.planner
    if desk.trouble:
        return desk.trouble
    if measurements["SIS.Tripped"]:
        return "the plant is tripped"
    if desk.pending:
        return f"{'wants' if desk.mode else 'advises'} {desk.pending.proposal} (proposal {desk.pending.proposal.id})"
    if planner.holding and planner.holding.trip_risk:
        return f"if the setpoints hold, {planner.holding}"
    away = [
        f"{tag} at {measurements[tag]:g}, not {target:g}"
        for tag, target in planner.targets(measurements).items()
        if measurements[tag] != target
    ]
    return f"holding {', '.join(away)}" if away else "at the targets"


def words(desk: Desk, notes: list[str]) -> dict[str, Value]:
    perception, goal = desk.supervisor.perception, desk.supervisor.planner.goal
    assert perception is not None
    parts = [f"{desk.mode.name.capitalize()}: {situation(desk)}"]
    if goal:
        setpoints = ", ".join(f"{tag} = {value:g}" for tag, value in goal.setpoints.items())
        parts.append(f"Goal from {goal.source} until {goal.expires_s:.0f} s: {setpoints}")
    return {
        "Supervisor.Status": ". ".join(part.rstrip(".") for part in (*parts, *notes) if part) + ".",
        "Supervisor.Diagnosis": str(perception.diagnosis),
        "Supervisor.Verdict": desk.last_verdict,
        "Supervisor.Action": desk.last_action[:3000],
    }


def numbers(desk: Desk) -> dict[str, Value]:
    perception, planner = desk.supervisor.perception, desk.supervisor.planner
    assert perception is not None
    estimator, detection = perception.estimator, perception.detection
    values = {
        "TripRisk": 100 * planner.holding.trip_risk if planner.holding else 0.0,
        "Temperature": estimator["temperature"],
        "Concentration": estimator["reactant"],
        "HeatTransfer": 100 + estimator["variation.heat_transfer"] + estimator["level.heat_transfer"],
        "CoolantCapacity": 100 * (1 + estimator["level.coolant_valve"]),
        "SensorOffset": estimator["level.tic101"],
    }
    if detection:
        values |= {"T2": detection.t2, "SPE": detection.spe}
        values |= {f"{tag}Residual": detection.residuals[name] for tag, name in _RESIDUAL_TAGS.items()}
    tags = ((planner.gate.table.tags[f"Supervisor.{name}"], value) for name, value in values.items())
    return {tag.name: min(max(tag.low, round(value, 4)), tag.high) for tag, value in tags}


def forecast(desk: Desk) -> str:
    """JSON: `hold`, and `proposal` if one is pending, each with lists `time_s`, `low`, `middle` and `high`."""
    supervisor = desk.supervisor
    assert supervisor.perception is not None
    plants = supervisor.perception.plausible(PLANTS // 2)
    if plants is None or desk.measurements["SIS.Tripped"]:
        return ""
    trial = supervisor.planner.gate.trial(plants, desk.pending.proposal.standard if desk.pending else ATTENDED)
    bands = {"hold": trial.band({})} | (
        {"proposal": trial.band(desk.pending.proposal.setpoints)} if desk.pending else {}
    )
    return json.dumps(bands | {"trip_k": supervisor.plant.trip.temperature_k}, separators=(",", ":"))
