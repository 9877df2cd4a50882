"""The state of the plant and its faults, with their uncertainty, from measurements alone."""

import math

import numpy as np
from twin.plc.state import PLANT, design_point

from supervisor.perception import hypotheses
from supervisor.perception.hypotheses import Bank
from supervisor.perception.joining import standing_faults
from supervisor.perception.kalman import TRACKED
from supervisor.perception.model import ESTIMATE, Flow, Inputs
from supervisor.perception.screening import ANALYSER, COOLANT, FEED, JACKET, REACTOR, SENSORS, SUPPLY, Screening
from supervisor.perception.valves import ValveObserver
from twin.compiled import Array
from twin.description.plant import Plant
from twin.measurements import Measurements

_INDEX = ESTIMATE.index
# Joining in mid-run, faults may be standing already: for a while, onsets are taken as far likelier.
_JOINING_S = 15
_JOINING_BOOST = 300.0
# Hotter than this above the trip limit, a runaway is too stiff for the filter, which waits for the reset.
_TOO_HOT_K = 8.0
# The sum of squared normalised innovations, about 4 on average, that no chance explains.
_SURPRISING = 30.0
_MISFIT_LIMIT = 20.0
_MOST_AT_ONCE = 3
# Lost or tangled for this long, it forgets its explanations and looks afresh.
_PATIENCE_S = 60
# In a plant near rest, the analyser's standing sample is this many times its noise from the truth.
_AGED_SAMPLE = 2.0


def _vector(values: dict[str, float]) -> Array:
    vector = np.zeros(TRACKED)
    for name, value in values.items():
        vector[_INDEX[name]] = value
    return vector


def typical_sizes(plant: Plant) -> dict[str, float]:
    """How large a step in each fault tends to be. A ramp covers half of that in a minute."""
    valves = plant.valves
    return {
        "heat_transfer": 25.0,
        "catalyst_activity": 25.0,
        "feed_concentration": 15.0,
        "feed_temperature": 10.0,
        "coolant_temperature": 7.0,
        "tic101": 4.0,
        "tic102": 4.0,
        "ti103": 4.0,
        "fic101": 0.1 * valves.feed_max_l_min,
        "fi102": 0.1 * valves.coolant_max_l_min,
        "ai101": 0.1 * plant.reactor.feed_concentration_mol_l,
        "feed_valve": 0.4,
        "coolant_valve": 0.5,
    }


