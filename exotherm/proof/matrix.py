"""A plant's trips as a tester sees them: signals that can be set, and elements that can be watched."""

from dataclasses import dataclass, replace
from functools import cached_property

from twin.description.flowsheet import Limit
from twin.description.plant import Plant
from twin.library.blocks.discrete.transmitters import saturation
from twin.tags.declarations import Kind
from twin.tags.hil import BROKEN, FAILED, RATE

# A number in the signal's unit, or one of the ways to be Bad.
Level = float | str

_MARGIN = 0.0025  # of an instrument's span: ten counts of a 12-bit input


@dataclass(frozen=True)
class Signal:
    """`key` is its name for Sim.Simulate. A limit is tested `margin` to either side.

    A rate is a signal of its own, per second, and `rate_of` is then the key of what changes. A signal with a `slew`
    must change by no more than that in a second, or it would trip on its rate.
    """

    key: str
    name: str
    unit: str
    normal: float
    margin: float
    ends: tuple[float, float] | None = None
    is_flag: bool = False
    is_truth: bool = False
    failures: tuple[str, ...] = ()
    saturation: tuple[float, float] | None = None
    rate_of: str = ""
    slew: float = 0.0

    @property
    def is_ramp(self) -> bool:
        """The rate of an instrument's reading can only be had by moving the reading."""
        return bool(self.rate_of) and not self.is_truth

    def shown(self, level: float) -> str:
        if self.is_flag:
            return "on" if level else "off"
        return f"{level * 60:.5g} {self.unit}/min" if self.rate_of else f"{level:.6g} {self.unit}".rstrip()


@dataclass(frozen=True)
class Vote:
    """Met when `needed` of its signals are at or past the limit."""

    signals: tuple[Signal, ...]
    upper: bool
    limit: float
    needed: int
    ignores_bad: bool

    def is_past(self, level: float) -> bool:
        return level >= self.limit if self.upper else level <= self.limit

    def _beside(self, margins: int) -> float:
        return float(f"{self.limit + margins * self.signals[0].margin * (1 if self.upper else -1):.10g}") + 0.0

    @property
    def inside(self) -> float:
        return self._beside(-1)

    @property
    def past(self) -> float:
        return self._beside(1)

    @property
    def clear(self) -> float:
        """Well inside, if the signal may jump there."""
        signal = self.signals[0]
        return self.inside if signal.slew or self.is_past(signal.normal) else signal.normal

    @property
    def far(self) -> float:
        """Well past the limit, if the signal may jump there."""
        signal = self.signals[0]
        return self.past if signal.slew or not signal.ends else (max if self.upper else min)(self.past, *signal.ends)

    def described(self, level: float) -> str:
        first = self.signals[0]
        return f"{', '.join(signal.name for signal in self.signals)} {'at ' * (not first.is_flag)}{first.shown(level)}"

    def __str__(self) -> str:
        if self.signals[0].is_flag:
            return self.described(self.past)
        return self.described(self.limit).replace(" at ", " ≥ " if self.upper else " ≤ ")


@dataclass(frozen=True)
class Alternative:
    """One of a cause's `or` branches. It is active when all of its votes and permissives are met."""

    votes: tuple[Vote, ...]
    permissives: tuple[Vote, ...]

    def __str__(self) -> str:
        armed = f", while {' and '.join(map(str, self.permissives))}" * bool(self.permissives)
        return " and ".join(map(str, self.votes)) + armed


@dataclass(frozen=True)
class Cause:
    name: str
    ways: tuple[Alternative, ...]
    delay_s: float
    latching: bool
    bypass_s: float
    effects: dict[str, str]

    @property
    def signals(self) -> list[Signal]:
        return [signal for way in self.ways for vote in way.votes + way.permissives for signal in vote.signals]

    @property
    def text(self) -> str:
        return "; or ".join(map(str, self.ways))

    @property
    def vote(self) -> str:
        return ", ".join(
            dict.fromkeys(f"{vote.needed}oo{len(vote.signals)}" for way in self.ways for vote in way.votes)
        )


@dataclass(frozen=True)
class Matrix:
    """`elements` has, for each one, the values that tags show while it is held in its tripped position."""

    plant: str
    digest: str
    scan_s: float
    causes: tuple[Cause, ...]
    signals: tuple[Signal, ...]
    elements: dict[str, dict[str, float]]

    @cached_property
    def by_key(self) -> dict[str, Signal]:
        return {signal.key: signal for signal in self.signals}

    def scans(self, seconds: float) -> int:
        return round(seconds / self.scan_s)


