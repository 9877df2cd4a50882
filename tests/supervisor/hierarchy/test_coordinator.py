"""The coordinator's targets, tried on the true train, and the gate's hold on the units after the reactor."""

import pytest

from exotherm.offline.protected import advance
from supervisor.core import Supervisor
from supervisor.hierarchy.coordinator import coordinate
from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.steady_model import SteadyModel
from supervisor.planning.gate import ATTENDED, PLANTS
from tests.simulated import TRAIN, simulate
from twin.errors import UserError
from twin.tags.declarations import Cause, User


def watch(train, supervisor, seconds):
    for _ in range(seconds):
        advance(train, 1)
        supervisor.observe(train.measurements())
        supervisor.team.watch(train.measurements(), None)


def watched(*faults, seconds=5, **scenario):
    train, supervisor = simulate(*faults, plant=TRAIN, noise=True, **scenario), Supervisor(TRAIN, None)
    watch(train, supervisor, seconds)
    return train, supervisor


def found(supervisor, **goal):
    perception = supervisor.perception
    reports = supervisor.team.reports(perception.measurements)
    return coordinate(TRAIN, supervisor.planner.gate, perception.plausible(PLANTS), reports, TrainGoal(**goal))


def at_steady_state(train, targets):
    """True heat per mol and production, after three of the column's time constants."""
    for tag, value in targets.items():
        train.write(tag, value, User.SUPERVISOR)
    advance(train, 582 * 60)
    heat, made = train.read("Truth.HeatBought"), train.read("Truth.OnSpecProduced")
    advance(train, 194 * 60)
    assert not train.state.tripped
    made = train.read("Truth.OnSpecProduced") - made
    return (train.read("Truth.HeatBought") - heat) / made, made


@pytest.mark.parametrize("scenario", [{}, {"variation": True, "seed": 1}])
def test_it_saves_a_tenth_of_the_heat_and_holds_production(scenario):
    train, supervisor = watched(seconds=300, **scenario)
    result = found(supervisor, save_energy_percent=10)
    assert result.verdict.passed
    assert not result.shortfalls
    assert (result.targets["TIC101.SP"], result.targets["FIC101.SP"]) == (350, 100)
    heat, made = at_steady_state(train, result.targets)
    design_heat, design_made = at_steady_state(simulate(plant=TRAIN, noise=True, **scenario), {})
    assert heat <= 0.9 * design_heat
    assert made >= 0.99 * design_made
    assert 100 * (1 - heat / design_heat) == pytest.approx(result.prediction.saving_percent, abs=0.3)


def test_an_impossible_goal_gets_the_best_that_is_safe():
    _, supervisor = watched()
    thrifty = found(supervisor, save_energy_percent=60)
    assert (thrifty.verdict.passed, thrifty.shortfalls) == (True, ["energy"])
    assert 11 < thrifty.prediction.saving_percent < 30
    assert thrifty.prediction.production_percent >= 99
    assert thrifty.targets["AIC301.SP"] > 98
    assert "cannot be met on energy" in thrifty.account
    greedy = found(supervisor, production_percent=200)
    assert (greedy.verdict.passed, greedy.shortfalls) == (True, ["production"])
    assert 100 < greedy.prediction.production_percent < 118


def test_a_purer_product_costs_heat():
    result = found(watched()[1], purity_percent=99.4)
    assert (result.verdict.passed, result.shortfalls) == (True, [])
    assert result.targets["AIC301.SP"] >= 99.4
    assert result.prediction.saving_percent < -3


def test_a_loop_in_manual_gets_no_target_and_a_tripped_plant_no_goal():
    train, supervisor = watched()
    train.write("TIC201.MODE", 0)
    watch(train, supervisor, 1)
    assert "TIC201.SP" not in found(supervisor, save_energy_percent=5).targets
    assert "not in AUTO" in supervisor.judge({"TIC201.SP": 360}, train.time_s).reason
    train.trip(Cause.MANUAL)
    watch(train, supervisor, 1)
    with pytest.raises(UserError, match="tripped"):
        found(supervisor, save_energy_percent=5)


def test_the_workers_reports_fit_the_model_to_a_worn_train():
    worn = [
        {"kind": "change", "target": target, "size": size}
        for target, size in (("volatility", -8), ("preheater_heat_transfer", -50))
    ]
    train, supervisor = watched(*worn, seconds=0)
    advance(train, 3 * 3600)
    watch(train, supervisor, 600)
    reports = supervisor.team.reports(train.measurements())
    model = SteadyModel(TRAIN, supervisor.perception.plausible(PLANTS), reports)
    assert not reports["preheater"].settled
    assert model.fitted["preheater_heat_transfer"] == pytest.approx(-50, abs=2.5)
    assert ("volatility" in model.fitted, reports["column"].settled) == (False, False), (
        "it has watched for only ten minutes"
    )
    watch(train, supervisor, 1300)
    model = SteadyModel(TRAIN, supervisor.perception.plausible(PLANTS), supervisor.team.reports(train.measurements()))
    assert model.fitted["volatility"] == pytest.approx(-8, abs=1)


def test_the_gate_holds_proposals_to_the_declared_constraints_but_never_the_planner():
    train, supervisor = watched()

    def reason(setpoints, *standard):
        verdict = supervisor.judge(setpoints, train.time_s, *standard)
        return "passed" if verdict.passed else verdict.reason

    assert reason({"AIC301.SP": 98.3, "AIC302.SP": 1.5}) == "passed"
    assert "off specification: AIC301.PV would reach 97." in reason({"AIC301.SP": 97.9})
    assert "the reboiler would have no reserve" in reason({"AIC301.SP": 99.8, "AIC302.SP": 0.2})
    assert "Allowed: 90 to 99.8" in reason({"AIC301.SP": 100})
    assert "not the supervisor's to write" in reason({"LIC301.SP": 60})
    assert "unsafe" in reason({"TIC101.SP": 352, "FIC101.SP": 120, "AIC301.SP": 98.5})
    assert reason({"AIC301.SP": 97.9}, ATTENDED) == "passed"
