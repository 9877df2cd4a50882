"""What the supervisor must leave alone, through the policy interface."""

import pytest

from exotherm.offline.protected import advance
from supervisor.core import Supervisor
from tests.offline import detector, simulation, with_faults
from twin.config.settings import bundled_plant

SETPOINTS = ("TIC101.SP", "FIC101.SP")


def newcomer(plant):
    return Supervisor(plant.plant, detector() if plant.plant.name == "reactor" else None)


def supervise(plant, supervisor, seconds):
    """Returns the setpoints that it wrote."""
    moves = []
    for _ in range(seconds):
        advance(plant, 1)
        if decision := supervisor.decide(plant.measurements()):
            plant.submit(decision.setpoints, plant.time_s)
            moves.append(decision.setpoints)
    assert not plant.state.tripped
    return moves


def highest(moves, tag):
    return max((move[tag] for move in moves if tag in move), default=0)


@pytest.mark.parametrize(
    ("kind", "seed", "joins_s"), [("reactor", 0, 60), ("reactor", 3, 3), ("reactor", 5, 359), ("train", 1, 130)]
)
def test_joining_a_healthy_plant_or_missing_some_seconds_of_it_moves_nothing(kind, seed, joins_s):
    plant = simulation("variation: true", seed, bundled_plant(kind))
    advance(plant, joins_s)
    supervisor = newcomer(plant)
    assert supervise(plant, supervisor, 100) == []
    advance(plant, 7)
    assert supervise(plant, supervisor, 100) == []


@pytest.mark.parametrize(
    "fault",
    [
        "kind: freeze, target: AI101",
        "kind: fail, target: AI101",
        "kind: bias, target: AI101, size: 0.1",
        "kind: fail, target: FI102",
        "kind: freeze, target: FI102",
        "kind: capacity, target: coolant_valve, size: 0.6",
        "kind: stiction, target: coolant_valve, size: 2.5",
        "kind: bias, target: TIC102, size: 3",
    ],
)
def test_joining_a_plant_that_is_well_despite_a_fault_moves_nothing(fault):
    plant = simulation(with_faults(f"at_min: 1, {fault}"), 2)
    advance(plant, 250)
    assert supervise(plant, newcomer(plant), 120) == []


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ("kind: drift, target: TIC101, size: -0.2", 800),
        ("kind: drift, target: TIC101, size: -1", 400),
        ("kind: bias, target: TIC101, size: -2", 420),
        ("kind: bias, target: FIC101, size: -6", 300),
    ],
)
def test_a_restart_keeps_a_trim_that_was_right(fault, seconds):
    plant = simulation(with_faults(f"at_min: 2.5, {fault}"))
    assert supervise(plant, newcomer(plant), seconds)
    trimmed, made = {tag: plant.read(tag) for tag in SETPOINTS}, plant.read("Truth.Production")
    moves = supervise(plant, newcomer(plant), 200)
    for tag, value in trimmed.items():
        assert all(value - 5 < move[tag] < value + 0.3 for move in moves if tag in move)
    assert plant.read("Truth.T") == pytest.approx(350, abs=0.7)
    assert plant.read("Truth.Production") == pytest.approx(made, rel=0.04)


def test_a_restart_keeps_a_retreat_that_still_holds():
    plant = simulation("demo")
    supervise(plant, newcomer(plant), 500)
    assert supervise(plant, newcomer(plant), 150) == []


@pytest.mark.parametrize("after_s", [4, 90])
def test_a_newcomer_does_not_undo_the_retreat_from_a_coolant_loss(after_s):
    """It finds the valve wide open, or shut. Neither shows how little the valve now passes."""
    plant = simulation(with_faults("at_min: 2, kind: capacity, target: coolant_valve, size: 0.15"), seed=2)
    supervise(plant, newcomer(plant), 120 + after_s)
    assert highest(supervise(plant, second := newcomer(plant), 240), "FIC101.SP") < 70
    assert second.perception.diagnosis.label == "coolant_valve capacity"


@pytest.mark.parametrize("late_s", [-5, 0, 3])
def test_a_newcomer_still_saves_a_plant_that_has_seconds_left(late_s):
    plant = simulation(with_faults("at_min: 3, kind: capacity, target: coolant_valve, size: 0.15"))
    advance(plant, 180 + late_s)
    assert supervise(plant, newcomer(plant), 120)


@pytest.mark.parametrize(
    ("fault", "cut"),
    [
        ("kind: freeze, target: TIC101", {"FIC101.SP": 0, "TIC101.SP": 300}),
        ("kind: freeze, target: TIC101", {"TIC101.SP": 340}),
        ("kind: freeze, target: FIC101", {"FIC101.SP": 50}),
        ("kind: bias, target: FIC101, size: 10", {"FIC101.SP": 100}),
        ("kind: bias, target: TIC101, size: 1.5", {"TIC101.SP": 350}),
        ("kind: stiction, target: coolant_valve, size: 20", {"FIC101.SP": 90}),
        ("kind: capacity, target: coolant_valve, size: 0.15", {"TIC101.SP": 300}),
    ],
    ids=str,
)
def test_a_setpoint_that_an_operator_lowered_is_never_raised_again(fault, cut):
    plant = simulation(with_faults(f"at_min: 2.5, {fault}"))
    supervisor = newcomer(plant)
    supervise(plant, supervisor, 240)
    for tag, value in cut.items():
        assert value < plant.read(tag)
        plant.write(tag, value)
    moves = supervise(plant, supervisor, 120) + supervise(plant, newcomer(plant), 150)
    for tag, value in cut.items():
        assert highest(moves, tag) <= value


def test_writing_zero_over_the_supervisors_zero_keeps_the_feed_shut():
    plant = simulation("nominal")
    supervisor = newcomer(plant)
    plant.submit({"FIC101.SP": 0}, 0)
    advance(plant, 1)
    plant.write("FIC101.SP", 0)
    assert highest(supervise(plant, supervisor, 200), "FIC101.SP") == 0


def test_the_operator_lifts_a_ceiling_by_raising_the_setpoint():
    plant = simulation(with_faults("at_min: 2.5, kind: bias, target: FIC101, size: 10"))
    supervisor = newcomer(plant)
    plant.write("FIC101.SP", 90)
    assert supervise(plant, supervisor, 240) == []
    plant.write("FIC101.SP", 100)
    assert highest(supervise(plant, supervisor, 60), "FIC101.SP") == pytest.approx(110, abs=1)
