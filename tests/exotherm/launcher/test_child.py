import subprocess
import sys

import pytest

from exotherm.launcher.child import account_of_end
from tests.programs import posix_only


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("from json import nothing", "ended with code 1: ImportError: cannot import name 'nothing'"),
        ("raise ExceptionGroup('tasks', [OSError('no room')])", "ended with code 1: OSError: no room"),
        ("import queue; raise queue.Full('of frames')", "ended with code 1: queue.Full: of frames"),
        ("raise SystemExit('no licence')", "ended with code 1: no licence"),
        pytest.param("import os; os.kill(os.getpid(), 9)", "was killed by signal 9 (Killed", marks=posix_only),
    ],
)
def test_the_account_of_an_end_names_its_cause(program, expected):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert account_of_end("it", done.returncode, done.stderr.splitlines()).startswith(f"it {expected}")
