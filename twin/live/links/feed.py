"""What any server of ours gives a supervisor: frames and users' requests, in one ordered stream."""

import json
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from twin.description.plant import Plant
from twin.errors import Refusal, Refused
from twin.live.links.lockstep import Outbox, Partner
from twin.live.links.mailbox import Mailbox
from twin.opcua.backend import Caller

WATCHDOG_S = 5.0


class SupervisorFeed:
    """`lost` is what the alarm watches: there was a supervisor, and it has left or fallen silent."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.partner = Partner("supervisor", WATCHDOG_S, clock)
        self.outbox: Outbox[tuple[str, bytes]] = Outbox()
        self.mailbox = Mailbox(lambda request: self._put("request", request))
        self.lost, self._skipped = False, 0

    def attach(self, caller: Caller, their_plant: str, plant: Plant) -> None:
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
        self._skipped = 0

    def watch(self) -> bool:
        """True at the moment that the supervisor's watchdog runs out. The plant then stops waiting for it."""
        if not self.partner.falls_silent():
            return False
        self.lost = True
        self._drop_frames()
        return True

    def _drop_frames(self) -> None:
        kept = [message for message in self.outbox.queue if not _is_frame(message)]
        self._skipped += len(self.outbox.queue) - len(kept)
        self.outbox.queue = deque(kept)

    def _put(self, kind: str, fields: dict[str, Any], packed: bytes = b"") -> None:
        if self.partner.holder:
            self.outbox.put((json.dumps({"type": kind} | fields), packed))

    def offer(self, fields: dict[str, Any], pack: Callable[[], bytes]) -> bool:
        """Whether the frame was sent. A supervisor that was left behind always finds one to rejoin with."""
        if not self.partner.holder or (self.partner.silent and any(map(_is_frame, self.outbox.queue))):
            self._skipped += 1
            return False
        self._put("frame", fields | {"number": self.partner.issue(), "skipped": self._skipped}, pack())
        self._skipped = 0
        return True

    def answer(self, caller: Caller, frame: int) -> None:
        """Any answer, however late, resets the watchdog. Receiving does not, since the planner may still be hung."""
        self.partner.check(caller)
        self.partner.answer(frame)
        self.partner.silent = self.lost = False

    def reply(self, caller: Caller, request: int, refusal: str, text: str) -> None:
        self.partner.check(caller)
        self.mailbox.reply(request, refusal, text)

    def receive(self, caller: Caller) -> tuple[str, bytes] | Awaitable[tuple[str, bytes]]:
        self.partner.check(caller)
        return self.outbox.take()

    def request(self, caller: Caller, kind: str, payload: str) -> Awaitable[str]:
        if not self.partner.attached:
            state = "has stopped answering" if self.partner.holder else "is not attached. Start it: exotherm supervisor"
            raise Refused(Refusal.WRONG_MODE, f"The supervisor {state}.")
        return self.mailbox.request(caller, kind, payload)


def _is_frame(message: tuple[str, bytes]) -> bool:
    return message[0].startswith('{"type": "frame"')
