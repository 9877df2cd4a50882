"""How high the supervisor may take a setpoint: never back above where an operator has lowered it to."""

from collections.abc import Mapping

from supervisor.planning.setpoints import Setpoint
from twin.measurements import Measurements


def _target(setpoint: str) -> str:
    return setpoint.replace(".SP", ".TARGET")


_LIKELY, _PROVED = 0.3, 0.9


class Ceilings:
    """For the setpoints that have a safe state. "Lower" means toward it, so a quench flow's ceiling is a floor.

    A target below its design value is always a ceiling, so that one needs no memory to outlast a restart.
    """

    def __init__(self, setpoints: Mapping[str, Setpoint]) -> None:
        self._setpoints = setpoints
        self._last: Measurements | None = None
        self._lowered: dict[str, bool] = {}
        self._standing: dict[str, float] = {}
        self._found: dict[str, float] = {}
        self._unexplained: set[str] = set()
        self._trimmed: set[str] = set()

    def watch(self, now: Measurements, joining: bool, healthy: bool, suspected: Mapping[str, float]) -> None:
        """While `joining`, the setpoints as found are ceilings too: whoever left them there knew the plant better.

        `suspected` has the probability that a setpoint's instrument is wrong. A standing error can be hard to prove
        without having seen it begin, so a trim for a likely one stays until it is proved, or an operator acts.
        """
        if joining:
            self._trimmed = {tag for tag, p in suspected.items() if p >= _LIKELY and now[tag] != now[_target(tag)]}
        elif self._last and now["Supervisor.Overrides"] != self._last["Supervisor.Overrides"]:
            self._trimmed.clear()
        self._trimmed -= {tag for tag, p in suspected.items() if p >= _PROVED}
        if healthy and not joining:
            self._unexplained.clear()
        last, self._last, self._standing = self._last, now, {}
        for tag, each in self._setpoints.items():
            target, above = now[_target(tag)], each.raises
            if last is None:
                # The target was set before we joined, so an operator may have lowered it.
                self._lowered[tag] = now.time_s > 1 and not above(now[tag], target) and target != each.design
                # At the design value, an operator may have taken back a trim for a fault that still stands.
                if joining and now[tag] == target and now["Supervisor.Overrides"]:
                    self._unexplained.add(tag)
            elif target != last[_target(tag)]:
                self._lowered[tag] = above(last[tag], target) or above(last[_target(tag)], target)
                self._unexplained.discard(tag)
            elif now["Supervisor.Overrides"] != last["Supervisor.Overrides"] and now[tag] == target:
                self._lowered[tag] |= above(last[tag], target)
            if self._lowered[tag] or above(each.design, target):
                self._standing[tag] = target
        kept = self._setpoints.keys() if joining else self._unexplained | (self._trimmed & self._setpoints.keys())
        self._found = {tag: self._ranked(tag, now[tag], self._found.get(tag, now[tag]))[1] for tag in kept}

    def _ranked(self, tag: str, *values: float) -> list[float]:
        """The safest first."""
        return sorted(values, reverse=self._setpoints[tag].direction < 0)

    def for_planner(self, goal: Mapping[str, float], may_raise: bool = True) -> dict[str, float]:
        held, found = self.held(goal), self._found
        if self._last and not may_raise:
            found = {tag: self._last[tag] for tag in self._setpoints}
        return held | {tag: self._ranked(tag, value, held.get(tag, value))[0] for tag, value in found.items()}

    def reversal(self, setpoints: Mapping[str, float], goal: Mapping[str, float]) -> str | None:
        """Why these setpoints would undo an operator's move towards safety, if they would."""
        for tag, ceiling in self.held(goal).items():
            if self._setpoints[tag].raises(setpoints.get(tag, ceiling), ceiling):
                did, undo = ("lowered", "raise") if self._setpoints[tag].direction > 0 else ("raised", "lower")
                return f"an operator {did} {tag} to {ceiling:g}, and only an operator may {undo} it"
        return None

    def held(self, goal: Mapping[str, float]) -> dict[str, float]:
        """Only a person can have set a goal above a ceiling, which lifts it for as long as the goal lasts."""
        standing = self._standing.items()
        return {tag: top for tag, top in standing if not self._setpoints[tag].raises(goal.get(tag, top), top)}
