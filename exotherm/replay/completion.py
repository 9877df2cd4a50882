"""Fills in the tags that a log or a real plant lacks, since the supervisor expects all those of our own PLC."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from twin.compiled import Array
from twin.compiler.native import Function
from twin.description.expressions import fields_in
from twin.description.flowsheet import Loop
from twin.description.plant import Plant
from twin.library.blocks.registers import Registers
from twin.library.blocks.scan import calculate
from twin.measurements import Measurements, measured_columns
from twin.simulation.simulation import Columns
from twin.tags.alarms import Alarm
from twin.tags.declarations import Mode

# These tags describe our own twin and supervisor, so they are never taken from a log or a real plant.
OURS = ("Sim.", "Supervisor.")
_SETPOINTS = ("SP", "WSP", "TARGET")
_RAMP_PAUSE_S = 30.0  # changes of a setpoint that follow each other sooner are one action
_SETTLING_S = 20.0
_SAME_SETPOINT = 0.005  # of its range


@lru_cache(maxsize=64)
def _calculations(plant: Plant, given: tuple[str, ...], step_s: float) -> Function:
    registers = Registers()
    for each in plant.flowsheet.calculations.values():
        if not each.name.startswith("Truth.") and each.name not in given:
            calculate(registers, each, step_s)
    return Function(plant.fields, registers.updates)


class Completion:
    """Each measured tag is `given`, follows from those, is `assumed`, or is `lacking`.

    A loop with no mode is assumed to be closed, and one with no setpoint to be set where its measurement stays. Tuning
    and flags are assumed as in the plant file. `values` is a plant state in which only the tags' fields are current.
    """

    def __init__(self, plant: Plant, given: Sequence[str]) -> None:
        self._plant, self.given, table = plant, tuple(given), plant.table
        self.values = np.array(next(iter(plant.starts.values())))
        self._places = np.array([table.place(name) for name in given], dtype=int)
        self._flagged = [row for row, name in enumerate(given) if table.tags[name].bad_field]
        self._flags = [table.places[table.tags[given[row]].bad_field or ""] for row in self._flagged]
        self._outputs = [name for name in given if name.endswith(".OP")]
        self.copies: dict[str, str] = {}
        self._held: dict[str, float] = {}  # each loop whose setpoint is assumed, and its smoothed measurement
        self._slaves: list[Loop] = []
        for loop in plant.flowsheet.loops.values():
            if not loop.is_hand_station:
                self._complete_loop(loop)
        self._copied = np.array([[*map(table.place, pair)] for pair in self.copies.items()], dtype=int).reshape(-1, 2)
        self.lacking, calculated = self._sort_out()
        known = {*given, *calculated, *self.lacking, *(to for to, of in self.copies.items() if of in given)}
        self.assumed = [tag.name for tag in table.measured if tag.name not in known and not tag.name.startswith(OURS)]
        self.columns = measured_columns(table, self.lacking)
        self._pick = Columns(table, (table.tags[name] for name in self.columns))
        self._settings = [table.place(name) for name in given if self._is_setting(name)]
        self._remembers = any(each.filter_s or each.rate_limit for each in plant.flowsheet.calculations.values())
        self._time, self._overrides = table.place("Sim.Time"), table.place("Supervisor.Overrides")
        self._last_s, self._acted_s = -math.inf, np.full(len(self._settings), -math.inf)

    def _complete_loop(self, loop: Loop) -> None:
        own = [f"{loop.name}.{item}" for item in _SETPOINTS]
        source = next((name for name in (*own, f"{loop.master}.OP") if name in self.given), None)
        if source is None and not loop.master:
            source = own[0]
            if f"{loop.name}.PV" in self.given:
                self._held[loop.name] = math.nan
        if source:
            self.copies |= {name: source for name in own if name not in self.given and name != source}
        if source and loop.master and f"{loop.master}.OP" not in self.given:
            self.copies[f"{loop.master}.OP"] = source
        if not source:
            self._slaves.append(loop)

    def _sort_out(self) -> tuple[list[str], list[str]]:
        """The tags that are lacking, and those that are calculated from what is there."""
        table, sheet = self._plant.table, self._plant.flowsheet
        others = [tag for tag in table.measured if tag.name not in self.given and tag.name not in self.copies]
        signals = [tag for tag in others if tag.name not in sheet.calculations]
        unknown = {f"{loop.name}.{item}" for loop in self._slaves for item in _SETPOINTS}
        lacking = [tag.name for tag in signals if tag.bad_field or tag.name.endswith(".OP") or tag.name in unknown]
        absent, calculated = {table.tags[name].field for name in lacking}, []
        for each in sheet.calculations.values():
            if each.name not in self.given and not each.name.startswith("Truth."):
                if absent.intersection(fields_in(each.value)):
                    absent.add(each.field)
                    lacking += [each.name] * (each.name in table.tags)
                else:
                    calculated.append(each.name)
        return lacking, calculated

    def _is_setting(self, name: str) -> bool:
        """Whether only a person would change it."""
        module, _, item = name.partition(".")
        loop = self._plant.flowsheet.loops.get(module)
        return loop is not None and (item == "MODE" or (item in ("SP", "TARGET") and not loop.master))

    def can_raise(self, alarm: Alarm) -> bool:
        """An alarm is raised only on tags that were really read or calculated, never on assumed ones."""
        return not {alarm.tag, alarm.reference} & {*self.lacking, *self.assumed}

    def row(self, time_s: float, readings: Array) -> Array:
        """`readings` has each given tag, with NaN for Bad. A setting that is Bad keeps its last value."""
        values, bad, step_s = self.values, np.isnan(readings), time_s - self._last_s
        before, self._last_s = values[self._settings], time_s
        values[self._places] = np.where(bad, values[self._places], readings)
        values[self._flags], values[self._time] = bad[self._flagged], time_s
        if step_s < math.inf and (changed := before != values[self._settings]).any():
            values[self._overrides] += (time_s - self._acted_s[changed] > _RAMP_PAUSE_S).any()
            self._acted_s[changed] = time_s
        for name in self._held:
            self._assume_setpoint(self._plant.flowsheet.loops[name], step_s)
        values[self._copied[:, 0]] = values[self._copied[:, 1]]
        # Filters are compiled for their step, so uneven steps are rounded to a few.
        step_s = float(f"{min(step_s, 1e6):.1g}") if self._remembers else 1.0
        values[:] = _calculations(self._plant, self.given, step_s)(values)
        row = self._pick(values)
        for name in self._outputs if bad.any() else ():
            row[self.columns[name]] = readings[self.given.index(name)]
        return row

    def _assume_setpoint(self, loop: Loop, step_s: float) -> None:
        """The assumed setpoint moves in rare steps, as a real one does, since each change causes replanning."""
        values, index, sensor = self.values, self._plant.index, self._plant.flowsheet.instruments[loop.name]
        if values[index[f"{sensor.field}.failed"]]:
            return
        reading, smoothed = values[index[f"{sensor.field}.reading"]], self._held[loop.name]
        setpoint, is_first = index[f"{loop.field}.sp"], math.isnan(smoothed)
        band = _SAME_SETPOINT * (loop.sp_high - loop.sp_low) + 3 * sensor.noise.constant
        if is_first or values[index[f"{loop.field}.mode"]] == Mode.MAN:
            smoothed = reading
        self._held[loop.name] = smoothed = smoothed + min(step_s / _SETTLING_S, 1) * (reading - smoothed)
        if abs(smoothed - values[setpoint]) > band:
            values[setpoint] = min(max(float(f"{smoothed:.4g}"), loop.sp_low), loop.sp_high)

    def measurements(self, rows: Sequence[Array]) -> Measurements:
        return Measurements(self.columns, np.array(rows), self.lacking)

    def account(self) -> list[str]:
        """What had to be assumed, and what is missing, in sentences."""
        loops = self._plant.flowsheet.loops
        modes = [name for name in loops if f"{name}.MODE" in self.assumed]
        unset = [name for name in loops if f"{name}.SP" in self.assumed and name not in self._held]
        missing = [name for name in self.lacking if name.endswith((".PV", ".OP"))]
        said = (
            (missing, "Missing, so the supervisor works without them: {}."),
            ([*self._held], "No setpoint, so it is assumed to be where the measurement stays: {}."),
            (unset, "No setpoint and no measurement, so the plant file's setpoint is assumed: {}."),
            (modes, "No mode, so the loop is assumed to be closed: {}."),
        )
        return [sentence.format(", ".join(names)) for names, sentence in said if names]
