"""The train's scan: the reactor's own, then the other units'. Nothing flows back, so the reactor cannot tell."""

from twin.compiled import Array, inlined
from twin.config.plant import LoopSettings, Plant, Train
from twin.plc import pid
from twin.plc.pid import DIRECT, MAN, UNLIMITED, Loop
from twin.plc.scan import factor, plant_of, scan, state_of
from twin.plc.state import PLANT
from twin.process.instruments import Sensor, advance, lag_gain, read, stroke
from twin.process.noise import noise_key, standard_normal
from twin.train.column import STAGES, Flows, boiling_point, distil
from twin.train.preheater import Streams, exchange
from twin.train.state import FRACTIONS, HOLDUPS, J_MIN_PER_KW, TRAIN, TRAIN_STATE, TrainState

train_state_of = TRAIN_STATE.compiled_view()
train_of = TRAIN.compiled_view()

_TRAIN_PARAMETERS = len(PLANT.names)
# Below this share of the design feed there is nothing to regulate, and the column runs at total reflux.
_IDLE = 0.1
_FEED_FRACTION_FILTER_S = 60.0
_OVERFLOW_PER_MIN = 20.0
_FIRST_NOISE_SOURCE = 100


@inlined
def scan_train(values: Array, parameters: Array, step_s: float, trip_demand: float) -> None:
    plant, train = plant_of(parameters, 0), train_of(parameters, _TRAIN_PARAMETERS)
    scan(state_of(values, 0), plant, step_s, trip_demand, True)
    state = train_state_of(values, 0)
    x, M = values[FRACTIONS : FRACTIONS + STAGES], values[HOLDUPS : HOLDUPS + STAGES]
    feed = _control(state, plant, train, step_s)
    flows = _move_column(state, x, M, plant, train, feed, step_s)
    _account(state, train, flows, x[STAGES - 1], step_s)
    _move_preheater(state, plant, train, flows, x[0], step_s)
    distil(x, M, state.column.trays, flows, train.column.liquid_lag_min, step_s / 60)
    _measure(state, x, M, plant, train, step_s)


@inlined
def scan_train_and_record(values: Array, parameters: Array, recent: Array, trip_demand: float) -> None:
    """As the reactor's `scan_and_record`."""
    scan_s = plant_of(parameters, 0).control.scan_s
    scan_train(values, parameters, scan_s, trip_demand)
    row = round(state_of(values, 0).time_s / scan_s) % len(recent)
    for field in range(len(values)):
        recent[row, field] = values[field]


@inlined
def _regulate(loop: Loop, limits: LoopSettings, sensor: Sensor, gain_share: float, idle: bool, step_s: float) -> None:
    """These units are stable, so a loop that has nothing to go by holds its output.

    A composition responds in proportion to its impurity, so at a fixed gain a loose setpoint would oscillate.
    """
    pid.prepare(loop, limits, sensor.reading, UNLIMITED, step_s)
    if (loop.mode == MAN) | (sensor.failed != 0) | idle:
        pid.track(loop, loop.op)
    else:
        pid.control(loop, limits, DIRECT * gain_share, loop.op, step_s)


@inlined
def _control(state: TrainState, plant: Plant, train: Train, step_s: float) -> float:
    """Returns the feed as the PLC knows it, in mol/min. Draw and boil-up are ratioed to it."""
    preheater, column, design = state.preheater, state.column, train.column
    design_feed = plant.design_point.feed_l_min * plant.reactor.feed_concentration_mol_l
    feed = 0.0 if state.tripped else max(preheater.sensors.fi201.reading, 0.0)
    idle = feed < _IDLE * design_feed
    if not idle:
        unreacted = state.reactor.sensors.fic101.reading * state.reactor.sensors.ai101.reading
        fraction = min(max(1 - unreacted / feed, 0.0), 1.0)
        column.feed_fraction += lag_gain(step_s, _FEED_FRACTION_FILTER_S) * (fraction - column.feed_fraction)
    ramp = design.load_ramp_percent_min / 100 * design_feed * (step_s / 60)
    load = max(feed, design.least_load_percent / 100 * design_feed)
    column.load = min(max(load, column.load - ramp), column.load + ramp)
    _regulate(preheater.tic201, train.preheater.tic201, preheater.sensors.tic201, 1.0, idle, step_s)
    top = min(design.full_gain_impurity_percent / (100 - column.aic301.wsp), 1.0) if column.aic301.wsp < 100 else 1.0
    bottom = min(design.full_gain_impurity_percent / column.aic302.wsp, 1.0) if column.aic302.wsp > 0 else 1.0
    _regulate(column.aic301, design.aic301, column.sensors.aic301, top, idle, step_s)
    _regulate(column.aic302, design.aic302, column.sensors.aic302, bottom, idle, step_s)
    _regulate(column.lic301, design.lic301, column.sensors.lic301, 1.0, False, step_s)
    _regulate(column.lic302, design.lic302, column.sensors.lic302, 1.0, False, step_s)
    return feed


