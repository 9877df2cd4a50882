"""One contract that every kind of fault passes on every target, then what each kind does."""

import json

import numpy as np
import pytest

from exotherm.offline.protected import advance
from tests.simulated import PLANT, TABLE, record, simulate
from twin.config.scenario import parse_fault
from twin.simulation.faults import variation
from twin.simulation.simulation import Columns

SIZES = {"drift": 0.2, "bias": 0.2, "noise": 0.2, "stiction": 5, "capacity": 0.95, "change": -1}
PROCESS_TAGS = Columns(TABLE, TABLE.tags.values())
WATCHED = ("frozen", "failed", "extra_noise", "stiction", "stuck", "capacity", "value", "per_min")
FAULT_FIELDS = [index for name, index in PLANT.index.items() if name.rpartition(".")[2] in WATCHED]


def every_fault():
    for target in TABLE.fault_targets.values():
        for kind in target.kinds:
            fault = {"kind": kind, "target": target.name, "size": SIZES.get(kind)}
            yield pytest.param(fault, id=f"{target.name}-{kind}")


@pytest.mark.parametrize("fault", list(every_fault()))
class TestEveryFault:
    """The window holds the analyser's sample at 60 s."""

    @pytest.fixture
    def timed(self, fault):
        return fault | {"at_min": 0.95, "until_min": 1.05}

    def test_leaves_no_trace_before_its_onset(self, timed):
        faulted, healthy = simulate(timed, noise=True), simulate(noise=True)
        advance(faulted, 56.9), advance(healthy, 56.9)
        assert np.array_equal(faulted.values, healthy.values)
        assert faulted.read("Truth.Faults") == ""

    def test_shows_in_the_tags_while_active(self, timed):
        faulted, healthy = simulate(timed, noise=True), simulate(noise=True)
        advance(faulted, 62), advance(healthy, 62)
        assert not np.array_equal(PROCESS_TAGS(faulted.values), PROCESS_TAGS(healthy.values))
        assert faulted.read("Truth.Faults").startswith(f"{timed['target']} {timed['kind']}")

    def test_is_gone_after_its_end_or_a_clear(self, fault, timed):
        ended, cleared, healthy = simulate(timed), simulate(fault), simulate()
        advance(cleared, 1)
        cleared.clear_faults()
        for simulation in (ended, cleared):
            advance(simulation, 125)
            assert np.array_equal(simulation.values[FAULT_FIELDS], healthy.values[FAULT_FIELDS])
            assert simulation.read("Truth.Faults") == ""

    def test_is_the_same_injected_as_scheduled(self, fault):
        scheduled, injected = simulate(fault | {"at_min": 0.95}, noise=True), simulate(noise=True)
        advance(injected, 57)
        injected.inject(parse_fault(json.dumps(fault), TABLE, 0.95))
        advance(injected, 13), advance(scheduled, 70)
        assert np.array_equal(injected.values, scheduled.values)


def on_ti103(kind, size=None, **timing):
    return {"kind": kind, "target": "TI103", "size": size, **timing}


def test_drift_is_per_minute_and_adds_to_bias():
    simulation = simulate(on_ti103("drift", -1, at_min=1), on_ti103("bias", 0.25))
    advance(simulation, 180)
    assert simulation.read("TI103.PV") == pytest.approx(290 - 2 + 0.25)


def test_extra_noise_adds_in_quadrature_even_with_noise_off():
    readings = record(simulate(on_ti103("noise", 3), on_ti103("noise", 4)), 300, "TI103.PV")
    assert readings.std() == pytest.approx(5, rel=0.05)


def test_a_frozen_sensor_repeats_itself_with_good_quality():
    simulation = simulate(on_ti103("freeze", at_min=0.1), noise=True)
    advance(simulation, 8)
    assert set(simulation.measurements().series("TI103.PV")) == {simulation.read("TI103.PV")}


@pytest.mark.parametrize(("sensor", "good_at_s"), [("TI103", 31), ("AI101", 60)])
def test_a_failed_sensor_is_bad_until_it_has_a_fresh_reading(sensor, good_at_s):
    simulation = simulate({"kind": "fail", "target": sensor, "until_min": 0.5}, noise=True)
    advance(simulation, good_at_s - 1)
    assert np.isnan(simulation.measurements().series(f"{sensor}.PV")).all()
    stale = simulation.read(f"{sensor}.PV")
    advance(simulation, 1)
    assert abs(simulation.measurements()[f"{sensor}.PV"] - stale) > 0


def feed_by_hand(fault):
    simulation = simulate({"target": "feed_valve", **fault})
    simulation.write("FIC101.MODE", 0)

    def flow_at(opening):
        simulation.write("FIC101.OP", opening)
        return record(simulation, 12, "FIC101.PV")[-1]

    return flow_at


def test_a_sticking_valve_holds_and_then_jumps_to_its_command():
    flow_at = feed_by_hand({"kind": "stiction", "size": 10})
    assert [flow_at(60), flow_at(56), flow_at(50)] == pytest.approx([100, 84, 84], abs=0.01)


def test_a_stuck_valve_ignores_its_command():
    assert feed_by_hand({"kind": "stuck"})(0) == pytest.approx(100)


def test_capacities_multiply():
    simulation = simulate(*[{"kind": "capacity", "target": "coolant_valve", "size": 0.5}] * 2)
    before = simulation.read("FI102.PV")
    assert record(simulation, 0.1, "FI102.PV")[0] == pytest.approx(before / 4)


def test_a_change_ramps_and_then_holds():
    simulation = simulate({"kind": "change", "target": "coolant_temperature", "size": -4, "at_min": 1, "over_min": 2})
    supply = record(simulation, 240, "TI103.PV")
    assert supply[[599, 1199, 2399]] == pytest.approx([290, 288, 286], abs=0.05)


def test_variation_fills_its_ranges_and_survives_a_clear():
    targets = ("feed_concentration", "feed_temperature", "catalyst_activity", "heat_transfer")
    drawn = [{fault.target: fault.size for fault in variation(PLANT.flowsheet, seed)} for seed in range(300)]
    sizes = np.array([[sizes[target] for target in targets] for sizes in drawn])
    assert sizes.min(axis=0) == pytest.approx([-10, -5, -3, -2], abs=0.2)
    assert sizes.max(axis=0) == pytest.approx([4, 4, 3, 2], abs=0.2)
    cleared, untouched = simulate(variation=True, seed=3), simulate(variation=True, seed=3)
    advance(cleared, 30)
    cleared.clear_faults()
    advance(cleared, 270), advance(untouched, 300)
    assert np.array_equal(cleared.values, untouched.values)
    assert cleared.read("Truth.Faults") == ""
