"""The transfer of the valves between the built-in cascade and an outside controller. Its loops wait in MAN."""

from twin.plc.pid import AUTO, CAS, MAN
from twin.plc.state import ReactorState, State


def objection(state: State) -> str | None:
    """Why an outside controller cannot take over now. After a trip, only the operator's start-up lets it back."""
    reactor = state.reactor
    if not reactor.outside.enabled:
        return "Controller.Enabled is off"
    if state.tripped:
        return "the plant is tripped"
    if (reactor.tic101.mode, reactor.tic102.mode, reactor.fic101.mode) != (AUTO, CAS, AUTO):
        return "the built-in loops are not all closed; call Startup.Begin"
    return None


def take_over(state: State) -> None:
    reactor = state.reactor
    for loop in (reactor.tic101, reactor.tic102, reactor.fic101):
        loop.mode, loop.tracking = MAN, True
    reactor.outside.active = reactor.outside.linked = True
    reactor.starting = False
    state.overrides += 1


def shed(reactor: ReactorState) -> None:
    """The plant may have been left far from its setpoints, so the way back is the start-up ramp."""
    reactor.tic101.mode, reactor.tic102.mode, reactor.fic101.mode = AUTO, CAS, AUTO
    reactor.outside.active, reactor.starting = False, True
