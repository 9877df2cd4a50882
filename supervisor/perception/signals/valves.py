"""Works out a valve's opening, its lag and curve, and whether it sticks, from its command and its flow.

A sticking valve is deterministic once the size of its stiction is known. Each explanation therefore carries an
interval of sizes, which splits whenever the command comes to a distance at which some would slip and others hold.
It also has a small Kalman filter of its own. A beam keeps the likeliest. Flows are fractions of the full flow.
"""

import math
from typing import NamedTuple

import numpy as np

from twin.compiled import Array, inlined, kernel
from twin.description.flowsheet import Valve

SMALLEST_STICTION = 0.3  # % of travel
_OPEN_PLACES, _GUESSES = 9, 6
_BEAM = _OPEN_PLACES + _GUESSES + 2
# Costs are negative log-probabilities.
_ONSET_COST = 16.0
_RECOVERY_COST = 10.0
_STANDING_COST = 4.0
_HOPELESS_COST = 45.0
_FAR_FROM_COMMAND, _CLEAR_MOVE = 25.0, 1.0  # % of travel
# Each sample counts a little against sticking, so that a suspicion which nothing confirms fades.
_STICKING_RENT = 0.01
# And against a larger valve with a steeper curve, which a loop's own noise favours slightly for as long as it is calm.
_OVERSIZE_RENT = 0.1
# A slip one scan early looks much the same, so the size is never taken as known to better than this share.
_REPEATABILITY = 0.015
_TAIL = 8.0
_EQUAL_PERCENTAGE = 3.7
# How long coloured noise persists.
COLOUR_S = 5.0

# An explanation is a row: the filter's means, these six numbers, and the filter's covariance. The gain is the flow
# against design: the capacity, or a meter's error not yet recognised. The lag and the curve are logarithms.
_POSITION, _DEMAND, _GAIN, _LAG, _CURVE, _COLOUR = range(_STATES := 6)
# The most stiction is 0 for a healthy valve, and infinite for one that has not been seen to slip.
_COST, _LEAST, _MOST, _PLAY, _GUESS, _HELD_AT = range(_STATES, _COVARIANCE := _STATES + 6)
_WIDTH = _COVARIANCE + _STATES * _STATES


class Conditions(NamedTuple):
    scan_s: float
    fastest: float  # % of travel in a scan
    deadband: float
    doubt: float  # the variance of the command in one scan, where it is not known exactly
    margin: float  # how far the true command may be from the one given
    noise: float  # the meter's white variance
    colour: float  # and the variance that persists
    colour_kept: float  # over a scan
    period: float  # of the commands, in scans


@inlined
def _at(first: int, second: int) -> int:
    return _COVARIANCE + first * _STATES + second


@inlined
def _copy(source: Array, row: int, pool: Array, into: int) -> None:
    for place in range(_WIDTH):
        pool[into, place] = source[row, place]


@inlined
def _slip(pool: Array, row: int, command: float, doubt: float) -> None:
    for other in range(_STATES):
        pool[row, _at(_DEMAND, other)] = pool[row, _at(other, _DEMAND)] = 0.0
    pool[row, _DEMAND], pool[row, _at(_DEMAND, _DEMAND)], pool[row, _HELD_AT] = command, doubt, command


@inlined
def _branch(beam: Array, pool: Array, command: float, forced: bool, sampled: bool, given: Conditions) -> int:
    """Fill the pool with every way on from the beam, and with the changes that could just have happened."""
    count = 0
    for origin in range(len(beam) + 3 * sampled):
        if origin < len(beam) and beam[origin, _COST] > _HOPELESS_COST:
            continue
        row, count = count, count + 1
        _copy(beam, origin if origin < len(beam) else 0, pool, row)
        if origin == len(beam):
            pool[row, _COST] += _ONSET_COST
            pool[row, _at(_GAIN, _GAIN)] += 0.25
        elif origin == len(beam) + 1:
            pool[row, _COST] += _ONSET_COST
            pool[row, _LEAST], pool[row, _MOST] = SMALLEST_STICTION, math.inf
            _slip(pool, row, pool[row, _POSITION], pool[row, _at(_POSITION, _POSITION)])
        elif origin == len(beam) + 2:
            pool[row, _COST] += _RECOVERY_COST if pool[row, _MOST] > 0 else math.inf
            pool[row, _LEAST] = pool[row, _MOST] = 0.0
        wanted = min(max(pool[row, _PLAY], command - given.deadband / 2), command + given.deadband / 2)
        wanted = pool[row, _PLAY] = wanted if 0 < command < 100 else command
        gap, least, most = abs(wanted - pool[row, _DEMAND]), pool[row, _LEAST], pool[row, _MOST]
        margin = given.margin + 2 * math.sqrt(max(pool[row, _at(_DEMAND, _DEMAND)], 0.0)) + _REPEATABILITY * least
        # Stiction within the doubt about the command would only be another name for that doubt.
        pool[row, _COST] += (0 < most < 2.5 * given.margin) / given.period
        if forced or most == 0 or gap - margin >= most:
            _slip(pool, row, wanted, given.doubt)
        elif gap + margin > least:
            # Sizes are taken to thin out as 1/size², which leaves room for a valve that is stuck outright.
            holding = (1 / min(max(gap, least), most) - 1 / most) / (1 / least - 1 / most + 1e-12)
            holding = min(max(holding, 0.5 if given.margin else 0.02), 0.9 if given.margin else 0.98)
            _copy(pool, row, pool, count)
            _slip(pool, count, wanted, given.doubt)
            pool[count, _MOST] = min(most, gap + margin)
            pool[count, _COST] -= math.log((1 - holding) / given.period)
            pool[row, _LEAST] = max(least, gap - margin)
            pool[row, _COST] -= math.log(holding) / given.period
            count += 1
    return count


