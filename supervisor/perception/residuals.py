"""How far the measurements are from the design plant's balances. A setpoint change leaves them in balance."""

import math

import numpy as np
from numpy.typing import NDArray
from twin.plc.scan import plant_of
from twin.plc.state import PLANT
from twin.process.instruments import lag_gain
from twin.process.reactor import Conditions, derivatives

from supervisor.perception.screening import SENSORS
from twin.compiled import Array, Layout, inlined, kernel
from twin.description.plant import Plant
from twin.measurements import Measurements

_BALANCE_FILTER_S = 10.0
_VALVE_FILTER_S = 1.0
SETTLING_S = 30


class Residuals:
    mass: float  # the analyser less the concentration that the mass balance gives, mol/L
    energy: float  # heating that the reactor's balance does not explain, K/min
    jacket: float  # the same for the jacket, K/min
    coolant_valve: float  # flow less what the command should give, L/min
    coolant_scatter: float  # the size of that difference, whatever its sign, L/min
    feed_valve: float
    supply: float  # coolant supply temperature less its design value, K


class Signals:
    tic101: float
    tic102: float
    ti103: float
    fic101: float
    fi102: float
    ai101: float
    feed_command: float
    coolant_command: float


class Memory:
    residuals: Residuals
    last: Signals
    reactant: float
    feed_position: float
    coolant_position: float
    # The flows, delayed like the temperatures, so that both sides of a balance speak of the same moment.
    lagged_feed: float
    lagged_coolant: float


RESIDUALS = Layout(Residuals)
_MEMORY = Layout(Memory)
_SIGNALS = Layout(Signals)
_memory_of, _signals_of = _MEMORY.compiled_view(), _SIGNALS.compiled_view()
_LAST = _MEMORY.index["last.tic101"]


@inlined
def _scan(memory: Memory, now: Signals, plant: Plant) -> None:
    step_s, residuals, design = plant.scan_s, memory.residuals, plant.reactor
    sensor_gain, valve_gain = (
        lag_gain(step_s, plant.instruments.temperature_lag_s),
        lag_gain(step_s, plant.valves.lag_s),
    )
    slow, fast = lag_gain(step_s, _BALANCE_FILTER_S), lag_gain(step_s, _VALVE_FILTER_S)
    memory.lagged_feed += sensor_gain * (now.fic101 - memory.lagged_feed)
    memory.lagged_coolant += sensor_gain * (now.fi102 - memory.lagged_coolant)
    given = Conditions(
        memory.lagged_feed,
        memory.lagged_coolant,
        design.feed_concentration_mol_l,
        design.feed_temperature_k,
        now.ti103,
        design.pre_exponential_per_min,
        design.heat_transfer_j_min_k,
    )
    dCA, dT, dTj = derivatives(memory.reactant, max(now.tic101, 100.0), now.tic102, given, plant)
    memory.reactant = min(max(memory.reactant + dCA * step_s / 60, 0.0), design.feed_concentration_mol_l)
    if now.ai101 != memory.last.ai101:
        residuals.mass = now.ai101 - memory.reactant
    residuals.energy += slow * ((now.tic101 - memory.last.tic101) * 60 / step_s - dT - residuals.energy)
    residuals.jacket += slow * ((now.tic102 - memory.last.tic102) * 60 / step_s - dTj - residuals.jacket)

    memory.feed_position += valve_gain * (now.feed_command - memory.feed_position)
    memory.coolant_position += valve_gain * (now.coolant_command - memory.coolant_position)
    feed_error = now.fic101 - memory.feed_position / 100 * plant.valves.feed_max_l_min
    coolant_error = now.fi102 - memory.coolant_position / 100 * plant.valves.coolant_max_l_min
    residuals.feed_valve += fast * (feed_error - residuals.feed_valve)
    residuals.coolant_valve += fast * (coolant_error - residuals.coolant_valve)
    residuals.coolant_scatter += slow * (abs(coolant_error) - residuals.coolant_scatter)
    residuals.supply += fast * (now.ti103 - plant.jacket.coolant_temperature_k - residuals.supply)


@kernel
def _update(values: Array, parameters: Array, scans: Array, columns: NDArray[np.int64]) -> None:
    """A Bad reading stands at its last good value."""
    signals = values[_LAST : _LAST + len(columns)].copy()
    for scan in scans:
        for signal, column in enumerate(columns):
            if not math.isnan(scan[column]):
                signals[signal] = scan[column]
        _scan(_memory_of(values, 0), _signals_of(signals, 0), plant_of(parameters, 0))
        for signal in range(len(columns)):
            values[_LAST + signal] = signals[signal]


class Balances:
    def __init__(self, plant: Plant, first: Measurements) -> None:
        tags = (*(f"{sensor}.PV" for sensor in SENSORS), "FIC101.OP", "TIC102.OP")
        self._columns = np.array([first.columns[tag] for tag in tags], dtype=np.int64)
        self._parameters = PLANT.pack(plant)
        self._values = _MEMORY.zeros()
        self._values[_LAST : _LAST + len(tags)] = np.nan_to_num(first.scans[0, self._columns])
        memory = _MEMORY.view(self._values)
        memory.reactant, memory.lagged_feed, memory.lagged_coolant = (
            memory.last.ai101,
            memory.last.fic101,
            memory.last.fi102,
        )
        memory.feed_position, memory.coolant_position = memory.last.feed_command, memory.last.coolant_command

    def update(self, measurements: Measurements) -> Array:
        """The residuals after this second, in the order of RESIDUALS.names."""
        _update(self._values, self._parameters, measurements.scans, self._columns)
        return self._values[: len(RESIDUALS.names)].copy()
