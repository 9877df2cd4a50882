"""The bundled semi-batch plant, and changed copies of it."""

import json

from exotherm.offline.protected import advance
from tests.simulated import simulate
from twin.config.plants import load_plant

BATCH = load_plant("semi-batch")
ELEMENTS = ("feed_valve", "coolant_valve", "XV101", "XV102", "P101")


def batch(*faults, plant=BATCH, **scenario):
    return simulate(*faults, plant=plant, **scenario)


def extended(folder, base="semi-batch", **sections):
    (path := folder / "mine.yaml").write_text(json.dumps({"extends": base, **sections}, indent=1))
    return load_plant(str(path))


def fault(kind, target, **more):
    return {"kind": kind, "target": target, **more}


def after(simulation, seconds, *tags):
    advance(simulation, seconds)
    values = [simulation.read(tag) for tag in tags]
    return values[0] if len(tags) == 1 else values


def tripped(simulation):
    return {name for name in ELEMENTS if simulation.read(f"{name}.Tripped")}


def force(simulation, **readings):
    for name, value in readings.items():
        simulation.call("Force.Set", f"{name}.PV", value)
