"""Perception on plants that differ from their descriptions, on data as plants give it, and on other plants."""

import copy
import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from exotherm.offline.protected import advance
from supervisor.perception import detector as detectors
from supervisor.perception.detector import BUNDLED_FITS, Detector
from supervisor.perception.diagnosis import NO_FAULT
from supervisor.perception.perception import Perception
from supervisor.perception.summary import summary
from supervisor.plausible import Trust
from tests.offline import PLANT, detector, simulation, with_faults
from twin.config.plants import load_plant
from twin.config.settings import bundled_plant
from twin.measurements import Measurements
from twin.simulation.migration import released_digest

RETREAT = "actions: [{at_min: 2, write: TIC101.SP, value: 342}, {at_min: 2.2, write: FIC101.SP, value: 70}]\n"
FOULING = "at_min: 3, kind: change, target: heat_transfer, size: -12, over_min: 4"


def follow(plant, seconds, perception=None):
    """The perception at the end, and the share of the time for which it named a fault."""
    named = 0
    for _ in range(seconds):
        advance(plant, 1)
        if perception:
            perception.update(plant.measurements())
        else:
            perception = Perception(plant.plant, None, plant.measurements())
        named += perception.diagnosis.label != NO_FAULT
    return perception, named / seconds


@pytest.mark.parametrize("late_s", [0.5, 1.5, 2.5, 3.5])
def test_a_measured_fault_is_one_finding_wherever_in_a_filter_step_it_begins(late_s):
    stop = f"at_min: {3 + late_s / 60}, kind: change, target: agitator, size: -100"
    perception, _ = follow(simulation(with_faults(stop), plant=load_plant("semi-batch")), 240)
    (finding,) = perception.diagnosis.likely
    assert (finding.label, finding.size) == ("agitator change", pytest.approx(-100, abs=2))


@pytest.mark.parametrize(
    ("difference", "learned"),
    [
        (
            "truth: {valves: {coolant_rangeability: 30, lag_s: 1.8}, jacket: {volume_l: 28}}",
            {"coolant_valve.rangeability": 30, "coolant_valve.lag": 1.8, "jacket.volume_l": 0.028},
        ),
        ("truth: {instruments: {temperature_lag_s: 1.8, noise_correlation_s: 4}}", {"TIC102.lag": 1.8}),
        ("truth: {reactor: {wall_heat_capacity_j_k: 2000}}\nlink: {period_s: 1, delay_s: 1}", {}),
        ("truth: {instruments: {temperature_resolution_k: 0.1}}\nlink: {deadband_percent: 0.08}", {}),
    ],
)
def test_a_plant_unlike_its_description_is_learned_and_no_fault_is_named(difference, learned):
    plant = simulation(with_faults(more=RETREAT + difference), seed=4)
    perception, named = follow(plant, 270)
    assert (named, perception.trust) == (0, Trust.SETTLED)
    assert perception.estimator["temperature"] == pytest.approx(plant.read("Truth.T"), abs=0.3)
    plants = perception.plausible(32)
    for name, value in learned.items():
        assert plants.states[:, plants.plant.index[f"learned.{name}"]].mean() == pytest.approx(value, rel=0.2)
        assert name.split(".")[0] in str(perception.confidence)


def test_a_fault_is_a_change_from_how_the_plant_has_behaved():
    unlike = "truth: {reactor: {heat_transfer_j_min_k: 56000, reaction_heat_j_mol: 48000}}"
    plant = simulation(with_faults(FOULING, more=unlike), seed=4)
    perception, named = follow(plant, 180)
    assert named == 0
    finding = follow(plant, 120, perception)[0].diagnosis.findings[0]
    assert (finding.label, finding.per_min) == ("heat_transfer change", pytest.approx(-3.4, rel=0.2))


