"""What the train remembers between two scans: the reactor's state, unchanged and first, then the other units'."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from twin.compiled import Array, Layout
from twin.config.plant import Plant, Train
from twin.errors import UserError
from twin.plc.pid import AUTO, Loop
from twin.plc.state import STATE, State, design_state, settle
from twin.process.instruments import Ramp, Sensor, Valve
from twin.train import steady
from twin.train.column import STAGES, Trays
from twin.train.preheater import Exchanger
from twin.train.steady import Feed, Separation

J_MIN_PER_KW = 60_000


class PreheaterSensors:
    fi201: Sensor
    tic201: Sensor
    ti202: Sensor


class PreheaterState:
    exchanger: Exchanger
    heat_transfer: Ramp  # % from design
    bypass_valve: Valve
    sensors: PreheaterSensors
    tic201: Loop
    recovered_kw: float
    measured_recovered_kw: float
    measured_recovered_bad: bool


class ColumnSensors:
    aic301: Sensor
    aic302: Sensor
    lic301: Sensor
    lic302: Sensor
    fi301: Sensor
    fi302: Sensor
    fi303: Sensor
    fi304: Sensor


class PerStage:
    __annotations__ = {f"stage{number}": float for number in range(1, STAGES + 1)}


class Performance:
    heat_kw: float  # bought: the reboiler's and the trim heater's
    on_spec: float  # B in distillate that meets the specification, mol/min


class ColumnState:
    fraction: PerStage  # of B
    holdup: PerStage  # mol
    trays: Trays
    volatility: Ramp  # % of its excess over 1
    reflux_valve: Valve
    steam_valve: Valve
    distillate_valve: Valve
    bottoms_valve: Valve
    sensors: ColumnSensors
    analyser_age_s: float
    aic301: Loop
    aic302: Loop
    lic301: Loop
    lic302: Loop
    load: float  # the feed that the boil-up is ratioed to, mol/min
    feed_fraction: float  # of B, as the PLC reckons it
    drum_overflow: float  # mol/min
    sump_overflow: float
    actual: Performance
    measured: Performance
    measured_heat_bad: bool
    measured_on_spec_bad: bool
    specific_heat: float  # measured, kJ per mol of on-spec B
    specific_heat_bad: bool
    heat_bought_mj: float
    on_spec_mol: float


class TrainState(State):
    preheater: PreheaterState
    column: ColumnState


# A layout takes only a class's own fields. With the reactor's first, its kernels can work on a train as it is.
TrainState.__annotations__ = State.__annotations__ | TrainState.__annotations__
TRAIN_STATE = Layout(TrainState)
TRAIN = Layout(Train)
FRACTIONS, HOLDUPS = (TRAIN_STATE.index[f"column.{field}.stage1"] for field in ("fraction", "holdup"))


def outflow(plant: Plant, reactor_state: Array) -> Feed:
    reactor = STATE.view(reactor_state).reactor
    total = max(reactor.vessel.reactant + reactor.vessel.product, 1e-12)
    flow = plant.valves.feed_max_l_min / 100 * reactor.feed_valve.capacity * reactor.feed_valve.position
    return Feed(flow * total, reactor.vessel.product / total, reactor.vessel.temperature)


def train_design_state(plant: Plant) -> Array:
    """A healthy train at rest at its design point, with every loop closed."""
    return _design_state(plant).copy()


@lru_cache(maxsize=8)
def _design_state(plant: Plant) -> Array:
    assert plant.train is not None
    train, reactor = plant.train, design_state(plant)
    feed, design = outflow(plant, reactor), train.column
    purity, bottoms = design.design_purity_percent / 100, design.design_bottoms_percent / 100
    column = steady.separate(feed, purity, bottoms, train.mixture.relative_volatility)
    where = f"plant.train.column: splitting {feed.flow:.4g} mol/min with {feed.fraction:.1%} of B as designed"
    if column is None:
        raise UserError(f"{where} is beyond {STAGES} stages. Ask for less purity, or raise the relative volatility.")
    needs = (
        ("reflux_max_mol_min", column.reflux, design.reflux_max_mol_min),
        ("boilup_max_mol_min", column.boilup, design.boilup_max_mol_min),
        ("draw_max_mol_min", max(column.distillate, column.bottoms), design.draw_max_mol_min),
        ("aic302.op_high", column.boilup / feed.flow, design.aic302.op_high),
        ("holdup_mol", 1.5 * design.liquid_lag_min * (column.reflux + feed.flow), design.holdup_mol),
    )
    for key, needed, given in needs:
        if needed > given:
            raise UserError(f"{where} needs {key} of at least {needed:.4g}, not {given:g}.")
    return at_rest(train, reactor, feed, column, train.preheater.design_outlet_k)


def around(plant: Plant, reactor: Array, measured: Callable[[str], float]) -> Array:
    """A train that is steady at the measured compositions. With no such state, as at total reflux, the design's."""
    assert plant.train is not None

    def shown(loop: str) -> float:
        return measured(f"{loop}.SP") if math.isnan(measured(f"{loop}.PV")) else measured(f"{loop}.PV")

    train, feed, values = plant.train, outflow(plant, reactor), train_design_state(plant)
    column = steady.separate(feed, shown("AIC301") / 100, shown("AIC302") / 100, train.mixture.relative_volatility)
    turned_down = 100 * feed.flow < train.column.least_load_percent * TRAIN_STATE.view(values).column.load
    if column is None or turned_down or column.boilup > train.column.boilup_max_mol_min:
        values[: len(reactor)] = reactor
        return values
    return at_rest(train, reactor, feed, column, shown("TIC201"))


