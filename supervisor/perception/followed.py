"""The part of a plant that perception follows, and how fast it moves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from twin.description.expressions import Expr, evaluate, fields_in
from twin.description.flowsheet import Disturbance, Instrument, ProcessState, Valve
from twin.description.logic import Device
from twin.description.plant import Plant
from twin.description.quantities import measure
from twin.simulation.model import model_of

# A plant with no more states than this is followed whole.
_FEW_STATES = 16
# The middle time constant of a plant whose pace is 1. Perception's times and chances are stated for such a plant.
_USUAL_TIME_CONSTANT_S = 21.5
_SLOWEST_S = 1e6
# A batch can be far quicker later on than at its start.
_SLOWEST_BATCH = 8.0


@dataclass(frozen=True)
class Followed:
    """All that can affect a trip, and the rest of those units. `meters` has each valve's flow meter, if it has one."""

    states: tuple[ProcessState, ...]
    instruments: tuple[Instrument, ...]
    valves: tuple[Valve, ...]
    disturbances: tuple[Disturbance, ...]
    devices: tuple[Device, ...]  # on-off valves and motors
    meters: dict[str, int]
    pace: float

    @property
    def equations(self) -> list[Expr]:
        return [*(state.rate for state in self.states), *(each.measures for each in self.instruments)]


def is_temperature(unit: str) -> bool:
    return measure(unit).dimension == measure("K").dimension


def slope(expr: Expr, values: dict[str, float], name: str, nudge: float) -> float:
    return (evaluate(expr, values | {name: values[name] + nudge}) - evaluate(expr, values)) / nudge


@lru_cache(maxsize=32)
def followed(plant: Plant) -> Followed:
    sheet = plant.flowsheet
    states = [state for state in sheet.states if not state.is_total]
    causes = _causes(plant)
    found = _closure(fields_in(sheet.temperature, *(watched.value for watched in sheet.watched)), causes)
    units = {state.name.partition(".")[0] for state in states if state.field in found or len(states) <= _FEW_STATES}
    found = _closure([*found, *(x.field for x in states if x.name.partition(".")[0] in units)], causes)
    own = tuple(state for state in states if state.field in found)
    valves = tuple(valve for valve in sheet.valves.values() if f"{valve.field}.opening" in found)

    def can_be_predicted(instrument: Instrument) -> bool:
        return all(name in found or name.startswith("change.") for name in fields_in(instrument.measures))

    areas = {valve.area for valve in valves}
    areas |= {each.area for each in sheet.instruments.values() if f"{each.field}.reading" in found}
    instruments = tuple(
        each
        for each in sheet.instruments.values()
        if can_be_predicted(each) and (each.area in areas or len(own) == len(states) or not areas)
    )
    used = set(fields_in(*(state.rate for state in own), *(each.measures for each in instruments)))
    disturbances = tuple(each for each in sheet.disturbances.values() if f"{each.field}.value" in used)
    devices = tuple(each for each in sheet.logic.devices.values() if f"{each.field}.share" in used)
    meters = {
        valve.name: place
        for place, each in reversed(list(enumerate(instruments)))
        for valve in valves
        if _is_meter(plant, each, valve)
    }
    return Followed(own, instruments, valves, disturbances, devices, meters, _pace(plant, own))


def _causes(plant: Plant) -> Callable[[str], list[str]]:
    """The fields that act on a field: through a balance, a valve's command, a loop or an instrument."""
    sheet = plant.flowsheet
    causes = {state.field: fields_in(state.rate) for state in sheet.states}
    causes |= {f"{each.field}.reading": fields_in(each.measures) for each in sheet.instruments.values()}
    causes |= {each.field: fields_in(each.value) for each in sheet.calculations.values() if not each.is_total}
    for valve in sheet.valves.values():
        causes[f"{valve.field}.opening"] = fields_in(valve.command)
        causes[f"{valve.field}.position"] = [f"{valve.field}.opening"]
    for loop in (loop for loop in sheet.loops.values() if not loop.is_hand_station):
        causes[f"{loop.field}.op"] = [f"sensor.{loop.name}.reading", *[f"loop.{loop.master}.op"] * bool(loop.master)]
    return lambda name: causes.get(name, [])


def _closure(names: Iterable[str], causes: Callable[[str], list[str]]) -> set[str]:
    found, pending = set[str](), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += causes(name)
    return found


def _is_meter(plant: Plant, instrument: Instrument, valve: Valve) -> bool:
    """It reads in proportion to the valve's opening, and at the design point to nothing else."""
    opening, measured = f"{valve.field}.opening", instrument.measures
    if opening not in (names := fields_in(measured)) or evaluate(measured, plant.design | {opening: 0.0}):
        return False
    moving = (name for name in names if name.startswith(("state.", "change.", "valve.")))
    half_open = plant.design | {opening: 0.5}
    others = (slope(measured, half_open, name, 1e-6) for name in moving if name != opening)
    return bool(evaluate(measured, half_open)) and not any(others)


def _pace(plant: Plant, states: tuple[ProcessState, ...]) -> float:
    """How many times slower than usual the plant is, by the middle one of its states' own time constants."""
    model, speeds = model_of(plant), []
    for row, state in enumerate(plant.flowsheet.states):
        if state in states:
            both = np.tile(model.start(), (2, 1))
            both[1, model.places[row]] += 1e-6 * state.typical
            speeds.append(abs(np.diff(model.rates(both)[:, row])[0]) / (1e-6 * state.typical))
    # Between two middle ones the quicker counts most: a temperature's is very long where its reaction just offsets it.
    middle = np.median([speed for speed in speeds if speed > 1 / _SLOWEST_S] or [1 / 600])
    pace = float(f"{1 / middle / _USUAL_TIME_CONSTANT_S:.1g}")
    return pace if plant.starts_steady else min(pace, _SLOWEST_BATCH)
