"""The supervisor with no I/O: the same object runs live and offline."""

from dataclasses import replace

from supervisor.ceilings import Ceilings
from supervisor.hierarchy.workers import Move, WorkerTeam
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import NO_FAULT, UNKNOWN_FAULT
from supervisor.perception.perception import Perception
from supervisor.planning.gate import PLANTS, UNATTENDED, Criteria, Setpoints, Verdict
from supervisor.planning.planner import Plan, Planner
from supervisor.plausible import Trust
from twin.description.plant import Plant
from twin.measurements import Measurements

_SUSPECTED = 0.3


class Observer:
    """Perceives and never acts. It starts afresh if time goes backwards, which means a new run."""

    def __init__(self, plant: Plant, detector: Detector | None) -> None:
        self.plant, self._detector = plant, detector
        self.perception: Perception | None = None

    def observe(self, measurements: Measurements) -> Perception:
        if self.perception and measurements.time_s > self.perception.measurements.time_s:
            self.perception.update(measurements)
        else:
            self.perception = Perception(self.plant, self._detector, measurements)
        return self.perception


class Supervisor(Observer):
    def __init__(self, plant: Plant, detector: Detector | None) -> None:
        super().__init__(plant, detector)
        self.planner = Planner(plant)
        gate = self.planner.gate
        self.ceilings = Ceilings({tag: gate.setpoints[tag] for tag in gate.parked})
        self.team = WorkerTeam(plant, plant.table) if any(task.worker_step_s for task in plant.tasks.values()) else None

    def observe(self, measurements: Measurements) -> Perception:
        perception = super().observe(measurements)
        findings = perception.diagnosis.findings
        unexplained = any(each.label == UNKNOWN_FAULT and each.probability > 0.5 for each in findings)
        self.planner.gate.trusts_model = perception.trust != Trust.LOST and not unexplained
        self.planner.gate.just_joined = perception.trust in (Trust.MEETING, Trust.JOINING)
        return perception

    def decide(self, measurements: Measurements) -> Plan | None:
        perception = self.observe(measurements)
        findings = perception.diagnosis.findings
        suspected = {
            tag: sum(each.probability for each in findings if each.target == setpoint.loop)
            for tag, setpoint in self.planner.gate.critical.items()
        }
        self.ceilings.watch(measurements, perception.joining, perception.diagnosis.label == NO_FAULT, suspected)
        self.planner.targets(measurements)  # drops a goal that has ended
        self.planner.gate.ceilings = self.ceilings.for_planner(self._goal, self.planner.gate.trusts_model)
        plan = self.planner.plan(measurements, perception, perception.diagnosis.fault_probability < _SUSPECTED)
        if self.team:
            self.team.watch(measurements, self.planner.goal)
        return plan and replace(plan, reason=f"Diagnosis: {perception.diagnosis.headline}. {plan.reason}")

    @property
    def _goal(self) -> Setpoints:
        return self.planner.goal.setpoints if self.planner.goal else {}

    def ceilings_for_others(self) -> Setpoints:
        """The planner keeps a plant that it has just met where it found it, but others may ask for more."""
        return self.ceilings.held(self._goal) if self.planner.gate.trusts_model else self.planner.gate.ceilings

    def reversal(self, setpoints: Setpoints) -> str | None:
        """Why nobody but a person may ask for these setpoints, if that is so."""
        return self.ceilings.reversal(setpoints, self._goal)

    def workers_move(self, now_s: float) -> Move | None:
        """For a second in which the planner has no plan."""
        if self.team is None or self.perception is None:
            return None

        def judge(wanted: Setpoints) -> Verdict:
            return Verdict(False, why) if (why := self.reversal(wanted)) else self.judge(wanted, now_s)

        return self.team.move(self.perception.measurements, self.planner.goal, judge)

    def judge(self, setpoints: Setpoints, now_s: float, criteria: Criteria = UNATTENDED) -> Verdict:
        """The gate's verdict on anyone's setpoints, from the newest state."""
        if self.perception is None:
            return Verdict(False, "no measurements have arrived yet")
        return self.planner.gate.judge(self.perception.plausible(PLANTS), setpoints, now_s, criteria)
