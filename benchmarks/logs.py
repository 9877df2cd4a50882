"""Reading a month of 50 tags at 1 Hz, beside Arrow's own read of the same file. CPU time, and peak memory.

Each read has a process of its own, and the two alternate. `DAYS` on the command line changes the length.
"""

import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from exotherm.logs.mapping import loggable
from exotherm.logs.reading import read_logs
from twin.config.settings import bundled_plant
from twin.tags.declarations import Kind

ROUNDS = 3
TAGS = 50
DAY_S = 86_400


def write(folder: Path, days: int) -> list[Path]:
    tags = [tag for tag in loggable(bundled_plant("train")).values() if tag.kind == Kind.ANALOG and tag.unit][:TAGS]
    random, paths = np.random.default_rng(0), [folder / "month.csv", folder / "month.parquet"]

    def day(number: int) -> pa.Table:
        times = np.datetime64("2026-06-01T00:00:00") + np.arange(number * DAY_S, (number + 1) * DAY_S)
        return pa.table({"Time": times} | {f"{x.name} [{x.unit}]": random.normal(80, 1, DAY_S).round(2) for x in tags})

    schema = day(0).schema
    assert len(schema) == TAGS + 1
    with pa.csv.CSVWriter(paths[0], schema) as text, pq.ParquetWriter(paths[1], schema) as parquet:
        for table in map(day, range(days)):
            text.write(table)
            parquet.write(table)
    return paths


def read(path: Path, is_ours: bool) -> tuple[float, float]:
    plant, started = bundled_plant("train"), time.process_time()
    if is_ours:
        assert len(read_logs([path], plant)[0].series) == TAGS
    else:
        (pa.csv.read_csv if path.suffix == ".csv" else pq.read_table)(path)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(days: int = 30) -> bool:
    met = True
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for path in pool.submit(write, Path(folder), days).result():
            rounds = [[pool.submit(read, path, x).result() for x in (True, False)] for _ in range(ROUNDS)]
            speed = statistics.median(arrow[0] / ours[0] for ours, arrow in rounds)
            seconds, memory_gb = (statistics.median(ours[place] for ours, _ in rounds) for place in (0, 1))
            met &= speed >= 0.5 and memory_gb <= 2
            print(
                f"{path.name:14}{path.stat().st_size / 2**20:5.0f} MB in {seconds:5.1f} s: {speed:.2f} of Arrow's "
                f"speed (target 0.5), {memory_gb:.2f} GB (target 2)",
                flush=True,
            )
    return met


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
