"""One short record, saved in the ways in which historians and people save it, must always read the same."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.logs import sheets
from exotherm.logs.reading import read_logs
from tests.live import running_plant
from tests.simulated import PLANT
from twin.config.settings import bundled_plant
from twin.errors import UserError

START = datetime(2026, 3, 17, 11, 59, 40)
SECONDS = [0, 10, 21, 30, 40]
CELSIUS, FLOW = [76.85, 77.1, None, 77.6, 76.5], [6.0, 5.94, 6.06, 1234.5, 6.0]
RIG = Path(__file__).parents[4] / "shared/reference/lab-reactor"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["row by row", "by Arrow"])
def size(request, monkeypatch):
    """A large file takes another way in, which a small one is sent too."""
    if request.param == "by Arrow":
        whole = sheets._large
        monkeypatch.setattr(sheets, "read_sheets", None)
        monkeypatch.setattr(
            "exotherm.logs.reading.open_sheets", lambda path, known: [whole(path, path.read_bytes(), known)]
        )


def read(*texts, answers=None, encoding="utf-8"):
    paths = [Path(f"log{number}.csv") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode(encoding))
    if answers:
        Path("map.yaml").write_text(answers, encoding="utf-8")
    return read_logs(paths, PLANT, answers and Path("map.yaml"))


def assert_is_the_record(logs):
    (log,) = logs
    assert set(log.series) == {"TIC101.PV", "FIC101.PV"}
    for series in log.series.values():
        assert series.times_s == pytest.approx(SECONDS)
    kelvin = [np.nan if value is None else value + 273.15 for value in CELSIUS]
    assert log.series["TIC101.PV"].values == pytest.approx(kelvin, nan_ok=True)
    assert log.series["FIC101.PV"].values == pytest.approx(np.array(FLOW) * 1000 / 60)


def rows(stamp="%Y-%m-%d %H:%M:%S", bad="Bad", number=str):
    spell = stamp if callable(stamp) else lambda time: time.strftime(stamp)
    for second, celsius, flow in zip(SECONDS, CELSIUS, FLOW, strict=True):
        yield spell(START + timedelta(seconds=second)), bad if celsius is None else number(celsius), number(flow)


def wide(separator=",", head=(("Time", "TIC101 (°C)", "FIC101.PV [m3/h]"),), end="\n", **options):
    return end.join(separator.join(row) for row in (*head, *rows(**options))) + end


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "text",
    [
        wide(),
        wide(";", number=german, stamp="%d.%m.%Y %H:%M:%S", bad="(null)", end="\r\n"),
        wide("\t", stamp="%m/%d/%y %I:%M:%S %p", bad="I/O Timeout"),
        wide("|", stamp="%d-%b-%y %H:%M:%S.000", bad="#N/A"),
        wide(";", stamp="%b %d, %Y %H:%M:%S"),
        wide(stamp="%a %b %d %H:%M:%S %Y"),
        wide(stamp="%Y-%m-%dT%H:%M:%S+01:00", bad="NaN"),
        wide(stamp="%H:%M:%S"),
        wide(number=lambda value: f'"{value:,}"'),
        wide(stamp=lambda time: str(int(time.replace(tzinfo=UTC).timestamp() * 1000))),
        wide(
            head=[("t (min)", "tic-101 / degC", "FIC 101 PV (m³/h)")],
            stamp=lambda time: str((time - START).seconds / 60),
        ),
        wide(";", [("Datum", "Zeit", "TIC101 [°C]", "FIC101 [m3/h]")], stamp="%d.%m.%Y;%H:%M:%S"),
        wide(
            head=[
                ("Trend 3",),
                ("Exported", "2026-03-18 08:00"),
                (),
                ("Time", "TIC101", "FIC101"),
                ("", "deg C", "m3/h"),
            ]
        ),
        wide(
            head=[
                ("", "Reactor", "Feed"),
                ("Timestamp", "Site/A/TIC101.PV", "ns=2;s=FIC101.PV"),
                ("", "[°C]", "[m3/h]"),
            ]
        ),
        wide() + "\nAverage,77,253\n",
        "".join([(lines := wide().splitlines(keepends=True))[0], *lines[:0:-1]]),
        "Time,TIC101 (°C),TIC101 Quality,FIC101 (m3/h),FIC101_Q\n"
        + "".join(f"{t},{c or 0},{192 if c else 24},{f},Good\n" for t, c, f in rows(bad="")),
        "TagName;DateTime;Value;Unit;Quality\n"
        + "".join(
            f"TIC101;{t};{c or 1};°C;{0 if c else 2**31}\nOther;{t};1;;0\nFIC101;{t};{f};m3/h;0\n"
            for t, c, f in rows(bad="")
        ),
        wide(head=[("t_stamp", "[default]Plant/TIC101/PV (°C)", "[default]FIC101 (m3/h)")]),
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        ",result,table,_start,_time,_value,_field,_measurement,unit\n"
        + "".join(
            f",,0,2026-03-01T00:00:00Z,{t},{c},value,TIC101.PV,°C\n,,1,2026-03-01T00:00:00Z,{t},0,quality,TIC101.PV,\n"
            f",,2,2026-03-01T00:00:00Z,{t},{f},FIC101,opcua,m3/h\n"
            for t, c, f in rows("%Y-%m-%dT%H:%M:%SZ")
        ),
        "Time,TIC101 (°C),Residence time,Batch start,FIC101 (m3/h),Shift\n"
        + "".join(f"{t},{c},61,2026-03-17 06:00:00,{f},A\n" for t, c, f in rows()),
        ",FIC101 (m3/h),TIC101 (°C),TIC101 (°C) Quality\n" + "".join(f"{t},{f},{c},Good\n" for t, c, f in rows()),
        "t,TIC101,T,FIC101\ns,°C,K,m3/h\n"
        + "".join(f"{t},{c},300,{f}\n" for t, (_, c, f) in zip(SECONDS, rows(), strict=True)),
    ],
    ids=range(23),
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.usefixtures("size")
def test_every_spelling_reads_alike(text, encoding):
    assert_is_the_record(read(text, encoding=encoding))


def test_a_workbook_and_a_parquet_file_read_alike():
    times = [START + timedelta(seconds=second) for second in SECONDS]
    book = openpyxl.Workbook()
    book.active.append(["Notes of the shift"])
    data = book.create_sheet("Data")
    for row in (
        ["Trend"],
        [],
        ["Time", "TIC101", "FIC101"],
        [None, "°C", "m3/h"],
        *zip(times, [x or "Bad" for x in CELSIUS], FLOW, strict=True),
    ):
        data.append(row)
    book.save("log.xlsx")
    pq.write_table(
        pa.table({"ts": times, "TIC101 (degC)": [x or np.nan for x in CELSIUS], "FIC101 (m3/h)": FLOW}), "log.parquet"
    )
    for name in ("log.xlsx", "log.parquet"):
        assert_is_the_record(logs := read_logs([Path(name)], PLANT))
        assert logs[0].start == START


def test_files_of_one_run_are_joined_and_those_of_another_are_not():
    header, *lines = wide().splitlines(keepends=True)
    assert_is_the_record(read(header + "".join(lines[3:]), header + "".join(lines[:3])))
    cells = [line.strip().split(",") for line in (header, *lines)]
    assert_is_the_record(read(*("".join(f"{row[0]},{row[column]}\n" for row in cells) for column in (1, 2))))
    assert [log.name for log in read(wide().replace("-17", "-19"), wide())] == ["log0.csv", "log1.csv"]


@pytest.mark.parametrize(
    ("header", "stamp"),
    [
        ("Timestamp,TIC101 (K),Timestamp,FIC101.SP (L/min)", "%d-%b-%y %H:%M:%S"),
        ("TIC101 Time,TIC101 ValueY (K),FIC101.SP Time,FIC101.SP ValueY (L/min)", "%d.%m.%Y %H:%M:%S"),
        ("TIC101 (K),,FIC101.SP (L/min),", "%Y-%m-%d %H:%M:%S"),
        (",TIC101 (K),,FIC101.SP (L/min)", "%Y-%m-%d %H:%M:%S"),
        ("Date,Time,TIC101 (K),Date,Time,FIC101.SP (L/min)", "%d.%m.%Y,%H:%M:%S"),
        ("Time (s),TIC101 (K),Time.1 (s),FIC101.SP (L/min)", "%S"),
    ],
)
@pytest.mark.usefixtures("size")
def test_a_tag_with_a_time_column_of_its_own_keeps_its_own_times(header, stamp):
    def at(second):
        return (START + timedelta(seconds=second)).strftime(stamp)

    nothing = "," * stamp.count(",")
    (log,) = read(f"{header}\n{at(0)},350,{at(2)},100\n{at(1)},351,{at(17)},80\n{at(3)},352,{nothing},\n")
    assert {name: (each.times_s.tolist(), each.values.tolist()) for name, each in log.series.items()} == {
        "TIC101.PV": ([0, 1, 3], [350, 351, 352]),
        "FIC101.SP": ([2, 17], [100, 80]),
    }
    assert not any("Left out" in line for line in log.account)


@pytest.mark.parametrize("seed", range(10))
def test_rows_that_an_export_filled_in_are_left_out_and_no_others(seed):
    draw, seconds = np.random.default_rng(seed), np.arange(900)
    stride = int(draw.integers(2, 30))
    real = seconds[draw.integers(stride) :: stride]
    samples = 350 + draw.normal(0, 0.05, len(real))
    columns = {
        "TIC101 (K)": samples[np.maximum(np.searchsorted(real, seconds, "right") - 1, 0)],
        "TIC102 (K)": np.interp(seconds, real, samples).round(5),
        "TI103 (K)": (290 + seconds / 50 + draw.normal(0, 0.05, 900)).round(),
        "FIC101 (L/min)": 100 - 10 * np.exp(-np.maximum(seconds - 300, 0) / 20),
        "FI102 (L/min)": 60 + draw.normal(0, 0.3, 900),
        "FIC101.OP (%)": 50.0 + seconds // 300,
    }
    lines = (",".join(map(str, row)) for row in zip(seconds, *columns.values(), strict=True))
    (log,) = read("\n".join([",".join(["Time (s)", *columns]), *lines]))
    for name in ("TIC101.PV", "TIC102.PV"):
        series = log.series.pop(name)
        assert (series.times_s, series.values) == (pytest.approx(real), pytest.approx(samples, abs=1e-5))
    assert [len(series.values) for series in log.series.values()] == [900] * 4
    assert f"Left out: all but one in {stride} rows of TIC101, TIC102" in "".join(log.account)


def test_a_peak_and_a_bad_value_among_filled_in_rows_stay():
    values = np.repeat(350 + np.random.default_rng(0).normal(0, 0.5, 300), 10)
    values[1234], values[2345] = 353, np.nan
    (log,) = read("Time (s),TIC101 (K)\n" + "".join(f"{second},{value}\n" for second, value in enumerate(values)))
    series = log.series["TIC101.PV"]
    assert len(series.values) == 304
    assert series.at(np.arange(3000.0)) == pytest.approx(values, nan_ok=True)


def test_a_draft_tells_a_loops_setpoint_and_output_from_its_measurement():
    with pytest.raises(UserError, match="Wrote a draft"):
        read("Time (s),FIC101/PID1/SP.CV,FIC101/PID1/OUT.CV,FIC101/PID1/PV.CV\n0,100,50,99\n1,100,50,101\n")
    (log,) = read_logs([Path("log0.csv")], PLANT, Path("log0-map.yaml"))
    firsts = {name: each.values[0] for name, each in log.series.items()}
    assert firsts == {"FIC101.SP": 100, "FIC101.OP": 50, "FIC101.PV": 99}


def test_a_log_of_changes_holds_each_value_until_the_next():
    (log,) = read("time_s,FIC101.SP (L/min),TIC101.MODE\n0,100,AUTO\n5,,man\n9,80,\n")
    assert log.series["FIC101.SP"].at(np.array([-1, 0, 7, 9.0])) == pytest.approx([np.nan, 100, 100, 80], nan_ok=True)
    assert log.series["TIC101.MODE"].values.tolist() == [1, 0]


def berlin(first, sort=False):
    """Ten-minute samples through a change of the clock, each with its true minute as its value."""
    times = [(first + timedelta(minutes=10 * n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(18)]
    lines = [f"{time:%Y-%m-%d %H:%M},{10 * n}\n" for n, time in enumerate(times)]
    return "Time,FIC101 (L/min)\n" + "".join(sorted(lines, key=lambda line: line[:16]) if sort else lines)


@pytest.mark.parametrize(
    "text",
    [berlin(datetime(2026, 10, 24, 23, 30, tzinfo=UTC), sort) for sort in (False, True)]
    + [berlin(datetime(2026, 3, 29, tzinfo=UTC))],
    ids=["autumn", "autumn, sorted", "spring"],
)
def test_a_change_of_the_clock_is_asked_about_and_then_taken_out(text):
    with pytest.raises(UserError, match=r"time zone.*`zone`"):
        read(text)
    series = read(text, answers="zone: Europe/Berlin")[0].series["FIC101.PV"]
    assert series.times_s / 60 == pytest.approx(series.values)
    assert len(series.values) == 18


@pytest.mark.parametrize(
    ("text", "key", "answer"),
    [
        (wide(stamp="04/03/2026 %H:%M:%S"), "date_order", "day-month"),
        (wide(stamp=lambda time: str((time - START).seconds)), "time_unit", "s"),
        (wide(stamp=lambda time: str((time - datetime(1899, 12, 30)) / timedelta(1))), "time_unit", "excel"),
        (
            wide(
                head=[("n", "TIC101 (°C)", "FIC101 (m3/h)")],
                stamp=lambda time: str(1773748780 + (time - START).seconds),
            ),
            "time_column",
            "n",
        ),
        (
            "Time,TIC101 (°C),Status,FIC101 (m3/h),Status\n"
            + "".join(f"{t},{c or 0},{int(bool(c))},{f},1\n" for t, c, f in rows(bad="")),
            "good_quality",
            "1",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_ambiguous_is_asked_for_by_name(text, key, answer):
    with pytest.raises(UserError, match=f"Answer it as `{key}`"):
        read(text)
    assert_is_the_record(read(text, answers=Path("log0-map.yaml").read_text().replace(f"{key}:", f"{key}: {answer}")))


def test_units_in_capitals_are_read_and_qualities_in_another_language_are_asked_about():
    text = "Time [s],FIC101 [M3/H],Quality\n0,6,Bon\n1,3,Mauvais\n"
    with pytest.raises(UserError, match=r"has Bon, Mauvais\. Which one means Good"):
        read(text)
    (log,) = read(text, answers="good_quality: Bon")
    assert log.series["FIC101.PV"].values == pytest.approx([100, np.nan], nan_ok=True)


def test_a_comma_that_could_be_either_is_asked_about():
    text = "time_s;FIC101 (L/min)\n0;1,234\n1;1,240\n"
    with pytest.raises(UserError, match="`decimal`"):
        read(text)
    assert [read(text, answers=f"decimal: {x}")[0].series["FIC101.PV"].values[0] for x in ("comma", "point")] == [
        1.234,
        1234,
    ]


def test_unknown_columns_and_missing_units_get_a_draft_that_works_once_checked():
    text = wide(head=[("Time", "Reactor temp (°C)", "FIC101")])
    with pytest.raises(UserError, match=r"FIC101: the log gives no unit.*may be TIC101\.PV(.|\n)*--map log0-map\.yaml"):
        read(text)
    drafted = Path("log0-map.yaml").read_text(encoding="utf-8")
    assert "no column yet: AI101.PV, FI102.PV" in drafted
    Path("log0-map.yaml").write_text(checked := drafted.replace('"L/min"', "m3/h"), encoding="utf-8")
    with pytest.raises(UserError, match=r"log0-map-2\.yaml"):
        read(text)
    assert_is_the_record(read(text, answers=checked))


@pytest.mark.parametrize(
    ("text", "answers", "words"),
    [
        ("", None, "is empty"),
        ("just a note\n", None, "has no table"),
        (wide().replace("m3/h", "kg"), None, "kg is a mass"),
        (wide(), "columns:\n  a: TIC109.PV", r"line 2: columns\.a: unknown tag"),
        (wide(), "columns: {a: Truth.T}", "unknown tag"),
        (wide(), "zone: Berlin", "no time zone"),
        (wide(stamp="%d/%m/%Y %H:%M"), "date_order: month-day", "17/03/2026 is not in"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_wrong_log_or_map_names_its_cause(text, answers, words):
    with pytest.raises(UserError, match=words):
        read(text, answers=answers)


def test_a_run_needs_no_map_and_its_truth_is_left_out():
    Path("case.yaml").write_text("duration_min: 1\nfaults: [{at_min: 0.5, kind: fail, target: TI103}]")
    assert CliRunner().invoke(main, ["run", "case.yaml", "--out", "run"]).exit_code == 0
    (log,) = read_logs([Path("run/trajectory.parquet")], PLANT)
    assert (log.duration_s, log.series["FIC101.SP"].values[0]) == (60, 100)
    assert np.isnan(log.series["TI103.PV"].at(np.array([29.0, 31.0]))).tolist() == [False, True]
    assert not [name for name in log.series if name.startswith("Truth")]


@pytest.mark.parametrize("name", ["history.csv", "history.parquet"])
async def test_an_export_needs_no_map(tmp_path, name):
    from exotherm import export

    async with running_plant(tmp_path / "state") as plant:
        instructor = await plant.client()
        first = await instructor.now()
        await instructor.step(5)
        tags = [instructor.table.tags[tag] for tag in ("TIC101.PV", "SIS.Tripped", "Sim.Time")]
        await export.write(Path(name), export.value_tables(instructor, tags, first, await instructor.now(), None))
    (log,) = read_logs([Path(name)], PLANT)
    assert 4 <= log.duration_s <= 5, "it counts plant time"
    assert log.series["TIC101.PV"].values == pytest.approx(350, abs=0.3)


@pytest.mark.skipif(not RIG.is_dir(), reason="the laboratory's files are not part of the project")
def test_a_real_historians_exports_need_no_map():
    logs = {log.name: log for log in read_logs([RIG], bundled_plant("anhydride"))}
    assert len(logs) == 4
    assert logs["run-steps.csv"].series["TI200.PV"].values[0] == pytest.approx(26.6)
    assert logs["run-steps.csv"].start == datetime(2024, 10, 14, 16)
    assert np.isnan(logs["run-22C.csv"].series["QI210.PV"].values).any()


def test_numbers_and_modes_are_read_as_people_type_them_and_a_databases_words_for_nothing_are_left_out():
    cells = ["(7.5),Auto.", "7.5-,MAN\0", "\uff17.5,\uff21UTO", "3.4e38,MAN"]
    rows = [f"2026-03-17 12:00:0{second},{cell}" for second, cell in enumerate(cells)]
    (log,) = read("\n".join(["Time,TIC101.PV [K],TIC101.MODE", "1970-01-01 00:00:00,1,MAN", *rows]))
    assert log.series["TIC101.PV"].values == pytest.approx([-7.5, -7.5, 7.5, np.nan], nan_ok=True)
    assert (log.series["TIC101.MODE"].values.tolist(), log.duration_s) == ([1, 0, 1, 0], 3)


def test_an_unknown_word_for_good_is_asked_for_beside_a_known_word_for_bad():
    with pytest.raises(UserError, match="Which one means Good"):
        read("Time [s],TIC101.PV [K],Quality\n0,350,Bueno\n1,350,Bad\n")


def test_of_an_export_only_the_scans_of_its_last_run_count():
    (log,) = read("Sim.Time,TIC101.PV\n1,340\n2,341\n0,350\n1,351\n1,359\n2,352\n2,343\n")
    assert log.series["TIC101.PV"].values.tolist() == [350, 351, 352]
    assert "Sim.Time began again" in log.account[-1]
