"""How far the measurements are from the described plant's balances. A setpoint change leaves them in balance.

A state that an instrument reads all the time is taken from it, and its balance is a residual. The other states are
integrated, and compared with whatever measures them. Flows come from their meters, and are compared with the commands.
"""

import math
from functools import lru_cache

import numpy as np

from supervisor.perception.followed import followed, slope
from supervisor.perception.signals.mirror import Mirror
from twin.compiled import Array, call, kernel
from twin.compiler.native import Function
from twin.description.expressions import Expr, Substitution, clamp, evaluate, field, fields_in, least, most, where
from twin.description.flowsheet import Instrument, Valve, in_a_sentence
from twin.description.plant import Plant
from twin.library.blocks.registers import Registers, lag_gain
from twin.library.blocks.valve import characteristic
from twin.measurements import Measurements

_BALANCE_FILTER_S = 10.0
_VALVE_FILTER_S = 1.0


class _Equations:
    """One scan of the residuals. `first` has what the memory holds at the first scan."""

    def __init__(self, plant: Plant) -> None:
        self._plant, self._part, part = plant, followed(plant), followed(plant)
        self.words: dict[str, str] = {}
        self.scan, self.first = Registers(), dict[str, Expr]()
        self._given: dict[str, Expr] = {}
        others = [each for place, each in enumerate(part.instruments) if place not in part.meters.values()]
        direct = {each.name: name for each in others if (name := self._read_directly(each))}
        # Flows are delayed like the temperatures, so that both sides of a balance speak of the same moment.
        lag_s = min((each.lag_s.constant for each in others if each.name in direct and each.lag_s.constant), default=0)
        for valve in part.valves:
            self._valve(valve, lag_s)
        given = Substitution(self._given)
        for state in (state for state in part.states if state.field not in self._given):
            rate, nudge = given(state.rate), 1e-6 * state.typical
            # Implicit in the state itself, so that a fast one stays stable.
            damping = least(Substitution({state.field: field(state.field) + nudge})(rate) - rate, 0) / nudge
            moved = field(state.field) + rate * plant.scan_s / (1 - damping * plant.scan_s)
            self.scan[state.field] = clamp(moved, 0 if state.non_negative else -1e30, 100 * state.typical)
        for each in others:
            self._instrument(each, direct.get(each.name), given)

    def _read_directly(self, instrument: Instrument) -> str | None:
        """The field that this reading stands for, if it is in proportion to one, and sampled all the time."""
        names, design, true = fields_in(instrument.measures), self._plant.design, instrument.true_value
        if len(names) != 1 or names[0] in self._given or names[0].startswith("valve."):
            return None
        gains = [
            slope(true, design, names[0], nudge) for nudge in (-0.01, -10 if names[0].startswith("change.") else 0.1)
        ]
        if not (gains[0] and math.isclose(*gains, rel_tol=1e-6)):
            return None
        value = design[names[0]] + (field(instrument.tag) - evaluate(true, design)) / gains[0]
        if instrument.period_s:
            self.first |= {names[0]: value} if names[0].startswith("state.") else {}
            return None
        self._given[names[0]] = value
        return names[0]

    def _filter(self, name: str, words: str, value: Expr, lag_s: float) -> None:
        self.words[name] = words
        self.scan[f"residual.{name}"] += lag_gain(self._plant.scan_s, lag_s) * (value - field(f"residual.{name}"))

    def _valve(self, valve: Valve, lag_s: float) -> None:
        scan, scan_s, position, command = (
            self.scan,
            self._plant.scan_s,
            f"{valve.field}.position",
            field(f"{valve.field}.command"),
        )
        scan[position] += lag_gain(scan_s, valve.lag_s) * (command - field(position))
        opening = characteristic(valve, scan[position]) * (~field("tripped") if valve.on_trip == "close" else 1)
        self.first[position] = command
        if valve.name in self._part.meters:
            meter = self._part.instruments[self._part.meters[valve.name]]
            full = evaluate(meter.true_value, self._plant.design | {f"{valve.field}.opening": 1})
            error = field(meter.tag) - Substitution(self._given | {f"{valve.field}.opening": opening})(meter.true_value)
            subject = in_a_sentence(meter.description)
            self._filter(valve.name, f"{subject} against its command", error, _VALVE_FILTER_S)
            if valve.on_trip == "open":
                words = f"scatter of {subject} about its command"
                self._filter(f"{valve.name.removesuffix('_valve')}_scatter", words, abs(error), _BALANCE_FILTER_S)
            opening = field(meter.tag) / full
        scan[f"{valve.field}.lagged"] += lag_gain(scan_s, lag_s) * (opening - field(f"{valve.field}.lagged"))
        self.first[f"{valve.field}.lagged"] = Substitution({position: command})(opening)
        self._given[f"{valve.field}.opening"] = scan[f"{valve.field}.lagged"]

    def _instrument(self, instrument: Instrument, direct: str | None, given: Substitution) -> None:
        reading, last, sheet = field(instrument.tag), field(f"last.{instrument.name}"), self._plant.flowsheet
        self.scan[last.name] = self.first[last.name] = reading
        subject, scan_s = in_a_sentence(instrument.description), self._plant.scan_s

        def named(usual: str) -> str:
            return usual if usual and usual not in self.words else instrument.name

        if state := next((state for state in self._part.states if state.field == direct), None):
            gain = slope(instrument.true_value, self._plant.design, state.field, 0.1)
            usual = "energy" if state.field == sheet.temperature.name else "jacket" * state.name.endswith(".Tj")
            words = {"energy": "reactor heat balance", "jacket": "jacket heat balance"}.get(
                usual, f"balance of {subject}"
            )
            unexplained = ((reading - last) / scan_s - gain * given(state.rate)) * 60
            self._filter(named(usual), words, unexplained, _BALANCE_FILTER_S * max(self._part.pace, 1) ** 0.5)
        elif direct:
            is_supply = any(
                x is instrument.measures and name.endswith(".supply") for name, (x, _) in sheet.variables.items()
            )
            self._filter(
                named("supply" * is_supply), subject, reading - self._plant.design[instrument.tag], _VALVE_FILTER_S
            )
        elif instrument.period_s:
            error, name = reading - self.scan.now()(given(instrument.true_value)), named("mass")
            self.words[name] = "mass balance" if name == "mass" else subject
            self.scan[f"residual.{name}"] = where(reading.equals(last), field(f"residual.{name}"), error)
        else:
            self._filter(instrument.name, subject, reading - given(instrument.true_value), _BALANCE_FILTER_S)


