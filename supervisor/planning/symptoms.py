"""Evidence of danger that needs no model: what an operator would read off the trends."""

import math
from dataclasses import dataclass

from supervisor.planning.predictor import trip_limits
from twin.description.expressions import fields_in
from twin.description.flowsheet import Instrument, Limit
from twin.description.plant import Plant
from twin.measurements import Measurements
from twin.tags.declarations import Mode

# In multiples of the plant's response time.
_SMOOTHING, _VALVE_SMOOTHING, _RESERVE_SMOOTHING, _BASELINE = 0.15, 0.06, 0.5, 20
_LOOK_AHEAD = 1.5
# In shares of the room between a setpoint and the trip.
_NOISE, _CALM, _LEAVING, _FAR = 0.02, 0.1, 0.25, 0.5
_LITTLE_RESERVE, _NO_RESERVE = 93.0, 96.0  # % of a valve's travel


@dataclass(frozen=True)
class Symptom:
    """An `acute` one leaves no time to try a small step first."""

    words: str
    acute: bool


class _Approach:
    """One instrument's reading against a trip limit, in shares of the room that its setpoint leaves."""

    def __init__(self, sensor: Instrument, limit: Limit, has_loop: bool, response_s: float) -> None:
        self._sensor, self._has_loop, self._response_s = sensor, has_loop, response_s
        self._limit, self._sign = sensor.measure.from_si(limit.value), 1 if limit.upper else -1
        self._level = self._usual = math.nan
        self._slope = self._earlier_slope = self.excess = 0.0

    @property
    def rising(self) -> bool:
        return self.excess > _NOISE and self._slope > 0

    def watch(self, now: Measurements, responses: float) -> Symptom | None:
        """`responses` is the time since the last call."""
        name, reading = self._sensor.name, now[self._sensor.tag]
        if math.isnan(reading):
            return None
        if math.isnan(self._level):
            self._level = self._usual = reading
        gain = -math.expm1(-responses / _SMOOTHING)
        self._level += (change := gain * (reading - self._level))
        self._slope += gain * (self._sign * change / responses - self._slope)
        self._earlier_slope += gain * (self._slope - self._earlier_slope)
        self._usual -= math.expm1(-responses / _BASELINE) * (reading - self._usual)
        regulated = self._has_loop and now[f"{name}.MODE"] != Mode.MAN
        wanted = now[f"{name}.WSP"] if regulated else self._usual
        room = max(self._sign * (self._limit - wanted), 1e-9)
        self.excess = self._sign * (self._level - wanted) / room
        coming = self.excess + _LOOK_AHEAD * self._slope / room
        if self.excess > _CALM and coming > _FAR and self._slope > self._earlier_slope:
            return Symptom(f"{name} is heading for its trip ever faster", True)
        if self.excess > (_LEAVING if regulated else _FAR) and self._slope > 0:
            gap = f"{abs(self._level - wanted):.3g} {self._sensor.unit}"
            return Symptom(f"{name} has left its {'setpoint' if regulated else 'usual value'} by {gap}", coming > _FAR)
        return None


class Symptoms:
    """`worst` is the gravest one now, if there is any. `calm_s` is how long the plant has rested on its setpoints."""

    def __init__(self, plant: Plant, response_s: float) -> None:
        sheet, self._response_s = plant.flowsheet, response_s
        alone = {trip.limits[0] for trip in sheet.trips if len(trip.limits) == 1}
        self._approaches = [
            _Approach(sensor, limit, sensor.name in sheet.loops, response_s)
            for limit in trip_limits(sheet)
            for sensor in sheet.instruments.values()
            if limit in alone
            and not limit.on_rate
            and fields_in(sensor.measures) == fields_in(sheet.watched[limit.signal].value)
            and sensor.measure.dimension == sheet.watched[limit.signal].measure.dimension
        ]
        self._cooling = {valve.loop: 0.0 for valve in sheet.coolant_valves if valve.loop}
        self._mean_cooling = dict(self._cooling)
        self._setpoints = [tag.replace(".SP", ".WSP") for tag in plant.table.movables]
        self._time_s, self._standing = math.nan, list[float]()
        self.worst: Symptom | None = None
        self.calm_s = math.inf

    def watch(self, now: Measurements) -> None:
        elapsed_s, self._time_s = now.time_s - self._time_s, now.time_s
        responses = (elapsed_s if elapsed_s > 0 else 1.0) / self._response_s
        try:
            found = [symptom for each in self._approaches if (symptom := each.watch(now, responses))]
            standing = [now[tag] for tag in self._setpoints]
            outputs = {loop: now[f"{loop}.OP"] for loop in self._cooling}
        except KeyError:  # a log or a server that lacks these tags
            return
        if not elapsed_s > 0:
            self._cooling |= outputs
        moved, self._standing = standing != (self._standing or standing), standing
        for loop, output in outputs.items():
            self._cooling[loop] -= math.expm1(-responses / _VALVE_SMOOTHING) * (output - self._cooling[loop])
            # While a setpoint ramps down, a wide open valve is only doing as it is told.
            aim = min(output, _LITTLE_RESERVE) if moved else output
            self._mean_cooling[loop] -= math.expm1(-responses / _RESERVE_SMOOTHING) * (aim - self._mean_cooling[loop])
            if self._cooling[loop] > _NO_RESERVE and any(each.rising for each in self._approaches):
                found.append(Symptom(f"the valve of {loop} is wide open, and that is not enough", True))
            elif self._mean_cooling[loop] > _LITTLE_RESERVE:
                found.append(Symptom(f"the valve of {loop} has little cooling in reserve", False))
        self.worst = max(found, key=lambda symptom: symptom.acute, default=None)
        restless = moved or found or any(abs(each.excess) > _CALM for each in self._approaches)
        self.calm_s = 0.0 if restless else self.calm_s + responses * self._response_s