@inlined
def _wetted(holdup: float, design_holdup: float) -> float:
    """Pumps and the reboiler fade out between 15 and 5 % of level, so a vessel never runs quite dry."""
    return min(max(5 * holdup / design_holdup - 0.5, 0.0), 1.0)


@inlined
def _move_column(
    state: TrainState, x: Array, M: Array, plant: Plant, train: Train, known_feed: float, step_s: float
) -> Flows:
    column, design, vessel = state.column, train.column, state.reactor.vessel
    gain, sensors = lag_gain(step_s, plant.valves.lag_s), state.column.sensors
    draw = min(column.aic301.op * known_feed * column.feed_fraction / design.draw_max_mol_min, 100.0)
    steam = min(100 * column.aic302.op * column.load / design.boilup_max_mol_min, 100.0)
    drum, sump = _wetted(M[STAGES - 1], design.holdup_mol) / 100, _wetted(M[0], design.holdup_mol) / 100
    reflux = stroke(column.reflux_valve, column.lic301.op, False, gain) * column.reflux_valve.capacity
    boilup = stroke(column.steam_valve, steam, False, gain) * column.steam_valve.capacity
    distillate = stroke(column.distillate_valve, draw, False, gain) * column.distillate_valve.capacity
    bottoms = stroke(column.bottoms_valve, column.lic302.op, False, gain) * column.bottoms_valve.capacity
    sensors.fi301.sensed = drum * reflux * design.reflux_max_mol_min
    sensors.fi302.sensed = sump * boilup * design.boilup_max_mol_min
    sensors.fi303.sensed = drum * distillate * design.draw_max_mol_min
    sensors.fi304.sensed = sump * bottoms * design.draw_max_mol_min
    column.drum_overflow = _OVERFLOW_PER_MIN * max(M[STAGES - 1] - 2 * design.holdup_mol, 0.0)
    column.sump_overflow = _OVERFLOW_PER_MIN * max(M[0] - 2 * design.holdup_mol, 0.0)
    total = max(vessel.reactant + vessel.product, 1e-12)
    return Flows(
        state.reactor.sensors.fic101.sensed * total,
        min(max(vessel.product / total, 0.0), 1.0),
        sensors.fi301.sensed,
        sensors.fi302.sensed,
        sensors.fi303.sensed + column.drum_overflow,
        sensors.fi304.sensed + column.sump_overflow,
        1 + (train.mixture.relative_volatility - 1) * factor(advance(column.volatility, step_s)),
    )


@inlined
def _move_preheater(
    state: TrainState, plant: Plant, train: Train, flows: Flows, bottoms_fraction: float, step_s: float
) -> None:
    unit, cp = state.preheater, train.mixture.heat_capacity_j_mol_k
    opening = stroke(unit.bypass_valve, unit.tic201.op, False, lag_gain(step_s, plant.valves.lag_s))
    bypass, hot_inlet = opening / 100 * unit.bypass_valve.capacity, boiling_point(train.mixture, bottoms_fraction)
    given = Streams(
        cp * flows.feed,
        state.reactor.vessel.temperature,
        cp * state.column.sensors.fi304.sensed * (1 - bypass),
        hot_inlet,
        train.preheater.heat_transfer_j_min_k * factor(advance(unit.heat_transfer, step_s)),
    )
    exchange(unit.exchanger, given, cp * train.preheater.holdup_mol, step_s / 60)
    unit.recovered_kw = unit.exchanger.duty / J_MIN_PER_KW
    gain, sensors = lag_gain(step_s, plant.instruments.temperature_lag_s), unit.sensors
    rejoined = bypass * hot_inlet + (1 - bypass) * unit.exchanger.bottoms_temperature
    sensors.fi201.sensed = flows.feed
    sensors.tic201.sensed += gain * (unit.exchanger.feed_temperature - sensors.tic201.sensed)
    sensors.ti202.sensed += gain * (rejoined - sensors.ti202.sensed)


