"""How long `exotherm prove --plant semi-batch` takes, from the command's start to its end, and what it catches.

It runs on Exotherm's own logic, and then through the bridge on the example's stand-in PLC. With --mistakes, it runs
again in full for each of the mistakes that the tests seed in that PLC's program.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.exotherm.proof.mistakes import EXAMPLE, MISTAKES, source_with


def prove(what, folder, *arguments):
    command = [
        sys.executable,
        "-m",
        "exotherm",
        "prove",
        "--plant",
        "semi-batch",
        "--json",
        "--out",
        folder,
        *arguments,
    ]
    began = time.perf_counter()
    summary = json.loads(subprocess.run(command, capture_output=True).stdout)
    print(f"{what:42}{time.perf_counter() - began:6.1f} s {summary['passed']:4} passed {summary['failed']:4} failed")


def prove_plc(what, folder, source=None):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    if source:
        (folder / "logic.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-B", folder / "standin_plc.py", "server", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as plc:
        try:
            prove(what, folder, "--bridge", folder / "io-list.csv", "--plc", plc.stdout.readline().strip())
        finally:
            plc.terminate()


def main():
    with tempfile.TemporaryDirectory() as name:
        prove("our own logic (target ≤ 60 s)", folder := Path(name))
        prove_plc("the stand-in PLC", folder)
        for mistake in MISTAKES if "--mistakes" in sys.argv else ():
            prove_plc(mistake, folder, source_with(mistake))


if __name__ == "__main__":
    main()
