"""Judges each instrument by its own signal: how it scatters, and whether it is Bad, frozen, noisy or implausible."""

import math
from collections.abc import Collection

import numpy as np

from supervisor.perception.followed import Followed, is_temperature
from supervisor.perception.signals.cadence import RHYTHM, Cadence, Flags, Rhythm
from twin.compiled import Array, kernel
from twin.description.flowsheet import Instrument

_WINDOW, _KEPT_BENDS = 12, 7
# The mean of the smallest 7 of 10 absolute second differences of unit white noise.
_USUAL_BEND = 0.525 * 6**0.5
_NOISY_RATIO = 2.0
_SURPRISED = 3.0
# An instrument may scatter this much more than rated from the start, and still be healthy.
_MOST_AS_FOUND = 4.0
_ACQUAINTED_WINDOWS = 12
# Stillness that chance explains less often than this is a freeze.
_CHANCE = 1e-8
_STILL_S = 0.5
# Even a finely resolved reading repeats itself in up to this share of its samples.
_RARELY = 0.01
# A reading is implausible if it stays under this share of what the balances give, and this share of its range below.
_FAINT, _MISSING = 0.25, 0.1
_FAINT_S, _FAINT_SAMPLES = 30, 3


@kernel
def _scatter(windows: Array, samples: Array, noise: Array) -> None:
    """Append samples to the windows. Noise comes from second differences, which neither a trend nor a step moves."""
    bends = np.empty(_WINDOW - 2)
    for column in range(len(windows)):
        window, noise[column], grew = windows[column], math.nan, False
        for value in samples[:, column]:
            if not math.isnan(value):
                for place in range(_WINDOW - 1):
                    window[place] = window[place + 1]
                window[-1], grew = value, True
        if grew and not math.isnan(window[0]):
            for place in range(len(bends)):
                bend, rank = abs(window[place] - 2 * window[place + 1] + window[place + 2]), place
                while rank and bends[rank - 1] > bend:
                    bends[rank], rank = bends[rank - 1], rank - 1
                bends[rank] = bend
            noise[column] = bends[:_KEPT_BENDS].sum() / (_KEPT_BENDS * _USUAL_BEND)


def rated_noise(instrument: Instrument) -> float:
    """The floors stand for model error where an instrument is described as perfect."""
    span = instrument.high - instrument.low
    floor = 0.02 / instrument.measure.scale if is_temperature(instrument.unit) else 0.001 * span
    return math.hypot(instrument.noise.constant or floor, instrument.resolution / 12**0.5)


def _repeats(tag: Rhythm) -> bool:
    return tag.repeats > _RARELY * tag.samples


def _is_round(value: float) -> bool:
    """Whether it has few decimals, or is a 32-bit number, which a historian prints to 15 digits."""
    return round(value, 5) == value or math.isclose(float(np.float32(value)), value, rel_tol=1e-13)


