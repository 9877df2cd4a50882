import math
from pathlib import Path

import pytest
from click.testing import CliRunner
from openpyxl import Workbook

from exotherm.cli import main
from tests.simulated import TABLE
from twin.config.settings import bundled_plant
from twin.config.tables import read_number
from twin.errors import UserError
from twin.wiring.io_list import load_io_list

LIST = """\
Tag,Description,I/O,Address,Data type,Raw min,Raw max,Range,Unit,Plant tag
TT-101,Reactor temperature,AI,30001,INT,4000,20000,32 - 212,deg F,TIC101.PV
FI-102,Coolant flow,AI,30002,REAL,,,,m³/h,
SPARE,,AI,30004,INT,,,,,
XA-1,Tripped,DI,10001,BOOL,,,,,SIS.Tripped
HL-7,Beacon,DO,00002,BOOL,,,,,
Feed valve,,AO,40001,INT,0,27648,0..100,%,
Frame,,AI,30005,INT,,,,,
Heartbeat,,AO,40002,INT,,,,,
"""


def load(tmp_path, text, table=TABLE, encoding="utf-8", **options):
    (tmp_path / "io.csv").write_text(text, encoding=encoding)
    return load_io_list(tmp_path / "io.csv", table, **options)


def meaning(listed):
    return [(point.tag.name, point.at, point.type, point.raw, point.range) for point in listed.points]


def test_names_addresses_counts_and_units_are_the_lists_own(tmp_path):
    listed = load(tmp_path, LIST)
    temperature, flow, tripped, valve, *_ = listed.points
    assert [(point.tag.name, point.at) for point in (temperature, flow, tripped, valve)] == [
        ("TIC101.PV", "input 0"),
        ("FI102.PV", "input 1"),
        ("SIS.Tripped", "discrete 0"),
        ("Controller.FeedValve", "holding 0"),
    ]
    assert [temperature.to_raw(kelvin) for kelvin in (273.15, 323.15, math.nan)] == [4000, 12000, 32767]
    assert flow.to_raw(100) == pytest.approx(6)
    assert valve.from_raw(13824) == 50
    assert (listed.left_out, listed.spare) == (["HL-7"], {("input", 3), ("coil", 1)})


def test_as_a_german_spreadsheet_saves_it(tmp_path):
    saved = "I/O list;;\nRev. 3, für Anlage 7;;\n\n" + LIST.replace(",", ";").replace("27648", "27.648")
    saved = saved.replace("32 - 212", "32,0 … 212,0").replace("00002", "2").replace("Raw min", "RAW MIN. (counts)")
    assert meaning(load(tmp_path, saved, encoding="cp1252")) == meaning(load(tmp_path, LIST))


def test_a_signal_type_with_its_electrical_details_is_still_checked(tmp_path):
    detailed = LIST.replace(",AI,", ",AI (4-20 mA),").replace(",DI,", ",F-DI 24VDC,").replace(",AO,", ",AO 0-10 V,")
    assert meaning(load(tmp_path, detailed)) == meaning(load(tmp_path, LIST))
    with pytest.raises(UserError, match="the row is an output of the PLC"):
        load(tmp_path, detailed.replace("F-DI", "F-DO"))


def test_a_workbook_with_a_cover_and_a_sheet_for_each_card(tmp_path):
    book, (heading, *rows) = Workbook(), [line.split(",") for line in LIST.splitlines()]
    book.active.append(["Project 12", "I/O list"])
    for part in (rows[:3], rows[3:]):
        sheet = book.create_sheet()
        for row in ([], heading, *part):
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(tmp_path / "io.xlsx")
    listed = load_io_list(tmp_path / "io.xlsx", TABLE)
    assert (meaning(listed), listed.spare) == (meaning(load(tmp_path, LIST)), {("input", 3), ("coil", 1)})


@pytest.mark.parametrize(
    ("area", "address", "at"),
    [
        ("", "400011", "holding 10"),
        ("", "4x0011", "holding 10"),
        ("", "HR10", "holding 10"),
        ("Holding register", "10", "holding 10"),
        ("Holding register", "40011", "holding 10"),
        ("Holding register", "12288", "holding 12288"),
        ("", "40011.15", "holding 10.15"),
        ("", "40.011", "holding 10"),
        ("", "10011.0", "discrete 10"),
        ("", "00011", "coil 10"),
        ("Coil", "10", "coil 10"),
    ],
)
def test_each_way_to_write_an_address(tmp_path, area, address, at):
    assert load(tmp_path, f"Tag,Register type,Address\nSIS.Tripped,{area},{address}").points[0].at == at


