"""The estimator's picture of the plant, and how it moves in one second. The balances are the twin's own."""

from typing import NamedTuple

from twin.process.reactor import Conditions, runge_kutta

from twin.compiled import Layout, inlined
from twin.description.plant import Plant


class Variation:
    """What differs from the design in a healthy plant: the first three in %, the last in K."""

    heat_transfer: float
    catalyst_activity: float
    feed_concentration: float
    feed_temperature: float


class Faults:
    """One number for each thing that can move, zero when healthy, in the units of a scenario file."""

    heat_transfer: float
    catalyst_activity: float
    feed_concentration: float
    feed_temperature: float
    coolant_temperature: float
    tic101: float
    tic102: float
    ti103: float
    fic101: float
    fi102: float
    ai101: float
    feed_valve: float  # capacity − 1
    coolant_valve: float


class Estimate:
    reactant: float
    temperature: float
    jacket_temperature: float
    sensed_temperature: float
    sensed_jacket: float
    sensed_supply: float
    variation: Variation
    level: Faults
    per_min: Faults


class Readings:
    """Means over the second, but for the analyser, which samples at its end."""

    tic101: float
    tic102: float
    ti103: float
    fic101: float
    fi102: float
    ai101: float


class Probe:
    estimate: Estimate
    readings: Readings


class Flow(NamedTuple):
    """One flow over a second: as metered in each half, and as a healthy supply would give at the valve's position."""

    first_half: float
    second_half: float
    design: float
    metered: float  # 1 if the meter can be used, else 0


class Inputs(NamedTuple):
    feed: Flow
    coolant: Flow
    variation_arrived: float  # 0 to 1
    # A sensor's lag over half a second, for an input that moves in a straight line: how much of the old
    # reading is kept, and how much of the input's change has shown.
    lag_kept: float
    lag_shown: float


ESTIMATE = Layout(Estimate)
PROBE = Layout(Probe)
FAULTS = Layout(Faults)
DYNAMIC_STATES = ESTIMATE.index["variation.heat_transfer"]


@inlined
def _true_flow(flow: Flow, metered_half: float, offset: float, capacity_change: float) -> float:
    return flow.metered * (metered_half - offset) + (1 - flow.metered) * (1 + capacity_change) * flow.design


@inlined
def _lagged(sensed: float, start: float, end: float, inputs: Inputs) -> float:
    return start + inputs.lag_kept * (sensed - start) + inputs.lag_shown * (end - start)


@inlined
def _half_second(x: Estimate, inputs: Inputs, feed: float, coolant: float, plant: Plant) -> None:
    reactor, level, variation = plant.reactor, x.level, x.variation
    given = Conditions(
        _true_flow(inputs.feed, feed, level.fic101, level.feed_valve),
        _true_flow(inputs.coolant, coolant, level.fi102, level.coolant_valve),
        reactor.feed_concentration_mol_l
        * (1 + 0.01 * (inputs.variation_arrived * variation.feed_concentration + level.feed_concentration)),
        reactor.feed_temperature_k + inputs.variation_arrived * variation.feed_temperature + level.feed_temperature,
        plant.jacket.coolant_temperature_k + level.coolant_temperature,
        reactor.pre_exponential_per_min * (1 + 0.01 * (variation.catalyst_activity + level.catalyst_activity)),
        reactor.heat_transfer_j_min_k * (1 + 0.01 * (variation.heat_transfer + level.heat_transfer)),
    )
    CA, T, Tj = runge_kutta(x.reactant, x.temperature, x.jacket_temperature, given, plant, 0.5 / 60)
    x.sensed_temperature = _lagged(x.sensed_temperature, x.temperature, T, inputs)
    x.sensed_jacket = _lagged(x.sensed_jacket, x.jacket_temperature, Tj, inputs)
    x.sensed_supply = _lagged(x.sensed_supply, given.coolant_temperature, given.coolant_temperature, inputs)
    x.reactant, x.temperature, x.jacket_temperature = CA, T, Tj


@inlined
def _mean_of_scans(start: float, middle: float, end: float, scan_s: float) -> float:
    """Simpson's rule, shifted by half a scan because each scan reads at its end."""
    return (start + 4 * middle + end) * (1 / 6) + (end - start) * (scan_s / 2)


@inlined
def predict(probe: Probe, inputs: Inputs, plant: Plant) -> None:
    """Move the temperatures and the concentration on by a second, and say what the instruments will have read.

    Fault levels stand for the middle of the second; the filter itself moves them along their slopes.
    """
    x, readings, level, scan_s = probe.estimate, probe.readings, probe.estimate.level, plant.scan_s
    start = (x.sensed_temperature, x.sensed_jacket, x.sensed_supply)
    _half_second(x, inputs, inputs.feed.first_half, inputs.coolant.first_half, plant)
    middle = (x.sensed_temperature, x.sensed_jacket, x.sensed_supply)
    _half_second(x, inputs, inputs.feed.second_half, inputs.coolant.second_half, plant)
    readings.tic101 = _mean_of_scans(start[0], middle[0], x.sensed_temperature, scan_s) + level.tic101
    readings.tic102 = _mean_of_scans(start[1], middle[1], x.sensed_jacket, scan_s) + level.tic102
    readings.ti103 = _mean_of_scans(start[2], middle[2], x.sensed_supply, scan_s) + level.ti103
    readings.fic101 = (1 + level.feed_valve) * inputs.feed.design + level.fic101
    readings.fi102 = (1 + level.coolant_valve) * inputs.coolant.design + level.fi102
    readings.ai101 = x.reactant + level.ai101
