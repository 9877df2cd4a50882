"""The scan: state in, state out, no I/O and no clock. The live twin, offline runs and rollouts all call it."""

from twin.compiled import Array, inlined
from twin.config.plant import Plant
from twin.plc import pid
from twin.plc.outside import shed
from twin.plc.pid import CAS, DIRECT, MAN, REVERSE, UNLIMITED
from twin.plc.state import PLANT, STATE, ReactorState, State
from twin.process.instruments import advance, lag_gain, read, stroke
from twin.process.noise import noise_key, standard_normal
from twin.process.reactor import Conditions, integrate

state_of = STATE.compiled_view()
plant_of = PLANT.compiled_view()
_shed = inlined(shed)


@inlined
def scan(state: State, plant: Plant, step_s: float, trip_demand: float, follow_runaway: bool) -> None:
    """Control on the last readings, move the plant by `step_s`, and read the instruments again.

    A loop over many plants may take each phase in turn, which lets the processor overlap their work.
    """
    control_phase(state, plant, step_s, trip_demand)
    process_phase(state, plant, step_s, follow_runaway)
    reading_phase(state, plant, step_s)


@inlined
def control_phase(state: State, plant: Plant, step_s: float, trip_demand: float) -> None:
    """`trip_demand` is a `Cause`; the first one latches."""
    if (trip_demand != 0) & (state.tripped == 0):
        state.tripped, state.first_out, state.trip_time_s = True, trip_demand, state.time_s
    state.clock_ms += step_s * 1000
    state.time_s = state.clock_ms / 1000
    control_loops(state.reactor, plant, step_s, state.tripped != 0)


@inlined
def scan_and_record(values: Array, parameters: Array, recent: Array, trip_demand: float) -> None:
    """One scan at the PLC's own period. `recent` is a ring of the states of the last second."""
    state, plant = state_of(values, 0), plant_of(parameters, 0)
    scan(state, plant, plant.control.scan_s, trip_demand, True)
    row = round(state.time_s / plant.control.scan_s) % len(recent)
    for field in range(len(values)):
        recent[row, field] = values[field]


@inlined
def control_loops(reactor: ReactorState, plant: Plant, step_s: float, tripped: bool) -> None:
    """A Bad temperature opens the coolant valve fully, as the reactor is unstable; a Bad flow holds the valve."""
    master, slave, feed = reactor.tic101, reactor.tic102, reactor.fic101
    sensors, limits = reactor.sensors, plant.control
    if reactor.outside.active > reactor.outside.linked:
        _shed(reactor)
    if tripped:
        reactor.outside.active = slave.forced = feed.forced = False
        master.mode = slave.mode = feed.mode = MAN
        slave.op, feed.op, reactor.starting = 100.0, 0.0, False
    temperature_rise = plant.startup.temperature_ramp_k_min if reactor.starting else UNLIMITED
    feed_rise = plant.startup.feed_ramp_l_min_per_min if reactor.starting else UNLIMITED

    jacket = sensors.tic102.reading
    master_is_blind = (sensors.tic101.failed != 0) & (master.mode != MAN) & (slave.mode == CAS)
    cooling_blind = master_is_blind | ((sensors.tic102.failed != 0) & (slave.mode != MAN))
    slave_is_open = (slave.mode == MAN) | cooling_blind | (slave.forced != 0)
    if slave_is_open:
        slave.sp = min(max(jacket, limits.tic102.sp_low), limits.tic102.sp_high)
    pid.prepare(master, limits.tic101, sensors.tic101.reading, temperature_rise, step_s)
    if reactor.starting:
        # Only the reaction heats. A setpoint that ran ahead would leave the jacket hot when it lights off.
        master.wsp = min(master.wsp, master.filtered_pv + plant.startup.temperature_lead_k)
    if (slave.mode != CAS) | slave_is_open:
        pid.track(master, slave.sp)
    elif master.mode == MAN:
        pid.track(master, master.op)
    else:
        pid.control(master, limits.tic101, REVERSE, jacket, step_s)

    if slave.mode == CAS:
        slave.sp = min(max(master.op, limits.tic102.sp_low), limits.tic102.sp_high)
    pid.prepare(slave, limits.tic102, jacket, UNLIMITED, step_s)
    if slave_is_open:
        # Both are read first: a choice between two addresses would stop rollouts from vectorising.
        held, fully_open = slave.op, limits.tic102.op_high
        pid.track(slave, max(held, 0.0 if slave.mode == MAN else fully_open))
    else:
        pid.control(slave, limits.tic102, DIRECT, slave.op, step_s)

    pid.prepare(feed, limits.fic101, sensors.fic101.reading, feed_rise, step_s)
    if (feed.mode == MAN) | (sensors.fic101.failed != 0):
        pid.track(feed, feed.op)
    else:
        pid.control(feed, limits.fic101, REVERSE, feed.op, step_s)
    if (master.wsp == master.sp) & (feed.wsp == feed.sp):
        reactor.starting = False
    if cooling_blind:
        # Full cooling lets unreacted feed build up, so the way back is the start-up ramp.
        reactor.starting = True


