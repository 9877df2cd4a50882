"""What a process loads once its kernels are in the cache."""

import subprocess
import sys

START = """
import sys
import twin.live.process
from supervisor.live.process import _compile
from twin.config.settings import bundled_plant
from twin.simulation.model import Model

Model(bundled_plant()).prepare()
_compile(bundled_plant())
print(*(name for name in ("scipy.linalg", "pint", "numba.np.arrayobj") if name in sys.modules))
"""


def test_a_second_start_loads_no_compiler_and_no_library_that_only_the_first_needs():
    def loaded():
        return subprocess.run([sys.executable, "-c", START], capture_output=True, text=True, check=True).stdout.split()

    assert not loaded() or loaded() == []
