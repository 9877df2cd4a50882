"""The state of the plant and its faults, with their uncertainty, from measurements alone."""

import math
import statistics
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from supervisor.perception.estimation import hypotheses, joining
from supervisor.perception.estimation.events import NEW_S, Events, Moment
from supervisor.perception.estimation.kalman import Step
from supervisor.perception.estimation.keys import FAULTS, NOISY, RAMPING, SLOT_BITS, STEADY, UNKNOWN, slots_of
from supervisor.perception.estimation.model import Model, model_for
from supervisor.perception.estimation.noise import Noise
from supervisor.perception.followed import is_temperature
from supervisor.perception.learnable import learnable, unknowns
from supervisor.perception.signals.cadence import Flags
from supervisor.perception.signals.intake import Expected, Intake, Scans
from twin.compiled import Array
from twin.description.expressions import evaluate, fields_in
from twin.description.flowsheet import Disturbance, Instrument, Valve
from twin.description.plant import Plant
from twin.description.quantities import measure
from twin.measurements import Measurements
from twin.simulation.solver import Places

# Times are in seconds at the usual pace.
_LONGEST_GAP_S = 15
# After such a new start faults may be present already, so for a while their onsets are taken as far likelier.
_BOOSTED_S, _BOOST = 15, 100.0
_SPARSE_S = 8  # between samples, which is about half of the time in which such a plant responds
_MIDDLE_AGE_S = 48
# If nothing has fitted for this long, or only many faults together, the hypotheses are dropped and started anew.
_PATIENCE_S = 60
_KEPT, _KEPT_AT_FIRST = 72, 128
_WANDERS = (0.0015, 0.005)  # in shares of a typical fault in a second
# Mean squared normalised innovations, about 1 on average, that no chance explains: once, and for some time.
_SURPRISING, MISFIT_LIMIT = 7.0, 4.5
_MOST_AT_ONCE = 3
_DRY_FLOW = 0.2
_RESHAPED = 0.003  # a share of an opening that is more than the usual jitter


def _events(model: Model) -> Events:
    faults, pace, heat = model.faults, model.part.pace, model.plant.flowsheet.temperature
    targets = [fault.target for fault in faults]
    thermometers = [
        n for n, x in enumerate(targets) if isinstance(x, Instrument) and fields_in(x.measures) == fields_in(heat)
    ]
    read = {name for reads in model.reads for name in reads}

    def manner(target: Disturbance | Instrument | Valve) -> int:
        if isinstance(target, Disturbance):
            return RAMPING if thermometers and f"{target.field}.value" not in read else STEADY
        return NOISY if isinstance(target, Instrument) and target.period_s > 2 * max(pace, 1) else STEADY

    upsets = np.zeros(model.common)
    upsets[: len(model.part.states)] = 0.25 * model.column("deviation")[: len(model.part.states)]
    for fault in faults:
        upsets[fault.column] = fault.size
    omitted = np.zeros(model.common)
    for each in filter(lambda each: each.is_omitted, unknowns(model.plant)):
        omitted[model.index[each.departure]] = each.deviation
    spans = [(each.variation[1] - each.variation[0], each.arrives_min) for each in model.arriving]
    wanders = [
        (fault.column, (share * fault.size) ** 2 * model.step_s / pace)
        for fault in faults
        for share in _WANDERS
        if isinstance(fault.target, Disturbance)
    ]
    return Events(
        np.array([fault.column for fault in faults], dtype=np.int64),
        np.array([fault.size for fault in faults], dtype=float),
        np.array([0.0 if isinstance(fault.target, Valve) else fault.size / 2 / pace for fault in faults]),
        np.array([*map(manner, targets)], dtype=np.int64),
        next(iter(thermometers), 0),
        upsets,
        np.array([0.4 * span / minutes for span, minutes in spans]),
        1.2 * pace / 60 / max((minutes for _, minutes in spans), default=1),
        np.array(wanders).reshape(-1, 2),
        omitted,
    )


def _calibrations(model: Model) -> list[int]:
    """The constants that act on a reading and on nothing else. A thermometer is never implausible, so has none."""
    sheet = learnable(model.plant).flowsheet
    read = set(fields_in(*(each.measures for each in sheet.instruments.values() if not is_temperature(each.unit))))
    read -= {*fields_in(*(state.rate for state in sheet.states)), *(state.field for state in sheet.states)}
    return [place for name, place in model.index.items() if name.removesuffix(".departure") in read]