@inlined
def process_phase(state: State, plant: Plant, step_s: float, follow_runaway: bool) -> None:
    """A trip closes a shut-off of its own in the feed line, and opens the coolant valve past its positioner."""
    reactor, tripped = state.reactor, state.tripped != 0
    valve_gain = lag_gain(step_s, plant.valves.lag_s)
    feed_per_percent = 0.0 if tripped else plant.valves.feed_max_l_min / 100 * reactor.feed_valve.capacity
    coolant_per_percent = plant.valves.coolant_max_l_min / 100 * reactor.coolant_valve.capacity
    upset, design = reactor.disturbances, plant.reactor
    given = Conditions(
        feed_per_percent * stroke(reactor.feed_valve, reactor.fic101.op, False, valve_gain),
        coolant_per_percent * stroke(reactor.coolant_valve, reactor.tic102.op, tripped, valve_gain),
        design.feed_concentration_mol_l * factor(advance(upset.feed_concentration, step_s)),
        design.feed_temperature_k + _shift(advance(upset.feed_temperature, step_s)),
        plant.jacket.coolant_temperature_k + _shift(advance(upset.coolant_temperature, step_s)),
        design.pre_exponential_per_min * factor(advance(upset.catalyst_activity, step_s)),
        design.heat_transfer_j_min_k * factor(advance(upset.heat_transfer, step_s)),
    )
    vessel, sensors = reactor.vessel, reactor.sensors
    temperature, jacket = vessel.temperature, vessel.jacket_temperature
    integrate(vessel, given, plant, step_s / 60, follow_runaway)

    sensor_gain = lag_gain(step_s, plant.instruments.temperature_lag_s)
    sensors.tic101.sensed += sensor_gain * ((temperature + vessel.temperature) / 2 - sensors.tic101.sensed)
    sensors.tic102.sensed += sensor_gain * ((jacket + vessel.jacket_temperature) / 2 - sensors.tic102.sensed)
    sensors.ti103.sensed += sensor_gain * (given.coolant_temperature - sensors.ti103.sensed)
    sensors.fic101.sensed = feed_per_percent * reactor.feed_valve.position
    sensors.fi102.sensed = coolant_per_percent * reactor.coolant_valve.position
    sensors.ai101.sensed = vessel.reactant
    reactor.production = sensors.fic101.sensed * vessel.product
    reactor.margin = plant.trip.temperature_k - vessel.temperature


@inlined
def factor(percent: float) -> float:
    """Changes add up; the bounds keep any pile of them physical."""
    return min(max(1 + percent * 0.01, 0.0), 10.0)


@inlined
def _shift(kelvin: float) -> float:
    return min(max(kelvin, -150.0), 150.0)


@inlined
def reading_phase(state: State, plant: Plant, step_s: float) -> None:
    reactor, sensors, instruments = state.reactor, state.reactor.sensors, plant.instruments
    key = noise_key(state.seed, state.clock_ms)
    reactor.analyser_age_s += step_s
    sample_due = reactor.analyser_age_s > instruments.analyser_period_s - step_s / 2
    reactor.analyser_age_s = 0.0 if sample_due else reactor.analyser_age_s
    temperature_noise = state.noise_scale * instruments.temperature_noise_k
    flow_noise = state.noise_scale * instruments.flow_noise_l_min
    read(sensors.tic101, temperature_noise, standard_normal(key, 1), True, step_s)
    read(sensors.tic102, temperature_noise, standard_normal(key, 2), True, step_s)
    read(sensors.ti103, temperature_noise, standard_normal(key, 3), True, step_s)
    read(sensors.fic101, flow_noise, standard_normal(key, 4), True, step_s)
    read(sensors.fi102, flow_noise, standard_normal(key, 5), True, step_s)
    read(
        sensors.ai101, state.noise_scale * instruments.analyser_noise_mol_l, standard_normal(key, 6), sample_due, step_s
    )

    converted = max(plant.reactor.feed_concentration_mol_l - sensors.ai101.reading, 0.0)
    reactor.measured_production = max(sensors.fic101.reading, 0.0) * converted
    reactor.measured_production_bad = sensors.fic101.failed + sensors.ai101.failed > 0
    reactor.measured_margin = plant.trip.temperature_k - sensors.tic101.reading
