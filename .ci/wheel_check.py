"""Checks that constraints.txt can be installed without a compiler on each platform that docs/deploy.md names."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORMS = {
    "x86_64-manylinux_2_28": PYTHONS,
    "aarch64-manylinux_2_28": PYTHONS,
    "aarch64-apple-darwin": PYTHONS,
    "x86_64-apple-darwin": PYTHONS[:3],
    "x86_64-pc-windows-msvc": PYTHONS,
}


def problem(target):
    platform, python = target
    command = [UV, "pip", "compile", "pyproject.toml", "--extra=dev", "--constraint=constraints.txt", "--no-config"]
    command += ["--only-binary=:all:", f"--python-platform={platform}", f"--python-version={python}", "--quiet"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return f"Python {python} on {platform}: {done.stderr}" if done.returncode else ""


if __name__ == "__main__":
    targets = [(platform, python) for platform, pythons in PLATFORMS.items() for python in pythons]
    with ThreadPoolExecutor(4) as pool:
        if problems := "".join(pool.map(problem, targets)):
            sys.exit(problems)
    print(f"Every pin has a wheel on all {len(targets)} pairs of platform and Python.")