def at_rest(train: Train, reactor: Array, feed: Feed, column: Separation, outlet_k: float) -> Array:
    """The state `reactor`, followed by healthy units that are steady on `feed`."""
    values = np.concatenate((reactor, np.zeros(len(TRAIN_STATE.names) - len(reactor))))
    state = TRAIN_STATE.view(values)
    values[FRACTIONS : FRACTIONS + STAGES] = column.profile
    values[HOLDUPS : HOLDUPS + STAGES] = train.column.holdup_mol
    _rest_preheater(state.preheater, train, feed, column, outlet_k)
    _rest_column(state.column, train, feed, column, state.preheater.exchanger.feed_temperature)
    return values


def _rest_preheater(unit: PreheaterState, train: Train, feed: Feed, column: Separation, wanted_k: float) -> None:
    design, cp = train.preheater, train.mixture.heat_capacity_j_mol_k
    bypass = steady.bypass_for(train, feed, column, wanted_k, design.heat_transfer_j_min_k)
    outlet_k = steady.preheated(train, feed, column, bypass, design.heat_transfer_j_min_k)
    duty, hot_k = cp * feed.flow * (outlet_k - feed.temperature), train.mixture.boiling_point(column.profile[0])
    unit.exchanger.feed_temperature, unit.exchanger.duty = outlet_k, duty
    unit.exchanger.bottoms_temperature = hot_k - duty / (cp * column.bottoms * max(1 - bypass, 1e-9))
    unit.recovered_kw = unit.measured_recovered_kw = duty / J_MIN_PER_KW
    _open(unit.bypass_valve, 100 * bypass)
    _show(unit.sensors, fi201=feed.flow, tic201=outlet_k, ti202=hot_k - duty / (cp * column.bottoms))
    settle(unit.tic201, design.tic201, AUTO, outlet_k, 100 * bypass)
    unit.tic201.sp = unit.tic201.target = unit.tic201.wsp = wanted_k


def _rest_column(unit: ColumnState, train: Train, feed: Feed, column: Separation, outlet_k: float) -> None:
    design = train.column
    unit.trays.weir_above_feed = design.holdup_mol - design.liquid_lag_min * column.reflux
    unit.trays.weir_below_feed = design.holdup_mol - design.liquid_lag_min * (column.reflux + feed.flow)
    _open(unit.reflux_valve, 100 * column.reflux / design.reflux_max_mol_min)
    _open(unit.steam_valve, 100 * column.boilup / design.boilup_max_mol_min)
    _open(unit.distillate_valve, 100 * column.distillate / design.draw_max_mol_min)
    _open(unit.bottoms_valve, 100 * column.bottoms / design.draw_max_mol_min)
    purity, bottoms = round(100 * column.profile[-1], 10), round(100 * column.profile[0], 10)
    _show(unit.sensors, aic301=purity, aic302=bottoms, lic301=50, lic302=50)
    _show(unit.sensors, fi301=column.reflux, fi302=column.boilup, fi303=column.distillate, fi304=column.bottoms)
    unit.load, unit.feed_fraction = feed.flow, feed.fraction
    settle(unit.aic301, design.aic301, AUTO, purity, 100 * column.distillate / (feed.flow * feed.fraction))
    settle(unit.aic302, design.aic302, AUTO, bottoms, column.boilup / feed.flow)
    settle(unit.lic301, design.lic301, AUTO, 50, unit.reflux_valve.position)
    settle(unit.lic302, design.lic302, AUTO, 50, unit.bottoms_valve.position)
    heat, product = steady.bought_heat(train, feed, column.boilup, outlet_k), column.distillate * column.profile[-1]
    for performance in (unit.actual, unit.measured):
        performance.heat_kw = heat / J_MIN_PER_KW
        performance.on_spec = product if purity >= design.specification_percent else 0.0
    unit.specific_heat, unit.specific_heat_bad = heat / 1000 / product, not unit.measured.on_spec


def _open(valve: Valve, percent: float) -> None:
    valve.demand, valve.position, valve.capacity = percent, percent, 1.0


def _show(sensors: object, **readings: float) -> None:
    for name, reading in readings.items():
        sensor = getattr(sensors, name)
        sensor.sensed = sensor.reading = reading
