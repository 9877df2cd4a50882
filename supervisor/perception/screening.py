"""Judges each instrument by its own signal: Bad, frozen or noisy."""

import numpy as np

from twin.compiled import Array, kernel
from twin.description.plant import Plant

FAST_SENSORS = ("TIC101", "TIC102", "TI103", "FIC101", "FI102")
SENSORS = (*FAST_SENSORS, "AI101")
REACTOR, JACKET, SUPPLY, FEED, COOLANT, ANALYSER = range(len(SENSORS))

_WINDOW_SCANS = 12
_STILL_SCANS = 6
_NOISY_RATIO = 2.0
# The median absolute second difference of unit white noise.
_MEDIAN_BEND = 0.6745 * 6**0.5


@kernel
def _slide(window: Array, newest: Array, noise: Array, travel: Array) -> None:
    """Append scans to the window. Noise comes from second differences, which neither a trend nor a step moves."""
    keep = max(len(window) - len(newest), 0)
    window[:keep] = window[len(window) - keep :].copy()
    window[keep:] = newest[keep - len(window) :]
    bends = np.empty(len(window) - 2)
    for column in range(window.shape[1]):
        signal = window[:, column]
        for scan in range(len(bends)):
            bends[scan] = abs(signal[scan] - 2 * signal[scan + 1] + signal[scan + 2])
        noise[column] = np.median(bends) / _MEDIAN_BEND if np.isfinite(bends.sum()) else np.nan
        travel[column] = 0.0
        for scan in range(len(signal) - _STILL_SCANS, len(signal)):
            travel[column] += abs(signal[scan] - signal[scan - 1])


class Screening:
    def __init__(self, plant: Plant) -> None:
        instruments = plant.instruments
        temperature, flow = instruments.temperature_noise_k, instruments.flow_noise_l_min
        self._period_s = instruments.analyser_period_s
        self._has_noise = [temperature > 0] * 3 + [flow > 0] * 2 + [instruments.analyser_noise_mol_l > 0]
        # The floors stand for model error where a plant's instruments are perfect.
        self.rated = [max(temperature, 0.02)] * 3 + [max(flow, 0.001 * plant.valves.coolant_max_l_min)] * 2
        self.rated.append(max(instruments.analyser_noise_mol_l, 0.002 * plant.reactor.feed_concentration_mol_l))
        self.noise = list(self.rated)
        self.failed = [False] * len(SENSORS)
        self.frozen = [False] * len(SENSORS)
        self.noise_is_on = False
        self.new_sample = False
        self._smoothed = list(self.rated)
        self._window = np.full((_WINDOW_SCANS, len(FAST_SENSORS) + 2), np.nan)
        self._instant, self._travel = np.zeros((2, self._window.shape[1]))
        self._sample, self._sample_age_s = np.nan, 0.0

    def live(self, sensor: int) -> bool:
        return not (self.failed[sensor] or self.frozen[sensor])

    def noisy(self, sensor: int) -> bool:
        return self.live(sensor) and self.noise[sensor] > _NOISY_RATIO * self.rated[sensor]

    def meet(self, readings: Array) -> None:
        """In mid-run a sensor may be frozen already, which must be known before its first reading is used."""
        for _ in range(-(-_WINDOW_SCANS // len(readings))):
            self.update(readings, np.zeros((len(readings), 2)), float(readings[-1, ANALYSER]))
        self._sample = np.nan

    def update(self, readings: Array, flow_errors: Array, expected_reactant: float) -> None:
        """`flow_errors` are the two flows less what their valves explain, as a moving valve is no noise."""
        _slide(self._window, np.hstack((readings[:, :ANALYSER], flow_errors)), self._instant, self._travel)
        instant, travel = self._instant.tolist(), self._travel.tolist()
        instant[FEED], instant[COOLANT] = instant[-2:]
        self.failed = np.isnan(readings.sum(axis=0)).tolist()
        self.noise_is_on = sum(instant[sensor] > 0.1 * self.rated[sensor] for sensor in range(ANALYSER)) >= 3 or (
            self.noise_is_on and sum(travel[sensor] > 0.1 * self.rated[sensor] for sensor in range(ANALYSER)) >= 2
        )
        for sensor in range(ANALYSER):
            # With the noise off a still signal may be true, but the two temperatures cannot move apart.
            partner_moves = sensor in (REACTOR, JACKET) and travel[REACTOR + JACKET - sensor] > 1e-4
            should_move = partner_moves or (self.noise_is_on and self._has_noise[sensor])
            self.frozen[sensor] = travel[sensor] == 0 and (should_move or self.frozen[sensor])
            if self.live(sensor) and instant[sensor] >= 0:
                self._follow_noise(sensor, instant[sensor])
        self._watch_analyser(float(readings[-1, ANALYSER]), expected_reactant)

    def _follow_noise(self, sensor: int, instant: float) -> None:
        smoothed, rated, stated = self._smoothed[sensor], self.rated[sensor], self.noise[sensor]
        sudden = instant > 5 * max(smoothed, rated) or (stated > 5 * rated and instant < stated / 8)
        smoothed = self._smoothed[sensor] = instant if sudden else smoothed + 0.06 * (instant - smoothed)
        # The stated figure moves only in steps, as each change of it reopens the plan.
        if smoothed < 1.5 * rated:
            self.noise[sensor] = rated
        elif not 0.75 * stated < smoothed < 1.25 * stated:
            self.noise[sensor] = smoothed

    def _watch_analyser(self, reading: float, expected: float) -> None:
        # A first reading, or one held over from before a failure, is of unknown age.
        changed = not self.failed[ANALYSER] and reading != self._sample
        self.new_sample = changed and not np.isnan(self._sample)
        self._sample, self._sample_age_s = (reading, 0.0) if changed else (self._sample, self._sample_age_s + 1)
        should_move = (self.noise_is_on and self._has_noise[ANALYSER]) or abs(reading - expected) > 4 * self.rated[
            ANALYSER
        ]
        if changed or self.failed[ANALYSER]:
            self.frozen[ANALYSER], self._sample_age_s = False, 0.0
        elif self._sample_age_s >= self._period_s + 0.5:
            self.frozen[ANALYSER] |= should_move
        elif self._sample_age_s >= self._period_s:
            self.frozen[ANALYSER] |= self.noise_is_on and self._has_noise[ANALYSER]
