"""Everything that the supervisor makes of its measurements."""

from collections.abc import Hashable
from dataclasses import replace

from supervisor.perception.detector import Detection, Detector
from supervisor.perception.diagnosis import Diagnoser, Diagnosis
from supervisor.perception.estimator import Estimator
from supervisor.perception.mirror import Mirror
from supervisor.perception.residuals import SETTLING_S, Balances
from supervisor.perception.sampling import plausible_plants
from supervisor.plausible import Plausible, Trust
from twin.description.plant import Plant
from twin.measurements import Measurements

_ALARM_PROBABILITY = 0.99
_LOST_S = 10
_MEETING_S = 2
_ACQUAINTED_S = 30


class Perception:
    """Follows one unbroken series of seconds, from `first`. With no `detector`, the estimator alone raises alarms."""

    def __init__(self, plant: Plant, detector: Detector | None, first: Measurements) -> None:
        table = plant.table
        self.estimator = Estimator(plant, first)
        self._mirror = Mirror(plant, table)
        self._balances = Balances(plant, first)
        self._diagnoser = Diagnoser(self.estimator, table)
        self._detector = detector
        # Joining in mid-run, the mass balance starts from an analyser sample of unknown age.
        self._settled_s = first.time_s + (SETTLING_S if first.time_s > 1 else 0)
        self.update(first)

    def update(self, measurements: Measurements) -> None:
        self.measurements = measurements
        self.estimator.update(measurements)
        self._mirror.update(measurements)
        self.residuals = self._balances.update(measurements)
        self.detection: Detection | None = None
        if self._detector and measurements.time_s >= self._settled_s and not measurements["SIS.Tripped"]:
            self.detection = self._detector(self.residuals)
        self.diagnosis: Diagnosis = self._diagnoser(self.detection)

    @property
    def alarm(self) -> bool:
        return self.diagnosis.fault_probability > _ALARM_PROBABILITY or bool(self.detection and self.detection.alarm)

    def plausible(self, count: int) -> Plausible | None:
        if not self.estimator.following:
            return None
        return replace(plausible_plants(self.estimator, self._mirror.values, count), measurements=self.measurements)

    @property
    def joining(self) -> bool:
        """It met the plant in mid-run, and has yet to weigh a sample that the analyser took since."""
        return self.estimator.met_s < self.estimator.plant.instruments.analyser_period_s + _ACQUAINTED_S

    @property
    def trust(self) -> Trust:
        if self.estimator.lost_s >= _LOST_S:
            return Trust.LOST
        if self.estimator.met_s < _ACQUAINTED_S:
            return Trust.MEETING if self.estimator.met_s < _MEETING_S else Trust.JOINING
        return Trust.LEARNING if self.estimator.lost_s or self.estimator.joining or self.joining else Trust.SETTLED

    @property
    def news(self) -> Hashable:
        estimator, screening = self.estimator, self.estimator.screening
        valves = (estimator.feed_valve, estimator.coolant_valve)
        return (
            estimator.leader,
            estimator.surprises,
            *screening.failed,
            *screening.frozen,
            *screening.noise,
            *(valve.sticks and 1 + valve.best.least_stiction // 3 for valve in valves),
        )
