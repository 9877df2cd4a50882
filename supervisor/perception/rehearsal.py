"""Healthy runs of the described plant, to learn what is normal for it without being shown."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from interlock.rule import trip_demand
from supervisor.perception.followed import followed
from twin.compiled import Array
from twin.compiler.native import Function
from twin.description.expressions import field
from twin.description.plant import Plant
from twin.simulation.model import model_of

# In shares of a run, when an operator moves a setpoint.
_MOVES = (0.25, 0.4, 0.7)
_BATCHES, _BATCH_SCANS, _SNAPSHOTS = 24, 30_000, 300


def healthy_run(plant: Plant, seed: int, seconds: int, every_s: int = 1, moved: bool = True) -> Iterator[Array]:
    """Yields the states of the last second, every so often until a trip. The seed draws the plant's variation."""
    model, sheet, index, generator = model_of(plant), plant.flowsheet, plant.index, np.random.default_rng(seed)
    now, ago = ([field(f"{watched.field}.{item}") for watched in sheet.watched] for item in ("now", "ago"))
    interlock = Function(plant.fields, {"trip_demand": trip_demand(sheet.trips, now, ago)})
    values = model.start(None if plant.starts_steady else list(plant.starts)[seed % len(plant.starts)])
    values[index["seed"]], values[index["noise_scale"]] = 2**33 + seed, 1
    sizes = {each: generator.uniform(*each.variation) for each in sheet.disturbances.values()}
    recent, rows = model.ring(values), np.arange(1 - plant.scans_per_second, 1)
    movables, moves = list(plant.table.movables.values()), [share * seconds for share in _MOVES if moved]
    for second in range(every_s, seconds + 1, every_s):
        for each, size in sizes.items():
            values[index[f"{each.field}.value"]] = size * min(second / max(60 * each.arrives_min, 1), 1)
        if moves and movables and second > moves[0]:
            movable = movables[len(moves := moves[1:]) % len(movables)]
            way = (movable.low - plant.design[movable.tag]) * generator.uniform(0, 0.6)
            values[plant.table.place(movable.tag)] = plant.design[movable.tag] + way
        model.scans(values, recent, every_s * plant.scans_per_second, interlock)
        if values[index["tripped"]]:
            return
        yield recent.take(rows + second * plant.scans_per_second, axis=0, mode="wrap")


@lru_cache(maxsize=8)
def batches(plant: Plant) -> list[Array]:
    """For a plant with no steady state: some healthy courses, each with a row of fields for many times."""
    seconds = round(min(_BATCH_SCANS * plant.scan_s, 3600 * followed(plant).pace))
    every_s, starts = max(seconds // _SNAPSHOTS, 1), list(plant.starts.values())
    runs = (healthy_run(plant, seed, seconds, every_s, moved=seed % 4 > 1) for seed in range(_BATCHES))
    return [np.array([starts[seed % len(starts)], *(rows[-1] for rows in run)]) for seed, run in enumerate(runs)]