@inlined
def _move(pool: Array, row: int, given: Conditions, work: Array) -> float:
    """One scan of the lag. Returns the travel."""
    lag_s = math.exp(pool[row, _LAG])
    share = min(given.scan_s / (lag_s + given.scan_s / 2), 1.0)
    moved = share * (pool[row, _DEMAND] - pool[row, _POSITION])
    by_lag = -moved * lag_s / (lag_s + given.scan_s / 2)
    if abs(moved) > given.fastest:
        moved, share, by_lag = math.copysign(given.fastest, moved), 0.0, 0.0
    pool[row, _POSITION] += moved
    for other in range(_STATES):
        work[other] = (1 - share) * pool[row, _at(_POSITION, other)] + share * pool[row, _at(_DEMAND, other)]
        work[other] += by_lag * pool[row, _at(_LAG, other)]
    work[_POSITION] = (1 - share) * work[_POSITION] + share * work[_DEMAND] + by_lag * work[_LAG]
    for other in range(_STATES):
        pool[row, _at(_POSITION, other)] = pool[row, _at(other, _POSITION)] = work[other]
    pool[row, _COLOUR] *= given.colour_kept
    for other in range(_STATES):
        pool[row, _at(_COLOUR, other)] *= given.colour_kept
        pool[row, _at(other, _COLOUR)] *= given.colour_kept
    pool[row, _at(_COLOUR, _COLOUR)] += given.colour * (1 - given.colour_kept**2)
    pool[row, _at(_GAIN, _GAIN)] += 3e-7 * given.scan_s
    pool[row, _at(_LAG, _LAG)] += 1e-6 * given.scan_s
    return float(moved)


@inlined
def _characteristic(position: float, curve: float) -> tuple[float, float, float]:
    """The opening, and its derivatives by the position and by the curve."""
    x, c = min(max(position, 0.0), 100.0) / 100, curve if abs(curve) > 1e-4 else 1e-4
    part, whole = math.exp(c * x), math.exp(c)
    opening = (part - 1) / (whole - 1)
    return opening, c * part / (whole - 1) / 100, (x * part - opening * whole) / (whole - 1)


@inlined
def _score(pool: Array, row: int, flow: float, moved: float, given: Conditions, work: Array) -> tuple[float, float]:
    """Correct an explanation by a flow. Returns the innovation and its variance."""
    opening, by_position, by_curve = _characteristic(pool[row, _POSITION], pool[row, _CURVE])
    gain = pool[row, _GAIN]
    error, by_position, by_curve = flow - gain * opening - pool[row, _COLOUR], gain * by_position, gain * by_curve
    for other in range(_STATES):
        work[other] = by_position * pool[row, _at(_POSITION, other)] + opening * pool[row, _at(_GAIN, other)]
        work[other] += by_curve * pool[row, _at(_CURVE, other)] + pool[row, _at(_COLOUR, other)]
    # A command written by hand shows one scan before it acts, hence the term in `moved`.
    variance = given.noise + (0.5 * by_position * moved) ** 2
    variance += by_position * work[_POSITION] + opening * work[_GAIN] + by_curve * work[_CURVE] + work[_COLOUR]
    surprise = 1 + error**2 / (_TAIL * variance)
    pool[row, _COST] += 0.5 * math.log(variance * surprise ** (int(_TAIL) + 1)) + _STICKING_RENT * given.period * (
        pool[row, _MOST] > 0
    )
    # An outlier is more likely a change, which another explanation will take up, than news about this one.
    inverse = 1 / (variance * max(surprise - 1, 1.0))
    for state in range(_STATES):
        pool[row, state] += work[state] * inverse * error
        for other in range(_STATES):
            pool[row, _at(state, other)] -= work[state] * inverse * work[other]
    pool[row, _GAIN] = max(pool[row, _GAIN], 0.0)
    pool[row, _COST] += _OVERSIZE_RENT * max(pool[row, _GAIN] - 1, 0.0)
    pool[row, _CURVE] = min(max(pool[row, _CURVE], -5.0), 7.0)
    pool[row, _LAG] = min(max(pool[row, _LAG], -6.0), 7.0)
    return error, variance


