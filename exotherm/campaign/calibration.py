"""Fits the fault detector to fault-free runs of a plant."""

from collections.abc import Callable

import numpy as np

from exotherm.offline.protected import advance
from supervisor.perception.detector import Detector
from supervisor.perception.residuals import Balances
from twin.compiled import Array
from twin.config.scenario import Action, Scenario, draw
from twin.description.plant import Plant
from twin.errors import UserError
from twin.simulation.simulation import Simulation

# Development seeds only: those from 100 up are kept for reporting.
SEEDS = range(100)
_MINUTES = 16


def calibrate(plant: Plant, on_progress: Callable[[int, int], None] = lambda done, total: None) -> Detector:
    runs = []
    for done, seed in enumerate(SEEDS, 1):
        if (residuals := _healthy_residuals(plant, seed)) is not None:
            runs.append(residuals)
        on_progress(done, len(SEEDS))
    if len(runs) < len(SEEDS) // 2:
        raise UserError(
            f"{len(SEEDS) - len(runs)} of {len(SEEDS)} fault-free runs of this plant tripped, so there is no normal "
            "operation to learn. See `exotherm check`, and narrow plant.variation if the cooling cannot cover it."
        )
    return Detector.fit(plant, np.concatenate(runs))


def _healthy_residuals(plant: Plant, seed: int) -> Array | None:
    """An operator moves both setpoints about, so that the detector learns that this is no fault."""
    design, limits = plant.design_point, plant.supervisor_limits
    coolest = (design.temperature_k + limits.temperature_low_k) / 2
    actions = (
        Action(at_min=4, write="FIC101.SP", value=design.feed_l_min * draw(seed, "first feed", 0.6, 1)),
        Action(at_min=6, write="TIC101.SP", value=draw(seed, "temperature", coolest, design.temperature_k)),
        Action(at_min=11, write="FIC101.SP", value=design.feed_l_min * draw(seed, "second feed", 0.2, 1.1)),
    )
    simulation = Simulation(plant, Scenario(seed=seed, variation=True, actions=actions))
    balances, rows = None, []
    for _ in range(_MINUTES * 60):
        advance(simulation, 1)
        measurements = simulation.measurements()
        balances = balances or Balances(plant, measurements)
        rows.append(balances.update(measurements))
    return None if simulation.state.tripped else np.array(rows)
