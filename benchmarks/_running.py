"""Runs the `exotherm` command for the benchmarks, and times it by the wall clock and by CPU time."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

import psutil

EXOTHERM = (sys.executable, "-m", "exotherm")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def timed(*arguments):
    began, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([*EXOTHERM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, sum(os.times()[2:4]) - used


class Up(NamedTuple):
    """`ready` is the wall time until the `Ready` line, and the CPU time of all five processes by then."""

    processes: list
    ready: tuple = ()

    def cpu_s(self):
        return sum(sum(each.cpu_times()[:2]) for each in self.processes)

    def memory_mb(self):
        return sum(each.memory_info().rss for each in self.processes) / 1e6


@contextmanager
def running_plant(*arguments):
    began, command = time.perf_counter(), [*EXOTHERM, "up", "--port", "0", "--http-port", "0", *arguments]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(line.startswith("Ready") for line in process.stdout):
                raise SystemExit("exotherm up ended before it was ready")
            up = Up([process, *process.children()])
            yield up._replace(ready=(time.perf_counter() - began, up.cpu_s()))
        finally:
            process.terminate()
            process.communicate()
