import os
import subprocess
import sys
from pathlib import Path

from tests.programs import posix_only, require_program


@posix_only
def test_a_step_of_the_system_clock_either_way_changes_no_behaviour(tmp_path):
    """The clock is faked for one process, which sets it through its own environment."""
    command = [require_program("faketime"), "-m", "-f", "+0", sys.executable, "-m", "tests.soak.clock_steps", tmp_path]
    faking = {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    result = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | faking, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()[-4000:]