def _hidden_by(model: Model, free: list[int]) -> list[int]:
    """The constants that act only where valves of unknown opening do. What the filters made of them would be wrong."""
    openings = {model.quantities[place].name.replace(".capacity", ".opening") for place in free}
    sheet, hidden, shown = learnable(model.plant).flowsheet, set[str](), set[str]()
    for names in (fields_in(state.rate) for state in sheet.states):
        (hidden if openings.intersection(names) else shown).update(names)
    return [model.index[each.departure] for each in unknowns(model.plant) if each.field in hidden - shown]


@lru_cache(maxsize=32)
def _weights(scans: int) -> tuple[Array, Array]:
    """Of a step's start, middle and end in each scan's reading, and of the openings at its scans' ends in each half."""
    at = np.arange(1, scans + 1) / scans
    knots = np.stack(((2 * at - 1) * (at - 1), 4 * at * (1 - at), at * (2 * at - 1)), axis=1)
    first = np.clip(scans / 2 - np.arange(scans), 0, 1) / scans
    return knots, np.array([np.append(half, 0) + np.append(0, half) for half in (first, first[::-1])])


class Estimator:
    """`point` has the quantities and the readings' offsets, as means over all hypotheses and with their faults."""

    def __init__(self, plant: Plant, first: Measurements) -> None:
        self.plant, self.model = plant, model_for(plant)
        self.intake = Intake(plant, first.columns)
        self.screening, self.valves, self.events = self.intake.screening, self.intake.valves, _events(self.model)
        sensors, self._pace = len(self.model.part.instruments), self.model.part.pace
        self.point = np.append(self.model.column("mean"), np.zeros(sensors))
        self.expected = Expected(
            np.full(sensors, math.nan), np.zeros(sensors), self.screening.rated**2 / 2, [True] * len(self.valves)
        )
        self.surprises, self.lost_s, self.misfit, self._tangled_s = 0, 0.0, 1.0, 0.0
        self.following, self._has_bank, self.steps, self._boosted_until = False, False, 0, 0
        self._capacities = [self.model.index[f"{valve.field}.capacity"] for valve in self.model.part.valves]
        # What a reading should be is judged by the described calibration, since a learned one excuses any reading.
        self._calibrations = _calibrations(self.model)
        self._calibrated = self.model.column("mean")[self._calibrations]
        # A valve whose command is not known is whatever its meter or the balances say, so neither can be at fault.
        blind = [
            (capacity, meter)
            for capacity, meter, known in zip(
                self._capacities, self.intake.meters, self.intake.mirror.commanded, strict=True
            )
            if not known
        ]
        unjudged = np.isin(
            self.events.columns,
            [x for capacity, meter in blind for x in (capacity, -1 if meter is None else self.model.colours + meter)],
        )
        self.events.steps[unjudged] = self.events.slopes[unjudged] = 0.0
        free = [capacity for capacity, meter in blind if meter is None]
        self._hidden = _hidden_by(self.model, free)
        self.noise = Noise(self.model, self.screening, free, self._hidden)
        self._time, self._last, self._gap = first.columns["Sim.Time"], first.scans[0], 0
        self._scan, self._met_at, self._known_since = -(2**60), 0, round(first.time_s / plant.scan_s)
        self.bank: hypotheses.Bank  # from the first scan on
        self._pending: Scans | None = None
        self._unseen_s = 0.0

    def __getitem__(self, variable: str) -> float:
        """A true value in its usual unit, as a mean over all hypotheses. "temperature" is the main one, in K."""
        sheet = self.plant.flowsheet
        value, unit = (sheet.temperature, "K") if variable == "temperature" else sheet.variables[variable]
        known = dict(zip(self.model.index, self.point.tolist(), strict=False))
        if value.name in known:
            return measure(unit).from_si(known[value.name])
        for valve, observer in zip(self.model.part.valves, self.valves, strict=True):
            known[f"{valve.field}.opening"] = observer.opening * known[f"{valve.field}.capacity"]
            known[f"{valve.field}.position"] = observer.best.position
        return measure(unit).from_si(evaluate(value, self.plant.design | known))

    @property
    def leader(self) -> int:
        return int(self.bank.keys[self.bank.weights.argmax()])

    @property
    def tangled(self) -> bool:
        """The leading explanation is a patchwork of faults, which is more often a wrong turn than the truth."""
        return bool((self.leader & (FAULTS | UNKNOWN)) >> SLOT_BITS * _MOST_AT_ONCE)

    @property
    def sampled_every_s(self) -> float:
        """Of the instrument that is sampled most often."""
        periods = self.screening.cadence["period"].tolist()
        return float(min((x for n, x in enumerate(periods) if self.screening.live(n)), default=1) * self.plant.scan_s)

    @property
    def sparseness(self) -> float:
        """Above 1, the plant does too much between samples for a forecast to be relied on."""
        return self.sampled_every_s / (_SPARSE_S * max(self._pace, 1))

    @property
    def met_s(self) -> float:
        """Since it last had to find the plant's state from nothing."""
        return (self._scan - self._met_at) * self.plant.scan_s

    @property
    def known_s(self) -> float:
        return (self._scan - self._known_since) * self.plant.scan_s

    @property
    def afresh(self) -> bool:
        return (
            self.steps < self._boosted_until + _BOOSTED_S * self._pace / self.model.step_s and self._boosted_until > 0
        )

    def follow(self, measurements: Measurements) -> Iterator[Array]:
        """Takes them in as it goes, and yields them as scans, with the last values held where no row came."""
        rows = measurements.scans
        numbers = np.rint(rows[:, self._time] / self.plant.scan_s).astype(np.int64)
        if numbers[0] == self._scan + 1 and numbers[-1] == self._scan + len(rows) and len(rows) <= 100:
            self._follow(rows, np.ones(len(rows), dtype=bool))
            yield rows
            return
        usual, first = _LONGEST_GAP_S * self._pace / self.plant.scan_s, 0
        for row, number in enumerate(numbers.tolist()):
            if number <= self._scan:
                first = row + 1
                continue
            if row == first and (gap := number - self._scan) > 1:
                if gap > min(max(usual, 3 * self._gap), 40 * usual):
                    self.intake.meet(rows[row])
                    self._unseen_s = gap * self.plant.scan_s
                    self._scan, self.following, self._pending = number - 1, False, None
                self._gap = gap if self._has_bank else 0
            if row + 1 == len(rows) or numbers[row + 1] != number + 1 or row - first >= self.model.scans - 1:
                held = number - self._scan - (row + 1 - first)
                scans = np.vstack((np.tile(self._last, (held, 1)), rows[first : row + 1]))
                self._follow(scans, np.arange(len(scans)) >= held)
                yield scans
                first = row + 1

    def _follow(self, scans: Array, arrived: Flags) -> None:
        self._scan, self._last, model = self._scan + len(scans), scans[-1], self.model
        taken = self.intake.update(scans, arrived, self.expected)
        if self._pending is not None:
            taken = Scans(*map(np.vstack, zip(self._pending, taken, strict=True)))
        if not self.following or self._tangled_s > _PATIENCE_S * self._pace:
            self._meet(scans[0], taken.openings[0])
        whole = len(taken.samples) - len(taken.samples) % model.scans
        self._pending = Scans(*(each[whole:] for each in taken)) if whole < len(taken.samples) else None
        for first in range(0, whole, model.scans):
            self.following = self.following and self._step(
                Scans(*(each[first : first + model.scans] for each in taken))
            )
        if whole and self.following:
            self._expect()

    def _meet(self, scan: Array, openings: Array) -> None:
        model, screening, plc = self.model, self.screening, self.intake.mirror.values
        readings = np.where(screening.frozen, math.nan, self.intake.readings(scan))
        valves = np.append(openings, self.intake.positions)
        sight, self._openings = joining.Sight(readings, screening.noise, valves, plc), openings
        self._valves = valves
        if self._has_bank and not self._tangled_s:
            joining.see_again(model, self.bank, sight, self._unseen_s)
        else:
            self.bank = joining.first_sight(model, self.events, sight, _KEPT_AT_FIRST, scan[self._time] <= 1)
            self.bank.covariances[:, self._hidden] = self.bank.covariances[:, :, self._hidden] = 0.0
            self._boosted_until = self.steps and self.steps + round(_BOOSTED_S * self._pace / model.step_s)
        self.point[: model.moving] = self.bank.means[self.bank.weights.argmax(), : model.moving]
        self._met_at = self._met_at if self.following else self._scan
        self.following, self._has_bank, self._tangled_s, self._unseen_s = True, True, 0.0, 0.0

    def _step(self, scans: Scans) -> bool:
        model, seconds = self.model, self.model.step_s
        step, self.steps = self._inputs(scans), self.steps + 1
        moment = Moment(
            self.steps,
            seconds / self._pace,
            6 * max(round(_MIDDLE_AGE_S * self._pace / seconds / 6), 2),
            _KEPT_AT_FIRST if self.met_s < 2 * NEW_S * self._pace else _KEPT,
            _BOOST if self.steps < self._boosted_until else 1.0,
            self.known_s / self._pace,
        )
        if self._known_since * self.plant.scan_s <= 1 and self.steps == round(_PATIENCE_S * self._pace / seconds):
            joining.dismiss_standing(self.bank)
        innovations = np.full(len(step.readings), math.nan)
        if not hypotheses.update(self.bank, model.equations, self.events, step, moment, innovations, self.point):
            return False
        if (seen := innovations == innovations).any():
            misfit = statistics.fmean((innovations[seen] ** 2).tolist())
            self.surprises += misfit > _SURPRISING
            self.misfit += 0.05 * (min(misfit, 25.0) - self.misfit)
            self.noise.learn(np.where(seen, innovations, 0.0), seen)
        self.lost_s = self.lost_s + seconds if self.misfit > MISFIT_LIMIT else 0.0
        self._tangled_s = self._tangled_s + seconds if self.lost_s or self.tangled else 0.0
        return True

    def _inputs(self, scans: Scans) -> Step:
        model, intake, (knots, halves) = self.model, self.intake, _weights(self.model.scans)
        sampled = scans.samples == scans.samples
        divisors = np.maximum(counts := sampled.sum(axis=0), 1)
        shares, variances = sampled / divisors, self.screening.deviations**2 / divisors
        readings = np.where(counts, np.where(sampled, scans.samples, 0.0).sum(axis=0) / divisors, math.nan)
        path = np.concatenate((self._openings[None], scans.openings))
        seen, spreads = (each.sum(axis=0) / model.scans for each in (scans.openings, scans.spreads))
        travel = path.max(axis=0) - path.min(axis=0)
        self.expected.colours[:] = self.noise.colours + self.screening.coloured
        errors, noise = (
            spreads + (0.03 * travel) ** 2,
            self.noise.variances(self.point, seen, self.expected.colours, self.met_s),
        )
        for place, meter in enumerate(intake.meters):
            if meter is not None:
                full = intake.full_flows[place]
                errors[place] += (
                    0.2 * variances[meter] / full**2 + self.valves[place].sticks * (0.01 * seen[place]) ** 2
                ) * (seen[place] > 1e-3)
                variances[meter] += full**2 * (spreads[place] + (0.05 * travel[place]) ** 2)
                # A flow that has run dry would be fitted best by a valve that has failed, so it counts for little.
                variances[meter] += (_DRY_FLOW * full) ** 2 * (not self.expected.valves_act[place])
                seen[place] = shares[:, meter] @ scans.openings[:, place] if counts[meter] else seen[place]
        for place, (made_up, rest) in enumerate(intake.reshaped.T.tolist()):
            # The capacity had been compensating for the error in the curve that the observer has just corrected.
            capacity = self._capacities[place]
            self.bank.means[:, capacity] *= math.exp(made_up + rest * (abs(rest) < _RESHAPED))
            if abs(made_up) + abs(rest) > _RESHAPED:
                self.bank.covariances[:, capacity, capacity] += min(rest**2 + (0.1 * made_up) ** 2, 0.01)
                errors[place] += min((made_up + rest) ** 2, 0.01) * seen[place] ** 2
        intake.reshaped[:] = 0.0
        positions = intake.positions
        self._openings, self._valves = path[-1], np.append(path[-1], positions)
        inputs = np.concatenate((*(halves @ path), seen, positions, (shares.T @ knots).ravel()))
        return Step(model.step_s, inputs, errors, readings, variances, noise, self.noise.colour_kept)

    def _expect(self) -> None:
        model, point, expected = self.model, self.point, self.expected
        calibrated = np.append(point[: model.colours], self._valves)
        calibrated[self._calibrations] = self._calibrated
        expected.values[:] = model.true_readings(calibrated)
        leading = self.bank.weights.argmax()
        expected.offsets[:] = point[model.colours :] - self.bank.means[leading, model.colours : model.variations]
        for place, meter in enumerate(self.intake.meters):
            if meter is not None and len(model.reads[meter]) > 1:
                wide_open = np.append(point[: model.colours], self._valves)
                wide_open[[model.colours + place, self._capacities[place]]] = 1.0
                expected.valves_act[place] = model.true_readings(wide_open)[meter] > 0.9 * self.intake.full_flows[place]

    def departs(self, name: str) -> bool:
        """Whether a constant is clearly not as described, and by enough to matter."""
        place, row = self.model.index[name], self.bank.weights.argmax()
        quantity, deviation = self.model.quantities[place], math.sqrt(max(self.bank.covariances[row, place, place], 0))
        return bool(abs(self.bank.means[row, place] - quantity.mean) > 3 * deviation + 0.15 * quantity.deviation)

    def levels(self, rows: Places) -> tuple[Array, Array, Array]:
        """For those rows of the bank, and each fault: its manner, or -1 if it is absent, its level and its slope."""
        faults, manners = slots_of(self.bank.keys[rows])
        found, means = np.zeros((3, len(rows), len(self.model.faults) + 1)), self.bank.means[rows]
        found[0] = -1
        common = self.model.common
        found[:, np.arange(len(rows))[:, None], faults] = manners, means[:, common::2], means[:, common + 1 :: 2]
        return found[0, :, :-1], found[1, :, :-1], found[2, :, :-1]