def test_trust_grows_with_acquaintance_and_falls_with_a_lost_instrument():
    plant = simulation(with_faults("at_min: 3, kind: fail, target: FI102"), seed=1)
    perception, _ = follow(plant, 5)
    assert perception.confidence.level < 0.5
    assert "getting to know" in str(perception.confidence)
    assert follow(plant, 165, perception)[0].confidence.level > 0.9
    assert str(follow(plant, 20, perception)[0].confidence).count("the model stands in for FI102") == 1
    assert summary(perception)["Trust"] <= 90


def test_a_gap_is_bridged_and_what_was_learned_stays():
    plant = simulation(with_faults("at_min: 2.5, kind: bias, target: TIC101, size: 2"), seed=1)
    perception, _ = follow(plant, 200)
    for gap_s in (6, 90):
        advance(plant, gap_s)
        assert follow(plant, 15, perception)[0].diagnosis.label == "TIC101 bias"
        assert perception.estimator["temperature"] == pytest.approx(plant.read("Truth.T"), abs=0.4)


def test_a_log_of_readings_alone_at_uneven_times_is_followed():
    rig = load_plant("van-de-vusse")
    plant, perception, generator = simulation("variation: true", plant=rig), None, np.random.default_rng(0)
    tags = ["Sim.Time", *(each.tag for each in rig.flowsheet.instruments.values())]
    for _ in range(30):
        advance(plant, int(generator.integers(10, 30)))
        row = Measurements({tag: n for n, tag in enumerate(tags)}, np.array([[plant.measurements()[t] for t in tags]]))
        perception = perception or Perception(rig, None, row)
        perception.update(row)
    assert perception.diagnosis.label == NO_FAULT
    assert perception.estimator["R101.B"] == pytest.approx(plant.read("Truth.CB"), abs=0.02)


@pytest.mark.parametrize(
    ("name", "kind", "target", "size"),
    [
        ("van-de-vusse", "change", "feed_temperature", 6),
        ("van-de-vusse", "stiction", "feed_valve", 10),
        ("semi-batch", "change", "agitator", -100),
        ("semi-batch", "capacity", "coolant_valve", 0.3),
    ],
)
def test_another_plant_has_its_own_faults_named(name, kind, target, size):
    fault = f"at_min: 3, kind: {kind}, target: {target}, size: {size}"
    move = "actions: [{at_min: 3.2, write: FIC101.SP, value: 120}]" * (kind == "stiction")
    plant = simulation(with_faults(fault, more=move), seed=1, plant=load_plant(name))
    perception, named = follow(plant, 180)
    assert named == 0
    assert follow(plant, 60, perception)[0].diagnosis.label == f"{target} {kind}"
    assert summary(perception)["Temperature"] == pytest.approx(plant.read("Truth.T"), abs=0.2)


@pytest.mark.parametrize(("name", "seed", "seconds"), [("van-de-vusse", 1, 900), ("reactor", 10, 400)])
def test_on_a_calm_plant_the_valves_are_not_learned_to_be_what_they_are_not(name, seed, seconds):
    perception, named = follow(simulation("nominal", seed, load_plant(name)), seconds)
    estimator = perception.estimator
    capacities = [estimator.point[place] for name, place in estimator.model.index.items() if name.endswith("capacity")]
    assert named == 0
    assert capacities == pytest.approx([1, 1], abs=0.02)
    assert [valve.best.curve for valve in estimator.valves] == pytest.approx([0, 0], abs=0.1)


def test_a_drum_that_runs_dry_is_no_fault():
    plant = simulation("nominal", 1, bundled_plant("semi-batch", charge=100))
    _, named = follow(plant, 900)
    assert plant.read("LI102.PV") < 0.5
    assert named == 0


def test_a_pump_that_the_operator_stops_is_no_fault():
    stop = "actions: [{at_min: 1.5, write: P101.CMD, value: 0}]"
    plant = simulation(with_faults(more=stop), plant=load_plant("semi-batch"))
    assert follow(plant, 160)[1] == 0
    assert plant.read("FIC101.PV") < 0.05