@inlined
def _even_out(pool: Array, count: int, command: float, given: Conditions, costs: Array) -> None:
    """Where the command is known only roughly, a valve that holds predicts a calm flow better than a healthy one.

    That is no evidence of sticking until the command has moved clearly. `costs` are those of this scan's flow.
    """
    healthy = -1
    for row in range(count):
        if not pool[row, _MOST] and (healthy < 0 or pool[row, _COST] < pool[healthy, _COST]):
            healthy = row
    for row in range(count if healthy >= 0 else 0):
        moved = min(abs(command - pool[row, _HELD_AT]), abs(command - pool[row, _DEMAND]))
        if pool[row, _MOST] and moved < max(given.margin, _CLEAR_MOVE):
            pool[row, _COST] += max(costs[healthy] + _STICKING_RENT * given.period - costs[row], 0.0)


@inlined
def _cheapest(pool: Array, count: int, place: int) -> int:
    """For a place in the beam, of which some are reserved.

    One is for each guess made at first sight, as a shut valve cannot tell them apart. The last two are for valves that
    have never slipped, which a large move makes costly at first.
    """
    best, lowest, guess = -1, math.inf, place - _OPEN_PLACES
    for row in range(count):
        if pool[row, _COST] < lowest and (
            guess < 0
            or (
                pool[row, _MOST] == math.inf
                if guess >= _GUESSES
                else pool[row, _GUESS] == guess and not pool[row, _MOST]
            )
        ):
            best, lowest = row, pool[row, _COST]
    return best


@kernel
def _observe(beam: Array, commands: Array, flows: Array, forced: Array, given: Conditions, track: Array) -> None:
    """Fills the rows of `track` as `ValveObserver.update` describes."""
    pool, work = np.empty((2 * (len(beam) + 3), _WIDTH)), np.empty(_STATES)
    innovations, costs = np.full((len(pool), 2), math.nan), np.zeros(len(pool))
    for scan in range(len(commands)):
        count = _branch(beam, pool, commands[scan], forced[scan] > 0, not math.isnan(flows[scan]), given)
        for row in range(count):
            moved = _move(pool, row, given, work)
            innovations[row, 0] = innovations[row, 1] = math.nan
            if not math.isnan(flows[scan]):
                before = pool[row, _COST]
                innovations[row, 0], innovations[row, 1] = _score(pool, row, flows[scan], moved, given, work)
                costs[row] = pool[row, _COST] - before
        if given.doubt and not math.isnan(flows[scan]):
            _even_out(pool, count, commands[scan], given, costs)
        first = max(_cheapest(pool, count, 0), 0)
        lowest = pool[first, _COST]
        for rank in range(len(beam)):
            best = _cheapest(pool, count, rank)
            _copy(pool, max(best, 0), beam, rank)
            beam[rank, _COST] = beam[rank, _COST] - lowest if best >= 0 else math.inf
            if best >= 0:
                pool[best, _COST] = math.inf
        opening, by_position, _ = _characteristic(beam[0, _POSITION], beam[0, _CURVE])
        track[0, scan], track[1, scan] = opening, by_position**2 * beam[0, _at(_POSITION, _POSITION)]
        track[2, scan], track[3, scan] = innovations[first, 0], innovations[first, 1]


class Belief(NamedTuple):
    """The likeliest explanation."""

    position: float
    demand: float
    gain: float
    lag_s: float
    lag_deviation: float
    curve: float
    least_stiction: float
    most_stiction: float


