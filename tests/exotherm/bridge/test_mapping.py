import math
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from exotherm.bridge.mapping import load_map
from exotherm.cli import main
from tests.simulated import TABLE

EXAMPLES = Path(__file__).parents[3] / "examples" / "hil"
MODBUS, OPCUA = ((EXAMPLES / f"bridge-{name}.yaml").read_text() for name in ("modbus", "opcua"))
PLAN = load_map(EXAMPLES / "bridge-modbus.yaml", TABLE)


def check(tmp_path, content):
    (tmp_path / "map.yaml").write_bytes(content)
    return CliRunner().invoke(main, ["bridge", str(tmp_path / "map.yaml"), "--check"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "cause"),
    [
        (MODBUS, "modbus://127.0.0.1:5020", "127.0.0.1:502", 2, "is not an address"),
        (MODBUS, ":5020", ":99999", 2, "is not an address"),
        (MODBUS, "unit: 1", "user: me", 3, "does not apply"),
        (MODBUS, "unit: 1", "word_order: big", 3, "high_first"),
        (MODBUS, "from_plc: holding 22", "from_plc: holding 11", 4, "overlaps Controller.Frame"),
        (MODBUS, "TIC101.PV", "TC101.PV", 6, "Did you mean 'TIC101.PV'"),
        (MODBUS, "TIC101.PV", "Truth.T", 6, "may not read"),
        (MODBUS, "TIC101.PV", "Controller.Status", 6, "cannot go to the PLC"),
        (MODBUS, "holding 0,", "40001,", 6, "40001 is 'holding 0'"),
        (MODBUS, "holding 0,", "input 0,", 6, "read-only"),
        (MODBUS, "holding 0,", "coil 0,", 6, "one bit"),
        (MODBUS, "27648], range: [270, 370]", "40000]", 7, "40000 does not fit int16"),
        (MODBUS, "[270, 370]", "[270, 270]", 7, "must differ"),
        (MODBUS, "[270, 370]", "[0, 100]", 7, "Give `range` in its unit: 2"),
        (MODBUS, "27648], range: [270, 370]", "27.648]", 7, "not a whole number"),
        (MODBUS, "[270, 370]", "[273,15, 373,15]", 7, "at most 2 items"),
        (MODBUS, "[270, 370]", "[270]", 7, "is missing"),
        (MODBUS, "type: float32", "type: int32", 13, "lose its decimals"),
        (MODBUS, "type: float32", "tpye: float32", 13, "Did you mean 'type'"),
        (MODBUS, "type: float32", "bad: 1e39", 13, "does not fit float32"),
        (MODBUS, "holding 9", "holding 8", 14, "A float32 takes 2 registers"),
        (MODBUS, "Controller.CoolantValve", "TIC102.OP", 17, "Controller.CoolantValve"),
        (MODBUS, "Controller.FeedValve", "Controller.CoolantValve", 18, "given twice"),
        (OPCUA, "ns=2;s=TIC102.PV", "DB1.Jacket", 6, "not a node id"),
        (OPCUA, "//127", "//me:secret@127", 2, "keep the login out"),
    ],
    ids=lambda value: "" if value in (MODBUS, OPCUA) else str(value)[:20],
)
def test_a_wrong_map_names_the_line_and_the_cause(tmp_path, text, old, new, line, cause):
    result = check(tmp_path, text.replace(old, new).encode())
    assert result.exit_code == 1
    assert f"map.yaml, line {line}:" in result.output
    assert cause in result.output
    assert "secret" not in result.output


def test_a_map_as_people_type_it_reads_like_a_clean_one(tmp_path):
    typed = MODBUS.replace("holding ", "Holding:").replace("int16", "INT16").replace("TIC", "tic").replace("\n", "\r\n")
    typed = typed.replace("unit: 1", "Word_Order: HIGH_FIRST")
    assert "is valid" in check(tmp_path, typed.encode("utf-16")).output
    registers = [point.register for point in load_map(tmp_path / "map.yaml", TABLE).inputs]
    assert registers == [point.register for point in PLAN.inputs]


@given(st.floats(270, 470))
def test_scaling_loses_half_a_count_at_most(kelvin):
    reactor = PLAN.inputs[0]
    assert reactor.from_raw(reactor.to_raw(kelvin)) == pytest.approx(kelvin, abs=100.001 / 27648)


def test_scaling_saturates_and_keeps_bad_quality_apart():
    reactor, run, valve = PLAN.inputs[0], PLAN.inputs[8], PLAN.outputs[0]
    assert [reactor.to_raw(kelvin) for kelvin in (370, 9999, math.nan)] == [13824, 32766, 32767]
    assert [valve.from_raw(raw) for raw in (-5, 13824, 32000)] == [0, 50, 100]
    assert run.to_raw(2**30 + 1) != run.to_raw(2**30 + 2)
