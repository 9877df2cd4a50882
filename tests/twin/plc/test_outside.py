from collections import deque

import numpy as np
import pytest

from examples.hil.cascade import Cascade
from exotherm.offline.protected import advance
from tests.simulated import TABLE, record, simulate
from twin.plc import outside


def under_control(delay_s, seconds):
    """The example's cascade through a +2 K setpoint step. Returns the plant, and its true temperatures."""
    simulation, cascade, temperatures = simulate(noise=True), Cascade(), []
    names = [tag.name for tag in TABLE.measured if tag.name.endswith((".PV", ".SP", ".OP", "Time", "Active"))]

    def commands():
        return cascade({name: simulation.read(name) for name in names} | {"Sim.Run": 1})

    on_the_way = deque([commands()] * (round(delay_s * 10) - 1))
    outside.take_over(simulation.values, simulation.plant)
    simulation.write("TIC101.SP", 352)
    outputs = [*map(TABLE.place, TABLE.valves.values())]
    while simulation.time_s < seconds and not simulation.state.tripped:
        on_the_way.append(commands())
        simulation.values[outputs] = on_the_way.popleft()
        advance(simulation, 0.1)
        temperatures.append(simulation.read("Truth.T"))
    return simulation, np.array(temperatures)


@pytest.mark.parametrize(("delay_s", "outcome"), [(0.1, "settles"), (1.0, "settles"), (1.5, "swings"), (2.0, "trips")])
def test_the_delay_that_the_reactor_tolerates_is_as_documented(delay_s, outcome):
    simulation, temperatures = under_control(delay_s, 240)
    swings = np.ptp(temperatures[-600:]) > 0.5
    assert outcome == ("trips" if simulation.state.tripped else "swings" if swings else "settles")


def test_the_built_in_loops_take_over_without_a_bump():
    simulation, _ = under_control(0.1, 100)
    before = simulation.read("TIC102.OP")
    outside.shed(simulation.values, simulation.plant)
    valve, temperature, mode = record(simulation, 120, "TIC102.OP", "Truth.T", "TIC101.MODE")
    assert valve[0] == pytest.approx(before)
    assert set(mode) == {1}
    assert abs(temperature - 352).max() < 0.5
