"""The alarm state machines, on made-up signals."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from twin.config.settings import bundled_plant
from twin.errors import StatusError, UserError
from twin.plc.alarms import MAX_SHELVE_S, Alarms, AlarmState, AlarmStateMachine
from twin.simulation.state import STATE
from twin.tags.alarms import SUPERVISOR_LOST, Alarm, AlarmKind, Priority
from twin.tags.declarations import Unit
from twin.tags.table import TagTable

PLANT = bundled_plant()
UNITS = PLANT.table.own.units
BARE = [Unit(unit.name, unit.description, unit.modules, unit.tags) for unit in UNITS]
NAME = "TIC101.TEST"
ALARM = Alarm(
    NAME,
    AlarmKind.HIGH,
    "TIC101.PV",
    "Hot",
    Priority.HIGH,
    low=-10,
    high=10,
    deadband=2,
    on_delay_s=3,
    suppressed_by=(("Startup.Active", 1),),
)


def alarms_with(*declared):
    return Alarms(TagTable(replace(PLANT.table.own, units=(*BARE, Unit("Test", "", {}, (), alarms=declared)))))


class Bench:
    def __init__(self):
        self.alarms, self.values = alarms_with(ALARM), np.zeros(len(PLANT.fields))
        self.state = STATE.view(self.values)
        self.changes = list(self.alarms.scan(self.values))

    def hold(self, value, seconds, suppress=False):
        sensor = [PLANT.index[f"sensor.TIC101.{item}"] for item in ("reading", "failed")]
        self.values[sensor] = (0, True) if math.isnan(value) else (value, False)
        self.state.starting = suppress
        for _ in range(seconds):
            self.state.time_s += 1
            self.changes += self.alarms.scan(self.values)
        return self.alarms.status(NAME).state


def test_it_comes_after_the_on_delay_and_goes_past_the_deadband_after_the_off_delay():
    bench = Bench()
    assert bench.hold(11, 3) == bench.hold(9, 1) == bench.hold(11, 3) == AlarmState.NORMAL
    assert bench.hold(11, 1) == bench.hold(8.5, 100) == bench.hold(7, 30) == AlarmState.UNACKNOWLEDGED
    assert bench.hold(7, 1) == AlarmState.RETURNED
    (change,) = bench.alarms.acknowledge(NAME, "operator", "seen")
    assert (change.status.state, change.status.comment, change.status.user) == (AlarmState.NORMAL, "seen", "operator")
    assert change.is_event
    assert not change.status.retain


def test_a_bad_input_neither_raises_nor_clears_a_limit_alarm():
    bench = Bench()
    assert bench.hold(math.nan, 60) == AlarmState.NORMAL
    assert bench.hold(-11, 5) == bench.hold(math.nan, 60) == AlarmState.UNACKNOWLEDGED
    assert bench.alarms.status(NAME).below


def test_timed_shelving_ends_in_plant_time_and_a_standing_alarm_calls_again():
    bench = Bench()
    bench.hold(11, 5)
    bench.alarms.acknowledge(NAME, "operator")
    bench.alarms.shelve(NAME, "operator", 60)
    assert bench.hold(11, 59) == AlarmState.SHELVED
    assert bench.hold(11, 1) == AlarmState.UNACKNOWLEDGED
    assert [change.time_s for change in bench.changes if change.annunciated] == [4, 65]


def test_one_shot_shelving_ends_when_the_alarm_clears():
    bench = Bench()
    bench.hold(11, 5)
    bench.alarms.shelve(NAME, "operator", None)
    assert bench.hold(11, 100) == AlarmState.SHELVED
    assert bench.hold(0, 31) == AlarmState.NORMAL


def test_suppression_outlasts_its_cause_and_is_no_event_for_a_quiet_alarm():
    bench = Bench()
    assert bench.hold(11, 60, suppress=True) == bench.hold(11, 30) == AlarmState.SUPPRESSED
    assert not any(change.is_event for change in bench.changes)
    assert bench.hold(11, 4) == AlarmState.UNACKNOWLEDGED


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (lambda alarms: alarms.acknowledge(NAME, "operator"), "BadConditionBranchAlreadyAcked"),
        (lambda alarms: alarms.unshelve(NAME, "operator"), "BadConditionNotShelved"),
        (lambda alarms: alarms.enable(NAME, "operator"), "BadConditionAlreadyEnabled"),
        (lambda alarms: alarms.shelve(NAME, "operator", 0), "BadShelvingTimeOutOfRange"),
        (lambda alarms: alarms.shelve(NAME, "operator", math.nan), "BadShelvingTimeOutOfRange"),
        (lambda alarms: alarms.shelve(NAME, "operator", MAX_SHELVE_S + 1), "BadShelvingTimeOutOfRange"),
        (lambda alarms: alarms.comment(NAME, "operator", "x" * 1001), "BadInvalidArgument"),
        (lambda alarms: alarms.comment(NAME, "operator", ""), "BadInvalidArgument"),
        (lambda alarms: alarms.comment("TIC101.NONE", "operator", ""), "BadNodeIdUnknown"),
    ],
)
def test_a_wrong_command_has_its_own_status_and_changes_nothing(command, status):
    alarms = Bench().alarms
    before = alarms.snapshot()
    with pytest.raises(StatusError) as refused:
        command(alarms)
    assert (refused.value.status, alarms.snapshot()) == (status, before)


def test_any_public_tag_can_be_watched_even_while_plant_time_stands():
    alarms = alarms_with(Alarm("Supervisor.RISK", AlarmKind.HIGH, "Supervisor.TripRisk", "", Priority.LOW, high=80))
    alarms.scan(np.zeros(len(PLANT.fields)))
    assert not alarms.observe({"Supervisor.TripRisk": 79.0, "Supervisor.Status": "text"})
    changes = alarms.observe({"Supervisor.TripRisk": 81.0, SUPERVISOR_LOST: True})
    assert {change.alarm.name for change in changes if change.annunciated} == {"Supervisor.RISK", "Supervisor.SILENT"}


def test_no_alarm_can_watch_the_truth():
    with pytest.raises(ValueError, match=r"cannot watch Truth\.T"):
        alarms_with(Alarm("R101.HOT", AlarmKind.HIGH, "Truth.T", "", Priority.LOW, high=355))


def test_a_new_run_clears_alarms_and_shelves():
    bench = Bench()
    bench.hold(11, 5)
    bench.alarms.shelve(NAME, "operator", 600)
    (change,) = bench.alarms.restart(np.zeros(len(PLANT.fields)))
    assert (change.status.state, change.is_event) == (AlarmState.NORMAL, True)


def test_alarms_saved_by_a_newer_version_are_refused():
    alarms = Bench().alarms
    with pytest.raises(UserError, match="newer Exotherm"):
        alarms.restore(alarms.snapshot() | {"version": 2})


class AnyOrder(RuleBasedStateMachine):
    """`Alarms` skips quiet scans and is saved and restored at random. A bare machine beside it never is."""

    def __init__(self):
        super().__init__()
        self.bench, self.plain = Bench(), AlarmStateMachine(ALARM)
        self.abnormal_since = None
        self.calls = []

    @rule(
        value=st.sampled_from([0, 7.9, 8.1, 10, 10.1, -10.1, math.nan]),
        seconds=st.sampled_from([1, 3, 4, 29, 31, 40]),
        suppress=st.sampled_from([False, False, False, True]),
    )
    def signal(self, value, seconds, suppress):
        for _ in range(seconds):
            was_active = self.plain.status.active
            self.bench.hold(value, 1, suppress)
            now = self.bench.state.time_s
            self.plain.update(now, value, suppress)
            assert self.bench.alarms.status(NAME) == self.plain.status
            self.abnormal_since = (self.abnormal_since or now) if abs(value) > 10 else None
            if self.plain.status.active and not was_active:
                assert now - self.abnormal_since >= ALARM.on_delay_s
                self.calls.append(now)
        if seconds == 40 and self.plain.status.enabled and not suppress and not 8 < value <= 10 and value == value:
            assert self.plain.status.active == (abs(value) > 10)

    @rule(command=st.sampled_from(["acknowledge", "unshelve", "enable", "disable", 5, 100, None]))
    def operate(self, command):
        alarms = self.bench.alarms
        before = alarms.snapshot()
        try:
            if isinstance(command, str):
                getattr(alarms, command)(NAME, "operator")
            else:
                alarms.shelve(NAME, "operator", command)
        except StatusError:
            assert alarms.snapshot() == before
        self.plain.status, self.plain.flip_s = alarms.status(NAME), alarms.snapshot()["alarms"][NAME]["flip_s"]
        if command == "disable":
            self.calls.clear()

    @rule()
    def restart_the_twin(self):
        saved = json.loads(json.dumps(self.bench.alarms.snapshot()))
        self.bench.alarms = alarms_with(ALARM)
        self.bench.alarms.restore(saved)
        assert not self.bench.alarms.scan(self.bench.values)

    @invariant()
    def it_never_chatters(self):
        assert all(third - first > 60 for first, third in zip(self.calls, self.calls[2:], strict=False))

    @invariant()
    def hidden_alarms_ask_for_nothing_and_no_shelf_is_overdue(self):
        status = self.bench.alarms.status(NAME)
        if status.suppressed or not status.enabled:
            assert status.acknowledged
            assert not status.active
        assert not status.shelved or status.shelved_until_s > self.bench.state.time_s


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=60, stateful_step_count=25, deadline=None, derandomize=True)
