"""Giving the valves back to the built-in cascade without undoing a cut that the outside controller had made."""

from twin.config.plant import Plant
from twin.plc.outside import shed
from twin.plc.pid import MAN
from twin.plc.state import ReactorState

# A valve this near to a stop, in % of travel, is at it.
_AT_STOP = 2.0
# A feed valve that passes less than this share of the setpoint was throttled on purpose.
_THROTTLED = 0.9


def hand_back(reactor: ReactorState, plant: Plant, last_feed_command: float) -> str:
    """Returns what is left for a person to undo, in words. The last command counts even if no scan applied it."""
    shed(reactor)
    feed, coolant = reactor.fic101, reactor.tic102
    opening = min(feed.op, last_feed_command)
    flow = max(round(opening / 100 * plant.valves.feed_max_l_min, 1), plant.control.fic101.sp_low)
    if opening > _AT_STOP and flow >= _THROTTLED * feed.sp:
        return ""
    if not feed.forced:
        feed.op = opening
    if opening > _AT_STOP:
        feed.sp = feed.target = flow
        return f"It had cut the feed, so FIC101.SP is {flow:g} L/min until an operator raises it."
    feed.mode = MAN
    if coolant.op < 100 - _AT_STOP:
        return "It had shut the feed, which stays shut until an operator calls Startup.Begin."
    coolant.mode = MAN
    return "It had shut the feed and opened the coolant, which stay so until an operator calls Startup.Begin."
