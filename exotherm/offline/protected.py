"""The plant with its interlock compiled in: the same scans and demands as the two live processes give."""

from functools import lru_cache

from interlock.rule import trip_demand
from twin.compiler.native import Function
from twin.description.expressions import field
from twin.description.plant import Plant
from twin.simulation.simulation import Simulation


@lru_cache(maxsize=32)
def interlock_of(plant: Plant) -> Function:
    sheet = plant.flowsheet
    now, ago = ([field(f"{watched.field}.{item}") for watched in sheet.watched] for item in ("now", "ago"))
    return Function(plant.fields, {"trip_demand": trip_demand(sheet.trips, now, ago)})


def advance(simulation: Simulation, seconds: float) -> None:
    simulation.advance(round(seconds * simulation.plant.scans_per_second), interlock_of(simulation.truth))
