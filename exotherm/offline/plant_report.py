"""The text of `exotherm check`."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

from exotherm.cli import aligned
from exotherm.offline.protected import interlock_of
from twin.compiler.defaults import rounded
from twin.compiler.sections.loops import gain_unit
from twin.description.expressions import evaluate
from twin.description.plant import Plant
from twin.description.quantities import measure
from twin.simulation.analysis import LONGEST_S, Hazards, Outcome, Stability, is_stable

_MOST_COLUMNS = 7


class PlantReport:
    def __init__(self, plant: Plant) -> None:
        self._plant, self._sheet = plant, plant.flowsheet
        self._stability, self._hazards = Stability(plant), Hazards(plant, interlock_of(plant))
        self._kelvin = self._unit_of(self._sheet.temperature.name, "K")

    @property
    def holds(self) -> bool:
        """Whether the loops hold the design point or, for a batch, bring it through with no trip."""
        return is_stable(self._stability.closed_loop_poles()) if self._plant.starts_steady else not self._batch.trip

    def lines(self) -> Iterator[str]:
        plant = self._plant
        yield ": ".join(filter(None, (plant.name, plant.description)))
        steady = (self._steady_states, self._closed_loop) if plant.starts_steady else (self._unsteady,)
        for section in (self._start, *steady, self._runaway, self._faults, self._derived):
            yield ""
            yield from section()

    def _unit_of(self, field: str, usual: str) -> str:
        """That of an instrument on the field or on its like, since that is what the file's writer thinks in."""
        alike = [x for x in self._sheet.instruments.values() if x.measure.dimension == measure(usual).dimension]
        return next((x.unit for x in sorted(alike, key=lambda x: x.measures.name != field)), usual)

    def _temperature(self, kelvin: float) -> str:
        return f"{measure(self._kelvin).from_si(kelvin):.1f} {self._kelvin}"

    def _start(self) -> Iterator[str]:
        yield "The design point:" if self._plant.starts_steady else "The start:"
        rows = []
        for each in self._sheet.instruments.values():
            rows.append([each.tag, f"{self._plant.design[each.tag]:.5g} {each.unit}", each.description])
        for valve in self._sheet.valves.values():
            rows.append([valve.name, f"{self._plant.design[f'{valve.field}.position']:.3g} % open", ""])
        yield from _table(rows)

    def _steady_states(self) -> Iterator[str]:
        if found := self._stability.steady_states():
            states = [x for x in self._sheet.states if x.name in found[0].values]
            states.sort(key=lambda state: (state.field != self._sheet.temperature.name, state.unit != "K"))
            units = {state.name: self._unit_of(state.field, state.unit) for state in states[:_MOST_COLUMNS]}
            design_k = evaluate(self._sheet.temperature, self._plant.design)
            rows = [[*(f"{name}, {unit}" for name, unit in units.items()), "Open loop", "Poles, 1/min", ""]]
            for steady in found:
                values = (f"{measure(unit).from_si(steady.values[name]):#.5g}" for name, unit in units.items())
                mark = "(design point)" * (abs(steady.temperature_k - design_k) < 1e-3)
                rows.append([*values, "stable" if steady.stable else "unstable", _poles(steady.poles_per_min), mark])
            yield "Steady states with the valves held there:"
            yield from _table(rows)
        yield from self._time_constants()

    def _time_constants(self) -> Iterator[str]:
        times = self._stability.time_constants_s().tolist()
        if stable := list(dict.fromkeys(_duration(time) for time in times if time > 0)):
            listed = stable if len(stable) <= 6 else [*stable[:4], "...", stable[-1]]
            yield f"Time constants with the valves held: {', '.join(listed)}."
        if growing := [-time for time in times if time < 0]:
            yield f"Without its loops, a small upset doubles every {_duration(min(growing) * math.log(2))}."

    def _closed_loop(self) -> Iterator[str]:
        poles = self._stability.closed_loop_poles()
        yield f"The closed loop is {'stable' if is_stable(poles) else 'UNSTABLE'} at the design point."
        yield f"  Slowest poles, 1/min: {_poles(poles)}"
        for name, loop in self._stability.loops.items():
            gain = f"{name}'s gain is {loop.gain:g} {gain_unit(loop.output_unit, self._sheet.instruments[name].unit)}"
            if not (gains := self._stability.stable_gains(name)):
                yield f"  {gain}; no gain of this loop alone holds it."
            else:
                yield f"  {gain}; gains {_span(*gains)} hold it."
        if not is_stable(poles):
            yield "  Retune, or move the design point. An unstable reactor may need a cascade on its jacket."

    @cached_property
    def _batch(self) -> Outcome:
        return self._hazards.undisturbed()

    def _unsteady(self) -> Iterator[str]:
        yield "The plant does not start at a steady state, so it was run under its loops."
        if self._batch.trip:
            yield f"  With no fault, it TRIPS on '{self._batch.trip}' after {_duration(self._batch.after_s)}."
        else:
            yield f"  With no fault, it {self._without_a_trip(self._batch)}."
        yield from self._time_constants()

    def _without_a_trip(self, outcome: Outcome) -> str:
        course = "is still rising at" if outcome.after_s > LONGEST_S - 1 else "peaks at"
        return f"runs for {_duration(outcome.after_s)} with no trip, and {course} {self._temperature(outcome.peak_k)}"

    def _runaway(self) -> Iterator[str]:
        for tank, rise in self._hazards.adiabatic_rises().items():
            feed = "its contents filled up with unreacted feed" if rise.fills_up else "its feed"
            fed = "" if rise.feed_k is None else f", and {rise.feed_k:.1f} K for {feed}"
            yield f"The adiabatic rise of {tank} is {rise.contents_k:.1f} K for its contents{fed}."
        if loss := self._hazards.loss_of_cooling():
            valves = " and ".join(valve.name for valve in self._sheet.coolant_valves)
            event = f"On loss of cooling ({f'nothing passes {valves}' if valves else 'no heat transfer'})"
            if loss.trip:
                worst = "" if self._plant.starts_steady else f" at worst, from minute {loss.from_s / 60:g}"
                yield f"{event}, it trips on '{loss.trip}' after {_duration(loss.after_s)}{worst}."
            else:
                yield f"{event}, it {self._without_a_trip(loss)}."
        if any(name.endswith(".vented") for name in self._sheet.variables):
            yield "Pressure and relief are for vapour only. A runaway often vents liquid too: size no relief from this."
        else:
            yield "Boiling and pressure are not modelled. A `headspace` adds them, for vapour only."

    def _faults(self) -> Iterator[str]:
        targets: dict[tuple[str, ...], list[str]] = {}
        for target in self._plant.table.fault_targets.values():
            targets.setdefault(target.kinds, []).append(target.name)
        yield "The faults that a scenario or `exotherm inject` can bring, by target:"
        for kinds, names in targets.items():
            yield f"  {', '.join(names)}: {', '.join(kinds)}"

    def _derived(self) -> Iterator[str]:
        yield "Left out of the file, and derived:" if self._plant.derived else "The file leaves nothing to derive."
        items: dict[tuple[str, str], str] = {}
        for key, (value, unit) in self._plant.derived.items():
            whole = key.removesuffix(".low").removesuffix(".high")
            owner, item = whole.rsplit(".", 1)
            if key.startswith("supervisor."):
                owner, item = ".".join(whole.split(".")[:2]), whole.split(".", 2)[2]
            if key.endswith(".high"):
                items[owner, item] = f"{item} {self._plant.derived[f'{whole}.low'][0]:g} to {value:g} {unit}"
            elif item == "direct":
                items[owner, item] = f"action {'direct' if value else 'reverse'}"
            elif not key.endswith(".low"):
                items[owner, item] = f"{item} {value:g} {unit}"
        owners = sorted(dict.fromkeys(owner for owner, _ in items), key=lambda x: x.startswith("calculations."))
        ordered = sorted(items, key=lambda key: owners.index(key[0]))
        groups = groupby(ordered, key=lambda key: key[0])
        yield from _table([[owner, ", ".join(items[key].rstrip() for key in keys)] for owner, keys in groups])


def _table(rows: list[list[str]]) -> Iterator[str]:
    return (f"  {line}" for line in aligned(rows))


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds < 120 else (60, "min") if seconds < 7200 else (3600, "h")
    return f"{rounded(seconds / scale, 3):g} {unit}"


def _poles(poles: Iterable[complex]) -> str:
    texts = (f"{pole.real:+.3g}" + f" +/- {abs(pole.imag):.3g}j" * bool(pole.imag) for pole in map(complex, poles))
    return ", ".join(list(dict.fromkeys(texts))[:4])


def _span(low: float, high: float) -> str:
    if high == math.inf:
        return f"above {low:.3g}" if low else "of any size"
    return f"from {low:.3g} to {rounded(high, 3):g}" if low else f"up to {rounded(high, 3):g}"
