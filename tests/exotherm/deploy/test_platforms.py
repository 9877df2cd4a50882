import os
import subprocess
import sys

from tests.exotherm.deploy.containers import ROOT
from tests.programs import posix_only


@posix_only
def test_an_install_where_a_dependency_has_no_wheel_says_what_to_do(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    variables = os.environ | {"_PYTHON_HOST_PLATFORM": "win-arm64"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "pyarrow has no wheel for Windows on Arm. Install the x64 build of Python" in done.stderr
