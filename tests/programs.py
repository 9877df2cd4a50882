"""Outside programs that some tests need."""

import os
import shutil

import pytest


def missing(what):
    """A developer's machine may lack a program; CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed; .ci/run installs it")


def require_program(name):
    return shutil.which(name) or missing(name)


posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX")