def matrix_of(plant: Plant) -> Matrix:
    sheet, reader = plant.flowsheet, _Signals(plant)
    causes = tuple(
        Cause(
            row.name,
            tuple(
                Alternative(tuple(map(reader.vote, trip.limits)), tuple(map(reader.vote, trip.permissives)))
                for trip in sheet.trips
                if trip.name == row.name
            ),
            row.delay_s,
            row.latching,
            row.bypass_s,
            row.effects,
        )
        for row in plant.table.own.logic.causes
    )
    actions = {element: action for cause in causes for element, action in cause.effects.items()}
    elements = {element: _shown_by(plant, element, action) for element, action in actions.items()}
    # A plant with no valve to move still has its latch.
    if not elements:
        causes, elements = tuple(replace(each, effects={"SIS": "trip"}) for each in causes), {"SIS": {"SIS.Tripped": 1}}
    return Matrix(plant.name, plant.digest, plant.scan_s, causes, tuple(reader.signals.values()), elements)


def _shown_by(plant: Plant, element: str, action: str) -> dict[str, float]:
    if element in plant.table.safety_outputs:
        return {f"{element}.Tripped": 1}
    loops = (loop for loop in plant.flowsheet.loops.values() if loop.valve == element)
    return {"SIS.Tripped": 1} | {f"{loop.name}.OP": 100 * (action == "open") for loop in loops}


class _Signals:
    def __init__(self, plant: Plant) -> None:
        self._plant, self._watched = plant, plant.flowsheet.watched
        self._limits = [limit for trip in plant.flowsheet.trips for limit in (*trip.limits, *trip.permissives)]
        self.signals: dict[str, Signal] = {}

    def vote(self, limit: Limit) -> Vote:
        places = limit.voters or (limit.signal,)
        signals = tuple(self._signal(place, not limit.voters, limit.on_rate) for place in places)
        value = self._watched[places[0]].measure.from_si(limit.value, limit.on_rate)
        return Vote(signals, limit.upper, round(value, 10) + 0.0, limit.needed, limit.ignores_bad)

    def _limits_on(self, place: int, on_rate: bool) -> list[float]:
        own = (each for each in self._limits if place in (each.voters or (each.signal,)) and each.on_rate == on_rate)
        return [self._watched[place].measure.from_si(each.value, on_rate) for each in own]

    def _signal(self, place: int, is_truth: bool, on_rate: bool) -> Signal:
        signal = self._truth(place) if is_truth else self._instrument(place)
        self.signals[signal.key] = signal
        if on_rate:
            slowest = min(filter(None, map(abs, self._limits_on(place, True))), default=signal.margin)
            margin = slowest * (0.01 if is_truth else 0.1)  # a PLC's rate is coarse, being a difference of counts
            signal = Signal(
                signal.key + RATE, f"rate({signal.name})", signal.unit, 0, margin, is_truth=is_truth, rate_of=signal.key
            )
            self.signals[signal.key] = signal
        return signal

    def _truth(self, place: int) -> Signal:
        watched = self._watched[place]
        normal = watched.measure.from_si(self._plant.design[f"{watched.field}.now"])
        nearest = min(filter(None, (abs(limit - normal) for limit in self._limits_on(place, False))), default=1)
        return Signal(watched.field, watched.name, watched.unit, normal, float(f"{nearest / 100:.1g}"), is_truth=True)

    def _instrument(self, place: int) -> Signal:
        tag = self._plant.table.tags[self._watched[place].name]
        name, normal, span = tag.name.removesuffix(".PV"), self._plant.design[tag.name], tag.high - tag.low
        if tag.kind == Kind.FLAG:
            return Signal(tag.name, name, "", normal, 0.5, is_flag=True)
        signal = Signal(tag.name, name, tag.unit, normal, _MARGIN * span, (tag.low, tag.high), failures=(FAILED,))
        if f"{tag.module}.mA" in self._plant.table.tags:
            signal = replace(signal, failures=(BROKEN, FAILED), saturation=saturation(tag.low, tag.high))
        return replace(signal, slew=min(filter(None, map(abs, self._limits_on(place, True))), default=0) / 2)
