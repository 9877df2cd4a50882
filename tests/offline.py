"""Offline plants with a supervisor beside them."""

from functools import cache

import numpy as np

from exotherm.offline.protected import advance
from exotherm.offline.runner import run
from supervisor.core import Supervisor
from supervisor.perception.detector import Detector
from twin.config.scenario import load_scenario, parse_scenario
from twin.config.settings import bundled_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode

PLANT = bundled_plant()

# Larger, slower and hotter than the bundled one, with limits of its own.
SECOND_REACTOR = """
plant:
  reactor: {volume_l: 200, feed_temperature_k: 360, pre_exponential_per_min: 4.1e10, activation_temperature_k: 9000,
            reaction_heat_j_mol: 45000, heat_transfer_j_min_k: 80000}
  jacket: {volume_l: 35, coolant_temperature_k: 308}
  design_point: {temperature_k: 365, feed_l_min: 160}
  valves: {feed_max_l_min: 240, coolant_max_l_min: 220}
  control:
    tic101: {sp_low: 320, sp_high: 375, op_low: 300, op_high: 350}
    tic102: {sp_low: 300, sp_high: 350}
    fic101: {gain: 0.25, sp_high: 240}
  trip: {temperature_k: 377, rate_k_min: 15, rate_above_k: 360}
  supervisor_limits: {temperature_low_k: 330, temperature_high_k: 367, feed_high_l_min: 180}
"""


def scaled_reactor(size, slower):
    """The bundled reactor with `size` times the volume, and dynamically similar. Valves and sensors stay as fast."""
    flow = size / slower
    return bundled_plant(
        reactor={
            "volume_l": 100 * size,
            "pre_exponential_per_min": 7.2e10 / slower,
            "heat_transfer_j_min_k": 5e4 * flow,
        },
        jacket={"volume_l": 20 * size},
        design_point={"feed_l_min": 100 * flow},
        valves={"feed_max_l_min": 150 * flow, "coolant_max_l_min": 200 * flow},
        instruments={"flow_noise_l_min": 0.3 * flow},
        control={
            "tic101": {"reset_min": 3 * slower, "sp_ramp_per_min": 5 / slower},
            "tic102": {"reset_min": 0.3 * slower},
            "fic101": {"gain": 0.4 / flow, "sp_high": 150 * flow},
        },
        startup={"temperature_ramp_k_min": 3 / slower, "feed_ramp_l_min_per_min": 8 * flow / slower},
        supervisor_limits={"feed_high_l_min": 120 * flow},
    )


@cache
def detector():
    return Detector.load(PLANT)


def simulation(scenario, seed=0, plant=PLANT, mode=SupervisorMode.AUTO):
    """`scenario` is a bundled name or YAML text."""
    read = parse_scenario if ":" in scenario else load_scenario
    return Simulation(plant, read(scenario, plant.table).with_seed(seed), mode)


def with_faults(*faults, minutes=12, more=""):
    listed = ", ".join(f"{{{fault}}}" for fault in faults)
    return f"duration_min: {minutes}\nvariation: true\nfaults: [{listed}]\n{more}"


def planned(scenario, seed=0):
    return run(simulation(scenario, seed), Supervisor(PLANT, detector()))


def watch(plant, supervisor, seconds):
    """The supervisor sees, and does not act. Yields its perception after each second."""
    for _ in range(seconds):
        advance(plant, 1)
        yield supervisor.observe(plant.measurements())


def watched(scenario, seconds, seed=0):
    plant, supervisor = simulation(scenario, seed), Supervisor(PLANT, detector())
    *_, perception = watch(plant, supervisor, seconds)
    return plant, supervisor, perception


def late_production(result, minutes=2):
    return float(np.mean(result.column("Truth.Production")[-60 * minutes :]))
