"""Reads from a plant file how its units, valves and instruments are connected, for the process drawing."""

import math
import re
from collections.abc import Container, Iterator
from typing import Literal

from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry
from twin.description.expressions import evaluate, fields_in
from twin.description.flowsheet import Flowsheet, Instrument, Valve
from twin.description.logic import Device
from twin.description.quantities import measure
from twin.library.blocks.pid import closed_mode
from twin.tags.diagram import Diagram, End, Line, Symbol, TrueValue

_ORDER = ("pump", "on/off valve", "valve")  # along a pipe
_DRAWS = {"top": "distillate", "bottom": "bottoms"}
# The port of a unit at which each of its variables is measured. Any other is measured inside it.
_TAPS = {"Tj": "jacket", "P": "headspace", "top": "drum", "drum_level": "drum", "bottom": "sump", "sump_level": "sump"}


def diagrams(file: Entry, sheet: Flowsheet, trips: Trips, design: dict[str, float]) -> dict[str, Diagram]:
    areas = dict.fromkeys(map(_area, file["units"]))
    return {area: _Drawing(area, file, sheet, trips, design).diagram for area in areas}


def _area(unit: Entry) -> str:
    return unit["area"].text or unit.key


def _named(text: str, names: Container[str]) -> list[str]:
    words = (word for spelling in (r"[\w-]+", r"\w+") for word in re.findall(spelling, text))
    return [word for word in dict.fromkeys(words) if word in names]


def _inlets(unit: Entry) -> Iterator[tuple[str, Entry]]:
    yield from (("in", feed) for feed in (*unit["feeds"], unit["feed"], unit["cold"]) if feed)
    if unit["hot"]:
        yield "hot in", unit["hot"]


