"""What `up` shows of its plant. The server's process reports it, so that `up` needs no OPC UA library of its own."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twin.opcua.server import PlantServer

REFRESH_S = 0.5
_MOST_NEW_ALARMS = 100


def watch(server: "PlantServer", tags: Sequence[str], heard: threading.Event, tell: Callable[[Any], None]) -> None:
    """Each report waits until the last was `heard`, so a stalled `up` never fills the pipe and holds up a scan."""
    alarms, standing = server.alarms, set[str]()
    came: deque[tuple[str, float]] = deque(maxlen=_MOST_NEW_ALARMS)

    def follow(name: str) -> None:
        status = alarms.status(name)
        if not (status.enabled and status.active) or status.shelved or status.suppressed:
            standing.discard(name)
        elif name not in standing:
            standing.add(name)
            came.append((f"{name}: {alarms.declared[name].message}", status.onset_s))

    def report() -> None:
        asyncio.get_running_loop().call_later(REFRESH_S, report)
        if heard.is_set():
            heard.clear()
            tell({"values": server.values(tags), "alarms": sorted(standing), "came": list(came)})
            came.clear()

    server.on_alarm = follow
    for name in alarms.declared:
        follow(name)
    heard.set()
    report()
