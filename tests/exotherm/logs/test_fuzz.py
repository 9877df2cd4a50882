"""Damaged logs and maps are read or refused with a reason. FUZZ_SEEDS=0:100000 runs more of them."""

import io
import os
import random
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exotherm.logs import reading, sheets
from tests.simulated import PLANT
from twin.errors import UserError

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:200").split(":")))
STAMPS = [
    "2026-10-25 02:59:{:02}",
    "25.10.2026 02:59:{:02},5",
    "10/25/2026 2:59:{:02} AM",
    "2026-10-25T02:59:{:02}+02:00",
    "25-Oct-26 02:59:{:02}",
    "02:59:{:02}",
    "17929000{:02}",
]
ODD = [
    *(
        "",
        " ",
        "Bad",
        "(null)",
        "nan",
        "-inf",
        "1e999",
        "1e308",
        "-1e308",
        "1,234",
        "1.2.3",
        "0x10",
        "-",
        "#N/A",
        "\uff10",
    ),
    *("0000-00-00 00:00:00", "9999-12-31 23:59:59", "0001-01-01 00:00", "31.02.2026 25:61", "12:00", "²", "٣:٣٣"),
    *('"', '"a\nb"', "\0", "°C", "m3/h", "[]", "1/0", "m^999", "Time", "Value", "Tag", "Quality", "Unit", "TIC101.PV"),
    *("FIC101.PV [K]", "TIC101.MODE", "Date", "Time [fortnight]", "Sim.Time", "9" * 400, "192", "True"),
]
MAPS = [None, None, "zone: Europe/Berlin", "{time_unit: excel, decimal: comma}", "{time_unit: s, zone: UTC}"]
MAPS += ["{time_column: Value, date_order: month-day, good_quality: x}"]


def table(draw):
    stamps = [*map(draw.choice(STAMPS).format, range(0, 60, 10))]
    if (layout := draw.random()) < 0.35:
        rows = [["Time", "TIC101.PV [°C]", "FIC101.PV [m3/h]", "Quality"]]
        rows += [[stamp, "76.85", "6.0", "Good"] for stamp in stamps]
    elif layout < 0.6:
        rows = [["Time", "TIC101.PV [°C]", "Time", "FIC101.PV [m3/h]"]]
        rows += [[stamp, "76.85", stamp, "6.0"] for stamp in stamps]
    else:
        rows = [["TagName", "DateTime", "Value", "Unit", "Quality"]]
        rows += [[tag, x, "76.5", unit, "192"] for x in stamps for tag, unit in (("TIC101", "°C"), ("FIC101", "L/min"))]
    for _ in range(draw.randint(1, 4)):
        row, column = draw.choice(rows), draw.randrange(4)
        match draw.randrange(6):
            case 0:
                rows.insert(draw.randrange(len(rows)), draw.choices(ODD, k=draw.randint(0, 6)))
            case 1:
                del row[column:]
            case 2:
                del rows[draw.randint(1, len(rows)) :]
            case 3:
                cell = [draw.choice(ODD)]
                for each in rows[1:]:
                    each[column : column + 1] = cell
            case _:
                row[column : column + 1] = [draw.choice(ODD)]
    return rows


def saved(rows, draw):
    """A file's suffix and bytes."""
    file, kind = io.BytesIO(), draw.random()
    if kind < 0.1:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([cell.replace("\0", "") for cell in row])
        book.save(file)
        return ".xlsx", file.getvalue()
    if kind < 0.25:
        columns = [pa.array([(row[n:] or [None])[0] for row in rows[1:]], pa.string()) for n in range(len(rows[0]))]
        others = [None, None, pa.nulls(len(rows) - 1), pa.array([[1]] * (len(rows) - 1)), np.arange(len(rows) - 1)]
        pq.write_table(pa.table([x if (y := draw.choice(others)) is None else y for x in columns], rows[0]), file)
        return ".parquet", file.getvalue()
    text = draw.choice(["\n", "\r\n", "\r"]).join(map(draw.choice(",;\t").join, rows)) + "\n"
    return ".csv", text.encode(draw.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]), "replace")


# Arrow reports it when it cannot decode a row that it was about to skip, and then refuses the file.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_log_is_read_or_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read, failures = 0, {}
    for seed in SEEDS:
        draw = random.Random(seed)
        suffix, content = saved(table(draw), draw)
        if draw.random() < 0.2:
            at = draw.randrange(len(content))
            content = content[:at] + draw.randbytes(1) + content[at + 1 :] * (draw.random() < 0.7)
        (path := Path(f"log{suffix}")).write_bytes(content)
        (answers := Path("map.yaml")).write_text(text := draw.choice(MAPS) or "", encoding="utf-8")
        # A large file takes another way in.
        monkeypatch.setattr(sheets, "HEAD_BYTES", draw.choice([2**20, 2**20, len(content) * 3 // 4]))
        try:
            (log, *_) = reading.read_logs([path], PLANT, answers if text else None)
            for each in log.series.values():
                assert np.isfinite(each.times_s).all() and (np.diff(each.times_s) > 0).all()  # noqa: PT018
                assert not np.isinf(each.values).any()
            read += 1
        except UserError:
            Path("log-map.yaml").unlink(missing_ok=True)
        except Exception as error:  # noqa: BLE001  one seed is kept for each kind
            failures.setdefault(repr(error)[:70], seed)
    assert not failures
    assert read > len(SEEDS) / 5


def test_a_parquet_file_with_a_negative_count_of_rows_is_refused():
    with pytest.raises(UserError, match="it is damaged"):
        reading.read_logs([Path(__file__).with_name("negative-rows.parquet")], PLANT)