def test_joining_a_batch_it_finds_the_unreacted_feed():
    plant = simulation("variation: true\nstart: cold", seed=2, plant=load_plant("semi-batch"))
    advance(plant, 900)
    perception, _ = follow(plant, 60)
    assert perception.estimator["R101.amount.anhydride"] == pytest.approx(1000 * plant.read("Truth.Unreacted"), rel=0.2)


def test_the_units_that_cannot_affect_a_trip_rest_at_their_steady_state():
    plant = simulation("variation: false", plant=load_plant("train"))
    perception, _ = follow(plant, 5)
    assert all(name.startswith("R101.") for name in perception.estimates())
    drawn = perception.plausible(16).states[0]
    column = [place for name, place in plant.plant.index.items() if name.startswith("state.C301.")]
    assert drawn[column] == pytest.approx(plant.values[column], rel=0.1, abs=0.02)


def test_a_copy_goes_on_like_the_original():
    plant = simulation("nominal")
    perception, _ = follow(plant, 5)
    ends = [follow(copy.deepcopy(plant), 5, each)[0] for each in (pickle.loads(pickle.dumps(perception)), perception)]
    assert np.array_equal(*(each.plausible(16).states for each in ends))


def test_a_detector_fitted_by_release_0_1_opens_whole():
    stored = json.loads((BUNDLED_FITS / f"detector-{released_digest(PLANT)}.json").read_text())
    order = [detector().names.index(name) for name in stored["residuals"]]
    assert detector().pca.loadings[order].tolist() == stored["pca"]["loadings"]
    assert detector().residual_limits[order].tolist() == stored["residual_limits"]


def test_a_plant_with_no_stored_fit_gets_one_that_sees_a_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(detectors, "user_fits", lambda: tmp_path)
    other = bundled_plant(jacket={"volume_l": 22})
    plant = simulation(with_faults("at_min: 2.5, kind: capacity, target: coolant_valve, size: 0.7"), plant=other)
    advance(plant, 1)
    perception, first_alarm_s = Perception(other, Detector.load(other), plant.measurements()), math.inf
    while plant.time_s < min(160, first_alarm_s):
        if follow(plant, 1, perception)[0].detection.alarm:
            first_alarm_s = plant.time_s
    assert 150 < first_alarm_s <= 153


@pytest.mark.parametrize(
    ("name", "period_s", "seed"), [("reactor", 10, 2), ("semi-batch", 5, 1), ("semi-batch", 10, 2)]
)
def test_tags_that_are_repeated_between_slow_snapshots_show_no_fault(name, period_s, seed):
    plant = simulation(f"link: {{period_s: {period_s}}}", seed, load_plant(name))
    perception, named = follow(plant, 240)
    assert named < 0.03
    assert perception.estimator.lost_s == 0
    assert not any(valve.sticks for valve in perception.estimator.valves)


def test_a_calm_flow_after_a_sparsely_logged_start_is_no_sticking_valve():
    perception, _ = follow(plant := simulation("link: {period_s: 2}", plant=load_plant("semi-batch")), 20)
    for _ in range(20):
        follow(plant, 5, perception)
        assert not any(valve.sticks for valve in perception.estimator.valves)


def test_a_temperature_whose_reaction_offsets_its_cooling_does_not_make_the_plant_seem_slow():
    plant = load_plant(str(Path(__file__).with_name("two-equations.yaml")))
    perception, _ = follow(simulation(with_faults("at_min: 3, kind: drift, target: TIC, size: -1"), plant=plant), 300)
    (finding,) = perception.diagnosis.likely
    assert (finding.label, finding.size) == ("TIC drift", pytest.approx(-1, rel=0.2))


def test_data_that_is_too_sparse_for_the_plant_is_not_forecast_from():
    perception, _ = follow(simulation("link: {period_s: 20}"), 150)
    assert perception.trust == Trust.LOST
    assert "data every 20 s is too sparse" in str(perception.confidence)
