"""Keeps the developer's own settings, keys and state folder out of every test."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
# A worker holds every test's imports, so a full collection stalls the plants that run in it. This makes them rare.
gc.set_threshold(10_000)

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# Workers take whole files in order. The longest go first, so that no worker is left alone with one at the end.
LONGEST = ("plugin", "planner", "evaluate", "command", "soak", "compose", "up", "environments", "bench", "release_0_1")


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_sessionfinish():
    gc.freeze()  # pytest collects five times as it ends, which takes so long that xdist interrupts the worker


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("EXOTHERM_", "ANTHROPIC_", "OPENAI_")):
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
        yield
