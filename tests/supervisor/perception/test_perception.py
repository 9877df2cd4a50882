import math

import pytest

from exotherm.offline.protected import advance
from supervisor.core import Supervisor
from supervisor.perception.diagnosis import NO_FAULT, UNKNOWN_FAULT
from supervisor.plausible import Trust
from tests.offline import PLANT, detector, simulation, watch, watched, with_faults
from twin.tags.declarations import Cause

# Every kind of fault, on every sort of target.
FAULTS = [
    ("drift", "TIC101", -1.0),
    ("bias", "TIC101", -2.0),
    ("noise", "TIC101", 0.5),
    ("freeze", "TIC101", None),
    ("drift", "TIC102", 1.0),
    ("fail", "TIC102", None),
    ("bias", "TI103", 3.0),
    ("bias", "FIC101", 12.0),
    ("freeze", "FIC101", None),
    ("drift", "FI102", 4.0),
    ("noise", "FI102", 4.0),
    ("bias", "AI101", 0.1),
    ("freeze", "AI101", None),
    ("stiction", "coolant_valve", 8.0),
    ("capacity", "coolant_valve", 0.6),
    ("capacity", "feed_valve", 0.8),
    ("change", "heat_transfer", -4.0),
    ("change", "catalyst_activity", -10.0),
    ("change", "feed_concentration", -10.0),
    ("change", "feed_temperature", -8.0),
    ("change", "coolant_temperature", 3.0),
]


def fault_text(kind, target, size, more=""):
    return f"at_min: 2.5, kind: {kind}, target: {target}" + (f", size: {size}" if size else "") + more


@pytest.mark.parametrize(("kind", "target", "size"), FAULTS)
def test_each_fault_is_named_with_its_size_and_its_evidence(kind, target, size):
    plant, _, perception = watched(with_faults(fault_text(kind, target, size)), 280, seed=3)
    finding = perception.diagnosis.findings[0]
    assert (finding.label, perception.alarm) == (f"{target} {kind}", True)
    assert finding.probability > 0.9
    assert finding.size == (pytest.approx(size, rel=0.3) if size else None)
    assert finding.evidence
    assert perception.estimator["temperature"] == pytest.approx(plant.read("Truth.T"), abs=0.5)


def test_the_plausible_plants_are_spread_around_the_truth():
    plant, _, perception = watched("drift-severe", 720, seed=1)
    states = perception.plausible(64).states
    for field in ("state.R101.T", "change.heat_transfer.value", "sensor.TIC101.offset.value"):
        drawn, truth = states[:, PLANT.index[field]], plant.values[PLANT.index[field]]
        assert 0 < drawn.std() < 0.3
        assert abs(drawn.mean() - truth) < 4 * drawn.std()


def test_it_knows_what_the_controllers_hold_inside():
    plant, _, perception = watched("fouling-severe", 700, seed=1)
    for field in ("TIC101.reset", "TIC101.filtered_pv", "TIC102.reset", "FIC101.reset"):
        index = PLANT.index[f"loop.{field}"]
        assert perception.plausible(16).states[0, index] == pytest.approx(plant.values[index], abs=1e-6)


def test_a_drifting_sensor_and_a_changing_feed_are_rivals_until_the_jacket_tells_them_apart():
    plant = simulation(with_faults(fault_text("drift", "TIC101", -1)), seed=2)
    perceptions = watch(plant, Supervisor(PLANT, detector()), 420)
    seen = [{finding.label for finding in each.diagnosis.findings} for each in perceptions]
    assert any("TIC101 drift" in labels and any(label.startswith("feed_") for label in labels) for labels in seen)
    assert seen[-1] == {"TIC101 drift"}


def test_two_faults_at_once_are_both_named():
    faults = fault_text("drift", "TIC101", -0.5), "at_min: 4, kind: capacity, target: coolant_valve, size: 0.7"
    *_, perception = watched(with_faults(*faults), 330)
    assert {finding.label for finding in perception.diagnosis.findings} == {"TIC101 drift", "coolant_valve capacity"}


def test_a_fault_that_has_cleared_is_no_longer_reported():
    *_, perception = watched(with_faults(fault_text("capacity", "coolant_valve", 0.6, ", for_min: 1")), 260)
    assert (perception.diagnosis.label, perception.alarm) == (NO_FAULT, False)


def test_severe_coolant_loss_is_detected_within_three_seconds():
    for seed in range(3):
        plant = simulation("coolant-loss-severe", seed)
        onset_s = plant.faults()[0].start / 10
        seconds = watch(plant, Supervisor(PLANT, detector()), math.floor(onset_s) + 3)
        alarms = [each.measurements.time_s for each in seconds if each.detection.alarm]
        assert alarms
        assert onset_s < alarms[0]


@pytest.mark.parametrize("noise", ["true", "false"])
def test_setpoint_changes_are_no_fault(noise):
    actions = """actions:
      - {at_min: 2, write: FIC101.SP, value: 70}
      - {at_min: 4, write: TIC101.SP, value: 338}
      - {at_min: 8, write: FIC101.SP, value: 110}
      - {at_min: 9, write: TIC101.SP, value: 344}
    """
    plant = simulation(with_faults(more=f"noise: {noise}\n{actions}"), seed=5)
    assert not any(each.alarm for each in watch(plant, Supervisor(PLANT, detector()), 720))


def test_a_trip_and_the_start_up_after_it_are_no_fault():
    plant, supervisor, _ = watched("nominal", 150)
    plant.scan(Cause.MANUAL)
    advance(plant, 0.9)
    supervisor.observe(plant.measurements())
    assert {each.diagnosis.label for each in watch(plant, supervisor, 120)} == {NO_FAULT}
    plant.reset()
    plant.start_up()
    assert not any(each.alarm for each in watch(plant, supervisor, 300))


def test_what_no_known_fault_explains_is_unknown():
    """A thermometer that swings on its own is nothing that a scenario can describe."""
    plant, supervisor, _ = watched("nominal", 150)
    for second in range(40):
        plant.values[PLANT.index["sensor.TI103.offset.value"]] = 2 * math.sin(second * 2.0)
        plant.values[PLANT.index["sensor.FI102.offset.value"]] = 15 * math.cos(second * 1.3)
        (perception,) = watch(plant, supervisor, 1)
    assert (perception.diagnosis.label, perception.trust) == (UNKNOWN_FAULT, Trust.LOST)


@pytest.mark.parametrize(
    ("fault", "label"),
    [
        (None, NO_FAULT),
        (fault_text("capacity", "coolant_valve", 0.6), "coolant_valve capacity"),
        (fault_text("change", "heat_transfer", -13, ", over_min: 1"), "heat_transfer change"),
        (fault_text("bias", "TIC101", 4), "TIC101 bias"),
    ],
)
def test_started_in_mid_run_it_finds_what_is_already_standing(fault, label):
    plant = simulation(with_faults(*filter(None, [fault])), seed=1)
    advance(plant, 615)
    *_, perception = watch(plant, Supervisor(PLANT, detector()), 150)
    assert perception.diagnosis.label == label
    assert perception.estimator["temperature"] == pytest.approx(plant.read("Truth.T"), abs=0.7)


def test_a_fault_still_to_come_changes_nothing_that_the_supervisor_is_given():
    plants = simulation("nominal", 4), simulation("fouling-severe", 4)
    for plant in plants:
        advance(plant, 299)
    assert plants[0].measurements().to_bytes() == plants[1].measurements().to_bytes()
    assert not [tag for tag in plants[0].measurements().columns if tag.startswith("Truth.")]
