"""Reads a plant file's valves and loops, and works out how they are wired to each other."""

import re
from dataclasses import replace
from functools import partial

from twin.compiler.defaults import Defaults, rounded
from twin.compiler.sections.calculations import in_si
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.expressions import clamp, field, number
from twin.description.flowsheet import Instrument, Loop, Valve, in_a_sentence
from twin.description.quantities import measure
from twin.errors import suggest

_RANGEABILITY = {"": 1.0, "linear": 1.0, "equal_percentage": 50.0, "quick_opening": 0.05}
_VALVE_LAG_S = 1.0


class Wiring:
    """`plc` is the scope of the PLC's calculations, to which this adds the loops' tags."""

    def __init__(
        self,
        file: Entry,
        instruments: dict[str, Instrument],
        areas: dict[str, str],
        constants: Scope,
        plc: Scope,
        trips: Trips,
        defaults: Defaults,
    ) -> None:
        self._file, self._instruments, self._areas, self._constants = file, instruments, areas, constants
        self._plc, self._trips, self._defaults = plc, trips, defaults
        self._driven: dict[str, str] = {}  # each valve's loop, and each slave's master
        self._moves: dict[str, str] = {}
        valves, loops = [valve.key for valve in file["valves"]], [loop.key for loop in file["loops"]]
        for loop in file["loops"]:
            if loop.key not in instruments:
                advice = suggest(loop.key, instruments) if instruments else "Add it under `instruments`."
                raise loop.error(f"a loop has the name of its instrument, and there is none of this name. {advice}")
            if loop["moves"]:
                word = re.sub(r"(?i)\.(sp|op)$", "", loop["moves"].text)
                self._moves[loop.key] = moved = loop["moves"].choice([*valves, *loops], "valve or loop", word)
                if self._driven.setdefault(moved, loop.key) != loop.key or file["valves"][moved]["command"]:
                    rival = self._driven[moved] if self._driven[moved] != loop.key else "its own command"
                    raise loop["moves"].error(f"{moved} is moved by {rival} too, and the two would fight.")
            elif not any(f"{loop.key}.OP" in str(entry.value) for entry in (file["valves"], file["calculations"])):
                raise loop["moves"].error("is missing. Name a valve, or another loop's SP.")
        self._order = sorted(loops, key=self._depth)
        self._order.sort(key=lambda name: loops.index(self._chain(name)[0]))
        self._stations = [v.key for v in file["valves"] if v.key not in self._driven and not v["command"]]
        for name in loops:
            for item in ("sp", "wsp"):
                plc.define(f"{name}.{item.upper()}", partial(in_si, f"loop.{name}.{item}", instruments[name].measure))
        for name in (*loops, *self._stations):
            with file["loops"][name]["output_unit"].blamed():
                plc.define(f"{name}.OP", partial(in_si, f"loop.{name}.op", measure(self._output_unit(name))))

    def _depth(self, name: str) -> int:
        masters = [name]
        while masters[-1] in self._driven:
            masters.append(self._driven[masters[-1]])
            if masters[-1] == name:
                raise self._file["loops"][name]["moves"].error(
                    f"the cascade goes in a circle: {' -> '.join(masters[::-1])}."
                )
        return len(masters) - 1

    def _chain(self, name: str) -> list[str]:
        """The whole cascade that a loop is in, from its top master to the valve or last loop."""
        while name in self._driven:
            name = self._driven[name]
        chain = [name]
        while chain[-1] in self._moves:
            chain.append(self._moves[chain[-1]])
        return chain

    def _output_unit(self, name: str) -> str:
        moved = self._moves.get(name)
        own = "" if moved else self._file["loops"][name]["output_unit"].text
        return self._instruments[moved].unit if moved in self._instruments else own or "%"

    def valves(self) -> dict[str, Valve]:
        return {entry.key: self._valve(entry) for entry in self._file["valves"]}

    def _valve(self, entry: Entry) -> Valve:
        name, read = entry.key, self._constants.read
        loop = name if name in self._stations else self._driven.get(name)
        action = self._trips.effects.get(name)
        command = field(f"loop.{loop}.op") if loop else clamp(self._plc.read(entry["command"], "%") * 100, 0, 100)
        if action and not loop:
            command = command + field(self._trips.field_of(name)) * ((100 if action == "open" else 0) - command)
        lag = 0.0 if entry["lag"].text else self._defaults(f"valves.{name}.lag", "s", lambda: _VALVE_LAG_S)
        return Valve(
            name,
            entry["description"].text or name.replace("_", " "),
            self._areas[name],
            command,
            loop,
            read(entry["rangeability"], "", _RANGEABILITY[entry["curve"].text], low=0.001, high=1000),
            read(entry["lag"], "s", lag, low=0, high=3600),
            read(entry["stroke_time"], "s", 0, low=0, high=3600),
            read(entry["deadband"], "%", 0, bare=True, low=0, high=1) * 100,
            action,  # type: ignore[arg-type]
            self._trips.field_of(name),
        )

    def loops(self) -> dict[str, Loop]:
        found: dict[str, Loop] = {}
        for name in reversed(self._order):
            found[name] = self._loop(self._file["loops"][name], found)
        # A start-up takes as long as the slowest loop that guards a trip limit needs.
        guards = [
            loop.reset_min for loop in found.values() if self._margin(loop.name, loop.setpoint) and not loop.master
        ]
        loops = {name: self._with_ramps(found[name], max(guards, default=0.0)) for name in self._order}
        for name in self._stations:
            action, text = self._trips.effects.get(name), f"{name.replace('_', ' ')} command"
            opening = self._opening(name, 0.0)
            loops[name] = Loop(
                name, self._areas[name], text, "%", 0, 100, opening, name, bool(action), number(0), number(1), True
            )
        return {x: replace(loop, trip_field=self._trips.field_of(self._chain(x)[-1])) for x, loop in loops.items()}

    def _opening(self, valve: str, default: float) -> float:
        return (
            self._constants.read(
                self._file["valves"][valve]["opening"], "%", default / 100, bare=True, low=0, high=1
            ).constant
            * 100
        )

    def _margin(self, name: str, setpoint: float) -> float:
        """From the setpoint up to the trip limit on what the loop measures, if there is one."""
        limit = self._trips.limit_on(self._instruments[name].measures)
        return 0.0 if limit is None else max(self._instruments[name].measure.from_si(limit) - setpoint, 0.0)

    def _loop(self, entry: Entry, slaves: dict[str, Loop]) -> Loop:
        name, constants, derive = entry.key, self._constants, self._defaults
        instrument, moved, master = self._instruments[name], self._moves.get(name), self._driven.get(name)
        unit, output_unit, key = instrument.unit, self._output_unit(name), f"loops.{name}"
        slave, valve = (moved, None) if moved in self._instruments else (None, moved)
        at_start = instrument.measure.from_si(derive.at_design(instrument.measures))
        if master and entry["setpoint"].text:
            raise entry["setpoint"].error(f"{master} sets it. Leave this out.")
        setpoint = at_start if master else constants.shown(entry["setpoint"], unit)
        if entry["setpoint_range"]:
            sp_low, sp_high = constants.bounds(entry["setpoint_range"], unit)
        else:
            margin = 0.0 if master else self._margin(name, setpoint)
            sp_low = derive(f"{key}.setpoint_range.low", unit, lambda: instrument.low)
            sp_high = derive(
                f"{key}.setpoint_range.high",
                unit,
                lambda: rounded(setpoint + 0.8 * margin, 5) if margin else instrument.high,
            )
        op_low, op_high = (slaves[slave].sp_low, slaves[slave].sp_high) if slave else (0.0, 100.0)
        if entry["output_range"]:
            op_low, op_high = constants.bounds(entry["output_range"], output_unit)
        if valve and not 0 <= op_low <= op_high <= 100:
            raise entry["output_range"][op_low >= 0].error("is a valve position. Allowed: at least 0 and at most 100.")
        action = self._trips.effects.get(self._chain(name)[-1])
        last = f"{self._chain(name)[-1]}.OP"  # valves in split range have it in their commands
        initial = (
            slaves[slave].setpoint
            if slave
            else self._opening(valve, 0 if action == "close" else 50)
            if valve
            else (op_low + op_high) / 2
        )

        def tuning(item: str, unit: str, **bounds: float) -> float:
            """`twin.compiler.tuning` finds what is left out. Until then it is 1."""
            if not entry[item].text:
                return derive(f"{key}.{item}", unit, lambda: 1.0)
            value = constants.read(
                entry[item], unit, difference=True, bare=item == "gain", positive=item == "gain", **bounds
            )
            return measure(unit).from_si(value.constant, difference=True)

        words = (
            f"{in_a_sentence(self._instruments[slave].description)} setpoint"
            if slave
            else f"{(valve or 'output').replace('_', ' ')} command"
        )
        direct = entry["action"].text == "direct" if entry["action"] else bool(derive(f"{key}.direct", "", lambda: 0.0))
        return Loop(
            name,
            instrument.area,
            entry["output_description"].text or words,
            output_unit,
            op_low,
            op_high,
            initial,
            valve,
            bool(action)
            or any(x.key in self._trips.effects for x in self._file["valves"] if last in x["command"].text),
            self._plc.read(entry["hold"], "", 0),
            self._plc.read(entry["gain_factor"], "", 1),
            master=master,
            slave=slave,
            setpoint=setpoint,
            sp_low=sp_low,
            sp_high=sp_high,
            direct=direct,
            gain=tuning("gain", gain_unit(output_unit, unit), high=1e30),
            reset_min=tuning("reset", "min", low=0.001, high=1e9),
            derivative_min=measure("min").from_si(constants.read(entry["derivative"], "min", 0, low=0).constant),
            filter_s=constants.read(entry["filter"], "s", 0, low=0).constant
            if entry["filter"].text
            else derive(f"{key}.filter", "s", lambda: 0.0),
            opens_on_bad=(slaves[slave].opens_on_bad if slave else action == "open")
            if not entry["on_bad"]
            else entry["on_bad"].text == "open",
        )

    def _with_ramps(self, loop: Loop, slowest_min: float) -> Loop:
        """A setpoint covers its margin to the trip in two thirds of a reset time, and a start-up is slower still."""
        entry, unit = self._file["loops"][loop.name], self._instruments[loop.name].unit
        margin = 0.0 if loop.master else self._margin(loop.name, loop.setpoint)
        feeds = self._trips.effects.get(loop.valve or "") == "close" and not loop.master and slowest_min
        usual = {
            "ramp": 1.5 * margin / loop.reset_min,
            "startup_ramp": margin / loop.reset_min or (abs(loop.setpoint) / (4 * slowest_min) if feeds else 0.0),
            "startup_lead": margin / 5,
        }
        ramps = {}
        for item, value in usual.items():
            per = unit if item == "startup_lead" else f"{unit}/min"
            if entry[item].text:
                given = self._constants.read(entry[item], per, difference=True, bare=True, low=0)
                ramps[item] = measure(per).from_si(given.constant, difference=True)
            elif value:
                ramps[item] = self._defaults(f"loops.{loop.name}.{item}", per, partial(rounded, value))
        return replace(loop, **ramps)  # type: ignore[arg-type]


def gain_unit(output_unit: str, unit: str) -> str:
    return f"{output_unit}/({unit})" if re.search(r"[/* ]", unit) else f"{output_unit}/{unit}"


def moved_by(loop: Loop) -> str:
    return loop.valve or (f"{loop.slave}.SP" if loop.slave else f"{loop.name}.OP")
