"""Standard stiff problems, as custom units, against SciPy's Radau."""

import pytest

from tests.twin.library.plant_files import free_plant, radau
from twin.simulation.model import model_of

PROBLEMS = {
    "Robertson": (
        {"x": (1, "1e4 * y * z - 0.04 * x"), "y": (0, "0.04 * x - 1e4 * y * z - 3e7 * y^2"), "z": (0, "3e7 * y^2")},
        lambda x, y, z: [1e4 * y * z - 0.04 * x, 0.04 * x - 1e4 * y * z - 3e7 * y * y, 3e7 * y * y],
        1e4,
    ),
    "van der Pol, which is stiff only between its jumps": (
        {"x": (2, "y"), "y": (0, "100 * (1 - x^2) * y - x")},
        lambda x, y: [y, 100 * (1 - x * x) * y - x],
        120,
    ),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_one_long_step_agrees_with_radau(problem, tmp_path):
    equations, rates, seconds = PROBLEMS[problem]
    states = {name: {"initial": start, "rate": f"({rate}) / 1 s"} for name, (start, rate) in equations.items()}
    unit = {"type": "equations", "states": states | {"T": {"initial": "300 K", "rate": "0 K/s"}}}
    model = model_of(free_plant(tmp_path, {"R1": unit}))
    places, values = model.places[: len(equations)], model.start()
    expected = radau(rates, values[places], seconds)
    model.integrate(values, seconds, 1e-9)
    assert values[places] == pytest.approx(expected, abs=1e-6)
