"""Notices when the plant is in danger and somebody keeps the supervisor from acting on it."""

from collections.abc import Collection, Mapping

from twin.measurements import Measurements
from twin.tags.declarations import Mode, SupervisorMode

CALM_S = 30.0
_DANGER = 0.15
_CERTAIN_RISK = 0.6


class Overruling:
    """`why` stays set until the plant has been safe for CALM_S. `setpoints` are those that protect it."""

    def __init__(self, setpoints: Collection[str]) -> None:
        self._setpoints = setpoints
        self._wanted: dict[str, tuple[float, float]] = {}  # each one's value before the move, and after it
        self._overrides = self._endangered_s = 0.0
        self._rejected_by = self.why = ""

    def wants(self, setpoints: Mapping[str, float], now: Measurements) -> None:
        """An urgent move that the supervisor has the right to write; or none, once it has moved on."""
        self._wanted = {tag: (now[tag], value) for tag, value in setpoints.items()}
        self._overrides = now["Supervisor.Overrides"]

    def rejected(self, user: str) -> None:
        self._rejected_by = user

    def watch(self, now: Measurements, risk: float, can_act: bool) -> None:
        """Call it each plant second, with the risk of a trip if the setpoints hold, before `wants`."""
        if now["SIS.Tripped"] or now["Controller.Active"]:
            self._wanted, self._rejected_by, self.why = {}, "", ""
        elif risk >= _DANGER:
            self._endangered_s = now.time_s
            self.why = self._cause(now, risk, can_act) or self.why
        elif now.time_s - self._endangered_s >= CALM_S:
            self._wanted, self._rejected_by, self.why = {}, "", ""

    def _cause(self, now: Measurements, risk: float, can_act: bool) -> str:
        if self._rejected_by:
            return f"{self._rejected_by} rejected its move out of danger"
        if now["Supervisor.Overrides"] != self._overrides:
            for tag, (before, wanted) in self._wanted.items():
                if (now[tag] - wanted) * (before - wanted) > 0:
                    return f"it needs {tag} at {wanted:g}, and somebody's writes keep it at {now[tag]:g}"
        if risk >= _CERTAIN_RISK and not can_act and now["Supervisor.Mode"] != SupervisorMode.ADVISORY:
            for loop in (tag.removesuffix(".SP") for tag in self._setpoints):
                if now[f"{loop}.MODE"] != Mode.AUTO:
                    return f"it cannot move {loop}, which is not in AUTO"
        return ""
