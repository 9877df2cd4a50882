"""The PID blocks, as they run in the compiled scan."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exotherm.offline.protected import advance
from tests.simulated import TABLE, record, simulate
from twin.errors import Refused
from twin.tags.declarations import Mode

LOOPS = {"TIC101": Mode.AUTO, "TIC102": Mode.CAS, "FIC101": Mode.AUTO}
OUTPUTS = [f"{loop}.OP" for loop in LOOPS]


def disturbed(**scenario):
    """A plant in mid-transient, with an error in every loop."""
    simulation = simulate({"kind": "change", "target": "feed_temperature", "size": 2}, **scenario)
    advance(simulation, 15)
    simulation.write("FIC101.SP", 95)
    advance(simulation, 1)
    return simulation


def test_a_loop_is_pi_in_standard_form():
    simulation = simulate({"kind": "stuck", "target": "feed_valve"})
    before = simulation.read("FIC101.OP")
    simulation.write("FIC101.TI", 1)
    simulation.write("FIC101.SP", 110)
    output = record(simulation, 60.1, "FIC101.OP") - before
    assert output[[0, -1]] == pytest.approx([0.4 * 10, 2 * 0.4 * 10], rel=0.002)


def test_derivative_acts_on_the_pv_and_not_on_the_setpoint():
    def output(td, *faults):
        simulation = simulate({"kind": "stuck", "target": "feed_valve"}, *faults)
        simulation.write("FIC101.TI", 1000)
        simulation.write("FIC101.TD", td)
        simulation.write("FIC101.SP", 110)
        return record(simulation, 30, "FIC101.OP")

    rising = {"kind": "drift", "target": "FIC101", "size": 10}
    assert output(0.5) == pytest.approx(output(0))
    assert output(0.5, rising)[-1] - output(0, rising)[-1] == pytest.approx(-0.4 * 0.5 * 10, rel=0.01)


@pytest.mark.parametrize("loop", LOOPS)
def test_transfer_to_manual_and_back_is_bumpless(loop):
    simulation = disturbed()
    held = simulation.read(f"{loop}.OP")
    simulation.write(f"{loop}.MODE", Mode.MAN)
    assert set(record(simulation, 1, f"{loop}.OP")) == {held}
    simulation.write(f"{loop}.OP", held - 3)
    simulation.write(f"{loop}.MODE", LOOPS[loop])
    assert record(simulation, 0.1, f"{loop}.OP")[0] == pytest.approx(held - 3)


def test_the_master_tracks_an_open_cascade_and_closes_it_without_a_bump():
    simulation = disturbed()
    simulation.write("TIC102.MODE", Mode.AUTO)
    simulation.write("TIC102.SP", 298)
    assert record(simulation, 2, "TIC101.OP")[-1] == 298
    simulation.write("TIC102.MODE", Mode.CAS)
    assert record(simulation, 0.1, "TIC102.SP")[0] == pytest.approx(298)


def test_a_saturated_loop_does_not_wind_up():
    simulation = simulate({"kind": "capacity", "target": "feed_valve", "size": 0.5})
    advance(simulation, 600)
    assert simulation.read("FIC101.OP") == 100
    simulation.write("FIC101.SP", 70)
    assert record(simulation, 0.1, "FIC101.OP")[0] < 100


def test_the_master_does_not_wind_up_while_the_jacket_cannot_follow():
    simulation = simulate()
    simulation.write("FIC101.SP", 0)
    advance(simulation, 3600)
    assert simulation.values[simulation.truth.index["loop.TIC101.reset"]] == pytest.approx(
        simulation.read("TIC102.PV"), abs=0.1
    )


def test_the_working_setpoint_ramps_at_5_k_a_minute():
    simulation = simulate()
    simulation.write("TIC101.SP", 348)
    assert record(simulation, 30, "TIC101.WSP")[[119, 239, 299]] == pytest.approx([349, 348, 348])


@pytest.mark.parametrize("seed", range(5))
def test_adding_derivative_to_a_noisy_loop_does_not_upset_the_reactor(seed):
    simulation = simulate(noise=True, seed=seed)
    advance(simulation, 60)
    simulation.write("TIC101.TD", 0.1)
    assert abs(record(simulation, 60, "Truth.T") - 350).max() < 0.2


@given(st.floats(0.5, 20), st.floats(0.5, 100), st.floats(0, 1))
@settings(max_examples=40)
def test_any_retuning_is_bumpless(gain, reset_min, derivative_min):
    retuned, untouched = disturbed(), disturbed()
    for item, value in (("KC", gain), ("TI", reset_min), ("TD", derivative_min)):
        retuned.write(f"TIC101.{item}", value)
    # One scan's honest movement at the highest gain is 0.25 K; a bump would be the gain times the 0.4 K of error.
    assert record(retuned, 0.1, "TIC101.OP") == pytest.approx(record(untouched, 0.1, "TIC101.OP"), abs=0.3)


WRITES = st.one_of(
    st.tuples(st.just(tag.name), st.integers(0, int(tag.high)) if tag.states else st.floats(tag.low, tag.high))
    for tag in TABLE.tags.values()
    if tag.writers and tag.module in LOOPS
)


@given(st.lists(st.tuples(WRITES, st.integers(0, 50)), max_size=25))
def test_no_sequence_of_writes_takes_an_output_out_of_its_limits(steps):
    simulation = simulate(noise=True)
    for (tag, value), scans in steps:
        before = simulation.values.copy()
        try:
            simulation.write(tag, value)
        except Refused:
            assert np.array_equal(simulation.values, before)
        advance(simulation, scans / 10)
        assert np.isfinite(simulation.values).all()
        for name in (*OUTPUTS, "TIC102.SP"):
            assert TABLE.tags[name].low <= simulation.read(name) <= TABLE.tags[name].high
