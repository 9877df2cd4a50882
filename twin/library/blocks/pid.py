"""PID blocks in ISA standard form with external-reset feedback, alone and in cascades.

    OP = KC·(e + TD·d(±PV)/dt) + R        dR/dt = (feedback − R) / TI

The feedback is what the output really achieved, so the reset term R cannot wind up.
"""

from twin.description.expressions import Expr, any_of, clamp, least, most, number, where
from twin.description.flowsheet import Flowsheet, Loop
from twin.library.blocks.registers import Registers, lag_gain
from twin.tags.declarations import Mode

FIELDS = (
    *("mode", "sp", "target", "wsp", "op", "kc"),
    *("ti", "td"),  # min
    "tf",  # s
    "filtered_pv",
    "pv_rate",  # per min
    "reset",
    "tracking",  # the output was last set by something else, so control resumes from it
    "forced",  # the output is held
)
_UNLIMITED = 1e12


def closed_mode(loop: Loop) -> Mode:
    return Mode.MAN if loop.is_hand_station else Mode.CAS if loop.master else Mode.AUTO


def control(registers: Registers, sheet: Flowsheet, step_s: float) -> None:
    """One scan of every loop, on the last readings."""
    _obey_trip(registers, sheet)
    loops, starting = [loop for loop in sheet.loops.values() if not loop.is_hand_station], registers["starting"]
    blind: dict[str, Expr] = {}
    for loop in loops:
        mode = registers[f"{loop.field}.mode"]
        blind[loop.name] = registers[f"sensor.{loop.name}.failed"] & ~mode.equals(Mode.MAN)
        if loop.master and loop.opens_on_bad:
            blind[loop.name] |= blind[loop.master] & mode.equals(Mode.CAS)
    is_open: dict[str, Expr] = {}
    for loop in reversed(loops):
        block = registers.block(loop.field)
        is_open[loop.name] = block.mode.equals(Mode.MAN) | blind[loop.name] | block.forced | registers.now()(loop.hold)
        if loop.slave:
            is_open[loop.name] |= _cascade_is_open(registers, loop, is_open)
        if loop.master:
            block.sp = where(is_open[loop.name], clamp(_reading(registers, loop), loop.sp_low, loop.sp_high), block.sp)
    for loop in loops:
        _prepare(registers, loop, starting, step_s)
        _compute(registers, loop, is_open, step_s)

    ramped = [registers.block(loop.field) for loop in loops if loop.startup_ramp]
    on_the_way = any_of(~block.wsp.equals(block.sp) for block in ramped)
    # Full cooling lets unreacted feed build up, so the way back from a Bad measurement is the start-up ramp.
    registers["starting"] = (starting & on_the_way) | any_of(blind[loop.name] for loop in loops if loop.opens_on_bad)


def _obey_trip(registers: Registers, sheet: Flowsheet) -> None:
    flags = dict.fromkeys(loop.trip_field for loop in sheet.loops.values() if loop.protected) or ["tripped"]
    for name in ("starting", "outside.active"):
        registers[name] = where(any_of(registers[flag] for flag in flags), 0, registers[name])
    for loop in sheet.loops.values():
        block, tripped = registers.block(loop.field), registers[loop.trip_field]
        if loop.protected:
            block.mode = where(tripped, Mode.MAN, block.mode)
        if loop.valve and (action := sheet.valves[loop.valve].on_trip):
            block.forced = where(tripped, 0, block.forced)
            block.op = where(tripped, 100 if action == "open" else 0, block.op)


def _reading(registers: Registers, loop: Loop) -> Expr:
    return registers[f"sensor.{loop.name}.reading"]


def _cascade_is_open(registers: Registers, master: Loop, is_open: dict[str, Expr]) -> Expr:
    return ~registers[f"loop.{master.slave}.mode"].equals(Mode.CAS) | is_open[master.slave or ""]


def _prepare(registers: Registers, loop: Loop, starting: Expr, step_s: float) -> None:
    """Filter the PV and move the working setpoint, which starts from the PV wherever a ramp limits it."""
    block, pv = registers.block(loop.field), _reading(registers, loop)
    if loop.master:
        from_master = clamp(registers[f"loop.{loop.master}.op"], loop.sp_low, loop.sp_high)
        block.sp = where(block.mode.equals(Mode.CAS), from_master, block.sp)
    change = lag_gain(step_s, block.tf) * (pv - block.filtered_pv)
    block.filtered_pv = where(block.tracking, pv, block.filtered_pv + change)
    # The derivative is filtered at a tenth of TD, which bounds its gain on noise.
    rate = block.pv_rate + lag_gain(step_s, block.td * 6) * (change * (60 / step_s) - block.pv_rate)
    block.pv_rate = where(block.tracking, 0, rate)
    if not (loop.ramp or loop.startup_ramp):
        block.wsp = block.sp
        return
    fall = (loop.ramp or _UNLIMITED) * (step_s / 60)
    rise = where(starting, min(fall, (loop.startup_ramp or _UNLIMITED) * (step_s / 60)), fall)
    start = where(block.tracking, pv, block.wsp)
    block.wsp = clamp(block.sp, start - fall, start + rise)
    if loop.startup_lead:
        # Where only the reaction heats, a setpoint that ran ahead would leave the jacket hot when it lights off.
        block.wsp = where(starting, least(block.wsp, block.filtered_pv + loop.startup_lead), block.wsp)


def _compute(registers: Registers, loop: Loop, is_open: dict[str, Expr], step_s: float) -> None:
    """After tracking, the output continues from where it was left."""
    block, tracked = registers.block(loop.field), registers[f"{loop.field}.op"]
    if loop.slave:
        tracked = where(_cascade_is_open(registers, loop, is_open), registers[f"loop.{loop.slave}.sp"], tracked)
    elif loop.opens_on_bad:
        held = block.mode.equals(Mode.MAN) | registers.now()(loop.hold)
        tracked = most(tracked, where(held, 0, loop.op_high))
    feedback = registers[f"sensor.{loop.slave}.reading"] if loop.slave else block.op
    gain = block.kc * registers.now()(loop.gain_factor) * number(1 if loop.direct else -1)
    proportional = gain * (block.filtered_pv + block.td * block.pv_rate - block.wsp)
    reset = block.reset + lag_gain(step_s, block.ti * 60) * (feedback - block.reset)
    reset = where(block.tracking, block.op - proportional, reset)
    wanted = where(is_open[loop.name], tracked, clamp(proportional + reset, loop.op_low, loop.op_high))
    block.reset = where(is_open[loop.name], block.reset, reset)
    block.op, block.tracking = where(block.forced, block.op, wanted), is_open[loop.name]
