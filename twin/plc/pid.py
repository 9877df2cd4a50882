"""A PID block in ISA standard form, with external-reset feedback.

    OP = KC·(e + TD·d(±PV)/dt) + R        dR/dt = (feedback − R) / TI

The feedback is what the output really achieved, so the reset term R cannot wind up.
"""

from twin.compiled import inlined
from twin.config.plant import LoopSettings
from twin.process.instruments import lag_gain
from twin.tags.declarations import Mode

MAN, AUTO, CAS = (float(mode) for mode in Mode)
# Which way the output moves when the PV rises.
DIRECT, REVERSE = 1.0, -1.0
UNLIMITED = 1e12


class Loop:
    mode: float
    sp: float
    target: float
    wsp: float
    op: float
    kc: float
    ti: float  # min
    td: float  # min
    tf: float  # s
    filtered_pv: float
    pv_rate: float  # per min
    reset: float
    tracking: bool  # the output was last set by something else, so control resumes from it
    forced: bool  # the output is held


@inlined
def _unramped_if_zero(per_min: float) -> float:
    return per_min if per_min > 0 else UNLIMITED


@inlined
def prepare(loop: Loop, limits: LoopSettings, pv: float, rise_per_min: float, step_s: float) -> None:
    """Filter the PV and move the working setpoint, which starts from the PV wherever a ramp limits it."""
    change = lag_gain(step_s, loop.tf) * (pv - loop.filtered_pv)
    loop.filtered_pv = pv if loop.tracking else loop.filtered_pv + change
    # The derivative is filtered at a tenth of TD, which bounds its gain on noise.
    rate = loop.pv_rate + lag_gain(step_s, loop.td * 6) * (change * (60 / step_s) - loop.pv_rate)
    loop.pv_rate = 0.0 if loop.tracking else rate
    rise = min(_unramped_if_zero(limits.sp_ramp_per_min), rise_per_min) * (step_s / 60)
    fall = _unramped_if_zero(limits.sp_ramp_per_min) * (step_s / 60)
    start = pv if loop.tracking else loop.wsp
    loop.wsp = min(max(loop.sp, start - fall), start + rise)


@inlined
def control(loop: Loop, limits: LoopSettings, action: float, feedback: float, step_s: float) -> None:
    """One scan in AUTO or CAS. After tracking, the output continues from where it was left."""
    proportional = action * loop.kc * (loop.filtered_pv + loop.td * loop.pv_rate - loop.wsp)
    reset = loop.reset + lag_gain(step_s, loop.ti * 60) * (feedback - loop.reset)
    loop.reset = loop.op - proportional if loop.tracking else reset
    held, wanted = loop.op, min(max(proportional + loop.reset, limits.op_low), limits.op_high)
    loop.op = held if loop.forced else wanted
    loop.tracking = loop.forced


@inlined
def track(loop: Loop, op: float) -> None:
    """One scan in which something else sets the output."""
    held = loop.op
    loop.op = held if loop.forced else op
    loop.tracking = True


def retune(loop: Loop, action: float, kc: float, td: float) -> None:
    """Change gain and derivative time without a bump: the reset term takes up the difference."""
    error = loop.filtered_pv - loop.wsp
    # The rate was filtered for the old TD. Under a longer one its noise would stay in the reset term.
    rate = loop.pv_rate if td == loop.td else 0.0
    loop.reset += action * (loop.kc * (error + loop.td * loop.pv_rate) - kc * (error + td * rate))
    loop.kc, loop.td, loop.pv_rate = kc, td, rate
