"""Everything that a plant remembers between two scans."""

from twin.compiled import Array, Layout
from twin.config.plant import LoopSettings, Plant
from twin.errors import UserError
from twin.plc.pid import AUTO, CAS, Loop
from twin.process.instruments import Ramp, Sensor, Valve
from twin.process.reactor import Vessel, design_conditions
from twin.process.steady import OperatingPoint, at_temperature


class Sensors:
    tic101: Sensor
    tic102: Sensor
    fic101: Sensor
    fi102: Sensor
    ti103: Sensor
    ai101: Sensor


class Disturbances:
    """Departures from the design values: the first three in %, the others in K."""

    heat_transfer: Ramp
    catalyst_activity: Ramp
    feed_concentration: Ramp
    feed_temperature: Ramp
    coolant_temperature: Ramp


class Outside:
    """An outside controller's hold on the valves. No tag shows `linked`, so a copy made from tags sheds at once."""

    enabled: bool
    active: bool
    linked: bool


class ReactorState:
    vessel: Vessel
    disturbances: Disturbances
    feed_valve: Valve
    coolant_valve: Valve
    sensors: Sensors
    analyser_age_s: float
    tic101: Loop
    tic102: Loop
    fic101: Loop
    outside: Outside
    starting: bool
    production: float
    margin: float
    measured_production: float
    measured_production_bad: bool
    measured_margin: float


class State:
    clock_ms: float  # whole, so that plant time never gathers rounding error
    time_s: float
    seed: float
    noise_scale: float
    tripped: bool
    first_out: float
    trip_time_s: float
    supervisor_mode: float
    overrides: float
    reactor: ReactorState


STATE = Layout(State)
PLANT = Layout(Plant)


def design_point(plant: Plant) -> OperatingPoint:
    """The steady state at the design setpoints, if the coolant can hold it."""
    design, master = plant.design_point, plant.control.tic101
    point = at_temperature(plant, design.temperature_k, design_conditions(plant, design.feed_l_min, 0.0))
    where = f"plant.design_point: holding {design.temperature_k:g} K at {design.feed_l_min:g} L/min"
    if not 0 <= point.coolant_flow <= plant.valves.coolant_max_l_min:
        raise UserError(
            f"{where} needs a jacket at {point.jacket_temperature:.1f} K, which up to "
            f"{plant.valves.coolant_max_l_min:g} L/min of coolant at {plant.jacket.coolant_temperature_k:g} K "
            "cannot give."
        )
    if not master.op_low <= point.jacket_temperature <= master.op_high:
        raise UserError(
            f"{where} needs a jacket at {point.jacket_temperature:.1f} K. Allowed: plant.control.tic101.op_low "
            f"to op_high, {master.op_low:g} to {master.op_high:g}."
        )
    return point


def design_state(plant: Plant) -> Array:
    """A healthy plant at rest at its design point, with every loop closed."""
    values = STATE.zeros()
    state, point, feed = STATE.view(values), design_point(plant), plant.design_point.feed_l_min
    state.noise_scale = 1.0
    reactor, vessel = state.reactor, state.reactor.vessel
    reactor.outside.enabled = True
    vessel.reactant, vessel.product = point.reactant, plant.reactor.feed_concentration_mol_l - point.reactant
    vessel.temperature = vessel.peak = point.temperature
    vessel.jacket_temperature = point.jacket_temperature
    reactor.production = reactor.measured_production = feed * vessel.product
    reactor.margin = reactor.measured_margin = plant.trip.temperature_k - point.temperature

    feed_opening = 100 * feed / plant.valves.feed_max_l_min
    coolant_opening = 100 * point.coolant_flow / plant.valves.coolant_max_l_min
    for valve, opening in ((reactor.feed_valve, feed_opening), (reactor.coolant_valve, coolant_opening)):
        valve.demand, valve.position, valve.capacity = opening, opening, 1.0
    readings = {
        "tic101": point.temperature,
        "tic102": point.jacket_temperature,
        "fic101": feed,
        "fi102": point.coolant_flow,
        "ti103": plant.jacket.coolant_temperature_k,
        "ai101": point.reactant,
    }
    for name, reading in readings.items():
        sensor = getattr(reactor.sensors, name)
        sensor.sensed = sensor.reading = reading
    settle(reactor.tic101, plant.control.tic101, AUTO, point.temperature, point.jacket_temperature)
    settle(reactor.tic102, plant.control.tic102, CAS, point.jacket_temperature, coolant_opening)
    settle(reactor.fic101, plant.control.fic101, AUTO, feed, feed_opening)
    return values


def settle(loop: Loop, tuning: LoopSettings, mode: float, pv: float, op: float) -> None:
    loop.mode = mode
    loop.sp = loop.target = loop.wsp = loop.filtered_pv = pv
    loop.op = loop.reset = op
    loop.kc, loop.ti, loop.td, loop.tf = tuning.gain, tuning.reset_min, tuning.derivative_min, tuning.filter_s
