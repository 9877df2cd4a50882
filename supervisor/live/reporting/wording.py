"""The supervisor's words for an operator: what is wrong, what will happen and when, and what to do.

The first line of each text says that plainly. The lines after it are the evidence.
"""

import re
from collections.abc import Mapping

from supervisor.core import Supervisor
from supervisor.perception.diagnosis import NO_FAULT
from supervisor.planning.planner import Plan
from twin.description.flowsheet import in_a_sentence
from twin.description.plant import Plant
from twin.measurements import Measurements
from twin.tags.declarations import Mode

SURE = 0.95  # the probability at which a finding is announced
_FAR_OFF = 0.1  # of the range in which a setpoint may be moved


def clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def sentences(*parts: str) -> str:
    return " ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in parts if part)[:3000]


def amounts(setpoints: Mapping[str, float], plant: Plant) -> str:
    return ", ".join(f"{tag} = {value:g} {plant.table.tags[tag].unit}".rstrip() for tag, value in setpoints.items())


def _subject(tag: str, plant: Plant) -> str:
    """As the plant file describes the instrument, or else by its name."""
    instrument = plant.flowsheet.instruments.get(name := tag.partition(".")[0])
    is_in_words = instrument and re.fullmatch(r"[^*/+^]+ [^*/+^]+", instrument.description)
    return f"the {in_a_sentence(instrument.description)}" if instrument and is_in_words else name


def outlook(supervisor: Supervisor) -> str:
    """It gives the time by the plant's clock, which stays true for as long as the words are shown."""
    perception, holding = supervisor.perception, supervisor.planner.holding
    assert perception is not None
    wrong = "" if perception.diagnosis.label == NO_FAULT else str(perception.diagnosis).partition("\n")[0]
    if not holding or holding.first_trip_s is None:
        return wrong
    if holding.remark:
        return sentences(wrong, "if nothing is done, it may soon be too late to prevent a trip")
    when = clock(perception.measurements.time_s + holding.first_trip_s)
    risk = f"risk {100 * holding.trip_risk:.0f} %"
    return sentences(wrong, f"if nothing is done, the plant may trip as early as {when} ({risk})")


def explained(plan: Plan, supervisor: Supervisor, now: Measurements) -> str:
    subjects: dict[str, list[str]] = {}
    for tag, value in plan.setpoints.items():
        subjects.setdefault("raise" if value > now[tag] else "lower", []).append(_subject(tag, supervisor.plant))
    moves = ", and to ".join(f"{verb} {' and '.join(named)}" for verb, named in subjects.items())
    point = (outlook(supervisor), f"the remedy is to {moves}") if plan.urgent else (f"it is safe to {moves}",)
    return f"{sentences(*point)}\n{plan.reason}"


def shortfall(plant: Plant, now: Measurements) -> str:
    """Why the plant is not running as its setpoints say, if it is not."""
    tags = plant.table.tags
    moved = {tag.partition(".")[0]: movable for tag, movable in plant.table.movables.items()}
    if manual := [name for name in moved if now[f"{name}.MODE"] == Mode.MAN]:
        feeds = [valve.loop for valve in plant.flowsheet.valves.values() if valve.on_trip == "close" and valve.loop]
        if feeds and all(name in manual and now[f"{name}.OP"] <= 0 for name in feeds):
            return f"the plant is shut down, with {', '.join(manual)} in manual. To run again, start it up"
        return f"it cannot move {', '.join(manual)}, which the operator has in manual"
    if now["Startup.Active"]:
        return "the plant is starting up"
    for limit in plant.table.constraints:
        if (value := now[limit.tag]) < limit.low or value > limit.high:
            side, bound = ("below", limit.low) if value < limit.low else ("above", limit.high)
            return f"{_subject(limit.tag, plant)} is {value:.5g} {tags[limit.tag].unit}, {side} its limit of {bound:g}"
    for name, movable in moved.items():
        value, setpoint, unit = now[f"{name}.PV"], now[movable.tag], tags[movable.tag].unit
        if abs(value - setpoint) > _FAR_OFF * (movable.high - movable.low):
            return f"{_subject(name, plant)} is {value:.4g} {unit}, and its setpoint {setpoint:g}"
    return ""
