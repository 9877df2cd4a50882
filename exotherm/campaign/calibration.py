"""Fits the fault detector to more fault-free runs of a plant than it makes by itself."""

from collections.abc import Callable

from supervisor.perception.detector import Detector
from twin.description.plant import Plant

RUNS = 100


def calibrate(plant: Plant, on_progress: Callable[[int, int], None] = lambda done, total: None) -> Detector:
    return Detector.rehearse(plant, RUNS, on_progress)
