"""Everything that the supervisor makes of its measurements."""

from collections.abc import Hashable

from supervisor.perception.confidence import Confidence, confidence
from supervisor.perception.detector import Detection, Detector, Monitor
from supervisor.perception.diagnosis import Diagnoser, Diagnosis
from supervisor.perception.estimation.estimator import Estimator
from supervisor.perception.followed import followed
from supervisor.perception.learnable import learnable
from supervisor.perception.residuals import Balances
from supervisor.perception.sampling import Sampler
from supervisor.perception.signals.snapshots import Snapshots
from supervisor.plausible import Plausible, Trust
from twin.description.plant import Plant
from twin.measurements import Measurements

_ALARM_PROBABILITY = 0.99
_SPARSEST = 3  # the sparseness up to which a fault that is sure is still forecast
# In seconds at the usual pace.
_LOST_S = 10
_MEETING_S = 2
_ACQUAINTED_S = 30


class Perception:
    """Follows one run from `first` on, through any gaps. With no `detector`, the estimator alone raises alarms."""

    def __init__(self, plant: Plant, detector: Detector | None, first: Measurements) -> None:
        self._part = followed(plant)
        slowest_s = max((each.period_s for each in self._part.instruments), default=0.0)
        self._acquainted_s = min(slowest_s, 4 * _ACQUAINTED_S * self._part.pace) + _ACQUAINTED_S * self._part.pace
        self._snapshots = Snapshots(plant, first)
        self._monitor = detector and Monitor(detector, self._part.pace)
        self.measurements, self.diagnosis = first, Diagnosis((), 0.0)
        self._begin(plant, first)
        self.update(first)

    def _begin(self, plant: Plant, first: Measurements) -> None:
        self.estimator, self._balances = Estimator(plant, first), Balances(plant, first)
        self._diagnoser, self._sampler = Diagnoser(self.estimator), Sampler(self.estimator)

    def update(self, measurements: Measurements) -> None:
        seconds, self.measurements = measurements.time_s - self.measurements.time_s, measurements
        news = self._snapshots.news(measurements)
        if first := self._snapshots.first:
            self._begin(self.estimator.plant, first)  # what it has made of the repeats so far is wrong
        for part in filter(None, (first, news)):
            for scans in self.estimator.follow(part):
                self.residuals = self._balances.update(scans)
        self.detection: Detection | None = None
        if self._monitor and not self.estimator.intake.tripped:
            healthy = self.diagnosis.fault_probability < 0.5
            self.detection = self._monitor(self.residuals, seconds, self.joining, healthy)
        self.diagnosis = self._diagnoser(self.detection)

    @property
    def alarm(self) -> bool:
        """The slightest signs count only on a plant that is as described, since a model's errors look like them."""
        if self.diagnosis.fault_probability > _ALARM_PROBABILITY:
            return True
        detected = self._diagnoser.stirring > _ALARM_PROBABILITY or bool(self.detection and self.detection.alarm)
        return detected and self.estimator.intake.as_designed and not self.confidence.learned

    def plausible(self, count: int) -> Plausible | None:
        if not self.estimator.following:
            return None
        states, growth = self._sampler.plants(count)
        return Plausible(self.measurements.time_s, states, growth, self.measurements, learnable(self.estimator.plant))

    def estimates(self) -> dict[str, tuple[float, str]]:
        """Each followed state's true value and unit, by its name in the plant file."""
        variables = self.estimator.plant.flowsheet.variables
        names = (state.name for state in self._part.states if state.name in variables)
        return {name: (self.estimator[name], variables[name][1]) for name in names}

    @property
    def joining(self) -> bool:
        """It has only just met the plant, and has yet to weigh a sample that the slowest instrument took since."""
        return self.estimator.met_s < self._acquainted_s

    @property
    def confidence(self) -> Confidence:
        return confidence(self.estimator, 0.9 if self.estimator.afresh else self.estimator.met_s / self._acquainted_s)

    @property
    def trust(self) -> Trust:
        estimator, pace = self.estimator, self._part.pace
        # From sparse data, a forecast of danger with no fault to explain it is mostly the estimate's own error.
        sparsest = _SPARSEST if self.diagnosis.fault_probability > _ALARM_PROBABILITY else 1
        if estimator.lost_s >= _LOST_S * pace or estimator.sparseness > sparsest:
            return Trust.LOST
        if estimator.met_s < _ACQUAINTED_S * pace:
            return Trust.MEETING if estimator.met_s < _MEETING_S * estimator.model.step_s else Trust.JOINING
        return Trust.LEARNING if estimator.lost_s or estimator.afresh or self.joining else Trust.SETTLED

    @property
    def news(self) -> Hashable:
        estimator, screening = self.estimator, self.estimator.screening
        return (
            estimator.leader,
            estimator.surprises,
            *screening.failed,
            *screening.frozen,
            *screening.noise.tolist(),
            *(valve.sticks and 1 + valve.best.least_stiction // 3 for valve in estimator.valves),
        )