class _Drawing:
    def __init__(self, area: str, file: Entry, sheet: Flowsheet, trips: Trips, design: dict[str, float]) -> None:
        self._file, self._sheet, self._design = file, sheet, design
        self._units = {unit.key: unit for unit in file["units"] if _area(unit) == area}
        in_line = {name: device for name, device in sheet.logic.devices.items() if device.kind != "agitator"}
        self._in_line = {name: _valve(valve) for name, valve in sheet.valves.items()} | {
            name: Symbol(name, "on/off valve" if device.is_valve else "pump", device.description)
            for name, device in in_line.items()
        }
        self._symbols: dict[str, Symbol] = {}
        self._lines: list[Line] = []
        self._taps: dict[str, End] = {}  # where a valve's flow, or a variable outside its unit, is measured
        for unit in self._units.values():
            self._unit(unit)
        for unit in self._units.values():
            self._bypass(unit["cold"], End(unit.key, "in"), End(unit.key, "out"))
            self._bypass(unit["hot"], End(unit.key, "hot in"), End(unit.key, "hot out"))
        for valve in sheet.valves.values():
            if valve.area == area and valve.name not in self._symbols:
                self._run("utility", None, valve.name, End(self._user(valve.name), "utility"))
        for device in sheet.logic.devices.values():
            if device.area == area and device.name not in self._symbols:
                self._device(device)
        for instrument in sheet.instruments.values():
            if instrument.area == area:
                self._instrument(instrument, trips)
        self._safety_inputs(area)
        self._signals()
        self.diagram = Diagram(tuple(self._symbols.values()), tuple(self._lines))

    def _unit(self, unit: Entry) -> None:
        name, kind = unit.key, unit["type"].text
        reaction = next((reaction["equation"].text for reaction in unit["reactions"]), "").replace("->", "→")
        fittings = {"jacket": unit["jacket"], "coil": unit["coil"], "relief": unit["headspace"]["relief"]}
        parts = tuple(part for part, given in (fittings | {"agitator": unit["agitator"] or reaction}).items() if given)
        gauges = (each for each in self._file["instruments"] if each["measures"].text == f"{name}.level")
        level = next((f"{gauge.key}.PV" for gauge in gauges), None)
        self._symbols[name] = Symbol(name, kind, reaction if len(reaction) <= 12 else "", parts, level)
        for port, inlet in _inlets(unit):
            self._inlet(inlet, End(name, port))
        heating = unit["jacket"]["heating"]
        for label, utility in (("Coolant", unit["jacket"]), ("Heating", heating), ("Coil", unit["coil"])):
            if flow := utility["valve"].text or utility["flow"].text:
                supply = self._boundary(f"{name} {label}", label, "out")
                self._taps.setdefault(f"{name}.supply", self._run("utility", supply, flow, End(name, "utility")))
        if kind == "stirred_tank":
            if unit["outlet"].text.lower() != "none":
                self._outlet(name, "out", unit["outlet"].text, "Product")
            if _named(vent := unit["headspace"]["vent"].text, self._in_line):
                self._run("utility", End(name, "vent"), vent, self._boundary(f"{name} vent", "Vent", "in"))
        elif kind == "exchanger":
            for side, prefix in (("cold", ""), ("hot", "hot ")):
                self._outlet(f"{name}.{side}", f"{prefix}out", "", f"{side.capitalize()} side")
        elif kind == "column":
            self._outlet(f"{name}.top", "top", unit["distillate"].text, "Distillate")
            self._outlet(f"{name}.bottom", "bottom", unit["bottoms"].text, "Bottoms")
            self._run("utility", None, unit["reflux"].text, End(name, "reflux"))
            self._run("utility", None, unit["boilup"].text, End(name, "utility"))

    def _inlet(self, inlet: Entry, end: End) -> None:
        source, _, outlet = inlet["from"].text.partition(".")
        if source in self._units:
            start = End(source, {"": "out", "cold": "out", "hot": "hot out"}.get(outlet, outlet))
        else:
            label = f"From {source}" if source else "Feed" if inlet.key == "main" else inlet.key.replace("_", " ")
            start = self._boundary(f"{end.symbol} {inlet.key} in", label[:1].upper() + label[1:], "out")
        flow = inlet["valve"].text or inlet["flow"].text
        if source in self._units:  # the valve on the source's outlet is in this same line
            flow = f"{self._units[source][_DRAWS.get(outlet, 'outlet')].text} {flow}"
        metered = self._run("process", start, flow, end)
        for variable in (f"{source}.outflow", *(entry.text for entry in inlet if not source)):
            self._taps.setdefault(variable, metered)

    def _outlet(self, outlet: str, port: str, flow: str, label: str) -> None:
        """A stream to a unit of this area is drawn as that unit's inlet."""
        units = self._file["units"]
        takers = [unit.key for unit in units for _, inlet in _inlets(unit) if inlet["from"].text == outlet]
        if not takers or not set(takers) <= set(self._units):
            sink = self._boundary(f"{outlet} out", f"To {takers[0]}" if takers else label, "in")
            self._run("process", End(outlet.partition(".")[0], port), flow, sink)

    def _bypass(self, side: Entry, inlet: End, outlet: End) -> None:
        if _named(side["bypass"].text, self._in_line):
            start = next(line.source for line in self._lines if line.target == inlet)
            end = next(line.target for line in self._lines if line.source == outlet)
            self._run("utility", start, side["bypass"].text, end)

    def _boundary(self, name: str, label: str, port: str) -> End:
        self._symbols[name] = Symbol(name, "boundary", label)
        return End(name, port)

    def _run(self, kind: Literal["process", "utility"], start: End | None, flow: str, end: End) -> End:
        """A pipe through each pump and valve that `flow` names. It returns where its flow is measured."""
        valves = sorted(
            (self._in_line[name] for name in _named(flow, self._in_line)), key=lambda x: _ORDER.index(x.kind)
        )
        is_outlet = start is not None and start.symbol in self._units and end.symbol not in self._units
        for valve in valves:
            self._symbols[valve.name] = valve
            self._taps[valve.name] = End(valve.name, "out" if is_outlet else "in")
        inlets = [*(End(valve.name, "in") for valve in valves), end]
        outlets = [start, *(End(valve.name, "out") for valve in valves)]
        self._lines += [Line(kind, a, b) for a, b in zip(outlets, inlets, strict=True) if a]
        return next((self._taps[valve.name] for valve in valves if valve.kind == "valve"), inlets[0])

    def _user(self, name: str) -> str:
        """The unit whose equations name it."""
        users = (key for key, unit in self._units.items() if _named(str(unit.value), [name]))
        return next(users, next(iter(self._units)))

    def _device(self, device: Device) -> None:
        unit = self._user(device.name)
        if device.kind == "agitator":
            self._symbols[device.name] = Symbol(device.name, "agitator", device.description)
            self._lines.append(Line("shaft", End(device.name, "shaft"), End(unit, "shaft")))
        else:
            self._run("utility", None, device.name, End(unit, "utility"))

    def _safety_inputs(self, area: str) -> None:
        logic = self._sheet.logic
        for group, members in logic.groups.items():
            if self._sheet.transmitters[members[0]].area == area:
                entry = self._file["transmitters"][group]
                self._symbols[group] = Symbol(group, "transmitters", entry["description"].text or group, members)
                self._attach(group, entry["measures"].text)
        for switch in logic.switches.values():
            if switch.area == area and not switch.by_hand:
                self._symbols[switch.name] = Symbol(switch.name, "switch", switch.description)
                self._attach(switch.name, self._file["switches"][switch.name]["when"].text)

    def _instrument(self, instrument: Instrument, trips: Trips) -> None:
        name, shown = instrument.name, instrument.measure
        self._symbols[name] = Symbol(
            name,
            "instrument",
            truth=self._true_value(instrument),
            trips=tuple(map(shown.from_si, trips.limits_on(instrument.measures))),
            noise=instrument.noise.constant,
            from_kelvin=(1 / shown.scale, shown.from_si(0)) if instrument is self._sheet.thermometer else None,
            start_up=self._start_up(name),
        )
        self._attach(name, self._file["instruments"][name]["measures"].text)

    def _attach(self, name: str, measures: str) -> None:
        if measured := self._tap(measures):
            upstream = measured.port in ("in", "utility")
            ends = (End(name, "out"), measured) if upstream else (measured, End(name, "in"))
            self._lines.append(Line("tap", *ends))

    def _start_up(self, name: str) -> dict[str, float]:
        sheet, loop = self._sheet, self._sheet.loops.get(name)
        opened = (*sheet.controller_loops, *(each.name for each in sheet.loops.values() if each.protected))
        if loop is None or loop not in sheet.with_masters(opened):
            return {}
        return {f"{name}.MODE": float(closed_mode(loop))} | ({} if loop.master else {f"{name}.SP": loop.setpoint})

    def _true_value(self, instrument: Instrument) -> TrueValue | None:
        """The first Truth tag that depends on the same fields, and agrees at the design point."""
        shown, fields = instrument.measure, set(fields_in(instrument.measures))
        for each in self._sheet.calculations.values():
            if each.name.startswith("Truth.") and not each.is_total and set(fields_in(each.value)) == fields:
                own = measure(each.unit)
                value = evaluate(each.value, self._design) * own.scale + own.offset
                if own.dimension == shown.dimension and math.isclose(
                    value, evaluate(instrument.measures, self._design)
                ):
                    return TrueValue(each.name, own.scale / shown.scale, shown.from_si(own.offset))
        return None

    def _tap(self, measures: str) -> End | None:
        for variable in re.findall(r"[\w.-]+", measures):
            owner, item = [*variable.split("."), ""][:2]
            if variable in self._taps or owner in self._taps:
                return self._taps.get(variable) or self._taps[owner]
            if unit := self._units.get(owner):
                if valves := _named(unit[item].text if isinstance(unit[item].value, str) else "", self._taps):
                    return self._taps[valves[0]]
                tap = {"cold": "out", "hot": "hot out"}.get(item) or _TAPS.get(item, "inside")
                return End(owner, "inside" if tap == "headspace" and not unit["headspace"] else tap)
            if taken := [name for name, symbol in self._symbols.items() if symbol.label == f"To {owner}"]:
                return next(line.source for line in self._lines if line.target.symbol == taken[0])
        return None

    def _signals(self) -> None:
        loops = [loop for loop in self._sheet.loops.values() if loop.name in self._symbols and not loop.is_hand_station]
        for loop in loops:
            valves = (v.name for v in self._sheet.valves.values() if f"{loop.field}.op" in fields_in(v.command))
            for moved in filter(self._symbols.__contains__, [loop.slave or "", *valves]):
                self._lines.append(Line("signal", End(loop.name, "signal"), End(moved, "signal")))


def _valve(valve: Valve) -> Symbol:
    on_trip = (valve.on_trip,) if valve.on_trip else ()
    return Symbol(valve.name, "valve", valve.description, on_trip, valve.loop and f"{valve.loop}.OP")
