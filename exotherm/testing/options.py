"""The plant that pytest's options ask for."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from exotherm.launcher.rig import Rig
from twin.config.documents import Document
from twin.config.plants import load_plant, plant_path
from twin.config.settings import load_settings, settings_from
from twin.description.plant import Plant
from twin.errors import UserError


@contextmanager
def failing() -> Iterator[None]:
    """A mistake in the set-up gets its message, and no traceback through the plugin."""
    try:
        yield
    except UserError as error:
        raise pytest.fail.Exception(
            f"Exotherm: {error}".replace("another with --", "another with --plant-"), pytrace=False
        ) from None


def _plant_in_ini(config: pytest.Config) -> str | None:
    name = config.getini("plant")
    return str(plant_path(name, config.inipath.parent if config.inipath else Path())) if name else None


def plant_from_options(config: pytest.Config, marked: str | None) -> Plant:
    file, name = config.getoption("plant_config"), config.getoption("plant") or _plant_in_ini(config)
    return load_plant(marked) if marked else load_settings(file and Path(file), plant=name).plant


def rig_from_options(config: pytest.Config, temporary: Callable[[], Path], marked: str | None = None) -> Rig:
    """Where the user's own plant listens and keeps its state counts only when attaching to it.

    A plant that a test has `marked` runs beside the session's, so the options' ports and folder are not its own.
    """
    if marked:
        modbus = config.getoption("plant_modbus_port") and {"port": 0}
        speed = config.getoption("plant_speed") or 0
        flags = {"plant": marked, "host": "localhost", "port": 0, "state_dir": str(temporary()), "speed": speed}
        settings = settings_from([Document("pytest.mark.plant", flags | ({"modbus": modbus} if modbus else {}))])
        return Rig(settings, speed=settings.speed)
    given = {name: config.getoption(f"plant_{name}") for name in ("host", "port", "state_dir", "speed")}
    attach, file, modbus_port = (config.getoption(f"plant_{name}") for name in ("attach", "config", "modbus_port"))
    own: dict[str, Any] = {} if attach else {"host": "localhost", "port": 0, "state_dir": temporary()}
    flags = own | {"speed": 0} | {name: value for name, value in given.items() if value is not None}
    try:
        flags["plant"] = config.getoption("plant") or _plant_in_ini(config)
        modbus = {"port": modbus_port, "io_list": config.getoption("plant_modbus_io_list")}
        flags["modbus"] = {key: value for key, value in modbus.items() if value is not None} or None
        settings = load_settings(file and Path(file), **flags)
    except UserError as error:
        raise UserError(re.sub("^--(?!plant)", "--plant-", str(error))) from None
    if modbus_port is None and settings.modbus.port:
        settings = settings.model_copy(update={"modbus": settings.modbus.model_copy(update={"port": 0})})
    shared = attach or settings.port or settings.modbus.port or given["state_dir"]
    if shared and getattr(config, "workerinput", {}).get("workercount", 1) > 1:
        raise UserError(
            "xdist's workers cannot share one plant. Drop -n, or else --plant-attach, --plant-state-dir "
            "and fixed ports."
        )
    rig = Rig(settings, attach, settings.speed, config.getoption("plant_controller"))
    rig.chosen = {"PLANT": flags["plant"], "CONFIG": file}
    return rig