class Screening:
    """`noise` moves only in steps, as each change of it reopens the plan. `white` follows the signal closely."""

    def __init__(self, part: Followed, scan_s: float, loops: Collection[str]) -> None:
        self._instruments, self._scan_s, count = part.instruments, scan_s, len(part.instruments)
        self._spans = np.array([each.high - each.low for each in part.instruments])
        quanta = np.array([each.resolution or 0.001 * (each.high - each.low) for each in part.instruments])
        self.cadence = Cadence(scan_s, [each.period_s for each in part.instruments], quanta, np.zeros(count))
        self.rated = np.array([rated_noise(each) for each in part.instruments])
        self.usual, self.noise, self.white = self.rated.copy(), self.rated.copy(), 0.8 * self.rated
        self.misfits = np.ones(count)  # the estimator's recent squared innovations
        self.failed, self.frozen = [False] * count, [False] * count
        self.shortfalls = [0.0] * count  # by how much each implausible reading is too low
        # A meter may be right about a blocked line, and what a loop acts on has to stay in the model.
        self._faint = {
            place: (0, 0)
            for place, each in enumerate(part.instruments)
            if not (each.name in loops or place in part.meters.values() or is_temperature(each.unit))
        }
        self._faint_scans = _FAINT_S * part.pace / scan_s
        self.noise_is_on = self._sensors_repeat = False
        # Between samples further apart, the plant's own movement would pass for noise.
        self._longest_scans = 2 * max(part.pace, 1) / scan_s
        self._windows, self._instant = np.full((count, _WINDOW), math.nan), np.zeros(count)
        self._seen, self._lively, self._errors = [0.0] * count, [False] * count, [0.0] * count

    def live(self, sensor: int) -> bool:
        return not (self.failed[sensor] or self.frozen[sensor] or self.shortfalls[sensor])

    def noisy(self, sensor: int) -> bool:
        """A reading that flickers between two steps is not."""
        noise = self.noise[sensor] / _NOISY_RATIO
        return self.live(sensor) and bool(noise > self.usual[sensor] and noise > self.step(sensor))

    def step(self, sensor: int) -> float:
        """The resolution that a reading has shown by repeating itself, or else 0."""
        tag = RHYTHM.view(self.cadence.rhythms[sensor])
        is_coarse = tag.shortest <= 1 and tag.changes > 2 and tag.repeats > 0.2 * tag.samples
        return float(min(tag.quantum, 0.01 * self._spans[sensor])) if is_coarse else 0.0

    @property
    def exact(self) -> bool:
        """Whether every scan's readings arrive as the PLC had them, as far as can be told."""
        return not (
            (self._sensors_repeat and self.noise_is_on) or (self.cadence["period"] > self.cadence["shortest"]).any()
        )

    @property
    def deviations(self) -> Array:
        """Of the white noise, and never much less than rated."""
        return np.asarray(
            np.maximum(np.where(self.white < 0.85 * self.rated, 0.75, 1.0) * self.rated, 0.95 * self.white)
        )

    @property
    def coloured(self) -> Array:
        """The variance that persists over several samples: rated noise that is not seen to be white, and coarseness."""
        missing = np.where(self.white < 0.85 * self.rated, self.rated**2 / 2, 0.0)
        quanta = np.minimum(self.cadence["quantum"], 0.01 * self._spans)
        return np.asarray(missing * self.noise_is_on + self.cadence["held_share"] ** 4 * quanta**2 / 2)

    def sample(self, scans: Array, arrived: Flags, expected: Array) -> Array:
        """The readings that are samples of a live instrument, and NaN for the rest. `expected` is the model's."""
        samples = self.cadence.samples(scans, arrived)
        self.failed = np.isnan(scans[-1]).tolist()
        self._sensors_repeat = bool((self.cadence["repeats"] > _RARELY * self.cadence["samples"] + 1).any())
        for sensor, still in enumerate(self.cadence["still"].tolist()):
            error = float(expected[sensor] - scans[-1, sensor])
            if not still or math.isnan(self._errors[sensor]):
                self._errors[sensor], self.frozen[sensor] = error, False
            else:
                rhythm = RHYTHM.view(self.cadence.rhythms[sensor])
                # A model that was behind at the last change, and has since caught up, has not left the reading.
                departure = min(abs(error - self._errors[sensor]), abs(error))
                rhythm.frozen = self.frozen[sensor] = self._is_frozen(sensor, rhythm, departure)
                # In a tag that has never repeated itself, this may be the beginning of a freeze.
                if rhythm.frozen or (self.noise_is_on and rhythm.changes >= _WINDOW and not _repeats(rhythm)):
                    samples[samples[:, sensor] == rhythm.value, sensor] = math.nan
                elif rhythm.shortest > 1 and self.noise_is_on:
                    samples[:, sensor] = math.nan
        for sensor in self._faint:
            self._doubt(sensor, float(scans[-1, sensor]), float(expected[sensor]), samples[:, sensor])
        return samples

    def _doubt(self, sensor: int, reading: float, expected: float, samples: Array) -> None:
        """A dry or fouled probe shows a fraction of the truth. No bias or drift fits that, so it is left out."""
        was_faint = bool(self.shortfalls[sensor])
        missing = (expected - reading) / self._spans[sensor]
        if not (reading < _FAINT * (1 + was_faint) * expected and missing > _MISSING / (1 + was_faint)):
            self._faint[sensor], self.shortfalls[sensor] = (0, 0), 0.0
            return
        scans, seen = self._faint[sensor]
        self._faint[sensor] = scans, seen = scans + len(samples), seen + int(np.isfinite(samples).sum())
        if scans >= self._faint_scans and seen >= _FAINT_SAMPLES:
            self.shortfalls[sensor], samples[:] = expected - reading, math.nan

    def _is_frozen(self, sensor: int, tag: Rhythm, departure: float) -> bool:
        instrument, is_slow = self._instruments[sensor], tag.shortest > 1
        if tag.still <= 2 * tag.longest or (
            not is_slow and (tag.still < 2 or tag.since_change * self._scan_s < _STILL_S)
        ):
            return False
        # Within a deadband, a reading may rest for long, and the model's first guess may be far off.
        coarse = self._sensors_repeat and not is_slow
        overdue = not coarse or tag.since_change > 10 * self._longest_scans
        step = min(tag.quantum, 0.01 * self._spans[sensor])
        if overdue and (tag.frozen or departure > (4 if coarse else 2) * step + 4 * self.rated[sensor]):
            return True
        # A transmitter stops at the ends of its range, and a signal with no noise may really be still.
        if not (self.noise_is_on and instrument.noise.constant and instrument.low != tag.value != instrument.high):
            return False
        # Another system's tag may be calculated or compressed, so one that has never scattered need not begin to.
        if not (self.exact or is_slow) and tag.changes < _WINDOW:
            return False
        is_round = _is_round(tag.value)
        may_repeat = is_round or self._sensors_repeat or self.cadence["changes"].sum() < _WINDOW
        # Noise that is slight beside the resolution moves a reading only while it is near a step.
        if (
            may_repeat
            and (is_round or _repeats(tag) or not tag.changes)
            and instrument.noise.constant < 0.45 * tag.quantum
        ):
            return False
        if may_repeat and not is_slow and (tag.changes < 4 * _WINDOW or tag.period > self._longest_scans):
            return False
        repeat = (tag.repeats + (0.5 if may_repeat else _CHANCE / 2)) / (tag.samples - tag.still + 0.5)
        return repeat < (0.7 if tag.samples > 20 * _WINDOW else 0.1) and repeat**tag.still < _CHANCE

    def learn_noise(self, samples: Array, seconds: float) -> None:
        """For a flow, give what its valve leaves unexplained, as a moving valve is no noise."""
        _scatter(self._windows, samples, self._instant)
        periods, rated = self.cadence["period"].tolist(), self.rated.tolist()
        for sensor, instant in enumerate(self._instant.tolist()):
            if instant >= 0 and periods[sensor] <= self._longest_scans:
                self._lively[sensor] = instant > 0.1 * rated[sensor]
                if periods[sensor] > 1 and self.misfits[sensor] < _SURPRISED:
                    # Between sparse samples the plant itself may swing, and the model knows if it does.
                    instant = min(instant, max(1.2 * rated[sensor], self.white[sensor]))
                windows = min(seconds / (periods[sensor] * self._scan_s * _WINDOW), 1.0)
                self._follow_noise(sensor, instant, windows, rated[sensor])
        judged = [lively for lively, seen in zip(self._lively, self._seen, strict=True) if seen]
        self.noise_is_on = sum(judged) >= 0.4 * len(judged) if judged else bool(self.cadence["changes"].any())

    def _follow_noise(self, sensor: int, instant: float, windows: float, rated: float) -> None:
        white, stated, seen = float(self.white[sensor]), float(self.noise[sensor]), self._seen[sensor] + windows
        sudden = instant > 5 * max(white, rated) or (stated > 5 * rated and instant < stated / 8)
        white = instant if sudden else white + windows * max(0.06, 1 / (seen + 2)) * (instant - white)
        self.white[sensor], self._seen[sensor] = white, seen
        if seen < _ACQUAINTED_WINDOWS:
            self.usual[sensor] = white if 1.5 * rated < white < _MOST_AS_FOUND * rated else rated
        if white < 1.5 * rated:
            self.noise[sensor] = rated
        elif not 0.75 * stated < white < 1.25 * stated:
            self.noise[sensor] = white
