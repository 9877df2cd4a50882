"""The twin's end of the interlock: it sends every scan, receives demands, and treats silence as a demand."""

import struct
from collections.abc import Callable

from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.live.links.lockstep import Outbox, Partner
from twin.opcua.backend import Caller
from twin.tags.declarations import CAUSES, Cause
from twin.tags.methods import truth_frame

WATCHDOG_S = 1.5
HEARTBEAT_S = 0.2  # in a slowed plant, the last scan is sent again this often
_NO_DEMAND = 0


class InterlockLink:
    """`standing` is the newest answer's demand. `truth` gives each watched value now and a second ago."""

    def __init__(self, clock: Callable[[], float], plant: Plant, truth: Callable[[], list[float]]) -> None:
        self._table, self._pack = plant.table, struct.Struct(truth_frame(len(plant.flowsheet.watched))).pack
        self.partner = Partner("interlock", WATCHDOG_S, clock)
        self.outbox: Outbox[bytes] = Outbox()
        self.standing = self._unseen = _NO_DEMAND
        self.permissive = self.has_answered = False
        self._clock, self._truth = clock, truth
        self._objects = False  # it is answering, with a demand
        self._sent_at = 0.0

    @property
    def attached(self) -> bool:
        return self.partner.attached and self.has_answered

    def attach(self, caller: Caller, their_plant: str, our_plant: str) -> None:
        """Frames that are still unanswered stay so: attaching again and again does not feed the watchdog."""
        self.partner.attach(caller, their_plant, our_plant)
        self.outbox.hang_up("Another interlock has taken this one's place.")
        self._rejoin()

    def _rejoin(self) -> None:
        self.partner.silent = False
        self.send()

    def left(self, caller: Caller) -> None:
        if caller is self.partner.holder:
            self.partner.holder, self.permissive, self._objects = None, False, False
            self.outbox.hang_up("The session has ended.")

    def send(self) -> None:
        if not self.partner.silent:
            self._sent_at = self._clock()
            self.outbox.put(self._pack(self.partner.issue(), *self._truth()))

    def answer(self, caller: Caller, frame: int, demand: int, permissive: bool) -> None:
        self.partner.check(caller)
        if not 0 <= demand < (bound := 1 << len(self._table.own.trips)):
            raise Refused(Refusal.OUT_OF_RANGE, f"A demand has a bit for each cause. Allowed: 0 to {bound - 1}.")
        if self.partner.silent:
            self._rejoin()
        elif self.partner.answer(frame):
            self.standing, self.permissive, self.has_answered = demand, permissive and not demand, True
            self._unseen, self._objects = self._unseen | demand, bool(demand)

    def take_demand(self) -> int:
        """For the next scan. A demand counts even if a later answer has withdrawn it."""
        demand, self._unseen = self._unseen | self.standing, _NO_DEMAND
        return demand

    def watch(self) -> bool:
        """True at the moment that the interlock is found silent."""
        if self.partner.falls_silent():
            self.standing, self.permissive, self._objects = _NO_DEMAND, False, False
            self.outbox.queue.clear()
            self.outbox.hang_up("A scan went unanswered for too long.")
            return True
        if self.has_answered and self._clock() - self._sent_at > HEARTBEAT_S:
            self.send()
        return False

    def check_reset(self) -> int:
        """The causes that still stand. Only an interlock that is answering can vouch for the others."""
        if not (self.permissive or self._objects):
            cause = CAUSES[Cause.HEARTBEAT_LOST] if self.partner.silent else "no permissive from the interlock"
            raise Refused(Refusal.WRONG_MODE, f"The trip cannot be reset while a cause stands: {cause}.")
        if self.permissive and not self._table.own.logic.has_matrix:
            self._unseen = _NO_DEMAND  # the one latch has seen to it already
        return self.standing

    def restart(self) -> None:
        """Answers from the old run do not count in the new one."""
        self._unseen, self.permissive, self._objects = _NO_DEMAND, False, False
        if not self.partner.silent:
            self.standing = _NO_DEMAND
            self.partner.forget_frames()
            self.outbox.queue.clear()
            if self.partner.holder or self.has_answered:
                self.send()
