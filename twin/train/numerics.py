"""The train as `Simulation` runs it."""

import numpy as np

from twin.compiled import Array, kernel
from twin.config.plant import Plant
from twin.plants import REACTOR, Numerics
from twin.plc.state import PLANT
from twin.train.scan import scan_train, scan_train_and_record
from twin.train.state import TRAIN, TRAIN_STATE, around, train_design_state


@kernel
def _scan(values: Array, parameters: Array, recent: Array, trip_demand: float) -> None:
    scan_train_and_record(values, parameters, recent, trip_demand)


@kernel
def _run_ahead(values: Array, parameters: Array, steps: int, step_s: float) -> None:
    for _ in range(steps):
        scan_train(values, parameters, step_s, 0.0)


def _parameters(plant: Plant) -> Array:
    assert plant.train is not None
    return np.concatenate((PLANT.pack(plant), TRAIN.pack(plant.train)))


_DIRECT_LOOPS = (*REACTOR.direct_loops, "TIC201", "AIC301", "AIC302", "LIC301", "LIC302")
TRAIN_NUMERICS = Numerics(TRAIN_STATE, _parameters, train_design_state, _scan, _DIRECT_LOOPS, around, _run_ahead)