def test_a_scale_an_inversion_and_a_clock_in_milliseconds(tmp_path):
    text = "Name,Register,Scale,Units,Invert,Type\nTIC101,40001,0.1,°C,,INT\nSIS.Tripped,40002.3,,,x,\n"
    temperature, tripped, clock = load(tmp_path, text + "Sim.Time,40003,,ms,,WORD").points
    assert (temperature.to_raw(350.15), tripped.to_raw(0), tripped.to_raw(1), clock.to_raw(66)) == (770, 1, 0, 464)


def test_registers_shows_how_the_example_is_understood():
    example = Path(__file__).parents[3] / "examples" / "hil" / "io-list.csv"
    printed = CliRunner().invoke(main, ["registers", "--csv", "--modbus-io-list", str(example)]).output
    assert "holding 2,40003,FIC101.PV,int16,read,L/min,0 to 27648,0 to 150,Feed flow" in printed


def test_node_ids_are_kept_as_they_are(tmp_path):
    assert load(tmp_path, "Tag\tNode id\nTIC101\tns=3;s=DB1.T", modbus=False).points[0].at == "ns=3;s=DB1.T"


@pytest.mark.parametrize(
    ("old", "new", "row", "cause"),
    [
        ("TIC101.PV", "TC101.PV", 2, "Did you mean 'TIC101.PV'"),
        ("TIC101.PV", "Truth.T", 2, "may not read"),
        ("deg F", "bar", 2, "cannot be converted to K"),
        ("4000,20000", ",", 2, "lose its decimals"),
        ("4000,20000", "4000,", 2, "only one end"),
        ("32 - 212", "0 - 1.500", 2, "Write 1500, or 1.5000"),
        ("30001", "%IW0", 2, "add a column Modbus address"),
        ("30001", "30000", 2, "count from 1"),
        ("30001", "30003", 3, "overlaps"),
        ("FI-102", "FT-102", 3, "FI102.PV is not wired"),
        ("REAL", "LREAL", 3, "unknown data type"),
        ("Coolant flow", "Flow, coolant, in", 3, "unknown data type|not a Modbus address|more cells"),
        (",AO,40001", ",AI,40001", 7, "comes from the PLC"),
    ],
)
def test_a_mistake_names_its_row(tmp_path, old, new, row, cause):
    with pytest.raises(UserError, match=f"io.csv, row {row}: .*({cause})"):
        load(tmp_path, LIST.replace(old, new))


def test_a_pressure_must_say_whether_it_is_gauge(tmp_path):
    table, text = bundled_plant("semi-batch").table, "Tag,Address,Unit\nPI101,40001,"
    assert load(tmp_path, text + "kPa(g)", table).points[0].to_raw(1) == pytest.approx(100)
    assert load(tmp_path, text + "bara", table).points[0].to_raw(1) == pytest.approx(2.01325)
    with pytest.raises(UserError, match="gauge or absolute"):
        load(tmp_path, text + "bar", table)


def test_a_devices_name_stands_for_its_wires_and_a_transmitters_counts_for_its_current(tmp_path):
    rows = ["TT-104A,AI,40001,4000-20000", "LSHH-103,DI,1,", "P-101,DI,2,", "P-101,DO,3,", "feed valve,DO,4,"]
    table, text = bundled_plant("semi-batch").table, "\n".join(["Tag,I/O,Address,Raw range", *rows])
    points = load(tmp_path, text, table).points
    wired = ["TT104A.mA", "LSHH103.Contact", "P101.Running", "SafetyPLC.P101", "SafetyPLC.feed_valve"]
    assert [point.tag.name for point in points] == wired
    assert [points[0].to_raw(milliamps) for milliamps in (0, 3.5, 12)] == [0, 3500, 12000]
    with pytest.raises(UserError, match="both an input and an output"):
        load(tmp_path, text.replace("P-101,DI", "P-101,"), table)


def test_numbers_as_people_type_them():
    typed = ("1,5", "−3", "1 200", "1.234,5", "1,234.5", "0.125", "1,000,000", "1e3")
    assert list(map(read_number, typed)) == [1.5, -3, 1200, 1234.5, 1234.5, 0.125, 1e6, 1000]
