"""A control valve, with the ways in which it can fail."""

from twin.description.expressions import Expr, clamp, where
from twin.description.flowsheet import Valve
from twin.library.blocks.registers import Registers, lag_gain

# `demand` is where the positioner last moved to; it, `position` and `stiction` are in % of travel. `capacity` is the
# fraction of flow that a fault leaves, and `opening` the fraction of the full flow that passes.
FIELDS = ("demand", "position", "stiction", "stuck", "capacity", "opening")


def characteristic(valve: Valve, position: Expr) -> Expr:
    """The fraction of the full flow that a healthy valve passes at `position`, which is in %."""
    R, x = valve.rangeability, position * 0.01
    return x if R.value == 1 else (R**x - 1) / (R - 1)


def opening(registers: Registers, valve: Valve, position: Expr) -> Expr:
    passed = characteristic(valve, position) * registers[f"{valve.field}.capacity"]
    return where(registers[valve.trip_field], 0, passed) if valve.on_trip == "close" else passed


def stroke(registers: Registers, valve: Valve, command: Expr, step_s: float) -> None:
    """Move the valve for one step. The process is given its mean opening over that step."""
    state = registers.block(valve.field)
    past_positioner = registers[valve.trip_field] if valve.on_trip == "open" else 0
    if valve.deadband.constant:
        # Backlash, which the end stops take up.
        play = clamp(state.demand, command - valve.deadband / 2, command + valve.deadband / 2)
        command = where((command <= 0) | (command >= 100), command, play)
    slips = (abs(command - state.demand) >= state.stiction) | past_positioner
    state.demand = where(slips, command, state.demand)
    before, move = state.position, lag_gain(step_s, valve.lag_s) * (state.demand - state.position)
    if valve.stroke_s.constant:
        move = clamp(move, -100 * step_s / valve.stroke_s, 100 * step_s / valve.stroke_s)
    state.position = where(state.stuck, before, before + move)
    state.opening = opening(registers, valve, (before + state.position) / 2)
