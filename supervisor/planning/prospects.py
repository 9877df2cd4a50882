"""What rollouts of one plant are made with: its time scales, its setpoints, its cooling and its ways out of danger."""

import math

import numpy as np

from supervisor.planning.predictor import Predictor, predictor
from supervisor.planning.setpoints import Setpoints, movable_setpoints
from supervisor.planning.timescales import timescales
from supervisor.plausible import Plausible
from twin.compiled import Array
from twin.compiler.native import LANES
from twin.description.plant import Plant
from twin.simulation.lanes import Banks
from twin.simulation.model import model_of
from twin.tags.declarations import Mode

_PARKING_RESPONSES = 6
_RUN_OUT_PARTS = 40  # each of a tenth of the horizon
_RUN_OUT = 3e-4  # of a state's typical size, in one part


class Prospects:
    """`critical` has the setpoints that can affect a trip, and `parked` the safe state of those.

    No search and no escape takes a setpoint further from its safe state than its entry in `ceilings`.
    """

    def __init__(self, plant: Plant) -> None:
        self.plant, self.table, self.times = plant, plant.table, timescales(plant)
        self.setpoints, self._ahead = movable_setpoints(plant), predictor(plant, self.times.step_s)
        self.critical = {tag: each for tag, each in self.setpoints.items() if each.field in self._ahead.causes}
        self.parked = {tag: each.safe for tag, each in self.critical.items() if each.safe is not None}
        self.conditions_parked = {tag: safe for tag, safe in self.parked.items() if not self.critical[tag].is_flow}
        self.ceilings: Setpoints = {}
        self.product_unit = plant.table.tags["Truth.Production"].unit
        # In a batch nothing washes the feed out, so it must have the time to react away.
        self.parking_s = _PARKING_RESPONSES * self.times.response_s if plant.starts_steady else self.times.horizon_s / 2
        sheet = plant.flowsheet
        self._heat_transfer = sheet.heat_transfer_fields
        self._coolant = [f"{valve.field}.capacity" for valve in sheet.coolant_valves]
        # A batch whose design leaves it safe to park with no cooling at all is kept so.
        self.needs_no_cooling = not plant.starts_steady and self._design_needs_no_cooling()

    def predictor_for(self, plants: Plausible) -> Predictor:
        return predictor(self.plant, self.times.step_s, (), plants.plant)

    def movable(self, plants: Plausible) -> list[str]:
        """The setpoints that can affect a trip, and whose loops are in AUTO."""
        return [tag for tag in self.critical if self._in_auto(plants, tag)]

    def movable_downstream(self, plants: Plausible) -> list[str]:
        """The setpoints that cannot affect a trip, and whose loops are in AUTO."""
        return [tag for tag in self.setpoints if tag not in self.critical and self._in_auto(plants, tag)]

    def _in_auto(self, plants: Plausible, tag: str) -> bool:
        return bool(self.known(plants, f"loop.{self.setpoints[tag].loop}.mode") == Mode.AUTO)

    def known(self, plants: Plausible, field: str) -> float:
        """A field that is the same in all of the plants, such as a setpoint."""
        return float(plants.states[0, self.plant.index[field]])

    def standing(self, plants: Plausible) -> dict[str, float]:
        return {tag: self.known(plants, self.critical[tag].field) for tag in self.movable(plants)}

    def allowed(self, tag: str, value: float) -> float:
        """The nearest value within the supervisor's limits and the setpoint's ceiling."""
        each = self.setpoints[tag]
        if each.raises(value, self.ceilings.get(tag, value)):
            value = self.ceilings[tag]
        return min(max(value, each.low), each.high)

    def escapes(self, plants: Plausible) -> list[dict[str, float]]:
        """Parking, and parking with each setpoint in turn at its other limit.

        A cold feed can be the way to cool, and with the cooling going, staying hot burns off what could run away.
        """
        movable = self.movable(plants)
        parked = {tag: self.allowed(tag, self.parked[tag]) for tag in movable if tag in self.parked}
        ends = {tag: self.allowed(tag, self.critical[tag].direction * math.inf) for tag in movable}
        lowest = {tag: self.critical[tag].safest for tag in movable if self.critical[tag].safest != parked.get(tag)}
        return [parked, *(parked | {tag: value} for tag, value in (*ends.items(), *lowest.items()))]

    def write(self, banks: Banks, setpoints: Setpoints) -> None:
        for tag, value in setpoints.items():
            if (field := self.setpoints[tag].field) in banks:
                banks[field] = value

    def weaken_cooling(self, banks: Banks, shares: Array) -> None:
        """Less heat transfer leaves room before a valve saturates, and less coolant before its loop oscillates."""
        for field in filter(banks.__contains__, self._heat_transfer):
            banks[field] = (100 + banks[field]) * (1 - shares) - 100
        for field in filter(banks.__contains__, self._coolant):
            banks[field] *= np.maximum(1 - 2 * shares, 0)

    def remove_cooling(self, banks: Banks) -> None:
        """Park with no cooling, and with all that was slowing the reaction, such as a stopped agitator, put right."""
        self.write(banks, self.parked)
        for each in self.plant.flowsheet.disturbances.values():
            if f"{each.field}.value" in banks:
                banks[f"{each.field}.per_min"] = 0.0
                if each.unit == "%":
                    banks[f"{each.field}.value"] = np.maximum(banks[f"{each.field}.value"], 0)
        self.weaken_cooling(banks, np.ones(1))

    def run_out(self, ahead: Predictor, banks: Banks, give_up: bool) -> bool:
        """Until the reaction has run its course, which takes long from a cold start. False if it gave up at a trip."""
        for _ in range(_RUN_OUT_PARTS):
            before = banks.fork()
            if not banks.run(ahead.steps(self.times.horizon_s / 10), give_up):
                return False
            if ahead.moved(before, banks).max() < _RUN_OUT:
                break
        return True

    def _design_needs_no_cooling(self) -> bool:
        banks = self._ahead.start(np.tile(model_of(self.plant).start(), (LANES, 1)), 0, self.times.margins)
        for _ in range(round(self.times.horizon_s / self.times.response_s)):
            banks.run(self._ahead.steps(self.times.response_s))
            self.remove_cooling(parked := banks.fork())
            if not self.run_out(self._ahead, parked, give_up=True):
                return False
        return True
