"""A plant with no server, for tests of the twin's core."""

import json

import numpy as np

from exotherm.offline.protected import advance
from twin.config.scenario import parse_scenario
from twin.config.settings import bundled_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

PLANT = bundled_plant()
TABLE = PLANT.table
TRAIN = bundled_plant("train")
HIGH_TEMPERATURE, HIGH_RATE = TABLE.own.trips


def simulate(*faults, plant=PLANT, mode=SupervisorMode.AUTO, **scenario):
    """Noise is off unless the test asks for it."""
    text = json.dumps({"noise": False, "faults": faults, **scenario})
    return Simulation(plant, parse_scenario(text, plant.table), mode)


def held(simulation, field):
    """A field of the true state that no tag shows."""
    return simulation.values[simulation.truth.index[field]]


def record(simulation, seconds, *tags):
    """Advance under the interlock. Returns each tag's value after each scan."""
    rows = []
    for _ in range(round(seconds * simulation.plant.scans_per_second)):
        advance(simulation, simulation.plant.scan_s)
        rows.append([simulation.read(tag) for tag in tags])
    columns = np.array(rows).T
    return columns if len(tags) > 1 else columns[0]
