"""What a write or an operator's command does to the PLC, and the modes in which it is refused."""

import numpy as np

from twin.compiled import Array
from twin.config.plant import Plant
from twin.errors import Refusal, Refused
from twin.plants import Numerics
from twin.plc import pid
from twin.plc.pid import AUTO, CAS, DIRECT, MAN, REVERSE, Loop
from twin.plc.state import State
from twin.tags.declarations import Mode, SupervisorMode, Tag, User


def _loop(state: State, tag: Tag) -> tuple[Loop | None, str]:
    module, _, item = tag.name.partition(".")
    unit = getattr(state, (tag.field or "").partition(".")[0], None)
    return getattr(unit, module.lower(), None), item


def check_mode(state: State, tag: Tag, user: User) -> None:
    if reason := _wrong_mode(state, tag, user):
        raise Refused(Refusal.WRONG_MODE, f"{tag.name} cannot be written: {reason}.")


def _wrong_mode(state: State, tag: Tag, user: User) -> str | None:
    loop, item = _loop(state, tag)
    if user == User.SUPERVISOR and state.supervisor_mode == SupervisorMode.ADVISORY:
        return "Supervisor.Mode is advisory"
    takes_reactor_valve = loop is not None and item in ("MODE", "OP") and (tag.field or "").startswith("reactor.")
    if state.tripped and (user == User.SUPERVISOR or takes_reactor_valve):
        return "the plant is tripped; reset it first"
    if user == User.SUPERVISOR and state.reactor.outside.active:
        return "an outside controller has the valves"
    if loop is None:
        return None
    if item == "OP" and loop.forced:
        return "it is forced"
    if takes_reactor_valve and state.reactor.outside.active:
        return "an outside controller has the valves; switch Controller.Enabled off first"
    mode = Mode(int(loop.mode)).name
    if item == "OP" and loop.mode != MAN:
        return f"{tag.module} is in {mode}; put it in MAN first"
    if tag.name == "TIC101.OP" and state.reactor.tic102.mode != CAS:
        return "it tracks TIC102 until that is in CAS"
    if item == "SP" and loop.mode != AUTO and (tag.module == "TIC102" or user == User.SUPERVISOR):
        return f"{tag.module} is in {mode}; put it in AUTO first"
    return None


def unchanged(standing: float, written: float) -> bool:
    """Many clients hold a value in 32 bits, and write it back as they hold it."""
    return bool(np.float32(standing) == np.float32(written))


def store(values: Array, numerics: Numerics, tag: Tag, value: float, user: User) -> None:
    """Apply a write that has passed every check. Many SCADAs rewrite their values each cycle, which is no action."""
    assert tag.field is not None
    state = numerics.layout.view(values)
    loop, item = _loop(state, tag)
    # An operator who writes zero over the supervisor's zero means it to stay there, so that still sets the target.
    holds_shut = loop is not None and item == "SP" and value == 0 != loop.target
    if user != User.SUPERVISOR and unchanged(values[numerics.layout.index[tag.field]], value) and not holds_shut:
        return
    if loop is not None and item in ("KC", "TD"):
        action = DIRECT if tag.module in numerics.direct_loops else REVERSE
        pid.retune(loop, action, value if item == "KC" else loop.kc, value if item == "TD" else loop.td)
    if loop is not None and item == "MODE" and value == MAN:
        loop.tracking = True
    values[numerics.layout.index[tag.field]] = value
    if user != User.SUPERVISOR:
        state.overrides += 1
        if loop is not None and item == "SP":
            loop.target = value


def reset(state: State) -> None:
    """Clear the latch. The loops stay in MAN with safe outputs until the operator starts up."""
    state.tripped, state.first_out = False, 0.0
    state.overrides += 1


def start_up(state: State, plant: Plant) -> None:
    """Close the loops, and raise both working setpoints gently from where the plant is to the design point."""
    if state.tripped:
        raise Refused(Refusal.WRONG_MODE, "The plant is tripped. Reset it first.")
    reactor = state.reactor
    if reactor.outside.active:
        raise Refused(Refusal.WRONG_MODE, "An outside controller has the valves. Switch Controller.Enabled off first.")
    for name in ("tic101", "tic102", "fic101"):
        if getattr(reactor.sensors, name).failed:
            raise Refused(Refusal.WRONG_MODE, f"{name.upper()}.PV is Bad, so its loop cannot be closed.")
    master, slave, feed, design = reactor.tic101, reactor.tic102, reactor.fic101, plant.design_point
    closed = (master.mode, slave.mode, feed.mode) == (AUTO, CAS, AUTO)
    if closed and master.sp == master.target == design.temperature_k and feed.sp == feed.target == design.feed_l_min:
        return
    master.mode, slave.mode, feed.mode = AUTO, CAS, AUTO
    master.sp = master.target = design.temperature_k
    feed.sp = feed.target = design.feed_l_min
    reactor.starting = True
    state.overrides += 1
