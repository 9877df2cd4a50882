"""How high the supervisor may take a setpoint: never back above where an operator has lowered it to."""

from collections.abc import Mapping

from twin.measurements import Measurements


def _target(setpoint: str) -> str:
    return setpoint.replace(".SP", ".TARGET")


class Ceilings:
    """`design` has the design value of each setpoint for which lower is safer.

    A target below its design value is always a ceiling, so that one needs no memory to outlast a restart.
    """

    def __init__(self, design: Mapping[str, float]) -> None:
        self._design = design
        self._last: Measurements | None = None
        self._lowered: dict[str, bool] = {}
        self._standing: dict[str, float] = {}
        self._found: dict[str, float] = {}
        self._unexplained: set[str] = set()

    def watch(self, now: Measurements, joining: bool, healthy: bool) -> None:
        """While `joining`, the setpoints as found are ceilings too: whoever left them there knew the plant better."""
        if healthy and not joining:
            self._unexplained.clear()
        last, self._last, self._standing = self._last, now, {}
        for tag, design in self._design.items():
            target = now[_target(tag)]
            if last is None:
                # Nobody saw how the target got here, so it may have come down.
                self._lowered[tag] = now.time_s > 1 and now[tag] <= target != design
                # At the design value, an operator may have taken back a trim for a fault that still stands.
                if joining and now[tag] == target and now["Supervisor.Overrides"]:
                    self._unexplained.add(tag)
            elif target != last[_target(tag)]:
                self._lowered[tag] = target < max(last[tag], last[_target(tag)])
                self._unexplained.discard(tag)
            elif now["Supervisor.Overrides"] != last["Supervisor.Overrides"] and now[tag] == target < last[tag]:
                self._lowered[tag] = True
            if self._lowered[tag] or target < design:
                self._standing[tag] = target
        kept = self._design.keys() if joining else self._unexplained
        self._found = {tag: max(now[tag], self._found.get(tag, now[tag])) for tag in kept}

    def for_planner(self, goal: Mapping[str, float]) -> dict[str, float]:
        held = self._held(goal)
        return held | {tag: min(found, held.get(tag, found)) for tag, found in self._found.items()}

    def reversal(self, setpoints: Mapping[str, float], goal: Mapping[str, float]) -> str | None:
        """Why these setpoints would undo an operator's move towards safety, if they would."""
        for tag, ceiling in self._held(goal).items():
            if setpoints.get(tag, ceiling) > ceiling:
                return f"an operator lowered {tag} to {ceiling:g}, and only an operator may raise it"
        return None

    def _held(self, goal: Mapping[str, float]) -> dict[str, float]:
        """Only a person can have set a goal above a ceiling, which lifts it for as long as the goal lasts."""
        return {tag: ceiling for tag, ceiling in self._standing.items() if goal.get(tag, ceiling) <= ceiling}
