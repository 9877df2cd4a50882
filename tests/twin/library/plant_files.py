"""Builds a plant from a dictionary, and compares it with SciPy's Radau."""

import json

import numpy as np
from scipy.integrate import solve_ivp

from twin.config.plants import load_plant
from twin.description.expressions import evaluate


def plant_of(folder, **sections):
    path = folder / "plant.yaml"
    path.write_text(json.dumps(sections))
    return load_plant(str(path))


def free_plant(folder, units, close=(), **sections):
    """With no loop, and started from its initial values."""
    trips = {"never": {"when": "R1.T > 2000 K", "close": close}}
    return plant_of(folder, units=units, trips=trips, starts={"first": {"steady": False}}, **sections)


def true(simulation, *names):
    """True variables, in SI units."""
    state = dict(zip(simulation.truth.fields, simulation.values.tolist(), strict=True))
    found = [evaluate(simulation.truth.flowsheet.variables[name][0], state) for name in names]
    return np.array(found) if len(found) > 1 else found[0]


def run(simulation, seconds):
    """With no interlock."""
    simulation.advance(round(seconds * simulation.plant.scans_per_second))
    return simulation


def radau(rates, start, seconds):
    solution = solve_ivp(lambda _, x: rates(*x), (0, seconds), start, method="Radau", rtol=1e-8, atol=1e-9)
    assert solution.success
    return solution.y[:, -1]


def balances(**terms):
    """Truth tags for what is held, and for the total of what has come in, from a pair of expressions for each name."""
    tags = {}
    for name, (held, net_inflow, unit) in terms.items():
        tags[f"Truth.{name}Held"] = {"value": held, "unit": unit, "range": [-1e15, 1e15]}
        tags[f"Truth.{name}In"] = {"value": net_inflow, "unit": unit, "total": True}
    return tags


def assert_balances_close(simulation, seconds, *names):
    before = {name: simulation.read(f"Truth.{name}Held") for name in names}
    run(simulation, seconds)
    for name in names:
        held, come_in = (simulation.read(f"Truth.{name}{part}") for part in ("Held", "In"))
        assert abs(held - before[name] - come_in) <= 1e-6 * max(abs(held), abs(before[name])), name
