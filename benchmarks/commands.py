"""The commands as a user meets them: wall time of the whole process, and its CPU time, median of 3.

The first `up` has an empty state folder and an empty cache, and is run once, as are the 400 minutes under the planner.
plants.py has the later starts. Python's own bytecode cache is left as it is.
"""

import os
import statistics
import tempfile
from pathlib import Path

from _running import running_plant, timed


def report(what: str, wall_s: float, cpu_s: float, target_s: float | None = None) -> None:
    verdict = "" if target_s is None else f"target {target_s:g} s: {'met' if wall_s <= target_s else 'MISSED'}"
    print(f"{what:44}{wall_s:7.2f} s{cpu_s:7.2f} s of CPU   {verdict}", flush=True)


def median(*arguments: str | Path) -> list[float]:
    return [statistics.median(times) for times in zip(*(timed(*arguments) for _ in range(3)), strict=True)]


def main(folder: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    state = ("--state-dir", folder / "state")
    with running_plant(*state) as up:
        report("up: Ready, first start", *up.ready, 45)
        report("tags TIC101.PV, against a running plant", *median("tags", "TIC101.PV", *state), 1.5)
        report("tags, all of them", *median("tags", *state), 1.5)
        report("write TIC101.SP 350", *median("write", "TIC101.SP", "350", *state), 1.5)
    report("--help", *median("--help"), 0.3)
    (long := folder / "long.yaml").write_text("duration_min: 400\nvariation: true\n")
    none, planner = (("--policy", policy, "--out", folder / "run") for policy in ("none", "planner"))
    report("run fouling-mild --policy none, 40 min", *median("run", "fouling-mild", *none), 3)
    report("run --policy none, 400 min", *median("run", long, *none))
    report("run fouling-severe --policy planner, 40 min", *median("run", "fouling-severe", *planner), 15)
    report("run --policy planner, 400 min", *timed("run", long, *planner))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
