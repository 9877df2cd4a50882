"""Turns measurements of any rate into scans: which readings are samples, and how far each valve was open."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from supervisor.perception.followed import followed
from supervisor.perception.signals.cadence import Cadence, Flags
from supervisor.perception.signals.mirror import Mirror
from supervisor.perception.signals.screening import Screening
from supervisor.perception.signals.valves import ValveObserver, opening_at, position_for
from twin.compiled import Array
from twin.description.expressions import evaluate, fields_in
from twin.description.plant import Plant

# A meter's offset below this share of the full flow may itself be the first sign of sticking, so it is left in.
_SLIGHT_OFFSET = 0.03
# Nor can it be told at once from a loss of flow.
_SURE_OFFSET_S = 10
# A trip is reported at once, but readings may come this much later.
_TRIP_DOUBT_S = 5.0
_UNKNOWN_OPENING = 0.1


class Scans(NamedTuple):
    """Each has a row for each scan. `spreads` are the variances of the openings."""

    samples: Array
    openings: Array
    spreads: Array


class Expected(NamedTuple):
    """What the estimator expects of each instrument: its true value, its offset, and the variance of its colour."""

    values: Array
    offsets: Array
    colours: Array
    valves_act: list[bool]  # False for a valve that no longer sets its meter's flow, as when its drum is empty


class Intake:
    """What is learned of a valve's curve lowers its opening. `reshaped` sums the logarithms of that for each valve:
    in one row as far as its gain has made up for it, and in another the rest.
    """

    def __init__(self, plant: Plant, columns: Mapping[str, int]) -> None:
        self._plant, self._part, part = plant, followed(plant), followed(plant)
        self.mirror, self.screening = Mirror(plant, columns), Screening(part, plant.scan_s, plant.flowsheet.loops)
        self.has = [each.tag in columns for each in part.instruments]
        self._columns = np.array([columns.get(each.tag, 0) for each in part.instruments], dtype=np.int64)
        self._trip_column, count = columns.get("SIS.Tripped"), len(part.valves)
        self._commands = Cadence(plant.scan_s, [0.0] * count, np.zeros(count), np.full(count, 4.0))
        self.shares = [plant.design[f"{device.field}.share"] for device in part.devices]
        self._switching_s, self._designed = 0.0, self.shares
        self._behind_devices = [
            any(name.startswith("device.") for name in fields_in(x.measures)) for x in part.instruments
        ]
        # If the source has neither a valve's command nor its meter, only the balances can tell what it passes.
        metered = zip((part.meters.get(valve.name) for valve in part.valves), self.mirror.commanded, strict=True)
        self.meters = [place if place is not None and (known or self.has[place]) else None for place, known in metered]
        self.valves, self.full_flows = [], []
        for valve, place in zip(part.valves, self.meters, strict=True):
            meter = None if place is None else part.instruments[place]
            self.valves.append(
                ValveObserver(valve, plant.scan_s, meter.lag_s.constant + meter.dead_time_s if meter else 0)
            )
            self.full_flows.append(
                evaluate(meter.true_value, plant.design | {f"{valve.field}.opening": 1}) if meter else 1
            )
        self.reshaped, self._offset_s, self._last_commands = np.zeros((2, count)), [0.0] * count, np.zeros(count)
        self.tripped, self._since_trip_s, self._meeting = 0.0, math.inf, True

    @property
    def as_designed(self) -> bool:
        """Whether the tags arrive exactly, and each on-off valve and motor is as at the design point."""
        return self.shares == self._designed and self.screening.exact

    @property
    def positions(self) -> list[float]:
        """Each valve's, and then each device's share."""
        return [*(observer.best.position for observer in self.valves), *self.shares]

    def _switch(self, seconds: float, samples: Array) -> bool:
        """Follow the devices by their feedback. While one is on its way, what measures it directly is left out."""
        values, index, shares = self.mirror.values, self._plant.index, []
        for device in self._part.devices:
            on, off = (
                f"signal.{device.name}.{item}.reading"
                for item in (("ZSO", "ZSC") if device.is_valve else ("Running", ""))
            )
            shares.append(
                float(values[index[on]] + (1 - values[index[off]] if off in index else values[index[on]])) / 2
            )
        self._switching_s -= seconds
        if shares != self.shares and not self._meeting:
            self._switching_s = _TRIP_DOUBT_S + max(max(each.up_s, each.down_s) for each in self._part.devices)
        self.shares = shares
        if self._switching_s > 0:
            samples[:, self._behind_devices] = math.nan
        return self._switching_s > 0

    def readings(self, scans: Array) -> Array:
        readings = scans.take(self._columns, axis=-1)
        return readings if all(self.has) else np.where(self.has, readings, math.nan)

    def meet(self, first: Array) -> None:
        """Call it with the first scan, and with the first after a long gap."""
        self.mirror.meet(first)
        self._meeting, self.tripped = True, self._trips(first[None])[0]

    def _trips(self, scans: Array) -> Array:
        return np.zeros(len(scans)) if self._trip_column is None else np.fmax(scans[:, self._trip_column], 0)

    def update(self, scans: Array, arrived: Flags, expected: Expected) -> Scans:
        """`scans` has every scan, with the last values held where no row `arrived`."""
        scan_s, screening, readings, tripped = (
            self._plant.scan_s,
            self.screening,
            self.readings(scans),
            self._trips(scans),
        )
        commands, samples = (
            self.mirror.update(scans, screening.exact),
            screening.sample(readings, arrived, expected.values),
        )
        switching = bool(self.shares) and self._switch(len(scans) * scan_s, samples)
        self._since_trip_s = 0 if tripped[-1] != self.tripped else self._since_trip_s + len(scans) * scan_s
        self.tripped, steady = tripped[-1], samples.copy()
        for place, meter in enumerate(self.meters):
            if not self.mirror.commanded[place] and meter is not None:
                flows = np.nan_to_num(readings[:, meter] / self.full_flows[place], nan=self.valves[place].opening)
                commands[:, place] = position_for(flows, self.valves[place].best.curve)
            elif not self.mirror.commanded[place]:
                commands[:, place] = 50.0
        sampled = self._commands.samples(commands, arrived)
        openings, spreads = np.empty((2, *commands.shape))
        for place, (valve, meter) in enumerate(zip(self._part.valves, self.meters, strict=True)):
            flows = self._flows(place, samples, expected)
            if meter is not None and self._behind_devices[meter] and self.shares != self._designed:
                flows[:] = math.nan
            if valve.on_trip == "close" and (tripped.any() or self._since_trip_s < _TRIP_DOUBT_S):
                flows[:] = math.nan
            if self._meeting:
                self.valves[place].meet(commands[0, place], next(iter(flows[flows == flows]), math.nan))
                self._last_commands[place] = commands[0, place]
            forced = tripped * (valve.on_trip == "open")
            track = self._observe(place, commands[:, place].copy(), sampled[:, place], arrived, flows, forced, expected)
            passing = 1 - tripped if valve.on_trip == "close" else 1
            openings[:, place], spreads[:, place] = track[0] * passing, track[1] * passing
            if valve.on_trip == "close" and self._since_trip_s < _TRIP_DOUBT_S:
                spreads[:, place] = max(self._plant.design[f"{valve.field}.opening"], track[0, -1]) ** 2
            if meter is not None:
                # Only where the valve's position is well known is what it leaves unexplained the meter's noise.
                known = track[1] * self.full_flows[place] ** 2 < 0.3 * screening.noise[meter] ** 2
                steady[:, meter] = np.where(known, track[2] * self.full_flows[place], math.nan)
        spreads += switching * (openings / 2) ** 2
        screening.learn_noise(steady, len(scans) * scan_s)
        self._meeting = False
        return Scans(samples, openings, spreads)

    def _flows(self, place: int, samples: Array, expected: Expected) -> Array:
        meter = self.meters[place]
        if meter is None or not (self.mirror.commanded[place] and expected.valves_act[place]):
            return np.full(len(samples), math.nan)
        offset = expected.offsets[meter] / self.full_flows[place]
        self._offset_s[place] = (self._offset_s[place] + len(samples) * self._plant.scan_s) * (
            abs(offset) > _SLIGHT_OFFSET
        )
        sure = self._offset_s[place] > _SURE_OFFSET_S * self._part.pace
        return np.asarray(samples[:, meter] / self.full_flows[place] - offset * sure)

    def _observe(
        self,
        place: int,
        commands: Array,
        sampled: Array,
        arrived: Flags,
        flows: Array,
        forced: Array,
        expected: Expected,
    ) -> Array:
        observer, meter, last = self.valves[place], self.meters[place], commands[-1]
        period, scatter = float(self._commands["period"][place]), float(self._commands["scatter"][place])
        if period == 1 and arrived.all():
            scatter = 0.0
        elif (known := np.flatnonzero(sampled == sampled)).size:
            if (gap := np.diff(known, prepend=-1).max()) > period:
                period, scatter = gap, 2 * scatter + (last - self._last_commands[place]) ** 2 / 12
            commands = np.interp(np.arange(len(commands)), [-1, *known], [self._last_commands[place], *sampled[known]])
        self._last_commands[place], noise, colour, before = last, 1.0, 0.0, observer.best
        if meter is not None:
            noise = (self.screening.deviations[meter] / self.full_flows[place]) ** 2
            colour = expected.colours[meter] / self.full_flows[place] ** 2
        track = observer.update(commands, flows, forced, scatter, period, noise, colour)
        reshaped = math.log(max(opening_at(observer.best.position, before.curve), 1e-3) / max(track[0, -1], 1e-3))
        regained = math.log(max(observer.best.gain, 1e-3) / max(before.gain, 1e-3))
        shared = math.copysign(min(abs(reshaped), abs(regained)), reshaped) * (reshaped * regained > 0)
        self.reshaped[:, place] += shared, reshaped - shared
        if meter is None or not self.screening.live(meter):
            # A valve that nobody watches is surely not quite as quick as described, and may be stuck.
            track[1] += (0.3 * np.ptp(track[0])) ** 2 + ((0.1 if observer.sticks else 0.005) * track[0]) ** 2
        if not self.mirror.commanded[place]:
            track[1] += 4 * noise if meter is not None and self.screening.live(meter) else _UNKNOWN_OPENING**2
        return track
