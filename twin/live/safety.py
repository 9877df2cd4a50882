"""The twin's end of the interlock: it sends every scan, receives demands, and treats silence as a demand."""

import struct
from collections.abc import Callable

from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.live.lockstep import Outbox, Partner
from twin.opcua.backend import Caller
from twin.tags.declarations import Cause
from twin.tags.methods import truth_frame

WATCHDOG_S = 1.5
HEARTBEAT_S = 0.2  # in a slowed plant, the last scan is sent again this often


class InterlockLink:
    """`standing` is the newest answer's demand. `truth` gives each watched value now and a second ago."""

    def __init__(self, clock: Callable[[], float], plant: Plant, truth: Callable[[], list[float]]) -> None:
        self._table, self._pack = plant.table, struct.Struct(truth_frame(len(plant.flowsheet.watched))).pack
        self.partner = Partner("interlock", WATCHDOG_S, clock)
        self.outbox: Outbox[bytes] = Outbox()
        self.standing: int = Cause.NONE
        self.permissive = self.has_answered = False
        self._clock, self._truth = clock, truth
        self._unseen: int = Cause.NONE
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
            self.partner.holder, self.permissive = None, False
            self.outbox.hang_up("The session has ended.")

    def send(self) -> None:
        if not self.partner.silent:
            self._sent_at = self._clock()
            self.outbox.put(self._pack(self.partner.issue(), *self._truth()))

    def answer(self, caller: Caller, frame: int, demand: int, permissive: bool) -> None:
        self.partner.check(caller)
        if demand not in (allowed := (0, *self._table.own.trips)):
            raise Refused(Refusal.OUT_OF_RANGE, f"A demand is one of {', '.join(map(str, allowed))}.")
        if self.partner.silent:
            self._rejoin()
        elif self.partner.answer(frame):
            self.standing, self.permissive, self.has_answered = demand, permissive and not demand, True
            self._unseen = self._unseen or self.standing

    def take_demand(self) -> int:
        """For the next scan. A demand counts even if a later answer has withdrawn it."""
        demand, self._unseen = self._unseen or self.standing, Cause.NONE
        return demand

    def watch(self) -> bool:
        """True at the moment that the interlock is found silent."""
        if self.partner.falls_silent():
            self.standing, self.permissive = Cause.HEARTBEAT_LOST, False
            self.outbox.queue.clear()
            self.outbox.hang_up("A scan went unanswered for too long.")
            return True
        if self.has_answered and self._clock() - self._sent_at > HEARTBEAT_S:
            self.send()
        return False

    def check_reset(self) -> None:
        if self.standing or not self.permissive:
            cause = self._table.causes[self.standing] or "no permissive from the interlock"
            raise Refused(Refusal.WRONG_MODE, f"The trip cannot be reset while a cause stands: {cause}.")
        self._unseen = Cause.NONE

    def restart(self) -> None:
        """Answers from the old run do not count in the new one."""
        self._unseen, self.permissive = Cause.NONE, False
        if not self.partner.silent:
            self.standing = Cause.NONE
            self.partner.forget_frames()
            self.outbox.queue.clear()
            if self.partner.holder or self.has_answered:
                self.send()
