"""The declared alarms, on the real plant."""

from collections import defaultdict

import pytest

from exotherm.offline.protected import advance
from twin.config.scenario import Scenario
from twin.config.settings import bundled_plant
from twin.plc.alarms import Alarms
from twin.simulation.simulation import Simulation

PLANT = bundled_plant()


class Watched:
    def __init__(self, seed=0, faults=(), variation=True):
        self.simulation = Simulation(PLANT, Scenario(seed=seed, variation=variation, faults=list(faults)))
        self.alarms = Alarms(self.simulation.table)
        self.raised = defaultdict(list)

    def run(self, minutes):
        """Judges every scan, and acknowledges at once so that each return of an alarm counts."""
        recent = self.simulation.recent
        for _ in range(round(minutes * 60)):
            advance(self.simulation, 1)
            for scan in range(self.simulation.scans - 9, self.simulation.scans + 1):
                for change in self.alarms.scan(recent[scan % len(recent)]):
                    if change.annunciated:
                        self.raised[change.alarm.name].append(change.time_s)
                        self.alarms.acknowledge(change.alarm.name, "operator")
        return dict(self.raised)

    def write(self, temperature, feed):
        self.simulation.write("TIC101.SP", temperature)
        self.simulation.write("FIC101.SP", feed)


@pytest.mark.parametrize("seed", range(10))
def test_a_fault_free_hour_raises_none(seed):
    assert Watched(seed).run(60) == {}


@pytest.mark.parametrize("setpoints", [(345, 100), (350.5, 100), (350, 80), (350, 103), (330, 20), (315, 0)])
def test_setpoint_changes_and_feed_cuts_raise_none(setpoints):
    for seed in range(3):
        plant = Watched(seed)
        plant.run(4)
        plant.write(*setpoints)
        assert plant.run(12) == {}


@pytest.mark.parametrize("seed", range(3))
def test_a_manual_trip_its_reset_and_the_start_up_raise_only_the_trip(seed):
    plant = Watched(seed)
    plant.run(3)
    plant.simulation.state.tripped = True
    plant.run(10)
    plant.simulation.reset()
    plant.run(3)
    plant.simulation.start_up()
    assert list(plant.run(50)) == ["SIS.TRIP"]
    assert plant.simulation.read("TIC101.PV") == pytest.approx(350, abs=1)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"kind": "change", "target": "heat_transfer", "size": -30, "over_min": 5}, {"TIC102.SAT", "TIC101.DEV"}),
        ({"kind": "capacity", "target": "coolant_valve", "size": 0.15}, {"SIS.TRIP"}),
        ({"kind": "capacity", "target": "coolant_valve", "size": 0}, {"SIS.TRIP", "TIC101.HI", "TIC101.HIHI"}),
        ({"kind": "stiction", "target": "coolant_valve", "size": 20}, set()),
        ({"kind": "drift", "target": "TIC101", "size": -1}, {"SIS.TRIP"}),
        ({"kind": "noise", "target": "TIC101", "size": 3}, set()),
        ({"kind": "noise", "target": "TI103", "size": 3}, set()),
        ({"kind": "fail", "target": "TIC101"}, {"TIC101.BAD"}),
        ({"kind": "fail", "target": "AI101"}, {"AI101.BAD"}),
        ({"kind": "bias", "target": "TIC101", "size": -60}, {"SIS.TRIP"}),
        ({"kind": "change", "target": "coolant_temperature", "size": 5}, {"TI103.HI"}),
        ({"kind": "capacity", "target": "feed_valve", "size": 0.5}, {"FIC101.DEV", "FIC101.SAT"}),
    ],
    ids=lambda case: f"{case['kind']}-{case['target']}" if isinstance(case, dict) else "",
)
def test_a_fault_raises_its_alarms_with_no_flood_and_no_chatter(fault, expected):
    raised = Watched(faults=[fault | {"at_min": 1}], variation=False).run(15)
    assert expected <= set(raised)
    assert all(third - first > 60 for times in raised.values() for first, third in zip(times, times[2:], strict=False))
    if "SIS.TRIP" in raised:
        assert sum(map(len, raised.values())) <= 10


def test_feeding_a_cold_reactor_raises_the_low_alarm():
    plant = Watched(variation=False)
    plant.write(300, 10)
    assert "TIC101.LO" in plant.run(20)


def test_alarms_are_blind_to_the_true_state():
    plant = Watched()
    plant.run(0.1)
    state = plant.simulation.values.copy()
    state[[plant.simulation.truth.index[field] for field in ("state.R101.T", "calculated.Truth.T")]] = 400
    assert not plant.alarms.scan(state)


def test_every_alarm_hangs_on_a_module_under_a_name_of_its_own():
    plant = Watched()
    table = plant.simulation.table
    assert not {name.lower() for name in plant.alarms.declared} & {name.lower() for name in table.tags}
    assert {alarm.module for alarm in plant.alarms.declared.values()} <= {tag.module for tag in table.tags.values()}
