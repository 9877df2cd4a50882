import math
from contextlib import suppress

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import simulate
from twin.config.settings import bundled_plant
from twin.errors import Refusal, Refused
from twin.plc import forces
from twin.tags.declarations import Cause, SupervisorMode, User


def refusal_of(simulation, tag, value, user=User.OPERATOR):
    before = simulation.values.copy()
    with pytest.raises(Refused) as refused:
        simulation.write(tag, value, user)
    assert np.array_equal(simulation.values, before)
    return refused.value.refusal


@pytest.mark.parametrize(
    ("tag", "value", "user", "refusal"),
    [
        ("TIC109.SP", 350, User.OPERATOR, Refusal.UNKNOWN_TAG),
        ("TIC101.PV", 350, User.INSTRUCTOR, Refusal.READ_ONLY),
        ("TIC101.SP", 350, User.VIEWER, Refusal.WRONG_USER),
        ("TIC101.SP", 350, User.AGENT, Refusal.WRONG_USER),
        ("Supervisor.Mode", 2, User.SUPERVISOR, Refusal.WRONG_USER),
        ("TIC101.SP", "350", User.OPERATOR, Refusal.WRONG_TYPE),
        ("TIC101.SP", [350.0], User.OPERATOR, Refusal.WRONG_TYPE),
        ("FIC101.SP", True, User.OPERATOR, Refusal.WRONG_TYPE),
        ("TIC101.SP", math.nan, User.OPERATOR, Refusal.NOT_FINITE),
        ("TIC101.SP", np.float32("inf"), User.OPERATOR, Refusal.NOT_FINITE),
        ("TIC101.SP", 358.01, User.OPERATOR, Refusal.OUT_OF_RANGE),
        ("TIC101.SP", 10**400, User.OPERATOR, Refusal.OUT_OF_RANGE),
        ("TIC101.SP", 353, User.SUPERVISOR, Refusal.OUT_OF_RANGE),
        ("TIC101.MODE", 2, User.OPERATOR, Refusal.OUT_OF_RANGE),
        ("TIC101.MODE", 0.5, User.OPERATOR, Refusal.OUT_OF_RANGE),
        ("TIC101.OP", 300, User.OPERATOR, Refusal.WRONG_MODE),
        ("TIC102.SP", 300, User.OPERATOR, Refusal.WRONG_MODE),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_write_gets_its_own_refusal_and_changes_nothing(tag, value, user, refusal):
    assert refusal_of(simulate(), tag, value, user) == refusal


@pytest.mark.parametrize("value", [349, 349.0, np.float32(349), np.int64(349)], ids=repr)
def test_any_kind_of_number_sets_a_setpoint(value):
    simulation = simulate()
    simulation.write("tic101.sp", value)
    assert simulation.read("TIC101.SP") == simulation.read("TIC101.TARGET") == 349


def test_the_supervisor_moves_the_setpoint_and_leaves_the_operators_target():
    simulation = simulate()
    simulation.write("FIC101.SP", 60, User.SUPERVISOR)
    assert [simulation.read(tag) for tag in ("FIC101.SP", "FIC101.TARGET", "Supervisor.Overrides")] == [60, 100, 0]


def test_the_supervisor_writes_nothing_in_advisory_mode_or_to_a_manual_loop():
    manual = simulate()
    manual.write("FIC101.MODE", 0)
    for simulation in (manual, simulate(mode=SupervisorMode.ADVISORY)):
        assert refusal_of(simulation, "FIC101.SP", 60, User.SUPERVISOR) == Refusal.WRONG_MODE


@pytest.mark.parametrize(("tag", "value"), [("FIC101.OP", 50), ("FIC101.MODE", 1), ("TIC102.OP", 0)])
def test_no_write_moves_a_valve_while_the_plant_is_tripped(tag, value):
    simulation = simulate()
    simulation.trip(Cause.MANUAL)
    simulation.scan()
    assert refusal_of(simulation, tag, value) == Refusal.WRONG_MODE


@pytest.mark.parametrize("as_held", [float, np.float32])
@pytest.mark.parametrize("kind", ["reactor", "train"])
def test_rewriting_any_value_or_repeating_any_command_changes_nothing(kind, as_held):
    plant = simulate(plant=bundled_plant(kind), noise=True)
    advance(plant, 2)
    plant.start_up()
    assert plant.read("Supervisor.Overrides") == 0
    plant.write("FIC101.SP", 61.7, User.SUPERVISOR)
    plant.write("TIC102.MODE", 0)
    forced = plant.table.tags["TI103.PV"]
    forces.force(plant.values, plant.truth, forced, 291.3)
    advance(plant, 1)
    before, rewritten = plant.values.copy(), set()
    for tag in plant.table.tags.values():
        if tag.field and User.OPERATOR in tag.writers:
            with suppress(Refused):
                plant.write(tag.name, as_held(plant.read(tag.name)))
                rewritten.add(tag.name)
    forces.force(plant.values, plant.truth, forced, as_held(291.3))
    assert np.array_equal(plant.values, before)
    assert rewritten >= {"Supervisor.Mode", "Controller.Enabled", "FIC101.SP", "TIC102.OP", "TIC102.MODE", "TIC101.KC"}