@lru_cache(maxsize=32)
def _compiled(plant: Plant) -> tuple[dict[str, str], Array, Function, Function]:
    """The words, the memory, its first values and its scan. The memory begins with the inputs and the residuals."""
    equations, part = _Equations(plant), followed(plant)
    inputs = [*(each.tag for each in part.instruments), *(f"{valve.field}.command" for valve in part.valves), "tripped"]
    residuals = [f"residual.{name}" for name in equations.words]
    updates = {name: most(value, -1e30) for name, value in equations.scan.updates.items()}
    fields = tuple(
        dict.fromkeys([*inputs, *residuals, *updates, *fields_in(*updates.values(), *equations.first.values())])
    )
    memory = np.array([plant.design.get(name, 0.0) for name in fields])
    return equations.words, memory, Function(fields, equations.first), Function(fields, updates)


def residual_words(plant: Plant) -> dict[str, str]:
    """Each residual's name, in their order, and what it is."""
    return _compiled(plant)[0]


@kernel
def _update(scan: int, memory: Array, inputs: Array) -> None:
    """A Bad reading stands at its last good value."""
    for row in inputs:
        for place in range(len(row)):
            if not math.isnan(row[place]):
                memory[place] = row[place]
        call(scan, memory, memory)


class Balances:
    def __init__(self, plant: Plant, first: Measurements) -> None:
        self._plant, self._mirror, columns = plant, Mirror(plant, first.columns), first.columns
        tags = [*(each.tag for each in followed(plant).instruments), "SIS.Tripped"]
        self._columns = np.array([columns.get(tag, 0) for tag in tags], dtype=np.int64)
        self._absent = np.array([0.0 if tag in columns else math.nan for tag in tags])
        _, memory, start, _ = _compiled(plant)
        inputs, memory = self._inputs(first.scans[:1])[0], memory.copy()
        memory[: len(inputs)] = np.where(np.isnan(inputs), memory[: len(inputs)], inputs)
        self._memory, self._first = start(memory).copy(), len(inputs)

    def _inputs(self, scans: Array) -> Array:
        tags = scans.take(self._columns, axis=1) + self._absent
        return np.hstack((tags[:, :-1], self._mirror.update(scans), tags[:, -1:]))

    def update(self, scans: Array) -> Array:
        """The residuals after these scans, in the order of `residual_words`."""
        words, _, _, scan = _compiled(self._plant)
        _update(scan.address, self._memory, self._inputs(scans))
        return self._memory[self._first : self._first + len(words)].copy()