class Estimator:
    def __init__(self, plant: Plant, first: Measurements) -> None:
        self.plant = plant
        self._parameters = PLANT.pack(plant)
        self._reading_columns = [first.columns[f"{sensor}.PV"] for sensor in SENSORS]
        self.screening = Screening(plant)
        self.feed_valve = ValveObserver(plant, plant.valves.feed_max_l_min, first.series("FIC101.OP")[0])
        self.coolant_valve = ValveObserver(plant, plant.valves.coolant_max_l_min, first.series("TIC102.OP")[0])
        self._full_flows = {FEED: plant.valves.feed_max_l_min, COOLANT: plant.valves.coolant_max_l_min}
        concentration, sizes = plant.reactor.feed_concentration_mol_l, typical_sizes(plant)
        self._jumps = _vector(
            {f"level.{name}": size for name, size in sizes.items()}
            | {f"per_min.{name}": size / 2 for name, size in sizes.items() if not name.endswith("valve")}
            | {"reactant": 0.05 * concentration, "temperature": 2.0, "jacket_temperature": 2.0}
        )
        self._wander = (
            _vector(
                {"reactant": 2e-5 * concentration, "temperature": 5e-4, "jacket_temperature": 3e-4}
                | {"sensed_temperature": 5e-4, "sensed_jacket": 5e-4, "sensed_supply": 5e-4}
                | {f"variation.{name}": 1e-3 for name in ("heat_transfer", "catalyst_activity", "feed_concentration")}
            )
            ** 2
        )
        half_second = 0.5 / max(plant.instruments.temperature_lag_s, 1e-6)
        self._lag = (math.exp(-half_second), 1 + math.expm1(-half_second) / half_second)
        self.surprises = self.lost_s = 0
        self.joining = False
        self._misfit = 0.0
        self._met_at_s, self.met_s = -math.inf, math.inf
        self._start(first)
        if first.time_s > 1:
            self._meet(first)
            readings = first.scans.take(self._reading_columns, axis=1)
            self.screening.meet(readings)
            for valve, meter in ((self.feed_valve, FEED), (self.coolant_valve, COOLANT)):
                if self.screening.live(meter):
                    valve.meet(readings[0, meter])

    def variation_arrived(self, time_s: float) -> float:
        return min(time_s / max(60 * self.plant.variation.ramp_min, 1e-9), 1.0)

    def _start(self, measurements: Measurements) -> None:
        """The prior is the range of healthy plants; the temperatures are left to the first readings."""
        plant, ranges, design = self.plant, self.plant.variation, design_point(self.plant)
        joining = measurements.time_s > 1
        first = measurements.scans[0, self._reading_columns]
        fallback = (
            design.temperature,
            design.jacket_temperature,
            plant.jacket.coolant_temperature_k,
            0,
            0,
            design.reactant,
        )
        first = np.where(np.isnan(first) | (not joining), fallback, first)
        concentration = (ranges.feed_concentration_low_percent, ranges.feed_concentration_high_percent)
        temperature = (ranges.feed_temperature_low_k, ranges.feed_temperature_high_k)
        mean = _vector(
            {"reactant": first[ANALYSER], "sensed_supply": first[SUPPLY]}
            | dict.fromkeys(("temperature", "sensed_temperature"), first[REACTOR])
            | dict.fromkeys(("jacket_temperature", "sensed_jacket"), first[JACKET])
            | {
                "variation.feed_concentration": sum(concentration) / 2,
                "variation.feed_temperature": sum(temperature) / 2,
            }
        )
        # A little wider than the uniform ranges, so that a plant at their ends is no surprise.
        deviations = _vector(
            {
                "reactant": (0.2 if joining else 1e-3) * plant.reactor.feed_concentration_mol_l,
                "variation.heat_transfer": 0.7 * ranges.heat_transfer_percent,
                "variation.catalyst_activity": 0.7 * ranges.catalyst_activity_percent,
                "variation.feed_concentration": 0.35 * (concentration[1] - concentration[0]),
                "variation.feed_temperature": 0.35 * (temperature[1] - temperature[0]),
            }
            | dict.fromkeys(("sensed_temperature", "sensed_jacket", "sensed_supply"), 0.5 if joining else 0.01)
        )
        covariance = np.diag(deviations**2)
        for pair in (("temperature", "sensed_temperature"), ("jacket_temperature", "sensed_jacket")):
            together = _vector(dict.fromkeys(pair, 10.0 if joining else 0.01))
            covariance += np.outer(together, together)
        self.bank = Bank.healthy(mean, covariance)
        self.mean = mean
        self._tangled_s = 0
        self.following = True
        self._joined_s = measurements.time_s if joining else -math.inf

    def _meet(self, measurements: Measurements) -> None:
        """Call it after `_start`, on a plant of whose past nothing is known but what its tags show."""
        trims = {
            loop.lower(): trim
            for loop in (SENSORS[REACTOR], SENSORS[FEED])
            if (trim := measurements[f"{loop}.SP"] - measurements[f"{loop}.TARGET"])
        }
        sample = measurements[f"{SENSORS[ANALYSER]}.PV"]
        deviation = _AGED_SAMPLE * self.screening.rated[ANALYSER]
        self.bank = standing_faults(self.mean, self.bank.covariances[0], self._jumps, trims, sample, deviation)
        self._met_at_s = measurements.time_s

    def __getitem__(self, state: str) -> float:
        """A state's mean over all hypotheses."""
        return float(self.mean[_INDEX[state]])

    @property
    def leader(self) -> int:
        return int(self.bank.keys[self.bank.weights.argmax()])

    @property
    def tangled(self) -> bool:
        """The leading explanation is a patchwork of faults, which is more often a wrong turn than the truth."""
        present = self.leader & ((1 << hypotheses.KINDS) - 1)
        return present.bit_count() > _MOST_AT_ONCE or bool(self.leader >> hypotheses.UNKNOWN & 1)

    def update(self, measurements: Measurements) -> None:
        readings = measurements.scans.take(self._reading_columns, axis=1)
        screening, tripped = self.screening, measurements.series("SIS.Tripped") > 0
        errors = np.empty((len(readings), 2))
        valves = ((self.feed_valve, FEED, "FIC101.OP"), (self.coolant_valve, COOLANT, "TIC102.OP"))
        for column, (valve, meter, command) in enumerate(valves):
            # A small offset may itself be the first sign of sticking, so the observer must still see it.
            offset = self[f"level.{SENSORS[meter].lower()}"]
            flows = readings[:, meter] - (offset if abs(offset) > 0.03 * self._full_flows[meter] else 0.0)
            if screening.frozen[meter] or (screening.noise_is_on and flows[-1] == flows[-2]) or tripped.any():
                flows[:] = np.nan
            errors[:, column] = valve.update(measurements.series(command).copy(), flows, screening.noise[meter])
        screening.update(readings, errors, self["reactant"] + self["level.ai101"])

        if readings[-1, REACTOR] - self["level.tic101"] > self.plant.trip.temperature_k + _TOO_HOT_K:
            self.following = False
            return
        if not self.following and tripped.any():
            return
        if not self.following:
            self._start(measurements)
            self._meet(measurements)
        elif self._tangled_s > _PATIENCE_S:
            self._start(measurements)
        self.met_s = measurements.time_s - self._met_at_s
        self.joining = measurements.time_s - self._joined_s < 2 * _JOINING_S
        misfit = self._filter(measurements.time_s, readings, float(tripped.mean()))
        if math.isnan(misfit):
            self.following = False
            return
        self.surprises += misfit > _SURPRISING
        self._misfit += 0.05 * (min(misfit, 100.0) - self._misfit)
        self.lost_s = self.lost_s + 1 if self._misfit > _MISFIT_LIMIT else 0
        self._tangled_s = self._tangled_s + 1 if self.lost_s or self.tangled else 0
        self.mean = self.bank.weights @ np.where(self.bank.weights[:, None] > 0, self.bank.means, 0.0)

    def _filter(self, time_s: float, readings: Array, tripped_share: float) -> float:
        plant, screening, scans = self.plant, self.screening, len(readings)
        first, second = readings[: scans // 2].mean(axis=0).tolist(), readings[scans // 2 :].mean(axis=0).tolist()
        means, travel = readings.mean(axis=0), np.ptp(readings, axis=0).tolist()
        variances = np.array(screening.noise) ** 2 / scans
        means[ANALYSER], variances[ANALYSER] = readings[-1, ANALYSER], screening.noise[ANALYSER] ** 2
        for sensor in range(len(SENSORS)):
            if not screening.live(sensor) or (sensor == ANALYSER and not screening.new_sample):
                means[sensor] = np.nan

        flows, flow_errors = [], []
        for valve, meter in ((self.feed_valve, FEED), (self.coolant_valve, COOLANT)):
            design = valve.mean_design_flow * (1 - tripped_share if meter == FEED else 1)
            if design < 1e-3 * self._full_flows[meter] and (tripped_share or not valve.sticks) and meter == FEED:
                # Through a closed valve the meter shows only noise, which would pass for a clue about the feed.
                flows.append(Flow(0.0, 0.0, design, 0.0))
                flow_errors.append(0.0)
            elif screening.live(meter):
                # A meter is read at the end of each scan, so its readings run half a scan ahead of the flow.
                ahead = (second[meter] - first[meter]) * plant.scan_s
                flows.append(Flow(first[meter] - ahead, second[meter] - ahead, design, 1.0))
                flow_errors.append(
                    math.sqrt(variances[meter]) + abs(second[meter] - first[meter]) ** 2 / self._full_flows[meter]
                )
                variances[meter] += (0.1 * travel[meter]) ** 2 + (0.002 * design) ** 2 * valve.sticks
            else:
                flows.append(Flow(0.0, 0.0, design, 0.0))
                flow_errors.append((0.1 if valve.sticks else 0.02) * design)
            if tripped_share:
                means[meter] = np.nan
        wander = self._wander.copy()
        wander[_INDEX["reactant"]] += (flow_errors[0] / 60 / plant.reactor.volume_l * self["reactant"]) ** 2
        heating = plant.reactor.feed_temperature_k - self["temperature"]
        wander[_INDEX["temperature"]] += (flow_errors[0] / 60 / plant.reactor.volume_l * heating) ** 2
        cooling = self["jacket_temperature"] - self["sensed_supply"]
        wander[_INDEX["jacket_temperature"]] += (flow_errors[1] / 60 / plant.jacket.volume_l * cooling) ** 2

        inputs = Inputs(flows[0], flows[1], self.variation_arrived(time_s - 0.5), *self._lag)
        boost = _JOINING_BOOST if time_s - self._joined_s < _JOINING_S else 1.0
        return hypotheses.update(
            self.bank, inputs, self._parameters, means, variances, wander, self._jumps, round(time_s), boost
        )
