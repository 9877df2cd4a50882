"""Sim.Simulate: in a proof test, the safety logic's inputs are set as by a calibrator at the terminals."""

import json
import math

from twin.errors import Refusal, Refused, choose
from twin.plc import forces
from twin.simulation.simulation import Simulation
from twin.tags.hil import BROKEN, FAILED, RATE, beside, is_input


class Calibrator:
    """One run's. A true value that it sets is only what the interlock is told: the process goes on as it was."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._watched = simulation, simulation.truth.flowsheet.watched
        self._truths: dict[str, float] = {}

    def watched(self) -> list[float]:
        """As `Simulation.watched`."""
        values = self._simulation.watched()
        for place, each in enumerate(self._watched if self._truths else ()):
            if each.field in self._truths:
                now = values[2 * place] = self._truths[each.field] * each.measure.scale + each.measure.offset
                values[2 * place + 1] = now - self._truths.get(each.field + RATE, 0) * each.measure.scale
        return values

    def set(self, text: str) -> None:
        simulation = self._simulation
        if not simulation.scenario.proof_test:
            raise Refused(Refusal.WRONG_MODE, "Sim.Simulate needs a run whose scenario says proof_test: true.")
        tags = simulation.table.tags
        truths = [each.field + ending for each in self._watched for ending in ("", RATE)]
        inputs = [name for name, tag in tags.items() if is_input(tag)]
        levels = {choose(name, truths + inputs, "input"): level for name, level in _levels(text).items()}
        for name, level in levels.items():
            if isinstance(level, str) and not (name in inputs and tags[name].bad_field):
                raise Refused(Refusal.WRONG_TYPE, f"{name} has no quality, so it cannot be Bad.")
        for name, level in levels.items():
            if name in inputs:
                self._set_input(name, level)
            else:
                self._truths[name] = float(level)

    def _set_input(self, name: str, level: float | str) -> None:
        """A force would keep the input Good, so a Bad one is let go and fails as the instrument itself would."""
        values, plant = self._simulation.values, self._simulation.truth
        tag, bad = plant.table.tags[name], isinstance(level, str)
        if bad:
            forces.release(values, plant.table, tag)
        state = {"failed": bad, "failure_masked": False, "repaired": not bad, "broken_wire": level == BROKEN}
        for item, value in state.items():
            if (place := plant.index.get(beside(tag, item))) is not None:
                values[place] = value
        if not isinstance(level, str):
            forces.hold(values, plant.table, tag, level)


def _levels(text: str) -> dict[str, float | str]:
    try:
        levels: dict[str, float | str] = json.loads(text, parse_int=float)
        if all(level in (BROKEN, FAILED) or math.isfinite(level) for level in levels.values()):  # type: ignore[arg-type]
            return levels
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise Refused(Refusal.WRONG_TYPE, f'Sim.Simulate takes a JSON object of numbers, "{FAILED}" or "{BROKEN}".')
