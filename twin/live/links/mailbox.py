"""Users' requests to the supervisor, which opens no port of its own."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import Any

from twin.errors import Refusal, Refused, StatusError
from twin.opcua.backend import Caller
from twin.tags.declarations import User

# Each limit is for one user, so that none can crowd out another.
MAX_WAITING = 8
MAX_PER_WINDOW, WINDOW_S = 200, 10.0
REPLY_WITHIN_S = 300.0


class Mailbox:
    def __init__(self, deliver: Callable[[dict[str, Any]], None]) -> None:
        self._deliver, self._numbers = deliver, itertools.count(1)
        self._waiting: dict[int, tuple[User, asyncio.Future[str]]] = {}
        self._recent: defaultdict[User, deque[float]] = defaultdict(lambda: deque(maxlen=MAX_PER_WINDOW))

    def request(self, caller: Caller, kind: str, payload: str) -> Awaitable[str]:
        recent, now, loop = self._recent[caller.user], time.monotonic(), asyncio.get_running_loop()
        if len(recent) == MAX_PER_WINDOW and now - recent[0] < WINDOW_S:
            reason = f"{caller.user} may send {MAX_PER_WINDOW} requests in {WINDOW_S:g} s. Wait a little."
            raise StatusError("BadTooManyOperations", reason)
        if sum(user == caller.user and not reply.done() for user, reply in self._waiting.values()) >= MAX_WAITING:
            raise StatusError("BadTooManyOperations", f"{caller.user} already has {MAX_WAITING} requests waiting.")
        number, reply = next(self._numbers), loop.create_future()
        recent.append(now)
        self._waiting[number] = (caller.user, reply)
        late = StatusError("BadTimeout", f"The supervisor gave no reply in {REPLY_WITHIN_S:g} s.")
        timer = loop.call_later(REPLY_WITHIN_S, self._settle, number, late)
        reply.add_done_callback(lambda _: timer.cancel())
        reply.add_done_callback(lambda _: self._waiting.pop(number))
        self._deliver({"id": number, "user": caller.user, "session": caller.name, "kind": kind, "payload": payload})
        return reply

    def reply(self, number: int, refusal: str, text: str) -> None:
        known = {each.value: each for each in Refusal}
        self._settle(number, Refused(known.get(refusal, Refusal.WRONG_MODE), text) if refusal else text)

    def abandon(self) -> None:
        for number in self._waiting:
            self._settle(number, Refused(Refusal.WRONG_MODE, "The supervisor was lost before it replied."))

    def _settle(self, number: int, outcome: str | Exception) -> None:
        if number in self._waiting and not (reply := self._waiting[number][1]).done():
            if isinstance(outcome, str):
                reply.set_result(outcome)
            else:
                reply.set_exception(outcome)
