"""A plant's alarms: those that its file states, and the usual ones for each instrument that has none stated."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from twin.compiler.defaults import Defaults, rounded
from twin.compiler.sections.trips import Trips
from twin.description.entries import Entry, Scope
from twin.description.flowsheet import Flowsheet, Instrument
from twin.tags.alarms import Alarm, AlarmKind, Priority, bad_input
from twin.tags.declarations import EVERYONE, Mode, Tag
from twin.tags.table import number_for

_KINDS = {
    "HIHI": (AlarmKind.HIGH_HIGH, Priority.URGENT, "is very high"),
    "HI": (AlarmKind.HIGH, Priority.HIGH, "is high"),
    "LO": (AlarmKind.LOW, Priority.MEDIUM, "is low"),
    "LOLO": (AlarmKind.LOW, Priority.URGENT, "is very low"),
    "DEV": (AlarmKind.DEVIATION, Priority.MEDIUM, "is off its setpoint"),
    "SAT": (AlarmKind.SATURATION, Priority.MEDIUM, "has its output at a limit, with nothing in reserve"),
}
_TRIPPED, _STARTING = ("SIS.Tripped", 1), ("Startup.Active", 1)


class Alarms:
    def __init__(
        self, file: Entry, sheet: Flowsheet, tags: dict[str, Tag], constants: Scope, trips: Trips, defaults: Defaults
    ) -> None:
        self._file, self._sheet, self._tags = file, sheet, tags
        self._constants, self._trips, self._defaults = constants, trips, defaults

    def __iter__(self) -> Iterator[Alarm]:
        stated = [*map(self._stated, self._file["alarms"])]
        yield from stated
        for instrument in self._sheet.instruments.values():
            if all(alarm.module != instrument.name for alarm in stated):
                yield from self._usual(instrument)
        for name, instrument in self._sheet.instruments.items():
            guards = name in self._sheet.loops and self._sheet.loops[name].protected
            priority = self._file["instruments"][name]["priority"].text or ("high" if guards else "low")
            yield bad_input(instrument.tag, instrument.description, Priority[priority.upper()])

    def _plain(self, source: str, item: str) -> Alarm:
        """With no limits yet. `source` is an instrument, or a calculated tag."""
        kind, priority, words = _KINDS[item]
        tag = self._tags[source if "." in source else f"{source}.{'OP' if item == 'SAT' else 'PV'}"]
        subject = self._tags.get(f"{source}.PV", tag).description
        in_manual = (_TRIPPED, (f"{source}.MODE", Mode.MAN)) if item in ("DEV", "SAT") else ()
        name = f"{source}_{item}" if "." in source else f"{source}.{item}"
        reference = f"{source}.WSP" if item == "DEV" else None
        return Alarm(
            name, kind, tag.name, f"{subject} {words}.", priority, reference=reference, suppressed_by=in_manual
        )

    def _stated(self, entry: Entry) -> Alarm:
        source, _, item = entry.key.rpartition(".")
        item = entry.choice(_KINDS, "kind of alarm, after the last dot,", item)
        calculated = [
            name for name in self._sheet.calculations if name in self._tags and self._tags[name].readers == EVERYONE
        ]
        loops = [name for name, loop in self._sheet.loops.items() if not loop.is_hand_station]
        source = entry.choice(
            loops if item in ("DEV", "SAT") else [*self._sheet.instruments, *calculated],
            "loop" if item in ("DEV", "SAT") else "instrument or tag",
            source,
        )
        plain = self._plain(source, item)
        tag = self._tags[plain.tag]
        if not (entry["above"].text or entry["below"].text):
            raise entry.error("needs a limit: `above`, `below` or both.")
        shown = partial(self._constants.shown, unit=tag.unit, difference=item == "DEV")
        for limit in (entry["above"], entry["below"]) if item != "DEV" else ():
            if not tag.low <= (value := shown(limit, default=tag.low)) <= tag.high:
                allowed = f"{tag.name}'s range, {tag.low:g} to {tag.high:g} {tag.unit}"
                raise limit.error(f"is {value:g} {tag.unit}, which no reading can show. Allowed: {allowed}.")
        return replace(
            plain,
            message=entry["message"].text or plain.message,
            priority=Priority[entry["priority"].text.upper()] if entry["priority"] else plain.priority,
            low=shown(entry["below"], default=-math.inf),
            high=shown(entry["above"], default=math.inf),
            deadband=shown(entry["deadband"], default=rounded(0.002 * (tag.high - tag.low)), difference=True),
            on_delay_s=self._constants.read(entry["delay"], "s", 0, low=0).constant,
            suppressed_by=plain.suppressed_by
            if entry["unless"].value is None
            else tuple(map(self._condition, entry["unless"])),
        )

    def _condition(self, entry: Entry) -> tuple[str, float]:
        name, _, value = entry.text.partition("=")
        public = [name for name, tag in self._tags.items() if tag.readers == EVERYONE and tag.field]
        tag = self._tags[entry.choice(public, "tag", name.strip())]
        with entry.blamed():
            return tag.name, number_for(tag, value.strip("= ")) if value else 1

    def _usual(self, instrument: Instrument) -> Iterator[Alarm]:
        """Warnings at 40 % and 70 % of the way from the design point to a trip, and a loop's loss of control."""
        name, unit, loop = instrument.name, instrument.unit, self._sheet.loops.get(instrument.name)
        design = loop.setpoint if loop and not loop.master else self._defaults.at_design(instrument.true_value)
        noise, band = instrument.noise.constant, (instrument.high - instrument.low) / 30

        def limit(item: str, side: str, value: float, unit: str = unit) -> float:
            return self._defaults(f"alarms.{name}.{item}.{side}", unit, lambda: rounded(value, 5))

        for upper, items in ((True, ("HIHI", "HI")), (False, ("LOLO", "LO"))):
            if (trip := self._trips.limit_on(instrument.measures, upper)) is None:
                continue
            margin = instrument.measure.from_si(trip) - design
            band = min(band, abs(margin) / 4) if upper else band
            for item, share in zip(items, (0.7, 0.4), strict=True):
                plain, value = (
                    self._plain(name, item),
                    limit(item, "above" if upper else "below", design + share * margin),
                )
                text = f"{plain.message[:-1]}, and the plant trips at {instrument.measure.from_si(trip):g} {unit}."
                limited = replace(plain, high=value) if upper else replace(plain, low=value)
                yield replace(
                    limited,
                    message=text,
                    deadband=rounded(max(abs(margin) / 20, 2 * noise)),
                    on_delay_s=float(share < 0.5),
                )
        if loop is None:
            return
        patience_s = rounded(max(15.0, 30 * loop.reset_min))
        if not loop.master:
            band, plain = limit("DEV", "above", rounded(max(band, 8 * noise))), self._plain(name, "DEV")
            low = -math.inf if self._trips.limit_on(instrument.measures) is not None else -band
            unless = (*plain.suppressed_by, _STARTING)
            yield replace(plain, low=low, high=band, deadband=band / 4, on_delay_s=patience_s, suppressed_by=unless)
        if loop.valve:
            plain, high = self._plain(name, "SAT"), limit("SAT", "above", loop.op_high - 1, "%")
            yield replace(
                plain,
                high=high,
                deadband=5,
                on_delay_s=patience_s,
                priority=Priority.HIGH if loop.opens_on_bad else Priority.LOW,
            )
