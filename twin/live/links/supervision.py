"""The twin's end of the supervisor's link: frames and rulings out, setpoints in. The other end is in twin.client."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from twin.errors import Refusal, Refused
from twin.live.links.approvals import Approvals
from twin.live.links.feed import SupervisorFeed
from twin.opcua.backend import Caller
from twin.simulation.simulation import Landed, Simulation
from twin.tags.declarations import SupervisorMode, Tag, User

MAX_DATA_AGE_S = 5.0


class SupervisorLink(SupervisorFeed):
    def __init__(self, clock: Callable[[], float], simulation: Simulation, run: int, origin: int) -> None:
        super().__init__(clock)
        self.restart(simulation, run)
        self.origin = origin

    def restart(self, simulation: Simulation, run: int) -> None:
        self._simulation, self._run, self.origin, self.approvals = simulation, run, run, Approvals()
        self._sent: deque[tuple[float, int]] = deque(maxlen=16)  # each recent frame's time and count of overrides
        self.lost = self.lost and self.partner.holder is not None
        self.partner.forget_frames()
        self._drop_frames()
        self._skipped = 0

    @property
    def _overrides(self) -> int:
        return int(self._simulation.state.overrides)

    @property
    def _supervised(self) -> bool:
        return self._simulation.state.supervisor_mode == SupervisorMode.SUPERVISED

    def _clear(self, reason: str) -> None:
        super()._clear(reason)
        self.approvals = Approvals()

    def _now(self) -> dict[str, Any]:
        return {"run": self._run, "time_s": self._simulation.time_s}

    def send(self) -> None:
        """Call it on each whole plant second."""
        if self.offer(self._now() | {"origin": self.origin}, lambda: self._simulation.measurements().to_bytes()):
            self._sent.append((self._simulation.time_s, self._overrides))

    def landed(self, write: Landed) -> None:
        fields = {"tag": write.tag, "old": write.old, "new": write.new, "refusal": write.refusal}
        self._put("landing", self._now() | fields)

    def submit(self, caller: Caller, run: int, data_time_s: float, text: str) -> None:
        self.partner.check(caller)
        simulation = self._simulation
        try:
            given = json.loads(text).items()
        except (ValueError, AttributeError, RecursionError):
            raise Refused(Refusal.WRONG_TYPE, "The setpoints must be a JSON object of tags and values.") from None
        setpoints = {simulation.table.find(name).name: value for name, value in given}
        for name, value in setpoints.items():
            if name not in simulation.table.movables:
                raise Refused(
                    Refusal.WRONG_USER, f"The supervisor may move only {', '.join(simulation.table.movables)}."
                )
            simulation.check_write(name, value, User.SUPERVISOR)
        overrides = dict(self._sent).get(data_time_s)
        if run != self._run:
            raise Refused(Refusal.WRONG_MODE, "The setpoints rest on data from another run.")
        if overrides is None or simulation.time_s - data_time_s > MAX_DATA_AGE_S:
            raise Refused(Refusal.WRONG_MODE, f"The setpoints must rest on a frame of the last {MAX_DATA_AGE_S:g} s.")
        if self._supervised:
            self.approvals.check(setpoints, simulation.time_s, self._overrides)
        elif overrides != self._overrides:
            raise Refused(Refusal.WRONG_MODE, "An operator acted in the meantime.")
        simulation.submit(setpoints, data_time_s)
        self.approvals.use()

    def write(self, tag: Tag, value: object) -> None:
        """A plain write, which takes effect at once."""
        number = self._simulation.check_write(tag.name, value, User.SUPERVISOR)
        if self._supervised:
            self.approvals.check({tag.name: number}, self._simulation.time_s, self._overrides)
            self.approvals.use(tag.name)
        self._simulation.write(tag.name, number, User.SUPERVISOR)

    def propose(self, text: str) -> None:
        self.approvals.propose(text, self._overrides)

    def rule(self, caller: Caller, name: str, approved: bool) -> None:
        if approved and not self._supervised:
            raise Refused(Refusal.WRONG_MODE, "Approvals count only while Supervisor.Mode is supervised.")
        self.approvals.rule(name.strip(), approved, self._simulation.time_s, self._overrides)
        self._put("ruling", self._now() | {"id": name.strip(), "approved": approved, "user": caller.user})
