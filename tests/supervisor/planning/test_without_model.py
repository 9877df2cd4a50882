"""While the model does not fit the plant."""

import pytest

from exotherm.offline.oracle import Oracle
from exotherm.offline.runner import run
from supervisor.core import Supervisor
from supervisor.planning.gate import Gate
from supervisor.plausible import Trust
from tests.offline import PLANT, simulation, with_faults


class Lost(Oracle):
    trust = Trust.LOST

    def plausible(self, count):
        raise AssertionError("the planner consulted a model that does not fit")


def lost(scenario):
    return run(plant := simulation(scenario), Lost(plant))


@pytest.mark.parametrize(
    "more",
    [
        "",
        "truth: {valves: {coolant_rangeability: 50}, instruments: {noise_correlation_s: 5}}\nlink: {period_s: 1}",
        "actions: [{at_min: 2, write: TIC101.SP, value: 340}, {at_min: 6, write: FIC101.SP, value: 80}]",
    ],
)
def test_a_calm_plant_is_left_alone(more):
    assert lost(with_faults(more=more)).decisions == []


@pytest.mark.parametrize(
    "fault",
    [
        "kind: capacity, target: coolant_valve, size: 0.15",
        "kind: change, target: heat_transfer, size: -30, over_min: 10",
        "kind: change, target: coolant_temperature, size: 10, over_min: 5",
    ],
)
def test_symptoms_alone_prevent_a_trip_and_nothing_is_raised(fault):
    scenario = with_faults(f"at_min: 2.5, {fault}", minutes=15)
    assert run(simulation(scenario), None).simulation.state.tripped
    result = lost(scenario)
    assert not result.simulation.state.tripped
    assert all(write.new < write.old for write in result.writes)
    assert "The model does not fit" in result.decisions[0][1].reason


def test_it_returns_to_the_targets_only_once_it_trusts_its_model():
    class Baffled(Supervisor):
        def observe(self, measurements):
            perception = super().observe(measurements)
            self.planner.gate.trusts_model = measurements.time_s > 120
            return perception

    plant = simulation("duration_min: 3")
    plant.submit({"FIC101.SP": 80}, -1)
    times = [time_s for time_s, _ in run(plant, Baffled(PLANT, None)).decisions]
    assert times
    assert min(times) > 120


def test_the_gate_passes_no_raise():
    gate, plants = Gate(PLANT), Oracle(simulation("nominal")).plausible(16)
    assert gate.judge(plants, {"FIC101.SP": 101}, 0).passed
    gate.trusts_model = False
    assert "only toward its safe state" in gate.judge(plants, {"FIC101.SP": 101}, 0).reason
    assert gate.judge(plants, {"FIC101.SP": 90}, 0).passed
    assert gate.judge(plants, gate.parked, 0).passed
