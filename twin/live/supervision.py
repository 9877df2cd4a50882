"""The twin's end of the supervisor's link: frames and rulings out, setpoints in. The other end is in twin.client."""

import json
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from twin.errors import Refusal, Refused
from twin.live.approvals import Approvals
from twin.live.lockstep import Outbox, Partner
from twin.live.mailbox import Mailbox
from twin.opcua.backend import Caller
from twin.simulation.simulation import Landed, Simulation
from twin.tags.declarations import SupervisorMode, Tag, User

WATCHDOG_S = 5.0
MAX_DATA_AGE_S = 5.0


class SupervisorLink:
    """`lost` is what the alarm watches: there was a supervisor, and it has left or fallen silent."""

    def __init__(self, clock: Callable[[], float], simulation: Simulation, run: int) -> None:
        self.partner = Partner("supervisor", WATCHDOG_S, clock)
        self.outbox: Outbox[tuple[str, bytes]] = Outbox()
        self.mailbox = Mailbox(lambda request: self._put("request", request))
        self.lost, self._skipped = False, 0
        self.restart(simulation, run)

    def restart(self, simulation: Simulation, run: int) -> None:
        self._simulation, self._run, self.approvals = simulation, run, Approvals()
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

    def attach(self, caller: Caller, their_plant: str) -> None:
        plant = self._simulation.plant
        # One that was given a plant of its own names only the tags that it expects.
        self.partner.attach(caller, their_plant, their_plant if their_plant == plant.table.interface else plant.digest)
        self._clear("Another supervisor has taken this one's place.")
        self.partner.silent = self.lost = False

    def left(self, caller: Caller) -> None:
        if caller is self.partner.holder:
            self.partner.holder, self.lost = None, True
            self._clear("The session has ended.")

    def _clear(self, reason: str) -> None:
        self.partner.forget_frames()
        self.outbox.queue.clear()
        self.outbox.hang_up(reason)
        self.mailbox.abandon()
        self.approvals, self._skipped = Approvals(), 0

    def watch(self) -> bool:
        """True at the moment that the supervisor is left behind."""
        if not self.partner.falls_silent():
            return False
        self.lost = True
        self._drop_frames()
        return True

    def _drop_frames(self) -> None:
        kept = [message for message in self.outbox.queue if not message[1]]
        self._skipped += len(self.outbox.queue) - len(kept)
        self.outbox.queue = deque(kept)

    def _put(self, kind: str, fields: dict[str, Any], packed: bytes = b"") -> None:
        if self.partner.holder:
            self.outbox.put((json.dumps({"type": kind} | fields), packed))

    def _now(self) -> dict[str, Any]:
        return {"run": self._run, "time_s": self._simulation.time_s}

    def send(self) -> None:
        """Call it on each whole plant second. One that was left behind always finds a frame to rejoin with."""
        if not self.partner.holder or (self.partner.silent and any(packed for _, packed in self.outbox.queue)):
            self._skipped += 1
            return
        self._sent.append((self._simulation.time_s, self._overrides))
        fields = self._now() | {"number": self.partner.issue(), "skipped": self._skipped}
        self._put("frame", fields, self._simulation.measurements().to_bytes())
        self._skipped = 0

    def answer(self, caller: Caller, frame: int) -> None:
        """A late answer rejoins lockstep. Receiving alone does not, since the planner could be hung."""
        self.partner.check(caller)
        self.partner.answer(frame)
        self.partner.silent = self.lost = False

    def receive(self, caller: Caller) -> tuple[str, bytes] | Awaitable[tuple[str, bytes]]:
        self.partner.check(caller)
        return self.outbox.take()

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

    def request(self, caller: Caller, kind: str, payload: str) -> Awaitable[str]:
        if not self.partner.attached:
            state = "has stopped answering" if self.partner.holder else "is not attached. Start it: exotherm supervisor"
            raise Refused(Refusal.WRONG_MODE, f"The supervisor {state}.")
        return self.mailbox.request(caller, kind, payload)