@inlined
def _bought_kw(train: Train, boilup: float, feed: float, fraction: float, preheated_k: float) -> float:
    """A trim heater takes the feed from the preheater to its boiling point."""
    mixture = train.mixture
    trim = feed * mixture.heat_capacity_j_mol_k * max(boiling_point(mixture, fraction) - preheated_k, 0.0)
    return max(boilup * mixture.vaporisation_heat_j_mol + trim, 0.0) / J_MIN_PER_KW


@inlined
def _on_spec(train: Train, distillate: float, purity_percent: float) -> float:
    return max(distillate, 0.0) * purity_percent / 100 if purity_percent >= train.column.specification_percent else 0.0


@inlined
def _account(state: TrainState, train: Train, flows: Flows, purity: float, step_s: float) -> None:
    column, preheated_k = state.column, state.preheater.exchanger.feed_temperature
    column.actual.heat_kw = _bought_kw(train, flows.boilup, flows.feed, flows.feed_fraction, preheated_k)
    column.actual.on_spec = _on_spec(train, column.sensors.fi303.sensed, 100 * purity)
    column.heat_bought_mj += column.actual.heat_kw * (step_s / 1000)
    column.on_spec_mol += column.actual.on_spec * (step_s / 60)


@inlined
def _measure(state: TrainState, x: Array, M: Array, plant: Plant, train: Train, step_s: float) -> None:
    preheater, column, instruments = state.preheater, state.column, train.instruments
    near, far = preheater.sensors, column.sensors
    far.aic301.sensed, far.aic302.sensed = 100 * x[STAGES - 1], 100 * x[0]
    far.lic301.sensed = 50 * M[STAGES - 1] / train.column.holdup_mol
    far.lic302.sensed = 50 * M[0] / train.column.holdup_mol
    column.analyser_age_s += step_s
    sample_due = column.analyser_age_s > instruments.analyser_period_s - step_s / 2
    column.analyser_age_s = 0.0 if sample_due else column.analyser_age_s

    key, source, scale = noise_key(state.seed, state.clock_ms), _FIRST_NOISE_SOURCE, state.noise_scale
    temperature, flow = scale * plant.instruments.temperature_noise_k, scale * instruments.flow_noise_mol_min
    level, analyser = scale * instruments.level_noise_percent, scale * instruments.analyser_noise_percent
    read(near.fi201, flow, standard_normal(key, source), True, step_s)
    read(near.tic201, temperature, standard_normal(key, source + 1), True, step_s)
    read(near.ti202, temperature, standard_normal(key, source + 2), True, step_s)
    read(far.aic301, analyser, standard_normal(key, source + 3), sample_due, step_s)
    read(far.aic302, analyser, standard_normal(key, source + 4), sample_due, step_s)
    read(far.lic301, level, standard_normal(key, source + 5), True, step_s)
    read(far.lic302, level, standard_normal(key, source + 6), True, step_s)
    read(far.fi301, flow, standard_normal(key, source + 7), True, step_s)
    read(far.fi302, flow, standard_normal(key, source + 8), True, step_s)
    read(far.fi303, flow, standard_normal(key, source + 9), True, step_s)
    read(far.fi304, flow, standard_normal(key, source + 10), True, step_s)

    feed, preheated_k, inlet = max(near.fi201.reading, 0.0), near.tic201.reading, state.reactor.sensors.tic101
    gained = feed * train.mixture.heat_capacity_j_mol_k * (preheated_k - inlet.reading)
    preheater.measured_recovered_kw = gained / J_MIN_PER_KW
    preheater.measured_recovered_bad = near.fi201.failed + near.tic201.failed + inlet.failed > 0
    measured = column.measured
    measured.heat_kw = _bought_kw(train, far.fi302.reading, feed, column.feed_fraction, preheated_k)
    measured.on_spec = _on_spec(train, far.fi303.reading, far.aic301.reading)
    column.measured_heat_bad = near.fi201.failed + near.tic201.failed + far.fi302.failed > 0
    column.measured_on_spec_bad = far.fi303.failed + far.aic301.failed > 0
    making = measured.on_spec > 0.02 * train.column.draw_max_mol_min
    column.specific_heat = 60 * measured.heat_kw / measured.on_spec if making else column.specific_heat
    column.specific_heat_bad = (column.measured_heat_bad + column.measured_on_spec_bad > 0) | (not making)
