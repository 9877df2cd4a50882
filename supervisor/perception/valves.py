"""Works out where a valve is, and whether it sticks, from its command and its flow.

A sticking valve is deterministic once the size of its stiction is known. Each explanation therefore carries an
interval of sizes, which splits whenever the command comes to a distance at which some would slip and others hold.
A beam keeps the likeliest.
"""

import math

import numpy as np
from twin.process.instruments import lag_gain

from twin.compiled import Array, Layout, inlined, kernel
from twin.description.plant import Plant

SMALLEST_STICTION = 0.3  # % of travel
_BEAM = 14
# Costs are negative log-probabilities.
_ONSET_COST = 16.0
_RECOVERY_COST = 10.0
_STANDING_COST = 4.0
# Each scan counts a little against sticking, so that a suspicion which nothing confirms fades.
_STICKING_RENT = 0.01
_TAIL = 8.0


class Explanation:
    cost: float
    least_stiction: float
    most_stiction: float  # 0 for a healthy valve, infinite for one that has not been seen to slip
    demand: float
    position: float
    gain: float  # flow against design: the capacity, or a meter's error not yet recognised
    gain_variance: float
    summed_position: float


EXPLANATION = Layout(Explanation)
_explanation_of = EXPLANATION.compiled_view()
_COST = EXPLANATION.index["cost"]


@inlined
def _copy(source: Array, pool: Array, row: int) -> Explanation:
    for field in range(len(source)):
        pool[row, field] = source[field]
    return _explanation_of(pool[row], 0)


@inlined
def _branch(beam: Array, pool: Array, command: float) -> int:
    """Fill the pool with every way on from the beam, and with the changes that could just have happened."""
    count = 0
    for row in range(len(beam) + 3):
        held = _copy(beam[row if row < len(beam) else 0], pool, count)
        count += 1
        if row == len(beam):
            held.cost += _ONSET_COST
            held.gain_variance += 0.25
        elif row == len(beam) + 1:
            held.cost += _ONSET_COST
            held.least_stiction, held.most_stiction = SMALLEST_STICTION, math.inf
            held.demand = held.position
        elif row == len(beam) + 2:
            held.cost += _RECOVERY_COST if held.most_stiction > 0 else math.inf
            held.least_stiction = held.most_stiction = 0.0
        gap = abs(command - held.demand)
        if gap >= held.most_stiction:
            held.demand = command
        elif gap > held.least_stiction:
            # Sizes are taken to thin out as 1/size², which leaves room for a valve that is stuck outright.
            holding = (1 / gap - 1 / held.most_stiction) / (1 / held.least_stiction - 1 / held.most_stiction)
            slipped = _copy(pool[count - 1], pool, count)
            count += 1
            slipped.demand, slipped.most_stiction = command, gap
            slipped.cost -= math.log(max(1 - holding, 1e-12))
            held.least_stiction = gap
            held.cost -= math.log(max(holding, 1e-12))
    return count


@inlined
def _score(candidate: Explanation, flow: float, per_percent: float, lag: float, noise: float) -> None:
    moved = lag * (candidate.demand - candidate.position)
    candidate.position += moved
    candidate.summed_position += candidate.position
    if math.isnan(flow):
        return
    design_flow = per_percent * candidate.position
    error = flow - candidate.gain * design_flow
    candidate.gain_variance += 3e-8
    candidate.cost += _STICKING_RENT * (candidate.most_stiction > 0)
    # A command written by hand shows one scan before it acts, hence the term in `moved`.
    variance = noise**2 + (0.5 * per_percent * moved) ** 2 + candidate.gain_variance * design_flow**2
    surprise = 1 + error**2 / (_TAIL * variance)
    candidate.cost += 0.5 * math.log(variance) + (_TAIL + 1) / 2 * math.log(surprise)
    correction = candidate.gain_variance * design_flow / variance
    candidate.gain = max(candidate.gain + correction * error, 0.0)
    candidate.gain_variance *= 1 - correction * design_flow


@inlined
def _cheapest(pool: Array, never_slipped: bool) -> int:
    best, lowest = 0, math.inf
    for row in range(len(pool)):
        candidate = _explanation_of(pool[row], 0)
        if candidate.cost < lowest and (candidate.most_stiction == math.inf or not never_slipped):
            best, lowest = row, candidate.cost
    return best


@kernel
def _observe(
    beam: Array, commands: Array, flows: Array, errors: Array, per_percent: float, lag: float, noise: float
) -> None:
    pool = np.empty((2 * (len(beam) + 3), beam.shape[1]))
    for row in range(len(beam)):
        _explanation_of(beam[row], 0).summed_position = 0.0
    for scan in range(len(commands)):
        count = _branch(beam, pool, commands[scan])
        for row in range(count):
            _score(_explanation_of(pool[row], 0), flows[scan], per_percent, lag, noise)
        for rank in range(len(beam)):
            # The last two places go to valves that have never slipped: a large move makes those costly at first.
            best = _cheapest(pool[:count], rank >= len(beam) - 2)
            _copy(pool[best], beam, rank)
            pool[best, _COST] = math.inf
        likeliest = _explanation_of(beam[0], 0)
        errors[scan] = flows[scan] - likeliest.gain * per_percent * likeliest.position
        lowest = likeliest.cost
        for row in range(len(beam)):
            beam[row, _COST] -= lowest


class ValveObserver:
    def __init__(self, plant: Plant, full_flow: float, command: float) -> None:
        self._per_percent = full_flow / 100
        self._lag = lag_gain(plant.scan_s, plant.valves.lag_s)
        self._beam = np.zeros((_BEAM, len(EXPLANATION.names)))
        self._beam[1:, _COST] = math.inf
        self.best.demand = self.best.position = command
        self.best.gain, self.best.gain_variance = 1.0, 1e-4
        self.mean_design_flow = command * self._per_percent

    def meet(self, flow: float) -> None:
        """In mid-run the valve is not at its command: it is on its way, or it sticks, or its supply is short."""
        self._beam[1:3] = self._beam[0]
        moving, sticking, short = (EXPLANATION.view(row) for row in self._beam[:3])
        moving.position = sticking.position = sticking.demand = min(max(flow / self._per_percent, 0.0), 100.0)
        sticking.least_stiction, sticking.most_stiction = SMALLEST_STICTION, math.inf
        sticking.cost = short.cost = _STANDING_COST
        short.gain_variance = 0.25

    @property
    def best(self) -> Explanation:
        """Made on each use: a stored view cannot be pickled, and a copy of it would no longer follow the beam."""
        return EXPLANATION.view(self._beam[0])

    @property
    def sticks(self) -> bool:
        return self.best.most_stiction > 0

    def sticking_probability(self) -> float:
        weights = np.exp(-self._beam[:, _COST])
        return float(weights @ (self._beam[:, EXPLANATION.index["most_stiction"]] > 0) / weights.sum())

    def update(self, commands: Array, flows: Array, noise: float) -> Array:
        """Follow one second's scans, where NaN is a flow not known. Returns the flow left unexplained."""
        errors = np.empty(len(flows))
        _observe(self._beam, commands, flows, errors, self._per_percent, self._lag, noise)
        self.mean_design_flow = self._per_percent * self.best.summed_position / len(commands)
        return errors

    def stiction_at(self, quantiles: Array) -> Array:
        """Sizes spread over what is still possible, in % of travel. Above 100 the valve is stuck."""
        if not self.sticks:
            return np.zeros(len(quantiles))
        return 1 / ((1 - quantiles) / self.best.least_stiction + quantiles / self.best.most_stiction)
