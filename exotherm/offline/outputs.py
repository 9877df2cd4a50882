"""What a run leaves behind: its trajectory, a plot, and a manifest that says how to make them again."""

import hashlib
import json
import platform
import re
import shutil
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from exotherm.offline.outputs_plot import plot
from exotherm.offline.runner import Run
from twin.config.documents import BUNDLED
from twin.tags.declarations import Kind

MANIFEST_VERSION = 1
TRAJECTORY, MANIFEST, PLOT = "trajectory.parquet", "manifest.json", "plot.png"

_MOST_PLAIN_TEXT_BYTES = 100_000_000
_TYPES = {Kind.ANALOG: np.float64, Kind.STATE: np.int32, Kind.COUNT: np.uint32, Kind.FLAG: np.bool_}


def write_outputs(run: Run, folder: Path, scenario_name: str, policy_name: str) -> None:
    # Past its page limit, Parquet would give up a dictionary and write out the text of every row.
    texts = ["SIS.FirstOut", "Truth.Faults"]
    pq.write_table(trajectory(run), folder / TRAJECTORY, use_dictionary=texts, dictionary_pagesize_limit=2**30)
    plot(run, f"{scenario_name}, seed {run.simulation.scenario.seed}, policy {policy_name}").savefig(folder / PLOT)
    manifest = _manifest(run, scenario_name, policy_name, _sha256((folder / TRAJECTORY).read_bytes()))
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def trajectory(run: Run) -> Any:
    """An Arrow table with a row per plant second. Bad quality is null, and each column carries its unit."""
    tags = run.simulation.table.tags
    columns = {"Sim.Time": None}
    for name in run.tags:
        values = run.column(name)
        if name == "SIS.FirstOut":
            causes = run.simulation.table.causes
            columns[name] = pa.array([causes.get(cause, "") for cause in range(max(causes) + 1)]).take(
                values.astype(int)
            )
        else:
            columns[name] = pa.array(values.astype(_TYPES[tags[name].kind]), mask=np.isnan(values))
    columns["Truth.Faults"] = _faults_by_row(run)
    schema = pa.schema(
        field.with_metadata({"unit": tags[field.name].unit, "description": tags[field.name].description})
        for field in pa.table(columns).schema
    )
    return pa.table(columns, schema)


def _faults_by_row(run: Run) -> Any:
    """Text, or a dictionary of texts where repeating them in every row would fill the memory."""
    faults = run.simulation.faults()
    scans = np.arange(len(run.table)) * run.simulation.plant.scans_per_second
    names = np.array([str(entry.fault) for entry in faults], dtype=object)
    starts = np.searchsorted(scans, [entry.start for entry in faults])
    ends = np.searchsorted(scans, [entry.end for entry in faults])
    texts: dict[str, int] = {}
    codes, size = np.empty(len(scans), dtype=np.int32), 0
    for first, beyond in pairwise(sorted({0, *starts.tolist(), *ends.tolist(), len(scans)})):
        text = "; ".join(names[(starts <= first) & (first < ends)])
        codes[first:beyond] = texts.setdefault(text, len(texts))
        size += len(text) * (beyond - first)
    column = pa.DictionaryArray.from_arrays(codes, pa.array(list(texts), pa.string()))
    return column if size > _MOST_PLAIN_TEXT_BYTES else column.dictionary_decode()


def _manifest(run: Run, scenario_name: str, policy_name: str, trajectory_sha256: str) -> dict[str, Any]:
    plant, scenario = run.simulation.plant, run.simulation.scenario
    return {
        "manifest_version": MANIFEST_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "scenario_name": scenario_name,
        "seed": scenario.seed,
        "policy": policy_name,
        "summary": run.summary(),
        "trajectory_sha256": trajectory_sha256,
        "config_hashes": {"plant": plant.digest, "scenario": _sha256(scenario.model_dump_json().encode())[:16]},
        **_revision(),
        "versions": {
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in ("exotherm", "numpy", "scipy", "numba", "llvmlite", "pyarrow")},
        },
        "platform": f"{platform.system()} {platform.machine()}",
        "faults": [entry.fault.model_dump(exclude_none=True) for entry in run.simulation.faults()],
        "decisions": [
            {
                "time_s": time_s,
                "setpoints": {tag: float(value) for tag, value in decision.setpoints.items()},
                "reason": decision.reason,
            }
            for time_s, decision in run.decisions
        ],
        "writes": [write._asdict() for write in run.writes],
        "scenario": scenario.model_dump(exclude_none=True),
        "plant_name": plant.name,
        "plant": plant.parameter_tree(),
    }


def _revision() -> dict[str, str | bool | None]:
    """The commit of Exotherm itself, never that of a repository which merely holds the environment."""
    checkout = BUNDLED.parent
    if (checkout / ".git").exists() and (git := shutil.which("git")):
        command = [git, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
        status = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
        if commit := re.search(r"^# branch.oid (\w+)$", status, re.MULTILINE):
            return {"git_commit": commit[1], "git_dirty": any(line[0] != "#" for line in status.splitlines())}
    origin = json.loads(metadata.distribution("exotherm").read_text("direct_url.json") or "{}")
    return {"git_commit": origin.get("vcs_info", {}).get("commit_id"), "git_dirty": None}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