class ValveObserver:
    """`margin` is how far the command may be from what is known of it, in % of travel."""

    def __init__(self, valve: Valve, scan_s: float, meter_lag_s: float) -> None:
        self._scan_s, self._meter_lag_s, self.margin = scan_s, meter_lag_s, 0.0
        self._fastest = 100 * scan_s / valve.stroke_s.constant if valve.stroke_s.constant else math.inf
        self._deadband = valve.deadband.constant
        self._beam = np.zeros((_BEAM, _WIDTH))
        self._beam[:, _GAIN], self._beam[1:, _COST] = 1.0, math.inf
        self._beam[:, _LAG] = math.log(max(valve.lag_s.constant + meter_lag_s, scan_s / 2))
        self._beam[:, _CURVE] = math.log(valve.rangeability.constant)
        self._met, self.best = False, self._likeliest()

    def meet(self, command: float, flow: float) -> None:
        """The valve may be on its way to its command, or differ from its description, or stick, or be short of supply.

        After a gap, what was learned of it stays.
        """
        beam, described = self._beam, self._beam[0, _CURVE]
        beam[:, [_POSITION, _DEMAND, _PLAY, _HELD_AT]] = command
        if self._met or math.isnan(flow):
            beam[:, _COVARIANCE] += 0 if math.isnan(flow) else 10.0**2
            self._met, self.best = True, self._likeliest()
            return
        other = 0.0 if described > 2 else _EQUAL_PERCENTAGE
        rivals = (  # cost, curve, and the deviations of the gain, the lag and the curve
            (0.0, described, 0.01, 0.1, 0.02),
            (1.0, described, 0.02, 0.6, 0.02),
            (2.0, described, 0.03, 0.6, 1.0),
            (2.0, other, 0.03, 0.6, 0.7),
            (_STANDING_COST, described, 0.5, 0.3, 0.02),
            (_STANDING_COST + 2, other, 0.5, 0.5, 0.3),
            (_STANDING_COST, described, 0.01, 0.4, 0.02),
            (_STANDING_COST + 2, other, 0.01, 0.4, 0.5),
        )
        for place, (cost, curve, *deviations) in enumerate(rivals):
            row = beam[place]
            row[_COST], row[_CURVE], row[_GUESS] = cost, curve, place
            row[_COVARIANCE :: _STATES + 1] = np.square([5.0, 0.0, *deviations, 0.0])
            if deviations[0] < 0.1:
                row[_POSITION] = position_for(flow, curve)
                row[_COST] += min((row[_POSITION] - command) ** 2 / 50, 3.0) * (place < _GUESSES)
            if place >= _GUESSES:
                # Far from its command, it is taken to be short of supply: if it is stuck, the first move shows that.
                row[_COST] += _STANDING_COST * 2 * (abs(row[_POSITION] - command) > _FAR_FROM_COMMAND)
                row[_DEMAND], row[_LEAST], row[_MOST] = row[_POSITION], SMALLEST_STICTION, math.inf
                row[_COVARIANCE : _COVARIANCE + _STATES**2].reshape(_STATES, _STATES)[:2, :2] = row[_COVARIANCE]
        self._met, self.best = True, self._likeliest()

    def _likeliest(self) -> Belief:
        row = self._beam[0].tolist()
        lag_s = max(math.exp(row[_LAG]) - self._meter_lag_s, 0.0)
        deviation = math.sqrt(max(row[_COVARIANCE + _LAG * (_STATES + 1)], 0.0))
        return Belief(row[_POSITION], row[_DEMAND], row[_GAIN], lag_s, deviation, row[_CURVE], row[_LEAST], row[_MOST])

    @property
    def opening(self) -> float:
        return opening_at(self._beam[0, _POSITION], self._beam[0, _CURVE])

    @property
    def sticks(self) -> bool:
        return bool(self._beam[0, _MOST] > 0)

    def sticking_probability(self) -> float:
        weights = np.exp(-self._beam[:, _COST])
        return float(weights @ (self._beam[:, _MOST] > 0) / weights.sum())

    def update(
        self, commands: Array, flows: Array, forced: Array, scatter: float, period: float, noise: float, colour: float
    ) -> Array:
        """Follow some scans, where NaN is a flow not known, and `forced` drives the valve past its positioner.

        The commands are known every `period` scans, and vary by the variance `scatter` in between. Returns rows for the
        opening, its variance, the flow that was left unexplained, and the variance that was expected of that.
        """
        doubt, kept = scatter * max(period / 2, 1), math.exp(-self._scan_s / COLOUR_S)
        self.margin = 2 * math.sqrt(scatter)
        given = Conditions(
            self._scan_s, self._fastest, self._deadband, doubt, self.margin, noise, colour, kept, min(period, 10.0)
        )
        track = np.empty((4, len(commands)))
        _observe(self._beam, commands, flows, forced, given, track)
        self.best = self._likeliest()
        return track

    def stiction_at(self, quantiles: Array) -> Array:
        """Sizes spread over what is still possible, in % of travel. Above 100 the valve is stuck.

        A valve that has held only within the doubt about its command has shown nothing to plan for.
        """
        if not self.sticks or self.best.least_stiction < self.margin:
            return np.zeros(len(quantiles))
        return 1 / ((1 - quantiles) / self.best.least_stiction + quantiles / self.best.most_stiction)


def position_for(opening: Array | float, curve: float) -> Array:
    opening = np.clip(opening, 0.0, 1.0)
    return np.asarray(100 * (np.log1p(opening * math.expm1(curve)) / curve if abs(curve) > 1e-4 else opening))


def opening_at(position: float, curve: float) -> float:
    """To the last digit as the observer has it, since any difference passes for something learned, step after step."""
    return float(_characteristic.py_func(position, curve)[0])  # type: ignore[attr-defined]
