"""The commands as a user meets them: wall time of the whole process, median of 5 (3 for `up`).

`up` is timed from its launch to its `Ready` line, with the twin, the interlock and the supervisor. The first start
has an empty state folder and an empty compile cache, and is run once. Python's own bytecode cache is left as it is.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

EXOTHERM = (sys.executable, "-m", "exotherm")


def report(what: str, seconds: float, target_s: float | None) -> None:
    verdict = "" if target_s is None else f"target {target_s:g} s: {'met' if seconds <= target_s else 'MISSED'}"
    print(f"{what:44}{seconds:7.2f} s   {verdict}", flush=True)


def median_s(*arguments: str | Path) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([*EXOTHERM, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@contextmanager
def running_plant(state: Path) -> Iterator[float]:
    """Yields the seconds that it took to get ready."""
    started = time.perf_counter()
    command = [*EXOTHERM, "up", "--port", "0", "--http-port", "0", "--state-dir", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(line.startswith("Ready") for line in process.stdout):
                raise SystemExit("exotherm up ended before it was ready")
            yield time.perf_counter() - started
        finally:
            process.terminate()


def main(folder: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    state = folder / "state"
    with running_plant(state) as seconds:
        report("up: Ready, first start", seconds, 45)
        report("tags TIC101.PV, against a running plant", median_s("tags", "TIC101.PV", "--state-dir", state), 1.5)
        report("tags, all of them", median_s("tags", "--state-dir", state), 1.5)
        report("write TIC101.SP 350", median_s("write", "TIC101.SP", "350", "--state-dir", state), 1.5)
    starts = []
    for _ in range(3):
        with running_plant(state) as seconds:
            starts.append(seconds)
    report("up: Ready", statistics.median(starts), 10)
    report("--help", median_s("--help"), 0.3)
    run = ("--policy", "none", "--out", folder / "run")
    report("run fouling-mild --policy none, 40 min", median_s("run", "fouling-mild", *run), 3)
    (long := folder / "long.yaml").write_text("duration_min: 400\nvariation: true\n")
    report("run --policy none, 400 min", median_s("run", long, *run), None)
    planner = ("--policy", "planner", "--out", folder / "run")
    report("run fouling-severe --policy planner, 40 min", median_s("run", "fouling-severe", *planner), 15)
    report("run --policy planner, 400 min", median_s("run", long, *planner), None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
