"""The filters' process noise and the instruments' coloured noise, which allow for what is not modelled."""

import math
from collections.abc import Iterator

import numpy as np

from supervisor.perception.estimation.model import Model
from supervisor.perception.followed import is_temperature
from supervisor.perception.signals.cadence import Flags
from supervisor.perception.signals.screening import Screening
from supervisor.perception.signals.valves import COLOUR_S
from twin.compiled import Array
from twin.description.expressions import Substitution, fields_in
from twin.description.flowsheet import PARAMETER
from twin.description.quantities import measure

# The estimate of coloured noise grows while the smoothed innovations' variance is above the first of these. The second
# raises that threshold while the estimate is near zero, so that chance alone starts none.
_PERSISTENCE, _DOUBT = 0.85, 0.6
# A model is a little more wrong after each move to another operating point: a temperature by so many kelvin, and a
# constant by this share of a typical fault. A move is counted in these units, outside a deadband.
_MOVED_K, _MOVED_SHARE = 0.15, 0.01
# A parameter as uncertain as this is a lumped one, so what was learned of it does not hold after a move.
_LUMPED, _LUMPED_K = 0.25, 2.0
_AT_REST = 1e-7
_MOVE_K, _PLAY_K = 10.0, 0.7
_MOVE_OPENING, _PLAY_OPENING = 0.5, 0.15
# The first steps are linearised about a guess, so a share of the prior's variance comes back each second, for a while.
_FORGOTTEN, _FIRST_S = 0.01, 8.0
_FREE_INPUT = 0.05


def _lumped(model: Model) -> Iterator[int]:
    """The places of the lumped parameters. One that acts on no steady state, such as a jacket's volume, is none."""
    plant, equations = model.plant, model.part.equations
    design = {name: plant.design[name] for name in fields_in(*equations)}
    for name, each in plant.parameters.items():
        unit = measure(each.unit)
        least = _LUMPED_K / unit.scale if is_temperature(each.unit) else _LUMPED * abs(each.value)
        if each.uncertainty >= least > 0:
            ends = [(each.value + change) * unit.scale + unit.offset for change in (0, each.uncertainty)]
            values = [
                [x.constant for x in map(Substitution(design | {PARAMETER + name: end}, True), equations)]
                for end in ends
            ]
            if not np.allclose(values[0], values[1], rtol=0, atol=_AT_REST):
                names = (f"change.{name.replace('.', '_')}.value", f"learned.{name}.departure")
                yield from (model.index[name] for name in names if name in model.index)


class Noise:
    """`colours` has the learned variance of each instrument's coloured noise, of which a step leaves `colour_kept`."""

    def __init__(self, model: Model, screening: Screening, free: list[int], hidden: list[int]) -> None:
        """`free` has the capacities of the valves of which nothing is known. They stand for their openings.

        The constants at `hidden` stay as described.
        """
        self._model, self._screening, valves = model, screening, len(model.part.valves)
        self.colours, self._persisting, self._weighed = np.zeros((3, len(model.part.instruments)))
        self.colour_kept = math.exp(-model.step_s / max(COLOUR_S, 2 * model.step_s))
        self._at_rest, self._per_move, self._at_first = np.zeros((3, model.common))
        self._at_rest[: model.colours] = model.column("noise") ** 2 * model.step_s
        self._temperatures = [place for place, state in enumerate(model.part.states) if is_temperature(state.unit)]
        self._per_move[self._temperatures] = _MOVED_K**2
        for each in model.part.disturbances:
            self._per_move[model.index[f"{each.field}.value"]] = (_MOVED_SHARE * each.typical) ** 2
        for valve in model.part.valves:
            self._per_move[model.index[f"{valve.field}.capacity"]] = (_MOVED_SHARE / 2) ** 2
        for place in _lumped(model):
            self._per_move[place] = model.quantities[place].deviation ** 2
        constants = slice(model.moving, model.colours)
        self._at_first[constants] = (
            model.column("deviation")[constants] ** 2 * _FORGOTTEN * model.step_s / model.part.pace
        )
        self._at_first[hidden] = self._per_move[hidden] = 0.0
        self._at_rest[free] = _FREE_INPUT**2 * model.step_s / model.part.pace
        self._moves = np.array([_MOVE_K] * len(self._temperatures) + [_MOVE_OPENING] * valves)
        self._play = np.array([_PLAY_K] * len(self._temperatures) + [_PLAY_OPENING] * valves)
        self._anchor: Array | None = None

    def variances(self, point: Array, openings: Array, colours: Array, met_s: float) -> Array:
        """What the next step adds to each common state's. `colours` are all that is known of the coloured noise."""
        here, first = np.append(point[self._temperatures], openings), self._anchor is None
        before = here if self._anchor is None else self._anchor
        self._anchor = np.minimum(np.maximum(before, here - self._play), here + self._play)
        added = self._at_rest + self._per_move * (np.abs(self._anchor - before) / self._moves).max(initial=0.0)
        added += self._at_first * math.exp(-met_s / (_FIRST_S * self._model.part.pace))
        added[self._model.colours : self._model.variations] = colours * (1 if first else 1 - self.colour_kept**2)
        return np.asarray(added)

    def learn(self, innovations: Array, seen: Flags) -> None:
        """What persists in the innovations, be it an instrument's noise or the model's error, is learned as colour."""
        misfits = self._screening.misfits
        misfits += 0.2 * seen * (np.minimum(innovations**2, 25) - misfits)
        kept = self.colour_kept ** np.maximum(self._screening.cadence["period"] / self._model.scans, 1)
        persisting = kept * self._persisting + np.sqrt(1 - kept**2) * np.minimum(np.maximum(innovations, -4), 4)
        self._persisting, self._weighed = np.where(seen, persisting, self._persisting), self._weighed + seen
        rate = np.maximum(2 / (self._weighed + 20), 0.015) * seen
        least = 0.05 * self._screening.deviations**2 / self._model.scans
        grown = (self.colours + least) * np.exp(
            rate * (np.minimum(self._persisting**2, 6) - _PERSISTENCE - _DOUBT * least / (self.colours + least))
        )
        self.colours = np.maximum(grown - least, 0.0)
