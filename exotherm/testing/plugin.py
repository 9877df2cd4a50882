"""The fixtures `plant` and `async_plant`, their marker and their options."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from exotherm.launcher.rig import Rig
    from exotherm.testing.handles import AsyncPlant, Plant
    from exotherm.testing.trial import Trial

_TRIAL = pytest.StashKey["Trial"]()
_OPTIONS = {
    "config": ("FILE", "a settings file"),
    "host": ("ADDRESS", "where the plant listens (default: localhost)"),
    "port": ("PORT", "its OPC UA port (default: a free one)"),
    "modbus-port": ("PORT", "switch Modbus TCP on; 0 takes a free port"),
    "modbus-io-list": ("FILE", "your I/O list, in place of the plant's own Modbus map"),
    "state-dir": ("DIR", "keep passwords, certificates and history here (default: a temporary folder)"),
    "speed": ("X", "1 for real time (default: 0, paused and stepped in lockstep)"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("exotherm", "the Exotherm plant")
    group.addoption("--plant", metavar="NAME|FILE", help="a bundled plant or your plant file (default: reactor)")
    parser.addini("plant", "the Exotherm plant: a bundled one's name, or a file beside this one")
    for name, (metavar, text) in _OPTIONS.items():
        group.addoption(f"--plant-{name}", metavar=metavar, help=text)
    group.addoption("--plant-attach", action="store_true", help="use a running plant; each test resets it")
    group.addoption(
        "--plant-controller",
        type=float,
        metavar="SECONDS",
        help="before each test, wait up to this long for an outside controller to take over",
    )
    group.addoption("--plant-plots", default="plant-failures", metavar="DIR", help="where failing tests' trends go")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "plant(scenario=None, seed=None, start=None, plant=None, safety_system=None, supervisor=False, mode=None, "
        "speed=None, expect_shed=False): "
        "how the Exotherm plant is set up for this test",
    )


@pytest.fixture(scope="session")
def _plant_rigs(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str | None], "Rig"]]:
    """Starts each plant once, when a test first asks for it."""
    from exotherm.testing.options import rig_from_options

    rigs: dict[str | None, Rig] = {}
    with ExitStack() as stack:

        def rig_for(plant: str | None) -> "Rig":
            if plant not in rigs:
                rig = rig_from_options(request.config, lambda: tmp_path_factory.mktemp("exotherm"), plant)
                stack.callback(rig.close)
                rig.open()
                rigs[plant] = rig
            return rigs[plant]

        yield rig_for


@pytest.fixture(scope="session")
def plant_rig(_plant_rigs: Callable[[str | None], "Rig"]) -> "Rig":
    """The session's twin and interlock, for fixtures that start a controller: url, modbus_port, environment()."""
    from exotherm.testing.options import failing

    with failing():
        return _plant_rigs(None)


@pytest.fixture
def _plant_trial(request: pytest.FixtureRequest, _plant_rigs: Callable[[str | None], "Rig"]) -> Iterator["Trial"]:
    from exotherm.testing.options import failing
    from exotherm.testing.trial import Setup, Trial

    with failing():
        setup = Setup.of(request.node)
        rig = request.getfixturevalue("plant_rig") if setup.plant is None else _plant_rigs(setup.plant)
        trial = Trial(rig, setup, request.path.parent)
    try:
        with failing():
            rig.run(trial.begin())
        request.node.stash[_TRIAL] = trial
        yield trial
    finally:
        rig.run(trial.end())


@pytest.fixture
def plant(_plant_trial: "Trial") -> "Plant":
    """A real twin and interlock, reset to the design point and paused."""
    from exotherm.testing.handles import Plant

    return Plant(_plant_trial)


@pytest.fixture
def async_plant(_plant_trial: "Trial") -> "AsyncPlant":
    """The same as `plant`, with methods to await in any asyncio loop."""
    from exotherm.testing.handles import AsyncPlant

    return AsyncPlant(_plant_trial)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that takes `matrix_check` is run once for each check of `exotherm prove`."""
    if "matrix_check" in metafunc.fixturenames:
        from exotherm.proof.checks import checks
        from exotherm.proof.matrix import matrix_of
        from exotherm.testing.options import failing, plant_from_options
        from exotherm.testing.trial import Setup

        with failing():
            found = checks(matrix_of(plant_from_options(metafunc.config, Setup.of(metafunc.definition).plant)))
        metafunc.parametrize("matrix_check", found, ids=[check.name for check in found])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """After a shed it was the built-in cascade that passed the test, and not the controller."""
    yield
    if (trial := item.stash.get(_TRIAL, None)) and (objection := trial.rig.run(trial.objection())):
        pytest.fail(objection, pytrace=False)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and report.failed and (trial := item.stash.get(_TRIAL, None)):
        from exotherm.testing.postmortem import postmortem

        name = re.sub(r"[^\w.-]+", "_", item.nodeid)[-150:].strip("_.")
        folder = item.config.invocation_params.dir / Path(item.config.getoption("plant_plots"))
        report.sections.append(("The plant", postmortem(trial, folder / f"{name}.png", item.name)))
    return report
