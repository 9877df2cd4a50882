"""The map, and what the shadow makes of each poll."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua

from exotherm.shadow.mapping import load_map
from exotherm.shadow.quality import QualityMonitor
from exotherm.shadow.source import Poll
from twin.config.settings import bundled_plant
from twin.errors import UserError
from twin.tags.table import TagTable

START = datetime(2027, 1, 1, tzinfo=UTC)
MAP = """
server: opc.tcp://plant
tags:
  TIC101.PV: {node: ns=2;s=T, unit: °F}
  TIC101.SP: ns=2;s=W
  TIC101.MODE: {node: ns=2;s=M, states: {Manual: MAN, 8: AUTO}}
  TI103: {node: ns=2;s=C, unit: degC}
"""


@pytest.fixture
def mapped(tmp_path):
    def load(text=MAP, plant="reactor"):
        (tmp_path / "map.yaml").write_text(text, encoding="utf-8")
        return load_map(tmp_path / "map.yaml", bundled_plant(plant))

    return load


def value(raw, at_s=0, status="Good"):
    code = ua.StatusCode(getattr(ua.StatusCodes, status))
    return ua.DataValue(ua.Variant(raw), code, SourceTimestamp=START + timedelta(seconds=at_s))


def see(judge, time_s, heartbeat=None, server_ahead_s=0, **changes):
    values = {"pv": value(170.33), "sp": value(170.33), "mode": value(8), "coolant": value(16.85)} | changes
    now = START + timedelta(seconds=time_s)
    beat = None if heartbeat is None else value(heartbeat)
    return judge(time_s, Poll(list(values.values()), beat, now + timedelta(seconds=server_ahead_s), now, now))


def test_units_and_states_are_converted_and_a_setpoint_has_its_measurements_unit(mapped):
    judge = QualityMonitor(mapped())
    assert see(judge, 0).values == pytest.approx([350, 350, 1, 290])
    assert see(judge, 1, mode=value("MANUAL")).values[2] == 0
    assert "'3', which its `states` do not list" in see(judge, 2, mode=value(3)).doubts["BadQuality"]


def test_the_table_that_clients_fetch_has_no_truth_no_commands_and_no_alarm_on_what_is_not_there(mapped):
    table = TagTable.from_json(mapped().table.to_json())
    assert table.is_shadow
    assert {tag.module for tag in table.tags.values() if tag.writers} == {"Supervisor"}
    assert not table.tags["Supervisor.Mode"].writers
    assert not table.fault_targets
    assert "Truth." not in "".join(table.tags)
    assert not {"SIS.Trip", "Supervisor.Submit", "Supervisor.Approve", "Force.Set"} & table.methods.keys()
    assert ("TI103.BAD" in table.alarms, "AI101.BAD" in table.alarms) == (True, False)


def test_a_deadbands_silence_is_not_staleness(mapped):
    one_moves, with_heartbeat = QualityMonitor(mapped()), QualityMonitor(mapped(MAP + "heartbeat: ns=2;s=H"))
    for time_s in range(0, 3600, 5):
        assert not see(one_moves, time_s, pv=value(170 + time_s // 50 % 2, time_s // 50 * 50)).doubts
        assert not see(with_heartbeat, time_s, heartbeat=time_s).doubts


def test_values_are_stale_if_all_stand_still_or_the_heartbeat_does_or_the_server_or_the_map_says_so(mapped):
    silent, beating = QualityMonitor(mapped()), QualityMonitor(mapped(MAP + "heartbeat: ns=2;s=H"))
    assert [see(silent, time_s).blind for time_s in (0, 60, 61)] == [False, False, True]
    assert [see(beating, s, 7, pv=value(170 + s / 10, s)).blind for s in (0, 10, 11)] == [False, False, True]
    told = see(QualityMonitor(mapped()), 0, coolant=value(17.0, status="UncertainLastUsableValue"))
    assert (told.doubts, told.values[3], math.isnan(told.usable[3])) == ({"Stale": "TI103.PV is stale"}, 290.15, True)
    cyclic = QualityMonitor(mapped(MAP.replace("degC", "degC, stale_after_s: 20")))
    assert [see(cyclic, time_s).doubts for time_s in (0, 21)] == [{}, {"Stale": "TI103.PV is stale"}]


@pytest.mark.parametrize(
    "reading", [value(17.0, status="UncertainSensorNotAccurate"), value(math.nan), value(-9999), value(None)]
)
def test_a_value_that_cannot_be_used_stops_advice_unless_its_tag_is_optional(mapped, reading):
    assert list(see(QualityMonitor(mapped()), 0, coolant=reading).doubts) == ["BadQuality"]
    optional = see(QualityMonitor(mapped(MAP.replace("degC", "degC, optional: true"))), 0, coolant=reading)
    assert (optional.doubts, math.isnan(optional.usable[3])) == ({}, True)


def test_a_wrong_clock_is_found_in_the_server_or_in_new_timestamps_and_clears(mapped):
    judge = QualityMonitor(mapped())
    assert "the server's clock is 90 s behind" in see(judge, 0, server_ahead_s=-90).doubts["WrongClock"]
    assert "timestamps are 7201 s ahead" in see(judge, 1, pv=value(171.0, 7202)).doubts["WrongClock"]
    assert not see(judge, 2, pv=value(170.0, 1.5)).doubts
    assert not see(judge, 30, pv=value(170.0, 1.5)).doubts
    assert "timestamps are 20 s behind" in see(judge, 31, pv=value(171.0, 10)).doubts["WrongClock"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("opc.tcp://plant", "http://plant", "line 2: server: 'http://plant' is not an address"),
        ("//plant", "//me:secret@plant", "keep the login out"),
        (", unit: °F", "", "line 4: tags.tic101.pv: say in which unit"),
        ("°F", "m³/h", "but TIC101.PV is in K"),
        ("TI103:", "Truth.T:", "unknown measured tag"),
        ("TI103:", "Supervisor.Mode:", "unknown measured tag"),
        ("TI103:", "tic101_pv:", "TIC101.PV is in the map already"),
        ("ns=2;s=W", "W", "'W' is not a node id"),
        (", states: {Manual: MAN, 8: AUTO}", "", "numbers its modes in its own way"),
        ("8: AUTO", "8: CAS", "TIC101.MODE cannot be 'CAS'"),
    ],
)
def test_a_slip_in_the_map_is_named(mapped, old, new, words):
    with pytest.raises(UserError) as error:
        mapped(MAP.replace(old, new))
    assert words in str(error.value)
